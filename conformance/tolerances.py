"""How far a result may be from the expected one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from hexir.dialect.types import BF16, F16, F32, F64, FLOATS, DType

Array: TypeAlias = np.ndarray[Any, Any]
# From a result's type and its largest finite element, NumPy's `rtol` and `atol`.
Tolerance: TypeAlias = Callable[[DType, float], tuple[float, float]]

_OF_LARGEST = {F64: 1e-12, F32: 1e-5, F16: 2e-3, BF16: 2e-2}
_OF_ELEMENT = {**_OF_LARGEST, F32: 2e-5}


def normwise(dtype: DType, largest: float) -> tuple[float, float]:
    """Relative to the largest element: a sum that cancels is only as accurate as its terms."""
    return 0, _OF_LARGEST[dtype] * largest


def elementwise(dtype: DType, largest: float) -> tuple[float, float]:
    """Relative to each element, but for those that are nearly subnormal."""
    return _OF_ELEMENT[dtype], 1e-37


def mixed(dtype: DType, largest: float) -> tuple[float, float]:
    """Both. The cap keeps one huge element from hiding errors in all the others."""
    return _OF_ELEMENT[dtype], _OF_ELEMENT[dtype] * min(largest, 1e3)


def assert_close(
    found: Array, expected: Array, tolerance: Tolerance | float | None = None, name: str = ""
) -> None:
    """Integers must be equal. A number is a fraction of the largest element; None is `normwise`."""
    kind, wanted = (found.dtype, found.shape), (expected.dtype, expected.shape)
    assert kind == wanted, f"{name or 'the result'} is {kind}, not {wanted}"
    if expected.dtype not in FLOATS:
        np.testing.assert_array_equal(found, expected, err_msg=name)
        return
    wide = expected.astype(F64)
    largest = np.abs(wide[np.isfinite(wide)]).max(initial=0)
    if isinstance(tolerance, int | float):
        rtol, atol = 0.0, tolerance * largest
    else:
        rtol, atol = (tolerance or normwise)(expected.dtype, largest)
    np.testing.assert_allclose(found.astype(F64), wide, rtol, atol, err_msg=name)
