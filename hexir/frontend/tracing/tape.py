"""The record of a traced function: a list of steps, each of which is an op of the dialect."""

from __future__ import annotations

import hashlib
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from hexir.dialect.dims import Shape

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = np.ndarray[Any, Any]


@dataclass(frozen=True)
class Step:
    op: str
    attributes: dict[str, Any]
    operands: tuple[int, ...]
    """Positions of earlier steps."""
    shape: Shape
    dtype: DType
    origin: str
    """The function and line that asked for this step."""


@dataclass(frozen=True)
class Limit:
    """The values of a Python int among the inputs for which NumPy would raise no error."""

    input: str
    low: int
    high: int
    complaint: str


@dataclass(repr=False)
class Tape:
    steps: list[Step] = field(default_factory=list)
    constants: list[Array] = field(default_factory=list)
    outputs: dict[str, int] = field(default_factory=dict)
    limits: list[Limit] = field(default_factory=list)

    def __repr__(self) -> str:
        """A digest, which is equal only for equal programs, whatever the process."""
        digest = hashlib.sha256(repr((self.steps, self.outputs)).encode())
        for constant in self.constants:
            digest.update(constant.reshape(-1).view(np.uint8).data)
        return digest.hexdigest()

    @property
    def inputs(self) -> list[Step]:
        return [step for step in self.steps if step.op == "input"]


RECORDING: ContextVar[Tape | None] = ContextVar("recording", default=None)
