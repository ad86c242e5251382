"""Does what a `hexir` command line asks."""

from __future__ import annotations

import contextlib
import io
import sys
from collections.abc import Mapping
from dataclasses import dataclass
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
from hexir.explain.verify import verify_kernels
from hexir.frontend import detect
from hexir.frontend.state import bind_state
from hexir.options import Options


@dataclass(frozen=True)
class Request:
    source: str | None
    """None for the demo."""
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
        program = _read_program(request.source, request.options)
        bind_state(program, request.options)
        if request.verify:
            _verify(program.copy(), request, inputs)
        if request.stage == "jit":
            _compile_and_run(program, request, inputs)
        elif request.stage == "hxb":
            _write_module(program, request)
        elif request.stage is not None:
            _write_text(program, request, request.stage)


def _read_program(source: str | None, options: Options) -> Program:
    if source is None:
        demo = resources.files("hexir.frontend") / "demo.mlir"
        return detect.read_bytes(demo.read_bytes(), "<demo>", options.dims)
    if source == STANDARD_STREAM:
        return detect.read_bytes(*read_input(source), options.dims)
    return detect.read_file(Path(source), options.dims)


@unwinding_before_the_end()
def _verify(program: Program, request: Request, inputs: Mapping[str, Array]) -> None:
    summary = verify_kernels(program, request.options, inputs)
    if request.stage is None:
        write_output(f"{summary}\n", STANDARD_STREAM)
    else:
        print(summary, file=sys.stderr)


def _compile_and_run(program: Program, request: Request, inputs: Mapping[str, Array]) -> None:
    with unwinding_before_the_end():
        compiled = pipeline.compile_module(program, request.options)
    with hxb.temporary(compiled) as path:
        module = host.load(path)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        results = module.run(inputs)
    write_output(printed.getvalue() + format_results(results), request.output)


@unwinding_before_the_end()
def _write_module(program: Program, request: Request) -> None:
    compiled = pipeline.compile_module(program, request.options)
    if request.output == STANDARD_STREAM:
        write_output(hxb.to_bytes(compiled), STANDARD_STREAM)
    else:
        hxb.write(compiled, request.output)


@unwinding_before_the_end()
def _write_text(program: Program, request: Request, stage: str) -> None:
    title = "main" if request.source == STANDARD_STREAM else Path(request.source or "demo").stem
    as_json = request.output.lower().endswith(".json")
    job = Job(program, request.options, title, as_json, request.trace)
    write_output(TEXT_STAGES[stage](job).rstrip("\n") + "\n", request.output)
