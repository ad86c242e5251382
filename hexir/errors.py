"""What Hexir raises and warns."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class HexirError(Exception):
    """Anything that went wrong in compiling, loading or running a model."""


class RunTimeoutError(HexirError, TimeoutError):
    """A run was stopped at its `timeout`. Users catch it as either of its bases."""


class HexirWarning(UserWarning):
    """The work was done, but not as asked: a fallback to the CPU, say."""


def warn(message: str) -> None:
    """A `HexirWarning` that points at the user's line."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("hexir."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, HexirWarning, stacklevel=level)


@contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """For imports of the packages that an extra brings."""
    try:
        yield
    except ModuleNotFoundError as error:
        remedy = f'pip install "hexir[{extra}]"'
        raise HexirError(f"{purpose} needs the package {error.name}; run {remedy}") from error
