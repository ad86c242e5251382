"""One entry of a loaded module: its ports, and the contexts that run it."""

from __future__ import annotations

import ctypes as c
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from hexir.host import library
from hexir.host.context import Context
from hexir.host.inputs import naming_error
from hexir.host.library import runtime, text
from hexir.host.streams import Stream, stream_handle
from hexir.hxb import Port
from hexir.hxb.dtypes import DTYPES

_DEFAULT_STREAM = int(Stream.DEFAULT)


class Entry:
    def __init__(self, module: c.c_void_p, number: int) -> None:
        self.inputs = _ports(partial(runtime().hexir_entry_input, module, number))
        self.results = _ports(partial(runtime().hexir_entry_result, module, number))
        self.input_names = [port.name for port in self.inputs]
        self.result_names = [port.name for port in self.results]
        self.idle_contexts: list[Context] = []
        self._new_context = partial(Context, module, number, self.inputs, self.results)

    def run(
        self,
        inputs: Mapping[str, Any] | None,
        stream: Any,
        flags: int,
        timeout: float | None,
        session: c.c_void_p | None = None,
    ) -> dict[str, Any]:
        given = {} if inputs is None else inputs
        try:
            values = [given[name] for name in self.input_names]
        except (LookupError, TypeError):
            raise naming_error(self.inputs, given) from None
        if len(given) != len(values):
            raise naming_error(self.inputs, given)
        handle = _DEFAULT_STREAM if stream is None else stream_handle(stream)
        results = self.call(values, handle, flags, timeout, session)
        return dict(zip(self.result_names, results))  # noqa: B905  A keyword makes zip slow.

    def call(
        self,
        values: Sequence[Any],
        stream: int = _DEFAULT_STREAM,
        flags: int = 0,
        timeout: float | None = None,
        session: c.c_void_p | None = None,
    ) -> list[Any]:
        """`run` by position: one value for each input."""
        try:
            context = self.idle_contexts.pop()
        except IndexError:
            context = self._new_context()
        try:
            return context.run(values, stream, flags, timeout, session)
        finally:
            self.idle_contexts.append(context)


def _ports(describe: Any) -> tuple[Port, ...]:
    ports: list[Port] = []
    port = library.Port()
    while describe(len(ports), port):
        sizes = zip(port.shape[: port.rank], port.dimensions, strict=False)
        shape = tuple(size if size >= 0 else text(name) for size, name in sizes)
        ports.append(Port(text(port.name), DTYPES[port.dtype], shape))
    return tuple(ports)
