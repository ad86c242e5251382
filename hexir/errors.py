"""What Hexir raises and warns."""

import inspect
import warnings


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
