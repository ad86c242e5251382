"""Dynamic dimensions: naming, fixing and bounding them, and the errors for inputs that break them."""

import numpy as np
import pytest

import hexir
from hexir import HexirError

from support.onnx_models import parse

NAMED = parse("(float[n, 2] a, float[n, 2] b) => (y) { y = Add(a, b) }")
UNNAMED = parse("(float[?, 2] a, float[?, 2] b) => (y) { y = Add(a, b) }")


def rows(a, b):
    return {"a": np.ones((a, 2), np.float32), "b": np.ones((b, 2), np.float32)}


@pytest.mark.parametrize(
    ("model", "dims", "shapes"),
    [
        (NAMED, {}, [("n", 2), ("n", 2)]),
        (NAMED, {"n": 3}, [(3, 2), (3, 2)]),
        (NAMED, {"b:0": 3}, [(3, 2), (3, 2)]),
        (UNNAMED, {}, [("a:0", 2), ("b:0", 2)]),
        (UNNAMED, {"a:0": 3}, [(3, 2), ("b:0", 2)]),
    ],
)
def test_dimensions_are_addressed_by_name_or_by_axis(model, dims, shapes):
    module = hexir.compile(model, dims=dims, cpu="native")
    assert [port.shape for port in module.inputs] == shapes
    assert module.run(rows(3, 3))["y"].tolist() == [[2, 2]] * 3


def test_inputs_that_disagree_or_break_a_bound_are_named():
    module = hexir.compile(NAMED, dims={"n": (2, 4)}, cpu="native")
    with pytest.raises(HexirError, match=r"(?=.*'a')(?=.*'b')(?=.*\bn\b)"):
        module.run(rows(2, 3))
    for size in (1, 5):
        with pytest.raises(HexirError, match=r"(?=.*'a')(?=.*\bn\b)"):
            module.run(rows(size, size))
    assert module.run(rows(4, 4))["y"].shape == (4, 2)


def test_unnamed_sizes_that_must_agree_are_checked_when_running():
    module = hexir.compile(UNNAMED, cpu="native")
    with pytest.raises(HexirError, match=r"a:0.*b:0"):
        module.run(rows(2, 3))


@pytest.mark.parametrize(
    ("dims", "complaint"),
    [
        ({"m": 3}, "no input has a dynamic dimension 'm'; the choices are n, a:0, b:0"),
        ({"a:1": 3}, "no input has a dynamic dimension 'a:1'"),
        ({"a:rank": 3}, "input 'a': the model declares its rank as 2"),
    ],
)
def test_a_wrong_dimension_is_refused(dims, complaint):
    with pytest.raises(HexirError, match=complaint):
        hexir.compile(NAMED, dims=dims)


def test_the_flags_that_an_error_names_let_two_sizes_of_one_name_differ():
    model = parse("(float[n, 2] a, float[n, 2] b) => (y) { y = Concat<axis = 0>(a, b) }")
    with pytest.raises(HexirError, match=r"-dim=n=LO\.\.HI -dim=b:0=LO\.\.HI"):
        hexir.compile(model, cpu="native").run(rows(2, 3))
    for dims in ({"n": (1, 8), "b:0": (1, 8)}, {"a:0": 2, "b:0": 3}, {"b:0": 3, "n": 2}):
        assert hexir.compile(model, dims=dims, cpu="native").run(rows(2, 3))["y"].shape == (5, 2)


def test_a_rank_that_the_model_leaves_out_is_given_as_a_dimension():
    model = parse("(float[] a, float[] b) => (y) { y = Add(a, b) }")
    module = hexir.compile(model, dims={"a:rank": 2, "a:1": 2, "b:rank": 0}, cpu="native")
    assert [port.shape for port in module.inputs] == [("a:0", 2), ()]
    assert module.run({**rows(3, 3), "b": np.float32(2)})["y"].tolist() == [[3, 3]] * 3
    for rank in (1 << 40, (1, 2)):
        with pytest.raises(HexirError, match="its rank must be one number, of at most 16"):
            hexir.compile(model, dims={"a:rank": rank, "b:rank": 0})
