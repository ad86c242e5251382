"""What the ONNX standard says of a node: its attributes, and its expansion if it is a function.

The `onnx` package does not know ONNX Runtime's own operators, so their rules' signatures say it.
"""

import typing
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, Literal, cast

import onnx
from onnx import AttributeProto, defs, helper
from onnx.shape_inference import InferenceError

from hexir.dialect.op import require
from hexir.errors import HexirError
from hexir.frontend.onnx import rules  # noqa: F401 (they register themselves)
from hexir.frontend.onnx.refusals import nonstandard_remedy
from hexir.frontend.onnx.registry import (
    CONTEXT,
    CONTRIB_RULES,
    NEWEST_OPSET,
    OLDEST_OPSET,
    Item,
    OperatorRule,
    find_rule,
)
from hexir.frontend.tensorlib.tensor import Tensor


def domain_of(owner: onnx.NodeProto | onnx.OperatorSetIdProto | onnx.FunctionProto) -> str:
    return "" if owner.domain == "ai.onnx" else owner.domain


def find_schema(op_type: str, domain: str, opset: int) -> defs.OpSchema:
    newest = defs.onnx_opset_version()
    require(0 < opset < 1 << 31, "there is no such opset")
    require(domain or opset <= newest, f"the installed onnx package ends at opset {newest}")
    if (domain, op_type) in CONTRIB_RULES and not defs.has(op_type, opset, domain):
        require(not domain or opset == 1, "only the first opset of its domain is supported")
        return _contrib_schema(domain, op_type)
    if not defs.has(op_type, domain):
        remedy = nonstandard_remedy(op_type, domain)
        raise HexirError(f"the operator is not part of the ONNX standard; {remedy}")
    require(defs.has(op_type, opset, domain), "the operator is not in this opset")
    schema = defs.get_schema(op_type, opset, domain)
    if not domain and opset < OLDEST_OPSET:
        require(
            schema.since_version == defs.get_schema(op_type, OLDEST_OPSET).since_version,
            f"opsets before {OLDEST_OPSET} are not supported; use onnx.version_converter",
        )
    return schema


@cache
def _contrib_schema(domain: str, op_type: str) -> defs.OpSchema:
    formal, option = defs.OpSchema.FormalParameter, defs.OpSchema.FormalParameterOption
    inputs, attributes = [], []
    for name, parameter in CONTRIB_RULES[domain, op_type].parameters.items():
        required = parameter.default is parameter.empty
        if parameter.kind != parameter.KEYWORD_ONLY:
            count = option.Single if required else option.Optional
            count = option.Variadic if parameter.kind == parameter.VAR_POSITIONAL else count
            inputs.append(formal(name, "T", param_option=count))
        elif name not in CONTEXT:
            kind = getattr(defs.OpSchema.AttrType, _attribute_type(parameter.annotation))
            attributes.append(defs.OpSchema.Attribute(name, kind, required=required))
    outputs = [formal("results", "T", param_option=option.Variadic)]
    return defs.OpSchema(
        op_type,
        domain,
        1,
        inputs=inputs,
        outputs=outputs,
        attributes=attributes,
        type_constraints=[("T", [], "")],
    )


def _attribute_type(hint: Any) -> str:
    if not typing.get_args(hint):
        return {int: "INT", float: "FLOAT", str: "STRING"}[hint]
    first, origin = typing.get_args(hint)[0], typing.get_origin(hint)
    return _attribute_type(type(first) if origin is Literal else first) + "S" * (origin is tuple)


def rule_for(schema: defs.OpSchema) -> OperatorRule | None:
    """No rule is trusted with a version of its operator that came after it was written."""
    if schema.since_version == 1 and (rule := CONTRIB_RULES.get((schema.domain, schema.name))):
        return rule
    if schema.domain or schema.since_version > NEWEST_OPSET:
        return None
    return find_rule(schema.name, schema.since_version)


def is_function(schema: defs.OpSchema) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]


def objections(
    schema: defs.OpSchema, node: onnx.NodeProto, attributes: Mapping[str, AttributeProto]
) -> Iterator[str]:
    """The ways in which the node breaks its operator's definition."""
    if not schema.min_input <= len(node.input) <= schema.max_input:
        yield f"it cannot have {len(node.input)} input(s)"
    if not schema.min_output <= len(node.output) <= schema.max_output:
        yield f"it cannot have {len(node.output)} output(s)"
    defined = schema.attributes
    for name, attribute in attributes.items():
        if name not in defined:
            yield f"it has no attribute '{name}' in this opset"
        elif attribute.type != (kind := cast(Any, defined[name].type)).value:
            yield f"the attribute '{name}' must be of type {kind.name.lower()}"
    for name in defined.keys() - attributes.keys():
        if defined[name].required:
            yield f"the attribute '{name}' is missing"


def default_attributes(schema: defs.OpSchema) -> dict[str, AttributeProto]:
    defaults = {name: attribute.default_value for name, attribute in schema.attributes.items()}
    return {name: default for name, default in defaults.items() if default.type}


def expansion(
    schema: defs.OpSchema,
    node: onnx.NodeProto,
    attributes: Mapping[str, AttributeProto],
    inputs: Sequence[Item],
) -> onnx.FunctionProto:
    """The body that the standard gives the operator, for these attributes and input types."""
    if schema.has_function:  # type: ignore[attr-defined]
        return schema.function_body
    call = onnx.NodeProto(op_type=node.op_type, input=node.input, output=node.output)
    for name, attribute in attributes.items():
        call.attribute.append(attribute)
        call.attribute[-1].name = name
    version = max(schema.context_dependent_function_opset_versions)  # type: ignore[attr-defined]
    try:
        body = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
            version, call.SerializeToString(), [_type_proto(x).SerializeToString() for x in inputs]
        )
    except (InferenceError, RuntimeError, ValueError, IndexError) as error:
        raise HexirError(str(error).removeprefix("[ShapeInferenceError] ")) from None
    if not body:
        raise HexirError("the standard does not define it for these attributes and input types")
    return cast(onnx.FunctionProto, onnx.FunctionProto.FromString(body))


def _type_proto(item: Item) -> onnx.TypeProto:
    if not isinstance(item, Tensor):
        return onnx.TypeProto()
    shape = [size if isinstance(size, int) else str(size) for size in item.shape]
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(item.dtype), shape)
