"""Elementwise kernels whose inputs are contiguous along another axis than their result."""

from __future__ import annotations

from dataclasses import dataclass

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.types import BOOL, F32
from hexir.hardware import CACHE_LINE
from hexir.kernel_lang.loops import Index, delinearize
from hexir.targets.cpu.frame import Config, Frame, Variants
from hexir.targets.cpu.lanes import transposed
from hexir.targets.cpu.pointwise import ElementwiseConfig, elementwise_candidates, position_in

# The columns in a unit of work. Its rows are as many as fill one of the inputs' cache lines.
_COLUMNS = 256


@dataclass(frozen=True)
class TransposeConfig:
    """Squares are computed by vectors along `axis`, turned in registers, and stored by rows.

    The last square of either side overlaps the one before, so both sides need a square's length.
    """

    axis: int
    row_start: int
    """The axes from this one on are walked as one long row."""
    side: int

    def emit(self, frame: Frame) -> None:
        loops, elements, root, side = frame.loops, frame.elements, frame.kernel.root, self.side
        outer, inner = list(root.shape[: self.row_start]), root.shape[self.row_start :]
        height, length = outer[self.axis], dims.product(inner)
        squares = max(CACHE_LINE // F32.itemsize // side, 1)
        outer[self.axis] = dims.ceildiv(height, squares * side)
        shape = (*outer, dims.ceildiv(length, _COLUMNS))

        def start(wanted: Dim, size: Dim) -> Dim:
            return loops.let(
                wanted if size % (squares * side) == 0 else dims.minimum(wanted, size - side)
            )

        with frame.parallel(dims.product(shape), 4 * root.type.size) as unit:
            *place, number = position_in(frame, unit, shape)
            span = frame.piece(length, _COLUMNS, number, side)

            def index(row: Dim, column: Dim) -> Index:
                before, after = place[: self.axis], place[self.axis + 1 :]
                return (*before, row, *after, *delinearize(column, inner))

            with loops.nest((dims.ceildiv(span.length, side), squares)) as (across, down):
                top = start((place[self.axis] * squares + down) * side, height)
                left = start(span.start + across * side, length)
                columns = [loops.let(left + n, length) for n in range(side)]
                with loops.vector(top, side, height) as row:
                    words = [loops.spread(elements.at(root, index(row, x))) for x in columns]
                for n, word in enumerate(transposed(words)):
                    row = loops.let(top + n, height)
                    with loops.vector(left, side, length) as column:
                        elements.finish(index(row, column), word)


def candidates(frame: Frame) -> list[Config]:
    usual, root, side = elementwise_candidates(frame), frame.kernel.root, frame.lanes(F32)
    row_start = usual[0].vector_axes.start
    if (axis := _contiguous_axis(frame, usual[0])) is None:
        return [*usual]
    turned = TransposeConfig(axis, row_start, side)
    shortest = dims.minimum(root.shape[axis], dims.product(root.shape[row_start:]))
    if dims.at_most(shortest, side - 1):
        return [*usual]
    return [Variants(shortest, side - 1, usual[0], turned), *usual]


def _contiguous_axis(frame: Frame, usual: ElementwiseConfig) -> int | None:
    """An axis before the rows along which each input is contiguous or constant, if the rows are not."""
    elements, root = frame.elements, frame.kernel.root
    with elements.probe() as probe:
        index = elements.variables(root.shape)
        elements.at(root, index)

    def strides(variable: Dim) -> set[Dim | None]:
        if not isinstance(variable, dims.Expr):
            return set()
        return {dims.stride(offset, variable) for _, offset in probe.accesses} - {0}

    # Each square holds the element's code once for each column.
    is_plain = root.dtype != BOOL and probe.instructions < 16 and not probe.comparisons
    if (
        not is_plain
        or usual.vector_axes.stop < root.rank
        or strides(index[-1] if index else 0) <= {1}
    ):
        return None
    return next((a for a in range(usual.vector_axes.start) if strides(index[a]) == {1}), None)
