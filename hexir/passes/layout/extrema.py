"""Finds a tensor's least and greatest element in one of a GPU's kernels, as quantising it needs."""

from __future__ import annotations

import numpy as np

from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import HOST, Program
from hexir.dialect.types import FLOATS
from hexir.passes.rewriting import device_of


def pair_extrema(program: Program) -> None:
    """The least of x is minus the greatest of -x, so both are one reduction with two results."""
    wholes = {
        (node.operands[0], node.block, op.combine): node
        for node in program.main.find(ops.Reduce)
        if isinstance(op := node.op, ops.Reduce) and node.result.rank == 0
        if node.result.dtype in FLOATS and device_of(node) != HOST
    }
    pairs = [
        (least, wholes[x, block, "max"])
        for (x, block, combine), least in wholes.items()
        if combine == "min" and (x, block, "max") in wholes
    ]
    for least, most in pairs:
        g = Builder(program, least if least.mlir.is_before_in_block(most.mlir) else most)
        g.absorb(least, most)
        (x,) = least.operands
        signs = g.constant(np.array([-1, 1], x.dtype).reshape(2, *[1] * x.rank))
        both = g(ops.Reduce("max", tuple(range(1, x.rank + 1))), g(ops.Mul(), signs, x))
        low, high = (g.reshape(g.slice(both, 0, n, 1), ()) for n in range(2))
        low = g(ops.Neg(), low)
        least.replace(low)
        most.replace(high)
