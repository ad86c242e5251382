"""Turns a wrong answer into an error on drivers that limit a shader's loops.

Lavapipe gives a thread 65535 iterations in all, and after that runs each loop just once. So a
kernel that may need more ends with a loop of two iterations, and counts them.
"""

from __future__ import annotations

import math

from mlir import ir
from mlir.dialects import gpu

from hexir.dialect.types import I32
from hexir.kernel_lang import scalar
from hexir.kernel_lang.loops import Loops
from hexir.targets.vulkan.memory import Access, Interface, StorageBuffer

_MOST_ITERATIONS = 65535
_LOOP_CUT_SHORT = 2  # For the fault flag.


def add_loop_check(launch: gpu.LaunchOp, interface: Interface, flag_binding: int) -> None:
    body = launch.body.blocks[0]
    if _iterations(launch.operation) < _MOST_ITERATIONS:
        return
    with ir.InsertionPoint.at_block_terminator(body):
        loops = Loops()
        two = loops.variable(body.arguments[8]) + 1  # The grid's depth is 1, but no driver knows.
        (count,) = loops.fold((two,), [scalar.constant(0, I32)], lambda _, now: [now[0] + 1])
        with loops.when(count < 2):
            flag = StorageBuffer(loops, I32, interface, flag_binding, Access.WRITE)
            flag.store(0, scalar.constant(_LOOP_CUT_SHORT, I32))


def _iterations(operation: ir.Operation) -> float:
    """A bound on the iterations of all loops in and of an op. Each takes one more to find its end."""
    children = (view for region in operation.regions for block in region for view in block)
    inside = sum(_iterations(view.operation) for view in children if len(view.regions))
    if operation.name not in ("scf.for", "scf.while"):
        return inside
    stop = operation.operands[1].owner if operation.name == "scf.for" else None
    if not isinstance(stop, ir.OpView) or stop.name != "arith.constant":
        return math.inf
    return (abs(int(stop.attributes["value"].value)) + 1) * (inside + 1)
