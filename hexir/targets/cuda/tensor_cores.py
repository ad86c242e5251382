"""Matrix products of floats on tensor cores, by mma.sync."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import ClassVar

from mlir import ir
from mlir.dialects import llvm, nvvm

from hexir.dialect import types
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.types import F32, I32, U16, DType
from hexir.kernel_lang import scalar
from hexir.kernel_lang.loops import Index
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.cuda.arithmetic import intrinsic
from hexir.targets.cuda.epilogue import store_through_shared
from hexir.targets.cuda.memory import ACCESS_BYTES
from hexir.targets.cuda.tiles import AsynchronousTile, SwizzledTile, members
from hexir.targets.gpu.mma import Accumulators, Layout, Mma
from hexir.targets.gpu.tiles import SharedTile
from hexir.targets.gpu.vectors import pack


class TensorCores(Mma):
    threads_per_row = 4
    multiple = 16
    stages = 3
    is_padded = False
    tier = 1
    peak = 1024

    ptx_types: ClassVar[tuple[str, str]]
    half: ClassVar[DType | None] = None
    held_as: ClassVar[DType] = U16
    tile_class: ClassVar[type[SwizzledTile]] = AsynchronousTile

    @classmethod
    def tile_dtype(cls, dtype: DType) -> DType:
        return cls.held_as

    @classmethod
    def warps_and_depth(cls, shape: tuple[int, int], dtype: DType) -> tuple[tuple[int, int], int]:
        line_bytes = 64 if math.prod(shape) > 64 * 64 else 128
        return (2, 2), line_bytes // cls.held_as.itemsize

    def vector_widths(self, rows: int, columns: int) -> tuple[int, int]:
        return 1, 2

    def tile(self, outer: int, depth: int, stages: int, layout: Layout) -> SharedTile:
        tile = self.tile_class(self.group, self.held_as, (outer, depth, stages), layout)
        tile.half = self.half
        return tile

    def accumulate(
        self, lhs: SharedTile | Accumulators, rhs: SharedTile, stage: Dim, sums: Accumulators
    ) -> Accumulators:
        assert isinstance(rhs, SwizzledTile)
        sums = [list(row) for row in sums]
        for k in range(0, rhs.depth, 2 * rhs.widest):
            left = [self._left(lhs, stage, row, k) for row in range(0, self.warp_shape[0], 16)]
            right = [self.right(rhs, stage, x, k) for x in range(0, self.warp_shape[1], 16)]
            left, right = ([list(map(self.register, x)) for x in side] for side in (left, right))
            for upper, lower, a in zip(sums[::2], sums[1::2], left, strict=True):
                for number, b in enumerate(half for x in right for half in (x[:2], x[2:])):
                    columns = self.columns_of(number)
                    result = self.multiply(a, b, upper[columns] + lower[columns])
                    upper[columns], lower[columns] = result[:2], result[2:]
        return sums

    def _left(self, lhs: SharedTile | Accumulators, stage: Dim, row: int, k: int) -> list[Scalar]:
        """In the order of mma.sync's operands, whose registers must be neighbours."""
        if isinstance(lhs, SwizzledTile):
            return lhs.fragments(stage, self.top + row, k, self.thread_in_warp, k_first=False)
        assert isinstance(lhs, list) and self.half is not None
        # A thread's sums lie just where its share of a left operand does.
        pairs = (lhs[row // 8 + i][k // 4 + j :][:2] for j in (0, 2) for i in (0, 1))
        halves = (self.group.elements.arithmetic.narrow(pack(x), self.half) for x in pairs)
        return [Scalar(llvm.bitcast(scalar.register_type(I32), x.value), I32) for x in halves]

    def right(self, rhs: SwizzledTile, stage: Dim, column: int, k: int) -> list[Scalar]:
        """Two words for each of two products, which cover 16 columns."""
        return rhs.fragments(stage, self.left + column, k, self.thread_in_warp, k_first=True)

    def columns_of(self, product: int) -> slice:
        """Which of a row's sums one mma.sync adds to."""
        return slice(2 * product, 2 * product + 2)

    def register(self, word: Scalar) -> Scalar:
        """A fragment as mma.sync takes it."""
        return word

    def multiply(self, a: list[Scalar], b: list[Scalar], sums: list[Scalar]) -> list[Scalar]:
        rows, depth = 4 * len(sums), len(b) * ACCESS_BYTES // self.held_as.itemsize
        left, right = (ir.Attribute.parse(f"#nvvm.mma_type<{x}>") for x in self.ptx_types)
        wraps = ir.Attribute.parse("#nvvm.mma_int_overflow<wrapped>")
        result = nvvm.mma_sync(
            llvm.StructType.get_literal([x.value.type for x in sums]),
            ir.Attribute.parse(f"#nvvm.shape<m = {rows}, n = 8, k = {depth}>"),
            ir.Attribute.parse("#nvvm.mma_layout<row>"),
            ir.Attribute.parse("#nvvm.mma_layout<col>"),
            *([x.value for x in operand] for operand in (a, b, sums)),
            int_overflow_behavior=wraps if self.dtype == I32 else None,
            multiplicand_a_ptx_type=left,
            multiplicand_b_ptx_type=right,
        )
        return members(result, self.dtype, len(sums))

    def epilogue(
        self, sums: Accumulators, corner: Index, size: Shape, index: Callable[[Dim, Dim], Index]
    ) -> None:
        store_through_shared(self, sums, corner, size, index)

    def commit_copies(self) -> None:
        nvvm.cp_async_commit_group()

    def wait_for_copies(self, pending: int) -> None:
        nvvm.cp_async_wait_group(pending)


class Turing(TensorCores):
    """sm_75 has no cp.async."""

    stages = 2
    tile_class = SwizzledTile

    def commit_copies(self) -> None:
        pass

    def wait_for_copies(self, pending: int) -> None:
        pass


class Bf16(TensorCores):
    ptx_types = "bf16", "bf16"
    half = types.BF16
    takes_registers = True


class Tf32(TensorCores):
    ptx_types = "tf32", "tf32"
    held_as = F32
    peak = 512

    def register(self, word: Scalar) -> Scalar:
        # The tensor cores would cut the low bits off, which biases every sum.
        return intrinsic("llvm.nvvm.f2tf32.rna", I32, word.bitcast(F32))


class F16(TensorCores):
    ptx_types = "f16", "f16"
    half = types.F16
    takes_registers = True

    def register(self, word: Scalar) -> Scalar:
        return Scalar(llvm.bitcast(scalar.register_type(types.F16, 2), word.value), types.F16)


class TuringF16(Turing, F16):
    def multiply(self, a: list[Scalar], b: list[Scalar], sums: list[Scalar]) -> list[Scalar]:
        """Its mma.sync is half as deep."""
        return super().multiply(a[2:], b[1:], super().multiply(a[:2], b[:1], sums))
