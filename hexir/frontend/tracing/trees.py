"""Arguments and results, which may be nested in tuples, lists and dicts, as flat lists."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from hexir.dialect.dims import Expr
from hexir.errors import HexirError
from hexir.frontend.tracing.array import Traced
from hexir.host.array import DeviceArray, from_dlpack
from hexir.host.streams import Stream

Outline: TypeAlias = tuple[Any, ...]
"""All that tracing can see of a value. It is plain tuples, because every call builds and hashes it:

(ARRAY, dtype, shape), (NUMBER, dtype, ()), (STATIC, kind, value) or (type, keys, outlines).
"""

ARRAY, NUMBER, STATIC = "array", "number", "static"
_NUMBER_DTYPES = {kind: np.dtype(kind) for kind in (bool, int, float)}


def flatten(value: Any, leaves: list[Any]) -> Outline:
    """Appends the arrays and numbers in `value` to `leaves`."""
    kind = type(value)
    if kind is np.ndarray or kind is Traced:
        leaves.append(value)
        return ARRAY, value.dtype, value.shape
    if (dtype := _NUMBER_DTYPES.get(kind)) is not None:
        leaves.append(np.array(value, dtype))
        return NUMBER, dtype, ()
    if isinstance(value, dict):
        return dict, tuple(value), tuple([flatten(item, leaves) for item in value.values()])
    if isinstance(value, tuple | list) and not _is_list_of_numbers(value):
        return kind, None, tuple([flatten(item, leaves) for item in value])
    if isinstance(value, np.ma.MaskedArray):
        raise HexirError("masked arrays are not supported")
    if kind is Expr:  # A size among the results.
        leaves.append(value)
        return NUMBER, _NUMBER_DTYPES[int], ()
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        seen = value if kind is DeviceArray else from_dlpack(value, Stream.DEFAULT)
        leaves.append(seen)
        return ARRAY, seen.dtype, seen.shape
    if (hasattr(value, "__array__") and not isinstance(value, type)) or kind is list:
        return flatten(np.asarray(value), leaves)
    return static(value)


def static(value: Any) -> Outline:
    return STATIC, _exact_kind(value), value


def _exact_kind(value: Any) -> object:
    """Tells apart what is equal and yet traces differently: 0.0 and -0.0, or (1,) and (1.0,)."""
    if isinstance(value, tuple):
        return type(value), tuple(map(_exact_kind, value))
    return (type(value), repr(value)) if isinstance(value, float | np.floating) else type(value)


def unflatten(outline: Outline, name: str, leaf: Callable[[str, Outline], Any]) -> Any:
    """The value again, with what `leaf` gives for each array or number, in `flatten`'s order."""
    kind, keys, parts = outline
    if kind is STATIC:
        return parts
    if kind is ARRAY or kind is NUMBER:
        return leaf(name, outline)
    labels = keys or range(len(parts))
    items = [
        unflatten(part, f"{name}.{key}", leaf) for key, part in zip(labels, parts, strict=True)
    ]
    if kind is dict:
        return dict(zip(keys, items, strict=True))
    return kind._make(items) if hasattr(kind, "_make") else kind(items)


def _is_list_of_numbers(value: Any) -> bool:
    if type(value) is not list or not value:
        return False
    return all(type(item) in _NUMBER_DTYPES or _is_list_of_numbers(item) for item in value)
