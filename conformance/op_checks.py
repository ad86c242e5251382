"""Compiles a family of cases as one module, and compares its results with the NumPy meaning."""

import numpy as np

from hexir import pipeline
from hexir.dialect.context import ir_context
from hexir.dialect.interpreter import interpret
from hexir.dialect.types import BF16, F16, F32, F64
from hexir.options import Options

from conformance.op_cases import FAMILIES, build_program

TOLERANCES = {F64: 1e-12, F32: 2e-5, F16: 2e-3, BF16: 2e-2}
# Sums that cancel are accurate only relative to their terms; everything else is, element by element.
ELEMENTWISE = ("f32", "f64")


def compile_family(family, *, symbolic=False, **options):
    """The module's bytes, its inputs and the results that it should give."""
    with ir_context():
        program, inputs = build_program(FAMILIES[family], symbolic=symbolic)
        expected = interpret(program, inputs)
        return pipeline.compile_program(program, Options.parse(**options)), inputs, expected


def check_results(family, actual, expected):
    wrong = [name for name in expected if not _agrees(actual[name], expected[name], family)]
    assert not wrong, (
        "\n".join(f"{name}: {actual[name]}, not {expected[name]}" for name in wrong[:2])
        + f"\n{wrong}"
    )


def _agrees(actual, expected, family):
    if actual.dtype != expected.dtype or actual.shape != expected.shape:
        return False
    if expected.dtype not in TOLERANCES:
        return np.array_equal(actual, expected)
    tolerance = TOLERANCES[expected.dtype]
    actual, expected = actual.astype(F64), expected.astype(F64)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    slack = 1e-37 if family in ELEMENTWISE else tolerance * min(largest, 1e3)
    return np.allclose(actual, expected, tolerance, slack, equal_nan=True)
