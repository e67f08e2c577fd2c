"""One chat's place on an engine: its KV cache, and the prompter for its template."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from chatwin import files, memo
from chatwin.engine import engine as engines
from chatwin.engine import memory, shift
from chatwin.engine.cache import Cache
from chatwin.engine.engine import Engine
from chatwin.engine.tuning import hardware, settings
from chatwin.engine.tuning.costs import batch_costs
from chatwin.engine.tuning.settings import Settings
from chatwin.errors import ChatwinError
from chatwin.llama import library
from chatwin.llama.header import Header
from chatwin.llama.model import Model
from chatwin.models import catalog
from chatwin.models.local import LocalModel
from chatwin.options import Options
from chatwin.prompt.prompter import Prompter
from chatwin.prompt.sandbox import Sandbox


@dataclass(frozen=True)
class Slot:
    engine: Engine
    settings: Settings
    sandbox: Sandbox
    prompter: Prompter
    cache: Cache
    batch_costs: dict[int, float]
    cache_key: str  # slots with the same one can use each other's cached keys and values

    @property
    def ctx(self) -> int:
        return self.cache.context.size


def load(
    options: Options,
    old: Slot | None = None,
    cancelled: Callable[[], bool] = lambda: False,
    *,
    reload: bool = False,
) -> Slot:
    """Share with `old` whatever the options leave alike. `old` still works if this fails.

    The path of the model that `old` has loaded means those weights, whatever is on disk now,
    unless `reload` asks for the file.
    """
    sandbox = old.sandbox if old else Sandbox()  # its process starts while the model loads
    library.set_verbose(options.verbose)
    assert options.model
    if old and options.model == str(old.engine.file.path) and not reload:
        file, identity = old.engine.file, old.engine.identity
    else:
        identity = engines.identify(file := catalog.obtain(options.model))
    header = (
        old.engine.header if old and old.engine.identity == identity else Header.read(file.path)
    )
    ctx = settings.window_size(options.ctx, header, file.name)
    chosen = settings.choose(options, identity, ctx)
    template = _template(options, header, file)

    engine = engines.find(file, identity, chosen)
    if old and old.engine is engine and (old.settings, old.ctx) == (chosen, ctx):
        return replace(old, prompter=_prompter(old.engine.model, template, sandbox, options))

    memory.check(file, 0 if engine else file.size, header, ctx, chosen)
    engine = engine or engines.load(file, identity, header, chosen, cancelled)
    with ThreadPoolExecutor(1) as helper:  # each of the two takes a tenth of a second or more
        preparing = helper.submit(_prompter, engine.model, template, sandbox, options)
        full_swa = memory.affords_full_swa(header, ctx, chosen)
        context = chosen.context(engine.model, ctx, full_swa=full_swa)
    prompter = preparing.result()
    rope = header.uses_long_rope(ctx)
    cache_key = memo.digest(
        identity, library.BUILD, chosen.flash, chosen.gpu_layers, rope, chosen.cache_type
    )
    costs_key = memo.digest(cache_key, hardware.processor(), vars(chosen))
    with context.stopped_by(cancelled):
        costs = memo.found_once("batches", costs_key, lambda: list(batch_costs(context).items()))
        verdict = shift.verified(context, header, cache_key)
    packs = memory.should_pack(header, ctx, chosen)
    cache = Cache(context, prompter.tokenizer.spelling, shift=verdict, packs=packs)
    return Slot(engine, chosen, sandbox, prompter, cache, dict(costs), cache_key)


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
