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

_FAULTS = {"an infinity": np.isinf, "a NaN": np.isnan}


def verify_kernels(program: Program, options: Options, given: Mapping[str, Array]) -> str:
    """What was found, if every kernel agrees. Uses up `program`."""
    source = program.copy()
    plans = pipeline.make_plans(program, options)
    inputs = complete_inputs(source, given)
    lines = [_verify_plan(plan, options, inputs) for plan in plans]
    return "\n".join([*lines, *_first_faults(source, inputs)])


def _verify_plan(plan: pipeline.PlacedPlan, options: Options, inputs: Mapping[str, Array]) -> str:
    fused = plan.program
    pipeline.run_to_fused(fused, options)
    exposed = _expose_results(fused)
    lowered = fused.copy()
    pipeline.lower(lowered, options)
    built = pipeline.build([pipeline.PlacedPlan(lowered)], replace(options, cpus=("native",)))
    module = host.load(hxb.to_bytes(built), device=HOST if plan.label == HOST else "auto")
    results = module.run(inputs)
    checker = Checker(
        fused,
        dict(zip(exposed, results.values(), strict=True)),
        allows_tf32=options.precision == "tf32",
    )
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


def _first_faults(source: Program, inputs: Mapping[str, Array]) -> list[str]:
    """Where an infinity and a NaN arise, by the graph as it was written, before any fusion."""
    typed = dict(zip(source.input_names, typed_inputs(source, inputs), strict=True))
    found: dict[str, str] = {}

    def note(where: str, operands: list[Array], results: list[Array]) -> None:
        for fault in _faults(results) - _faults(operands):
            found.setdefault(fault, where)

    def observe(node: Node, operands: list[Array], results: list[Array]) -> None:
        # A constant infinity is meant, as in a mask.
        meant = [np.array(np.inf)] if isinstance(node.op, ops.Constant | ops.Weight) else []
        note(f"'{', '.join(node.names)}' ({node.op.name})", operands + meant, results)

    for name, array in typed.items():
        note(f"the input '{name}'", [], [array])
    if not source.main.find(ops.Dispatch):
        interpret(source, typed, observe)
    return [f"{fault} first appears in {found[fault]}" for fault in _FAULTS if fault in found]


def _faults(arrays: list[Array]) -> set[str]:
    floats = [array for array in arrays if array.dtype in FLOATS]
    return {fault for fault, test in _FAULTS.items() if any(test(x).any() for x in floats)}
