"""Names the `?` sizes of a program that was read from text, and applies `-dim` to it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping

from mlir import ir

from hexir.dialect import attributes, dims, mlir_types, ops
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Node, Program, Value
from hexir.dialect.op import infer, require
from hexir.dialect.traversal import operations
from hexir.dialect.types import TensorType
from hexir.errors import HexirError, UnknownDimensionError
from hexir.options import Extent
from hexir.spelling import suggest


def settle_sizes(program: Program, extents: Mapping[str, Extent]) -> None:
    _name_sizes(program)
    given = _input_sizes(program)
    bounds = program.bounds
    fixed: dict[str, Dim] = {}
    for key, extent in extents.items():
        if key not in given:
            message = f"no input has a dimension '{key}'{suggest(key, given)}"
            raise UnknownDimensionError(message, key)
        low, high = (extent, extent) if isinstance(extent, int) else extent
        least, most = bounds.get(given[key], (low, high)) if program.imported else (low, high)
        require(
            least <= low and high <= most,
            f"the text was imported for a '{key}' of {least}..{most}; for others, compile the model",
        )
        if isinstance(extent, int):
            fixed[given[key]] = extent
            bounds.pop(given[key], None)
        else:
            bounds[given[key]] = extent
    if fixed:
        _substitute(program, fixed)
    if program.bounds:
        del program.module.operation.attributes["hexir.bounds"]
    program.bounds = bounds
    _update_signature(program)


def _input_sizes(program: Program) -> dict[str, str]:
    """Each size's name, by that name and by INPUT:AXIS."""
    found = {}
    for name, value in zip(program.input_names, program.main.inputs, strict=True):
        for axis, size in enumerate(value.shape):
            if isinstance(atom := dims.as_atom(size), dims.Symbol):
                found[atom.name] = found[f"{name}:{axis}"] = atom.name
    return found


def _name_sizes(program: Program) -> None:
    """An input's `?` is called INPUT:AXIS. A result's follows from the op's shape rule."""
    names = _MadeUpNames()
    for name, value in zip(program.input_names, program.main.inputs, strict=True):
        if _is_unnamed(kind := value.mlir.type):
            sizes = enumerate(kind.shape)
            shape = tuple(n if n >= 0 else dims.symbol(f"{name}:{axis}") for axis, n in sizes)
            names.free.update(size for size in shape if isinstance(size, dims.Expr))
            dtype = mlir_types.dtype_from_mlir(kind.element_type)
            value.mlir.set_type(mlir_types.type_to_mlir(TensorType(shape, dtype)))
        with Node(program.function.operation).blamed():
            mlir_types.type_from_mlir(value.mlir.type)
    for node in program.main.walk():
        with node.blamed():
            if names.free and node.mlir.name in ops.OPS:
                _name_result(node, names)
            for result in node.results:
                mlir_types.type_from_mlir(result.mlir.type)
    if names.merged:
        _substitute(program, names.values_of(list(map(dims.Symbol, names.merged))))


class _MadeUpNames:
    """The names given to `?` sizes, and what some of them have turned out to equal."""

    def __init__(self) -> None:
        self.free: set[Dim] = set()
        self.merged: dict[str, Dim] = {}

    def resolve(self, size: Dim) -> Dim:
        chain = []
        while isinstance(atom := dims.as_atom(size), dims.Symbol) and atom.name in self.merged:
            chain.append(atom.name)
            size = self.merged[atom.name]
        size = dims.substitute(size, self.values_of(dims.symbols(size)))
        self.merged.update(dict.fromkeys(chain, size))  # So that no chain is followed twice.
        return size

    def values_of(self, symbols: Iterable[dims.Symbol]) -> dict[str, Dim]:
        return {s.name: self.resolve(dims.from_atom(s)) for s in symbols if s.name in self.merged}

    def type_of(self, value: Value) -> TensorType:
        return value.type.with_shape(tuple(map(self.resolve, value.shape)))

    def merge(self, a: Dim, b: Dim) -> None:
        a, b = self.resolve(a), self.resolve(b)
        for name, other in ((b, a), (a, b)):
            atom = dims.as_atom(name)
            is_free = isinstance(atom, dims.Symbol) and name in self.free
            if is_free and dims.as_atom(other) and atom not in dims.symbols(other):
                self.merged.update({symbol.name: other for symbol in dims.symbols(name)})
                return


def _name_result(node: Node, names: _MadeUpNames) -> None:
    try:
        for a, b in _same_sizes(node):
            names.merge(a, b)
        op = node.op.with_sizes(names.values_of(node.op.symbols))
        result = infer(op, list(map(names.type_of, node.operands)))
    except ZeroDivisionError:
        raise HexirError("a size is divided by 0") from None
    if result is not None and _is_unnamed(declared := node.result.mlir.type):
        named = mlir_types.type_to_mlir(result)
        fits = (named.shape, named.element_type) == (declared.shape, declared.element_type)
        require(fits, f"gives {result}, not {declared}")
        node.result.mlir.set_type(named)


def _same_sizes(node: Node) -> Iterator[tuple[Dim, Dim]]:
    """Sizes that the op needs to be equal, unless one is 1."""
    shapes = [operand.shape for operand in node.operands]
    if isinstance(node.op, ops.Linear) and min(map(len, shapes)) >= 2:
        (*batch, _, inner), (*other_batch, other_inner, _) = shapes
        shapes = [(*batch, inner), (*other_batch, other_inner)]
    elif not isinstance(node.op, ops.Elementwise):
        return
    for first, second in itertools.combinations(shapes, 2):
        yield from zip(first[::-1], second[::-1], strict=False)


def _is_unnamed(kind: ir.Type) -> bool:
    is_tensor = isinstance(kind, ir.RankedTensorType)
    return is_tensor and not kind.has_static_shape and kind.encoding is None


def _substitute(program: Program, sizes: Mapping[str, Dim]) -> None:
    def update(operation: ir.Operation) -> None:
        blocks = [block for region in operation.regions for block in region.blocks]
        for value in (*operation.results, *(x for block in blocks for x in block.arguments)):
            if isinstance(value.type, ir.RankedTensorType) and value.type.encoding is not None:
                kind = mlir_types.type_from_mlir(value.type)
                shape = tuple(dims.substitute(size, sizes) for size in kind.shape)
                value.set_type(mlir_types.type_to_mlir(kind.with_shape(shape)))
        if operation.name in ops.OPS and (op := Node(operation).op).symbols:
            for key, attribute in attributes.encode(op.with_sizes(sizes)).items():
                operation.attributes[key] = attribute

    for operation in operations(program.function.operation):
        try:
            update(operation)
        except ZeroDivisionError:
            raise Node(operation).error("a size is divided by 0") from None
        except HexirError as error:
            raise Node(operation).error(error) from None


def _update_signature(program: Program) -> None:
    block = program.main
    inputs, results = ([x.mlir.type for x in values] for values in (block.inputs, block.outputs))
    signature = ir.FunctionType.get(inputs, results)
    program.function.attributes["function_type"] = ir.TypeAttr.get(signature)
