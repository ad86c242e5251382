"""Computes only the part of a tensor that a slice or a gather keeps.

A classifier reads one token of its last layer, and a decoder the last row of its logits. The cut
moves up through every op that treats rows apart, until some user needs the whole tensor.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from dataclasses import dataclass, field

from hexir.dialect import dims, ops
from hexir.dialect.builder import Builder
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.graph import Block, Node, Program, Value
from hexir.passes.prepare.simplify import simplify
from hexir.passes.rewriting import operand_axes, splat_of


@dataclass(frozen=True)
class _Cut:
    """Of a tensor seen as [any, size, stride], keeps `length` from `start` on the middle axis.

    Said in this way, it is the same cut on both sides of a reshape.
    """

    size: Dim
    stride: Dim
    start: Dim
    length: int
    origin: Node = field(compare=False)

    def axis_in(self, shape: Shape) -> int | None:
        """The axis that the middle one is, or is merged into."""
        for axis in range(len(shape)) if 0 not in shape else ():
            inner = dims.product(shape[axis + 1 :])
            if _divides(inner, self.stride) and _divides(
                self.size * (self.stride // inner), shape[axis]
            ):
                return axis
        return None

    def kept(self, shape: Shape) -> Shape:
        axis = self.axis_in(shape)
        return tuple(n // self.size * self.length if a == axis else n for a, n in enumerate(shape))

    def apply(self, g: Builder, x: Value) -> Value:
        axis = self.axis_in(x.shape)
        assert axis is not None
        after = self.stride // dims.product(x.shape[axis + 1 :])
        before = x.shape[axis] // (self.size * after)
        outer = (*x.shape[:axis], *[before] * (before != 1))
        apart = g.reshape(x, (*outer, self.size, *[after] * (after != 1), *x.shape[axis + 1 :]))
        return g.reshape(g.slice(apart, len(outer), self.start, self.length), self.kept(x.shape))


# The cut that a node makes in each operand, or None where it needs the whole.
_Needs = list[_Cut | None]


def trim(program: Program) -> None:
    if [block for block in program.main.blocks() if _trim_block(program, block)]:
        simplify(program)


def _trim_block(program: Program, block: Block) -> bool:
    trimmed, needs = _follow_cuts(block)
    parts: dict[Value, Value] = {}
    checked: set[Dim] = set()

    def part(g: Builder, x: Value, cut: _Cut | None) -> Value:
        if cut is None or x in parts:
            return parts.get(x, x)
        # The cut now comes before the check that its origin has.
        for room in (cut.start, cut.size - cut.start - cut.length):
            if room not in checked:
                checked.add(room)
                with g.source(cut.origin.mlir.location):
                    g.require(room, "{}: an index is out of range", cut.origin.op.name)
        return cut.apply(g, x)

    for node in reversed(needs):
        g, op = Builder(program, node), node.op
        if cut := trimmed.get(node):
            if isinstance(op, ops.Reshape | ops.Broadcast):
                op = dataclasses.replace(op, shape=cut.kept(op.shape))
            pairs = zip(node.operands, needs[node], strict=True)
            parts[node.result] = g(op, *(part(g, x, need) for x, need in pairs))
        elif node.operands[0] in parts:
            taken = _take_from_part(g, node, parts[node.operands[0]])
            node.result.mlir.replace_all_uses_with(taken.mlir)
    return bool(trimmed)


def _follow_cuts(block: Block) -> tuple[dict[Node, _Cut], dict[Node, _Needs]]:
    """The nodes to trim; and, last first, what these and the slices after them need."""
    trimmed: dict[Node, _Cut] = {}
    needs: dict[Node, _Needs] = {}
    asked: defaultdict[Value, _Needs] = defaultdict(list)
    for node in reversed(block.nodes):
        if len(node.results) != 1:
            continue
        cuts = asked.get(node.result, [])
        agreed = len(set(cuts)) == 1 and len(cuts) == len(list(node.result.mlir.uses))
        if agreed and cuts[0] and (found := _operand_cuts(node, cuts[0])):
            trimmed[node], needs[node] = cuts[0], found
        elif cut := _own_cut(node):
            needs[node] = [cut]
        for operand, need in zip(node.operands, needs.get(node, ()), strict=False):
            asked[operand].append(need)
    return trimmed, needs


def _own_cut(node: Node) -> _Cut | None:
    """The cut of a slice, or of a gather at one known index, if it drops at least half."""
    match node.op, node.operands:
        case ops.Slice(starts, steps, shape), [x]:
            spans = [(a, starts[a], n) for a, n in enumerate(shape) if steps[a] == 1 or n == 1]
        case ops.Gather(axis), [x, indices] if indices.type.size == 1:
            index = splat_of(indices)
            spans = [] if index is None else [(axis, int(index) + (index < 0) * x.shape[axis], 1)]
        case _:
            return None
    for axis, start, length in spans:
        size = x.shape[axis]
        if not isinstance(length, int) or not length or dims.at_most(size, 2 * length - 1):
            continue
        is_outside = dims.at_most(start, -1) or dims.at_most(size + 1, start + length)
        cut = _Cut(size, dims.product(x.shape[axis + 1 :]), start, length, node)
        known = dims.symbols(start) <= dims.symbols(size)
        if known and not is_outside and cut.axis_in(x.shape) == axis:
            return cut
    return None


def _take_from_part(g: Builder, node: Node, part: Value) -> Value:
    """What a slice or a gather gives, from the part that its cut leaves."""
    op = node.op
    if not isinstance(op, ops.Slice):
        return g(op, part, g.broadcast(g.scalar(0, node.operands[1].dtype), node.operands[1].shape))
    axes = zip(op.starts, node.operands[0].shape, part.shape, strict=True)
    starts = tuple(start if whole == kept else 0 for start, whole, kept in axes)
    return g(dataclasses.replace(op, starts=starts), part)


def _operand_cuts(node: Node, cut: _Cut) -> _Needs | None:
    """What a node needs to compute the part of its result that `cut` keeps, if less than all."""
    shape, operands = node.result.shape, node.operands
    if isinstance(node.op, ops.Reshape):
        return None if cut.axis_in(operands[0].shape) is None else [cut]
    axis = cut.axis_in(shape)
    if axis is None or not (axes := operand_axes(node, axis)):
        return None
    within = cut.stride // dims.product(shape[axis + 1 :])
    needs: _Needs = []
    for x, source in zip(operands, axes, strict=True):
        if source is None:
            needs.append(None)
            continue
        need = dataclasses.replace(cut, stride=within * dims.product(x.shape[source + 1 :]))
        # A product is fast with a quantised matrix only if it takes all of it.
        if need.axis_in(x.shape) != source or isinstance(x.op, ops.Decode):
            return None
        needs.append(need)
    return needs


def _divides(divisor: Dim, dividend: Dim) -> bool:
    return divisor != 0 and dividend // divisor * divisor == dividend
