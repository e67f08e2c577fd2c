"""Picks a saved chat from a list that narrows as the user types."""

from collections.abc import Sequence
from functools import partial
from typing import TextIO

from prompt_toolkit import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import BufferControl, FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.layout.processors import BeforeInput
from prompt_toolkit.output import create_output
from rich.cells import cell_len, set_cell_size

from chatwin import SavedChat
from chatwin.frontends import notices
from chatwin.text import counted, one_line

_MOST_ROWS, _WIDE = 10, 70
_STEPS = {"up": -1, "c-p": -1, "s-tab": -1, "down": 1, "c-n": 1, "tab": 1}
_STEPS |= {"pageup": -_MOST_ROWS, "pagedown": _MOST_ROWS}


class Choices:
    """The chats whose title or id holds every word that is typed, and the one that is selected."""

    def __init__(self, chats: Sequence[SavedChat]) -> None:
        self._all = [(f"{chat.title} {chat.id}".casefold(), chat) for chat in chats]
        self.narrow("")

    def narrow(self, typed: str) -> None:
        found = self._all
        for word in typed.casefold().split():
            found = [entry for entry in found if word in entry[0]]
        self._found, self._index, self._top = [chat for _, chat in found], 0, 0

    def move(self, step: int) -> None:
        self._index = max(0, min(self._index + step, len(self._found) - 1))

    @property
    def selected(self) -> SavedChat | None:
        return self._found[self._index] if self._found else None

    def fragments(self, width: int, height: int) -> StyleAndTextTuples:
        """Only the rows in sight are laid out, however many chats there are."""
        self._top = min(self._index, max(self._top, self._index - height + 1))
        rows: StyleAndTextTuples = []
        for chat in self._found[self._top : self._top + height]:
            mark, style = ("▸", "bold ansicyan") if chat is self.selected else (" ", "")
            details = notices.when(chat)[:10]
            if width >= _WIDE:
                details = f"{counted(chat.length, 'exchange'):>15}  {notices.when(chat)}"
            title = _fitted(chat.title, width - len(details) - 4)
            rows += [(style, f"{mark} {title} "), ("dim", f"{details}\n")]
        place = (
            f"{self._index + 1:,} of {len(self._found):,}" if self._found else "No title matches"
        )
        keys = "↑↓ move, Enter opens, Esc cancels" if width >= _WIDE else "↑↓, Enter or Esc"
        return [*rows, ("dim", f"{place} · {keys}")]


def pick(chats: Sequence[SavedChat], screen: TextIO) -> SavedChat | None:
    choices, output, keys = Choices(chats), create_output(screen), KeyBindings()
    typed = Buffer(multiline=False, on_text_changed=lambda buffer: choices.narrow(buffer.text))

    def rows() -> StyleAndTextTuples:
        size = output.get_size()
        return choices.fragments(size.columns, max(1, min(_MOST_ROWS, size.rows - 2)))

    def move(step: int, event: KeyPressEvent) -> None:
        choices.move(step)

    def leave(event: KeyPressEvent) -> None:
        event.app.exit()

    @keys.add("enter")
    def choose(event: KeyPressEvent) -> None:
        if choices.selected:
            event.app.exit(result=choices.selected)

    for key, step in _STEPS.items():
        keys.add(key)(partial(move, step))
    for key in ("escape", "c-c", "c-d"):
        keys.add(key, eager=True)(leave)

    prompt = BeforeInput("Find a chat: ", "bold ansicyan")
    search = Window(BufferControl(typed, [prompt]), height=1)
    layout = Layout(HSplit([search, Window(FormattedTextControl(rows))]))
    app = Application[SavedChat | None](
        layout, key_bindings=keys, erase_when_done=True, output=output
    )
    app.ttimeoutlen = 0.05  # seconds that tell Esc from the start of an arrow key's code
    return app.run(handle_sigint=False)


def _fitted(title: str, cells: int) -> str:
    line, cells = one_line(title), max(1, cells)
    if cell_len(line) > cells:
        return set_cell_size(line, cells - 1) + "…"
    return set_cell_size(line, cells)
