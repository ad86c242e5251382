"""Ops that linalg cannot say: scans, scatters, updates and Winograd's transforms.

Each is an `scf.parallel` of independent rows, columns or tiles that writes its result in place.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce

from mlir import ir
from mlir.dialects import bufferization, memref, scf

from hexir.dialect import dims, mlir_types, ops
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Value
from hexir.dialect.ops.winograd import transforms
from hexir.dialect.types import Array, TensorType, working_dtype
from hexir.kernel_lang import scalar
from hexir.kernel_lang.contract import HOLDS_FIRST_INPUT, INDEPENDENT, Role
from hexir.kernel_lang.loops import Index, both, delinearize
from hexir.kernel_lang.scalar import Scalar
from hexir.passes.linalg.emitter import Emitter, signed, signless
from hexir.passes.linalg.rules import checked_index, lower, padded_element


@contextmanager
def storing_loop(e: Emitter, stop: Dim, *, independent: bool) -> Iterator[Dim]:
    """A GPU deals out each such loop to its threads, so it stays a loop even if it has one step.

    Independent steps may run in any order, or at once.
    """
    loop = scf.ForOp(e.value(0), e.value(stop), e.value(1))
    if independent:
        loop.attributes[INDEPENDENT] = ir.UnitAttr.get()
    with e.scope(loop.body):
        yield e.variable(loop.induction_variable, stop)
        scf.YieldOp([])


class InPlace:
    """The result as memory. Unless an op reads it back, its kernel may have an epilogue."""

    def __init__(self, e: Emitter, kind: TensorType) -> None:
        self.e, self.kind = e, kind
        tensor = mlir_types.type_to_mlir(kind)
        sizes = [e.value(size) for size in kind.shape if not isinstance(size, int)]
        self.memory = memref.alloc(ir.MemRefType.get(tensor.shape, tensor.element_type), sizes, [])

    def __getitem__(self, index: Index) -> Scalar:
        return signless(memref.load(self.memory, list(map(self.e.value, index))), self.kind.dtype)

    def __setitem__(self, index: Index, element: Scalar) -> None:
        stored = signed(element.convert(self.kind.dtype))
        memref.store(stored, self.memory, list(map(self.e.value, index)))

    def build(self, shape: dims.Shape, role: Role, body: Callable[[Index], object]) -> Value:
        e, count = self.e, dims.product(shape)
        loop = scf.ParallelOp([], [e.value(0)], [e.value(count)], [e.value(1)], [])
        e.annotate(loop.operation, role)
        block = loop.regions[0].blocks.append(ir.IndexType.get())
        with e.scope(block):
            body(delinearize(e.variable(block.arguments[0], count), shape))
            scf.ReduceOp([], 0)
        kind = mlir_types.type_to_mlir(self.kind)
        return Value(bufferization.to_tensor(kind, self.memory, restrict=True))


@lower.register
def _scan(op: ops.Scan, e: Emitter, result: TensorType, x: Value) -> Value:
    out, combiner, dtype = InPlace(e, result), ops.COMBINERS[op.combine], working_dtype(x.dtype)
    axis = x.rank - 1 - op.inner_axes

    def scan(line: Index) -> None:
        def step(position: Index, carried: list[Scalar]) -> list[Scalar]:
            index = line[:axis] + position + line[axis:]
            total = combiner.element(carried[0], e.extract(x, index).convert(dtype))
            out[index] = total
            return [total]

        e.fold((x.shape[axis],), [scalar.constant(combiner.identity(dtype), dtype)], step)

    role = Role.COLUMNS if op.inner_axes else Role.SEQUENTIAL
    return out.build(x.shape[:axis] + x.shape[axis + 1 :], role, scan)


@lower.register
def _scatter(
    op: ops.Scatter, e: Emitter, result: TensorType, x: Value, indices: Value, updates: Value
) -> Value:
    out, dtype = InPlace(e, result), working_dtype(x.dtype)

    def scatter(column: Index) -> None:
        with storing_loop(e, x.shape[0], independent=True) as row:
            out[(row, *column)] = e.extract(x, (row, *column))
        with storing_loop(e, indices.shape[0], independent=False) as number:
            place = (checked_index(e, e.extract(indices, (number,)), x.shape[0]), *column)
            update = e.extract(updates, (number, *column))
            if op.combine != "replace":
                combine = ops.COMBINERS[op.combine].element
                update = combine(out[place].convert(dtype), update.convert(dtype))
            out[place] = update

    return out.build(x.shape[1:], Role.COLUMNS, scatter)


@lower.register
def _write(op: ops.Write, e: Emitter, result: TensorType, x: Value, part: Value) -> Value:
    """Whoever calls the kernel has put `x` in the result's memory: see `Dispatch.writes`."""
    out, axis = InPlace(e, result), op.axis
    out.memory.owner.attributes[HOLDS_FIRST_INPUT] = ir.UnitAttr.get()

    def write(index: Index) -> None:
        out[(*index[:axis], op.place(x.type) + index[axis], *index[axis + 1 :])] = e.extract(
            part, index
        )

    return out.build(part.shape, Role.COLUMNS, write)


def _on_both_sides(matrix: Array, square: list[list[Scalar]]) -> list[list[Scalar]]:
    """matrix @ square @ matrix.T"""

    def dot(weights: Array, line: list[Scalar]) -> Scalar:
        pairs = sorted(zip(weights.tolist(), line, strict=True), key=lambda pair: pair[0] != 1)
        (weight, first), *rest = (pair for pair in pairs if pair[0])
        start = first if weight == 1 else first * weight
        return reduce(lambda total, pair: scalar.fma(pair[1], pair[0], total), rest, start)

    for _ in range(2):
        square = [[dot(weights, line) for line in square] for weights in matrix]
    return square


@lower.register
def _winograd_input(op: ops.WinogradInput, e: Emitter, result: TensorType, x: Value) -> Value:
    out, span = InPlace(e, result), range(op.tile + 2)

    def transform(index: Index) -> None:
        n, row, column, channel = index
        top, left = row * op.tile - op.low[0], column * op.tile - op.low[1]

        def element(i: int, j: int) -> Scalar:
            place = (n, top + i, left + j, channel)
            return padded_element(e, x, place, lambda: scalar.constant(0, x.dtype))

        patch = _on_both_sides(
            transforms(op.tile).input, [[element(i, j) for j in span] for i in span]
        )
        for position, value in enumerate(itertools.chain(*patch)):
            out[n, row, column, position, channel] = value

    return out.build((*result.shape[:3], result.shape[4]), Role.COLUMNS, transform)


@lower.register
def _winograd_output(op: ops.WinogradOutput, e: Emitter, result: TensorType, x: Value) -> Value:
    out, side = InPlace(e, result), op.tile + 2

    def transform(index: Index) -> None:
        n, row, column, channel = index
        elements = [e.extract(x, (n, row, column, place, channel)) for place in range(side * side)]
        square = [elements[start : start + side] for start in range(0, len(elements), side)]
        patch = _on_both_sides(transforms(op.tile).output, square)
        for i, j in itertools.product(range(op.tile), repeat=2):
            y, z = row * op.tile + i, column * op.tile + j
            with e.when(both(e.less(y, op.space[0]), e.less(z, op.space[1]))):
                out[n, y, z, channel] = patch[i][j]

    return out.build((*x.shape[:3], x.shape[4]), Role.COLUMNS, transform)
