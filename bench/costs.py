"""How well `-emit=costs` estimates a model's time on the CPU, and what its tuning gains.

Use an idle machine. `hexir` is taken from PATH. A model is a name from models.py, whose inputs
workloads.py knows, and is compiled for the sizes of those inputs.
"""

import argparse
import filecmp
import json
import os
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import onnx
import workloads
from models import fetch

import hexir
from hexir.host.timing import wall_microseconds

FEWEST_ROUNDS, SECONDS = 15, 5


def fixed_sizes(model: Path, inputs: dict[str, Any]) -> list[str]:
    flags = {
        f"-dim={size.dim_param or f'{port.name}:{axis}'}={inputs[port.name].shape[axis]}"
        for port in onnx.load(model, load_external_data=False).graph.input
        for axis, size in enumerate(port.type.tensor_type.shape.dim)
        if not size.HasField("dim_value")
    }
    return sorted(flags)


def row(model: Path, inputs: dict[str, Any], folder: Path) -> str:
    common = ["hexir", str(model), "-cpu=native", *fixed_sizes(model, inputs)]

    def emit(stage: str, name: str, *flags: str) -> Path:
        subprocess.run([*common, f"-emit={stage}", "-o", folder / name, *flags], check=True)
        return folder / name

    began = time.monotonic()
    costs = emit("costs", "costs.json")
    tuning = time.monotonic() - began
    winners = sum(map(len, json.loads(costs.read_text())["schedules"].values()))
    placement = json.loads(emit("placement", "placement.json", f"-costs={costs}").read_text())
    estimate = placement["ranges"][-1]["estimated_us"]
    files = emit("hxb", "plain.hxb"), emit("hxb", "tuned.hxb", f"-costs={costs}")

    runs = [partial(hexir.load(file).run, inputs) for file in files]
    plain, tuned = times = [list[float](), list[float]()]
    for run in runs:
        run()
    end = time.monotonic() + SECONDS
    while len(plain) < FEWEST_ROUNDS or time.monotonic() < end:
        for which in (0, 1) if len(plain) % 2 else (1, 0):
            times[which].append(wall_microseconds(runs[which]))
    real = statistics.median(plain)
    ratio = statistics.median(a / b for a, b in zip(tuned, plain, strict=True))
    same = " (same bytes)" * filecmp.cmp(*files, shallow=False)
    return (
        f"| {model.stem} | {real / 1e3:.1f} | {estimate / real:.2f} | {estimate / min(plain):.2f} "
        f"| {winners} | {ratio:.3f}{same} | {tuning:.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=workloads.MODELS)
    parser.add_argument("--models", type=Path, default=Path("build/models"), help="their folder")
    parser.add_argument("--threads", type=int, help="by default, one for each core")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.threads])
    inputs = {each.name: each.inputs for each in workloads.models(arguments.models)}
    if not inputs.keys() >= set(arguments.names):
        inputs = workloads.zoo_inputs(arguments.models) | inputs
    if unknown := set(arguments.names) - inputs.keys():
        parser.error(f"unknown model {', '.join(sorted(unknown))}; choose from {', '.join(inputs)}")
    print(
        "| Model | Median, ms | Estimate over it | Over the fastest run | Winners "
        "| Tuned over untuned | Tuning, s |\n" + "| --- " * 7 + "|"
    )
    for name in arguments.names:
        with tempfile.TemporaryDirectory() as folder:
            print(row(fetch(name, arguments.models), inputs[name], Path(folder)), flush=True)


if __name__ == "__main__":
    main()
