"""A transformer's attention and rotary positions, spelled so that they fuse into one kernel."""

from __future__ import annotations

import math

from hexir.dialect import ops
from hexir.dialect.op import require
from hexir.dialect.types import I32
from hexir.errors import HexirError
from hexir.frontend.tensorlib.tensor import Tensor, concat, constant, iota, where


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float | None = None,
    causal: bool = True,
    window: int | None = None,
    start: Tensor | None = None,
    softcap: float | None = None,
    bias: Tensor | None = None,
    sinks: Tensor | None = None,
) -> Tensor:
    """softmax(scale * q k') v, for q [..., heads, n, d] and k, v [..., kv_heads, total, d].

    Neighbouring query heads share a key head. The queries are the last n of the `total` positions,
    or those from `start` on, an i32 [...]. One sees no later key if `causal`, and no key that is
    `window` or more places before it. The scale is 1 / sqrt(d) unless given.

    A tanh keeps the logits within `softcap`, and then `bias` [..., heads, n, total] is added. Each
    head has one more logit in `sinks`, with no value.
    """
    require(min(q.rank, k.rank, v.rank) >= 3, f"attention needs heads, but got {q}, {k} and {v}")
    (heads, n, depth), (kv_heads, total, _) = q.shape[-3:], k.shape[-3:]
    require(
        kv_heads != 0 and heads % kv_heads == 0,
        f"{heads} query heads cannot share {kv_heads} key heads equally",
    )
    require(window is None or window > 0, f"the window must be positive, but is {window}")
    if scale is None:
        if not isinstance(depth, int) or not depth:
            raise HexirError(f"needs a scale, or heads of a fixed size, but got {q}")
        scale = depth**-0.5

    def grouped(x: Tensor) -> Tensor:
        if x.rank < 3 or x.shape[-3] == 1:
            return x.unsqueeze(-3) if x.rank > 2 else x
        return x.unflatten(-3, (kv_heads, heads // kv_heads))

    k, v = (x.cast(q.dtype).unsqueeze(-3) for x in (k, v))
    logits = (grouped(q) @ k.T) * scale
    if softcap is not None:
        logits = (logits / softcap).apply(ops.Tanh()) * softcap
    if bias is not None:
        logits = logits + grouped(bias)
    key = iota(q.g, total).cast(I32)
    first = total - n if start is None else start.unsqueeze(-4, -3, -2, -1)
    query = iota(q.g, n).cast(I32).unsqueeze(1) + first
    if causal:
        logits = where(key <= query, logits, -math.inf)
    if window is not None:
        logits = where(key > query - window, logits, -math.inf)
    if sinks is not None:
        logits = concat([logits, grouped(sinks.along(0, 3)).broadcast((*logits.shape[:-1], 1))], -1)
    output = logits.apply(ops.Softmax()).slice(-1, 0, total) @ v
    return output.flatten(output.rank - 4, output.rank - 2)


def rotary(x: Tensor, cos: Tensor, sin: Tensor, *, interleaved: bool = False) -> Tensor:
    """Turns each pair (i, i + d / 2) of x [..., n, d] by an angle; cos and sin are [..., n, d / 2].

    If `interleaved`, the pairs are (2 i, 2 i + 1).
    """
    require(x.shape[-1] % 2 == 0, f"rotary positions need an even last axis, but got {x}")
    # An axis for the two partners, rather than a concatenation, leaves no branch in the kernel.
    half, axis = x.shape[-1] // 2, -1 if interleaved else -2
    pairs = x.unflatten(-1, (half, 2) if interleaved else (2, half))
    signed_sin = sin.unsqueeze(axis) * constant(x.g, [-1, 1], sin.dtype).along(axis, 2)
    return (pairs * cos.unsqueeze(axis) + pairs.flip(axis) * signed_sin).reshape(x.shape)
