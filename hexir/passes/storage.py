"""Decides which of a fused program's tensors are textures, and carries that out."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mlir import ir
from mlir.dialects import func

from hexir.dialect import attributes, dims, ops
from hexir.dialect.bounds import Bounds, bounded
from hexir.dialect.builder import Builder
from hexir.dialect.graph import HOST, Block, Node, Program, Value
from hexir.dialect.kernels import supplied_code
from hexir.dialect.storage import BUFFER, CHANNELS, TEXTURE, set_texture_widths
from hexir.dialect.types import TensorType
from hexir.options import STORAGES, Rule
from hexir.passes.fusion.fuse import fuse
from hexir.passes.placement.rules import deciding_rule
from hexir.spelling import suggest

_POINTWISE = (ops.Elementwise, ops.Movement, ops.Gather, ops.Constant, ops.Sizes, ops.Iota)
_IN_RUNS = (ops.Linear, ops.Windowed, ops.Reduce, ops.Softmax, ops.LogSoftmax, ops.LayerNorm)
# What every Vulkan and CUDA device allows.
LARGEST_SIDE = 4096
_CONVERSIONS = {
    BUFFER: "converted, for a transfer or a custom kernel",
    TEXTURE: "converted, for the kernels that read it",
}


def assign_storage(program: Program, rules: Sequence[Rule] = ()) -> None:
    """Does nothing, unless a rule or an attribute speaks of storage."""
    if rules or any(node.annotation("storage") for node in program.main.walk()):
        add_conversions(program, choose(program, rules))
        specialise_kernels(program)


class StorageChoice(NamedTuple):
    kind: str
    reason: str


def choose(program: Program, rules: Sequence[Rule]) -> dict[Node, StorageChoice]:
    """For each kernel's call and each upload. What is inferred never costs a conversion."""
    accesses = KernelAccesses(program)
    nodes = [node for node in program.main.walk() if _stores_a_tensor(node)]
    choices = {}
    for node in nodes:
        if wish := _wish(node, accesses, rules):
            choices[node] = _granted(wish, node, accesses, program)
    asked_for = {node for node, choice in choices.items() if choice.kind == TEXTURE}

    def infer(node: Node) -> StorageChoice:
        users = [reader for reader, _ in readers(node.result)]
        sources = (choices.get(source) for source in map(writer, node.operands) if source)
        if accesses.writes_texels(node) and all(map(accesses.reads_textures, users)):
            if asked_for.intersection(users):
                return StorageChoice(TEXTURE, "it feeds a texture")
            if accesses.is_pointwise(node) and any(x and x.kind == TEXTURE for x in sources):
                return StorageChoice(TEXTURE, "follows its operand")
        return StorageChoice(BUFFER, "default")

    for node in nodes:
        choices[node] = choices.get(node) or _granted(infer(node), node, accesses, program)
    return choices


def _stores_a_tensor(node: Node) -> bool:
    return isinstance(node.op, ops.Dispatch) or (
        isinstance(node.op, ops.Transfer) and node.device != HOST
    )


def _wish(node: Node, accesses: KernelAccesses, rules: Sequence[Rule]) -> StorageChoice | None:
    """An attribute, or else the last rule that matches any of the ops that were fused."""
    if written := node.annotation("storage"):
        if written not in STORAGES:
            raise node.error(f"unknown storage '{written}'{suggest(written, STORAGES)}")
        return StorageChoice(written, "storage attribute")
    # Equal groups share a function, whose ops have the names of only one of them.
    selectors = {member.op.name for member in accesses.members(node)}
    matching = (x for x in reversed(rules) if x.selector in selectors or deciding_rule([x], node))
    rule = next(matching, None)
    return StorageChoice(rule.choice, f"rule {rule}") if rule else None


def _granted(
    wish: StorageChoice, node: Node, accesses: KernelAccesses, program: Program
) -> StorageChoice:
    obstacle = _obstacle(node, accesses, program) if wish.kind == TEXTURE else None
    return StorageChoice(BUFFER, f"not a texture: {obstacle}") if obstacle else wish


def _obstacle(node: Node, accesses: KernelAccesses, program: Program) -> str | None:
    if node.device in (None, HOST):
        return "it is computed on the CPU"
    if isinstance(node.op, ops.Dispatch) and node.op.writes:
        return "it is written in place"
    try:
        texture_width(node.result.type, program.bounds)
    except NoTexture as reason:
        return str(reason)
    if accesses.writes_texels(node) or any(
        accesses.reads_textures(x) for x, _ in readers(node.result)
    ):
        return None
    return "it is written and read only as a buffer"


class KernelAccesses:
    """How the nodes of a fused program read and write their tensors."""

    def __init__(self, program: Program) -> None:
        self._functions = ir.SymbolTable(program.module.operation)

    def function(self, node: Node) -> func.FuncOp | None:
        """The kernel that a node calls, unless its code is a user's."""
        op = node.op
        function = self._functions[op.kernel] if isinstance(op, ops.Dispatch) else None
        return None if function is None or supplied_code(function) else function

    def members(self, node: Node) -> list[Node]:
        """The ops that a node stands for."""
        function = self.function(node)
        return [node] if function is None else Block(function.entry_block).nodes

    def reads_textures(self, node: Node) -> bool:
        is_in_place = isinstance(node.op, ops.Dispatch) and node.op.writes
        return self.function(node) is not None and not is_in_place

    def is_pointwise(self, node: Node) -> bool:
        return all(isinstance(member.op, _POINTWISE) for member in self.members(node))

    def writes_texels(self, node: Node) -> bool:
        """Whether each thread has four neighbours to store at once, as a texture demands."""
        roots = [member for member in self.members(node) if not isinstance(member.op, _POINTWISE)]
        return not roots or (
            isinstance(roots[-1].op, _IN_RUNS)
            and _ends_in_texels(roots[-1].result)
            and _ends_in_texels(node.result)
        )


def writer(value: Value) -> Node | None:
    while (producer := value.producer) and isinstance(producer.op, ops.Reshape):
        value = producer.operands[0]
    return producer


def readers(value: Value) -> Iterator[tuple[Node, int]]:
    """Each with the position of its operand."""
    for use in list(value.mlir.uses):
        user = Node(use.owner.operation)
        if isinstance(user.op, ops.Reshape):
            yield from readers(user.result)
        else:
            yield user, use.operand_number


def _ends_in_texels(value: Value) -> bool:
    return value.rank > 0 and value.shape[-1] % CHANNELS == 0


class NoTexture(Exception):
    """Says why a tensor cannot be a texture."""


def texture_width(kind: TensorType, bounds: Bounds) -> int:
    """A row holds whole axes if it can, and as many as it can, so an image's rows stay rows."""
    if kind.dtype.itemsize > 4:
        raise NoTexture(f"no texture holds {kind.dtype}")
    if unbounded := sorted({symbol.name for symbol in dims.symbols(kind.size)} - set(bounds)):
        raise NoTexture(f"{unbounded[0]} has no bounds")
    size = bounded(kind.size, bounds)
    if not dims.at_most(1, size):
        raise NoTexture("it can be empty")

    static = itertools.takewhile(lambda n: isinstance(n, int), reversed(kind.shape))
    lengths = [n for n in itertools.accumulate(static, lambda a, b: a * b) if isinstance(n, int)]
    if not lengths or lengths[-1] % CHANNELS:
        raise NoTexture(f"its last axes do not make whole texels of {CHANNELS} elements")
    texels = lengths[-1] // CHANNELS
    whole_axes = [n // CHANNELS for n in reversed(lengths) if n % CHANNELS == 0]
    divisors = (n for n in range(min(texels, LARGEST_SIDE), 0, -1) if texels % n == 0)
    for width in itertools.chain(whole_axes, divisors):
        if width <= LARGEST_SIDE and dims.at_most(size, width * CHANNELS * LARGEST_SIDE):
            return width
    raise NoTexture(f"it fits in no texture of up to {LARGEST_SIDE} by {LARGEST_SIDE} texels")


def add_conversions(program: Program, choices: Mapping[Node, StorageChoice]) -> None:
    """Annotates each node with what it writes. A tensor is converted at most once."""
    accesses = KernelAccesses(program)
    conversions = []
    for node, choice in choices.items():
        node.annotate(storage=choice.kind, reason=choice.reason)
        if choice.kind != TEXTURE:
            continue
        is_direct = accesses.writes_texels(node)
        if not is_direct:
            node.annotate(storage=BUFFER, reason=f"{choice.reason}, but not written as texels")
        if uses := [x for x in readers(node.result) if accesses.reads_textures(x[0]) != is_direct]:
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
    accesses = KernelAccesses(program)
    copies: dict[str, dict[tuple[int, ...], str]] = {}

    def width(value: Value) -> int:
        source = writer(value)
        if source and isinstance(source.op, ops.Dispatch):
            is_texture = source.annotation("storage") == TEXTURE
            return texture_width(source.result.type, program.bounds) if is_texture else 0
        return 0

    for node in program.main.find(ops.Dispatch):
        if (function := accesses.function(node)) is None:
            continue
        name = function.name.value
        widths = tuple(map(width, (*node.operands, node.result)))
        known = copies.setdefault(name, {})
        if widths not in known:
            if known:
                function = function.operation.clone(ir.InsertionPoint(program.function))
                function.attributes["sym_name"] = ir.StringAttr.get(f"{name}_{len(known)}")
            set_texture_widths(function, widths)
            known[widths] = function.attributes["sym_name"].value
        node.mlir.attributes["callee"] = ir.FlatSymbolRefAttr.get(known[widths])
