"""A model in GGUF, as llama.cpp's converter writes it: one file, or several numbered ones."""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGUFValueType

from hexir.dialect.op import require
from hexir.dialect.types import F32, Array
from hexir.errors import HexirError
from hexir.frontend.language.checkpoint import (
    FLOAT_KINDS,
    Checkpoint,
    Config,
    Settings,
    StoredTensor,
)
from hexir.frontend.language.gguf_tokenizer import read_text_format

# The converter files Mistral under "llama".
_ARCHITECTURES = ("llama", "qwen2", "qwen3")
# The keys under an architecture's name that are understood. Any other might change the result.
_KNOWN_KEYS = re.compile(
    r"vocab_size|block_count|(context|embedding|feed_forward)_length"
    r"|attention\.(head_count(_kv)?|(key|value)_length|layer_norm_rms_epsilon|causal|sliding_window)"
    r"|rope\.(dimension_count|freq_base|scaling\.(type|factor|original_context_length|finetuned))"
)
_MODULES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
    "attn_norm": "input_layernorm",
    "ffn_norm": "post_attention_layernorm",
    "attn_output": "self_attn.o_proj",
    **{f"attn_{part}": f"self_attn.{part}_proj" for part in "qkv"},
    **{f"attn_{part}_norm": f"self_attn.{part}_norm" for part in "qk"},
    **{f"ffn_{part}": f"mlp.{part}_proj" for part in ("gate", "up", "down")},
}


def read_gguf(path: Path) -> Checkpoint:
    parts = [_read_part(path.with_name(name)) for name in part_names(path.name)]
    keys = parts[0][0]
    Settings(keys).expect("split.count", 0, len(parts))
    tensors = {name: tensor for _, found in parts for name, tensor in found.items()}
    config = _config(keys, tensors)
    if keys["general.architecture"] == "llama":
        for name, tensor in tensors.items():
            if re.search(r"\.[qk]_proj\.", name):
                tensors[name] = _with_halves_apart(tensor, config.head_size)
    return Checkpoint(config, tensors, read_text_format(keys))


def part_names(name: str) -> list[str]:
    """All the files of a model, given one of them."""
    if not (split := re.fullmatch(r"(.*)-\d{5}-of-(\d{5})\.gguf", name)):
        return [name]
    numbers = range(1, int(split[2]) + 1)
    return [f"{split[1]}-{number:05}-of-{split[2]}.gguf" for number in numbers] or [name]


class _Reader(gguf.GGUFReader):
    """Reads a list in one step.

    The library makes NumPy arrays for each item, which for a large vocabulary takes ten seconds and
    hundreds of megabytes, and never ends if the list's length is damaged.
    """

    def _get_field_parts(self, orig_offs: int, raw_type: int) -> Any:
        if raw_type != GGUFValueType.ARRAY:
            return super()._get_field_parts(orig_offs, raw_type)
        data = self.data.data
        kind, count = struct.unpack_from("<IQ", data, orig_offs)
        end = orig_offs + 12
        if kind == GGUFValueType.STRING:
            strings = []
            for _ in range(count):
                start, end = end + 8, end + 8 + struct.unpack_from("<Q", data, end)[0]
                strings.append(str(data[start:end], "utf-8", "replace"))
            items = np.array(strings, object)
        else:
            items = np.frombuffer(data, self.gguf_scalar_to_np[kind], count, end)
            end += items.nbytes
        # Under any item type but STRING, `contents` gives the array's own items.
        return end - orig_offs, [items], [0], [GGUFValueType.ARRAY, GGUFValueType.UINT8]


def _read_part(path: Path) -> tuple[dict[str, Any], dict[str, StoredTensor]]:
    try:
        with np.errstate(over="raise"):
            reader = _Reader(path)
        keys = {name: field.contents() for name, field in reader.fields.items()}
    except (ValueError, LookupError, ArithmeticError, struct.error) as error:
        if unknown := re.search(r"(\d+)\)? is not a valid GGMLQuantizationType", str(error)):
            raise HexirError(f"a tensor has the unknown type {unknown[1]}") from None
        cause = f"{path.name} is cut off or damaged, or is not GGUF 2 or 3 in little-endian order"
        raise HexirError(cause) from error
    require(reader.byte_order == "I", f"{path.name} is big-endian; Hexir reads little-endian GGUF")
    return keys, {_renamed(tensor.name): _stored(tensor) for tensor in reader.tensors}


def _stored(tensor: gguf.ReaderTensor) -> StoredTensor:
    kind = tensor.tensor_type.name
    data = np.asarray(tensor.data).view(FLOAT_KINDS.get(kind, tensor.data.dtype))
    return StoredTensor(kind, tuple(tensor.shape[::-1].tolist()), lambda: data)


def _renamed(name: str) -> str:
    found = re.fullmatch(r"(?:blk\.(\d+)\.)?(\w+)\.(weight|bias)", name)
    if not found or found[2] not in _MODULES:
        return name
    layer = f"model.layers.{found[1]}." if found[1] else ""
    return f"{layer}{_MODULES[found[2]]}.{found[3]}"


def _with_halves_apart(tensor: StoredTensor, head_size: int) -> StoredTensor:
    """For Llama, the converter interleaves the two halves of each head's rows. This undoes it."""

    def load() -> Array:
        rows = tensor.load()
        pairs = rows.reshape(-1, head_size // 2, 2, *rows.shape[1:])
        return pairs.swapaxes(1, 2).reshape(rows.shape)

    return replace(tensor, load=load)


def _config(keys: Mapping[str, Any], tensors: dict[str, StoredTensor]) -> Config:
    """Takes the rope's divisors out of `tensors`."""
    family, settings = keys.get("general.architecture"), Settings(keys)
    require(family, "the key 'general.architecture' is missing")
    settings.expect("general.architecture", *_ARCHITECTURES)
    settings.expect("general.type", "model")
    for key in keys:
        if key.startswith(f"{family}.") and not _KNOWN_KEYS.fullmatch(key.partition(".")[2]):
            require(keys[key] == 0, f"the key {key!r} is not supported")
    attention, rope = f"{family}.attention", f"{family}.rope"
    width = settings.size(f"{family}.embedding_length")
    heads = settings.size(f"{attention}.head_count")
    head_size = settings.size(f"{attention}.key_length", width // heads)
    settings.expect(f"{attention}.value_length", head_size)
    settings.expect(f"{attention}.causal", True)
    settings.expect(f"{rope}.dimension_count", head_size)
    settings.expect(f"{rope}.scaling.type", "none", "linear")
    if family != "llama":  # The file does not say which of Qwen's layers have the window.
        settings.expect(f"{attention}.sliding_window", 0)
    has_window = keys.get(f"{attention}.sliding_window")

    divisors: Array | float = 1.0
    if keys.get(f"{rope}.scaling.type") != "none" and keys.get(f"{rope}.scaling.factor"):
        divisors = settings.number(f"{rope}.scaling.factor")
    if scaling := tensors.pop("rope_freqs.weight", None):
        fits = scaling.kind in FLOAT_KINDS and scaling.shape == (head_size // 2,)
        require(fits and np.all(scaling.load() > 0), "the tensor 'rope_freqs.weight' is damaged")
        divisors *= scaling.load().astype(F32)
    embedding = tensors.get("model.embed_tokens.weight")
    require(embedding and embedding.shape, "the tensor 'token_embd.weight' is missing")
    assert embedding
    return Config(
        vocabulary=embedding.shape[0],
        width=width,
        mlp_width=settings.size(f"{family}.feed_forward_length"),
        layers=settings.size(f"{family}.block_count"),
        heads=heads,
        kv_heads=settings.size(f"{attention}.head_count_kv", heads),
        head_size=head_size,
        context_limit=settings.size(f"{family}.context_length"),
        epsilon=settings.number(f"{attention}.layer_norm_rms_epsilon"),
        rope_base=settings.number(f"{rope}.freq_base", 10000),
        rope_divisors=divisors,
        window=settings.size(f"{attention}.sliding_window") if has_window else None,
        biased=frozenset(name.split(".")[-2] for name in tensors if name.endswith("_proj.bias")),
        has_qk_norms=family == "qwen3",
    )
