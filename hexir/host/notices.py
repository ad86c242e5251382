"""Warnings that point at the user's line."""

import traceback
import warnings

from hexir.errors import HexirWarning


def warn(message: str) -> None:
    level = 1
    for frame, _line in traceback.walk_stack(None):
        level += 1
        if not frame.f_globals.get("__name__", "").startswith("hexir."):
            break
    warnings.warn(message, HexirWarning, stacklevel=level)
