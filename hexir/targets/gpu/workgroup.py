"""What a schedule works with: one block of threads, which all run the code that it builds."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from typing import Protocol

from mlir import ir
from mlir.dialects import gpu

from hexir.dialect import dims
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.graph import Program, Value
from hexir.dialect.types import U32, U64, DType
from hexir.kernel_lang.elements import Elements
from hexir.kernel_lang.loops import Index, delinearize
from hexir.kernel_lang.memory import stored_dtype
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.memory import GpuMemory
from hexir.targets.gpu.target import GpuTarget
from hexir.targets.gpu.vectors import pack, unpack

SHARED_ALIGNMENT = 128
# With no shuffles, how many threads' values are combined between two barriers.
_PEERS = 4


class Config(Protocol):
    """All of a schedule's choices for one kernel."""

    def emit(self, group: Workgroup) -> None: ...


class Workgroup:
    def __init__(
        self,
        target: GpuTarget,
        launch: gpu.LaunchOp,
        elements: Elements,
        program: Program,
        workspace: ir.Value | None,
    ) -> None:
        self.target, self.launch, self.elements = target, launch, elements
        self.kernel, self.loops = elements.kernel, elements.loops
        self.blocks: Dim = 0
        self.threads = 1
        self.thread: Dim = 0
        self.workspace = workspace
        """The argument through which blocks that split a sum can join it."""
        self.shared_bytes = self._shared_end = 0
        self.resident_blocks = 1
        """How many blocks a processor should have the registers for."""
        self.estimate = program.estimate
        self._exchanges: dict[tuple[DType, int], int] = {}
        self.reduces = False
        """Whether its threads combine their values, by shuffles where the chip has them."""

    @contextmanager
    def grid(self, shape: Shape, threads: int) -> Iterator[Index]:
        """Sets the launch's size, and gives the block's index in a grid of that `shape`."""
        loops = self.loops
        self.blocks, self.threads = dims.product(shape), threads
        self.thread = loops.variable(self.launch.body.blocks[0].arguments[3], threads)
        position = loops.variable(self.target.block_index(self.launch))
        with ExitStack() as stack:
            if self.target.has_spare_blocks(self.blocks):
                stack.enter_context(loops.when(loops.less(position, self.blocks)))
            yield self.split(loops.let(position, self.blocks), shape)

    def split(self, position: Dim, shape: Shape) -> Index:
        """A row-major position as an index whose items are computed once."""
        return tuple(map(self.loops.let, delinearize(position, shape), shape))

    def clamp(self, position: Dim, limit: Dim) -> Dim:
        """A position in a range that is not empty. Threads past its end repeat the last one."""
        if self.loops.less(position, limit) is True:
            return position
        return self.loops.let(dims.minimum(position, limit - 1), limit)

    @contextmanager
    def within(self, position: Dim, limit: Dim, width: int = 1) -> Iterator[Dim]:
        """Runs only for a position below `limit`, on `width` lanes from there.

        `width` divides both, so that all lanes are inside or none.
        """
        loops = self.loops
        with loops.when(loops.less(position, limit)), loops.vector(position, width, limit) as index:
            yield index

    @contextmanager
    def prefetching(self) -> Iterator[None]:
        """Keeps the loads built inside from being moved down to where their values are used."""
        inputs = [x for x in self.elements.inputs.values() if isinstance(x, GpuMemory)]
        for memory in inputs:
            memory.prefetching = True
        yield
        for memory in inputs:
            memory.prefetching = False

    def widest(self, *tensors: Value) -> int:
        return min(self.target.widest(stored_dtype(tensor.dtype)) for tensor in tensors)

    def main_access(self, accesses: Sequence[tuple[Value, Dim]]) -> Dim:
        """The offset into the largest of the tensors that some code reads."""
        sized = ((self.estimate(tensor.type.nbytes), offset) for tensor, offset in accesses)
        return max(sized, key=lambda access: access[0], default=(0, 0))[1]

    def shared(self, dtype: DType, count: int) -> GpuMemory:
        memory = self.target.shared_memory(self.loops, self._shared_end, dtype, count)
        self._shared_end += math.ceil(count * dtype.itemsize / SHARED_ALIGNMENT) * SHARED_ALIGNMENT
        self.shared_bytes = max(self.shared_bytes, self._shared_end)
        return memory

    def free_shared(self) -> None:
        """Lets later arrays take the place of all earlier ones, on a target that has pointers."""
        self.barrier()
        self._shared_end, self._exchanges = 0, {}

    def barrier(self) -> None:
        gpu.BarrierOp()

    def all_reduce(
        self,
        value: Scalar,
        combine: Callable[[Scalar, Scalar], Scalar],
        count: int,
        stride: int = 1,
    ) -> Scalar:
        """Combines, lane by lane, the values of `count` threads that are `stride` apart.

        Both are powers of two. Every thread of the block takes part, and gets the result of
        its own `count` threads.
        """
        span, self.reduces = count * stride, True
        while stride < min(span, self.target.chip.subgroup):
            value = combine(value, pack([self._shuffle(x, stride) for x in unpack(value)]))
            stride *= 2
        if stride == span:
            return value
        exchange = self._exchange_memory(
            stored_dtype(value.dtype), self.threads * (value.lanes or 1)
        )
        while stride < span:
            reach = min(span, stride * max(self.target.chip.subgroup, _PEERS))
            value = reduce(combine, self._exchange(exchange, value, reach, stride))
            stride = reach
        return value

    def column_sums(self, vectors: Sequence[Scalar], across: int) -> Callable[[Dim, int], Scalar]:
        """Adds up the vectors of the threads that are `across` apart, which is a power of two.

        The sums form one row: those of `across` threads for the first vector, then for the next.
        Gives a function from a position in it and a width to the sums there, for any thread to call.
        """
        width, shuffled = vectors[0].lanes or 1, max(self.target.chip.subgroup // across, 1)
        length, rows = len(vectors) * across * width, self.threads // (across * shuffled)
        memory = self.shared(vectors[0].dtype, rows * length)
        sums = [self.all_reduce(x, Scalar.__add__, shuffled, across) for x in vectors]
        row, member = self.thread // (across * shuffled), self.thread % (across * shuffled)
        with self.loops.when(self.loops.less(member, across)):
            for number, vector in enumerate(sums):
                memory.write(row * length + (number * across + member) * width, vector)
        self.barrier()
        return lambda position, count: reduce(
            Scalar.__add__, (memory.read(row * length + position, count) for row in range(rows))
        )

    def _exchange_memory(self, dtype: DType, count: int) -> GpuMemory:
        """One array serves all exchanges of its size, since each ends with a barrier."""
        if (dtype, count) in self._exchanges:
            return self.target.shared_memory(
                self.loops, self._exchanges[dtype, count], dtype, count
            )
        self._exchanges[dtype, count] = self._shared_end
        return self.shared(dtype, count)

    def _exchange(self, exchange: GpuMemory, value: Scalar, span: int, stride: int) -> list[Scalar]:
        """The values of every `stride`th of the `span` threads around this one, by shared memory."""
        width, dtype, slot = value.lanes or 1, exchange.dtype, self.thread
        for lane, element in enumerate(unpack(value.convert(dtype))):
            exchange.write(lane * self.threads + slot, element)
        self.barrier()
        first = slot // span * span + slot % stride
        parts = [
            pack([exchange.read(lane * self.threads + first + peer, 1) for lane in range(width)])
            for peer in range(0, span, stride)
        ]
        self.barrier()  # In a loop, the next round would overwrite what is being read.
        return [part.convert(value.dtype) for part in parts]

    def _shuffle(self, element: Scalar, distance: int) -> Scalar:
        dtype = element.dtype
        if dtype.itemsize == 4:
            return self.target.shuffle(element, distance)
        if dtype.itemsize < 4:
            return self.target.shuffle(element.convert(U32), distance).convert(dtype)
        bits = element.bitcast(U64)
        low, high = (self._shuffle(x.convert(U32), distance) for x in (bits, bits >> 32))
        return (low.convert(U64) | (high.convert(U64) << 32)).bitcast(dtype)
