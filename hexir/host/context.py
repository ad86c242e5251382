"""A context of the runtime, and the runs that it has in flight."""

from __future__ import annotations

import ctypes as c
import struct
import sys
import threading
from collections.abc import Sequence

from hexir.errors import HexirError
from hexir.host.library import NO_WAIT, Error, Printer, Tensor, call, runtime, text
from hexir.host.memory import OwnedTensor
from hexir.host.streams import Stream
from hexir.hxb.dtypes import DTYPE_CODES, MAX_RANK, Array

_TENSOR_SIZE = c.sizeof(Tensor)
_PACKERS = [struct.Struct(f"=QQiI{rank}q").pack_into for rank in range(MAX_RANK + 1)]
_MOST_RUNS_IN_FLIGHT = 16


def _print(_user: int, address: int, size: int) -> None:
    sys.stdout.write(text(c.string_at(address, size)))


_PRINTER = Printer(_print)


class Fence:
    """The end of the runs that a context started without waiting."""

    def __init__(self, context: Context) -> None:
        self.context: Context | None = context
        self.stream = context.stream
        self.failure: str | None = None
        self.inputs: list[object] = []
        """Of each run, since they may be another library's memory."""

    def wait(self) -> None:
        if context := self.context:
            with context.lock:
                if context.fence is self:
                    context.settle()
        if self.failure:
            raise HexirError(self.failure)


class Context:
    """Whoever calls its methods holds its lock."""

    def __init__(self, module: c.c_void_p, input_count: int, result_count: int) -> None:
        self._runtime = runtime()
        self._handle = c.c_void_p()
        call(self._runtime.hexir_context_create, module, c.byref(self._handle))
        self._runtime.hexir_context_set_printer(self._handle, _PRINTER, None)
        self._inputs = (Tensor * input_count)()
        self._results = (Tensor * result_count)()
        self._result_bytes = memoryview(self._results).cast("B") if result_count else bytearray()
        self._blank_results = bytes(self._results)
        self._result_offsets = range(0, len(self._blank_results), _TENSOR_SIZE)
        self._error = Error()
        counts = c.c_size_t(input_count), c.c_size_t(result_count)
        self._arguments = self._handle, self._inputs, counts[0], self._results, counts[1]
        self._error_pointer = c.byref(self._error)
        self.lock = threading.Lock()
        self.stream: int = Stream.DEFAULT
        self.fence: Fence | None = None

    def __del__(self) -> None:
        self._runtime.hexir_context_free(self._handle)

    def use_stream(self, stream: int) -> None:
        self.settle()
        call(self._runtime.hexir_context_set_stream, self._handle, stream)
        self.stream = stream

    def run(self, inputs: Sequence[Array | Tensor], flags: int) -> list[OwnedTensor]:
        """Arrays must be dense, and of a type and rank that the runtime has."""
        if self.fence and (not flags & NO_WAIT or len(self.fence.inputs) == _MOST_RUNS_IN_FLIGHT):
            self.settle()
        for index, value in enumerate(inputs):
            if isinstance(value, Tensor):
                self._inputs[index] = value
            else:
                head = value.ctypes.data, 0, DTYPE_CODES[value.dtype], value.ndim
                _PACKERS[value.ndim](self._inputs, index * _TENSOR_SIZE, *head, *value.shape)
        self._result_bytes[:] = self._blank_results
        if self._runtime.hexir_run(*self._arguments, flags, self._error_pointer):
            self._end_fence(text(self._error.message))
            raise self._error.exception()
        if flags & NO_WAIT:
            self.fence = self.fence or Fence(self)
            self.fence.inputs.append(inputs)
        return [OwnedTensor.from_buffer_copy(self._results, at) for at in self._result_offsets]

    def settle(self) -> None:
        """Waits for the runs in flight. A failure is kept for whoever waits on their fence."""
        if self.fence:
            failed = self._runtime.hexir_wait(self._handle, self._error)
            self._end_fence(text(self._error.message) if failed else None)

    def _end_fence(self, failure: str | None) -> None:
        if fence := self.fence:
            fence.failure, fence.context, fence.inputs = failure, None, []
            self.fence = None
