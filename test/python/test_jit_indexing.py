"""Random keys read and write what they do in NumPy."""

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy_agreement import assert_agrees, interpreted

import hexir

SHAPE = (3, 4, 5, 3)
PAIR = np.array([2, 0])
SLICES = [slice(None), slice(1, None), slice(None, None, -2)]
INDICES = [1, -1, np.array(2), PAIR, PAIR - 2, [0, 1], np.array([[1], [2], [0]])]


@st.composite
def keys(draw):
    """For SHAPE. An Ellipsis stands for any number of axes, and most often for none."""
    masks = [np.arange(size) % (size - 1) == 0 for size in SHAPE]
    key = [draw(st.sampled_from([*SLICES, *INDICES, mask])) for mask in masks]
    start = draw(st.integers(0, len(key)))
    key[start : start + draw(st.sampled_from([0, 0, 1, 2]))] = [...] * draw(st.integers(0, 1))
    if not any(item is ... for item in key):
        key = [item for item in key if np.asarray(item).dtype != bool]
    for _ in range(draw(st.integers(0, 2))):
        key.insert(draw(st.integers(0, len(key))), None)
    return tuple(key)


@settings(max_examples=200)
@given(keys())
@example((slice(None), PAIR, ..., PAIR, slice(None)))
@example((slice(None), slice(None), 1, ..., PAIR))
def test_reads_and_writes_agree_with_numpy(key):
    def function(x, values, pair):
        traced_key = tuple(pair if item is PAIR else item for item in key)
        written = x.copy()
        written[traced_key] = values
        return x[traced_key], written

    x = np.arange(np.prod(SHAPE), dtype=np.float32).reshape(SHAPE)
    arguments = x, np.asarray(-1 - x[key]), PAIR
    assert_agrees(interpreted(function, *arguments), function(*arguments), str(key))


def test_an_ellipsis_of_no_axes_parts_indices():
    x = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
    result = hexir.jit(lambda x, i: x[:, i, ..., i])(x, PAIR)
    assert result.tolist() == [[12, 32, 52], [0, 20, 40]]
