"""The schedules for instruction sets other than this machine's best."""

import dataclasses
import platform
import shutil
import subprocess

import numpy as np
import pytest

import hexir
from hexir import hardware
from hexir.dialect import ops
from hexir.dialect.types import I8, U8

from conformance.framework import Case, check_cases, check_results, compile_cases, inputs_of
from conformance.op_cases import FAMILIES

# The families whose code depends on the number and width of the registers.
TILED = ["products", "attention", "images", "quantised"]
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine")


@on_x86
@pytest.mark.slow
@pytest.mark.parametrize("family", ["f32", "types", *TILED])
def test_the_baseline(family):
    check_cases(FAMILIES[family], "cpu", cpu="x86-64-v2")


@on_x86
@pytest.mark.slow
@pytest.mark.parametrize("family", ["f32", "f64", "types", "products"])
def test_plain_x86_64(family):
    check_cases(FAMILIES[family], "cpu", cpu="x86-64")


@on_x86
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_old_machine_gets_advice_that_works(dtype, monkeypatch):
    def rounded(x):
        return np.stack([np.floor(x), np.ceil(x), np.rint(x), np.trunc(x)])

    whole = 2.0 ** np.finfo(dtype).nmant
    x = np.array([0, 0.3, 0.5, 0.7, 1.5, 2.5, whole - 0.5, whole + 1, 1e30, np.inf], dtype)
    x = np.concatenate([x, -x])
    monkeypatch.setenv("HEXIR_CPU", "x86-64")
    with pytest.raises(hexir.HexirError, match="compile it with -cpu=") as caught:
        hexir.jit(rounded, cpu="x86-64-v2")(x)
    advised = hexir.jit(rounded, cpu=str(caught.value).rpartition("-cpu=")[2])
    assert advised(x).tobytes() == rounded(x).tobytes()
    assert np.isnan(advised(x * dtype("nan"))).all()


@on_x86
@pytest.mark.parametrize("cpu", ["x86-64-v2", "native"])
def test_f16_converts_alike_with_and_without_instructions(cpu):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    wide = hexir.jit(lambda x: x.astype(np.float32), cpu=cpu)(halves)
    np.testing.assert_array_equal(wide, halves.astype(np.float32))

    # Each tie between two halves, with its neighbours, and NaNs with payloads.
    bits = (np.arange(1 << 20, dtype=np.uint32) << 12)[:, None] + np.array([-1, 0, 1])
    singles = bits.astype(np.uint32).view(np.float32)
    with np.errstate(all="ignore"):
        expected = np.where(np.isnan(singles), np.copysign(np.nan, singles), singles).astype("f2")
    assert (
        hexir.jit(lambda x: x.astype(np.float16), cpu=cpu)(singles).tobytes() == expected.tobytes()
    )


@on_x86
def test_plain_x86_64_is_a_default_only_on_such_a_machine(monkeypatch):
    def chosen(name):
        return [machine.name for machine in hardware.resolve_cpus([name])]

    levels = ["x86-64-v2", "x86-64-v3", "x86-64-v4"]
    assert chosen("portable") == [*levels, "x86-64-v3+avxvnni", "x86-64-v4+avx512vnni"]
    monkeypatch.setattr(hardware, "_flags", lambda: {"sse", "sse2", "cx16"})
    assert chosen("native") == chosen("portable")[:1] == ["x86-64"]


@on_x86
@pytest.mark.slow
@pytest.mark.parametrize("family", ["reductions", *TILED])
def test_the_avx512_schedule(family, monkeypatch):
    """Its tiles and vectors, in whatever instructions this machine has: LLVM splits them."""
    (native,), wide = hardware.resolve_cpus(["native"]), hardware.CPUS["x86-64-v4"]
    if (native := native.base) != wide:
        compile_cases(FAMILIES[family], placement="*=cpu", cpu=wide.name)
        stand_in = dataclasses.replace(
            native, vector_bytes=64, registers=32, l2_bytes=wide.l2_bytes, pair_products=()
        )
        monkeypatch.setitem(hardware.CPUS, native.name, stand_in)
    check_cases(FAMILIES[family], "cpu", cpu=native.name)


@on_x86
@pytest.mark.slow
@pytest.mark.parametrize("name", ["x86-64-v3+avxvnni", "x86-64-v4", "x86-64-v4+avx512vnni"])
def test_products_of_bytes(name):
    """They run where this machine has the instructions. Elsewhere they must at least compile."""
    cases = {**FAMILIES["quantised"], "bytes": Case(ops.Linear(), [(11, 50), (50, 20)], [U8, I8])}
    has_them = set(hardware.CPUS[name].flags.split()) <= hardware._flags()
    if has_them:
        check_cases(cases, "cpu", cpu=name)
    else:
        assert name.encode() in compile_cases(cases, placement="*=cpu", cpu=name)


@pytest.fixture(scope="module")
def aarch64_run(build_runtime):
    compiler = "aarch64-linux-gnu-gcc"
    if not (shutil.which(compiler) and shutil.which("qemu-aarch64")):
        pytest.skip(f"needs {compiler} and qemu-aarch64")
    build = build_runtime(f"-DCMAKE_C_COMPILER={compiler}")
    return ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", build / "hexir-run"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "cpu"),
    [
        *((family, "aarch64") for family in ("f32", "movement", "reductions", *TILED)),
        ("quantised", "aarch64+dotprod"),
    ],
)
def test_aarch64_under_emulation(family, cpu, aarch64_run, tmp_path):
    cases, inputs = FAMILIES[family], inputs_of(FAMILIES[family])
    (tmp_path / "m.hxb").write_bytes(compile_cases(cases, placement="*=cpu", cpu=cpu))
    for name, array in inputs.items():
        np.save(tmp_path / f"{name}.npy", array)
    flags = [f"--input={name}={name}.npy" for name in inputs]
    subprocess.run([*aarch64_run, "m.hxb", *flags, "--output-dir=out"], cwd=tmp_path, check=True)
    check_results(cases, {name: np.load(tmp_path / "out" / f"{name}.npy") for name in cases})
