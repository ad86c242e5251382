"""Non-maximum suppression. Tensors are [batch, class, candidate], and all classes advance together."""

import math

from hexir.dialect import dims, ops
from hexir.dialect.types import BOOL, I32, I64
from hexir.frontend.tensorlib.indexing import (
    flat_nonzero,
    put_rows,
    take_along_axis,
    top_indices,
    unravel,
)
from hexir.frontend.tensorlib.loops import Tensors, repeat
from hexir.frontend.tensorlib.tensor import (
    Tensor,
    TensorLike,
    constant,
    iota,
    maximum,
    minimum,
    stack,
    where,
)


def suppress_overlaps(
    boxes: Tensor,
    scores: Tensor,
    most_per_class: Tensor | None,
    iou_threshold: Tensor | None,
    score_threshold: Tensor | None,
    *,
    are_centred: bool = False,
) -> Tensor:
    """The batch, class and number of each box that is kept.

    The best few candidates usually give all the boxes wanted. If not, four times as many try.
    """
    scores = scores.resized(0, boxes.shape[0]).resized(2, boxes.shape[1])
    numbers, keys, counts = _candidates(scores, score_threshold)
    width = keys.shape[2]
    limit = constant(boxes.g, 0) if most_per_class is None else minimum(most_per_class, width)
    overlap = 0 if iou_threshold is None else iou_threshold

    def attempt(_: Tensor, reach: Tensor, __: Tensor) -> Tensors:
        length = minimum(reach, width).as_size(limit=width)
        best = take_along_axis(numbers, top_indices(keys, length, True, chunks=[8]), 2)
        a, b = (
            boxes.flatten(0, 2)
            .take(best + best.positions(0) * boxes.shape[1])
            .moveaxis(3, 0)
            .split(0, 2)
        )
        corners = (a - b / 2, a + b / 2) if are_centred else (minimum(a, b), maximum(a, b))
        kept = _suppress(*corners, best.positions(2) < counts, limit, overlap)
        is_short = (kept.cast(I64).sum(2, keepdims=True) < limit) & (counts > length)
        whole = where(kept, best, -1).pad([0], [width - length], -1).resized(2, width)
        return is_short.max(0, 1, 2), reach * 4, whole

    found = repeat([limit > 0, 2 * limit, constant(boxes.g, -1).broadcast(keys.shape)], attempt)[2]
    chosen = flat_nonzero(found >= 0)
    return stack([*unravel(chosen, keys.shape)[:2], found.flatten().take(chosen)], 1)


def _candidates(scores: Tensor, threshold: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """The numbers and the scores of each class's boxes that are over the threshold, and how many."""
    if threshold is None:
        numbers = scores.positions(2).broadcast(scores.shape)
        return numbers, scores, numbers.like(scores.shape[2])
    # Detectors put few of their boxes over it, so the rest are dropped before the sort.
    boxes = flat_nonzero(~(scores.max(0, 1) <= threshold))
    passes = (scores := scores.take(boxes, 2)) > threshold
    counts = passes.cast(I64).sum(2, keepdims=True)
    width = maximum(counts.max(0, 1, 2), 0).as_size(limit=scores.shape[2])
    # The others all land in a spare slot at the end of their row.
    slots = where(passes, passes.cast(I64).apply(ops.Scan()) - 1, width)
    rows = iota(scores.g, dims.product(counts.shape)).reshape(counts.shape)
    empty = rows.like(0).broadcast((rows.size * (width + 1),))
    packed = put_rows(empty, rows * (width + 1) + slots, scores.positions(2))
    packed = packed.reshape((*counts.shape[:2], width + 1)).slice(2, 0, width)
    keys = where(packed.positions(2) < counts, take_along_axis(scores, packed, 2), -math.inf)
    return boxes.take(packed), keys, counts


def _suppress(
    low: Tensor, high: Tensor, waiting: Tensor, limit: Tensor, overlap: TensorLike
) -> Tensor:
    """Which candidates are kept: one of each class in a round. The corners' first axis is y and x."""
    g, shape = low.g, low.shape[1:]
    edges = stack([x.at(0, axis) for x in (low, high) for axis in range(2)], 0)
    place = iota(g, shape[2]).cast(I32)

    def area(top: Tensor, left: Tensor, bottom: Tensor, right: Tensor) -> Tensor:
        return maximum(bottom - top, 0) * maximum(right - left, 0)

    def proceeds(rounds: Tensor, waiting: Tensor) -> Tensor:
        return (rounds < limit) & waiting.max(0, 1, 2)

    def keep_best(_: Tensor, rounds: Tensor, waiting: Tensor, kept: Tensor) -> Tensors:
        best = where(waiting, place, shape[2] - 1).min(2, keepdims=True)
        row = best.cast(I64) + iota(g, dims.product(shape[:2])).reshape(best.shape) * shape[2]
        each, chosen = (
            [x.at(0, n) for n in range(4)] for x in (edges, edges.flatten(1).take(row, 1))
        )
        common = area(*map(maximum, each[:2], chosen[:2]), *map(minimum, each[2:], chosen[2:]))
        overlaps = common / (area(*each) + area(*chosen) - common) > overlap
        kept, waiting = kept | (waiting & place.equals(best)), waiting & (place > best) & ~overlaps
        return proceeds(rounds + 1, waiting), rounds + 1, waiting, kept

    start, waiting = constant(g, 0), waiting.broadcast(shape)
    nothing = constant(g, False, BOOL).broadcast(shape)
    return repeat([proceeds(start, waiting), start, waiting, nothing], keep_best)[3]
