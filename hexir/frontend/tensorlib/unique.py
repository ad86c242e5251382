"""The distinct elements or slices of a tensor. Their number depends on the data."""

from typing import Literal

from hexir.dialect import ops
from hexir.dialect.types import I64
from hexir.frontend.tensorlib.indexing import argsort, flat_nonzero, put_rows
from hexir.frontend.tensorlib.loops import Tensors, fold
from hexir.frontend.tensorlib.tensor import Tensor, constant, iota


def unique(
    x: Tensor, axis: int | None, kind: Literal["sorted", "first", "consecutive"]
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The distinct ones, where each first is, which of them each of x is, and their counts.

    They are sorted, or in the order in which they first come, or one for each run of equal ones.
    """
    x, axis = (x.flatten(), 0) if axis is None else (x, axis)
    rows = x.moveaxis(axis, 0).flatten(1)
    length = rows.shape[0]
    order = iota(x.g, length) if kind == "consecutive" else _lexical_order(rows)
    ranked = rows.take(order)
    differs = (~ranked.equals(ranked.pad([1, 0], [-1, 0]))).max(1)
    is_first = differs | order.positions(0).equals(0)
    starts = flat_nonzero(is_first)
    first, counts = order.take(starts), starts.pad([-1], [1], length) - starts
    inverse = put_rows(order, order, is_first.cast(I64).apply(ops.Scan()) - 1)
    if kind == "first":
        appearance = argsort(first, 0)
        first, counts = first.take(appearance), counts.take(appearance)
        inverse = argsort(appearance, 0).take(inverse)
    return x.take(first, axis), first, inverse, counts


def _lexical_order(rows: Tensor) -> Tensor:
    """Stable sorts by each column, the last first."""
    length, width = rows.shape
    if width == 1:
        return argsort(rows.flatten(), 0)

    def refine(index: Tensor, order: Tensor) -> Tensors:
        return [order.take(argsort(rows.take(-1 - index, 1).take(order), 0))]

    return fold(constant(rows.g, 0).like(width), [iota(rows.g, length)], refine)[0]
