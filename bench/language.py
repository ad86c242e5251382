"""Measures language models beside llama.cpp, on the same GGUF files. Use an idle machine.

llama.cpp is llama-cpp-python, which pip builds for this machine. It runs with flash attention and
without, and the better counts. The engines take turns, and a ratio is the median over the rounds.

  token     generating, from an empty cache      compile   time, size and private memory
  prompt    reading 512 tokens                   kl        divergence from f32, which needs torch
  deep      generating after 2,048 tokens
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from multiprocessing import get_context
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import language_engines as engines
import language_models as models

from hexir.frontend.language.gguf_file import read_gguf
from hexir.options import QUANTIZATIONS

MB = 1e6
MEASURES = [*engines.CASES, "compile", "kl"]
# Long enough for the threads of the engine that has just run to stop spinning.
PAUSE_SECONDS = 0.15
PEERS = {"flash attention": True, "no flash attention": False}


class Bench:
    """One model in one type."""

    def __init__(self, name: str, kind: str, folder: Path, arguments: argparse.Namespace) -> None:
        self.name, self.kind, self.folder, self.arguments = name, kind, folder, arguments
        self.gguf = models.gguf_of(name, kind, arguments.models)
        self.module = (arguments.modules or folder) / f"{name}-{kind}.hxb"

    def report(self, measure: str, text: str) -> None:
        print(f"{self.name:9}{self.kind:7}{measure:8}{text}", flush=True)

    def compile(self) -> None:
        cpu = self.arguments.cpu
        if "compile" not in self.arguments.measure:
            if not self.module.exists():
                watched("hexir", self.gguf, f"-cpu={cpu}", "-o", self.module)
            return
        seconds, private = watched("hexir", self.gguf, f"-cpu={cpu}", "-o", self.module)
        script = "import sys, hexir; hexir.compile(sys.argv[1], cpu=sys.argv[2])"
        _, in_python = watched(sys.executable, "-c", script, self.gguf, cpu)
        size = self.module.stat().st_size
        self.report(
            "compile",
            f"{seconds:9.1f} s   {size / MB:.0f} MB, {size / self.gguf.stat().st_size:.2f} of the "
            f"GGUF file; private memory {private / MB:.0f} MB, in hexir.compile {in_python / MB:.0f} MB",
        )

    def start(self, stack: ExitStack, engine: type, path: Path, *more: object) -> Any:
        job = (engine, path, self.arguments.threads, *more)
        return stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"), engines.start, job))

    def time(self, cases: list[str]) -> None:
        with ExitStack() as stack:
            workers = {"hexir": self.start(stack, engines.Hexir, self.module)}
            for peer, flash in PEERS.items():
                workers[peer] = self.start(stack, engines.LlamaCpp, self.gguf, flash)
            for case in cases:
                rounds = [
                    {name: _turn(worker, case) for name, worker in workers.items()}
                    for _ in range(self.arguments.rounds)
                ]
                self.report(case, self._summary(case, rounds))

    def _summary(self, case: str, rounds: list[dict[str, float]]) -> str:
        medians = {name: statistics.median(times[name] for times in rounds) for name in rounds[0]}
        ours, peer = medians["hexir"], min(PEERS, key=medians.__getitem__)
        ratio = statistics.median(times["hexir"] / times[peer] for times in rounds)
        text = (
            f"{ours * 1e3:9.2f} ms  {engines.CASES[case][1] / ours:6.0f} tokens/s  "
            f"{ratio:.2f} of llama.cpp's {medians[peer] * 1e3:.2f} ms ({peer})"
        )
        if case == "token":
            size = sum(tensor.load().nbytes for tensor in read_gguf(self.gguf).tensors.values())
            speed = read_speed(self.folder, self.arguments.threads, size)
            text += f"; {size / ours / speed:.0%} of the memory's {speed / 1e9:.1f} GB/s"
        return text

    def divergence(self, passages: list[Any], reference: Path) -> None:
        def of(*engine: Any) -> float:
            with ExitStack() as stack:
                worker = self.start(stack, *engine)
                return worker.submit(engines.mean_divergence, passages, reference).result()

        theirs = min(of(engines.LlamaCpp, self.gguf, flash) for flash in PEERS.values())
        ours = {"GGUF": of(engines.Hexir, self.module)}
        if self.kind in QUANTIZATIONS:
            source, own = models.folder_of(self.name, self.arguments.models), self.folder / "q.hxb"
            watched(
                "hexir", source, f"-quantize={self.kind}", f"-cpu={self.arguments.cpu}", "-o", own
            )
            ours[f"-quantize ({own.stat().st_size / MB:.0f} MB)"] = of(engines.Hexir, own)
        found = "".join(
            f"; from {how} {kl:.3g}, {kl / theirs:.2f} of it" for how, kl in ours.items()
        )
        self.report("kl", f"llama.cpp {theirs:.3g}{found}")


def _turn(worker: ProcessPoolExecutor, case: str) -> float:
    time.sleep(PAUSE_SECONDS)
    return worker.submit(engines.seconds_a_call, case).result()


def watched(*command: object) -> tuple[float, int]:
    """A command's seconds, and the most memory with no file behind it that it and its children held."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(list(map(str, command))) as process:
        while process.poll() is None:
            peak = max(peak, _private_bytes(str(process.pid)))
            time.sleep(0.02)
    if process.returncode:
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - start, peak


def _private_bytes(pid: str) -> int:
    total = 0
    with suppress(OSError):  # It has just ended.
        status = Path(f"/proc/{pid}/status").read_text()
        total += 1024 * sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", status)))
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(map(_private_bytes, children.read_text().split()))
    return total


def read_speed(folder: Path, threads: int, size: int) -> float:
    """Of a buffer of the model's size, so that the caches help it as much as they help the model."""
    source, program = Path(__file__).with_name("read_speed.c"), folder / "read_speed"
    flags = ["-O3", "-march=native", "-pthread"]
    subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", program], check=True)
    return float(subprocess.check_output([program, str(threads), str(size)]))


def main() -> None:
    names = [*models.PUBLISHED, models.RANDOM]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", default=names, choices=names, help="these models")
    parser.add_argument("--types", nargs="+", default=["q4_0", "q8_0", "q4_k_m", "f16"])
    parser.add_argument("--measure", nargs="+", default=MEASURES, choices=MEASURES)
    parser.add_argument(
        "--models", type=Path, default=Path("build/models"), help="where MODEL-TYPE.gguf are kept"
    )
    parser.add_argument("--modules", type=Path, help="keep the modules here, and use those it has")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cpu", default="native", help="as for hexir")
    parser.add_argument("--text", type=Path, help="for kl; by default Python's language reference")
    parser.add_argument("--passages", type=int, default=8, help="for kl; 128 tokens each")
    arguments = parser.parse_args()
    for folder in filter(None, (arguments.models, arguments.modules)):
        folder.mkdir(parents=True, exist_ok=True)
    # NumPy's idle threads would compete for the cores.
    os.environ |= {"OPENBLAS_NUM_THREADS": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    text = arguments.text.read_text() if arguments.text else "\n".join(topics.values())

    for name in arguments.only:
        with tempfile.TemporaryDirectory() as temporary:
            reference, passages = Path(temporary, "logits.npy"), []
            if "kl" in arguments.measure and name in models.PUBLISHED:
                source = models.folder_of(name, arguments.models)
                passages = models.save_reference(source, text, arguments.passages, reference)
            for kind in arguments.types:
                bench = Bench(name, kind, Path(temporary), arguments)
                bench.compile()
                bench.time([case for case in engines.CASES if case in arguments.measure])
                if passages:
                    bench.divergence(passages, reference)


if __name__ == "__main__":
    main()
