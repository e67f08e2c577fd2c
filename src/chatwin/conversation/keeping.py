"""Which caches are kept on disk as snapshots, and under what names."""

from contextlib import suppress

from chatwin import memo
from chatwin.chat.chat import Chat
from chatwin.engine.slot import Slot
from chatwin.options import Options
from chatwin.store import snapshots

_LONG_ROLE = 2.0  # seconds of reading


def keep_role(engine: Slot, options: Options, role: list[int], seconds_read: float) -> None:
    """A call that saves nothing else leaves a user's own role on disk only if it is long."""
    if options.save or not options.system or seconds_read > _LONG_ROLE:
        _keep(engine, options, _role_name(engine, role))


def restore_role(engine: Slot, role: list[int]) -> bool:
    _restore(engine, _role_name(engine, role))
    return not engine.cache.missing(role)


def keep_chat(engine: Slot, chat: Chat) -> None:
    _keep(engine, chat.options, snapshots.chat_name(chat.id))


def restore_chat(engine: Slot, chat: Chat) -> None:
    _restore(engine, snapshots.chat_name(chat.id))


def discard_chat(chat: Chat) -> None:
    """For when its snapshot holds text that has been taken back."""
    with suppress(OSError):
        snapshots.discard(snapshots.chat_name(chat.id))


def _role_name(engine: Slot, role: list[int]) -> str:
    return snapshots.role_name(memo.digest(engine.cache_key, role))


def _keep(engine: Slot, options: Options, name: str) -> None:
    if options.save is not False and options.snapshot_mb:
        snapshots.save(name, engine.cache_key, engine.cache.export(), options.snapshot_mb * 1024**2)


def _restore(engine: Slot, name: str) -> None:
    if contents := snapshots.load(name, engine.cache_key):
        engine.cache.adopt(contents)
