"""Looks tokens up in a product's weights, where the table is only their transpose."""

from __future__ import annotations

import numpy as np

from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Program, Value
from hexir.passes.rewriting import loader_of


def tie_embeddings(program: Program) -> None:
    """Equal contents count, since exporters often write a tied embedding twice."""
    for node in program.main.find(ops.Gather):
        table, ids = node.operands
        if node.op != ops.Gather(0) or table.rank != 2 or not loader_of(program, table):
            continue
        matrices = (product.operands[1] for product in program.main.find(ops.Linear))
        if twin := next((x for x in matrices if _is_transpose(program, x, table)), None):
            if twin.producer != program.main.first:  # It may come after the gather, or in a body.
                twin.mlir.owner.move_before(program.main.first.mlir)
            node.replace(columns_as_rows(Builder(program, node), twin, ids))


def columns_as_rows(g: Builder, matrix: Value, ids: Value) -> Value:
    return g.transpose(g(ops.Gather(1), matrix, ids), (*range(1, ids.rank + 1), 0))


def _is_transpose(program: Program, matrix: Value, table: Value) -> bool:
    is_stored = isinstance(matrix.op, ops.Weight | ops.Constant)
    if not is_stored or matrix.type != table.type.with_shape(table.shape[::-1]):
        return False
    a, b = (load() for x in (matrix, table) if (load := loader_of(program, x)))
    # In bands, which stay in the cache as they are transposed.
    bands = (slice(start, start + 256) for start in range(0, len(b), 256))
    return all(np.array_equal(a.T[band], b[band]) for band in bands)
