"""Walks a model's graphs and functions, and builds each node by its rule.

A node that cannot be built is noted and the walk goes on, so that one error names them all.
"""

from __future__ import annotations

import os
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import AttributeProto, NodeProto, helper
from onnx.defs import OpSchema

from hexir.dialect.dims import Dim
from hexir.dialect.graph import Program, Value
from hexir.dialect.limits import MAX_LOOP_NESTING, LimitError, check_op_count, excess
from hexir.dialect.op import Op, require
from hexir.dialect.types import TensorType
from hexir.errors import HexirError
from hexir.frontend.constraints import constrain
from hexir.frontend.onnx import preflight, schemas, signature, stored
from hexir.frontend.onnx.arguments import NotConstantError
from hexir.frontend.onnx.assumptions import Choices, assume
from hexir.frontend.onnx.halves import OWN_CAST, WideningBuilder
from hexir.frontend.onnx.model_file import parse_model, read_model
from hexir.frontend.onnx.ordering import in_order
from hexir.frontend.onnx.refusals import (
    MOST_REFUSALS,
    UNSUPPORTED_REMEDY,
    Refusal,
    UnsupportedModelError,
    inputs_behind,
)
from hexir.frontend.onnx.registry import Item
from hexir.frontend.onnx.scope import AlreadyRefusedError, Attributes, Refused, Scope, Unusable
from hexir.frontend.tensorlib.loops import Carried, RanksDifferError
from hexir.frontend.tensorlib.random import Generator
from hexir.frontend.tensorlib.tensor import Tensor
from hexir.options import Extent

# Each retry imports the whole model again.
_MOST_RETRIES = 16
# These take stored tensors of the types that Hexir lacks, widened.
_READ_NARROW = "DequantizeLinear", "GatherBlockQuantized"


def import_model(
    source: str | os.PathLike[str] | bytes | onnx.ModelProto,
    dims: Mapping[str, Extent] | None = None,
) -> Program:
    """`dims` fixes or bounds dynamic dimensions, by name or as INPUT:AXIS."""
    if isinstance(source, onnx.ModelProto):
        return _import(source, None, dims or {})
    if isinstance(source, bytes):
        return _import(parse_model(source, "the input"), None, dims or {})
    return _import(read_model(Path(source)), Path(source), dims or {})


def _import(model: onnx.ModelProto, path: Path | None, dims: Mapping[str, Extent]) -> Program:
    """Where an If decides a rank, the other branch is tried if the rest of the graph objects."""
    preflight.check_model(model)
    tensors = stored.StoredTensors(model, path)

    def attempt(choices: Choices) -> _Importer:
        importer = _Importer(model, tensors, choices)
        importer.run(dims)
        return importer

    best = attempt({})
    tried: set[Dim | str] = set()
    while any(best.faults) and len(tried) < _MOST_RETRIES:
        key = next((key for key in best.choices if key not in tried), None)
        if key is None:
            break
        tried.add(key)
        other = attempt({**best.choices, key: not best.choices[key]})
        best = other if other.faults < best.faults else best
    if best.refusals:
        raise UnsupportedModelError(best.refusals)
    return best.g.program


class _LimitedBuilder(WideningBuilder):
    """Stops a rule at its first op that is past a limit."""

    count = 0

    def __call__(self, op: Op, *operands: Value | float) -> Value:
        self.count += 1
        check_op_count(self.count)
        result = super().__call__(op, *operands)
        _require_within_limits(result.type)
        return result


class _Importer:
    def __init__(
        self, model: onnx.ModelProto, tensors: stored.StoredTensors, choices: Choices
    ) -> None:
        self.model = model
        self.stored = tensors
        self.choices = dict(choices)
        # How many values were not built, and how many have another rank than the model declares.
        self.faults = 0, 0
        self.functions = preflight.local_functions(model)
        self.refusals: list[Refusal] = []
        self.reasons: set[tuple[str, str]] = set()
        self.surveyed: set[str] = set()
        self.node_count = 0
        self.result_names = {value.name for value in model.graph.output}

    def run(self, dims: Mapping[str, Extent]) -> None:
        graph = self.model.graph
        scope = Scope(_opsets(self.model.opset_import))
        declared = {}
        for value in signature.declared_inputs(graph):
            try:
                declared[value.name] = signature.input_type(value, dims)
                _require_within_limits(declared[value.name])
            except HexirError as error:
                self.refusals.append(Refusal(f"input '{value.name}'", str(error)))
                scope.values[value.name] = Refused()
                declared.pop(value.name, None)
        ranks = set(map(signature.rank_key, declared))
        sizes = {key: size for key, size in dims.items() if key not in ranks}
        types, bounds = constrain(declared, {} if self.refusals else sizes)
        program = Program.create(types, imported=True)
        program.bounds = bounds
        self.g = _LimitedBuilder(program)
        self.random = Generator(self.g)
        for name, argument in zip(types, program.main.inputs, strict=True):
            scope.values[name] = Tensor(self.g, argument)
        with np.errstate(all="ignore"):  # Rules cast a model's numbers to whatever type it has.
            self.build_graph(graph, scope)
        outputs = {value.name: self.output(value.name, scope) for value in graph.output}
        missing = sum(isinstance(item, Refused) for item in scope.values.values())
        self.faults = missing, _unlike_declared(graph, scope)
        if not self.refusals:
            program.set_outputs({name: x.value for name, x in outputs.items() if x is not None})
            program.remove_dead_code()

    def output(self, name: str, scope: Scope) -> Tensor | None:
        try:
            item = scope.lookup(name)
            if isinstance(item, Tensor):
                return item
            raise HexirError("it is a sequence or is empty; only tensors are supported")
        except HexirError as error:
            self.refusals.append(Refusal(f"output '{name}'", str(error)))
        except AlreadyRefusedError:
            pass
        return None

    def build_graph(self, graph: onnx.GraphProto, scope: Scope) -> None:
        for name, tensor in stored.initializers(graph).items():
            built = self.stored.build(self.g, tensor) if stored.is_loadable(tensor) else None
            usable = built is not None and not stored.is_narrow(tensor)
            scope.values[name] = built if usable else Unusable(stored.type_code(tensor), built)
        self.build_nodes(graph.node, scope)

    def build_nodes(self, nodes: Sequence[NodeProto], scope: Scope) -> None:
        preflight.check_nesting(scope.depth)
        for own_name, node in in_order(nodes, scope.values):
            self.node_count += 1
            check_op_count(self.node_count)
            name = scope.standard_caller or scope.prefix + own_name
            self.g.program.source_names.add(name)
            results: Sequence[Item | Refused] = [Refused()] * len(node.output)
            try:
                results = self.build_node(node, name, scope)
            except AlreadyRefusedError:
                self.survey_subgraphs(node, name, scope)
            except (LimitError, UnsupportedModelError):
                raise
            except HexirError as error:
                if scope.standard_caller:
                    raise
                self.refuse(node, name, scope, error)
                self.survey_subgraphs(node, name, scope)
            scope.values.update(zip(node.output, results, strict=False))

    def build_node(self, node: NodeProto, name: str, scope: Scope) -> list[Item]:
        domain, attributes = schemas.domain_of(node), scope.attributes_of(node)
        if function := self.functions.get(preflight.callee_key(node)):
            return self.call_local(function, node, name, attributes, scope)
        require(domain in scope.opsets, f"the model imports no opset of the domain '{domain}'")
        schema = schemas.find_schema(node.op_type, domain, scope.opsets[domain])
        _raise_any(schemas.objections(schema, node, attributes))
        rule = schemas.rule_for(schema)
        if rule is None and not schemas.is_function(schema):
            through = f"it needs {node.op_type}: " if scope.standard_caller else ""
            raise HexirError(f"{through}the operator is not supported; {UNSUPPORTED_REMEDY}")
        if rule is None:
            return self.call_standard(schema, node, name, attributes, scope)
        inner = scope.inside(name, is_loop=node.op_type in ("Loop", "Scan"))
        values = {key: self.attribute(each, inner) for key, each in attributes.items()}
        _raise_any(rule.objections(values))
        inputs = [scope.lookup(each, node.op_type in _READ_NARROW) for each in node.input]
        narrow = any(isinstance(scope.peek(each), Unusable) for each in node.input[:1])
        outputs = max((i + 1 for i, each in enumerate(node.output) if each), default=0)
        context = {"g": self.g, "outputs": outputs, "narrow": narrow, "random": self.random}
        self.g.builds_result = not self.result_names.isdisjoint(node.output)
        # A Cast in a standard function is not the model's own, so it must not round to 16 bits.
        is_implied = rule.part_of == OWN_CAST and scope.standard_caller
        with self.g.source(name, None if is_implied else rule.part_of):
            try:
                results = rule.apply(inputs, values, context)
            except RanksDifferError as clash:
                assert isinstance(inputs[0], Tensor)
                condition = assume(inputs[0], name, clash, self.choices)
                results = rule.apply([condition], values, context)
            except (ValueError, IndexError, ArithmeticError):
                # Rules unpack shapes and lists as the standard describes them.
                found = ", ".join(str(x) for x in inputs if isinstance(x, Tensor))
                raise HexirError(
                    f"its attributes and inputs ({found}) do not fit together"
                ) from None
        require(outputs <= len(results), f"only {len(results)} of its outputs can be computed")
        return results

    def call_standard(
        self, schema: OpSchema, node: NodeProto, name: str, attributes: Attributes, scope: Scope
    ) -> list[Item]:
        inputs = [scope.lookup(each) for each in node.input]
        body = schemas.expansion(schema, node, attributes, inputs)
        given = {**schemas.default_attributes(schema), **attributes}
        with self.g.source(name):
            return self.expand(body, inputs, given, replace(scope, standard_caller=name))

    def call_local(
        self,
        function: onnx.FunctionProto,
        node: NodeProto,
        name: str,
        attributes: Attributes,
        scope: Scope,
    ) -> list[Item]:
        fits = len(node.input) <= len(function.input) and len(node.output) <= len(function.output)
        require(fits, "it has more inputs or outputs than its function")
        defaults = {attribute.name: attribute for attribute in function.attribute_proto}
        unknown = attributes.keys() - defaults.keys() - set(function.attribute)
        _raise_any(f"its function has no attribute '{each}'" for each in sorted(unknown))
        # Looked up leniently, so that the body is surveyed even if an input was refused.
        inputs = [scope.peek(each) for each in node.input]
        return self.expand(function, inputs, {**defaults, **attributes}, scope.inside(name))

    def expand(
        self,
        function: onnx.FunctionProto,
        inputs: Sequence[Item | Refused | Unusable],
        attributes: Attributes,
        outer: Scope,
    ) -> list[Item]:
        opsets = {**outer.opsets, **_opsets(function.opset_import)}
        scope = replace(outer, opsets=opsets, values=ChainMap(), attributes=attributes)
        scope.values.update(dict.fromkeys(function.input))
        scope.values.update(zip(function.input, inputs, strict=False))
        self.build_nodes(function.node, scope)
        return [scope.lookup(name) if name in scope.values else None for name in function.output]

    def attribute(self, attribute: AttributeProto, inner: Scope) -> object:
        value = helper.get_attribute_value(attribute)
        if isinstance(value, onnx.GraphProto):
            return partial(self.subgraph, value, inner)
        if isinstance(value, stored.Stored):
            stored.dtype_from_onnx(stored.type_code(value))
            return self.stored.build(self.g, value)
        return _plain(value)

    def subgraph(self, graph: onnx.GraphProto, outer: Scope, *inputs: Carried) -> list[Carried]:
        if outer.loops > MAX_LOOP_NESTING:
            raise LimitError(f"loops nest over {MAX_LOOP_NESTING} deep, which is the limit")
        names = [value.name for value in signature.declared_inputs(graph)]
        require(len(names) == len(inputs), f"its body must take {len(inputs)} input(s)")
        scope = replace(outer, values=outer.values.new_child(dict(zip(names, inputs, strict=True))))
        self.build_graph(graph, scope)
        results = [scope.lookup(value.name) for value in graph.output]
        present = [x for x in results if x is not None]
        require(len(present) == len(results), "an empty optional value cannot leave its body")
        return present

    def survey_subgraphs(self, node: NodeProto, name: str, outer: Scope) -> None:
        """Looks for more to refuse in the bodies of a node that cannot be built.

        Types are left out of it, since the body may be one that these types never reach.
        """
        if name in self.surveyed:
            return  # Or the work would double with each level of nesting.
        self.surveyed.add(name)
        inner = replace(outer.inside(name), is_survey=True)
        for graph in preflight.bodies(node):
            self.build_graph(graph, replace(inner, values=ChainMap()))

    def refuse(self, node: NodeProto, name: str, scope: Scope, error: HexirError) -> None:
        domain = schemas.domain_of(node)
        operator = f"{domain}.{node.op_type}" if domain else node.op_type
        operator += f", opset {scope.opsets.get(domain, 'unknown')}"
        needed: frozenset[str] = frozenset()
        if isinstance(error, NotConstantError):
            needed = inputs_behind(self.g.program, error.value)
        self.refusals.append(Refusal(f"node '{name}'", str(error), operator, needed))
        self.reasons.add((operator, str(error)))
        if len(self.reasons) >= MOST_REFUSALS:
            raise UnsupportedModelError(self.refusals)


def _unlike_declared(graph: onnx.GraphProto, scope: Scope) -> int:
    return sum(
        x.rank != len(value.type.tensor_type.shape.dim)
        for value in (*graph.value_info, *graph.output)
        if value.type.tensor_type.HasField("shape")
        and isinstance(x := scope.values.get(value.name), Tensor)
    )


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {schemas.domain_of(opset): opset.version for opset in imports}


def _require_within_limits(kind: TensorType) -> None:
    if complaint := excess(kind, {}):
        raise HexirError(complaint)


def _plain(value: object) -> object:
    if isinstance(value, list):
        return tuple(map(_plain, value))
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _raise_any(objections: Iterable[str]) -> None:
    if found := list(objections):
        raise HexirError("; ".join(found))
