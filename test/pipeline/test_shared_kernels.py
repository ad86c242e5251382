"""Layers that differ only in their scalars share a kernel."""

from hexir import pipeline
from hexir.dialect import ops
from hexir.dialect.kernels import kernel_functions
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
