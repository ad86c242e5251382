"""Builds the program that a tape describes."""

from __future__ import annotations

from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Program, Value
from hexir.errors import HexirError
from hexir.frontend.custom_kernels import call_custom_kernel
from hexir.frontend.tracing.launch import CustomKernel
from hexir.frontend.tracing.tape import Input, Tape


def replay(tape: Tape) -> Program:
    program = Program.create({x.label: x.type for x in tape.inputs}, imported=True)
    g, inputs = Builder(program), iter(program.main.inputs)
    values: dict[int, Value] = {}
    for position, (op, sources, origin, part_of) in enumerate(tape.records):
        operands = [values[source] for source in sources]
        try:
            with g.source(origin, part_of):
                match op:
                    case Input():
                        values[position] = next(inputs)
                    case ops.Weight():
                        values[position] = g.constant(tape.constants[op])
                    case ops.Require():
                        g.require(op.size, op.message, *op.shown)
                    case CustomKernel():
                        twin = replay(op.twin) if op.twin else None
                        values[position] = call_custom_kernel(g, op, operands, twin)
                    case _:
                        values[position] = g(op, *operands)
        except HexirError as error:
            raise HexirError(f"{origin}: {error}" if origin else str(error)) from None
    program.source_names.update(record.origin for record in tape.records if record.origin)
    program.set_outputs({name: values[position] for name, position in tape.outputs.items()})
    program.remove_dead_code()
    return program
