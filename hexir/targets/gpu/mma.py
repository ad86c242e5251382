"""Matrix multiply-accumulate (MMA): two shared tiles, into sums in a block's registers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, TypeAlias

from hexir.dialect.dims import Dim, Shape
from hexir.dialect.types import DType
from hexir.kernel_lang import scalar
from hexir.kernel_lang.loops import Index
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.tiles import SharedTile
from hexir.targets.gpu.vectors import common_factor, pack, unpack
from hexir.targets.gpu.workgroup import Workgroup

WARP = 32

Accumulators: TypeAlias = list[list[Scalar]]
"""One for each of a thread's rows and each of its columns."""


class Layout(NamedTuple):
    """Which operand a tile is for, and how that arrives from global memory."""

    is_left: bool
    along_k: bool
    in_panels: bool = False


class Mma:
    """By plain multiply-adds. Tensor cores override the layout and `accumulate`.

    The block's warps form a grid over the result, and a warp's threads a smaller one, with
    `threads_per_row` columns. A thread has a sum for every pair of its `rows` and `columns`.
    """

    threads_per_row: ClassVar[int] = 8
    multiple: ClassVar[int] = 8
    """What a warp's rows and columns, and a tile's depth, must be multiples of."""
    unrolled: ClassVar[int] = 16
    """How many steps along a tile's depth are unrolled."""
    stages: ClassVar[int] = 2
    """How many tiles of each operand are in shared memory at once."""
    takes_registers: ClassVar[bool] = False
    """Whether the left operand of `accumulate` may be the sums of another product."""
    tier: ClassVar[int] = 0
    """Which of a tile's speeds in `TILES` is this one's."""
    peak: ClassVar[int] = 128
    """A processor's multiply-adds in a cycle."""
    is_padded: ClassVar[bool] = True
    """A vector more in each line of a tile spreads an operand's transposing stores over all banks."""

    def __init__(
        self, group: Workgroup, dtype: DType, shape: tuple[int, int], warps: tuple[int, int]
    ) -> None:
        """The sums are of `dtype`."""
        self.group, self.dtype, self.shape = group, dtype, shape
        self.warp_shape = shape[0] // warps[0], shape[1] // warps[1]
        self.thread_in_warp = group.thread % WARP
        warp = group.split(group.thread // WARP, warps)
        self.top, self.left = warp[0] * self.warp_shape[0], warp[1] * self.warp_shape[1]
        down, across = WARP // self.threads_per_row, self.threads_per_row
        self.widths = self.vector_widths(self.warp_shape[0] // down, self.warp_shape[1] // across)
        self.rows = _interleaved(
            self.top, self.warp_shape[0], self.thread_in_warp // across, down, self.widths[0]
        )
        self.columns = _interleaved(
            self.left, self.warp_shape[1], self.thread_in_warp % across, across, self.widths[1]
        )

    @classmethod
    def tile_dtype(cls, dtype: DType) -> DType:
        """How an operand is held in shared memory, if the sums are of `dtype`."""
        return dtype

    @classmethod
    def warps_and_depth(cls, shape: tuple[int, int], dtype: DType) -> tuple[tuple[int, int], int]:
        """The grid of warps and the depth of the tiles, for a block of a matrix product."""
        rows, columns = shape
        warps = max(rows // 32, 2), 2 if columns >= rows >= 64 else 1
        return warps, 16 if dtype.itemsize <= 4 else 8

    def vector_widths(self, rows: int, columns: int) -> tuple[int, int]:
        """How many of a thread's rows, and of its columns, are consecutive."""
        widest = self.group.target.widest(self.dtype)
        return common_factor(rows, widest), common_factor(columns, widest)

    def tile(self, outer: int, depth: int, stages: int, layout: Layout) -> SharedTile:
        padding = self.is_padded * self.group.target.widest(self.dtype)
        return SharedTile(self.group, self.dtype, outer, depth, stages, padding)

    def zeros(self) -> Accumulators:
        zero = scalar.constant(0, self.dtype)
        return [[zero for _ in self.columns] for _ in self.rows]

    def grouped(self, flat: Sequence[Scalar]) -> Accumulators:
        count = len(self.columns)
        return [list(flat[row * count : (row + 1) * count]) for row in range(len(self.rows))]

    def accumulate(
        self, lhs: SharedTile | Accumulators, rhs: SharedTile, stage: Dim, sums: Accumulators
    ) -> Accumulators:
        assert isinstance(lhs, SharedTile)

        def read(tile: SharedTile, outers: list[Dim], width: int, k: Dim) -> list[Scalar]:
            vectors = (tile.memory.read(tile.offset(stage, x, k), width) for x in outers[::width])
            return [element for vector in vectors for element in unpack(vector)]

        def steps(outer: Sequence[Dim], carried: list[Scalar]) -> list[Scalar]:
            for k in (outer[0] * unrolled + step for step in range(unrolled)):
                left = read(lhs, self.rows, self.widths[0], k)
                right = read(rhs, self.columns, self.widths[1], k)
                pairs = ((a, b) for a in left for b in right)
                carried = [scalar.fma(a, b, c) for (a, b), c in zip(pairs, carried, strict=True)]
            return carried

        unrolled = common_factor(lhs.depth, self.unrolled)
        return self.grouped(self.group.loops.fold((lhs.depth // unrolled,), flat(sums), steps))

    def epilogue(
        self, sums: Accumulators, corner: Index, size: Shape, index: Callable[[Dim, Dim], Index]
    ) -> None:
        """Finishes and stores those of a thread's sums that lie inside a matrix of `size`."""
        group, width = self.group, common_factor(size[1], self.widths[1])
        for row, elements in zip(self.rows, sums, strict=True):
            with group.within(corner[0] + row, size[0]) as m:
                for first in range(0, len(elements), width):
                    vector = pack(elements[first : first + width])
                    with group.within(corner[1] + self.columns[first], size[1], width) as n:
                        group.elements.finish(index(m, n), vector)

    def commit_copies(self) -> None:
        """Closes a batch of the copies that `SharedTile.store_async` started."""

    def wait_for_copies(self, pending: int) -> None:
        """Waits until no more than the `pending` newest batches are on their way."""


MmaForTypes: TypeAlias = Callable[[DType, DType], type[Mma]]
"""A target's fastest MMA for operands of two tensor types."""


def flat(sums: Accumulators) -> list[Scalar]:
    return [element for row in sums for element in row]


def _interleaved(start: Dim, size: int, thread: Dim, threads: int, width: int) -> list[Dim]:
    """A thread's positions, if vectors of `width` are dealt to the `threads` in turn."""
    steps = range(0, size, threads * width)
    return [start + step + thread * width + lane for step in steps for lane in range(width)]
