"""Finding the user's line among the frames of Hexir and NumPy."""

import linecache
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from hexir.errors import HexirError

_LIBRARIES = ("hexir", "numpy", "contextlib")


def current_origin() -> str:
    """The user's function and line. It has no path, so that a module does not depend on one."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_name != "trace_function":
        if _is_users(frame):
            return f"{frame.f_code.co_name}:{frame.f_lineno}"
        frame = frame.f_back
    return ""


@contextmanager
def pointing_at_users_line() -> Iterator[None]:
    """Restates a failure of tracing. What the user's own code raises passes unchanged."""
    try:
        yield
    except Exception as error:
        # NumPy wraps what a traced value raises when it is stored into an array.
        cause = error.__cause__ if isinstance(error.__cause__, HexirError) else error
        frames = list(traceback.walk_tb(error.__traceback__))
        users = [(frame, line) for frame, line in frames if _is_users(frame)]
        is_about_tracing = isinstance(cause, HexirError) or re.search("Traced|'Expr'", str(error))
        if users[-1:] == frames[-1:] and not is_about_tracing:
            raise
        if not users:
            raise HexirError(str(cause)) from None
        frame, line = users[-1]
        path = frame.f_code.co_filename
        source = linecache.getline(path, line).strip()
        raise HexirError(f"{path}:{line}: {cause}\n    {source}".rstrip()) from None


def _is_users(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES
