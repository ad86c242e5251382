"""`-quantize`: stores the weights of products and embedding tables in blocks of a few bits."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Node, Program, Value
from hexir.dialect.ops.quantised import BLOCK
from hexir.dialect.packing import quantised
from hexir.dialect.types import F32, HALVES
from hexir.dialect.weights import Loader
from hexir.errors import warn
from hexir.hardware import PANEL
from hexir.options import QUANTIZATIONS
from hexir.passes.prepare.embeddings import columns_as_rows
from hexir.passes.prepare.simplify import simplify
from hexir.passes.rewriting import loader_of, operands_of

_SENSITIVE_BITS = 8


@dataclass
class _Matrix:
    """[k, n], and the products and gathers that read its columns."""

    k: int
    n: int
    columns: Loader
    """Gives the transpose."""
    readers: list[Node] = field(default_factory=list)


def quantise(program: Program, kind: str | None) -> None:
    if kind is None:
        return
    sensitive = sensitive_readers(program)
    # Looked up before any change, since a node's hash depends on its operands.
    found = [(x, any(node in sensitive for node in x.readers)) for x in _matrices(program)]
    for matrix, is_sensitive in found:
        bits = max(QUANTIZATIONS[kind], _SENSITIVE_BITS * is_sensitive)
        source, _ = _weights_of(matrix.readers[0])
        if isinstance(source.op, ops.Dequantize) and _bits(source) <= bits:
            continue
        g = Builder(program, program.main.first)
        with g.source(source.mlir.location):
            stored = quantised(g, matrix.k, matrix.n, bits, matrix.columns)
        for node in g.built:
            node.unplace()
        if stored:
            for node in matrix.readers:
                node.replace(_read(Builder(program, node), node, stored))
    simplify(program)
    if not program.main.find(ops.Dequantize):
        warn(f"{kind} has no effect: no matrix product or table has float weights to quantise")


def sensitive_readers(program: Program) -> dict[Node, str]:
    """The ops that lose the most by coarse weights, and what each is."""
    found = dict.fromkeys(program.main.find(ops.Gather), "an embedding table")
    pending = [x for block in program.main.blocks() for x in block.outputs]
    seen: set[Node] = set()
    while pending:
        if (node := pending.pop().producer) is None or node in seen:
            continue
        seen.add(node)
        if isinstance(node.op, ops.Product):
            found[node] = "the last product"
        elif not isinstance(node.op, ops.LayerNorm | ops.Concat | ops.Write):
            # Hidden states leave through a norm, and a cache through a concatenation.
            pending += node.operands
    return found


def _weights_of(node: Node) -> tuple[Value, int]:
    """The operand, and its axis that runs across the columns."""
    op = node.op
    return (node.operands[0], op.axis) if isinstance(op, ops.Gather) else (node.operands[1], 1)


def _matrices(program: Program) -> list[_Matrix]:
    found: dict[tuple[Value, int], _Matrix] = {}
    for node in program.main.find(ops.Linear, ops.Gather):
        if (key := _weights_of(node)) not in found and (matrix := _matrix(program, *key)):
            found[key] = matrix
        if key in found:
            found[key].readers.append(node)
    return list(found.values())


def _matrix(program: Program, value: Value, axis: int) -> _Matrix | None:
    if value.rank != 2 or value.dtype not in (F32, *HALVES):
        return None
    if (load := _decoder(program, value)) is None:
        return None
    k, n = value.type.static_shape[:: 1 if axis else -1]
    # Below this, padding would take what the codes save.
    is_large = k >= BLOCK and n >= PANEL
    return _Matrix(k, n, lambda: np.moveaxis(load(), axis, 0)) if is_large else None


def _decoder(program: Program, value: Value) -> Loader | None:
    if not isinstance(op := value.op, ops.Decode):
        return loader_of(program, value)
    operands = operands_of(value, ops.Decode)
    parts = [load for x in operands if (load := _decoder(program, x))]
    return (lambda: op.reference(*(x() for x in parts))) if len(parts) == len(operands) else None


def _bits(matrix: Value) -> int:
    return operands_of(matrix, ops.Dequantize)[0].type.static_shape[2]


def _read(g: Builder, node: Node, matrix: Value) -> Value:
    """What the node gives, from the quantised matrix."""
    if node.op == ops.Gather(0):
        result = columns_as_rows(g, matrix, node.operands[1])
    elif isinstance(node.op, ops.Gather):
        result = g(node.op, matrix, node.operands[1])
    else:
        result = g(ops.Linear(), g.cast(node.operands[0], F32), matrix)
    return g.cast(result, node.result.dtype)
