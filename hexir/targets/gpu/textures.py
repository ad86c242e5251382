"""Tensors in textures, which are read and written a texel at a time."""

from __future__ import annotations

from abc import abstractmethod

from hexir.dialect.dims import Dim
from hexir.dialect.storage import CHANNELS
from hexir.dialect.types import I32, U8, U16, U32, DType
from hexir.kernel_lang.loops import Loops
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.memory import GpuMemory
from hexir.targets.gpu.vectors import pack, unpack

_BITS = {1: U8, 2: U16, 4: U32}


class PartialTexel(Exception):
    """A schedule tried to store less than a texel, which no GPU can."""


class Texture(GpuMemory):
    """A target moves texels as four unsigned integers of the elements' size, at i32 coordinates."""

    def __init__(self, loops: Loops, dtype: DType, width: int) -> None:
        super().__init__(loops, dtype, CHANNELS)
        self.width, self.bits = width, _BITS[dtype.itemsize]

    @abstractmethod
    def read_texel(self, x: Scalar, y: Scalar) -> Scalar: ...

    @abstractmethod
    def write_texel(self, x: Scalar, y: Scalar, texel: Scalar) -> None: ...

    def read(self, offset: Dim, width: int) -> Scalar:
        texel = self.read_texel(*self._coordinates(offset)).bitcast(self.dtype)
        if width == CHANNELS:
            return texel
        channels, first = unpack(texel), offset % CHANNELS
        if isinstance(first, int):
            return pack(channels[first : first + width])
        vector, wanted = pack(channels[:width]), self.loops.number(first, I32)
        for start in range(width, CHANNELS, width):
            vector = wanted.equals(start).select(pack(channels[start : start + width]), vector)
        return vector

    def write(self, offset: Dim, vector: Scalar) -> None:
        if vector.lanes != CHANNELS:
            raise PartialTexel
        self.write_texel(*self._coordinates(offset), vector.bitcast(self.bits))

    def _coordinates(self, offset: Dim) -> tuple[Scalar, Scalar]:
        position = offset // CHANNELS
        x, y = position % self.width, position // self.width
        return self.loops.number(x, I32), self.loops.number(y, I32)
