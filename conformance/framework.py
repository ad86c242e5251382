"""Small graphs for the GPU schedules, many of which are compiled as one module."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from unittest import mock

import numpy as np

import hexir
from hexir import pipeline
from hexir.dialect import dims, ops
from hexir.dialect.builder import Builder
from hexir.dialect.context import ir_context
from hexir.dialect.graph import Program
from hexir.dialect.interpreter import interpret
from hexir.dialect.types import BF16, BOOL, F16, F32, F64, FLOATS, TensorType
from hexir.options import Options
from hexir.targets.gpu.matmul import TILES

# Of the largest element of a result.
TOLERANCES = {F64: 1e-12, F32: 1e-5, F16: 2e-3, BF16: 2e-2}


@dataclass
class Case:
    """`build(g, *inputs)`. A size that is text, such as "n37", is 37 but known only at run time."""

    build: Callable
    shapes: list
    dtype: object = F32

    def input_types(self):
        dtypes = self.dtype if isinstance(self.dtype, list) else [self.dtype] * len(self.shapes)
        shapes = [[dims.symbol(n) if isinstance(n, str) else n for n in s] for s in self.shapes]
        return [TensorType(tuple(s), dtype) for s, dtype in zip(shapes, dtypes, strict=True)]


def random(shape, dtype=F32, seed=0):
    generator = np.random.default_rng([seed, *shape])
    if dtype in FLOATS:
        return np.asarray(generator.standard_normal(shape)).astype(dtype)
    return np.asarray(generator.integers(0, 2 if dtype == BOOL else 100, shape)).astype(dtype)


def build(cases):
    kinds = {name: case.input_types() for name, case in cases.items()}
    inputs = {f"{name}.{i}": kind for name in cases for i, kind in enumerate(kinds[name])}
    program = Program.create(inputs, imported=True)
    g, values = Builder(program), iter(program.main.inputs)
    outputs = {name: cases[name].build(g, *(next(values) for _ in kinds[name])) for name in cases}
    program.set_outputs(outputs)
    return program


def inputs_of(cases):
    return {
        f"{name}.{i}": random([int(n[1:]) if isinstance(n, str) else n for n in shape], x.dtype, i)
        for name, case in cases.items()
        for i, (shape, x) in enumerate(zip(case.shapes, case.input_types(), strict=True))
    }


def compile_cases(cases, **options):
    """The bytes of a module that is wholly on CUDA, unless `placement` says otherwise."""
    with ir_context():
        chosen = Options.parse(**{"placement": "*=cuda", "cpu": "native", **options})
        return pipeline.compile_program(build(cases), chosen)


def preferring(tile):
    """While this is entered, products take the tile, if it suits their types."""
    return mock.patch.dict(TILES, {tile: (1e9, 1e9)})


def load(source, device="cuda"):
    """Without the warning that the simulator took the PTX, since it can run no CUBIN."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*compiled the PTX", hexir.HexirWarning)
        return hexir.load(source, device=device)


def expected_of(cases, inputs):
    with ir_context():
        return interpret(build(cases), inputs)


def run_cases(cases, **options):
    """Each case's result on the simulator, and by the ops' NumPy meaning."""
    inputs = inputs_of(cases)
    found = load(compile_cases(cases, **options)).run(inputs)
    expected = expected_of(cases, inputs)
    return {name: (found[name], expected[name]) for name in cases}


def assert_close(found, expected, tolerance=None):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    if expected.dtype not in FLOATS:
        np.testing.assert_array_equal(found, expected)
        return
    wide = expected.astype(F64)
    largest = np.abs(wide[np.isfinite(wide)]).max(initial=0)
    allowed = (tolerance or TOLERANCES[expected.dtype]) * largest
    np.testing.assert_allclose(found.astype(F64), wide, rtol=0, atol=allowed)


def linear(g, a, b):
    return g(ops.Linear(), a, b)


def flipped(g, x):
    return g.transpose(x, (*range(x.rank - 2), x.rank - 1, x.rank - 2))


def dense(columns):
    """A layer with constant weights, a bias and an activation."""

    def layer(g, x):
        weights, bias = random((x.shape[-1], columns), x.dtype), random((columns,), x.dtype)
        return g(ops.Relu(), g(ops.Add(), linear(g, x, g.constant(weights)), g.constant(bias)))

    return layer


def conv(outputs, window=3, stride=1, pad=1, dilation=1, groups=1):
    def layer(g, x):
        steps = {"strides": (stride,) * 2, "dilations": (dilation,) * 2}
        op = ops.Conv(**steps, low=(pad,) * 2, high=(pad,) * 2, groups=groups, channels_last=True)
        shape = (window, window, x.shape[-1] // groups, outputs)
        return g(op, x, g.constant(random(shape, x.dtype)))

    return layer


def attention(g, q, k, v, keep=None, nan_to_zero=False):
    logits = g(ops.Mul(), linear(g, q, flipped(g, k)), q.shape[-1] ** -0.5)
    if keep is not None:
        logits = g(ops.Select(), keep, logits, g.scalar(-np.inf, q.dtype))
    return linear(g, g(ops.Softmax(nan_to_zero), logits), v)
