"""Moves each group of ops into a function of its own, which equal groups share."""

from __future__ import annotations

import itertools
from collections.abc import Hashable

from mlir import ir
from mlir.dialects import func

from hexir.dialect import attributes, dims, locations, ops
from hexir.dialect.graph import Node, Program, Value
from hexir.dialect.kernels import TWIN_OF, call_kernel, declare_kernel
from hexir.dialect.storage import STREAMED
from hexir.passes.fusion.bodies import Body, pass_differing_scalars
from hexir.passes.fusion.grouping import find_groups
from hexir.passes.fusion.workspaces import add_workspaces
from hexir.passes.placement.partition import dissolve_regions
from hexir.passes.streaming import is_streamed
from hexir.passes.work import flops


def fuse(program: Program) -> None:
    program.remove_dead_code()
    bodies = []
    for block in program.main.blocks():
        order = {node: position for position, node in enumerate(block.nodes)}
        bodies += [
            Body.of(sorted(group.nodes, key=order.__getitem__))
            for group in find_groups(program, block)
        ]
    pass_differing_scalars(bodies)
    bodies += add_workspaces(program, bodies)
    outliner = _Outliner(program)
    for old, new in [(body.last.result, outliner.call(body)) for body in bodies]:
        old.mlir.replace_all_uses_with(new)
    dissolve_regions(program)
    program.remove_dead_code()


class _Outliner:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.kernels: dict[Hashable, ops.Dispatch] = {}
        self.originals: dict[Hashable, str] = {}
        self.first_origins: dict[Node, ir.Location] = {}
        self.numbers = itertools.count(len(program.module.body.operations) - 1)

    def call(self, body: Body) -> ir.Value:
        members, inputs, nodes, last = body.members, body.inputs, body.nodes, body.last
        notes = {name: ir.StringAttr.get(text) for name, text in body.notes.items()}
        if (key := body.key()) not in self.kernels:
            name, sizes = f"{_title(members)}_{next(self.numbers)}", _sizes(inputs, nodes)
            self.kernels[key] = ops.Dispatch(name, sizes, sum(map(flops, members)), _written(last))
            unnamed = {
                unknown.name: dims.symbol(f"%{n}")
                for n, size in enumerate(sizes)
                for unknown in dims.symbols(size)
            }
            first = self.originals.setdefault(body.key(sizes=unnamed), name) if sizes else name
            twin = {} if first == name else {TWIN_OF: ir.StringAttr.get(first)}
            self.define(name, inputs, sizes, nodes, notes | twin)

        if is_streamed(members):  # Only the call says so, since the kernel is the same.
            notes["weights"] = ir.StringAttr.get(STREAMED)
        origin = locations.merged(list(map(self.origin, members)))
        with ir.InsertionPoint(last.mlir), origin:
            return call_kernel(self.kernels[key], inputs, last.result.type, notes).mlir

    def origin(self, node: Node) -> ir.Location:
        """A view in a thousand kernels may stand for a thousand nodes. Only one names them all."""
        if node in self.first_origins:
            return self.first_origins[node]
        self.first_origins[node] = locations.first(node.mlir.location)
        return node.mlir.location

    def define(
        self,
        name: str,
        inputs: list[Value],
        sizes: dims.Shape,
        nodes: list[Node],
        notes: dict[str, ir.Attribute],
    ) -> None:
        function = declare_kernel(self.program, name, inputs, sizes, nodes[-1].result.type, notes)
        block = function.add_entry_block()
        copies = dict(zip(inputs, block.arguments, strict=False))
        with ir.InsertionPoint(block):
            for node in nodes:
                copies[node.result] = ir.Operation.create(
                    node.op.name,
                    [node.result.mlir.type],
                    [copies[operand] for operand in node.operands],
                    attributes.encode(node.op),
                    loc=node.mlir.location,
                ).result
            func.ReturnOp([copies[nodes[-1].result]])


def _written(node: Node) -> dims.Shape:
    if not isinstance(op := node.op, ops.Write):
        return ()
    x, part = node.operands
    return op.axis, op.place(x.type), part.shape[op.axis]


def _sizes(inputs: list[Value], nodes: list[Node]) -> dims.Shape:
    tensors = [*inputs, *(node.result for node in nodes)]
    found = set().union(*(dims.symbols(size) for x in tensors for size in x.shape))
    found = found.union(*(node.op.symbols for node in nodes))
    return tuple(map(dims.from_atom, sorted(found, key=str)))


def _title(nodes: list[Node]) -> str:
    """Names a kernel after its heaviest ops."""
    heavy = [n for n in nodes if not isinstance(n.op, ops.Elementwise | ops.Movement)]
    if any(isinstance(node.op, ops.Softmax) for node in heavy) and isinstance(
        heavy[-1].op, ops.Linear
    ):
        return "attention"
    return (heavy or nodes)[-1].op.name.removeprefix("hexir.")
