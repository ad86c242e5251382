"""Gives each sort the memory that it works in, and tells it how much of the order is used."""

from __future__ import annotations

from hexir.dialect import dims, ops
from hexir.dialect.builder import Builder
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Node, Program


def expand_sorts(program: Program) -> None:
    for node in program.main.find(ops.ArgSort):
        if type(op := node.op) is ops.ArgSort:
            g, (x,) = Builder(program, node), node.operands
            rows = g(ops.MergeSort(op.descending, _used(node)), x)
            node.replace(g.slice(rows, x.rank - 1, 0, x.shape[-1]))


def _used(sort: Node) -> Dim:
    match [user.op for user in sort.result.users]:
        case [ops.Slice(starts, steps, shape)] if (starts[-1], steps[-1]) == (0, 1):
            # Any other size may not be known yet when the sort runs.
            is_known = dims.symbols(shape[-1]) <= dims.symbols(sort.result.type.size)
            return shape[-1] if is_known else -1
    return -1
