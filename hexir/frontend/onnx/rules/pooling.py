"""Pooling."""

from dataclasses import replace
from typing import Literal

from hexir.dialect import dims
from hexir.dialect.op import require
from hexir.frontend.onnx.arguments import Sizes
from hexir.frontend.onnx.registry import onnx_rule
from hexir.frontend.onnx.windows import AutoPad, PerAxis, Window, place_window, rounded_up
from hexir.frontend.tensorlib.indexing import put_rows, ravel, unravel
from hexir.frontend.tensorlib.tensor import Tensor, iota, where

POOL = "hexir.pool"


def _with_ceil_mode(window: Window, x: Tensor, auto_pad: AutoPad, ceil_mode: int) -> Window:
    return rounded_up(window, x.shape[2:]) if ceil_mode and auto_pad == "NOTSET" else window


@onnx_rule("MaxPool", part_of=POOL)
def max_pool(
    x: Tensor,
    *,
    outputs: int,
    kernel_shape: PerAxis,
    strides: PerAxis = (),
    dilations: PerAxis = (),
    pads: PerAxis = (),
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    storage_order: Literal[0, 1] = 0,
) -> Tensor | tuple[Tensor, Tensor]:
    window = place_window(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad)
    window = _with_ceil_mode(window, x, auto_pad, ceil_mode)
    peaks = window.pool(x, "max")
    if outputs < 2:
        return peaks
    tap_axes = range(3, 2 * x.rank - 2, 2)
    seen = window.patches(x, 0)
    places = window.patches(iota(x.g, x.size).reshape(x.shape), x.size)
    is_peak = seen.equals(peaks.unsqueeze(*tap_axes)) | seen.is_nan()
    indices = where(is_peak, places, x.size).min(*tap_axes)
    if storage_order:
        image, *space = unravel(indices, x.flatten(0, 2).shape)
        indices = ravel([image, *space[::-1]], (x.shape[0] * x.shape[1], *x.shape[:1:-1]))
    return peaks, indices


@onnx_rule("AveragePool", part_of=POOL)
def average_pool(
    x: Tensor,
    *,
    kernel_shape: PerAxis,
    strides: PerAxis = (),
    dilations: PerAxis = (),
    pads: PerAxis = (),
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> Tensor:
    asked = place_window(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad)
    window = _with_ceil_mode(asked, x, auto_pad, ceil_mode)
    sums = window.pool(x, "sum")
    if not window.is_padded or (count_include_pad and window == asked):
        return sums / dims.product(kernel_shape)
    ones = x.like(1).broadcast((1, 1, *x.shape[2:]))
    if count_include_pad:
        # The padding that was asked for counts; what ceil_mode adds beyond it does not.
        counted = tuple(map(dims.minimum, asked.high, window.high))
        beyond = tuple(a - b for a, b in zip(window.high, counted, strict=True))
        require(
            not any(beyond) or max(window.dilations) == 1,
            "implementations disagree on count_include_pad with both dilations and ceil_mode",
        )
        ones, window = ones.pad(asked.low, counted, 1), replace(window.unpadded(), high=beyond)
    return sums / window.pool(ones, "sum")


@onnx_rule("LpPool", part_of=POOL)
def lp_pool(
    x: Tensor,
    *,
    kernel_shape: PerAxis,
    strides: PerAxis = (),
    dilations: PerAxis = (),
    pads: PerAxis = (),
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    p: int = 2,
) -> Tensor:
    window = place_window(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad)
    return _with_ceil_mode(window, x, auto_pad, ceil_mode).pool(abs(x) ** p, "sum") ** (1 / p)


@onnx_rule("GlobalAveragePool", part_of=POOL)
def global_average_pool(x: Tensor) -> Tensor:
    return x.mean(*range(2, x.rank), keepdims=True)


@onnx_rule("GlobalMaxPool", part_of=POOL)
def global_max_pool(x: Tensor) -> Tensor:
    return x.max(*range(2, x.rank), keepdims=True)


@onnx_rule("GlobalLpPool", part_of=POOL)
def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    return (abs(x) ** p).sum(*range(2, x.rank), keepdims=True) ** (1 / p)


@onnx_rule("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Sizes = (),
    *,
    kernel_shape: PerAxis,
    strides: PerAxis = (),
    pads: PerAxis = (),
) -> Tensor:
    window = place_window(x.shape[2:], kernel_shape, strides, (), pads)
    axes = zip(x.shape[2:], window.strides, window.taps, window.low, window.high, strict=True)
    space = [(size - 1) * step + taps - low - high for size, step, taps, low, high in axes]
    shape = output_shape or (*x.shape[:2], *space)
    return put_rows(x.like(0).broadcast((dims.product(shape),)), indices, x).reshape(shape)
