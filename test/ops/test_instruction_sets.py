"""The schedules for instruction sets other than this machine's best."""

import dataclasses
import platform
import shutil
import subprocess

import numpy as np
import pytest
from op_checks import check_results, compile_family

import hexir
from hexir.targets.cpu import machines

# The families whose code depends on the number and width of the registers.
TILED = ["products", "attention", "images"]
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine")


@on_x86
@pytest.mark.slow
@pytest.mark.parametrize("family", ["f32", "types", *TILED])
def test_the_baseline(family):
    module, inputs, expected = compile_family(family, cpu="x86-64-v2")
    check_results(family, hexir.load(module).run(inputs), expected)


@on_x86
@pytest.mark.slow
@pytest.mark.parametrize("family", ["reductions", *TILED])
def test_the_avx512_schedule(family, monkeypatch):
    """Its tiles and vectors, in whatever instructions this machine has: LLVM splits them."""
    (native,), wide = machines.resolve(["native"]), machines.MACHINES["x86-64-v4"]
    if native != wide:
        compile_family(family, cpu=wide.name)
        stand_in = dataclasses.replace(
            native, vector_bytes=64, registers=32, l2_bytes=wide.l2_bytes, pair_products=()
        )
        monkeypatch.setitem(machines.MACHINES, native.name, stand_in)
    module, inputs, expected = compile_family(family, cpu=native.name)
    check_results(family, hexir.load(module).run(inputs), expected)


@pytest.fixture(scope="module")
def aarch64_run(build_runtime):
    compiler = "aarch64-linux-gnu-gcc"
    if not (shutil.which(compiler) and shutil.which("qemu-aarch64")):
        pytest.skip(f"needs {compiler} and qemu-aarch64")
    build = build_runtime(f"-DCMAKE_C_COMPILER={compiler}")
    return ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", build / "hexir-run"]


@pytest.mark.slow
@pytest.mark.parametrize("family", ["f32", "movement", "reductions", *TILED])
def test_aarch64_under_emulation(family, aarch64_run, tmp_path):
    module, inputs, expected = compile_family(family, cpu="aarch64")
    (tmp_path / "m.hxb").write_bytes(module)
    for name, array in inputs.items():
        np.save(tmp_path / f"{name}.npy", array)
    flags = [f"--input={name}={name}.npy" for name in inputs]
    subprocess.run([*aarch64_run, "m.hxb", *flags, "--output-dir=out"], cwd=tmp_path, check=True)
    check_results(
        family, {name: np.load(tmp_path / "out" / f"{name}.npy") for name in expected}, expected
    )
