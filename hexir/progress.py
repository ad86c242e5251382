"""A progress bar on standard error, if that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def is_watched() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def progress(label: str, steps: int, *, is_long: bool) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each step, on any thread. Short work shows nothing."""
    if not (is_long and is_watched()):
        yield lambda: None
        return
    # Running a module imports this file, and should not wait for rich.
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        bar = bars.add_task(label, total=steps)
        yield lambda: bars.advance(bar)
