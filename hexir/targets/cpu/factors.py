"""The two matrices of a contraction, as the words that the microkernel multiplies.

A word is normally one element. On x86, bytes go two to a word as 16-bit numbers, whose products
one instruction adds. They go four to a word if no two products can overflow 16 bits.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from mlir.dialects import llvm, vector

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Value
from hexir.dialect.types import I8, I16, I32, U8, DType
from hexir.kernel import scalar
from hexir.kernel.function import Contraction
from hexir.kernel.loops import Index
from hexir.kernel.scalar import Scalar
from hexir.targets.cpu.frame import Frame
from hexir.targets.cpu.lanes import join_lanes, split_lanes


class Factors:
    """[m, depth] and [depth, n] for each batch."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.product = product = Contraction(frame.kernel.structured[frame.kernel.root])
        self.dtype = product.op.result.dtype
        self.per_word = self._elements_per_word()
        self.depth = dims.ceildiv(product.k, self.per_word)

    def lhs(self, batch: Dim, m: Dim, step: Dim) -> Scalar:
        return self._word(lambda k: self.product.lhs(batch, m, k), step)

    def rhs(self, batch: Dim, step: Dim, n: Dim) -> Scalar:
        return self._word(lambda k: self.product.rhs(batch, k, n), step)

    def multiply_add(self, a: Scalar, b: Scalar, total: Scalar) -> Scalar:
        """`a` is the same word in every lane."""
        if self.per_word == 1:
            return scalar.fma(a, b, total)
        lanes = self.frame.lanes(I32)
        left = split_lanes(a, lanes)[0]
        return total + join_lanes([self._dot(left, right) for right in split_lanes(b, lanes)])

    def _elements_per_word(self) -> int:
        op = self.product.op
        lhs, rhs = (operand.dtype for operand in op.inputs)
        if self.dtype != I32 or lhs.itemsize != 1 or not self.frame.cpu.pair_products:
            return 1
        return 4 if (lhs, rhs) == (U8, I8) and "reduced_range" in op.operation.attributes else 2

    def _dot(self, a: Scalar, b: Scalar) -> Scalar:
        """For each word of a register, the sum of its elements' products."""
        if self.per_word == 4:
            a = self._pair_products(a, b, I8, I16)
            b = a.like(1).broadcast(a.lanes)
        return self._pair_products(a, b, I16, I32)

    def _pair_products(self, a: Scalar, b: Scalar, narrow: DType, wide: DType) -> Scalar:
        source, result = (scalar.register_type(x, self.frame.lanes(x)) for x in (narrow, wide))
        operands = [vector.bitcast(source, side.value) for side in (a, b)]
        intrinsic = self.frame.cpu.pair_products[narrow == I16]
        return Scalar(llvm.call_intrinsic(result, intrinsic, operands, [], []), wide)

    def _word(self, element: Callable[[Dim], tuple[Value, Index]], step: Dim) -> Scalar:
        """A word's elements are `depth` apart, so that each is read as a run of neighbours."""
        loops, bits = self.frame.loops, 32 // self.per_word

        def read(k: Dim) -> list[Scalar]:
            return [self.frame.elements.number(*element(k), self.dtype)]

        (word,) = read(step)
        for part in range(1, self.per_word):
            k = step + part * self.depth
            exists = loops.less(k, self.product.k)
            (high,) = loops.choose(
                exists, [I32], partial(read, k), lambda: [scalar.constant(0, I32)]
            )
            word = (word & ((1 << part * bits) - 1)) | (high << part * bits)
        return word
