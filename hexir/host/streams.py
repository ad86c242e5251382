"""CUDA streams, as other libraries hand them over."""

import operator
from enum import IntEnum
from typing import Any

from hexir.errors import HexirError


class Stream(IntEnum):
    """The streams that have names. Stream 0 is the legacy one too."""

    LEGACY = 1
    PER_THREAD = 2
    DEFAULT = (1 << 64) - 1
    """The legacy stream, unless HEXIR_CUDA_PER_THREAD_DEFAULT_STREAM is set."""


def stream_handle(stream: Any) -> int:
    """Takes a handle, or a stream of cuda-python, PyTorch or CuPy."""
    if protocol := getattr(stream, "__cuda_stream__", None):
        _version, handle = protocol() if callable(protocol) else protocol
    elif hasattr(stream, "getPtr"):  # The handles of cuda.bindings.
        handle = int(stream)
    else:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not hasattr(handle, "__index__") or not 0 <= operator.index(handle) <= Stream.DEFAULT:
        raise HexirError(f"{stream!r} is not a CUDA stream")
    return operator.index(handle) or Stream.LEGACY
