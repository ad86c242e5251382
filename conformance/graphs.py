"""The pieces that cases are made of."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Value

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


def _channels(x: Value) -> int:
    size = x.shape[-1]
    assert isinstance(size, int), "the last size must be known"
    return size
