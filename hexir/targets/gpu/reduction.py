"""Reductions, and products with few results or no weights: several threads share each result's terms."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import reduce

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.kernel_lang.function import Structured
from hexir.kernel_lang.loops import Index, delinearize
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.split import Split, possible_parts
from hexir.targets.gpu.vectors import (
    common_factor,
    is_contiguous,
    pack,
    powers_of_two,
    unpack,
    widened,
)
from hexir.targets.gpu.workgroup import Config, Workgroup

_THREADS = 256
# A thread that adds fewer terms than this spends most of its time in joining the sums.
_LEAST_STEPS = 4
# Likewise a block, if a product's sums are split between blocks.
_STEPS_IN_PART = 8


def candidates(group: Workgroup) -> list[Config]:
    """None if there is nothing to sum."""
    elements, op = group.elements, group.kernel.structured[group.kernel.root]
    if dims.product(op.reduced) == 0 or not op.reduced:
        return []
    with elements.probe() as seen:
        loops = elements.variables(op.result.shape + op.reduced)
        elements.step(op, loops, elements.start(op))
    offset, chip = group.main_access(seen.accesses), group.target.chip
    widest = group.widest(op.result, *(tensor for tensor, _ in seen.accesses))
    results, terms = map(group.estimate, (op.result.type.size, dims.product(op.reduced)))
    threads, to_fill_chip = min(_THREADS, chip.max_threads), chip.processors * chip.busy_threads

    def parts(blocks: float, steps: float, nbytes: int) -> int:
        most = int(min(chip.processors / blocks, steps / _STEPS_IN_PART))
        return possible_parts(group, math.ceil(blocks), nbytes * op.result.dtype.itemsize, most)[-1]

    if any(is_contiguous(offset, item, loops) for item in loops[: op.result.rank]):
        width = common_factor(op.result.shape[-1], widest)
        wanted = min(terms / _LEAST_STEPS, to_fill_chip / max(results // width, 1))
        # A block reads at least 16 neighbouring elements together, where there are that many.
        fewest_vectors = powers_of_two(min(16, results) / width, 1, 16)[0]
        counts = [(n, threads // n) for n in powers_of_two(wanted, 1, threads // fewest_vectors)]
        return [
            ColumnReductionConfig(
                width, n, each, parts(results / width / each, terms / n, each * width)
            )
            for n, each in counts
        ]
    width = common_factor(op.reduced[-1], widest)
    wanted = min(terms / width / _LEAST_STEPS, max(to_fill_chip / results, 32))
    counts = [(n, max(threads // n, 1)) for n in powers_of_two(wanted, 1, chip.max_threads)]
    return [
        RowReductionConfig(width, n, each, parts(results / each, terms / width / n, n * each))
        for n, each in counts
    ]


@dataclass(frozen=True)
class RowReductionConfig:
    """A result's terms are contiguous: neighbouring threads share them, in vectors of `width`."""

    width: int
    threads_per_result: int
    results_per_block: int
    parts: int

    def emit(self, group: Workgroup) -> None:
        loops, op = group.loops, group.kernel.structured[group.kernel.root]
        results, terms = op.result.type.size, dims.product(op.reduced)
        width, threads, per_block = self.width, self.threads_per_result, self.results_per_block

        blocks = dims.ceildiv(results, per_block)
        split = Split(group, op.result.dtype, blocks, self.parts, holders=threads * per_block)
        with group.grid((split.parts, blocks), threads * per_block) as (part, block):
            position, member = block * per_block + group.thread // threads, group.thread % threads
            index = group.split(group.clamp(position, results), op.result.shape)

            def add(step: Index, totals: list[Scalar]) -> list[Scalar]:
                start = ((step[0] * split.parts + part) * threads + member) * width
                with loops.vector(start, width, terms) as term:
                    return _add_if(group, op, start, index, term, totals[0])

            start, combine = widened(group.elements.start(op), width), op.combiner.element
            (partial,) = loops.fold(
                (dims.ceildiv(terms, split.parts * threads * width),), [start], add
            )
            total = group.all_reduce(reduce(combine, unpack(partial)), combine, threads)
            with (
                split.joined(block, part, [total]) as (total,),
                loops.when(loops.less(member, 1)),
                loops.when(loops.less(position, results)),
            ):
                group.elements.finish(index, total)


@dataclass(frozen=True)
class ColumnReductionConfig:
    """Results read contiguous memory: neighbouring threads take neighbouring vectors of them."""

    width: int
    threads_per_vector: int
    vectors_per_block: int
    parts: int

    def emit(self, group: Workgroup) -> None:
        loops, op = group.loops, group.kernel.structured[group.kernel.root]
        shape, results, terms = op.result.shape, op.result.type.size, dims.product(op.reduced)
        width, threads, per_block = self.width, self.threads_per_vector, self.vectors_per_block

        blocks = dims.ceildiv(results, per_block * width)
        split = Split(group, op.result.dtype, blocks, self.parts, holders=per_block, count=width)
        with group.grid((split.parts, blocks), threads * per_block) as (part, block):
            vector, member = block * per_block + group.thread % per_block, group.thread // per_block
            first = group.clamp(vector, results // width) * width

            def add(step: Index, totals: list[Scalar]) -> list[Scalar]:
                start = (step[0] * split.parts + part) * threads + member
                term = loops.let(start, terms)
                with loops.vector(first, width, results) as position:
                    return _add_if(group, op, start, delinearize(position, shape), term, totals[0])

            start = widened(group.elements.start(op), width)
            (partial,) = loops.fold((dims.ceildiv(terms, split.parts * threads),), [start], add)
            total = group.all_reduce(partial, op.combiner.element, threads, per_block)
            with (
                split.joined(block, part, unpack(total)) as sums,
                loops.when(loops.less(member, 1)),
                group.within(vector * width, results, width) as position,
            ):
                group.elements.finish(delinearize(position, shape), pack(sums))


def _add_if(
    group: Workgroup, op: Structured, start: Dim, index: Index, term: Dim, total: Scalar
) -> list[Scalar]:
    """Adds a term, unless its position `start` is past the last."""
    return group.loops.choose(
        group.loops.less(start, dims.product(op.reduced)),
        [total.dtype],
        lambda: [group.elements.step(op, index + delinearize(term, op.reduced), total)],
        lambda: [total],
    )
