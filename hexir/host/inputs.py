"""Turns what the user passes into what a module declares."""

import difflib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hexir.errors import HexirError, warn
from hexir.host.array import DeviceArray, from_dlpack
from hexir.hxb import Port
from hexir.hxb.dtypes import BFLOAT16, MAX_RANK, Array, DType

_SAVED_BFLOAT16 = np.dtype("V2")
"""What `numpy.load` makes of it."""


def naming_error(ports: Sequence[Port], given: Mapping[str, object]) -> HexirError:
    """What is wrong with inputs whose names are not those of the ports."""
    names = [port.name for port in ports]
    listed = ", ".join(map(repr, names))
    expected = f"the inputs are {listed}" if names else "the module has no inputs"
    if not isinstance(given, Mapping):
        return HexirError(f"run takes a dict from input name to array; {expected}")
    missing = [name for name in names if name not in given]
    for name in given:
        if name not in names:
            close = difflib.get_close_matches(str(name), missing, n=1)
            hint = f"did you mean '{close[0]}'?" if close else expected
            return HexirError(f"unknown input {name!r}; {hint}")
    return HexirError(f"missing input{'s' * (len(missing) > 1)} {', '.join(map(repr, missing))}")


def adapt(port: Port, value: Any, stream: int) -> Array | DeviceArray:
    """A dense array of the port's type, or a device array. It copies only if it must."""
    try:
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray | DeviceArray):
            value = from_dlpack(value, stream)
        if isinstance(value, DeviceArray):
            return value
        array = np.asarray(value)
        if array.ndim > MAX_RANK:
            raise HexirError(f"its rank is {array.ndim}, but must be {len(port.shape)}")
        if port.dtype == BFLOAT16 and array.dtype == _SAVED_BFLOAT16:
            array = array.view(BFLOAT16)
        if array.dtype.newbyteorder("=") != port.dtype:
            _check_conversion(array, port.dtype)
            if isinstance(value, np.ndarray):
                warn(f"input '{port.name}' was converted from {array.dtype.name} to {port.dtype}")
        with np.errstate(over="ignore"):
            return np.require(array, port.dtype, ["C", "A"])
    except (HexirError, MemoryError, TypeError, ValueError) as error:
        raise HexirError(f"input '{port.name}': {error}") from None


def _is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or dtype == BFLOAT16


def _check_conversion(array: Array, dtype: DType) -> None:
    is_integer = array.dtype.kind in "biu"
    if array.size == 0 or (_is_float(dtype) and (is_integer or _is_float(array.dtype))):
        return
    if not is_integer:
        raise HexirError(f"it must be {dtype}, but is {array.dtype.name}")
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for extreme in (int(array.min()), int(array.max())):
        if not low <= extreme <= high:
            raise HexirError(f"{extreme} does not fit in {dtype}")
