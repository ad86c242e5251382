"""`-placement=auto`: chooses devices for the ops that no rule binds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from hexir.dialect.graph import HOST, Node, Program
from hexir.options import Rule
from hexir.passes.placement.costs import CostModel, format_time
from hexir.passes.placement.place import Choice, binding_choices, find_mobilities
from hexir.passes.placement.problem import Task, describe_programs
from hexir.passes.placement.solver import devices_within, fastest_devices

_NEGLIGIBLE = 0.1  # Microseconds.


class Chooser:
    """Solves the placement of a module's entries together, again for each allowance of memory."""

    def __init__(
        self,
        programs: Sequence[Program],
        rules: Sequence[Rule],
        costs: CostModel,
        accelerators: Sequence[str],
    ) -> None:
        mobilities = {k: v for each in programs for k, v in find_mobilities(each).items()}
        pins = {node: choice.device for node, choice in binding_choices(mobilities, rules).items()}
        self.problem = describe_programs(programs, mobilities, pins, costs)
        self.accelerators = accelerators
        self.fastest = fastest_devices(self.problem, accelerators)

    def within(self, allowances: Mapping[str, int]) -> list[str]:
        return devices_within(self.problem, self.accelerators, allowances, self.fastest)

    def choices(self, devices: Sequence[str]) -> dict[Node, Choice]:
        tasks = zip(self.problem.tasks, devices, self.fastest, strict=True)
        return {
            task.node: Choice(device, f"auto: {self._reason(task, device, fastest)}")
            for task, device, fastest in tasks
            if task.node and not task.pinned
        }

    def _reason(self, task: Task, device: str, fastest: str) -> str:
        if device == HOST and fastest != HOST:
            cause = "no room in" if task.is_bounded else "its size depends on data, so it is not in"
            return f"{cause} the budget of {fastest}"
        other = HOST if device != HOST else next(iter(self.accelerators), HOST)
        here, there = (self.problem.task_time(task, name) for name in (device, other))
        if abs(here - there) < _NEGLIGIBLE:
            return "as fast anywhere, so it stays with its neighbours"
        if here > there:
            return f"saves transfers, though {format_time(here - there)} slower than on {other}"
        return f"{format_time(here)}, against {format_time(there)} on {other}"
