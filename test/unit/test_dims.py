"""Symbolic sizes agree with the same arithmetic on integers."""

import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hexir.dialect import dims
from hexir.errors import HexirError
from hexir.kernel_lang.loops import delinearize, linearize

N, M = dims.symbol("n"), dims.symbol("past:0")
SYMBOLS = {"n": N, "m": M, "i": dims.symbol("i", N + 1), "lane": dims.symbol("lane", 8)}
DIVISIONS = (operator.floordiv, operator.mod)

leaves = st.integers(-9, 33) | st.sampled_from(list(SYMBOLS))
divisors = st.sampled_from([2, 3, 8, 16, (operator.add, "n", 1)])
trees = st.recursive(
    leaves,
    lambda inner: (
        st.tuples(
            st.sampled_from([operator.add, operator.sub, operator.mul, min, max]), inner, inner
        )
        | st.tuples(st.sampled_from(DIVISIONS), inner, divisors)
    ),
    max_leaves=7,
)


@st.composite
def points(draw):
    n = draw(st.integers(0, 40))
    return {
        "n": n,
        "m": draw(st.integers(0, 40)),
        "i": draw(st.integers(0, n)),
        "lane": draw(st.integers(0, 7)),
    }


def evaluate(tree, values):
    if not isinstance(tree, tuple):
        return values.get(tree, tree)
    function, a, b = tree
    if values is SYMBOLS:
        function = {min: dims.minimum, max: dims.maximum}.get(function, function)
    return function(evaluate(a, values), evaluate(b, values))


@settings(max_examples=400)
@given(trees, trees, points())
def test_simplifying_and_proving_are_sound(first, second, point):
    a, b = evaluate(first, SYMBOLS), evaluate(second, SYMBOLS)
    values = {**point, "past:0": point["m"]}
    assert dims.substitute(a, values) == evaluate(first, point)
    assert dims.substitute(dims.parse(str(a)), values) == evaluate(first, point)
    assert not dims.at_most(a, b) or evaluate(first, point) <= evaluate(second, point)


def test_a_reshaped_index_comes_back_together():
    shape = (N, M + 1, 12, 64)
    index = tuple(dims.symbol(f"i{axis}", size) for axis, size in enumerate(shape))
    assert delinearize(linearize(index, shape), shape) == index
    assert linearize(delinearize(N, shape), shape) == N


def test_a_lane_does_not_cross_a_panel():
    assert (8 * N + SYMBOLS["lane"]) // 16 == N // 2


@pytest.mark.parametrize("text", ["", "n +", "n / 2", "n // 0", "f(n)", "1.5", "(" * 999])
def test_what_is_no_size_is_refused(text):
    with pytest.raises(HexirError, match="is not a size"):
        dims.parse(text)
