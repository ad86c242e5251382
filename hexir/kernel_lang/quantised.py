"""A product's right operand where that is `hexir.dequantize`, for schedules that decode it in bulk."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce

from hexir.dialect.dims import Dim
from hexir.dialect.graph import Value
from hexir.dialect.ops.quantised import BLOCK, bit_planes
from hexir.dialect.types import F32, HALVES, I32, U32
from hexir.hardware import PANEL
from hexir.kernel_lang import contract
from hexir.kernel_lang.elements import Elements
from hexir.kernel_lang.function import Kernel, Structured
from hexir.kernel_lang.scalar import Scalar, fma

# Adding this rounds a small number to an integer, and leaves it in the lowest bits.
_ROUNDER, _ROUNDER_BITS = 1.5 * 2**23, 0x4B400000
# The least peak of a block, 2^-100, whose reciprocal is still finite.
_LEAST_PEAK_BITS = 27 << 23


def rounded_to_bytes(
    elements: Scalar, greatest: Callable[[Scalar], Scalar]
) -> tuple[Scalar, Scalar]:
    """Codes within ±127, as i32, and their scale. `greatest` finds the maximum over the block."""
    # As integers, so that a NaN is the greatest and reaches the scale.
    peak = greatest(abs(elements).bitcast(I32)).maximum(_LEAST_PEAK_BITS).bitcast(F32)
    return fma(elements, 127 / peak, _ROUNDER).bitcast(I32) - _ROUNDER_BITS, peak * (1 / 127)


def quantised_matrix(kernel: Kernel) -> Structured | None:
    """The op that gives the root's right operand, if it decodes one of the kernel's inputs."""
    matrix = kernel.structured.get(kernel.structured[kernel.root].inputs[1])
    if matrix is None or contract.INT8_PRODUCTS not in matrix.operation.attributes:
        return None
    return matrix if matrix.inputs[0] in kernel.inputs else None


def may_round(kernel: Kernel) -> bool:
    """Whether it is a product with quantised weights whose operands a device is free to round."""
    if kernel.role != contract.Role.CONTRACTION or not (matrix := quantised_matrix(kernel)):
        return False
    is_half = kernel.structured[kernel.root].inputs[0].dtype in HALVES
    return is_half or bool(matrix.operation.attributes[contract.INT8_PRODUCTS].value)


class QuantisedWeights:
    def __init__(self, elements: Elements) -> None:
        matrix = quantised_matrix(elements.kernel)
        assert matrix is not None
        self.elements, self.matrix = elements, matrix
        self.codes, self._factors = matrix.inputs[0], matrix.inputs[-3:]
        self.panels, self.blocks, self.bits, _ = self.codes.type.static_shape
        self.allows_int8 = bool(matrix.operation.attributes[contract.INT8_PRODUCTS].value)
        self.groups = 2 if any(x.shape[1:2] == (2 * self.blocks,) for x in self._factors) else 1
        """In a block: the runs that have a scale, a zero or an offset of their own."""

    @property
    def whole_zero(self) -> int | None:
        """The zero, if all share one that is a code."""
        zero = _splat(self._factors[0])
        return int(zero) if zero is not None and zero in range(1 << self.bits) else None

    @property
    def has_offsets(self) -> bool:
        return _splat(self._factors[2]) != 0

    @property
    def stored(self) -> list[Value]:
        """The kernel's inputs behind the matrix. The first axis of each is the panels."""
        return list(self._stored(self.matrix))

    def start(self, column: Dim, block: Dim) -> Dim:
        """The offset of a block's first word in `codes`. The others follow, `PANEL` apart."""
        return (column // PANEL * self.blocks + block) * self.bits * PANEL + column % PANEL

    def unpack(self, read_word: Callable[[int], Scalar], quad: int) -> Scalar:
        """Four neighbouring codes of a block, in the bytes of a word."""

        def parts() -> Iterator[Scalar]:
            for plane in bit_planes(self.bits):
                word = read_word(plane.word(quad)).bitcast(U32)
                down = plane.shift(quad) - plane.low
                yield (word >> down if down >= 0 else word << -down) & plane.mask << plane.low

        return reduce(Scalar.__or__, parts())

    def factors(self, column: Dim, block: Dim, group: int, width: int) -> list[Scalar]:
        """The zeros, the scales and the offsets of `width` columns."""
        loops, position = self.elements.loops, block * BLOCK + group * BLOCK // self.groups

        def read(x: Value, lane: Dim) -> Scalar:
            run = self.blocks * BLOCK // x.shape[1] if x.rank else 1
            index = (column // PANEL, position // run, lane) if x.rank else ()
            return loops.spread(self.elements.number(x, index, F32))

        with loops.vector(column % PANEL, width, PANEL) as lane:
            return [read(x, lane) for x in self._factors]

    def _stored(self, op: Structured) -> Iterator[Value]:
        for x in dict.fromkeys(op.inputs):
            if x.rank and x in self.elements.inputs:
                yield x
            elif inner := self.elements.kernel.structured.get(x):
                yield from self._stored(inner)


def _splat(x: Value) -> float | None:
    owner = x.mlir.owner
    is_fill = x.producer and owner.name == "linalg.fill"
    return float(owner.operands[0].owner.attributes["value"].value) if is_fill else None
