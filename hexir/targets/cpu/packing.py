"""How the microkernel gets its operands: in place, or packed into the thread's scratch.

Packing is also where a transpose, a convolution's patches or a conversion is computed.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from hexir.dialect import dims
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.graph import Value
from hexir.dialect.types import DType
from hexir.hardware import CACHE_LINE
from hexir.kernel_lang import scalar
from hexir.kernel_lang.loops import Index
from hexir.kernel_lang.memory import MemRef
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.cpu.frame import Frame, Span
from hexir.targets.cpu.lanes import split_lanes, transposed
from hexir.targets.cpu.microkernel import UNROLL, RegisterTile

# Blocks of k start on a multiple of this, so that copies go by whole vectors.
K_ALIGNMENT = 16

Matrix = Callable[[Dim, Dim], Scalar]


@dataclass(frozen=True)
class View:
    """Elements that lie in one of the kernel's buffers, at `formula` of the `variables`."""

    buffer: MemRef
    dtype: DType
    size: Dim
    variables: Index
    formula: Dim

    @staticmethod
    def of(frame: Frame, tensor: Value, variables: Index, formula: Dim) -> View:
        return View(frame.buffers[tensor], tensor.dtype, tensor.type.size, variables, formula)

    @staticmethod
    def find(
        frame: Frame, shape: Shape, operand: Callable[..., tuple[Value, Index]]
    ) -> View | None:
        """The operand, unless computing an element takes more than a load."""
        with frame.elements.probe() as probe:
            variables = frame.elements.variables(shape)
            frame.elements.at(*operand(*variables))
        if len(probe.accesses) != 1 or probe.instructions or probe.comparisons:
            return None
        ((source, offset),) = probe.accesses
        return View.of(frame, source, variables, offset)

    def offset(self, *index: Dim) -> Dim:
        pairs = zip(self.variables, index, strict=True)
        values = {name.name: item for variable, item in pairs for name in dims.symbols(variable)}
        return dims.substitute(self.formula, values)

    def stride(self, axis: int) -> Dim | None:
        variable = self.variables[axis]
        return dims.stride(self.formula, variable) if isinstance(variable, dims.Expr) else 0


class PackedRows:
    """Up to `rows` by `depth` of a matrix, row by row."""

    def __init__(self, frame: Frame, rows: int, depth: int, dtype: DType) -> None:
        self.frame = frame
        # An odd number of cache lines, so that the rows of a tile fall into different sets.
        line = CACHE_LINE // dtype.itemsize
        self.stride = (-(-depth // line) | 1) * line
        self.buffer = frame.scratch(rows * self.stride, dtype)

    def fill(self, source: Matrix, rows: Dim, steps: Span, limit: Dim, width: int) -> None:
        """Copies source(row, step) for the given steps, which are below `limit`."""
        with self.frame.loops.loop(rows) as row:

            def copy(step: Dim) -> None:
                self.buffer.store(row * self.stride + step - steps.start, source(row, step))

            self.frame.sweep(steps, limit, width, copy)

    def load(self, row: Dim, step: Dim) -> Scalar:
        return self.buffer.load(row * self.stride + step)


class PackedA:
    """An MC by KC block of A, as `tiles` micro-panels of MR rows.

    The rows are interleaved in groups of `UNROLL` along k, so that the microkernel reads one
    contiguous stream.
    """

    def __init__(self, frame: Frame, tile: RegisterTile, tiles: int, depth: int) -> None:
        self.frame, self.mr = frame, tile.mr
        # Rounded up, since the last vector of a row is stored whole.
        self.stride = tile.mr * -(-depth // K_ALIGNMENT) * K_ALIGNMENT
        self.buffer = frame.scratch(tiles * self.stride, tile.dtype)

    def fill(
        self,
        source: Matrix,
        number: Dim,
        rows: Dim,
        steps: Span,
        limit: Dim,
        width: int,
        start_row: Callable[[Dim], None] = lambda _: None,
    ) -> None:
        """Copies source(row, step) into one tile, for the given steps, which are below `limit`."""
        loops = self.frame.loops
        with loops.loop(rows) as row:
            start_row(row)

            def copy(step: Dim) -> None:
                first, words = loops.first(step) - steps.start, loops.spread(source(row, step))
                for n, group in enumerate(split_lanes(words, UNROLL)):
                    self.buffer.store_vector(self._offset(number, row, first + n * UNROLL), group)

            self.frame.sweep(steps, limit, width, copy)

    def load(self, number: Dim, row: Dim, step: Dim) -> Scalar:
        return self.buffer.load(self._offset(number, row, step))

    def _offset(self, number: Dim, row: Dim, step: Dim) -> Dim:
        return number * self.stride + (step // UNROLL * self.mr + row) * UNROLL + step % UNROLL


class PackedB:
    """A KC by NC block of B, as `tiles` micro-panels of NR columns."""

    def __init__(
        self, frame: Frame, tile: RegisterTile, depth: int, tiles: int, *, by_panels: bool
    ) -> None:
        """`by_panels` goes down the source's columns, and otherwise it goes along the rows."""
        self.loops, self.tile, self.by_panels = frame.loops, tile, by_panels
        self.lanes = min(frame.lanes(tile.dtype), tile.width)
        self.stride = (depth | 1) * tile.nr
        self.buffer = frame.scratch(tiles * self.stride, tile.dtype)

    def fill(self, source: Matrix, depth: Dim, tiles: Span, n: Dim) -> None:
        """Copies source(step, column) for the tiles' columns that are below `n`; the rest are 0."""
        loops, tile = self.loops, self.tile
        shape = (
            (tiles.length, tile.vectors, depth)
            if self.by_panels
            else (depth, tiles.length, tile.vectors)
        )
        with loops.nest(shape) as index:
            number, vector, step = index if self.by_panels else (*index[1:], index[0])
            start = (tiles.start + number) * tile.nr + vector * tile.width
            place, left = self._offset(number, step, vector), n - start

            def copy(count: Dim) -> None:
                with loops.vector(start, tile.width, n, count) as column:
                    words = loops.spread(source(step, column))
                    words = words if loops.mask is None else loops.mask.select(words, 0)
                    self.buffer.store_vector(place, words)

            if n % tile.nr == 0:
                copy(tile.width)
                return
            with loops.when(loops.less(tile.width - 1, left)):
                copy(tile.width)
            with loops.when(loops.less(left, tile.width)):
                self.buffer.store_vector(
                    place, scalar.constant(0, tile.dtype).broadcast(tile.width)
                )
                with loops.when(loops.less(0, left)):
                    copy(left)

    def fill_transposed(self, source: Matrix, depth: int, tiles: Span, n: Dim) -> None:
        """`fill`, for a source whose columns are contiguous. Those past `n` repeat the last."""
        loops, tile, side = self.loops, self.tile, self.lanes
        with loops.nest((tiles.length, tile.nr // side)) as (number, square):
            first = (tiles.start + number) * tile.nr + square * side
            columns = [loops.let(dims.minimum(first + i, n - 1), n) for i in range(side)]

            def copy(start: Dim, count: int) -> None:
                with loops.vector(start, side, depth, count) as step:
                    words = [loops.spread(source(step, column)) for column in columns]
                for i, row in enumerate(transposed(words)[:count]):
                    self.buffer.store_vector(
                        self._offset(number, start + i, 0) + square * side, row
                    )

            if depth >= side:
                with loops.loop(depth // side) as whole:
                    copy(whole * side, side)
            if depth % side:
                copy(depth - depth % side, depth % side)

    def load(self, number: Dim, step: Dim, vector: int) -> Scalar:
        return self.buffer.load_vector(self._offset(number, step, vector), self.tile.width)

    def _offset(self, number: Dim, step: Dim, vector: Dim) -> Dim:
        return number * self.stride + step * self.tile.nr + vector * self.tile.width
