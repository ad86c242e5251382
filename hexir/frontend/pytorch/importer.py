"""Builds the nodes of an FX graph by their rules."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import fx

from hexir.dialect.abstract_builder import AnyBuilder
from hexir.dialect.dims import Dim
from hexir.dialect.op import require
from hexir.dialect.types import TensorType
from hexir.errors import HexirError
from hexir.frontend.pytorch import rules  # noqa: F401  Fills the tables.
from hexir.frontend.pytorch.registry import COMPLEX_RULES, RULES, Complex, Rule, Rules
from hexir.frontend.pytorch.types import SYMBOLIC, dtype_of, formula_of, to_dim
from hexir.frontend.tensorlib.tensor import Tensor

# What these say is in the result's type already, or has no meaning in a module.
_OPTIONS = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"}
_OPTIONS |= {"requires_grad", "generator"}


class UnknownSizeError(HexirError):
    """A formula has a part whose value is not at hand."""


class Importer(ABC):
    """A value is a `Tensor`, a `Complex`, a `Dim`, or a list of them."""

    def __init__(self, g: AnyBuilder, names: Mapping[fx.Node, str], table: Rules = RULES) -> None:
        self.g, self.names, self.table = g, names, table
        self.values: dict[fx.Node, Any] = {}
        self.sizes: dict[Any, Dim] = {}
        """For the atoms of PyTorch's formulas."""
        self.context: dict[str, Any] = {"g": g}
        """What rules may ask for."""

    @abstractmethod
    def value(self, node: fx.Node) -> Any: ...

    @abstractmethod
    def new_size(self, atom: Any) -> Dim:
        """For one that is not yet in `sizes`."""

    def size(self, number: Any) -> Dim:
        return number if isinstance(number, int) else to_dim(formula_of(number), self._atom)

    def type_of(self, example: Any) -> TensorType:
        if type(example) in SYMBOLIC:
            return TensorType((), SYMBOLIC[type(example)])
        require(torch.is_tensor(example), f"it gives a {type(example).__name__}, not a tensor")
        return TensorType(tuple(map(self.size, example.shape)), dtype_of(example))

    def build(self, node: fx.Node) -> Any:
        if node.target is operator.getitem:
            source, place = node.args
            results = self.value(source)
            require(place < len(results), f"its result {place} is not supported")
            with self.g.source(self.names[source], self._rule(source).part_of):
                result = results[place]
                return self.conformed(result() if callable(result) else result, node.meta["val"])
        rule, example = self._rule(node), node.meta.get("val")
        positional, keywords = self._arguments(node)
        context = {**self.context, "node": node}
        keywords |= {key: context[key] for key in rule.keywords & context.keys()}
        # Rules cast a model's numbers to whatever type it has.
        with self.g.source(self.names[node], rule.part_of), np.errstate(all="ignore"):
            if "out" in rule.keywords:
                keywords["out"] = self.type_of(_examples(example)[0])
            try:
                if rule.by_parts and _involves_complex(node):
                    result = _by_parts(rule, positional, keywords)
                else:
                    result = rule.build(*positional, **keywords)
            except (TypeError, ValueError, IndexError, ArithmeticError) as error:
                raise HexirError(f"these arguments are not supported ({error})") from error
            is_single = isinstance(result, Tensor | Complex)
            return self.conformed(result, example) if is_single else result

    def conformed(self, x: Any, example: Any) -> Any:
        if isinstance(x, Complex):
            require(example.is_complex(), "it drops the imaginary part")
            return Complex(self.conformed(x.real, example), self.conformed(x.imag, example))
        if torch.is_tensor(example) and example.ndim == x.rank:
            # A size that depends on data is named by the first tensor that has it.
            for theirs, ours in zip(example.shape, x.shape, strict=True):
                if isinstance(theirs, torch.SymInt) and formula_of(theirs).is_Symbol:
                    self.sizes.setdefault(formula_of(theirs), ours)
        kind = self.type_of(example)
        return x if x.type == kind else x.cast(kind.dtype).reshape(kind.shape)

    def _atom(self, atom: Any) -> Dim:
        if atom not in self.sizes:
            self.sizes[atom] = self.new_size(atom)
        return self.sizes[atom]

    def _rule(self, node: fx.Node) -> Rule:
        rule = self.table.find(node.target)
        if rule is None and COMPLEX_RULES.find(node.target) is None:
            raise HexirError("the operator is not supported")
        if _involves_complex(node):
            rule = COMPLEX_RULES.find(node.target) or (rule if rule and rule.by_parts else None)
        if rule is None:
            raise HexirError("the operator is not supported for these element types")
        return rule

    def _arguments(self, node: fx.Node) -> tuple[list[Any], dict[str, Any]]:
        schema = getattr(node.target, "_schema", None)
        parameters = schema.arguments if schema else []
        integers = {p.name for p in parameters if "int" in str(p.type)}

        def convert(name: str, argument: Any) -> Any:
            def one(source: fx.Node) -> Any:
                is_size = name in integers and isinstance(source.meta["val"], torch.SymInt)
                return self.size(source.meta["val"]) if is_size else self.value(source)

            return fx.node.map_arg(argument, one)

        names = [p.name for p in parameters] or [""] * len(node.args)
        keywords = {key: convert(key, x) for key, x in node.kwargs.items() if key not in _OPTIONS}
        return list(map(convert, names, node.args)), keywords


def operator_name(node: fx.Node) -> str:
    """As in `aten.sort`. For one of PyTorch's own primitives, that of the operator it came from."""
    target = node.args[1] if node.target is torch.ops.higher_order.with_effects else node.target
    if getattr(target, "namespace", None) == "prims":
        target = node.meta.get("original_aten", target)
    name = getattr(target, "overloadpacket", None) or getattr(target, "__name__", target)
    return str(name)


def node_names(nodes: Iterable[fx.Node]) -> dict[fx.Node, str]:
    """The path of the module that ran each. In one that has submodules, the node's name follows."""
    paths = {node: _module_path(node) for node in nodes}
    parents = {path[:at] for path in paths.values() for at, c in enumerate(path) if c == "."}
    return {
        node: f"{path}.{node.name}" if path in parents else path or node.name
        for node, path in paths.items()
    }


def _module_path(node: fx.Node) -> str:
    stack = list(node.meta.get("nn_module_stack", {}).values())
    path: str = stack[-1][0] if stack else ""
    # Dynamo spells a path as Python that starts from a variable: L['self']._modules['0'].fc
    if "['" in path:
        for mark in ("._modules", "getattr(", "']", "')", "]"):
            path = path.replace(mark, "")
        path = path.replace("['", ".").replace(", '", ".").replace("[", ".")
        path = ".".join(path.split(".")[2:])
    return path


def _examples(example: Any) -> list[Any]:
    return list(example) if isinstance(example, list | tuple) else [example]


def _involves_complex(node: fx.Node) -> bool:
    examples = (
        x for each in (node, *node.all_input_nodes) for x in _examples(each.meta.get("val"))
    )
    return any(torch.is_tensor(x) and x.is_complex() for x in examples)


def _by_parts(rule: Rule, positional: list[Any], keywords: dict[str, Any]) -> Any:
    def part(name: str) -> Any:
        def pick(x: Any) -> Any:
            if isinstance(x, list):
                return list(map(pick, x))
            is_real = isinstance(x, Tensor) and x.is_float
            require(not is_real, "it mixes real and complex tensors")
            return getattr(x, name) if isinstance(x, Complex) else x

        return rule.build(*map(pick, positional), **keywords)

    real, imag = part("real"), part("imag")
    return Complex(real, imag) if isinstance(real, Tensor) else list(map(Complex, real, imag))
