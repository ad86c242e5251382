"""Gives CUDA's tiled products 16-bit operands, for the tensor cores.

Under `-precision`, the tensors between kernels are stored in 16 bits too. Arithmetic stays in f32: a
kernel widens what it reads, and rounds what it stores. A product of a few rows gains nothing by it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Block, Node, Program, Value
from hexir.dialect.ops import VIEWS
from hexir.dialect.types import F32, HALVES_BY_NAME, DType
from hexir.hardware import kind_of
from hexir.passes.fusion.grouping import find_groups
from hexir.passes.rewriting import behind_views, device_of
from hexir.passes.work import has_few_rows

# A cast moves ahead of no more views than this.
_MOST_VIEWS = 8
_NAMES = {dtype: name for name, dtype in HALVES_BY_NAME.items()}
# These neither magnify a small error, nor expect huge numbers as the softmax of a mask does.
_AVERAGES = (ops.LayerNorm, ops.Pool, ops.Reduce)
_MILD = (
    *(ops.Movement, ops.Add, ops.Sub, ops.Mul, ops.Max, ops.Min, ops.Tanh),
    *(ops.Relu, ops.LeakyRelu, ops.Elu, ops.Sigmoid, ops.Swish, ops.Mish, ops.Gelu),
)


def narrow_values(program: Program, precision: str) -> None:
    """Needs regions, and the weights that `lower_precision` narrowed."""
    halves = {x: _half(program, x, precision) for x in program.main.find(ops.Product)}
    by_block: dict[Block, dict[Node, DType]] = {}
    for node, half in halves.items():
        if half is not None:
            by_block.setdefault(node.block, {})[node] = half
    for block, products in by_block.items():
        if (asked := HALVES_BY_NAME.get(precision)) is not None:
            rounding = {node for node in products if products[node] == asked}
            for node in _storable(program, block, rounding):
                _store_narrow(program, node, asked)
        _narrow_operands(program, products)
    if by_block:
        program.remove_dead_code()


def _half(program: Program, product: Node, precision: str) -> DType | None:
    """The type to which a product rounds its operands, if any."""
    op, right = product.op, product.operands[1]
    assert isinstance(op, ops.Product)
    has_cores = kind_of(device_of(product)).has_tensor_cores
    if not has_cores or product.result.dtype != F32 or has_few_rows(program, product):
        return None
    stored = behind_views(right, ops.Cast, ops.Update)
    if isinstance(stored.op, ops.State) and stored.dtype in _NAMES and not op.half:
        return stored.dtype
    # Whoever allows 8 bits has no need of more, and bf16 cannot overflow.
    is_lenient = isinstance(right.op, ops.Dequantize) and right.op.int8_products
    choices = (op.half, precision, "bf16" if is_lenient else "")
    return next((HALVES_BY_NAME[name] for name in choices if name in HALVES_BY_NAME), None)


def _storable(program: Program, block: Block, products: set[Node]) -> list[Node]:
    """The kernels' results that may be rounded.

    Such a one comes from a product or is rounded by one anyway, and only mild ops lie between it and
    a rounding or an average, on every path. One that leaves the block stays as it is.
    """
    nodes = [node for node in block.nodes if len(node.results) == 1]
    downstream: set[Node | None] = set(products)
    for node in nodes:
        is_total = isinstance(node.op, ops.Reduce)  # It may be far larger than its terms.
        if not is_total and any(x.producer in downstream for x in node.operands):
            downstream.add(node)
    rounded, tolerant, escaping, inside = set(products), set[Node](), set[Node](), set(nodes)
    for node in reversed(nodes):
        users = node.result.users
        direct = [x for x in users if x in products or isinstance(x.op, VIEWS)]
        is_rounded = not rounded.isdisjoint(direct)
        if is_rounded and node not in products:
            rounded.add(node)
        if all(
            x in products
            or isinstance(x.op, _AVERAGES)
            or (isinstance(x.op, _MILD) and x in tolerant)
            for x in users
        ):
            tolerant.add(node)
        if is_rounded:
            downstream.add(node)
        if any(
            x not in inside
            or isinstance(x.op, ops.Dispatch | ops.Write)
            or (isinstance(x.op, VIEWS) and x in escaping)
            for x in users
        ):
            escaping.add(node)
    chosen = (tolerant & downstream) - escaping
    lasts = (group.last for group in find_groups(program, block))
    return [node for node in lasts if node in chosen and node.result.dtype == F32]


def _store_narrow(program: Program, node: Node, half: DType) -> None:
    uses = [(use.owner, use.operand_number) for use in node.result.mlir.uses]
    g = Builder(program, node)
    wide = g(ops.Cast(F32), g(ops.Cast(half), node.result))
    node.mlir.move_before(g.built[0].mlir)
    for user, position in uses:
        user.operands[position] = wide.mlir


def _narrow_operands(program: Program, products: Mapping[Node, DType]) -> None:
    """`products` are those of one block. A quantised matrix is left for the schedule to decode."""
    copies: dict[tuple[Value, DType], Value] = {}

    def narrowed(value: Value, half: DType, user: Node, depth: int = 0) -> Value:
        if (value, half) not in copies:
            copies[value, half] = value if value.dtype == half else narrow(value, half, user, depth)
        return copies[value, half]

    def narrow(value: Value, half: DType, user: Node, depth: int) -> Value:
        g, producer = Builder(program, user), value.producer
        if producer and producer.block == user.block:
            # Ahead of the views, a cast becomes part of the kernel that makes the value.
            if isinstance(producer.op, VIEWS) and depth < _MOST_VIEWS:
                return g(producer.op, narrowed(producer.operands[0], half, user, depth + 1))
            if isinstance(producer.op, ops.Cast) and producer.operands[0].dtype == half:
                return producer.operands[0]
        return g.cast(value, half)

    for node, half in products.items():
        for position, operand in enumerate(node.operands):
            if position == 0 or not isinstance(operand.op, ops.Decode):
                node.set_operand(position, narrowed(operand, half, node))
        node.set_op(dataclasses.replace(node.op, half=_NAMES[half]))  # type: ignore[call-arg]
