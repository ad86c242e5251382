"""Multiplies two shared tiles into sums that are spread over a block's registers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, TypeAlias

from hexir.dialect.dims import Dim
from hexir.dialect.types import DType
from hexir.kernel import scalar
from hexir.kernel.scalar import Scalar
from hexir.targets.gpu.lanes import run_length, unpack
from hexir.targets.gpu.tiles import Tile
from hexir.targets.gpu.workgroup import Workgroup

WARP = 32

Sums: TypeAlias = list[list[Scalar]]
"""One for each of a thread's rows and each of its columns."""


class Multiplier:
    """By plain multiply-adds. A target's matrix unit overrides the layout and `accumulate`.

    The block's warps form a grid over the result, and a warp's threads a smaller one, with
    `sharing_a_row` neighbours side by side. A thread has every pair of its `rows` and `columns`.
    """

    sharing_a_row: ClassVar[int] = 8
    granule: ClassVar[int] = 8
    """What a warp's rows and columns, and a tile's depth, must be multiples of."""
    unrolled: ClassVar[int] = 16
    """How many steps along a tile's depth are written out."""
    stages: ClassVar[int] = 2
    """How many tiles of each operand are in shared memory at once."""

    def __init__(
        self, group: Workgroup, dtype: DType, shape: tuple[int, int], warps: tuple[int, int]
    ) -> None:
        """The sums are of `dtype`."""
        self.group, self.dtype = group, dtype
        self.warp_shape = shape[0] // warps[0], shape[1] // warps[1]
        self.lane = group.thread % WARP
        warp = group.split(group.thread // WARP, warps)
        self.top, self.left = warp[0] * self.warp_shape[0], warp[1] * self.warp_shape[1]
        down, across = WARP // self.sharing_a_row, self.sharing_a_row
        self.runs = self.run_lengths(self.warp_shape[0] // down, self.warp_shape[1] // across)
        self.rows = _interleaved(
            self.top, self.warp_shape[0], self.lane // across, down, self.runs[0]
        )
        self.columns = _interleaved(
            self.left, self.warp_shape[1], self.lane % across, across, self.runs[1]
        )

    @classmethod
    def tile_dtype(cls, dtype: DType) -> DType:
        """How an operand is held in shared memory, if the sums are of `dtype`."""
        return dtype

    @classmethod
    def plan(cls, shape: tuple[int, int], dtype: DType) -> tuple[tuple[int, int], int]:
        """The grid of warps and the depth of the tiles, for a block of a matrix product."""
        rows, columns = shape
        warps = max(rows // 32, 2), 2 if columns >= rows >= 64 else 1
        return warps, 16 if dtype.itemsize <= 4 else 8

    def run_lengths(self, rows: int, columns: int) -> tuple[int, int]:
        """How many of a thread's rows, and of its columns, are neighbours."""
        widest = self.group.target.widest(self.dtype)
        return run_length(rows, widest), run_length(columns, widest)

    def tile(self, outer: int, depth: int, stages: int, *, along_k: bool) -> Tile:
        """A tile for an operand that is contiguous in global memory as `along_k` says."""
        return Tile(self.group, self.dtype, outer, depth, stages)

    def operand(self, run: Scalar) -> Scalar:
        """Sums as a tile holds them."""
        return run

    def zeros(self) -> Sums:
        zero = scalar.constant(0, self.dtype)
        return [[zero for _ in self.columns] for _ in self.rows]

    def grouped(self, flat: Sequence[Scalar]) -> Sums:
        count = len(self.columns)
        return [list(flat[row * count : (row + 1) * count]) for row in range(len(self.rows))]

    def accumulate(self, lhs: Tile, rhs: Tile, stage: Dim, sums: Sums) -> Sums:
        def read(tile: Tile, outers: list[Dim], width: int, k: Dim) -> list[Scalar]:
            runs = (tile.memory.read(tile.offset(stage, x, k), width) for x in outers[::width])
            return [element for run in runs for element in unpack(run)]

        def steps(lap: Sequence[Dim], carried: list[Scalar]) -> list[Scalar]:
            for k in (lap[0] * unrolled + step for step in range(unrolled)):
                left = read(lhs, self.rows, self.runs[0], k)
                right = read(rhs, self.columns, self.runs[1], k)
                pairs = ((a, b) for a in left for b in right)
                carried = [scalar.fma(a, b, c) for (a, b), c in zip(pairs, carried, strict=True)]
            return carried

        unrolled = run_length(lhs.depth, self.unrolled)
        return self.grouped(self.group.loops.fold((lhs.depth // unrolled,), flat(sums), steps))

    def commit_copies(self) -> None:
        """Closes a batch of the copies that `Tile.store_when_loaded` started."""

    def wait_for_copies(self, pending: int) -> None:
        """Waits until no more than the `pending` newest batches are on their way."""


def flat(sums: Sums) -> list[Scalar]:
    return [element for row in sums for element in row]


def _interleaved(start: Dim, size: int, thread: Dim, threads: int, run: int) -> list[Dim]:
    """A thread's positions, if `threads` take turns at runs."""
    laps = range(0, size, threads * run)
    return [start + lap + thread * run + lane for lap in laps for lane in range(run)]
