"""Quantised weights as linalg. Any schedule can decode an element where it reads it."""

from __future__ import annotations

from mlir import ir

from hexir.dialect import ops
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Value
from hexir.dialect.ops.quantised import BLOCK, QUAD, bit_planes
from hexir.dialect.types import F32, I32, TensorType
from hexir.hardware import PANEL
from hexir.kernel_lang import contract, scalar
from hexir.kernel_lang.loops import Index
from hexir.kernel_lang.scalar import Scalar
from hexir.passes.linalg.emitter import Emitter, Read
from hexir.passes.linalg.rules import lower


def _factor(x: Value, length: int, panel: Dim, position: Dim, lane: Dim) -> Read:
    """The one for a position in a column of `length`."""
    return x, (panel, position // (length // x.shape[1]), lane) if x.rank else ()


@lower.register
def _rescale(op: ops.Rescale, e: Emitter, result: TensorType, x: Value, factors: Value) -> Value:
    return e.map(
        result,
        lambda i: [(x, i), _factor(factors, result.static_shape[1], *i)],
        lambda a, b: a.convert(F32) * b.convert(F32),
    )


@lower.register
def _dequantize(
    op: ops.Dequantize, e: Emitter, result: TensorType, codes: Value, *factors: Value
) -> Value:
    _, blocks, bits, _ = codes.type.static_shape
    planes = bit_planes(bits)

    def reads(index: Index) -> list[Read]:
        k, panel, lane = index[0], index[1] // PANEL, index[1] % PANEL
        words = [(codes, (panel, k // BLOCK, x.low + k // QUAD % x.width, lane)) for x in planes]
        return [*words, *(_factor(x, blocks * BLOCK, panel, k, lane) for x in factors)]

    def element(index: Index, *elements: Scalar) -> Scalar:
        k, code = e.number(index[0], I32), scalar.constant(0, I32)
        for plane, word in zip(planes, elements, strict=False):
            shift = (k & QUAD - 1) * 8 + (k >> 2 & BLOCK // QUAD - plane.width)
            code = code | (word >> shift & (1 << plane.width) - 1) << plane.low
        zero, scale, offset = (x.convert(F32) for x in elements[len(planes) :])
        return (code.convert(F32) - zero) * scale + offset

    matrix = e.generate(result, element, reads)
    matrix.mlir.owner.attributes[contract.INT8_PRODUCTS] = ir.BoolAttr.get(op.int8_products)
    return matrix
