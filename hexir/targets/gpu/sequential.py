"""Scans, sorts and scatters, which write each row or column of their result in place."""

from __future__ import annotations

from mlir import ir

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.kernel.bodies import Body
from hexir.kernel.contract import INDEPENDENT, Role
from hexir.kernel.loops import Condition, both
from hexir.kernel.scalar import Scalar
from hexir.targets.gpu.lanes import power_of_two
from hexir.targets.gpu.workgroup import Workgroup

_THREADS_ALONE = 64
_COLUMNS = 32


def sequential(group: Workgroup) -> None:
    """A team of threads for each row or column, or one thread if it has no work to share."""
    count, loop, target = group.elements.iterations(), group.kernel.parallel_loop, group.target
    team, teams = 1, _THREADS_ALONE
    if target.barrier_orders_global_memory and _has_shared_loop(loop):
        side_by_side = _COLUMNS if group.kernel.role == Role.COLUMNS else 1
        teams = power_of_two(group.estimate(count), 1, side_by_side)
        length = group.estimate(group.kernel.output.type.size) / group.estimate(count)
        team = power_of_two(length, 1, min(512, target.max_threads) // teams)

    with group.run((dims.ceildiv(count, teams),), team * teams) as (block,):
        position = block * teams + group.thread % teams
        if team == 1:
            with group.within(position, count) as iteration:
                group.elements.iterate(iteration)
        else:
            inside = group.loops.less(position, count)
            body = _TeamBody(group, group.thread // teams, team, inside)
            body.known[loop.regions[0].blocks[0].arguments[0]] = group.clamp(position, count)
            body.run(loop.regions[0].blocks[0])


class _TeamBody(Body):
    """The team shares a loop of independent steps, and its first member runs any other that stores.

    The loops around those have the same length for all threads, so that they meet at the barriers.
    """

    def __init__(self, group: Workgroup, member: Dim, team: int, inside: Condition) -> None:
        super().__init__(group.elements, {})
        self.group, self.member, self.team, self.inside = group, member, team, inside

    def _loop(self, operation: ir.Operation) -> list[Scalar]:
        if operation.results or (
            INDEPENDENT not in operation.attributes and _has_shared_loop(operation)
        ):
            return super()._loop(operation)
        loops, block = self.loops, operation.regions[0].blocks[0]
        stop = self.dim(operation.operands[1])
        workers = self.team if INDEPENDENT in operation.attributes else 1
        with (
            loops.when(both(self.inside, loops.less(self.member, workers))),
            loops.loop(dims.ceildiv(stop, workers)) as lap,
            self.group.within(lap * workers + self.member, stop) as step,
        ):
            Body(self.elements, {**self.known, block.arguments[0]: step}).run(block)
        self.group.barrier()
        return []


def _has_shared_loop(operation: ir.Operation) -> bool:
    inner = (view.operation for r in operation.regions for b in r.blocks for view in b.operations)
    return INDEPENDENT in operation.attributes or any(map(_has_shared_loop, inner))
