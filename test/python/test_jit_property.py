"""Random expressions on random types and shapes give what NumPy gives, in value and in type."""

import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy_agreement import assert_agrees, by_numpy

import hexir

DTYPES = ["bool", "int8", "uint8", "int16", "uint32", "int64", "float32", "float64"]
# On quarters these are exact, so they may feed a comparison or a rounding.
EXACT = """
    ({} + {}); ({} - {}); ({} * {}); (-{}); abs({}); ({} // {}); ({} % {}); ({} < {}); ({} == {})
    ({} & {}); ({} ^ {}); (~{}); np.maximum({}, {}); np.where({}, {}, {}); np.clip({}, {}, {})
    np.floor({}); np.logical_or({}, {}); np.sum({}); np.max({}, keepdims=True); np.argmin({})
    np.flip({}); np.stack([{}] * 2, -1).sum(-1); np.ravel({})[-1]; np.square({})
"""
INEXACT = "{}; {}; ({} / {}); np.tanh({}); np.sin({}); np.sqrt({}); np.hypot({}, {}); np.mean({})"


def applications(templates, operands):
    def filled(template):
        count = template.count("{}")
        return st.tuples(*[operands] * count).map(lambda parts: template.format(*parts))

    return st.sampled_from(
        [t.strip() for t in templates.strip().replace("\n", ";").split(";")]
    ).flatmap(filled)


LEAVES = st.sampled_from([*"abcabcs", "2", "1.5"])
EXPRESSIONS = applications(
    INEXACT, st.recursive(LEAVES, lambda inner: applications(EXACT, inner), max_leaves=5)
)


@st.composite
def arguments(draw):
    shapes = draw(arrays.mutually_broadcastable_shapes(num_shapes=3, max_dims=3, max_side=19))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    values = [
        (
            rng.integers(-20, 20, shape) // 4
            if "int" in dtype
            else rng.integers(-20, 20, shape) / 4
        ).astype(dtype)
        for shape in shapes.input_shapes
        for dtype in [draw(st.sampled_from(DTYPES))]
    ]
    return *values, draw(st.sampled_from([3, 0.25, True]))


@settings(max_examples=30, phases=[Phase.generate])
@given(st.lists(EXPRESSIONS, min_size=8, max_size=8), arguments())
def test_traced_expressions_agree_with_numpy(texts, values):
    functions, expected = {}, {}
    for text in ["a", *texts]:
        function = eval(f"lambda a, b, c, s: {text}")
        try:
            expected[text] = by_numpy(function, *values)
        except (TypeError, ArithmeticError):
            continue
        functions[text] = function
    got = hexir.jit(lambda *traced: {text: f(*traced) for text, f in functions.items()})(*values)
    for text in functions:
        assert_agrees(got[text], expected[text], text)
