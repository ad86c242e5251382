"""Schedules for kernels without a matrix product: elementwise, by rows, reducing, sequential."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from hexir.dialect import dims
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.types import F32
from hexir.kernel_lang.contract import Role
from hexir.kernel_lang.elements import Probe
from hexir.kernel_lang.function import Structured
from hexir.kernel_lang.loops import Index, delinearize
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.cpu.frame import Frame, Span
from hexir.targets.cpu.lanes import across_lanes

# A long row is cut into pieces of this many elements, for threads to share.
_PIECE = 2048
# Rows up to this long, such as colour channels, are unrolled.
_SHORT_ROW = 4
# Enough registers of independent sums to hide an addition's latency.
_ACCUMULATORS = 4


@dataclass(frozen=True)
class ElementwiseConfig:
    """Vectors over neighbouring results. A reduction in the kernel is a loop within each lane."""

    vector_axes: range
    """These are walked as one long row. The axes after them are unrolled."""
    width: int
    piece: int
    """The elements of a row that make one unit of work."""
    cost: Dim
    """Instructions for each element, which decide how many threads are worth waking."""
    rows: int = 1
    """Neighbours along the axis before the row that make one unit of work."""

    def emit(self, frame: Frame) -> None:
        elements, root, axes = frame.elements, frame.kernel.root, self.vector_axes
        outer, inner = root.shape[: axes.start], root.shape[axes.start : axes.stop]
        unrolled = list(np.ndindex(root.type.with_shape(root.shape[axes.stop :]).static_shape))
        length = dims.product(inner)
        pieces = dims.ceildiv(length, self.piece)

        units = (*outer[:-1], *(dims.ceildiv(size, self.rows) for size in outer[-1:]), pieces)

        with frame.parallel(dims.product(units), root.type.size * self.cost) as unit:
            *row, number = position_in(frame, unit, units)

            def compute(position: Dim) -> None:
                for rest in unrolled:
                    index = (*row, *delinearize(position, inner), *rest)
                    elements.finish(index, elements.at(root, index))

            span = frame.piece(length, self.piece, number, self.width)
            if self.rows == 1:
                frame.sweep(span, length, self.width, compute)
                return
            run = frame.piece(outer[-1], self.rows, row[-1], 1)
            with frame.loops.loop(run.stop, start=run.start, limit=outer[-1]) as row[-1]:
                frame.sweep(span, length, self.width, compute)


def elementwise_candidates(frame: Frame) -> list[ElementwiseConfig]:
    elements, root = frame.elements, frame.kernel.root
    with elements.probe() as probe:
        sample = elements.variables(root.shape)
        elements.finish(sample, elements.at(root, sample))
    axes = range(_first_contiguous_axis(probe, sample, root.shape), root.rank)
    if axes.start and dims.product(root.shape[axes.start :]) in range(_SHORT_ROW + 1):
        axes = range(_first_contiguous_axis(probe, sample[: axes.start], root.shape), axes.start)
    reducing = frame.kernel.structured.get(root)
    steps = dims.product(reducing.reduced) if reducing else 1
    cost = steps * (probe.instructions + len(probe.accesses))
    length = dims.product(root.shape[axes.start : axes.stop])
    if frame.kernel.role == Role.REDUCTION:
        # Wide strips, to use more of each page that the reduction passes through.
        return [ElementwiseConfig(axes, width, width, cost) for width in _widths(frame, length, 8)]
    is_wide = frame.kernel.role == Role.WINDOW and length % (_ACCUMULATORS * frame.lanes(F32)) == 0
    rows = _rows_per_unit(root.shape[: axes.start], length)
    widths = _widths(frame, length, _ACCUMULATORS if is_wide else 2)
    return [ElementwiseConfig(axes, width, _PIECE, cost, rows) for width in widths]


def _rows_per_unit(outer: Shape, length: Dim) -> int:
    """Finding a unit's place divides by the sizes, which is slow if they are dynamic."""
    if not isinstance(length, int) or not outer or isinstance(outer[-1], int):
        return 1
    return max(_PIECE // max(length, 1), 1)


@dataclass(frozen=True)
class RowsConfig:
    """Softmax and the norms: a row's statistics and then its elements, while it is in the cache."""

    reduction_width: int
    width: int

    def emit(self, frame: Frame) -> None:
        elements, root = frame.elements, frame.kernel.root
        *outer, length = root.shape
        with frame.parallel(dims.product(outer), 16 * root.type.size) as unit:
            row = position_in(frame, unit, tuple(outer))
            pin_statistics(frame, row, self.reduction_width)

            def compute(column: Dim) -> None:
                elements.finish((*row, column), elements.at(root, (*row, column)))

            frame.sweep(Span(0, length), length, self.width, compute)


def pin_statistics(frame: Frame, row: Index, width: int) -> None:
    """Computes a row's statistics, which all its elements then use until the scope ends."""
    elements = frame.elements
    for op in frame.kernel.statistics:
        found = _reduce(frame, op, row, width) if op.combine else elements.at(op.result, row)
        elements.pin(op.result, found)


def rows_candidates(frame: Frame) -> list[RowsConfig]:
    length = frame.kernel.root.shape[-1]
    pairs = itertools.product(_widths(frame, length, _ACCUMULATORS), _widths(frame, length))
    return [RowsConfig(*pair) for pair in pairs]


@dataclass(frozen=True)
class ReductionConfig:
    """Vectors over the terms of one result."""

    width: int

    def emit(self, frame: Frame) -> None:
        op = frame.kernel.structured[frame.kernel.root]
        with frame.parallel(op.result.type.size, 2 * op.inputs[0].type.size) as unit:
            index = position_in(frame, unit, op.result.shape)
            frame.elements.finish(index, _reduce(frame, op, index, self.width))


def reduction_candidates(frame: Frame) -> list[ReductionConfig | ElementwiseConfig]:
    """The likeliest winner has its vectors along whatever is contiguous."""
    op = frame.kernel.structured[frame.kernel.root]
    if not op.reduced:
        return [*elementwise_candidates(frame)]
    is_contiguous = op.result.type.size == 1 or _reduces_last_axis(frame, op)
    over_terms = map(ReductionConfig, _widths(frame, op.reduced[-1], _ACCUMULATORS))
    over_results = elementwise_candidates(frame)
    return [*over_terms, *over_results] if is_contiguous else [*over_results, *over_terms]


@dataclass(frozen=True)
class SequentialConfig:
    """Scans, sorts, scatters and Winograd's transforms, `width` independent iterations at once."""

    width: int

    def emit(self, frame: Frame) -> None:
        count = frame.elements.iterations()
        work = 8 * (count if frame.kernel.writes_in_place else frame.kernel.output.type.size)
        with frame.parallel(dims.ceildiv(count, self.width), work) as unit:
            span = frame.piece(count, self.width, unit, self.width)
            frame.sweep(span, count, self.width, frame.elements.iterate)


def sequential_candidates(frame: Frame) -> list[SequentialConfig]:
    in_step = frame.kernel.role == Role.COLUMNS
    # A scan goes down its columns, and wide strips use more of each page that it passes through.
    body = frame.kernel.parallel_loop.regions[0].blocks[0].operations
    registers = 8 if any(op.name == "scf.for" and op.results for op in body) else 2
    widths = _widths(frame, frame.elements.iterations(), registers) if in_step else [1]
    return list(map(SequentialConfig, widths))


def _reduce(frame: Frame, op: Structured, index: Index, width: int) -> Scalar:
    elements = frame.elements
    *outer, length = op.reduced

    def along_row(row: Index, totals: list[Scalar]) -> list[Scalar]:
        return frame.sweep_with(
            Span(0, length),
            length,
            width,
            totals,
            lambda k, now: [elements.step(op, (*index, *row, k), now[0])],
        )

    start = elements.start(op).broadcast(width if width > 1 else None)
    (totals,) = frame.loops.fold(tuple(outer), [start], along_row)
    return across_lanes(op.combiner.element, totals)


def _reduces_last_axis(frame: Frame, op: Structured) -> bool:
    loops = tuple(frame.loops.unknown() for _ in (*op.result.shape, *op.reduced))
    axes = zip(op.input_index(0, loops), op.inputs[0].shape, strict=True)
    return [item for item, size in axes if size != 1][-1:] == [loops[-1]]


def position_in(frame: Frame, unit: Dim, shape: Shape) -> Index:
    pairs = zip(delinearize(unit, shape), shape, strict=True)
    return tuple(frame.loops.let(item, size) for item, size in pairs)


def _widths(frame: Frame, length: Dim, registers: int = 2) -> list[int]:
    """The lanes to cover a row with: so many registers' worth, or else one's."""

    def fitted(width: int) -> int:
        while isinstance(length, int) and width > max(length, 1):
            width //= 2
        # Very short rows are quicker without vectors.
        return 1 if isinstance(length, int) and length < 8 and length % width else width

    return list(dict.fromkeys(fitted(count * frame.lanes(F32)) for count in (registers, 1)))


def _first_contiguous_axis(probe: Probe, index: Index, shape: Shape) -> int:
    """From which axis on the elements can be walked as one long row."""
    expressions = [offset for _, offset in probe.accesses] + probe.comparisons
    axes = [(axis, item) for axis, item in enumerate(index) if isinstance(item, dims.Expr)]
    for (_, outer), (axis, inner) in reversed(list(itertools.pairwise(axes))):
        for expression in expressions:
            step = dims.stride(expression, inner)
            if step is None or dims.stride(expression, outer) != step * shape[axis]:
                return axis
    return 0
