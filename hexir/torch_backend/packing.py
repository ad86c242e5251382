"""Decides when a graph's weights are packed into a module, and notices when they change."""

from __future__ import annotations

import ctypes as c
import functools
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch
import xxhash

from hexir.host import Module

# Each time that packing turns out to be wasted, the next waits for this many times more calls.
_BACKOFF = 8
# Less than this takes no longer to read than a thread takes to wake.
_BYTES_A_THREAD = 4 << 20


@dataclass
class _Weights:
    """One set of tensors, with one content. Instances of a model share their graph."""

    references: list[weakref.ref[torch.Tensor]]
    checksum: list[bytes]
    calls: int = 0
    module: Module | None = None


class Packer:
    """Packing takes seconds, so weights that keep changing are left unpacked until they rest."""

    def __init__(self, pack: Callable[[Sequence[torch.Tensor]], Module], threads: int) -> None:
        self._pack, self._threads = pack, threads
        self._known: dict[tuple[int, ...], _Weights] = {}
        self._wasted = 0
        self._lock = threading.RLock()

    def module_for(self, weights: Sequence[torch.Tensor]) -> Module | None:
        """The module that holds exactly these, or None if they are to be passed as inputs."""
        key, checksum = tuple(map(id, weights)), _checksum(weights, self._threads)
        with self._lock:
            known = self._known.get(key)
            if known is None or known.checksum != checksum:
                self._forget(key)
                references = [weakref.ref(x, lambda _: self._forget(key)) for x in weights]
                known = self._known[key] = _Weights(references, checksum)
            known.calls += 1
            if known.module is None and known.calls >= _BACKOFF ** (self._wasted - 1):
                known.module = self._pack(weights)
            return known.module

    def _forget(self, key: tuple[int, ...]) -> None:
        known = self._known.pop(key, None)
        self._wasted += known is not None and known.module is not None


def _checksum(tensors: Sequence[torch.Tensor], threads: int) -> list[bytes]:
    """Of the bytes, since a write through `.data` or NumPy leaves a tensor's version as it was."""
    pieces = sorted([(x.nbytes, place, x.data_ptr()) for place, x in enumerate(tensors)])
    count = max(min(threads, sum(size for size, _, _ in pieces) // _BYTES_A_THREAD), 1)

    def digest(share: int) -> bytes:
        state = xxhash.xxh3_128()
        for size, _, address in pieces[share::count]:
            state.update((c.c_char * size).from_address(address))
        return bytes(state.digest())

    others = _workers(os.getpid()).map(digest, range(1, count))
    return [digest(0), *others]


@functools.cache
def _workers(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count(), "hexir-checksum")
