"""`-verify`: runs the compiled kernels, and compares each with its meaning in NumPy.

Each kernel's meaning is computed from the operands that the kernel really got, so rounding does
not pile up, and the first difference is the culprit's own.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hexir import host, hxb, pipeline
from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import HOST, Node, Program, Value
from hexir.dialect.interpreter import interpret
from hexir.dialect.types import FLOATS, Array
from hexir.explain.verify.checker import Checker
from hexir.explain.verify.inputs import complete_inputs, typed_inputs
from hexir.options import Options


def verify_kernels(program: Program, options: Options, given: Mapping[str, Array]) -> str:
    """What was found, if every kernel agrees. Uses up `program`."""
    source = program.copy()
    plans = pipeline.make_plans(program, options)
    inputs = complete_inputs(source, given)
    lines = [_verify_plan(plan, options, inputs) for plan in plans]
    return "\n".join([*lines, *filter(None, [_first_nan(source, inputs)])])


def _verify_plan(plan: pipeline.Plan, options: Options, inputs: Mapping[str, Array]) -> str:
    fused = plan.program
    pipeline.run_to_fused(fused, options)
    exposed = _expose_results(fused)
    lowered = fused.copy()
    pipeline.lower(lowered, options)
    built = pipeline.build([pipeline.Plan(lowered)], replace(options, cpus=("native",)))
    module = host.load(hxb.to_bytes(built), device=HOST if plan.label == HOST else "auto")
    results = module.run(inputs)
    checker = Checker(fused, dict(zip(exposed, results.values(), strict=True)))
    checker.run(fused.main, typed_inputs(fused, inputs))
    return (
        f"{f'plan {plan.label}: ' if plan.label else ''}{checker.calls} kernel "
        f"call{'s agree' if checker.calls != 1 else ' agrees'} with NumPy; "
        f"the largest relative difference is {checker.worst:.1e}"
    )


def _expose_results(fused: Program) -> list[Value]:
    """Makes a result of what each kernel gives. One in a body shows in its owner's results."""
    for node in fused.main.find(ops.Print):
        node.mlir.erase()
    makers = [n for n in fused.main.nodes if isinstance(n.op, ops.Dispatch | ops.Control)]
    exposed = [result for node in makers for result in node.results]
    outputs: dict[str, Value] = {}
    g = Builder(fused)
    for value in exposed:
        if value.producer and value.producer.device not in (None, HOST):
            value = g(ops.Transfer(), value)
            g.built[-1].annotate(device=HOST)
        outputs[f"value{len(outputs)}"] = value
    fused.set_outputs(outputs)
    return exposed


def _first_nan(source: Program, inputs: Mapping[str, Array]) -> str | None:
    """By the graph as it was written, whose nodes are not yet fused."""
    typed = dict(zip(source.input_names, typed_inputs(source, inputs), strict=True))
    found = [f"the input '{name}'" for name, array in typed.items() if _has_nan(array)]

    def observe(node: Node, operands: list[Array], results: list[Array]) -> None:
        if not found and any(map(_has_nan, results)):
            found.append(f"'{', '.join(node.names)}' ({node.op.name})")

    if not found and not source.main.find(ops.Dispatch):
        interpret(source, typed, observe)
    return f"a NaN first appears in {found[0]}" if found else None


def _has_nan(array: Array) -> bool:
    return array.dtype in FLOATS and bool(np.isnan(array).any())
