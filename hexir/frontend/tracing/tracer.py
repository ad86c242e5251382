"""Runs a function on stand-ins for its arguments."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

from hexir.dialect.dims import Dim
from hexir.dialect.op import require
from hexir.dialect.types import TensorType
from hexir.frontend.tensorlib.tensor import Tensor
from hexir.frontend.tracing import rules  # noqa: F401  (registers them)
from hexir.frontend.tracing.array import Traced
from hexir.frontend.tracing.lifting import lift
from hexir.frontend.tracing.origins import pointing_at_users_line
from hexir.frontend.tracing.tape import RECORDING, Input, Tape, current_tape
from hexir.frontend.tracing.trees import ARRAY, NUMBER, Outline, flatten, unflatten

Axes: TypeAlias = Mapping[str, Mapping[int, Dim]]
"""For an argument, the sizes to use in place of those that some of its axes have."""

Signature: TypeAlias = tuple[tuple[str, ...], tuple[Outline, ...]]
"""The keywords of a call, and the outlines of all its arguments; those with keywords come last."""


@contextmanager
def new_tape() -> Iterator[Tape]:
    token = RECORDING.set(tape := Tape())
    try:
        yield tape
    finally:
        RECORDING.reset(token)


def new_input(name: str, kind: TensorType) -> Traced:
    tape = current_tape()
    return Traced(Tensor(tape, tape(Input(name, kind))))


def trace_function(
    function: Callable[..., Any], signature: Signature, axes: Axes
) -> tuple[Tape, Outline]:
    """What the function does, and the outline of what it returns."""
    keywords, outlines = signature
    count = len(outlines) - len(keywords)
    names = [*positional_names(function, count), *keywords]

    def stand_in(name: str, outline: Outline) -> Traced:
        kind, dtype, shape = outline
        sizes = list(shape)
        for axis, size in axes.get(name, {}).items():
            require(-len(shape) <= axis < len(shape), f"'{name}' has no axis {axis}")
            sizes[axis] = size
        x = new_input(name, TensorType(tuple(sizes), dtype.newbyteorder("=")))
        x.is_python, x.storage.is_argument = kind is NUMBER, True
        return x

    with new_tape() as tape, pointing_at_users_line():
        values = [unflatten(*pair, stand_in) for pair in zip(outlines, names, strict=True)]
        inputs = [x.label for x in tape.inputs]
        require(len(set(inputs)) == len(inputs), f"two of the inputs {inputs} have the same name")
        for name in axes:
            require(name in inputs, f"axes= names '{name}', which is not an array argument")
        returned = function(*values[:count], **dict(zip(keywords, values[count:], strict=True)))
        results: list[Any] = []
        outline = flatten(returned, results)
        require(results, "the function returns no array")
        labels = _keys_of(outline) or [f"result{i}" for i in range(len(results))]
        tape.outputs = {
            label: lift(x).tensor.value.position for label, x in zip(labels, results, strict=True)
        }
    return tape, outline


def _keys_of(results: Outline) -> list[str] | None:
    """Those of a dict, if each names one array."""
    kind, keys, parts = results
    if kind is not dict or any(part[0] not in (ARRAY, NUMBER) for part in parts):
        return None
    labels = list(map(str, keys))
    return labels if len(set(labels)) == len(labels) else None


def positional_names(function: Callable[..., Any], count: int) -> list[str]:
    names = [
        parameter.name
        for parameter in parameters_of(function).values()
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    ]
    return [*names, *(f"arg{i}" for i in range(len(names), count))][:count]


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # Some functions that are written in C declare none.
        return {}
