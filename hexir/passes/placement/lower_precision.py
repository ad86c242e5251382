"""Lets the matrix products and convolutions on CUDA use tensor cores, as `-precision` asks."""

from __future__ import annotations

import numpy as np
from mlir import ir

from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Block, Node, Program, Value
from hexir.dialect.types import BF16, F16, F32, DType
from hexir.passes.fusion.grouping import VIEWS
from hexir.passes.rewriting import constant_of

_TF32 = "hexir.tf32"
_HALVES = {"f16": F16, "bf16": BF16}
# A cast moves ahead of no more views than this.
_MOST_VIEWS = 8


def lower_precision(program: Program, precision: str) -> None:
    """Needs a placed program. Sums stay in f32, and so do all other ops."""
    if precision == "tf32":
        program.module.operation.attributes[_TF32] = ir.UnitAttr.get()
    elif precision in _HALVES:
        for block in program.main.blocks():
            _narrow_products(program, block, _HALVES[precision])
        program.remove_dead_code()


def allows_tf32(program: Program) -> bool:
    return _TF32 in program.module.operation.attributes


def _narrow_products(program: Program, block: Block, half: DType) -> None:
    copies: dict[tuple[Value, str | None], Value] = {}

    def narrowed(value: Value, user: Node, depth: int = 0) -> Value:
        if (value, user.device) not in copies:
            copies[value, user.device] = narrow(value, user, depth)
        return copies[value, user.device]

    def narrow(value: Value, user: Node, depth: int) -> Value:
        g, producer = Builder(program, user), value.producer
        if (array := constant_of(program, value)) is not None:
            with np.errstate(over="ignore"):
                return _unplaced(g.constant(array.astype(half)))
        if producer and producer.device == user.device:
            # Ahead of the views, a cast becomes part of the epilogue that makes the value.
            if isinstance(producer.op, VIEWS) and depth < _MOST_VIEWS:
                return g(producer.op, narrowed(producer.operands[0], user, depth + 1))
            if isinstance(producer.op, ops.Cast) and producer.operands[0].dtype == half:
                return producer.operands[0]
        return g.cast(value, half)

    for node in block.nodes:
        is_product = isinstance(node.op, ops.Linear | ops.Conv) and node.result.dtype == F32
        if is_product and (node.device or "").startswith("cuda"):
            g = Builder(program, node)
            product = g(node.op, *(narrowed(operand, node) for operand in node.operands))
            node.result.mlir.replace_all_uses_with(g.cast(product, F32).mlir)


def _unplaced(constant: Value) -> Value:
    if constant.producer:
        constant.producer.unplace()
    return constant
