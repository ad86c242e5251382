"""Keeps 16-bit floats in f32 from one operator to the next, as ONNX Runtime's CPU kernels do.

Models rely on it: the square of 300 overflows f16. Each op is built in f32 and followed by a cast
to the model's type, which the next op looks through. So a value is rounded only where it leaves
the model or a body, and by a Cast of the model's own.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Value
from hexir.dialect.op import Op
from hexir.dialect.types import DTYPE_NAMES, F32, HALVES, DType, TensorType

OWN_CAST = ops.Cast.name
"""The `part_of` that tells a model's own Cast from those that only restore its types."""


class WideningBuilder(Builder):
    builds_result = False
    """Whether the node in hand gives a result of the model, which has to be stored in 16 bits."""

    def __call__(self, op: Op, *operands: Value | float) -> Value:
        values = self._tensors(operands)
        if isinstance(op, ops.Cast):
            return self._cast(_unrounded(values[0]), op.dtype)
        half = next((x.dtype for x in values if x.dtype in HALVES), None)
        if half is None or self._only_copies(op, values):
            return super().__call__(op, *values)
        op.infer(*(x.type for x in values))  # So that a complaint has the model's types.
        values = list(map(_unrounded, values))
        if isinstance(op, ops.Product):
            # Weights stay in 16 bits.
            op = dataclasses.replace(op, half=DTYPE_NAMES[half])  # type: ignore[arg-type]
        else:
            values = [self._cast(x, F32) if x.dtype in HALVES else x for x in values]
        result = super().__call__(op, *values)
        return self._cast(result, half) if result.dtype == F32 else result

    def scalar(self, number: float, dtype: DType) -> Value:
        if dtype in HALVES and float(np.array(number).astype(dtype)) != number:
            return self._cast(super().scalar(number, F32), dtype)
        return super().scalar(number, dtype)

    def _only_copies(self, op: Op, operands: list[Value]) -> bool:
        """Whether the op moves elements that are rounded already, or would be at once."""
        is_rounded = [_unrounded(x) == x for x in operands if x.dtype in HALVES]
        moves = isinstance(op, ops.Movement | ops.Gather | ops.Bitcast) or op == ops.Scatter()
        return moves and (any if self.builds_result else all)(is_rounded)

    def _cast(self, x: Value, dtype: DType) -> Value:
        part_of = self._annotations.get("part_of")
        if dtype not in HALVES or (part_of is not None and part_of.value == OWN_CAST):
            return x if x.dtype == dtype else super().__call__(ops.Cast(dtype), x)
        # Folding this cast would round a constant.
        return self._create(
            ops.Cast(dtype), [self._cast(x, F32)], [TensorType(x.shape, dtype)]
        ).result


def _unrounded(value: Value) -> Value:
    node = value.producer if value.dtype in HALVES else None
    is_implied = node and isinstance(node.op, ops.Cast) and node.annotation("part_of") != OWN_CAST
    return node.operands[0] if node and is_implied else value
