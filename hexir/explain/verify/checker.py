"""Compares what each kernel gave with its meaning in NumPy."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from mlir import ir

from hexir.dialect import ops
from hexir.dialect.graph import Block, Node, Program, Value
from hexir.dialect.interpreter import Interpreter
from hexir.dialect.types import BF16, F16, F32, F64, FLOATS, Array
from hexir.errors import HexirError

# As a share of the largest element, by the coarsest type in a kernel.
_TOLERANCES = {F64: 1e-9, F32: 1e-4, F16: 5e-3, BF16: 4e-2}
# Where a kernel rounds or compares what it computed, this share may land on the other side.
_MAY_FLIP = 1e-3


class Checker(Interpreter):
    """Runs a fused program, going on after each kernel from what the compiled one gave."""

    def __init__(
        self, program: Program, compiled: Mapping[Value, Array], *, allows_tf32: bool
    ) -> None:
        super().__init__(program, None)
        self.compiled, self.allows_tf32 = compiled, allows_tf32
        self.functions = ir.SymbolTable(program.module.operation)
        self.calls = 0
        self.worst = 0.0
        self._inside: list[Node] = []

    def compute(self, node: Node, operands: list[Array]) -> list[Array]:
        if not isinstance(node.op, ops.Dispatch):
            return super().compute(node, operands)
        function = self.functions[node.op.kernel]
        if function.is_external:  # A custom kernel with no equivalent is taken at its word.
            if node.result not in self.compiled:
                raise node.error("a custom kernel inside control flow cannot be verified")
            return [self.compiled[node.result]]
        body = Block(function.entry_block)
        self.assign(body.inputs[: len(operands)], operands)
        for inner in body.nodes:
            self.assign(
                inner.results, super().compute(inner, [self.values[x] for x in inner.operands])
            )
        self.calls += 1
        self._inside += body.nodes
        return self._checked(node, [self.values[body.outputs[0]]])

    def control(self, node: Node, operands: list[Array]) -> list[Array]:
        return self._checked(node, super().control(node, operands))

    def _checked(self, node: Node, expected: list[Array]) -> list[Array]:
        if not all(result in self.compiled for result in node.results):
            return expected
        tolerance, may_flip = self._leeway()
        actual = [self.compiled[result] for result in node.results]
        for want, got in zip(expected, actual, strict=True):
            if want.shape != got.shape:
                raise _difference(node, f"its shape is {got.shape}, not {want.shape}")
            errors = _relative_errors(want, got)
            wrong = errors > (tolerance if want.dtype in FLOATS else 0)
            if wrong.sum() > may_flip * wrong.size:
                at = np.unravel_index(errors.argmax(), errors.shape)
                raise _difference(
                    node,
                    f"{wrong.sum()} of {wrong.size} elements are wrong; "
                    f"at {list(map(int, at))} it gives {got[at]}, not {want[at]}",
                )
            self.worst = max(self.worst, errors[~wrong].max(initial=0))
        self._inside = []
        return actual

    def _leeway(self) -> tuple[float, float]:
        dtypes = {value.dtype for node in self._inside for value in (*node.operands, node.result)}
        if F32 in dtypes and self.allows_tf32:
            dtypes.add(F16)
        tolerance = max((_TOLERANCES.get(dtype, 0.0) for dtype in dtypes), default=0.0)
        return tolerance, _MAY_FLIP if any(map(_can_flip, self._inside)) else 0


def _can_flip(node: Node) -> bool:
    if not any(x.dtype in FLOATS and x.producer and x.producer.operands for x in node.operands):
        return False
    is_step = isinstance(node.op, ops.Round | ops.Floor | ops.Ceil | ops.Sign | ops.Mod | ops.Rem)
    return is_step or node.result.dtype not in FLOATS


def _relative_errors(want: Array, got: Array) -> Array:
    if want.dtype not in FLOATS:
        return np.asarray(want != got, np.float64)
    a, b = want.astype(np.float64), got.astype(np.float64)
    scale = np.abs(a[np.isfinite(a)]).max(initial=0) or 1
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(np.abs(a - b) / scale, nan=np.inf)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, errors)


def _difference(node: Node, detail: str) -> HexirError:
    inside = (name for body in node.bodies for inner in body.walk() for name in inner.names)
    names = ", ".join(f"'{name}'" for name in dict.fromkeys([*node.names, *inside]))
    what = (
        f"kernel {node.op.kernel} on {node.device}"
        if isinstance(node.op, ops.Dispatch)
        else node.op.name
    )
    return HexirError(f"{names or 'a node'} ({what}) differs from NumPy: {detail}")
