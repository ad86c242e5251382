"""Quantisation, and the operators that work on quantised tensors."""

from hexir.dialect import dims, ops
from hexir.dialect.dims import Dim
from hexir.dialect.op import require
from hexir.dialect.ops.quantised import BLOCK
from hexir.dialect.types import F32, I32, INTEGERS, U8, DType
from hexir.frontend.onnx.arguments import Single
from hexir.frontend.onnx.registry import onnx_rule
from hexir.frontend.onnx.rules.products import filter_taps
from hexir.frontend.onnx.stored import dtype_from_onnx
from hexir.frontend.onnx.windows import AutoPad, place_window
from hexir.frontend.tensorlib.tensor import Tensor, constant, elementwise, maximum, minimum, where
from hexir.frontend.tensorlib.windows import PerAxis, Window, with_bias


def _spread(parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or a zero point, per tensor, per axis or per block, ready to broadcast."""
    if parameter.size == 1:
        return parameter.reshape(())
    if not block_size:
        require(parameter.rank == 1, f"{parameter} is per block, but there is no block_size")
        return parameter.along(x.axis(axis), x.rank)
    return parameter.take(x.positions(axis).flatten() / block_size, axis)


def to_integers(ratio: Tensor, zero: Tensor | None, dtype: DType) -> Tensor:
    require(dtype in INTEGERS, f"cannot quantise to {dtype}")
    rounded = ratio.widen().apply(ops.Round())
    shifted = rounded if zero is None else rounded + zero.cast(rounded.dtype)
    return shifted.cast(dtype)  # It saturates.


def dequantise(
    x: Tensor, zero: Tensor | None, scale: Tensor | None = None, int8_products: bool = False
) -> Tensor:
    """(x - zero) * scale. With no scale, the result is i32."""
    op, scale = (
        ops.DequantizeLinear(int8_products),
        constant(x.g, 1, I32) if scale is None else scale,
    )
    return elementwise(op, x, x.like(0) if zero is None else zero, scale)


def dequantise_blocks(
    x: Tensor,
    zero: Tensor | None,
    scale: Tensor,
    axis: int,
    block_size: int,
    size: Dim | None = None,
    int8_products: bool = False,
) -> Tensor:
    """In f32, and spelled as the pass `pack_blocks` knows it. `size` is that of `axis`, where `x`
    is padded to whole blocks already."""
    require(block_size > 0, "needs a positive block_size")
    axis = x.axis(axis)
    size = x.shape[axis] if size is None else size
    count = dims.ceildiv(size, block_size)
    if isinstance(whole := dims.ceildiv(x.shape[axis], BLOCK) * BLOCK, int):
        block_size = min(block_size, whole)  # One block may be said to be far larger than `x`.

    def per_block(parameter: Tensor) -> Tensor:
        if parameter.size == 1:
            return parameter.reshape(())
        require(parameter.rank == x.rank, f"{parameter} does not fit the blocks of {x}")
        return parameter.resized(axis, count).unsqueeze(axis + 1)

    padding = [count * block_size - x.shape[axis], *[0] * (x.rank - axis - 1)]
    blocks = x.pad([0] * len(padding), padding).unflatten(axis, (count, block_size))
    zero = None if zero is None else per_block(zero)
    real = dequantise(blocks, zero, per_block(scale).cast(F32), int8_products)
    return real.flatten(axis, axis + 2).slice(axis, 0, size)


@onnx_rule("QuantizeLinear")
def quantize_linear(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,  # It concerns only the 8-bit floats, which are refused as types.
) -> Tensor:
    dtype = dtype_from_onnx(output_dtype) if output_dtype else U8 if zero is None else zero.dtype
    require(zero is None or zero.dtype == dtype, "output_dtype is not the type of the zero point")
    working = dtype_from_onnx(precision) if precision else scale.dtype if scale.is_float else F32
    ratio = x.cast(working) / _spread(scale, x, axis, block_size).cast(working)
    return to_integers(ratio, None if zero is None else _spread(zero, x, axis, block_size), dtype)


@onnx_rule("DequantizeLinear")
def dequantize_linear(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    dtype = dtype_from_onnx(output_dtype) if output_dtype else scale.dtype
    if block_size and scale.size != 1:
        return dequantise_blocks(x, zero, scale, axis, block_size).cast(dtype)
    zero = None if zero is None else _spread(zero, x, axis)
    return dequantise(x, zero, _spread(scale, x, axis).cast(F32)).cast(dtype)


@onnx_rule("DynamicQuantizeLinear")
def dynamic_quantize_linear(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    everything = range(x.rank)
    low, high = minimum(x.min(*everything), 0), maximum(x.max(*everything), 0)
    scale = where(high.equals(low), 1, (high - low) / 255)
    zero = to_integers(-low / scale, None, U8)
    return to_integers(x / scale, zero, U8), scale, zero


def rescale(sums: Tensor, a_scale: Tensor, b_scale: Tensor) -> Tensor:
    return sums.cast(F32) * (a_scale.cast(F32) * b_scale.cast(F32))


def _per_row(parameter: Tensor) -> Tensor:
    return parameter.unsqueeze(1) if parameter.rank == 1 and parameter.size != 1 else parameter


@onnx_rule("MatMulInteger", part_of="hexir.linear")
def matmul_integer(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    return dequantise(a, None if a_zero is None else _per_row(a_zero)) @ dequantise(b, b_zero)


@onnx_rule("QLinearMatMul", part_of="hexir.linear")
def quantized_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
) -> Tensor:
    product = rescale(matmul_integer(a, b, a_zero, b_zero), _per_row(a_scale), b_scale)
    return to_integers(product / _per_row(y_scale).cast(F32), _per_row(y_zero), y_zero.dtype)


def _integer_conv(
    window: Window,
    x: Tensor,
    filter: Tensor,
    x_zero: Tensor | None,
    filter_zero: Tensor | None,
    groups: int,
) -> Tensor:
    """The filter has one zero point, or one for each output channel."""
    filter_zero = None if filter_zero is None else _spread(filter_zero, filter, 0)
    return window.conv(dequantise(x, x_zero), dequantise(filter, filter_zero), groups)


@onnx_rule("ConvInteger", part_of="hexir.conv")
def conv_integer(
    x: Tensor,
    filter: Tensor,
    x_zero: Single | None = None,
    filter_zero: Tensor | None = None,
    *,
    kernel_shape: PerAxis = (),
    strides: PerAxis = (),
    dilations: PerAxis = (),
    pads: PerAxis = (),
    auto_pad: AutoPad = "NOTSET",
    group: int = 1,
) -> Tensor:
    taps = filter_taps(filter, kernel_shape)
    window = place_window(x.shape[2:], taps, strides, dilations, pads, auto_pad)
    return _integer_conv(window, x, filter, x_zero, filter_zero, group)


@onnx_rule("QLinearConv", part_of="hexir.conv")
def quantized_conv(
    x: Tensor,
    x_scale: Single,
    x_zero: Single,
    filter: Tensor,
    filter_scale: Tensor,
    filter_zero: Tensor,
    y_scale: Single,
    y_zero: Single,
    bias: Tensor | None = None,
    *,
    kernel_shape: PerAxis = (),
    strides: PerAxis = (),
    dilations: PerAxis = (),
    pads: PerAxis = (),
    auto_pad: AutoPad = "NOTSET",
    group: int = 1,
) -> Tensor:
    taps = filter_taps(filter, kernel_shape)
    window = place_window(x.shape[2:], taps, strides, dilations, pads, auto_pad)
    sums = with_bias(_integer_conv(window, x, filter, x_zero, filter_zero, group), bias)
    real = rescale(sums, x_scale, _spread(filter_scale, x, 1))
    return to_integers(real / y_scale, y_zero, y_zero.dtype)
