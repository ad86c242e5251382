"""Puts each state on the device of the ops that read it, so that it is never copied whole."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping

from hexir.dialect import ops
from hexir.dialect.graph import HOST, Block, Node, Program, Value

# Ops that are computed where they are read, and so belong with the state.
_TRANSPARENT = (*ops.VIEWS, ops.Cast)


def settle_states(*programs: Program) -> None:
    """Needs placed programs. With no reader in any, a state lives where it is computed."""
    readers: dict[str, list[Node | None]] = defaultdict(list)
    writers: dict[str, list[Node | None]] = defaultdict(list)
    for node in (node for each in programs for node in each.main.find(ops.State, ops.Keep)):
        match node.op:
            case ops.State(key):
                readers[key] += followers(node.result)[1]
            case ops.Keep(key):
                writers[key].append(node.operands[0].producer)
    homes = {}
    for key, nodes in readers.items():
        devices = Counter(node.device or HOST for node in nodes or writers[key] if node)
        homes[key] = max(devices, key=devices.__getitem__, default=HOST)
    for program in programs if homes else ():
        _move_states(program.main, homes)


def _move_states(main: Block, homes: Mapping[str, str]) -> None:
    states = [(node.op, node) for node in main.find(ops.State)]
    keeps: dict[str, list[Node]] = {}
    for node in main.find(ops.Keep):
        assert isinstance(node.op, ops.Keep)
        keeps.setdefault(node.op.key, []).append(node)
    order: dict[Node, float] = {node: position for position, node in enumerate(main.walk())}
    ends = {block: block.terminator for block in main.blocks()}
    for op, state in states:
        assert isinstance(op, ops.State)
        own, _ = followers(state.result)
        keep = keeps.get(op.key, [])
        for node in (state, *own, *keep):
            node.unplace()
            node.annotate(device=homes[op.key], reason="state stays with its readers")

        # A kernel can only take in ops of its own region, which an effect would end.
        for node in keep:
            node.mlir.move_before(ends[node.block].mlir)
            order[node] = len(order)
        for view in reversed(own):
            users = view.result.users
            are_beside = all(x in order and x.block == view.block for x in users)
            if are_beside and not isinstance(view.op, ops.Update):
                first = min(users, key=order.__getitem__)
                view.mlir.move_before(first.mlir)
                order[view] = order[first] - 1 / (1 + len(own))


def followers(value: Value) -> tuple[list[Node], list[Node]]:
    """The updates and views of a value, each before its users, and the ops that read those."""
    own: list[Node] = []
    readers: list[Node] = []
    for user in value.users:
        if isinstance(user.op, (ops.Update, *_TRANSPARENT)) and user.operands[0] == value:
            more = followers(user.result)
            own += [user, *more[0]]
            readers += more[1]
        elif not isinstance(user.op, ops.Keep | ops.Boundary):
            readers.append(user)
    return own, readers
