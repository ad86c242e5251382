"""PyTorch's fused transformer ops, for which it has no decompositions, in terms of plain ones.

`torch.nn` uses them in place of its layers when no gradients are needed.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_KEY_PADDING_MASK = 1


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor]:
    q, k, v = (
        functional.linear(*parts).unflatten(-1, (heads, -1)).transpose(1, 2)
        for parts in zip((query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3), strict=True)
    )
    scores = q @ k.mT * (width // heads) ** -0.5
    if mask is not None:
        hidden = mask[:, None, None] if mask_type == _KEY_PADDING_MASK else mask
        scores = scores.masked_fill(hidden != 0, -torch.inf)
    shares = scores.softmax(-1)
    result = functional.linear((shares @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return result, query.new_empty(0)
    return result, shares.mean(1) if average_attn_weights else shares


def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any, **masking: Any) -> Tensor:
    projections, (use_gelu, norm_first, epsilon) = rest[:4], rest[4:7]
    first_norm, second_norm, up, down = (rest[i : i + 2] for i in range(7, 15, 2))
    masking.update(zip(("mask", "mask_type"), rest[15:], strict=False))
    activation = functional.gelu if use_gelu else functional.relu

    def attend(x: Tensor) -> Tensor:
        return _attention(x, x, x, width, heads, *projections, **masking)[0]

    def feed_forward(x: Tensor) -> Tensor:
        return functional.linear(activation(functional.linear(x, *up)), *down)

    for block, norm in ((attend, first_norm), (feed_forward, second_norm)):
        if norm_first:
            x = x + block(functional.layer_norm(x, (width,), *norm, epsilon))
        else:
            x = functional.layer_norm(x + block(x), (width,), *norm, epsilon)
    return x


DECOMPOSITIONS = {
    torch.ops.aten._native_multi_head_attention.default: _attention,
    torch.ops.aten._transformer_encoder_layer_fwd.default: _encoder_layer,
}
