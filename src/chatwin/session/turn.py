"""One turn of a chat: admit the message, find what it needs, generate, save, and slide.

A reply that calls tools is one step. Its results join the exchange, and the model goes on.
"""

import time
from dataclasses import dataclass, field, replace

from chatwin import events
from chatwin.advice import ASK_AGAIN, Advice
from chatwin.chat.chat import Chat
from chatwin.chat.messages import Exchange, Message, Passage, ToolCall, ToolResult
from chatwin.chat.versions import Versions
from chatwin.errors import Cancelled, NoAnswer, WindowFull
from chatwin.generation.generator import Generation
from chatwin.options import Options
from chatwin.session import sources, steps
from chatwin.session.relay import Stream
from chatwin.store.journal import Journal
from chatwin.window import admission
from chatwin.window.manager import WindowManager

_SAVE_EVERY = 2.0  # seconds
_NOT_RUN = "The turn was stopped, and this call has no result."
_WHY_NO_ANSWER = {
    "end": "the model ended its reply without one. " + ASK_AGAIN,
    "max_tokens": "the reply reached its length limit first. "
    + Advice("Raise that with {max_tokens}, or use {think}.", max_tokens="N", think="off"),
    "max_steps": "the model reached its limit of tool calls first. "
    + Advice("Raise that with {max_steps}.", in_chat="/continue lets it go on.", max_steps="N"),
    "repetition": "the reply began to repeat itself first. " + ASK_AGAIN,
    "full": "the reply filled the window first. "
    + Advice("{on_full} lets it run on.", on_full="slide"),
}


@dataclass
class Turn:
    window: WindowManager
    journal: Journal
    index: sources.LazyIndex
    versions: Versions
    runner: steps.Runner
    options: Options  # the chat's, with those of this call
    _began: float = field(default_factory=time.perf_counter)
    _replaced: Chat | None = None
    _so_far: Exchange | None = None  # None until the reply has begun
    _reply: events.Reply | None = None
    _prefix: str = ""
    _yields_each_token: bool = False  # also one that shows no text, as in a tool call

    def ask(self, asked: Exchange) -> Stream:
        window = self.window
        if asked.images:  # the model may have changed since they were attached
            window.require_sight()
        asked = sources.with_schema(window, asked, self.options.schema)
        admission.check_message(window.slot, window.chat, asked)
        window.update(self.journal.record(replace(window.chat, unanswered=asked)))
        yield from self._answer(asked, is_new=True)

    def replace_last(self, asked: Exchange, attempt: int = 0) -> Stream:
        """The last exchange stays until its replacement has begun."""
        window = self.window
        whole = self._replaced = window.chat
        if asked.images:
            window.require_sight()
        admission.check_message(window.slot, whole.without_last(), asked.asking(asked.question))
        window.update(whole.without_last())
        try:
            is_new = asked.question != whole.exchanges[-1].question
            asked = sources.with_schema(window, asked, self.options.schema) if is_new else asked
            yield from self._answer(asked, attempt, is_new=is_new)
        finally:
            if not self._so_far:
                window.update(whole)

    def complete(self, asked: Exchange, must_call: str | bool) -> Stream:
        """Answer the last exchange of a chat that the caller keeps. It may have steps already."""
        window = self.window
        window.restart_tally()
        self._yields_each_token = True
        if must_call:
            self._prefix = window.prompter.call_opening(None if must_call is True else must_call)
        asked = (
            sources.with_schema(window, asked, self.options.schema) if not asked.steps else asked
        )
        if len(asked.messages) == 1 and not asked.question.all(Passage):
            room = sources.spare_room(window, asked)
            if passages := sources.search(window, self.index, asked.question, room):
                yield events.Recalled.of(passages)
                asked = asked.asking(asked.question.adding(*passages))
        if window.policy.slides:
            asked = self._with_fitting_results(asked)
        yield from self._answer(asked, is_new=False)

    def _with_fitting_results(self, asked: Exchange) -> Exchange:
        def fitting(message: Message) -> Message:
            match message.parts:
                case [ToolResult(call_id, name, text)]:
                    call = ToolCall(call_id, name, "")
                    return steps.result_message(self.window, self.index, asked, call, text)
            return message

        return replace(asked, messages=tuple(map(fitting, asked.messages)))

    def _answer(self, asked: Exchange, attempt: int = 0, *, is_new: bool) -> Stream:
        window = self.window
        if is_new:
            is_whole = self.options.whole
            asked = yield from sources.gather(window, self.index, asked, is_whole=is_whole)
        try:
            yield from self._take_steps(asked, attempt)
        finally:  # also when a decode fails, or the caller stops iterating
            if self._so_far:
                self._keep(self._so_far)
        assert self._reply
        reply = self._reply
        if done := self._so_far:
            calls = done.reply.all(ToolCall)
            reply = replace(reply, text=done.reply.text, stop=done.stop, calls=calls)
        ends_chat = reply.stop == "full" and window.policy.ends_chat
        if self._so_far or not ends_chat:
            yield reply
        if ends_chat:
            raise window_full(window, self.journal)
        if self._so_far:
            window.end_turn()
            window.update(self.journal.record(window.chat))
        self._require_answer(reply)

    def _take_steps(self, asked: Exchange, attempt: int) -> Stream:
        for _ in range(self.options.max_steps):
            yield from self._generate(self.window.make_room_for_step(asked), attempt)
            calls = self._so_far.reply.all(ToolCall) if self._so_far else ()
            if not calls or self.runner.is_for_caller(calls):
                return
            assert self._so_far
            try:
                yield from self._run_calls(self._so_far, calls)
            except Cancelled:  # the exchange stands, as an interrupted one
                return
            asked = self._so_far
        self._so_far = replace(asked, stop="max_steps")

    def _generate(self, asked: Exchange, attempt: int) -> Stream:
        generation = Generation(
            self.window, asked, self.options, attempt, self._began, self._prefix
        )
        saved_at = time.perf_counter()
        try:
            for event in generation.events():
                if self._yields_each_token or event != events.Text(""):
                    yield event
                if time.perf_counter() - saved_at > _SAVE_EVERY:
                    self.window.update(self._save(generation.exchange).without_last())
                    saved_at = time.perf_counter()
        finally:
            self._reply = _summed(self._reply, generation.summary())
            self.window.restart_tally()
            if generation.has_begun or self._so_far:
                self._so_far = generation.exchange

    def _run_calls(self, calling: Exchange, calls: tuple[ToolCall, ...]) -> Stream:
        """Each call has a result from the start, so that no stop can leave one without."""
        results = [Message("tool", (ToolResult(c.id, c.name, _NOT_RUN),)) for c in calls]
        self._so_far = calling.with_results(results)
        for number, call in enumerate(calls):
            yield events.ToolCall.of(call)
            text = self.runner.run(self.window, call)
            results[number] = steps.result_message(self.window, self.index, calling, call, text)
            self._so_far = calling.with_results(results)
            self.window.update(self._save(self._so_far).without_last())
            yield events.ToolResult(call.name, text)

    def _keep(self, answered: Exchange) -> None:
        if not self._replaced:
            self.versions.move_on()
        elif not answered.extends(self._replaced.exchanges[-1]):
            self.versions.keep(self._replaced)
        self.window.update(self._save(answered))

    def _save(self, answered: Exchange) -> Chat:
        chat = self.window.chat
        is_pinned = self._replaced is not None and len(chat.exchanges) in self._replaced.pins
        return self.journal.record(chat.adding(answered, pinned=is_pinned))

    def _require_answer(self, reply: events.Reply) -> None:
        if reply.stop == "interrupted" or reply.calls:
            return
        if not reply.text.strip():
            raise NoAnswer("There is no answer: " + _WHY_NO_ANSWER[reply.stop])
        if self.options.schema and reply.stop != "end":
            raise NoAnswer("The JSON is not complete: " + _WHY_NO_ANSWER[reply.stop])


def window_full(window: WindowManager, journal: Journal) -> WindowFull:
    advice: str = Advice("With {on_full}, the oldest messages would make room.", on_full="slide")
    if journal.holds(window.chat):
        advice = f"To go on: chatwin --resume {window.chat.id} --on-full slide"
    return WindowFull(window.ctx, advice)


def _summed(earlier: events.Reply | None, step: events.Reply) -> events.Reply:
    """A turn's figures are those of all its steps, and its wait is that of the first."""
    if not earlier:
        return step
    return replace(
        earlier,
        read_tokens=earlier.read_tokens + step.read_tokens,
        reply_tokens=earlier.reply_tokens + step.reply_tokens,
        read_seconds=earlier.read_seconds + step.read_seconds,
        write_seconds=earlier.write_seconds + step.write_seconds,
    )
