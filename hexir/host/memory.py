"""Views of the runtime's tensors as NumPy arrays, and the reverse."""

import ctypes as c
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from hexir.errors import HexirError
from hexir.host.library import Tensor, runtime
from hexir.hxb.dtypes import DTYPE_CODES, MAX_RANK, Array, DType

_pointer_at = c.c_size_t.from_address
_DATA_FIELD = object.__basicsize__


class OwnedTensor(Tensor):
    """A tensor whose memory goes back to the runtime with the last reference to it."""

    def __del__(self, _runtime: Any = runtime) -> None:
        _runtime().hexir_tensor_release(self)


def address_of(array: Array) -> int:
    """NumPy's `PyArray_DATA`, which its ABI fixes. `array.ctypes.data` takes over a microsecond."""
    return _pointer_at(id(array) + _DATA_FIELD).value


@lru_cache(maxsize=256)
def _bytes_type(size: int) -> Any:
    return c.c_char * size


def array_at(address: int, dtype: DType, shape: Sequence[int], owner: object) -> Array:
    """A dense array over memory that lasts as long as `owner`."""
    memory = _bytes_type(math.prod(shape) * dtype.itemsize).from_address(address)
    memory.owner = owner
    return np.ndarray(shape, dtype, memory)


def describe(tensor: Tensor, dtype: DType, shape: Sequence[int]) -> None:
    if dtype not in DTYPE_CODES:
        raise HexirError(f"the element type {dtype} is not supported")
    if len(shape) > MAX_RANK:
        raise HexirError(f"rank {len(shape)} is over the limit of {MAX_RANK}")
    tensor.dtype, tensor.rank = DTYPE_CODES[dtype], len(shape)
    tensor.shape[: len(shape)] = shape


def borrow(array: Array) -> Tensor:
    """A tensor over a dense array, which the caller keeps alive."""
    tensor = Tensor(data=address_of(array))
    describe(tensor, array.dtype, array.shape)
    return tensor
