"""Scans, sorts and scatters, which write each row or column of their result in place."""

from __future__ import annotations

from dataclasses import dataclass

from mlir import ir

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.kernel_lang.contract import INDEPENDENT, Role
from hexir.kernel_lang.elements import BodyInliner
from hexir.kernel_lang.loops import Condition, both
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.vectors import powers_of_two
from hexir.targets.gpu.workgroup import Config, Workgroup

_THREADS_ALONE = 64
_COLUMNS = 32


def candidates(group: Workgroup) -> list[Config]:
    """Several threads for each row or column, or just one if it has no work to share."""
    kernel, target = group.kernel, group.target
    if not (target.barrier_orders_global_memory and _has_shared_loop(kernel.parallel_loop)):
        return [SequentialConfig(1, _THREADS_ALONE)]
    count = group.estimate(group.elements.iterations())
    per_block = powers_of_two(count, 1, _COLUMNS if kernel.role == Role.COLUMNS else 1)[0]
    length = group.estimate(kernel.output.type.size) / count
    counts = powers_of_two(length, 1, min(512, target.chip.max_threads) // per_block)
    return [SequentialConfig(n, per_block) for n in counts]


@dataclass(frozen=True)
class SequentialConfig:
    """An iteration is one of the kernel's parallel loop: a row or a column."""

    threads_per_iteration: int
    iterations_per_block: int

    def emit(self, group: Workgroup) -> None:
        count = group.elements.iterations()
        threads, per_block = self.threads_per_iteration, self.iterations_per_block
        with group.grid((dims.ceildiv(count, per_block),), threads * per_block) as (block,):
            position = block * per_block + group.thread % per_block
            if threads == 1:
                with group.within(position, count) as iteration:
                    group.elements.iterate(iteration)
            else:
                code = group.kernel.parallel_loop.regions[0].blocks[0]
                inside = group.loops.less(position, count)
                body = _CooperativeBody(group, group.thread // per_block, threads, inside)
                body.known[code.arguments[0]] = group.clamp(position, count)
                body.run(code)


class _CooperativeBody(BodyInliner):
    """The threads share a loop of independent steps. The first alone runs any other that stores.

    The loops around those have the same length for all threads, so that they meet at the barriers.
    """

    def __init__(self, group: Workgroup, member: Dim, threads: int, inside: Condition) -> None:
        super().__init__(group.elements, {})
        self.group, self.member, self.threads, self.inside = group, member, threads, inside

    def _loop(self, operation: ir.Operation) -> list[Scalar]:
        if operation.results or (
            INDEPENDENT not in operation.attributes and _has_shared_loop(operation)
        ):
            return super()._loop(operation)
        loops, block = self.loops, operation.regions[0].blocks[0]
        stop = self.dim(operation.operands[1])
        workers = self.threads if INDEPENDENT in operation.attributes else 1
        with (
            loops.when(both(self.inside, loops.less(self.member, workers))),
            loops.loop(dims.ceildiv(stop, workers)) as turn,
            self.group.within(turn * workers + self.member, stop) as step,
        ):
            BodyInliner(self.elements, {**self.known, block.arguments[0]: step}).run(block)
        self.group.barrier()
        return []


def _has_shared_loop(operation: ir.Operation) -> bool:
    inner = (view.operation for r in operation.regions for b in r.blocks for view in b.operations)
    return INDEPENDENT in operation.attributes or any(map(_has_shared_loop, inner))
