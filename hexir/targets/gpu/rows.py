"""Softmax and layer norm: a team of threads finds a row's statistics, then finishes the row."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.kernel import scalar
from hexir.kernel.bodies import held_dtype
from hexir.kernel.function import Structured
from hexir.kernel.loops import Index
from hexir.kernel.scalar import Scalar
from hexir.targets.gpu.lanes import power_of_two, run_length, unpack, widened
from hexir.targets.gpu.workgroup import Workgroup

_THREADS = 128
_USUAL_STEPS = 4
# A row that gives no thread more runs than this is read once, and kept in registers.
_MOST_KEPT = 8


def rows(group: Workgroup) -> None:
    elements, loops, root = group.elements, group.loops, group.kernel.root
    count, length = dims.product(root.shape[:-1]), root.shape[-1]
    width = run_length(length, group.widest(root, group.kernel.output))
    largest_team = min(512, group.target.max_threads)
    team = power_of_two(group.estimate(length) / (width * _USUAL_STEPS), 4, largest_team)
    teams = max(_THREADS // team, 1)

    with group.run((dims.ceildiv(count, teams),), team * teams) as (block,):
        position = block * teams + group.thread // team
        row = _Row(group, group.split(group.clamp(position, count), root.shape[:-1]), team, width)
        for op in group.kernel.statistics:
            found = row.reduce(op) if op.combine else elements.at(op.result, row.index)
            elements.pin(op.result, found)

        def finish(index: Index, _: list[Scalar]) -> list[Scalar]:
            elements.finish(index, elements.at(root, index))
            return []

        with loops.when(loops.less(position, count)):
            row.fold([], finish)


class _Row:
    """A thread's share of a row: one run of `width` elements in each step."""

    def __init__(self, group: Workgroup, index: Index, team: int, width: int) -> None:
        self.group, self.index, self.team, self.width = group, index, team, width
        self.source = group.kernel.structured[group.kernel.root].inputs[0]
        self.length = self.source.shape[-1]
        self.steps = dims.ceildiv(self.length, team * width)
        self.kept: list[Scalar] = []
        if isinstance(self.steps, int) and self.steps <= _MOST_KEPT:
            zeros = widened(scalar.constant(0, held_dtype(self.source.dtype)), width)
            self.kept = [self._step(step, [zeros], self._read)[0] for step in range(self.steps)]

    def reduce(self, op: Structured) -> Scalar:
        elements, combine = self.group.elements, op.combiner.element
        start = widened(elements.start(op), self.width)
        (lanes,) = self.fold([start], lambda index, total: [elements.step(op, index, total[0])])
        return self.group.all_reduce(reduce(combine, unpack(lanes)), combine, self.team)

    def fold(
        self, carried: list[Scalar], visit: Callable[[Index, list[Scalar]], list[Scalar]]
    ) -> list[Scalar]:
        if not self.kept:
            return self.group.loops.fold(
                (self.steps,), carried, lambda step, now: self._step(step[0], now, visit)
            )
        for step, run in enumerate(self.kept):
            carried = self._step(step, carried, visit, run)
        return carried

    def _read(self, index: Index, _: list[Scalar]) -> list[Scalar]:
        return [self.group.loops.spread(self.group.elements.at(self.source, index))]

    def _step(
        self,
        step: Dim,
        carried: list[Scalar],
        visit: Callable[[Index, list[Scalar]], list[Scalar]],
        known: Scalar | None = None,
    ) -> list[Scalar]:
        loops = self.group.loops
        start = (step * self.team + self.group.thread % self.team) * self.width
        inside = loops.less(start, self.length)
        with loops.vector(start, self.width, self.length) as column:
            index = (*self.index, column)
            if known is not None:
                loops.known[self.source, index] = known
            dtypes = [value.dtype for value in carried]
            return loops.choose(inside, dtypes, lambda: visit(index, carried), lambda: carried)
