"""Arrays that stay on a device between runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import WeakSet

import numpy as np
import numpy.typing as npt

from hexir.errors import HexirError
from hexir.host import dlpack
from hexir.host.fence import Fence
from hexir.host.library import call, runtime, text
from hexir.host.memory import OwnedTensor, array_at, borrow, describe
from hexir.host.streams import Stream
from hexir.hxb.dtypes import DTYPES, Array, DType

_STORAGES = {"buffer": 0, "texture2d": 1}


class DeviceArray:
    """A tensor on `cpu`, `cuda[:N]` or `vulkan[:N]`. Its memory is freed with the last reference.

    `Module.run` takes it as an input, and gives it as a result when asked to keep results on
    their device or not to wait. Other libraries can take it through DLPack.
    """

    def __init__(self, tensor: OwnedTensor, fence: Fence | None = None) -> None:
        """Use `empty` or `from_numpy`."""
        self._tensor = tensor
        self._fence = fence
        self._readers: WeakSet[Fence] | None = None

    @staticmethod
    def empty(
        shape: Sequence[int], dtype: npt.DTypeLike, device: str, storage: str = "buffer"
    ) -> DeviceArray:
        """`storage` may also be `texture2d`, for a shape of [height..., width, 4]."""
        if storage not in _STORAGES:
            raise HexirError(f"unknown storage '{storage}'; use {' or '.join(_STORAGES)}")
        tensor = OwnedTensor()
        describe(tensor, np.dtype(dtype), shape)
        call(runtime().hexir_tensor_allocate, tensor, device.encode(), _STORAGES[storage])
        return DeviceArray(tensor)

    @staticmethod
    def from_numpy(values: npt.ArrayLike, device: str, storage: str = "buffer") -> DeviceArray:
        source = np.asarray(values)
        array = DeviceArray.empty(source.shape, source.dtype.newbyteorder("="), device, storage)
        array.copy_from(source)
        return array

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._tensor.shape[: self._tensor.rank])

    @property
    def dtype(self) -> DType:
        code: int = self._tensor.dtype
        return DTYPES[code]

    @property
    def device(self) -> str:
        return text(runtime().hexir_tensor_device(self._tensor))

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device='{self.device}')"

    def wait(self) -> None:
        """Waits for the run that computes this array, and raises that run's error."""
        if self._fence:
            self._fence.wait()

    def numpy(self) -> Array:
        """A copy in host memory."""
        self.wait()
        array = np.empty(self.shape, self.dtype)
        call(runtime().hexir_tensor_copy, borrow(array), self._tensor)
        return array

    def copy_from(self, source: DeviceArray | npt.ArrayLike) -> None:
        """Overwrites the elements with those of an array of the same shape and type."""
        self.wait()
        for fence in list(self._readers or ()):
            fence.synchronize()
        if isinstance(source, DeviceArray):
            source.wait()
            call(runtime().hexir_tensor_copy, self._tensor, source._tensor)
        else:
            values = np.asarray(source)
            dense = np.require(values, values.dtype.newbyteorder("="), ["C", "A"])
            call(runtime().hexir_tensor_copy, self._tensor, borrow(dense))

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a DeviceArray becomes a NumPy array only by a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, _, index = self.device.partition(":")
        return dlpack.DEVICE_TYPES[kind], int(index or 0)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        device = self.__dlpack_device__()
        if dl_device == (dlpack.CPU, 0) and (copy or (copy is None and device != dl_device)):
            return dlpack.export_capsule(self.numpy(), dl_device, max_version)
        address = runtime().hexir_tensor_address(self._tensor)
        if not address or copy or dl_device not in (None, device):
            raise BufferError(f"an array on {self.device} cannot be shared that way; use numpy()")
        if device[0] != dlpack.CUDA or not self._is_ordered_before(stream):
            self.wait()
        # The consumer may drop the tensor while its work is queued. -1 does not say on which stream.
        borrower = Stream.DEFAULT if stream == -1 else stream or Stream.LEGACY
        runtime().hx_tensor_lend(self._tensor, borrower)
        view = array_at(address, self.dtype, self.shape, self._tensor)
        return dlpack.export_capsule(view, device, max_version)

    def _add_reader(self, fence: Fence) -> None:
        """Notes a run in flight that reads this array, and that a write must wait for."""
        if self._readers is None:
            self._readers = WeakSet()
        self._readers.add(fence)

    def _is_ordered_before(self, stream: int | None) -> bool:
        """Whether the consumer needs no wait. In DLPack, -1 says that it wants none."""
        is_same = self._fence is not None and self._fence.stream == stream
        return stream == -1 or (is_same and stream != Stream.PER_THREAD)  # Each thread has its own.


def from_dlpack(source: Any, stream: int) -> Array | DeviceArray:
    """Shares another library's tensor, for use on `stream`."""
    # The legacy stream is ordered with the per-thread one, which PyTorch refuses, as it does an enum.
    is_default = stream in (Stream.DEFAULT, Stream.PER_THREAD)
    foreign = dlpack.import_tensor(source, int(Stream.LEGACY if is_default else stream))
    if foreign.device == "cpu" and 0 in foreign.shape:
        return np.empty(foreign.shape, foreign.dtype)
    if foreign.device == "cpu":
        bits = array_at(
            foreign.address, np.dtype(f"u{foreign.dtype.itemsize}"), foreign.shape, foreign
        )
        return np.lib.stride_tricks.as_strided(bits, strides=foreign.strides).view(foreign.dtype)
    if foreign.strides:
        raise HexirError(f"a tensor on {foreign.device} must be contiguous")
    tensor = OwnedTensor()
    describe(tensor, foreign.dtype, foreign.shape)
    call(runtime().hexir_tensor_wrap, tensor, foreign.device.encode(), foreign.address)
    tensor.owner = foreign
    return DeviceArray(tensor)
