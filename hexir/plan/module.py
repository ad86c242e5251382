"""Puts compiled plans together as one module."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

from mlir import ir

from hexir import hxb
from hexir.dialect import dims, ops
from hexir.dialect.dims import Shape
from hexir.dialect.graph import Program, Value
from hexir.dialect.kernels import size_arguments
from hexir.dialect.op import Op
from hexir.dialect.sharing import weight_keys
from hexir.dialect.weights import Loader
from hexir.errors import in_entry
from hexir.plan.allocation import AllocatedProgram, allocate
from hexir.plan.emit import emit
from hexir.plan.flatten import Constant, FlatProgram, GridOf, flatten, input_dimensions, port_shape
from hexir.plan.memory import DeviceMemory, measure
from hexir.plan.ordering import add_results, add_waits, reorder
from hexir.plan.state import module_states
from hexir.plan.streaming import add_streaming, resident_weights
from hexir.plan.variants import AllocatedEntry

# Weights of more bytes are written first, so that packing one does not add to a module in memory.
_HUGE = 64 << 20


@dataclass(frozen=True)
class CompiledPlan:
    """One placement of one entry, with the compiled code of the kernels of all its variants."""

    program: Program
    images: Sequence[hxb.Image]
    grids: Mapping[str, Shape] = field(default_factory=dict)
    """Three sizes for each GPU kernel, in terms of its own size arguments."""
    label: str = ""
    """What the loader calls it, such as `cuda=2GiB`."""


def build_module(compiled: Sequence[Sequence[CompiledPlan]]) -> hxb.Module:
    """For each placement, its entries. The loader takes the first that fits, so give the best first."""
    programs = [entry.program for entry in compiled[0]]
    states, lengths = module_states(programs)
    linker = _Linker(lengths)
    plans = zip(*map(linker.add, compiled), strict=True)
    functions = [
        hxb.Function(
            own,
            _ports(program.input_names, program.main.inputs),
            _ports(program.output_names, program.main.outputs),
            input_dimensions(program),
            program.entry,
        )
        for program, own in zip(programs, plans, strict=True)
    ]
    return hxb.Module(
        functions,
        kernels=linker.kernels,
        images=linker.images,
        weights=linker.weights,
        states=states,
        metadata=ChainMap(*(program.metadata for program in programs)),
    )


def memory_use(*programs: Program) -> dict[str, DeviceMemory]:
    """For the CPU and each GPU in use. The entries are fused; their kernels need not be lowered."""
    keys = weight_keys(programs)
    flat = [_ordered(program, lambda _: lambda _: (1, 1, 1)) for program in programs]
    return measure(_allocated(programs, flat, keys), keys)


class _Linker:
    """Gives kernels their names in the module, and weights their numbers."""

    def __init__(self, lengths: Sequence[Mapping[str, str]]) -> None:
        self.kernels: list[hxb.Kernel] = []
        self.images: list[hxb.Image] = []
        self.weights: list[Loader] = []
        self._lengths = lengths
        self._count = 0

    def add(self, entries: Sequence[CompiledPlan]) -> list[hxb.Plan]:
        """The entries of one placement. The runtime uploads a weight once for each number."""
        programs = [entry.program for entry in entries]
        keys = weight_keys(programs)
        flat = [_ordered(x.program, partial(_grid_finder, x.grids)) for x in entries]
        allocated = _allocated(programs, flat, keys)
        memory = measure(allocated, keys)
        needs = [hxb.Need(device, x.least_bytes, x.peak_bytes) for device, x in memory.items()]

        distinct: dict[Hashable, tuple[Program, Constant]] = {}
        for entry, each, own in zip(entries, allocated, keys, strict=True):
            for constant in each.constants:
                distinct.setdefault(own.get(constant, constant), (entry.program, constant))
        order = sorted(distinct, key=lambda k: dims.at_most(distinct[k][1].infer().nbytes, _HUGE))
        numbers = {key: number for number, key in enumerate(order, len(self.weights))}
        self.weights += [_fetcher(*distinct[key]) for key in order]

        plans = []
        for entry, each, own, lengths in zip(entries, allocated, keys, self._lengths, strict=True):
            dimensions = [dimension.name for dimension in input_dimensions(entry.program)]
            weights: dict[Op, int] = {x: numbers[own.get(x, x)] for x in each.constants}
            code = emit(each, dimensions, weights, self._add_kernels(entry), lengths)
            plans.append(hxb.Plan(code, each.arenas, needs, entry.label))
        return plans

    def _add_kernels(self, entry: CompiledPlan) -> dict[str, str]:
        called = _kernels(entry.program)
        names = {name: f"{name}.{self._count}" if self._count else name for name in called}
        self._count += 1
        self.kernels += [replace(kernel, name=names[name]) for name, kernel in called.items()]
        self.images += [_renamed(image, names) for image in entry.images]
        return names


def _ordered(entry: Program, grids: Callable[[Program], GridOf]) -> list[FlatProgram]:
    """Each variant's steps."""
    with in_entry(entry.entry):
        variants = [flatten(variant, grids(variant)) for variant in entry.variants]
    return [
        replace(x, statements=add_waits(add_results(reorder(x.statements), x.outputs)))
        for x in variants
    ]


def _allocated(
    entries: Sequence[Program],
    flat: Sequence[Sequence[FlatProgram]],
    keys: Sequence[Mapping[Op, Hashable]],
) -> list[AllocatedEntry]:
    """A weight that any variant of any entry keeps on a device is not streamed there too."""
    resident = {
        (own.get(constant, constant), device)
        for variants, own in zip(flat, keys, strict=True)
        for variant in variants
        for constant, device in resident_weights(variant)
    }

    def allocated(variant: FlatProgram, own: Mapping[Op, Hashable]) -> AllocatedProgram:
        streamed = {(x, on) for x, on in variant.weights if (own.get(x, x), on) not in resident}
        return allocate(add_streaming(variant, streamed))

    return [
        AllocatedEntry(
            [allocated(variant, own) for variant in variants],
            [x.size_class for x in entry.smaller if x.size_class],
        )
        for entry, variants, own in zip(entries, flat, keys, strict=True)
    ]


def _ports(names: Sequence[str], values: Sequence[Value]) -> list[hxb.Port]:
    pairs = zip(names, values, strict=True)
    return [hxb.Port(name, value.dtype, port_shape(value.shape)) for name, value in pairs]


def _kernels(program: Program) -> dict[str, hxb.Kernel]:
    return {
        op.kernel: hxb.Kernel(op.kernel, node.result.dtype, len(node.operands) + 1, len(op.sizes))
        for variant in reversed(program.variants)
        for node in variant.main.find(ops.Dispatch)
        if isinstance(op := node.op, ops.Dispatch)
    }


def _renamed(image: hxb.Image, names: Mapping[str, str]) -> hxb.Image:
    entries = (replace(e, kernel=names[e.kernel]) for e in image.entries if e.kernel in names)
    return replace(image, entries=tuple(entries))


def _grid_finder(grids: Mapping[str, Shape], program: Program) -> GridOf:
    functions = ir.SymbolTable(program.module.operation)

    @cache
    def grid_of(call: ops.Dispatch) -> Shape:
        parameters = port_shape(tuple(size_arguments(functions[call.kernel])))
        arguments = dict(zip(map(str, parameters), call.sizes, strict=True))
        return tuple(dims.substitute(size, arguments) for size in grids[call.kernel])

    return grid_of


def _fetcher(program: Program, constant: Constant) -> Loader:
    if isinstance(constant, ops.Weight):
        return program.weights.loader(constant)
    elements = constant.reference()  # Now, while the IR's context is at hand.
    return lambda: elements
