"""Products of bytes on tensor cores, summed in i32."""

from __future__ import annotations

from functools import cache

from hexir.dialect.dims import Dim
from hexir.dialect.types import I8, I32, U8, DType
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.cuda.arithmetic import permuted
from hexir.targets.cuda.tensor_cores import TensorCores, Turing
from hexir.targets.cuda.tiles import LINES, SwizzledTile
from hexir.targets.gpu.mma import Layout
from hexir.targets.gpu.tiles import SharedTile


class Int8(TensorCores):
    """mma.sync wants four neighbours along k in a word, but weights are contiguous along n.

    ldmatrix transposes pairs of bytes, which gives a thread two columns of two rows. From two such
    words it takes four rows of an even column, and four of an odd one. So one product is of the
    even columns and the next of the odd ones, and a thread's sums are four neighbours.
    """

    held_as = U8
    peak = 2048

    def vector_widths(self, rows: int, columns: int) -> tuple[int, int]:
        return 1, 4

    def tile(self, outer: int, depth: int, stages: int, layout: Layout) -> SharedTile:
        wanted = layout._replace(
            along_k=layout.is_left, in_panels=layout.in_panels and not layout.is_left
        )
        return super().tile(outer, depth, stages, wanted)

    def right(self, rhs: SwizzledTile, stage: Dim, column: int, k: int) -> list[Scalar]:
        matrix, line = self.thread_in_warp // LINES, self.thread_in_warp % LINES
        # Half of the threads get their two words the other way round, to keep the banks apart.
        pair = (matrix + line // 4) % 2
        row = k + matrix // 2 * 16 + line // 2 * 4 + pair * 2 + line % 2
        words = rhs.matrices(stage, self.left + column, row)
        swap = self.group.loops.number(self.thread_in_warp % 4 // 2, I32) * 0x4444
        return [
            permuted(words[n], words[n + 1], swap ^ picks)
            for picks in (0x6420, 0x7531)
            for n in (0, 2)
        ]

    def columns_of(self, product: int) -> slice:
        return slice(product // 2 * 4 + product % 2, product // 2 * 4 + 4, 2)


class TuringInt8(Turing, Int8):
    def multiply(self, a: list[Scalar], b: list[Scalar], sums: list[Scalar]) -> list[Scalar]:
        """Its mma.sync is half as high, and half as deep."""
        halves = [sums[:2], sums[2:]]
        for number, word in enumerate(a):
            halves[number % 2] = super().multiply([word], [b[number // 2]], halves[number % 2])
        return halves[0] + halves[1]


@cache
def of(lhs: DType, rhs: DType, *, is_turing: bool) -> type[Int8]:
    """The class for operands with these signs."""
    base, names = (
        TuringInt8 if is_turing else Int8,
        tuple("s8" if x == I8 else "u8" for x in (lhs, rhs)),
    )
    return type(base.__name__, (base,), {"ptx_types": names, "__module__": __name__})
