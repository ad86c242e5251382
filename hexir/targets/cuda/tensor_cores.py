"""Matrix products on tensor cores: cp.async into swizzled tiles, ldmatrix, and mma.sync.

All of them deal in matrices of 8 lines by one chunk of 16 bytes, of which a thread holds one word.
"""

from __future__ import annotations

import math
from functools import partial
from typing import ClassVar

from mlir import ir
from mlir.dialects import llvm, nvvm

from hexir.dialect import types
from hexir.dialect.dims import Dim
from hexir.dialect.types import F32, I32, U16, DType
from hexir.kernel_lang import scalar
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.cuda import async_copies
from hexir.targets.cuda.memory import ACCESS_BYTES, Pointer
from hexir.targets.gpu.mma import Accumulators, Mma
from hexir.targets.gpu.tiles import SharedTile
from hexir.targets.gpu.workgroup import Workgroup

_LINES = 8


class _SwizzledTile(SharedTile):
    """Laid out like its operand. Each line's chunks are permuted, so that the same chunk of eight
    lines covers all banks."""

    def __init__(
        self, group: Workgroup, dtype: DType, outer: int, depth: int, stages: int, *, along_k: bool
    ) -> None:
        super().__init__(group, dtype, outer, depth, stages)
        self.along_k = along_k

    def stage_size(self) -> int:
        return self.outer * self.depth

    def offset(self, stage: Dim, outer: Dim, k: Dim) -> Dim:
        line, along, length = (outer, k, self.depth) if self.along_k else (k, outer, self.outer)
        chunk, period = along // self.widest, math.gcd(length // self.widest, _LINES)
        # ldmatrix reads a chunk of 8 lines, and the plain loads of tf32 two chunks of 4.
        key = (line // (_LINES // period) if self.has_ldmatrix else 2 * line) % period
        moved = chunk // period * period + self._exclusive_or(chunk % period, key, period)
        return stage * self.stage_size() + line * length + moved * self.widest + along % self.widest

    @property
    def has_ldmatrix(self) -> bool:
        """It can transpose only 16-bit elements."""
        return self.along_k or self.dtype.itemsize == 2

    def fragments(
        self, stage: Dim, outer: Dim, k: int, thread: Dim, *, k_first: bool
    ) -> list[Scalar]:
        """The four matrices of 16 `outer` by two chunks of k. `thread` counts within the warp."""

        def corner(matrix: Dim) -> tuple[Dim, Dim]:
            across, deep = (matrix // 2, matrix % 2) if k_first else (matrix % 2, matrix // 2)
            return outer + across * _LINES, k + deep * self.widest

        if not self.has_ldmatrix:
            corners = map(corner, range(4))
            offsets = (self.offset(stage, i + thread // 4, j + thread % 4) for i, j in corners)
            return [self.memory.read(offset, 1).bitcast(I32) for offset in offsets]
        # Each thread names one line of one of the matrices.
        (i, j), line = corner(thread // _LINES), thread % _LINES
        place = (i + line, j) if self.along_k else (i, j + line)
        loaded = nvvm.ldmatrix(
            llvm.StructType.get_literal([scalar.register_type(I32)] * 4),
            self._address(stage, *place),
            4,
            ir.Attribute.parse(f"#nvvm.mma_layout<{'row' if self.along_k else 'col'}>"),
            ir.Attribute.parse("#nvvm.ld_st_matrix_shape<m = 8, n = 8>"),
            ir.Attribute.parse("#nvvm.ld_st_matrix_elt_type<b16>"),
        )
        return _members(loaded, I32)

    def _address(self, stage: Dim, outer: Dim, k: Dim) -> ir.Value:
        assert isinstance(self.memory, Pointer)
        return self.memory.address(self.offset(stage, outer, k))

    def _exclusive_or(self, a: Dim, b: Dim, limit: int) -> Dim:
        loops, key = self.group.loops, ("xor", a, b)
        if b == 0:
            return a
        if key not in loops.known:
            loops.known[key] = loops.index(loops.number(a, I32) ^ loops.number(b, I32), limit)
        found: Dim = loops.known[key]
        return found


class _AsynchronousTile(_SwizzledTile):
    def store_async(self, stage: Dim, outer: Dim, k: Dim, vector: Scalar) -> bool:
        if vector.lanes != self.widest or not async_copies.is_copy(vector.value):
            return False
        async_copies.copy(self._address(stage, outer, k), vector.value)
        return True


def _members(structure: ir.Value, dtype: DType) -> list[Scalar]:
    kind = scalar.register_type(dtype)
    return [Scalar(llvm.extractvalue(kind, structure, [n]), dtype) for n in range(4)]


class _TensorCores(Mma):
    threads_per_row = 4
    multiple = 16
    stages = 3

    ptx_type: ClassVar[str]
    half: ClassVar[DType | None]
    held_as: ClassVar[DType] = U16
    tile_class: ClassVar[type[_SwizzledTile]] = _AsynchronousTile

    @classmethod
    def tile_dtype(cls, dtype: DType) -> DType:
        return cls.held_as

    @classmethod
    def warps_and_depth(cls, shape: tuple[int, int], dtype: DType) -> tuple[tuple[int, int], int]:
        line_bytes = 64 if math.prod(shape) > 64 * 64 else 128
        return (2, 2), line_bytes // cls.held_as.itemsize

    def vector_widths(self, rows: int, columns: int) -> tuple[int, int]:
        return 1, 2

    def tile(self, outer: int, depth: int, stages: int, *, along_k: bool) -> SharedTile:
        return self.tile_class(self.group, self.held_as, outer, depth, stages, along_k=along_k)

    def operand(self, vector: Scalar) -> Scalar:
        return (
            vector if self.half is None else self.group.target.arithmetic.narrow(vector, self.half)
        )

    def accumulate(
        self, lhs: SharedTile, rhs: SharedTile, stage: Dim, sums: Accumulators
    ) -> Accumulators:
        def fragments(tile: SharedTile, start: Dim, size: int, k: int) -> list[list[ir.Value]]:
            assert isinstance(tile, _SwizzledTile)
            # In the order of mma.sync's operands, whose registers must be neighbours.
            load = partial(
                tile.fragments, stage, k=k, thread=self.thread_in_warp, k_first=tile is rhs
            )
            found = (load(start + x) for x in range(0, size, 16))
            return [list(map(self.register, words)) for words in found]

        sums = [list(row) for row in sums]
        for k in range(0, lhs.depth, 2 * lhs.widest):
            left = fragments(lhs, self.top, self.warp_shape[0], k)
            pairs = fragments(rhs, self.left, self.warp_shape[1], k)
            right = [half for pair in pairs for half in (pair[:2], pair[2:])]
            for upper, lower, a in zip(sums[::2], sums[1::2], left, strict=True):
                for number, b in enumerate(right):
                    columns = slice(2 * number, 2 * number + 2)
                    result = self.multiply(a, b, upper[columns] + lower[columns])
                    upper[columns], lower[columns] = result[:2], result[2:]
        return sums

    def register(self, word: Scalar) -> ir.Value:
        """A fragment as mma.sync takes it."""
        return word.value

    def multiply(self, a: list[ir.Value], b: list[ir.Value], sums: list[Scalar]) -> list[Scalar]:
        depth = len(b) * ACCESS_BYTES // self.held_as.itemsize
        ptx_type = ir.Attribute.parse(f"#nvvm.mma_type<{self.ptx_type}>")
        result = nvvm.mma_sync(
            llvm.StructType.get_literal([scalar.register_type(F32)] * 4),
            ir.Attribute.parse(f"#nvvm.shape<m = 16, n = 8, k = {depth}>"),
            ir.Attribute.parse("#nvvm.mma_layout<row>"),
            ir.Attribute.parse("#nvvm.mma_layout<col>"),
            a,
            b,
            [element.value for element in sums],
            multiplicand_a_ptx_type=ptx_type,
            multiplicand_b_ptx_type=ptx_type,
        )
        return _members(result, F32)

    def commit_copies(self) -> None:
        nvvm.cp_async_commit_group()

    def wait_for_copies(self, pending: int) -> None:
        nvvm.cp_async_wait_group(pending)


class Bf16(_TensorCores):
    ptx_type = "bf16"
    half = types.BF16


class Tf32(_TensorCores):
    ptx_type = "tf32"
    half = None
    held_as = F32

    def register(self, word: Scalar) -> ir.Value:
        # The tensor cores would cut the low bits off, which biases every sum.
        return llvm.call_intrinsic(
            word.value.type, "llvm.nvvm.f2tf32.rna", [word.bitcast(F32).value], [], []
        )


class F16(_TensorCores):
    ptx_type = "f16"
    half = types.F16

    def register(self, word: Scalar) -> ir.Value:
        return llvm.bitcast(scalar.register_type(types.F16, 2), word.value)


class TuringF16(F16):
    """sm_75 has no cp.async, and its mma.sync is half as deep."""

    stages = 2
    tile_class = _SwizzledTile

    def multiply(self, a: list[ir.Value], b: list[ir.Value], sums: list[Scalar]) -> list[Scalar]:
        return super().multiply(a[2:], b[1:], super().multiply(a[:2], b[:1], sums))

    def commit_copies(self) -> None:
        pass

    def wait_for_copies(self, pending: int) -> None:
        pass
