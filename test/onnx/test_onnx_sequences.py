"""Sequences that pass through loops and branches, or whose length is dynamic."""

import numpy as np
import pytest

import hexir
from hexir import HexirError

from support.onnx_models import assert_close, numpy_meaning, onnx_runtime, parse, random_array

NUMBERS = {"zero": 0, "one": 1, "two": 2, "last": -1, "first": [0], "second": [1], "yes": True}
EMPTY = "start = SequenceEmpty()"
ROW = "item = Gather(x, i)"
# The first i + 1 columns, transposed or not.
COLUMNS = "row = Gather(x, i) end = Add(i, second) item = Slice(row, first, end, second)"
ROWS = f"{COLUMNS.replace('item', 'part')} item = Transpose(part)"
APPEND = "after = SequenceInsert(before, item)"
STACK = "y = ConcatFromSequence<axis = 0, new_axis = 1>(list)"


def graph(nodes, outputs="float[] y"):
    return parse(f"(float[n, 2, 3] x, int64 count) => ({outputs}) {{ {nodes} }}", **NUMBERS)


def looping(start, step, end, outputs="float[] y", condition="yes"):
    body = f"(int64 i, bool go, seq(float[]) before) => (bool on, seq(float[]) after) {{ on = Identity(go) {step} }}"
    return graph(
        f"{start} list = Loop<body = step{body}>(count, {condition}, start) {end}", outputs
    )


def joined(axis, new_axis=0, name="y"):
    return f"{name} = ConcatFromSequence<axis = {axis}, new_axis = {new_axis}>(list)"


def either(condition, then, otherwise, result="after"):
    arms = [f"arm() => (seq(float[]) r) {{ {nodes} }}" for nodes in (then, otherwise)]
    return f"{result} = If<then_branch = {arms[0]}, else_branch = {arms[1]}>({condition})"


def inputs(count, rows=4):
    return {"x": random_array((rows, 2, 3)), "count": np.array(count)}


MODELS = {
    "stack and join": looping(
        EMPTY,
        f"{ROW} {APPEND}",
        f"{joined(-2, 1)} {joined(1, 0, 'z')} n = SequenceLength(list) w = SequenceAt(list, last)",
        "float[] y, float[] z, int64 n, float[] w",
    ),
    "ragged columns": looping(
        EMPTY,
        f"{COLUMNS} {APPEND}",
        f"{joined(-1)} z = SequenceAt(list, last)",
        "float[] y, float[] z",
    ),
    "only some steps add": looping(
        "head = Gather(x, last) start = SequenceConstruct(head)",
        f"{ROW} sum = ReduceSum<keepdims = 0>(item) minus = Neg(sum) big = Less(minus, sum) "
        + either("big", "r = SequenceInsert(before, item)", "r = Identity(before)"),
        joined(0),
    ),
    "ragged rows": looping(EMPTY, f"{ROWS} {APPEND}", joined(0)),
    "scalars": looping(
        EMPTY, f"r = Gather(x, i) item = ReduceSum<keepdims = 0>(r) {APPEND}", STACK
    ),
    "no condition": looping(EMPTY, f"{ROW} {APPEND}", STACK, condition='""'),
    "added in front": looping(
        EMPTY, f"{COLUMNS} after = SequenceInsert(before, item, zero)", joined(1)
    ),
    "added in the middle": looping(
        EMPTY, f"{COLUMNS} at = Div(i, two) after = SequenceInsert(before, item, at)", joined(1)
    ),
    "erased": looping(
        "start = SplitToSequence<keepdims = 0>(x)",
        f"{COLUMNS} more = SequenceInsert(before, item) after = SequenceErase(more, i)",
        joined(1),
    ),
    "reads the item before": looping(
        EMPTY,
        f"{ROW} later = Greater(i, zero) "
        + either(
            "later",
            "p = SequenceAt(before, last) s = Add(p, item) r = SequenceInsert(before, s)",
            "r = SequenceInsert(before, item)",
        ),
        STACK,
    ),
    "skips the first step": looping(
        EMPTY,
        f"{ROW} later = Greater(i, zero) "
        + either("later", "r = SequenceInsert(before, item)", "r = Identity(before)"),
        "y = SequenceLength(list)",
        "int64 y",
    ),
    "one size that the loop finds": looping(
        EMPTY,
        "row = Gather(x, i) none = Mul(i, first) end = Add(none, count) "
        f"item = Slice(row, first, end, second) {APPEND}",
        joined(1, 1),
    ),
    "nested": looping(
        EMPTY,
        """after = Loop<body = inner(int64 j, bool c, seq(float[]) s) => (bool d, seq(float[]) t) {
            d = Identity(c) a = Gather(x, i) b = Gather(a, j) t = SequenceInsert(s, b)
        }>(two, yes, before)""",
        STACK,
    ),
    "reads a fixed list": looping(
        f"{EMPTY} parts = SplitToSequence<axis = 2>(x)",
        f"k = Mod(i, two) item = SequenceAt(parts, k) {APPEND}",
        joined(2),
    ),
    "from a branch": graph(
        "many = Greater(count, one) "
        + either(
            "many",
            "end = Add(count, first) a = Slice(x, first, end) r = SequenceConstruct(a, x)",
            "r = SequenceEmpty()",
            "some",
        )
        + f" list = SequenceInsert(some, x) {joined(0)}"
    ),
    "unbind": graph(f"list = SplitToSequence<keepdims = 0>(x, one) {joined(1, 1)}"),
    "chunks": graph(
        f"list = SplitToSequence(x, count) {joined(0)} z = SequenceAt(list, last)",
        "float[] y, float[] z",
    ),
    "chunks of an inner axis": graph(
        f"t = Transpose(x) list = SplitToSequence<axis = -1>(t, two) {joined(2)}"
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_sequence_matches_onnx_runtime(name):
    module = hexir.compile(MODELS[name], cpu="native")
    for given in (inputs(3), inputs(1, 1), inputs(4, 5)):
        expected = onnx_runtime(MODELS[name], given)
        assert_close(module.run(given), expected)
    assert_close(numpy_meaning(MODELS[name], given), expected)


@pytest.mark.parametrize("name", list(MODELS)[:3])
def test_a_sequence_grows_on_each_device(name, device):
    module = hexir.compile(MODELS[name], cpu="native", placement=f"*={device}", device=device)
    assert_close(module.run(inputs(4)), onnx_runtime(MODELS[name], inputs(4)))


def test_a_loop_of_no_steps_gives_back_its_start():
    model = MODELS["only some steps add"]
    result = hexir.compile(model, cpu="native").run(inputs(0))
    np.testing.assert_array_equal(result["y"], inputs(0)["x"][-1])


@pytest.mark.parametrize(
    ("step", "end", "count", "complaint"),
    [
        (ROW, STACK, 0, "an empty sequence"),
        (COLUMNS, STACK, 2, "items differ in size on axis 1"),
        (COLUMNS, joined(0), 2, "items differ in size on axis 1"),
        (ROW, "y = SequenceAt(list, two)", 2, "a position lies outside its sequence"),
    ],
)
def test_what_onnx_runtime_cannot_run_fails_the_run(step, end, count, complaint):
    model = looping(EMPTY, f"{step} {APPEND}", end)
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        onnx_runtime(model, inputs(count))
    with pytest.raises(HexirError, match=complaint):
        hexir.compile(model, cpu="native").run(inputs(count))


def test_items_of_two_ranks_are_refused_in_a_loop():
    with pytest.raises(HexirError, match="the items of a sequence must have one rank"):
        hexir.compile(looping("start = SequenceConstruct(x)", f"{ROW} {APPEND}", STACK))
