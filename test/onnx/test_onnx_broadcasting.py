"""A dynamic size that turns out to be 1 is broadcast, and a failed check gives its sizes."""

import itertools

import numpy as np
import onnx
import pytest

import hexir
from hexir.dialect import ops
from hexir.frontend.onnx import import_model

from support.onnx_models import assert_close, onnx_runtime, parse, random_array, random_inputs


def compiled(model, device, **options):
    return hexir.compile(model, placement=f"*={device}", cpu="native", **options)


ENDS = """(float[n, 4] x) => (float[n, 4] a, float[n, 4] b) {
    last = Slice(x, minus, end, zero)  a = Sub(x, last)
    first = Slice(x, zero, one, zero)  b = Sub(x, first) }"""


def ends():
    return parse(ENDS, minus=[-1], end=[2**63 - 1], zero=[0], one=[1])


@pytest.mark.parametrize(("dims", "sizes"), [({}, [0, 1, 2, 5]), ({"n": (2, 8)}, [2, 8])])
def test_a_row_of_a_dynamic_axis_broadcasts(dims, sizes, device):
    module = compiled(ends(), device, dims=dims)
    for n in sizes:
        x = random_array((n, 4))
        assert_close(module.run({"x": x}), {"a": x - x[-1:], "b": x - x[:1]})


def test_bounds_settle_what_is_stretched(ir_context):
    assert import_model(ends()).main.find(ops.Stretch)
    assert not import_model(ends(), {"n": (2, 8)}).main.find(ops.Stretch, ops.Require)
    add = parse("(float[n] a, float[m] b) => (float[?] y) { y = Add(a, b) }")
    assert not import_model(add, {"n": (2, 8), "m": (2, 8)}).main.find(ops.Stretch)


def test_text_keeps_to_the_bounds_that_it_was_imported_with(hexir_main, tmp_path):
    onnx.save(ends(), tmp_path / "m.onnx")
    hexir_main("m.onnx", "-dim=n=2..8", "-emit=mlir", "-o", "m.mlir")
    hexir_main("m.mlir", "-dim=n=3..4", "-emit=placement")
    assert "2..8" in hexir_main("m.mlir", "-dim=n=0..4", "-emit=placement", status=1).stderr


GRAPHS = {
    "rows": "(float[n, 2] a, float[m, 2] b) => (y) { y = Add(a, b) }",
    "columns": "(float[3, n] a, float[m] b) => (y) { y = Sub(a, b) }",
    "fixed": "(float[n, m] a, float[19, 1] b) => (y) { y = Mul(a, b) }",
    "three": "(bool[n] c, float[m] a, float[n] b) => (y) { p = Where(c, a, b)  y = Max(p, a, b) }",
    "expand": "(float[n, 2] a, float[m, 2] b) => (y) { s = Shape(b)  y = Expand(a, s) }",
    "batches": "(float[n, 5, 8] a, float[m, 8, 6] b) => (y) { y = MatMul(a, b) }",
    "after a product": """(float[n, 8] a, float[m, 20] b) => (y) {
        p = MatMul(a, w)  s = Add(p, b)  y = Relu(s) }""",
    "after a reduction": """(float[8, n] a, float[m] b) => (y) {
        r = ReduceSum<keepdims=0>(a, zero)  y = Add(r, b) }""",
    "after a softmax": "(float[2, n] a, float[2, m] b) => (y) { p = Softmax(a)  y = Add(p, b) }",
    "after a convolution": """(float[1, 4, n, 3] a, float[1, 8, m, 3] b) => (y) {
        c = Conv<pads=[1, 1, 1, 1]>(a, filter)  y = Add(c, b) }""",
    "before a reduction": """(float[n, 4] a, float[m, 4] b) => (y) {
        s = Add(a, b)  y = ReduceSum(s, zero) }""",
    "attention": """(float[n, 2, 5, 8] q, float[n, 2, 8, 7] k, float[n, 2, 7, 8] v,
        float[m, 1, 1, 7] mask) => (y) {
        s = MatMul(q, k)  l = Add(s, mask)  p = Softmax(l)  y = MatMul(p, v) }""",
}


def graph(name):
    weights = {"w": random_array((8, 20)), "filter": random_array((8, 4, 3, 3))}
    return parse(GRAPHS[name], zero=[0], **weights)


@pytest.mark.parametrize("name", GRAPHS)
def test_either_size_may_be_1(name, device):
    model = graph(name)
    module = compiled(model, device)
    pairs = [(19, 19), (19, 1), (1, 19), (1, 1)]
    pairs += [(0, 1), (1, 0), (0, 0)] if name in ("rows", "columns", "before a reduction") else []
    for n, m in pairs:
        inputs = random_inputs(model, n=n, m=m)
        assert_close(module.run(inputs), onnx_runtime(model, inputs))


@pytest.mark.parametrize("name", ["rows", "after a product", "after a convolution", "attention"])
def test_stretching_takes_no_kernel_of_its_own(name, hexir_main, tmp_path):
    onnx.save(graph(name), tmp_path / "m.onnx")
    counts = [
        hexir_main("m.onnx", "-emit=mlir-linalg", *dims).stdout.count("call @")
        for dims in ([], ["-dim=n=19", "-dim=m=19"])
    ]
    assert counts[0] == counts[1] > 0


def test_other_sizes_do_not_match():
    module = compiled(graph("rows"), "cpu")
    for n, m in itertools.permutations([0, 2, 3], 2):
        with pytest.raises(hexir.HexirError, match="node 'Add_0': the shapes of") as caught:
            module.run(random_inputs(graph("rows"), n=n, m=m))
        assert f"f32[{n}, 2]" in str(caught.value) and f"f32[{m}, 2]" in str(caught.value)


def test_a_short_signal_names_the_convolution_and_its_sizes(tmp_path, hexir_run):
    """The feature extractor of wav2vec2, on 300 samples."""
    layers = [(10, 5), *[(3, 2)] * 4, (2, 2), (2, 2)]
    nodes = (
        f"[conv{i}] x{i + 1} = Conv<strides=[{s}]>(x{i}, w{i})" for i, (_, s) in enumerate(layers)
    )
    filters = {f"w{i}": random_array((2, 2, taps)) for i, (taps, _) in enumerate(layers)}
    module = compiled(
        parse(f"(float[1, 2, n] x0) => (x7) {{ {' '.join(nodes)} }}", **filters), "cpu"
    )
    with pytest.raises(hexir.HexirError) as caught:
        module.run({"x0": random_array((1, 2, 300))})
    assert str(caught.value) == (
        "node 'conv6': hexir.conv: f32[1, 2, 1] is smaller than the window [2] (with n = 300)"
    )
    module.save(tmp_path / "m.hxb")
    assert "f32[1, 2, n] is smaller" in hexir_run(tmp_path / "m.hxb", "--inspect").stdout


def test_a_name_in_a_message_stays_text():
    model = graph("rows")
    model.graph.node[0].name = "a{}\x1f0\x1f%s{"
    with pytest.raises(hexir.HexirError) as caught:
        compiled(model, "cpu").run(random_inputs(model, n=2, m=3))
    assert str(caught.value).startswith(r"node 'a{}\x1f0\x1f%s{': ")


def test_a_large_constant_beside_a_size_stays_a_constant(device, hexir_main, tmp_path):
    model = parse("(float[n] x) => (y) { s = Shape(x)  y = Add(c, s) }", c=np.arange(4096))
    assert_close(compiled(model, device).run({"x": random_array(7)}), {"y": np.arange(4096) + 7})
    onnx.save(model, tmp_path / "m.onnx")
    assert "select" not in hexir_main("m.onnx", "-emit=mlir-linalg").stdout
