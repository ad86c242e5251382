"""Generated inputs and weights, the same on every machine.

A matrix of weights repeats a small random tile. So it takes next to no room in the folder and no
time to draw, and is full-sized on the card.
"""

from __future__ import annotations

import math
import zlib
from typing import Any, TypeAlias

import numpy as np

from hexir.hxb.dtypes import BFLOAT16

Array: TypeAlias = np.ndarray[Any, Any]

BLOCK = 32
QUANTISED = {"q4": 4, "q8": 8}
"""GGUF's Q4_0 and Q8_0, with their bits."""
PORTS: dict[str, np.dtype[Any]] = {
    **dict.fromkeys(["f32", "tf32", *QUANTISED], np.dtype("f4")),
    "f64": np.dtype("f8"),
    "f16": np.dtype("f2"),
    "bf16": BFLOAT16,
    "int8": np.dtype("i1"),
}
"""The type of the inputs, for each kind of arithmetic."""

# No period is a power of two, so a kernel that is off by a tile or a step gets other numbers.
_ROWS, _COLUMNS, _BLOCKS, _INPUT_PERIOD = 24, 97, 13, 262_147


def _generator(name: str) -> np.random.RandomState:
    """NumPy never changes what a RandomState draws."""
    return np.random.RandomState(zlib.crc32(name.encode()))


def random(name: str, *shape: int) -> Array:
    period = _generator(name).standard_normal(min(math.prod(shape), _INPUT_PERIOD))
    return np.resize(period.astype(np.float32), shape)


def integers(name: str, limit: int, *shape: int) -> Array:
    return _generator(name).randint(0, limit, shape, np.int64)


def random_input(name: str, kind: str, shape: tuple[int, ...]) -> Array:
    period = random(name, min(math.prod(shape), _INPUT_PERIOD))
    period = narrowed(_bytes(period) if kind == "int8" else period, PORTS[kind])
    return np.resize(period, math.prod(shape)).reshape(shape)


def bias(name: str, size: int) -> Array:
    return np.resize(random(f"{name} bias", _COLUMNS) / 8, size)


def gain(name: str, size: int) -> Array:
    return 1 + bias(f"{name} gain", size)


def tile(name: str, kind: str, terms: int, copy: int = 0) -> Array:
    """What a matrix [results, terms] repeats, in f32. Its products are about as large as its input.

    Copies differ a little, so that the compiler cannot merge them.
    """
    if kind in QUANTISED:
        codes, scales = _blocks(name, kind, terms, copy)
        return np.asarray(codes * scales.astype(np.float32)).reshape(_ROWS, -1)
    values = _varied(random(name, _ROWS, _COLUMNS), copy)
    if kind == "int8":
        return _bytes(values)
    # A row's mean would add up over the repeats.
    return np.asarray((values - values.mean(1, keepdims=True)) / math.sqrt(terms), np.float32)


def ggml_rows(name: str, kind: str, results: int, terms: int, copy: int = 0) -> Array:
    """The matrix of `tile`, as the bytes of a GGUF file."""
    codes, scales = _blocks(name, kind, terms, copy)
    if kind == "q4":
        low, high = np.split((codes + 8).view(np.uint8), 2, -1)
        codes = low | high << 4
    records = np.concatenate([scales.view(np.uint8), codes.view(np.uint8)], -1)
    rows: Array = repeated(records.reshape(_ROWS, -1), results, terms // BLOCK * records.shape[-1])
    return rows


def repeated(pattern: Any, rows: int, columns: int) -> Any:
    """Takes PyTorch's tensors too."""
    return pattern[:, np.arange(columns) % pattern.shape[1]][np.arange(rows) % len(pattern)]


def narrowed(array: Array, dtype: np.dtype[Any]) -> Array:
    if dtype == BFLOAT16:
        return ((array.view(np.uint32) + 0x8000) >> np.uint32(16)).astype(np.uint16).view(dtype)
    return array.astype(dtype)


def widened(array: Array, dtype: type = np.float64) -> Array:
    if array.dtype == BFLOAT16:
        array = (array.view(np.uint16).astype(np.uint32) << np.uint32(16)).view(np.float32)
    return array.astype(dtype)


def _blocks(name: str, kind: str, terms: int, copy: int) -> tuple[Array, Array]:
    """Signed codes, and a scale for each block."""
    half = 1 << QUANTISED[kind] - 1
    codes = (integers(name, 2 * half, _ROWS, _BLOCKS, BLOCK) - half).astype(np.int8)
    scales = random(name, _ROWS, _BLOCKS, 1) / (half * math.sqrt(terms))
    return _varied(codes, copy), _varied(scales.astype(np.float16), copy)


def _varied(pattern: Array, copy: int) -> Array:
    pattern[:, 0] = _generator(f"copy {copy}").permutation(pattern[:, 0])
    return pattern


def _bytes(values: Array) -> Array:
    return np.asarray(np.rint(values * 40).clip(-127, 127))
