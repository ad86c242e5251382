"""The two matrices of a contraction, as the words that the microkernel multiplies.

A word is normally one element. Bytes are widened to 16 bits and go two to a word, where the
machine can multiply such pairs and add the two products in one instruction.
"""

from __future__ import annotations

from collections.abc import Callable

from mlir.dialects import llvm, vector

from hexir.dialect import dims, scalar
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Value
from hexir.dialect.loops import Index
from hexir.dialect.scalar import Scalar
from hexir.dialect.types import I16, I32
from hexir.targets.common.kernel import Contraction
from hexir.targets.cpu.frame import Frame
from hexir.targets.cpu.lanes import join_lanes, split_lanes


class Factors:
    """[m, depth] and [depth, n] for each batch."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.product = product = Contraction(frame.kernel.structured[frame.kernel.root])
        self.dtype = product.op.result.dtype
        self.paired = (
            self.dtype == I32
            and product.op.inputs[0].dtype.itemsize == 1
            and frame.machine.pair_product is not None
        )
        self.depth = dims.ceildiv(product.k, 2) if self.paired else product.k

    def lhs(self, batch: Dim, m: Dim, step: Dim) -> Scalar:
        return self._word(lambda k: self.product.lhs(batch, m, k), step)

    def rhs(self, batch: Dim, step: Dim, n: Dim) -> Scalar:
        return self._word(lambda k: self.product.rhs(batch, k, n), step)

    def multiply_add(self, a: Scalar, b: Scalar, total: Scalar) -> Scalar:
        """`a` is the same word in every lane."""
        if not self.paired:
            return scalar.fma(a, b, total)
        lanes, intrinsic = self.frame.lanes(I32), self.frame.machine.pair_product
        words, halves = scalar.register_type(I32, lanes), scalar.register_type(I16, 2 * lanes)
        left = vector.bitcast(halves, split_lanes(a, lanes)[0].value)
        rights = (vector.bitcast(halves, part.value) for part in split_lanes(b, lanes))
        products = [
            Scalar(llvm.call_intrinsic(words, intrinsic, [left, right], [], []), I32)
            for right in rights
        ]
        return total + join_lanes(products)

    def _word(self, element: Callable[[Dim], tuple[Value, Index]], step: Dim) -> Scalar:
        def read(k: Dim) -> Scalar:
            return self.frame.elements.number(*element(k), self.dtype)

        if not self.paired:
            return read(step)
        # Partners are half of k apart, so that both are read as runs of neighbours.
        loops, partner = self.frame.loops, step + self.depth
        exists = loops.less(partner, self.product.k)
        (high,) = loops.choose(
            exists, [I32], lambda: [read(partner)], lambda: [scalar.constant(0, I32)]
        )
        return (read(step) & 0xFFFF) | (high << 16)
