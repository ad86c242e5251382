"""Attention with its heads, masks and caches, and rotary positions."""

import math
from typing import Literal

from hexir.dialect import dims, ops
from hexir.dialect.dims import Dim
from hexir.dialect.op import require
from hexir.dialect.types import I32, I64
from hexir.errors import HexirError
from hexir.frontend.onnx.arguments import Single
from hexir.frontend.onnx.registry import Unsupported, contrib_rule
from hexir.frontend.onnx.rules.microsoft.fused import plus
from hexir.frontend.onnx.rules.microsoft.integers import matmul_integer_to_float
from hexir.frontend.tensorlib.attention import attention, rotary
from hexir.frontend.tensorlib.indexing import take_along_axis
from hexir.frontend.tensorlib.tensor import Tensor, clip, concat, iota, stack, where

Flag = Literal[0, 1]
Tensors = tuple[Tensor, ...]

# What is added to a hidden score, unless the node says otherwise.
_HIDDEN = -10000.0

_NOT_APPENDED = (
    "seqlens_k puts the new keys elsewhere than after the {} places of the cache; for a cache with "
    "unused places, fix its length with -dim"
)


def _heads(x: Tensor, count: Dim) -> Tensor:
    """[batch, n, hidden] as [batch, heads, n, head]."""
    fits = x.rank == 3 and dims.at_most(1, count) and not dims.at_most(1, x.shape[2] % count)
    require(fits, f"cannot split {x} into {count} heads")
    return x.unflatten(2, (count, x.shape[2] // count)).transpose(0, 2, 1, 3)


def _merged(x: Tensor) -> Tensor:
    return x.transpose(0, 2, 1, 3).flatten(2)


def _parts(x: Tensor, sizes: list[Dim]) -> list[Tensor]:
    """The queries, keys and values that lie side by side on the last axis."""
    x = x.resized(-1, sum(sizes))
    return [x.slice(-1, sum(sizes[:i]), size) for i, size in enumerate(sizes)]


def _after(past: Tensor | None, new: Tensor) -> Tensor:
    return new if past is None else concat([past, new], 2)


def _visible(mask: Tensor, batch: Dim, total: Dim) -> Tensor:
    """A vector has each sequence's end, and then perhaps its start. Elsewhere, 0 hides a key."""
    require(1 <= mask.rank <= 3, f"a mask such as {mask} is not supported")
    if mask.rank > 1:
        return (mask > 0).unsqueeze(*range(1, 5 - mask.rank))
    key, spare = iota(mask.g, total).cast(mask.dtype), mask.shape[0] - batch
    if spare == 0:
        return key < mask.along(0, 4)
    misfit = dims.minimum(*(dims.maximum(n, -n) for n in (spare, spare - batch)))
    mask.g.require(-misfit, "the mask {} needs one or two numbers for each of {}", mask.type, batch)
    end, start = mask.pad([0], [batch - spare]).split(0, 2)
    return (key < end.along(0, 4)) & (key >= start.along(0, 4))


def _masked_attention(
    heads: list[Tensor],
    past: list[Tensor | None],
    mask: Tensor | None,
    bias: Tensor | None,
    *,
    scale: float,
    hidden: float,
    causal: int,
) -> Tensors:
    """The output, and all the keys and values."""
    q, k, v = heads
    keys, values = map(_after, past, (k, v))
    total = keys.shape[2]
    if mask is not None:
        bias = plus(where(_visible(mask, q.shape[0], total), q.like(0), q.like(hidden)), bias)
    if causal:
        more = k.shape[2] - q.shape[2]
        misfit = dims.minimum(dims.maximum(more, -more), q.shape[2] - 1)
        q.g.require(
            -misfit, "unidirectional needs as many new keys {} as queries {}", k.type, q.type
        )
    output = attention(q, keys, values, scale=scale or None, causal=bool(causal), bias=bias)
    return _merged(output), keys, values


def _self_attention(
    projected: Tensor,
    mask: Tensor | None,
    past: Tensor | None,
    bias: Tensor | None,
    num_heads: int,
    sizes: tuple[int, ...],
    scale: float,
    hidden: float,
    causal: int,
) -> Tensors:
    """The keys and the values of its cache are stacked."""
    parts = _parts(projected, [*sizes] or [projected.shape[-1] // 3] * 3)
    heads = [_heads(x, num_heads) for x in parts]
    cache = [None if past is None else past.at(0, i) for i in range(2)]
    output, k, v = _masked_attention(
        heads, cache, mask, bias, scale=scale, hidden=hidden, causal=causal
    )
    return (output, stack([k, v], 0)) if k.shape == v.shape else (output,)


@contrib_rule("Attention")
def projected_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask_index: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_sequence_length: Unsupported = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: tuple[int, ...] = (),
    scale: float = 0.0,
    mask_filter_value: float = _HIDDEN,
    unidirectional: Flag = 0,
    do_rotary: Literal[0] = 0,
    rotary_embedding_dim: int = 0,  # It concerns only do_rotary.
    past_present_share_buffer: Literal[0] = 0,
) -> Tensors:
    options = num_heads, qkv_hidden_sizes, scale, mask_filter_value, unidirectional
    return _self_attention(plus(x @ weights, bias), mask_index, past, attention_bias, *options)


@contrib_rule("QAttention")
def quantized_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Single,
    weight_scale: Tensor,
    mask_index: Tensor | None = None,
    x_zero: Single | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    mask_filter_value: float = _HIDDEN,
    unidirectional: Flag = 0,
    do_rotary: Literal[0] = 0,
    past_present_share_buffer: Literal[0] = 0,
) -> Tensors:
    qkv = matmul_integer_to_float(x, weights, x_scale, weight_scale, x_zero, weight_zero, bias)
    options = num_heads, (), scale, mask_filter_value, unidirectional
    return _self_attention(qkv, mask_index, past, None, *options)


@contrib_rule("MultiHeadAttention")
def multi_head_attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    key_padding_mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_sequence_length: Unsupported = None,
    cache_indirection: Unsupported = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    mask_filter_value: float = _HIDDEN,
    unidirectional: Flag = 0,
) -> Tensors:
    """An input of rank 5 packs two or three, and one of rank 4 has its heads and bias already."""
    given: list[Tensor] = []
    for x in (query, key, value):
        if x is not None and x.rank == 5 and isinstance(count := x.shape[3], int) and count <= 3:
            given += [x.at(3, i).flatten(2) for i in range(count)]
        elif x is not None:
            given.append(x)
    require(len(given) == 3, "needs queries, keys and values")
    if bias is not None:
        biases = _parts(bias, [x.shape[-1] * (num_heads if x.rank == 4 else 1) for x in given])
        given = [x if x.rank == 4 else x + b for x, b in zip(given, biases, strict=True)]
    return _masked_attention(
        [x if x.rank == 4 else _heads(x, num_heads) for x in given],
        [past_key, past_value],
        key_padding_mask,
        attention_bias,
        scale=scale,
        hidden=mask_filter_value,
        causal=unidirectional,
    )


def _rotated(x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor, interleaved: int) -> Tensor:
    """`x` has heads, and `positions` is [batch, n]. What the tables do not reach stays as it is."""
    width = 2 * cos.shape[-1]
    cos, sin = (table.take(positions).unsqueeze(-3) for table in (cos, sin))
    turned = rotary(x.slice(-1, 0, width), cos, sin, interleaved=bool(interleaved))
    return concat([turned, x.slice(-1, width, x.shape[-1] - width)], -1)


@contrib_rule("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    position_ids: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    *,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    interleaved: Flag = 0,
    scale: float = 1.0,
    is_packed_batching: Literal[0] = 0,
) -> Tensor:
    require(scale == 1, "a scale other than 1 is not supported")
    width = 2 * cos_cache.shape[-1]
    require(rotary_embedding_dim in (0, width), f"rotary_embedding_dim does not fit {cos_cache}")
    count = num_heads if rotary_embedding_dim else x.shape[-1] // width
    heads = x if x.rank == 4 else _heads(x, count)
    if position_ids.rank < 2:
        position_ids = position_ids.reshape(()).cast(I64) + iota(x.g, heads.shape[2])
    turned = _rotated(heads, position_ids, cos_cache, sin_cache, interleaved)
    return turned if x.rank == 4 else _merged(turned)


def _written(past: Tensor, new: Tensor, start: Tensor, length: Dim) -> Tensor:
    """A cache of `length` places: the past up to each row's `start`, then `new`, then zeros."""
    past = past.pad([0, 0], [length - past.shape[2], 0])
    offset = past.positions(2) - start.along(0, 4)
    placed = take_along_axis(new, clip(offset, 0, new.shape[2] - 1).broadcast(past.shape), 2)
    return where(offset < 0, past, where(offset < new.shape[2], placed, 0))


@contrib_rule("GroupQueryAttention")
def group_query_attention(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    seqlens_k: Tensor,
    total_sequence_length: Single,
    cos_cache: Tensor | None = None,
    sin_cache: Tensor | None = None,
    position_ids: Tensor | None = None,
    attention_bias: Tensor | None = None,
    head_sink: Tensor | None = None,
    k_scale: Unsupported = None,
    v_scale: Unsupported = None,
    q_norm_weight: Tensor | None = None,
    k_norm_weight: Tensor | None = None,
    query_seqlens: Unsupported = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    causal: Flag = 1,
    local_window_size: int = -1,
    smooth_softmax: Literal[-1, 0, 1] = -1,
    do_rotary: Flag = 0,
    rotary_interleaved: Flag = 0,
    qk_norm_epsilon: float = 1e-6,
    q_norm_epsilon: float | None = None,
    k_norm_epsilon: float | None = None,
    qk_output: Literal[0] = 0,
    sliding_window_cache: Literal[0] = 0,
    kv_cache_bit_width: Literal[0] = 0,
    k_quant_type: Literal["NONE"] = "NONE",
    v_quant_type: Literal["NONE"] = "NONE",
) -> Tensors:
    """A cache whose length varies must be full, and grows by a concatenation, which `-state` does in
    place. One of a fixed length is a buffer, of which `seqlens_k` says how much each row uses."""
    g, counts = query.g, (num_heads, kv_num_heads, kv_num_heads)
    require((key is None) == (value is None), "needs both keys and values, or neither")
    require((past_key is None) == (past_value is None), "needs both caches, or neither")
    if key is None or value is None:
        query, key, value = _parts(query, [query.shape[-1] // sum(counts) * n for n in counts])
    q, k, v = map(_heads, (query, key, value), counts)
    q = _head_norm(q, q_norm_weight, q_norm_epsilon or qk_norm_epsilon)
    k = _head_norm(k, k_norm_weight, k_norm_epsilon or qk_norm_epsilon)

    n, held = q.shape[2], 0 if past_key is None else past_key.shape[2]
    k, v = k.resized(2, n), v.resized(2, n)
    lengths = seqlens_k.flatten().resized(0, q.shape[0]).cast(I64) + 1
    is_buffer = isinstance(held, int) and held > 0
    is_prompt = total_sequence_length.equals(n)
    if is_buffer:
        start = where(is_prompt, 0, lengths - n)
    else:
        start = lengths.like(held).reshape((1,))
        if held != 0:
            astray = (~lengths.equals(held + n)).cast(I64).sum(0).as_size()
            g.require(-dims.minimum(astray, held), _NOT_APPENDED, held)

    if do_rotary:
        if cos_cache is None or sin_cache is None:
            raise HexirError("do_rotary needs cos_cache and sin_cache")
        positions = start.unsqueeze(-1) + iota(g, n)
        if position_ids is not None:  # Of a prompt's, only the first counts.
            positions = where(is_prompt, position_ids.flatten().at(0, 0) + iota(g, n), position_ids)
        q, k = (_rotated(x, positions, cos_cache, sin_cache, rotary_interleaved) for x in (q, k))

    if is_buffer and past_key is not None and past_value is not None:
        length = dims.maximum(held, total_sequence_length.as_size())
        k, v = _written(past_key, k, start, length), _written(past_value, v, start, length)
    else:
        k, v = _after(past_key, k), _after(past_value, v)

    bias = attention_bias
    if bias is not None:
        bias = bias.pad([0], [k.shape[2] - bias.shape[-1]])
    if not causal:
        is_used = iota(g, k.shape[2]) < lengths.along(0, 4)
        bias = plus(where(is_used, q.like(0), q.like(-math.inf)), bias)
    if head_sink is None and smooth_softmax == 1:
        head_sink = q.like(0).broadcast((num_heads,))
    output = attention(
        q,
        k,
        v,
        scale=scale or None,
        causal=bool(causal),
        window=None if local_window_size < 0 else local_window_size,
        start=start.cast(I32) if is_buffer else None,
        softcap=softcap or None,
        bias=bias,
        sinks=head_sink,
    )
    return _merged(output), k, v


def _head_norm(x: Tensor, weight: Tensor | None, epsilon: float) -> Tensor:
    return x if weight is None else x.apply(ops.LayerNorm(epsilon, rms=True), weight, x.like(0))
