"""Wraps a `hexir_session`."""

from __future__ import annotations

import ctypes as c
import numbers
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from threading import Lock
from typing import TYPE_CHECKING, Any, NoReturn

from hexir.errors import HexirError
from hexir.host.library import KEEP_ON_DEVICE, call, runtime

if TYPE_CHECKING:
    from hexir.host.module import Module


class Session:
    """A module's state, from `Module.session`. One thread at a time may use it."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._runtime = runtime()
        self._handle = c.c_void_p()
        self._lock = Lock()
        self._revision = 0
        """Counts the uses, so that `generate` knows whether the state is as it left it."""
        call(self._runtime.hexir_session_create, module._handle, c.byref(self._handle))

    def __del__(self) -> None:
        self._runtime.hexir_session_free(self._handle)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a session cannot be copied or pickled; its module can")

    def __repr__(self) -> str:
        capacity = self._module._capacity
        return f"<hexir.Session{f', {self._length} of {capacity} places' if capacity else ''}>"

    def run(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        entry: str | None = None,
        stream: Any = None,
        keep_on_device: bool = False,
        timeout: float | None = None,
    ) -> dict[str, Any]:
        """`Module.run` on this session's state. A run that fails leaves the state as it was."""
        flags = KEEP_ON_DEVICE if keep_on_device else 0
        with self._exclusively():
            return self._module._entry(entry).run(inputs, stream, flags, timeout, self._handle)

    def rewind(self, length: int) -> None:
        """Keeps the first `length` places of each state that grows."""
        if not isinstance(length, numbers.Integral) or int(length).bit_length() > 63:
            raise HexirError(f"rewind takes a number of places, not {length!r}")
        with self._exclusively():
            call(self._runtime.hexir_session_rewind, self._handle, int(length))

    def reset(self) -> None:
        """Starts again from fresh state."""
        with self._exclusively():
            self._runtime.hexir_session_reset(self._handle)

    @property
    def seed(self) -> int:
        """Decides what random operators draw. Setting it starts their numbers again."""
        return int(self._runtime.hexir_session_seed(self._handle))

    @seed.setter
    def seed(self, seed: int) -> None:
        if not isinstance(seed, numbers.Integral) or not 0 <= int(seed) < 1 << 64:
            raise HexirError(f"a seed is a number from 0 to 2**64 - 1, not {seed!r}")
        with self._exclusively():
            self._runtime.hexir_session_set_seed(self._handle, int(seed))

    @property
    def _length(self) -> int:
        """The places that are filled in the longest state that grows."""
        return int(self._runtime.hexir_session_length(self._handle))

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        if self._lock.locked():
            raise HexirError("the session is in use by another thread; give each its own session")
        with self._lock:
            self._revision += 1
            yield
