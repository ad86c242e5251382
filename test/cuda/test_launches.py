"""How many kernels and blocks the layers of common models take, on simulated CUDA."""

import numpy as np
import onnxruntime
import pytest

import hexir
from hexir.dialect import ops
from hexir.dialect.types import F16

from conformance.framework import Case, check_results, compile_cases, inputs_of, load, random
from conformance.graphs import quantised
from conformance.tolerances import assert_close
from support import onnx_models
from support.real_inputs import sentences

pytestmark = pytest.mark.filterwarnings("ignore:.*compiled the PTX")

WIDE = {"batch_size": (1, 32), "sequence_length": (1, 512)}
ON_CUDA = {"placement": "*=cuda", "device": "cuda", "cpu": "native"}


def encoder_layer(width=64):
    heads = " ".join(
        f"{x}1 = MatMul(n, w{x}) {x}2 = Add({x}1, b{x}) {x}3 = Reshape({x}2, apart) "
        f"{x} = Transpose<perm = [0, 2, {perm}]>({x}3)"
        for x, perm in zip("qkv", ("1, 3", "3, 1", "1, 3"), strict=True)
    )
    text = f"""(float[batch_size, sequence_length, {width}] x) => (y) {{
        n = LayerNormalization(x, bq) {heads}
        s = MatMul(q, k) p = Softmax(s) m = MatMul(p, v)
        t = Transpose<perm = [0, 2, 1, 3]>(m) a = Reshape(t, together)
        o = MatMul(a, wo) r = Add(o, n) y = LayerNormalization(r, bk)
    }}"""
    weights = {f"w{x}": random((width, width), seed=n) / width for n, x in enumerate("qkvo")}
    biases = {f"b{x}": random((width,), seed=n) for n, x in enumerate("qkv")}
    shapes = {"apart": [0, 0, 2, width // 2], "together": [0, 0, width]}
    return onnx_models.parse(text, **weights, **biases, **shapes)


def counted(simulator, module, inputs):
    simulator.reset_counters()
    (result,) = module.run(inputs).values()
    return result, simulator.counters()


def check_blocks(simulator, model, inputs_with, lengths):
    dynamic = hexir.compile(model, dims=WIDE, **ON_CUDA)
    for length in lengths:
        static = hexir.compile(model, dims={"batch_size": 1, "sequence_length": length}, **ON_CUDA)
        (found, ours), (expected, theirs) = (
            counted(simulator, module, inputs_with(length)) for module in (dynamic, static)
        )
        assert_close(found, expected, 1e-4)
        assert ours["blocks"] >= 2 / 3 * theirs["blocks"], length


def test_wide_bounds_leave_small_inputs_their_blocks(cuda_sim):
    text = "(float[batch_size, sequence_length, 64] x) => (y) { y = MatMul(x, w) }"
    model = onnx_models.parse(text, w=random((64, 256)))
    check_blocks(cuda_sim, model, lambda n: {"x": random((1, n, 64))}, (1, 24, 128))


@pytest.mark.slow
def test_so_they_do_in_an_encoder(cuda_sim):
    check_blocks(cuda_sim, encoder_layer(), lambda n: {"x": random((1, n, 64))}, (1, 24, 128))


@pytest.mark.models
def test_so_they_do_in_minilm(cuda_sim, model_path):
    check_blocks(cuda_sim, model_path("minilm"), lambda n: sentences(1, n), (1, 24, 128))


def test_an_encoder_in_f16_has_no_kernel_that_only_casts(cuda_sim):
    model, inputs = encoder_layer(), {"x": random((1, 24, 64))}
    dims = {"batch_size": 1, "sequence_length": 24}
    found, counters = counted(
        cuda_sim, hexir.compile(model, dims=dims, precision="f16", **ON_CUDA), inputs
    )
    assert_close(found, onnx_models.onnx_runtime(model, inputs)["y"], 5e-3)
    names = sorted(name.rpartition("_")[0] for name in counters["kernels"])
    assert names == ["attention", "layer_norm", "layer_norm", "linear", "linear"]


def test_what_a_product_rounds_stays_exact_for_an_op_that_would_magnify_that(cuda_sim):
    text = "(float[16, 32] x) => (y, z) { a = Mul(x, k) y = MatMul(a, w) b = Add(a, k) z = Sin(b) }"
    model = onnx_models.parse(text, k=np.float32(1024), w=random((32, 32)))
    inputs = {"x": random((16, 32))}
    found = hexir.compile(model, precision="f16", **ON_CUDA).run(inputs)
    assert_close(found["z"], onnx_models.onnx_runtime(model, inputs)["z"], 1e-3)


@pytest.mark.models
@pytest.mark.parametrize(
    ("name", "precision", "most", "bound"),
    [("minilm", "f16", 50, 5e-3), ("minilm_int8", "f32", 100, 0.1)],
)
def test_launches_of_minilm(name, precision, most, bound, cuda_sim, model_path):
    path, inputs = model_path(name), sentences(1, 24)
    module = hexir.compile(path, dims=WIDE, precision=precision, **ON_CUDA)
    found, counters = counted(cuda_sim, module, inputs)
    assert_close(found, onnxruntime.InferenceSession(path).run(None, inputs)[0], bound)
    assert counters["launches"] <= most


def test_dynamic_quantisation_takes_a_reduction_and_a_rounding(cuda_sim):
    products = " ".join(
        f"{x}1 = MatMulInteger(bytes, w{x}, zero) {x}2 = Cast<to = 1>({x}1) "
        f"{x}3 = Mul(scale, s{x}) {x} = Mul({x}2, {x}3)"
        for x in "ab"
    )
    weights = {
        f"w{x}": onnx_models.random_array((32, 16), "i1", n) // 2 for n, x in enumerate("ab")
    }
    model = onnx_models.parse(
        f"""(float[9, 32] x) => (y) {{
            bytes, scale, zero = DynamicQuantizeLinear(x) {products} y = Concat<axis = 0>(a, b)
        }}""",
        sa=np.float32(0.5),
        sb=random((16,)),
        **weights,
    )
    module = hexir.compile(model, **ON_CUDA)
    for x in (random((9, 32)), -abs(random((9, 32))), np.zeros((9, 32), np.float32)):
        found, counters = counted(cuda_sim, module, {"x": x})
        assert_close(found, onnx_models.onnx_runtime(model, {"x": x})["y"], 1e-5)
        assert counters["launches"] == 4  # With one product, and the concatenation.


def _normed(product, *, rms):
    def build(g, x):
        scale, bias = (g.constant(random(x.shape[-1:], x.dtype, seed)) for seed in range(2))
        return product(g, g(ops.LayerNorm(1e-5, rms=rms), x, scale, bias))

    return build


def _dense(g, x):
    return g(ops.Linear(), x, g.constant(random((x.shape[-1], 24), x.dtype)))


def _gated(g, x, y):
    return quantised(24, 4)(g, g(ops.Mul(), g(ops.Swish(), x), y))


PROLOGUES = {
    "layer_norm": Case(_normed(_dense, rms=False), [(2, 2, 70)]),
    "halves": Case(_normed(_dense, rms=True), [(1, 64)], F16),
    "quantised": Case(_normed(quantised(24, 4), rms=True), [(3, 96)]),
    "gated": Case(_gated, [(1, 64), (1, 64)]),
}


def test_a_product_of_few_rows_computes_the_norm_or_the_gate_before_it(cuda_sim):
    data, inputs = compile_cases(PROLOGUES), inputs_of(PROLOGUES)
    check_results(PROLOGUES, load(data, "cpu").run(inputs))
    check_results(PROLOGUES, load(data).run(inputs))
    assert cuda_sim.counters()["launches"] == len(PROLOGUES)
