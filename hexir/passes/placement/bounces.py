"""Finds rules that send values to and fro, and a rule that would not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from hexir.dialect.graph import HOST, Program
from hexir.options import Rule, format_size
from hexir.passes.placement.costs import CostModel, format_time
from hexir.passes.placement.place import ATTRIBUTE, Mobility, Site, find_mobilities
from hexir.passes.placement.problem import HOST_TASK, Problem, describe_program
from hexir.passes.placement.rules import source_op

_MOST_RULES = 3


def bounce_warning(program: Program, costs: CostModel, least_saving: float) -> str | None:
    """For a placed program, if a rule would save more than that many microseconds."""
    if not program.gpus:
        return None
    mobilities = find_mobilities(program)
    pins = {
        node: node.device or HOST
        for node, mobility in mobilities.items()
        if mobility is Mobility.COMPUTE
    }
    if len(set(pins.values())) < 2:
        return None
    problem = describe_program(program, mobilities, pins, costs)
    devices = [task.pinned or HOST for task in problem.tasks]
    detours = _detours(problem, devices)
    if not detours:
        return None
    times = {
        rules: problem.time(_with_rules(problem, devices, rules))
        for rules in _remedies(problem, detours)
    }
    best = min(times, key=times.__getitem__)
    saving = problem.time(list(map(Site, devices))) - times[best]
    if saving <= least_saving:
        return None
    copied = [
        flow
        for flow in problem.flows
        if flow.producer != HOST_TASK
        and problem.copies(flow, devices)
        and not detours.keys().isdisjoint({flow.producer, *flow.readers})
    ]
    between = " and ".join(sorted({*detours.values(), *(devices[task] for task in detours)}))
    return (
        f"values bounce between {between}: {len(copied)} transfers of "
        f"{format_size(sum(flow.size for flow in copied))} cost an estimated "
        f"{format_time(sum(map(problem.copy_time, copied)))} a run; adding the rule "
        f"'{','.join(map(str, best))}' would save {format_time(saving)}, or try -placement=auto"
    )


def _detours(problem: Problem, devices: Sequence[str]) -> dict[int, str]:
    """The tasks that lie between two on another device, each with that device."""
    edges = sorted(
        (flow.producer, reader)
        for flow in problem.flows
        for reader in flow.readers
        if HOST_TASK not in (flow.producer, reader)
    )

    def reached_from(ordered: Sequence[tuple[int, int]]) -> list[set[str]]:
        found: list[set[str]] = [set() for _ in devices]
        for start, end in ordered:
            found[end] |= found[start] if devices[start] == devices[end] else {devices[start]}
        return found

    sides = zip(reached_from(edges), reached_from([e[::-1] for e in edges[::-1]]), strict=True)
    return {task: min(both) for task, (a, b) in enumerate(sides) if (both := a & b)}


def _remedies(problem: Problem, detours: dict[int, str]) -> Iterator[tuple[Rule, ...]]:
    """Narrow rules first, so that they win a tie."""
    for device, _ in Counter(detours.values()).most_common():
        nodes = (problem.tasks[task].node for task, home in detours.items() if home == device)
        kinds = sorted({source_op(node) for node in nodes if node})
        if len(kinds) <= _MOST_RULES:
            yield tuple(Rule(kind, device) for kind in kinds)
        yield (Rule("*", device),)
    yield (Rule("*", HOST),)


def _with_rules(problem: Problem, devices: Sequence[str], rules: Sequence[Rule]) -> list[Site]:
    moves = {rule.selector: rule.choice for rule in rules}
    return [
        Site(moves.get(source_op(task.node), moves.get("*", device)))
        if task.node and task.node.annotation("reason") != ATTRIBUTE
        else Site(device)
        for task, device in zip(problem.tasks, devices, strict=True)
    ]
