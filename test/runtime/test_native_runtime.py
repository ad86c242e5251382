"""The C library on its own: under sanitizers, fuzzed, cross-compiled and installed."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import simulator
from handmade import NATIVE, lookup, lookup_plan

pytestmark = pytest.mark.slow
CHECKOUT = Path(__file__).resolve().parents[2]
RUNTIME = CHECKOUT / "runtime"
FIRST_VERSION = NATIVE.parent / "version1/every_opcode.hxb"
ASAN = "address,undefined"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr[-4000:]
    return done.stdout


def need(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    if missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {', '.join(missing)}")


def link(folder, source, compiler, *options, tools=()):
    """A program of the runtime's own objects, so that it reaches what the library hides."""
    objects = [*folder.glob("CMakeFiles/hexir-core.dir/**/*.o")]
    objects += [folder / f"CMakeFiles/hexir-run.dir/tools/{name}.c.o" for name in tools]
    includes = f"-I{RUNTIME}", f"-I{RUNTIME}/include"
    program = folder / Path(source).stem
    if not program.exists():
        run(compiler, "-g", *includes, NATIVE / source, *objects, *options, "-ldl", "-o", program)
    return program


@pytest.fixture
def stress(build_runtime, files):
    def scenario(name, device, sanitizers=ASAN, **settings):
        folder = build_runtime(f"-DHEXIR_SANITIZE={sanitizers}")
        wraps = (
            f"-Wl,--wrap={f}" for f in ("malloc", "calloc", "realloc", "aligned_alloc", "mmap")
        )
        program = link(folder, "stress.c", "cc", f"-fsanitize={sanitizers}", "-pthread", *wraps)
        (module,) = files(lookup(lookup_plan(device)))
        # Sanitizers of older compilers cannot cope with today's address randomisation.
        return run(
            "setarch", "-R", program, name, module, device, env=simulator.environment(**settings)
        )

    return scenario


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("cuda_sim")
    return request.param


@pytest.mark.parametrize("scenario", ["allocations", "warm"])
def test_no_leak_when_allocations_fail_and_none_made_when_warm(stress, scenario, device, tmp_path):
    stress(scenario, device, report=tmp_path / "report.json")
    if device == "cuda":
        report = simulator.read_report(tmp_path / "report.json")
        assert (report["leaks"], report["violations"]) == ({}, [])


def test_each_driver_call_may_fail(stress, cuda_sim, tmp_path):
    path = tmp_path / "report.json"
    assert stress("once", "cuda", report=path) == ""
    calls = simulator.read_report(path)["calls"]
    errors = 0
    for function, count in calls.items():
        # What a failed clean-up leaves behind, nobody can free.
        may_leak = re.search("Destroy|Free|Unload|Release|Push|Pop", function)
        for number in range(1, count + 1):
            errors += bool(stress("once", "cuda", fail=f"{function}:{number}", report=path))
            assert may_leak or not simulator.read_report(path)["leaks"], (function, number)
    assert errors > 40


def test_eight_threads_are_clean_under_tsan(stress, device):
    stress("threads", device, sanitizers="thread")


@pytest.mark.parametrize("harness", ["loader", "npy"])
def test_fuzzing_finds_nothing(build_runtime, harness, tmp_path):
    """A short, seeded run. HEXIR_FUZZ_SECONDS=600 makes it a search."""
    need("clang")
    folder = build_runtime("-DCMAKE_C_COMPILER=clang", f"-DHEXIR_SANITIZE=fuzzer-no-link,{ASAN}")
    program = link(
        folder, f"fuzz_{harness}.c", "clang", f"-fsanitize=fuzzer,{ASAN}", tools=["npy", "convert"]
    )
    if harness == "loader":
        shutil.copy(FIRST_VERSION, tmp_path)
    else:
        np.save(tmp_path / "rows", np.arange(6))
        np.save(tmp_path / "columns", np.ones((2, 3), ">f2", order="F"))
    seconds = os.environ.get("HEXIR_FUZZ_SECONDS")
    limits = [f"-max_total_time={seconds}"] if seconds else ["-runs=5000", "-seed=1"]
    # A process inherits its parent's peak memory, so each allocation is limited instead.
    limits += ["-rss_limit_mb=0", "-malloc_limit_mb=2048"]
    run("setarch", "-R", program, tmp_path, *limits, cwd=tmp_path)


@pytest.mark.skipif(platform.machine() == "aarch64", reason="all the tests cover it here")
def test_aarch64_under_emulation(build_runtime, tmp_path):
    need("aarch64-linux-gnu-gcc", "qemu-aarch64")
    folder = build_runtime("-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc")
    np.save(tmp_path / "x.npy", np.ones((1, 4), np.float32))
    np.save(tmp_path / "times.npy", 2)
    emulator = "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"
    arguments = "--input=x=x.npy", "--input=times=times.npy", "--device=cpu", "--threads=3"
    lines = run(
        *emulator, folder / "hexir-run", FIRST_VERSION, *arguments, cwd=tmp_path
    ).splitlines()
    assert (lines[2], lines[-1]) == ("1.062500 10.625000", "4.000000 4.000000 4.000000 4.000000")


def test_the_example_finds_the_installed_runtime(build_runtime, files, tmp_path):
    need("pkg-config")
    prefix, example = tmp_path / "prefix", CHECKOUT / "examples/c"
    run("cmake", "--install", build_runtime(), "--prefix", prefix)
    run("cmake", "-S", example, "-B", tmp_path / "cmake", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "cmake")
    (description,) = prefix.glob("**/hexir.pc")
    flags = run("pkg-config", "--cflags", "--libs", description).split()
    rpath = f"-Wl,-rpath,{description.parents[1]}"
    run("cc", example / "run_on_ones.c", *flags, rpath, "-o", tmp_path / "by-pkg-config")
    for program in (tmp_path / "cmake/run_on_ones", tmp_path / "by-pkg-config"):
        assert run(program, *files(lookup())) == "y: 1 element, the first is 21\n"
