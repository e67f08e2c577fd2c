"""The loop of an interactive chat. The prompt takes keys while the model loads and reads."""

import asyncio
from contextlib import closing, suppress
from functools import partial
from typing import TextIO

from chatwin import events, files
from chatwin.conversation import commands
from chatwin.conversation.worker import Worker
from chatwin.errors import ChatwinError
from chatwin.frontends import notices
from chatwin.frontends.display import Display
from chatwin.frontends.signals import on_ctrl_c, on_termination
from chatwin.frontends.terminal import editor, keyboard
from chatwin.frontends.terminal.toolbar import Toolbar
from chatwin.models import catalog, names
from chatwin.options import Options
from chatwin.store.chats import Chats

_GREETING = "chatwin · /help helps, Ctrl-D leaves"
_STARTER_HINT = "This small model is only a first taste: `chatwin models` suggests better ones."


class Repl:
    def __init__(self, worker: Worker, screen: TextIO, options: Options) -> None:
        self._worker, self._screen = worker, screen
        self._display, self._toolbar = Display(interactive=True), Toolbar()
        self._editor = editor.Editor(screen, _earlier_prompts(), self._toolbar, worker.draft)
        self._editor.use_vi(options.vi)
        self._returned = self._banner = ""
        self._exit_status: int | None = None
        worker.on_event = self._wake

    def run(self) -> int:
        print(_GREETING, file=self._screen)
        # Between a reply and the next prompt too, or a second Ctrl-C would end the chat.
        with on_ctrl_c(self._worker.interrupt):
            self._loop()
        return self._exit_status or 0

    def _loop(self) -> None:
        while self._exit_status is None:
            start_with, self._returned = self._returned, ""
            try:
                with on_termination(self._leave):
                    text = self._editor.read(start_with, partial(self._on_prompt, start_with))
            except EOFError:
                break
            keyboard.mark_pastes(self._screen)
            if text.strip() and self._exit_status is None:
                self._answer(text)

    def _answer(self, text: str) -> None:
        was_rewriting, self._editor.is_rewriting = self._editor.is_rewriting, False
        is_command = commands.is_command(text)
        try:
            files.require_unicode(text)
            if is_command or was_rewriting:
                with on_ctrl_c(_stop_download):
                    self._worker.command(text if is_command else f"/edit {text}")
            else:
                self._worker.send(text)
        except ChatwinError as error:
            self._worker.refuse(error)
        except KeyboardInterrupt:
            self._display.screen.notice("Interrupted.")
        outcome = self._display.follow(self._worker, self._show)
        if outcome.failed and not is_command:
            self._returned, self._editor.is_rewriting = text, was_rewriting
        if commands.named(text.strip()) is commands.named("/help"):
            self._display.screen.notice(f"\n{editor.HELP}")
        if self._exit_status is None:
            self._display.screen.say("")

    def _show(self, event: events.Event) -> None:
        self._toolbar.update(event)
        match event:
            case events.Returned():
                self._returned, self._editor.is_rewriting = event.text, event.replaces_last
                return
            case events.Ended():
                self._exit_status = event.status
        self._display.show(event)
        if isinstance(event, events.Ready):
            self._on_ready(event)

    def _on_ready(self, ready: events.Ready) -> None:
        self._editor.use_vi(ready.options.vi)
        if (banner := notices.banner(ready)) == self._banner:
            return
        screen, is_first, self._banner = self._display.screen, not self._banner, banner
        screen.say(banner, "bold" if is_first else "dim")
        if is_first:
            is_starter = ready.model.startswith(names.STARTER.partition("/")[2])
            screen.notice(f"{_STARTER_HINT}\n" if is_starter else "")
        catalog.remember(ready.options.model or "")

    # Events that arrive while the prompt is showing

    def _on_prompt(self, text: str) -> None:
        loop = asyncio.get_running_loop()
        # Once the prompt is drawn, since loading llama.cpp would hold that up.
        loop.call_soon(self._worker.start)
        loop.call_soon(self._catch_up)
        self._worker.draft(text)

    def _leave(self, status: int) -> None:
        """SystemExit, raised in one of the prompt's tasks, would be printed as that task's bug."""
        self._exit_status = status
        self._wake()

    def _wake(self) -> None:
        if loop := self._editor.app.loop:
            with suppress(RuntimeError):  # the prompt has just ended, and its loop with it
                loop.call_soon_threadsafe(self._catch_up)

    def _catch_up(self) -> None:
        app = self._editor.app
        if not app.is_running or app.is_done:
            return
        try:
            for event in self._worker.events(wait=False):
                if isinstance(event, events.Drafted | events.Progress):
                    self._toolbar.update(event)
                else:
                    self._editor.print_above(partial(self._show, event))
        except Exception as bug:
            app.exit(exception=bug)
            return
        if self._returned:
            self._editor.prepend(self._returned)
            self._returned = ""
        if self._exit_status is not None:
            app.erase_when_done = True
            app.exit(exception=EOFError)
        app.invalidate()


def _stop_download() -> None:
    raise KeyboardInterrupt


def _earlier_prompts() -> list[str]:
    with suppress(ChatwinError), closing(Chats()) as chats:
        return chats.prompts()
    return []
