"""Reductions, and products with a vector: a team of threads shares the terms of each result."""

from __future__ import annotations

from functools import reduce

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.kernel.function import Structured
from hexir.kernel.loops import Index, delinearize
from hexir.kernel.scalar import Scalar
from hexir.targets.gpu.elementwise import elementwise
from hexir.targets.gpu.lanes import is_contiguous, power_of_two, run_length, unpack, widened
from hexir.targets.gpu.workgroup import Workgroup

_THREADS = 256
# What a processor needs to hide the latency of memory.
_BUSY_THREADS = 1024
_LEAST_STEPS = 4


def reduction(group: Workgroup) -> None:
    elements, op = group.elements, group.kernel.structured[group.kernel.root]
    if dims.product(op.reduced) == 0 or not op.reduced:
        elementwise(group)
        return
    with elements.probe() as seen:
        loops = elements.variables(op.result.shape + op.reduced)
        elements.step(op, loops, elements.start(op))
    offset = group.main_access(seen.accesses)
    widest = group.widest(op.result, *(tensor for tensor, _ in seen.accesses))
    if any(is_contiguous(offset, item, loops) for item in loops[: op.result.rank]):
        _across_results(group, op, widest)
    else:
        _along_terms(group, op, widest)


def _along_terms(group: Workgroup, op: Structured, widest: int) -> None:
    """The terms of a result are neighbours in memory, and so are the threads of its team."""
    loops, results, terms = group.loops, op.result.type.size, dims.product(op.reduced)
    width = run_length(op.reduced[-1], widest)
    runs = group.estimate(terms) / width
    largest = max(_spare_threads(group, group.estimate(results)), 32)
    team = power_of_two(min(runs / _LEAST_STEPS, largest), 1, group.target.max_threads)
    teams = max(min(_THREADS, group.target.max_threads) // team, 1)

    with group.run((dims.ceildiv(results, teams),), team * teams) as (block,):
        position, member = block * teams + group.thread // team, group.thread % team
        index = group.split(group.clamp(position, results), op.result.shape)

        def add(step: Index, totals: list[Scalar]) -> list[Scalar]:
            start = (step[0] * team + member) * width
            with loops.vector(start, width, terms) as term:
                return _add_if(group, op, start, index, term, totals[0])

        start = widened(group.elements.start(op), width)
        (lanes,) = loops.fold((dims.ceildiv(terms, team * width),), [start], add)
        total = group.all_reduce(
            reduce(op.combiner.element, unpack(lanes)), op.combiner.element, team
        )
        with loops.when(loops.less(member, 1)), loops.when(loops.less(position, results)):
            group.elements.finish(index, total)


def _across_results(group: Workgroup, op: Structured, widest: int) -> None:
    """Neighbouring results read neighbouring memory, so a team's threads lie far apart."""
    loops, shape = group.loops, op.result.shape
    results, terms = dims.product(shape), dims.product(op.reduced)
    width = run_length(shape[-1], widest)
    threads = min(_THREADS, group.target.max_threads)
    spare = _spare_threads(group, group.estimate(results) // width)
    # Neighbours read at least 64 bytes together, where there are that many.
    fewest_teams = power_of_two(min(16, group.estimate(results)) / width, 1, 16)
    team = power_of_two(
        min(group.estimate(terms) / _LEAST_STEPS, spare), 1, threads // fewest_teams
    )
    teams = threads // team

    with group.run((dims.ceildiv(results, teams * width),), threads) as (block,):
        run, member = block * teams + group.thread % teams, group.thread // teams
        first = group.clamp(run, results // width) * width

        def add(step: Index, totals: list[Scalar]) -> list[Scalar]:
            start = step[0] * team + member
            term = loops.let(start, terms)
            with loops.vector(first, width, results) as position:
                return _add_if(group, op, start, delinearize(position, shape), term, totals[0])

        start = widened(group.elements.start(op), width)
        (partial,) = loops.fold((dims.ceildiv(terms, team),), [start], add)
        total = group.all_reduce(partial, op.combiner.element, team, teams)
        with (
            loops.when(loops.less(member, 1)),
            group.within(run * width, results, width) as position,
        ):
            group.elements.finish(delinearize(position, shape), total)


def _spare_threads(group: Workgroup, results: int) -> float:
    """How many threads for each result it takes to keep the chip busy."""
    return group.target.processors * _BUSY_THREADS / max(results, 1)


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
