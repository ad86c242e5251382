"""Kernels in which each thread works alone, with neighbouring threads on neighbouring memory."""

from __future__ import annotations

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Value
from hexir.dialect.storage import CHANNELS
from hexir.dialect.types import BOOL
from hexir.kernel.loops import Index, delinearize
from hexir.kernel.memory import stored_dtype
from hexir.kernel.scalar import Scalar
from hexir.targets.gpu.lanes import is_contiguous, run_length
from hexir.targets.gpu.workgroup import Workgroup

_THREADS = 256
_TILE = 32


def elementwise(group: Workgroup) -> None:
    """Right for every kernel that is not sequential: a thread runs through any reduction alone."""
    elements, output = group.elements, group.kernel.output
    with elements.probe() as seen:
        index = elements.variables(output.shape)
        elements.at(output, index)
    offset = group.main_access(seen.accesses)
    long_axes = [a for a, size in enumerate(output.shape) if group.estimate(size) >= _TILE // 2]
    read_along = [axis for axis in long_axes if is_contiguous(offset, index[axis], index)]
    last = output.rank - 1
    if group.kernel.role is None and read_along and last in long_axes and last not in read_along:
        _transposing(group, read_along[-1])
    else:
        _flat(group, [tensor for tensor, _ in seen.accesses])


def texels(group: Workgroup) -> None:
    """A thread for each texel of a texture, which is the least that can be stored in one."""
    _in_runs(group, CHANNELS)


def _flat(group: Workgroup, inputs: list[Value]) -> None:
    output = group.kernel.output
    width = group.widest(output, *inputs)
    if group.kernel.role is not None:
        # A reduction's loops would be built twice, and its lanes would not share their bounds.
        width = run_length(output.shape[-1] if output.shape else 1, width)
    elif group.estimate(output.type.size) < width:
        width = 1
    _in_runs(group, width)


def _in_runs(group: Workgroup, width: int) -> None:
    elements, output = group.elements, group.kernel.output
    size = output.type.size
    whole = size // width * width

    def compute(position: Dim) -> None:
        index = delinearize(position, output.shape)

        def store() -> list[Scalar]:
            elements.store(index, elements.at(output, index))
            return []

        elements.specialised([], store)

    threads = min(_THREADS, group.target.max_threads)
    with group.run((dims.ceildiv(size, width * threads),), threads) as (block,):
        run = block * threads + group.thread
        with group.within(run * width, whole, width) as position:
            compute(position)
        if whole != size:
            with group.within(whole + run, size) as position:
                compute(position)


def _transposing(group: Workgroup, axis: int) -> None:
    """Computes a square along the inputs' contiguous `axis`, and stores it along the output's."""
    elements, loops, output = group.elements, group.loops, group.kernel.output
    shape, last, dtype = output.shape, output.rank - 1, stored_dtype(output.dtype)
    grid = tuple(dims.ceildiv(n, _TILE) if a in (axis, last) else n for a, n in enumerate(shape))
    threads = min(_THREADS, group.target.max_threads)
    pitch = _TILE + 1  # A column then lies in different banks.

    with group.run(grid, threads) as block:
        square = group.shared(dtype, _TILE * pitch)

        def place(row: Dim, column: Dim) -> Index:
            return (*block[:axis], row, *block[axis + 1 : last], column)

        lane, line = group.thread % _TILE, group.thread // _TILE
        top, left = block[axis] * _TILE, block[last] * _TILE
        with loops.loop(_TILE * _TILE // threads) as step:
            far = step * (threads // _TILE) + line
            with (
                group.within(top + lane, shape[axis]) as i,
                group.within(left + far, shape[last]) as j,
            ):
                square.store(lane * pitch + far, elements.at(output, place(i, j)).convert(dtype))
        group.barrier()
        with loops.loop(_TILE * _TILE // threads) as step:
            far = step * (threads // _TILE) + line
            with (
                group.within(top + far, shape[axis]) as i,
                group.within(left + lane, shape[last]) as j,
            ):
                element = square.load(far * pitch + lane)
                elements.store(place(i, j), element.differs(0) if output.dtype == BOOL else element)
