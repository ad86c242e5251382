"""What an op will cost once later passes have fused it and chosen its algorithm."""

from __future__ import annotations

from collections.abc import Callable

from hexir.dialect import ops
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Node, Value
from hexir.dialect.kernels import in_memory
from hexir.dialect.types import F64
from hexir.passes.layout.winograd import winograd_flops
from hexir.passes.placement.costs import Arithmetic, Work
from hexir.passes.work import flops


def work_of(node: Node, measure: Callable[[Dim], int]) -> Work:
    op, result = node.op, node.result
    if isinstance(op, ops.Reshape | ops.State):
        return Work()
    count, written, kind = measure(flops(node)), measure(result.type.nbytes), _arithmetic(node)
    if isinstance(op, ops.Elementwise | ops.Movement | ops.Gather):
        # These usually join a neighbour's kernel. An instruction is a multiply-add's two flops.
        count *= 2 * getattr(op, "cost", 1)
        return Work(count, 0 if _stays_in_registers(result) else written, 0, kind)
    sources = (in_memory(x) or [x] for x in node.operands)
    read = sum(measure(x.type.nbytes) for source in sources for x in source)
    return Work(count, read + written, 1, kind, winograd_flops(node, measure))


def _stays_in_registers(value: Value) -> bool:
    users = set(value.users)
    return len(users) == 1 and isinstance(users.pop().op, ops.Elementwise)


def _arithmetic(node: Node) -> Arithmetic:
    if isinstance(node.op, ops.Product):
        if node.operands[0].dtype.itemsize == 1:
            return "int8"
        if isinstance(weights := node.operands[1].op, ops.Dequantize) and weights.int8_products:
            return "quantized"
    return "f64" if node.result.dtype == F64 else "f32"
