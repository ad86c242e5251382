"""Reading an image between its pixels."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Literal

from hexir.dialect import dims, ops
from hexir.dialect.dims import Dim
from hexir.dialect.op import require
from hexir.dialect.types import F32, I64
from hexir.frontend.tensorlib.indexing import checked, ravel
from hexir.frontend.tensorlib.interpolation import neighbour_weights
from hexir.frontend.tensorlib.tensor import Tensor, clip, iota, maximum, minimum, where
from hexir.frontend.tensorlib.windows import Window

Border = Callable[[Tensor, Dim], Tensor]

_GRID_CUBIC = -0.75


def _neighbours(
    x: Tensor,
    images: Tensor,
    points: Sequence[Tensor],
    taps: Literal[1, 2, 4],
    border: Border | None = None,
) -> Tensor:
    """The weighted pixels round each point, as [neighbour, *points, channel].

    `images` says which of the batch a point is in, and `points` has a coordinate for each axis of
    space; they broadcast. `border` brings an index into the image; without it, outside is zero.
    """
    rank = len(points) + max(p.rank for p in (images, *points))
    places, weights, inside = [], [], []
    for axis, (point, size) in enumerate(zip(points, x.shape[2:], strict=True)):
        first = (
            point.apply(ops.Round()) if taps == 1 else point.apply(ops.Floor()) - (taps // 2 - 1)
        )
        place = first + iota(x.g, taps).along(axis, rank).cast(point.dtype)
        distance = place.like(0) if taps == 1 else place - point
        weights.append(neighbour_weights(distance, _GRID_CUBIC if taps == 4 else None))
        inside.append((place >= 0) & (place < size))
        places.append(clip((border(place, size) if border else place).cast(I64), 0, size - 1))
    table = x.moveaxis(1, -1)
    pixels = table.flatten(0, x.rank - 1).take(ravel([images, *places], table.shape[:-1]))
    if taps > 1:
        pixels = pixels * functools.reduce(operator.mul, weights).cast(x.dtype).unsqueeze(-1)
    if border is None:
        pixels = where(functools.reduce(operator.and_, inside).unsqueeze(-1), pixels, 0)
    return pixels.flatten(0, len(points))


def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: int = 0,
    mode: Literal["linear", "bilinear", "nearest", "cubic", "bicubic"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> Tensor:
    margin = 0 if align_corners else 0.5

    def span(like: Tensor, size: Dim) -> Tensor:
        return like.like(size) - 1 + 2 * margin

    def reflect(place: Tensor, size: Dim) -> Tensor:
        period = maximum(2 * span(place, size), 1)
        phase = (place + margin) % period
        return minimum(phase, period - phase) - margin

    grid = grid.resized(0, x.shape[0]).resized(-1, x.rank - 2)
    # The grid lists the innermost axis first.
    points = [
        (grid.at(-1, x.rank - 3 - axis) + 1) / 2 * span(grid, size) - margin
        for axis, size in enumerate(x.shape[2:])
    ]
    borders: dict[str, Border] = {"border": lambda place, _: place, "reflection": reflect}
    taps: Literal[1, 2, 4] = 1 if mode == "nearest" else 4 if "cubic" in mode else 2
    image = x if x.is_float or taps == 1 else x.cast(F32)
    seen = _neighbours(image, points[0].positions(0), points, taps, borders.get(padding_mode))
    return (seen.squeeze(0) if taps == 1 else seen.sum(0)).moveaxis(-1, 1).cast(x.dtype)


def roi_align(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    """Points are laid out as [roi, row, sample, column, sample]."""
    half_pixel = coordinate_transformation_mode == "half_pixel"
    corners = rois * spatial_scale - (0.5 if half_pixel else 0)
    points, counts, used, within = [], [], [], []
    for axis, (bins, size) in enumerate(
        zip((output_height, output_width), x.shape[2:], strict=True)
    ):
        start, end = (corners.at(1, column - axis).along(0, 5) for column in (1, 3))
        extent = end - start if half_pixel else maximum(end - start, 1)
        step = extent / bins
        # The step rounded up, in integers: a GPU's 49 / 7 may be a little over 7.
        adaptive = ((extent.apply(ops.Ceil()).cast(I64) + (bins - 1)) / bins).cast(x.dtype)
        count = step.like(sampling_ratio) if sampling_ratio > 0 else adaptive
        # Every region gets as many samples as the largest, and ignores those it does not need.
        most = maximum(count.max(*range(count.rank)), 1).cast(I64).as_size()
        sample = iota(x.g, most).along(2 + 2 * axis, 5).cast(x.dtype)
        point = start + iota(x.g, bins).along(1 + 2 * axis, 5).cast(x.dtype) * step
        point = point + (sample + 0.5) * step / maximum(count, 1)
        points.append(point)
        counts.append(maximum(count, 1).broadcast(step.shape).along(0, 4))
        used.append(sample < count)
        within.append((point >= -1) & (point <= size))
    images = checked(batch_indices, x.shape[0]).along(0, 5)
    seen = _neighbours(x, images, points, 2, lambda place, _: place)
    needed = (used[0] & used[1]).broadcast(seen.shape[1:-1]).unsqueeze(-1)
    samples = where(
        (within[0] & within[1]).unsqueeze(-1), seen.sum(0) if mode == "avg" else seen.max(0), 0
    )
    if mode == "avg":
        return (where(needed, samples, 0).sum(2, 4) / (counts[0] * counts[1])).moveaxis(-1, 1)
    peaks = where(needed, samples, float("-inf")).max(2, 4)
    return where(needed.max(2, 4), peaks, 0).moveaxis(-1, 1)


def deformable_conv(
    x: Tensor,
    filter: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    window: Window,
    group: int,
    offset_group: int,
) -> Tensor:
    """Points are laid out as [batch * offset group, *taps, *places]."""
    (batch, channels), rank = x.shape[:2], x.rank - 2
    places = window.counts(x.shape[2:])
    require(channels == filter.shape[1] * group, f"the channels of {x} and {filter} do not match")
    shifts = offset.reshape((batch * offset_group, *window.taps, rank, *places))
    points = []
    for axis in range(rank):
        shift = shifts.at(1 + rank, axis)
        tap, place = shift.positions(1 + axis), shift.positions(1 + rank + axis)
        regular = tap * window.dilations[axis] + place * window.strides[axis] - window.low[axis]
        points.append(regular.cast(x.dtype) + shift)
    images = x.reshape((batch * offset_group, channels // offset_group, *x.shape[2:]))
    seen = _neighbours(images, points[0].positions(0), points, 2).sum(0)
    if mask is not None:
        seen = seen * mask.reshape((*points[0].shape, 1))
    inner = dims.product(filter.shape[1:])
    columns = seen.moveaxis(-1, 1).reshape((batch, group, inner, dims.product(places)))
    result = filter.reshape((group, filter.shape[0] // group, inner)) @ columns
    return result.reshape((batch, filter.shape[0], *places))
