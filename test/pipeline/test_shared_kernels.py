"""Layers that differ only in their scalars, or in the names of their sizes, share a kernel."""

from hexir import pipeline
from hexir.dialect import ops
from hexir.dialect.kernels import TWIN_OF, kernel_functions
from hexir.options import Options

from conformance.framework import Case, build, check_cases


def _layers(g, x, w):
    for layer in range(5):
        scaled = g(ops.Mul(), g(ops.Linear(), x, w), 0.1 * (layer + 1))
        x = g(ops.Tanh(), g(ops.Add(), g(ops.Sub(), scaled, 0.75), layer + 2))
    return x


CASES = {"y": Case(_layers, [(3, 20), (20, 20)])}


def test_only_the_scalars_that_differ_become_arguments(ir_context):
    (plan,) = pipeline.make_plans([build(CASES)], Options())
    pipeline.run_to_fused(plan.program, Options())
    assert [len(kernel.arguments) for kernel in kernel_functions(plan.program)] == [4]


def test_each_layer_gets_its_own(device):
    check_cases(CASES, device)


TWINS = {
    "first": Case(ops.Concat(0), [("n3", 5), ("n4", 5)]),
    "renamed": Case(ops.Concat(0), [("n6", 5), ("n9", 5)]),
    "swapped": Case(ops.Concat(0), [("n9", 5), ("n6", 5)]),
    "wider": Case(ops.Concat(0), [("n3", 7), ("n4", 7)]),
}


def test_kernels_that_differ_in_the_names_of_their_sizes_are_twins(ir_context):
    (plan,) = pipeline.make_plans([build(TWINS)], Options())
    pipeline.run_to_fused(plan.program, Options())
    found = [TWIN_OF in kernel.attributes for kernel in kernel_functions(plan.program)]
    assert found == [False, True, False, False]


def test_each_twin_gets_its_own_sizes(device):
    check_cases(TWINS, device)
