"""Finds out whether a kernel's index arithmetic fits in 32 bits, which a GPU does much faster."""

from __future__ import annotations

import math
from collections.abc import Mapping

from mlir import ir

from hexir.dialect import dims, mlir_types
from hexir.dialect.bounds import Bounds
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.graph import Value
from hexir.dialect.traversal import operations
from hexir.kernel_lang.function import Kernel

# Leaves room for the part of a tile that hangs over a tensor's end.
_LIMIT = 1 << 30


def index_bits(kernel: Kernel, bounds: Bounds) -> int:
    """32 if every tensor, and all that is computed from named sizes, is sure to be small."""
    computed = {value: _largest(size, bounds) for size, value in kernel.sizes.items()}
    tensors = [tensor.type for tensor in kernel.inputs]
    for operation in operations(kernel.function.operation):
        for result in operation.results:
            if isinstance(result.type, ir.RankedTensorType):
                if not isinstance(result.type.element_type, ir.IndexType):
                    tensors.append(mlir_types.type_from_mlir(result.type))
            elif isinstance(result.type, ir.IndexType):
                computed[result] = _largest_result(operation, computed)
    extents = (math.prod(max(_largest(size, bounds), 1) for size in x.shape) for x in tensors)
    return 32 if max(*extents, *computed.values(), 0) <= _LIMIT else 64


def flattened_sizes(kernel: Kernel) -> list[Dim]:
    """The ranges of the kernel's flat positions that are not sure to be within one of its buffers'.

    They come from reshaping, or reducing over, what is computed but never stored.
    """
    sizes = [dims.product(op.reduced) for op in kernel.structured.values() if len(op.reduced) > 1]
    for operation in operations(kernel.function.operation):
        if operation.name == "tensor.reshape":
            old, new = Value(operation.operands[0]).shape, Value(operation.result).shape
            while old and new and old[-1] == new[-1]:
                old, new = old[:-1], new[:-1]
            sizes.append(dims.product(old))
    buffers = [tensor.shape for tensor in (*kernel.inputs, kernel.output)]
    return [size for size in sizes if not any(_spans(shape, size) for shape in buffers)]


def _spans(shape: Shape, size: Dim) -> bool:
    """Whether `size` is that of some of the axes."""
    whole = dims.product(shape)
    return size == 0 or whole // size * size == whole


def _largest_result(operation: ir.Operation, computed: Mapping[ir.Value, float]) -> float:
    """A loop's index counts as 1: what it adds is bounded by the tensor that it indexes."""
    if operation.name == "arith.constant":
        return abs(int(operation.attributes["value"].value))
    operands = [max(computed.get(operand, 1), 1) for operand in operation.operands]
    return math.prod(operands) if operation.name == "arith.muli" else sum(operands)


def _largest(dim: Dim, bounds: Bounds) -> float:
    """A bound on the magnitude of a size. As a float, one that is too large becomes infinite."""

    def of_atom(atom: dims.Atom) -> float:
        if isinstance(atom, dims.Symbol):
            return float(max(bounds[atom.name][1], 1)) if atom.name in bounds else math.inf
        if atom.function == "floordiv":
            return _largest(atom.lhs, bounds) / (atom.rhs if isinstance(atom.rhs, int) else 1) + 1
        return max(_largest(atom.lhs, bounds), _largest(atom.rhs, bounds))

    return sum(abs(factor) * math.prod(map(of_atom, atoms)) for atoms, factor in dims.terms(dim))
