"""What the names in a graph or a function stand for while it is imported."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from onnx import AttributeProto, NodeProto

from hexir.dialect.op import require
from hexir.frontend.onnx.registry import Item
from hexir.frontend.onnx.stored import dtype_from_onnx
from hexir.frontend.tensorlib.tensor import Tensor

Attributes = Mapping[str, AttributeProto]


class AlreadyRefusedError(Exception):
    """A value is missing because the node that makes it was refused."""


@dataclass(frozen=True)
class Refused:
    """Stands for the results of a refused node."""


@dataclass(frozen=True)
class Unusable:
    """A stored tensor of a type that Hexir lacks. DequantizeLinear can read some, widened."""

    code: int
    widened: Tensor | None


@dataclass(frozen=True)
class Scope:
    opsets: Mapping[str, int]
    values: ChainMap[str, Item | Refused | Unusable] = field(default_factory=ChainMap)
    # Inside a function, those of the call.
    attributes: Attributes = field(default_factory=dict)
    prefix: str = ""
    # The nodes of a standard function are not the user's, so they go by the caller's name.
    standard_caller: str | None = None
    # How many bodies and functions lie round it, and how many of those are loops.
    depth: int = 0
    loops: int = 0
    # In the body of a refused node, which is walked only to find more to refuse.
    is_survey: bool = False

    def inside(self, node: str, is_loop: bool = False) -> Scope:
        """For the body of a node, or the function that it calls."""
        return replace(self, prefix=f"{node}/", depth=self.depth + 1, loops=self.loops + is_loop)

    def peek(self, name: str) -> Item | Refused | Unusable:
        if not name:
            return None
        known = self.is_survey or name in self.values
        require(known, f"no node, input or initializer is named '{name}'")
        return self.values.get(name, Refused())

    def lookup(self, name: str, widen: bool = False) -> Item:
        item = self.peek(name)
        if isinstance(item, Refused):
            raise AlreadyRefusedError
        if isinstance(item, Unusable):
            if not widen or item.widened is None:
                dtype_from_onnx(item.code)
            return item.widened
        return item

    def attributes_of(self, node: NodeProto) -> Attributes:
        """In a function's body, an attribute may refer to one of the call, which may be absent."""
        found = {
            each.name: self.attributes.get(each.ref_attr_name) if each.ref_attr_name else each
            for each in node.attribute
        }
        return {name: attribute for name, attribute in found.items() if attribute is not None}
