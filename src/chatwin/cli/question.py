"""Words on the command line that are no subcommand: a question, unless they look like a slip."""

import os
import re
import shlex
from difflib import SequenceMatcher
from itertools import takewhile

from chatwin.errors import UsageError

_SUBCOMMANDS = ("models", "chats", "pull", "serve", "tune", "rpc-server", "completion")
# What the verbs of ollama, llm and the like are called here. `{}` stands for the next word.
_VERBS = {
    "run": "-m {}",
    "download": "pull {}",
    "list": "models",
    "ls": "models",
    "ps": "models",
    "logs": "chats",
    "history": "chats",
    "show": "chats show {}",
    "rm": "chats delete {}",
    "import": "chats import {}",
    "resume": "--continue",
    "help": "--help",
    "version": "--version",
}
_ACTIONS = {"list", "show", "search", "import", "delete"}
_SECOND_WORDS = {*_ACTIONS, *_SUBCOMMANDS, "ls", "bash", "zsh", "tcsh"}


def question_in(loose: list[str], words: list[str]) -> str:
    """`loose` are those of the command line's `words` that no flag has taken."""
    if loose[0] == "--":
        return " ".join(loose[1:])
    plain = list(takewhile(lambda word: not _is_flag(word), loose))
    if plain and (meant := _meant(*plain)):
        raise UsageError(
            f"there is no subcommand {plain[0]!r}. Did you mean `chatwin {meant}`? "
            f"To send it to the model: chatwin -p {shlex.quote(' '.join(plain))}"
        )
    if plain != loose:
        unknown = " ".join(loose[len(plain) :])
        advice = "Put a question in quotes" if plain[1:] else "See `chatwin --help`"
        raise UsageError(f"unrecognized arguments: {unknown}. {advice}.")
    # In `chatwin what does grep -c do`, the -c is not meant for us.
    if not any(words[start : start + len(loose)] == loose for start in range(len(words))):
        raise UsageError("a flag stands among the words of the question. Put it all in quotes.")
    return " ".join(loose)


def check_files(files: list[str]) -> None:
    """--file takes all the words after it, and so would take a question for a file."""
    last = files[-1]
    is_sentence = " " in last and not re.search(r"[/\\*\[]|\.\w", last)
    if is_sentence and not os.path.lexists(last):
        example = shlex.join(["chatwin", last, "--file", *files[:-1]])
        raise UsageError(f"there is no file {last!r}. A question goes first: {example}")


def _is_flag(word: str) -> bool:
    return bool(re.fullmatch(r"--?[A-Za-z]\S*", word))


def _meant(first: str, *rest: str) -> str | None:
    """What follows `chatwin` in the command that these words were probably meant to be."""
    if re.fullmatch(r"\S+\.gguf", first) and not rest:
        return f"-m {first}"
    subcommand = next((name for name in _SUBCOMMANDS if _is_slip(first.lower(), name)), None)
    if not (meant := _VERBS.get(first) or subcommand):
        return None
    if meant == "pull" or "{}" in meant:
        # A name is one word, which a quoted prompt may follow. More words make a sentence.
        if any(" " not in word for word in rest[1:]):
            return None
        name = shlex.quote(rest[0]) if rest else "NAME"
        return f"pull {name}" if meant == "pull" else meant.format(name)
    if not rest:
        return meant
    if subcommand == "chats" and rest[0] in _ACTIONS:
        return shlex.join(["chats", *rest])
    if rest[1:] or rest[0] not in _SECOND_WORDS:
        return None
    if subcommand == "completion":
        return f"completion {rest[0]}"
    return rest[0] if first in _VERBS and rest[0] in _SUBCOMMANDS else meant


def _is_slip(word: str, name: str) -> bool:
    """Stricter than `did_you_mean`, as "what" is near "chats", and "tuna" near "tune"."""
    is_near = sorted(word) == sorted(name) or SequenceMatcher(None, word, name).ratio() >= 0.8
    return word[:1] == name[0] and is_near
