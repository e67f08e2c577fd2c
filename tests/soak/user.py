"""Enters lines as a person would, with second thoughts and bad luck, and checks each outcome."""

import faulthandler
import itertools
import json
import time
from contextlib import contextmanager, nullcontext
from unittest import mock

import psutil

from chatwin import ChatwinError, events, memo
from chatwin.llama.sampler import Sampler
from tests.faults import failing_decode, failing_disk
from tests.talk import of

WORDS = ["my", "dog", "lake", "is", "blue", "café", "茶", "<|im_end|>", "what", "42", "\n"]
_CHANGES_LAST = ("/undo", "/retry", "/continue", "/edit", "/restore")


def digest(exchanges):
    """Of all that was said and shown, files, images and tool steps included."""
    said = (m for exchange in exchanges if not exchange.private for m in exchange.messages)
    return memo.digest([(m.content, [hash_of(file) for file in m.attachments]) for m in said])


def hash_of(file):
    return getattr(file, "data", b"").hex()


def report(**fields):
    print(json.dumps(fields), flush=True)


class User:
    def __init__(self, talk, chance):
        self.talk, self.chance = talk, chance

    def words(self, most=5):
        return " ".join(self.chance.choices(WORDS, k=self.chance.randint(1, most)))

    def message(self):
        return f"{self.words()}?"

    def tries(self, line):
        """The events of a line that may be interrupted, fail or be refused."""
        talk, chance = self.talk, self.chance
        if chance.random() < 0.1:
            talk.type(chance.choice([line, "an abandoned draft "]))
        if chance.random() < 0.05:
            polls = itertools.count(chance.randrange(6), -1)
            talk.stop_when = lambda: next(polls) <= 0
        (fault,) = chance.choices([nullcontext, failing_decode, failing_disk], [94, 3, 3])
        before = talk.exchanges
        with self._checked(line):
            try:
                with fault(chance):
                    talk.do(line)
            except ChatwinError as error:
                talk.events.append(error)
                assert fault is failing_decode or talk.exchanges == before, error
            talk.configure()  # saving catches up
            talk.prefill()
        return talk.events

    def does(self, *lines):
        """Lines that must succeed."""
        for line in lines:
            with self._checked(line):
                self.talk.do(line)

    @contextmanager
    def hearing(self, *replies):
        """The model writes these replies, as far as a schema lets it, and then goes its own way."""
        encode, end = self.talk.prompter.tokenizer.encode, self.talk.slot.engine.model.eos
        script = (token for reply in replies for token in [*encode(reply, after=-1), end])
        freely = Sampler.sample

        def sample(sampler, row=-1, allowed=None):
            token = next(script, None) if allowed is None else None
            return freely(sampler, row, allowed) if token is None else token

        with mock.patch.object(Sampler, "sample", sample):
            yield

    @contextmanager
    def _checked(self, line):
        talk = self.talk
        faulthandler.dump_traceback_later(120, exit=True)  # a hang becomes a crash
        sure = talk.exchanges[: -1 if line.startswith(_CHANGES_LAST) else None]
        length = sum(not exchange.private for exchange in sure)
        report(line=line, chat=talk.chat.id, sure=length, digest=digest(sure))
        talk.events.clear()
        began = time.process_time()  # which a busy machine does not stretch
        yield
        seconds = time.process_time() - began
        talk.check()
        seen = {type(event).__name__ for event in talk.events}
        mb = psutil.Process().memory_info().rss / 1e6
        report(seconds=seconds, mb=mb, seen=list(seen), is_turn=bool(of(events.Reply, talk.events)))
