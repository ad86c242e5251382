"""A small model cannot ask the compiler for endless work, or for all the memory."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import hexir
from hexir import HexirError
from hexir.dialect import limits, weights

from support.onnx_models import numpy_meaning, parse

MILLION = 10**6
TERABYTES = "takes 3.6 TiB; the limit is 64.0 GiB"
LONG_LIST = "a list of 1000000000 items is too long"
FUNCTION = '<domain: "local", opset_import: ["": 21, "local": 1]>'
IF = "r{j} = If(c) <then_branch = g() => (r{i}) {{ {inner} }}, else_branch = g() => (x) {{}}>"
LOOP = "r{j} = Loop(n, c, x) <body = g(int64 i{i}, bool c{i}, float v{i}) => (c{i}, r{i}) {{ {inner} }}>"


def declaring(shape):
    model = parse("(float x) => (y) { y = Add(x, w) }")
    model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=shape)
    return model


def sparse(shape, count):
    names = [f"w{i}" for i in range(count)]
    model = parse(f"(float x) => (y) {{ y = Sum(x, {', '.join(names)}) }}")
    for name in names:
        parts = (
            numpy_helper.from_array(np.float32([1]), name),
            numpy_helper.from_array(np.int64([0])),
        )
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, shape))
    return model


def many_results(count):
    names = [f"y{i}" for i in range(count)]
    nodes = " ".join(f"{name} = Expand(x, s)" for name in names)
    return parse(f"(float x) => ({', '.join(names)}) {{ {nodes} }}", s=[15, 2**30])


def calls(depth, body):
    """Each function has this body, in which NEXT is the next function."""
    bodies = [body.replace("NEXT", f"local.F{i + 1}") for i in range(depth)] + ["y = Neg(x)"]
    functions = (f"{FUNCTION} F{i}(x) => (y) {{ {text} }}" for i, text in enumerate(bodies))
    return parse("(float x) => (y) { y = local.F0(x) }", functions=" ".join(functions))


def nested(depth, wrapper, inner="r0 = Neg(x)"):
    for i in range(depth):
        inner = wrapper.format(i=i, j=i + 1, inner=inner)
    return parse(f"(float x, bool c, int64 n) => (r{depth}) {{ {inner} }}")


def chain(inputs, first, step, count, last="y = Identity(LAST)", **initializers):
    """`first` gives t0, and each step gives OUT from IN."""
    steps = (step.replace("IN", f"t{i}").replace("OUT", f"t{i + 1}") for i in range(count))
    nodes = " ".join([first, *steps, last.replace("LAST", f"t{count}")])
    return parse(f"({inputs}) => (y) {{ {nodes} }}", **initializers)


def on_scalar(node, inputs="", **initializers):
    return parse(f"(float x{inputs}) => (y) {{ {node} }}", **initializers)


TOO_MUCH = {
    "input": (on_scalar("y = Neg(z)", ", float[1000000, 1000000] z"), TERABYTES),
    "dynamic input": (on_scalar("y = Neg(z)", ", float[n, 1000000, 1000000] z"), TERABYTES),
    "empty input": (on_scalar("y = Neg(z)", f", float[0, {2**40}, {2**40}] z"), "if it were not"),
    "initializer": (declaring([MILLION, MILLION]), TERABYTES),
    "initializer without data": (declaring([15, 2**30]), "does not fit its shape"),
    "sparse": (sparse([MILLION, MILLION], 1), TERABYTES),
    "many sparse": (sparse([2**28], 100), "the sparse tensors take"),
    "ConstantOfShape": (on_scalar("y = ConstantOfShape(s)", s=[MILLION] * 2), TERABYTES),
    "Range": (on_scalar("y = Range(a, b, c)", a=0, b=MILLION**2 // 2, c=1), TERABYTES),
    "Expand": (on_scalar("y = Expand(x, s)", s=[MILLION] * 2), TERABYTES),
    "Tile": (on_scalar("y = Tile(w, s)", w=np.float32([[1]]), s=[MILLION] * 2), TERABYTES),
    "many results": (many_results(20), "the inputs and results take 1.2 TiB"),
    "rank": (on_scalar("y = Expand(x, s)", s=[1] * 17), "has 17 axes; the limit is 16"),
    "sizes": (on_scalar("y = Expand(x, s)", ", int64[1000000000] s"), LONG_LIST),
    "shape": (on_scalar("y = Reshape(x, s)", ", int64[1000000000] s"), LONG_LIST),
    "axes": (on_scalar("r = Range(a, b, c) y = Squeeze(x, r)", a=0, b=10**9, c=1), LONG_LIST),
    "sequence": (on_scalar("y = SplitToSequence(z)", ", float[1000000000] z"), LONG_LIST),
    "parts": (on_scalar("y = Split<num_outputs = 1000000000>(z)", ", float[4] z"), LONG_LIST),
    "doubling functions": (calls(30, "t = NEXT(x) y = NEXT(t)"), "more than 200,000 ops"),
    "deep functions": (calls(500, "y = NEXT(x)"), "nest over 32 deep"),
    "deep loops": (nested(20, LOOP), "loops nest over 6 deep"),
    "deep refusal": (
        nested(
            28, "k{i} = Constant<value = bool {{1}}>() " + IF.replace("(c)", "(k{i})"), "r0 = No(x)"
        ),
        "not part of the ONNX standard",
    ),
    "formula": (
        chain("float[n] t0", "", "sIN = Shape(IN) OUT = Tile(IN, sIN)", 60),
        "fix a dimension with -dim",
    ),
    "equation": (
        on_scalar(f'y = Einsum<equation = "{"abcdefgh," * 30}!">(x)'),
        "is not an einsum equation",
    ),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_what_is_past_a_limit_is_refused(name):
    model, message = TOO_MUCH[name]
    with pytest.raises(HexirError, match=message):
        hexir.compile(model)


def test_ops_are_counted_as_rules_build_them(monkeypatch):
    monkeypatch.setattr(limits, "MAX_OPS", 100)
    model = parse("(float[200] x) => (y) { s = SplitToSequence(x) y = SequenceLength(s) }")
    with pytest.raises(HexirError, match=r"^the program has more than 100 ops"):
        hexir.compile(model)


def test_a_body_that_is_passed_to_itself_is_refused():
    branches = "<then_branch: graph = @body, else_branch: graph = @body>"
    function = f"{FUNCTION} F<body>(c) => (y) {{ y = If{branches}(c) }}"
    text = f"(bool c) => (y) {{ y = local.F<body = g() => (r) {{ r = If{branches}(c) }}>(c) }}"
    with pytest.raises(HexirError, match="nest over 32 deep"):
        hexir.compile(parse(text, functions=function))


def test_the_deepest_model_prints_and_reads_back(hexir_main):
    model = nested(limits.MAX_NESTING - 2, IF)  # Protobuf itself reads no deeper.
    text = hexir_main("-", "-emit=mlir", input=model.SerializeToString()).stdout
    inputs = {"x": np.float32(2), "c": np.bool_(True), "n": np.int64(0)}
    assert list(hexir.compile(text, cpu="native").run(inputs).values()) == [-2]


def test_constants_that_keep_doubling_are_left_to_the_run(monkeypatch, tmp_path):
    monkeypatch.setattr(weights, "_FOLDING_BASE", 1 << 16)
    model = chain("", "", "OUT = Concat<axis = 0>(IN, IN)", 19, t0=np.float32([1, 2]))
    module = hexir.compile(model, cpu="native")
    np.testing.assert_array_equal(module.run({})["y"], np.tile([1, 2], 2**19))
    module.save(tmp_path / "doubled.hxb")
    assert (tmp_path / "doubled.hxb").stat().st_size < 1 << 20


def test_a_huge_window_on_a_constant_is_left_to_the_run():
    node = f"y = MaxPool<kernel_shape = [3], strides = [{2**33}], pads = [{2**33}, 0]>(w)"
    model = parse(f"() => (y) {{ {node} }}", w=np.float32([[[1, 2, 3]]]))
    assert hexir.compile(model, cpu="native").run({})["y"].tolist() == [[[-np.inf, 3]]]


@pytest.mark.parametrize(("step", "count"), [("OUT = Mul(IN, IN)", 60), ("OUT = Abs(IN)", 1200)])
def test_an_axis_may_come_from_a_long_computation(step, count):
    last = "axes = ReduceMin(LAST) y = ReduceSum(x, axes)"
    model = chain("float[2, 2] x", "", step, count, last, t0=np.ones(100, np.int64))
    assert numpy_meaning(model, {"x": np.float32([[1, 2], [3, 4]])})["y"].tolist() == [[3], [7]]


def test_arithmetic_on_sizes_wraps_like_any_other():
    model = chain("float[n, 3] x", "t0 = Shape(x)", "OUT = Mul(IN, IN)", 40)
    expected = [pow(size, 2**40, 2**64) for size in (5, 3)]
    result = numpy_meaning(model, {"x": np.zeros((5, 3), np.float32)})["y"]
    assert result.view(np.uint64).tolist() == expected


@pytest.mark.parametrize(("start", "end"), [(1, -1), (2, 2**63 - 1), (0, -2), (1, 40)])
def test_a_dynamic_axis_can_be_cropped_many_times(start, end):
    model = chain("float[n] t0", "", "OUT = Slice(IN, a, b)", 16, a=[start], b=[end])
    module = hexir.compile(model, cpu="native")
    for size in (0, 1, 9, 33, 50):
        expected = x = np.arange(size, dtype=np.float32)
        for _ in range(16):
            expected = expected[start:end]
        np.testing.assert_array_equal(module.run({"t0": x})["y"], expected)
