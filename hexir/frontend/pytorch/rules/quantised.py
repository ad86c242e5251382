"""The operators that PyTorch's quantisation of exported programs leaves in a graph."""

from __future__ import annotations

from typing import Any

from hexir.dialect import ops
from hexir.dialect.types import F32
from hexir.frontend.pytorch.registry import lift, rule
from hexir.frontend.tensorlib.tensor import Tensor, TensorLike, clip, elementwise


@rule("quantized_decomposed.quantize_per_tensor")
def quantise(
    x: Tensor, scale: TensorLike, zero: TensorLike, low: TensorLike, high: TensorLike, _: object
) -> Tensor:
    scale, zero, low, high = (lift(x.g, each, F32) for each in (scale, zero, low, high))
    return clip((x.cast(F32) * (1 / scale)).apply(ops.Round()) + zero, low, high)


@rule("quantized_decomposed.dequantize_per_tensor")
def dequantise(x: Tensor, scale: TensorLike, zero: TensorLike, *_: object, **__: object) -> Tensor:
    return elementwise(ops.DequantizeLinear(), x, lift(x.g, zero, x.dtype), lift(x.g, scale, F32))


@rule("quantized_decomposed.quantize_per_channel")
def quantise_channels(x: Tensor, scales: Tensor, zeros: Tensor, axis: int, *rest: Any) -> Tensor:
    return quantise(x, scales.along(axis, x.rank), zeros.along(axis, x.rank), *rest)


@rule("quantized_decomposed.dequantize_per_channel")
def dequantise_channels(
    x: Tensor, scales: Tensor, zeros: Tensor | None, axis: int, *_: object, **__: object
) -> Tensor:
    return dequantise(
        x, scales.along(axis, x.rank), 0 if zeros is None else zeros.along(axis, x.rank)
    )
