"""DLPack capsules, in both directions."""

import ctypes as c
from dataclasses import dataclass
from typing import Any

import numpy as np

from hexir.errors import HexirError
from hexir.hxb.dtypes import BFLOAT16, DTYPES, Array, DType

CPU, CUDA, CUDA_HOST, VULKAN, CUDA_MANAGED = 1, 2, 3, 7, 13
DEVICE_TYPES = {"cpu": CPU, "cuda": CUDA, "vulkan": VULKAN}

_BFLOAT = 4
_TYPE_CODES = {"i": 0, "u": 1, "f": 2, "b": 6}
_DTYPES = {(_TYPE_CODES.get(d.kind, _BFLOAT), d.itemsize * 8, 1): d for d in DTYPES}
_VERSIONED_HEADER_SIZE = 32
_NUMPY_HAS_VERSIONS = np.lib.NumpyVersion(np.__version__) >= "2.1.0"

_capsule_name = c.PYFUNCTYPE(c.c_char_p, c.py_object)(("PyCapsule_GetName", c.pythonapi))
_capsule_pointer = c.PYFUNCTYPE(c.c_size_t, c.py_object, c.c_char_p)(
    ("PyCapsule_GetPointer", c.pythonapi)
)


class _DLTensor(c.Structure):
    _fields_ = (
        ("data", c.c_size_t),
        ("device_type", c.c_int),
        ("device_id", c.c_int),
        ("ndim", c.c_int),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


@dataclass(frozen=True)
class ForeignTensor:
    """Another library's tensor. Holding the capsule, unconsumed, keeps its memory alive."""

    capsule: object
    device: str
    address: int
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    """In bytes; None if the tensor is dense."""


def import_tensor(source: Any, stream: int) -> ForeignTensor:
    """The producer makes `stream` wait for whatever is still writing the tensor."""
    device_type, device_id = source.__dlpack_device__()
    on_gpu = device_type in (CUDA, CUDA_MANAGED)
    if not on_gpu and device_type not in (CPU, CUDA_HOST):
        raise HexirError(f"DLPack device type {int(device_type)} is neither the CPU nor CUDA")
    try:
        capsule = source.__dlpack__(stream=stream if on_gpu else None)
    except (BufferError, RuntimeError) as error:
        raise HexirError(f"the tensor cannot be shared: {error}") from None
    tensor = _tensor_in(capsule)
    dtype = _DTYPES.get((tensor.code, tensor.bits, tensor.lanes))
    if dtype is None:
        raise HexirError(f"DLPack type {tensor.code} of {tensor.bits} bits is not supported")
    shape = tuple(tensor.shape[: tensor.ndim])
    steps = tensor.strides[: tensor.ndim] if tensor.strides else None
    strides = (
        tuple(s * dtype.itemsize for s in steps) if steps and _is_strided(shape, steps) else None
    )
    device = f"cuda:{device_id}" if on_gpu else "cpu"
    return ForeignTensor(capsule, device, tensor.data + tensor.byte_offset, dtype, shape, strides)


def export_capsule(
    view: Array, device: tuple[int, int], max_version: tuple[int, int] | None
) -> object:
    """A capsule for an array that may lie over device memory.

    NumPy builds the capsule, with a deleter that is safe on any thread, and never reads the data.
    """
    is_bfloat = view.dtype == BFLOAT16
    options: dict[str, Any] = {"max_version": max_version} if _NUMPY_HAS_VERSIONS else {}
    capsule = (view.view(np.uint16) if is_bfloat else view).__dlpack__(**options)
    tensor = _tensor_in(capsule)
    tensor.device_type, tensor.device_id = device
    if is_bfloat:
        tensor.code = _BFLOAT
    return capsule


def _tensor_in(capsule: object) -> _DLTensor:
    name = _capsule_name(capsule)
    header = _VERSIONED_HEADER_SIZE if name == b"dltensor_versioned" else 0
    return _DLTensor.from_address(_capsule_pointer(capsule, name) + header)


def _is_strided(shape: tuple[int, ...], steps: list[int]) -> bool:
    expected = 1
    for size, step in zip(reversed(shape), reversed(steps), strict=True):
        if size > 1 and step != expected:
            return 0 not in shape
        expected *= size
    return False
