"""Does what a `hexir` command line asks."""

from __future__ import annotations

import contextlib
import io
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import resources
from pathlib import Path

from hexir import host, hxb, pipeline
from hexir.cli.arrays import format_results, read_array
from hexir.cli.signals import unwinding_before_the_end
from hexir.cli.stages import TEXT_STAGES, Job
from hexir.cli.terminal import STANDARD_STREAM, read_input, write_output
from hexir.dialect.context import ir_context
from hexir.dialect.graph import Program
from hexir.dialect.types import Array
from hexir.errors import MAIN, warn
from hexir.explain.verify import verify_kernels
from hexir.frontend import detect
from hexir.frontend.entries import Reader, read_entries
from hexir.options import Options
from hexir.tuning import measure_costs


@dataclass(frozen=True)
class Request:
    sources: Mapping[str, str | None]
    """For each entry. None is the demo."""
    options: Options
    stage: str | None
    output: str
    verify: bool
    inputs: Mapping[str, str]
    """An .npy file for each name."""
    trace: Path | None


def run(request: Request) -> None:
    """A failed check leaves no output."""
    inputs = {name: read_array(path) for name, path in request.inputs.items()}
    with ir_context():
        readers = {name: _reader(source) for name, source in request.sources.items()}
        programs = read_entries(readers, request.options)
        if request.verify:
            _verify([program.copy() for program in programs], request, inputs)
        if request.stage == "jit":
            _compile_and_run(programs, request, inputs)
        elif request.stage == "hxb":
            _write_module(programs, request)
        elif request.stage == "costs":
            with unwinding_before_the_end():
                write_output(measure_costs(programs, request.options, inputs), request.output)
        elif request.stage is not None:
            _write_text(programs, request, request.stage)


def _reader(source: str | None) -> Reader:
    if source is None:
        demo = resources.files("hexir.frontend") / "demo.mlir"
        return partial(detect.read_bytes, demo.read_bytes(), "<demo>")
    if source == STANDARD_STREAM:
        return partial(detect.read_bytes, *read_input(source))
    return partial(detect.read_file, Path(source))


@unwinding_before_the_end()
def _verify(programs: Sequence[Program], request: Request, inputs: Mapping[str, Array]) -> None:
    summary = verify_kernels(programs, request.options, inputs)
    if request.stage is None:
        write_output(f"{summary}\n", STANDARD_STREAM)
    else:
        print(summary, file=sys.stderr)


def _compile_and_run(
    programs: Sequence[Program], request: Request, inputs: Mapping[str, Array]
) -> None:
    with unwinding_before_the_end():
        compiled = pipeline.compile_module(programs, request.options)
    with hxb.temporary(compiled) as path:
        module = host.load(path)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        results = module.run(inputs)
    write_output(printed.getvalue() + format_results(results), request.output)


@unwinding_before_the_end()
def _write_module(programs: Sequence[Program], request: Request) -> None:
    compiled = pipeline.compile_module(programs, request.options)
    if request.output == STANDARD_STREAM:
        write_output(hxb.to_bytes(compiled), STANDARD_STREAM)
    else:
        hxb.write(compiled, request.output)


@unwinding_before_the_end()
def _write_text(programs: Sequence[Program], request: Request, stage: str) -> None:
    entry, source = next(iter(request.sources.items()))
    title = entry if entry != MAIN or source == STANDARD_STREAM else Path(source or "demo").stem
    if len(programs) > 1 and stage != "placement":
        warn(f"-emit={stage} shows only the first entry, '{entry}'")
    as_json = request.output.lower().endswith(".json")
    job = Job(programs, request.options, title, as_json, request.trace)
    write_output(TEXT_STAGES[stage](job).rstrip("\n") + "\n", request.output)
