"""The data behind `hexir.weight` ops."""

from __future__ import annotations

import copy
import hashlib
import math
from collections.abc import Callable, Iterable, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from hexir.dialect.ops import Weight
from hexir.dialect.types import Array, TensorType
from hexir.errors import HexirError

Loader = Callable[[], Array]

# Folding may compute this many bytes, and this many more for each byte of the model's own weights.
_FOLDING_BASE = 256 << 20
_FOLDING_FACTOR = 64
# A weight that would take more steps than this to load is kept instead.
_MOST_STEPS = 16


class _Derived:
    def __init__(self, compute: Callable[..., Array], operands: Sequence[Loader]) -> None:
        self._compute, self._operands = compute, operands
        self.steps: int = 1 + sum(x.steps for x in operands if isinstance(x, _Derived))

    def __call__(self) -> Array:
        return self._compute(*(load() for load in self._operands))


def derived(compute: Callable[..., Array], *operands: Loader) -> Loader:
    """A function of other weights, which takes no memory until it is loaded."""
    load = _Derived(compute, operands)
    if load.steps <= _MOST_STEPS:
        return load
    array = load()  # Or weights that are each read twice would take exponential time.
    return lambda: array


class Weights:
    """Arrays by reference. One given as a function is loaded each time, and not kept."""

    def __init__(self) -> None:
        self._sources: dict[Weight, Loader] = {}
        self._digests: WeakKeyDictionary[Loader, bytes] = WeakKeyDictionary()  # Copies share it.
        self._computed = 0
        self._foldable: int | None = None

    def __getitem__(self, weight: Weight) -> Array:
        return self.loader(weight)()

    def loader(self, weight: Weight) -> Loader:
        """It works even after the weight has left the program."""
        if weight not in self._sources:
            raise HexirError(f"the data of the weight '{weight.tensor}' is not at hand")
        return self._sources[weight]

    def digest(self, weight: Weight) -> bytes:
        """Equal for weights of equal bytes."""
        if (load := self.loader(weight)) not in self._digests:
            data = np.ascontiguousarray(load()).reshape(-1).view(np.uint8).data
            self._digests[load] = hashlib.sha256(data).digest()
        return self._digests[load]

    def __setitem__(self, weight: Weight, source: Array | Loader) -> None:
        self._sources[weight] = source if callable(source) else lambda: source

    def add(self, kind: TensorType, source: Array | Loader, name: str = "computed") -> Weight:
        """A weight that no file holds in this form."""
        self._computed += 1
        weight = Weight(f"{name}{self._computed}", kind.static_shape, kind.dtype)
        self[weight] = source
        return weight

    def afford(self, size: int) -> bool:
        """Whether folding may compute this many more bytes. If so, they count as spent.

        Without a bound, a few ops that each double a constant would fill the memory.
        """
        if self._foldable is None:
            own = sum(math.prod(weight.shape) * weight.dtype.itemsize for weight in self._sources)
            self._foldable = _FOLDING_BASE + _FOLDING_FACTOR * own
        if size > self._foldable:
            return False
        self._foldable -= size
        return True

    def keep_only(self, used: Iterable[Weight]) -> None:
        self._sources = {key: self._sources[key] for key in used if key in self._sources}

    def copy(self) -> Weights:
        twin = copy.copy(self)
        twin._sources = dict(self._sources)
        return twin
