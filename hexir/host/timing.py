"""Times kernels and copies on this machine. All times are in microseconds."""

from __future__ import annotations

import ctypes as c
import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from hexir.host.array import DeviceArray
from hexir.host.device import Device
from hexir.host.library import runtime
from hexir.host.module import Module
from hexir.hxb.dtypes import Array


def wall_microseconds(run: Callable[[], object], count: int = 1) -> float:
    """The median, for work that a user waits for."""
    times = []
    for _ in range(count):
        begin = time.perf_counter()
        run()
        times.append(time.perf_counter() - begin)
    return statistics.median(times) * 1e6


def kernel_microseconds(
    module: Module, entry: str, inputs: Mapping[str, Array], kernel_count: int
) -> Array:
    """Runs an entry that has run before. Each kernel gets a row: its time on the CPU, and on a GPU."""
    (context,) = module._entry(entry).idle_contexts
    totals = np.zeros((kernel_count, 2), np.int64)
    runtime().hx_context_time_kernels(context._handle, c.c_void_p(totals.ctypes.data))
    try:
        module.run(inputs, entry=entry)
    finally:
        runtime().hx_context_time_kernels(context._handle, None)
    return totals / 1e3


def transfer_figures(device: str, size: int) -> dict[str, float]:
    """Of copies each way, from NumPy's arrays, as a module's inputs and results go."""

    def each_way(size: int, repeats: int) -> float:
        host = np.ones(size, np.uint8)
        array = DeviceArray.from_numpy(host, device)
        ways = partial(array.copy_from, host), array.numpy
        return sum(wall_microseconds(way, repeats) for way in ways) / 2

    return {"gb_per_s": size / each_way(size, 5) / 1e3, "latency_us": each_way(4, 25)}


def hardware_of(device: Device) -> str:
    """What its figures depend on."""
    threads = f"threads: {device.max_threads}" if device.name == "cpu" else ""
    return ", ".join(filter(None, [device.model, device.chip, threads]))
