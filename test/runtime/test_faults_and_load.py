"""The C runtime with its memory refused, on many threads, over many calls, and across a fork."""

import re

import numpy as np
import pytest
from handmade import NATIVE, lookup, lookup_plan
from programs import ASAN, link, run_sanitized
from released import case_of

from support import simulator

pytestmark = pytest.mark.slow


@pytest.fixture
def build(build_runtime):
    """Links a program so that native/resources.c stands between it and the system."""

    def program(source, sanitizers, with_main=False):
        folder = build_runtime(*[f"-DHEXIR_SANITIZE={sanitizers}"] * bool(sanitizers))
        wrapped = ["malloc", "calloc", "realloc", "aligned_alloc", "mmap", "munmap", "mprotect"]
        wrapped += ["fopen", "pthread_create", *["main"] * with_main]
        options = [f"-Wl,--wrap={name}" for name in wrapped] + [NATIVE / "resources.c", "-pthread"]
        options += [f"-fsanitize={sanitizers}"] * bool(sanitizers)
        return link(folder, source, "cc", *options, with_main=with_main)

    return program


@pytest.fixture
def stress(build, files):
    def scenario(name, device, sanitizers=ASAN, **settings):
        (module,) = files(lookup(lookup_plan(device)))
        program, environment = build("stress.c", sanitizers), simulator.environment(**settings)
        return run_sanitized(program, name, module, device, env=environment).stdout

    return scenario


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("cuda_sim")
    return request.param


@pytest.fixture
def report(tmp_path):
    """Where the CUDA simulator may report. It must have nothing to complain of."""
    yield (path := tmp_path / "report.json")
    if path.exists():
        found = simulator.read_report(path)
        assert (found["leaks"], found["violations"]) == ({}, [])


def test_each_allocation_of_the_library_may_fail(stress, device, report):
    assert int(stress("allocations", device, report=report)) > 20


def test_a_warm_call_allocates_nothing(stress, device, report):
    stress("warm", device, report=report)


@pytest.fixture
def starve(build, cuda_sim, report, tmp_path):
    """Runs hexir-run with each of its allocations refused in turn. Gives what the good runs print."""

    def run(case, *flags):
        module, *inputs, _ = case.arguments(tmp_path)
        program = build("starved_tool.c", ASAN, with_main=True)
        environment = simulator.environment(report=report)
        done = run_sanitized(program, module, *inputs, "--threads=3", *flags, env=environment)
        printed, complaints = (
            re.findall(r"(.*?)exit (\d)\n", text, re.S) for text in (done.stdout, done.stderr)
        )
        failures = [text for text, status in complaints if status != "0"]
        assert len(failures) > 20 and complaints[-1][1] == "0"
        assert "run on the CPU" not in complaints[-1][0]
        for text in failures:
            assert re.search(r"hexir-run: error: .*(memory|refuses)", text)
        return [text for text, status in printed if status == "0"]

    return run


@pytest.mark.parametrize("name", ["layer_cpu", "every_opcode", "control", "plans", "textures"])
def test_each_allocation_of_a_run_may_fail(starve, need_devices, name):
    """The runtime may get round a refusal, as by falling back to the CPU, if the results are right."""
    need_devices(case_of(name).gpus)
    *recovered, undisturbed = (re.findall(r"-?\d+\.?\d*", text) for text in starve(case_of(name)))
    assert undisturbed
    for numbers in recovered:
        np.testing.assert_allclose(np.float64(numbers), np.float64(undisturbed), atol=2e-6)


def test_each_allocation_of_the_tools_may_fail(starve, tmp_path):
    case, folder = case_of("every_opcode"), tmp_path / "out"
    folder.mkdir()
    starve(
        case,
        "--device=cuda",
        "--benchmark=2",
        "--selftest",
        f"--trace={folder}/t",
        f"--output-dir={folder}",
    )
    assert {path.name for path in folder.iterdir()} == {"t", "y.npy"}
    case.check_folder(folder)


def test_eight_threads_are_clean_under_tsan(stress, device):
    stress("threads", device, sanitizers="thread")


@pytest.mark.parametrize("sanitizers", [ASAN, "thread"])
def test_a_cancel_from_another_thread_is_reported_once(stress, device, sanitizers, report):
    stress("cancel", device, sanitizers=sanitizers, report=report)


def test_many_calls_and_loads_do_not_grow_memory(stress):
    growth = stress("growth", "cpu", sanitizers=None).split()
    print(
        "Bytes of heap and resident: {} and {} in the calls, {} and {} in the loads".format(*growth)
    )
    heap, resident = map(int, growth[::2]), map(int, growth[1::2])
    # The C library's own caches move by a little. A leak of one block a load would be 32,000.
    assert max(heap) < 8000 and max(resident) < 1 << 19


def test_a_child_forked_from_busy_threads_runs_on_the_cpu(stress):
    stress("fork", "cpu", sanitizers=None)
