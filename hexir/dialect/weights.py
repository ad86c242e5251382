"""The data behind `hexir.weight` ops."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from hexir.dialect.ops import Weight
from hexir.dialect.types import Array
from hexir.errors import HexirError


class Weights:
    """Arrays by reference. One given as a function is loaded each time, and not kept."""

    def __init__(self) -> None:
        self._sources: dict[Weight, Array | Callable[[], Array]] = {}
        self._computed = 0

    def __getitem__(self, weight: Weight) -> Array:
        if weight not in self._sources:
            raise HexirError(f"the data of the weight '{weight.tensor}' is not at hand")
        source = self._sources[weight]
        return source() if callable(source) else source

    def __setitem__(self, weight: Weight, source: Array | Callable[[], Array]) -> None:
        self._sources[weight] = source

    def add(self, array: Array) -> Weight:
        """Keeps an array that belongs to no file."""
        self._computed += 1
        weight = Weight(f"computed{self._computed}", array.shape, array.dtype)
        self[weight] = array
        return weight

    def keep_only(self, used: Iterable[Weight]) -> None:
        self._sources = {key: self._sources[key] for key in used if key in self._sources}

    def copy(self) -> Weights:
        twin = Weights()
        twin._sources, twin._computed = dict(self._sources), self._computed
        return twin
