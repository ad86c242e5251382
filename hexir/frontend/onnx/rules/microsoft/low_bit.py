"""Weights in a few bits each, with a scale for each block."""

from typing import Literal

from hexir.dialect import dims, ops
from hexir.dialect.op import require
from hexir.dialect.types import F32, I32, U8
from hexir.frontend.onnx.registry import contrib_rule
from hexir.frontend.onnx.rules.quantization import dequantise, dequantise_blocks
from hexir.frontend.tensorlib.tensor import Tensor, concat, constant, elementwise, where

Bits = Literal[2, 4, 8]

# The `accuracy_level` that lets a product round its input to 8 bits.
_INT8 = 4

# What the codes of bitsandbytes' FP4 and NF4 stand for.
_FP4_MAGNITUDES = 0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4
_FP4 = *_FP4_MAGNITUDES, *(-x for x in _FP4_MAGNITUDES)
_NF4 = (
    *(-1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0),
    *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1),
)


def _unpacked(x: Tensor, bits: int, high_first: bool = False) -> Tensor:
    """A byte for each field of the bytes along the last axis."""
    require(x.dtype == U8, f"needs packed bytes, got {x}")
    if bits == 8:
        return x
    shifted = (elementwise(ops.ShiftRight(), x.unsqueeze(-1), n) for n in range(0, 8, bits))
    fields = [each & (1 << bits) - 1 for each in shifted]
    return concat(fields[::-1] if high_first else fields, -1).flatten(x.rank - 1)


@contrib_rule("MatMulNBits", part_of="hexir.linear")
def matmul_n_bits(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    g_idx: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: Bits = 4,
    accuracy_level: Literal[0, 1, 2, 3, 4] = 0,
    weight_prepacked: Literal[0] = 0,
) -> Tensor:
    require(min(K, N, block_size) > 0, "needs a positive K, N and block_size")
    count = dims.ceildiv(K, block_size)
    codes = _unpacked(b.reshape((N, count * block_size * bits // 8)), bits)
    scales = scales.reshape((N, count))
    if zero_points is None:
        zeros = codes.like(1 << bits - 1)
    elif zero_points.is_float:
        zeros = zero_points.reshape((N, count))
    else:
        zeros = _unpacked(zero_points.reshape((N, dims.ceildiv(count * bits, 8))), bits)
        zeros = zeros.slice(1, 0, count)
    if g_idx is None:
        matrix = dequantise_blocks(codes, zeros, scales, 1, block_size, K, accuracy_level == _INT8)
    else:
        blocks = g_idx.slice(0, 0, K)
        zeros, scales = (x.take(blocks, 1) if x.rank else x for x in (zeros, scales))
        matrix = dequantise(codes.slice(1, 0, K), zeros, scales.cast(F32))
    product = a @ matrix.T.cast(a.dtype)
    return product if bias is None else product + bias


@contrib_rule("MatMulBnb4", part_of="hexir.linear")
def matmul_bnb4(
    a: Tensor,
    b: Tensor,
    absmax: Tensor,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: Literal[0, 1],
    transB: Literal[1] = 1,
    training_mode: Literal[0, 1] = 0,  # It changes nothing in a forward pass.
) -> Tensor:
    """The blocks run on from row to row."""
    require(min(K, N, block_size) > 0, "needs a positive K, N and block_size")
    codes = _unpacked(b.flatten(), 4, high_first=True).slice(0, 0, N * K)
    values = constant(a.g, _NF4 if quant_type else _FP4, F32).take(codes.cast(I32))
    matrix = dequantise_blocks(values, None, absmax.flatten(), 0, block_size).reshape((N, K))
    return a @ matrix.T.cast(a.dtype)


@contrib_rule("GatherBlockQuantized", part_of="hexir.gather")
def gather_block_quantized(
    data: Tensor,
    indices: Tensor,
    scales: Tensor,
    zero_points: Tensor | None = None,
    *,
    narrow: bool,
    bits: Bits = 4,
    block_size: int = 128,
    quantize_axis: int = 1,
    gather_axis: int = 0,
) -> Tensor:
    """An index that is out of range gives zeros."""
    if not narrow:
        data = _unpacked(data, bits)
        if zero_points is None:
            zero_points = data.like(1 << bits - 1)
        else:
            zero_points = _unpacked(zero_points, bits).slice(-1, 0, scales.shape[-1])
    axis, length = data.axis(gather_axis), data.shape[data.axis(quantize_axis)]
    block = block_size or (length if isinstance(length, int) else 0)
    table = dequantise_blocks(data, zero_points, scales, quantize_axis, block)
    inside = (indices >= -table.shape[axis]) & (indices < table.shape[axis])
    rows = table.take(where(inside, indices, 0), axis)
    inside = inside.reshape((*inside.shape, *[1] * (table.rank - 1 - axis)))
    return where(inside, rows, 0).cast(scales.dtype)
