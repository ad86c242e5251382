"""Keeps a constant matrix that is dequantised block by block in its few bits, as `hexir.dequantize`.

Front ends spell such a matrix as a `hexir.dequantize_linear` with an axis for the blocks and one for
the places in a block, and a reshape that merges the two. Its operands may be unpacked from bytes first.
"""

from __future__ import annotations

import numpy as np

from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Node, Program, Value
from hexir.dialect.ops.quantised import BLOCK
from hexir.dialect.packing import Packer
from hexir.dialect.types import F16, F32, I8, U8, Array
from hexir.dialect.weights import Loader
from hexir.passes.rewriting import loader_of

_UNPACKING = ops.Reshape, ops.Transpose, ops.Slice, ops.Pad, ops.Concat, ops.Elementwise


def pack_blocks(program: Program) -> None:
    """It runs before `simplify`, which would store the matrix as floats."""
    for node in program.main.find(ops.DequantizeLinear):
        for user in node.result.users:
            if isinstance(user.op, ops.Reshape):
                _pack(program, node, user)


def _pack(program: Program, node: Node, merge: Node) -> None:
    op, (codes, zeros, scales) = node.op, node.operands
    assert isinstance(op, ops.DequantizeLinear)
    if codes.rank != 3 or codes.dtype not in (I8, U8) or node.result.dtype != F32:
        return
    # The axis of the matrix along which the blocks run.
    axis = int(codes.shape[2:] != scales.shape[2:])
    load_codes, load_zeros, load_scales = (_columns(program, x, axis) for x in node.operands)
    if not (load_codes and load_zeros and load_scales) or 0 in codes.shape:
        return
    shape = codes.type.static_shape
    n, (count, group) = shape[2 - 2 * axis], shape[axis : axis + 2]
    each_block = (n, count, 1) if axis else (count, 1, n)
    if (
        merge.result.shape != ((n, count * group) if axis else (count * group, n))
        or (group != BLOCK // 2 and group % BLOCK)
        or scales.shape != each_block
        or zeros.shape not in ((), each_block)
    ):
        return
    last = _without_padding(merge, axis, group)
    g = Builder(program, last)
    packer = Packer(g, last.result.type.static_shape[axis], n, group)
    # Codes are stored without a sign, so the zero points rise with them.
    bits, lift = _width(load_codes())
    matrix = packer.matrix(
        packer.codes(bits, load_codes, lambda rows, _: rows.view(U8) + lift),
        _factors(packer, lambda: load_zeros().astype(F32) + lift),
        _factors(packer, load_scales),
        int8_products=op.int8_products,
    )
    last.replace(g.transpose(matrix, (axis, 1 - axis)))


def _columns(program: Program, x: Value, axis: int) -> Loader | None:
    """Loads a constant operand with a row for each column of the packed matrix."""
    load = loader_of(program, x, _UNPACKING, depth=12)
    if not load or x.rank != 3:
        return load
    first, _, last = x.type.static_shape
    return lambda: load().reshape(first, -1) if axis else load().reshape(-1, last).T


def _without_padding(merge: Node, axis: int, group: int) -> Node:
    """The slice that cuts the last block short, if one follows."""
    match merge.result.users:
        case [user] if isinstance(op := user.op, ops.Slice) and user.result.type.is_static:
            cut = np.subtract(merge.result.type.static_shape, user.result.type.static_shape)
            if (op.starts, op.steps) == ((0, 0), (1, 1)) and cut.sum() == cut[axis] < group:
                return user
    return merge


def _width(codes: Array) -> tuple[int, int]:
    """The fewest bits that hold the codes, and what must be added to make none negative."""
    low, high = int(codes.min()), int(codes.max())
    if low >= 0:
        return max(high.bit_length(), 1), 0
    magnitude = max(high, ~low).bit_length()
    return magnitude + 1, 1 << magnitude


def _factors(packer: Packer, load: Loader) -> Value:
    """As one number if they are all equal, and else in the narrowest type that holds them."""
    found = load()
    if (found == found.flat[0]).all():
        return packer.g.scalar(found.flat[0], F32)
    with np.errstate(all="ignore"):
        dtype = next((kind for kind in (U8, F16) if (found.astype(kind) == found).all()), F32)
    return packer.factors(dtype, lambda: load().astype(dtype))
