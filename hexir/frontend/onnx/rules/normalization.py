"""Normalisation."""

from typing import Literal

from onnx import TensorProto

from hexir.dialect import ops
from hexir.dialect.op import require
from hexir.dialect.types import F64
from hexir.frontend.onnx.registry import onnx_rule
from hexir.frontend.onnx.stored import dtype_from_onnx
from hexir.frontend.tensorlib.norms import moments, standardised
from hexir.frontend.tensorlib.tensor import Tensor, where
from hexir.frontend.tensorlib.windows import Window


def _stashed(x: Tensor, stash_type: int) -> Tensor:
    """In at least the precision that the model asks for."""
    return x.cast(F64) if stash_type == TensorProto.DOUBLE else x.widen()


def _channelwise(x: Tensor, parameter: Tensor) -> Tensor:
    """A parameter whose first axis is the channels, shaped to broadcast against the image."""
    trailing = (1,) * max(x.rank - 1 - parameter.rank, 0)
    return parameter.cast(x.dtype).reshape(parameter.shape + trailing)


@onnx_rule("BatchNormalization")
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: Literal[0, 1] = 1,  # The parameters' shape says the same.
    training_mode: int = 0,
) -> Tensor | tuple[Tensor, ...]:
    def normalised(mean: Tensor, variance: Tensor) -> Tensor:
        factor = scale.cast(x.dtype) / (variance.cast(x.dtype) + epsilon).apply(ops.Sqrt())
        offset = bias.cast(x.dtype) - mean.cast(x.dtype) * factor
        return x * _channelwise(x, factor) + _channelwise(x, offset)

    if not training_mode:
        return normalised(mean, variance)
    current = [moment.flatten() for moment in moments(x, 0, *range(2, x.rank))]
    pairs = zip((mean, variance), current, strict=True)
    running = (old * momentum + new.cast(old.dtype) * (1 - momentum) for old, new in pairs)
    return normalised(*current), *running


@onnx_rule("LayerNormalization", part_of="hexir.layer_norm")
def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    outputs: int,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor | tuple[Tensor, ...]:
    axis = x.axis(axis)
    row = x.shape[axis:]
    wide = x.cast(F64) if stash_type == TensorProto.DOUBLE else x
    scale, bias = scale.cast(wide.dtype), wide.like(0) if bias is None else bias.cast(wide.dtype)
    if {scale.shape, bias.shape} <= {row, ()}:
        affine = (p.flatten() if p.rank else p for p in (scale, bias))
        result = wide.flatten(axis).apply(ops.LayerNorm(epsilon), *affine).reshape(x.shape)
    else:
        result = standardised(wide, axis, epsilon) * scale + bias
    if outputs < 2:
        return result.cast(x.dtype)
    mean, variance = moments(wide.widen(), *range(axis, x.rank))
    statistics = mean, 1 / (variance + epsilon).apply(ops.Sqrt())
    return result.cast(x.dtype), *(s.cast(dtype_from_onnx(stash_type)) for s in statistics)


@onnx_rule("RMSNormalization")
def rms_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    wide = _stashed(x, stash_type)
    power = (wide * wide).mean(*range(x.axis(axis), x.rank), keepdims=True)
    return (wide / (power + epsilon).apply(ops.Sqrt())).cast(x.dtype).cast(scale.dtype) * scale


@onnx_rule("InstanceNormalization")
def instance_normalization(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5
) -> Tensor:
    return standardised(x, 2, epsilon) * _channelwise(x, scale) + _channelwise(x, bias)


def _in_groups(x: Tensor, groups: int) -> Tensor:
    return x.unflatten(1, (groups, x.shape[1] // groups))


@onnx_rule("GroupNormalization")
def group_normalization_scaled_by_group(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5
) -> Tensor:
    grouped = _in_groups(x, num_groups)
    return instance_normalization(grouped, scale, bias, epsilon=epsilon).reshape(x.shape)


@onnx_rule("GroupNormalization", since=21)
def group_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    grouped = standardised(_in_groups(_stashed(x, stash_type), num_groups), 2, epsilon)
    return grouped.reshape(x.shape).cast(x.dtype) * _channelwise(x, scale) + _channelwise(x, bias)


@onnx_rule("MeanVarianceNormalization")
def mean_variance_normalization(
    x: Tensor, *, axes: tuple[int, ...] = (0, 2, 3), epsilon: float = 1e-9
) -> Tensor:
    mean, variance = moments(x, *(axes or range(x.rank)))
    return (x - mean) / (variance.apply(ops.Sqrt()) + epsilon)


@onnx_rule("LpNormalization")
def lp_normalization(x: Tensor, *, axis: int = -1, p: Literal[1, 2] = 2) -> Tensor:
    powers = (abs(x) if p == 1 else x * x).sum(axis, keepdims=True)
    return where(powers.equals(0), 0, x / (powers if p == 1 else powers.apply(ops.Sqrt())))


@onnx_rule("LRN")
def local_response_normalization(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    require(x.rank >= 2, f"needs a batch and channels, got {x}")
    # The channels are pooled as if they were the rows of an image.
    window = Window((size, 1), (1, 1), (1, 1), ((size - 1) // 2, 0), (size // 2, 0))
    squares = window.pool((x * x).flatten(2).unsqueeze(1), "sum").reshape(x.shape)
    return x / (bias + alpha / size * squares) ** beta
