"""Global memory, shared memory and textures, in the widest accesses that alignment allows."""

from __future__ import annotations

from abc import ABC, abstractmethod

from mlir.dialects import arith, vector

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.storage import CHANNELS
from hexir.dialect.types import I32, U8, U16, U32, DType
from hexir.kernel_lang.loops import Loops
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.vectors import common_factor, name_of, pack, unpack

_BITS = {1: U8, 2: U16, 4: U32}


class GpuMemory(ABC):
    """A target supplies `read` and `write`, for aligned vectors of up to `widest` elements."""

    def __init__(self, loops: Loops, dtype: DType, widest: int) -> None:
        self.loops, self.dtype, self.widest = loops, dtype, widest
        self.prefetching = False
        """While this is set, a read is meant to stay ahead of the next barrier."""

    @abstractmethod
    def read(self, offset: Dim, width: int) -> Scalar: ...

    @abstractmethod
    def write(self, offset: Dim, value: Scalar) -> None: ...

    def load(self, offset: Dim) -> Scalar:
        offsets = self._lane_offsets(offset)
        width = self._contiguous(offsets)
        if width == len(offsets):
            return self.read(offsets[0], width)
        return pack([x for start in offsets[::width] for x in unpack(self.read(start, width))])

    def store(self, offset: Dim, element: Scalar) -> None:
        """All lanes are stored: no GPU schedule has a masked vector loop."""
        offsets = self._lane_offsets(offset)
        width = self._contiguous(offsets)
        value = element if len(offsets) == 1 else self.loops.spread(element)
        if width == len(offsets):
            self.write(offsets[0], value)
            return
        elements = unpack(value)
        for lane in range(0, len(offsets), width):
            self.write(offsets[lane], pack(elements[lane : lane + width]))

    def _lane_offsets(self, offset: Dim) -> list[Dim]:
        """One offset for each lane, or just one if they share it."""
        loops, offset = self.loops, self.loops.expand(offset)
        if loops.lanes is None or not loops.varies(offset):
            return [offset]
        lanes, name = range(loops.lanes.width), name_of(loops.lanes.lane)
        offsets = [dims.substitute(offset, {name: lane}) for lane in lanes]
        if loops.mask is None and not any(map(loops.varies, offsets)):
            return offsets
        found = loops.value(offset)
        if loops.mask is not None:
            # Some lane is active, so there is a first element for the others to read.
            first = vector.broadcast(found.type, loops.value(0))
            found = arith.select(loops.mask.value, found, first)
        return [loops.variable(vector.extract(found, [], [lane])) for lane in lanes]

    def _contiguous(self, offsets: list[Dim]) -> int:
        """The length of the aligned vectors that the offsets fall into."""
        width = common_factor(len(offsets), self.widest)
        while any(
            common_factor(offset - lane % width, width) < width
            or offset - lane % width != offsets[lane - lane % width]
            for lane, offset in enumerate(offsets)
        ):
            width //= 2
        return width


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
