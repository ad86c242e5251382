"""Stores the constant right operand of a product as panels, in the order that kernels read it.

A [k, n] matrix becomes [n / 16, k, 16], padded with zeros, for every instruction set and GPU alike.
The product sees the matrix through views, so no op and no target needs to know of the layout.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from hexir.dialect import dims, folding, ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Node, Program, Value
from hexir.dialect.types import I8, Array
from hexir.dialect.weights import Loader
from hexir.hardware import PANEL
from hexir.passes.rewriting import loader_of, unshaped


def pack_weights(program: Program) -> None:
    packed: dict[tuple[Value, int], ops.Weight] = {}
    for node in program.main.find(ops.Linear, ops.Conv):
        weight = node.operands[1]
        match node.op:
            case ops.Linear():
                weight = _unsplit(weight)
                batch_rank = weight.rank - 2
            case ops.Conv(channels_last=True, groups=1):
                batch_rank = 0
            case _:
                continue
        load = loader_of(program, weight)
        if load is None or dims.at_most(weight.type.size, folding.SMALL):
            continue
        *outer, n = weight.type.static_shape
        if n < PANEL // 2:
            continue  # Padding would more than double it.
        if (weight, batch_rank) not in packed:
            batch, k = math.prod(outer[:batch_rank]), math.prod(outer[batch_rank:])
            shape = batch, -(-n // PANEL), k, PANEL
            kind = weight.type.with_shape(shape)
            packed[weight, batch_rank] = program.weights.add(kind, partial(_panels, load, shape))
        if isinstance(node.op, ops.Linear) and weight.dtype == I8 and _has_reduced_range(load()):
            node.set_op(ops.Linear(reduced_range=True))
        _read_panels(program, node, 1, packed[weight, batch_rank])
    # An embedding that is tied to a product's weights needs no copy of its own.
    for node in program.main.find(ops.Gather):
        if panels := packed.get((node.operands[0], 0)):
            _read_panels(program, node, 0, panels)
    program.remove_dead_code()


def _unsplit(weight: Value) -> Value:
    """The matrix that `split_sums` cut into parts, so that all its readers share one layout."""
    whole = unshaped(weight)
    is_cut = weight.rank > 2 and whole.rank == weight.rank - 1
    keeps_rest = (whole.shape[:-2], whole.shape[-1:]) == (weight.shape[:-3], weight.shape[-1:])
    return whole if is_cut and keeps_rest else weight


def _read_panels(program: Program, node: Node, position: int, panels: ops.Weight) -> None:
    g, shape = Builder(program, node), node.operands[position].shape
    rows = g.transpose(g(panels), (0, 2, 1, 3))
    padded = g.reshape(rows, (*shape[:-1], rows.shape[2] * PANEL))
    node.set_operand(position, g.slice(padded, len(shape) - 1, 0, shape[-1]))


def _has_reduced_range(array: Array) -> bool:
    return bool(array.min() >= -64 and array.max() <= 64)


def _panels(load: Loader, shape: tuple[int, ...]) -> Array:
    """[batch, panel, k, 16]"""
    array = load()
    # As unsigned integers, since NumPy copies its own types faster than bf16.
    matrices = array.view(f"u{array.itemsize}").reshape(shape[0], shape[2], -1)
    panels = np.zeros(shape, matrices.dtype)
    for number in range(shape[1]):
        columns = matrices[:, :, number * PANEL : (number + 1) * PANEL]
        panels[:, number, :, : columns.shape[-1]] = columns
    return panels.view(array.dtype)
