"""How small and how large a size can get, by interval arithmetic."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from hexir.dialect import dims
from hexir.dialect.dims import Atom, Dim, Symbol

_TYPICAL_SIZE = 64


class Interval(NamedTuple):
    """The ends are integers, or infinite."""

    low: float
    high: float


class SizeRanges:
    def __init__(self, known: Mapping[str, tuple[int, int]]) -> None:
        self._symbols = {name: Interval(*ends) for name, ends in known.items()}

    def limit(self, name: str, candidates: Iterable[Dim]) -> None:
        """Notes that a new named size is never above the largest of these."""
        self._symbols[name] = Interval(0, max(self.of(size).high for size in candidates))

    def of(self, size: Dim) -> Interval:
        low: float = 0
        high: float = 0
        for monomial, factor in dims.terms(size):
            term = Interval(factor, factor)
            for atom in monomial:
                term = _hull(_times(a, b) for a in term for b in self._of_atom(atom))
            low, high = low + term.low, high + term.high
        return Interval(low, high)

    def most(self, size: Dim) -> int | None:
        high = self.of(size).high
        return None if high == math.inf else max(int(high), 0)

    def least(self, size: Dim) -> int:
        return int(max(self.of(size).low, 0))

    def typical(self, size: Dim) -> int:
        """The upper bound or, without one, a guess: it decides only how tightly buffers pack."""
        if (most := self.most(size)) is not None:
            return most
        guessed = SizeRanges({})
        for symbol in dims.symbols(size):
            low, high = self._of_atom(symbol)
            guessed._symbols[symbol.name] = Interval(
                low, _TYPICAL_SIZE if high == math.inf else high
            )
        return guessed.most(size) or 0

    def _of_atom(self, atom: Atom) -> Interval:
        if isinstance(atom, Symbol):
            return self._symbols.get(atom.name, Interval(0, math.inf))
        a, b = self.of(atom.lhs), self.of(atom.rhs)
        if atom.function == "broadcast":
            return _hull([*a, *b])
        if atom.function != "floordiv":
            pick = min if atom.function == "min" else max
            return Interval(pick(a.low, b.low), pick(a.high, b.high))
        divisors = max(b.low, 1), max(b.high, 1)
        quotients = [_quotient(x, divisor) for x in a for divisor in divisors]
        return _hull([*quotients, 0] if b.low < 1 else quotients)  # The runtime makes x // 0 zero.


def _hull(values: Iterable[float]) -> Interval:
    ordered = sorted(values)
    return Interval(ordered[0], ordered[-1])


def _times(a: float, b: float) -> float:
    return a * b if a and b else 0


def _quotient(dividend: float, divisor: float) -> float:
    return dividend if abs(dividend) == math.inf else int(dividend // divisor)
