"""The prompt: a multi-line editor in which Enter sends."""

import re
import sys
from collections.abc import Callable
from typing import TextIO

from prompt_toolkit import PromptSession
from prompt_toolkit.document import Document
from prompt_toolkit.enums import EditingMode
from prompt_toolkit.filters import emacs_mode, is_searching, vi_insert_mode
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import create_output
from prompt_toolkit.styles import Style

from chatwin.frontends.terminal import dragged
from chatwin.frontends.terminal.completion import CommandCompleter
from chatwin.frontends.terminal.toolbar import Toolbar
from chatwin.frontends.terminal.wrapping import WordWrap

HELP = (
    'Enter sends. For a new line: Alt-Enter, Ctrl-J, or Enter between two """.\n'
    "Tab completes, Ctrl-R searches what you sent, and Ctrl-G opens $EDITOR.\n"
    "Ctrl-C stops a reply or clears the line. Ctrl-D leaves."
)

_QUOTES = '"""'
_OPENING = re.compile(r'(/[\w -]+ )?"""')
_STYLE = Style.from_dict(
    {
        "prompt": "ansicyan bold",
        "bottom-toolbar": "noreverse",
        "quiet": "dim",
        "used": "ansicyan",
        "pending": "ansigreen",
        "overflow": "ansired",
    }
)


class Editor:
    def __init__(
        self, screen: TextIO, history: list[str], toolbar: Toolbar, on_edit: Callable[[str], None]
    ) -> None:
        self.is_rewriting = False  # the text will replace the last message
        self._opening = ""  # typed, not pasted: a pasted docstring opens no block
        self._session: PromptSession[str] = PromptSession(
            lambda: [("class:prompt", self._prompt)],
            multiline=True,
            prompt_continuation=lambda width, line, wraps: " " * width,
            input_processors=[WordWrap(lambda: len(self._prompt))],
            history=InMemoryHistory(history[::-1]),
            completer=CommandCompleter(),
            complete_while_typing=False,
            enable_open_in_editor=True,
            enable_suspend=True,
            tempfile_suffix=".md",
            key_bindings=self._keys(),
            bottom_toolbar=lambda: toolbar.fragments(
                self.app.output.get_size().columns, self._buffer.text
            ),
            style=_STYLE,
            output=create_output(screen),
        )
        self.app = self._session.app
        if sys.platform != "win32":  # SIGWINCH tells of a resize, so an idle prompt need not wake
            self.app.terminal_size_polling_interval = None
        self._buffer = self._session.default_buffer
        self._buffer.on_text_changed += lambda buffer: on_edit(buffer.text)

    def read(self, start_with: str, when_shown: Callable[[], None]) -> str:
        """Raises EOFError on Ctrl-D."""
        self._opening = ""
        text = self._session.prompt(default=start_with, pre_run=when_shown, handle_sigint=False)
        if self._in_block(text):
            inside = text.removeprefix(self._opening).rstrip().removesuffix(_QUOTES)
            return self._opening.removesuffix(_QUOTES) + inside.strip("\n")
        return text

    def use_vi(self, vi: bool) -> None:
        self.app.editing_mode = EditingMode.VI if vi else EditingMode.EMACS

    def prepend(self, text: str) -> None:
        self._buffer.document = Document(text + self._buffer.text)

    def print_above(self, draw: Callable[[], None]) -> None:
        """Unlike run_in_terminal, this stays in raw mode, so it spoils no keys typed meanwhile."""
        self.app.renderer.erase()
        draw()
        self.app.renderer.request_absolute_cursor_position()

    @property
    def _prompt(self) -> str:
        return "edit> " if self.is_rewriting else "> "

    def _in_block(self, text: str) -> bool:
        return bool(self._opening) and text.startswith(self._opening)

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()

        @keys.add("enter", filter=~is_searching)
        def send(event: KeyPressEvent) -> None:
            text = self._buffer.text
            is_closed = text.removeprefix(self._opening).rstrip().endswith(_QUOTES)
            if self._in_block(text) and not is_closed:
                self._buffer.insert_text("\n")
            elif text.strip():
                self._buffer.validate_and_handle()

        @keys.add(Keys.BracketedPaste, filter=~is_searching)
        def paste(event: KeyPressEvent) -> None:
            self._buffer.insert_text(re.sub("\r\n?", "\n", event.data))
            # At once, so that a dragged image is read while the question is being typed.
            if not self.is_rewriting and dragged.is_only_images(self._buffer.text):
                self._buffer.validate_and_handle()

        @keys.add("c-j")
        @keys.add("escape", "enter", filter=emacs_mode)
        def new_line(event: KeyPressEvent) -> None:
            self._buffer.insert_text("\n")

        @keys.add('"', filter=~is_searching & (emacs_mode | vi_insert_mode))
        def quote(event: KeyPressEvent) -> None:
            self._buffer.insert_text('"')
            if _OPENING.fullmatch(typed := self._buffer.document.text_before_cursor):
                self._opening = typed

        @keys.add("c-c", filter=~is_searching)
        def clear(event: KeyPressEvent) -> None:
            self.is_rewriting, self._opening = False, ""
            self._buffer.document = Document()

        @keys.add("c-g", filter=~is_searching)
        @keys.add("c-x", "c-e", filter=emacs_mode)
        def open_in_editor(event: KeyPressEvent) -> None:
            self._buffer.open_in_editor()

        return keys
