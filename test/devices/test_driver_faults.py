"""Both GPU drivers under failing calls, threads, repetition and forks, through module_life.c."""

import os
import subprocess
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from hexir.dialect import ops

from conformance.framework import Case, compile_cases
from support import simulator
from support.needs import need
from support.paths import CHECKOUT
from support.vulkan import VALIDATION, assert_valid

pytestmark = pytest.mark.slow
HERE = Path(__file__).resolve().parent
ASAN = "address,undefined"
CUDA_OUT_OF_MEMORY, CUDA_UNKNOWN, VULKAN_OUT_OF_MEMORY, VULKAN_LOST = 2, 999, -2, -4
both = pytest.mark.parametrize("device", ["cuda", "vulkan"], indirect=True)


def negated_sums(g, x):
    g.program.bounds = {"n": (1, 64)}
    row = np.float32([1, 2, 3, 4])
    streamed = g.slice(g.constant(np.tile(2 * row, (512, 1))), 0, 0, x.shape[0])
    x = g(ops.Sub(), g(ops.Add(), x, streamed), g.constant(row))
    return g(ops.Neg(), g(ops.Scan(), x))


@pytest.fixture(scope="module")
def programs(build_runtime, build_dir, tmp_path_factory):
    linked = tmp_path_factory.mktemp("programs")

    def link(sanitizers):
        plain = build_dir / "runtime"
        folder = build_runtime(f"-DHEXIR_SANITIZE={sanitizers}") if sanitizers else plain
        program = linked / f"module_life_{sanitizers}"
        wraps = [
            f"-Wl,--wrap={f}" for f in ("malloc", "calloc", "realloc", "aligned_alloc", "free")
        ]
        flags = [f"-fsanitize={sanitizers}"] if sanitizers else []
        flags += [f"-I{CHECKOUT}/runtime/include", *wraps]
        objects = folder.glob("CMakeFiles/hexir-core.dir/**/*.o")
        if not program.exists():
            command = ["cc", "-g", "-std=gnu11", HERE / "module_life.c", *objects, *flags]
            subprocess.run([*command, "-pthread", "-ldl", "-o", program], check=True)
        return program

    return link


@pytest.fixture
def live(programs, device, fake_loader, tmp_path):
    """Runs a scenario, and gives what it prints."""
    need(device == "cuda" or fake_loader, "libvulkan-dev is not installed")
    case = Case(negated_sums, [("n", 4)])

    @cache
    def write(weights):
        options = {"placement": f"*={device}", "storage": "*=texture2d", "weights": f"*={weights}"}
        (tmp_path / "m.hxb").write_bytes(compile_cases({"y": case}, **options))

    def run(
        scenario, number=0, *, sanitizers=ASAN, validated=True, weights="streamed", **variables
    ):
        write(weights)
        env = simulator.environment() | {"HEXIR_CACHE_DIR": str(tmp_path)}
        if device == "vulkan":
            env |= {"LD_LIBRARY_PATH": str(fake_loader), "FAKE": "quiet"}
            env |= VALIDATION if validated else {}
        # The program counts Hexir's own memory exactly, and the drivers' is not ours to judge.
        env |= {
            "ASAN_OPTIONS": "detect_leaks=0",
            "TSAN_OPTIONS": "ignore_noninstrumented_modules=1",
        }
        # Sanitizers of older compilers cannot cope with today's address randomisation.
        line = ["setarch", "-R", programs(sanitizers), scenario, tmp_path / "m.hxb", device]
        done = subprocess.run(
            [*line, str(number)], env=env | variables, capture_output=True, text=True, timeout=600
        )
        assert done.returncode == 0, done.stdout[-300:] + done.stderr[-4000:]
        assert_valid(done.stdout)
        return done.stdout

    return run


@pytest.mark.parametrize(
    ("device", "code", "least", "weights"),
    [
        ("cuda", CUDA_OUT_OF_MEMORY, 100, "resident"),
        ("cuda", CUDA_UNKNOWN, 100, "streamed"),
        ("vulkan", VULKAN_OUT_OF_MEMORY, 100, "streamed"),
        ("vulkan", VULKAN_LOST, 30, "resident"),
    ],
    indirect=["device"],
)
def test_each_call_may_fail(live, code, least, weights):
    """Nothing leaks, every result is right, and a step that failed works when tried again."""
    lines = live("failures", code, weights=weights).splitlines()
    outcomes = Counter(line.split()[-1] for line in lines)
    print(outcomes)
    assert outcomes["error"] >= least


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_each_kernel_may_ruin_the_context(live, tmp_path):
    report = tmp_path / "report.json"
    assert live("once", **simulator.variables(report=report)) == "0 errors, 0 fallbacks\n"
    for launch in range(1, simulator.read_report(report)["launches"] + 1):
        assert live("once", **simulator.variables(report=report, fault=launch)).startswith(
            "1 errors"
        )
        counters = simulator.read_report(report)
        assert (counters["leaks"], counters["violations"]) == ({}, [])


@both
def test_a_driver_that_does_not_start_is_a_fallback(live, device):
    for number, call in enumerate(["cuInit", "cuDeviceGetCount"], 1):
        printed = live("once", FAIL=str(number), **simulator.variables(fail=f"{call}:1"))
        assert printed.endswith("1 fallbacks\n")


@both
@pytest.mark.parametrize("sanitizers", [ASAN, "thread"])
def test_eight_threads_share_a_module(live, sanitizers):
    live("threads", sanitizers=sanitizers, validated=sanitizers == ASAN)


@both
@pytest.mark.parametrize(("scenario", "usual"), [("calls", 3000), ("loads", 50)])
def test_repetition_grows_no_memory(live, scenario, usual):
    """HEXIR_TEST_REPEATS=34 makes it over 100,000 calls and 1,000 loads."""
    live(scenario, usual * int(os.environ.get("HEXIR_TEST_REPEATS", "1")), validated=False)


@both
def test_a_forked_child_is_refused_the_gpu_and_runs_on_the_cpu(live):
    """Without ASan, whose allocator stays locked in the child if another thread was in it."""
    live("forks", 20, sanitizers="", validated=False)
