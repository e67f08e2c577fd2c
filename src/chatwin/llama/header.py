"""A GGUF's metadata, read without loading the model.

ggml's reader takes milliseconds where the gguf package takes seconds over the vocabulary.
"""

import ctypes as c
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chatwin.errors import ChatwinError
from chatwin.llama.context import attended
from chatwin.llama.library import api, declare, failure

_STRING, _ARRAY = 8, 9
_NUMBERS: dict[int, Any] = {
    **dict(enumerate([c.c_uint8, c.c_int8, c.c_uint16, c.c_int16, c.c_uint32, c.c_int32])),
    6: c.c_float,
    7: c.c_bool,
    10: c.c_uint64,
    11: c.c_int64,
    12: c.c_double,
}


class _InitParams(c.Structure):
    _fields_ = (("no_alloc", c.c_bool), ("context", c.c_void_p))


_open = declare("gguf_init_from_file", c.c_void_p, c.c_char_p, _InitParams)
_close = declare("gguf_free", None, c.c_void_p)
_count = declare("gguf_get_n_kv", c.c_int64, c.c_void_p)
_key = declare("gguf_get_key", c.c_char_p, c.c_void_p, c.c_int64)
_type = declare("gguf_get_kv_type", c.c_int, c.c_void_p, c.c_int64)
_string = declare("gguf_get_val_str", c.c_char_p, c.c_void_p, c.c_int64)
_number = declare("gguf_get_val_data", c.c_void_p, c.c_void_p, c.c_int64)
_item_type = declare("gguf_get_arr_type", c.c_int, c.c_void_p, c.c_int64)
_item_count = declare("gguf_get_arr_n", c.c_size_t, c.c_void_p, c.c_int64)
_items = declare("gguf_get_arr_data", c.c_void_p, c.c_void_p, c.c_int64)


@dataclass(frozen=True)
class Header:
    path: Path
    values: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Header:
        try:
            with path.open("rb") as file:
                magic = file.read(4)
        except OSError as error:
            raise ChatwinError(f"Cannot read the model {path}: {error.strerror}.") from error
        if magic != b"GGUF":
            raise ChatwinError(f"{path} is not a GGUF file. `chatwin models` lists what opens.")
        if not (handle := _open(os.fsencode(path), _InitParams(no_alloc=True))):
            raise failure(f"{path} is truncated or damaged", "Download it again.")
        try:
            keys = (_key(handle, index).decode(errors="replace") for index in range(_count(handle)))
            return cls(path, {key: _value(handle, index) for index, key in enumerate(keys)})
        finally:
            _close(handle)

    @property
    def trained_length(self) -> int | None:
        return self._shape("context_length") or None

    @property
    def is_causal(self) -> bool:
        return self._shape("attention.causal", True) is not False

    def uses_long_rope(self, ctx: int) -> bool:
        """Some models switch RoPE factors once llama.cpp's rounded-up window passes a length."""
        original = self._shape("rope.scaling.original_context_length")
        return bool(original) and attended(ctx) > original

    @property
    def quant(self) -> str:
        prefixes = re.compile("^LLAMA_FTYPE_(MOSTLY|ALL)_")
        names = {getattr(api, name): name for name in dir(api) if prefixes.match(name)}
        return prefixes.sub("", names.get(self.values.get("general.file_type"), "?"))

    @property
    def active_share(self) -> float:
        """About how much of the weights one token uses: less than all in a mixture of experts."""
        experts = self._shape("expert_count")
        used = self._shape("expert_used_count", experts)
        return float(max(used) if isinstance(used, list) else used) / experts if experts else 1.0

    @property
    def head_sizes(self) -> set[int]:
        """The lengths of a head's key and value, in every kind of layer."""
        names = [f"attention.{part}_length" for part in ("key", "value")]
        sizes = {self._shape(name) or self._usual_head_size for name in names}
        return (sizes | {self._shape(f"{name}_swa") for name in names}) - {0}

    @property
    def rotates_whole_keys(self) -> bool:
        key = self._shape("attention.key_length") or self._usual_head_size
        rotated = self._shape("rope.dimension_count", key)
        key_swa = self._shape("attention.key_length_swa", key)
        return bool(key == rotated and key_swa == self._shape("rope.dimension_count_swa", rotated))

    @property
    def _usual_head_size(self) -> int:
        heads = self._shape("attention.head_count")
        widest = max(heads) if isinstance(heads, list) else heads
        return int(widest and self._shape("embedding_length") // widest)

    def _shape(self, name: str, default: object = 0) -> Any:
        value = self.values.get(f"{self.values.get('general.architecture')}.{name}")
        return value if isinstance(value, int | list) else default


def _value(handle: int, index: int) -> Any:
    kind = _type(handle, index)
    if kind == _STRING:
        return _string(handle, index).decode(errors="replace")
    if kind != _ARRAY:
        return _NUMBERS[kind].from_address(_number(handle, index)).value
    item, count = _NUMBERS.get(_item_type(handle, index)), _item_count(handle, index)
    one_per_layer = item and 0 < count <= 1024
    return list((item * count).from_address(_items(handle, index))) if one_per_layer else None
