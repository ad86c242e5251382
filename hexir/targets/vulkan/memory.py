"""Storage buffers, storage images and workgroup memory."""

from __future__ import annotations

import math

from mlir import ir
from mlir.dialects import spirv

from hexir.dialect.dims import Dim
from hexir.dialect.storage import CHANNELS
from hexir.dialect.types import I32, U32, DType
from hexir.kernel_lang import scalar
from hexir.kernel_lang.loops import Loops
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.memory import GpuMemory, Texture
from hexir.targets.gpu.vectors import pack, unpack
from hexir.targets.vulkan.interface import Interface, load, vector_type

WIDEST = 4


class StorageBuffer(GpuMemory):
    def __init__(
        self, loops: Loops, dtype: DType, interface: Interface, binding: int, *, read_only: bool
    ) -> None:
        super().__init__(loops, dtype, WIDEST)
        self._interface, self._binding, self._read_only = interface, binding, read_only

    def read(self, offset: Dim, width: int) -> Scalar:
        kind = vector_type(self.dtype, width)
        return Scalar(load(self._pointer(offset, width), kind), self.dtype)

    def write(self, offset: Dim, vector: Scalar) -> None:
        spirv.StoreOp(self._pointer(offset, vector.lanes or 1), vector.value)

    def _pointer(self, offset: Dim, width: int) -> ir.Value:
        index = self.loops.number(offset // width, I32).value
        return self._interface.buffer_element(
            self._binding, self.dtype, width, index, read_only=self._read_only
        )


class StorageImage(Texture):
    """Whatever the size of its channels, an image gives and takes 32 bits for each."""

    def __init__(self, loops: Loops, dtype: DType, width: int, image: ir.Value) -> None:
        super().__init__(loops, dtype, width)
        self._image = image

    def read_texel(self, x: Scalar, y: Scalar) -> Scalar:
        kind = scalar.register_type(U32, CHANNELS)
        texel = spirv.ImageReadOp(kind, self._image, pack([x, y]).value, []).result
        return Scalar(texel, U32).convert(self.bits)

    def write_texel(self, x: Scalar, y: Scalar, texel: Scalar) -> None:
        spirv.ImageWriteOp(self._image, pack([x, y]).value, texel.convert(U32).value, [])


class WorkgroupArray(GpuMemory):
    """An array of the widest vectors. SPIR-V cannot cast it, so others go element by element."""

    def __init__(
        self, loops: Loops, dtype: DType, interface: Interface, name: str, count: int
    ) -> None:
        super().__init__(loops, dtype, WIDEST)
        vector = scalar.register_type(dtype, WIDEST)
        self._interface, self._name = interface, name
        self._array = f"!spirv.array<{math.ceil(count / WIDEST)} x {vector}>"

    def read(self, offset: Dim, width: int) -> Scalar:
        if width not in (1, WIDEST):
            return pack([self.read(offset + lane, 1) for lane in range(width)])
        return Scalar(
            load(self._pointer(offset, width), vector_type(self.dtype, width)), self.dtype
        )

    def write(self, offset: Dim, vector: Scalar) -> None:
        for lane, part in enumerate([vector] if vector.lanes == WIDEST else unpack(vector)):
            spirv.StoreOp(self._pointer(offset + lane, part.lanes or 1), part.value)

    def _pointer(self, offset: Dim, width: int) -> ir.Value:
        path = [offset // WIDEST] if width == WIDEST else [offset // WIDEST, offset % WIDEST]
        indices = [self.loops.number(item, I32).value for item in path]
        kind = vector_type(self.dtype, width)
        return self._interface.shared_element(self._name, self._array, indices, kind)
