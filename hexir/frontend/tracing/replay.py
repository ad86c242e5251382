"""Builds the program that a tape describes."""

from __future__ import annotations

from collections.abc import Sequence

from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Program, Value
from hexir.dialect.types import TensorType
from hexir.errors import HexirError
from hexir.frontend.compose.einsum import einsum
from hexir.frontend.compose.indexing import arg_extreme
from hexir.frontend.compose.tensor import Tensor
from hexir.frontend.custom_kernels import call_custom_kernel
from hexir.frontend.tracing.tape import Step, Tape


def replay(tape: Tape) -> Program:
    types = {step.attributes["name"]: TensorType(step.shape, step.dtype) for step in tape.inputs}
    program = Program.create(types, imported=True)
    g, inputs = Builder(program), iter(program.main.inputs)
    values: list[Value] = []
    for step in tape.steps:
        operands = [values[position] for position in step.operands]
        try:
            with g.source(step.origin):
                value = next(inputs) if step.op == "input" else _build(g, tape, step, operands)
        except HexirError as error:
            raise HexirError(f"{step.origin}: {error}" if step.origin else str(error)) from None
        # Sizes that vary may come out as another expression for the same number.
        values.append(g.reshape(value, step.shape))
    program.set_outputs({name: values[position] for name, position in tape.outputs.items()})
    program.remove_dead_code()
    return program


def _build(g: Builder, tape: Tape, step: Step, operands: Sequence[Value]) -> Value:
    given, tensors = step.attributes, [Tensor(g, operand) for operand in operands]
    match step.op:
        case "constant":
            return g.constant(tape.constants[given["index"]])
        case "concat":
            return g.concat(operands, given["axis"])
        case "einsum":
            return einsum(given["equation"], *tensors).value
        case "position_of":
            return arg_extreme(tensors[0], given["extreme"], given["axis"]).value
        case "kernel":
            twin = given["twin"] and replay(given["twin"])
            result = TensorType(step.shape, step.dtype)
            return call_custom_kernel(g, given["launch"], operands, result, twin)
    return g(ops.OPS[f"hexir.{step.op}"](**given), *operands)
