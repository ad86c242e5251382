"""A case for each path through the GPU schedules."""

from functools import partial

import numpy as np

from hexir.dialect import ops
from hexir.dialect.types import BF16, BOOL, F16, F32, F64, I8, I32, I64, U8

from conformance.framework import Case
from conformance.graphs import attention, causal_attention, conv, dense, flipped, linear, quantised


def products(dtype):
    return {
        "ragged": Case(linear, [(70, 72), (72, 40)], dtype),
        "odd": Case(linear, [(37, 45), (45, 19)], dtype),
        "dynamic": Case(linear, [("n2", "n33", "n21"), ("n21", "n35")], dtype),
        "no_terms": Case(linear, [(8, "n0"), ("n0", 8)], dtype),
        "transposed": Case(
            lambda g, a, b: linear(g, flipped(g, a), flipped(g, b)), [(40, 48), (24, 40)], dtype
        ),
        "split_k": Case(dense(40), [("n19", 1100)], dtype),
        "packed": Case(dense(40), [("n3", 17, 64)], dtype),
        "conv": Case(conv(24), [(2, 7, 6, 16)], dtype),
        "strided_conv": Case(conv(20, stride=2, dilation=2), [(1, "n11", "n9", 3)], dtype),
        "grouped_conv": Case(conv(32, groups=2), [(1, 6, 5, 16)], dtype),
    }


def attentions(dtype):
    def heads(queries, keys, depth, columns):
        return [(2, queries, depth), (2, keys, depth), (2, keys, columns)]

    masked = partial(attention, nan_to_zero=True)
    return {
        "attention": Case(attention, heads(40, 72, 32, 32), dtype),
        "dynamic_attention": Case(attention, heads("n19", "n67", 20, 7), dtype),
        "no_keys": Case(attention, heads(3, "n0", 8, 8), dtype),
        "causal": Case(partial(causal_attention, window=70), heads("n70", "n230", 16, 16), dtype),
        "token": Case(attention, heads(1, "n700", 48, 20), dtype),
        "masked_rows": Case(masked, [*heads(9, 40, 16, 16), (9, 1)], [dtype] * 3 + [BOOL]),
        "masked_keys": Case(attention, [*heads(9, 40, 16, 16), (2, 1, 40)], [dtype] * 3 + [BOOL]),
    }


def layouts(dtype):
    """Fewer cases, which still have operands that are contiguous along each axis, or along none."""
    cases = products(dtype) | attentions(dtype)
    return {name: cases[name] for name in ("ragged", "odd", "transposed", "conv", "attention")}


PLAIN = {
    "tail": Case(ops.Tanh(), [("n1027",)]),
    "broadcast": Case(ops.Add(), [(5, 7), (7,)]),
    "scalar": Case(ops.Neg(), [()]),
    "bytes": Case(ops.Less(), [(3, 50), (3, 50)], U8),
    "concat": Case(ops.Concat(1), [(6, 5), (6, 7)]),
    "gather": Case(ops.Gather(1), [(3, 100), (12,)], [F32, I64]),
    "reversed": Case(lambda g, x: g.slice(x, 1, 15, 16, -1), [(3, 16)]),
    "transpose": Case(lambda g, x: g.transpose(x, (2, 1, 0)), [(45, 2, "n70")]),
    "transposed_flags": Case(flipped, [(33, 40)], BOOL),
    "scan": Case(ops.Scan(), [(70, 9)]),
    "sort": Case(ops.ArgSort(descending=True), [(3, "n700")]),
    "scatter": Case(ops.Scatter("sum"), [(100, 37), (150,), (150, 37)], [F32, I64, F32]),
    "one_update": Case(ops.Scatter("sum"), [(100,), (1,), (1,)], [F32, I64, F32]),
    "row_sums": Case(ops.Reduce("sum", (1,)), [(5, 3000)]),
    "column_sums": Case(ops.Reduce("sum", (0,)), [("n301", 20)]),
    "outer_and_inner": Case(ops.Reduce("max", (0, 2)), [(6, 5, "n37")], I64),
    "sum_of_all": Case(ops.Reduce("sum", (0, 1)), [(300, 1001)], F64),
    "any": Case(ops.Reduce("max", (1,)), [(9, 3)], BOOL),
    "least_byte": Case(ops.Reduce("min", (0,)), [(2000,)], I8),
    "sum_of_nothing": Case(ops.Reduce("sum", (1,)), [(3, "n0")]),
    "softmax": Case(ops.Softmax(), [(7, 100)]),
    "long_softmax": Case(ops.Softmax(), [(2, 20001)]),
    "dynamic_softmax": Case(ops.Softmax(), [("n5", "n77")], F16),
    "layer_norm": Case(ops.LayerNorm(), [("n5", 384), (384,), (384,)]),
    "vector_by_matrix": Case(dense(200), [(1, 300)]),
    "matrix_by_vector": Case(linear, [(50, 300), (300, 1)]),
    "depthwise": Case(conv(8, groups=8), [(1, 6, 5, 8)]),
    "split_vector": Case(dense(24), [(2, 20000)]),
    "split_dot": Case(linear, [(1, 70000), (70000, 1)]),
    "split_columns": Case(linear, [(1, 5000), (5000, 4)], F64),
    "half_vector": Case(dense(72), [(1, 333)], F16),
    "shared_keys": Case(
        causal_attention, [(2, 3, 1, 64), *[(2, 1, "n900", 64)] * 2], [F32, F16, F16]
    ),
    "split_conv": Case(conv(32), [(1, 5, 5, 256)]),
    "doubles": Case(linear, [(37, 46), (46, 70)], F64),
    **{f"{n}_bits": Case(quantised(37, n), [(2, 150)]) for n in (3, 4, 8)},
    "decoded_tiles": Case(quantised(37, 4), [(19, 150)]),
    "integers": Case(linear, [(9, 11), (11, 13)], I32),
    "double_attention": Case(attention, [(5, 128), (20, 128), (20, 128)], F64),
    "wide_attention": Case(attention, [(70, 128), (40, 128), (40, 256)]),
    "many_heads": Case(attention, [(90, 64, 8), (90, 70, 8), (90, 70, 8)]),
}


def _bytes(shape, dtype):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8).view(dtype)


BYTES = {
    f"{a}_by_{b}": Case(linear, [_bytes((37, 80), a), _bytes((80, 48), b)])
    for a in (I8, U8)
    for b in (I8, U8)
} | {
    "odd": Case(lambda g, a, b: linear(g, flipped(g, a), flipped(g, b)), [(45, 37), (19, 45)], I8),
    "packed": Case(
        lambda g, x: linear(g, x, g.constant(_bytes((1024, 40), I8))), [("n9", 1024)], U8
    ),
    "conv": Case(conv(24), [(2, 7, 6, 16)], I8),
}
# Their left operands are rounded to bytes, or their weights to 16 bits.
ROUNDED = {
    **{f"{n}_bits": Case(quantised(37, n, may_round=True), [(2, 150)]) for n in (4, 5, 8)},
    "split": Case(quantised(20, 4, may_round=True), [(1, 5000)]),
    **{f"{n}_bit_tiles": Case(quantised(37, n), [(19, 160)], F16) for n in (4, 5)},
}

# The cases, the compiler's options, and the tolerance if it is not that of the result's type.
GROUPS = {
    "plain": (PLAIN, {}, None),
    "f32": (products(F32) | attentions(F32), {}, None),
    "f16": (products(F16) | attentions(F16), {}, None),
    "bf16": (layouts(BF16), {}, None),
    "turing_f16": (layouts(F16), {"gpu_chip": "sm_75"}, None),
    "bytes": (BYTES, {}, None),
    "turing_bytes": (BYTES, {"gpu_chip": "sm_75"}, None),
    "rounded": (ROUNDED, {}, 1e-2),
    "tf32": (layouts(F32), {"precision": "tf32"}, 2e-3),
}
