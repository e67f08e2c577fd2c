"""One chat's place on an engine: its KV cache, and the prompter for its template."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from chatwin import files, memo
from chatwin.advice import Advice
from chatwin.engine import engine as engines
from chatwin.engine import memory, shift
from chatwin.engine.cache import Cache
from chatwin.engine.engine import Engine
from chatwin.engine.router import Router
from chatwin.engine.tuning import costs, hardware, settings
from chatwin.engine.tuning.settings import Settings
from chatwin.engine.vision import Vision
from chatwin.errors import ChatwinError, never
from chatwin.llama import library
from chatwin.llama.context import Context, stopped_by
from chatwin.llama.header import Header
from chatwin.llama.model import Model
from chatwin.models import catalog
from chatwin.models.local import LocalModel
from chatwin.options import Options
from chatwin.prompt.prompter import Prompter
from chatwin.prompt.sandbox import Sandbox

_QUICKLY_REPACKED = 500e6  # bytes of weights


@dataclass(frozen=True)
class Slot:
    engine: Engine
    settings: Settings
    sandbox: Sandbox
    prompter: Prompter
    cache: Cache
    vision: Vision
    batch_costs: dict[int, float]
    cache_key: str  # slots with the same one can use each other's cached keys and values

    @property
    def ctx(self) -> int:
        return self.cache.context.size

    @property
    def cache_bytes(self) -> int:
        shape = self.engine.header, self.ctx, self.settings
        footprint = memory.footprint(*shape)
        return footprint.full_swa if memory.affords_full_swa(*shape) else footprint.least


def load(
    options: Options,
    old: Slot | None = None,
    cancelled: Callable[[], bool] = never,
    *,
    reload: bool = False,
    one_shot: bool = False,
) -> Slot:
    """Share with `old` whatever the options leave alike. `old` still works if this fails.

    The model that `old` has loaded means those weights, whatever is on disk now, unless `reload`
    asks for the file. A `one_shot` call does not wait for the weights to be repacked.
    """
    sandbox = old.sandbox if old else Sandbox()  # its process starts while the model loads
    library.set_verbose(options.verbose)
    assert options.model
    if old and options.model == old.engine.file.reference and not reload:
        file, identity = old.engine.file, old.engine.identity
    else:
        identity = engines.identify(file := catalog.obtain(options.model, cancelled=cancelled))
    is_same_file = old and old.engine.identity == identity
    header = old.engine.header if old and is_same_file else Header.read(file.path)
    ctx = settings.window_size(options.ctx, header, file.name)
    chosen = settings.choose(options, identity, ctx)
    template = _template(options, header, file)

    engine = engines.find(file, identity, chosen)
    is_alike = old and (old.settings, old.ctx, old.vision.mmproj) == (chosen, ctx, options.mmproj)
    if old and old.engine is engine and is_alike:
        prompter = _prompter(old.engine.model, template, sandbox, old.vision, options)
        return replace(old, prompter=prompter)

    plan = _plan(file, engine, header, ctx, chosen, one_shot)
    engine = engine or engines.load(file, identity, header, plan.first, cancelled)
    vision = Vision(engine, chosen, ctx, options.mmproj)
    with ThreadPoolExecutor(1) as helper:  # each of the two takes a tenth of a second or more
        preparing = helper.submit(_prompter, engine.model, template, sandbox, vision, options)
        context, routing = _open(engine, ctx, plan, cancelled)
    prompter = preparing.result()

    rope = header.uses_long_rope(ctx)
    cache_key = memo.digest(
        identity,
        library.BUILD,
        chosen.flash,
        chosen.gpu_layers,
        rope,
        chosen.cache_type,
        *chosen.rpc,
    )
    with stopped_by(cancelled):
        way = shift.verified(context, header, cache_key)
        if routing and not way:  # only a verified shift shows that we know its saved states
            routing.fix_attention(cancelled)
        costs_key = memo.digest(cache_key, hardware.processor(), vars(plan.first), context.flash)
        cores = 0 if chosen.rpc else chosen.threads  # how busy this machine is hardly matters then
        batches = costs.remembered(
            f"batches-{costs_key}", cores, lambda: [*costs.batch_costs(context).items()]
        )
    cache = Cache(
        context,
        prompter.tokenizer.spelling,
        shift=way,
        packs=memory.should_pack(header, ctx, chosen),
        router=routing,
        reopen=partial(_context, engine, ctx, plan.usual),
        vision=vision,
    )
    return Slot(engine, chosen, sandbox, prompter, cache, vision, dict(batches), cache_key)


class _Plan(NamedTuple):
    usual: Settings
    first: Settings  # with mapped weights, if they are to be repacked later
    routes: bool


def _plan(
    file: LocalModel,
    engine: Engine | None,
    header: Header,
    ctx: int,
    chosen: Settings,
    one_shot: bool,
) -> _Plan:
    """What memory allows."""
    window, usable = memory.footprint(header, ctx, chosen).least, hardware.usable_memory()
    if not (engine and engine.has(chosen.repack)) and file.size + window > usable:
        chosen = replace(chosen, repack=False)  # the system can page mapped weights out
    memory.check(file, 0 if engine else file.size, header, ctx, chosen)
    # A move holds both kinds of weights, two contexts and the cache in both layouts.
    routes = not chosen.gpu_layers and window > 0 and 2 * file.size + 4 * window < usable
    defers = routes and one_shot and file.size > _QUICKLY_REPACKED
    return _Plan(chosen, replace(chosen, repack=False) if defers else chosen, routes)


def _open(
    engine: Engine, ctx: int, plan: _Plan, cancelled: Callable[[], bool]
) -> tuple[Context, Router | None]:
    if plan.routes and not engine.model.attention_span:  # a sliding window's state omits cells
        routing = Router(engine, ctx, plan.usual, plan.first, cancelled)
        return routing.context, routing
    return _context(engine, ctx, plan.usual, cancelled), None


def _context(engine: Engine, ctx: int, chosen: Settings, cancelled: Callable[[], bool]) -> Context:
    full_swa = memory.affords_full_swa(engine.header, ctx, chosen)
    return chosen.context(engine.weights(chosen.repack, cancelled), ctx, full_swa=full_swa)


def _prompter(
    model: Model, template: str, sandbox: Sandbox, vision: Vision, options: Options
) -> Prompter:
    return Prompter(model, template, sandbox, think=options.think != "off", see=vision.tokens)


def _template(options: Options, header: Header, file: LocalModel) -> str:
    if options.template:
        return files.read_text(Path(options.template))
    source = str(header.values.get("tokenizer.chat_template", ""))
    if "{" not in source:  # absent, or only the name of a format
        raise ChatwinError(
            f"{file.name} has no Jinja chat template, which lays a chat out for the model. Save "
            "chat_template.jinja from its publisher's page, "
            + Advice("and give it with {template}.", template="FILE")
        )
    return source
