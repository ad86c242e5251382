"""How the time and memory of a whole compile, to an .hxb, grow with the number of ops.

Time is CPU seconds, LLVM's processes included; memory is the largest resident set. Both are the
least of a few rounds. A figure per op is net of the same shape at a tenth of the smaller size, which
takes out the start of Python and the kernels that every size has. `hexir` is taken from PATH.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import onnx
from growing_graphs import SHAPES, Shape


class Cost(NamedTuple):
    seconds: float
    kibibytes: int


def cost_of(*command: object) -> Cost:
    with tempfile.NamedTemporaryFile("r") as report:
        # A child of this process would inherit its high-water mark; a child of `time` does not.
        line = ["time", "-f", "%U %S %M", "-o", report.name, *map(str, command)]
        done = subprocess.run(line, capture_output=True, text=True, check=False)
        if done.returncode:
            raise SystemExit(done.stderr)
        user, system, held = report.read().split()
    return Cost(float(user) + float(system), int(held))


def measure(shape: Shape, size: int, form: str, rounds: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.onnx")
        onnx.save(shape.model(size), model)
        source = model.with_suffix(f".{form}")
        if source != model:
            cost_of("hexir", model, "-emit=mlir", "-o", source)
        flags = [*shape.flags, "-cpu=native", "-emit=hxb", "-o", model.with_suffix(".hxb")]
        costs = [cost_of("hexir", source, *flags) for _ in range(rounds)]
    return Cost(*map(min, zip(*costs, strict=True)))


def row(shape: Shape, sizes: Sequence[int], form: str, rounds: int) -> list[str]:
    few = sizes[0] // 10
    base = measure(shape, few, form, rounds)
    costs = [(measure(shape, size, form, rounds), size - few) for size in sizes]
    columns = (
        (f"{cost.seconds:.1f}" for cost, _ in costs),
        (f"{(cost.seconds - base.seconds) / added * 1e3:.2f}" for cost, added in costs),
        (f"{cost.kibibytes / 1024:.0f}" for cost, _ in costs),
        (f"{(cost.kibibytes - base.kibibytes) / added:.0f}" for cost, added in costs),
    )
    return [", ".join(column) for column in columns]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help=f"of {', '.join(SHAPES)}; all by default")
    parser.add_argument("--sizes", type=int, nargs="+", default=[500, 5000], help="in ONNX nodes")
    parser.add_argument("--forms", nargs="+", choices=["onnx", "mlir"], default=["onnx", "mlir"])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.shapes) - SHAPES.keys():
        parser.error(f"unknown shapes: {', '.join(sorted(unknown))}")
    print(f"Each cell is for {' and '.join(map(str, arguments.sizes))} ops.\n")
    print("| Shape | From | Seconds | ms an op | MiB | KiB an op |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name in arguments.shapes or SHAPES:
        for form in arguments.forms:
            cells = row(SHAPES[name], arguments.sizes, form, arguments.rounds)
            print(f"| {' | '.join([name, form, *cells])} |", flush=True)


if __name__ == "__main__":
    main()
