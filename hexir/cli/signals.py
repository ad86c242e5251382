"""Ending on Ctrl-C or `kill`: with no traceback, and by the signal, so that a script stops too."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def end_at_once_on_interrupt() -> None:
    """Python's own handler would wait for native code, such as a running model, to return."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def unwinding_before_the_end() -> Iterator[None]:
    """For work that has child processes or temporary files. A second signal does not wait."""
    taken = [number for number in _STOPPING if signal.getsignal(number) == signal.SIG_DFL]
    received = []

    def release() -> None:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)

    def unwind(number: int, _: object) -> None:
        received.append(number)
        release()
        raise KeyboardInterrupt

    try:
        for number in taken:
            signal.signal(number, unwind)
        yield
    finally:
        release()
        # Whatever is being raised: native code turns the interrupt into errors of its own.
        if received:
            signal.raise_signal(received[0])


@contextmanager
def raising_on_interrupt() -> Iterator[None]:
    """For a conversation, in which Ctrl-C stops only what is under way."""
    before = signal.getsignal(signal.SIGINT)
    if before == signal.SIG_DFL:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
