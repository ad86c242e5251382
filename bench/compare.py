"""Times Hexir beside its peers, and prints Hexir's time over theirs. Use an idle machine.

Each engine has a process of its own, and they take turns. A ratio is the median over the rounds.
A peer that is not installed is left out.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from workloads import SUITES, Workload

import hexir

# Long enough for the threads of the engine that has just run to stop spinning.
PAUSE_SECONDS = 0.15
# The suites whose ratios have a mean and a chart.
SUMMARISED = ("models", "zoo")


@dataclass(frozen=True)
class Result:
    name: str
    threads: int
    seconds: float
    ratios: dict[str, float]
    difference: float
    """From the first peer, as a share of its largest output."""
    compile_seconds: float | None
    """None if an earlier measurement left the module."""


def measure(
    workload: Workload, threads: int, folder: Path, arguments: argparse.Namespace
) -> Result:
    np.savez(folder / "inputs.npz", **workload.inputs)
    modules = {"hexir": workload.dims} | (
        {"static": workload.static_dims} if workload.static_dims else {}
    )
    peers = [peer for peer in workload.peers if peer not in arguments.without]
    compiling = {}
    with ExitStack() as stack:
        workers = {}
        for name in (*modules, *peers):
            module = folder / f"{workload.name} {name}.hxb"
            if name in modules and not module.exists():
                start = time.perf_counter()
                hexir.compile(workload.model, dims=modules[name], cpu=arguments.cpu).save(module)
                compiling[name] = time.perf_counter() - start
            job = {
                "engine": "hexir" if name in modules else name,
                "module": str(module),
                "model": str(workload.model),
                "inputs": str(folder / "inputs.npz"),
                "result": str(folder / f"{name}.npy"),
                "threads": threads,
                "pretrained": workload.pretrained,
                "generates": workload.generates,
            }
            python = sys.executable if name in modules else arguments.peers_python
            if worker := _start(python, job, stack):
                workers[name] = worker
        rounds = [{name: _turn(w) for name, w in workers.items()} for _ in range(arguments.rounds)]
    others = [name for name in (*peers, "static") if name in workers]
    if not others:
        sys.exit(f"none of {', '.join(workload.peers)} is installed")
    ours, theirs = (np.load(folder / f"{name}.npy") for name in ("hexir", others[0]))
    # Speech may differ in length, where a duration is rounded the other way.
    error = np.abs(ours - theirs).max() if ours.shape == theirs.shape else np.nan
    return Result(
        workload.name,
        threads,
        statistics.median(times["hexir"] for times in rounds),
        {
            name: statistics.median(times["hexir"] / times[name] for times in rounds)
            for name in others
        },
        float(error / np.abs(theirs).max()),
        compiling.get("hexir"),
    )


def _start(python: str, job: dict[str, object], stack: ExitStack) -> subprocess.Popen[str] | None:
    settings = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(job["threads"]))
    settings |= dict.fromkeys(("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY"), "1")
    command = [python, str(Path(__file__).with_name("engines.py")), json.dumps(job)]
    log, pipe = stack.enter_context(tempfile.TemporaryFile("w+")), subprocess.PIPE  # noqa: SIM115
    worker = subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=log, text=True, env=os.environ | settings
    )
    if "ready\n" in (stack.enter_context(worker).stdout or ()):
        return worker
    log.seek(0)
    if "ModuleNotFoundError" not in (complaint := log.read()) or job["engine"] == "hexir":
        sys.exit(f"{job['engine']} failed:\n{complaint}")
    return None


def _turn(worker: subprocess.Popen[str]) -> float:
    assert worker.stdin and worker.stdout
    time.sleep(PAUSE_SECONDS)
    print(file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def _report(result: Result) -> None:
    ratios = "".join(f"  {ratio:5.2f} of {peer}" for peer, ratio in result.ratios.items())
    compiled = f"  compiled in {result.compile_seconds:.1f} s" if result.compile_seconds else ""
    print(
        f"{result.name:26}{result.threads:2} threads{result.seconds * 1e3:10.3f} ms{ratios}"
        f"  differs by {result.difference:.1e}{compiled}",
        flush=True,
    )


def _summarise(results: list[Result]) -> None:
    for threads in sorted({result.threads for result in results}):
        worst = [max(result.ratios.values()) for result in results if result.threads == threads]
        mean = statistics.geometric_mean(worst)
        print(f"geometric mean, of the fastest peer on each model, {threads} threads: {mean:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=["models"], help=f"of {', '.join(SUITES)}")
    parser.add_argument("--models", type=Path, default=Path("build/models"), help="their folder")
    parser.add_argument("--only", default="", help="workloads with this in their name")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--cpu", default="native", help="as for hexir")
    parser.add_argument("--without", nargs="+", default=[], metavar="PEER")
    parser.add_argument("--peers-python", default=sys.executable, help="where they are installed")
    parser.add_argument("--chart", type=Path, help="an SVG file, for 'models' or 'zoo'")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"unknown suite {', '.join(unknown)}")
    if arguments.chart and len(set(arguments.suites) & set(SUMMARISED)) != 1:
        parser.error(f"--chart needs exactly one of the suites {' and '.join(SUMMARISED)}")
    arguments.models.mkdir(parents=True, exist_ok=True)

    for suite in arguments.suites:
        results = []
        for workload in (w for w in SUITES[suite](arguments.models) if arguments.only in w.name):
            with tempfile.TemporaryDirectory() as folder:
                for threads in arguments.threads:
                    results.append(measure(workload, threads, Path(folder), arguments))
                    _report(results[-1])
        if suite in SUMMARISED:
            _summarise(results)
        if suite in SUMMARISED and arguments.chart:
            from chart import draw

            draw(
                {(result.name, result.threads): result.ratios for result in results},
                arguments.chart,
            )


if __name__ == "__main__":
    main()
