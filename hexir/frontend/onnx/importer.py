"""Walks a model's graphs and functions, and builds each node by its rule.

A node that cannot be built is noted and the walk goes on, so that one error names them all.
"""

from __future__ import annotations

import os
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import onnx
from onnx import AttributeProto, NodeProto, helper
from onnx.defs import OpSchema

from hexir.dialect.builder import Builder
from hexir.dialect.graph import Program
from hexir.dialect.op import require
from hexir.errors import HexirError
from hexir.frontend.compose.tensor import Tensor
from hexir.frontend.onnx import rules, schemas, signature, stored  # noqa: F401 (rules register)
from hexir.frontend.onnx.arguments import NotConstantError
from hexir.frontend.onnx.model_file import parse_model, read_model
from hexir.frontend.onnx.refusals import Refusal, UnsupportedModelError, inputs_behind
from hexir.frontend.onnx.registry import Item, in_f32

Attributes = Mapping[str, AttributeProto]


def import_model(
    source: str | os.PathLike[str] | bytes | onnx.ModelProto,
    dims: Mapping[str, int | tuple[int, int]] | None = None,
) -> Program:
    """`dims` fixes or bounds dynamic dimensions, by name or as INPUT:AXIS."""
    if isinstance(source, onnx.ModelProto):
        return _Importer(source, None).run(dims or {})
    if isinstance(source, bytes):
        return _Importer(parse_model(source, "the input"), None).run(dims or {})
    return _Importer(read_model(Path(source)), Path(source)).run(dims or {})


class _AlreadyRefusedError(Exception):
    """A value is missing because the node that makes it was refused."""


@dataclass(frozen=True)
class _Refused:
    """Stands for the results of a refused node."""


@dataclass(frozen=True)
class _Unusable:
    """A stored tensor of a type that Hexir lacks. DequantizeLinear can read some, widened."""

    code: int
    widened: Tensor | None


@dataclass(frozen=True)
class _Scope:
    opsets: Mapping[str, int]
    values: ChainMap[str, Item | _Refused | _Unusable] = field(default_factory=ChainMap)
    # Inside a function: the attributes of the call, and the functions that are being expanded.
    attributes: Attributes = field(default_factory=dict)
    callers: tuple[str, ...] = ()
    prefix: str = ""
    # The nodes of a standard function are not the user's, so they go by the caller's name.
    standard_caller: str | None = None

    def lookup(self, name: str, widen: bool = False) -> Item:
        if not name:
            return None
        require(name in self.values, f"no earlier node, input or initializer is named '{name}'")
        item = self.values[name]
        if isinstance(item, _Refused):
            raise _AlreadyRefusedError
        if isinstance(item, _Unusable):
            if not widen or item.widened is None:
                stored.dtype_from_onnx(item.code)
            return item.widened
        return item


class _Importer:
    def __init__(self, model: onnx.ModelProto, path: Path | None) -> None:
        self.model = model
        self.stored = stored.StoredTensors(model, path)
        self.functions = {(schemas.domain_of(f), f.name, f.overload): f for f in model.functions}
        self.refusals: list[Refusal] = []

    def run(self, dims: Mapping[str, int | tuple[int, int]]) -> Program:
        graph = self.model.graph
        require(graph.output, "the model has no outputs")
        scope = _Scope(_opsets(self.model.opset_import))
        declared = {}
        for value in signature.declared_inputs(graph):
            try:
                declared[value.name] = signature.input_type(value)
            except HexirError as error:
                self.refusals.append(Refusal(f"input '{value.name}'", str(error)))
                scope.values[value.name] = _Refused()
        types, bounds = signature.constrain(declared, {} if self.refusals else dims)
        program = Program.create(types, imported=True)
        program.bounds = bounds
        self.g = Builder(program)
        for name, argument in zip(types, program.main.inputs, strict=True):
            scope.values[name] = Tensor(self.g, argument)
        self.build_graph(graph, scope)
        outputs = {value.name: self.output(value.name, scope) for value in graph.output}
        if self.refusals:
            raise UnsupportedModelError(self.refusals)
        program.set_outputs({name: x.value for name, x in outputs.items() if x is not None})
        program.remove_dead_code()
        return program

    def output(self, name: str, scope: _Scope) -> Tensor | None:
        try:
            item = scope.lookup(name)
            if isinstance(item, Tensor):
                return item
            raise HexirError("it is a sequence or is empty; only tensors are supported")
        except HexirError as error:
            self.refusals.append(Refusal(f"output '{name}'", str(error)))
        except _AlreadyRefusedError:
            pass
        return None

    def build_graph(self, graph: onnx.GraphProto, scope: _Scope) -> None:
        for name, tensor in stored.initializers(graph).items():
            built = self.stored.build(self.g, tensor) if stored.is_loadable(tensor) else None
            usable = built is not None and not stored.is_narrow(tensor)
            scope.values[name] = built if usable else _Unusable(stored.type_code(tensor), built)
        self.build_nodes(graph.node, scope)

    def build_nodes(self, nodes: Iterable[NodeProto], scope: _Scope) -> None:
        for index, node in enumerate(nodes):
            name = scope.standard_caller or scope.prefix + (node.name or f"{node.op_type}_{index}")
            self.g.program.source_names.add(name)
            results: Sequence[Item | _Refused] = [_Refused()] * len(node.output)
            try:
                results = self.build_node(node, name, scope)
            except _AlreadyRefusedError:
                self.survey_subgraphs(node, name, scope)
            except HexirError as error:
                if scope.standard_caller:
                    raise
                self.refuse(node, name, scope, error)
                self.survey_subgraphs(node, name, scope)
            scope.values.update(zip(node.output, results, strict=False))

    def build_node(self, node: NodeProto, name: str, scope: _Scope) -> list[Item]:
        domain, attributes = schemas.domain_of(node), _attributes(node, scope)
        if function := self.functions.get((domain, node.op_type, node.overload)):
            return self.call_local(function, node, name, attributes, scope)
        require(domain in scope.opsets, f"the model imports no opset of the domain '{domain}'")
        schema = schemas.find_schema(node.op_type, domain, scope.opsets[domain])
        _raise_any(schemas.objections(schema, node, attributes))
        rule = schemas.rule_for(schema)
        if rule is None and not schemas.is_function(schema):
            through = f"it needs {node.op_type}: " if scope.standard_caller else ""
            raise HexirError(f"{through}the operator is not supported")
        if rule is None:
            return self.call_standard(schema, node, name, attributes, scope)
        values = {key: self.attribute(each, name, scope) for key, each in attributes.items()}
        _raise_any(rule.objections(values))
        inputs = [scope.lookup(each, node.op_type == "DequantizeLinear") for each in node.input]
        outputs = max((i + 1 for i, each in enumerate(node.output) if each), default=0)
        with self.g.source(name, rule.part_of):
            try:
                results = rule.apply(self.g, inputs, values, outputs)
            except (ValueError, IndexError, ZeroDivisionError):
                # Rules unpack shapes and lists as the standard describes them.
                found = ", ".join(str(x) for x in inputs if isinstance(x, Tensor))
                raise HexirError(
                    f"its attributes and inputs ({found}) do not fit together"
                ) from None
        require(outputs <= len(results), f"only {len(results)} of its outputs can be computed")
        return results

    def call_standard(
        self, schema: OpSchema, node: NodeProto, name: str, attributes: Attributes, scope: _Scope
    ) -> list[Item]:
        def expand(inputs: Sequence[Item]) -> list[Item]:
            body = schemas.expansion(schema, node, attributes, inputs)
            given = {**schemas.default_attributes(schema), **attributes}
            return self.expand(body, inputs, given, replace(scope, standard_caller=name))

        inputs = [scope.lookup(each) for each in node.input]
        floats = {x.dtype for x in inputs if isinstance(x, Tensor) and x.is_float}
        with self.g.source(name):
            return in_f32(expand, inputs) if len(floats) == 1 else expand(inputs)

    def call_local(
        self,
        function: onnx.FunctionProto,
        node: NodeProto,
        name: str,
        attributes: Attributes,
        scope: _Scope,
    ) -> list[Item]:
        key = f"{function.domain}.{function.name}.{function.overload}"
        require(key not in scope.callers, "the function calls itself")
        fits = len(node.input) <= len(function.input) and len(node.output) <= len(function.output)
        require(fits, "it has more inputs or outputs than its function")
        defaults = {attribute.name: attribute for attribute in function.attribute_proto}
        unknown = attributes.keys() - defaults.keys() - set(function.attribute)
        _raise_any(f"its function has no attribute '{each}'" for each in sorted(unknown))
        # Looked up leniently, so that the body is surveyed even if an input was refused.
        inputs = [scope.values[x] if x in scope.values else scope.lookup(x) for x in node.input]
        inner = replace(scope, callers=(*scope.callers, key), prefix=f"{name}/")
        return self.expand(function, inputs, {**defaults, **attributes}, inner)

    def expand(
        self,
        function: onnx.FunctionProto,
        inputs: Sequence[Item | _Refused | _Unusable],
        attributes: Attributes,
        outer: _Scope,
    ) -> list[Item]:
        opsets = {**outer.opsets, **_opsets(function.opset_import)}
        scope = replace(outer, opsets=opsets, values=ChainMap(), attributes=attributes)
        scope.values.update(dict.fromkeys(function.input))
        scope.values.update(zip(function.input, inputs, strict=False))
        self.build_nodes(function.node, scope)
        return [scope.lookup(name) if name in scope.values else None for name in function.output]

    def attribute(self, attribute: AttributeProto, name: str, scope: _Scope) -> object:
        value = helper.get_attribute_value(attribute)
        if isinstance(value, onnx.GraphProto):
            return partial(self.subgraph, value, replace(scope, prefix=f"{name}/"))
        if isinstance(value, stored.Stored):
            stored.dtype_from_onnx(stored.type_code(value))
            return self.stored.build(self.g, value)
        return _plain(value)

    def subgraph(self, graph: onnx.GraphProto, outer: _Scope, *inputs: Tensor) -> list[Tensor]:
        names = [value.name for value in signature.declared_inputs(graph)]
        require(len(names) == len(inputs), f"its body must take {len(inputs)} input(s)")
        scope = replace(outer, values=outer.values.new_child(dict(zip(names, inputs, strict=True))))
        self.build_graph(graph, scope)
        results = [scope.lookup(value.name) for value in graph.output]
        tensors = [x for x in results if isinstance(x, Tensor)]
        require(len(tensors) == len(results), "only tensors can leave its body")
        return tensors

    def survey_subgraphs(self, node: NodeProto, name: str, outer: _Scope) -> None:
        """Looks for more to refuse in the bodies of a node that cannot be built.

        Types are left out of it, since the body may be one that these types never reach.
        """
        for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
            scope = replace(outer, values=ChainMap(), prefix=f"{name}/")
            names = (*outer.values, *(value.name for value in graph.input))
            scope.values.update(dict.fromkeys(names, _Refused()))
            self.build_graph(graph, scope)

    def refuse(self, node: NodeProto, name: str, scope: _Scope, error: HexirError) -> None:
        domain = schemas.domain_of(node)
        operator = f"{domain}.{node.op_type}" if domain else node.op_type
        subject = f"node '{name}' ({operator}, opset {scope.opsets.get(domain, 'unknown')})"
        needed: frozenset[str] = frozenset()
        if isinstance(error, NotConstantError):
            needed = inputs_behind(self.g.program, error.value)
        self.refusals.append(Refusal(subject, str(error), needed))


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {schemas.domain_of(opset): opset.version for opset in imports}


def _attributes(node: NodeProto, scope: _Scope) -> Attributes:
    """In a function's body, an attribute may refer to one of the call, which may be absent."""
    found = {
        each.name: scope.attributes.get(each.ref_attr_name) if each.ref_attr_name else each
        for each in node.attribute
    }
    return {name: attribute for name, attribute in found.items() if attribute is not None}


def _plain(value: object) -> object:
    if isinstance(value, list):
        return tuple(map(_plain, value))
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _raise_any(objections: Iterable[str]) -> None:
    if found := list(objections):
        raise HexirError("; ".join(found))
