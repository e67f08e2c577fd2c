"""Notices a reply that is stuck in a loop.

Text is compared line by line, without list numbers, since a looping model counts on. A line that
does not end is compared by its last `_SPAN` characters. A *run* is a stretch of the reply in which
nothing is new. It is a loop once it is long, and says each thing several times: so quoting an
earlier passage once is none.

Some text repeats by nature: code, tables, figures, and what the user asked to have repeated. That
gets a much longer run. Copying from the prompt gets as long as the copy is faithful.
"""

import re

_PROSE_RUN, _PATIENT_RUN = 160, 1500  # tokens
_REPEATS = 3
_SPAN = 100  # characters
_RECHECK = 32  # tokens between searches of the prompt

_LIST_NUMBER = re.compile(r"^[#*\s]*\d+[.):]")
_WORD = re.compile(r"[^\W\d_]{2,}")
_FENCES = ("```", "~~~")
_ASKS_TO_REPEAT = re.compile(r"\b(times|repeat)\b", re.IGNORECASE)


class LoopDetector:
    def __init__(self, message: str = "", prompt: str = "") -> None:
        """`message` is what the user asked, and `prompt` all the text that the model can copy."""
        self._prompt = _without_space(prompt or message)
        self._wanted = set(
            _WORD.findall(message.lower()) if _ASKS_TO_REPEAT.search(message) else ()
        )
        self._seen: set[int] = set()  # hashes, since a long line has a key for each token
        self._line, self._in_code = "", False
        self._unjudged: list[str] = []
        self._start_run()

    def add(self, text: str) -> bool:
        """Take the text of one token, and tell whether the reply now loops."""
        self._unjudged.append(text)
        *ended, rest = (self._line + text).split("\n")
        self._line = rest[-_SPAN:]
        for line in ended:
            self._in_code ^= line.lstrip().startswith(_FENCES)
            self._judge(_LIST_NUMBER.sub("", line[-_SPAN:]).strip())
        if text and len(rest) >= _SPAN:  # a tool call that is held back adds no text
            self._judge(self._line, is_whole=False)
        return self._loops()

    def _start_run(self) -> None:
        self._run: list[str] = []
        self._keys_in_run: set[int] = set()
        self._distinct = self._copied = 0  # tokens
        self._limit = _PATIENT_RUN

    def _judge(self, text: str, *, is_whole: bool = True) -> None:
        tokens, self._unjudged = self._unjudged, []
        if (key := hash(text)) not in self._seen:
            self._seen.add(key)
            self._start_run()
            return
        self._run += tokens
        if key not in self._keys_in_run:
            self._keys_in_run.add(key)
            self._distinct += len(tokens)
            if self._is_prose(text if is_whole else _whole_words(text)):
                self._limit = _PROSE_RUN

    def _is_prose(self, text: str) -> bool:
        is_table = text.lstrip().startswith("|") or " | " in text
        unasked_words = set(_WORD.findall(text.lower())) - self._wanted
        return bool(unasked_words) and not (self._in_code or is_table)

    def _loops(self) -> bool:
        if len(self._run) < max(self._limit, _REPEATS * self._distinct, self._copied):
            return False
        if (text := _without_space("".join(self._run))) and text in self._prompt:
            self._copied = len(self._run) + _RECHECK
            return False
        return True


def _whole_words(span: str) -> str:
    return " ".join(span.split()[1:-1]) or span


def _without_space(text: str) -> str:
    return "".join(text.split())
