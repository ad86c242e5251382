"""Tensors of the runtime and NumPy arrays, each seen as the other without a copy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hexir.errors import HexirError
from hexir.host.library import Tensor, runtime
from hexir.hxb.dtypes import BFLOAT16, DTYPE_CODES, DTYPES, MAX_RANK, Array, DType

# The array interface has no name for bfloat16.
_TYPE_STRINGS = tuple("<u2" if dtype == BFLOAT16 else dtype.str for dtype in DTYPES)


class OwnedTensor(Tensor):
    """A tensor whose memory goes back to the runtime with the last reference to it."""

    def __del__(self, _runtime: Any = runtime) -> None:
        _runtime().hexir_tensor_release(self)


class _Memory:
    """What NumPy makes an array from, and then keeps alive as that array's base."""

    __slots__ = ("__array_interface__", "owner")
    __array_interface__: dict[str, object]
    owner: object


def array_at(
    address: int,
    dtype_code: int,
    shape: Sequence[int],
    owner: object,
    strides: tuple[int, ...] | None = None,
) -> Array:
    """An array over memory that lasts as long as `owner`."""
    memory = _Memory()
    memory.owner = owner
    memory.__array_interface__ = {
        "data": (address, False),
        "typestr": _TYPE_STRINGS[dtype_code],
        "shape": tuple(shape),
        "strides": strides,
        "version": 3,
    }
    array = np.asarray(memory)
    return array.view(BFLOAT16) if DTYPES[dtype_code] is BFLOAT16 else array


def describe(tensor: Tensor, dtype: DType, shape: Sequence[int]) -> None:
    if dtype not in DTYPE_CODES:
        raise HexirError(f"the element type {dtype} is not supported")
    if len(shape) > MAX_RANK:
        raise HexirError(f"rank {len(shape)} is over the limit of {MAX_RANK}")
    tensor.dtype, tensor.rank = DTYPE_CODES[dtype], len(shape)
    tensor.shape[: len(shape)] = shape


def borrow(array: Array) -> Tensor:
    """A tensor over a dense array, which the caller keeps alive."""
    tensor = Tensor(data=array.ctypes.data)
    describe(tensor, array.dtype, array.shape)
    return tensor
