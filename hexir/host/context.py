"""Wraps a `hexir_context`. A warm call may take only microseconds here, so much is precomputed."""

import ctypes as c
import math
import struct
from collections.abc import Callable, Sequence
from functools import partial
from threading import Lock, get_ident, main_thread
from typing import Any

import numpy as np

from hexir.host.array import DeviceArray
from hexir.host.callbacks import Callbacks
from hexir.host.fence import Fence
from hexir.host.inputs import adapt
from hexir.host.library import NO_WAIT, Error, Tensor, call, runtime, text
from hexir.host.memory import OwnedTensor, address_of, array_at, borrow
from hexir.host.streams import Stream
from hexir.hxb import Port
from hexir.hxb.dtypes import DTYPE_CODES

_MOST_RUNS_IN_FLIGHT = 16
_SMALL_RESULT_BYTES = 1 << 16
"""Results up to this size come quicker from NumPy. Larger ones gain from the runtime's reuse."""
_DENSE_AND_ALIGNED = 0x101
"""NumPy's flags C_CONTIGUOUS and ALIGNED."""

# A port's index, the port, its rank, a function that fills its `hexir_tensor`, and its dtype's code.
_Writer = tuple[int, Port, int, Callable[..., None], int]


class Context:
    """One thread at a time runs it, but any may wait on its fence."""

    def __init__(
        self, module: c.c_void_p, entry: int, inputs: Sequence[Port], results: Sequence[Port]
    ) -> None:
        self._runtime = runtime()
        self._handle = c.c_void_p()
        call(self._runtime.hexir_entry_context_create, module, entry, c.byref(self._handle))
        self._callbacks = Callbacks(self._handle)
        self._lock = Lock()
        self._stream: int = Stream.DEFAULT
        self._fence: Fence | None = None
        self._error = Error()
        self._error_pointer = c.byref(self._error)

        size = c.sizeof(Tensor)
        input_bytes, self._result_bytes = (bytearray(len(p) * size) for p in (inputs, results))
        self._blank_results = bytes(self._result_bytes)
        self._inputs = (Tensor * len(inputs)).from_buffer(input_bytes)
        self._results = (Tensor * len(results)).from_buffer(self._result_bytes)
        self._arguments = (
            self._handle,
            c.byref(self._inputs),
            c.c_size_t(len(inputs)),
            c.byref(self._results),
            c.c_size_t(len(results)),
        )
        self._run = partial(self._runtime.hexir_run, *self._arguments)
        # Each writes a whole tensor, or reads a result's address and shape, in one call.
        self._writers = _writers(inputs, input_bytes)
        self._readers = [
            (i * size, port.dtype, _tensor_fields(len(port.shape)).unpack_from)
            for i, port in enumerate(results)
        ]
        are_small = all(map(_is_small_and_fixed, results))
        self._small_results = _writers(results, self._result_bytes) if are_small else []

    def __del__(self) -> None:
        self._runtime.hexir_context_free(self._handle)

    def run(
        self,
        values: Sequence[Any],
        stream: int,
        flags: int,
        timeout: float | None,
        session: c.c_void_p | None = None,
    ) -> list[Any]:
        """Gives NumPy arrays or, with any flag, device arrays."""
        handles_signals = get_ident() == main_thread().ident
        if timeout is not None or self._callbacks.watching != (handles_signals, None):
            self._callbacks.watch(handles_signals, timeout)
        alive: list[object] = [values]
        for index, port, rank, write, code in self._writers:
            value = values[index]
            if type(value) is not np.ndarray and isinstance(value, np.generic):
                alive.append(value := np.asarray(value))
            if (
                type(value) is np.ndarray
                and value.dtype is port.dtype
                and value.ndim == rank
                and value.flags.num & _DENSE_AND_ALIGNED == _DENSE_AND_ALIGNED
            ):
                write(address_of(value), 0, code, rank, *value.shape)
            else:
                alive.append(value := adapt(port, value, stream))
                self._inputs[index] = self._tensor_of(value, flags)

        results: list[Any] = []
        with self._lock:
            if self._fence or stream != self._stream:
                self._make_ready(stream, flags)
            self._result_bytes[:] = self._blank_results
            for _, port, rank, write, code in () if flags else self._small_results:
                results.append(array := np.empty(port.shape, port.dtype))  # type: ignore[type-var]
                write(address_of(array), 0, code, rank, *port.shape)
            run = self._run
            if session is not None:
                run = partial(self._runtime.hexir_session_run, session, *self._arguments)
            try:
                if run(flags, self._error_pointer):
                    self._signal_fence(text(self._error.message))
                    raise self._callbacks.failure or self._error.exception()
                if flags & NO_WAIT:
                    self._add_to_fence(alive)
            except BaseException:
                self._recover()
                raise
            fence = self._fence

        if results:
            return results
        for offset, dtype, read in self._readers:
            tensor = OwnedTensor.from_buffer_copy(self._result_bytes, offset)
            if flags:
                results.append(DeviceArray(tensor, fence))
            else:
                fields = read(tensor)
                results.append(array_at(fields[0], dtype, fields[4:], tensor))
        return results

    def _recover(self) -> None:
        """Frees the results after a failure, or after a signal handler raised as the run returned."""
        self._callbacks.failure = None
        self._drain()
        for tensor in self._results:
            self._runtime.hexir_tensor_release(tensor)

    def _tensor_of(self, value: Any, flags: int) -> Tensor:
        if not isinstance(value, DeviceArray):
            return borrow(value)
        # A result of this context needs no wait, since the queue runs in order.
        if not (flags & NO_WAIT and value._fence is self._fence):
            value.wait()
        return value._tensor

    def _make_ready(self, stream: int, flags: int) -> None:
        can_queue = flags & NO_WAIT and stream == self._stream
        if self._fence and not (can_queue and len(self._fence.inputs) < _MOST_RUNS_IN_FLIGHT):
            self._drain()
        if stream != self._stream:
            call(self._runtime.hexir_context_set_stream, self._handle, stream)
            self._stream = stream

    def _add_to_fence(self, inputs: list[object]) -> None:
        self._fence = self._fence or Fence(self._wait, self._stream)
        self._fence.inputs.append(inputs)
        for value in inputs:
            if isinstance(value, DeviceArray):
                value._add_reader(self._fence)

    def _wait(self, fence: Fence) -> None:
        with self._lock:
            if fence is self._fence:
                self._drain()

    def _drain(self) -> None:
        failed = self._runtime.hexir_wait(self._handle, self._error)
        self._signal_fence(text(self._error.message) if failed else None)

    def _signal_fence(self, failure: str | None) -> None:
        if self._fence:
            self._fence.signal(failure)
            self._fence = None


def _writers(ports: Sequence[Port], tensors: bytearray) -> list[_Writer]:
    size = c.sizeof(Tensor)
    return [
        (i, port, rank, partial(_tensor_fields(rank).pack_into, tensors, i * size), code)
        for i, port in enumerate(ports)
        for rank, code in [(len(port.shape), DTYPE_CODES[port.dtype])]
    ]


def _is_small_and_fixed(port: Port) -> bool:
    count = math.prod(size if isinstance(size, int) else 0 for size in port.shape)
    return 0 < count * port.dtype.itemsize <= _SMALL_RESULT_BYTES


def _tensor_fields(rank: int) -> struct.Struct:
    return struct.Struct(f"=QQiI{rank}q")
