"""What Hexir costs besides warm runs: starting, compiling, and how near it is to the peak.

Use an idle machine. `hexir`, `hexir-run` and, to compare with, IREE's tools are taken from PATH.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import workloads

MIB = 1 << 20
ROUNDS = 7
FIRST_RESULT = """
import sys, numpy, onnxruntime
onnxruntime.disable_telemetry_events()
session = onnxruntime.InferenceSession(sys.argv[1])
session.run(None, {i.name: numpy.load(f"{sys.argv[2]}/{i.name}.npy") for i in session.get_inputs()})
"""


def timed(*command: object) -> tuple[float, float]:
    """A command's seconds, and the most MiB that it or one of its children held."""
    with tempfile.NamedTemporaryFile("r") as report:
        # A child of this process would inherit its high-water mark; a child of `time` does not.
        line = ["time", "-f", "%M", "-o", report.name, *map(str, command)]
        start = time.perf_counter()
        subprocess.run(line, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start, int(report.read()) / 1024


def output_of(*command: object) -> str:
    line = list(map(str, command))
    return subprocess.run(
        line, check=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ).stdout


def compile_command(
    workload: workloads.Workload, module: Path, cpu: str = "native"
) -> list[object]:
    sizes = [f"-dim={name}={size}" for name, size in workload.dims.items()]
    return ["hexir", workload.model, *sizes, f"-cpu={cpu}", "-emit=hxb", "-o", module]


def prepare(workload: workloads.Workload, folder: Path, cpu: str = "native") -> list[object]:
    """Compiles the workload, and gives the command that runs it."""
    timed(*compile_command(workload, folder / "m.hxb", cpu))
    for name, array in workload.inputs.items():
        np.save(folder / f"{name}.npy", array)
    return [
        "hexir-run",
        folder / "m.hxb",
        *(f"--input={x}={folder}/{x}.npy" for x in workload.inputs),
    ]


def start(models: Path, folder: Path) -> None:
    minilm = next(workloads.models(models))
    run, peer = prepare(minilm, folder), [sys.executable, "-c", FIRST_RESULT, minilm.model, folder]
    rounds = [(timed(*run), timed(*peer)) for _ in range(ROUNDS)]
    seconds = statistics.median(ours[0] for ours, _ in rounds)
    ratio = statistics.median(ours[0] / theirs[0] for ours, theirs in rounds)
    print(f"MiniLM's first result: {seconds * 1e3:.0f} ms, {ratio:.2f} of ONNX Runtime's time")
    plan = re.search(r"cpu: at most ([\d.]+) MiB", output_of(*run[:2], "--inspect"))
    assert plan
    held = max(ours[1] for ours, _ in rounds)
    print(f"peak memory: {held:.0f} MiB, {held / float(plan[1]):.2f} of weights and planned arena")


def compiling(models: Path, folder: Path) -> None:
    for workload in workloads.models(models):
        seconds, held = timed(*compile_command(workload, folder / "m.hxb"))
        weights = sum(file.stat().st_size for file in models.glob(f"{workload.name}.onnx*")) / MIB
        beside = (
            f", IREE {_iree_seconds(workload, folder):.1f} s"
            if shutil.which("iree-compile")
            else ""
        )
        print(
            f"{workload.name:12}{seconds:5.1f} s{beside}; {held:.0f} MiB for {weights:.0f} MiB of weights",
            flush=True,
        )


def _iree_seconds(workload: workloads.Workload, folder: Path) -> float:
    model = workload.model
    if workload.dims:
        graph = onnx.load(model)
        for port in (*graph.graph.input, *graph.graph.output):
            for size in port.type.tensor_type.shape.dim:
                size.dim_value = workload.dims.get(size.dim_param, size.dim_value)
        onnx.save(graph, model := folder / "static.onnx")
    upgrade = ["--opset-version=17"] if workload.dims else []
    importing, _ = timed("iree-import-onnx", model, *upgrade, "-o", folder / "m.mlir")
    target = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
    tuning = ["--iree-llvmcpu-target-cpu=host", "-o", folder / "m.vmfb"]
    return importing + timed("iree-compile", folder / "m.mlir", *target, *tuning)[0]


def peak(models: Path, folder: Path) -> None:
    source = Path(__file__).with_name("fma_peak.c")
    output_of(os.environ.get("CC", "cc"), "-O2", "-mavx2", "-mfma", source, "-o", folder / "peak")
    matmul = next(w for w in workloads.matmuls(models) if w.name == "1024x1024x1024 float32")
    run, rounds = prepare(matmul, folder, "x86-64-v3"), []
    for _ in range(ROUNDS):
        median = re.search(r"median ([\d.]+) ms", output_of(*run, "--threads=1", "--benchmark=20"))
        assert median
        rounds.append((2 * 1024**3 / float(median[1]) / 1e6, float(output_of(folder / "peak"))))
    ours, best = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"1024 matmul held to AVX2, one thread: {ours:.1f} GFLOP/s, {ours / best:.0%} of {best:.1f}"
    )


def main() -> None:
    parts = {part.__name__: part for part in (start, compiling, peak)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--models", type=Path, default=Path("build/models"), help="their folder")
    arguments = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        parts[arguments.part](arguments.models, Path(folder))


if __name__ == "__main__":
    main()
