"""How the microkernel gets its operands: in place, or from a copy made in the thread's scratch.

Making the copy is also where a transpose, a convolution's patches or a conversion is computed.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from hexir.dialect import dims, scalar
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.graph import Value
from hexir.dialect.loops import Index
from hexir.dialect.scalar import Scalar
from hexir.dialect.types import DType
from hexir.targets.common.memory import Buffer
from hexir.targets.cpu.frame import CACHE_LINE, Frame
from hexir.targets.cpu.microkernel import Tile

Matrix = Callable[[Dim, Dim], Scalar]


@dataclass(frozen=True)
class View:
    """An operand whose elements lie, just as they are needed, in one of the kernel's inputs."""

    buffer: Buffer
    size: Dim
    variables: Index
    formula: Dim

    @staticmethod
    def find(
        frame: Frame, shape: Shape, operand: Callable[..., tuple[Value, Index]], dtype: DType
    ) -> View | None:
        with frame.elements.probe() as probe:
            variables = frame.elements.variables(shape)
            value, index = operand(*variables)
            frame.elements.at(value, index)
        if (
            len(probe.accesses) != 1
            or probe.instructions
            or probe.comparisons
            or value.dtype != dtype
        ):
            return None
        ((source, offset),) = probe.accesses
        return View(frame.inputs[source], source.type.size, variables, offset)

    def offset(self, *index: Dim) -> Dim:
        pairs = zip(self.variables, index, strict=True)
        values = {name.name: item for variable, item in pairs for name in dims.symbols(variable)}
        return dims.substitute(self.formula, values)

    def stride(self, axis: int) -> Dim | None:
        variable = self.variables[axis]
        return dims.stride(self.formula, variable) if isinstance(variable, dims.Expr) else 0


class RowCopy:
    """Up to `rows` by `depth` of a left operand, row by row."""

    def __init__(self, frame: Frame, rows: int, depth: int, dtype: DType) -> None:
        self.frame = frame
        # An odd number of cache lines, so that the rows of a tile fall into different sets.
        line = CACHE_LINE // dtype.itemsize
        self.stride = (-(-depth // line) | 1) * line
        self.buffer = frame.scratch(rows * self.stride, dtype)

    def fill(self, source: Matrix, rows: Dim, start: Dim, depth: Dim, k: Dim, width: int) -> None:
        """Copies source(row, step) for the steps in [start, start + depth), which are below `k`."""
        with self.frame.loops.loop(rows) as row:

            def copy(step: Dim) -> None:
                self.buffer.store(row * self.stride + step - start, source(row, step))

            self.frame.sweep(depth, width, copy, start, k)

    def load(self, row: Dim, k: Dim) -> Scalar:
        return self.buffer.load(row * self.stride + k)


class PanelCopy:
    """Up to `depth` by `tiles` tiles of a right operand, in the order that the microkernel reads."""

    def __init__(self, frame: Frame, tile: Tile, depth: int, tiles: int) -> None:
        self.frame, self.tile = frame, tile
        self.stride = (depth | 1) * tile.columns
        self.buffer = frame.scratch(tiles * self.stride, tile.dtype)

    def fill(self, source: Matrix, depth: Dim, first_tile: Dim, tiles: Dim, n: Dim) -> None:
        """Copies source(k, column) for the tiles' columns that are below `n`; the rest are 0."""
        loops, tile = self.frame.loops, self.tile

        def read(k: Dim, start: Dim, count: Dim) -> list[Scalar]:
            with loops.vector(start, tile.width, n, count) as column:
                found = loops.spread(source(k, column))
                return [found if loops.mask is None else scalar.select(loops.mask, found, 0)]

        def copy(k: Dim, number: Dim, vector: Dim, count: Dim) -> None:
            start = (first_tile + number) * tile.columns + vector * tile.width
            self.buffer.store_vector(self._offset(number, k, vector), *read(k, start, count))

        with (
            loops.loop(depth) as k,
            loops.loop(tiles) as number,
            loops.loop(tile.vectors) as vector,
        ):
            if n % tile.columns == 0:
                copy(k, number, vector, tile.width)
                return
            left = n - (first_tile + number) * tile.columns - vector * tile.width
            with loops.when(loops.less(tile.width - 1, left)):
                copy(k, number, vector, tile.width)
            with loops.when(loops.less(left, tile.width)):
                zeros = scalar.constant(0, tile.dtype).broadcast(tile.width)
                self.buffer.store_vector(self._offset(number, k, vector), zeros)
                with loops.when(loops.less(0, left)):
                    copy(k, number, vector, left)

    def load(self, number: Dim, k: Dim, vector: int) -> Scalar:
        return self.buffer.load_vector(self._offset(number, k, vector), self.tile.width)

    def _offset(self, number: Dim, k: Dim, vector: Dim) -> Dim:
        return number * self.stride + k * self.tile.columns + vector * self.tile.width
