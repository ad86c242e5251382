"""The operands of a matrix product, and their way from global memory into shared tiles.

Both operands are indexed alike: by `outer`, the result's row or column, and by `k`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from hexir.dialect.dims import Dim
from hexir.dialect.graph import Value
from hexir.dialect.types import F32, DType
from hexir.hardware import PANEL
from hexir.kernel_lang import scalar
from hexir.kernel_lang.loops import Condition, Index, both
from hexir.kernel_lang.memory import held_dtype
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.vectors import common_factor, is_contiguous, step_along, unpack
from hexir.targets.gpu.workgroup import Workgroup

_SECTOR_BYTES = 32


@dataclass(frozen=True)
class MatrixOperand:
    """`index(batch, outer, k)` is an element of `tensor`."""

    tensor: Value
    index: Callable[[Dim, Dim, Dim], Index]
    outer: Dim
    k: Dim
    along_k: bool
    """Whether k is the axis that is contiguous in global memory."""
    widest: int
    """The most elements that one load gets from each of the inputs behind it."""
    in_panels: bool
    """Whether `outer` is contiguous for only `PANEL` elements, after which k goes on."""

    @staticmethod
    def probed(
        group: Workgroup,
        tensor: Value,
        index: Callable[[Dim, Dim, Dim], Index],
        shape: tuple[Dim, Dim, Dim],
        *,
        usually_along_k: bool,
    ) -> MatrixOperand:
        with group.elements.probe() as seen:
            variables = group.elements.variables(shape)
            group.elements.at(tensor, index(*variables))
        offset = group.main_access(seen.accesses)
        along_outer, along_k = (is_contiguous(offset, v, variables) for v in variables[1:])
        along_k = usually_along_k if along_outer == along_k else along_k
        widest = group.widest(tensor, *(source for source, _ in seen.accesses))
        in_panels = not along_k and step_along(offset, variables[2], variables) == PANEL
        return MatrixOperand(tensor, index, shape[1], shape[2], along_k, widest, in_panels)

    @property
    def contiguous_size(self) -> Dim:
        return self.k if self.along_k else self.outer


class SharedTile:
    """`stages` matrices in shared memory, with `outer` contiguous, for plain multiply-adds."""

    along_k = False
    half: DType | None = None
    """The 16-bit float whose bits it holds, if any."""

    def __init__(
        self, group: Workgroup, dtype: DType, outer: int, depth: int, stages: int, padding: int = 0
    ) -> None:
        self.group, self.dtype, self.outer, self.depth = group, dtype, outer, depth
        self.widest = group.target.widest(dtype)
        self.pitch = outer + padding
        self.memory = group.shared(dtype, stages * self.stage_size())

    @property
    def run(self) -> int:
        """How many elements of a line neighbouring threads should store."""
        return self.outer

    def stage_size(self) -> int:
        return self.depth * self.pitch

    def offset(self, stage: Dim, outer: Dim, k: Dim) -> Dim:
        return stage * self.stage_size() + k * self.pitch + outer

    def store(self, stage: Dim, outer: Dim, k: Dim, vector: Scalar, *, along_k: bool) -> None:
        if along_k == self.along_k:
            self.memory.write(self.offset(stage, outer, k), vector)
            return
        for lane, element in enumerate(unpack(vector)):
            place = (outer, k + lane) if along_k else (outer + lane, k)
            self.memory.write(self.offset(stage, *place), element)

    def store_async(self, stage: Dim, outer: Dim, k: Dim, vector: Scalar) -> bool:
        """Turns the load of `vector` into an asynchronous copy to the tile, if it can."""
        return False


class TileLoader:
    """Fills a tile from an operand. Whatever is past the end of k is 0."""

    def __init__(self, operand: MatrixOperand, tile: SharedTile) -> None:
        group = self.group = tile.group
        self.operand, self.tile = operand, tile
        along, across = (tile.depth, tile.outer) if operand.along_k else (tile.outer, tile.depth)
        widest = common_factor(along, min(operand.widest, tile.widest))
        width = self.width = common_factor(operand.contiguous_size, widest)
        neighbours = max((tile.run if operand.along_k == tile.along_k else along) // width, 1)
        if operand.along_k != tile.along_k:
            # Neighbouring threads read one sector of a line. With more, their transposing stores
            # would conflict in shared memory's banks.
            in_sector = max(_SECTOR_BYTES // tile.dtype.itemsize // width, 1)
            neighbours = common_factor(neighbours, in_sector)

        self.count = along // width * across
        self.places: list[tuple[Dim, Dim, Dim]] = []
        """The number, outer and k in the tile of each vector that this thread copies."""
        for first in range(0, self.count, group.threads):
            number = first + group.thread
            line, part = number // neighbours % across, number // (neighbours * across)
            start = (part * neighbours + number % neighbours) * width
            self.places.append((number, line, start) if operand.along_k else (number, start, line))

    def lines(self, start: Dim) -> list[Dim]:
        """Where this thread's vectors lie along `outer`, for a tile that starts there."""
        group, operand = self.group, self.operand
        width = 1 if operand.along_k else self.width
        outers = dict.fromkeys(outer for _, outer, _ in self.places)
        found = {
            x: group.clamp((start + x) // width, operand.outer // width) * width for x in outers
        }
        return [found[outer] for _, outer, _ in self.places]

    def load(self, batch: Dim, lines: list[Dim], k: Dim) -> list[Scalar]:
        """This thread's vectors of the tile that starts at `k`. Shared memory is not touched."""
        loops, end = self.group.loops, self.operand.k
        # If no tile is ragged, all threads can share one test.
        shared = loops.less(k, end) if end % self.tile.depth == 0 else None
        vectors = []
        with self.group.prefetching():
            for (number, _, depth), line in zip(self.places, lines, strict=True):
                inside = loops.less(k + depth, end) if shared is None else shared
                inside = both(loops.less(number, self.count), inside)
                vectors.append(self._load(inside, batch, line, k + depth))
        return vectors

    def store(self, vectors: list[Scalar], stage: Dim) -> Callable[[], None]:
        """Returns a function that finishes the copy. Work before its call hides the latency."""
        loops, tile = self.group.loops, self.tile
        loaded = []
        for (number, outer, depth), vector in zip(self.places, vectors, strict=True):
            is_whole = loops.less(number, self.count) is True
            is_whole &= self.operand.along_k == tile.along_k
            if not (is_whole and tile.store_async(stage, outer, depth, vector)):
                loaded.append((number, outer, depth, vector))

        def end() -> None:
            for number, outer, depth, vector in loaded:
                with loops.when(loops.less(number, self.count)):
                    tile.store(stage, outer, depth, vector, along_k=self.operand.along_k)

        return end

    def _load(self, inside: Condition, batch: Dim, outer: Dim, k: Dim) -> Scalar:
        loops, operand, dtype = self.group.loops, self.operand, self.tile.dtype
        with loops.scope():
            if operand.along_k:
                lanes = loops.vector(k, self.width, operand.k)
            else:
                k, lanes = loops.let(k, operand.k), loops.vector(outer, self.width, operand.outer)
            with lanes as position:
                place = (outer, position) if operand.along_k else (position, k)
                read = partial(self._element, operand.index(batch, *place))
                (vector,) = loops.choose(inside, [dtype], read, lambda: [scalar.constant(0, dtype)])
                return loops.spread(vector)

    def _element(self, index: Index) -> list[Scalar]:
        elements, tensor, dtype = self.group.elements, self.operand.tensor, self.tile.dtype
        if held_dtype(tensor.dtype) == dtype:
            return [elements.at(tensor, index)]
        if self.tile.half is not None:
            return [elements.arithmetic.narrow(elements.number(tensor, index, F32), self.tile.half)]
        return [elements.number(tensor, index, dtype)]
