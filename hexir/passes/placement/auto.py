"""`-placement=auto`: chooses devices for the ops that no rule binds, and which weights to stream."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set

from hexir.dialect import ops
from hexir.dialect.graph import HOST, Node, Program, Value
from hexir.dialect.sharing import weight_keys
from hexir.dialect.storage import STREAMED
from hexir.options import Rule
from hexir.passes.placement.costs import CostModel, format_time
from hexir.passes.placement.place import (
    Choice,
    Site,
    binding_choices,
    find_mobilities,
)
from hexir.passes.placement.problem import Problem, Solution, Task, describe_program
from hexir.passes.placement.solver import fastest_sites, importances, sites_within

_NEGLIGIBLE = 0.1  # Microseconds.


class Chooser:
    """Solves the placement of a module's entries together, again for each allowance of memory.

    Each entry is placed apart for each of its `size_classes`, and for the sizes beyond those.
    """

    def __init__(
        self,
        programs: Sequence[Program],
        rules: Sequence[Rule],
        costs: CostModel,
        accelerators: Sequence[str],
        fused: Set[Value] = frozenset(),
    ) -> None:
        self.problems: list[Problem] = []
        for program, keys in zip(programs, weight_keys(programs), strict=True):
            mobilities = find_mobilities(program)
            pins = {k: v.device for k, v in binding_choices(mobilities, rules).items()}
            for sizes in [*(each.typical for each in program.size_classes), {}]:
                problem = describe_program(program, mobilities, pins, costs, keys, sizes)
                problem.fused = fused
                for task in problem.tasks:
                    task.streams = _streams(task)
                self.problems.append(problem)
        self.accelerators = accelerators
        self.fastest = fastest_sites(self.problems, accelerators)

    def within(self, allowances: Mapping[str, int]) -> Solution:
        return sites_within(self.problems, self.accelerators, allowances, self.fastest)

    def cost(self, solution: Solution) -> float:
        """What the solver minimises."""
        parts = zip(self.problems, solution, importances(self.problems), strict=True)
        return sum(importance * problem.time(sites) for problem, sites, importance in parts)

    def choices(self, solution: Solution) -> dict[Node, Choice]:
        sites: dict[Node, list[Site]] = {}
        reasons: dict[Node, str] = {}  # Those of the largest sizes are the last.
        for problem, *found in zip(self.problems, solution, self.fastest, strict=True):
            for task, site, fastest in zip(problem.tasks, *found, strict=True):
                if task.node:
                    sites.setdefault(task.node, []).append(site)
                    reasons[task.node] = self._reason(problem, task, site, fastest.device)
        return {x: Choice(own[-1].device, f"auto: {reasons[x]}", own) for x, own in sites.items()}

    def _reason(self, problem: Problem, task: Task, site: Site, fastest: str) -> str:
        device = site.device
        if device == HOST and fastest != HOST:
            cause = "no room in" if task.is_bounded else "its size depends on data, so it is not in"
            return f"{cause} the budget of {fastest}"
        other = HOST if device != HOST else next(iter(self.accelerators), HOST)
        here, there = (problem.task_time(task, name) for name in (device, other))
        if abs(here - there) < _NEGLIGIBLE:
            return "as fast anywhere, so it stays with its neighbours"
        if here > there:
            return f"saves transfers, though {format_time(here - there)} slower than on {other}"
        upload = f" and {format_time(problem.upload_time(task))} to upload" * site.is_streamed
        return f"{format_time(here)}{upload}, against {format_time(there)} on {other}"


def _streams(task: Task) -> bool | None:
    """The solver chooses only for products, which have nearly all the weights that are read whole."""
    if not task.node:
        return False
    if written := task.node.annotation("weights"):
        return written == STREAMED
    return None if isinstance(task.node.op, ops.Product) else False
