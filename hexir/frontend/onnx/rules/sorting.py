"""Operators that sort or search. How much some of them give depends on the data."""

from hexir.dialect import ops
from hexir.dialect.types import I64
from hexir.frontend.onnx.arguments import Size
from hexir.frontend.onnx.registry import onnx_rule
from hexir.frontend.tensorlib.indexing import (
    argsort,
    flat_nonzero,
    nonzero,
    put_rows,
    take_along_axis,
    top_indices,
)
from hexir.frontend.tensorlib.loops import Tensors, fold
from hexir.frontend.tensorlib.tensor import Tensor, constant, iota


@onnx_rule("TopK")
def top_k(
    x: Tensor,
    k: Size,
    *,
    axis: int = -1,
    largest: int = 1,
    sorted: int = 1,  # Sorted results also serve where any order would do.
) -> tuple[Tensor, Tensor]:
    spare = x.shape[x.axis(axis)] - k
    x.g.require(spare, "axis {} of {} has fewer than {} elements", axis, x.type, k)
    indices = top_indices(x.moveaxis(axis, -1), k, bool(largest)).moveaxis(-1, axis)
    return take_along_axis(x, indices, axis), indices


@onnx_rule("NonZero")
def non_zero(x: Tensor) -> Tensor:
    return nonzero(x)


@onnx_rule("Unique")
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, ...]:
    x, axis = (x.flatten(), 0) if axis is None else (x, axis)
    rows = x.moveaxis(axis, 0).flatten(1)
    length = rows.shape[0]
    order = _lexical_order(rows)
    ranked = rows.take(order)
    differs = (~ranked.equals(ranked.pad([1, 0], [-1, 0]))).max(1)
    is_first = differs | order.positions(0).equals(0)
    starts = flat_nonzero(is_first)
    first, counts = order.take(starts), starts.pad([-1], [1], length) - starts
    inverse = put_rows(order, order, is_first.cast(I64).apply(ops.Scan()) - 1)
    if not sorted:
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
