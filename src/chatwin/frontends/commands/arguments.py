"""Reading what follows a command's name."""

import re

from chatwin import ChatwinError
from chatwin.text import first_words

NUMBER = "[0-9]{1,9}"


def number(argument: str) -> int | None:
    return int(argument) if re.fullmatch(NUMBER, argument) else None


def required_number(argument: str) -> int:
    if (found := number(argument)) is None:
        raise ChatwinError(
            f"{first_words(argument)!r} is not a number. /history numbers the exchanges."
        )
    return found


def unquoted(text: str) -> str:
    quoted = re.fullmatch(r"""(["'])((?:(?!\1).)*)\1""", text, re.DOTALL)
    return quoted[2] if quoted else text
