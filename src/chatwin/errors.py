"""Failures that are the user's to fix. Each message names the cause and the way out."""

from collections.abc import Iterable

WINDOW_FULL, INTERRUPTED = 3, 130  # the exit statuses of stops that are not errors


class ChatwinError(Exception):
    status = 1

    @property
    def message(self) -> str:
        """Unlike `str(error)`, this keeps its advice open to `advice.worded`."""
        return self.args[0] if self.args and isinstance(self.args[0], str) else str(self)


class UsageError(ChatwinError):
    status = 2


class NoAnswer(ChatwinError):
    """A reply ended before any answer. Its reasoning is kept, so that it can be continued."""


class WindowFull(ChatwinError):
    """Under `on_full="exit"`. What was said until then is kept."""

    status = WINDOW_FULL

    def __init__(self, ctx: int, advice: str) -> None:
        super().__init__(f"The window of {ctx:,} tokens is full. " + advice)
        self.ctx, self.advice = ctx, advice


class Cancelled(ChatwinError):
    status = INTERRUPTED

    def __init__(self, message: str = "Interrupted.") -> None:
        super().__init__(message)


def never() -> bool:
    """The `cancelled` callback of a wait that nobody cancels."""
    return False


def did_you_mean(word: str, known: Iterable[str], *, most: int = 1, cutoff: float = 0.6) -> str:
    """A sentence to append that names the nearest known words, or nothing if none is near."""
    import difflib

    spellings = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), spellings, most, cutoff)
    return f" Did you mean {' or '.join(spellings[name] for name in nearest)}?" if nearest else ""
