"""Pooling."""

from typing import Literal

from hexir.dialect import dims
from hexir.frontend.onnx.arguments import Sizes
from hexir.frontend.onnx.registry import onnx_rule
from hexir.frontend.onnx.windows import AutoPad, place_window
from hexir.frontend.tensorlib.indexing import put_rows, ravel, unravel
from hexir.frontend.tensorlib.tensor import Tensor
from hexir.frontend.tensorlib.windows import PerAxis, Window, peak_places, rounded_up, window_mean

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
    indices = peak_places(x, window, peaks, x.shape)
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
    return window_mean(x, window, asked, bool(count_include_pad))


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
