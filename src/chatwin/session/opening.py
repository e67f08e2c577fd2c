"""Opens a chat on its model: at the start, and after a change of options, model or chat.

Whatever can fail is done before the window that is being replaced is touched.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from chatwin.chat.chat import Chat
from chatwin.chat.messages import File
from chatwin.engine import slot as slots
from chatwin.engine.tuning import settings
from chatwin.errors import ChatwinError, UsageError
from chatwin.events import Info, Notify
from chatwin.models import catalog, names
from chatwin.models.local import LocalModel
from chatwin.options import DEFAULT_CTX, Options
from chatwin.session import sight
from chatwin.window import admission
from chatwin.window.manager import WindowManager, fetch_report


@dataclass(frozen=True)
class Opener:
    notify: Notify
    cancelled: Callable[[], bool]
    one_shot: bool
    tools: tuple[str, ...] = ()  # the definitions that every chat of the session shows

    def first(self, options: Options) -> WindowManager:
        _check_projector(options.mmproj)
        model = self._obtain(options.model)
        return self.new(_on_model(Chat(options), model), None)

    def new(self, chat: Chat, old: WindowManager | None) -> WindowManager:
        window = self._open(chat, old)
        if _has_images(chat):
            sight.offer(window)
        window.size(window.chat)  # this template may refuse what another has held
        window.forget_evicted()
        return window

    def saved(
        self, chat: Chat, changes: Mapping[str, Any], old: WindowManager | None
    ) -> WindowManager:
        if (model := chat.options.model) is None:  # an imported chat takes the default
            changes = {"model": None, **changes}
        is_loaded = old is not None and old.chat.options.model == model
        if not ("model" in changes or is_loaded or catalog.find(model or "")):
            raise ChatwinError(
                f"The chat's model, {model}, is gone. "
                f"To go on with another: chatwin --resume {chat.id} -m NAME"
            )
        window = self.new(self._changed(chat, changes, None), old)
        window.restore_snapshot()
        _resize(window, chat.options.ctx or DEFAULT_CTX)
        return window

    def reconfigured(
        self, old: WindowManager, changes: Mapping[str, Any], attached: Iterable[File]
    ) -> WindowManager:
        chat = self._changed(old.chat, changes, old.slot.engine.file)
        window = self._open(chat, old, reload="model" in changes)
        if changes.get("mmproj"):
            window.require_sight()  # only loading it shows that it fits this model
        elif window.slot.vision is not old.slot.vision and _has_images(chat, attached):
            sight.offer(window)
        window.take_over(old)
        _resize(window, old.ctx)
        return window

    def _open(self, chat: Chat, old: WindowManager | None, reload: bool = False) -> WindowManager:
        chat, loaded = replace(chat, tools=self.tools), old.slot if old else None
        slot = slots.load(
            chat.options, loaded, self.cancelled, reload=reload, one_shot=self.one_shot
        )
        check_tools(slot, chat)
        admission.check_system(slot, chat)
        window = WindowManager(chat, slot, self.notify, self.cancelled)
        if slot.settings.gpu_layers == 0 and chat.options.gpu_layers:
            self._say_no_gpu(chat, old)
        return window

    def _say_no_gpu(self, chat: Chat, old: WindowManager | None) -> None:
        if not old or old.chat.options.gpu_layers != chat.options.gpu_layers:
            self.notify(Info(settings.NO_GPU))

    def _changed(self, chat: Chat, changes: Mapping[str, Any], loaded: LocalModel | None) -> Chat:
        _check_projector(changes.get("mmproj"))
        if "model" not in changes:
            return chat.changing(changes)
        model = self._obtain(changes["model"])
        if model.reference != chat.options.model:
            # The template, the projector and a model's own settings belong to the old model.
            own = loaded.defaults() if loaded else {}
            stale = [key for key, value in own.items() if getattr(chat.options, key) == value]
            stale += ["template", "mmproj"]
            chat = chat.changing({key: getattr(Options, key) for key in stale})
            chat = _on_model(chat, model)
        return chat.changing({**changes, "model": model.reference})

    def _obtain(self, name: str | None) -> LocalModel:
        name = (catalog.last_used() or names.STARTER) if name is None else name
        return catalog.obtain(name, cancelled=self.cancelled, report=fetch_report(self.notify))


def check_tools(slot: slots.Slot, chat: Chat) -> None:
    if chat.tools and not slot.prompter.calls_tools:
        raise UsageError(
            f"{slot.engine.file.name} cannot call tools, as its chat template has no way to. "
            "HuggingFaceTB/SmolLM3-3B:Q4_K_M and Qwen/Qwen3-8B-GGUF can."
        )


def _check_projector(mmproj: str | None) -> None:
    """By its header alone, since the chat may never need it."""
    if mmproj:
        from chatwin.models import projectors

        projectors.checked_kind(Path(mmproj))


def _has_images(chat: Chat, attached: Iterable[File] = ()) -> bool:
    return sight.any_image(attached) or any(exchange.images for exchange in chat.everything)


def _on_model(chat: Chat, model: LocalModel) -> Chat:
    """Settings that come with a model, as Ollama's do, fill in what the user has left open."""
    left_open = {key for key, value in vars(chat.options).items() if value == getattr(Options, key)}
    own = {key: value for key, value in model.defaults().items() if key in left_open}
    return chat.changing({**own, "model": model.reference})


def _resize(window: WindowManager, earlier_ctx: int) -> None:
    if window.ctx > earlier_ctx:
        window.refill()
    window.fit()
