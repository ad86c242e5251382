"""Arrays from .npy files, and results as text in the form that `hexir-run` prints."""

from __future__ import annotations

import io
from collections.abc import Mapping
from tokenize import TokenError

import numpy as np

from hexir.cli.terminal import read_input
from hexir.dialect.types import BF16, DTYPE_NAMES, FLOATS, Array
from hexir.errors import HexirError

_MOST_PRINTED_IN_FULL = 1000
_SUMMARY_EDGE = 3


def read_array(source: str) -> Array:
    content, name = read_input(source)
    try:
        array = np.lib.format.read_array(io.BytesIO(content))
    # NumPy reads the header as Python source, and allocates what that declares.
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError, MemoryError) as error:
        raise HexirError(f"{name} is not a whole .npy file of numbers: {error}") from None
    return array.view(BF16) if array.dtype == "V2" else array  # As NumPy saves bfloat16.


def format_results(results: Mapping[str, Array]) -> str:
    return "".join(
        f"{name}: {DTYPE_NAMES[array.dtype]}{list(array.shape)}\n"
        f"{_format_array(array, summarise=array.size > _MOST_PRINTED_IN_FULL)}\n"
        for name, array in results.items()
    )


def _format_array(array: Array, summarise: bool) -> str:
    if array.size == 0:
        return ""
    if array.ndim == 0:
        return f"{float(array):f}" if array.dtype in FLOATS else str(int(array))
    is_long = summarise and len(array) > 2 * _SUMMARY_EDGE
    shown = [*array[:_SUMMARY_EDGE], None, *array[-_SUMMARY_EDGE:]] if is_long else array
    parts = ("..." if part is None else _format_array(part, summarise) for part in shown)
    return {1: " ", 2: "\n"}.get(array.ndim, "\n\n").join(parts)
