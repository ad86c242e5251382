"""The builder that needs no MLIR: it lists the ops of a traced function."""

from __future__ import annotations

import hashlib
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hexir.dialect import ops
from hexir.dialect.abstract_builder import AbstractBuilder
from hexir.dialect.complaints import Complaint
from hexir.dialect.dims import Dim
from hexir.dialect.op import Op, infer
from hexir.dialect.types import Array, TensorType, require_supported
from hexir.errors import HexirError
from hexir.frontend.tracing.origins import current_origin


@dataclass(frozen=True)
class Input(Op):
    label: str
    type: TensorType

    def infer(self) -> TensorType:
        return self.type


class Record(NamedTuple):
    op: Op
    operands: tuple[int, ...]
    """Positions of earlier records."""
    origin: str
    """The function and line that asked for the op."""


class TapeValue(NamedTuple):
    position: int
    op: Op
    type: TensorType


class IntRange(NamedTuple):
    """The values of a Python int among the inputs for which NumPy would raise no error."""

    input: str
    low: int
    high: int
    complaint: str


class Tape(AbstractBuilder[TapeValue]):
    strict_sizes = True

    def __init__(self) -> None:
        self.records: list[Record] = []
        self.constants: dict[Op, Array] = {}
        self.outputs: dict[str, int] = {}
        self.int_ranges: list[IntRange] = []

    def __repr__(self) -> str:
        """A digest, which is equal only for equal programs, whatever the process."""
        digest = hashlib.sha256(repr((self.records, self.outputs)).encode())
        for constant in self.constants.values():
            digest.update(constant.reshape(-1).view(np.uint8).data)
        return digest.hexdigest()

    def __call__(self, op: Op, *operands: TapeValue) -> TapeValue:
        result = infer(op, [x.type for x in operands])
        assert result is not None
        require_supported(result.dtype)
        self.records.append(Record(op, tuple(x.position for x in operands), current_origin()))
        return TapeValue(len(self.records) - 1, op, result)

    def constant(self, array: Array) -> TapeValue:
        op = ops.Weight(f"constant{len(self.constants)}", array.shape, array.dtype)
        value = self(op)
        self.constants[op] = array
        return value

    def elements(self, value: TapeValue) -> Array | None:
        return self.constants[value.op] if isinstance(value.op, ops.Weight) else None

    def check_at_run_time(self, size: Dim, complaint: Complaint) -> None:
        self.records.append(Record(ops.Require(size, *complaint.flattened()), (), current_origin()))

    def bind(self, size: TapeValue, limit: Dim = -1) -> Dim:
        raise HexirError("a shape cannot depend on a traced value")

    @property
    def inputs(self) -> list[Input]:
        return [op for op, _, _ in self.records if isinstance(op, Input)]


RECORDING: ContextVar[Tape | None] = ContextVar("recording", default=None)


def current_tape() -> Tape:
    tape = RECORDING.get()
    if tape is None:
        raise HexirError("a traced value is used outside the call that made it")
    return tape
