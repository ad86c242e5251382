"""Builds the code for one element of any tensor in a kernel, from the kernel's inputs.

A schedule writes loops, and asks `Elements` for what goes inside. Nothing between the inputs and
the output is stored: a view becomes index arithmetic, and an elementwise op a few instructions.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import numpy as np
from mlir import ir
from mlir.dialects import scf

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Value
from hexir.dialect.mlir_types import dtype_from_mlir
from hexir.dialect.types import BOOL, HALVES, I32, U8, U16, DType
from hexir.kernel_lang import scalar
from hexir.kernel_lang.function import Kernel, StretchedAxis, Structured, reshaped
from hexir.kernel_lang.loops import Condition, Index, Loops, both, linearize
from hexir.kernel_lang.math import Arithmetic
from hexir.kernel_lang.memory import Memory, held_dtype
from hexir.kernel_lang.scalar import Scalar

Known: TypeAlias = Scalar | Dim | bool


@dataclass
class Probe:
    """What some code would do."""

    accesses: list[tuple[Value, Dim]] = field(default_factory=list)
    """Each input read and output written, with its offset."""
    comparisons: list[Dim] = field(default_factory=list)
    """Index expressions whose value or sign is used, as by a pad."""
    instructions: int = 0
    """The arithmetic on elements, with a transcendental counted as one."""


class Elements:
    """Elements have their tensor's type, but a 16-bit float is held as its bits (see `number`)."""

    def __init__(
        self,
        kernel: Kernel,
        loops: Loops,
        buffers: Sequence[Memory],
        arithmetic: Arithmetic | None = None,
    ) -> None:
        """`buffers` are the inputs, the output and the fault flag. `loops` knows the sizes."""
        self.kernel, self.loops = kernel, loops
        self.arithmetic = arithmetic or Arithmetic()
        *inputs, self.output, self._fault = buffers
        self.inputs = dict(zip(kernel.inputs, inputs, strict=True))
        self.seen = Probe()
        self._may_stretch = True

    def specialised(
        self, dtypes: Sequence[DType], build: Callable[[], Sequence[Scalar]]
    ) -> list[Scalar]:
        """Builds code twice if the kernel may stretch an axis, so that equal sizes pay nothing."""

        def with_equal_sizes() -> Sequence[Scalar]:
            self._may_stretch = False
            results = build()
            self._may_stretch = True
            return results

        added = sum(dims.maximum(x.repeats - 1, 0) for x in self.kernel.stretches.values())
        return self.loops.choose(self.loops.less(added, 1), dtypes, with_equal_sizes, build)

    def at(self, value: Value, index: Index) -> Scalar:
        index = tuple(
            0 if size == 1 else item for size, item in zip(value.shape, index, strict=True)
        )
        known = self.loops.known
        if value in known:
            pinned: Scalar = known[value]
            return pinned
        if (value, index) not in known:
            known[value, index] = Scalar(self._compute(value, index).value, held_dtype(value.dtype))
        element: Scalar = known[value, index]
        return element

    def number(self, value: Value, index: Index, dtype: DType) -> Scalar:
        """An element, converted to a type that is not a 16-bit float."""
        element = self.at(value, index)
        if value.dtype in HALVES:
            element = self.arithmetic.widen(element, value.dtype)
        return element.convert(dtype)

    def pin(self, value: Value, element: Scalar) -> None:
        """For the rest of the scope, `element` is what `value` has at any index asked for."""
        self.loops.known[value] = element

    def finish(self, index: Index, element: Scalar) -> None:
        """Runs the epilogue on an element of the root, and stores the result."""
        kernel = self.kernel
        with self.loops.scope(), ExitStack() as inside:

            def repeat(stretch: StretchedAxis) -> Dim:
                return (
                    inside.enter_context(self.loops.loop(stretch.repeats))
                    if self._may_stretch
                    else 0
                )

            self.pin(kernel.root, element)
            place = kernel.output_index(index, repeat)
            self.store(place, self.at(kernel.output, place))

    def start(self, op: Structured) -> Scalar:
        """The identity of a reduction."""
        dtype = op.result.dtype
        return scalar.constant(op.combiner.identity(dtype), dtype)

    def step(self, op: Structured, loops: Index, total: Scalar | None = None) -> Scalar:
        """One iteration of `op`: `loops` is an index of the result, then the reduction's own."""
        arguments: dict[ir.Value, Known] = {}
        for position, argument in enumerate(op.body.arguments):
            if next(argument.uses, None) is None:
                continue
            if position < len(op.inputs):
                arguments[argument] = self.at(op.inputs[position], op.input_index(position, loops))
            else:
                assert total is not None
                arguments[argument] = total
        (element,) = BodyInliner(self, arguments, loops).run(op.body)
        return Scalar(element.value, held_dtype(op.result.dtype))

    def iterations(self) -> Dim:
        """The number of independent iterations of a sequential kernel."""
        return BodyInliner(self, {}).dim(self.kernel.parallel_loop.operands[1])

    def iterate(self, iteration: Dim) -> None:
        """One of them."""
        block = self.kernel.parallel_loop.regions[0].blocks[0]
        BodyInliner(self, {block.arguments[0]: iteration}).run(block)

    def load(self, value: Value, index: Index) -> Scalar:
        """An element of an input, or of the output so far."""
        memory = self.output if value == self.kernel.output else self.inputs[value]
        element = memory.load(self._offset(value, index))
        return element.differs(0) if value.dtype == BOOL else element

    def store(self, index: Index, element: Scalar) -> None:
        output = self.kernel.output
        stored = element.convert(U8) if output.dtype == BOOL else element
        self.output.store(self._offset(output, index), stored)

    def fault(self, condition: Condition) -> None:
        with self.loops.when(condition):
            self._fault.store(0, scalar.constant(1, I32))

    def variables(self, shape: Sequence[Dim]) -> Index:
        """Indices that stand for any element, for use inside a `probe`."""
        return tuple(0 if n == 1 else self.loops.variable(self.loops.value(0), n) for n in shape)

    @contextmanager
    def probe(self) -> Iterator[Probe]:
        """Records what the code built inside does, and then throws that code away."""
        saved, self.seen = self.seen, Probe()
        draft = scf.ExecuteRegionOp([])
        with self.loops.scope(draft.regions[0].blocks.append()):
            yield self.seen
        draft.erase()
        self.seen = saved

    def _offset(self, value: Value, index: Index) -> Dim:
        offset = linearize(index, value.shape)
        self.seen.accesses.append((value, offset))
        return offset

    def _compute(self, value: Value, index: Index) -> Scalar:
        if value in self.inputs:
            return self.load(value, index)
        if not self._may_stretch and (stretch := self.kernel.stretches.get(value)):
            return self.at(stretch.source, index)
        if op := self.kernel.structured.get(value):
            if op.combine is None:
                return self.step(op, index)
            (total,) = self.loops.fold(
                op.reduced, [self.start(op)], lambda k, now: [self.step(op, index + k, now[0])]
            )
            return total
        owner = value.mlir.owner
        if owner.name == "linalg.fill":
            return BodyInliner(self, {}).scalar(owner.operands[0])
        source = Value(owner.operands[0])
        return self.at(source, reshaped(index, value.shape, source.shape))


_ON_INDICES: dict[str, Callable[[Dim, Dim], Dim]] = {
    "arith.addi": operator.add,
    "arith.muli": operator.mul,
    "arith.divui": operator.floordiv,
    "arith.floordivsi": operator.floordiv,
    "arith.minsi": dims.minimum,
    "arith.maxsi": dims.maximum,
}


class BodyInliner:
    """Copies the scalar code inside a linalg op to where a schedule wants it.

    On the way, index arithmetic becomes symbolic again, math ops are expanded, and scalars that
    meet vectors become vectors.
    """

    def __init__(self, elements: Elements, known: dict[ir.Value, Known], index: Index = ()) -> None:
        self.elements, self.loops = elements, elements.loops
        self.known = {**{value: size for size, value in elements.kernel.sizes.items()}, **known}
        self.index = index

    def run(self, block: ir.Block) -> list[Scalar]:
        """Copies a block, and gives what it yields."""
        *body, terminator = (view.operation for view in block.operations)
        for operation in body:
            self.known.update(zip(operation.results, self._copy(operation), strict=True))
        return [self.scalar(value) for value in terminator.operands]

    def get(self, value: ir.Value) -> Known:
        if value in self.known:
            return self.known[value]
        (outside,) = self._copy(value.owner.operation)  # A constant or a size, from the function.
        return outside

    def dim(self, value: ir.Value) -> Dim:
        found = self.get(value)
        assert not isinstance(found, Scalar)
        return found

    def scalar(self, value: ir.Value) -> Scalar:
        found = self.get(value)
        return found if isinstance(found, Scalar) else scalar.constant(bool(found), BOOL)

    def condition(self, value: ir.Value) -> Condition:
        found = self.get(value)
        return found if isinstance(found, Scalar) else bool(found)

    def _copy(self, operation: ir.Operation) -> Sequence[Known]:
        elements, operands = self.elements, list(operation.operands)
        on_indices = bool(operands) and isinstance(operands[0].type, ir.IndexType)
        match name := operation.name:
            case "arith.constant":
                return [_constant(operation)]
            case "linalg.index":
                return [self.index[operation.attributes["dim"].value]]
            case "builtin.unrealized_conversion_cast":
                return [self.get(operands[0])]
            case "tensor.extract":
                return [elements.at(Value(operands[0]), tuple(map(self.dim, operands[1:])))]
            case "memref.load":
                return [elements.load(elements.kernel.output, tuple(map(self.dim, operands[1:])))]
            case "memref.store":
                elements.finish(tuple(map(self.dim, operands[2:])), self.scalar(operands[0]))
                return []
            case "cf.assert":
                elements.fault(~self.scalar(operands[0]))
                return []
            case "scf.if":
                return self._branch(operation)
            case "scf.for":
                return self._loop(operation)
            case "arith.index_cast" if on_indices:
                elements.seen.comparisons.append(self.dim(operands[0]))
                return [
                    self.loops.number(self.dim(operands[0]), dtype_from_mlir(operation.result.type))
                ]
            case "arith.index_cast":
                return [self.loops.index(self.scalar(operands[0]))]
            case "arith.cmpi" if on_indices:
                a, b = map(self.dim, operands)
                answer = self.loops.less(a, b)
                elements.seen.comparisons += [] if isinstance(answer, bool) else [a - b]
                return [answer]
            case "arith.andi" if dtype_from_mlir(operation.result.type) == BOOL:
                return [both(*map(self.condition, operands))]
            case _ if on_indices:
                return [_ON_INDICES[name](*map(self.dim, operands))]
        elements.seen.instructions += 1
        return [self._arithmetic(operation, [self.scalar(operand) for operand in operands])]

    def _arithmetic(self, operation: ir.Operation, operands: list[Scalar]) -> Scalar:
        arithmetic, dtype = self.elements.arithmetic, dtype_from_mlir(operation.result.type)
        if (
            operation.name == "arith.extf"
            and (half := dtype_from_mlir(operation.operands[0].type)) in HALVES
        ):
            return arithmetic.widen(operands[0], half)
        if operation.name == "arith.truncf" and dtype in HALVES:
            return arithmetic.narrow(operands[0], dtype)
        if expansion := arithmetic.expansion(operation.name):
            return expansion(*operands)
        lanes = next(filter(None, (operand.lanes for operand in operands)), None)
        found = operation.attributes
        copy = ir.Operation.create(
            operation.name,
            [scalar.register_type(held_dtype(dtype), lanes)],
            [operand.broadcast(lanes).value for operand in operands],
            {found[i].name: found[i].attr for i in range(len(found))},
        )
        return Scalar(copy.result, held_dtype(dtype))

    def _branch(self, operation: ir.Operation) -> list[Scalar]:
        condition = self.condition(operation.operands[0])
        if not operation.results:
            with self.loops.when(condition):
                return self.run(operation.regions[0].blocks[0])
        dtypes = [held_dtype(dtype_from_mlir(result.type)) for result in operation.results]
        then, otherwise = (partial(self.run, region.blocks[0]) for region in operation.regions)
        return self.loops.choose(condition, dtypes, then, otherwise)

    def _loop(self, operation: ir.Operation) -> list[Scalar]:
        _, stop, _, *initial = operation.operands
        block = operation.regions[0].blocks[0]

        def step(index: Index, carried: list[Scalar]) -> list[Scalar]:
            values: list[Known] = [*index, *carried]
            self.known.update(zip(block.arguments, values, strict=True))
            return self.run(block)

        return self.loops.fold((self.dim(stop),), [self.scalar(value) for value in initial], step)


def _constant(operation: ir.Operation) -> Known:
    number, kind = operation.attributes["value"].value, operation.result.type
    if isinstance(kind, ir.IndexType):
        return int(number)
    dtype = dtype_from_mlir(kind)
    if dtype in HALVES:
        return scalar.constant(int(np.array(number, dtype).view(U16)), U16)
    return scalar.constant(number, dtype)
