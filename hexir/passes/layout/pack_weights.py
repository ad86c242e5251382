"""Stores the constant right operand of a product as panels, in the order that kernels read it.

A [k, n] matrix becomes [n / 16, k, 16], padded with zeros, for every instruction set and GPU alike.
The product sees the matrix through views, so no op and no target needs to know of the layout.
"""

from __future__ import annotations

import numpy as np

from hexir.dialect import folding, ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Program, Value
from hexir.dialect.types import I8, Array
from hexir.hardware import PANEL
from hexir.passes.rewriting import constant_of


def pack_weights(program: Program) -> None:
    packed: dict[tuple[Value, int], ops.Weight] = {}
    for node in program.main.find(ops.Linear, ops.Conv):
        match node.op:
            case ops.Linear():
                batch_rank = node.operands[1].rank - 2
            case ops.Conv(channels_last=True, groups=1):
                batch_rank = 0
            case _:
                continue
        weight = node.operands[1]
        array = constant_of(program, weight)
        # Padding a narrow matrix would more than double it.
        if array is None or array.size <= folding.SMALL or array.shape[-1] < PANEL // 2:
            continue
        if (weight, batch_rank) not in packed:
            packed[weight, batch_rank] = program.weights.add(_panels(array, batch_rank))
        if isinstance(node.op, ops.Linear) and _has_reduced_range(array):
            node.set_op(ops.Linear(reduced_range=True))
        g = Builder(program, node)
        rows = g.transpose(g(packed[weight, batch_rank]), (0, 2, 1, 3))
        padded = g.reshape(rows, (*weight.shape[:-1], rows.shape[2] * PANEL))
        node.set_operand(1, g.slice(padded, weight.rank - 1, 0, weight.shape[-1]))
    program.remove_dead_code()


def _has_reduced_range(array: Array) -> bool:
    return bool(array.dtype == I8 and array.min() >= -64 and array.max() <= 64)


def _panels(array: Array, batch_rank: int) -> Array:
    """[batch, panel, k, 16]"""
    batch, n = int(np.prod(array.shape[:batch_rank])), array.shape[-1]
    matrices = array.reshape(batch, -1, n)
    panels = np.zeros((batch, -(-n // PANEL), matrices.shape[1], PANEL), array.dtype)
    for number, start in enumerate(range(0, n, PANEL)):
        panels[:, number, :, : min(PANEL, n - start)] = matrices[:, :, start : start + PANEL]
    return panels
