"""The `hexir` command."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from hexir import __version__
from hexir.options import CPUS, PRECISIONS, Options, UsageError, device_name
from hexir.spelling import suggest
from hexir.terminal import Command

STAGES = {
    "mlir": "the hexir graph; it reads back in",
    "mlir-hetero": "placed regions and transfers",
    "mlir-linalg": "a linalg function for each kernel, with its device",
    "mlir-gpu": "gpu.launch for the CUDA kernels",
    "mlir-llvm": "gpu.binary, and the mgpu* calls that launch it",
    "llvm": "the same as LLVM IR",
    "ptx": "the CUDA kernels",
    "hxb": "the module, for hexir-run; in out.hxb unless -o is given",
    "jit": "compiles and runs at once",
    "placement": "devices, reasons, transfers and memory; JSON if -o ends in .json",
    "report": "the same and more, as one HTML page",
    "header": "an elementwise function as a header for C and CUDA",
}
DEMO_PLACEMENT = "hexir.linear=cuda"

_EPILOG = "\n".join(
    [
        "\b\nStages:",
        *(f"  {name:<12} {summary}" for name, summary in STAGES.items()),
        "\n\b\nExamples:",
        "  hexir model.onnx -emit=hxb -o model.hxb -placement=hexir.linear=cuda",
        "  hexir model.onnx -emit=placement -placement=auto -memory=cuda=2GiB -dim=batch=1..8",
    ]
)


@click.command("hexir", cls=Command, epilog=_EPILOG)
@click.argument("source", metavar="[INPUT]", required=False)
@click.option("-emit", "stage", metavar="STAGE", help="What to produce; see below.")
@click.option("-o", "output", metavar="FILE", help="Write here, not to standard output.")
@click.option(
    "-placement",
    metavar="RULES",
    multiple=True,
    help="SELECTOR=DEVICE,... or auto, which rules may follow. A selector is an op such as "
    "hexir.linear, name:GLOB or *. A device is cpu, cuda[:N] or vulkan[:N]. A later rule wins.",
)
@click.option("-dim", "dims", metavar="NAME=N|LO..HI", multiple=True, help="Fix or bound a size.")
@click.option("-gpu-chip", metavar="CHIP,...", multiple=True, help="Default: sm_86.")
@click.option("-cpu", metavar="CPU,...", multiple=True, help=f"{', '.join(CPUS)}.")
@click.option("-precision", metavar="TYPE", default="f32", help=f"{', '.join(PRECISIONS)}.")
@click.option("-storage", metavar="RULES", multiple=True, help="SELECTOR=buffer|texture2d,...")
@click.option(
    "-memory",
    metavar="DEVICE=SIZE,...",
    multiple=True,
    help="The most that a plan may use, as in cuda=2GiB. Each flag adds a plan to the module.",
)
@click.option("-costs", metavar="FILE.json", help="Device figures for -placement=auto.")
@click.option("-verify", is_flag=True, help="Check each kernel against its meaning in NumPy.")
@click.option("-input", "inputs", metavar="NAME=FILE.npy", multiple=True, help="For jit, -verify.")
@click.option("-device", metavar="DEVICE", default="auto", help="For jit, -verify; as hexir-run's.")
@click.option("-trace", metavar="FILE.json", help="Times for the report, from hexir-run --trace.")
@click.version_option(__version__, "-version", message="%(prog)s %(version)s")
def main(
    source: str | None,
    stage: str | None,
    output: str | None,
    verify: bool,
    inputs: tuple[str, ...],
    device: str,
    trace: str | None,
    **flags: Any,
) -> None:
    """Compiles INPUT, an ONNX model or MLIR text ("-" is standard input), for CPUs and GPUs.

    With no INPUT it compiles a small demo. Flags take one dash or two.
    """
    _check_usage(stage, output, verify, bool(inputs) or device != "auto", trace)
    flags["dims"] = _pairs(flags["dims"], "-dim", "batch=8 or batch=1..32")
    flags["cpu"] = flags["cpu"] or ("native" if stage in ("jit", None) else "portable")
    flags["gpu_chip"] = flags["gpu_chip"] or Options.gpu_chips
    options = Options.parse(**flags)
    if source is None and not flags["placement"]:
        options = replace(options, rules=Options.parse(placement=DEMO_PLACEMENT).rules)
    files = {name: Path(path) for name, path in _pairs(inputs, "-input", "x=x.npy").items()}
    device = device if device == "auto" else device_name(device)

    # Only now, so that help and usage errors need not wait for MLIR.
    from hexir import driver

    request = driver.Request(source, options, files, device, Path(trace) if trace else None)
    driver.run(request, stage, output, verify)


def _check_usage(
    stage: str | None, output: str | None, verify: bool, will_run: bool, trace: str | None
) -> None:
    if stage is None and not verify:
        raise UsageError(
            "say what to produce, as in -emit=hxb or -emit=jit; -help lists the stages"
        )
    if stage is not None and stage not in STAGES:
        raise UsageError(f"unknown stage '{stage}'{suggest(stage, STAGES) or '; see -help'}")
    if output is not None and (stage is None or not output):
        raise UsageError("-o needs a file name, and -emit to say what goes there")
    if will_run and stage != "jit" and not verify:
        raise UsageError("-input and -device go with -emit=jit or -verify")
    if trace is not None and stage != "report":
        raise UsageError("-trace goes with -emit=report")


def _pairs(items: Sequence[str], flag: str, example: str) -> dict[str, str]:
    pairs = {}
    for item in items:
        name, _, value = item.partition("=") if flag == "-input" else item.rpartition("=")
        if not name or not value:
            raise UsageError(f"cannot read {flag}={item}; write it as in {example}")
        pairs[name] = value
    return pairs
