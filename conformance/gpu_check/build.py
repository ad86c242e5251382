"""Builds a folder that checks and times Hexir on a GPU machine with no MLIR and no network.

`make gpu-check` runs this.
"""

from __future__ import annotations

import gzip
import json
import shutil
from operator import itemgetter
from pathlib import Path
from typing import Any

import click
import numpy as np
from click.testing import CliRunner

import hexir
from hexir.cli import compiler
from hexir.dialect.types import BF16, F16, F32
from hexir.hardware import resolve_cpus
from hexir.targets.gpu.matmul import TILES

from conformance import framework, graphs
from conformance.gpu_check import workloads
from conformance.op_cases import FAMILIES
from conformance.schedule_cases import GROUPS

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
RUNBOOK = {
    "demo": [],
    "all-gpu": ["-placement=hexir.linear=cuda,hexir.relu=cuda"],
    "mixed": ["-placement=hexir.linear=cpu,hexir.relu=gpu"],
}
# Each way to multiply: the operands' type, and -precision.
PRODUCTS = {"f32": (F32, "f32"), "tf32": (F32, "tf32"), "f16": (F16, "f32"), "bf16": (BF16, "f32")}


class Bundle:
    def __init__(self, folder: Path, chips: str, small: bool) -> None:
        self.modules, self.chips, self.small = folder / "modules", chips, small
        self.options: dict[str, Any] = {
            "gpu_chip": chips,
            "cpu": resolve_cpus(["portable"])[0].name,
        }
        self.manifest: dict[str, Any] = {"version": hexir.__version__, "chips": chips}
        self.modules.mkdir(parents=True)

    def write(self, name: str, module: bytes) -> str:
        click.echo(f"{name}.hxb", err=True)
        (self.modules / f"{name}.hxb.gz").write_bytes(gzip.compress(module, compresslevel=6))
        return name

    def add_runbook(self) -> None:
        for name, flags in RUNBOOK.items():
            output = ["-emit=hxb", "-o", str(self.modules / f"{name}.hxb")]
            done = CliRunner().invoke(
                compiler.command, [*output, f"-gpu-chip={self.chips}", *flags]
            )
            if done.exit_code:
                raise click.ClickException(done.output)

    def add_cases(
        self,
        name: str,
        device: str,
        cases: framework.Cases,
        tolerance: float | None = None,
        **options: Any,
    ) -> None:
        """NumPy's files know no bf16, so every array is stored as bytes."""
        module = framework.compile_cases(cases, placement=f"*={device}", **options, **self.options)
        inputs = framework.inputs_of(cases)
        expected = framework.expected_of(cases, inputs)
        arrays = {f"input {k}": v for k, v in inputs.items()} | {
            f"result {k}": v for k, v in expected.items()
        }
        as_bytes: dict[str, Any] = {
            key: np.frombuffer(array.tobytes(), np.uint8) for key, array in arrays.items()
        }
        np.savez_compressed(self.modules / f"{self.write(name, module)}.npz", **as_bytes)
        shapes = {key: array.shape for key, array in arrays.items()}
        entry = {"name": name, "device": device, "shapes": shapes, "tolerance": tolerance}
        self.manifest.setdefault("cases", []).append(entry)

    def add_ops(self, device: str) -> None:
        for family in ["types"] if self.small else FAMILIES:
            self.add_cases(f"{device}-ops-{family}", device, FAMILIES[family])

    def add_textures(self) -> None:
        cases = FAMILIES["types" if self.small else "images"]
        for device in ("cuda", "vulkan"):
            self.add_cases(f"{device}-textures", device, cases, storage="*=texture2d")

    def add_schedules(self) -> None:
        for name, (cases, options, tolerance) in GROUPS.items():
            if "gpu_chip" not in options:
                self.add_cases(f"cuda-schedules-{name}", "cuda", cases, tolerance, **options)

    def add_streams(self) -> None:
        case = {"y": framework.Case(workloads.two_products, [("n64", 64), (64, 64)])}
        for name, rules in (("streams", "*=cuda"), ("two-gpus", "*=cuda:0,name:second=cuda:1")):
            self.write(name, framework.compile_cases(case, placement=rules, **self.options))

    def add_products(self) -> None:
        """The tile that Hexir chooses and, for the middle size, each other that fits."""
        sizes = [64] if self.small else [1024, 2048, 4096]
        others = [(32, 32)] if self.small else list(TILES)
        for kind, (dtype, precision) in PRODUCTS.items():
            for size in sizes:
                case = {"y": framework.Case(graphs.linear, [(size, size)] * 2, dtype)}
                for tile in [None, *others] if size == sizes[len(sizes) // 2] else [None]:
                    choose = framework.with_tile(tile) if tile else itemgetter(0)
                    try:
                        module = framework.compile_cases(
                            case, choose_config=choose, precision=precision, **self.options
                        )
                    except framework.TileDoesNotFit:
                        continue
                    label = f"{tile[0]}x{tile[1]}" if tile else "chosen"
                    name = self.write(f"product-{kind}-{size}-{label}", module)
                    entry = {"name": name, "kind": kind, "size": size, "tile": label}
                    self.manifest.setdefault("products", []).append(entry)

    def add_layers(self) -> None:
        for layer, (build, full, small) in workloads.LAYERS.items():
            shape = small if self.small else full
            for precision in ("f32", "f16"):
                case = {"y": framework.Case(build, [shape])}
                module = framework.compile_cases(case, precision=precision, **self.options)
                name = self.write(f"{layer}-{precision}", module)
                entry = {"name": name, "layer": layer, "shape": shape, "precision": precision}
                self.manifest.setdefault("layers", []).append(entry)


def copy_sources(folder: Path) -> None:
    caches = shutil.ignore_patterns("__pycache__", "*.so")
    shutil.copytree(HERE / "bundle", folder, ignore=caches)
    for tree in ("runtime", "hexir/host", "hexir/hxb"):
        shutil.copytree(CHECKOUT / tree, folder / tree, ignore=caches)
    for path in (*CHECKOUT.glob("hexir/*.py"), CHECKOUT / "LICENSE"):
        shutil.copy(path, folder / path.relative_to(CHECKOUT))


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--chips", default="sm_86,sm_75,sm_80,sm_89,sm_90", help="Tiles suit the first.")
@click.option("--small", is_flag=True, help="Few cases and tiny sizes, for the simulator.")
def main(folder: Path, chips: str, small: bool) -> None:
    if (folder / "check.py").exists():
        shutil.rmtree(folder)
    elif folder.exists():
        raise click.ClickException(f"{folder} exists, and this script did not build it")
    copy_sources(folder)
    bundle = Bundle(folder, chips, small)
    bundle.add_runbook()
    bundle.add_ops("cuda")
    bundle.add_ops("vulkan")
    bundle.add_textures()
    if not small:
        bundle.add_schedules()
    bundle.add_streams()
    bundle.add_products()
    bundle.add_layers()
    (bundle.modules / "manifest.json").write_text(json.dumps(bundle.manifest))
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    click.echo(f"Copy {folder} ({size / 1e6:.1f} MB) to a GPU machine, and run: python3 check.py")


if __name__ == "__main__":
    main()
