"""Element types, numbered as in hexir.h."""

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = np.ndarray[Any, Any]

MAX_RANK = 16
"""Of an input, a result or a printed tensor."""

BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
DTYPES: tuple[DType, ...] = (
    *map(np.dtype, ("bool", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2")),
    BFLOAT16,
    *map(np.dtype, ("f4", "f8")),
)
DTYPE_CODES = {dtype: code for code, dtype in enumerate(DTYPES)}
