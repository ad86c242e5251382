"""What follows the microkernel of a product: a tile of finished sums goes through the epilogue."""

from __future__ import annotations

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.hardware import CACHE_LINE
from hexir.kernel_lang import scalar
from hexir.kernel_lang.function import Contraction
from hexir.kernel_lang.memory import MemRef
from hexir.targets.cpu.frame import Frame, Span
from hexir.targets.cpu.microkernel import RegisterTile
from hexir.targets.cpu.packing import View


class Epilogue:
    def __init__(self, frame: Frame, product: Contraction, tile: RegisterTile) -> None:
        self.frame, self.loops, self.product, self.tile = frame, frame.loops, product, tile
        self.tensors = self._tensors()

    def prefetch(self, batch: Dim, m: Dim, n: Dim) -> None:
        """From each row's end backwards: the tile to the left has loaded the line that it starts in."""
        for view in self.tensors:
            line = CACHE_LINE // view.dtype.itemsize
            for r in range(self.tile.mr):
                for column in range(self.tile.nr - 1, -1, -line):
                    view.buffer.prefetch(view.offset(batch, m + r, n + column))

    def finish_row(self, batch: Dim, m: Dim, n: Dim, sums: MemRef, slot: Dim) -> None:
        """The row's NR sums, for the columns from `n` on, are at `slot`."""
        product, columns = self.product, self.tile.nr
        row = self.loops.let(m, product.m)

        def finish(column: Dim) -> None:
            total = sums.load(slot + column - n)
            self.frame.elements.finish(product.result_index(batch, row, column), total)

        count = (
            columns
            if product.n % columns == 0
            else self.loops.let(dims.minimum(columns, product.n - n))
        )
        self.frame.sweep(Span(n, count), product.n, self.tile.width, finish)

    def _tensors(self) -> list[View]:
        """The output, and whatever else the epilogue reads that is as large."""
        elements, product = self.frame.elements, self.product
        with elements.probe() as probe:
            variables = elements.variables((product.batch, product.m, product.n))
            elements.finish(product.result_index(*variables), scalar.constant(0, self.tile.dtype))
        known = set().union(*map(dims.symbols, (*variables, *self.frame.kernel.sizes)))
        views = (View.of(self.frame, value, variables, offset) for value, offset in probe.accesses)
        return [
            v for v in views if v.stride(1) != 0 != v.stride(2) and dims.symbols(v.formula) <= known
        ]
