"""Prints what can be known of the CUDA kernels' quality without a GPU. None of it is a speed.

For a square matrix product: the machine instructions of the main loop (ptxas and nvdisasm), and the
simulator's counts of global sectors and bank conflicts. For each model given: registers and spills.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import click
import numpy as np
from rich.console import Console
from rich.table import Table

from hexir.targets.cuda import ptxas

BUILD = Path(os.environ.get("HEXIR_BUILD_DIR") or Path(__file__).resolve().parents[1] / "build")
SIMULATOR = Path(os.environ.get("HEXIR_SIM_DIR") or BUILD / "cuda-sim")
CHIPS = ("sm_75", "sm_80", "sm_86", "sm_89", "sm_90")
SECTOR_BYTES = 32


def run(*command: object, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=env)
    if done.returncode:
        raise click.ClickException(done.stderr.strip())
    return done


def compile_to(output: Path, source: Path, *flags: str) -> Path:
    main = "from hexir.cli import main; main()"
    stage = f"-emit={output.suffix[1:]}"
    run(sys.executable, "-c", main, source, stage, "-placement=*=cuda", "-o", output, *flags)
    return output


def product_source(folder: Path, size: int, element: str) -> Path:
    matrix = f"tensor<{size}x{size}x{element}>"
    source = folder / "product.mlir"
    source.write_text(
        f"func.func @main(%a: {matrix}, %b: {matrix}) -> {matrix} {{\n"
        f"  %c = hexir.linear %a, %b : {matrix}\n  return %c : {matrix}\n}}\n"
    )
    return source


def assemble(ptx: Path, chip: str) -> list[tuple[int, int]]:
    """Writes the CUBIN beside the PTX, and gives each kernel's spilled bytes and registers."""
    assembler = ptxas.find()
    if assembler is None:
        raise click.ClickException("no ptxas was found: pip install '.[cuda]'")
    log = run(assembler, "-v", f"-arch={chip}", ptx, "-o", ptx.with_suffix(".cubin")).stderr
    found = re.findall(r"(\d+) bytes spill stores.*?Used (\d+) registers", log, re.DOTALL)
    return [(int(spilled), int(registers)) for spilled, registers in found]


def assemble_module(module: Path, chip: str) -> list[tuple[int, int]]:
    """The same for all the PTX in a module, which has an image for each variant."""
    found, ptx = [], module.with_suffix(".ptx")
    for text in re.findall(rb"\.version \d\.\d\n\.target [^\0]*", module.read_bytes()):
        ptx.write_bytes(text)
        found += assemble(ptx, chip)
    return found


def find_nvdisasm() -> str | None:
    installed = (str(Path(folder, "nvidia/cu13/bin/nvdisasm")) for folder in sys.path)
    return next(filter(None, map(shutil.which, (*installed, "nvdisasm"))), None)


def main_loop(cubin: Path) -> Counter[str]:
    """The instructions between the two ends of the longest backward branch, by name."""
    disassembler = find_nvdisasm()
    if disassembler is None:
        raise click.ClickException("no nvdisasm was found: pip install nvidia-cuda-nvdisasm")
    names: list[str] = []
    labels: dict[str, int] = {}
    loops: list[list[str]] = []
    for line in run(disassembler, "--print-code", cubin).stdout.splitlines():
        if label := re.match(r"(\.L_\w+):", line):
            labels[label[1]] = len(names)
        elif instruction := re.match(r"\s+/\*\w+\*/\s+(?:@\S+\s+)?(\w+)", line):
            names.append(instruction[1])
            if (target := re.search(r"BRA.*`\((\S+)\)", line)) and target[1] in labels:
                loops.append(names[labels[target[1]] :])
    longest = max(loops, key=len)
    return Counter(longest)


def simulate(source: Path, size: int, dtype: type[np.generic], chip: str) -> tuple[float, float]:
    """The share of the fetched global bytes that is used, and what bank conflicts add."""
    folder = source.parent
    module = compile_to(folder / "product.hxb", source, f"-gpu-chip={chip}", "-cpu=native")
    np.save(folder / "ones.npy", np.ones((size, size), dtype))
    settings = {"HEXIR_SIM_CHIP": chip, "HEXIR_SIM_REPORT": str(folder / "report.json")}
    env = {**os.environ, **settings, "LD_LIBRARY_PATH": str(SIMULATOR)}
    inputs = [f"--input=arg{n}={folder / 'ones.npy'}" for n in (0, 1)]
    run(BUILD / "hexir-run", module, "--device=cuda", *inputs, f"--output-dir={folder}", env=env)
    if not np.all(np.load(folder / "result0.npy") == size):
        raise click.ClickException("the product is wrong")
    counts = json.loads((folder / "report.json").read_text())
    added = counts["shared_conflict_cycles"]
    used = counts["global_bytes_used"] / (counts["global_sectors_fetched"] * SECTOR_BYTES)
    return used, added / (counts["shared_cycles"] - added)


def product_table(folder: Path, size: int, chips: list[str], simulated: bool) -> Table:
    columns = ("type", "chip", "registers", "main loop", "global bytes used", "conflict cycles")
    table = Table(*columns, title=f"{size} x {size} x {size} product")
    for element, dtype, arithmetic in (("f32", np.float32, "FFMA"), ("f16", np.float16, "HMMA")):
        source = product_source(folder, size, element)
        for chip in chips:
            ptx = compile_to(folder / "product.ptx", source, f"-gpu-chip={chip}")
            registers = assemble(ptx, chip)[0][1]
            loop = main_loop(ptx.with_suffix(".cubin"))
            share = f"{loop[arithmetic] / loop.total():.1%} {arithmetic} of {loop.total()}"
            counted = [f"{x:.1%}" for x in simulate(source, size, dtype, chip)] if simulated else []
            table.add_row(element, chip, str(registers), share, *counted)
    return table


def model_table(folder: Path, models: list[Path], chips: list[str], flags: list[str]) -> Table:
    table = Table("model", "chip", "kernels", "most registers", "spilled bytes", title="Models")
    for model in models:
        for chip in chips:
            module = compile_to(
                folder / "model.hxb", model, f"-gpu-chip={chip}", "-cpu=native", *flags
            )
            spilled, registers = zip(*assemble_module(module, chip), strict=True)
            table.add_row(model.stem, chip, *map(str, (len(spilled), max(registers), sum(spilled))))
    return table


@click.command(help=__doc__)
@click.argument("models", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--size", default=2048, help="Of the product; 0 leaves it out.")
@click.option("--chips", default=",".join(CHIPS))
@click.option("--simulate/--no-simulate", "simulated", default=True, help="It takes minutes.")
@click.option("--flag", "flags", multiple=True, help="For the models, such as -precision=f16.")
def main(models: list[Path], size: int, chips: str, simulated: bool, flags: list[str]) -> None:
    with tempfile.TemporaryDirectory() as name:
        if size:
            Console().print(product_table(Path(name), size, chips.split(","), simulated))
        if models:
            Console().print(model_table(Path(name), models, chips.split(","), flags))


if __name__ == "__main__":
    main()
