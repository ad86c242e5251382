"""Cases that other compilers got wrong, on every device. The answers were worked out by hand."""

import numpy as np
import pytest

import hexir
from hexir import HexirError

from support.onnx_models import parse

NAN, INF = float("nan"), float("inf")
INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1


@pytest.fixture
def build(device):
    return lambda model: hexir.compile(model, placement=f"*={device}", cpu="native")


@pytest.fixture
def run(build):
    """The results as flat lists, which NumPy compares with NaN equal to NaN."""

    def run(text, opset=21, constants=None, **inputs):
        results = build(parse(text, opset, **constants or {})).run(inputs)
        return {name: x.ravel().tolist() for name, x in results.items()}

    return run


def count(*shape, start=0):
    return np.arange(start, start + np.prod(shape), dtype=np.float32).reshape(shape)


def test_pooling_windows(run):
    results = run(
        """(float[1, 1, 5, 5] image, float[1, 1, 5] row) => (peaks, means) {
            peaks = MaxPool<
                kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1>(image)
            means = AveragePool<
                kernel_shape = [2], strides = [2], ceil_mode = 1, count_include_pad = 1>(row)
        }""",
        image=count(1, 1, 5, 5),
        row=count(1, 1, 5, start=1),
    )
    assert results == {"peaks": [0, 2, 4, 10, 12, 14, 20, 22, 24], "means": [1.5, 3.5, 5]}


def test_automatic_padding(run):
    results = run(
        """(float[1, 1, 5] five, float[1, 1, 4] four) => (dilated, upper, lower) {
            dilated = Conv<auto_pad = "SAME_UPPER", dilations = [2]>(five, ones)
            upper = Conv<auto_pad = "SAME_UPPER", strides = [2]>(four, ones)
            lower = Conv<auto_pad = "SAME_LOWER", strides = [2]>(four, ones)
        }""",
        constants={"ones": np.ones((1, 1, 3), np.float32)},
        five=count(1, 1, 5, start=1),
        four=count(1, 1, 4, start=1),
    )
    assert results == {"dilated": [4, 6, 9, 6, 8], "upper": [6, 7], "lower": [3, 9]}


@pytest.mark.parametrize("operator", ["Gather", "GatherElements"])
def test_a_bad_index_fails_one_call(build, operator):
    module = build(parse(f"(float[5] x, int64[3] i) => (y) {{ y = {operator}(x, i) }}"))
    x = count(5, start=1)
    for bad in (5, -6, INT64_MAX, INT64_MIN):
        with pytest.raises(HexirError, match="out of range"):
            module.run({"x": x, "i": np.array([0, bad, 0])})
        assert module.run({"x": x, "i": np.array([-1, -3, 0])})["y"].tolist() == [5, 3, 1]


@pytest.mark.parametrize("known", [True, False], ids=["constant", "at run time"])
def test_slice_bounds(run, known):
    bounds = {"lowest": np.array([INT64_MIN]), "highest": np.array([INT64_MAX])}
    declared = "" if known else ", int64[1] lowest, int64[1] highest"
    steps = {"back": [-1], "one": [1], "two": [2], "axis": [0]}
    results = run(
        f"""(float[n] four, float[5] five{declared}) => (reversed, odd) {{
            reversed = Slice(four, back, lowest, axis, back)
            odd = Slice(five, one, highest, axis, two)
        }}""",
        constants=steps | bounds if known else steps,
        four=count(4),
        five=count(5),
        **{} if known else bounds,
    )
    assert results == {"reversed": [3, 2, 1, 0], "odd": [1, 3]}


@pytest.mark.parametrize(("opset", "share"), [(11, 1 / 12), (13, 1 / 4)])
def test_softmax_by_opset(run, opset, share):
    zeros = np.zeros((2, 3, 4), np.float32)
    results = run("(float[2, 3, 4] x) => (y) { y = Softmax(x) }", opset, x=zeros)
    assert results["y"] == pytest.approx([share] * 24)


@pytest.mark.parametrize("size", ["0", "n"])
def test_empty_tensors(run, size):
    results = run(
        f"""(float[4, {size}] a, float[{size}, 4] b, float[1, {size}] c) => (product, sum, peak) {{
            product = MatMul(a, b)
            sum = ReduceSum(c, axis)
            peak = ReduceMax(c, axis)
        }}""",
        constants={"axis": [1]},
        a=count(4, 0),
        b=count(0, 4),
        c=count(1, 0),
    )
    assert results == {"product": [0] * 16, "sum": [0], "peak": [-INF]}


def test_nan_propagates(run):
    results = run(
        """(float[3] x, float[2] a, float[2] b, float[2] c) => (relu, greater, peak) {
            relu = Relu(x)
            greater = Max(a, b)
            peak = ReduceMax(c)
        }""",
        x=np.float32([NAN, 1, -2]),
        a=np.float32([NAN, 1]),
        b=np.float32([1, NAN]),
        c=np.float32([2, NAN]),
    )
    np.testing.assert_equal(results, {"relu": [NAN, 1, 0], "greater": [NAN, NAN], "peak": [NAN]})


def test_integer_signs_and_divisions_that_trap_elsewhere(run):
    results = run(
        """(int64[6] a, int64[6] b) => (quotient, floored, truncated) {
            quotient = Div(a, b)
            floored = Mod(a, b)
            truncated = Mod<fmod = 1>(a, b)
        }""",
        a=np.array([8, -8, 7, -7, 5, INT64_MIN]),
        b=np.array([-3, 3, -2, 2, 0, -1]),
    )
    assert results == {
        "quotient": [-2, -2, -3, -3, 0, INT64_MIN],
        "floored": [-1, 1, -1, 1, 0, 0],
        "truncated": [2, -2, 1, -1, 0, 0],
    }


def test_layer_normalisation_does_not_cancel(run):
    results = run(
        "(float[4] x) => (y) { y = LayerNormalization(x, ones) }",
        constants={"ones": np.ones(4, np.float32)},
        x=count(4, start=40000),
    )
    assert results["y"] == pytest.approx([-1.341635, -0.447212, 0.447212, 1.341635], abs=2e-6)


def test_products_keep_every_bit_of_f32(run):
    results = run(
        "(float[64, 64] a, float[64, 64] b) => (y) { y = MatMul(a, b) }",
        a=np.full((64, 64), 1 + 2**-12, np.float32),
        b=np.eye(64, dtype=np.float32),
    )
    assert set(results["y"]) == {1 + 2**-12}


def test_partial_tiles_read_nothing_beyond_their_buffers(run):
    def guarded_ones(*shape):
        size = np.prod(shape)
        buffer = np.full(size + 512, NAN, np.float32)
        buffer[256:-256] = 1
        return buffer[256:-256].reshape(shape)

    results = run(
        "(float[33, 36] a, float[2, 36, 65] b) => (y) { y = MatMul(a, b) }",
        a=guarded_ones(33, 36),
        b=guarded_ones(2, 36, 65),
    )
    assert results["y"] == [36] * (2 * 33 * 65)


@pytest.mark.slow
def test_more_batches_than_a_grid_has_rows(run):
    results = run(
        "(float[65536, 2, 4] a, float[65536, 4, 1] b) => (y) { y = MatMul(a, b) }",
        a=np.ones((65536, 2, 4), np.float32),
        b=np.ones((65536, 4, 1), np.float32),
    )
    assert set(results["y"]) == {4}


@pytest.mark.slow
def test_more_elements_than_65535_workgroups_hold(build):
    x = np.resize(np.arange(251, dtype=np.int32), 65536 * 256 + 3)
    result = build(parse("(int32[n] x) => (y) { y = Neg(x) }")).run({"x": x})["y"]
    assert np.array_equal(result, -x)


@pytest.mark.slow
def test_offsets_beyond_2_gb(build, device):
    table = np.zeros((262144, 8960), np.uint8)
    if device == "vulkan":
        pytest.skip("a tensor on Vulkan must be under 2 GiB")
    table[239674] = np.arange(8960) % 251
    module = build(
        parse("(uint8[262144, 8960] table, int64 row) => (y) { y = Gather(table, row) }")
    )
    assert np.array_equal(module.run({"table": table, "row": np.int64(239674)})["y"], table[239674])


@pytest.mark.parametrize(("reduction", "expected"), [("add", [0, 1, 1, 1]), ("mul", [0, 0, 0, 1])])
def test_booleans_are_scattered_by_or_and_and(run, reduction, expected):
    node = f'y = ScatterElements<reduction = "{reduction}">(x, i, u)'
    inputs = {"x": np.bool_([0, 0, 1, 1]), "u": np.bool_([0, 1, 0, 1])}
    text = f"(bool[4] x, bool[4] u) => (y) {{ {node} }}"
    assert run(text, constants={"i": [0, 1, 2, 3]}, **inputs) == {"y": expected}


def test_an_initializer_listed_as_an_input_is_not_asked_for(run):
    results = run(
        "(float[2] x, float[2] w) => (y) { y = Add(x, w) }",
        constants={"w": np.float32([10, 20])},
        x=np.float32([1, 2]),
    )
    assert results == {"y": [11, 22]}


def test_strided_inputs_mean_their_dense_copies(build):
    module = build(parse("(float[3, 4] x) => (y) { y = Neg(x) }"))
    for x in (count(4, 3).T, count(6, 8)[::2, ::-2], np.asfortranarray(count(3, 4))):
        assert module.run({"x": x})["y"].tolist() == (-x).tolist()


def test_declared_shapes_are_not_trusted(build):
    model = parse("(float[2] x) => (float[7] y) <float[9] t> { t = Neg(x) y = Abs(t) }")
    assert build(model).run({"x": np.float32([1, -2])})["y"].tolist() == [1, 2]
