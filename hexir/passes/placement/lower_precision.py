"""Lets the products on CUDA use tensor cores: those of a 16-bit model, and others if asked."""

from __future__ import annotations

import dataclasses

from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Block, Node, Program, Value
from hexir.dialect.ops import VIEWS
from hexir.dialect.types import F32, HALVES_BY_NAME, DType, TensorType
from hexir.dialect.weights import derived
from hexir.hardware import kind_of
from hexir.passes.rewriting import loader_of

# A cast moves ahead of no more views than this.
_MOST_VIEWS = 8


def lower_precision(program: Program, precision: str) -> None:
    """Needs a placed program. Sums stay in f32, and so do all other ops."""
    for block in program.main.blocks():
        _narrow_products(program, block, precision)
    program.remove_dead_code()


def _narrow_products(program: Program, block: Block, precision: str) -> None:
    copies: dict[tuple[Value, DType, str | None], Value] = {}

    def narrowed(value: Value, half: DType, user: Node, depth: int = 0) -> Value:
        key = value, half, user.device
        if key not in copies:
            copies[key] = value if value.dtype == half else narrow(value, half, user, depth)
        return copies[key]

    def narrow(value: Value, half: DType, user: Node, depth: int) -> Value:
        g, producer = Builder(program, user), value.producer
        if load := loader_of(program, value):
            kind = TensorType(value.shape, half)
            return _unplaced(g.deferred(kind, derived(ops.Cast(half).reference, load)))
        if producer and producer.device == user.device:
            # Ahead of the views, a cast becomes part of the epilogue that makes the value.
            if isinstance(producer.op, VIEWS) and depth < _MOST_VIEWS:
                return g(producer.op, narrowed(producer.operands[0], half, user, depth + 1))
            if isinstance(producer.op, ops.Cast) and producer.operands[0].dtype == half:
                return producer.operands[0]
        return g.cast(value, half)

    for node in block.nodes:
        if not kind_of(node.device).has_tensor_cores or not isinstance(op := node.op, ops.Product):
            continue
        if node.result.dtype == F32 and (name := op.half or precision) in HALVES_BY_NAME:
            for position, operand in enumerate(node.operands):
                node.set_operand(position, narrowed(operand, HALVES_BY_NAME[name], node))
            node.set_op(dataclasses.replace(op, half=name))  # type: ignore[arg-type]


def _unplaced(constant: Value) -> Value:
    if constant.producer:
        constant.producer.unplace()
    return constant
