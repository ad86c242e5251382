"""The builder that needs no MLIR: it lists the ops of a traced function."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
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
    """The function and line that asked for the op, unless `source` named it."""
    part_of: str | None = None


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
    def __init__(self, *, strict_sizes: bool = True) -> None:
        self.strict_sizes = strict_sizes
        self._source: tuple[str, str | None] | None = None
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
        self._record(op, *operands)
        return TapeValue(len(self.records) - 1, op, result)

    def constant(self, array: Array) -> TapeValue:
        op = ops.Weight(f"constant{len(self.constants)}", array.shape, array.dtype)
        value = self(op)
        self.constants[op] = array
        return value

    def elements(self, value: TapeValue) -> Array | None:
        return self.constants[value.op] if isinstance(value.op, ops.Weight) else None

    def check_at_run_time(self, size: Dim, complaint: Complaint) -> None:
        self._record(ops.Require(size, *complaint.flattened()))

    def bind(self, size: TapeValue, limit: Dim = -1) -> Dim:
        raise HexirError("a shape cannot depend on a traced value")

    @contextmanager
    def source(self, origin: str, part_of: str | None = None) -> Iterator[None]:
        saved, self._source = self._source, (origin, part_of)
        try:
            yield
        finally:
            self._source = saved

    @property
    def inputs(self) -> list[Input]:
        return [record.op for record in self.records if isinstance(record.op, Input)]

    def with_constants(self, arrays: Mapping[str, Array]) -> Tape:
        """A copy in which these arrays stand for the inputs of their names."""
        tape = copy.copy(self)
        tape.records, tape.constants = list(self.records), dict(self.constants)
        for position, record in enumerate(self.records):
            if isinstance(record.op, Input) and record.op.label in arrays:
                array = arrays[record.op.label]
                op = ops.Weight(record.op.label, array.shape, array.dtype)
                tape.records[position], tape.constants[op] = record._replace(op=op), array
        return tape

    def _record(self, op: Op, *operands: TapeValue) -> None:
        source = self._source or (current_origin(), None)
        self.records.append(Record(op, tuple(x.position for x in operands), *source))


RECORDING: ContextVar[Tape | None] = ContextVar("recording", default=None)


def current_tape() -> Tape:
    tape = RECORDING.get()
    if tape is None:
        raise HexirError("a traced value is used outside the call that made it")
    return tape
