"""Adding nodes to a program."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from mlir import ir
from mlir.dialects import builtin, scf, tensor

from hexir.dialect import attributes, dims, folding, locations, mlir_types, ops, types
from hexir.dialect.abstract_builder import AbstractBuilder, AnyBuilder
from hexir.dialect.bounds import Bounds
from hexir.dialect.complaints import Complaint
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.graph import Block, Node, Program, Value
from hexir.dialect.op import Op, infer, require
from hexir.dialect.types import BOOL, Array, TensorType
from hexir.dialect.weights import Loader


class Builder(AbstractBuilder[Value]):
    """`g(ops.Add(), x, 1)` adds a node and gives its result.

    In an imported program, small ops on constants and sizes are folded as they are built.
    """

    def __init__(self, program: Program, before: Node | None = None) -> None:
        """Builds before a node, whose origin and annotations new nodes take, or at the end."""
        self.program = program
        self.built: list[Node] = []
        """What it has added so far, outside any body of its own."""
        self._anchor = (before or program.main.terminator).mlir
        self._location = self._anchor.location
        found = self._anchor.attributes
        self._annotations = {key: found[key] for key in attributes.ANNOTATIONS if key in found}

    def __call__(self, op: Op, *operands: Value | float) -> Value:
        """A number takes the element type of the last tensor among the operands."""
        values = self._tensors(operands)
        result = infer(op, [value.type for value in values])
        assert result is not None, f"{op.name} has no result: use effect()"
        if self.program.imported and all(_is_small(x) for x in (result, *(v.type for v in values))):
            folded = folding.fold(self.program, op, values, result)
            if folded is not None:
                return self.known(folded, result.dtype)
        return self._create(op, values, [result]).result

    def effect(self, op: Op, *operands: Value) -> None:
        infer(op, [value.type for value in operands])
        self._create(op, operands, [])

    @contextmanager
    def source(self, origin: str | ir.Location, part_of: str | None = None) -> Iterator[None]:
        saved = self._location, self._annotations
        self._location = ir.Location.name(origin) if isinstance(origin, str) else origin
        if part_of:
            self._annotations = {**self._annotations, "part_of": ir.StringAttr.get(part_of)}
        try:
            yield
        finally:
            self._location, self._annotations = saved

    @contextmanager
    def inserting(self) -> Iterator[None]:
        """Ops that are built inside with MLIR's own builders go where this one's would."""
        with ir.InsertionPoint(self._anchor), self._location:
            yield

    def absorb(self, *nodes: Node) -> None:
        """Nodes built from now on also stand for these."""
        self._location = locations.merged([*(n.mlir.location for n in nodes), self._location])

    def constant(self, array: Array) -> Value:
        types.require_supported(array.dtype)
        if array.size > folding.SMALL and not any(array.strides):
            return self(ops.Broadcast(array.shape), self.constant(np.asarray(array.flat[0])))
        return self.deferred(TensorType(array.shape, array.dtype), lambda: array)

    def deferred(self, kind: TensorType, load: Loader, name: str = "computed") -> Value:
        """A constant. A large one is loaded whenever it is needed, and not kept."""
        weights = self.program.weights
        op = (
            ops.Constant(types.Dense.of(load()))
            if _is_small(kind)
            else weights.add(kind, load, name)
        )
        return self._create(op, [], [kind]).result

    @property
    def bounds(self) -> Bounds:
        return self.program.bounds

    def elements(self, value: Value) -> Array | None:
        return folding.known(self.program, value)

    def check_at_run_time(self, size: Dim, complaint: Complaint) -> None:
        if place := locations.describe(self._location):
            complaint = Complaint("{}: {}", place, complaint)
        self.effect(ops.Require(size, *complaint.flattened()))

    def bind(self, size: Value, limit: Dim = -1) -> Dim:
        name = self._new_symbol()
        self.effect(ops.Bind(name, limit), size)
        return dims.symbol(name)

    def branch(
        self,
        condition: Value,
        then: Callable[[], Sequence[Value]],
        otherwise: Callable[[], Sequence[Value]],
    ) -> list[Value]:
        """An `If`. The two functions build its bodies with this builder."""
        _require_flag(condition)
        # The result types are known only once the bodies are built, so they start in a draft.
        with self.inserting():
            flag = tensor.extract(condition.mlir, [])
            draft = scf.IfOp(flag, [], has_else=True)
        arms = [self._fill(draft.then_block, then), self._fill(draft.else_block, otherwise)]
        require(len(arms[0]) == len(arms[1]), "the branches give different numbers of results")
        defines: list[str] = []
        results = [self._common_type(a.type, b.type, defines) for a, b in zip(*arms, strict=True)]
        with self.inserting():
            final = scf.IfOp(flag, list(map(mlir_types.type_to_mlir, results)), has_else=True)
        for old, new, outputs in zip(draft.regions, final.regions, arms, strict=True):
            for view in list(old.blocks[0].operations)[:-1]:
                new.blocks[0].append(view)
            with ir.InsertionPoint(new.blocks[0]):
                scf.YieldOp(_relabelled(outputs, results))
        draft.erase()
        return self._finish(final.operation, ops.If(tuple(defines)))

    def loop(
        self, initial: Sequence[Value], body: Callable[[list[Value]], Sequence[Value]]
    ) -> list[Value]:
        """A `While`. If a carried value changes shape, `body` is built again with that size named."""
        _require_flag(initial[0])
        carried = [value.type for value in initial]
        defines: list[str] = []
        while True:
            kinds = list(map(mlir_types.type_to_mlir, carried))
            with self.inserting():
                loop = scf.WhileOp(kinds, _relabelled(initial, carried))
            head, block = (region.blocks.append(*kinds) for region in loop.regions)
            with ir.InsertionPoint(head):
                scf.ConditionOp(tensor.extract(head.arguments[0], []), list(head.arguments))
            outputs = self._fill(block, body, Block(block).inputs)
            require(
                len(outputs) == len(carried), "the loop's body gives too few or too many values"
            )
            pairs = zip(carried, outputs, strict=True)
            wider = [self._common_type(kind, value.type, defines) for kind, value in pairs]
            if wider == carried:
                break
            loop.erase()
            carried = wider
        Block(block).terminator.mlir.erase()
        with ir.InsertionPoint(block):
            scf.YieldOp(_relabelled(outputs, carried))
        return self._finish(loop.operation, ops.While(tuple(defines)))

    def _tensors(self, operands: Sequence[Value | float]) -> list[Value]:
        tensors = [x for x in operands if isinstance(x, Value)]
        return [x if isinstance(x, Value) else self.scalar(x, tensors[-1].dtype) for x in operands]

    def _create(self, op: Op, operands: Sequence[Value], results: Sequence[TensorType]) -> Node:
        created = ir.Operation.create(
            op.name,
            list(map(mlir_types.type_to_mlir, results)),
            [value.mlir for value in operands],
            {**attributes.encode(op), **self._annotations},
            loc=self._location,
            ip=ir.InsertionPoint(self._anchor),
        )
        self.built.append(Node(created.operation))
        return self.built[-1]

    def _fill(
        self, block: ir.Block, build: Callable[..., Sequence[Value]], *inputs: object
    ) -> list[Value]:
        saved = self._anchor, self.built
        self._anchor, self.built = scf.YieldOp([], ip=ir.InsertionPoint(block)).operation, []
        try:
            return list(build(*inputs))
        finally:
            self._anchor, self.built = saved

    def _finish(self, operation: ir.Operation, op: ops.Control) -> list[Value]:
        for key, attribute in attributes.encode(op).items():
            operation.attributes[key] = attribute
        return Node(operation).results

    def _new_symbol(self) -> str:
        found = self.program.module.operation.attributes
        count = found["hexir.symbols"].value + 1 if "hexir.symbols" in found else 1
        found["hexir.symbols"] = mlir_types.dim_to_mlir(count)
        return f"_size{count}"

    def _common_type(self, a: TensorType, b: TensorType, defines: list[str]) -> TensorType:
        """`a` with a new name for each size that `b` may not share."""
        require(a.rank == b.rank and a.dtype == b.dtype, f"one value is both {a} and {b}")

        def common(first: Dim, second: Dim) -> Dim:
            if first == second or str(first) in defines:
                return first
            defines.append(self._new_symbol())
            return dims.symbol(defines[-1])

        shape: Shape = tuple(map(common, a.shape, b.shape))
        return a.with_shape(shape)


def ir_builder(g: AnyBuilder) -> Builder:
    """For code that needs the program itself, and so cannot run on a tape."""
    assert isinstance(g, Builder)
    return g


def _is_small(kind: TensorType) -> bool:
    return isinstance(kind.size, int) and kind.size <= folding.SMALL


def _require_flag(value: Value) -> None:
    require(value.type == TensorType((), BOOL), f"needs a boolean scalar, got {value.type}")


def _relabelled(values: Sequence[Value], kinds: Sequence[TensorType]) -> list[ir.Value]:
    return [
        value.mlir
        if value.type == kind
        else builtin.UnrealizedConversionCastOp(
            [mlir_types.type_to_mlir(kind)], [value.mlir]
        ).result
        for value, kind in zip(values, kinds, strict=True)
    ]
