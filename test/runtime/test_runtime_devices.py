"""Fallback, plans, device arrays and streams, on simulated CUDA."""

import gc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from handmade import (
    R3,
    TABLE,
    N,
    cpu_image,
    dispatch,
    gpu_image,
    lookup,
    lookup_case,
    lookup_plan,
    op,
    with_one_entry,
)

from hexir import host, hxb
from hexir.errors import HexirError, HexirWarning
from hexir.host import DeviceArray, Stream
from hexir.hxb import ImageFormat, Label

from support import simulator

pytestmark = pytest.mark.usefixtures("cuda_sim")
INPUTS, EXPECTED = lookup_case(6)


@pytest.fixture
def on_gpu(load):
    return load(lookup(lookup_plan("cuda")), device="cuda")


@pytest.fixture
def simulate(run_tool, files, tmp_path):
    """Runs `lookup` through hexir-run. Gives standard error, and the simulator's counters."""

    def run(module, *arguments, status=0, **settings):
        report = tmp_path / "report.json"
        report.unlink(missing_ok=True)
        env = simulator.environment(report=report, **settings)
        arguments = *files(module, **INPUTS), f"--output-dir={tmp_path}", *arguments
        done = run_tool(*arguments, status=status, env=env)
        if status == 0:
            np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), EXPECTED)
        counters = simulator.read_report(report) if report.exists() else None
        assert not counters or not (counters["violations"] or counters["leaks"])
        return done.stderr, counters

    return run


def test_fallback_says_why_and_can_be_forbidden(simulate):
    module = lookup(lookup_plan("cuda"))
    stderr, _ = simulate(module, devices=0)
    assert stderr.count("\n") == 1
    assert "cuda cannot be used, so its regions run on the CPU: " in stderr
    stderr, _ = simulate(module, "--device=cuda", devices=0, status=1)
    assert "cuda is required, but cannot be used: " in stderr
    assert "there is no cuda:3" in simulate(module, "--device=cuda:3", status=1)[0]
    assert simulate(module, "--device=cpu") == ("", None)
    assert (
        "nothing in the module is placed on it" in simulate(lookup(), "--device=cuda", status=1)[0]
    )


def test_fallback_warns_the_caller_in_python(load):
    with pytest.warns(HexirWarning, match="cuda:7 cannot be used") as caught:
        module = load(lookup(lookup_plan("cuda:7", "cuda")))
    assert "hexir/host" not in caught[0].filename
    assert module.notices == (str(caught[0].message),)
    np.testing.assert_array_equal(module.run(INPUTS)["y"], EXPECTED)
    assert simulator.counters()["launches"] == 1


@pytest.mark.parametrize(("first", "second"), [("cuda:0", "cuda:1"), ("cuda:1", "cuda:0")])
def test_the_cpu_stands_in_at_either_end_of_a_copy_between_gpus(simulate, first, second):
    """The bytecode has no WAIT for such a copy, which has become a download."""
    stderr, counters = simulate(lookup(lookup_plan(first, second)), devices=1)
    assert "cuda:1 cannot be used" in stderr and counters["launches"] == 1


def test_a_kernel_without_a_twin_requires_its_device(simulate):
    module = lookup(lookup_plan("cuda"), images=[gpu_image()])
    simulate(module)
    for options in [{"devices": 0}, {}]:
        stderr, _ = simulate(module, *([] if options else ["--device=cpu"]), status=1, **options)
        assert "the module needs cuda, as kernel 'gather' has no CPU code" in stderr


def test_a_cubin_is_offered_before_ptx_which_is_reported(simulate):
    cubins = [gpu_image(ImageFormat.CUBIN, chip) for chip in ("sm_90", "sm_120")]
    stderr, counters = simulate(lookup(lookup_plan("cuda"), images=[gpu_image(), *cubins]))
    assert "compiled the PTX for sm_75; -gpu-chip=sm_86 makes a CUBIN" in stderr
    assert [image["kind"] for image in counters["images"]] == ["ptx"]
    stderr, _ = simulate(lookup(lookup_plan("cuda"), images=[cpu_image(), *cubins]))
    assert "sm_90, sm_120; compile it with -gpu-chip=sm_86" in stderr


@pytest.mark.parametrize(
    ("first", "second", "option", "launches"),
    [
        ("cuda:0", "cuda:1", "auto", [1, 1]),
        ("cuda", "cuda:0", "auto", [2, 0]),
        ("cuda", "cuda:0", "cuda:1", [1, 1]),
        ("cuda", "cpu", "cuda:1", [0, 1]),
        ("cpu", "cuda", "cuda", [1, 0]),
    ],
)
def test_slots_go_to_their_devices(simulate, first, second, option, launches):
    _, counters = simulate(lookup(lookup_plan(first, second)), f"--device={option}", devices=2)
    assert [device["launches"] for device in counters["devices"]] == launches


def test_the_best_plan_that_fits_is_chosen_and_named(simulate):
    module = lookup(
        lookup_plan("cuda", name="cuda=8MiB", peak=8 << 20),
        lookup_plan("cuda", "cpu", name="cuda=2MiB", peak=2 << 20, least=1 << 20),
    )
    for memory, plan, launches in [("8MiB", "8MiB", 2), ("7MiB", "2MiB", 1), ("64KiB", "2MiB", 0)]:
        stderr, counters = simulate(module, memory=memory)
        assert f"using the plan cuda={plan}" in stderr
        assert counters["launches"] == launches
    assert "the module needs 1.0 MiB and 64.0 KiB are free" in stderr


def test_selftest_names_the_first_kernel_that_differs(simulate):
    module = lookup(lookup_plan("cuda"))
    simulate(module, "--selftest")
    for kernel in ("gather", "add"):
        stderr, _ = simulate(module, "--selftest", corrupt=kernel, status=1)
        assert f"selftest: the {kernel} differs on cuda:0 (kernel {kernel}) in 6 of 6" in stderr
    assert "no kernel ran on a GPU" in simulate(module, "--selftest", devices=0, status=1)[0]


def test_a_warm_call_moves_only_inputs_and_results(on_gpu):
    for _ in range(2):
        on_gpu.run(INPUTS)
    simulator.reset_counters()
    np.testing.assert_array_equal(on_gpu.run(INPUTS)["y"], EXPECTED)
    counters = simulator.counters()
    keys = "htod_bytes", "dtoh_bytes", "allocations", "pinned_allocations", "graph_launches"
    assert [counters[key] for key in keys] == [6 * (4 + 8), 6 * 4, 0, 0, 1]


@pytest.mark.parametrize("wait", [True, False])
def test_one_graph_serves_every_size(on_gpu, wait):
    simulator.reset_counters()
    cases = [lookup_case(n) for n in [5, 4, 5, 3, 3, 3, 5, 200, 200, 200, 0, 5]]
    results = [on_gpu.run(inputs, wait=wait)["y"] for inputs, _ in cases]
    for found, (_, expected) in zip(results, cases, strict=True):
        np.testing.assert_array_equal(found, expected)
    counters = simulator.counters()
    assert counters["violations"] == []
    assert counters["kernels"]["add"]["blocks"] == sum(expected.size for _, expected in cases)
    if wait:  # Otherwise the runs take turns on several contexts.
        assert (counters["calls"]["cuGraphCreate"], counters["graph_launches"]) == (1, 10)


def test_each_variant_keeps_its_graph_and_only_changed_nodes_are_updated(load):
    """Every run first gathers one element. Those of more than 7 elements do so twice."""
    plan, small = lookup_plan("cuda"), Label("small")
    at = plan.code.index(dispatch("gather", (5, 0, 1), (len(TABLE), N), "cuda"))
    one = dispatch("gather", (5, 0, 1), (len(TABLE), 1), "cuda")
    extra = [one, op("FLOOR_DIV", R3, N, 8), op("JUMP_IF_ZERO", R3, small), one, small]
    module = load(lookup(replace(plan, code=[*plan.code[:at], *extra, *plan.code[at:]])))

    def calls(*sizes):
        simulator.reset_counters()
        for inputs, expected in map(lookup_case, sizes):
            np.testing.assert_array_equal(module.run(inputs)["y"], expected)
        names = "cuLaunchKernel", "cuGraphCreate", "cuGraphExecKernelNodeSetParams", "cuGraphLaunch"
        return [simulator.counters()["calls"].get(name, 0) for name in names]

    assert calls(20, 2, 19, 3) == [4 + 3, 2, 0, 2]
    assert calls(18, 4, 4, 18) == [0, 0, 2 + 2, 4]


def test_a_bad_index_is_an_error_and_the_next_call_works(on_gpu):
    bad = {**INPUTS, "i": INPUTS["i"] + 1}
    with pytest.raises(HexirError, match="an index is out of range in a kernel on cuda:0"):
        on_gpu.run(bad)
    pending = on_gpu.run(bad, wait=False)["y"]
    np.testing.assert_array_equal(on_gpu.run(INPUTS)["y"], EXPECTED)
    with pytest.raises(HexirError, match="an index is out of range"):
        pending.numpy()


@pytest.mark.parametrize("wait", [True, False])
def test_results_are_fed_back_without_leaving_the_device(on_gpu, wait):
    x, i = (DeviceArray.from_numpy(INPUTS[name], "cuda") for name in "xi")
    simulator.reset_counters()
    for _ in range(40):
        x = on_gpu.run({"x": x, "i": i}, keep_on_device=True, wait=wait)["y"]
    counters = simulator.counters()
    assert (x.device, counters["htod_bytes"], counters["dtoh_bytes"]) == ("cuda:0", 0, 0)
    np.testing.assert_array_equal(x.numpy(), INPUTS["x"] + 40 * (EXPECTED - INPUTS["x"]))


def test_a_run_need_not_wait(on_gpu):
    first = on_gpu.run(INPUTS, wait=False)["y"]
    assert (first.device, simulator.counters()["launches"]) == ("cpu", 0)
    second = on_gpu.run({**INPUTS, "x": first}, wait=False)["y"]
    np.testing.assert_array_equal(second, 2 * EXPECTED - INPUTS["x"])


def test_overwriting_an_input_waits_for_the_run_that_reads_it(on_gpu):
    from cuda.bindings import driver

    x = DeviceArray.from_numpy(INPUTS["x"], "cuda")
    driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
    _, unordered = driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
    pending = on_gpu.run({**INPUTS, "x": x}, stream=unordered, wait=False)["y"]
    x.copy_from(np.zeros_like(INPUTS["x"]))
    np.testing.assert_array_equal(pending, EXPECTED)


def test_device_inputs_reach_cpu_kernels(load):
    inputs = {name: DeviceArray.from_numpy(array, "cuda") for name, array in INPUTS.items()}
    np.testing.assert_array_equal(load(lookup()).run(inputs)["y"], EXPECTED)


def test_device_arrays_copy_and_free():
    gc.collect()
    on_gpu = DeviceArray.from_numpy(np.arange(12, dtype=">i4").reshape(3, 4).T, "cuda")
    on_host = DeviceArray.empty((4, 3), np.int32, "cpu")
    on_host.copy_from(on_gpu)
    np.testing.assert_array_equal(on_host.numpy(), np.arange(12).reshape(3, 4).T)
    with pytest.raises(HexirError, match=r"cannot copy f64\[4, 3\] into i32\[4, 3\]"):
        on_gpu.copy_from(np.zeros((4, 3)))
    with pytest.raises(HexirError, match="unknown device 'tpu'"):
        DeviceArray.empty([1], np.int32, "tpu")
    for _ in range(20):
        assert DeviceArray.empty([1 << 20], np.int32, "cuda").shape == (1 << 20,)
    assert simulator.counters()["allocations"] == 2


def test_the_cache_holds_a_contexts_results_however_large(load):
    code = [op("RESULT", 0, 0, "cuda", (300 << 20,)), op("RETURN")]
    plan = hxb.Plan(code, [], [hxb.Need("cuda")])
    module = load(with_one_entry([plan], results=[hxb.Port("y", np.dtype("u1"), (300 << 20,))]))
    other_user = DeviceArray.empty([1], np.int32, "cuda")  # It keeps the device open.
    simulator.reset_counters()
    for _ in range(3):
        module.run(keep_on_device=True)
    assert simulator.counters()["allocations"] == 1
    held = simulator.counters()["live_bytes"]
    del module
    assert simulator.counters()["live_bytes"] <= held - (300 << 20)
    del other_user


class Exporter:
    """Another library's tensor, as far as Hexir can tell."""

    def __init__(self, array):
        self.array, self.streams = array, []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream=None):
        assert type(stream) is int and stream != 2, "PyTorch would refuse this stream"
        self.streams.append(stream)
        return self.array.__dlpack__(stream=stream)


def test_dlpack_tensors_on_the_gpu_are_used_in_place(on_gpu):
    inputs = {k: Exporter(DeviceArray.from_numpy(v, "cuda")) for k, v in INPUTS.items()}
    simulator.reset_counters()
    for stream in (None, 0, Stream.PER_THREAD):
        np.testing.assert_array_equal(on_gpu.run(inputs, stream=stream)["y"], EXPECTED)
    assert inputs["x"].streams == [1, 1, 1]
    counters = simulator.counters()
    assert (counters["htod_bytes"], counters["dtod_bytes"]) == (0, 0)


def test_cuda_python_reads_a_result_through_dlpack_on_its_own_stream(on_gpu):
    core = pytest.importorskip("cuda.core")
    from cuda.bindings import driver
    from cuda.core.utils import StridedMemoryView

    device = core.Device(0)
    device.set_current()
    stream = device.create_stream()
    for given in (stream, stream.handle, int(stream.handle)):
        result = on_gpu.run(INPUTS, stream=given, keep_on_device=True, wait=False)["y"]
        launches = simulator.counters()["launches"]
        view = StridedMemoryView.from_dlpack(result, stream_ptr=int(stream.handle))
        assert simulator.counters()["launches"] == launches, "the same stream needs no wait"
        got = np.empty(view.shape, view.dtype)
        driver.cuMemcpyDtoHAsync(got, view.ptr, got.nbytes, stream.handle)
        stream.sync()
        np.testing.assert_array_equal(got, EXPECTED)
        result.wait()
    on_gpu.run(INPUTS)
    with pytest.raises(HexirError, match="'fast' is not a CUDA stream"):
        on_gpu.run(INPUTS, stream="fast")


def test_eight_threads_on_their_own_streams(on_gpu):
    def is_right(n):
        inputs, expected = lookup_case(n % 9)
        return np.array_equal(on_gpu.run(inputs, stream=Stream.PER_THREAD)["y"], expected)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, range(100)))


def test_devices_are_listed_with_their_problems(run_tool):
    found = {device.name: device for device in host.devices()}
    assert found["cpu"].available and found["cuda:0"].chip == "sm_86"
    listing = run_tool("--list-devices", env=simulator.environment(devices=0)).stdout
    assert "cuda      unavailable: " in listing
