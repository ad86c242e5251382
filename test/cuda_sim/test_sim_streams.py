"""Stream order, events, graphs and threads."""

import ctypes
import importlib.util
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sim_client import NON_BLOCKING, call, cu, fails_with, isolated, violations

from support import simulator

ordinary = isolated("ordinary.cu")
VALUES = np.arange(32, dtype=np.float32)
LEGACY, PER_THREAD = 1, 2


def new_stream(flags=NON_BLOCKING):
    return call(cu.cuStreamCreate, flags)


def ready_buffer(gpu):
    buffer = gpu.upload(VALUES)
    call(cu.cuCtxSynchronize)
    return buffer


def increment(gpu, buffer, stream):
    gpu.launch("add_one", buffer, buffer, np.int32(32), stream=stream)


def read_on(stream, buffer):
    result = np.zeros_like(VALUES)
    call(cu.cuMemcpyDtoHAsync, result, buffer.pointer, result.nbytes, stream)
    call(cu.cuStreamSynchronize, stream)
    return result


def order(first, then):
    event = call(cu.cuEventCreate, 0)
    call(cu.cuEventRecord, event, first)
    call(cu.cuStreamWaitEvent, then, event, 0)


def add_increment(gpu, graph, source, target, *after):
    node = cu.CUDA_KERNEL_NODE_PARAMS()
    node.func = gpu.function("add_one")
    node.gridDimX = node.gridDimY = node.gridDimZ = node.blockDimY = node.blockDimZ = 1
    node.blockDimX = 32
    types = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int)
    node.kernelParams = ((source.pointer, target.pointer, 32), types)
    return call(cu.cuGraphAddKernelNode, graph, list(after), len(after), node)


@ordinary
def test_a_download_arrives_only_after_a_wait(gpu):
    buffer, stream, result = ready_buffer(gpu), new_stream(), np.zeros_like(VALUES)
    call(cu.cuMemcpyDtoHAsync, result, buffer.pointer, result.nbytes, stream)
    assert not result.any()
    with fails_with(600):
        call(cu.cuStreamQuery, stream)
    call(cu.cuStreamQuery, stream)
    np.testing.assert_array_equal(result, VALUES)


@ordinary
def test_which_streams_are_ordered_with_each_other(gpu):
    blocking, non_blocking = new_stream(0), new_stream()
    for writer, reader, ordered in [
        (blocking, LEGACY, True),
        (LEGACY, blocking, True),
        (PER_THREAD, LEGACY, True),
        (PER_THREAD, blocking, False),
        (non_blocking, LEGACY, False),
        (LEGACY, non_blocking, False),
    ]:
        buffer = ready_buffer(gpu)
        increment(gpu, buffer, writer)
        np.testing.assert_array_equal(read_on(reader, buffer), VALUES + ordered)
        order(writer, reader)
        np.testing.assert_array_equal(read_on(reader, buffer), VALUES + 1)


@ordinary
def test_a_pageable_upload_is_staged_but_arrives_late(gpu):
    source = VALUES.copy()
    buffer = gpu.upload(source)
    source[:] = -1
    assert np.isnan(read_on(new_stream(), buffer)).all()
    np.testing.assert_array_equal(buffer.read(), VALUES)


@ordinary
def test_pinned_memory_is_read_late_and_kernels_reach_it(gpu):
    address, buffer, stream = call(cu.cuMemAllocHost, VALUES.nbytes), gpu.empty(32), new_stream()
    pinned = np.ctypeslib.as_array((ctypes.c_float * 32).from_address(address))
    call(cu.cuMemcpyHtoDAsync, buffer.pointer, address, pinned.nbytes, stream)
    pinned[:] = VALUES
    increment(gpu, address, stream)
    np.testing.assert_array_equal(read_on(stream, buffer), VALUES)
    np.testing.assert_array_equal(pinned, VALUES + 1)


@ordinary
def test_an_event_covers_only_earlier_work(gpu):
    buffer, stream = ready_buffer(gpu), new_stream()
    start, end = call(cu.cuEventCreate, 0), call(cu.cuEventCreate, 0)
    for event in (start, end):
        call(cu.cuEventRecord, event, stream)
        increment(gpu, buffer, stream)
    with fails_with(600):
        call(cu.cuEventElapsedTime, start, end)
    call(cu.cuEventSynchronize, end)
    assert simulator.counters()["launches"] == 1
    assert call(cu.cuEventElapsedTime, start, end) > 0


@pytest.mark.skipif(not importlib.util.find_spec("cuda.core"), reason="cuda.core is not installed")
@ordinary
def test_cuda_cores_streams_work(gpu):
    device = importlib.import_module("cuda.core").Device(0)
    device.set_current()
    buffer, stream = ready_buffer(gpu), device.create_stream()
    increment(gpu, buffer, stream.handle)
    stream.record().sync()
    np.testing.assert_array_equal(buffer.read(), VALUES + 1)


@ordinary
def test_a_graph_replays_its_nodes(gpu):
    buffer, stream, side = ready_buffer(gpu), new_stream(), new_stream()
    graph = call(cu.cuGraphCreate, 0)
    add_increment(gpu, graph, buffer, buffer, add_increment(gpu, graph, buffer, buffer))
    executable = call(cu.cuGraphInstantiate, graph, 0)
    call(cu.cuGraphDestroy, graph)
    np.testing.assert_array_equal(read_on(stream, buffer), VALUES)

    # The second launch waits for the first, although their streams differ.
    call(cu.cuGraphLaunch, executable, side)
    call(cu.cuGraphLaunch, executable, stream)
    np.testing.assert_array_equal(read_on(stream, buffer), VALUES + 4)
    counted = simulator.counters()
    assert (counted["graph_launches"], counted["launches"]) == (2, 4)

    call(cu.cuMemFree, buffer.pointer)
    call(cu.cuGraphLaunch, executable, stream)
    with fails_with(700):
        call(cu.cuStreamSynchronize, stream)


@ordinary
def test_only_a_dependency_orders_two_nodes(gpu):
    for is_ordered in (False, True):
        first, second, third = (ready_buffer(gpu) for _ in range(3))
        graph = call(cu.cuGraphCreate, 0)
        node = add_increment(gpu, graph, first, second)
        add_increment(gpu, graph, second, third, *[node] * is_ordered)
        call(cu.cuGraphLaunch, call(cu.cuGraphInstantiate, graph, 0), LEGACY)
        np.testing.assert_array_equal(third.read(), VALUES + 1 + is_ordered)


@ordinary
def test_eight_threads_run_graphs_on_their_own_streams(gpu):
    def work(rounds):
        with fails_with(201):
            gpu.empty(1)
        call(cu.cuCtxPushCurrent, gpu.context)
        buffer, stream = gpu.empty(32), new_stream()
        call(cu.cuMemcpyHtoDAsync, buffer.pointer, VALUES, VALUES.nbytes, stream)
        graph = call(cu.cuGraphCreate, 0)
        add_increment(gpu, graph, buffer, buffer)
        executable = call(cu.cuGraphInstantiate, graph, 0)
        for done in range(1, rounds):
            call(cu.cuGraphLaunch, executable, stream)
            np.testing.assert_array_equal(read_on(stream, buffer), VALUES + done)
        call(cu.cuCtxPopCurrent)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, [50] * 8))
    assert simulator.counters()["launches"] == 8 * 49


@ordinary
def test_two_streams_that_touch_the_same_bytes_need_an_order(gpu):
    def races(*steps):
        simulator.reset_counters()
        for step in steps:
            step()
        call(cu.cuCtxSynchronize)
        return violations()

    def adding(source, target, stream):
        return lambda: gpu.launch("add_one", source, target, np.int32(16), stream=stream)

    a, b, c = (ready_buffer(gpu).pointer for _ in range(3))
    first, second, third = (new_stream() for _ in range(3))
    write = adding(a, b, first)
    for clash in [
        adding(b, c, second),
        adding(c, a, second),
        adding(a, b + 60, second),
        lambda: call(cu.cuMemcpyDtoDAsync, c, b, 4, second),
        lambda: call(cu.cuMemsetD8Async, a, 0, 1, second),
    ]:
        assert "touch the same memory from two streams" in races(write, clash)
        assert races(lambda: order(first, second), write, clash)
        assert not races(write, lambda: order(first, second), clash)
        assert not races(write, lambda: order(first, third), lambda: order(third, second), clash)
        assert not races(write, lambda: call(cu.cuStreamSynchronize, first), clash)
    assert not races(write, adding(a, c, second), adding(a, b + 64, third))


@ordinary
def test_what_invalidates_a_capture(gpu):
    stream, modes = new_stream(0), cu.CUstreamCaptureMode
    for code, step in [
        (900, lambda: gpu.empty(1)),
        (900, lambda: call(cu.cuCtxSynchronize)),
        (900, lambda: call(cu.cuStreamSynchronize, stream)),
        (906, lambda: call(cu.cuStreamSynchronize, LEGACY)),
    ]:
        call(cu.cuStreamBeginCapture, stream, modes.CU_STREAM_CAPTURE_MODE_GLOBAL)
        with fails_with(code):
            step()
        with fails_with(901):
            call(cu.cuStreamEndCapture, stream)
