"""Comparing a traced function with NumPy, which runs the same function on the same arguments."""

import numpy as np

from hexir.dialect.context import ir_context
from hexir.dialect.interpreter import interpret
from hexir.frontend.tracing.replay import replay
from hexir.frontend.tracing.tracer import trace_function
from hexir.frontend.tracing.trees import flatten

TOLERANCES = {2: 4e-3, 4: 2e-5, 8: 1e-12}


def interpreted(function, *arguments):
    """The results as a list. It checks the tracer without the cost of compiling."""
    inputs = []
    tape, _ = trace_function(function, ((), tuple(flatten(x, inputs) for x in arguments)), {})
    with ir_context():
        program = replay(tape)
        return list(
            interpret(program, dict(zip(program.input_names, inputs, strict=True))).values()
        )


def by_numpy(function, *arguments):
    with np.errstate(all="ignore"):
        return function(*arguments)


def assert_agrees(got, expected, label="", absolute=1.0):
    """In shape, type and value."""
    if isinstance(expected, tuple | list):
        for pair in zip(got, expected, strict=True):
            assert_agrees(*pair, label, absolute)
        return
    got, expected = np.asarray(got), np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), label
    if expected.dtype.kind == "f":
        tolerance = TOLERANCES[expected.itemsize]
        np.testing.assert_allclose(got, expected, tolerance, tolerance * absolute, err_msg=label)
    else:
        np.testing.assert_array_equal(got, expected, label)
