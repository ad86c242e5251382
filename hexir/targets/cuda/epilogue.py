"""Stores the tensor cores' sums by way of shared memory.

A thread's sums are pairs that are scattered over many rows. Dealt out again, each thread has whole
vectors and a warp whole lines of the result, and the epilogue is a loop rather than a long list.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from hexir.dialect import dims
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.types import I32
from hexir.kernel_lang.loops import Index
from hexir.targets.gpu.mma import Accumulators, Mma
from hexir.targets.gpu.vectors import common_factor, pack, unpack

_BANKS = 32
_CHUNK = 4
_UNROLLED = 4


def store_through_shared(
    mma: Mma, sums: Accumulators, corner: Index, size: Shape, index: Callable[[Dim, Dim], Index]
) -> None:
    group, loops, (height, columns) = mma.group, mma.group.loops, mma.shape
    # Even chunks fill the first half of a row and odd ones the second, in other banks.
    odd = math.ceil(columns / 2 / _BANKS) * _BANKS + _BANKS // 2
    pitch = 2 * odd - _BANKS // 2 + _CHUNK
    # As many warps' rows at a time as fit where the operands were.
    room = max(group.shared_bytes // (pitch * mma.dtype.itemsize) // mma.warp_shape[0], 1)
    rows = min(mma.warp_shape[0] << room.bit_length() - 1, height)
    group.free_shared()
    memory = group.shared(mma.dtype, rows * pitch)
    width = common_factor(size[1], min(group.widest(group.kernel.output), 2 * _CHUNK))
    across = columns // width
    rounds = math.ceil(rows * across / group.threads)
    unrolled = common_factor(rounds, _UNROLLED)

    def offset(row: Dim, column: Dim) -> Dim:
        chunk = column // _CHUNK
        return row * pitch + chunk % 2 * odd + chunk // 2 * _CHUNK + column % _CHUNK

    def finish(top: Dim, number: Dim) -> None:
        # Threads outside the result repeat its edge. With no branch, all their loads can go first.
        m = group.clamp(top + group.clamp(number // across, rows), size[0])
        n = group.clamp(corner[1] // width + number % across, size[1] // width) * width
        row, column = loops.let(m - top, rows), loops.let((n - corner[1]) // width, across) * width
        chunks = (
            memory.read(offset(row, column + x), min(width, _CHUNK))
            for x in range(0, width, _CHUNK)
        )
        vector = pack([element for chunk in chunks for element in unpack(chunk)])
        with loops.vector(n, width, size[1]) as position:
            group.elements.finish(index(m, position), vector)

    most = height // rows
    turns = 1 if most == 1 else dims.minimum(dims.ceildiv(size[0] - corner[0], rows), most)
    with loops.loop(turns, limit=most) as turn:
        with loops.when(most == 1 or loops.number(mma.top // rows - turn, I32).equals(0)):
            for row, elements in zip(mma.rows, sums, strict=True):
                for first in range(0, len(elements), mma.widths[1]):
                    vector = pack(elements[first : first + mma.widths[1]])
                    memory.write(offset(row - mma.top + mma.top % rows, mma.columns[first]), vector)
        group.barrier()
        with loops.loop(rounds // unrolled) as step:
            for n in range(unrolled):
                number = (step * unrolled + n) * group.threads + group.thread
                finish(corner[0] + turn * rows, number)
        if most > 1:
            group.barrier()
