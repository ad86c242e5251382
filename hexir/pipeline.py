"""The one pipeline. All of it needs `ir_context`.

check -> simplify -> place -> partition -> fuse -> lower -> build
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from hexir import hxb, plan
from hexir.budgets import fit_budget, require_bounds
from hexir.dialect.graph import HOST, Program
from hexir.dialect.sharing import mark_shared
from hexir.errors import in_entry, warn
from hexir.hardware import kind_of
from hexir.measurements import Winners
from hexir.options import Options
from hexir.passes import BEFORE_FUSION, BEFORE_PLACEMENT, Pass
from hexir.passes.fusion.fuse import fuse
from hexir.passes.layout.split_sums import split_gpu_reductions
from hexir.passes.linalg import lower_to_linalg, verify_linalg
from hexir.passes.narrowing import narrow_values
from hexir.passes.placement import rules
from hexir.passes.placement.auto import Chooser
from hexir.passes.placement.bounces import bounce_warning
from hexir.passes.placement.costs import load_costs
from hexir.passes.placement.lower_precision import lower_precision
from hexir.passes.placement.partition import partition, undo_partition
from hexir.passes.placement.place import place
from hexir.passes.placement.state import settle_states
from hexir.passes.prepare.checks import check_limits
from hexir.passes.prepare.quantise import quantise
from hexir.passes.storage import assign_storage
from hexir.passes.streaming import choose_weights, warn_of_streamed_tables
from hexir.passes.variants import add_variants, share_kernels
from hexir.targets import cpu, cuda, vulkan
from hexir.targets.backend import Backend, chosen_configs

BACKENDS: dict[str, Backend] = {"cuda": cuda, "vulkan": vulkan, "cpu": cpu}

# In microseconds a run. Below this, only the stages that explain a placement warn of bounces.
_NOTABLE_BOUNCE = 100


@dataclass(frozen=True)
class PlacedPlan:
    """One placement of the module's entries. The later steps change its programs in place."""

    programs: Sequence[Program]
    label: str = ""
    """Its budget, or "cpu"; empty if there are no budgets."""

    @property
    def program(self) -> Program:
        """The first entry."""
        return self.programs[0]


class Phases(NamedTuple):
    """All the passes, in their order."""

    check: list[Pass]
    simplify: list[Pass]
    place: list[Pass]
    partition: list[Pass]
    fuse: list[Pass]
    lower: list[Pass]


def phases(options: Options) -> Phases:
    return Phases(
        check=[check_limits],
        simplify=[
            *BEFORE_PLACEMENT,
            partial(quantise, kind=options.quantize),
            partial(choose_weights, rules=options.weights),
        ],
        place=[partial(_place, options=options)],
        partition=[partial(lower_precision, precision=options.precision), partition],
        fuse=[
            *BEFORE_FUSION,
            add_variants,
            partial(narrow_values, precision=options.precision),
            split_gpu_reductions,
            fuse,
            partial(assign_storage, rules=options.storage),
        ],
        lower=[lower_to_linalg, verify_linalg],
    )


def compile_program(program: Program, options: Options) -> bytes:
    """The contents of an .hxb file. Uses up `program`."""
    return hxb.to_bytes(compile_module([program], options))


def compile_module(programs: Sequence[Program], options: Options) -> hxb.Module:
    """Each program is an entry."""
    plans = make_plans(programs, options)
    for placed in (program for each in plans for program in each.programs):
        run_to_linalg(placed, options)
    module = build(plans, options)
    if isinstance(options.choose_config, Winners):
        options.choose_config.warn_of_unused()
    return module


def prepare(programs: Sequence[Program], options: Options) -> None:
    """Simplifies programs from a frontend, and checks the options against them."""
    all_rules = options.all_rules
    rules.check_selectors(all_rules)
    _run(phases(options).check, *programs)
    rules.check_names(programs, all_rules)
    if options.budgets:
        _run([require_bounds], *programs)
    _run([undo_partition, *phases(options).simplify], *programs)
    rules.warn_of_absent_ops(programs, all_rules)
    mark_shared(programs)


def check_options(programs: Sequence[Program], options: Options) -> None:
    """For a stage that stops before placement."""
    load_costs(options.costs)
    _run(phases(options).check, *programs)
    if options.all_rules or options.budgets:
        prepare([program.copy() for program in programs], options)


def make_plans(
    programs: Sequence[Program], options: Options, least_bounce: float = _NOTABLE_BOUNCE
) -> list[PlacedPlan]:
    """Prepares and places the programs: once, or for each budget, the largest first."""
    costs = load_costs(options.costs)
    prepare(programs, options)

    def measure(placed: Sequence[Program]) -> dict[str, plan.DeviceMemory]:
        trials = [program.copy() for program in placed]
        for trial in trials:
            run_to_fused(trial, options)
        return plan.memory_use(*trials)

    def warn_of_bounces(placed: Program) -> None:
        if warning := bounce_warning(placed, costs, least_bounce):
            warn(warning)

    budgets = sorted(options.budgets, key=lambda budget: -sum(dict(budget.limits).values()))
    plans = [PlacedPlan(fit_budget(programs, b, options, costs, measure), str(b)) for b in budgets]
    if not plans:
        _run(phases(options).place, *programs)
        settle_states(*programs)
        plans.append(PlacedPlan(programs))
    elif len(plans) > 1 and all(HOST not in dict(budget.limits) for budget in budgets):
        _run([place], *programs)  # For a machine on which none of the others fits.
        settle_states(*programs)
        plans.append(PlacedPlan(programs, HOST))
    if not options.auto:
        _run([warn_of_bounces], *plans[0].programs)
    _run([warn_of_streamed_tables], *plans[0].programs)
    if options.precision != "f32" and not any(kind_of(x).has_tensor_cores for x in _gpus(plans)):
        warn(f"the precision {options.precision} has no effect: it is for products placed on CUDA")
    if options.weights and not options.auto and not _gpus(plans):
        warn("-weights has no effect: it is for ops placed on a GPU")
    return plans


def run_to_regions(placed: Program, options: Options) -> None:
    _run(phases(options).partition, placed)


def run_to_fused(placed: Program, options: Options) -> None:
    run_to_regions(placed, options)
    _run(phases(options).fuse, placed)


def run_to_linalg(placed: Program, options: Options) -> None:
    run_to_fused(placed, options)
    lower(placed, options)


def lower(fused: Program, options: Options) -> None:
    _run(phases(options).lower, fused)


def build(lowered: Sequence[PlacedPlan], options: Options) -> hxb.Module:
    return plan.build_module(
        [[compile_kernels(x, options, each.label) for x in each.programs] for each in lowered]
    )


def compile_kernels(lowered: Program, options: Options, label: str = "") -> plan.CompiledPlan:
    def gpu_configs(variant: Program) -> dict[str, Hashable]:
        return chosen_configs(cuda, variant, options) | chosen_configs(vulkan, variant, options)

    with in_entry(lowered.entry):
        share_kernels(lowered, gpu_configs)
        parts = [
            backend.compile(variant, options)
            for kind, backend in BACKENDS.items()
            for variant in ([lowered] if kind == HOST else lowered.variants)
        ]
    images = [image for part in parts for image in part.images]
    grids = {name: grid for part in parts for name, grid in part.grids.items()}
    return plan.CompiledPlan(lowered, images, grids, label)


def named_passes(options: Options) -> dict[str, Pass]:
    """Every pass in its order, by the name that `hexir-opt` knows it by."""
    return {_name(run): run for phase in phases(options) for run in phase}


def _name(run: Pass) -> str:
    function = run.func if isinstance(run, partial) else run
    return function.__name__.strip("_").replace("_", "-")


def _run(passes: Sequence[Pass], *programs: Program) -> None:
    for program in programs:
        with in_entry(program.entry):
            for run in passes:
                for variant in program.variants:
                    run(variant)


def _place(program: Program, options: Options) -> None:
    suggested = None
    if options.auto:
        chooser = Chooser([program], options.rules, load_costs(options.costs), ["cuda"])
        suggested = chooser.choices(chooser.fastest)
    place(program, options.rules, suggested)


def _gpus(plans: Sequence[PlacedPlan]) -> set[str]:
    return {gpu for each in plans for program in each.programs for gpu in program.gpus}
