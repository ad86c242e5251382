"""Decides which ops share a kernel.

A kernel has one result and at most one root: an op that combines many elements. The ops after the
root are its epilogue. The ops before it, or before the result, are computed where they are read.
Attention counts as one root, and so does a norm with the GPU's matrix-vector product after it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from hexir.dialect import ops
from hexir.dialect.graph import Block, Node, Program, Value
from hexir.dialect.kernels import rematerialised
from hexir.dialect.op import Op
from hexir.dialect.ops import VIEWS
from hexir.dialect.types import F32, FLOATS, HALVES, working_dtype
from hexir.hardware import kind_of
from hexir.passes.rewriting import behind_views, device_of
from hexir.passes.work import has_few_rows

# Bounds the time that LLVM takes over a kernel, and the number of its arguments.
MAX_NODES = 96
# Each reshape on the way to an element may double the size of the formula for its index.
_MOST_RESHAPES = 4
_LARGEST_HEAD = 256

# The cost per element that is still worth paying again, rather than storing the element.
_RECOMPUTE_IN_ROOT = 2
_RECOMPUTE_IN_GRID = 64
# All threads of a GPU's kernel with up to this many results compute a scalar sooner than a launch.
_MOST_SHARING_A_SCALAR = 1 << 22

_WINDOWED = (ops.Windowed, ops.WinogradInput)
_LIGHT = (ops.Elementwise, ops.Movement, ops.Gather)
# These read their own result back, so they can have no epilogue.
_IN_PLACE = (ops.ArgSort, ops.Scatter)
_TRANSFORMS = (ops.Scan, ops.WinogradInput, ops.WinogradOutput)
_REMATERIALISABLE = (ops.Sizes, ops.Iota, ops.Constant, ops.Reshape, ops.Decode, ops.Elementwise)
_ROOTS = (
    ops.Linear,
    ops.Windowed,
    ops.Reduce,
    ops.Softmax,
    ops.LogSoftmax,
    ops.LayerNorm,
    *_TRANSFORMS,
    *_IN_PLACE,
)


@dataclass(eq=False)
class Group:
    """The nodes of one kernel, and the last of them, whose result it stores."""

    last: Node
    nodes: set[Node] = field(default_factory=set)
    has_root: bool = False


@dataclass(frozen=True)
class _Read:
    """One way in which a kernel reads a value. Reads by the same `path` are at the same index."""

    group: Group
    path: tuple[Node, ...] = ()
    budget: float = math.inf


class _Graph:
    """A block's nodes, with their users found once."""

    def __init__(self, program: Program, block: Block) -> None:
        self.program, self.nodes = program, block.nodes
        self.order = {node: position for position, node in enumerate(self.nodes)}
        self._users: dict[Node, list[Node]] = {}

    def users(self, node: Node) -> list[Node]:
        """Some may be outside the block, and so not in `order`."""
        if node not in self._users:
            found = node.result.users
            self._users[node] = [self.nodes[self.order[x]] if x in self.order else x for x in found]
        return self._users[node]


def find_groups(program: Program, block: Block) -> list[Group]:
    """A view may be in several groups. Constants, aliases and the host's ops are in none."""
    graph = _Graph(program, block)
    rooted = _rooted_groups(graph)
    groups = []
    reads: dict[Node, list[_Read]] = {}
    for node in reversed(graph.nodes):
        if node in rooted:
            reads[node] = [_Read(rooted[node])]
        elif isinstance(node.op, _REMATERIALISABLE) and (steps := rematerialised(node.result)):
            # The host takes a constant as it is, but needs a kernel to compute anything else.
            for_host = not all(_can_compute(user, node.result) for user in graph.users(node))
            if for_host and not all(isinstance(x.op, ops.Constant | ops.Reshape) for x in steps):
                groups.append(Group(node, {node}))
        elif isinstance(node.op, _LIGHT) and (inlined := _inlined(node, graph, reads)):
            reads[node] = inlined
        elif isinstance(node.op, (*_LIGHT, ops.Write)) and not isinstance(node.op, ops.Reshape):
            reads[node] = [_Read(Group(node))]
        for read in reads.get(node, ()):
            read.group.nodes.add(node)
            if read.group.last == node:
                groups.append(read.group)
    return groups[::-1]


def _rooted_groups(graph: _Graph) -> dict[Node, Group]:
    """For each root and each node of its epilogue, their group."""
    rooted: dict[Node, Group] = {}
    for node in graph.nodes:
        if isinstance(node.op, _ROOTS) and node not in rooted:
            members = [node, *_epilogue(node, graph, rooted)]
            if joined := _attention(members, graph, rooted) or _normed_gemv(members, graph):
                members = joined + _epilogue(joined[-1], graph, rooted)
            rooted.update(dict.fromkeys(members, Group(members[-1], set(members), has_root=True)))
    return rooted


def _inlined(node: Node, graph: _Graph, reads: dict[Node, list[_Read]]) -> list[_Read]:
    """How kernels read the node, if it is better computed there than stored."""
    users = graph.users(node)
    if not all(user in reads for user in users):
        return []
    budgets: dict[tuple[Group, tuple[Node, ...]], float] = {}
    for user in users:
        for read in reads[user]:
            for operand in _operand_reads(graph, user, read, node.result):
                key = operand.group, operand.path
                budgets[key] = min(operand.budget, budgets.get(key, math.inf))
    found = [_Read(group, path, budget) for (group, path), budget in budgets.items()]
    if any(len(read.group.nodes) >= MAX_NODES for read in found):
        return []
    if any(_touches_destination(node, read.group.last) for read in found):
        return []
    if isinstance(node.op, ops.Reshape) and any(_is_tangled(read.path) for read in found):
        return []
    if _scatters(node.op) and any(isinstance(user.op, _WINDOWED) for user in users):
        return []  # Overlapping windows would repeat every scattered load.
    if isinstance(node.op, VIEWS) or _widens(node) or _is_cheap_scalar(node, graph, found):
        return found
    if len(found) != 1 or _cost(node.op) > found[0].budget:
        return []
    return [] if found[0].budget <= _RECOMPUTE_IN_ROOT and _ends_narrow(node, graph) else found


def _on_gpu(node: Node) -> bool:
    return kind_of(device_of(node)).product_tile is not None


def _widens(node: Node) -> bool:
    return node.op == ops.Cast(F32) and node.operands[0].dtype in HALVES


def _is_cheap_scalar(node: Node, graph: _Graph, reads: Sequence[_Read]) -> bool:
    """Whether each of a GPU's kernels that read this one number should compute it."""
    if not (isinstance(node.op, ops.Elementwise) and node.result.type.size == 1 and _on_gpu(node)):
        return False
    sizes = (graph.program.estimate(read.group.last.result.type.size) for read in reads)
    return isinstance(node.op, ops.Cast) or all(x <= _MOST_SHARING_A_SCALAR for x in sizes)


def _ends_narrow(node: Node, graph: _Graph) -> bool:
    """Whether this is a GPU's cast to fewer bytes, of what would otherwise be stored wide."""
    if not isinstance(node.op, ops.Cast) or not _on_gpu(node):
        return False
    wide = behind_views(node.operands[0], ops.Cast)
    if node.result.dtype.itemsize >= wide.dtype.itemsize or (source := wide.producer) is None:
        return False
    return isinstance(source.op, _LIGHT) and source in graph.order and len(graph.users(source)) == 1


def _can_compute(user: Node, value: Value) -> bool:
    """Whether the user's kernel can do without having the value in memory."""
    if isinstance(user.op, ops.Write):
        return user.operands[0] != value
    return isinstance(user.op, (*_LIGHT, *_ROOTS, ops.Decode))


def _touches_destination(node: Node, last: Node) -> bool:
    """A kernel that writes in place neither computes nor reads the tensor that it writes into."""
    return isinstance(last.op, ops.Write) and last.operands[0] in (node.result, *node.operands)


def _is_tangled(nodes: Sequence[Node]) -> bool:
    return sum(isinstance(node.op, ops.Reshape) for node in nodes) >= _MOST_RESHAPES


def _scatters(op: Op) -> bool:
    """Whether neighbours along the last axis cease to be so."""
    return isinstance(op, ops.Transpose) and op.perm[-1] != len(op.perm) - 1


def _is_idle(node: Node) -> bool:
    return isinstance(node.op, ops.Stretch) and node.op.is_usually_idle(node.operands[0].type)


def _cost(op: Op) -> int:
    if isinstance(op, ops.Elementwise):
        return op.cost
    return 0 if isinstance(op, VIEWS) else 3


def _operand_reads(graph: _Graph, user: Node, read: _Read, value: Value) -> list[_Read]:
    op, group = user.op, read.group
    budget = read.budget - _cost(op)
    repeated = min(budget, _RECOMPUTE_IN_ROOT if group.has_root else _RECOMPUTE_IN_GRID)
    if isinstance(op, ops.Elementwise):
        return [_Read(group, read.path, budget if value.shape == user.result.shape else repeated)]
    if isinstance(op, ops.Reduce):
        budget = math.inf
    elif _packs_once(user) or _is_gpu_gemv(user, graph) or _is_gpu_query(value, user, group):
        budget = min(budget, _RECOMPUTE_IN_GRID)
    elif isinstance(op, (*_ROOTS, ops.Broadcast, ops.Stretch, ops.Gather)) and not _is_idle(user):
        budget = repeated
    # One value may be two operands, each read at its own index.
    count = user.operands.count(value)
    return [_Read(group, read.path + (user,) * (n + 1), budget) for n in range(count)]


def _packs_once(node: Node) -> bool:
    """Whether this is a CPU's product with quantised weights, which first copies each of its rows."""
    is_quantised = isinstance(node.op, ops.Linear) and isinstance(node.operands[1].op, ops.Decode)
    return is_quantised and not _on_gpu(node)


def _is_gpu_gemv(node: Node, graph: _Graph) -> bool:
    """Whether a GPU multiplies a few rows by weights. Each block then computes its row only once."""
    if not isinstance(node.op, ops.Linear) or not _on_gpu(node):
        return False
    weights = node.operands[1]
    is_stored = isinstance(behind_views(weights).op, ops.Weight | ops.Decode) and weights.rank == 2
    return is_stored and weights.type.is_static and has_few_rows(graph.program, node)


def _is_gpu_query(value: Value, user: Node, group: Group) -> bool:
    """Whether these are the queries of a GPU's attention, which a block reads only once."""
    if not isinstance(user.op, ops.Linear) or value == user.operands[1] or not _on_gpu(user):
        return False
    return any(isinstance(node.op, ops.Softmax) for node in group.nodes)


def _normed_gemv(start: list[Node], graph: _Graph) -> list[Node]:
    """From a root and its epilogue: a norm, perhaps a cast, and the one product that reads it."""
    norm, *casts = start
    if not isinstance(norm.op, ops.LayerNorm) or not all(isinstance(x.op, ops.Cast) for x in casts):
        return []
    match graph.users(start[-1]):
        case [product] if product in graph.order and _is_gpu_gemv(product, graph):
            return [*start, product]
    return []


def _epilogue(root: Node, graph: _Graph, taken: dict[Node, Group]) -> list[Node]:
    """The longest run of ops that turns each element of `root` into one element of one result."""
    if isinstance(root.op, _IN_PLACE):
        return []
    # Each value's arrangement, as the last view on the way from the root.
    arrangement = {root.result: root}
    waiting, order = set(graph.users(root)), graph.order
    still_read = {root}
    members: list[Node] = []
    best = 0
    while waiting and len(members) < MAX_NODES // 2 and all(user in order for user in waiting):
        node = min(waiting, key=order.__getitem__)
        inside = [operand for operand in node.operands if operand in arrangement]
        if node in taken or len({arrangement[operand] for operand in inside}) > 1:
            break
        match node.op:
            case ops.Elementwise() if all(x.shape == node.result.shape for x in inside):
                arrangement[node.result] = arrangement[inside[0]]
            case ops.Reshape() if not _is_tangled(members):
                arrangement[node.result] = node
            case ops.Transpose() if not _scatters(node.op):
                arrangement[node.result] = node
            case ops.Stretch() if _is_idle(node):
                arrangement[node.result] = node
            case _:
                break
        members.append(node)
        waiting = (waiting - {node}) | set(graph.users(node))
        still_read = {x for x in still_read if not waiting.isdisjoint(graph.users(x))} | {node}
        if len(still_read) == 1 and _is_worth_storing(node, graph):
            best = len(members)
    return members[:best]


def _is_worth_storing(node: Node, graph: _Graph) -> bool:
    """Not what its readers get for nothing from its operand: on a GPU, also a wider copy."""
    if _widens(node) and _on_gpu(node):
        return not all(x in graph.order and _can_compute(x, node.result) for x in graph.users(node))
    return not isinstance(node.op, ops.Reshape | ops.Stretch)


def _largest_head(scores: Node) -> int:
    room = kind_of(device_of(scores)).attention_head_bytes
    return min(room // working_dtype(scores.result.dtype).itemsize, _LARGEST_HEAD)


def _attention(start: list[Node], graph: _Graph, taken: dict[Node, Group]) -> list[Node]:
    """From a root and its epilogue: a product, elementwise ops, a softmax and a second product."""
    scores, members, order = start[0], list(start), graph.order
    if not isinstance(scores.op, ops.Linear) or scores.result.dtype not in FLOATS:
        return []
    if not all(isinstance(node.op, ops.Elementwise) for node in members[1:]):
        return []
    for kind in (ops.Softmax, ops.Linear):
        users = graph.users(members[-1])
        if len(users) != 1 or not isinstance(users[0].op, kind) or users[0] not in order:
            return []
        members += users
        after = graph.users(users[0])
        if kind is ops.Softmax and len(after) == 1 and isinstance(after[0].op, ops.Cast):
            members += after  # Back to 16 bits, for the second product.
    weights, values = members[-1].operands
    heads = scores.operands[0].shape[-1], values.shape[-1]
    fits = (
        members[-1] not in taken
        and values != members[-2].result
        and working_dtype(weights.dtype) == working_dtype(scores.result.dtype)
        and all(node in order for node in members)
        and members[-1].result.shape[:-1] == weights.shape[:-1]
        and all(isinstance(size, int) and size <= _largest_head(scores) for size in heads)
    )
    return members if fits else []
