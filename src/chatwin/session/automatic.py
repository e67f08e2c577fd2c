"""What chatwin has chosen for each option that was left to it."""

from typing import Any

from chatwin.window.manager import WindowManager


def choices(window: WindowManager) -> dict[str, Any]:
    options, slot = window.chat.options, window.slot
    sampling, settings = slot.engine.sampling(options), slot.settings
    chosen = {
        "system": "the template's own, if any",
        "ctx": window.ctx,
        "slide_by": window.policy.limits.slide_by,
        # A GGUF's advice is in single precision.
        "temp": round(sampling.temp, 6),
        "top_k": sampling.top_k,
        "top_p": round(sampling.top_p, 6),
        "min_p": round(sampling.min_p, 6),
        "repeat_penalty": round(sampling.penalty_repeat, 6),
        "seed": "random",
        "threads": settings.threads,
        "batch": settings.batch,
        "blas": settings.blas,
        "flash_attn": window.cache.context.flash,
        "gpu_layers": "all" if settings.gpu_layers < 0 else settings.gpu_layers,
        "template": "the model's own",
        "mmproj": str(slot.vision.path or "the one beside the model, if any"),
    }
    open_keys = {key for key, value in vars(options).items() if value is None}
    open_keys |= {key for key in ("blas", "flash_attn") if getattr(options, key) == "auto"}
    return {key: value for key, value in chosen.items() if key in open_keys}
