"""The inputs of a check, made up where they are not given."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from hexir import host
from hexir.dialect import dims, ops
from hexir.dialect.graph import HOST, Program
from hexir.dialect.limits import least_bytes
from hexir.dialect.ops import VIEWS
from hexir.dialect.types import F64, FLOATS, Array, TensorType
from hexir.errors import HexirError
from hexir.options import format_size

_GENERATED_SIZE = 3
# Comparing two tensors takes about this many temporaries of their size, in f64.
_TEMPORARIES = 4


def typed_inputs(program: Program, inputs: Mapping[str, Array]) -> list[Array]:
    """As the runtime converted them."""
    pairs = zip(program.input_names, program.main.inputs, strict=True)
    return [np.asarray(inputs[name]).astype(value.dtype) for name, value in pairs]


def complete_inputs(program: Program, given: Mapping[str, Array]) -> dict[str, Array]:
    """Floats are normally distributed. Integers are 0 or 1, since they may be indices."""
    sizes = _choose_sizes(program, given)
    _require_room(program, sizes)
    random = np.random.default_rng(0)
    inputs = {}
    for name, value in zip(program.input_names, program.main.inputs, strict=True):
        kind = value.type.with_shape(tuple(dims.substitute(size, sizes) for size in value.shape))
        shape, is_float = kind.static_shape, kind.dtype in FLOATS
        numbers = random.standard_normal(shape) if is_float else random.integers(0, 2, shape)
        inputs[name] = np.asarray(numbers).astype(kind.dtype)
    return {**inputs, **given}


def _choose_sizes(program: Program, given: Mapping[str, Array]) -> dict[str, int]:
    ports = dict(zip(program.input_names, program.main.inputs, strict=True))
    sizes = {
        atom.name: actual
        for name in given.keys() & ports.keys()
        for size, actual in zip(ports[name].shape, given[name].shape, strict=False)
        if isinstance(atom := dims.as_atom(size), dims.Symbol)
    }
    for symbol in (s for value in ports.values() for s in dims.symbols(value.type.size)):
        low, high = program.bounds.get(symbol.name, (0, _GENERATED_SIZE))
        sizes.setdefault(symbol.name, min(max(_GENERATED_SIZE, low), high))
    return sizes


def _require_room(program: Program, sizes: Mapping[str, int]) -> None:
    """A check keeps every tensor, so it needs far more memory than a run."""
    bounds = {name: (size, size) for name, size in sizes.items()}
    values = {*program.main.inputs, *program.main.outputs}
    for node in program.main.walk():
        if not isinstance(node.op, (*VIEWS, ops.Weight)):
            values.update(node.results)
    in_f64 = [least_bytes(TensorType(value.shape, F64), bounds) for value in values]
    needed = sum(least_bytes(value.type, bounds) for value in values)
    needed += _TEMPORARIES * max(in_f64, default=0)
    memory = next(device.total_bytes for device in host.devices() if device.name == HOST)
    if needed > memory:
        raise HexirError(
            f"-verify needs about {format_size(needed)}, and this machine has "
            f"{format_size(memory)}; check the model at smaller sizes"
        )
