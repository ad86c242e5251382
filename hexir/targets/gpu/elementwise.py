"""Kernels in which each thread works alone, with neighbouring threads on neighbouring memory."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.storage import CHANNELS
from hexir.dialect.types import BOOL
from hexir.kernel_lang.loops import Index, delinearize
from hexir.kernel_lang.memory import stored_dtype
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.vectors import common_factor, is_contiguous, powers_of_two
from hexir.targets.gpu.workgroup import Config, Workgroup

_THREADS = 256
_TILE = 32


def candidates(group: Workgroup) -> list[Config]:
    """Right for every kernel that is not sequential: a thread computes any reduction alone."""
    elements, output = group.elements, group.kernel.output
    with elements.probe() as seen:
        index = elements.variables(output.shape)
        elements.at(output, index)
    widest = group.widest(output, *(tensor for tensor, _ in seen.accesses))
    threads = min(_THREADS, group.target.chip.max_threads)
    if group.kernel.role is not None:
        # A vector stays within one row, so that its lanes share the bounds of a reduction's loops.
        widest = common_factor(output.shape[-1] if output.shape else 1, widest)
    elif group.estimate(output.type.size) < widest:
        widest = 1
    flat: list[Config] = [ElementwiseConfig(n, threads) for n in powers_of_two(widest, 1, widest)]

    offset = group.main_access(seen.accesses)
    long_axes = [a for a, size in enumerate(output.shape) if group.estimate(size) >= _TILE // 2]
    read_along = [axis for axis in long_axes if is_contiguous(offset, index[axis], index)]
    last = output.rank - 1
    if group.kernel.role is None and read_along and last in long_axes and last not in read_along:
        return [TransposeConfig(read_along[-1], threads), *flat]
    return flat


def by_texels(group: Workgroup) -> Config:
    """A thread for each texel, which is the least that can be stored in a texture."""
    return ElementwiseConfig(CHANNELS, min(_THREADS, group.target.chip.max_threads))


@dataclass(frozen=True)
class ElementwiseConfig:
    """Each thread computes one vector of `width` elements."""

    width: int
    threads: int

    def emit(self, group: Workgroup) -> None:
        elements, output, width = group.elements, group.kernel.output, self.width
        size = output.type.size
        whole = size // width * width

        def compute(position: Dim) -> None:
            index = delinearize(position, output.shape)

            def store() -> list[Scalar]:
                elements.store(index, elements.at(output, index))
                return []

            elements.specialised([], store)

        with group.grid((dims.ceildiv(size, width * self.threads),), self.threads) as (block,):
            thread = block * self.threads + group.thread
            with group.within(thread * width, whole, width) as position:
                compute(position)
            if whole != size:
                with group.within(whole + thread, size) as position:
                    compute(position)


@dataclass(frozen=True)
class TransposeConfig:
    """Computes a square along the inputs' contiguous `axis`, and stores it along the output's."""

    axis: int
    threads: int

    def emit(self, group: Workgroup) -> None:
        elements, loops, output = group.elements, group.loops, group.kernel.output
        shape, axis, last = output.shape, self.axis, output.rank - 1
        grid = [dims.ceildiv(n, _TILE) if a in (axis, last) else n for a, n in enumerate(shape)]
        pitch = _TILE + 1  # A column then lies in different banks.
        lines = self.threads // _TILE

        with group.grid(tuple(grid), self.threads) as block:
            square = group.shared(stored_dtype(output.dtype), _TILE * pitch)
            top, left = block[axis] * _TILE, block[last] * _TILE
            x, y = group.thread % _TILE, group.thread // _TILE

            @contextmanager
            def inside(row: Dim, column: Dim) -> Iterator[Index]:
                with (
                    group.within(top + row, shape[axis]) as i,
                    group.within(left + column, shape[last]) as j,
                ):
                    yield (*block[:axis], i, *block[axis + 1 : last], j)

            with loops.loop(_TILE // lines) as step, inside(x, line := step * lines + y) as index:
                square.store(x * pitch + line, elements.at(output, index).convert(square.dtype))
            group.barrier()
            with loops.loop(_TILE // lines) as step, inside(line := step * lines + y, x) as index:
                element = square.load(line * pitch + x)
                elements.store(index, element.differs(0) if output.dtype == BOOL else element)
