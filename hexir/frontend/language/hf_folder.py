"""A model as transformers saves it: `config.json`, safetensors, and the tokenizer's files."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from hexir.dialect.op import require
from hexir.dialect.types import Array, DType
from hexir.errors import HexirError, warn
from hexir.frontend.language.checkpoint import (
    EMBEDDING,
    FLOAT_KINDS,
    HEAD,
    Checkpoint,
    StoredTensor,
)
from hexir.frontend.language.hf_config import read_config
from hexir.generation.text_format import TextFormat, parse_tokenizer

CONFIG, INDEX = "config.json", "model.safetensors.index.json"
TEXT_FILES = (
    "chat_template.jinja",
    "generation_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
)
_WEIGHTS = "model.safetensors"


def read_folder(folder: Path) -> Checkpoint:
    keys = read_json(folder / CONFIG)
    config = read_config(keys)
    tensors: dict[str, StoredTensor] = {}
    for file in weight_files(folder):
        require(
            (folder / file).exists(),
            f"there is no {file}; Hexir reads safetensors, and never pickles such as .bin files",
        )
        tensors.update(_tensors_in(folder / file))
    if keys.get("tie_word_embeddings"):
        _tie(tensors)
    else:
        require(HEAD in tensors, f"the tensor '{HEAD}' is missing, and the embedding is not tied")
    # Old checkpoints store what follows from the config.
    kept = {name: tensor for name, tensor in tensors.items() if not name.endswith(".inv_freq")}
    return Checkpoint(config, kept, _text_format(folder, keys))


def weight_files(folder: Path) -> list[str]:
    if (folder / _WEIGHTS).exists() or not (folder / INDEX).exists():
        return [_WEIGHTS]
    shards = read_json(folder / INDEX).get("weight_map")
    if not isinstance(shards, dict):
        raise HexirError(f"{INDEX} has no 'weight_map'")
    files = sorted(set(map(str, shards.values())))
    for file in files:
        is_plain = file.isprintable() and "/" not in file and file.endswith(".safetensors")
        require(is_plain, f"{INDEX} names {file!r}, which is not a safetensors file beside it")
    return files


def read_json(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    try:
        content = json.loads(_read_text(path) or "") if path.exists() else {}
    except (ValueError, RecursionError) as error:
        raise HexirError(f"{path.name} is cut off or damaged: {error}") from None
    require(isinstance(content, dict), f"{path.name} must hold a JSON object")
    return dict(content)


def _read_text(path: Path) -> str | None:
    if not path.exists():
        return None
    _refuse_pointer(path)
    try:
        return path.read_text(json.detect_encoding(path.read_bytes()))
    except UnicodeError:
        raise HexirError(f"{path.name} is cut off or damaged: it is not UTF-8") from None


def _refuse_pointer(path: Path) -> None:
    with path.open("rb") as file:
        is_pointer = file.read(64).startswith(b"version https://git-lfs")
    require(not is_pointer, f"{path.name} is only a pointer to the file; run git lfs pull")


def _tensors_in(path: Path) -> Iterator[tuple[str, StoredTensor]]:
    """The library would copy a tensor to read it, so the file is mapped instead.

    The library does check that the tensors follow each other without a gap, up to the file's end.
    """
    _refuse_pointer(path)
    try:
        with safe_open(path, "numpy") as file:
            views = [(name, file.get_slice(name)) for name in file.offset_keys()]
            listed = [(name, view.get_dtype(), tuple(view.get_shape())) for name, view in views]
    except SafetensorError as error:
        raise HexirError(f"{path.name} is cut off or damaged: {str(error)!r:.200}") from None
    rest: Array = np.asarray(np.memmap(path, mode="r"))
    for name, kind, shape in reversed(listed):
        require(
            kind in FLOAT_KINDS,
            f"the tensor {name!r} has the type {kind}; Hexir takes {', '.join(FLOAT_KINDS)}",
        )
        rest, data = np.split(rest, [len(rest) - math.prod(shape) * FLOAT_KINDS[kind].itemsize])
        yield name, StoredTensor(kind, shape, partial(_elements, data, FLOAT_KINDS[kind], shape))


def _elements(data: Array, dtype: DType, shape: tuple[int, ...]) -> Array:
    return data.view(dtype).reshape(shape)


def _tie(tensors: dict[str, StoredTensor]) -> None:
    """A file may hold either name, or both. If the two differ, transformers keeps them apart."""
    if HEAD in tensors:
        head, embedding = tensors[HEAD], tensors.setdefault(EMBEDDING, tensors[HEAD])
        alike = (head.kind, head.shape) == (embedding.kind, embedding.shape)
        if alike and head.load().view(np.uint16).data == embedding.load().view(np.uint16).data:
            del tensors[HEAD]


def _text_format(folder: Path, config: Mapping[str, Any]) -> TextFormat:
    settings = read_json(folder / "special_tokens_map.json")
    settings |= {k: v for k, v in read_json(folder / "tokenizer_config.json").items() if v}
    spellings = {
        key: token.get("content") if isinstance(token, dict) else token
        for key, token in settings.items()
        if key.endswith("_token")
    }
    named = {key: token for key, token in spellings.items() if isinstance(token, str)}

    stops = _stop_tokens(config) | _stop_tokens(read_json(folder / "generation_config.json"))
    tokenizer = _read_text(folder / "tokenizer.json")
    if tokenizer is not None:
        end = parse_tokenizer(tokenizer).token_to_id(named.get("eos_token", ""))
        stops = stops if end is None else stops | {end}
    elif any((folder / name).exists() for name in ("tokenizer.model", "vocab.json")):
        warn("there is no tokenizer.json, so the module will take token ids but not text")

    own_file = _read_text(folder / "chat_template.jinja")
    require(own_file != "", "chat_template.jinja is cut off or damaged: it is empty")
    template = own_file or settings.get("chat_template")
    if isinstance(template, list):
        defaults = (t for t in template if isinstance(t, dict) and t.get("name") == "default")
        template = next(defaults, {}).get("template")
    require(isinstance(template, str | None), "'chat_template' must be text")
    return TextFormat(tokenizer, template, named, stops)


def _stop_tokens(keys: Mapping[str, Any]) -> frozenset[int]:
    given = keys.get("eos_token_id")
    ids = given if isinstance(given, list) else [] if given is None else [given]
    fits = all(type(token) is int for token in ids)
    require(fits, f"'eos_token_id' must be an integer or a list of them, not {given!r:.80}")
    return frozenset(token for token in ids if token >= 0)  # Some files say "none" with -1.
