"""The Python that runs in the middle of a run: signal handlers, the timeout, and printing.

Python handles a signal only while it executes Python. So the runtime polls now and then, and what
a handler raises during the poll cancels the run. A handler that returns lets it go on.
"""

import ctypes as c
import math
import numbers
import time
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

from hexir.errors import HexirError, RunTimeoutError
from hexir.host.library import Poll, Printer, runtime, text

_POLL_MILLISECONDS = 100
"""Each poll takes the GIL, which another thread may keep for 5 ms."""


class Callbacks:
    """One context's callbacks. Call `watch` before a run, unless `watching` has its arguments."""

    def __init__(self, context: c.c_void_p) -> None:
        self.watching: tuple[bool, float | None] | None = None
        self.failure: BaseException | None = None
        """What a callback raised, which cancelled the run."""
        self._context = context
        self._cancel = partial(runtime().hexir_cancel, context)
        self._are_installed = False

    def watch(self, handles_signals: bool, timeout: float | None) -> None:
        self.watching = None
        if not self._are_installed:
            self._install()
        self._timeout = math.inf if timeout is None else _seconds(timeout)
        self._deadline = time.monotonic() + self._timeout
        # So a run overshoots its timeout by a tenth at most.
        interval = math.ceil(min(_POLL_MILLISECONDS, self._timeout * 1000 / 10))
        poll = self._poll if handles_signals or timeout is not None else Poll()
        runtime().hexir_context_set_poll(self._context, poll, None, interval)
        self.watching = (handles_signals, timeout)

    def _install(self) -> None:
        poll, printer = self._guard(self._check_deadline, 1), self._guard(_print, 3)
        next(poll), next(printer)
        self._poll = Poll(poll.send)
        # `send` takes one argument. `max` passes it all three in turn, and runs no Python itself.
        self._printer = Printer(partial(max, key=printer.send))
        runtime().hexir_context_set_printer(self._context, self._printer, None)
        self._are_installed = True

    def _check_deadline(self, _user: int) -> None:
        if time.monotonic() >= self._deadline:
            raise RunTimeoutError(f"the run did not end within its timeout of {self._timeout:g} s")

    def _guard(self, function: Callable[..., None], arity: int) -> Generator[int, Any, None]:
        """Is sent `function`'s arguments one by one, and calls it, until anything is raised.

        ctypes drops a callback's exception. A plain function could not catch them all, as a pending
        signal is handled on entry, before its `try`. A generator resumes inside the `try`.
        """
        arguments = []
        try:
            while True:
                arguments.append((yield 0))
                if len(arguments) == arity:
                    function(*arguments)
                    arguments.clear()
        except GeneratorExit:
            return
        except BaseException as error:
            self.failure, self.watching, self._are_installed = error, None, False
            self._cancel()
        while True:
            yield 0


def _print(_user: int, address: int, size: int) -> None:
    print(text(c.string_at(address, size)), end="")


def _seconds(timeout: Any) -> float:
    is_number = isinstance(timeout, numbers.Real) and not isinstance(timeout, bool)
    if not (is_number and timeout >= 0):
        raise HexirError(f"timeout must be a number of seconds, 0 or more, not {timeout!r}")
    return float(timeout) if timeout < 1 << 63 else math.inf
