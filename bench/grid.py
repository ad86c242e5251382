"""Times an expression over a 2048x2048 grid, and a call on tiny arrays, beside NumPy and jax.jit.

Each contender runs in a process of its own, and they take turns, so that noise hits all alike.
"""

import argparse
import importlib.util
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

CONTENDERS = ("hexir", "numpy", "jax")


def expression(xp: Any, x: Any, y: Any, t: float) -> Any:
    """22 operations, 5 of them transcendental."""
    r = xp.sqrt(x * x + y * y)
    wave = xp.sin(12 * r - t) * xp.exp(-0.5 * r)
    swirl = xp.cos(3 * x * y + t) * xp.tanh(x - y)
    return xp.maximum(wave + 0.25 * swirl, 0) / (1 + xp.log1p(r))


def build(contender: str) -> tuple[Callable[..., Any], Callable[[Any], Any]]:
    """The function, and what turns a NumPy array into the input that it likes best."""
    if contender == "jax":
        import jax

        jitted = jax.jit(lambda x, y, t: expression(jax.numpy, x, y, t))
        return lambda *arguments: jitted(*arguments).block_until_ready(), jax.device_put

    def function(x: Any, y: Any, t: float) -> Any:
        return expression(np, x, y, t)

    if contender == "hexir":
        import hexir

        return hexir.jit(function), np.asarray
    return function, np.asarray


def measure(contender: str, side: int, calls: int) -> float:
    """The median seconds of a warm call, after checking its result."""
    function, prepare = build(contender)
    line = np.linspace(-2, 2, side, dtype=np.float32)
    x, y = line[None, :], line[:, None]
    arguments = prepare(x), prepare(y), 0.5
    expected = expression(np, x.astype(np.float64), y.astype(np.float64), 0.5)
    np.testing.assert_allclose(function(*arguments), expected, atol=1e-5)
    seconds = []
    for _ in range(calls):
        start = time.perf_counter()
        function(*arguments)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=CONTENDERS, help="measure one, here, and print JSON")
    options = parser.parse_args()
    if options.only:
        print(json.dumps([measure(options.only, 2048, 20), measure(options.only, 4, 5000)]))
        return
    found: dict[str, list[list[float]]] = {
        name: [] for name in CONTENDERS if name != "jax" or importlib.util.find_spec(name)
    }
    for _ in range(options.rounds):
        for name, rounds in found.items():
            command = [sys.executable, __file__, "--only", name]
            rounds.append(json.loads(subprocess.check_output(command)))
    medians = {name: np.median(rounds, axis=0) for name, rounds in found.items()}
    print(
        "| | 2048x2048, ms | Hexir's share of that | 4x4, microseconds |\n| --- | --- | --- | --- |"
    )
    for name, (grid, tiny) in medians.items():
        print(
            f"| {name} | {grid * 1e3:.1f} | {medians['hexir'][0] / grid:.2f} | {tiny * 1e6:.1f} |"
        )


if __name__ == "__main__":
    main()
