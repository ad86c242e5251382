"""Winograd's transforms: straight-line code for one tile of one channel."""

from __future__ import annotations

import itertools
from functools import reduce

from hexir.dialect import ops
from hexir.dialect.graph import Value
from hexir.dialect.ops.winograd import transforms
from hexir.dialect.types import Array, TensorType
from hexir.kernel_lang import scalar
from hexir.kernel_lang.contract import Role
from hexir.kernel_lang.loops import Index, both
from hexir.kernel_lang.scalar import Scalar
from hexir.passes.linalg.emitter import Emitter
from hexir.passes.linalg.rules import lower, padded_element
from hexir.passes.linalg.sequential import InPlace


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
def _input(op: ops.WinogradInput, e: Emitter, result: TensorType, x: Value) -> Value:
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
def _output(op: ops.WinogradOutput, e: Emitter, result: TensorType, x: Value) -> Value:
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
