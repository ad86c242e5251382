"""Operators that sort or search. How much some of them give depends on the data."""

from typing import Literal

from hexir.dialect import dims, ops
from hexir.dialect.types import BOOL, I64
from hexir.frontend.onnx.arguments import Single, Size
from hexir.frontend.onnx.registry import onnx_rule
from hexir.frontend.tensorlib.indexing import (
    argsort,
    flat_nonzero,
    nonzero,
    put_rows,
    take_along_axis,
    unravel,
)
from hexir.frontend.tensorlib.loops import Tensors, fold, repeat
from hexir.frontend.tensorlib.tensor import Tensor, constant, iota, maximum, minimum, stack, where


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
    indices = argsort(x, axis, descending=bool(largest)).slice(axis, 0, k)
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


@onnx_rule("NonMaxSuppression")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most_per_class: Single | None = None,
    iou_threshold: Single | None = None,
    score_threshold: Single | None = None,
    *,
    center_point_box: Literal[0, 1] = 0,
) -> Tensor:
    """All batches and classes advance together: each round keeps one box of each."""
    g = boxes.g
    scores = scores.resized(0, boxes.shape[0]).resized(2, boxes.shape[1])
    limit = constant(g, 0) if most_per_class is None else most_per_class
    overlap_limit = 0 if iou_threshold is None else iou_threshold
    order = argsort(scores, 2, descending=True)
    ranked = boxes.flatten(0, 2).take(order + order.positions(0) * boxes.shape[1])
    a, b = ranked.split(3, 2)
    low, high = (a - b / 2, a + b / 2) if center_point_box else (minimum(a, b), maximum(a, b))
    area = (high - low).reduce("product", [3])
    place = order.positions(2)

    def proceeds(rounds: Tensor, waiting: Tensor) -> Tensor:
        return (rounds < limit) & waiting.max(0, 1, 2)

    def keep_best(_: Tensor, rounds: Tensor, waiting: Tensor, kept: Tensor) -> Tensors:
        best = where(waiting, place, order.shape[2] - 1).min(2, keepdims=True)
        row = best + iota(g, dims.product(order.shape[:2])).reshape(best.shape) * order.shape[2]
        best_low, best_high, best_area = (x.flatten(0, 3).take(row) for x in (low, high, area))
        common = maximum(minimum(high, best_high) - maximum(low, best_low), 0).reduce(
            "product", [3]
        )
        overlaps = common / (area + best_area - common) > overlap_limit
        kept, waiting = kept | (waiting & place.equals(best)), waiting & (place > best) & ~overlaps
        return proceeds(rounds + 1, waiting), rounds + 1, waiting, kept

    nothing = constant(g, False, BOOL).broadcast(order.shape)
    waiting = ~nothing
    if score_threshold is not None:
        waiting = take_along_axis(scores, order, 2) > score_threshold
    start = constant(g, 0)
    chosen = flat_nonzero(repeat([proceeds(start, waiting), start, waiting, nothing], keep_best)[3])
    return stack([*unravel(chosen, order.shape)[:2], order.flatten().take(chosen)], 1)
