"""Helpers for tests that talk to a conversation, in this process or in a real one."""

import subprocess

from chatwin import events
from chatwin.chat.chat import Chat
from chatwin.conversation import commands, read_ahead
from chatwin.conversation.conversation import Conversation
from chatwin.conversation.start import Start
from chatwin.engine.shift import divergence
from chatwin.options import Options
from dev.harness import CHATWIN


class Talk(Conversation):
    def __init__(self, model, saved=None, **options):
        self.events = []
        self.stop_when = lambda: False
        defaults = {"ctx": 256, "max_tokens": 12, "seed": 1, "threads": 1, "recall": False}
        chat = saved.chat if saved else Chat(Options(model=str(model), **defaults | options))
        super().__init__(Start(chat, saved), self.events.append, lambda: self.stop_when())

    def do(self, line):
        """The events of one line, after which the window has been read."""
        mark = len(self.events)
        if commands.is_command(line):
            commands.request(line)(self)
        else:
            self.send(line)
        self.stop_when = lambda: False
        read_ahead.settle(self)
        return self.events[mark:]

    def type(self, draft):
        for _ in read_ahead.steps(self, draft, lambda text: True):
            pass

    @property
    def cache(self):
        return self.session.cache

    @property
    def held(self):
        return self.session.prompter.tokenizer.decode(self.cache.tokens)

    def check(self):
        """What must hold between any two requests."""
        session, tokens = self.session, self.cache.tokens
        assert len(tokens) <= session.ctx
        assert self.cache.context.positions().stop == len(tokens)
        history = session.prompter.history(self.chat.window)
        assert not self.cache.missing(history)
        assert len(tokens) - self.cache.size_for(history) < 24  # only the next message's header

    def distance_from_fresh_read(self):
        """The largest divergence from a new context with the same tokens, over a few more."""
        engine, more = self.session.engine, list(range(100, 107))
        tokens = self.cache.tokens[: engine.ctx - len(more)]
        fresh = engine.settings.context(engine.engine.model, engine.ctx)
        for start in range(0, len(tokens), fresh.batch):
            fresh.decode(tokens[start : start + fresh.batch])
        fresh.decode(more, all_logits=True)
        self.cache.sync(tokens)
        self.cache.append(more)
        ours = self.cache.context
        distance = max(divergence(fresh.logits(n), ours.logits(n)) for n in range(len(more)))
        self.cache.sync(tokens)
        return distance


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
