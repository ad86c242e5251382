"""`-memory`: finds a placement that fits a budget, or says why there is none.

The solver only estimates memory, since fusion and layout come later. The guarantee comes from
measuring each candidate with the planner that lays out the module.
"""

from __future__ import annotations

import math
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from hexir.dialect import dims, ops
from hexir.dialect.graph import HOST, Node, Program, Value
from hexir.dialect.storage import STREAMED
from hexir.errors import HexirError, in_entry, warn
from hexir.hardware import WORKSPACE_BYTES
from hexir.options import Budget, Options, Rule, format_size
from hexir.passes.fusion.grouping import find_groups
from hexir.passes.placement.auto import Chooser
from hexir.passes.placement.costs import CostModel
from hexir.passes.placement.footprint import estimate_memory, lasting
from hexir.passes.placement.place import Choice, Mobility, find_mobilities, place
from hexir.passes.placement.problem import Solution
from hexir.passes.placement.rules import deciding_rule
from hexir.passes.placement.solver import leanest_sites
from hexir.passes.placement.state import settle_states
from hexir.passes.streaming import choose_weights
from hexir.passes.variants import size_classes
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

    def trial(suggested: Mapping[Node, Choice], more: Sequence[Rule] = ()) -> _Trial:
        copies = [program.copy() for program in programs]
        for program, copy in zip(programs, copies, strict=True):
            twins = zip(program.main.walk(), copy.main.walk(), strict=True)
            choices = {new: suggested[old] for old, new in twins if old in suggested}
            with in_entry(copy.entry):
                _override_weights(copy, options.weights, more)
                place(copy, options.rules, choices)
        settle_states(*copies)
        usage = measure(copies)
        if 0 < _excess(usage, limits) <= WORKSPACE_BYTES:
            for copy in copies:
                copy.has_workspaces = False
            usage = measure(copies)
        return copies, usage

    limits = {device: limit for device, limit in budget.limits if device != HOST}
    if options.auto:
        for program in programs:
            program.size_classes = size_classes(program)
        fused = {value for program in programs for value in _fused_values(program)}
        chooser = Chooser(programs, options.rules, costs, list(limits) or ["cuda"], fused)
        placed, usage = _search(chooser, limits, lambda found: trial(chooser.choices(found)))
    else:
        placed, usage = trial({})
    for device, limit in budget.limits:
        if _peak(usage, device) > limit:
            remedies = _remedies(budget, device, usage, options, lambda x: trial({}, [x])[1])
            raise HexirError(_refusal(budget, device, usage, remedies))
        if not options.auto and not _shares(usage, device):
            warn(f"the budget {budget} has no effect on {device}: try -placement=auto")
    return placed


def _fused_values(program: Program) -> Iterator[Value]:
    """If it all ran on one device. Were attention's scores stored, they might exceed any budget."""
    stored = {group.last for x in program.main.blocks() for group in find_groups(program, x)}
    for node, mobility in find_mobilities(program).items():
        is_computed = mobility is Mobility.COMPUTE and not isinstance(
            node.op, ops.State | ops.Dispatch
        )
        if is_computed and node not in stored:
            yield node.result


def _override_weights(program: Program, given: Sequence[Rule], more: Sequence[Rule]) -> None:
    """As if `more` had come after the `given` rules of `-weights`."""
    if not more:
        return
    for node in program.main.walk():
        rule = deciding_rule(given, node)
        if rule and node.annotation("weights") == rule.choice:
            node.unannotate("weights")
    choose_weights(program, [*given, *more])


def _search(
    chooser: Chooser, limits: Mapping[str, int], trial: Callable[[Solution], _Trial]
) -> _Trial:
    """The fastest placement found to fit, or else the one with only what the rules demand."""
    problems, solution = chooser.problems, chooser.fastest
    # The estimates are never so far above the truth that a placement like this would fit.
    if any(
        estimate_memory(problems, solution, device) > 4 * limit
        or sum(lasting(problems, solution, device).values()) > 2 * limit
        for device, limit in limits.items()
    ):
        solution = chooser.within({d: limit - limit // 32 for d, limit in limits.items()})
    tried: list[Solution] = []
    ceilings: dict[str, int] = {}
    fitting: list[tuple[float, _Trial]] = []
    while solution not in tried and len(tried) < _MOST_TRIALS:
        tried.append(solution)
        _, usage = outcome = trial(solution)
        spare = {device: limit - _peak(usage, device) for device, limit in limits.items()}
        if min(spare.values(), default=0) >= 0:
            fitting.append((chooser.cost(solution), outcome))
            is_full = any(spare[device] <= _GOOD_ENOUGH * limits[device] for device in limits)
            if is_full or solution == chooser.fastest or len(fitting) > 1:
                break
        allowances = dict(limits)
        for device in (device for device in limits if math.isfinite(spare[device])):
            margin = limits[device] * 2 ** len(tried) // 256
            corrected = estimate_memory(problems, solution, device) + int(spare[device]) - margin
            allowances[device] = max(min(corrected, ceilings.get(device, corrected)), 0)
            # Or two cards would trade the part that fits on neither.
            if spare[device] < 0 and solution != chooser.fastest:
                ceilings[device] = allowances[device]
        solution = chooser.within(allowances)
    if fitting:
        return min(fitting, key=lambda found: found[0])[1]
    return trial(leanest_sites(problems, list(limits)))


def _shares(usage: Usage, device: str) -> list[DeviceMemory]:
    """Unless the loader is told otherwise, `cuda` and `cuda:0` are one card."""
    card = device.removesuffix(":0")
    return [memory for name, memory in usage.items() if name.removesuffix(":0") == card]


def _peak(usage: Usage, device: str) -> float:
    peaks = (memory.peak_bytes for memory in _shares(usage, device))
    return sum(math.inf if peak is None else peak for peak in peaks)


def _excess(usage: Usage, limits: Mapping[str, int]) -> float:
    return max((_peak(usage, device) - limit for device, limit in limits.items()), default=0)


def _remedies(
    budget: Budget, device: str, usage: Usage, options: Options, trial: Callable[[Rule], Usage]
) -> Iterator[str]:
    """Flags with which it would fit. A rule of `-weights` is tried before it is named."""
    for selector in (ops.Linear.name, "*") if device != HOST else ():
        streaming = trial(rule := Rule(selector, STREAMED))
        if all(_peak(streaming, other) <= limit for other, limit in budget.limits):
            needed = format_size(int(_peak(streaming, device)))
            yield f"add {shlex.quote(f'-weights={rule}')}, with which it needs {needed}"
            break
    peak = int(_peak(usage, device))
    unit = 1 << 20 if peak > 8 << 20 else 1 << 10
    larger = {**dict(budget.limits), device: -(-peak // unit) * unit}
    yield f"allow -memory={Budget(tuple(larger.items()))}"
    if device != HOST:
        yield (
            "let -placement=auto choose with fewer rules" if options.auto else "use -placement=auto"
        )


def _refusal(budget: Budget, device: str, usage: Usage, remedies: Iterable[str]) -> str:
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
    parts = {
        "the ring": sum(memory.ring_bytes for memory in shares),
        "the state": sum(memory.state_bytes for memory in shares),
    }
    weights = sum(memory.weight_bytes for memory in shares)
    others = "".join(f", {format_size(size)} {part}" for part, size in parts.items() if size)
    return (
        f"{head}: it needs {format_size(int(peak))} ({peak} bytes), of which "
        f"{format_size(weights)} are weights{others} and "
        f"{format_size(int(peak) - weights - sum(parts.values()))} the arena; "
        + "; or ".join(remedies)
    )
