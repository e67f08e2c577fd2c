"""The loop of an interactive chat. The prompt takes keys while the model loads and prefills."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TextIO

from chatwin import ChatwinError, events, recent_messages
from chatwin.frontends import commands, notices, requests
from chatwin.frontends.display import Display, can_draw
from chatwin.frontends.events import Ended, Event, Offered, Pending, Returned
from chatwin.frontends.signals import on_ctrl_c, on_termination
from chatwin.frontends.terminal import dragged, editor, keyboard
from chatwin.frontends.terminal.toolbar import Toolbar
from chatwin.frontends.worker import Worker

_GREETING = "chatwin · /help for help, Ctrl-D exits"


class Repl:
    def __init__(
        self, worker: Worker, screen: TextIO, on_model: Callable[[str, str], str], *, vi: bool
    ) -> None:
        """`on_model` gets the path and name of each model that opens, and gives a hint to show."""
        self._worker, self._screen, self._on_model = worker, screen, on_model
        self._display, self._toolbar = Display("chat", interactive=True), Toolbar()
        self._editor = editor.Editor(screen, _earlier_messages(), self._toolbar, worker.typed)
        self._editor.use_vi(vi)
        self._returned = self._banner = ""
        self._exit_status: int | None = None
        self._offered: Offered | None = None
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
        if dragged.is_only_images(text):
            text = f"/file {text.strip()}"
        is_command = commands.is_command(text)
        if is_command:
            self._worker.command(text)
        elif was_rewriting:
            self._worker.submit(partial(requests.edit, text=text))
        elif images := dragged.images_in(text):
            self._worker.submit(partial(dragged.send, text=text, images=images))
        else:
            self._worker.send(text)
        with self._display:
            if self._toolbar.progress and not is_command:  # such as an image that is being read
                self._display.show(self._toolbar.progress)
            outcome = self._worker.follow(self._show)
        if chosen := self._pick():
            self._answer(f"/resume {chosen}")
            return
        if (outcome.failed or outcome.interrupted) and not (outcome.replied or is_command):
            self._returned, self._editor.is_rewriting = text, was_rewriting
        if commands.named(text.strip()) is commands.named("/help"):
            self._display.screen.notice(f"\n{editor.HELP}")
        if self._exit_status is None:
            self._display.screen.say("")

    def _pick(self) -> str | None:
        offered, self._offered = self._offered, None
        if not offered:
            return None
        from chatwin.frontends.terminal import picker

        chat = picker.pick(offered.chats, self._screen)
        keyboard.mark_pastes(self._screen)
        return chat.id if chat else None

    def _show(self, event: Event) -> None:
        self._toolbar.update(event)
        match event:
            case Returned(message, replaces_last):
                self._returned, self._editor.is_rewriting = message.text, replaces_last
                if message.attachments:
                    self._worker.submit(partial(requests.attach, message=message))
                return
            case Offered() if can_draw(self._screen):
                self._offered = event
                return
            case Ended():
                self._exit_status = event.status
        self._display.show(event)
        if isinstance(event, events.Status):
            self._on_status(event)

    def _on_status(self, status: events.Status) -> None:
        self._editor.use_vi(status.options.vi)
        if (banner := notices.banner(status)) == self._banner:
            return
        screen, is_first, self._banner = self._display.screen, not self._banner, banner
        screen.say(banner, "bold" if is_first else "dim")
        hint = self._on_model(status.options.model or "", status.model)
        if is_first:
            screen.notice(f"{notices.window(status.options.on_full)}\n{hint}")

    def _show_at_prompt(self, event: Event) -> None:
        if isinstance(event, Pending | events.Progress):
            self._toolbar.update(event)
        else:
            self._editor.print_above(partial(self._show, event))

    # Events that arrive while the prompt is showing

    def _on_prompt(self, text: str) -> None:
        loop = asyncio.get_running_loop()
        # Once the prompt is drawn, since loading llama.cpp would hold that up.
        loop.call_soon(self._worker.start)
        loop.call_soon(self._catch_up)
        self._worker.typed(text)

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
            self._worker.follow(self._show_at_prompt, wait=False)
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


def _earlier_messages() -> list[str]:
    with suppress(ChatwinError):
        return recent_messages()
    return []
