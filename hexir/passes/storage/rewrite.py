"""Carries out the choices of storage."""

from __future__ import annotations

from collections.abc import Mapping

from mlir import ir

from hexir.dialect import attributes, ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import HOST, Node, Program, Value
from hexir.dialect.storage import BUFFER, TEXTURE, set_texture_widths
from hexir.passes.fusion.fuse import fuse
from hexir.passes.storage.choose import Choice
from hexir.passes.storage.flow import Flow, readers, writer
from hexir.passes.storage.shapes import texture_width

_CONVERSIONS = {
    BUFFER: "converted, for a transfer or a custom kernel",
    TEXTURE: "converted, for the kernels that read it",
}


def add_conversions(program: Program, choices: Mapping[Node, Choice]) -> None:
    """Annotates each node with what it writes. A tensor is converted at most once."""
    flow = Flow(program)
    conversions = []
    for node, choice in choices.items():
        node.annotate(storage=choice.kind, reason=choice.reason)
        if choice.kind != TEXTURE:
            continue
        is_direct = flow.writes_texels(node)
        if not is_direct:
            node.annotate(storage=BUFFER, reason=f"{choice.reason}, but not written as texels")
        if uses := [x for x in readers(node.result) if flow.reads_textures(x[0]) != is_direct]:
            conversions.append((node, BUFFER if is_direct else TEXTURE, uses))
    for node, kind, uses in conversions:
        _convert(program, node, kind, uses)
    if conversions:
        fuse(program)
    for node in program.main.walk():
        written = node.annotation("storage")
        if written in _CONVERSIONS and not node.annotation("reason"):
            node.annotate(reason=_CONVERSIONS[written])


def _convert(program: Program, node: Node, kind: str, uses: list[tuple[Node, int]]) -> None:
    """A conversion is a kernel that copies."""
    source, op = node.result.mlir, ops.Broadcast(node.result.shape)
    with ir.InsertionPoint.after(node.mlir), node.mlir.location:
        copy = ir.Operation.create(op.name, [source.type], [source], attributes.encode(op))
    converted = Node(copy.operation)
    converted.annotate(device=node.device or HOST, storage=kind)
    for reader, position in uses:
        shape = Value(reader.mlir.operands[position]).shape
        view = Builder(program, reader).reshape(converted.result, shape)
        if view != converted.result and view.producer:
            view.producer.annotate(device=node.device or HOST)
        reader.mlir.operands[position] = view.mlir


def specialise_kernels(program: Program) -> None:
    """Gives each kernel the widths of its textures, with a copy for each other set of them."""
    flow = Flow(program)
    variants: dict[str, dict[tuple[int, ...], str]] = {}

    def width(value: Value) -> int:
        source = writer(value)
        if source and isinstance(source.op, ops.Dispatch):
            is_texture = source.annotation("storage") == TEXTURE
            return texture_width(source.result.type, program.bounds) if is_texture else 0
        return 0

    for node in program.main.find(ops.Dispatch):
        if (function := flow.function(node)) is None:
            continue
        name = function.name.value
        widths = tuple(map(width, (*node.operands, node.result)))
        known = variants.setdefault(name, {})
        if widths not in known:
            if known:
                function = function.operation.clone(ir.InsertionPoint(program.function))
                function.attributes["sym_name"] = ir.StringAttr.get(f"{name}_{len(known)}")
            set_texture_widths(function, widths)
            known[widths] = function.attributes["sym_name"].value
        node.mlir.attributes["callee"] = ir.FlatSymbolRefAttr.get(known[widths])
