"""Finds the placement of least estimated time, as a mixed integer program.

There is a problem for each entry and range of sizes. They are solved together, since they share the
resident weights and the states.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hexir.dialect.graph import HOST
from hexir.passes.placement.footprint import RING_STAGES, estimate_memory, lasting, lifetimes
from hexir.passes.placement.milp import Model, Terms
from hexir.passes.placement.place import Site
from hexir.passes.placement.problem import Problem, Solution, Task

_GAP = 0.03
_MAX_GROUPS = 200
_MEBIBYTE = 1 << 20


class _Group(NamedTuple):
    """Tasks that move together, and where to."""

    tasks: Sequence[int]
    devices: Sequence[str]
    may_stream: bool = False


def fastest_sites(problems: Sequence[Problem], accelerators: Sequence[str]) -> Solution:
    """If memory is no object."""
    groups = {
        problem.entry: [
            _Group([index], (task.pinned,) if task.pinned else (HOST, *accelerators))
            for index, task in enumerate(problem.tasks)
        ]
        for problem in problems
    }
    return _Solver(problems, groups).solve({})


def leanest_sites(problems: Sequence[Problem], devices: Sequence[str]) -> Solution:
    """Only what the rules demand is on a GPU. Its weights are streamed if that takes less room."""
    candidates = (
        [[task.site(task.pinned or HOST, streams) for task in each.tasks] for each in problems]
        for streams in (False, True)
    )
    return min(candidates, key=lambda x: sum(estimate_memory(problems, x, d) for d in devices))


def sites_within(
    problems: Sequence[Problem],
    accelerators: Sequence[str],
    allowances: Mapping[str, int],
    fastest: Solution,
) -> Solution:
    """The same within allowances of bytes. What is pinned stays so, even if it exceeds them."""

    def options(task: Task, unlimited: Sequence[Site]) -> tuple[str, ...]:
        if task.pinned or all(site.device == HOST for site in unlimited):
            return (task.pinned or HOST,)
        return (HOST, *(d for d in accelerators if task.is_bounded or d not in allowances))

    groups = {}
    for entry, problem in {each.entry: each for each in problems}.items():
        ranges = [sites for x, sites in zip(problems, fastest, strict=True) if x.entry == entry]
        devices = list(map(options, problem.tasks, zip(*ranges, strict=True)))
        groups[entry] = _groups(problem, devices, len(ranges))
    leanest = leanest_sites(problems, list(allowances))
    reachable = {d: max(n, estimate_memory(problems, leanest, d)) for d, n in allowances.items()}
    return _without_needless_uploads(problems, _Solver(problems, groups).solve(reachable))


def importances(problems: Sequence[Problem]) -> list[float]:
    """What each problem's time counts for: an entry's ranges weigh alike, however short they are."""
    counts = Counter(problem.entry for problem in problems)
    ideals = [problem.ideal_time() for problem in problems]
    longest = {problem.entry: ideal for problem, ideal in zip(problems, ideals, strict=True)}
    return [
        (1 + longest[problem.entry]) / (1 + ideal) / counts[problem.entry]
        for problem, ideal in zip(problems, ideals, strict=True)
    ]


def _groups(problem: Problem, devices: Sequence[Sequence[str]], ranges: int) -> list[_Group]:
    """Memory makes this a knapsack problem, so in a large program neighbours move together."""
    tasks = problem.tasks
    runs = [[index] for index in range(len(tasks))]
    if ranges * sum(len(options) > 1 for options in devices) > 2 * _MAX_GROUPS:
        # A stage moves as one, but for its part from an attention on, which stays with a cache.
        parts: dict[Hashable, list[int]] = defaultdict(list)
        size = max(1, len(problem.stages) // _MAX_GROUPS)
        for number, stage in enumerate(problem.stages):
            cache = None
            for index in stage:
                if not tasks[index].is_state:
                    cache = tasks[index].state or cache
                parts[number // size, tasks[index].state or cache, devices[index]].append(index)
        runs = list(parts.values())
    return [_Group(run, devices[run[0]], any(tasks[i].may_stream for i in run)) for run in runs]


def _without_needless_uploads(problems: Sequence[Problem], solution: Solution) -> Solution:
    """A search that stops early may stream, for one range, what another keeps on the device."""
    devices = {site.device for sites in solution for site in sites if site.is_streamed}
    kept = {device: lasting(problems, solution, device).keys() for device in devices}
    return [
        [
            task.site(
                site.device, site.is_streamed and not task.weights.keys() <= kept[site.device]
            )
            for task, site in zip(problem.tasks, sites, strict=True)
        ]
        for problem, sites in zip(problems, solution, strict=True)
    ]


class _Case:
    """One problem's part of the model. Its costs are times, multiplied by `importance`."""

    def __init__(
        self, model: Model, problem: Problem, groups: Sequence[_Group], importance: float
    ) -> None:
        self.model, self.problem, self.importance = model, problem, importance
        self.choices: list[dict[int, Site]] = [{} for _ in problem.tasks]
        """For each task, the variables of which one is 1, and where each puts it."""
        for group in groups:
            self._add_choice(group)
        devices = dict.fromkeys(device for group in groups for device in group.devices)
        self.copies = {device: self._add_copies(device) for device in devices}
        for device in devices:
            self._add_waits(device)

    def on(self, task: int, device: str, factor: float = 1) -> Terms:
        return [(x, factor) for x, site in self.choices[task].items() if site.device == device]

    def at(self, task: int, site: Site, factor: float = 1) -> Terms:
        return [(x, factor) for x, other in self.choices[task].items() if other == site]

    def _add_choice(self, group: _Group) -> None:
        tasks, variables = self.problem.tasks, []
        for device in group.devices:
            for streams in (False, True) if group.may_stream and device != HOST else (False,):
                sites = {index: tasks[index].site(device, streams) for index in group.tasks}
                time = sum(self.problem.site_time(tasks[i], site) for i, site in sites.items())
                variables.append(self.model.variable(self.importance * time, is_integer=True))
                for index, site in sites.items():
                    self.choices[index][variables[-1]] = site
        self.model.constrain([(variable, 1) for variable in variables], low=1, high=1)

    def _add_copies(self, device: str) -> dict[int, int]:
        """For each flow, a variable that is 1 if it is read on the device but not made there."""
        copies = {}
        for index, flow in enumerate(self.problem.flows):
            made = self.on(flow.producer, device)
            readers = {tuple(self.on(reader, device)) for reader in flow.readers}
            if others := sorted(readers - {(), tuple(made)}):
                copies[index] = self.model.variable(self.importance * self.problem.copy_time(flow))
                for read in others:
                    self.model.constrain([(copies[index], 1), *made, *_minus(read)], low=0)
        return copies

    def _add_waits(self, device: str) -> None:
        """As in `Problem.waiting_time`."""
        problem, tasks, streamed = self.problem, self.problem.tasks, Site(device, True)
        for before, stage in itertools.pairwise([range(0), *problem.stages]):
            uploads = [
                x for i in stage for x in self.at(i, streamed, problem.upload_time(tasks[i]))
            ]
            if uploads:
                times = ((i, problem.task_time(tasks[i], device)) for i in before)
                hidden = [x for i, time in times for x in self.on(i, device, time)]
                wait = self.model.variable(self.importance, high=np.inf)
                self.model.constrain([(wait, 1), *hidden, *_minus(uploads)], low=0)

    def working_memory(self, device: str, unit: float) -> Terms:
        """The most that is live, and the ring, as in `estimate_memory`."""
        model, problem, copies = self.model, self.problem, self.copies.get(device, {})
        changes: dict[int, Terms] = defaultdict(list)
        for index, (first, last, is_stored) in enumerate(lifetimes(problem)):
            flow = problem.flows[index]
            present = self.on(flow.producer, device, flow.size / unit) if is_stored else []
            present += [(copies[index], flow.size / unit)] if index in copies else []
            changes[first] += present
            changes[last + 1] += _minus(present)
        peak, ring = model.variable(high=np.inf), model.variable(high=np.inf)
        before: Terms = []
        for step in filter(changes.get, sorted(changes)):
            live = model.variable(high=np.inf)
            model.constrain([(live, -1), *before, *changes[step]], low=0, high=0)
            model.constrain([(peak, 1), (live, -1)], low=0)
            before = [(live, 1)]
        for stage in problem.stages:
            sizes = ((i, RING_STAGES * problem.tasks[i].weight_bytes / unit) for i in stage)
            if uploads := [x for i, size in sizes for x in self.at(i, Site(device, True), size)]:
                model.constrain([(ring, 1), *_minus(uploads)], low=0)
        return [(peak, 1), (ring, 1)]


class _Solver:
    def __init__(self, problems: Sequence[Problem], groups: Mapping[str, Sequence[_Group]]) -> None:
        self.model = Model()
        self.cases = [
            _Case(self.model, problem, groups[problem.entry], importance)
            for problem, importance in zip(problems, importances(problems), strict=True)
        ]
        if len(problems) > 1:
            self._keep_states_in_place()

    def solve(self, allowances: Mapping[str, int]) -> Solution:
        for device, allowance in allowances.items():
            self._limit_memory(device, allowance)
        values = self.model.minimise(_GAP / len(self.cases))
        return [
            [choice[max(choice, key=values.__getitem__)] for choice in case.choices]
            for case in self.cases
        ]

    def _keep_states_in_place(self) -> None:
        """Whatever is free to move and belongs with one state is on one device."""
        first: dict[str, tuple[_Case, int]] = {}
        for case in self.cases:
            for index, task in enumerate(case.problem.tasks):
                if task.state and not task.pinned:
                    other, twin = first.setdefault(task.state, (case, index))
                    for device in case.copies:
                        both = [*case.on(index, device), *other.on(twin, device, -1)]
                        self.model.constrain(both, low=0, high=0)

    def _limit_memory(self, device: str, allowance: int) -> None:
        model, unit = self.model, max(allowance, _MEBIBYTE) / 1000
        sizes: dict[Hashable, int] = {}
        readers: dict[Hashable, set[tuple[tuple[int, float], ...]]] = defaultdict(set)
        arenas: dict[str, int] = defaultdict(lambda: model.variable(high=np.inf))
        for case in self.cases:
            for index, task in enumerate(case.problem.tasks):
                sizes |= task.weights
                for weight in task.weights:
                    readers[weight].add(tuple(case.at(index, Site(device))))
            working = case.working_memory(device, unit)
            model.constrain([(arenas[case.problem.entry], 1), *_minus(working)], low=0)

        # One variable holds all the weights that have the same readers.
        together: Counter[tuple[tuple[tuple[int, float], ...], ...]] = Counter()
        for weight, found in readers.items():
            together[tuple(sorted(found - {()}))] += sizes[weight]
        total: Terms = [(arena, 1) for arena in arenas.values()]
        for reads, size in together.items():
            total.append((held := model.variable(), size / unit))
            for read in reads:
                model.constrain([(held, 1), *_minus(read)], low=0)
        model.constrain(total, high=allowance / unit)


def _minus(terms: Sequence[tuple[int, float]]) -> Terms:
    return [(variable, -factor) for variable, factor in terms]
