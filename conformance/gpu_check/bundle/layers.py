"""The weights of the layers that are timed, and those layers in PyTorch."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

HEAD_SIZE = 32

Array = np.ndarray[Any, Any]


def random(seed: int, *shape: int) -> Array:
    """The same on every machine, since NumPy never changes a RandomState."""
    return np.random.RandomState(seed).standard_normal(shape).astype(np.float32)


def _weights(seed: int, *shape: int) -> Array:
    return random(seed, *shape) / np.float32(math.sqrt(math.prod(shape[:-1])))


def transformer_weights(width: int) -> dict[str, Array]:
    shapes = dict.fromkeys(("q", "k", "v", "out"), (width, width))
    shapes.update(up=(width, 4 * width), down=(4 * width, width))
    weights = {"gain": random(0, width), "shift": random(1, width)}
    for seed, (name, shape) in enumerate(shapes.items()):
        weights[name], weights[f"{name} bias"] = _weights(seed, *shape), random(seed, shape[1]) / 8
    return weights


def bottleneck_weights(channels: int) -> list[tuple[Array, Array]]:
    """Filters of [height, width, in, out], and their biases."""
    inner = channels // 4
    shapes = [(1, 1, channels, inner), (3, 3, inner, inner), (1, 1, inner, channels)]
    return [(_weights(n, *shape), random(n, shape[-1]) / 8) for n, shape in enumerate(shapes)]


def transformer(x: Any) -> Callable[[], Any]:
    import torch
    from torch.nn import functional

    batch, length, width = x.shape
    weights = {k: torch.from_numpy(v.T.copy()).to(x) for k, v in transformer_weights(width).items()}

    def dense(name: str, value: Any) -> Any:
        return functional.linear(value, weights[name], weights[f"{name} bias"])

    def norm(value: Any) -> Any:
        return functional.layer_norm(value, (width,), weights["gain"], weights["shift"])

    def run() -> Any:
        heads = [
            dense(name, x).view(batch, length, -1, HEAD_SIZE).transpose(1, 2) for name in "qkv"
        ]
        mixed = functional.scaled_dot_product_attention(*heads).transpose(1, 2).reshape(x.shape)
        y = norm(x + dense("out", mixed))
        return norm(y + dense("down", functional.gelu(dense("up", y))))

    return run


def bottleneck(x: Any) -> Callable[[], Any]:
    import torch
    from torch.nn import functional

    def filter_of(array: Array) -> Any:
        filters = torch.from_numpy(array).to(x).permute(3, 2, 0, 1)
        return filters.contiguous(memory_format=torch.channels_last)

    stages = [(filter_of(w), torch.from_numpy(b).to(x)) for w, b in bottleneck_weights(x.shape[-1])]

    def run() -> Any:
        y = image = x.permute(0, 3, 1, 2)
        for number, (filters, bias) in enumerate(stages, 1):
            y = functional.conv2d(y, filters, bias, padding=filters.shape[-1] // 2)
            y = (y.add_(image) if number == len(stages) else y).relu_()
        return y.permute(0, 2, 3, 1)

    return run


IN_PYTORCH = {"transformer": transformer, "bottleneck": bottleneck}
