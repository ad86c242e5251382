"""Activations, products and norms, each with its neighbours as one operator."""

from collections.abc import Sequence
from typing import Literal

from hexir.dialect import ops
from hexir.dialect.op import require
from hexir.dialect.types import F32, I32
from hexir.frontend.onnx.registry import NEWEST_OPSET, contrib_rule, find_rule
from hexir.frontend.onnx.rules.activations import gelu, swish
from hexir.frontend.onnx.rules.normalization import layer_normalization, rms_normalization
from hexir.frontend.onnx.rules.products import conv, gemm
from hexir.frontend.onnx.windows import AutoPad
from hexir.frontend.tensorlib.tensor import Tensor, clip, constant
from hexir.frontend.tensorlib.windows import PerAxis

NORM = "hexir.layer_norm"

# Each is the standard operator of that name.
Activation = Literal[
    "",
    "Clip",
    "Elu",
    "HardSigmoid",
    "HardSwish",
    "LeakyRelu",
    "Relu",
    "Selu",
    "Sigmoid",
    "Softplus",
    "Softsign",
    "Tanh",
    "ThresholdedRelu",
]


def plus(x: Tensor, term: Tensor | None) -> Tensor:
    return x if term is None else x + term


def _activated(x: Tensor, activation: Activation, **attributes: float | None) -> Tensor:
    """The attributes that the activation lacks are ignored, as ONNX Runtime does."""
    if not (rule := find_rule(activation, NEWEST_OPSET)):
        return x
    given = {k: v for k, v in attributes.items() if k in rule.parameters and v is not None}
    result: Tensor = rule.function(x, **given)
    return result


@contrib_rule("Gelu")
def exact_gelu(x: Tensor) -> Tensor:
    return gelu(x)


@contrib_rule("BiasGelu")
def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return gelu(x + bias)


@contrib_rule("FastGelu")
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return gelu(plus(x, bias), approximate="tanh")


@contrib_rule("QuickGelu")
def quick_gelu(x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return swish(x, alpha=alpha)


@contrib_rule("FusedMatMul", part_of="hexir.linear")
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def arranged(x: Tensor, batch_second: int, transposed: int) -> Tensor:
        x = x.moveaxis(0, -2) if batch_second else x
        return x.T if transposed and x.rank > 1 else x

    return (arranged(a, transBatchA, transA) @ arranged(b, transBatchB, transB)) * alpha


@contrib_rule("FusedGemm", part_of="hexir.linear")
def fused_gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    activation: Activation = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
) -> Tensor:
    require(activation != "Clip", "it has no attributes for the limits of Clip")
    y = gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    return _activated(
        y, activation, alpha=activation_alpha, beta=activation_beta, gamma=activation_gamma
    )


@contrib_rule("FusedConv", part_of="hexir.conv")
def fused_conv(
    x: Tensor,
    filter: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    kernel_shape: PerAxis = (),
    strides: PerAxis = (),
    dilations: PerAxis = (),
    pads: PerAxis = (),
    auto_pad: AutoPad = "NOTSET",
    group: int = 1,
    activation: Activation = "",
    activation_params: tuple[float, ...] = (),
) -> Tensor:
    steps = {"kernel_shape": kernel_shape, "strides": strides, "dilations": dilations, "pads": pads}
    y = plus(conv(x, filter, bias, auto_pad=auto_pad, group=group, **steps), residual)
    if activation == "Clip":
        low, high = activation_params
        return clip(y, low, high)
    return _activated(
        y, activation, **dict(zip(("alpha", "beta"), activation_params, strict=False))
    )


def _inverse_rms(x: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    wide = x.widen()
    return (1 / ((wide * wide).mean(*axes, keepdims=True) + epsilon).apply(ops.Sqrt())).cast(F32)


contrib_rule("LayerNormalization", domain="", part_of=NORM)(layer_normalization)


@contrib_rule("SimplifiedLayerNormalization", domain="", part_of=NORM)
def simplified_layer_normalization(
    x: Tensor,
    scale: Tensor,
    *,
    outputs: int,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor | tuple[Tensor, Tensor]:
    y = rms_normalization(x, scale, axis=axis, epsilon=epsilon, stash_type=stash_type)
    return y if outputs < 2 else (y, _inverse_rms(x, range(x.axis(axis), x.rank), epsilon))


@contrib_rule("SkipLayerNormalization", part_of=NORM)
def skip_layer_normalization(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    outputs: int,
    epsilon: float = 1e-12,
) -> tuple[Tensor, ...]:
    total = plus(x, bias) + skip
    found = layer_normalization(total, gamma, beta, outputs=outputs, epsilon=epsilon)
    return (*found, total) if isinstance(found, tuple) else (found,)


@contrib_rule("SkipSimplifiedLayerNormalization", part_of=NORM)
def skip_simplified_layer_normalization(
    x: Tensor, skip: Tensor, gamma: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12
) -> tuple[Tensor, ...]:
    total = plus(x, bias) + skip
    inverse = _inverse_rms(total, [-1], epsilon)
    mean = inverse.like(0).broadcast(inverse.shape)
    return rms_normalization(total, gamma, epsilon=epsilon), mean, inverse, total


def sequence_lengths(ids: Tensor, mask: Tensor | None) -> Tensor:
    """Zeros, if there is no mask."""
    lengths = constant(ids.g, 0, I32) if mask is None else mask.equals(1).cast(I32).sum(1)
    return lengths.broadcast(ids.shape[:1])


@contrib_rule("EmbedLayerNormalization")
def embed_layer_normalization(
    input_ids: Tensor,
    segment_ids: Tensor | None,
    word_embedding: Tensor,
    position_embedding: Tensor,
    segment_embedding: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: Literal[0, 1] = 1,  # It says only whether the lengths are used.
) -> tuple[Tensor, ...]:
    """The norm, the length of each sequence, and the sum before the norm."""
    positions = input_ids.positions(1) if position_ids is None else position_ids
    total = word_embedding.take(input_ids) + position_embedding.take(positions)
    require((segment_ids is None) == (segment_embedding is None), "segments need ids and a table")
    if segment_ids is not None and segment_embedding is not None:
        total = total + segment_embedding.take(segment_ids)
    normal = total.apply(ops.LayerNorm(epsilon), gamma, beta)
    return normal, sequence_lengths(input_ids, mask), total
