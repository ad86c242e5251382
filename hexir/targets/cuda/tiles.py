"""Shared tiles for the tensor cores: swizzled, filled by cp.async, and read by ldmatrix.

All of it deals in matrices of 8 lines by one chunk of 16 bytes, of which a thread holds one word.
"""

from __future__ import annotations

import math

from mlir import ir
from mlir.dialects import llvm, nvvm

from hexir.dialect.dims import Dim
from hexir.dialect.types import I32, DType
from hexir.hardware import PANEL
from hexir.kernel_lang import scalar
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.cuda import async_copies
from hexir.targets.cuda.memory import Pointer
from hexir.targets.gpu.mma import Layout
from hexir.targets.gpu.tiles import SharedTile
from hexir.targets.gpu.workgroup import Workgroup

LINES = 8


class SwizzledTile(SharedTile):
    """Laid out like its operand, in slabs whose lines have 128 bytes at most.

    Each line's chunks are permuted, so that the same chunk of eight lines covers all banks.
    """

    def __init__(
        self, group: Workgroup, dtype: DType, shape: tuple[int, int, int], layout: Layout
    ) -> None:
        super().__init__(group, dtype, *shape)
        self.along_k, self._in_panels = layout.along_k, layout.in_panels
        self.lines = self.outer if self.along_k else self.depth

    @property
    def run(self) -> int:
        longest = PANEL if self._in_panels else LINES * self.widest
        return math.gcd(self.depth if self.along_k else self.outer, longest)

    @property
    def has_ldmatrix(self) -> bool:
        """It can transpose only 16-bit elements, or pairs of bytes."""
        return self.along_k or self.dtype.itemsize <= 2

    def offset(self, stage: Dim, outer: Dim, k: Dim) -> Dim:
        line, along = (outer, k) if self.along_k else (k, outer)
        period = self.run // self.widest
        # ldmatrix reads a chunk of 8 lines, and the plain loads of tf32 two chunks of 4.
        key = line // (LINES // period) * (1 if self.has_ldmatrix else 2) % period
        chunk = self._exclusive_or(along // self.widest % period, key, period)
        start = stage * self.stage_size() + (along // self.run * self.lines + line) * self.run
        return start + chunk * self.widest + along % self.widest

    def address(self, offset: Dim) -> ir.Value:
        assert isinstance(self.memory, Pointer)
        return self.memory.address(offset)

    def fragments(
        self, stage: Dim, outer: Dim, k: int, thread: Dim, *, k_first: bool
    ) -> list[Scalar]:
        """The four matrices of 16 `outer` by two chunks of k. `thread` counts within the warp."""

        def corner(matrix: Dim) -> tuple[Dim, Dim]:
            across, deep = (matrix // 2, matrix % 2) if k_first else (matrix % 2, matrix // 2)
            return outer + across * LINES, k + deep * self.widest

        if not self.has_ldmatrix:
            corners = map(corner, range(4))
            offsets = (self.offset(stage, i + thread // 4, j + thread % 4) for i, j in corners)
            return [self.memory.read(offset, 1).bitcast(I32) for offset in offsets]
        (i, j), line = corner(thread // LINES), thread % LINES
        return self.matrices(stage, *((i + line, j) if self.along_k else (i, j + line)))

    def matrices(self, stage: Dim, outer: Dim, k: Dim) -> list[Scalar]:
        """Four of them. Each thread names one line of one."""
        loaded = nvvm.ldmatrix(
            llvm.StructType.get_literal([scalar.register_type(I32)] * 4),
            self.address(self.offset(stage, outer, k)),
            4,
            ir.Attribute.parse(f"#nvvm.mma_layout<{'row' if self.along_k else 'col'}>"),
            ir.Attribute.parse("#nvvm.ld_st_matrix_shape<m = 8, n = 8>"),
            ir.Attribute.parse("#nvvm.ld_st_matrix_elt_type<b16>"),
        )
        return members(loaded, I32, 4)

    def _exclusive_or(self, a: Dim, b: Dim, limit: int) -> Dim:
        loops, key = self.group.loops, ("xor", a, b)
        if b == 0:
            return a
        if key not in loops.known:
            loops.known[key] = loops.index(loops.number(a, I32) ^ loops.number(b, I32), limit)
        found: Dim = loops.known[key]
        return found


class AsynchronousTile(SwizzledTile):
    def store_async(self, stage: Dim, outer: Dim, k: Dim, vector: Scalar) -> bool:
        if vector.lanes != self.widest or not async_copies.is_copy(vector.value):
            return False
        async_copies.copy(self.address(self.offset(stage, outer, k)), vector.value)
        return True


def members(structure: ir.Value, dtype: DType, count: int) -> list[Scalar]:
    kind = scalar.register_type(dtype)
    return [Scalar(llvm.extractvalue(kind, structure, [n]), dtype) for n in range(count)]
