"""The operators that stay whole: products, convolutions, norms and attention."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from hexir.dialect import ops
from hexir.dialect.dims import Dim
from hexir.dialect.op import require
from hexir.dialect.types import BF16, BOOL, F16, I32, TensorType
from hexir.frontend.pytorch.registry import Lazy, aten, lift, ranked, rule
from hexir.frontend.pytorch.rules.pointwise import scaled
from hexir.frontend.pytorch.rules.shapes import Reshaped
from hexir.frontend.tensorlib.attention import attention
from hexir.frontend.tensorlib.norms import moments, standardised
from hexir.frontend.tensorlib.tensor import Tensor, TensorLike, where
from hexir.frontend.tensorlib.windows import (
    Half,
    Window,
    conv_transpose,
    with_bias,
)

Ints = Sequence[int]
LINEAR = ops.Linear.name


def _half(x: Tensor) -> Half:
    """With this, a product of 16-bit floats gives f32, so that adding a bias rounds only once."""
    return "f16" if x.dtype == F16 else "bf16" if x.dtype == BF16 else ""


@rule(aten.mm.default, aten._int_mm, part_of=LINEAR)
def product(a: Tensor, b: Tensor) -> Tensor:
    return a.apply(ops.Linear(half=_half(a)), b.resized(-2, a.shape[-1]))


@rule(aten.bmm.default, part_of=LINEAR)
def batched_product(a: Tensor, b: Tensor) -> Tensor:
    """With the batch's own axes where it can be, since a reshape would split attention."""
    if isinstance(a, Reshaped) and isinstance(b, Reshaped):
        x, y = a.source, b.source
        keeps_matrices = (x.shape[-2:], y.shape[-2:]) == (a.shape[1:], b.shape[1:])
        if keeps_matrices and x.shape[:-2] == y.shape[:-2]:
            return product(x, y)
    return product(a, b.resized(0, a.shape[0]))


@rule(aten._grouped_mm, part_of=LINEAR)
def grouped_product(a: Tensor, b: Tensor, offsets: Tensor | None = None) -> Tensor:
    require(offsets is None, "groups of different sizes are not supported")
    return product(a, b)


@rule(aten.addmm.default, part_of=LINEAR)
def add_product(
    bias: Tensor, a: Tensor, b: Tensor, *, beta: TensorLike = 1, alpha: TensorLike = 1
) -> Tensor:
    result = scaled(product(a, b), alpha)
    return result if beta == 0 else result + scaled(bias.cast(result.dtype), beta)


@rule(aten.addbmm, part_of=LINEAR)
def add_products(bias: Tensor, a: Tensor, b: Tensor, **factors: TensorLike) -> Tensor:
    return add_product(bias, a.moveaxis(0, 1).flatten(1), b.flatten(0, 2), **factors)


@rule(aten._trilinear, part_of=LINEAR)
def trilinear(a: Tensor, b: Tensor, c: Tensor, *axes: Any) -> Tensor:
    x, y, z = (each.widen().unsqueeze(*new) for each, new in zip((a, b, c), axes, strict=False))
    return (x * y * z).sum(*axes[3])


def window_of(rank: int, taps: Sequence[Dim], strides: Ints, pads: Ints, gaps: Ints) -> Window:
    """One number may stand for every axis. With no strides, windows lie side by side."""
    given: list[Any] = [taps, strides or taps, gaps, pads, pads]
    listed = ([x] if isinstance(x, int) else x for x in given)
    return Window(*(tuple(x) * (rank // len(x)) for x in listed))


@rule(aten.convolution, part_of=ops.Conv.name)
def convolution(
    x: Tensor,
    filter: Tensor,
    bias: Tensor | None,
    strides: Ints,
    pads: Ints,
    gaps: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
    *,
    out: TensorType,
) -> Tensor:
    window = window_of(x.rank - 2, filter.shape[2:], strides, pads, gaps)
    if transposed:
        result = conv_transpose(x.widen(), filter.widen(), window, groups, out.shape[2:])
    else:
        result = window.conv(x, filter, groups, _half(x))
    return with_bias(result, None if bias is None else bias.cast(result.dtype))


def _affine(x: Tensor, scale: Tensor | None, bias: Tensor | None) -> Tensor:
    """With a scale and a bias for each channel."""
    x = x if scale is None else x * scale.cast(x.dtype).along(1, x.rank)
    return with_bias(x, None if bias is None else bias.cast(x.dtype))


def _statistics(x: Tensor, first_axis: int, epsilon: float) -> tuple[Lazy, Lazy]:
    def moment(which: int) -> Tensor:
        return moments(x, *range(first_axis, x.rank))[which]

    return lambda: moment(0), lambda: 1 / (moment(1) + epsilon).apply(ops.Sqrt())


@rule(aten._native_batch_norm_legit_no_training)
def batch_norm(
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    momentum: float,
    epsilon: float,
) -> tuple[Tensor, ...]:
    """As one factor and one offset, which a convolution before it absorbs. It saves no statistics."""
    x = x.widen()
    spread = (variance.cast(x.dtype) + epsilon).apply(ops.Sqrt())
    factor = lift(x.g, 1 if scale is None else scale, x.dtype) / spread
    offset = lift(x.g, 0 if bias is None else bias, x.dtype) - mean.cast(x.dtype) * factor
    return _affine(x, factor, offset), *[x.like(0).broadcast((0,))] * 2


@rule(aten.native_layer_norm, part_of=ops.LayerNorm.name)
def layer_norm(
    x: Tensor, row: Sequence[Dim], scale: Tensor | None, bias: Tensor | None, epsilon: float
) -> tuple[Tensor, Lazy, Lazy]:
    x, axis = x.widen(), x.rank - len(row)
    rows = x.flatten(axis)
    affine = (
        x.like(default) if given is None else given.cast(x.dtype).reshape(rows.shape[-1:])
        for given, default in ((scale, 1), (bias, 0))
    )
    return rows.apply(ops.LayerNorm(epsilon), *affine), *_statistics(x, axis, epsilon)


@rule(aten.native_group_norm)
def group_norm(
    x: Tensor, scale: Tensor | None, bias: Tensor | None, *sizes: Any
) -> tuple[Tensor, Lazy, Lazy]:
    *_, groups, epsilon = sizes
    grouped = x.widen().unflatten(1, (groups, x.shape[1] // groups))
    normal = standardised(grouped, 2, epsilon).reshape(x.shape)
    return _affine(normal, scale, bias), *_statistics(grouped, 2, epsilon)


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout: float,
    causal: bool,
    scale: float | None,
) -> Tensor:
    """A query that may see no key gives zeros. A causal mask starts from the top left."""
    require(dropout == 0, "it has dropout; is the model in eval() mode?")
    q, k, v = (ranked(x.widen(), 3) for x in (q, k, v))
    if mask is not None:
        mask = where(mask, q.like(0), -math.inf) if mask.dtype == BOOL else mask.cast(q.dtype)
        mask = ranked(mask, 2)
    start = lift(q.g, 0, I32)
    result = attention(q, k, v, scale=scale, causal=causal, start=start, bias=mask)
    if mask is None:
        return result
    if causal:
        mask = where(q.positions(-2) >= k.positions(-2).T, mask, -math.inf)
    return where(mask.max(-1, keepdims=True).equals(-math.inf), 0, result)


@rule(aten._scaled_dot_product_flash_attention_for_cpu, aten._scaled_dot_product_flash_attention)
def flash_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout: float = 0,
    causal: bool = False,
    *_: object,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> tuple[Tensor]:
    return (attend(q, k, v, attn_mask, dropout, causal, scale),)


@rule(aten._scaled_dot_product_efficient_attention, aten._scaled_dot_product_cudnn_attention)
def cuda_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    keeps_sums: bool,
    dropout: float = 0,
    causal: bool = False,
    *_: object,
    scale: float | None = None,
) -> tuple[Tensor]:
    return (attend(q, k, v, mask, dropout, causal, scale),)
