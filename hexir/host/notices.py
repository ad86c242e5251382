"""Warnings that point at the user's line."""

import inspect
import warnings

from hexir.errors import HexirWarning


def warn(message: str) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("hexir."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, HexirWarning, stacklevel=level)
