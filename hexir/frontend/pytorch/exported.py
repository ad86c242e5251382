"""The result of `torch.export.export` as a program. Call this inside `ir_context()`."""

from __future__ import annotations

import functools
import operator
import warnings
from collections.abc import Mapping
from typing import Any

import torch
from torch import fx
from torch.export.graph_signature import InputKind, OutputKind

from hexir.dialect import dims
from hexir.dialect.builder import Builder, ir_builder
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Program
from hexir.dialect.op import require
from hexir.dialect.types import BOOL, F32, I64, TensorType
from hexir.errors import HexirError, naming
from hexir.frontend.constraints import constrain
from hexir.frontend.pytorch.decompositions import decompositions
from hexir.frontend.pytorch.importer import Importer, UnknownSizeError, node_names, operator_name
from hexir.frontend.pytorch.program_rules import PROGRAM_RULES
from hexir.frontend.pytorch.registry import Complex, aten, lift
from hexir.frontend.pytorch.rules.complex import as_complex, as_real
from hexir.frontend.pytorch.types import (
    SYMBOLIC,
    dtype_of,
    formula_of,
    is_atom,
    is_never_negative,
    to_array,
)
from hexir.frontend.tensorlib.random import Generator
from hexir.frontend.tensorlib.state import FixedState
from hexir.frontend.tensorlib.tensor import Tensor, constant, maximum, where
from hexir.frontend.tensorlib.weights import stored
from hexir.options import Extent

# Checks of what tracing assumed, which are dropped. A module checks only the sizes and indices it uses.
_CHECKS = {
    aten._assert_async,
    aten._assert_scalar,
    aten._assert_tensor_metadata,
    aten.sym_constrain_range,
    aten.sym_constrain_range_for_size,
}


def import_exported(exported: Any, extents: Mapping[str, Extent]) -> Program:
    """The results are named `result0` and so on, and sizes keep the names that the export has."""
    if not isinstance(exported, torch.export.ExportedProgram):
        found = type(exported).__name__
        raise HexirError(f"compile takes the result of torch.export.export, not a {found}")
    exported = _decomposed(exported)
    signature = exported.graph_signature
    specs = dict(
        zip(exported.graph.find_nodes(op="placeholder"), signature.input_specs, strict=True)
    )
    given = {x.name: x for x, spec in specs.items() if spec.kind == InputKind.USER_INPUT}
    declared = {name: kind for name, node in given.items() if (kind := _port_type(node))}
    types, bounds = constrain(declared, extents)
    program = Program.create(types, imported=True)
    program.bounds = bounds

    importer = _ProgramImporter(Builder(program), exported.graph_module)
    importer.values |= {node: node.meta.get("val") for node in given.values()}
    importer.read_inputs(dict(zip(map(given.get, types), program.main.inputs, strict=True)))
    tensors = {**exported.constants, **exported.state_dict}
    changed = {*signature.buffers_to_mutate.values(), *signature.parameters_to_mutate.values()}
    for node, spec in specs.items():
        if node.name not in given and (node.users or spec.target in changed):
            require(torch.is_tensor(tensors.get(spec.target)), f"'{node.name}' is not a tensor")
            importer.read_weight(node, spec.target, tensors[spec.target], spec.target in changed)

    results = []
    for spec, x in zip(signature.output_specs, importer.run(), strict=True):
        if spec.kind != OutputKind.USER_OUTPUT:
            require(
                spec.target in changed, f"the program changes its input '{spec.target}' in place"
            )
            importer.states[spec.target].replace(x)
        elif x is not None:
            results.append(x.value)
    program.set_outputs({f"result{place}": x for place, x in enumerate(results)})
    program.remove_dead_code()
    return program


def _decomposed(exported: Any) -> Any:
    def copy(old: Any, new: Any, non_blocking: bool = False) -> Any:
        """PyTorch would put the source in a copy's place, with no cast and no broadcast."""
        return new.to(old.dtype).expand(old.shape).clone(memory_format=torch.contiguous_format)

    table = {**decompositions(PROGRAM_RULES), aten.copy.default: copy}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # Of PyTorch's use of older functions.
            return exported.run_decompositions(table)
    except (AssertionError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise HexirError(f"PyTorch cannot decompose the program: {cause}") from error


def _port_type(node: fx.Node) -> TensorType | None:
    """None for an argument that the export fixed. A complex tensor has a last axis of 2."""
    example = node.meta.get("val")
    if type(example) in SYMBOLIC:
        return TensorType((), SYMBOLIC[type(example)])
    if not torch.is_tensor(example):
        return None
    sizes = (n if isinstance(n, int) else formula_of(n) for n in example.shape)
    shape = (int(n) if isinstance(n, int) or n.is_Integer else dims.symbol(str(n)) for n in sizes)
    with naming(f"input '{node.name}'"):
        return TensorType((*shape, *[2] * example.is_complex()), dtype_of(example))


class _ProgramImporter(Importer):
    """A node that cannot be built is noted and the walk goes on, so that one error names them all."""

    def __init__(self, g: Builder, module: fx.GraphModule) -> None:
        self._module = module
        graphs = (x.graph for x in module.modules() if isinstance(x, fx.GraphModule))
        super().__init__(g, node_names(node for x in graphs for node in x.nodes), PROGRAM_RULES)
        self.context["random"] = Generator(g)
        self.states: dict[str, FixedState] = {}
        self._numbers: dict[Any, tuple[Any, Tensor]] = {}
        """Integers that are computed as tensors, and may yet be needed as sizes."""
        self._refusals: dict[tuple[str, str], list[str]] = {}
        g.program.source_names.update(self.names.values())

    def value(self, node: fx.Node) -> Any:
        if node not in self.values:
            raise _AlreadyRefusedError
        return self.values[node]

    def new_size(self, atom: Any) -> Dim:
        if atom not in self._numbers:
            raise UnknownSizeError(f"the size {atom} follows from no input")
        example, x = self._numbers[atom]
        if is_never_negative(example):
            return x.as_size()
        return maximum(x, 0).as_size() - maximum(-x, 0).as_size()

    def read_inputs(self, arguments: Mapping[fx.Node, Any]) -> None:
        tensors = {node: Tensor(self.g, argument) for node, argument in arguments.items()}
        found = [
            (formula_of(theirs), ours)
            for node, x in tensors.items()
            for theirs, ours in zip(getattr(node.meta["val"], "shape", ()), x.shape, strict=False)
            if isinstance(theirs, torch.SymInt)
        ]
        # An input's size may be a * name + b. Those that are a name alone come first.
        for formula, size in sorted(found, key=lambda pair: not pair[0].is_Symbol):
            for name in formula.free_symbols - self.sizes.keys():
                offset = int(formula.subs(name, 0))
                self.sizes[name] = (size - offset) // int(formula.coeff(name))
        for node, x in tensors.items():
            example = node.meta["val"]
            if isinstance(example, torch.SymInt):
                self._numbers[formula_of(example)] = example, x
            with self.g.source(node.name):
                for axis, size in enumerate(getattr(example, "shape", ())):
                    x = x.resized(axis, self.size(size))
            is_complex = torch.is_tensor(example) and example.is_complex()
            self.values[node] = as_complex(x) if is_complex else x

    def read_weight(self, node: fx.Node, name: str, tensor: torch.Tensor, is_state: bool) -> None:
        g = ir_builder(self.g)
        with naming(f"'{name}'"):
            shape, dtype = (*tensor.shape, *[2] * tensor.is_complex()), dtype_of(tensor)
        x = stored(g, name, shape, dtype, functools.partial(to_array, tensor))
        if is_state:
            self.states[name] = state = FixedState(g, name, x.type)
            # A session's state starts as zeros.
            x = where(self._has_run, state.value, x) if tensor.any() else state.value
        self.values[node] = as_complex(x) if tensor.is_complex() else x

    def run(self) -> list[Any]:
        results = self._walk(self._module)
        if self._refusals:
            lines = [
                f"{name}, in '{names[0]}'{f' and {len(names) - 1} more' * (len(names) > 1)}: {cause}"
                for (name, cause), names in self._refusals.items()
            ]
            remedy = "torch.compile would run these in eager"
            raise HexirError("\n  ".join([f"cannot import the program; {remedy}:", *lines]))
        return results

    @functools.cached_property
    def _has_run(self) -> Tensor:
        flag = FixedState(self.g, "hexir.has_run", TensorType((), BOOL))
        flag.replace(constant(self.g, True, BOOL))
        return flag.value

    def _walk(self, module: fx.GraphModule) -> list[Any]:
        for node in module.graph.nodes:
            if node.op == "get_attr":
                self.values[node] = functools.partial(self._call, getattr(module, node.target))
            elif node.op == "call_function" and _is_needed(node):
                try:
                    self.values[node] = self._compute(node)
                except _AlreadyRefusedError:
                    pass
                except HexirError as error:
                    key = operator_name(node), str(error)
                    self._refusals.setdefault(key, []).append(self.names[node])
        if self._refusals:
            return []
        outputs = torch.utils._pytree.tree_leaves(module.graph.output_node().args[0])
        return [self._as_tensor(self.value(x) if isinstance(x, fx.Node) else x) for x in outputs]

    def _call(self, body: fx.GraphModule, *arguments: Any) -> list[Any]:
        """A body may be built more than once, and the sizes that it names stay inside it."""
        saved = self.values, self.sizes
        self.values, self.sizes = {}, dict(self.sizes)
        try:
            self.values.update(zip(body.graph.find_nodes(op="placeholder"), arguments, strict=True))
            results = self._walk(body)
        finally:
            self.values, self.sizes = saved
        if self._refusals:
            raise _AlreadyRefusedError
        return results

    def _compute(self, node: fx.Node) -> Any:
        example = node.meta.get("val")
        if isinstance(example, bool | int | float):
            return example
        if not isinstance(example, torch.SymInt):
            return self.build(node)
        formula = formula_of(example)
        if self._is_size(formula) or self.table.find(node.target) is None:
            return self.size(example)
        number = self.build(node)
        self._numbers[formula] = example, number
        return number

    def _is_size(self, formula: Any) -> bool:
        if formula.is_Integer or formula in self.sizes:
            return True
        return not is_atom(formula) and all(map(self._is_size, formula.args))

    def _as_tensor(self, x: Any) -> Tensor | None:
        if x is None or isinstance(x, Tensor | Complex):
            return as_real(x) if isinstance(x, Complex) else x
        require(not isinstance(x, str), "a result is text; only tensors and numbers are supported")
        return lift(
            self.g, x, BOOL if isinstance(x, bool) else F32 if isinstance(x, float) else I64
        )


class _AlreadyRefusedError(Exception):
    """A node reads one that could not be built."""


def _is_needed(node: fx.Node) -> bool:
    """Checks are not, nor the arithmetic and the results that only they read."""
    if getattr(node.target, "overloadpacket", None) in _CHECKS:
        return False
    is_part = node.target is operator.getitem or type(node.meta.get("val")) in SYMBOLIC
    return not is_part or any(map(_is_needed, node.users))
