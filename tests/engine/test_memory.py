import re
from contextlib import nullcontext
from dataclasses import replace

import pytest

from chatwin import events
from chatwin.engine import memory
from chatwin.engine.tuning import hardware
from chatwin.engine.tuning.settings import Settings
from chatwin.errors import ChatwinError
from chatwin.llama import dry_run, library
from chatwin.llama.header import Header
from chatwin.llama.model import Model
from chatwin.models import catalog
from dev.harness import models
from tests.talk import Talk, of, reply_in


def settings(flash=True, cache_type="f16"):
    return Settings(
        threads=1, batch=32, blas=False, flash=flash, gpu_layers=0, cache_type=cache_type
    )


@pytest.mark.parametrize("kind", models.KINDS)
@pytest.mark.parametrize("flash", [False, True])
@pytest.mark.parametrize("cache_type", ["f16", "q8_0"])
def test_the_estimate_is_what_llama_cpp_allocates(tiny_of, kind, flash, cache_type, capsys):
    path, chosen, allocated = tiny_of(kind), settings(flash, cache_type), []
    model = Model(path)
    for full_swa in (False, True):
        library.set_verbose(True)
        chosen.context(model, 8000, full_swa=full_swa)
        library.set_verbose(False)
        sizes = re.findall(r"(?:KV|RS|compute) buffer size = +(\S+) MiB", capsys.readouterr().err)
        allocated.append(sum(map(float, sizes)) * 2**20)
    assert min(allocated) > 0
    assert memory.footprint(Header.read(path), 8000, chosen) == pytest.approx(allocated, rel=0.1)


def test_the_estimate_is_made_once(tiny, monkeypatch):
    first = memory.footprint(Header.read(tiny), 512, settings())
    monkeypatch.delattr(dry_run, "context_bytes")
    assert memory.footprint(Header.read(tiny), 512, settings()) == first


def test_a_full_size_cache_is_given_only_where_it_is_cheap(tiny_of, monkeypatch):
    header = Header.read(tiny_of("sliding-window"))
    monkeypatch.setattr(hardware, "usable_memory", lambda: 2**40)
    assert memory.affords_full_swa(header, 8192, settings())
    monkeypatch.setattr(memory, "_CHEAP", 2**20)
    assert memory.affords_full_swa(header, 2048, settings())
    assert not memory.affords_full_swa(header, 8192, settings())
    monkeypatch.setattr(hardware, "usable_memory", lambda: 2**20)
    assert not memory.affords_full_swa(header, 2048, settings())


@pytest.mark.parametrize("kind", ["sliding-window", "shared-keys"])
def test_with_a_small_cache_a_chat_slides_and_rewinds_exactly(tiny_of, kind, monkeypatch):
    assert Talk(tiny_of(kind), ctx=600).cache.can_shift
    monkeypatch.setattr(memory, "_CHEAP", 0)
    talk = Talk(tiny_of(kind), system="Be brief.", ctx=600)
    assert not talk.cache.can_shift
    for n in range(16):
        reply_in(talk.do(f"Question {n}?"))
        if n % 5 == 4:
            talk.do("/undo")
            assert talk.distance_from_fresh_read() < 1e-3
    assert of(events.Dropped, talk.events)


@pytest.mark.parametrize(
    ("kind", "mapped", "fits"),
    [("experts", True, True), ("experts", False, False), ("plain", True, False)],
)
def test_only_mapped_experts_may_exceed_free_memory(tiny_of, monkeypatch, kind, mapped, fits):
    file, chosen = catalog.obtain(str(tiny_of(kind))), replace(settings(), repack=not mapped)
    header = Header.read(file.path)
    free = memory.footprint(header, 256, chosen).least + file.size // 2
    monkeypatch.setattr(hardware, "usable_memory", lambda: free)
    with nullcontext() if fits else pytest.raises(ChatwinError, match="memory is free"):
        memory.check(file, file.size, header, 256, chosen)


@pytest.mark.parametrize("flash", ["on", "off"])
def test_heads_too_small_for_a_quantised_cache_are_a_clear_error(tmp_path, flash):
    heads = {"llama.attention.head_count": 4, "llama.attention.head_count_kv": 4}
    path = models.tiny(tmp_path / "m.gguf", extra=heads)
    with pytest.raises(ChatwinError, match=r"heads have size 16.*cache_type='f16'"):
        Talk(path, cache_type="q8_0", flash_attn=flash)
