"""16-bit floats stay in f32 between operators, as in ONNX Runtime."""

import numpy as np
import onnx
import pytest

import hexir
from hexir.dialect import ops
from hexir.frontend.onnx import import_model
from hexir.passes.prepare.simplify import simplify

from support.onnx_models import assert_close, onnx_runtime, parse, random_array

F16 = np.float16


def run(model, device, **inputs):
    return hexir.compile(model, placement=f"*={device}", cpu="native").run(inputs)


def hundreds(*shape, seed=0):
    return (random_array(shape, seed=seed) * 300).astype(F16)


def test_the_square_of_300_does_not_overflow(device):
    model = parse(
        """(float16[2] x) => (float16[2] y) {
            s = Pow(x, two)  m = ReduceMean(s)  r = Sqrt(m)  y = Div(x, r) }""",
        two=F16(2),
    )
    assert run(model, device, x=np.array([300, -300], F16))["y"].tolist() == [1, -1]


# Each overflows f16 in a value that a kernel stores, or that only moves.
BODIES = """
    s = Mul(x, x)  t = ReduceSum(s, last)  shares = Div(s, t)
    p = MatMul(x, w)  largest = ReduceMax(p, last)  scaled = Div(p, largest)
    turned = Transpose(s)  r = Sqrt(turned)  moved = Neg(r)
    both = Concat<axis=1>(s, x)  a = Abs(both)  joined = Sqrt(a)
    general = Gemm<alpha=1e-6>(x, w)
    xt = Transpose(x)  scores = MatMul(x, xt)  logits = Mul(scores, tiny)  p2 = Softmax(logits)
    attended = MatMul(p2, x)
"""


def test_values_between_kernels_do_not_overflow(device):
    results = ["shares", "scaled", "moved", "joined", "general", "attended"]
    model = parse(
        f"(float16[n, 24] x) => ({', '.join(f'float16[?, ?] {x}' for x in results)}) {{{BODIES}}}",
        last=[-1],
        w=hundreds(24, 40, seed=1),
        tiny=F16(2**-20),
    )
    x = hundreds(9, 24)
    expected = onnx_runtime(model, {"x": x})
    assert all(np.isfinite(array).all() for array in expected.values())
    assert_close(run(model, device, x=x), expected, 2e-3)


def test_a_cast_in_the_model_rounds(device):
    model = parse(
        """(float[3] x, float16[3] h) => (float[3] y, float16[3] z) {
            a = Cast<to=10>(x)  y = Cast<to=1>(a)
            s = Mul(h, h)  same = Cast<to=10>(s)  z = Sqrt(same) }"""
    )
    x, h = np.array([1.0001, 2049, 1e5], np.float32), np.array([3, 300, -300], F16)
    results = run(model, device, x=x, h=h)
    assert results["y"].tolist() == [1, 2048, np.inf]
    assert results["z"].tolist() == [3, np.inf, np.inf]


def test_an_operator_that_loops_does_not_round_at_each_step():
    model = parse(
        """(float16[3, 3] m, float16[2, 1, 1] x) => (float16 d, float16[1, 1, 1] h) {
            d = Det(m)
            every, h = RNN<hidden_size=1, activations=["Relu"]>(x, w, r) }""",
        w=F16([[[300]]]),
        r=F16([[[2**-8]]]),
    )
    results = run(model, "cpu", m=np.diag(F16([300, 300, 2**-8])), x=F16([[[300]], [[0]]]))
    assert results["d"].item() == results["h"].item() == F16(300 * 300 / 256)


def test_weights_stay_in_16_bits(tmp_path):
    weights = {"table": hundreds(512, 256), "w": hundreds(256, 512), "q": np.ones((512, 256), "i1")}
    model = parse(
        """(int64[n] ids) => (float16[n, 256] y) {
            e = Gather(table, ids)  r = Relu(e)  h = MatMul(r, w)
            v = DequantizeLinear(q, scale)  y = MatMul(h, v) }""",
        scale=F16(0.5),
        **weights,
    )
    hexir.compile(model, cpu="native").save(tmp_path / "m.hxb")
    assert (tmp_path / "m.hxb").stat().st_size < 1.1 * 3 * weights["w"].nbytes


def test_products_on_cuda_use_tensor_cores(hexir_main, tmp_path):
    model = parse(
        "(float16[64, 64] x) => (float16[64, 64] y) { r = Tanh(x)  y = MatMul(r, r) }",
    )
    onnx.save(model, tmp_path / "m.onnx")
    assert "mma.sync" in hexir_main("m.onnx", "-emit=ptx", "-placement=*=cuda").stdout


NORMS = {
    "rms": "s = Pow(x, two)  m = ReduceMean(s, axes)  e = Add(m, eps)  r = Sqrt(e)  y = Div(x, r)",
    "reciprocal": """s = Mul(x, x)  m = ReduceMean(s, axes)  e = Add(eps, m)  r = Sqrt(e)
        i = Reciprocal(r)  y = Mul(i, x)""",
    "power": "s = Mul(x, x)  m = ReduceMean(s, axes)  i = Pow(m, root)  y = Mul(x, i)",
    "layer": """u = ReduceMean(x, axes)  c = Sub(x, u)  s = Pow(c, two)  m = ReduceMean(s, axes)
        e = Add(m, eps)  r = Sqrt(e)  y = Div(c, r)""",
}


def norm(form, axes):
    text = f"(float16[n, 6, 20] x) => (float16[n, 6, 20] y) {{ {NORMS[form]} }}"
    return parse(text, axes=axes, two=F16(2), eps=F16(1e-5), root=F16(-0.5))


@pytest.mark.parametrize("axes", [[-1], [1], [0], [1, 2], [0, 2]], ids=str)
@pytest.mark.parametrize("form", NORMS)
def test_a_norm_that_is_spelled_out_becomes_one_op(form, axes, ir_context):
    program = import_model(norm(form, axes))
    simplify(program)
    work = [n.op for n in program.main.nodes if n.operands]
    work = [op for op in work if not isinstance(op, ops.Movement | ops.Cast)]
    assert [(type(op), op.rms) for op in work] == [(ops.LayerNorm, form != "layer")]


@pytest.mark.parametrize(
    ("form", "axes"), [("rms", [-1]), ("reciprocal", [0]), ("power", [0, 2]), ("layer", [1])]
)
def test_such_a_norm_is_right(form, axes, device):
    model, x = norm(form, axes), hundreds(5, 6, 20)
    assert_close(run(model, device, x=x), onnx_runtime(model, {"x": x}), 1e-3)


def test_verify_names_the_node_of_the_first_infinity(hexir_main, tmp_path):
    model = parse(
        """(float16[2] x) => (float16[2] y) {
            [masked] m = Max(x, lowest)  [square] s = Mul(m, m)  [narrow] c = Cast<to=10>(s)
            [difference] y = Sub(c, c) }""",
        lowest=F16(-np.inf),
    )
    onnx.save(model, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", np.array([300, 1], F16))
    done = hexir_main("m.onnx", "-verify", "-input=x=x.npy")
    assert "an infinity first appears in 'narrow'" in done.output
    assert "a NaN first appears in 'difference'" in done.output
