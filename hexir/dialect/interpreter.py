"""Runs a graph by its ops' NumPy meaning. This is the oracle, and never part of a compiled model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from hexir.dialect import dims, ops
from hexir.dialect.graph import Block, Node, Program, Value
from hexir.dialect.op import infer, require
from hexir.dialect.types import Array, TensorType

Observer = Callable[[Node, list[Array], list[Array]], None]


def interpret(
    program: Program, inputs: Mapping[str, Array], observe: Observer | None = None
) -> dict[str, Array]:
    """The results by name. `observe` sees each node with its operands and results."""
    arrays = [np.asarray(inputs[name]) for name in program.input_names]
    results = Interpreter(program, observe).run(program.main, arrays)
    return dict(zip(program.output_names, results, strict=True))


class Interpreter:
    def __init__(self, program: Program, observe: Observer | None) -> None:
        self.program = program
        self.observe = observe
        self.values: dict[Value, Array] = {}
        self.sizes = dict.fromkeys(program.capacities, 0)  # State is fresh.

    def run(self, block: Block, inputs: Sequence[Array]) -> list[Array]:
        self.assign(block.inputs, inputs)
        for node in block.nodes:
            operands = [self.values[operand] for operand in node.operands]
            results = self.control(node, operands) if node.bodies else self.compute(node, operands)
            self.assign(node.results, results)
            if self.observe:
                self.observe(node, operands, results)
        return [self.values[output] for output in block.outputs]

    def assign(self, values: Sequence[Value], arrays: Sequence[Array]) -> None:
        for value, array in zip(values, arrays, strict=True):
            self.values[value] = array
            for size, actual in zip(value.shape, array.shape, strict=True):
                if isinstance(atom := dims.as_atom(size), dims.Symbol):
                    self.sizes[atom.name] = actual

    def control(self, node: Node, operands: list[Array]) -> list[Array]:
        if isinstance(node.op, ops.While):
            while operands[0]:
                operands = self.run(node.bodies[0], operands)
            return operands
        takes_second = isinstance(node.op, ops.If) and not operands[0]
        return self.run(node.bodies[takes_second], [])

    def compute(self, node: Node, operands: list[Array]) -> list[Array]:
        with node.blamed():
            op = node.op.with_sizes(self.sizes)
            infer(op, [TensorType(array.shape, array.dtype) for array in operands])
            match op:
                case ops.Require(size):
                    require(dims.at_most(0, size), op.complaint)
                case ops.Bind(symbol, limit):
                    size = self.sizes[symbol] = int(operands[0])
                    fits = size >= 0 and (limit == -1 or dims.at_most(size, limit))
                    require(fits, f"the size {size} is out of range")
                case ops.Weight():
                    return [self.program.weights[op]]
                case _ if not op.has_effect:
                    return [op.reference(*operands)]
        return []
