"""Puts lowered programs and their compiled kernels together as one module."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

from mlir import ir

from hexir import hxb
from hexir.dialect import dims, ops
from hexir.dialect.dims import Shape
from hexir.dialect.graph import Program, Value
from hexir.dialect.kernels import size_arguments
from hexir.dialect.types import Array
from hexir.plan import inputs
from hexir.plan.emit import emit
from hexir.plan.flatten import Constant, GridOf
from hexir.plan.layout import lay_out
from hexir.plan.memory import measure


@dataclass(frozen=True)
class Variant:
    """One placement of the model, compiled."""

    program: Program
    images: Sequence[hxb.Image]
    grids: Mapping[str, Shape] = field(default_factory=dict)
    """Three sizes for each GPU kernel, in terms of its own size arguments."""
    label: str = ""
    """What the loader calls it, such as `cuda=2GiB`."""


def build_module(variants: Sequence[Variant]) -> hxb.Module:
    """The loader takes the first variant that fits the free memory, so give the best first."""
    program = variants[0].program
    dimensions = inputs.dimensions(program)
    plans: list[hxb.Plan] = []
    kernels: list[hxb.Kernel] = []
    images: list[hxb.Image] = []
    weights: list[Callable[[], Array]] = []
    for number, variant in enumerate(variants):
        called = _kernels(variant.program)
        names = {name: f"{name}.{number}" if number else name for name in called}
        kernels += [replace(kernel, name=names[name]) for name, kernel in called.items()]
        images += [_renamed(image, names) for image in variant.images]

        layout = lay_out(variant.program, _grid_finder(variant))
        constants = dict.fromkeys(constant for constant, _ in layout.weights)
        numbers = {constant: len(weights) + index for index, constant in enumerate(constants)}
        weights += [_fetcher(variant.program, constant) for constant in constants]
        plans.append(
            hxb.Plan(
                emit(layout, [dimension.name for dimension in dimensions], numbers, names),
                [hxb.Arena(store.device, layout.peak_bytes(store)) for store in layout.stores],
                [
                    hxb.Need(d, use.least_bytes, use.peak_bytes)
                    for d, use in measure(layout).items()
                ],
                variant.label,
            )
        )
    return hxb.Module(
        plans,
        inputs=_ports(program.input_names, program.main.inputs),
        results=_ports(program.output_names, program.main.outputs),
        dimensions=dimensions,
        kernels=kernels,
        images=images,
        weights=weights,
    )


def _ports(names: Sequence[str], values: Sequence[Value]) -> list[hxb.Port]:
    pairs = zip(names, values, strict=True)
    return [hxb.Port(name, value.dtype, inputs.port_shape(value.shape)) for name, value in pairs]


def _kernels(program: Program) -> dict[str, hxb.Kernel]:
    return {
        op.kernel: hxb.Kernel(op.kernel, node.result.dtype, len(node.operands) + 1, len(op.sizes))
        for node in program.main.find(ops.Dispatch)
        if isinstance(op := node.op, ops.Dispatch)
    }


def _renamed(image: hxb.Image, names: Mapping[str, str]) -> hxb.Image:
    entries = (replace(e, kernel=names[e.kernel]) for e in image.entries if e.kernel in names)
    return replace(image, entries=tuple(entries))


def _grid_finder(variant: Variant) -> GridOf:
    functions = ir.SymbolTable(variant.program.module.operation)

    @cache
    def grid_of(call: ops.Dispatch) -> Shape:
        parameters = inputs.port_shape(tuple(size_arguments(functions[call.kernel])))
        arguments = dict(zip(map(str, parameters), call.sizes, strict=True))
        return tuple(dims.substitute(size, arguments) for size in variant.grids[call.kernel])

    return grid_of


def _fetcher(program: Program, constant: Constant) -> Callable[[], Array]:
    if isinstance(constant, ops.Weight):
        return partial(program.weights.__getitem__, constant)
    elements = constant.reference()  # Now, while the IR's context is at hand.
    return lambda: elements
