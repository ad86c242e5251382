"""Hopper's wgmma: four warps multiply tiles straight from shared memory, while they run on."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import llvm

from hexir.dialect import types
from hexir.dialect.dims import Dim
from hexir.dialect.types import F32, I32, U32, U64, DType
from hexir.kernel_lang import scalar
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.cuda.tensor_cores import TensorCores
from hexir.targets.cuda.tiles import LINES, SwizzledTile, members
from hexir.targets.gpu.mma import WARP, Accumulators, flat
from hexir.targets.gpu.tiles import SharedTile
from hexir.targets.gpu.workgroup import Workgroup

_ROWS, _DEPTH = 64, 16
# By the bytes in a tile's line.
_SWIZZLE_MODES = {128: 1, 64: 2, 32: 3}


class _Warpgroups(TensorCores):
    """Here a "warp" is a warpgroup. Of each 64 rows, each of its real warps has 16."""

    warp_size = 4 * WARP
    multiple = _ROWS
    stages = 4
    in_flight = 1
    tier = 2
    peak = 2048

    def __init__(
        self, group: Workgroup, dtype: DType, shape: tuple[int, int], warps: tuple[int, int]
    ) -> None:
        super().__init__(group, dtype, shape, warps)
        first = self.top + self.thread_in_warp // WARP * 16 + self.thread_in_warp % WARP // 4
        self.rows = [first + x + y for x in range(0, self.warp_shape[0], _ROWS) for y in (0, 8)]

    @classmethod
    def warps_and_depth(cls, shape: tuple[int, int], dtype: DType) -> tuple[tuple[int, int], int]:
        return (min(shape[0] // _ROWS, 2), 1), 64

    def accumulate(
        self, lhs: SharedTile | Accumulators, rhs: SharedTile, stage: Dim, sums: Accumulators
    ) -> Accumulators:
        assert isinstance(lhs, SwizzledTile) and isinstance(rhs, SwizzledTile)
        count, kind = len(self.columns), ".".join(self.ptx_types)
        registers = ", ".join(f"${n}" for n in range(2 * count))
        text = (
            f"wgmma.mma_async.sync.aligned.m{_ROWS}n{self.warp_shape[1]}k{_DEPTH}.f32.{kind} "
            f"{{{registers}}}, ${4 * count}, ${4 * count + 1}, 1, 1, 1, "
            f"{int(not lhs.along_k)}, {int(not rhs.along_k)};"
        )
        # In the instruction's order: two columns of one row, then of the row 8 below.
        held = [
            [x for j in range(0, count, 2) for x in upper[j : j + 2] + lower[j : j + 2]]
            for upper, lower in zip(sums[::2], sums[1::2], strict=True)
        ]
        left, right = _descriptor(lhs, stage, self.top), _descriptor(rhs, stage, self.left)
        _assembly("wgmma.fence.sync.aligned;")
        for k in range(0, rhs.depth, _DEPTH):
            for n in range(len(held)):
                operands = _moved(left, lhs, n * _ROWS, k), _moved(right, rhs, 0, k)
                held[n] = _assembly(text, held[n], *operands)
        _assembly("wgmma.commit_group.sync.aligned;")
        _assembly(f"wgmma.wait_group.sync.aligned {self.in_flight};")
        return [
            [x for j in range(i, 2 * count, 4) for x in both[j : j + 2]]
            for both in held
            for i in (0, 2)
        ]

    def settled(self, sums: Accumulators) -> Accumulators:
        return self.grouped(_assembly("wgmma.wait_group.sync.aligned 0;", flat(sums)))

    def wait_for_copies(self, pending: int) -> None:
        super().wait_for_copies(pending)
        # wgmma reads shared memory by another path, which a barrier alone does not order.
        _assembly("fence.proxy.async.shared::cta;")


class F16(_Warpgroups):
    ptx_types = "f16", "f16"
    half = types.F16


class Bf16(_Warpgroups):
    ptx_types = "bf16", "bf16"
    half = types.BF16


def _distance(tile: SwizzledTile, outer: Dim, k: int) -> Dim:
    """From a stage's start, in chunks, before the swizzle."""
    line, along = (outer, k) if tile.along_k else (k, outer)
    return ((along // tile.run * tile.lines + line) * tile.run + along % tile.run) // tile.widest


def _moved(descriptor: Scalar, tile: SwizzledTile, outer: int, k: int) -> Scalar:
    distance = _distance(tile, outer, k)
    assert isinstance(distance, int)
    return descriptor + distance


def _descriptor(tile: SwizzledTile, stage: Dim, outer: Dim) -> Scalar:
    """An address, the steps to the next slab and to the next eight lines, and the swizzle."""
    start = tile.address(stage * tile.stage_size() + _distance(tile, outer, 0) * tile.widest)
    address = Scalar(llvm.ptrtoint(scalar.register_type(I32), start), U32)
    chunks, mode = tile.run // tile.widest, _SWIZZLE_MODES[tile.run * tile.dtype.itemsize]
    steps = (1 if tile.along_k else tile.lines * chunks) << 16 | LINES * chunks << 32
    return (address >> 4 & 0x3FFF).convert(U64) | (steps | mode << 62)


def _assembly(text: str, sums: list[Scalar] | None = None, *descriptors: Scalar) -> list[Scalar]:
    """PTX that changes `sums` in place."""
    sums = sums or []
    kind: ir.Type | None = (
        llvm.StructType.get_literal([x.value.type for x in sums]) if sums else None
    )
    constraints = ["=f"] * len(sums) + [*map(str, range(len(sums)))] + ["l"] * len(descriptors)
    operands = [x.value for x in (*sums, *descriptors)]
    result = llvm.inline_asm(
        kind, operands, text, ",".join([*constraints, "~{memory}"]), has_side_effects=True
    )
    return members(result, F32, len(sums))
