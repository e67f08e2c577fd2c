"""What waits to go with the next message: attached files, and passages that the user recalled."""

from chatwin.chat.messages import Exchange, File, Message, Passage
from chatwin.errors import ChatwinError
from chatwin.session import attachments
from chatwin.session.relay import Stream
from chatwin.session.turn import Turn
from chatwin.window import admission
from chatwin.window.manager import WindowManager


class Outbox:
    def __init__(self) -> None:
        self.files: tuple[File, ...] = ()
        self._passages: tuple[Passage, ...] = ()
        self._quoted: tuple[Exchange, ...] = ()

    def attach(self, window: WindowManager, files: tuple[File, ...]) -> None:
        message = self.message(window, "", files)
        what = attachments.described(files)
        admission.check_message(window.slot, window.chat, Exchange((message,)), what)
        self.files = message.attachments

    def quote(self, window: WindowManager, passages: tuple[Passage, ...]) -> None:
        self._passages, self._quoted = passages, window.chat.exchanges

    def message(self, window: WindowManager, text: str, files: tuple[File, ...] = ()) -> Message:
        # Once the chat has changed, the passages may be of something that was taken back.
        passages = self._passages if window.chat.exchanges is self._quoted else ()
        each_once = {(f.name, f.text or f): f for f in self.files + files}  # an image has no text
        message = Message.user(text, *each_once.values()).adding(*passages)
        if not window.policy.slides:
            return message
        return admission.with_documents(window.slot, window.chat, message)

    def sending(self, turn: Turn, asked: Exchange) -> Stream:
        """All that waits goes with the message, unless that fails before any reply."""
        waiting, length = (self.files, self._passages), len(turn.window.chat.exchanges)
        self.files, self._passages = (), ()
        try:
            yield from turn.ask(asked)
        except ChatwinError:
            if len(turn.window.chat.exchanges) == length:
                self.files, self._passages = waiting
            raise
