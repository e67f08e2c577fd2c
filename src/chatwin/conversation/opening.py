"""Opens a chat with its options: at the start, and after a change of settings, model or chat."""

from dataclasses import replace

from chatwin.chat import policy
from chatwin.chat.chat import Chat
from chatwin.conversation import admission, keeping
from chatwin.conversation.session import Session
from chatwin.engine import slot
from chatwin.events import Emit, Reopened, Returned
from chatwin.options import DEFAULT_CTX

_EXCHANGES_SHOWN = 2


def new(chat: Chat, old: Session | None, emit: Emit) -> Session:
    session = _checked(chat, old, emit)
    session.cache.drop_shifted()
    return session


def reopened(chat: Chat, as_saved: Chat, old: Session | None, emit: Emit) -> Session:
    session = new(chat, old, emit)
    emit(Reopened(chat.id, len(chat.exchanges), chat.exchanges[-_EXCHANGES_SHOWN:]))
    keeping.restore_chat(session.engine, chat)
    _resize(session, as_saved.options.ctx or DEFAULT_CTX)
    if chat.unanswered:
        emit(Returned(chat.unanswered))
    return session


def reconfigured(chat: Chat, old: Session) -> Session:
    session = _checked(chat, old, old.emit)
    session.take_over(old)
    _resize(session, old.ctx)
    return session


def _checked(chat: Chat, old: Session | None, emit: Emit) -> Session:
    """All that can fail, done before anything of `old` is touched."""
    loaded = slot.load(chat.options, old.engine if old else None)
    chat = replace(chat, options=replace(chat.options, model=str(loaded.engine.file.path)))
    admission.check_role(loaded, chat)
    session = Session(chat, loaded, emit)
    session.size(chat)  # this template may refuse what another has held
    return session


def _resize(session: Session, earlier_ctx: int) -> None:
    if session.ctx > earlier_ctx:
        room = session.ctx - session.limits.headroom
        session.chat = policy.refill(session.chat, session.size, room)
    session.fit()
