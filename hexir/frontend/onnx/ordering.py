"""The order in which to build a graph's nodes. Tools that edit a model often leave them unsorted."""

import heapq
from collections.abc import Container, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

from onnx import GraphProto, NodeProto

from hexir.errors import HexirError
from hexir.frontend.onnx.preflight import bodies
from hexir.frontend.onnx.stored import initializers

_MOST_NAMED = 8


def in_order(nodes: Sequence[NodeProto], given: Container[str]) -> Iterator[tuple[str, NodeProto]]:
    """Each node with its name, after those that it reads. A sorted graph keeps its order.

    `given` holds the names that already have a value.
    """
    names = [node.name or f"{node.op_type}_{index}" for index, node in enumerate(nodes)]
    producers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    earlier: dict[str, int] = {}
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for index, node in enumerate(nodes):
        sorter.add(index)
        for name in filter(producers.__contains__, _reads(node)):
            if name in earlier or name not in given:
                sorter.add(index, earlier.get(name, producers[name]))
        earlier.update(dict.fromkeys(node.output, index))
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = [f"'{names[index]}'" for index in error.args[1]]
        shown = cycle if len(cycle) <= _MOST_NAMED else [*cycle[:_MOST_NAMED], "..."]
        raise HexirError(
            f"the nodes {' -> '.join(shown)} form a cycle, so none of them can run first"
        ) from None
    ready: list[int] = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        index = heapq.heappop(ready)
        sorter.done(index)
        yield names[index], nodes[index]


def _reads(node: NodeProto) -> Iterator[str]:
    yield from node.input
    for body in bodies(node):
        yield from _captures(body)


def _captures(body: GraphProto) -> list[str]:
    """The names that a body takes from the graphs round it."""
    own = {*initializers(body), *(value.name for value in body.input)}
    own.update(name for node in body.node for name in node.output)
    read = [name for node in body.node for name in _reads(node)]
    return [name for name in (*read, *(value.name for value in body.output)) if name not in own]
