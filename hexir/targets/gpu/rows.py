"""Softmax and layer norm: several threads find a row's statistics, then finish the row."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Value
from hexir.kernel_lang import scalar
from hexir.kernel_lang.contract import Role
from hexir.kernel_lang.function import Structured
from hexir.kernel_lang.loops import Index
from hexir.kernel_lang.memory import held_dtype
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.vectors import common_factor, powers_of_two, unpack, widened
from hexir.targets.gpu.workgroup import Config, Workgroup

_THREADS = 128
_USUAL_STEPS = 4
# A row that gives no thread more vectors than this is read once, and kept in registers.
_MOST_KEPT = 8


def candidates(group: Workgroup) -> list[Config]:
    length = group.kernel.root.shape[-1]
    width = common_factor(length, group.widest(group.kernel.root, group.kernel.output))
    wanted = group.estimate(length) / (width * _USUAL_STEPS)
    counts = powers_of_two(wanted, 4, min(512, group.target.chip.max_threads))
    return [RowsConfig(width, n, max(_THREADS // n, 1)) for n in counts]


@dataclass(frozen=True)
class RowsConfig:
    width: int
    threads_per_row: int
    rows_per_block: int

    def emit(self, group: Workgroup) -> None:
        elements, loops, root = group.elements, group.loops, group.kernel.root
        count = dims.product(root.shape[:-1])
        threads, per_block = self.threads_per_row, self.rows_per_block

        def finish(index: Index, _: list[Scalar]) -> list[Scalar]:
            elements.finish(index, elements.at(root, index))
            return []

        with group.grid((dims.ceildiv(count, per_block),), threads * per_block) as (block,):
            position = block * per_block + group.thread // threads
            index = group.split(group.clamp(position, count), root.shape[:-1])
            row = Row(group, index, threads, self.width)
            row.pin_statistics()
            with loops.when(loops.less(position, count)):
                row.fold([], finish)


def row_source(group: Workgroup) -> Value:
    """The tensor whose rows the kernel's statistics are of."""
    return next(op for op in group.kernel.structured.values() if op.role == Role.ROWS).inputs[0]


class Row:
    """A thread's share of a row: one vector of `width` elements in each step."""

    def __init__(self, group: Workgroup, index: Index, threads: int, width: int) -> None:
        self.group, self.index, self.threads, self.width = group, index, threads, width
        self.source = row_source(group)
        self.length = self.source.shape[-1]
        self.steps = dims.ceildiv(self.length, threads * width)
        self.kept: list[Scalar] = []
        if isinstance(self.steps, int) and self.steps <= _MOST_KEPT:
            zeros = widened(scalar.constant(0, held_dtype(self.source.dtype)), width)
            self.kept = [self._step(step, [zeros], self._read)[0] for step in range(self.steps)]

    def pin_statistics(self) -> None:
        elements = self.group.elements
        for op in self.group.kernel.statistics:
            elements.pin(
                op.result, self._reduce(op) if op.combine else elements.at(op.result, self.index)
            )

    def _reduce(self, op: Structured) -> Scalar:
        elements, combine = self.group.elements, op.combiner.element
        start = widened(elements.start(op), self.width)
        (partial,) = self.fold([start], lambda index, total: [elements.step(op, index, total[0])])
        return self.group.all_reduce(reduce(combine, unpack(partial)), combine, self.threads)

    def fold(
        self, carried: list[Scalar], visit: Callable[[Index, list[Scalar]], list[Scalar]]
    ) -> list[Scalar]:
        if not self.kept:
            return self.group.loops.fold(
                (self.steps,), carried, lambda step, now: self._step(step[0], now, visit)
            )
        for step, vector in enumerate(self.kept):
            carried = self._step(step, carried, visit, vector)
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
        start = (step * self.threads + self.group.thread % self.threads) * self.width
        inside = loops.less(start, self.length)
        with loops.vector(start, self.width, self.length) as column:
            index = (*self.index, column)
            if known is not None:
                loops.known[self.source, index] = known
            dtypes = [value.dtype for value in carried]
            return loops.choose(inside, dtypes, lambda: visit(index, carried), lambda: carried)
