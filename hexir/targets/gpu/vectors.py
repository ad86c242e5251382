"""Short vectors of neighbouring elements, which one thread moves with one instruction."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mlir.dialects import vector

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.kernel_lang import scalar
from hexir.kernel_lang.scalar import Scalar


def common_factor(dim: Dim, number: int) -> int:
    """The largest divisor of `number` that is sure to divide `dim`."""
    return math.gcd(number, *(factor for _, factor in dims.terms(dim)))


def powers_of_two(wanted: float, low: int, high: int) -> list[int]:
    """All from `low` to `high`, led by the least that reaches `wanted`, or else by `high`."""
    powers = [1 << n for n in range(low.bit_length() - 1, high.bit_length())]
    first = next((power for power in powers if power >= wanted), high)
    return [first, *(power for power in powers if power != first)]


def pack(elements: Sequence[Scalar]) -> Scalar:
    """A vector, or the only element."""
    if len(elements) == 1:
        return elements[0]
    dtype = elements[0].dtype
    kind = scalar.register_type(dtype, len(elements))
    return Scalar(vector.from_elements(kind, [element.value for element in elements]), dtype)


def unpack(value: Scalar) -> list[Scalar]:
    if value.lanes is None:
        return [value]
    return [
        Scalar(vector.extract(value.value, [], [lane]), value.dtype) for lane in range(value.lanes)
    ]


def widened(element: Scalar, width: int) -> Scalar:
    """`element` as a vector, if it is not one yet."""
    return element.broadcast(width if width > 1 else None)


def pick(condition: Scalar | bool, if_true: Scalar, if_false: Scalar) -> Scalar:
    if isinstance(condition, bool):
        return if_true if condition else if_false
    return condition.select(if_true, if_false)


def name_of(variable: Dim) -> str:
    (symbol,) = dims.symbols(variable)
    return symbol.name


def step_along(offset: Dim, variable: Dim, variables: Sequence[Dim]) -> Dim:
    """How far the first step of one of the `variables` moves the offset."""
    if isinstance(variable, int):
        return 0
    origin = {name_of(other): 0 for other in variables if not isinstance(other, int)}
    moved = dims.substitute(offset, {**origin, name_of(variable): 1})
    return moved - dims.substitute(offset, origin)


def is_contiguous(offset: Dim, variable: Dim, variables: Sequence[Dim]) -> bool:
    return step_along(offset, variable, variables) in (1, -1)
