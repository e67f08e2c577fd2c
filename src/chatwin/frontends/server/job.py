"""One request on its way between the thread that speaks HTTP and the one that runs the model."""

import logging
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from chatwin import Cancelled, ChatwinError, NoAnswer, Session, WindowFull
from chatwin.events import Reply, Text, Thinking
from chatwin.frontends.events import Event
from chatwin.frontends.frames import Frames
from chatwin.frontends.server.refusal import Refusal
from chatwin.frontends.server.request import Request

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Done:
    reply: Reply
    left_out: int  # messages that the model did not see
    pieces: list[Text | Thinking]


Outcome = Done | Refusal


@dataclass(eq=False)
class Job:
    request: Request
    send: Callable[[Event | Outcome], Any]  # gets what is streamed, and at last the outcome
    is_cancelled: bool = False
    outcome: Outcome | None = None

    def steps(self, session: Session) -> Iterator[bool]:
        """Generate the reply, with a pause after each token. This leaves `outcome` unsent."""
        try:
            yield from self._generate(session)
        except Cancelled:
            pass
        except (NoAnswer, WindowFull) as error:  # a reply that was cut short is still a reply
            self.outcome = self.outcome or Refusal.of(error)
        except ChatwinError as error:
            self.outcome = Refusal.of(error)
        except Exception as error:  # one request must not end the others
            log.error("".join([*traceback.format_tb(error.__traceback__), type(error).__name__]))
            self.outcome = Refusal(500, "internal_error", "chatwin has a bug. Its log says where.")

    def _generate(self, session: Session) -> Iterator[bool]:
        frames = Frames(self.send if self.request.stream else lambda _: None)
        pieces: list[Text | Thinking] = []
        with closing(session.complete(self.request.history, **self.request.options)) as events:
            for event in events:
                if isinstance(event, Text | Thinking):
                    if event.text:
                        pieces.append(event)
                        frames.add(event)
                    yield True
                elif isinstance(event, Reply):
                    if event.stop == "full" and not event.reply_tokens:
                        advice = "There is no room for a reply. Send fewer or shorter messages."
                        raise WindowFull(session.status().ctx, advice)
                    # A call that names no tool would break a client, so it goes as text.
                    for text in (Text(call.text) for call in event.calls if not call.name):
                        pieces.append(text)
                        frames.add(text)
                    frames.add(event)
                    if event.stop != "interrupted":
                        reply = replace(event, calls=tuple(c for c in event.calls if c.name))
                        self.outcome = Done(reply, session.left_out, pieces)
