"""Every configuration that a GPU schedule lists gives the ops' NumPy meaning."""

import pytest

from hexir.dialect import ops
from hexir.dialect.types import F16, F32, F64, I64
from hexir.targets.gpu.attention import AttentionConfig
from hexir.targets.gpu.elementwise import ElementwiseConfig, TransposeConfig
from hexir.targets.gpu.gemv import GemvConfig
from hexir.targets.gpu.matmul import GemmConfig
from hexir.targets.gpu.reduction import ColumnReductionConfig, RowReductionConfig
from hexir.targets.gpu.rows import RowsConfig
from hexir.targets.gpu.sequential import SequentialConfig
from hexir.targets.gpu.token_attention import TokenAttentionConfig

from conformance.framework import Case, check_cases
from conformance.graphs import attention, flipped, linear

SCATTER = Case(ops.Scatter("sum"), [(100, 37), (15,), (15, 37)], [F32, I64, F32])
HEADS = [(19, 16), (70, 16), (70, 16)]

# Each case is one kernel. With it are the kinds of configuration to try, in their order.
QUICK = {
    "transpose": (Case(flipped, [(33, 41)]), [TransposeConfig, ElementwiseConfig]),
    "gemv": (Case(linear, [(1, 70), (70, 24)]), [GemvConfig, ColumnReductionConfig, GemmConfig, ElementwiseConfig]),
    "sums": (Case(ops.Reduce("sum", (1,)), [(5, 300)]), [RowReductionConfig, ElementwiseConfig]),
    "rows": (Case(ops.LayerNorm(), [("n5", 52), (52,), (52,)]), [RowsConfig]),
    "sort": (Case(ops.ArgSort(), [(3, "n21")]), [SequentialConfig]),
    "scatter": (SCATTER, [SequentialConfig]),
}  # fmt: skip
SLOW = {
    "odd_halves": (Case(linear, [(37, 45), (45, 19)], F16), [GemmConfig, RowReductionConfig, ElementwiseConfig]),
    "split": (Case(linear, [(9, 520), (520, 8)], F16), [GemmConfig]),
    "token": (Case(attention, [(2, 1, 16), *[(1, 520, 16)] * 2]), [TokenAttentionConfig]),
    "doubles": (Case(linear, [(37, 20), (20, 70)], F64), [GemmConfig, ColumnReductionConfig, ElementwiseConfig]),
    "attention": (Case(attention, HEADS), [AttentionConfig, ElementwiseConfig]),
    "half_attention": (Case(attention, HEADS, F16), [AttentionConfig, ElementwiseConfig]),
}  # fmt: skip


@pytest.mark.parametrize("device", ["cuda", "vulkan"], indirect=True)
@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(x, marks=pytest.mark.slow) for x in SLOW)])
def test_every_candidate(device, name):
    case, kinds = (QUICK | SLOW)[name]
    listed, tried = [], []

    def choose(configs):
        if type(configs[0]) is not kinds[0]:  # Its copy for the CPU, or what fills a workspace.
            return configs[0]
        listed[:] = [config for config in configs if type(config) in kinds]
        tried.append(listed[len(tried)])
        return tried[-1]

    check_cases({name: case}, device, choose_config=choose)
    while 0 < len(tried) < len(listed):
        check_cases({name: case}, device, choose_config=choose)
    assert tried == listed
    assert len(set(tried)) == len(tried) > 1
    assert list(dict.fromkeys(map(type, tried))) == kinds
