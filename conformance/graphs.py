"""The pieces that cases are made of."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Value
from hexir.dialect.ops.quantised import BLOCK
from hexir.dialect.packing import Packer
from hexir.dialect.types import F16

from conformance.framework import random

Layer: TypeAlias = Callable[[Builder, Value], Value]


def linear(g: Builder, a: Value, b: Value) -> Value:
    return g(ops.Linear(), a, b)


def flipped(g: Builder, x: Value) -> Value:
    return g.transpose(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2))


def dense(columns: int) -> Layer:
    """A layer with constant weights, a bias and an activation."""

    def layer(g: Builder, x: Value) -> Value:
        weights, bias = random((_channels(x), columns), x.dtype), random((columns,), x.dtype)
        return g(ops.Relu(), g(ops.Add(), linear(g, x, g.constant(weights)), g.constant(bias)))

    return layer


def quantised(columns: int, bits: int, *, may_round: bool = False) -> Layer:
    """A product with weights of a few bits. With `may_round`, it may round its input to bytes."""

    def layer(g: Builder, x: Value) -> Value:
        packer = Packer(g, _channels(x), columns)
        codes = np.random.default_rng(bits).integers(0, 1 << bits, (columns, packer.k), np.uint8)
        scales, offsets = (random((columns, packer.padded // BLOCK), F16, seed) for seed in (0, 1))
        weights = packer.matrix(
            packer.codes(bits, lambda: codes, lambda rows, _: rows),
            1 << bits - 1,
            packer.factors(F16, lambda: scales),
            packer.factors(F16, lambda: offsets) if bits % 2 else None,
            int8_products=may_round,
        )
        return g(ops.Linear(half="f16" if x.dtype == F16 else ""), x, weights)

    return layer


def conv(
    outputs: int, window: int = 3, stride: int = 1, pad: int = 1, dilation: int = 1, groups: int = 1
) -> Layer:
    def layer(g: Builder, x: Value) -> Value:
        op = ops.Conv(
            strides=(stride,) * 2,
            dilations=(dilation,) * 2,
            low=(pad,) * 2,
            high=(pad,) * 2,
            groups=groups,
            channels_last=True,
        )
        shape = (window, window, _channels(x) // groups, outputs)
        return g(op, x, g.constant(random(shape, x.dtype)))

    return layer


def attention(
    g: Builder, q: Value, k: Value, v: Value, keep: Value | None = None, nan_to_zero: bool = False
) -> Value:
    logits = g(ops.Mul(), linear(g, q, flipped(g, k)), _channels(q) ** -0.5)
    if keep is not None:
        logits = g(ops.Select(), keep, logits, g.scalar(-np.inf, q.dtype))
    return linear(g, g(ops.Softmax(nan_to_zero), logits), v)


def causal_attention(g: Builder, q: Value, k: Value, v: Value, window: int = 1 << 20) -> Value:
    """The queries are the last of the positions. Keys and values may be stored in fewer bits."""
    query, key = (g(ops.Iota(x.shape[-2])) for x in (q, k))
    last = g(
        ops.Add(), g.reshape(query, (q.shape[-2], 1)), g.known(np.array(k.shape[-2] - q.shape[-2]))
    )
    back = g(ops.Sub(), last, key)
    keep = g(ops.And(), g(ops.Less(), g.scalar(-1, back.dtype), back), g(ops.Less(), back, window))
    return attention(g, q, g.cast(k, q.dtype), g.cast(v, q.dtype), keep)


def _channels(x: Value) -> int:
    size = x.shape[-1]
    assert isinstance(size, int), "the last size must be known"
    return size
