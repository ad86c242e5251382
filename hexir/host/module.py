"""Loading and running a compiled module."""

from __future__ import annotations

import ctypes as c
import itertools
import numbers
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal, overload

import numpy as np

from hexir.errors import HexirError, warn
from hexir.files import replacing
from hexir.host import library
from hexir.host.context import Context
from hexir.host.inputs import naming_error
from hexir.host.library import KEEP_ON_DEVICE, NO_WAIT, call, runtime, text
from hexir.host.memory import array_at
from hexir.host.streams import Stream, stream_handle
from hexir.hxb import Port
from hexir.hxb.dtypes import DTYPES, Array

_DEFAULT_STREAM = int(Stream.DEFAULT)


def load(
    source: str | os.PathLike[str] | bytes, *, device: str = "auto", threads: int | None = None
) -> Module:
    """Loads an .hxb file, or its contents. Trust it as you would a shared library.

    `device` is `auto` (as placed, falling back to the CPU with a warning), `cpu`, or a device that
    is required, such as `cuda` or `vulkan:1`. `threads` defaults to the cores that may be used.
    """
    if threads is not None and not (
        isinstance(threads, numbers.Integral) and 0 < threads < 1 << 32
    ):
        raise HexirError(f"threads must be a positive integer, not {threads!r}")
    options = library.LoadOptions(str(device).encode(), threads or 0)
    handle = c.c_void_p()
    if isinstance(source, bytes):
        call(runtime().hexir_module_load_bytes, source, len(source), options, c.byref(handle))
    elif isinstance(source, str | os.PathLike):
        call(runtime().hexir_module_load, os.fsencode(source), options, c.byref(handle))
    else:
        raise HexirError(f"load takes a path or bytes, not {type(source).__name__}")
    module = Module(handle, device, threads)
    for notice in module.notices:
        warn(notice)
    return module


class Module:
    """A compiled model, from `hexir.compile` or `hexir.load`. Threads may share it."""

    inputs: tuple[Port, ...]
    results: tuple[Port, ...]
    """Each has a `name`, a `dtype` and a `shape`, with strings for the sizes that vary."""
    notices: tuple[str, ...]
    """What the load warned of, such as a fallback to the CPU."""
    plan: str | None
    """The plan that was chosen, if the file has several."""

    def __init__(self, handle: c.c_void_p, device: str, threads: int | None) -> None:
        self._runtime = runtime()
        self._handle = handle
        self._reload = partial(load, device=device, threads=threads)
        self._idle_contexts: list[Context] = []
        self.inputs = _ports(self._runtime.hexir_module_input, handle)
        self.results = _ports(self._runtime.hexir_module_result, handle)
        notices = (self._runtime.hexir_module_notice(handle, i) for i in itertools.count())
        self.notices = tuple(map(text, itertools.takewhile(bool, notices)))
        plan = self._runtime.hexir_module_plan(handle)
        self.plan = None if plan is None else text(plan)
        self._input_names = [port.name for port in self.inputs]
        self._result_names = [port.name for port in self.results]

    def __del__(self) -> None:
        self._runtime.hexir_module_free(self._handle)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reload, (bytes(self._contents()),)

    def __repr__(self) -> str:
        return f"<hexir.Module ({', '.join(self._input_names)}) -> {', '.join(self._result_names)}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(path) as file:
            file.write(self._contents())

    @overload
    def run(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        stream: Any = None,
        keep_on_device: Literal[False] = False,
        wait: Literal[True] = True,
        timeout: float | None = None,
    ) -> dict[str, Array]: ...

    @overload
    def run(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        stream: Any = None,
        keep_on_device: bool = False,
        wait: bool = True,
        timeout: float | None = None,
    ) -> dict[str, Any]: ...

    def run(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        stream: Any = None,
        keep_on_device: bool = False,
        wait: bool = True,
        timeout: float | None = None,
    ) -> dict[str, Any]:
        """Runs the model on arrays, `DeviceArray`s or DLPack tensors, and gives its results by name.

        The work on CUDA is ordered on `stream`. The results are NumPy arrays, or `DeviceArray`s
        with `keep_on_device`, which leaves each where it was computed, or with `wait=False`.
        After `timeout` seconds the run is stopped, with a `HexirError` that is a `TimeoutError`.
        """
        given = {} if inputs is None else inputs
        try:
            values = [given[name] for name in self._input_names]
        except (LookupError, TypeError):
            raise naming_error(self.inputs, given) from None
        if len(given) != len(values):
            raise naming_error(self.inputs, given)
        handle = _DEFAULT_STREAM if stream is None else stream_handle(stream)
        flags = (KEEP_ON_DEVICE if keep_on_device else 0) | (0 if wait else NO_WAIT)
        results = self._call(values, handle, flags, timeout)
        return dict(zip(self._result_names, results))  # noqa: B905  A keyword makes zip slow.

    def _call(
        self,
        values: Sequence[Any],
        stream: int = _DEFAULT_STREAM,
        flags: int = 0,
        timeout: float | None = None,
    ) -> list[Any]:
        """`run` by position: one value for each input."""
        try:
            context = self._idle_contexts.pop()
        except IndexError:
            context = Context(self._handle, self.inputs, self.results)
        try:
            return context.run(values, stream, flags, timeout)
        finally:
            self._idle_contexts.append(context)

    def _contents(self) -> memoryview:
        size = c.c_size_t()
        address = self._runtime.hexir_module_bytes(self._handle, size)
        if not address:
            raise HexirError("the module's file was overwritten after it was loaded; load it again")
        return array_at(address, np.dtype(np.uint8), [size.value], self).data


def _ports(describe: Any, handle: c.c_void_p) -> tuple[Port, ...]:
    ports: list[Port] = []
    port = library.Port()
    while describe(handle, len(ports), port):
        sizes = zip(port.shape[: port.rank], port.dimensions, strict=False)
        shape = tuple(size if size >= 0 else text(name) for size, name in sizes)
        ports.append(Port(text(port.name), DTYPES[port.dtype], shape))
    return tuple(ports)
