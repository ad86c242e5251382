"""Schedules a program's Vulkan kernels, and compiles each to a SPIR-V module of its own."""

from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, func, gpu

from hexir.dialect import dims, ops
from hexir.dialect.custom import supplied_code
from hexir.dialect.dims import Shape
from hexir.dialect.graph import Node, Program
from hexir.hxb.images import Entry, Image, ImageFormat
from hexir.kernel.function import Kernel
from hexir.options import Options
from hexir.targets.backend import Compiled
from hexir.targets.gpu.index_width import flattened_sizes, index_bits
from hexir.targets.gpu.launch import Launch, build_launch, supplied_entry
from hexir.targets.vulkan.codegen import to_spirv
from hexir.targets.vulkan.interface import Interface
from hexir.targets.vulkan.loop_check import add_loop_check
from hexir.targets.vulkan.target import Vulkan

_TARGET = "vulkan1.2"
# The bytes in one buffer that every device allows.
_CERTAIN_RANGE = 1 << 27
# As in the runtime, this leaves room for a last block that reaches past the end.
_LARGEST_INDEX = 2047 << 20


@dataclass(frozen=True)
class _Shader:
    code: bytes
    entry: Entry
    grid: Shape


def compile(program: Program, options: Options) -> Compiled:
    """An image for each kernel."""
    images, grids = [], {}
    for function, call in _kernels(program):
        shader = _supplied(function) or _generated(Kernel(function), program)
        images.append(
            Image(ImageFormat.SPIRV, _target(call, program), shader.code, (shader.entry,))
        )
        grids[shader.entry.kernel] = shader.grid
    return Compiled(images, grids)


def schedule(program: Program, options: Options) -> list[ir.Module]:
    """A module with a `gpu.launch` for each generated kernel."""
    functions = (function for function, _ in _kernels(program) if not supplied_code(function))
    return [_schedule(Kernel(function), program)[0] for function in functions]


def _kernels(program: Program) -> list[tuple[func.FuncOp, Node]]:
    """Each with one of its calls, all of which have the same types."""
    calls = {
        op.kernel: node
        for node in program.main.walk()
        if isinstance(op := node.op, ops.Dispatch) and (node.device or "").startswith("vulkan")
    }
    functions = ir.SymbolTable(program.module.operation)
    return [(functions[name], call) for name, call in calls.items()]


def _target(call: Node, program: Program) -> str:
    """Names the largest buffer, so that a device that cannot bind it is refused at load."""
    most = {name: high for name, (_, high) in program.bounds.items()}
    sizes = (dims.substitute(x.type.nbytes, most) for x in (*call.operands, call.result))
    largest = max((size for size in sizes if isinstance(size, int)), default=0)
    return _TARGET if largest <= _CERTAIN_RANGE else f"{_TARGET}+range={largest}"


def _supplied(function: func.FuncOp) -> _Shader | None:
    if (given := supplied_code(function)) is None:
        return None
    entry = supplied_entry(function.name.value, given)
    return _Shader(bytes.fromhex(given.code), entry, given.grid)


def _generated(kernel: Kernel, program: Program) -> _Shader:
    module, launch = _schedule(kernel, program)
    # The runtime refuses a buffer or a size that does not fit in 32 bits.
    bits = index_bits(kernel, {str(size): (0, 1) for size in kernel.sizes} | program.bounds)
    grid = launch.grid if bits > 32 else _guarded(launch.grid, kernel, program)
    return _Shader(to_spirv(module, launch.threads, bits), launch.entry, grid)


def _guarded(grid: Shape, kernel: Kernel, program: Program) -> Shape:
    """Where an index would pass 32 bits although no buffer does, a grid that the runtime refuses."""
    x, y, z = grid
    for size in dict.fromkeys(flattened_sizes(kernel)):
        if any(symbol.name not in program.bounds for symbol in dims.symbols(size)):
            z += dims.minimum(size // _LARGEST_INDEX, 1) * (1 << 32)
    return x, y, z


def _schedule(kernel: Kernel, program: Program) -> tuple[ir.Module, Launch]:
    module = ir.Module.create()
    target = Vulkan(module, kernel.role)
    with ir.InsertionPoint(module.body):
        launch = build_launch(kernel, target, program.bounds)
    (operation,) = (x for x in launch.function.entry_block if isinstance(x, gpu.LaunchOp))
    _drop_parameters(operation, target.interface, len(kernel.sizes))
    add_loop_check(operation, target.interface, len(kernel.inputs) + 1)
    return module, launch


def _drop_parameters(launch: gpu.LaunchOp, interface: Interface, size_count: int) -> None:
    """A shader has none. The body starts by naming them all, and then casts each size."""
    all_used, *sizes = list(launch.body.blocks[0])[: 1 + size_count]
    all_used.erase()
    for position, size in enumerate(sizes):
        with ir.InsertionPoint(size):
            pushed = arith.index_cast(size.result.type, interface.size(position, size_count))
        size.result.replace_all_uses_with(pushed)
        size.erase()
