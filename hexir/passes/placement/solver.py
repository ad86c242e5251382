"""Finds the placement of least estimated time, as a mixed integer program for HiGHS."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hexir.dialect.graph import HOST, Value
from hexir.passes.placement.problem import HOST_TASK, Problem

# A sum of variables, each with its factor.
Terms = list[tuple[int, float]]

_GAP = 0.03
# Limits on the search, not on its time, so that every machine gets the same answer.
_MAX_SEARCH_NODES = 50
_MAX_GROUPS = 200
_MEBIBYTE = 1 << 20


def fastest_devices(problem: Problem, accelerators: Sequence[str]) -> list[str]:
    """Each task's device, if memory is no object."""
    options = [(task.pinned,) if task.pinned else (HOST, *accelerators) for task in problem.tasks]
    return _solve(problem, [[index] for index in range(len(options))], options, {})


def devices_within(
    problem: Problem,
    accelerators: Sequence[str],
    allowances: Mapping[str, int],
    fastest: Sequence[str],
) -> list[str]:
    """The same within allowances of bytes. What is pinned stays so, even if it exceeds them."""

    def options(index: int) -> tuple[str, ...]:
        task = problem.tasks[index]
        if task.pinned or fastest[index] == HOST:
            return (fastest[index],)
        return (HOST, *(d for d in accelerators if task.is_bounded or d not in allowances))

    # Memory makes this a knapsack problem, so in a large program neighbours move together.
    indices = range(len(problem.tasks))
    free = [index for index in indices if len(options(index)) > 1]
    size = max(1, len(free) // _MAX_GROUPS)
    groups = [[index] for index in indices if len(options(index)) == 1]
    for _, alike in itertools.groupby(free, options):
        members = list(alike)
        groups += [members[start : start + size] for start in range(0, len(members), size)]
    return _solve(problem, groups, [options(group[0]) for group in groups], allowances)


def _solve(
    problem: Problem,
    groups: Sequence[Sequence[int]],
    options: Sequence[Sequence[str]],
    allowances: Mapping[str, int],
) -> list[str]:
    model = _Model()
    runs_on: list[dict[str, int]] = [{} for _ in problem.tasks]
    for group, devices in zip(groups, options, strict=True):
        times = (sum(problem.task_time(problem.tasks[i], d) for i in group) for d in devices)
        choice = {
            d: model.variable(t, is_integer=True) for d, t in zip(devices, times, strict=True)
        }
        model.constrain([(variable, 1) for variable in choice.values()], low=1, high=1)
        for index in group:
            runs_on[index] = choice
    for device in dict.fromkeys(device for devices in options for device in devices):
        copies = _add_copies(model, problem, runs_on, device)
        if device in allowances:
            _limit_memory(model, problem, runs_on, copies, device, allowances[device])
    values = model.minimise()
    return [max(choice, key=lambda device: values[choice[device]]) for choice in runs_on]


def estimate_memory(problem: Problem, devices: Sequence[str], device: str) -> int:
    """The bytes that the solver counts against an allowance: weights, and the most that is live."""
    weights: dict[Hashable, int] = {}
    for task, home in zip(problem.tasks, devices, strict=True):
        weights |= task.weights if home == device else {}
    changes = np.zeros(len(problem.tasks) + 1, object)
    for flow, (first, last, is_owner) in zip(problem.flows, _lifetimes(problem), strict=True):
        is_made_here = devices[flow.producer] == device
        if is_owner if is_made_here else any(devices[r] == device for r in flow.readers):
            changes[first] += flow.size
            changes[last + 1] -= flow.size
    return sum(weights.values()) + int(changes.cumsum().max())


def _add_copies(
    model: _Model, problem: Problem, runs_on: list[dict[str, int]], device: str
) -> dict[int, int]:
    """For each flow, a variable that is 1 if it is read on the device but not made there."""
    copies = {}
    for index, flow in enumerate(problem.flows):
        made = runs_on[flow.producer]
        others = (runs_on[reader] for reader in flow.readers if runs_on[reader] is not made)
        if readers := sorted({choice[device] for choice in others if device in choice}):
            copy = copies[index] = model.variable(problem.copy_time(flow))
            for read in readers:
                here = [(made[device], 1.0)] if device in made else []
                model.constrain([(copy, 1), *here, (read, -1)], low=0)
    return copies


def _limit_memory(
    model: _Model,
    problem: Problem,
    runs_on: list[dict[str, int]],
    copies: dict[int, int],
    device: str,
    allowance: int,
) -> None:
    unit = max(allowance, _MEBIBYTE) / 1000
    held: dict[Hashable, tuple[int, float]] = {}
    for task, choice in zip(problem.tasks, runs_on, strict=True):
        for weight, size in task.weights.items() if device in choice else ():
            if weight not in held:
                held[weight] = model.variable(), size / unit
            model.constrain([(held[weight][0], 1), (choice[device], -1)], low=0)

    changes: dict[int, Terms] = defaultdict(list)
    for index, (first, last, is_owner) in enumerate(_lifetimes(problem)):
        flow = problem.flows[index]
        for present in (
            copies.get(index),
            runs_on[flow.producer].get(device) if is_owner else None,
        ):
            if present is not None:
                changes[first].append((present, flow.size / unit))
                changes[last + 1].append((present, -flow.size / unit))
    peak = model.variable(high=np.inf)
    before: Terms = []
    for step in sorted(changes):
        live = model.variable(high=np.inf)
        model.constrain([(live, -1), *before, *changes[step]], low=0, high=0)
        model.constrain([(peak, 1), (live, -1)], low=0)
        before = [(live, 1)]

    pinned = [task.pinned or HOST for task in problem.tasks]
    least = estimate_memory(problem, pinned, device)
    model.constrain([(peak, 1), *held.values()], high=max(allowance, least) / unit)


def _lifetimes(problem: Problem) -> list[tuple[int, int, bool]]:
    """The first and last task during which each flow takes memory, and whether it is no view."""
    last_read: dict[Value, int] = {}
    for flow in problem.flows:
        last_read[flow.owner] = max(last_read.get(flow.owner, 0), flow.producer, *flow.readers)
    lifetimes, seen = [], set()
    for flow in problem.flows:
        last = last_read[flow.owner]
        from_host = flow.producer == HOST_TASK
        first = min(flow.readers - {HOST_TASK}, default=last) if from_host else flow.producer
        lifetimes.append((first, last, flow.owner not in seen))
        seen.add(flow.owner)
    return lifetimes


@dataclass
class _Model:
    """Variables are numbered, and are at least 0."""

    columns: list[tuple[float, float, bool]] = field(default_factory=list)
    rows: list[tuple[dict[int, float], float, float]] = field(default_factory=list)

    def variable(self, cost: float = 0, high: float = 1, *, is_integer: bool = False) -> int:
        self.columns.append((cost, high, is_integer))
        return len(self.columns) - 1

    def constrain(self, terms: Terms, low: float = -np.inf, high: float = np.inf) -> None:
        factors: dict[int, float] = defaultdict(float)
        for variable, factor in terms:
            factors[variable] += factor
        self.rows.append((factors, low, high))

    def minimise(self) -> list[float]:
        import highspy  # Most compilations never solve anything.

        program = highspy.HighsLp()
        program.num_col_, program.num_row_ = len(self.columns), len(self.rows)
        costs, highs, integers = zip(*self.columns, strict=True)
        program.col_cost_, program.col_upper_ = np.array(costs, float), np.array(highs, float)
        program.col_lower_ = np.zeros(len(costs))
        kinds = highspy.HighsVarType
        program.integrality_ = [kinds.kInteger if flag else kinds.kContinuous for flag in integers]
        factors, program.row_lower_, program.row_upper_ = map(list, zip(*self.rows, strict=True))
        matrix = program.a_matrix_
        matrix.format_ = highspy.MatrixFormat.kRowwise
        matrix.start_ = np.cumsum([0, *map(len, factors)]).tolist()
        matrix.index_ = [variable for row in factors for variable in row]
        matrix.value_ = [factor for row in factors for factor in row.values()]

        solver = highspy.Highs()  # type: ignore[no-untyped-call]
        solver.setOptionValue("output_flag", False)
        solver.setOptionValue("threads", 1)
        solver.setOptionValue("mip_rel_gap", _GAP)
        solver.setOptionValue("mip_max_nodes", _MAX_SEARCH_NODES)
        solver.passModel(program)
        # Between two devices with no limits this is a minimum cut: the relaxation is whole.
        for is_relaxed in (True, False):
            solver.setOptionValue("solve_relaxation", is_relaxed)
            solver.run()
            solution = solver.getSolution()
            chosen = np.array(list(itertools.compress(solution.col_value, integers)))
            if solution.value_valid and np.allclose(chosen, chosen.round()):
                return list(solution.col_value)
            solver.clearSolver()
        # With no solution, the first choice of every task stands: its pin, or the host.
        return [0.0] * len(costs)
