"""Loads and stores at symbolic offsets, for one element or for all lanes."""

from __future__ import annotations

from typing import Protocol

from mlir import ir
from mlir.dialects import arith, memref, vector

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.types import BOOL, HALVES, U8, U16, DType
from hexir.kernel_lang import scalar
from hexir.kernel_lang.loops import Loops
from hexir.kernel_lang.scalar import Scalar


class Memory(Protocol):
    """A tensor's elements in row-major order, of its `stored_dtype`."""

    def load(self, offset: Dim) -> Scalar: ...
    def store(self, offset: Dim, element: Scalar) -> None: ...


def held_dtype(dtype: DType) -> DType:
    """In a register, a 16-bit float is held as its bits."""
    return U16 if dtype in HALVES else dtype


def stored_dtype(dtype: DType) -> DType:
    """In memory, a boolean is also a byte."""
    return U8 if dtype == BOOL else held_dtype(dtype)


class MemRef:
    """`Memory` in a one-dimensional memref."""

    def __init__(self, loops: Loops, flat: ir.Value, dtype: DType) -> None:
        self.loops, self.flat, self.dtype = loops, flat, dtype

    def load(self, offset: Dim) -> Scalar:
        loops, offset = self.loops, self.loops.expand(offset)
        if not loops.varies(offset):
            return Scalar(memref.load(self.flat, [loops.value(offset)]), self.dtype)
        kind = scalar.register_type(self.dtype, loops.width)
        start, stride = self._progression(offset)
        zeros = loops.spread(scalar.constant(0, self.dtype)).value
        if stride == 1 and loops.mask is None:
            loaded = vector.load(kind, self.flat, [loops.value(start)])
        elif stride == 1:
            loaded = vector.maskedload(kind, self.flat, [loops.value(start)], self._mask(), zeros)
        elif stride is not None and loops.mask is None:
            # Faster than a gather instruction on most processors.
            places = (start + stride * lane for lane in range(kind.shape[0]))
            loaded = vector.from_elements(kind, [self.load(place).value for place in places])
        else:
            base, offsets = [loops.value(0)], loops.value(offset)
            loaded = vector.gather(kind, self.flat, base, offsets, self._mask(), zeros)
        return Scalar(loaded, self.dtype)

    def store(self, offset: Dim, element: Scalar) -> None:
        loops, offset = self.loops, self.loops.expand(offset)
        if not loops.varies(offset):
            # Lanes share an address only when a single one is active, and that is the first.
            first = vector.extract(element.value, [], [0]) if element.lanes else element.value
            memref.store(first, self.flat, [loops.value(offset)])
            return
        start, stride = self._progression(offset)
        lanes = loops.spread(element).value
        if stride == 1 and loops.mask is None:
            vector.store(lanes, self.flat, [loops.value(start)])
        elif stride == 1:
            vector.maskedstore(self.flat, [loops.value(start)], self._mask(), lanes)
        else:
            operands = [self.flat, loops.value(0), loops.value(offset), self._mask(), lanes]
            ir.Operation.create("vector.scatter", [], operands)

    def load_vector(self, offset: Dim, width: int) -> Scalar:
        """Consecutive elements, outside any vector loop."""
        kind = scalar.register_type(self.dtype, width)
        return Scalar(vector.load(kind, self.flat, [self.loops.value(offset)]), self.dtype)

    def store_vector(self, offset: Dim, elements: Scalar) -> None:
        vector.store(elements.value, self.flat, [self.loops.value(offset)])

    def add_atomically(self, offset: Dim, amount: int) -> Scalar:
        """Gives the integer as it was. A later adder sees what this thread wrote before."""
        term, place = scalar.constant(amount, self.dtype).value, [self.loops.value(offset)]
        return Scalar(
            memref.atomic_rmw(arith.AtomicRMWKind.addi, term, self.flat, place), self.dtype
        )

    def prefetch(self, offset: Dim, locality: int = 3) -> None:
        """Any offset will do, even one outside the buffer."""
        memref.prefetch(self.flat, [self.loops.value(offset)], False, locality, True)

    def _progression(self, offset: Dim) -> tuple[Dim, Dim | None]:
        """The first lane's offset and the step to the next, if the lanes are evenly spaced."""
        assert self.loops.lanes is not None
        lane = self.loops.lanes.lane
        stride = dims.stride(offset, lane)
        if stride is None or self.loops.varies(offset - stride * lane) or self.loops.varies(stride):
            return offset, None
        return offset - stride * lane, stride

    def _mask(self) -> ir.Value:
        mask = self.loops.mask
        return self.loops.spread(scalar.constant(1, BOOL) if mask is None else mask).value
