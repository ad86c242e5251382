"""Schedules for kernels without a matrix product: elementwise, by rows, reducing, sequential."""

from __future__ import annotations

import itertools

import numpy as np

from hexir.dialect import dims
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.types import F32
from hexir.kernel.contract import Role
from hexir.kernel.elements import Probe
from hexir.kernel.function import Structured
from hexir.kernel.loops import Index, delinearize
from hexir.kernel.scalar import Scalar
from hexir.targets.cpu.frame import Frame, Span
from hexir.targets.cpu.lanes import across_lanes

# A long row is cut into pieces of this many elements, for threads to share.
PIECE = 2048
SHORT_ROW = 4


def elementwise(frame: Frame) -> None:
    """Vectors along the last axis. A reduction in the kernel runs as a loop within each lane."""
    elements, root = frame.elements, frame.kernel.root

    def compute(index: Index) -> None:
        elements.finish(index, elements.at(root, index))

    with elements.probe() as probe:
        sample = elements.variables(root.shape)
        compute(sample)
    end = root.rank
    begin = _first_contiguous_axis(probe, sample, root.shape)
    if begin and dims.product(root.shape[begin:]) in range(SHORT_ROW + 1):
        # Colour channels, say: each gets its own code, with vectors along the axis before.
        end, begin = begin, _first_contiguous_axis(probe, sample[:begin], root.shape)
    outer, inner = root.shape[:begin], root.shape[begin:end]
    unrolled = list(np.ndindex(root.type.with_shape(root.shape[end:]).static_shape))

    reducing = frame.kernel.structured.get(root)
    steps = dims.product(reducing.reduced) if reducing else 1
    work = root.type.size * steps * (probe.instructions + len(probe.accesses))
    length = dims.product(inner)
    # A long reduction takes wide strips, to use more of each page that it passes through.
    is_long = frame.kernel.role == Role.REDUCTION
    width = _width(frame, length, registers=8 if is_long else 2)
    piece = width if is_long else PIECE
    pieces = dims.ceildiv(length, piece)

    with frame.parallel(dims.product(outer) * pieces, work) as unit:
        *row, number = _position(frame, unit, (*outer, pieces))

        def compute_lanes(position: Dim) -> None:
            for rest in unrolled:
                compute((*row, *delinearize(position, inner), *rest))

        frame.sweep(frame.piece(length, piece, number, width), length, width, compute_lanes)


def rows(frame: Frame) -> None:
    """A row's statistics and then its elements, while it is in the cache."""
    elements, root = frame.elements, frame.kernel.root
    *outer, length = root.shape
    with frame.parallel(dims.product(outer), 16 * root.type.size) as unit:
        row = _position(frame, unit, tuple(outer))
        for op in frame.kernel.statistics:
            found = _reduce(frame, op, row) if op.combine else elements.at(op.result, row)
            elements.pin(op.result, found)

        def compute(column: Dim) -> None:
            elements.finish((*row, column), elements.at(root, (*row, column)))

        frame.sweep(Span(0, length), length, _width(frame, length), compute)


def reduction(frame: Frame) -> None:
    """Vectors along the reduction where its elements are neighbours, else along the results."""
    op = frame.kernel.structured[frame.kernel.root]
    shape = op.result.shape
    if not op.reduced or (op.result.type.size != 1 and not _reduces_last_axis(frame, op)):
        return elementwise(frame)
    with frame.parallel(op.result.type.size, 2 * op.inputs[0].type.size) as unit:
        index = _position(frame, unit, shape)
        frame.elements.finish(index, _reduce(frame, op, index))


def sequential(frame: Frame) -> None:
    count, work = frame.elements.iterations(), 8 * frame.kernel.output.type.size
    width = _width(frame, count) if frame.kernel.role == Role.COLUMNS else 1
    with frame.parallel(dims.ceildiv(count, width), work) as unit:
        frame.sweep(frame.piece(count, width, unit, width), count, width, frame.elements.iterate)


def _reduce(frame: Frame, op: Structured, index: Index) -> Scalar:
    elements = frame.elements
    *outer, length = op.reduced
    # Enough independent sums to hide an addition's latency.
    width = _width(frame, length, registers=4)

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


def _position(frame: Frame, unit: Dim, shape: Shape) -> Index:
    pairs = zip(delinearize(unit, shape), shape, strict=True)
    return tuple(frame.loops.let(item, size) for item, size in pairs)


def _width(frame: Frame, length: Dim, registers: int = 2) -> int:
    """The lanes to cover a row with. Very short rows are quicker without vectors."""
    width = registers * frame.lanes(F32)
    while isinstance(length, int) and width > max(length, 1):
        width //= 2
    return 1 if isinstance(length, int) and length < 8 and length % width else width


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
