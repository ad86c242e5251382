"""A transformer's attention and rotary positions, spelled so that they fuse into one kernel."""

from __future__ import annotations

import math

from hexir.dialect import ops
from hexir.dialect.op import require
from hexir.dialect.types import I32
from hexir.frontend.tensorlib.tensor import Tensor, constant, iota, where


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float | None = None,
    causal: bool = True,
    window: int | None = None,
) -> Tensor:
    """softmax(scale * q k') v, for q [..., heads, n, d] and k, v [..., kv_heads, total, d].

    Neighbouring query heads share a key head. The queries are the last n of the `total` positions.
    One sees no later key if `causal`, and no key that is `window` or more places before it.
    The scale is 1 / sqrt(d) unless given.
    """
    require(min(q.rank, k.rank, v.rank) >= 3, f"attention needs heads, but got {q}, {k} and {v}")
    (heads, n, depth), (kv_heads, total, _) = q.shape[-3:], k.shape[-3:]
    require(
        kv_heads != 0 and heads % kv_heads == 0,
        f"{heads} query heads cannot share {kv_heads} key heads equally",
    )
    require(window is None or window > 0, f"the window must be positive, but is {window}")
    if scale is None:
        assert isinstance(depth, int)
        scale = depth**-0.5

    k, v = (x.cast(q.dtype).unsqueeze(-3) for x in (k, v))
    logits = (q.unflatten(-3, (kv_heads, heads // kv_heads)) @ k.T) * scale
    key = iota(q.g, total).cast(I32)
    query = (iota(q.g, n).cast(I32) + (total - n)).unsqueeze(1)
    if causal:
        logits = where(key <= query, logits, -math.inf)
    if window is not None:
        logits = where(key > query - window, logits, -math.inf)
    output = logits.apply(ops.Softmax()) @ v
    return output.flatten(output.rank - 4, output.rank - 2)


def rotary(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turns each pair (i, i + d / 2) of x [..., n, d] by an angle; cos and sin are [n, d / 2]."""
    require(x.shape[-1] % 2 == 0, f"rotary positions need an even last axis, but got {x}")
    # An axis for the two halves, rather than a concatenation, leaves no branch in the kernel.
    halves = x.unflatten(-1, (2, x.shape[-1] // 2))
    signed_sin = sin.unsqueeze(-2) * constant(x.g, [[-1], [1]], sin.dtype)
    return (halves * cos.unsqueeze(-2) + halves.flip(-2) * signed_sin).reshape(x.shape)
