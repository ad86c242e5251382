"""Operators that cut a tensor, or extend it."""

import itertools
from typing import Literal

from hexir.dialect import dims
from hexir.dialect.bounds import simplified
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.op import require
from hexir.frontend.onnx.arguments import (
    HUGE,
    Ints,
    Offsets,
    Single,
    Sizes,
    is_negative,
    offsets,
    require_few,
)
from hexir.frontend.onnx.registry import onnx_rule
from hexir.frontend.tensorlib.tensor import Tensor, clip, iota, minimum, require_equal, where

PadMode = Literal["constant", "reflect", "edge", "wrap"]

_LONG_FORMULA = 80


@onnx_rule("Slice", since=10)
def slice_by_inputs(
    x: Tensor, starts: Tensor, ends: Tensor, axes: Ints | None = None, steps: Ints | None = None
) -> Tensor:
    # A bound that means "to the end" would be too large a size for some devices.
    beyond = sum(x.shape) + 1
    return slice_(x, offsets(starts, beyond), offsets(ends, beyond), axes, steps)


@onnx_rule("Slice")
def slice_(
    x: Tensor, starts: Shape, ends: Shape, axes: Ints | None = None, steps: Ints | None = None
) -> Tensor:
    axes = x.axes(range(len(starts)) if axes is None else axes)
    for axis, start, end, step in zip(axes, starts, ends, steps or [1] * len(axes), strict=True):
        require(step != 0, "a step is 0")
        size, step = x.shape[axis], max(-HUGE, min(step, HUGE))
        if step > 0 and len(str(size)) > _LONG_FORMULA and not _is_endless(start, size):
            # Clamping both ends of both bounds would double the formula with each slice. Where
            # the clamps that are left out would act, the slice is empty either way.
            first = dims.maximum(_from_start(start, size), 0)
            stop = dims.minimum(_from_start(end, size), size)
            stop = _bound(end, size, 0, size) if _is_endless(end, size) else stop
        elif step > 0:
            first, stop = _bound(start, size, 0, size), _bound(end, size, 0, size)
        else:
            first, stop = _bound(start, size, 0, size - 1), _bound(end, size, -1, size - 1)
        span = stop - first if step > 0 else first - stop
        count, bounds = dims.maximum(dims.ceildiv(span, abs(step)), 0), x.g.bounds
        x = x.slice(axis, simplified(first, bounds), simplified(count, bounds), step)
    return x


def _bound(index: Dim, size: Dim, low: Dim, high: Dim) -> Dim:
    """An index that may count from the end, clamped."""
    if isinstance(index, int) and _is_endless(index, size):
        return high if index > 0 else dims.minimum(low, high)
    return dims.minimum(dims.maximum(_from_start(index, size), low), high)


def _is_endless(index: Dim, size: Dim) -> bool:
    """Exporters write "to the end" as the limit of i32 or of i64."""
    return isinstance(index, int) and abs(index) >= (HUGE if isinstance(size, int) else 2**31 - 1)


def _from_start(index: Dim, size: Dim) -> Dim:
    return index + size * is_negative(index)


@onnx_rule("Split")
def split_(
    x: Tensor, split: Sizes = (), *, outputs: int, axis: int = 0, num_outputs: int | None = None
) -> tuple[Tensor, ...]:
    size = x.shape[x.axis(axis)]
    if num_outputs is not None:
        require(not split, "it has both 'split' and 'num_outputs'")
        require(outputs <= num_outputs, f"it has {outputs} outputs, but num_outputs={num_outputs}")
        require_few(num_outputs)
        chunk = dims.ceildiv(size, num_outputs)
        split = (*[chunk] * (num_outputs - 1), size - chunk * (num_outputs - 1))
    return tuple(split_by_sizes(x, axis, split) if split else x.split(axis, outputs))


def split_by_sizes(x: Tensor, axis: int, sizes: Shape) -> list[Tensor]:
    complaint = "the sizes {} do not add up to axis {} of {}", sizes, axis, x.type
    require_equal(x.g, sum(sizes), x.shape[x.axis(axis)], *complaint)
    starts = itertools.accumulate(sizes, initial=0)
    return [x.slice(axis, start, size) for start, size in zip(starts, sizes, strict=False)]


@onnx_rule("Pad")
def pad_by_attributes(
    x: Tensor, *, pads: tuple[int, ...], mode: PadMode = "constant", value: float = 0.0
) -> Tensor:
    return pad(x, pads, x.like(value), mode=mode)


@onnx_rule("Pad", since=11)
def pad(
    x: Tensor,
    pads: Offsets,
    constant_value: Single | None = None,
    axes: Ints | None = None,
    *,
    mode: PadMode = "constant",
) -> Tensor:
    axes = x.axes(range(x.rank) if axes is None else axes)
    require(len(pads) == 2 * len(axes), f"needs {2 * len(axes)} pads, got {len(pads)}")
    low, high = (
        [dict(zip(axes, side, strict=True)).get(axis, 0) for axis in range(x.rank)]
        for side in (pads[: len(axes)], pads[len(axes) :])
    )
    if mode == "constant":
        return x.pad(low, high, 0 if constant_value is None else constant_value)
    # What negative pads cut away is not there to be repeated.
    x = x.pad([dims.minimum(n, 0) for n in low], [dims.minimum(n, 0) for n in high])
    for axis in axes:
        x = _extend(x, axis, dims.maximum(low[axis], 0), dims.maximum(high[axis], 0), mode)
    return x


def _extend(x: Tensor, axis: int, low: Dim, high: Dim, mode: PadMode) -> Tensor:
    if low == high == 0:
        return x
    size = x.shape[axis]
    source = iota(x.g, low + size + high) - low
    if mode == "reflect":
        phase = source % (2 * size - 2)
        return x.take(minimum(phase, -phase + (2 * size - 2)), axis)
    return x.take(clip(source, 0, size - 1) if mode == "edge" else source % size, axis)


@onnx_rule("CenterCropPad")
def center_crop_pad(x: Tensor, shape: Sizes, *, axes: tuple[int, ...] | None = None) -> Tensor:
    for axis, size in zip(x.axes(range(x.rank) if axes is None else axes), shape, strict=True):
        kept = dims.minimum(size, x.shape[axis])
        before = (size - kept) // 2
        x = x.slice(axis, (x.shape[axis] - kept) // 2, kept)
        x = pad(x, (before, size - kept - before), axes=(axis,))
    return x


@onnx_rule("Trilu")
def trilu(x: Tensor, k: Single | None = None, *, upper: int = 1) -> Tensor:
    diagonal = x.positions(-1) - x.positions(-2)
    limit = 0 if k is None else k
    return where(diagonal >= limit if upper else diagonal <= limit, x, 0)
