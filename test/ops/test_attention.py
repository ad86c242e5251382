"""A decoder's attention, against a plain loop over heads in NumPy."""

import platform
from functools import partial

import numpy as np
import onnx
import pytest

import hexir
from hexir.dialect.types import F16, F32
from hexir.frontend.tensorlib.attention import attention, rotary
from hexir.frontend.tensorlib.tensor import Tensor

from conformance.framework import Case, build, check_results, compile_cases, inputs_of, load, random
from conformance.tolerances import assert_close, normwise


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
    def graph(g, *operands):
        q, k, v, cos, sin = (Tensor(g, x) for x in operands)
        return attention(rotary(q, cos, sin), k, v, **mask).value

    cache, angles = (*batch, kv_heads, total, depth), (n, depth // 2)
    shapes = [(*batch, heads, n, depth), cache, cache, angles, angles]
    return Case(graph, shapes, [F32, dtype, dtype, F32, F32]), partial(attended, **mask)


def check(decoders, device="cpu", **options):
    cases = {name: case for name, (case, _) in decoders.items()}
    inputs = inputs_of(cases)
    expected = {
        name: meaning(*(inputs[f"{name}.{i}"] for i in range(5))).astype(F32)
        for name, (_, meaning) in decoders.items()
    }
    module = load(compile_cases(cases, placement=f"*={device}", **options), device)
    check_results(cases, module.run(inputs), expected)


@pytest.fixture(scope="module")
def any_size():
    """Two modules with every length dynamic: one is causal, and the other has a window too."""
    cases = {window: decoder(6, 2, "n1", "n2", 40, window=window)[0] for window in (None, 150)}
    return {w: compile_cases({"y": case}, placement="*=cpu") for w, case in cases.items()}


def operands(n, total):
    shapes = [(6, n, 40), (2, total, 40), (2, total, 40), (n, 20), (n, 20)]
    dtypes = [F32, F16, F16, F32, F32]
    return [random(*pair, seed) for seed, pair in enumerate(zip(shapes, dtypes, strict=True))]


def run(module, *arrays, threads=None):
    inputs = {f"y.{i}": array for i, array in enumerate(arrays)}
    return hexir.load(module, threads=threads).run(inputs)["y"]


def test_on_each_device(device):
    decoders = {
        "window": decoder(6, 2, "n19", "n45", 32, window=11),
        "token": decoder(3, 3, 1, "n170", 10, F32, batch=(2,)),
    }
    check(decoders, device)


@pytest.mark.slow
@pytest.mark.parametrize("cpu", ["native", "x86-64-v2"][: 1 + (platform.machine() == "x86_64")])
def test_groups_and_heads_of_any_size(cpu):
    decoders = {
        "seven": decoder(7, 1, "n2", "n300", 128),
        "eleven": decoder(22, 2, 3, 131, 2, causal=False),
        "twelve": decoder(12, 1, "n70", "n70", 18, F32, causal=False, window=5),
    }
    check(decoders, cpu=cpu)


@pytest.mark.parametrize("window", [None, 150])
@pytest.mark.parametrize(
    ("n", "total"), [(1, 1), (1, 128), (1, 129), (4, 700), (1, 17000), (5, 5), (130, 600), (0, 9)]
)
def test_the_bits_do_not_depend_on_the_threads(any_size, window, n, total):
    arrays = operands(n, total)
    first, *rest = (run(any_size[window], *arrays, threads=t) for t in (1, 2, 7, 128))
    assert_close(first, attended(*arrays, window=window).astype(F32), normwise)
    assert all(other.tobytes() == first.tobytes() for other in rest)


@pytest.mark.parametrize("n", [1, 30])
def test_values_outside_the_window_are_skipped(any_size, n):
    """Multiplying one by its weight of 0 would give NaN."""
    q, k, v, cos, sin = operands(n, 600)
    expected = attended(q, k, v, cos, sin, window=150).astype(F32)
    v[:, :400] = np.nan
    assert_close(run(any_size[150], q, k, v, cos, sin), expected, normwise)


@pytest.mark.parametrize("n", [2, 40])
def test_onnx_attention_skips_what_its_causal_mask_hides(n):
    """With no cache its queries are the first positions, so the later keys are hidden."""
    q, k, v = (
        random((1, 4, n, 16)),
        random((1, 2, 200, 16), seed=1),
        random((1, 2, 200, 16), seed=2),
    )
    still = np.ones((n, 8)), np.zeros((n, 8))
    expected = attended(q, k[:, :, :n], v[:, :, :n], *still).astype(F32)
    v[:, :, 48:] = np.nan
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 23]>
        g (float[1, 4, {n}, 16] q, float[1, 2, 200, 16] k, float[1, 2, 200, 16] v) => (float[1, 4, {n}, 16] y)
        {{ y = Attention<is_causal = 1>(q, k, v) }}""")
    found = hexir.compile(model, cpu="native").run({"q": q, "k": k, "v": v})["y"]
    assert_close(found, expected, normwise)


def test_heads_that_cannot_be_shared_are_refused(ir_context):
    with pytest.raises(hexir.HexirError, match="5 query heads cannot share 2 key heads"):
        build({"y": decoder(5, 2, 1, 4, 8)[0]})
