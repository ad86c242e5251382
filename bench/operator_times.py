"""Times each operator beside ONNX Runtime, at a usual size and at ten times it. Use an idle machine.

The two take turns, and a ratio is the median over the rounds of Hexir's time over ONNX Runtime's.
"""

import argparse
import re
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
from operator_workloads import Case, cases

import hexir

TURN_SECONDS = 0.02
# Long enough for ONNX Runtime's threads to stop spinning.
PAUSE_SECONDS = 0.08
CLIFF = 2


def _turn(run: Callable[[], object]) -> float:
    times, end = [], time.perf_counter() + TURN_SECONDS
    while len(times) < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median_low(times)


def _difference(ours: Any, theirs: Any) -> float:
    if ours.shape != theirs.shape:
        return np.inf
    a, b = ours.astype(np.float64), theirs.astype(np.float64)
    return float(np.abs(a - b).max(initial=0) / (np.abs(b).max(initial=0) or 1))


def measure(case: Case, threads: int, rounds: int) -> float:
    """Prints a line, and gives the worse ratio."""
    model, options = case.model(), onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    peer = onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    module = hexir.compile(model, cpu="native", threads=threads)
    line, ratios, difference = f"{case.name:30}", [], 0.0
    for n in (case.n, 10 * case.n):
        inputs = case.inputs(n)
        ours, theirs = partial(module.run, inputs), partial(peer.run, None, inputs)
        difference = max(difference, *map(_difference, ours().values(), theirs()))
        times = []
        for _ in range(rounds):
            time.sleep(PAUSE_SECONDS)
            times.append((_turn(ours), _turn(theirs)))
        ratios.append(statistics.median(a / b for a, b in times))
        line += f"{statistics.median(a for a, _ in times) * 1e3:10.3f} ms {ratios[-1]:6.2f}"
    print(f"{line}   differs by {difference:.0e}", flush=True)
    return max(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    onnxruntime.disable_telemetry_events()
    chosen = [case for case in cases() if re.search(arguments.only, case.name)]
    if not chosen:
        parser.error(f"no case matches {arguments.only}")
    ratios = {case.name: measure(case, arguments.threads, arguments.rounds) for case in chosen}
    print(f"geometric mean of the worse ratios: {statistics.geometric_mean(ratios.values()):.2f}")
    print(f"over {CLIFF}:", ", ".join(name for name in ratios if ratios[name] > CLIFF) or "none")


if __name__ == "__main__":
    main()
