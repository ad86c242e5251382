"""The CUDA HAL under compiled modules: failures, staging, streams and several GPUs."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from cuda.bindings import driver as cu

import hexir
from hexir.dialect import ops

from conformance.framework import Case, compile_cases, load, random
from conformance.graphs import linear
from conformance.tolerances import assert_close

PER_THREAD = "HEXIR_CUDA_PER_THREAD_DEFAULT_STREAM"
X, W = random((33, 24)), random((24, 24), seed=1)


def two_layers(g, x, w):
    hidden = g(ops.Relu(), linear(g, x, w))
    with g.source("second"):
        return linear(g, hidden, w)


def expected(x):
    return (np.maximum(x.astype(float) @ W, 0) @ W).astype(np.float32)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path, cases = (
        tmp_path_factory.mktemp("modules"),
        {"y": Case(two_layers, [("n33", 24), (24, 24)])},
    )
    (path / "one.hxb").write_bytes(compile_cases(cases))
    (path / "two.hxb").write_bytes(compile_cases(cases, placement="*=cuda:0,name:second=cuda:1"))
    np.save(path / "x.npy", X)
    np.save(path / "w.npy", W)
    return path


@pytest.fixture
def simulate(folder, hexir_run, cuda_sim, tmp_path):
    """Gives standard error and the counters. Nothing may leak, whatever the outcome."""

    def run(name="one", *, status=0, variables=(), **settings):
        env = cuda_sim.environment(report=tmp_path / "report.json", **settings) | dict(variables)
        inputs = [f"--input=y.{n}={folder}/{file}.npy" for n, file in enumerate("xw")]
        flags = ["--device=cuda", f"--output-dir={tmp_path}"]
        done = hexir_run(folder / f"{name}.hxb", *inputs, *flags, status=status, env=env)
        if status == 0:
            assert_close(np.load(tmp_path / "y.npy"), expected(X))
        counters = cuda_sim.read_report(tmp_path / "report.json")
        assert (counters["leaks"], counters["violations"]) == ({}, [])
        return done.stderr, counters

    return run


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"init_result": 34}, "take its stubs folder out of LD_LIBRARY_PATH"),
        ({"init_result": 46}, "busy or reserved"),
        ({"devices": 0}, "check nvidia-smi and CUDA_VISIBLE_DEVICES"),
        ({"init_result": 802}, "nvidia-fabricmanager"),
        ({"init_result": 803}, "reboot after a driver update"),
        ({"init_result": 804}, "remove the cuda-compat package"),
        ({"init_result": 999}, "check nvidia-smi and dmesg"),
        ({"fail": "cuDevicePrimaryCtxRetain:1:46"}, "busy or reserved"),
        ({"memory": "4KiB"}, "Use a smaller batch"),
        ({"fail": "cuModuleLoadDataEx:2:222"}, "update the driver"),
        ({"fail": "cuModuleLoadDataEx:2:221"}, "compile with ptxas and -gpu-chip=sm_86"),
        ({"fault": 2}, "restart the process"),
        ({"fail": "cuLaunchKernel:1:721"}, "restart the process"),
        ({"fail": "cuLaunchKernel:1:911"}, "restart the process"),
    ],
    ids=str,
)
def test_a_failure_says_what_to_do(simulate, settings, advice):
    stderr, _ = simulate(status=1, **settings)
    assert advice in stderr.splitlines()[-1]


@pytest.mark.parametrize("refusal", [200, 209, 222, 300])
def test_the_ptx_is_tried_however_a_cubin_is_refused(simulate, refusal):
    stderr, _ = simulate(fail=f"cuModuleLoadDataEx:1:{refusal}")
    assert "compiled the PTX" in stderr


BOTH_KINDS_OF_SHARED = """
.version 7.0
.target sm_75
.address_size 64
.extern .shared .align 4 .b8 given[];
.entry through(.param .u64 x, .param .u64 y) {
  .shared .align 4 .b8 own[20480];
  .reg .b64 %p; .reg .b32 %v;
  ld.param.u64 %p, [x]; ld.global.b32 %v, [%p];
  st.shared.b32 [own], %v; ld.shared.b32 %v, [own];
  st.shared.b32 [given+40956], %v; ld.shared.b32 %v, [given+40956];
  ld.param.u64 %p, [y]; st.global.b32 [%p], %v;
  ret;
}
"""


def test_static_shared_memory_counts_towards_the_opt_in(cuda_sim):
    through = hexir.kernel(
        BOTH_KINDS_OF_SHARED, result=lambda x: x, grid=1, block=1, shared_bytes=40960
    )
    assert through(np.float32([7])) == 7


def test_a_driver_that_lacks_a_function_is_too_old(folder, hexir_run, tmp_path):
    subprocess.run(
        ["cc", "-shared", "-xc", "/dev/null", "-o", tmp_path / "libcuda.so.1"], check=True
    )
    env = {"LD_LIBRARY_PATH": str(tmp_path)}
    done = hexir_run(folder / "one.hxb", "--device=cuda", status=1, env=env)
    assert "too old (it lacks cuInit): install one for CUDA 11.4 or later" in done.stderr


@pytest.mark.parametrize(("value", "is_on"), [("1", True), ("On", True), ("0", False), ("", False)])
def test_the_default_stream_follows_the_environment(simulate, value, is_on):
    _, counters = simulate(variables={PER_THREAD: value})
    # Only work on the per-thread stream has to wait for what another thread queued.
    assert ("cuStreamWaitEvent" in counters["calls"]) == is_on


def test_a_default_stream_that_is_no_boolean_is_an_error(simulate):
    stderr, _ = simulate(status=1, variables={PER_THREAD: "2"})
    assert f"{PER_THREAD} is '2', which is no boolean" in stderr


def test_a_module_runs_on_two_gpus_of_different_chips(simulate):
    _, counters = simulate("two", devices=2, chip="sm_75,sm_90")
    assert [device["launches"] for device in counters["devices"]] == [1, 1]


def python(script, folder, env):
    preamble = "import os, hexir, numpy as np\ninputs = {'y.0': np.load('x.npy'), 'y.1': np.load('w.npy')}\n"
    command = [sys.executable, "-W", "ignore", "-c", preamble + script]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


FORK = """
module = hexir.load("one.hxb", device="cuda")
before = module.run(inputs)["y"]
if os.fork() == 0:
    try:
        module.run(inputs)
    except hexir.HexirError as error:
        print(error)
    del module
    print(np.allclose(hexir.load("one.hxb").run(inputs)["y"], before, atol=1e-4), flush=True)
    os._exit(0)
print(os.wait()[1], (module.run(inputs)["y"] == before).all())
"""

FAULT = """
module = hexir.load("one.hxb", device="cuda")
for attempt in range(2):
    try:
        module.run(inputs)
    except hexir.HexirError as error:
        print(error)
print(hexir.load("one.hxb").notices[0])
"""


def test_a_forked_child_is_told_so_and_can_use_the_cpu(folder, cuda_sim):
    message, in_child, in_parent = python(FORK, folder, cuda_sim.environment())
    assert "start worker processes with spawn" in message
    assert (in_child, in_parent) == ("True", "0 True")


def test_a_sticky_fault_ends_the_use_of_the_device(folder, cuda_sim):
    first, second, notice = python(FAULT, folder, cuda_sim.environment(fault=1))
    assert "a kernel faulted on cuda:0 (CUDA_ERROR_ILLEGAL_ADDRESS, 700)" in first
    assert second == first
    assert "run on the CPU" in notice


def test_a_warm_call_replays_a_graph_and_allocates_nothing(folder, cuda_sim):
    module = load(folder / "one.hxb")
    for seed in range(4):
        cuda_sim.reset_counters()
        x = random(X.shape, seed=seed)
        assert_close(module.run({"y.0": x, "y.1": W})["y"], expected(x))
    counters = cuda_sim.counters()
    assert (counters["htod_bytes"], counters["dtoh_bytes"]) == (X.nbytes + W.nbytes, X.nbytes)
    assert (counters["allocations"], counters["pinned_allocations"]) == (0, 0)
    assert (counters["graph_launches"], counters["launches"]) == (1, 2)
    assert not {"cuLaunchKernel", "cuGraphExecKernelNodeSetParams"} & set(counters["calls"])


def test_another_librarys_tensors_replay_a_graph_while_they_stay_in_place(folder, cuda_sim):
    def foreign(values):
        array = hexir.DeviceArray.from_numpy(values, "cuda")
        return SimpleNamespace(
            __dlpack__=array.__dlpack__, __dlpack_device__=array.__dlpack_device__
        )

    module, w = load(folder / "one.hxb"), foreign(W)
    for values, x in [(X, foreign(X)), (-X, foreign(-X))]:
        for _ in range(4):
            cuda_sim.reset_counters()
            assert_close(module.run({"y.0": x, "y.1": w})["y"], expected(values))
        assert cuda_sim.counters()["graph_launches"] == 1


def test_copies_larger_and_more_than_the_staging_holds(cuda_sim):
    def negate(g, x):
        return g(ops.Neg(), x)

    sizes = [1_300_003, *[5] * 140]
    cases = {str(n): Case(negate, [(size,)]) for n, size in enumerate(sizes)}
    inputs = {f"{n}.0": random((size,), seed=n) for n, size in enumerate(sizes)}
    results = load(compile_cases(cases)).run(inputs)
    for name in cases:
        np.testing.assert_array_equal(results[name], -inputs[f"{name}.0"])


def test_a_run_on_the_per_thread_stream_can_be_awaited_by_another_thread(folder, cuda_sim):
    module = load(folder / "one.hxb")
    with ThreadPoolExecutor(1) as pool:
        options = {"stream": hexir.Stream.PER_THREAD, "wait": False}
        first = pool.submit(module.run, {"y.0": X, "y.1": W}, **options).result()["y"]
        second = module.run({"y.0": first, "y.1": W}, **options)["y"]
        assert_close(second.numpy(), expected(expected(X)))


def test_eight_threads_with_streams_of_cuda_python(folder, cuda_sim):
    module = load(folder / "one.hxb")

    def work(seed):
        _, context = cu.cuDevicePrimaryCtxRetain(0)
        cu.cuCtxPushCurrent(context)
        _, stream = cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING)
        for run in range(4):
            x = random((20 + seed, 24), seed=run)
            assert_close(module.run({"y.0": x, "y.1": W}, stream=stream)["y"], expected(x))
        assert int(cu.cuCtxPopCurrent()[1]) == int(context)
        assert int(cu.cuCtxGetCurrent()[1]) == 0
        cu.cuStreamDestroy(stream)
        cu.cuDevicePrimaryCtxRelease(0)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert cuda_sim.counters()["violations"] == []
