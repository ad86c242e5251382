"""Estimates the memory that a placement takes, before fusion and layout have settled it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from hexir.dialect.graph import Value
from hexir.passes.placement.place import Site
from hexir.passes.placement.problem import HOST_TASK, Problem, Solution

# The ring holds the weights of the stage that runs, and those of the next.
RING_STAGES = 2


def estimate_memory(problems: Sequence[Problem], solution: Solution, device: str) -> int:
    """What lasts, and for each entry the most that any of its ranges of sizes works in."""
    arenas: Counter[str] = Counter()
    for problem, sites in zip(problems, solution, strict=True):
        arenas[problem.entry] = max(arenas[problem.entry], _working_bytes(problem, sites, device))
    return sum(lasting(problems, solution, device).values()) + arenas.total()


def lasting(problems: Sequence[Problem], solution: Solution, device: str) -> dict[Hashable, int]:
    """The resident weights and the states, with their bytes."""
    return {
        key: size
        for problem, sites in zip(problems, solution, strict=True)
        for task, site in zip(problem.tasks, sites, strict=True)
        if site == Site(device)
        for key, size in task.weights.items()
    }


def _working_bytes(problem: Problem, sites: Sequence[Site], device: str) -> int:
    changes = np.zeros(len(problem.tasks) + 1, object)
    for flow, (first, last, is_stored) in zip(problem.flows, lifetimes(problem), strict=True):
        is_made_here = sites[flow.producer].device == device
        if is_stored if is_made_here else any(sites[r].device == device for r in flow.readers):
            changes[first] += flow.size
            changes[last + 1] -= flow.size
    uploads = (
        sum(problem.tasks[i].weight_bytes for i in stage if sites[i] == Site(device, True))
        for stage in problem.stages
    )
    return int(changes.cumsum().max()) + RING_STAGES * max(uploads)


def lifetimes(problem: Problem) -> list[tuple[int, int, bool]]:
    """The first and last task during which each flow takes memory, and if it does where it is made."""
    last_read: dict[Value, int] = {}
    ends: dict[int, int] = {}  # A fused task reads its operands when its own readers run.
    for flow in reversed(problem.flows):
        reads = (ends.get(reader, reader) for reader in flow.readers)
        last_read[flow.owner] = max(last_read.get(flow.owner, 0), flow.producer, *reads)
        if flow.owner in problem.fused:
            ends[flow.producer] = last_read[flow.owner]
    found, seen = [], set()
    for flow in problem.flows:
        last = last_read[flow.owner]
        from_host = flow.producer == HOST_TASK
        first = min(flow.readers - {HOST_TASK}, default=last) if from_host else flow.producer
        found.append((first, last, flow.owner not in seen and flow.owner not in problem.fused))
        seen.add(flow.owner)
    return found
