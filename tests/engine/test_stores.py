"""Models that other programs keep."""

import hashlib
import json
import shutil

import pytest

from chatwin.errors import ChatwinError
from chatwin.llama.model import Model
from chatwin.models import catalog, local
from dev.harness import models
from tests.program.test_models import split_in_two


class Ollama:
    def __init__(self, folder):
        self.folder = folder
        (folder / "blobs").mkdir(parents=True)

    def blob(self, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(data).hexdigest()
        (self.folder / "blobs" / f"sha256-{digest}").write_bytes(data)
        return f"sha256:{digest}"

    def manifest(self, *weights, **others):
        layers = [*(("model", path.read_bytes()) for path in weights), *others.items()]
        return {
            "layers": [
                {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": self.blob(content)}
                for kind, content in layers
            ]
        }

    def tag(self, name, document, under="manifests/registry.ollama.ai"):
        (path := self.folder / under / "library" / name / "latest").parent.mkdir(parents=True)
        path.write_text(json.dumps(document))
        return path


@pytest.fixture
def ollama(home):
    return Ollama(home / "no-ollama")


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("CHATWIN_MODELS", str(tmp_path / "store"))


@pytest.mark.parametrize("by_digest", [True, False])
def test_a_manifest_list_gives_the_variant_for_llama_cpp(ollama, tiny, tiny_of, by_digest):
    own, standard = ollama.manifest(tiny_of("hybrid")), ollama.manifest(tiny)
    variants = [
        {"runner": "mlx", "digest": "sha256:" + "0" * 64},
        {"runner": "ggml", **own},
        {"runner": "llamacpp", **({"digest": ollama.blob(standard)} if by_digest else standard)},
    ]
    ollama.tag("m", own)
    ollama.tag("m", {"manifests": variants}, "manifests-v2/ollama.com")
    ollama.tag("junk", [1])
    assert [model.name for model in local.all_models()] == ["m:latest"]
    assert catalog.obtain("m").path.read_bytes() == tiny.read_bytes()


def test_a_split_model_loads(ollama, tiny, tmp_path):
    parts = split_in_two(tiny, tmp_path)
    ollama.tag("m", ollama.manifest(*parts))
    model = catalog.obtain("m")
    assert Model(model.path).writes_text and model.size == sum(p.stat().st_size for p in parts)


def test_models_that_share_weights_keep_their_own_settings(ollama, tiny):
    params = {"temperature": 0.2, "top_k": 7, "num_ctx": 10**6, "num_predict": -1, "stop": ["x"]}
    ollama.tag("base", ollama.manifest(tiny))
    old = ollama.tag("pirate", ollama.manifest(tiny, system=b"Arr.", params=params))
    base, pirate = catalog.obtain("base"), catalog.obtain("pirate")
    assert base.path == pirate.path and catalog.obtain(base.reference).defaults() == {}
    expected = {"system": "Arr.", "temp": 0.2, "top_k": 7, "ctx": 8192}
    assert catalog.obtain(pirate.reference).defaults() == expected
    assert catalog.obtain(str(pirate.path)).name not in (base.name, pirate.name)

    ollama.tag("pirate", json.loads(old.read_text()), "manifests-v2/ollama.com")
    old.unlink()
    assert catalog.obtain(pirate.reference).defaults() == expected


def test_an_adapter_is_refused(ollama, tiny):
    ollama.tag("tuned", ollama.manifest(tiny, adapter=b"lora"))
    with pytest.raises(ChatwinError, match="tuned:latest adds a LoRA adapter"):
        catalog.obtain("tuned")


@pytest.mark.parametrize(
    ("host", "said"),
    [("ollama.com", "patched llama.cpp.*ggml-org/gpt-oss-20b-GGUF"), ("hf.co", "load .*sha256-")],
)
def test_a_file_for_the_patched_loader_names_one_that_works(
    ollama, tmp_path, monkeypatch, host, said
):
    monkeypatch.setitem(models.KINDS, "own", ("gptoss", *models.KINDS["plain"][1:]))
    manifest = ollama.manifest(models.tiny(tmp_path / "own.gguf", "own"))
    model = catalog.obtain(str(ollama.tag("gpt-oss", manifest, f"manifests-v2/{host}")))
    with pytest.raises(ChatwinError, match=said), model.explaining_failure():
        Model(model.path)


@pytest.mark.parametrize(
    ("variable", "place", "name"),
    [
        ("LLAMA_CACHE", "there/models--org--m/snapshots/abc", "org/m"),
        ("LLAMA_CACHE", "there", "m-Q8_0:latest"),
        ("HUGGINGFACE_HUB_CACHE", "there/models--org--m/snapshots/abc", "org/m"),
        (None, ".lmstudio/models/org/m", "org/m:Q8_0"),
        (None, "there/models/org/m", "org/m"),
    ],
)
def test_other_folders_are_searched(tiny, tmp_path, monkeypatch, variable, place, name):
    monkeypatch.delenv("HF_HUB_CACHE")
    if variable:
        monkeypatch.setenv(variable, str(tmp_path / "there"))
    elif place.startswith("there"):
        (tmp_path / ".lmstudio-home-pointer").write_text(f"{tmp_path / 'there'}\n")
    (tmp_path / place).mkdir(parents=True)
    copy = shutil.copy(tiny, tmp_path / place / "m-Q8_0.gguf")
    assert catalog.find(name).path == copy


def test_the_stores_of_system_services_are_searched(monkeypatch):
    asked = []
    monkeypatch.delenv("OLLAMA_MODELS")
    monkeypatch.setattr("chatwin.models.ollama._in_store", lambda store: asked.append(store) or [])
    list(local.all_models())
    assert any(store.as_posix().endswith("/var/lib/ollama") for store in asked)
