"""The rules that translate ONNX operators. A rule's signature is its schema.

Inputs are positional and attributes are keywords; a `Literal` lists the values that are supported.
A rule that declares the keyword `g` gets the builder, and `outputs` the number of results asked for.
With `narrow` it learns whether its first input is stored in a type of under a byte, or an 8-bit float,
and `random` is the program's generator.
"""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import NoneType
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from hexir.dialect.op import require
from hexir.errors import HexirError
from hexir.frontend.tensorlib.sequences import TensorList
from hexir.frontend.tensorlib.tensor import Tensor

OLDEST_OPSET = 7
NEWEST_OPSET = 29
MICROSOFT = "com.microsoft"

# The keywords of a rule that are not attributes.
CONTEXT = "g", "outputs", "narrow", "random"

# What a name in a graph stands for.
Item: TypeAlias = Tensor | TensorList | None

# An input that the operator has, and that a node must leave out.
Unsupported: TypeAlias = None

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class OperatorRule:
    function: Callable[..., Any]
    since: int
    part_of: str | None

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.function, eval_str=True).parameters

    def objections(self, attributes: Mapping[str, object]) -> Iterator[str]:
        """What is wrong with the attributes, whatever the inputs are."""
        for name, value in attributes.items():
            if name not in self.parameters:
                yield f"the attribute '{name}' is not supported"
                continue
            hint = self.parameters[name].annotation
            if typing.get_origin(hint) is Literal and value not in typing.get_args(hint):
                allowed = ", ".join(map(repr, typing.get_args(hint)))
                yield f"{name}={value!r} is not one of {allowed}"

    def apply(
        self,
        inputs: Sequence[Item],
        attributes: Mapping[str, object],
        context: Mapping[str, object],
    ) -> list[Item]:
        extras = {key: value for key, value in context.items() if key in self.parameters}
        returned = self.function(*self._arguments(inputs), **attributes, **extras)
        return list(returned) if isinstance(returned, tuple) else [returned]

    def _arguments(self, inputs: Sequence[Item]) -> Iterator[object]:
        positional = [p for p in self.parameters.values() if p.kind != p.KEYWORD_ONLY]
        for position, item in enumerate(inputs):
            parameter = positional[min(position, len(positional) - 1)]
            try:
                yield _argument(parameter, item)
            except HexirError as error:
                error.args = (f"its input '{parameter.name}': {error}",)
                raise


def _argument(parameter: inspect.Parameter, item: Item) -> object:
    hint = parameter.annotation
    if item is None:
        if parameter.default is not parameter.empty:
            return parameter.default
        require(NoneType in typing.get_args(hint), "it is missing")
        return None
    require(hint is not Unsupported, "it is not supported")
    kinds = (hint, *typing.get_args(hint))
    if not isinstance(item, Tensor):
        if list[Tensor] not in kinds:
            raise HexirError("it must be a tensor, not a sequence")
        return item
    if hint == TensorList:
        raise HexirError("it must be a sequence, not a tensor")
    readers = [kind.__metadata__[0] for kind in kinds if typing.get_origin(kind) is Annotated]
    return readers[0](item) if readers else item


RULES: dict[str, list[OperatorRule]] = {}


def onnx_rule(
    op_type: str, *, since: int = 1, part_of: str | None = None
) -> Callable[[_Function], _Function]:
    """Registers the meaning of an operator from the opset `since` until a later rule's.

    `part_of` is the op that placement rules see for all that the rule builds.
    """

    def register(function: _Function) -> _Function:
        RULES.setdefault(op_type, []).append(OperatorRule(function, since, part_of))
        return function

    return register


CONTRIB_RULES: dict[tuple[str, str], OperatorRule] = {}


def contrib_rule(
    op_type: str, *, domain: str = MICROSOFT, part_of: str | None = None
) -> Callable[[_Function], _Function]:
    """Registers an operator of ONNX Runtime's own, for the opsets in which the standard lacks it."""

    def register(function: _Function) -> _Function:
        CONTRIB_RULES[domain, op_type] = OperatorRule(function, 1, part_of)
        return function

    return register


def find_rule(op_type: str, opset: int) -> OperatorRule | None:
    in_force = (rule for rule in RULES.get(op_type, []) if rule.since <= opset)
    return max(in_force, key=lambda rule: rule.since, default=None)
