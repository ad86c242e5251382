"""Every configuration that a CPU schedule lists gives the right result."""

import pytest

from hexir.dialect import ops
from hexir.dialect.types import F16, F32, I8, I64, U8

from conformance.framework import Case, check_cases
from conformance.graphs import attention, conv, dense
from conformance.op_cases import FAMILIES


def scaled_product(g, a, b):
    return g(ops.Mul(), g(ops.Linear(), a, b), 0.5)


CASES = {
    "gemm": Case(scaled_product, [(29, 1100), (1100, 70)]),
    "dynamic_gemm": Case(ops.Linear(), [("n2", "n13", "n21"), ("n21", "n35")]),
    "gemm_on_weights": Case(dense(1540), [(25, 40)]),
    "converted_weights": Case(dense(70), [(19, 40)], F16),
    "gemv_by_panels": Case(dense(200), [(1, 300)]),
    "gemv_by_rows": Case(ops.Linear(), [(1, 100), (100, 128)]),
    "bytes": Case(ops.Linear(), [(11, 50), (50, 20)], [U8, I8]),
    "quantised": FAMILIES["quantised"]["four_bits_by_bytes"],
    "quantised_gemv": FAMILIES["quantised"]["eight_bits_by_bytes"],
    "weights_read_in_place": Case(dense(70), [("n1", 40)], F16),
    "conv": Case(conv(24, stride=2), [(1, 7, 6, 16)]),
    "attention": Case(attention, [(2, 13, 20), (2, "n150", 20), (2, "n150", 24)]),
    "elementwise": Case(ops.Add(), [(5, "n77"), ("n77",)]),
    "transpose": Case(ops.Transpose((0, 3, 1, 2)), [(2, "n19", 15, "n37")], I8),
    "rows": Case(ops.Softmax(), [(3, 100)]),
    "row_sums": Case(ops.Reduce("sum", (1,)), [(21, 300)]),
    "column_maxima": Case(ops.Reduce("max", (0,)), [("n70", 150)]),
    "scatter": Case(ops.Scatter("sum"), [(100, 37), (15,), (15, 37)], [F32, I64, F32]),
}
MOST_CANDIDATES = 9


@pytest.mark.parametrize(
    "turn", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, MOST_CANDIDATES))]
)
def test_each_kernel_takes_a_later_candidate(turn):
    offered = []

    def choose(candidates):
        offered.append(candidates)
        return candidates[turn % len(candidates)]

    check_cases(CASES, "cpu", choose_config=choose)
    assert len(offered) >= len(CASES)
    assert all(1 < len(set(each)) == len(each) <= MOST_CANDIDATES for each in offered)
