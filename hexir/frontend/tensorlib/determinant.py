"""The determinant, by Gaussian elimination with row pivoting."""

from hexir.frontend.tensorlib.indexing import arg_extreme, take_along_axis
from hexir.frontend.tensorlib.loops import Tensors, fold
from hexir.frontend.tensorlib.tensor import Tensor, where


def determinant(x: Tensor) -> Tensor:
    # A loop would round the 16-bit floats that it carries at each step.
    x, dtype = x.widen().resized(-1, x.shape[-2]), x.dtype
    row = x.positions(-2)

    def eliminate(step: Tensor, matrix: Tensor, product: Tensor) -> Tensors:
        at = step.unsqueeze(0)
        candidates = where(row >= step, abs(matrix.take(at, -1)), -1)
        best = arg_extreme(candidates, "max", -2).unsqueeze(-1)
        swapped = where(row.equals(step), best, where(row.equals(best), step, row))
        matrix = take_along_axis(matrix, swapped.broadcast(matrix.shape), -2)
        pivot_row = matrix.take(at, -2)
        pivot = pivot_row.take(at, -1)
        factors = where((row > step) & ~pivot.equals(0), matrix.take(at, -1) / pivot, 0)
        return matrix - factors * pivot_row, product * where(best.equals(step), pivot, -pivot)

    ones = x.like(1).broadcast((*x.shape[:-2], 1, 1))
    return fold(row.like(x.shape[-1]), [x, ones], eliminate)[1].squeeze(-2, -1).cast(dtype)
