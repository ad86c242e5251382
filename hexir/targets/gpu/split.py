"""Splits a long sum between blocks, if a kernel has too few results to occupy the chip.

Each block leaves its part in the kernel's workspace and takes a ticket. The one with the last ticket
adds the parts in their order, so that the bits do not depend on which block that is.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.types import I32, DType
from hexir.hardware import MOST_SPLIT_PARTS, WORKSPACE_COUNTERS
from hexir.kernel_lang import scalar
from hexir.kernel_lang.loops import Index
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.vectors import common_factor, pack, unpack
from hexir.targets.gpu.workgroup import Workgroup

# Joining the parts takes about as long as this many loads, one after another.
JOIN_LATENCIES = 4
# How many words a thread asks for at once, while it adds the parts.
_WORDS_IN_FLIGHT = 96

Merge = Callable[[list[Scalar], list[Scalar]], list[Scalar]]


def _most_slots(group: Workgroup, parts: int, nbytes: int) -> int:
    """How many sums the workspace lets be split, if a part of one has so many bytes."""
    if group.workspace is None:
        return 0
    room = group.kernel.inputs[-1].type.static_shape[0] - WORKSPACE_COUNTERS
    return min(room * I32.itemsize // (parts * nbytes), WORKSPACE_COUNTERS)


def possible_parts(group: Workgroup, slots: int, nbytes: int, most: int) -> list[int]:
    """1, and the powers of two up to `most` for which the workspace has room."""
    powers = (1 << n for n in range(1, min(max(most, 1), MOST_SPLIT_PARTS).bit_length()))
    return [1, *(parts for parts in powers if slots <= _most_slots(group, parts, nbytes))]


def _add(a: list[Scalar], b: list[Scalar]) -> list[Scalar]:
    return [x + y for x, y in zip(a, b, strict=True)]


class Split:
    """A slot is what one block would compute alone. Its first `holders` threads have `count` values."""

    def __init__(
        self,
        group: Workgroup,
        dtype: DType,
        slots: Dim,
        parts: int,
        *,
        holders: int,
        count: int = 1,
        is_wanted: Dim = 1,
    ) -> None:
        self.group, self.dtype = group, dtype
        self._parts, self._holders, self._count = parts, holders, count
        room = _most_slots(group, self._parts, self._holders * self._count * dtype.itemsize)
        fits = dims.minimum(room // dims.maximum(slots, 1), 1)
        self.parts: Dim = 1 + (self._parts - 1) * dims.minimum(fits, is_wanted)
        """1 at sizes for which the workspace is too small."""

    @contextmanager
    def joined(
        self, slot: Dim, part: Dim, values: list[Scalar], merge: Merge = _add
    ) -> Iterator[list[Scalar]]:
        """Runs the code inside in only one of the slot's blocks, with the merged values."""
        if self.parts == 1:
            yield values
            return
        loops, dtypes = self.group.loops, [self.dtype] * len(values)
        is_split = loops.less(1, self.parts)
        (ticket,) = loops.choose(
            is_split,
            [I32],
            lambda: [self._hand_in(slot, part, values)],
            lambda: [scalar.constant(self._parts - 1, I32)],
        )
        with loops.when(ticket.equals(self._parts - 1)):
            yield loops.choose(is_split, dtypes, lambda: self._collect(slot, merge), lambda: values)

    def _hand_in(self, slot: Dim, part: Dim, values: list[Scalar]) -> Scalar:
        group, loops, target = self.group, self.group.loops, self.group.target
        assert group.workspace is not None
        memory = target.coherent_memory(loops, group.workspace, self.dtype)
        with loops.when(loops.less(group.thread, self._holders)):
            for offset, first, width in self._vectors(slot, part, group.thread):
                memory.write(offset, pack(values[first : first + width]))
        target.fence()
        group.barrier()
        counters, told = target.coherent_memory(loops, group.workspace, I32), group.shared(I32, 1)
        with loops.when(loops.less(group.thread, 1)):
            ticket = target.increment(counters, slot)
            told.write(0, ticket)
            with loops.when(ticket.equals(self._parts - 1)):
                counters.write(slot, scalar.constant(0, I32))  # For the next kernel.
        group.barrier()
        return told.read(0, 1)

    def _collect(self, slot: Dim, merge: Merge) -> list[Scalar]:
        group = self.group
        assert group.workspace is not None
        memory = group.target.coherent_memory(group.loops, group.workspace, self.dtype)
        holder = group.clamp(group.thread, self._holders)
        group.target.fence()

        def read(part: Dim) -> list[Scalar]:
            vectors = self._vectors(slot, part, holder)
            return [x for offset, _, width in vectors for x in unpack(memory.read(offset, width))]

        def step(index: Index, total: list[Scalar]) -> list[Scalar]:
            return reduce(merge, [read((index[0] + 1) * batch + n) for n in range(batch)], total)

        most = max(_WORDS_IN_FLIGHT // self._count, 1)
        batch = min(self._parts, 1 << most.bit_length() - 1)
        first, rounds = reduce(merge, [read(n) for n in range(batch)]), self._parts // batch - 1
        return group.loops.fold((rounds,), first, step) if rounds else first

    def _vectors(self, slot: Dim, part: Dim, holder: Dim) -> list[tuple[Dim, int, int]]:
        """The offset, the first value and the width of each. Neighbours' vectors are neighbours."""
        width = common_factor(self._count, min(self.group.target.widest(self.dtype), 4))
        start: Dim = WORKSPACE_COUNTERS * I32.itemsize // self.dtype.itemsize
        start += (slot * self._parts + part) * self._holders * self._count + holder * width
        return [
            (start + first * self._holders, first, width) for first in range(0, self._count, width)
        ]
