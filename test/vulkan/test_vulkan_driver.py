"""The HAL's choices and failures, on devices that a fake loader makes worse than the real one."""

import os
import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import hexir
from hexir.dialect import ops
from hexir.dialect.types import F16, F32, F64, I64
from hexir.passes.fusion import fuse
from hexir.targets.vulkan import kernels

from conformance.framework import Case, compile_cases, expected_of, inputs_of, random
from conformance.graphs import dense, linear
from conformance.tolerances import assert_close
from support.needs import need
from support.paths import CHECKOUT
from support.vulkan import HEADER, VALIDATION, assert_valid

RUNTIME = CHECKOUT / "runtime"
BUDGETS = ["vulkan=8MiB", "vulkan=6MiB"]


@pytest.fixture
def faked(vulkan, fake_loader, build_dir):
    """Runs hexir-run, and gives the process with its `calls` counted and taken out of stderr."""
    need(fake_loader, "libvulkan-dev is not installed")

    def run(fake, *arguments, valid=True, **variables):
        env = {**os.environ, **VALIDATION, "LD_LIBRARY_PATH": str(fake_loader), "FAKE": fake}
        command = [build_dir / "hexir-run", *arguments]
        done = subprocess.run(
            command, env=env | variables, capture_output=True, text=True, timeout=120
        )
        lines = done.stderr.splitlines()
        done.calls = Counter(line[5:] for line in lines if line.startswith("call "))
        done.stderr = "\n".join(line for line in lines if not line.startswith("call "))
        if valid:
            assert_valid(done.stdout)
        return done

    return run


@pytest.fixture
def checked(faked, tmp_path):
    """Compiles a case. Gives a function like `faked` that runs it and checks its result."""

    def compile_case(case, placement="*=vulkan", **options):
        cases = {"y": case}
        inputs = inputs_of(cases)
        (tmp_path / "m.hxb").write_bytes(compile_cases(cases, placement=placement, **options))
        np.save(tmp_path / "x.npy", inputs["y.0"])
        files = tmp_path / "m.hxb", f"--input=y.0={tmp_path}/x.npy", f"--output-dir={tmp_path}"

        def run(fake, *flags):
            done = faked(fake, *files, *flags)
            assert done.returncode == 0, done.stderr
            assert_close(np.load(tmp_path / "y.npy"), expected_of(cases, inputs)["y"])
            (tmp_path / "y.npy").unlink()
            return done

        return run

    return compile_case


@pytest.fixture
def negation(tmp_path):
    """Writes a module and its input, and gives the arguments that run it."""

    def write(dtype=F32, placement="*=vulkan", **options):
        case = Case(lambda g, x: g(ops.Neg(), g(ops.Scan("max"), x)), [(4,)], dtype)
        (tmp_path / "m.hxb").write_bytes(compile_cases({"y": case}, placement=placement, **options))
        np.save(tmp_path / "x.npy", np.arange(4).astype(dtype))
        return tmp_path / "m.hxb", f"--input=y.0={tmp_path / 'x.npy'}"

    return write


def negates(done):
    return done.returncode == 0 and [float(x) for x in done.stdout.split()[-4:]] == [0, -1, -2, -3]


def test_the_declarations_compile_to_the_same_code_as_the_real_header(tmp_path):
    need(HEADER.exists(), "libvulkan-dev is not installed")
    (tmp_path / "hal/vulkan").mkdir(parents=True)
    (tmp_path / "hal/vulkan/api.h").write_text(f'#include "{HEADER}"\n')

    def code(source, *first):
        flags = [*first, f"-I{RUNTIME}", f"-I{RUNTIME}/include", "-D_GNU_SOURCE", "-O1", "-Werror"]
        subprocess.run(["cc", *flags, "-c", source, "-o", tmp_path / "x.o"], check=True)
        return subprocess.check_output(["objdump", "-s", tmp_path / "x.o"])

    for source in (RUNTIME / "hal/vulkan").glob("*.c"):
        assert code(source) == code(source, f"-I{tmp_path}"), source.name


def test_a_discrete_gpu_comes_first_and_others_by_index(faked, negation):
    lines = faked("two devices", "--list-devices").stdout.splitlines()
    first, second = (line for line in lines if line.startswith("vulkan:"))
    assert "(discrete," in first
    assert "(cpu," in second
    for flags, kind in (([], "discrete"), (["--device=vulkan:1"], "cpu")):
        done = faked("two devices", *negation(), *flags)
        assert negates(done)
        assert [call for call in done.calls if "CreateDevice" in call] == [f"CreateDevice({kind})"]


def test_one_module_uses_two_devices(faked, negation):
    done = faked("two devices", *negation(placement="*=vulkan:0,hexir.neg=vulkan:1"))
    assert negates(done)
    assert done.calls["CreateDevice(discrete)"] == done.calls["CreateDevice(cpu)"] == 1


@pytest.mark.parametrize(
    ("fake", "dtype", "placement", "reason"),
    [
        ("no types", F64, "*=vulkan", "needs f64 (shaderFloat64)"),
        ("loose doubles", F64, "*=vulkan", "(shaderSignedZeroInfNanPreserveFloat64)"),
        ("no types", F16, "*=vulkan", "needs 16-bit types (shaderInt16)"),
        (
            "few threads",
            F32,
            "hexir.neg=vulkan",
            "256 threads in a workgroup, and vulkan:0 allows 128",
        ),
        ("few buffers", F32, "*=vulkan", "needs 3 buffers"),
        ("old version", F32, "*=vulkan", "older than Vulkan 1.2"),
        ("", F32, "*=vulkan:3", "there is no vulkan:3"),
    ],
)
def test_what_a_device_lacks_is_a_fallback_or_an_error(
    faked, negation, fake, dtype, placement, reason
):
    arguments = negation(dtype, placement)
    done = faked(fake, *arguments)
    assert negates(done)
    assert reason in done.stderr
    assert "run on the CPU" in done.stderr
    required = faked(fake, *arguments, "--device=vulkan")
    assert required.returncode == 1
    assert reason in required.stderr


def partly_in_doubles(g, x):
    """The kernels in the middle need f64, and read a weight."""
    before = g(ops.Scan(), g(ops.Scan("max"), x))
    doubled = g(ops.Mul(), g.cast(before, F64), g.constant(np.arange(8.0).reshape(2, 4)))
    return g(ops.Scan("min"), g.cast(g(ops.Scan(), doubled), F32))


@pytest.mark.parametrize("options", [{}, {"storage": "*=texture2d"}], ids=str)
def test_only_the_kernels_that_a_device_refuses_go_to_the_cpu(faked, checked, tmp_path, options):
    done = checked(Case(partly_in_doubles, [(2, 4)]), **options)("no types")
    arguments = tmp_path / "m.hxb", f"--input=y.0={tmp_path}/x.npy"
    counts = re.search(r"vulkan:0 leaves (\d) of its (\d) kernels to run on the CPU", done.stderr)
    assert "needs f64" in done.stderr
    assert done.calls["CmdDispatch"] >= int(counts[2]) - int(counts[1]) >= 2
    for flag in ("--selftest", "--benchmark=3", f"--trace={tmp_path}/trace.json"):
        assert faked("no types", *arguments, flag).returncode == 0
    assert faked("no types", *arguments, "--device=vulkan").returncode == 1


@pytest.mark.parametrize("dtype", [F32, I64], ids=str)
def test_what_runs_on_a_device_with_no_optional_type(faked, negation, dtype):
    assert negates(faked("no types", *negation(dtype), "--device=vulkan"))
    assert "f64" not in faked("no types", "--list-devices").stdout.partition("vulkan:0")[2]


def test_a_buffer_over_the_range_is_refused_at_load(faked, tmp_path):
    case = Case(ops.Neg(), [(40_000_000,)])
    (tmp_path / "m.hxb").write_bytes(compile_cases({"y": case}, placement="*=vulkan"))
    done = faked("", tmp_path / "m.hxb", "--device=vulkan")
    assert "needs 160000000 bytes in one buffer, and vulkan:0 allows 134217728" in done.stderr


@pytest.mark.parametrize("later", ["vulkan1.3", "vulkan1.2+matrices", "vulkan1.2+range=8+more"])
def test_a_later_compilers_target_is_not_taken(faked, negation, monkeypatch, later):
    monkeypatch.setattr(kernels, "_TARGET", later)
    done = faked("", *negation())
    assert negates(done)
    assert later in done.stderr
    assert not done.calls["CreateShaderModule"]


def test_a_buffer_that_grows_over_the_range_is_an_error(vulkan):
    most = next(x for x in hexir.devices() if x.name == "vulkan:0").max_buffer_bytes
    case = Case(lambda g, x: g(ops.Reduce("sum", (0,)), x), [("n1",)])
    module = hexir.load(compile_cases({"y": case}, placement="*=vulkan"), device="vulkan")
    with pytest.raises(hexir.HexirError, match=r"bytes in one buffer|out of memory"):
        module.run({"y.0": np.zeros(most // 4 + 1, F32)})
    assert module.run({"y.0": np.ones(9, F32)})["y"] == 9


def test_with_no_driver_the_cpu_stands_in(vulkan, hexir_run, negation):
    env = {**os.environ, "VK_ICD_FILENAMES": "/nonexistent"}
    done = hexir_run(*negation(), env=env)
    assert negates(done)
    assert "no Vulkan driver offers a device" in done.stderr


def test_warm_calls_record_no_kernel_and_allocate_nothing(faked, negation):
    few, many = (faked("", *negation(), f"--benchmark={runs}").calls for runs in (5, 25))
    assert not [call for call in many - few if call.startswith(("Create", "Allocate", "Cmd"))]
    assert many["QueueSubmit"] > few["QueueSubmit"]


def test_tensors_share_device_local_memory_and_only_coherent_memory_is_mapped(faked, negation):
    calls = faked("", *negation()).calls
    blocks = {call: count for call, count in calls.items() if call.startswith("AllocateMemory")}
    assert blocks == {"AllocateMemory(local)": 1, "AllocateMemory(coherent)": 1}
    assert calls["MapMemory"] == 1
    assert calls["CreateBuffer"] > 2


def layers(g, x):
    """Five weights of 400 KiB."""
    for seed in range(5):
        x = linear(g, x, g.constant(random((320, 320), seed=seed) / 16))
    return x


def test_weights_are_spread_over_allocations(checked):
    checked(Case(layers, [(1, 320)]))("small allocations", "--device=vulkan")


def test_a_plan_must_fit_the_budget_that_the_driver_gives(checked):
    run = checked(Case(layers, [(1, 320)]), memory=BUDGETS)
    assert re.search(r"plan '?vulkan=8MiB", run("").stderr)
    done = run("budget")
    assert re.search(r"plan '?cpu", done.stderr)
    assert not done.calls["AllocateMemory(local)"]


def test_a_plan_must_have_arenas_that_can_be_allocated(checked):
    case = Case(lambda g, x: g(ops.Scan(), g(ops.Scan("max"), x)), [(600, 500)])
    done = checked(case, memory=BUDGETS)("small allocations")
    assert re.search(r"plan '?cpu", done.stderr)


def test_a_plan_that_fails_to_load_gives_way_to_the_next(checked):
    done = checked(Case(dense(600), [(1, 600)]), memory=BUDGETS)("small allocations")
    assert "the plan vulkan=8MiB could not be loaded" in done.stderr
    assert re.search(r"plan '?cpu", done.stderr)


def test_a_weight_over_the_largest_allocation_is_refused_at_load(faked, tmp_path):
    case = Case(dense(600), [(1, 600)])
    (tmp_path / "m.hxb").write_bytes(compile_cases({"y": case}, placement="*=vulkan"))
    done = faked("small allocations", tmp_path / "m.hxb", "--device=vulkan")
    assert "in one piece, and allows 1.0 MiB" in done.stderr


def scans(g, x):
    for _ in range(6):
        x = g(ops.Scan(), x)
    return x


@pytest.mark.parametrize("flags", [[], ["--benchmark=4"]], ids=["once", "replayed"])
def test_a_long_run_is_several_submissions(checked, monkeypatch, flags):
    def calls(flops):
        monkeypatch.setattr(fuse, "flops", lambda _: flops)
        return checked(Case(scans, [(2, 4)]))("", *flags).calls

    light, heavy, enormous = (calls(n)["QueueSubmit"] for n in (1, 4 * 10**9, 10**12))
    # They have one, three and six submissions of kernels in a run.
    assert light < heavy
    assert (enormous - light) * 2 == (heavy - light) * 5


def test_a_submission_has_one_barrier_for_the_host(checked):
    calls = checked(Case(scans, [(2, 4)]))("").calls
    assert calls["HostBarrier"] == calls["QueueSubmit"] < calls["CmdDispatch"]


def test_a_queue_for_compute_alone_is_preferred(faked, negation):
    done = faked("three families", *negation())
    assert negates(done)
    assert (done.calls["GetDeviceQueue(compute)"], done.calls["GetDeviceQueue(second)"]) == (2, 1)


def test_each_wait_between_the_two_queues_is_a_semaphore(faked, tmp_path):
    """Lavapipe's one queue would be right without them. Three stages have five waits, of which the
    first finds the queue idle."""
    np.save(tmp_path / "x.npy", np.ones((2, 32), np.float32))
    module = RUNTIME.parent / "test/runtime/version2/streamed_vulkan.hxb"
    done = faked("three families", module, f"--input=x={tmp_path}/x.npy", "--device=vulkan")
    assert (done.returncode, done.calls["WaitSemaphore"]) == (0, 4)


def test_rounding_to_even_is_ordered_only_where_the_device_takes_that_order(faked, negation):
    arguments = *negation(), "--device=vulkan"
    usual, without = faked("", *arguments), faked("no rounding", *arguments)
    assert negates(without)
    assert usual.calls["RoundingModeRTE"] == 2 * usual.calls["CreateShaderModule"]
    assert not without.calls["RoundingModeRTE"]


def test_shuffles_are_used_only_in_full_subgroups_that_are_wide_enough(checked):
    run = checked(Case(ops.Softmax(), [(5, 64)]))
    assert run("", "--device=vulkan").calls["FullSubgroups"] == 1
    for fake in ("no extensions", "no shuffles", "narrow subgroups", "wide subgroups"):
        assert not run(fake, "--device=vulkan").calls["FullSubgroups"], fake


def test_pipelines_are_cached_in_a_file_that_may_be_damaged(faked, negation, tmp_path):
    def starts():
        done = faked("", *negation(), HEXIR_CACHE_DIR=str(tmp_path))
        assert negates(done)
        return "warm" if done.calls["CreatePipelineCache(warm)"] else "cold"

    assert [starts(), starts()] == ["cold", "warm"]
    (cache,) = tmp_path.glob("vulkan-*")
    cache.write_bytes(b"x" + cache.read_bytes()[1:])
    assert [starts(), starts()] == ["cold", "warm"]


def test_a_lost_device_is_an_error(faked, negation):
    done = faked("lost", *negation())
    assert done.returncode == 1
    assert "vulkan:0 was lost" in done.stderr


def test_a_driver_may_fork_as_it_starts(faked, negation):
    assert negates(faked("forks", *negation(), "--device=vulkan"))


def test_the_layers_would_notice_a_missing_barrier(faked, negation):
    assert "SYNC-HAZARD" in faked("no barriers", *negation(), valid=False).stdout


def test_a_forked_child_is_told_to_spawn(vulkan):
    script = """if True:
        import os, hexir
        kept = hexir.DeviceArray.empty([4], "f4", "vulkan")
        if os.fork() == 0:
            try:
                kept.numpy()
            except hexir.HexirError as error:
                del kept
                print(error, flush=True)
            os._exit(0)
        os.wait()"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60)
    assert "does not survive a fork" in printed
