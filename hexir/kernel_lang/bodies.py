"""Copies the scalar code inside a linalg op to where a schedule wants it.

On the way, index arithmetic becomes symbolic again, math ops are expanded, and scalars that meet
vectors become vectors.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from mlir import ir

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Value
from hexir.dialect.mlir_types import dtype_from_mlir
from hexir.dialect.types import BOOL, HALVES, U16, DType
from hexir.kernel_lang import math, scalar
from hexir.kernel_lang.loops import Condition, Index, both
from hexir.kernel_lang.scalar import Scalar

if TYPE_CHECKING:
    from hexir.kernel_lang.elements import Elements

Known: TypeAlias = Scalar | Dim | bool

_ON_INDICES: dict[str, Callable[[Dim, Dim], Dim]] = {
    "arith.addi": operator.add,
    "arith.muli": operator.mul,
    "arith.divui": operator.floordiv,
    "arith.floordivsi": operator.floordiv,
    "arith.minsi": dims.minimum,
    "arith.maxsi": dims.maximum,
}


class Arithmetic:
    """How ops that not every machine has are computed. A target may override any of it."""

    def widen(self, bits: Scalar, dtype: DType) -> Scalar:
        return math.widen_half(bits.bitcast(U16), dtype)

    def narrow(self, element: Scalar, dtype: DType) -> Scalar:
        return math.narrow_to_half(element, dtype)

    def expansion(self, name: str) -> Callable[..., Scalar] | None:
        """What to build in place of the MLIR op `name`, if anything."""
        return math.EXPANSIONS.get(name)


def held_dtype(dtype: DType) -> DType:
    return U16 if dtype in HALVES else dtype


class Body:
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
