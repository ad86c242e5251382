"""Loading and running a compiled module."""

from __future__ import annotations

import ctypes as c
import itertools
import numbers
import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Literal, overload

import numpy as np

from hexir.errors import HexirError, warn
from hexir.files import replacing
from hexir.host import library
from hexir.host.entry import Entry
from hexir.host.library import KEEP_ON_DEVICE, NO_WAIT, call, runtime, text
from hexir.host.memory import array_at
from hexir.host.session import Session
from hexir.hxb import Port
from hexir.hxb.dtypes import Array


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
        names = _texts(partial(self._runtime.hexir_module_entry, handle))
        self._entries = {name: Entry(handle, number) for number, name in enumerate(names)}
        self._first = self._entries[names[0]]
        self.inputs, self.results = self._first.inputs, self._first.results
        self.notices = _texts(partial(self._runtime.hexir_module_notice, handle))
        self._capacity: int = self._runtime.hexir_module_capacity(handle)
        plan = self._runtime.hexir_module_plan(handle)
        self.plan = None if plan is None else text(plan)

    def __del__(self) -> None:
        self._runtime.hexir_module_free(self._handle)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reload, (bytes(self._contents()),)

    def __repr__(self) -> str:
        signatures = (
            f"{name * (len(self._entries) > 1)}({', '.join(x.input_names)}) -> {', '.join(x.result_names)}"
            for name, x in self._entries.items()
        )
        return f"<hexir.Module {'; '.join(signatures)}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(path) as file:
            file.write(self._contents())

    @overload
    def run(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        entry: str | None = None,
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
        entry: str | None = None,
        stream: Any = None,
        keep_on_device: bool = False,
        wait: bool = True,
        timeout: float | None = None,
    ) -> dict[str, Any]: ...

    def run(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        entry: str | None = None,
        stream: Any = None,
        keep_on_device: bool = False,
        wait: bool = True,
        timeout: float | None = None,
    ) -> dict[str, Any]:
        """Runs the model on arrays, `DeviceArray`s or DLPack tensors, and gives its results by name.

        The work on CUDA is ordered on `stream`. The results are NumPy arrays, or `DeviceArray`s
        with `keep_on_device`, which leaves each where it was computed, or with `wait=False`.
        After `timeout` seconds the run is stopped, with a `HexirError` that is a `TimeoutError`.
        `entry` defaults to the first. Any state is fresh at each call; `session` keeps it.
        """
        flags = (KEEP_ON_DEVICE if keep_on_device else 0) | (0 if wait else NO_WAIT)
        chosen = self._first if entry is None else self._entry(entry)
        return chosen.run(inputs, stream, flags, timeout)

    def session(self) -> Session:
        """Fresh state, which its own `run` keeps from one call to the next."""
        return Session(self)

    def _entry(self, name: str | None) -> Entry:
        if name is None:
            return self._first
        if not isinstance(name, str) or name not in self._entries:
            listed = ", ".join(map(repr, self._entries))
            raise HexirError(f"the module has no entry {name!r}, only {listed}")
        return self._entries[name]

    def _metadata(self, key: str) -> bytes | None:
        self._contents()  # Fails if the file was overwritten.
        size = c.c_size_t()
        address = self._runtime.hexir_module_metadata(self._handle, key.encode(), size)
        return c.string_at(address, size.value) if address else None

    def _contents(self) -> memoryview:
        size = c.c_size_t()
        address = self._runtime.hexir_module_bytes(self._handle, size)
        if not address:
            raise HexirError("the module's file was overwritten after it was loaded; load it again")
        return array_at(address, np.dtype(np.uint8), [size.value], self).data


def _texts(item: Callable[[int], bytes | None]) -> tuple[str, ...]:
    """A list that the runtime ends with NULL."""
    found = itertools.takewhile(lambda raw: raw is not None, map(item, itertools.count()))
    return tuple(text(raw or b"") for raw in found)
