"""The CUDA driver as another library in the process would use it."""

from __future__ import annotations

import ctypes as c
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import hexir
from hexir.host import dlpack

_NON_BLOCKING = 1


@cache
def _library() -> c.CDLL:
    return c.CDLL("libcuda.so.1")


def call(function: str, *arguments: Any) -> None:
    if result := getattr(_library(), function)(*arguments):
        raise RuntimeError(f"{function} gave {result}")


def address_of(array: hexir.DeviceArray) -> c.c_void_p:
    return c.c_void_p(dlpack.import_tensor(array, -1).address)


@contextmanager
def first_device() -> Iterator[None]:
    context = c.c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", c.byref(context), 0)
    call("cuCtxPushCurrent_v2", context)
    try:
        yield
    finally:
        call("cuCtxPopCurrent_v2", c.byref(context))
        call("cuDevicePrimaryCtxRelease_v2", 0)


@contextmanager
def own_stream() -> Iterator[c.c_void_p]:
    """One that is not ordered with the legacy stream."""
    stream = c.c_void_p()
    with first_device():
        call("cuStreamCreate", c.byref(stream), _NON_BLOCKING)
        try:
            yield stream
        finally:
            call("cuStreamDestroy_v2", stream)


def is_ruined() -> bool:
    """Whether a kernel has faulted, after which CUDA serves this process no more."""
    try:
        call("cuInit", 0)
    except (OSError, RuntimeError):
        return False
    try:
        with first_device():
            call("cuCtxSynchronize")
    except RuntimeError:
        return True
    return False
