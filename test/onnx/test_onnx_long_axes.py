"""Operators whose algorithm changes with the length, at lengths that reach each part of it."""

import numpy as np
import pytest

import hexir

from support.onnx_models import assert_close, onnx_runtime, parse, random_array


def _compiled(model):
    return hexir.compile(model, cpu="native")


def test_top_k_of_any_length_keeps_the_order_of_ties():
    model = parse(
        """(float[2, n] x, int64[1] k) => (a, high, b, low) {
            a, high = TopK(x, k)
            b, low = TopK<largest = 0>(x, k)
        }"""
    )
    module = _compiled(model)
    for n, k in [(0, 0), (1, 1), (31, 7), (33, 33), (300, 0), (777, 5), (5003, 40), (5003, 5000)]:
        x = np.round(random_array((2, n)) * 2)
        x[0, n // 2 :: 97], x[1, ::3], x[1, 1::50] = np.nan, -0.0, -np.inf
        found = module.run({"x": x, "k": np.array([k])})
        for name, keys in (("high", -np.where(np.isnan(x), np.inf, x)), ("low", x)):
            np.testing.assert_array_equal(found[name], np.argsort(keys, kind="stable")[:, :k])


@pytest.mark.parametrize("dtype", ["uint64", "float64"])
def test_a_sort_orders_the_extremes_of_a_type(dtype):
    limits = np.iinfo(dtype) if dtype == "uint64" else np.finfo(dtype)
    x = np.random.default_rng(0).permutation(np.array([limits.min, limits.max, 0, 1] * 70, dtype))
    found = hexir.jit(np.argsort)(x)
    np.testing.assert_array_equal(found, np.argsort(x, kind="stable"))


def test_suppression_of_few_and_of_many():
    model = parse(
        """(float[b, n, 4] boxes, float[b, c, n] scores, int64[1] most, float[1] least) => (y) {
            y = NonMaxSuppression(boxes, scores, most, overlap, least)
        }""",
        overlap=np.float32([0.1]),
    )
    module = _compiled(model)
    for n, most, least in [(400, 9, -9), (400, 1 << 62, 0), (400, 3, 2.5), (5, 3, 9), (5, 0, 0)]:
        inputs = {
            "boxes": random_array((2, n, 4)),
            "scores": random_array((2, 3, n), seed=1),
            "most": np.array([most]),
            "least": np.float32([least]),
        }
        assert_close(module.run(inputs), onnx_runtime(model, inputs))


@pytest.mark.parametrize("length", [402, pytest.param(8192, marks=pytest.mark.slow)])
def test_fourier_transforms_in_steps(length):
    model = parse(
        f"""(float[n, {length}, 1] x) => (half, whole, back) {{
            half = DFT<onesided = 1>(x)
            whole = DFT(x)
            back = DFT<inverse = 1>(whole)
        }}"""
    )
    x = random_array((3, length, 1))
    spectrum = np.fft.fft(x.astype(np.float64), axis=1).view(np.float64).astype(np.float32)
    expected = {
        "half": spectrum[:, : length // 2 + 1],
        "whole": spectrum,
        "back": np.concatenate([x, 0 * x], -1),
    }
    assert_close(_compiled(model).run({"x": x}), expected, 1e-6)
