"""Takes events to the caller: through the stream if one is open, and otherwise to a callback."""

import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing

from chatwin.errors import ChatwinError
from chatwin.events import Event, Notify, Progress, Reply, Text, Thinking

type Stream = Generator[Event]


class Relay:
    def __init__(self, on_event: Notify | None) -> None:
        self._on_event: Notify = on_event or (lambda event: None)
        self.last_reply: Reply | None = None
        self._queued: deque[Event] | None = None
        # A weak reference, so that a stream which the caller lets go of is closed at once.
        self._stream: Callable[[], Stream | None] = lambda: None

    def notify(self, event: Event) -> None:
        # Progress comes from inside blocking calls, so in a stream it would arrive too late.
        if self._queued is None or isinstance(event, Progress):
            self._on_event(event)
        else:
            self._queued.append(event)

    def stream(self, events: Stream) -> Stream:
        """`events`, with each notice in its place among them."""
        stream = self._merged(events)
        self._stream = weakref.ref(stream)
        return stream

    def reply_of(self, stream: Stream) -> Reply:
        """Run a stream to its end. Its notices go to the callback."""
        for event in stream:
            if not isinstance(event, Text | Thinking | Reply):
                self._on_event(event)
        assert self.last_reply
        return self.last_reply

    def close_stream(self) -> None:
        if stream := self._stream():
            stream.close()

    def _merged(self, events: Stream) -> Stream:
        queued = self._queued = deque[Event]()
        try:
            with closing(events):
                for event in events:
                    if isinstance(event, Reply):
                        self.last_reply = event
                    queued.append(event)
                    yield from _drain(queued)
        except ChatwinError:
            yield from _drain(queued)
            raise
        else:
            yield from _drain(queued)
        finally:
            self._queued = None
            for event in _drain(queued):
                self._on_event(event)


def _drain(queued: deque[Event]) -> Iterator[Event]:
    while queued:
        yield queued.popleft()
