"""Stores the weights of CUDA's products in 16 bits, if asked. `narrow_values` does the rest."""

from __future__ import annotations

import dataclasses

from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Node, Program, Value
from hexir.dialect.types import F32, HALVES_BY_NAME, DType, TensorType
from hexir.dialect.weights import derived
from hexir.hardware import kind_of
from hexir.passes.rewriting import loader_of

# A weight behind more views than this stays as it is.
_MOST_VIEWS = 8


def lower_precision(program: Program, precision: str) -> None:
    """Needs a placed program. It comes before the layout, which packs the narrow weights."""
    copies: dict[tuple[Value, DType], Value] = {}

    def narrowed(value: Value, half: DType, user: Node, depth: int = 0) -> Value | None:
        if (load := loader_of(program, value)) is None:
            producer = value.producer
            if not producer or not isinstance(producer.op, ops.VIEWS) or depth == _MOST_VIEWS:
                return None
            source = narrowed(producer.operands[0], half, user, depth + 1)
            return source and Builder(program, user)(producer.op, source)
        if (value, half) not in copies:
            g, kind = Builder(program, program.main.first), TensorType(value.shape, half)
            copies[value, half] = g.deferred(kind, derived(ops.Cast(half).reference, load))
            g.built[-1].unplace()
        return copies[value, half]

    for node in program.main.find(ops.Product):
        op = node.op
        assert isinstance(op, ops.Product)
        if not kind_of(node.device).has_tensor_cores or node.result.dtype != F32:
            continue
        if (half := HALVES_BY_NAME.get(name := op.half or precision)) is None:
            continue
        for position, operand in enumerate(node.operands):
            if operand.dtype == F32 and (weights := narrowed(operand, half, node)):
                node.set_operand(position, weights)
                node.set_op(dataclasses.replace(op, half=name))  # type: ignore[arg-type]
    program.remove_dead_code()
