"""Reads a kernel's linalg, as `contract` describes it: its operands, its root and its epilogue."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from mlir import ir
from mlir.dialects import func

from hexir.dialect import dims, ops
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.graph import Value
from hexir.dialect.kernels import size_arguments
from hexir.dialect.ops.reductions import Combiner
from hexir.dialect.types import BOOL
from hexir.kernel_lang import contract
from hexir.kernel_lang.contract import Role, role_of
from hexir.kernel_lang.loops import Index, delinearize, linearize

_MASKING = {"arith.select", "arith.addf", "arith.extf", "arith.truncf", "linalg.yield"}


class Structured:
    """A `linalg.generic` or `linalg.matmul`. Its result's axes are its first loops, in order."""

    def __init__(self, operation: ir.Operation) -> None:
        self.operation = operation
        self.result = Value(operation.result)
        *self.inputs, self.initial = map(Value, operation.operands)
        self.body = operation.regions[0].blocks[0]

    @cached_property
    def maps(self) -> list[ir.AffineMap]:
        if self.operation.name == "linalg.matmul":
            m, n, k = map(ir.AffineDimExpr.get, range(3))
            return [ir.AffineMap.get(3, 0, list(pair)) for pair in ((m, k), (k, n), (m, n))]
        return [attribute.value for attribute in self.operation.attributes["indexing_maps"]]

    @cached_property
    def reduced(self) -> Shape:
        """The sizes of the reduction loops."""
        sizes = {}
        for value, access in zip(self.inputs, self.maps, strict=False):
            for size, item in zip(value.shape, access.results, strict=True):
                if isinstance(item, ir.AffineDimExpr):
                    position = item.position
                    # An image may be a little larger than the window's reach; a filter never is.
                    sizes[position] = size
        return tuple(sizes[loop] for loop in range(self.result.rank, self.maps[0].n_dims))

    @property
    def role(self) -> Role | None:
        return role_of(self.operation)

    @property
    def combine(self) -> str | None:
        """A key of `ops.COMBINERS`, if this op reduces."""
        found = self.operation.attributes
        return str(found[contract.COMBINE].value) if contract.COMBINE in found else None

    @property
    def combiner(self) -> Combiner:
        assert self.combine is not None
        return ops.COMBINERS[self.combine]

    def input_index(self, position: int, loops: Index) -> Index:
        """The element of an input that the iteration `loops` reads."""
        return tuple(_evaluate(item, loops) for item in self.maps[position].results)

    def result_index(self, position: int, index: Index) -> Index:
        """The element of the result that an element of an input goes to, if there is just one."""
        loops: list[Dim] = [0] * self.result.rank
        for item, expression in zip(index, self.maps[position].results, strict=True):
            if isinstance(expression, ir.AffineDimExpr):
                loops[expression.position] = item
        return tuple(loops)


@dataclass(frozen=True)
class Contraction:
    """A contraction seen as matrices: for each batch, [m, k] x [k, n].

    n is the result's last axis. Its other axes are rows if only the left operand has them, and
    else the batch. Each of batch, m and k is a flat position over its own axes.
    """

    op: Structured

    @cached_property
    def row_axes(self) -> list[int]:
        loops = tuple(dims.symbol(f"%{loop}") for loop in range(self.op.maps[0].n_dims))
        used = set().union(*map(dims.symbols, self.op.input_index(1, loops)))
        return [a for a in range(self.op.result.rank - 1) if not dims.symbols(loops[a]) & used]

    @cached_property
    def batch_axes(self) -> list[int]:
        return [axis for axis in range(self.op.result.rank - 1) if axis not in self.row_axes]

    @property
    def batch(self) -> Dim:
        return dims.product(self._sizes(self.batch_axes))

    @property
    def m(self) -> Dim:
        return dims.product(self._sizes(self.row_axes))

    @property
    def n(self) -> Dim:
        return self.op.result.shape[-1]

    @property
    def k(self) -> Dim:
        return dims.product(self.op.reduced)

    def result_index(self, batch: Dim, m: Dim, n: Dim) -> Index:
        items: dict[int, Dim] = {}
        for axes, position in ((self.batch_axes, batch), (self.row_axes, m)):
            items.update(zip(axes, delinearize(position, self._sizes(axes)), strict=True))
        return (*(items[axis] for axis in sorted(items)), n)

    def lhs(self, batch: Dim, m: Dim, k: Dim | Index) -> tuple[Value, Index]:
        """`k` is flat, or has an item for each of `op.reduced`."""
        return self._operand(0, self.result_index(batch, m, 0), k)

    def rhs(self, batch: Dim, k: Dim | Index, n: Dim) -> tuple[Value, Index]:
        return self._operand(1, self.result_index(batch, 0, n), k)

    def _operand(self, position: int, index: Index, k: Dim | Index) -> tuple[Value, Index]:
        inner = k if isinstance(k, tuple) else delinearize(k, self.op.reduced)
        return self.op.inputs[position], self.op.input_index(position, index + inner)

    def _sizes(self, axes: Sequence[int]) -> Shape:
        return tuple(self.op.result.shape[axis] for axis in axes)


@dataclass(frozen=True)
class Attention:
    """softmax(logits) x values, where the logits are elementwise in the scores.

    `scores` and `output` are contractions whose results differ only in their last axis.
    """

    scores: Structured
    logits: Value
    output: Structured
    nan_to_zero: bool


@dataclass(frozen=True)
class StretchedAxis:
    """An axis of `source` that is broadcast if its size turns out to be 1."""

    source: Value
    axis: int
    size: Dim

    @property
    def repeats(self) -> Dim:
        """How many elements of the result each one of the source becomes."""
        return self.size - self.source.shape[self.axis] + 1


class Kernel:
    def __init__(self, function: func.FuncOp) -> None:
        self.function = function
        self.name: str = function.name.value
        self.device: str = function.attributes["device"].value
        self.sizes = size_arguments(function)
        arguments = list(function.arguments)
        self.inputs = [Value(value) for value in arguments[: len(arguments) - len(self.sizes)]]
        operations = [view.operation for view in function.entry_block.operations]
        self.output = Value(operations[-1].operands[0])
        self.structured = {
            Value(found.result): Structured(found)
            for found in operations
            if found.name in contract.STRUCTURED
        }
        self._marked = [(role, found) for found in operations if (role := role_of(found))]

    @property
    def role(self) -> Role | None:
        """The root's role; None if every element of the output can be computed alone."""
        return self._marked[-1][0] if self._marked else None

    @cached_property
    def root(self) -> Value:
        """The tensor whose elements the schedule computes, and hands to the epilogue."""
        return Value(contract.root_of(self._marked[-1][1])) if self._marked else self.output

    @property
    def parallel_loop(self) -> ir.Operation:
        """The `scf.parallel` of a sequential kernel."""
        return self._marked[-1][1]

    @property
    def writes_in_place(self) -> bool:
        """Whether it stores only part of its output: an element in each parallel iteration."""
        operations = self.function.entry_block.operations
        return any(contract.HOLDS_FIRST_INPUT in view.attributes for view in operations)

    @property
    def statistics(self) -> list[Structured]:
        """What a row of the root needs first, in order."""
        return [op for op in self.structured.values() if op.role == Role.STATISTIC]

    @cached_property
    def attention(self) -> Attention | None:
        marked = [op for op in self.structured.values() if op.role in (Role.CONTRACTION, Role.ROWS)]
        if len(marked) != 3:
            return None
        scores, shares, output = marked
        nan_to_zero = bool(shares.operation.attributes[contract.NAN_TO_ZERO].value)
        return Attention(scores, shares.inputs[0], output, nan_to_zero)

    @cached_property
    def unmasked_logits(self) -> Value | None:
        """What attention's last selections and additions before the softmax work on, if any."""
        assert self.attention is not None
        value, derived = self.attention.logits, [self.attention.scores.result]
        for source in derived:
            users = (Value(contract.consumer(use).result) for use in source.mlir.uses)
            derived += [] if source == value else [x for x in users if x not in derived]
        found = None
        while (op := self.structured.get(value)) and op.combine is None:
            inner = [x for x in op.inputs if x in derived]
            names = {view.operation.name for view in op.body.operations}
            if len(inner) != 1 or inner[0].dtype == BOOL or not names <= _MASKING:
                break
            value = inner[0]
            found = value if len(op.inputs) > 1 else found
        return found

    @cached_property
    def stretches(self) -> dict[Value, StretchedAxis]:
        """By their results."""
        found = {}
        for result, op in self.structured.items():
            if contract.STRETCHES in op.operation.attributes:
                axis = op.operation.attributes[contract.STRETCHES].value
                read = next(view for view in op.body.operations if view.name == "tensor.extract")
                found[result] = StretchedAxis(Value(read.operands[0]), axis, result.shape[axis])
        return found

    def output_index(self, index: Index, repeat: Callable[[StretchedAxis], Dim]) -> Index:
        """Where an element of the root ends up. `repeat` says which of its copies is meant."""
        value = self.root
        while value != self.output:
            use = next(value.mlir.uses)
            result = Value(contract.consumer(use).result)
            if stretch := self.stretches.get(result):
                axis = stretch.axis
                index = (*index[:axis], index[axis] + repeat(stretch), *index[axis + 1 :])
            elif result in self.structured:
                index = self.structured[result].result_index(use.operand_number, index)
            else:
                index = reshaped(index, value.shape, result.shape)
            value = result
        return index


def reshaped(index: Index, old: Shape, new: Shape) -> Index:
    """The same element under another shape. Axes that both begin or end with keep their index."""
    if old and new and old[-1] == new[-1]:
        return (*reshaped(index[:-1], old[:-1], new[:-1]), index[-1])
    if old and new and old[0] == new[0]:
        return (index[0], *reshaped(index[1:], old[1:], new[1:]))
    return delinearize(linearize(index, old), new)


def _evaluate(expression: ir.AffineExpr, loops: Index) -> Dim:
    if isinstance(expression, ir.AffineDimExpr):
        return loops[int(expression.position)]
    if isinstance(expression, ir.AffineConstantExpr):
        return int(expression.value)
    lhs, rhs = _evaluate(expression.lhs, loops), _evaluate(expression.rhs, loops)
    if isinstance(expression, ir.AffineAddExpr):
        return lhs + rhs
    if isinstance(expression, ir.AffineMulExpr):
        return lhs * rhs
    return lhs // rhs if isinstance(expression, ir.AffineFloorDivExpr) else lhs % rhs
