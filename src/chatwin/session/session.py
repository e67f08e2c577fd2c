"""`chatwin.Session`: one open chat on one model. docs/python.md is its manual."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, Unpack

from chatwin import files as filesystem
from chatwin.chat import transcript
from chatwin.chat.chat import Chat
from chatwin.chat.messages import Exchange, File, Message, Passage
from chatwin.chat.versions import Versions
from chatwin.config import with_preset
from chatwin.errors import ChatwinError, UsageError, never
from chatwin.events import Context, Info, Notify, Reply, Status
from chatwin.options import Options
from chatwin.session import attachments, automatic, scripted, sight, sources
from chatwin.session.ahead import Ahead
from chatwin.session.attachments import Attachable
from chatwin.session.history import History
from chatwin.session.keeper import Keeper
from chatwin.session.keywords import Keywords, ReplyKeywords
from chatwin.session.mirror import Mirror
from chatwin.session.opening import Opener
from chatwin.session.outbox import Outbox
from chatwin.session.relay import Relay, Stream
from chatwin.session.steps import Approve, Runner
from chatwin.session.turn import Turn, window_full
from chatwin.store.journal import Journal
from chatwin.text import one_line
from chatwin.window import admission, overview
from chatwin.window.manager import WindowManager

_LONGEST_TITLE = 200  # characters


class Session:
    """A chat that goes on past the end of its window. Use it from one thread at a time.

    Exchanges are numbered from 1. A method that raises ChatwinError has changed nothing, except
    that whatever was generated of a reply is kept.
    """

    def __init__(
        self,
        *,
        resume: str | bool | None = False,
        tools: Sequence[Callable[..., Any] | dict[str, Any]] = (),
        approve: Approve | None = None,
        on_event: Notify | None = None,
        cancelled: Callable[[], bool] = never,
        defaults: Mapping[str, Any] | None = None,
        one_shot: bool = False,
        **options: Unpack[Keywords],
    ) -> None:
        """Load the model, and open a new chat or the saved one that `resume` names.

        `tools` are functions that the model may call, and `approve` is asked before a server's tool
        runs. `on_event` gets progress, and the notices that arise outside a stream. `cancelled` is
        polled during every wait, and stops it. `options` outrank a saved chat's own, and those
        outrank `defaults`. A `one_shot` session starts sooner, and saves no options with a resumed
        chat.
        """
        self._relay = Relay(on_event)
        notify = self._relay.notify
        self._given = self._checked(options)
        self._journal = Journal(notify, saves_options=not (one_shot and resume))
        self._index, self._versions = sources.lazy_index(notify, cancelled), Versions()
        self._outbox, self._mirror = Outbox(), Mirror()
        self._keeper, self._ahead = Keeper(self._journal), Ahead(self._index)
        self._retries = 0
        base = Options(**{"save": False, **self._checked(defaults or {})})
        asked = replace(base, **self._given)
        self._runner = Runner.start(tools, asked.mcp, approve, cancelled)
        self._opener = Opener(notify, cancelled, one_shot, self._runner.definitions)
        self._open: WindowManager | None = None
        try:
            if resume is False or resume is None:
                self._open = self._opener.first(asked)
            else:
                saved = self._journal.read(None if resume is True else resume, base)
                self._open = self._opener.saved(saved, self._given, None)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Stop any reply, save the chat if it is being saved, and let go of the model."""
        try:
            if self._open:
                self._keeper.leave(self._idle)
        finally:
            self._open = None
            self._runner.toolbox.close()
            self._journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Looking at the chat

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The whole chat as OpenAI-style messages, including what has left the window."""
        return transcript.messages(self._window.chat)

    @property
    def exchanges(self) -> tuple[Exchange, ...]:
        return self._window.chat.exchanges

    @property
    def title(self) -> str:
        """The start of the first message, unless one was given. Giving "" brings that back."""
        return self._window.chat.title

    @title.setter
    def title(self, text: str) -> None:
        window, name = self._idle, one_line(text)
        if len(name) > _LONGEST_TITLE:
            raise ChatwinError(f"A title can have at most {_LONGEST_TITLE} characters.")
        window.update(replace(window.chat, name=name))
        self._keeper.save(window)

    @property
    def pins(self) -> list[int]:
        return sorted(index + 1 for index in self._window.chat.pins)

    @property
    def unanswered(self) -> Message | None:
        """A message that was sent, but stopped before its reply began."""
        asked = self._window.chat.unanswered
        return asked.question if asked else None

    @property
    def options(self) -> Options:
        return self._window.chat.options

    @property
    def attached(self) -> tuple[File, ...]:
        """The files that wait for the next message."""
        return self._outbox.files

    @property
    def tools(self) -> dict[str, str]:
        """The description of each tool, by its name."""
        return {name: tool.description for name, tool in self._runner.toolbox.tools.items()}

    @property
    def last_reply(self) -> Reply | None:
        return self._relay.last_reply

    @property
    def is_saved(self) -> bool:
        return self._journal.holds(self._window.chat)

    def exchange(self, number: int | None = None) -> Exchange:
        """The exchange with this number, or else the last."""
        return self.exchanges[self._index_of(number)]

    def status(self) -> Status:
        window = self._window
        return Status(
            ctx=window.ctx,
            used=window.used,
            role_tokens=window.system_tokens,
            slide=window.way_of_sliding,
            chat=window.chat.id,
            model=window.slot.engine.file.name,
            threads=window.slot.settings.threads,
            backend=window.slot.settings.backend,
            options=window.chat.options,
        )

    def automatic(self) -> dict[str, Any]:
        """What each option that is left to chatwin stands for now: a value, or else words."""
        return automatic.choices(self._window)

    def context(self) -> Context:
        self._ahead.close_reply(window := self._idle)
        return overview.context(window)

    def count_tokens(self, text: str) -> int:
        """The tokens of a message with this text and what is attached, estimated if it is huge."""
        return admission.message_size(self._window.slot, self._outbox.message(self._window, text))

    def fits(self, text: str) -> bool:
        """Whether such a message would leave room for a reply."""
        window = self._window
        return admission.fits(window.slot, window.chat, self._outbox.message(window, text))

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the chat as Markdown, or as JSON if the name ends in .json."""
        is_json = Path(path).suffix.lower() == ".json"
        text = (transcript.as_json if is_json else transcript.as_markdown)(self._window.chat)
        filesystem.write_text(Path(path), text)

    # Talking

    def send(
        self, text: str, *, files: Iterable[Attachable] = (), **options: Unpack[ReplyKeywords]
    ) -> Reply:
        """Send a message, and wait for the whole reply. `options` hold for this one alone."""
        return self._relay.reply_of(self.stream(text, files=files, **options))

    def stream(
        self, text: str, *, files: Iterable[Attachable] = (), **options: Unpack[ReplyKeywords]
    ) -> Stream:
        """Send a message, and yield its events. Leaving early stops the reply and keeps it."""
        turn = self._turn(options)
        message = self._outbox.message(turn.window, text, attachments.read(turn.window, files))
        if not (text.strip() or message.attachments):
            raise ChatwinError("The message is empty.")
        self._retries = 0
        return self._relay.stream(self._outbox.sending(turn, self._new_exchange(message)))

    def retry(self) -> Stream:
        """Generate a different last reply."""
        turn, last = self._turn(), self.exchange()
        self._retries += 1
        return self._relay.stream(turn.replace_last(last.asking(last.question), self._retries))

    def edit(self, text: str) -> Stream:
        """Replace the text of the last message, and have it answered again. Its files stay."""
        turn, last = self._turn(), self.exchange()
        asked = self._new_exchange(Message.user(text, *last.question.attachments))
        self._retries = 0
        return self._relay.stream(
            turn.replace_last(replace(asked, private=asked.private or last.private))
        )

    def continue_reply(self) -> Stream:
        turn, last = self._turn(), self.exchange()
        if last.stop == "end":
            raise ChatwinError("The last reply is finished. Send a message to ask for more.")
        return self._relay.stream(turn.replace_last(last))

    def add(self, text: str, reply: str, *, pinned: bool = False) -> None:
        """Add an exchange without generating. The policy applies as usual."""
        window, answer = self._idle, Message.assistant(filesystem.require_unicode(reply))
        exchange = self._new_exchange(Message.user(text)).answered(answer)
        if not scripted.add(window, exchange, pinned=pinned):
            raise window_full(window, self._journal)
        self._versions.move_on()
        window.end_turn()
        self._keeper.save(window)

    def attach(self, *files: Attachable) -> dict[str, int]:
        """Put files before the next message, and return the tokens of each by its name."""
        window = self._idle
        self._outbox.attach(window, added := attachments.read(window, files))
        return {file.name: admission.file_size(window.slot, file, self.attached) for file in added}

    def detach(self) -> None:
        self._outbox = Outbox()

    def recall(self, words: str) -> tuple[Passage, ...]:
        """The passages of the chat and its documents that match. They go with the next message."""
        window = self._idle
        budget, count = 2 * sources.recall_budget(window), window.prompter.tokenizer.count
        found = self._index().find(
            window.chat, filesystem.require_unicode(words), budget, count, self.attached
        )
        self._outbox.quote(window, found)
        return found

    # Answering for a chat that the caller keeps

    def complete(
        self, history: History, *, must_call: str | bool = False, **options: Unpack[ReplyKeywords]
    ) -> Stream:
        """Make `history` the chat, and yield the events of the reply to its last message.

        Only what is new is prefilled. Calls to its tools come back in the `Reply`, and `must_call`
        forces one: to the tool with this name, or to any. Each token yields, if only empty text.
        """
        turn, tools = self._turn(options), history.toolbox.tools
        if must_call and not (tools if must_call is True else must_call in tools):
            raise UsageError("The tool that must be called is not among the tools.")
        self._open, asked = self._mirror.follow(turn.window, history)
        runner = replace(self._runner, toolbox=history.toolbox)
        turn = replace(turn, window=self._open, runner=runner)
        return self._relay.stream(self._mirror.noting(turn.complete(asked, must_call)))

    def holds(self, history: History) -> float:
        """The share of this session's chat that `complete` would keep, from 0 to 1."""
        return self._mirror.share(self._window.chat, history)

    @property
    def left_out(self) -> int:
        """How many messages of the latest `History` are outside the window."""
        return self._mirror.left_out(self._window.chat)

    @property
    def cache_bytes(self) -> int:
        """The memory that this session takes beside the weights, once its window is full."""
        return self._window.slot.cache_bytes

    # Revising

    def undo(self) -> Exchange:
        window, undone = self._idle, self.exchange()
        self._versions.keep(window.chat)
        window.update(window.chat.without_last())
        self._keeper.save(window)
        return undone

    def restore(self) -> Exchange:
        """Bring back what the last undo, retry or edit replaced; in a fork, if more followed."""
        window = self._idle
        if self._versions.latest(window.chat).images:
            sight.offer(window)
        self._keeper.change_to(window, self._versions.restore(window.chat))
        return self.exchange()

    def fork(self, number: int | None = None) -> None:
        """Go on in a new chat that ends with this exchange. The old one can be resumed."""
        window = self._idle
        self._keeper.change_to(window, window.chat.up_to(self._index_of(number) + 1).forked())

    def pin(self, number: int | None = None) -> None:
        """Keep an exchange in the window for good, and bring it back if it has left."""
        window = self._idle
        pinned = window.chat.pinning(self._index_of(number), True)
        admission.check_pins(window.slot, pinned)
        self._keeper.change_to(window, pinned)

    def unpin(self, number: int) -> None:
        window = self._idle
        if number not in self.pins:
            pins = ", ".join(map(str, self.pins))
            raise ChatwinError(
                f"Only these exchanges are pinned: {pins}." if pins else "Nothing is pinned."
            )
        unpinned = window.chat.pinning(number - 1, False)
        window.evict(unpinned)  # an old pin leaves as soon as it is let go
        self._keeper.change_to(window, unpinned)

    # Changing the options or the chat

    def configure(self, **options: Unpack[Keywords]) -> None:
        """Change options, the model among them, and keep the chat."""
        window, changes = self._idle, self._checked(options)
        with self._runner.changing(changes) as runner:
            opener = replace(self._opener, tools=runner.definitions)
            self._open = opener.reconfigured(window, changes, self.attached)
            self._opener, self._runner = opener, runner
        self._given = {key: value for key, value in self._given.items() if key not in changes}
        self._keeper.save(self._window)

    def clear(self) -> None:
        """Start a new chat with the same options."""
        self._keeper.leave(self._idle)
        self._open = self._opener.new(Chat(self.options), self._window)
        self._keeper.forget_others(self._open)
        self.detach()

    def resume(self, chat_id: str) -> None:
        """Change to the chat whose id starts so."""
        window = self._idle
        self._open = self._keeper.resume(
            window, chat_id, lambda chat: self._opener.saved(chat, self._given, window)
        )
        self.detach()

    # Working ahead

    def prefill(self, *, at_least: int = 0) -> None:
        """Prefill the window now, so that the next message waits for nothing but itself.

        If fewer than `at_least` tokens are missing, they are left for later.
        """
        self._ahead.prefill(self._idle, self.attached, at_least)

    def prefill_typed(self, text: str, is_wanted: Callable[[str], bool]) -> Iterator[float]:
        """Prefill a message as it is typed, in steps. Each yields the seconds to wait after it.

        A step is aborted once `is_wanted` says no to the part of `text` that it is decoding.
        """
        return self._ahead.prefill_typed(self._idle, Message.user(text, *self.attached), is_wanted)

    @property
    def _window(self) -> WindowManager:
        if not self._open:
            raise ChatwinError("The session is closed.")
        return self._open

    @property
    def _idle(self) -> WindowManager:
        """The window, once any reply that the caller has left unfinished is stopped."""
        self._relay.close_stream()
        return self._window

    def _index_of(self, number: int | None) -> int:
        if not (count := len(self.exchanges)):
            raise ChatwinError("The chat is empty. Send a message first.")
        if number is not None and not 1 <= number <= count:
            raise ChatwinError(f"There is no exchange {number}: they go from 1 to {count}.")
        return (number or count) - 1

    def _checked(self, options: Mapping[str, Any]) -> dict[str, Any]:
        relay = self._relay
        settings = with_preset(options, lambda notice: relay.notify(Info(notice)))
        if settings.get("schema"):
            from chatwin.generation import constraint

            constraint.check(settings["schema"])
        return settings

    def _turn(self, options: Mapping[str, Any] | None = None) -> Turn:
        window, changes = self._idle, self._checked(options or {})
        if lasting := changes.keys() - ReplyKeywords.__annotations__:
            raise UsageError(f"{min(lasting)} cannot change for one message. Use configure().")
        self._ahead.follows_reply, own = True, replace(window.chat.options, **changes)
        return Turn(window, self._journal, self._index, self._versions, self._runner, own)

    def _new_exchange(self, question: Message) -> Exchange:
        return Exchange((question,), private=self.options.save is False)
