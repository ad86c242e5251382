"""The function that a CPU schedule builds its loops in."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from mlir import ir
from mlir.dialects import arith, func, memref

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.kernels import kernel_text
from hexir.dialect.types import I8, I32, I64, DType
from hexir.hardware import CACHE_LINE, Cpu
from hexir.kernel_lang import scalar
from hexir.kernel_lang.elements import Elements
from hexir.kernel_lang.function import Kernel
from hexir.kernel_lang.loops import Condition, Loops
from hexir.kernel_lang.memory import MemRef, stored_dtype
from hexir.kernel_lang.scalar import Scalar
from hexir.measurements import Candidates
from hexir.targets.cpu.arithmetic import arithmetic_of

# Instructions on single elements that make a task worth handing to another thread.
TASK_WORK = 1 << 15
TASKS_PER_THREAD = 8
# A very long kernel is cut into more tasks, of this size, since a run stops only between two.
LONG_TASK_WORK = 1 << 28


@dataclass(frozen=True)
class Span:
    start: Dim
    length: Dim

    @property
    def stop(self) -> Dim:
        return self.start + self.length


class Config(Protocol):
    """All the choices of a schedule, as a frozen value."""

    def emit(self, frame: Frame) -> None:
        """Builds the kernel's loops, and chooses nothing."""


@dataclass(frozen=True)
class Variants:
    """One configuration where `size` turns out to be at most `limit`, and another where not."""

    size: Dim
    limit: int
    small: Config
    large: Config

    def emit(self, frame: Frame) -> None:
        arms = (partial(frame.version, config) for config in (self.small, self.large))
        (tasks,) = frame.loops.choose(frame.loops.less(self.size, self.limit + 1), [I64], *arms)
        frame.task_count = frame.loops.index(tasks)


class _SignedDivisionLoops(Loops):
    def divider(self, divisor: Dim) -> Callable[[ir.Value, ir.Value], ir.Value]:
        # LLVM's strength reduction skips any address that depends on an unsigned division by a
        # variable, which might be by zero. It treats a signed one as opaque.
        return super().divider(divisor) if isinstance(divisor, int) else arith.divsi


class Frame:
    """Its parameters are the buffers, the scratch, the sizes, and begin, end and threads."""

    def __init__(self, kernel: Kernel, cpu: Cpu, name: str) -> None:
        self.kernel, self.cpu = kernel, cpu
        self.loops = _SignedDivisionLoops()
        self.scratch_bytes = self._scratch_used = 0
        self.task_count: Dim = 0

        dtypes = [*(stored_dtype(x.dtype) for x in (*kernel.inputs, kernel.output)), I32, I8]
        # Only a memref of static shape can be a bare pointer, so its true size comes later.
        pointers = [ir.MemRefType.get([1], scalar.register_type(dtype)) for dtype in dtypes]
        numbers = [ir.IndexType.get()] * (len(kernel.sizes) + 3)
        self.function = func.FuncOp(name, (pointers + numbers, numbers[:1]))
        no_alias = ir.DictAttr.get({"llvm.noalias": ir.UnitAttr.get()})
        self.function.arg_attrs = [no_alias] * len(pointers) + [ir.DictAttr.get({})] * len(numbers)
        arguments = list(self.function.add_entry_block().arguments)

        for size, value in zip(kernel.sizes, arguments[len(pointers) :], strict=False):
            self.loops.define(size, value)
        self._begin, self._end, self.threads = map(self.loops.variable, arguments[-3:])
        with ir.InsertionPoint(self.function.entry_block):
            pairs = zip(arguments, dtypes, strict=False)
            *buffers, self._scratch = (self._buffer(pointer, dtype) for pointer, dtype in pairs)
        self.buffers = dict(zip((*kernel.inputs, kernel.output), buffers, strict=False))
        self.elements = Elements(kernel, self.loops, buffers, arithmetic_of(cpu))

    def build(
        self,
        candidates: Callable[[Frame], Sequence[Config]],
        choose: Callable[[Candidates], Config],
    ) -> None:
        def chosen_version() -> list[Scalar]:
            describe = partial(kernel_text, self.kernel.function)
            legal = Candidates(candidates(self), self.kernel.name, self.cpu.name, describe)
            return self.version(choose(legal))

        with ir.InsertionPoint(self.function.entry_block):
            (tasks,) = self.elements.specialised([I64], chosen_version)
            func.ReturnOp([arith.index_cast(ir.IndexType.get(), tasks.value)])

    def version(self, config: Config) -> list[Scalar]:
        """Builds the kernel once, and gives its number of tasks."""
        self._scratch_used = 0
        config.emit(self)
        return [self.loops.number(self.task_count, I64)]

    def lanes(self, dtype: DType) -> int:
        """Elements in a register."""
        return self.cpu.vector_bytes // dtype.itemsize

    def scratch(self, count: int, dtype: DType) -> MemRef:
        """Memory of this thread's own, which keeps nothing from one task to the next."""
        return self._reserve(self._scratch, count, dtype)

    def shared_scratch(self, count: int, dtype: DType) -> MemRef:
        """Memory that all tasks see. It adds a last parameter: the counting call's scratch."""
        function, block = self.function, self.function.entry_block
        pointer = ir.MemRefType.get([1], scalar.register_type(I8))
        if function.type.inputs[-1] != pointer:
            notes = [*function.arg_attrs, ir.DictAttr.get({})]
            block.add_argument(pointer, ir.Location.current)
            signature = ir.FunctionType.get(block.arguments.types, function.type.results)
            function.function_type, function.arg_attrs = ir.TypeAttr.get(signature), notes
        return self._reserve(self._buffer(block.arguments[-1], I8), count, dtype)

    def is_counting(self) -> Condition:
        """Whether this is the call that only counts the tasks, which comes before them all."""
        return self.loops.less(self._end, self._begin + 1)

    def useful_threads(self, work: Dim) -> Dim:
        """The threads that `work` instructions can keep busy."""
        return self.at_least_one(dims.minimum(self.threads, self.loops.let(work) // TASK_WORK))

    def at_least_one(self, count: Dim) -> Dim:
        """`count` computed here, or 1 if it is less, in a form that shows that it is positive."""
        return self.loops.let(dims.maximum(count - 1, 0)) + 1

    @contextmanager
    def parallel(self, units: Dim, work: Dim) -> Iterator[Dim]:
        """The kernel's outer loop, over independent units that take `work` instructions in all."""
        # As names, these two cost the minima below no proofs about their formulas.
        loops, work, count = self.loops, self.loops.let(work), self.loops.let(units)
        shares = self.useful_threads(work) * TASKS_PER_THREAD
        wanted = dims.minimum(count, dims.maximum(shares, work // LONG_TASK_WORK))
        tasks = self.at_least_one(dims.minimum(wanted, work // TASK_WORK))
        self.task_count = tasks
        start, stop = (loops.let(task * count // tasks) for task in (self._begin, self._end))
        with loops.loop(stop, start=start, limit=units) as unit:
            yield 0 if units == 1 else unit

    def piece(self, total: Dim, size: int, number: Dim, grain: int) -> Span:
        """One of the pieces of `size` that [0, total) is cut into; the last may be shorter."""
        if dims.at_most(total, size):
            return Span(0, total)
        if total % size == 0:
            return Span(number * size, size)
        # If the length is a multiple of `grain`, a formula that shows it spares a remainder loop.
        grain = grain if total % grain == size % grain == 0 else 1
        length = dims.minimum(size, total - number * size)
        return Span(number * size, self.loops.let(length // grain) * grain)

    def sweep(self, span: Span, limit: Dim, width: int, body: Callable[[Dim], object]) -> None:
        """Runs `body` on vectors of the indices in `span`, which are all below `limit`."""

        def step(index: Dim, nothing: list[Scalar]) -> list[Scalar]:
            body(index)
            return nothing

        self.sweep_with(span, limit, width, [], step)

    def sweep_with(
        self,
        span: Span,
        limit: Dim,
        width: int,
        initial: list[Scalar],
        step: Callable[[Dim, list[Scalar]], list[Scalar]],
    ) -> list[Scalar]:
        """A sweep that carries vectors. Lanes beyond the end keep their values."""
        loops = self.loops

        def vector(number: Dim, carried: list[Scalar], count: Dim) -> list[Scalar]:
            with loops.vector(span.start + number * width, width, limit, count) as index:
                stepped = [loops.spread(value) for value in step(index, carried)]
                if (mask := loops.mask) is None:
                    return stepped
                return [mask.select(*pair) for pair in zip(stepped, carried, strict=True)]

        whole, rest = span.length // width, span.length % width
        values = [value.broadcast(width if width > 1 else None) for value in initial]
        if whole != 0:
            values = loops.fold((whole,), values, lambda n, now: vector(n[0], now, width))
        if isinstance(rest, int):
            return vector(whole, values, rest) if rest else values
        # A loop that runs once or not at all.
        return loops.fold((dims.minimum(rest, 1),), values, lambda _, now: vector(whole, now, rest))

    def _reserve(self, scratch: MemRef, count: int, dtype: DType) -> MemRef:
        kind = ir.MemRefType.get([count], scalar.register_type(dtype))
        flat = memref.ViewOp(kind, scratch.flat, self.loops.value(self._scratch_used), [])
        self._scratch_used += -(-count * dtype.itemsize // CACHE_LINE) * CACHE_LINE
        self.scratch_bytes = max(self.scratch_bytes, self._scratch_used)
        return MemRef(self.loops, flat.result, dtype)

    def _buffer(self, pointer: ir.Value, dtype: DType) -> MemRef:
        unknown = ir.ShapedType.get_dynamic_size()
        kind = ir.MemRefType.get([unknown], scalar.register_type(dtype))
        size = [self.loops.value(1 << 48)]
        return MemRef(
            self.loops,
            memref.reinterpret_cast(kind, pointer, [], size, [], [0], [unknown], [1]),
            dtype,
        )
