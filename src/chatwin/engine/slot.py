"""A loaded model with its template and cache: all that is costly to make from the options."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from chatwin import files, memo
from chatwin.engine import memory, shift
from chatwin.engine.cache import Cache
from chatwin.engine.tuning import hardware, settings
from chatwin.engine.tuning.costs import batch_costs
from chatwin.engine.tuning.settings import Settings
from chatwin.errors import ChatwinError
from chatwin.llama import library
from chatwin.llama.header import Header
from chatwin.llama.model import Model
from chatwin.llama.sampler import Sampling
from chatwin.models import catalog
from chatwin.models.local import LocalModel
from chatwin.options import Options
from chatwin.prompt.prompter import Prompter
from chatwin.prompt.sandbox import Sandbox


@dataclass(frozen=True)
class Slot:
    file: LocalModel
    header: Header
    settings: Settings
    model: Model
    sandbox: Sandbox
    prompter: Prompter
    cache: Cache
    batch_costs: dict[int, float]
    maker: str  # engines with the same one can use each other's cached keys and values

    @property
    def ctx(self) -> int:
        return self.cache.context.size

    def sampling(self, options: Options) -> Sampling:
        chosen: dict[str, Any] = {
            "temp": options.temp,
            "top_k": options.top_k,
            "top_p": options.top_p,
            "min_p": options.min_p,
            "penalty_repeat": options.repeat_penalty,
        }
        advised = Sampling.advised(self.header.values)
        return replace(advised, **{k: v for k, v in chosen.items() if v is not None})


def load(options: Options, old: Slot | None = None) -> Slot:
    """Share with `old` whatever the options leave alike. `old` still works if this fails."""
    sandbox = old.sandbox if old else Sandbox()  # its process starts while the model loads
    library.set_verbose(options.verbose)
    assert options.model
    file = catalog.obtain(options.model)
    header = old.header if old and old.file.path == file.path else Header.read(file.path)
    ctx = settings.window_size(options.ctx, header, file.name)
    chosen = settings.choose(options, file.path, ctx)
    template = _template(options, header, file)

    if old and (old.file.path, old.settings, old.ctx) == (file.path, chosen, ctx):
        return replace(old, prompter=_prompter(old.model, template, sandbox, options))

    weights = file.path, chosen.blas, chosen.gpu_layers
    if old and (old.file.path, old.model.blas, old.model.gpu_layers) == weights:
        model = old.model
        memory.check(file, 0, header, ctx, chosen)
    else:
        memory.check(file, file.size, header, ctx, chosen)
        model = Model(file.path, blas=chosen.blas, gpu_layers=chosen.gpu_layers)
    if not (model.writes_text and header.is_causal):
        raise ChatwinError(f"{file.name} is not a chat model. `chatwin models` suggests some.")
    with ThreadPoolExecutor(1) as helper:  # each of the two takes a tenth of a second or more
        preparing = helper.submit(_prompter, model, template, sandbox, options)
        context = chosen.context(model, ctx, full_swa=memory.affords_full_swa(header, ctx, chosen))
    prompter = preparing.result()
    identity = [files.fingerprint(part) for part in file.parts]
    rope = header.uses_long_rope(ctx)
    maker = memo.digest(
        identity, library.BUILD, chosen.flash, chosen.gpu_layers, rope, chosen.cache_type
    )
    costs_key = memo.digest(maker, hardware.processor(), vars(chosen))
    costs = memo.found_once("batches", costs_key, lambda: list(batch_costs(context).items()))
    cache = Cache(
        context,
        prompter.tokenizer.spelling,
        shift=shift.verified(context, maker),
        packs=memory.should_pack(header, ctx, chosen),
    )
    return Slot(file, header, chosen, model, sandbox, prompter, cache, dict(costs), maker)


def _prompter(model: Model, template: str, sandbox: Sandbox, options: Options) -> Prompter:
    return Prompter(model, template, sandbox, think=options.think != "off")


def _template(options: Options, header: Header, file: LocalModel) -> str:
    if options.template:
        return files.read_text(Path(options.template))
    source = str(header.values.get("tokenizer.chat_template", ""))
    if "{" not in source:  # absent, or only the name of a format
        raise ChatwinError(
            f"{file.name} has no Jinja chat template. Save the one from its publisher's page "
            "(chat_template.jinja) and give it with --template FILE."
        )
    return source
