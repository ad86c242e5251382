"""What Hexir raises and warns."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

MAIN = "main"
"""The entry of a module that was compiled from one model."""

_entry = ContextVar("entry", default=MAIN)


class HexirError(Exception):
    """Anything that went wrong in compiling, loading or running a model."""


class RunTimeoutError(HexirError, TimeoutError):
    """A run was stopped at its `timeout`. Users catch it as either of its bases."""


class UnknownDimensionError(HexirError):
    """A size was given for a dimension that the model lacks."""

    def __init__(self, message: str, dimension: str = "") -> None:
        super().__init__(message)
        self.dimension = dimension


class HexirWarning(UserWarning):
    """The work was done, but not as asked: a fallback to the CPU, say."""


def warn(message: str) -> None:
    """A `HexirWarning` that points at the user's line."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("hexir."):
        frame, level = frame.f_back, level + 1
    prefix = "" if _entry.get() == MAIN else f"entry '{_entry.get()}': "
    warnings.warn(prefix + message, HexirWarning, stacklevel=level)


@contextmanager
def naming(subject: str) -> Iterator[None]:
    """Puts `subject` before the message of an error."""
    try:
        yield
    except HexirError as error:
        error.args = (f"{subject}: {error}",)
        raise


@contextmanager
def in_entry(name: str) -> Iterator[None]:
    """Errors and warnings say which entry they are about, unless it is `MAIN`."""
    is_new = name not in (MAIN, _entry.get())
    token = _entry.set(name)
    try:
        with naming(f"entry '{name}'") if is_new else nullcontext():
            yield
    finally:
        _entry.reset(token)


@contextmanager
def needing(requirements: str, purpose: str) -> Iterator[None]:
    """For imports of packages that may be missing, and that `requirements` brings."""
    try:
        yield
    except ModuleNotFoundError as error:
        remedy = f"pip install {requirements}"
        raise HexirError(f"{purpose} needs the package {error.name}; run {remedy}") from None


def needing_compiler() -> AbstractContextManager[None]:
    """A machine that only runs modules may have Hexir without its dependencies."""
    return needing("hexir", "Hexir was installed without its dependencies, and compiling")
