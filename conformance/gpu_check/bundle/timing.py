"""Times work on the GPU alone, between two CUDA events on the legacy stream."""

from __future__ import annotations

import ctypes as c
import statistics
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

import hexir
from hexir.host import library

from conformance.gpu_check.bundle import driver, peer
from conformance.gpu_check.bundle.data import Array

_ROUNDS = 5
# Hexir's runtime waits once 16 runs are in flight.
_MOST_RUNS = 12


class Work(Protocol):
    def start(self) -> None: ...
    def finish(self) -> None: ...


class ModuleRun:
    """A run through the C API, which writes into a result that is allocated once."""

    def __init__(
        self, module: hexir.Module, inputs: Sequence[hexir.DeviceArray], shape: Sequence[int]
    ) -> None:
        (port,) = module.results
        poison = np.full((*shape, port.dtype.itemsize), 0xFF, np.uint8).view(port.dtype)[..., 0]
        self._result = hexir.DeviceArray.from_numpy(poison, "cuda")
        self._runtime, self._context, self._inputs = library.runtime(), c.c_void_p(), inputs
        library.call(
            self._runtime.hexir_entry_context_create, module._handle, 0, c.byref(self._context)
        )
        self._error = library.Error()
        self._arguments = (
            self._context,
            *_tensors(inputs),
            *_tensors([self._result]),
            library.KEEP_ON_DEVICE | library.NO_WAIT,
            c.byref(self._error),
        )

    def __del__(self) -> None:
        self._runtime.hexir_context_free(self._context)

    def start(self) -> None:
        if self._runtime.hexir_run(*self._arguments):
            raise self._error.exception()

    def finish(self) -> None:
        library.call(self._runtime.hexir_wait, self._context)

    def result(self) -> Array:
        self.start()
        self.finish()
        return self._result.numpy()


def _tensors(arrays: Sequence[hexir.DeviceArray]) -> tuple[Any, c.c_size_t]:
    return (library.Tensor * len(arrays))(*(x._tensor for x in arrays)), c.c_size_t(len(arrays))


class Call:
    """Any function that queues work on the legacy stream."""

    def __init__(self, start: Callable[[], object], *alive: object) -> None:
        self._start, self._alive = start, alive

    def start(self) -> None:
        self._start()

    def finish(self) -> None:
        pass


def checked_peers(
    styles: Sequence[Callable[[], Callable[[], Any]]], check: Callable[[Any], object]
) -> tuple[list[Work], str]:
    """Each style gives a function of PyTorch's. Returns those that work, and why others do not."""
    if not peer.torch:
        return [], ""
    found: list[Work] = []
    failures = []
    for style in styles:
        try:
            graph, result = peer.captured(run := style())
            check(result)
            found += [Call(graph.replay, run, result)] if graph else []
        except Exception as error:  # It is not Hexir's failure, and must not cost Hexir's figure.
            failures.append(f"PyTorch failed: {error}"[:200])
    return found, "; ".join(failures)


def microseconds(works: Sequence[Work], seconds: float) -> list[float]:
    """The median time of a run of each. Their rounds take turns, so that all meet the same clocks."""
    with driver.first_device():
        if not seconds:
            return [_round(work, 0, 1) for work in works]
        times = {work: [_round(work, 1, 1)] for work in works}
        # One run says enough of what takes longer than all the time there is.
        quick = [work for work in works if times[work][0] < seconds * 1e6]
        share = seconds * 1e6 / _ROUNDS
        counts = {work: min(int(share / _round(work, 1, 1)) + 1, _MOST_RUNS) for work in quick}
        times |= {work: [] for work in quick}
        for _ in range(_ROUNDS):
            for work, count in counts.items():
                # The runs before the first event keep the GPU busy while the host gets ahead.
                times[work].append(_round(work, 1 + count // 6, count))
    return [statistics.median(times[work]) for work in works]


def _round(work: Work, untimed: int, timed: int) -> float:
    begin, end, milliseconds = c.c_void_p(), c.c_void_p(), c.c_float()
    for event in (begin, end):
        driver.call("cuEventCreate", c.byref(event), 0)
    for event, count in ((begin, untimed), (end, timed)):
        for _ in range(count):
            work.start()
        driver.call("cuEventRecord", event, None)
    work.finish()
    driver.call("cuEventSynchronize", end)
    driver.call("cuEventElapsedTime", c.byref(milliseconds), begin, end)
    for event in (begin, end):
        driver.call("cuEventDestroy_v2", event)
    return max(milliseconds.value * 1e3 / timed, 1e-3)
