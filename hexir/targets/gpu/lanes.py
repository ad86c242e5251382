"""Short runs of neighbouring elements, which one thread moves with one instruction."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mlir.dialects import vector

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.kernel import scalar
from hexir.kernel.scalar import Scalar


def run_length(dim: Dim, longest: int) -> int:
    """The largest divisor of `longest` that is sure to divide `dim`."""
    return math.gcd(longest, *(factor for _, factor in dims.terms(dim)))


def power_of_two(number: float, low: int, high: int) -> int:
    """The first power of two from `low` that reaches `number`, but at most `high`."""
    return min(max(1 << max(math.ceil(number) - 1, 0).bit_length(), low), high)


def pack(elements: Sequence[Scalar]) -> Scalar:
    """A vector, or the only element."""
    if len(elements) == 1:
        return elements[0]
    dtype = elements[0].dtype
    kind = scalar.register_type(dtype, len(elements))
    return Scalar(vector.from_elements(kind, [element.value for element in elements]), dtype)


def unpack(run: Scalar) -> list[Scalar]:
    if run.lanes is None:
        return [run]
    return [Scalar(vector.extract(run.value, [], [lane]), run.dtype) for lane in range(run.lanes)]


def widened(element: Scalar, width: int) -> Scalar:
    """`element` as a run, if it is not one yet."""
    return element.broadcast(width if width > 1 else None)


def name_of(variable: Dim) -> str:
    (symbol,) = dims.symbols(variable)
    return symbol.name


def is_contiguous(offset: Dim, variable: Dim, variables: Sequence[Dim]) -> bool:
    """Whether the first step of one of the `variables` leads to the neighbouring element."""
    if isinstance(variable, int):
        return False
    origin = {name_of(other): 0 for other in variables if not isinstance(other, int)}
    moved = dims.substitute(offset, {**origin, name_of(variable): 1})
    return moved - dims.substitute(offset, origin) in (1, -1)
