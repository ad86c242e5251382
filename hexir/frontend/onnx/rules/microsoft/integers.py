"""Operators on quantised tensors. Most dequantise, apply a standard operator, and quantise again."""

from collections.abc import Callable
from typing import Literal

from hexir.dialect import ops
from hexir.dialect.op import require
from hexir.dialect.types import F32
from hexir.frontend.onnx.arguments import Single
from hexir.frontend.onnx.registry import contrib_rule
from hexir.frontend.onnx.rules import activations, pooling, quantization, recurrent
from hexir.frontend.onnx.rules.microsoft.fused import plus, sequence_lengths
from hexir.frontend.onnx.rules.quantization import dequantise, matmul_integer, rescale, to_integers
from hexir.frontend.onnx.windows import AutoPad
from hexir.frontend.tensorlib.tensor import Tensor, concat, where
from hexir.frontend.tensorlib.windows import PerAxis

Flag = Literal[0, 1]
Zero = Single | None
LINEAR = "hexir.linear"


@contrib_rule("QuantizeLinear")
def quantize_linear(
    x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1
) -> Tensor:
    return quantization.quantize_linear(x, scale, zero, axis=axis)


@contrib_rule("DequantizeLinear")
def dequantize_linear(
    x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1
) -> Tensor:
    return quantization.dequantize_linear(x, scale, zero, axis=axis)


@contrib_rule("MatMulIntegerToFloat", part_of=LINEAR)
def matmul_integer_to_float(
    a: Tensor,
    b: Tensor,
    a_scale: Single,
    b_scale: Tensor,
    a_zero: Zero = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    product = rescale(matmul_integer(a, b, a_zero, b_zero), a_scale, b_scale)
    return plus(product.cast(a_scale.dtype), bias)


@contrib_rule("DynamicQuantizeMatMul", part_of=LINEAR)
def dynamic_quantize_matmul(
    a: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    data, scale, zero = quantization.dynamic_quantize_linear(a)
    return matmul_integer_to_float(data, b, scale, b_scale, zero, b_zero, bias)


@contrib_rule("QGemm", part_of=LINEAR)
def quantized_gemm(
    a: Tensor,
    a_scale: Single,
    a_zero: Single,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    c: Tensor | None = None,
    y_scale: Single | None = None,
    y_zero: Zero = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    sums = matmul_integer(a.T if transA else a, b.T if transB else b, a_zero, b_zero)
    real = rescale(plus(sums, c), a_scale * alpha, b_scale)
    return (
        real if y_scale is None else _like(a if y_zero is None else y_zero, real, y_scale, y_zero)
    )


@contrib_rule("DynamicQuantizeLSTM")
def dynamic_quantize_lstm(
    x: Tensor,
    weights: Tensor,
    recurrence: Tensor,
    bias: Tensor | None,
    lengths: Tensor | None,
    initial_hidden: Tensor | None,
    initial_memory: Tensor | None,
    peepholes: Tensor | None,
    weight_scale: Tensor,
    weight_zero: Tensor,
    recurrence_scale: Tensor,
    recurrence_zero: Tensor,
    *,
    direction: recurrent.Direction = "forward",
    hidden_size: int | None = None,
    activations: tuple[str, ...] = (),
    activation_alpha: recurrent.Numbers = (),
    activation_beta: recurrent.Numbers = (),
    clip: float | None = None,
    input_forget: int = 0,
) -> tuple[Tensor, ...]:
    """In floats: rounding the state to bytes at each step would cost more than it saves."""

    def real(data: Tensor, *factors: Tensor) -> Tensor:
        sides = data.shape[0]
        zero, scale = (p.reshape((sides, 1, p.size // sides)) for p in factors)
        return dequantise(data, zero, scale).T

    return recurrent.lstm(
        x,
        real(weights, weight_zero, weight_scale),
        real(recurrence, recurrence_zero, recurrence_scale),
        *(bias, lengths, initial_hidden, initial_memory, peepholes),
        direction=direction,
        hidden_size=hidden_size,
        activations=activations,
        activation_alpha=activation_alpha,
        activation_beta=activation_beta,
        clip=clip,
        input_forget=input_forget,
    )


@contrib_rule("QEmbedLayerNormalization")
def quantized_embed_layer_normalization(
    input_ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    places: Tensor,
    segments: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None,
    word_scale: Single,
    place_scale: Single,
    segment_scale: Single | None,
    gamma_scale: Single,
    beta_scale: Single,
    word_zero: Single,
    place_zero: Single,
    segment_zero: Zero,
    gamma_zero: Single,
    beta_zero: Single,
    *,
    epsilon: float = 1e-12,
) -> tuple[Tensor, ...]:
    """Rows are dequantised once they are gathered, so the tables stay in bytes."""
    total = dequantise(words.take(input_ids), word_zero, word_scale)
    total = total + dequantise(places.take(input_ids.positions(1)), place_zero, place_scale)
    require((segment_ids is None) == (segments is None), "segments need ids and a table")
    if segment_ids is not None and segments is not None:
        total = total + dequantise(segments.take(segment_ids), segment_zero, segment_scale)
    affine = dequantise(gamma, gamma_zero, gamma_scale), dequantise(beta, beta_zero, beta_scale)
    return total.apply(ops.LayerNorm(epsilon), *affine), sequence_lengths(input_ids, mask)


def _like(model: Tensor, real: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    """Quantises to the type of `model`."""
    return to_integers(real / scale.cast(F32), zero, model.dtype)


def _binary(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def rule(
        a: Tensor,
        a_scale: Single,
        a_zero: Zero,
        b: Tensor,
        b_scale: Single,
        b_zero: Zero,
        y_scale: Single,
        y_zero: Zero = None,
    ) -> Tensor:
        real = function(dequantise(a, a_zero, a_scale), dequantise(b, b_zero, b_scale))
        return _like(a, real, y_scale, y_zero)

    return rule


contrib_rule("QLinearAdd")(_binary(Tensor.__add__))
contrib_rule("QLinearMul")(_binary(Tensor.__mul__))


@contrib_rule("QLinearWhere")
def quantized_where(
    condition: Tensor,
    a: Tensor,
    a_scale: Single,
    a_zero: Zero,
    b: Tensor,
    b_scale: Single,
    b_zero: Zero,
    y_scale: Single,
    y_zero: Zero = None,
) -> Tensor:
    real = where(condition, dequantise(a, a_zero, a_scale), dequantise(b, b_zero, b_scale))
    return _like(a, real, y_scale, y_zero)


@contrib_rule("QLinearConcat")
def quantized_concat(y_scale: Single, y_zero: Single, *inputs: Tensor, axis: int) -> Tensor:
    require(inputs and len(inputs) % 3 == 0, "needs a scale and a zero point after each tensor")
    triples = zip(inputs[::3], inputs[2::3], inputs[1::3], strict=True)
    return concat([_like(y_zero, dequantise(*each), y_scale, y_zero) for each in triples], axis)


@contrib_rule("QLinearSigmoid")
def quantized_sigmoid(
    x: Tensor, x_scale: Single, x_zero: Zero, y_scale: Single, y_zero: Zero = None
) -> Tensor:
    return _like(x, dequantise(x, x_zero, x_scale).apply(ops.Sigmoid()), y_scale, y_zero)


@contrib_rule("QLinearLeakyRelu")
def quantized_leaky_relu(
    x: Tensor,
    x_scale: Single,
    x_zero: Zero,
    y_scale: Single,
    y_zero: Zero = None,
    *,
    alpha: float = 0.01,
) -> Tensor:
    return _like(x, dequantise(x, x_zero, x_scale).apply(ops.LeakyRelu(alpha)), y_scale, y_zero)


@contrib_rule("QLinearSoftmax", part_of="hexir.softmax")
def quantized_softmax(
    x: Tensor,
    x_scale: Single,
    x_zero: Zero,
    y_scale: Single,
    y_zero: Zero = None,
    *,
    opset: int,
    axis: int = -1,
) -> Tensor:
    softmax = activations.softmax if opset >= 13 else activations.flat_softmax
    return _like(x, softmax(dequantise(x, x_zero, x_scale), axis=axis), y_scale, y_zero)


@contrib_rule("QLinearReduceMean")
def quantized_mean(
    x: Tensor,
    x_scale: Single,
    x_zero: Zero,
    y_scale: Single,
    y_zero: Zero = None,
    *,
    axes: tuple[int, ...],
    keepdims: int,
) -> Tensor:
    mean = dequantise(x, x_zero, x_scale).mean(*axes or range(x.rank), keepdims=bool(keepdims))
    return _like(x, mean, y_scale, y_zero)


@contrib_rule("QLinearGlobalAveragePool", part_of=pooling.POOL)
def quantized_global_average_pool(
    x: Tensor,
    x_scale: Single,
    x_zero: Zero,
    y_scale: Single,
    y_zero: Zero = None,
    *,
    channels_last: Flag = 0,
) -> Tensor:
    space = tuple(range(2 - channels_last, x.rank - channels_last))
    return quantized_mean(x, x_scale, x_zero, y_scale, y_zero, axes=space, keepdims=1)


@contrib_rule("QLinearAveragePool", part_of=pooling.POOL)
def quantized_average_pool(
    x: Tensor,
    x_scale: Single,
    x_zero: Zero,
    y_scale: Single,
    y_zero: Zero = None,
    *,
    kernel_shape: PerAxis,
    strides: PerAxis = (),
    pads: PerAxis = (),
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    channels_last: Flag = 0,
) -> Tensor:
    channels = -1 if channels_last else 1
    means = pooling.average_pool(
        dequantise(x, x_zero, x_scale).moveaxis(channels, 1),
        kernel_shape=kernel_shape,
        strides=strides,
        pads=pads,
        auto_pad=auto_pad,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
    )
    return _like(x, means.moveaxis(1, channels), y_scale, y_zero)


@contrib_rule("QLinearConv", part_of="hexir.conv")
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
    channels_last: Flag = 0,
) -> Tensor:
    channels = -1 if channels_last else 1
    y = quantization.quantized_conv(
        x.moveaxis(channels, 1),
        *(x_scale, x_zero, filter, filter_scale, filter_zero, y_scale, y_zero, bias),
        kernel_shape=kernel_shape,
        strides=strides,
        dilations=dilations,
        pads=pads,
        auto_pad=auto_pad,
        group=group,
    )
    return y.moveaxis(1, channels)
