"""A model's sizes, tensors and tokenizer, in the one form that each kind of file is read into."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hexir.dialect.op import require
from hexir.dialect.types import BF16, F16, F32, Array
from hexir.generation.text_format import TextFormat

FLOAT_KINDS = {"F32": F32, "F16": F16, "BF16": BF16}
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"
_LARGEST_SIZE = 1 << 24


@dataclass(frozen=True)
class Config:
    vocabulary: int
    width: int
    mlp_width: int
    layers: int
    heads: int
    kv_heads: int
    head_size: int
    context_limit: int
    epsilon: float
    rope_base: float
    rope_divisors: Array | float = 1.0
    """Rope scaling: what the frequency of each pair in a head is divided by."""
    window: int | None = None
    unwindowed_layers: frozenset[int] = frozenset()
    biased: frozenset[str] = frozenset()
    """The projections that have a bias, such as "q_proj"."""
    has_qk_norms: bool = False

    def __post_init__(self) -> None:
        heads = f"{self.heads} query heads cannot share {self.kv_heads} key heads"
        require(self.heads % self.kv_heads == 0, heads)
        require(self.head_size % 2 == 0, f"rope needs an even head size, not {self.head_size}")

    @property
    def frequencies(self) -> Array:
        """The angle by which each pair in a head turns from one position to the next."""
        exponents = np.arange(0, self.head_size, 2) / self.head_size
        return np.asarray(self.rope_base**-exponents / self.rope_divisors, F32)


@dataclass(frozen=True)
class StoredTensor:
    kind: str
    """As the file names its type: "F16", "Q4_0", ..."""
    shape: tuple[int, ...]
    load: Callable[[], Array]
    """Gives the elements or, for a quantised type, the bytes of each row."""


@dataclass(frozen=True)
class Checkpoint:
    config: Config
    tensors: Mapping[str, StoredTensor]
    """By their names in transformers. Without a `HEAD`, the embedding serves as one."""
    text: TextFormat


@dataclass(frozen=True)
class Settings:
    """A file's keys, checked as they are read. One that has no default is required."""

    values: Mapping[str, Any]

    def size(self, key: str, default: int | None = None) -> int:
        value = self._get(key, default)
        fits = type(value) is int and 0 < value <= _LARGEST_SIZE
        require(fits, f"'{key}' must be an integer from 1 to {_LARGEST_SIZE}, not {value!r}")
        return int(value)

    def number(self, key: str, default: float | None = None) -> float:
        value = self._get(key, default)
        fits = type(value) in (int, float) and 0 < value < math.inf
        require(fits, f"'{key}' must be a positive number, not {value!r}")
        return float(value)

    def expect(self, key: str, *supported: object) -> None:
        """Refuses the key, if it is set to anything else."""
        value = self.values.get(key)
        only = f"; Hexir takes {', '.join(map(repr, supported))}" if supported else ""
        require(value in (None, *supported), f"{key} = {value!r:.80} is not supported{only}")

    def _get(self, key: str, default: object) -> Any:
        value = default if self.values.get(key) is None else self.values[key]
        require(value is not None, f"the key '{key}' is missing")
        return value
