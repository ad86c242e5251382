"""Does what a `hexir` command line asks."""

from __future__ import annotations

import contextlib
import io
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import numpy as np

from hexir import host, hxb, pipeline
from hexir.dialect.context import ir_context
from hexir.dialect.graph import Program
from hexir.dialect.types import DTYPE_NAMES, FLOATS, Array
from hexir.errors import HexirError
from hexir.explain.verify import verify_kernels
from hexir.frontend import detect
from hexir.options import Options, UsageError
from hexir.stages import TEXT_STAGES, Job
from hexir.terminal import STANDARD_STREAM, write_output

# As hexir-run prints results.
_MOST_PRINTED_IN_FULL = 1000
_SUMMARY_EDGE = 3


@dataclass(frozen=True)
class Request:
    source: str | None
    options: Options
    inputs: Mapping[str, Path]
    device: str
    trace: Path | None


def run(request: Request, stage: str | None, output: str | None, verify: bool) -> None:
    """A failed check leaves no output."""
    options = request.options
    inputs = {name: _read_array(path) for name, path in request.inputs.items()}
    with ir_context():
        program = _read_program(request.source, options)
        if verify:
            summary = verify_kernels(program.copy(), options, inputs, request.device)
            print(summary, file=sys.stderr if stage else sys.stdout)
        if stage == "hxb":
            _write_module(program, options, output or "out.hxb")
        elif stage == "jit":
            module = host.load(pipeline.compile_program(program, options), device=request.device)
            write_output(_printed_by(module, inputs), output)
        elif stage is not None:
            title = (
                "main" if request.source == STANDARD_STREAM else Path(request.source or "demo").stem
            )
            job = Job(
                program, options, title, (output or "").lower().endswith(".json"), request.trace
            )
            write_output(TEXT_STAGES[stage](job).rstrip("\n") + "\n", output)


def _read_program(source: str | None, options: Options) -> Program:
    if source is None:
        demo = resources.files("hexir.frontend") / "demo.mlir"
        return detect.read_bytes(demo.read_bytes(), "<demo>", options.dims)
    if source == STANDARD_STREAM:
        return detect.read_bytes(sys.stdin.buffer.read(), "<stdin>", options.dims)
    return detect.read_file(Path(source), options.dims)


def _read_array(path: Path) -> Array:
    try:
        with path.open("rb") as file:
            return np.lib.format.read_array(file)
    except OSError as error:
        raise HexirError(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, EOFError) as error:
        raise HexirError(f"{path} is not a whole .npy file of numbers: {error}") from None


def _write_module(program: Program, options: Options, output: str) -> None:
    if output != STANDARD_STREAM:
        hxb.write(pipeline.compile_module(program, options), output)
    elif sys.stdout.isatty():
        raise UsageError("a module is binary; redirect the output, or name a file with -o")
    else:
        write_output(pipeline.compile_program(program, options), output)


def _printed_by(module: host.Module, inputs: Mapping[str, Array]) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        for name, array in module.run(inputs).items():
            print(f"{name}: {DTYPE_NAMES[array.dtype]}{list(array.shape)}")
            print(_format_array(array, summarise=array.size > _MOST_PRINTED_IN_FULL))
    return printed.getvalue()


def _format_array(array: Array, summarise: bool) -> str:
    if array.size == 0:
        return ""
    if array.ndim == 0:
        return f"{float(array):f}" if array.dtype in FLOATS else str(int(array))
    is_long = summarise and len(array) > 2 * _SUMMARY_EDGE
    shown = [*array[:_SUMMARY_EDGE], None, *array[-_SUMMARY_EDGE:]] if is_long else array
    parts = ("..." if part is None else _format_array(part, summarise) for part in shown)
    return {1: " ", 2: "\n"}.get(array.ndim, "\n\n").join(parts)
