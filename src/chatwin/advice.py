"""Advice that names a setting in the way that its reader would change it."""

import shlex
from typing import Literal

type Place = Literal["chat", "shell", "python", "http"]


class Advice(str):
    """A sentence whose fields are settings: `Advice("{ctx} would hold it.", ctx=768)`.

    As a string it speaks to Python, and `worded` gives it for another place. `cause + advice` is
    advice too, and its cause, which may quote anything, is never rewritten.
    """

    _cause: str
    _template: str
    _in_chat: str
    _settings: dict[str, int | str]

    def __new__(
        cls, template: str = "", /, *, in_chat: str = "", cause: str = "", **settings: int | str
    ) -> Advice:
        """`in_chat` takes the template's place in a chat, where there are commands to name."""
        self = super().__new__(cls, _filled(cause, template, settings, "python"))
        self._cause, self._template = cause, template
        self._in_chat, self._settings = in_chat, settings
        return self

    def __radd__(self, cause: str) -> Advice:
        cause += self._cause
        return Advice(self._template, in_chat=self._in_chat, cause=cause, **self._settings)

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        """A copy is plain text, as braces in the cause must not be read as fields."""
        return str, (str(self),)


def worded(text: str, place: Place) -> str:
    if not isinstance(text, Advice):
        return text
    template = text._in_chat if place == "chat" and text._in_chat else text._template
    return _filled(text._cause, template, text._settings, place)


def _filled(cause: str, template: str, settings: dict[str, int | str], place: Place) -> str:
    spelled = {key: _spelled(key, value, place) for key, value in settings.items()}
    return (cause + template.format_map(spelled)).rstrip()


def _spelled(key: str, value: int | str, place: Place) -> str:
    name = key.replace("_", "-")
    match place:
        case "chat":
            return f"/set {name} {value}"
        case "shell" if value is True:
            return f"--{name}"
        case "shell":
            return f"--{name} {shlex.quote(str(value))}"
        case "http":
            return f"`chatwin serve {_spelled(key, value, 'shell')}`"
        case "python":
            return f"{key}={value if value in ('N', 'FILE') else repr(value)}"


ASK_AGAIN = Advice("Ask again.", in_chat="/retry asks again.")
