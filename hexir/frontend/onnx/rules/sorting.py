"""Operators that sort or search. How much some of them give depends on the data."""

from typing import Literal

from hexir.frontend.onnx.arguments import Single, Size
from hexir.frontend.onnx.registry import onnx_rule
from hexir.frontend.tensorlib.indexing import (
    nonzero,
    take_along_axis,
    top_indices,
)
from hexir.frontend.tensorlib.suppression import suppress_overlaps
from hexir.frontend.tensorlib.tensor import Tensor
from hexir.frontend.tensorlib.unique import unique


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
def unique_(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, ...]:
    return unique(x, axis, "sorted" if sorted else "first")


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
    limits = most_per_class, iou_threshold, score_threshold
    return suppress_overlaps(boxes, scores, *limits, are_centred=bool(center_point_box))
