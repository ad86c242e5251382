"""What a placed program does in each range of sizes: where its weights are, and how long it takes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hexir.dialect import dims
from hexir.dialect.graph import HOST, Node, Program
from hexir.dialect.storage import MOST_KEPT_BYTES, RESIDENT, STREAMED
from hexir.options import Options
from hexir.passes.placement.costs import load_costs
from hexir.passes.placement.footprint import lasting
from hexir.passes.placement.place import Mobility, Site, find_mobilities, sites_of
from hexir.passes.placement.problem import Problem, Task, describe_program
from hexir.passes.placement.rules import deciding_rule
from hexir.passes.variants import input_dimensions, size_classes


class Call(NamedTuple):
    """A range of sizes."""

    size: str | None
    """The formula that tells the ranges apart, if there are several."""
    up_to: int | None
    """None for the last."""
    estimated_at: dict[str, int]
    estimated_us: float
    streamed_bytes: int


class WeightsRow(NamedTuple):
    name: str
    """Of the node that reads them."""
    bytes: int
    sites: tuple[str, ...]
    """For each range of sizes."""
    reason: str


class StateRow(NamedTuple):
    name: str
    node: str
    device: str
    bytes: int


class Calls(NamedTuple):
    ranges: list[Call]
    weights: list[WeightsRow]
    """Empty if there was no choice: nothing is on a GPU, and there is no budget."""
    states: list[StateRow]


def describe_calls(placed: Program, options: Options) -> Calls:
    """Needs a program that is not partitioned yet."""
    costs, classes = load_costs(options.costs), size_classes(placed)
    mobilities = find_mobilities(placed)
    pins = {x: x.device or HOST for x, kind in mobilities.items() if kind is Mobility.COMPUTE}
    largest = {name: placed.estimate(dims.symbol(name)) for name in input_dimensions(placed)}
    samples = [*({**largest, **each.typical} for each in classes), largest]
    problems = [describe_program(placed, mobilities, pins, costs, sizes=x) for x in samples]
    tasks = problems[-1].tasks
    by_task = _settled(problems[-1], len(problems))

    ranges = []
    size, ends = str(classes[0].size) if classes else None, [*(x.most for x in classes), None]
    solution = zip(*by_task, strict=True)
    for problem, sites, end, sample in zip(problems, solution, ends, samples, strict=True):
        pairs = zip(tasks, sites, strict=True)
        streamed = sum(task.repeats * task.weight_bytes for task, site in pairs if site.is_streamed)
        ranges.append(Call(size, end, sample, round(problem.time(sites), 1), streamed))
    has_gpu = any(site.device != HOST for sites in by_task for site in sites)
    weights = list(_weights(tasks, by_task, options)) if has_gpu or options.budgets else []
    states = [
        StateRow(x.state, _name(x.node), x.node.device or HOST, x.weights[x.state])
        for x in tasks
        if x.is_state and x.state and x.node
    ]
    return Calls(ranges, weights, states)


def _settled(problem: Problem, count: int) -> list[list[Site]]:
    """Each task's sites. No op streams weights that are tiny, or that another keeps resident."""
    asked = [sites_of(x.node, count) if x.node else [Site(HOST)] * count for x in problem.tasks]
    solution = list(map(list, zip(*asked, strict=True)))
    devices = {site.device for sites in asked for site in sites}
    kept = {device: lasting([problem] * count, solution, device) for device in devices}

    def settled(task: Task, site: Site) -> Site:
        sizes = (size for key, size in task.weights.items() if key not in kept[site.device])
        return site if max(sizes, default=0) > MOST_KEPT_BYTES else Site(site.device)

    return [[settled(x, site) for site in own] for x, own in zip(problem.tasks, asked, strict=True)]


def _weights(
    tasks: Sequence[Task], by_task: Sequence[Sequence[Site]], options: Options
) -> Iterator[WeightsRow]:
    for task, sites in zip(tasks, by_task, strict=True):
        if task.node and task.weight_bytes > MOST_KEPT_BYTES:
            reason = _reason(task.node, sites, options)
            yield WeightsRow(_name(task.node), task.weight_bytes, tuple(map(str, sites)), reason)


def _reason(node: Node, sites: Sequence[Site], options: Options) -> str:
    if all(site.device == HOST for site in sites):
        return node.annotation("reason") or ""
    is_streamed, asked = any(site.is_streamed for site in sites), node.annotation("weights")
    if asked == STREAMED and not is_streamed:
        return "another op keeps them resident"
    if (rule := deciding_rule(options.weights, node)) and rule.choice == asked:
        return f"rule {rule}"
    if options.auto and options.budgets:
        reason = node.annotation("reason") or ""
        choice = f"no room to keep them, so {STREAMED}" if is_streamed else RESIDENT
        return f"{choice}; {reason}"
    return "weights attribute" if asked else f"{RESIDENT} by default"


def _name(node: Node) -> str:
    return (node.names or [node.op.name.removeprefix("hexir.")])[-1]
