"""The stages of `-emit` that give text."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mlir.passmanager import PassManager

from hexir import pipeline
from hexir.dialect.graph import Program
from hexir.dialect.kernels import drop_body, kernel_functions
from hexir.dialect.syntax import format_program
from hexir.explain import placement
from hexir.explain.report import write_report
from hexir.exports import mgpu
from hexir.exports.header import export_header
from hexir.hardware import kind_of
from hexir.options import Options
from hexir.targets import cuda


@dataclass(frozen=True)
class Job:
    programs: Sequence[Program]
    """The entries, as the frontend gave them. A stage uses them up."""
    options: Options
    title: str
    as_json: bool = False
    trace: Path | None = None


def _graph(job: Job) -> str:
    pipeline.check_options(job.programs, job.options)
    return format_program(job.programs[0], self_contained=True)


def _header(job: Job) -> str:
    pipeline.check_options(job.programs, job.options)
    return export_header(job.programs[0], job.title)


def _regions(job: Job) -> str:
    program = pipeline.make_plans(job.programs, job.options)[0].program
    pipeline.run_to_regions(program, job.options)
    return format_program(program)


def _lowered(show: Callable[[Program, Options], str], job: Job) -> str:
    program = pipeline.make_plans(job.programs, job.options)[0].program
    pipeline.run_to_linalg(program, job.options)
    return show(program, job.options)


def _scheduled(kinds: Sequence[str], program: Program, options: Options) -> str:
    """The kernels of those kinds of device as loops, and then the program that calls them."""
    modules = [m for kind in kinds for m in pipeline.BACKENDS[kind].schedule(program, options)]
    for module in modules:
        PassManager.parse("builtin.module(canonicalize, cse)").run(module.operation)
    for function in kernel_functions(program):
        if kind_of(function.attributes["device"].value).name in kinds:
            drop_body(function)
    return "".join(map(str, modules)) + format_program(program)


def _placement(job: Job) -> str:
    plans = pipeline.make_plans(job.programs, job.options, least_bounce=0)
    placements = [placement.describe(plan, job.options) for plan in plans]
    return placement.as_json(placements) if job.as_json else placement.as_text(placements)


def _report(job: Job) -> str:
    plans = pipeline.make_plans(job.programs, job.options, least_bounce=0)
    return write_report(plans[0], job.options, job.title, job.trace)


# With several budgets, all but `placement` show the plan for the largest, with several
# entries the first, and of its variants the largest.
TEXT_STAGES: dict[str, Callable[[Job], str]] = {
    "mlir": _graph,
    "mlir-hetero": _regions,
    "mlir-linalg": partial(_lowered, lambda program, _: format_program(program)),
    "mlir-cpu": partial(_lowered, partial(_scheduled, ["cpu"])),
    "mlir-gpu": partial(_lowered, partial(_scheduled, ["cuda", "vulkan"])),
    "mlir-llvm": partial(_lowered, mgpu.export_llvm_dialect),
    "llvm": partial(_lowered, mgpu.export_llvm_ir),
    "ptx": partial(_lowered, cuda.ptx),
    "placement": _placement,
    "report": _report,
    "header": _header,
}
