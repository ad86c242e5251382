"""The right results, in f32: by PyTorch where it is installed, since it may have the GPU, or NumPy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from conformance.gpu_check.bundle import data, peer
from conformance.gpu_check.bundle.data import Array
from conformance.gpu_check.bundle.workloads import POSITIONS, VOCABULARY, Decoder, Filter

# Abramowitz and Stegun's 7.1.26, which is within 1.5e-7 of erf.
_ERF_SLOPE = 0.3275911
_ERF_TERMS = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0)


class NumPyLayers:
    xp: Any = np

    def __init__(self, kind: str, copy: int = 0) -> None:
        self._kind, self._copy = kind, copy

    def take(self, array: Array) -> Array:
        return array if array.dtype == np.int64 else data.widened(array, np.float32)

    def give(self, x: Array) -> Array:
        return x

    def matrix(self, name: str, results: int, terms: int) -> Any:
        return data.repeated(data.tile(name, self._kind, terms, self._copy), results, terms)

    def matmul(self, a: Array, b: Array) -> Any:
        return a @ b

    def project(self, x: Array, name: str, width: int) -> Any:
        rows = x.reshape(-1, x.shape[-1]) @ self.matrix(name, width, x.shape[-1]).T
        return rows.reshape(*x.shape[:-1], width)

    def dense(self, x: Array, name: str, width: int, gelu: bool = False) -> Any:
        y = self.project(x, name, width) + data.bias(name, width)
        if not gelu:
            return y
        z = np.abs(y) / math.sqrt(2)
        tail = np.polyval(np.array(_ERF_TERMS, y.dtype), 1 / (1 + _ERF_SLOPE * z)) * np.exp(-z * z)
        return y * np.where(y < 0, tail / 2, 1 - tail / 2)

    def heads(self, x: Array, name: str, count: int) -> list[Any]:
        parts = (self.dense(x, name + part, x.shape[-1]) for part in "qkv")
        return [part.reshape(*x.shape[:2], count, -1).swapaxes(1, 2) for part in parts]

    def attention(self, q: Array, k: Array, v: Array, causal: bool = False) -> Any:
        _, heads, length, size = q.shape
        k, v = (x.repeat(heads // x.shape[1], 1) for x in (k, v))
        logits = q @ k.swapaxes(2, 3) / math.sqrt(size)
        if causal:
            logits += np.triu(np.full((length, length), -np.inf, q.dtype), 1)
        return self.softmax(logits) @ v

    def join_heads(self, x: Array) -> Any:
        return x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1)

    def conv(self, x: Array, name: str, form: Filter, residual: Any = None) -> Any:
        seen = _windows(x, form.window, form.stride, 0)
        y = self.dense(seen.reshape(*seen.shape[:3], -1), name, form.outputs)
        y = y if residual is None else y + residual
        return np.maximum(y, 0) if form.relu else y

    def max_pool(self, x: Array) -> Any:
        return _windows(x, 3, 2, -np.inf).max((3, 4))

    def mean_pool(self, x: Array) -> Any:
        return x.mean((1, 2))

    def embed(self, ids: Array, width: int) -> Any:
        places = self.matrix("places", POSITIONS, width)[: ids.shape[1]]
        return self.matrix("words", VOCABULARY, width)[ids] + places

    def norm(self, x: Array, name: str) -> Any:
        normal = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return normal * data.gain(name, x.shape[-1]) + data.bias(name, x.shape[-1])

    def softmax(self, x: Array) -> Any:
        powers = np.exp(x - x.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)


def _windows(x: Array, size: int, stride: int, fill: float) -> Array:
    """[batch, height, width, size, size, channels]"""
    padded = np.pad(x, [(0, 0), *[(size // 2,) * 2] * 2, (0, 0)], constant_values=fill)
    seen = sliding_window_view(padded, (size, size), (1, 2))
    return np.moveaxis(seen[:, ::stride, ::stride], 3, -1)


def _layers(kind: str, copy: int = 0) -> Any:
    return peer.TorchLayers(kind, copy) if peer.torch else NumPyLayers(kind, copy)


def result_of(apply: Any, kind: str, inputs: list[Array], copy: int = 0) -> Any:
    layers = _layers(kind, copy)
    return layers.give(apply(layers, *map(layers.take, inputs)))


def logits_of(model: Decoder, ids: Array, positions: list[int]) -> Any:
    """After the tokens at these positions."""
    layers = _layers("q4")
    half = model.head_size // 2
    angles = np.arange(len(ids))[:, None] * model.rope_base ** -(np.arange(half) / half)
    cos, sin = layers.take(np.cos(angles)), layers.take(np.sin(angles))

    def norm(x: Any, name: str) -> Any:
        gain = layers.take(data.gain(name, model.width))
        return x * gain / ((x * x).mean(-1)[..., None] + model.epsilon) ** 0.5

    def project(x: Any, layer: str, name: str) -> Any:
        return layers.project(x, layer + name, model.matrices[name][0])

    def heads(x: Any) -> Any:
        return x.reshape(1, len(ids), -1, model.head_size).swapaxes(1, 2)

    def turned(x: Any) -> Any:
        a, b = x[..., :half], x[..., half:]
        return layers.xp.concatenate([a * cos - b * sin, b * cos + a * sin], -1)

    embedding = layers.matrix("model.embed_tokens", model.vocabulary, model.width)
    x = embedding[layers.take(ids)][None]
    for layer in (f"model.layers.{number}." for number in range(model.layers)):
        y = norm(x, f"{layer}input_layernorm")
        q, k, v = (heads(project(y, layer, f"self_attn.{part}_proj")) for part in "qkv")
        mixed = layers.join_heads(layers.attention(turned(q), turned(k), v, causal=True))
        x = x + project(mixed, layer, "self_attn.o_proj")
        y = norm(x, f"{layer}post_attention_layernorm")
        gate, up = (project(y, layer, f"mlp.{part}_proj") for part in ("gate", "up"))
        x = x + project(gate / (1 + layers.xp.exp(-gate)) * up, layer, "mlp.down_proj")
    return layers.give(norm(x[0][positions], "model.norm") @ embedding.T)
