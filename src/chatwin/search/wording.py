"""The little that search knows of language. Ranking works without it; it sharpens the edges."""

import re
import unicodedata

# In a short chat these are as rare as any word, so their frequency cannot rule them out.
_STOP_WORDS = frozenset(
    """
    a about again am an and any are as at be been but by called can could d did do does for from go
    had has have he her him his how i if in is it its kind ll m many me more much my name no of ok
    okay on or our please re remember remind s said say she should so t tell thank thanks that the
    their them there these they this to told type us ve was we were what when where which who why
    will with would yes you your
    como cual cuando cuanto de del donde el en es la las los mi mis que quien se un una y
    什么 哪里 多少 什 么 哪 谁 吗 呢 的 了 是 我
    """.split()  # noqa: SIM905
)
# Han, kana, Thai, Lao, Burmese and Khmer are written without spaces.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]+")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n\s*")
_QUESTION = re.compile(r"[?？]|^\W*(wh(at|en|ere|ich|o|y)|how|tell me|remind)\b")
_FIRST_PERSON = re.compile(
    r"\b(i|we|my|mine|our|yo|mis?|nuestr[oa]s?|je|mon|ma|mes|ich|mein\w*|meu|minha)\b|\bme\?|[我私]"
    r"|\b(earlier|remind|you (said|told|suggested|recommended|mentioned))\b"
)
_CHANGE = re.compile(
    r"\b(actually|no longer|any ?more|instead|changed?|moved|switched|update|correction|raised"
    r"|scratch that|rescheduled|renamed|ya no|cambi\w+|en realidad)\b|\w now\b|改|换"
)
_POINTS_BACK = re.compile(
    r"^\W*(and|y)\b|\b(he|his|him|she|her|its?|they|them|their|su)\b|[他她它呢]"
)
_A_FILE = re.compile(
    r"\b(the|this|that|el|este) (document|file|pdf|text|article|paper|report|manual|log)|文[档件章]"
)
_PAGE = re.compile(r"(?i)\b(?:page|p\.|p[aá]gina|seite) ?(\d{1,6})\b|第\s?(\d{1,6})\s?页")
_LINE = re.compile(r"(?i)\b(?:lines?|l[ií]nea|zeile) (\d{1,9})\b|第\s?(\d{1,9})\s?行")
_LONGEST_QUERY = 400  # characters


def query_of(text: str) -> str:
    """A long message is mostly pasted text, with its question at the start or at the end."""
    if len(text) <= _LONGEST_QUERY:
        return text.strip()
    ends = [*sentences(text[: _LONGEST_QUERY // 2]), *sentences(text[-_LONGEST_QUERY // 2 :])]
    return " ".join([sentence for sentence in (ends[:1] + ends[-1:]) if asks(sentence)] or ends)


def spaced(text: str) -> str:
    """Where there are no spaces, each character and each pair of them serves as a word."""

    def pairs(run: re.Match[str]) -> str:
        letters = "".join(filter(str.isalnum, run[0]))
        return " ".join(["", *letters, *map(str.__add__, letters, letters[1:]), ""])

    return text if text.isascii() else _UNSPACED.sub(pairs, unicodedata.normalize("NFKC", text))


def keywords(text: str) -> list[str]:
    words = dict.fromkeys(re.findall(r"[^\W_]+", spaced(text).lower()))
    return [word for word in words if _folded(word) not in _STOP_WORDS]


def sentences(text: str) -> list[str]:
    return list(filter(None, map(str.strip, _SENTENCE_END.split(text))))


def asks(sentence: str) -> bool:
    return bool(_QUESTION.search(sentence.lower()))


def only_asks(text: str) -> bool:
    return all(sentence.endswith(("?", "？")) for sentence in sentences(text))


def is_personal(text: str) -> bool:
    return bool(_FIRST_PERSON.search(_folded(text)))


def tells_of_a_change(text: str) -> bool:
    return bool(_CHANGE.search(_folded(text)))


def is_follow_up(text: str) -> bool:
    """A question that leaves its subject to an earlier one: "Why?", "And his father?"."""
    most_keywords = 6 if _POINTS_BACK.search(text.lower()) else 1
    return asks(text) and len(keywords(text)) <= most_keywords


def names_a_file(text: str) -> bool:
    return bool(_A_FILE.search(text.lower()))


def page_named(text: str) -> int:
    return _number(_PAGE.search(text))


def line_named(text: str) -> int:
    return _number(_LINE.search(text))


def _number(found: re.Match[str] | None) -> int:
    return int(found[1] or found[2]) if found else 0


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text.lower()))
