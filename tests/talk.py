"""Helpers for tests that talk to a session, in this process or in a real one."""

import subprocess
from contextlib import closing

from chatwin import NoAnswer, Session, WindowFull, events
from chatwin.chat.messages import Exchange, Message
from chatwin.frontends import commands, requests
from chatwin.frontends.events import Full
from chatwin.options import Options
from chatwin.prompt import runs
from chatwin.store.chats import Chats
from dev.harness import CHATWIN
from dev.harness.logits import divergence


class Talk(Session):
    """A session that takes lines as a front end does, and lets a test look inside."""

    def __init__(self, model, resume=False, **options):
        self.events, self.exit_status = [], None
        self.stop_when = lambda: False
        defaults = {"ctx": 256, "max_tokens": 12, "seed": 1, "threads": 1, "recall": False}
        super().__init__(
            resume=resume,
            on_event=self.events.append,
            cancelled=lambda: self.stop_when(),
            defaults={**defaults, "model": model, "save": None},
            **options,
        )

    def do(self, line):
        """The events of one line, after which the window has been prefilled."""
        mark = len(self.events)
        try:
            run = commands.run if commands.is_command(line) else requests.send
            for event in run(self, line):
                self.events.append(event)
        except NoAnswer as failure:  # random weights never close a thought
            self.events.append(failure)
        except WindowFull as full:
            self.events.append(Full(full.ctx, full.advice))
            self.exit_status = full.status
        finally:
            self.stop_when = lambda: False
        self.prefill()
        return self.events[mark:]

    def prefill(self, **more):
        self._ahead.follows_reply = True  # so that tests can count what this prefills too
        super().prefill(**more)

    def type(self, text):
        for _ in self.prefill_typed(text, lambda text: True):
            pass

    window = property(lambda self: self._window)
    chat = property(lambda self: self._window.chat)
    slot = property(lambda self: self._window.slot)
    cache = property(lambda self: self._window.cache)
    prompter = property(lambda self: self._window.prompter)
    last = property(lambda self: self.exchange())

    @property
    def held(self):
        return self.prompter.tokenizer.decode(self.cache.tokens)

    def check(self):
        """What must hold between any two requests."""
        tokens = self.cache.tokens
        assert len(tokens) <= self.slot.ctx
        assert self.cache.context.positions().stop == runs.position(tokens, len(tokens))
        history = self.prompter.history(self.chat.window)
        assert not self.cache.missing(history), (self.held, self.prompter.tokenizer.decode(history))
        assert len(tokens) - self.cache.size_for(history) < 24  # only the next message's header

    def distance_from_fresh_read(self):
        """The largest divergence from a new context with the same tokens, over a few more."""
        slot, more = self.slot, list(range(100, 107))
        tokens = self.cache.tokens[: slot.ctx - len(more)]
        fresh = slot.settings.context(slot.engine.model, slot.ctx)
        for start in range(0, len(tokens), fresh.batch):
            fresh.decode(tokens[start : start + fresh.batch])
        fresh.decode(more, all_logits=True)
        self.cache.sync(tokens)
        self.cache.append(more)
        ours = self.cache.context
        distance = max(divergence(fresh.logits(n), ours.logits(n)) for n in range(len(more)))
        self.cache.sync(tokens)
        return distance


def saved_chat(chat_id=None):
    with closing(Chats()) as chats:
        return chats.read(chat_id, Options()).chat


def answered(question, reply="", reasoning="", **more):
    return Exchange.of(question).answered(Message.assistant(reply, reasoning), **more)


def said(chat):
    return [(exchange.question.content, exchange.reply.text) for exchange in chat.exchanges]


def of(kind, found):
    return [event for event in found if isinstance(event, kind)]


def reply_in(found):
    (reply,) = of(events.Reply, found)
    return reply


def run(*arguments, stdin="", **more):
    data = stdin if isinstance(stdin, bytes) else stdin.encode()
    command = [CHATWIN, *(a if isinstance(a, bytes) else str(a) for a in arguments)]
    done = subprocess.run(command, input=data, capture_output=True, timeout=300, **more)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr
    return done
