"""The graphs that are timed. bundle/layers.py has their weights, and their twins in PyTorch."""

from __future__ import annotations

from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Value

from conformance import graphs
from conformance.gpu_check.bundle import layers


def two_products(g: Builder, x: Value, w: Value) -> Value:
    hidden = g(ops.Relu(), g(ops.Linear(), x, w))
    with g.source("second"):
        return g(ops.Linear(), hidden, w)


def transformer(g: Builder, x: Value) -> Value:
    batch, length, width = x.type.static_shape
    weights = {name: g.constant(array) for name, array in layers.transformer_weights(width).items()}

    def dense(name: str, value: Value) -> Value:
        return g(ops.Add(), g(ops.Linear(), value, weights[name]), weights[f"{name} bias"])

    def add_and_norm(a: Value, b: Value) -> Value:
        return g(ops.LayerNorm(), g(ops.Add(), a, b), weights["gain"], weights["shift"])

    split = (batch, length, width // layers.HEAD_SIZE, layers.HEAD_SIZE)
    q, k, v = (g.transpose(g.reshape(dense(name, x), split), (0, 2, 1, 3)) for name in "qkv")
    mixed = g.reshape(g.transpose(graphs.attention(g, q, k, v), (0, 2, 1, 3)), x.shape)
    x = add_and_norm(x, dense("out", mixed))
    return add_and_norm(x, dense("down", g(ops.Gelu(), dense("up", x))))


def bottleneck(g: Builder, x: Value) -> Value:
    y, stages = x, layers.bottleneck_weights(x.type.static_shape[-1])
    for number, (filters, bias) in enumerate(stages, 1):
        pads = (len(filters) // 2,) * 2
        conv = ops.Conv(strides=(1, 1), dilations=(1, 1), low=pads, high=pads, channels_last=True)
        y = g(ops.Add(), g(conv, y, g.constant(filters)), g.constant(bias))
        y = g(ops.Relu(), g(ops.Add(), y, x) if number == len(stages) else y)
    return y


# Each with its input's shape, as in MiniLM and in ResNet-50's second stage, and a small one.
LAYERS = {
    "transformer": (transformer, (32, 128, 384), (1, 16, 32)),
    "bottleneck": (bottleneck, (32, 28, 28, 512), (1, 4, 4, 64)),
}
