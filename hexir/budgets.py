"""`-memory`: finds a placement that fits a budget, or says why there is none.

The solver only estimates memory, since fusion and layout come later. The guarantee comes from
measuring each candidate with the planner that lays out the module.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

from hexir.dialect import dims
from hexir.dialect.graph import HOST, Node, Program
from hexir.errors import HexirError, in_entry, warn
from hexir.options import Budget, Options, format_size
from hexir.passes.placement.auto import Chooser
from hexir.passes.placement.costs import CostModel
from hexir.passes.placement.place import Choice, place
from hexir.passes.placement.solver import estimate_memory
from hexir.passes.placement.state import settle_states
from hexir.plan import DeviceMemory

Usage = Mapping[str, DeviceMemory]
_Trial = tuple[list[Program], Usage]

_MOST_TRIALS = 6
# A placement that leaves less than this share of a budget unused is not worth another trial.
_GOOD_ENOUGH = 0.15


def require_bounds(program: Program) -> None:
    sizes = (dims.symbols(value.type.size) for value in program.main.inputs)
    if loose := sorted({symbol.name for used in sizes for symbol in used} - program.bounds.keys()):
        flags = " ".join(f"-dim={name}=LO..HI" for name in loose)
        raise HexirError(f"a memory budget needs every dimension bounded; add {flags}")


def fit_budget(
    programs: Sequence[Program],
    budget: Budget,
    options: Options,
    costs: CostModel,
    measure: Callable[[Sequence[Program]], Usage],
) -> list[Program]:
    """Placed copies of a module's entries, which fit together."""

    def trial(suggested: Mapping[Node, Choice]) -> _Trial:
        copies = [program.copy() for program in programs]
        for program, copy in zip(programs, copies, strict=True):
            twins = zip(program.main.walk(), copy.main.walk(), strict=True)
            choices = {new: suggested[old] for old, new in twins if old in suggested}
            with in_entry(copy.entry):
                place(copy, options.rules, choices)
        settle_states(*copies)
        return copies, measure(copies)

    limits = {device: limit for device, limit in budget.limits if device != HOST}
    if options.auto:
        chooser = Chooser(programs, options.rules, costs, list(limits) or ["cuda"])
        placed, usage = _search(chooser, limits, lambda devices: trial(chooser.choices(devices)))
    else:
        placed, usage = trial({})
    for device, limit in budget.limits:
        if _peak(usage, device) > limit:
            raise HexirError(_refusal(budget, device, usage))
        if not options.auto and not _shares(usage, device):
            warn(f"the budget {budget} has no effect on {device}: try -placement=auto")
    return placed


def _search(
    chooser: Chooser,
    limits: Mapping[str, int],
    trial: Callable[[Sequence[str]], _Trial],
) -> _Trial:
    """The fastest placement found to fit, or else the one with only what the rules demand."""
    problem, devices = chooser.problem, chooser.fastest
    # The estimate is never so far above the truth that a placement like this would fit.
    if any(estimate_memory(problem, devices, d) > 4 * limit for d, limit in limits.items()):
        devices = chooser.within(limits)
    tried: list[Sequence[str]] = []
    fitting: list[tuple[float, _Trial]] = []
    while devices not in tried and len(tried) < _MOST_TRIALS:
        tried.append(devices)
        _, usage = outcome = trial(devices)
        spare = {device: limit - _peak(usage, device) for device, limit in limits.items()}
        if min(spare.values(), default=0) >= 0:
            fitting.append((problem.time(devices), outcome))
            is_full = any(spare[device] <= _GOOD_ENOUGH * limits[device] for device in limits)
            if is_full or devices == chooser.fastest or len(fitting) > 1:
                break
        allowances = dict(limits)
        for device in (device for device in limits if math.isfinite(spare[device])):
            margin = limits[device] * 2 ** len(tried) // 256
            corrected = estimate_memory(problem, devices, device) + int(spare[device]) - margin
            allowances[device] = max(corrected, 0)
        devices = chooser.within(allowances)
    if fitting:
        return min(fitting, key=lambda found: found[0])[1]
    return trial([task.pinned or HOST for task in problem.tasks])


def _shares(usage: Usage, device: str) -> list[DeviceMemory]:
    """Unless the loader is told otherwise, `cuda` and `cuda:0` are one card."""
    card = device.removesuffix(":0")
    return [memory for name, memory in usage.items() if name.removesuffix(":0") == card]


def _peak(usage: Usage, device: str) -> float:
    peaks = (memory.peak_bytes for memory in _shares(usage, device))
    return sum(math.inf if peak is None else peak for peak in peaks)


def _refusal(budget: Budget, device: str, usage: Usage) -> str:
    head, peak = (
        f"what is placed on {device} does not fit the budget {budget}",
        _peak(usage, device),
    )
    shares = _shares(usage, device)
    if peak == math.inf:
        loose = next(
            (b.names for m in shares for b in m.buffers if b.nbytes is None and b.names), ()
        )
        subject = f"the result of '{loose[-1]}'" if loose else "a value"
        return f"{head}: the size of {subject} depends on data and has no bound"
    weights = sum(memory.weight_bytes for memory in shares)
    state = sum(memory.state_bytes for memory in shares)
    kept = f", {format_size(state)} the state" if state else ""
    advice = "" if device == HOST else "; place less there, or let -placement=auto choose"
    return (
        f"{head}: it needs {format_size(int(peak))} ({peak} bytes), of which "
        f"{format_size(weights)} are weights{kept} and "
        f"{format_size(int(peak) - weights - state)} the arena{advice}"
    )
