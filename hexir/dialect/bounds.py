"""Comparing sizes with the help of the bounds that `-dim` gives to the named ones."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

from hexir.dialect import dims
from hexir.dialect.dims import Dim

Bounds: TypeAlias = Mapping[str, tuple[int, int]]
"""The least and the greatest value of each named size that has them."""

# A proof by cases takes three for each name.
_MOST_NAMES = 4
# The guess for a size with no bound. If it has several unbounded factors, this is their product.
_USUAL_SIZE = 512
# Bounds may multiply to more than any tensor has, or than a float holds.
_LARGEST_SIZE = 1 << 48


@dataclass(frozen=True)
class SizeClass:
    """The runs in which `size`, a formula of the inputs' dimensions, is at most `most`."""

    size: Dim
    most: int
    typical: Mapping[str, int]
    """A value to tune for, for each name in `size`."""

    def __str__(self) -> str:
        typical = ", ".join(f"{name} = {value}" for name, value in self.typical.items())
        return f"{self.size} <= {self.most}, tuned for {typical}"

    def narrowed(self, bounds: Bounds) -> Bounds:
        """A factor of a product is at most `most`, unless another factor may be 0."""
        names = [symbol.name for symbol in dims.symbols(self.size)]
        is_product = self.size == dims.product(map(dims.symbol, names))
        if not is_product or any(bounds.get(name, (0, 0))[0] < 1 for name in names):
            return bounds
        return {**bounds, **{x: (bounds[x][0], min(bounds[x][1], self.most)) for x in names}}


def estimated(size: Dim, bounds: Bounds) -> int:
    """The size with each name at its upper bound, and at least 1."""
    names = {symbol.name for symbol in dims.symbols(size)}
    usual = round(_USUAL_SIZE ** (1 / max(len(names - bounds.keys()), 1)))
    guess = dims.evaluate(size, lambda name: max(bounds.get(name, (0, usual))[1], 1))
    return min(max(guess, 1), _LARGEST_SIZE)


def bounded(size: Dim, bounds: Bounds) -> Dim:
    """The size in terms from which `dims.at_most` learns the bounds. It is only for proofs."""
    names = {symbol.name for symbol in dims.symbols(size)} & bounds.keys()
    return dims.substitute(size, {name: _between(name, *bounds[name]) for name in names})


def simplified(size: Dim, bounds: Bounds) -> Dim:
    """The size without the minima and maxima that the bounds decide."""

    def simplify(atom: dims.Atom) -> Dim:
        if isinstance(atom, dims.Symbol):
            return dims.from_atom(atom)
        a, b = simplified(atom.lhs, bounds), simplified(atom.rhs, bounds)
        for low, high in ((a, b), (b, a)) if atom.function in ("min", "max") else ():
            if dims.at_most(0, bounded(high - low, bounds)):
                return low if atom.function == "min" else high
        return dims.FUNCTIONS[atom.function](a, b)

    is_bounded = any(symbol.name in bounds for symbol in dims.symbols(size))
    return dims.map_atoms(size, simplify) if is_bounded else size


def may_stretch(size: Dim, other: Dim, bounds: Bounds) -> bool:
    """Whether `size` may be 1 while `other` is not. False is proved; true may be too cautious."""
    names = sorted({symbol.name for symbol in dims.symbols(size) | dims.symbols(other)})
    return _may_stretch(size, other, tuple((name, bounds.get(name)) for name in names))


@lru_cache(maxsize=1 << 12)
def _may_stretch(
    size: Dim, other: Dim, ranges: tuple[tuple[str, tuple[int, int] | None], ...]
) -> bool:
    if _is_never_one(size) or size == other:
        return False
    if len(ranges) > _MOST_NAMES:
        return True
    for values in itertools.product(*(_cases(name, known) for name, known in ranges)):
        case = {name: value for (name, _), value in zip(ranges, values, strict=True)}
        try:
            a, b = dims.substitute(size, case), dims.substitute(other, case)
        except ZeroDivisionError:
            continue  # Only the sizes of an empty tensor divide by 0.
        if not (_is_never_one(a) or b in (1, a)):
            return True
    return False


def _cases(name: str, known: tuple[int, int] | None) -> list[Dim]:
    """A named size is 0, 1 or more."""
    if known is None:
        return [0, 1, 2 + dims.symbol(name)]
    low, high = known
    larger = [_between(name, max(low, 2), high)] if high >= 2 else []
    return [*range(low, min(high, 1) + 1), *larger]


def _between(name: str, low: int, high: int) -> Dim:
    return low + dims.symbol(name, high - low + 1)


def _is_never_one(size: Dim) -> bool:
    step = math.gcd(*(factor for monomial, factor in dims.terms(size - 1) if monomial))
    skips_one = step > 1 and dict(dims.terms(size - 1)).get((), 0) % step != 0
    return skips_one or dims.at_most(2, size) or dims.at_most(size, 0)
