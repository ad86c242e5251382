"""The flags of the `hexir` command."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from hexir import __version__
from hexir.cli.terminal import STANDARD_STREAM, Command
from hexir.errors import MAIN, needing_compiler
from hexir.options import (
    CPUS,
    GPU_CHIPS,
    PRECISIONS,
    QUANTIZATIONS,
    Options,
    UsageError,
    entry_name,
)
from hexir.spelling import suggest

STAGES = {
    "mlir": "the hexir graph; it reads back in",
    "mlir-hetero": "placed regions and transfers",
    "mlir-linalg": "a linalg function for each kernel, with its device",
    "mlir-cpu": "loops over vectors for the CPU kernels",
    "mlir-gpu": "gpu.launch for the GPU kernels",
    "mlir-llvm": "gpu.binary, and the mgpu* calls that launch it",
    "llvm": "the same as LLVM IR",
    "ptx": "the CUDA kernels",
    "hxb": "the module, for hexir-run; in out.hxb unless -o is given",
    "jit": "compiles and runs at once",
    "placement": "devices, reasons, transfers and memory; JSON if -o ends in .json",
    "report": "the same and more, as one HTML page",
    "header": "an elementwise function as a header for C and CUDA",
    "costs": "measures this machine and, given INPUT, its schedules; for -costs",
}
_DEMO_PLACEMENT = "hexir.linear=cuda"

_EPILOG = "\n".join(
    [
        "\b\nStages:",
        *(f"  {name:<12} {summary}" for name, summary in STAGES.items()),
        "\n\b\nExamples:",
        "  hexir model.onnx -emit=hxb -o model.hxb -placement=hexir.linear=cuda",
        "  hexir hf:HuggingFaceTB/SmolLM2-360M-Instruct -o smol.hxb",
        "  hexir model.onnx -emit=jit -input=x=x.npy",
        "  hexir model.onnx -emit=placement -placement=auto -memory=cuda=2GiB -dim=batch=1..8",
        "\nThe exit status is 0 on success, 1 on a failure and 2 on wrong usage.",
    ]
)


@click.command("hexir", cls=Command, epilog=_EPILOG)
@click.argument("source", metavar="[INPUT]", required=False)
@click.option(
    "-emit",
    "stage",
    metavar="STAGE",
    help="What to produce; see below. Default: hxb, if -o ends in .hxb.",
)
@click.option("-o", "output", metavar="FILE", help="Write here, not to standard output.")
@click.option(
    "-entry",
    "entries",
    metavar="NAME=FILE",
    multiple=True,
    help="In place of INPUT, one for each entry of the module. They share equal weights, and state.",
)
@click.option(
    "-placement",
    metavar="RULES",
    multiple=True,
    help="Which device runs what: SELECTOR=DEVICE,... or auto, which rules may follow. A selector "
    "is an op such as hexir.linear, name:GLOB or *. A device is cpu (the default), cuda[:N] or "
    "vulkan[:N]. A later rule wins.",
)
@click.option(
    "-dim",
    "dims",
    metavar="NAME=N|LO..HI",
    multiple=True,
    help="Fix or bound a dimension of the inputs. Others take any size at run time.",
)
@click.option(
    "-state",
    metavar="INPUT=RESULT,...",
    multiple=True,
    help="Keep that result in a session, as the next run's input. Each side may hold one *. State "
    "that grows has room for -dim=context=N places, by default 4096.",
)
@click.option(
    "-gpu-chip",
    metavar="CHIP,...",
    multiple=True,
    default=Options.gpu_chips,
    help=f"The NVIDIA chips to compile for: {', '.join(GPU_CHIPS)}. "
    f"Default: {', '.join(Options.gpu_chips)}. Other chips use the PTX.",
)
@click.option(
    "-cpu",
    metavar="CPU,...",
    multiple=True,
    help=f"The instruction sets to compile for: {', '.join(CPUS)}. Default: portable, which is "
    "every level of this machine's architecture, from x86-64-v2 up; native for jit.",
)
@click.option(
    "-precision",
    metavar="TYPE",
    default=Options.precision,
    help=f"The type of f32 matrix products on CUDA: {', '.join(PRECISIONS)}. Default: f32.",
)
@click.option(
    "-quantize",
    metavar="|".join(QUANTIZATIONS),
    help="Store the weights of matrix products and embedding tables in blocks of 8 or 4 bits.",
)
@click.option(
    "-storage",
    metavar="RULES",
    multiple=True,
    help="How a GPU holds results: SELECTOR=buffer|texture2d,... Default: buffer.",
)
@click.option(
    "-weights",
    metavar="RULES",
    multiple=True,
    help="Whether weights stay on a GPU: SELECTOR=resident|streamed,... Default: resident.",
)
@click.option(
    "-memory",
    metavar="DEVICE=SIZE,...",
    multiple=True,
    help="The most that a plan may use, as in cuda=2GiB. Each flag adds a plan to the module.",
)
@click.option("-costs", metavar="FILE.json", help="Device figures and schedules, from -emit=costs.")
@click.option("-verify", is_flag=True, help="Check each kernel against its meaning in NumPy.")
@click.option(
    "-input",
    "inputs",
    metavar="NAME=FILE.npy",
    multiple=True,
    help="An input for jit, costs or -verify.",
)
@click.option("-trace", metavar="FILE.json", help="Times for the report, from hexir-run --trace.")
@click.version_option(__version__, "-version", message="%(prog)s %(version)s")
def command(
    source: str | None,
    entries: tuple[str, ...],
    stage: str | None,
    output: str | None,
    verify: bool,
    inputs: tuple[str, ...],
    trace: str | None,
    **flags: Any,
) -> None:
    """Compiles INPUT, a model, for CPUs and GPUs.

    INPUT is ONNX, MLIR text, GGUF, a folder with config.json and safetensors, or
    hf:OWNER/NAME[/FILE] from Hugging Face; "-" is standard input. With no INPUT it compiles a small
    demo. Flags take one dash or two, and a value after "=" or a space.
    """
    if stage is None and (output or "").lower().endswith(".hxb"):
        stage = "hxb"
    _check_usage(stage, output, verify, bool(inputs), trace)
    flags["dims"] = _pairs(flags["dims"], "-dim", "batch=8 or batch=1..32")
    flags["cpu"] = flags["cpu"] or ("native" if stage in ("jit", None) else "portable")
    options = Options.parse(**flags)
    sources = _sources(source, entries)
    if stage == "costs" and None in sources.values():
        if inputs or verify:
            raise UsageError("with -emit=costs, -input and -verify need a model")
        sources = {}
    if None in sources.values() and not flags["placement"]:
        options = replace(options, rules=Options.parse(placement=_DEMO_PLACEMENT).rules)
    files = _pairs(inputs, "-input", "x=x.npy")
    output = output or ("out.hxb" if stage == "hxb" else STANDARD_STREAM)
    _check_output(output, stage, [*sources.values(), trace, flags["costs"], *files.values()])

    # Only now, so that help and usage errors need not wait for MLIR.
    with needing_compiler():
        from hexir.cli.driver import Request, run

    run(Request(sources, options, stage, output, verify, files, Path(trace) if trace else None))


def _check_usage(
    stage: str | None, output: str | None, verify: bool, has_inputs: bool, trace: str | None
) -> None:
    if stage is None and not verify:
        raise UsageError(
            "say what to produce, as in -emit=hxb or -emit=jit; -help lists the stages"
        )
    if stage is not None and stage not in STAGES:
        raise UsageError(f"unknown stage '{stage}'{suggest(stage, STAGES) or '; see -help'}")
    if output is not None and (stage is None or not output):
        raise UsageError("-o needs a file name, and -emit to say what goes there")
    if has_inputs and stage not in ("jit", "costs") and not verify:
        raise UsageError("-input goes with -emit=jit, -emit=costs or -verify")
    if trace is not None and stage != "report":
        raise UsageError("-trace goes with -emit=report")


def _sources(source: str | None, entries: Sequence[str]) -> Mapping[str, str | None]:
    if not entries:
        return {MAIN: source}
    if source is not None:
        raise UsageError(f"-entry takes the place of INPUT; write -entry=NAME={source}")
    sources = _pairs(entries, "-entry", "-entry=encode=encoder.onnx")
    if len(sources) < len(entries):
        raise UsageError("two entries have the same name")
    if list(sources.values()).count(STANDARD_STREAM) > 1:
        raise UsageError("only one entry can be read from standard input")
    return {entry_name(name): path for name, path in sources.items()}


def _check_output(output: str, stage: str | None, sources: Sequence[str | None]) -> None:
    if output == STANDARD_STREAM:
        if stage == "hxb" and sys.stdout and sys.stdout.isatty():
            raise UsageError("a module is binary; redirect the output, or name a file with -o")
        return
    for source in filter(None, sources):
        with suppress(OSError):
            if os.path.isfile(source) and os.path.samefile(source, output):
                raise UsageError(f"the output would replace the input {source}; choose another -o")


def _pairs(items: Sequence[str], flag: str, example: str) -> dict[str, str]:
    pairs = {}
    for item in items:
        name, _, value = item.rpartition("=") if flag == "-dim" else item.partition("=")
        if not name or not value:
            raise UsageError(f"cannot read {flag}={item}; write it as in {example}")
        pairs[name] = value
    return pairs
