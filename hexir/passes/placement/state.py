"""Puts each state on the device of the ops that read it, so that it is never copied whole."""

from __future__ import annotations

from collections import Counter

from hexir.dialect import ops
from hexir.dialect.graph import HOST, Node, Program, Value

# Ops that are computed where they are read, and so belong with the state.
_TRANSPARENT = (*ops.VIEWS, ops.Cast)


def settle_states(program: Program) -> None:
    """Needs a placed program. With no reader, a state lives where it is computed."""
    main = program.main
    states = [(node.op, node) for node in main.find(ops.State)]
    if not states:
        return
    keeps = {op.key: node for node in main.find(ops.Keep) if isinstance(op := node.op, ops.Keep)}
    order: dict[Node, float] = {node: position for position, node in enumerate(main.nodes)}
    end = main.terminator
    for op, state in states:
        assert isinstance(op, ops.State)
        own, readers = _followers(state.result)
        keep = [keeps[op.key]] if op.key in keeps else []
        writers = [x.producer for node in keep for x in node.operands]
        devices = Counter(node.device or HOST for node in readers or writers if node)
        device = max(devices, key=devices.__getitem__, default=HOST)
        for node in (state, *own, *keep):
            node.annotate(device=device, reason="state stays with its readers")

        # A kernel can only take in ops of its own region, which an effect would end.
        for node in keep:
            node.mlir.move_before(end.mlir)
            order[node] = len(order)
        for view in reversed(own):
            users = view.result.users
            if not isinstance(view.op, ops.Update) and all(x in order for x in (view, *users)):
                first = min(users, key=order.__getitem__)
                view.mlir.move_before(first.mlir)
                order[view] = order[first] - 1 / (1 + len(own))


def _followers(value: Value) -> tuple[list[Node], list[Node]]:
    """The updates and views of a value, each before its users, and the ops that read those."""
    own: list[Node] = []
    readers: list[Node] = []
    for user in value.users:
        if isinstance(user.op, (ops.Update, *_TRANSPARENT)) and user.operands[0] == value:
            more = _followers(user.result)
            own += [user, *more[0]]
            readers += more[1]
        elif not isinstance(user.op, ops.Keep | ops.Boundary):
            readers.append(user)
    return own, readers
