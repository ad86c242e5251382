"""Moving a slice up the graph changes no result, and hides no error."""

import numpy as np
import pytest

from hexir.dialect import ops
from hexir.dialect.interpreter import interpret
from hexir.errors import HexirError
from hexir.passes.prepare.checks import check_sizes
from hexir.passes.prepare.trim import trim
from hexir.passes.work import flops

from conformance.framework import Case, build, inputs_of


def _step(g, x, earlier, rng):
    """A random op on `x`, which may mix along any axis."""
    axis, rank = int(rng.integers(x.rank)), x.rank
    match rng.integers(9):
        case 0:
            return g.transpose(x, rng.permutation(rank).tolist())
        case 1 if rank > 1:
            return g(ops.Linear(), x, g.transpose(x, (*range(rank - 2), rank - 1, rank - 2)))
        case 2 if rank > 2:
            rows = g.reshape(x, (x.shape[0] * x.shape[1], *x.shape[2:]))
            return g.reshape(g(ops.Softmax(), rows), x.shape)
        case 3 if rank > 1:
            return g(ops.Reduce("sum", (axis,)), x)
        case 4:
            return g(ops.Sub(), x, g(ops.Reduce("max", tuple(range(axis))), x)) if axis else x
        case 5 if rank < 4:
            return g.broadcast(x, (2, *x.shape))
        case 6:
            return g(ops.LayerNorm(), g(ops.Scan(), x), 2.0, 1.0)
        case 7:
            return g.reshape(g(ops.Tanh(), g.reshape(x, (x.type.size,))), x.shape)
    return g(ops.Add(), x, next(y for y in earlier if y.shape == x.shape))


def _random_graph(seed, symbolic):
    def graph(g, x):
        rng, values = np.random.default_rng(seed), [x]
        for _ in range(rng.integers(1, 6)):
            values.append(_step(g, values[-1], values, rng))
        x = values[-1]
        axis = int(rng.integers(x.rank))
        if rng.integers(2):
            return g(ops.Gather(axis), x, g.constant(np.array(rng.integers(-2, 2))))
        length = int(rng.integers(1, 3))
        return g.slice(x, axis, (x.shape[axis] - length) * int(rng.integers(2)), length)

    x = np.random.default_rng(seed).standard_normal((4, 5, 6))
    return Case(graph, [x], fixed=() if symbolic else None, folds=False)


def _work(program):
    return sum(flops(node) for node in program.main.nodes if len(node.results) == 1)


@pytest.mark.parametrize("symbolic", [False, True])
def test_random_graphs_keep_their_results(symbolic, ir_context):
    trimmed = 0
    for seed in range(120):
        cases = {"y": _random_graph(seed, symbolic)}
        program, inputs = build(cases), inputs_of(cases)
        expected, before = interpret(program, inputs)["y"], _work(program)
        trim(program)
        np.testing.assert_allclose(interpret(program, inputs)["y"], expected, 1e-9, 1e-9)
        trimmed += _work(program) != before
    assert trimmed > 40


def test_the_last_row_of_none_is_an_error_before_anything_is_read(ir_context):
    def last_row(g, x):
        return g(ops.Gather(0), g(ops.Softmax(), x), g.constant(np.array(-1)))

    program = build({"y": Case(last_row, [np.ones((4, 5))], fixed=(), folds=False)})
    check_sizes(program)
    trim(program)
    assert isinstance(program.main.nodes[0].op, ops.Require)
    with pytest.raises(HexirError, match="out of range"):
        interpret(program, {"y.0": np.ones((0, 5))})
