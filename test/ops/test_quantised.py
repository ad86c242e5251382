"""Quantised weights against the gguf library, which defines their formats."""

import json

import gguf
import numpy as np
import pytest

import hexir
from hexir.dialect import ops
from hexir.dialect.types import F16
from hexir.frontend.language import ggml

from conformance.framework import Case, random, run_cases
from support.onnx_models import parse

K, N = 512, 21


def _random_blocks(kind):
    """Any bytes but for the f16 scales, which would be huge or NaN."""
    elements, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
    blocks = np.random.default_rng(size).integers(0, 256, (N, K // elements, size), np.uint8)
    count = 2 if kind in ("Q4_1", "Q5_1", "Q4_K", "Q5_K") else 1
    scales = blocks[..., -2:] if kind == "Q6_K" else blocks[..., : 2 * count]
    scales[...] = random((*blocks.shape[:2], count), F16).view(np.uint8)
    return blocks.reshape(N, -1)


@pytest.mark.parametrize("rows", [1, pytest.param(5, marks=pytest.mark.slow)], ids=["gemv", "gemm"])
def test_each_gguf_type(rows):
    def product(kind):
        def build(g, x):
            weights = ggml.ggml_matrix(g, kind, kind, N, K, lambda: _random_blocks(kind))
            return g(ops.Linear(), x, weights.value)

        return build

    x = random((rows, K))
    found = run_cases({kind: Case(product(kind), [x]) for kind in ggml.KINDS}, "cpu")
    for kind, (result, meaning) in found.items():
        weights = gguf.dequantize(_random_blocks(kind), gguf.GGMLQuantizationType[kind])
        expected = x.astype(np.float64) @ weights.T
        np.testing.assert_allclose(meaning, expected, atol=1e-5 * abs(expected).max())
        np.testing.assert_allclose(result, expected, atol=2e-2 * abs(expected).max())


def _two_products(first, dtype="float"):
    """The first is seen through a norm, and so is not one that keeps more bits."""
    k, ones = len(first), np.ones(first.shape[1], first.dtype)
    text = f"""({dtype}[b, m, {k}] x) => (y, z) {{
        [first] h = MatMul(x, first)
        y = RMSNormalization<epsilon = 0.0>(h, ones)
        [last] z = MatMul(x, last)
    }}"""
    return parse(text, 23, first=first, last=first[::-1], ones=ones)


def _normalised(rows):
    return rows / np.sqrt(np.mean(np.square(rows, dtype=np.float64), -1, keepdims=True))


@pytest.mark.parametrize(("kind", "scale"), [("q4_0", 1), ("q8_0", 1e-9), ("q4_0", 1e9)])
def test_quantize_loses_no_more_than_the_format_must(kind, scale):
    weights = random((96, 37))
    module = hexir.compile(_two_products(weights * np.float32(scale)), quantize=kind, cpu="native")
    found = module.run({"x": np.eye(96, dtype=np.float32).reshape(2, 48, 96)})

    def rounded(matrix, kind):
        kind = gguf.GGMLQuantizationType[kind.upper()]
        return gguf.dequantize(gguf.quantize(matrix.T.copy(), kind), kind).T

    def loss(matrix, exact):
        return np.linalg.norm(matrix.reshape(exact.shape) - exact)

    exact = _normalised(weights)
    assert 0.9 < loss(found["y"], exact) / loss(_normalised(rounded(weights, kind)), exact) < 1.03
    exact = weights[::-1]
    assert 0.9 < loss(found["z"] / scale, exact) / loss(rounded(exact, "q8_0"), exact) < 1.03


def test_rows_of_zeros_and_of_nan_in_an_f16_model():
    weights = random((40, 16), F16)
    weights[:, 3] = 0
    module = hexir.compile(_two_products(weights, "float16"), quantize="q8_0", cpu="native")
    x = random((1, 4, 40), F16)
    x[0, 0], x[0, 1, 35], x[0, 2, 0] = 0, np.nan, np.inf
    (z,) = module.run({"x": x})["z"]
    assert z.dtype == F16 and not z[0].any() and not np.isfinite(z[1:3]).any() and z[3, 3] == 0
    np.testing.assert_allclose(z[3], x[0, 3] @ weights[::-1].astype(np.float32), atol=0.2)


@pytest.mark.parametrize(("kind", "bytes_each"), [(None, 4.4), ("q4_0", 1.4)])
def test_a_tied_table_is_stored_once(kind, bytes_each, tmp_path):
    table = random((2000, 64))
    text = "(int64[2, n] ids) => (y) { x = Gather(table, ids) y = MatMul(x, head) }"
    module = hexir.compile(parse(text, table=table, head=table.T), quantize=kind, cpu="native")
    module.save(tmp_path / "tied.hxb")
    assert (tmp_path / "tied.hxb").stat().st_size < bytes_each * table.size
    ids = np.array([[0, 1999, 17], [-1, 5, 5]])
    np.testing.assert_allclose(module.run({"ids": ids})["y"], table[ids] @ table.T, atol=0.5)


def test_the_placement_says_what_keeps_more_bits(tmp_path, hexir_main):
    (tmp_path / "m.onnx").write_bytes(_two_products(random((32, 16))).SerializeToString())
    hexir_main(
        tmp_path / "m.onnx",
        "-quantize=q4_0",
        "-emit=placement",
        "-verify",
        "-o",
        tmp_path / "p.json",
    )
    assert sorted(json.loads((tmp_path / "p.json").read_text())["quantized"], key=str) == [
        {"name": "first", "bits": 4, "reason": ""},
        {"name": "last", "bits": 8, "reason": "the last product"},
    ]


def test_weights_that_cannot_be_quantised_stay_as_they_are():
    weights = random((32, 16))
    weights[5, 5] = -np.inf
    with pytest.warns(hexir.HexirWarning, match="q4_0 has no effect"):
        module = hexir.compile(_two_products(weights), quantize="q4_0", cpu="native")
    x = random((1, 2, 32))
    np.testing.assert_allclose(module.run({"x": x})["z"], x @ weights[::-1], atol=1e-5)
