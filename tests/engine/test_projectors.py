"""Finding a model's projector, and fetching it from a loopback hub."""

import pytest

from chatwin.errors import UsageError, never
from chatwin.models import catalog, projectors
from chatwin.models.progress import Progress, silent
from tests.engine.test_fetching import folder, hub  # noqa: F401
from tests.engine.test_stores import ollama  # noqa: F401


def projector_of(name):
    try:
        return projectors.obtain(catalog.obtain(str(name)), Progress(never, silent))
    except UsageError:
        return None


@pytest.mark.parametrize(
    ("model", "beside", "found"),
    [
        ("gemma-3-4b-it-Q4_K_M", ["mmproj-model-f16"], 0),
        ("gemma-3-4b-it-UD-Q4_K_XL", ["mmproj-F32", "mmproj-F16", "gemma-3-4b-it-Q8_0"], 1),
        ("Qwen3-VL-2B-Q8_0", ["mmproj-Qwen3-VL-4B-f16", "mmproj-Qwen3VL-2B-f16", "b-Q8_0"], 1),
        ("llava-v1.5-7b.Q4_K_M", ["llava-v1.5-7b-mmproj-model-f16", "other"], 0),
        ("SmolLM2-135M-Q8_0", ["mmproj-SmolVLM-256M-Q8_0"], None),  # their widths are the same
        ("text-Q8_0", ["mmproj-F16", "seeing-Q8_0"], None),
        ("Qwen3-4B-Q8_0", ["mmproj-Qwen3-VL-4B-f16"], None),
    ],
)
def test_only_its_own_projector_is_taken_from_beside_a_model(tmp_path, model, beside, found):
    for name in [model, *beside]:
        (tmp_path / f"{name}.gguf").touch()
    expected = None if found is None else tmp_path / f"{beside[found]}.gguf"
    assert projector_of(tmp_path / f"{model}.gguf") == expected


def test_a_projector_is_fetched_once_when_first_needed(hub, folder):  # noqa: F811
    files = ["Q8_0/see-Q8_0.gguf", "mmproj-eye-f32.gguf", "mmproj-eye-f16.gguf"]
    hub.repositories["org/see"] = {file: file.encode() for file in files}
    model = catalog.obtain("org/see").path
    assert not list(folder.rglob("mmproj*"))
    assert projector_of(model).read_bytes() == b"mmproj-eye-f16.gguf"
    hub.requests.clear()
    assert projector_of(model) and not hub.requests
    assert projector_of("org/m") is None


def test_ollama_s_projector_is_a_layer(ollama, tiny):  # noqa: F811
    ollama.tag("llava", ollama.manifest(tiny, projector=b"GGUF eyes"))
    assert projector_of("llava").read_bytes() == b"GGUF eyes"
