"""A decoder's attention, against a plain loop over heads in NumPy."""

from functools import partial

import numpy as np

from hexir.dialect.types import F16, F32
from hexir.frontend.tensorlib.attention import attention, rotary
from hexir.frontend.tensorlib.tensor import Tensor

from conformance.framework import Case, check_results, compile_cases, inputs_of, load


def turned(x, cos, sin):
    a, b = np.split(x.astype(np.float64), 2, -1)
    return np.concatenate([a * cos - b * sin, b * cos + a * sin], -1)


def attended(q, k, v, cos, sin, causal=True, window=None):
    q, (n, total) = turned(q, cos, sin), (q.shape[-2], k.shape[-2])
    k, v = (np.repeat(x.astype(np.float64), q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    behind = np.arange(total - n, total)[:, None] - np.arange(total)
    seen = ((behind >= 0) | (not causal)) & (behind < (window or total))
    weights = np.exp(q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])) * seen
    return weights / weights.sum(-1, keepdims=True) @ v


def decoder(heads, kv_heads, n, total, depth, dtype=F16, batch=(), **mask):
    def build(g, *operands):
        q, k, v, cos, sin = (Tensor(g, x) for x in operands)
        return attention(rotary(q, cos, sin), k, v, **mask).value

    cache, angles = (*batch, kv_heads, total, depth), (n, depth // 2)
    shapes = [(*batch, heads, n, depth), cache, cache, angles, angles]
    return Case(build, shapes, [F32, dtype, dtype, F32, F32]), partial(attended, **mask)


def check(decoders, device="cpu", **options):
    cases = {name: case for name, (case, _) in decoders.items()}
    inputs = inputs_of(cases)
    expected = {
        name: meaning(*(inputs[f"{name}.{i}"] for i in range(5))).astype(F32)
        for name, (_, meaning) in decoders.items()
    }
    module = load(compile_cases(cases, placement=f"*={device}", **options), device)
    check_results(cases, module.run(inputs), expected)


def test_on_each_device(device):
    decoders = {
        "window": decoder(6, 2, "n19", "n45", 32, window=11),
        "token": decoder(3, 3, 1, "n70", 10, F32, batch=(2,)),
    }
    check(decoders, device)
