"""Hexir beside another CUDA library: its streams, captures, pinned memory and context."""

import ctypes
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda.bindings import driver as cu

import hexir
from hexir.dialect import ops
from hexir.host import dlpack

from conformance.framework import Case, compile_cases, load, random

X = random((2048,))
BLOCKING, NON_BLOCKING = 0, 1


def call(function, *arguments):
    status, *results = function(*arguments)
    assert status == cu.CUresult.CUDA_SUCCESS
    return results[0] if results else None


@pytest.fixture(scope="module")
def compiled():
    return compile_cases({"y": Case(lambda g, x: g(ops.Neg(), x), [("n2048",)])})


@pytest.fixture
def negate(compiled, cuda_sim):
    """Runs with the context current. No rule of the simulator may be broken."""
    module = load(compiled)
    call(cu.cuCtxPushCurrent, call(cu.cuDevicePrimaryCtxRetain, 0))
    call(cu.cuCtxSynchronize)
    yield lambda x, **options: module.run({"y.0": x}, **options)["y"]
    call(cu.cuCtxSynchronize)
    call(cu.cuCtxPopCurrent)
    call(cu.cuDevicePrimaryCtxRelease, 0)
    assert cuda_sim.counters()["violations"] == []


def test_runs_from_two_threads_on_the_per_thread_stream_keep_their_order(negate):
    options = {"stream": hexir.Stream.PER_THREAD, "wait": False, "keep_on_device": True}
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(negate, X, **options).result()
        np.testing.assert_array_equal(negate(first, **options), X)


@pytest.mark.parametrize("reuse", ["same stream", "other stream", "unnamed stream", "upload"])
def test_a_result_is_not_overwritten_while_its_consumer_reads_it(negate, cuda_sim, reuse):
    consumer, other = (call(cu.cuStreamCreate, NON_BLOCKING) for _ in range(2))
    result = negate(X, stream=consumer, keep_on_device=True)
    taken = dlpack.import_tensor(result, -1 if reuse == "unnamed stream" else int(consumer))
    address, read = taken.address, np.zeros_like(X)
    call(cu.cuMemcpyDtoHAsync, read, address, read.nbytes, consumer)
    del result, taken

    cuda_sim.reset_counters()
    if reuse == "upload":
        again = hexir.DeviceArray.from_numpy(2 * X, "cuda")
    else:
        stream = other if reuse == "other stream" else consumer
        again = negate(2 * X, stream=stream, keep_on_device=True)
    assert ("cuCtxSynchronize" in cuda_sim.counters()["calls"]) == (reuse != "same stream")
    call(cu.cuStreamSynchronize, consumer)
    np.testing.assert_array_equal(read, -X)
    assert dlpack.import_tensor(again, -1).address == address


@pytest.mark.parametrize("is_warm", [False, True])
@pytest.mark.parametrize("kind", [BLOCKING, NON_BLOCKING])
def test_a_run_in_a_capture_is_refused_and_the_capture_survives(negate, kind, is_warm):
    stream = call(cu.cuStreamCreate, kind)
    for _ in range(3 * is_warm):
        negate(X, stream=stream, wait=False)
    call(cu.cuStreamBeginCapture, stream, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
    try:
        with pytest.raises(hexir.HexirError, match="is being captured into a CUDA graph"):
            negate(X, stream=stream)
        if kind == BLOCKING:  # The legacy stream would wait for it.
            with pytest.raises(hexir.HexirError, match="is being captured"):
                negate(X)
        else:
            np.testing.assert_array_equal(negate(X), -X)
    finally:
        call(cu.cuGraphDestroy, call(cu.cuStreamEndCapture, stream))
    np.testing.assert_array_equal(negate(X, stream=stream), -X)


def test_a_pinned_input_is_staged_only_if_the_run_does_not_wait(negate, cuda_sim):
    address = call(cu.cuMemAllocHost, X.nbytes)
    pinned = np.ctypeslib.as_array((ctypes.c_float * X.size).from_address(address))
    pinned[:] = X
    np.testing.assert_array_equal(negate(pinned), -X)
    assert cuda_sim.counters()["last_upload_source"] == address
    pending = negate(pinned, wait=False)
    pinned[:] = 0
    np.testing.assert_array_equal(pending, -X)
    call(cu.cuMemFreeHost, address)


def test_the_primary_context_is_made_once_and_released_at_exit(cuda_sim, tmp_path):
    script = "import hexir\nfor _ in range(3): hexir.devices()"
    env = cuda_sim.environment(devices=2, report=tmp_path / "report.json")
    subprocess.run([sys.executable, "-c", script], env=env, check=True)
    counters = cuda_sim.read_report(tmp_path / "report.json")
    assert (counters["contexts_created"], counters["leaks"]) == (2, {})
