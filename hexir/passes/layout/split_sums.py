"""Splits a long sum with few results into parts that are added afterwards.

A result is the work of one CPU thread or one GPU block, so such an op would leave the others idle.
"""

from __future__ import annotations

from collections.abc import Mapping

from hexir.dialect import dims, ops
from hexir.dialect.builder import Builder
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Node, Program, Value
from hexir.dialect.types import HALVES, working_dtype
from hexir.hardware import PANEL, DeviceKind, kind_of
from hexir.passes.rewriting import operands_of

# Work for a GPU is split only if the GPU could take this many times as much.
_IDLE_FACTOR = 4


def split_sums(program: Program) -> None:
    """For the CPU."""
    for node in program.main.find(ops.Reduce, ops.Linear):
        is_candidate = node.result.type.is_static and kind_of(node.device).product_tile is None
        if is_candidate and (value := _split(Builder(program, node), node)):
            node.replace(value)


def split_gpu_reductions(program: Program) -> None:
    """For each variant. A GPU's schedules split a product within one kernel."""
    typical = program.size_class.typical if program.size_class else {}
    for node in program.main.find(ops.Reduce):
        kind, op, (x,) = kind_of(node.device), node.op, node.operands
        if kind.product_tile and node.result.type.is_static and isinstance(op, ops.Reduce):
            axis, parts, length = _gpu_reduction(kind, op, x, node.result, typical)
            if parts > 1:
                node.replace(_reduce_in_parts(Builder(program, node), op, x, axis, (parts, length)))


def _split(g: Builder, node: Node) -> Value | None:
    kind, result, operands = kind_of(node.device), node.result, node.operands
    match node.op:
        case ops.Reduce() as op:
            (x,) = operands
            axis, parts, length = _cpu_reduction(kind, op, x, result)
            return _reduce_in_parts(g, op, x, axis, (parts, length)) if parts > 1 else None
        case _ if operands[0].dtype in HALVES:
            return None  # The parts would be rounded to 16 bits, or outweigh the operands.
        case ops.Linear() if isinstance(operands[1].op, ops.Decode):
            return None  # The schedule for quantised weights takes a whole matrix.
        case ops.Linear() as op if not operands_of(operands[0], ops.Softmax):
            parts = _cpu_product(kind, result, operands[1].shape[-2])
            return _linear_in_parts(g, op, operands[0], operands[1], parts) if parts > 1 else None
    return None


def _largest_divisor(number: int, most: int) -> int:
    return next((divisor for divisor in range(most, 1, -1) if number % divisor == 0), 1)


def _cpu_product(kind: DeviceKind, result: Value, length: Dim) -> int:
    if isinstance(length, int) and length >= 1 << 14 and dims.at_most(result.type.size, 4096):
        return _largest_divisor(length, kind.parallel_parts)
    return 1


def _cpu_reduction(
    kind: DeviceKind, op: ops.Reduce, x: Value, result: Value
) -> tuple[int, int, Dim]:
    """The axis to cut, into how many parts, and their length."""
    terms = dims.product(x.shape[axis] for axis in op.axes)
    if not (isinstance(terms, int) and terms >= 1 << 18 and dims.at_most(result.type.size, 4)):
        return 0, 1, 0
    shape = x.type.static_shape
    axis = max(op.axes, key=lambda axis: _largest_divisor(shape[axis], kind.parallel_parts))
    parts = _largest_divisor(shape[axis], kind.parallel_parts)
    return axis, parts, shape[axis] // parts


def _gpu_reduction(
    kind: DeviceKind, op: ops.Reduce, x: Value, result: Value, typical: Mapping[str, int]
) -> tuple[int, int, Dim]:
    """A size that is known only at run time is taken to be long, unless it has a typical value."""
    side_by_side = 1 if x.rank - 1 in op.axes else PANEL
    terms = dims.product(x.shape[axis] for axis in op.axes)
    long = [axis for axis in op.axes if not dims.at_most(x.shape[axis], kind.parallel_parts - 1)]
    is_small = dims.at_most(dims.substitute(terms, typical), 1 << 16) or not long
    if is_small or not dims.at_most(
        result.type.size, kind.parallel_parts // _IDLE_FACTOR * side_by_side
    ):
        return 0, 1, 0
    size, step = x.shape[long[0]], PANEL if long[0] == x.rank - 1 else 1
    return long[0], kind.parallel_parts, dims.ceildiv(size, kind.parallel_parts * step) * step


def _linear_in_parts(g: Builder, op: ops.Linear, lhs: Value, rhs: Value, parts: int) -> Value:
    *batch, k, n = rhs.shape
    pieces, rows = g.reshape(lhs, (*lhs.shape[:-1], parts, k // parts)), lhs.rank - 2
    left = g.transpose(pieces, (*range(rows), rows + 1, rows, rows + 2))
    partial = g(op, left, g.reshape(rhs, (*batch, parts, k // parts, n)))
    return g(ops.Reduce("sum", (partial.rank - 3,)), partial)


def _reduce_in_parts(
    g: Builder, op: ops.Reduce, x: Value, axis: int, cut: tuple[int, Dim]
) -> Value:
    """`cut` is the number of parts and their length, which together may be more than `axis` has."""
    wide = g.cast(x, working_dtype(x.dtype))
    high = tuple(dims.product(cut) - size if a == axis else 0 for a, size in enumerate(x.shape))
    if any(size != 0 for size in high):
        identity = ops.COMBINERS[op.combine].identity(wide.dtype)
        wide = g(ops.Pad((0,) * x.rank, high), wide, identity)
    pieces = g.reshape(wide, (*x.shape[:axis], *cut, *x.shape[axis + 1 :]))
    partial = g(ops.Reduce(op.combine, tuple(a + (a >= axis) for a in op.axes)), pieces)
    position = axis - sum(a < axis for a in op.axes)
    return g.cast(g(ops.Reduce(op.combine, (position,)), partial), x.dtype)
