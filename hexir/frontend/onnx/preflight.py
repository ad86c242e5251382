"""Checks of a whole model that take one look at each node, and come before any is built."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

import onnx
from onnx import FunctionProto, NodeProto

from hexir.dialect.limits import MAX_NESTING, LimitError, check_op_count
from hexir.dialect.op import require
from hexir.errors import HexirError
from hexir.frontend.onnx import schemas, stored

# The domain, the name and the overload.
FunctionKey = tuple[str, str, str]


def local_functions(model: onnx.ModelProto) -> dict[FunctionKey, FunctionProto]:
    return {(schemas.domain_of(f), f.name, f.overload): f for f in model.functions}


def callee_key(node: NodeProto) -> FunctionKey:
    return schemas.domain_of(node), node.op_type, node.overload


def check_model(model: onnx.ModelProto) -> None:
    for name in _names(model):
        # Protobuf gives bytes for a string that it cannot decode.
        if isinstance(name, bytes):
            raise HexirError(f"the model is damaged: the name {name[:80]!r} is not UTF-8")
    require(model.graph.output, "the model has no outputs")
    ports = (*model.graph.input, *model.graph.output)
    require(all(value.name for value in ports), "an input or an output of the model has no name")
    check_op_count(_Expansion(local_functions(model)).count(model.graph.node, ()))


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise LimitError(f"bodies and functions nest over {MAX_NESTING} deep, which is the limit")


class _Expansion:
    """Counts nodes as if every call were replaced by its function's body."""

    def __init__(self, functions: Mapping[FunctionKey, FunctionProto]) -> None:
        self._functions = functions
        self._counts: dict[FunctionKey, int] = {}

    def count(self, nodes: Iterable[NodeProto], inside: tuple[FunctionKey | None, ...]) -> int:
        """`inside` lists the functions round the nodes, with None for a node's body."""
        check_nesting(len(inside))
        total = 0
        for node in nodes:
            total += 1 + sum(self.count(body.node, (*inside, None)) for body in bodies(node))
            if (key := callee_key(node)) in self._functions:
                require(key not in inside, f"the function '{node.op_type}' calls itself")
                if key not in self._counts:
                    self._counts[key] = self.count(self._functions[key].node, (*inside, key))
                total += self._counts[key]
        return total


def bodies(node: NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _names(model: onnx.ModelProto) -> Iterator[str]:
    """The strings that the importer reads."""
    yield from (opset.domain for opset in model.opset_import)
    yield from _names_in_graph(model.graph)
    for function in model.functions:
        yield from _names_in_nodes(function.node)


def _names_in_graph(graph: onnx.GraphProto) -> Iterator[str]:
    yield from stored.initializers(graph)
    yield from (value.name for value in graph.output)
    for value in graph.input:
        yield value.name
        yield from (size.dim_param for size in value.type.tensor_type.shape.dim)
    yield from _names_in_nodes(graph.node)


def _names_in_nodes(nodes: Iterable[NodeProto]) -> Iterator[str]:
    for node in nodes:
        yield from (node.name, node.op_type, node.domain, *node.input, *node.output)
        yield from (attribute.name for attribute in node.attribute)
        for body in bodies(node):
            yield from _names_in_graph(body)
