"""Puts compiled plans together as one module, and measures the memory that each needs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

from mlir import ir

from hexir import hxb
from hexir.dialect import dims, ops
from hexir.dialect.dims import Shape
from hexir.dialect.graph import HOST, Program, Value
from hexir.dialect.kernels import size_arguments
from hexir.dialect.types import Array
from hexir.hxb import Opcode
from hexir.plan.allocation import AllocatedProgram, BufferArena, TextureArena, allocate, padded
from hexir.plan.emit import emit
from hexir.plan.flatten import Constant, GridOf, flatten, input_dimensions, port_shape
from hexir.plan.ordering import add_results, add_waits, reorder
from hexir.plan.steps import Buffer, Scope, Step

# Weights of more bytes are written first, so that packing one does not add to a module in memory.
_HUGE = 64 << 20


@dataclass(frozen=True)
class BufferUse:
    names: tuple[str, ...]
    """The source nodes that compute it."""
    nbytes: int | None
    first_step: int
    last_step: int


@dataclass(frozen=True)
class DeviceMemory:
    """For one run at a time, with every size at its upper bound; None where there is no bound.

    Inputs and results are the caller's, and copies are staged in host memory, so neither counts.
    """

    weight_bytes: int
    arena_bytes: int | None
    least_bytes: int
    """What even the smallest inputs need, weights and state included."""
    buffers: tuple[BufferUse, ...]
    texture_bytes: int = 0
    """Of all textures, if none shared its memory."""
    texture_arena_bytes: int = 0
    """The part of `arena_bytes` that the textures share."""
    state_bytes: int = 0
    """Of one session, at full capacity."""

    @property
    def peak_bytes(self) -> int | None:
        return (
            None
            if self.arena_bytes is None
            else self.weight_bytes + self.state_bytes + self.arena_bytes
        )


def _memory(allocated: AllocatedProgram) -> dict[str, DeviceMemory]:
    devices = {arena.device for arena in allocated.arenas} | {d for _, d in allocated.weights}
    devices |= {buffer.device for buffer in _state_buffers(allocated)}
    return {
        device: _device_memory(allocated, device) for device in [HOST, *sorted(devices - {HOST})]
    }


def _state_buffers(allocated: AllocatedProgram) -> list[Buffer]:
    steps = (step for step in allocated.statements if isinstance(step, Step))
    named = (step.operands[0] for step in steps if step.opcode in (Opcode.STATE, Opcode.NEXT_STATE))
    return [buffer for buffer in named if isinstance(buffer, Buffer)]


def _device_memory(allocated: AllocatedProgram, device: str) -> DeviceMemory:
    ranges = allocated.ranges
    weights = [buffer for buffer in allocated.weights.values() if buffer.device == device]
    weight_bytes = sum(ranges.least(padded(buffer.nbytes, device)) for buffer in weights)
    states = [buffer for buffer in _state_buffers(allocated) if buffer.device == device]
    state_bytes = sum(ranges.least(padded(buffer.nbytes, device)) for buffer in states)
    arenas = [arena for arena in allocated.arenas if arena.device == device]
    peaks = [allocated.peak_bytes(arena) for arena in arenas]
    outermost = next(x for x in allocated.statements if isinstance(x, Scope))
    unconditional = [a for a in arenas if isinstance(a, BufferArena) and a.scope is outermost]
    texture_arenas = [arena for arena in arenas if isinstance(arena, TextureArena)]
    return DeviceMemory(
        weight_bytes,
        None if None in peaks else sum(peak or 0 for peak in peaks),
        weight_bytes + state_bytes + sum(arena.nbytes(ranges.least) for arena in unconditional),
        tuple(
            BufferUse(buffer.names, ranges.most(buffer.nbytes), *lifetime)
            for buffer, lifetime in allocated.lifetimes.items()
            if buffer.device == device
        ),
        sum(ranges.typical(buffer.nbytes) for arena in texture_arenas for buffer in arena.textures),
        sum(arena.nbytes(ranges.typical) for arena in texture_arenas),
        state_bytes,
    )


@dataclass(frozen=True)
class CompiledPlan:
    """One placement of the model, with the compiled code of its kernels."""

    program: Program
    images: Sequence[hxb.Image]
    grids: Mapping[str, Shape] = field(default_factory=dict)
    """Three sizes for each GPU kernel, in terms of its own size arguments."""
    label: str = ""
    """What the loader calls it, such as `cuda=2GiB`."""


def build_module(compiled: Sequence[CompiledPlan]) -> hxb.Module:
    """The loader takes the first plan that fits the free memory, so give the best first."""
    program = compiled[0].program
    dimensions = input_dimensions(program)
    plans: list[hxb.Plan] = []
    kernels: list[hxb.Kernel] = []
    images: list[hxb.Image] = []
    weights: list[Callable[[], Array]] = []
    for number, plan in enumerate(compiled):
        called = _kernels(plan.program)
        names = {name: f"{name}.{number}" if number else name for name in called}
        kernels += [replace(kernel, name=names[name]) for name, kernel in called.items()]
        images += [_renamed(image, names) for image in plan.images]

        allocated = _allocated(plan.program, _grid_finder(plan))
        constants = list(dict.fromkeys(constant for constant, _ in allocated.weights))
        constants.sort(key=lambda constant: dims.at_most(constant.infer().nbytes, _HUGE))
        numbers = {constant: len(weights) + index for index, constant in enumerate(constants)}
        weights += [_fetcher(plan.program, constant) for constant in constants]
        code = emit(allocated, [dimension.name for dimension in dimensions], numbers, names)
        arenas = [hxb.Arena(a.device, allocated.peak_bytes(a)) for a in allocated.arenas]
        needs = [hxb.Need(d, x.least_bytes, x.peak_bytes) for d, x in _memory(allocated).items()]
        plans.append(hxb.Plan(code, arenas, needs, plan.label))
    inputs = _ports(program.input_names, program.main.inputs)
    results = _ports(program.output_names, program.main.outputs)
    return hxb.Module(
        [hxb.Function(plans, inputs, results, dimensions)],
        kernels=kernels,
        images=images,
        weights=weights,
        states=[
            hxb.State(hxb.Port(x.key, x.dtype, x.shape), x.length, x.axis) for x in program.states
        ],
        metadata=program.metadata,
    )


def memory_use(program: Program) -> dict[str, DeviceMemory]:
    """For the CPU and each GPU in use. The program is fused; its kernels need not be lowered."""
    return _memory(_allocated(program, lambda _: (1, 1, 1)))


def _allocated(program: Program, grid_of: GridOf) -> AllocatedProgram:
    flat = flatten(program, grid_of)
    ordered = add_waits(add_results(reorder(flat.statements), flat.outputs))
    return allocate(replace(flat, statements=ordered))


def _ports(names: Sequence[str], values: Sequence[Value]) -> list[hxb.Port]:
    pairs = zip(names, values, strict=True)
    return [hxb.Port(name, value.dtype, port_shape(value.shape)) for name, value in pairs]


def _kernels(program: Program) -> dict[str, hxb.Kernel]:
    return {
        op.kernel: hxb.Kernel(op.kernel, node.result.dtype, len(node.operands) + 1, len(op.sizes))
        for node in program.main.find(ops.Dispatch)
        if isinstance(op := node.op, ops.Dispatch)
    }


def _renamed(image: hxb.Image, names: Mapping[str, str]) -> hxb.Image:
    entries = (replace(e, kernel=names[e.kernel]) for e in image.entries if e.kernel in names)
    return replace(image, entries=tuple(entries))


def _grid_finder(plan: CompiledPlan) -> GridOf:
    functions = ir.SymbolTable(plan.program.module.operation)

    @cache
    def grid_of(call: ops.Dispatch) -> Shape:
        parameters = port_shape(tuple(size_arguments(functions[call.kernel])))
        arguments = dict(zip(map(str, parameters), call.sizes, strict=True))
        return tuple(dims.substitute(size, arguments) for size in plan.grids[call.kernel])

    return grid_of


def _fetcher(program: Program, constant: Constant) -> Callable[[], Array]:
    if isinstance(constant, ops.Weight):
        return partial(program.weights.__getitem__, constant)
    elements = constant.reference()  # Now, while the IR's context is at hand.
    return lambda: elements
