"""Schedules a program's Vulkan kernels, and compiles each to a SPIR-V module of its own."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import arith, gpu

from hexir.dialect import dims, ops
from hexir.dialect.dims import Shape
from hexir.dialect.graph import Node, Program
from hexir.hxb.module import Image, ImageFormat
from hexir.kernel_lang.function import Kernel
from hexir.options import Options
from hexir.targets.backend import Compiled
from hexir.targets.gpu.index_width import flattened_sizes, index_bits
from hexir.targets.gpu.kernels import generated_kernels, supplied_entry, supplied_kernels
from hexir.targets.gpu.launch import GpuLaunch, build_launch
from hexir.targets.vulkan.codegen import to_spirv
from hexir.targets.vulkan.loop_check import add_loop_check
from hexir.targets.vulkan.memory import Interface
from hexir.targets.vulkan.target import ShaderMma, Vulkan

_TARGET = "vulkan1.2"
# The bytes in one buffer that every device allows.
_CERTAIN_RANGE = 1 << 27
# As in the runtime, this leaves room for a last block that reaches past the end.
_LARGEST_INDEX = 2047 << 20


def compile(program: Program, options: Options) -> Compiled:
    """An image for each kernel, in the order of their first calls."""
    shaders, grids = {}, {}
    for name, given in supplied_kernels(program, "vulkan").items():
        shaders[name] = bytes.fromhex(given.code), (supplied_entry(name, given),)
        grids[name] = given.grid
    for kernel in generated_kernels(program, "vulkan"):
        module, launch = _schedule(kernel, program, options)
        # The runtime refuses a buffer or a size that does not fit in 32 bits.
        bits = index_bits(kernel, {str(size): (0, 1) for size in kernel.sizes} | program.bounds)
        shaders[kernel.name] = to_spirv(module, launch.threads, bits), (launch.entry,)
        grids[kernel.name] = launch.grid if bits > 32 else _guarded(launch.grid, kernel, program)
    calls = {op.kernel: x for x in program.main.walk() if isinstance(op := x.op, ops.Dispatch)}
    images = [
        Image(ImageFormat.SPIRV, _target(call, program), *shaders[name])
        for name, call in calls.items()
        if name in shaders
    ]
    return Compiled(images, grids)


def schedule(program: Program, options: Options) -> list[ir.Module]:
    """A module with a `gpu.launch` for each generated kernel."""
    return [_schedule(x, program, options)[0] for x in generated_kernels(program, "vulkan")]


def _target(call: Node, program: Program) -> str:
    """Names the largest buffer, so that a device that cannot bind it is refused at load."""
    most = {name: high for name, (_, high) in program.bounds.items()}
    sizes = (dims.substitute(x.type.nbytes, most) for x in (*call.operands, call.result))
    largest = max((size for size in sizes if isinstance(size, int)), default=0)
    return _TARGET if largest <= _CERTAIN_RANGE else f"{_TARGET}+range={largest}"


def _guarded(grid: Shape, kernel: Kernel, program: Program) -> Shape:
    """Makes the grid one that the runtime refuses, if an index but no buffer would pass 32 bits."""
    x, y, z = grid
    for size in dict.fromkeys(flattened_sizes(kernel)):
        if any(symbol.name not in program.bounds for symbol in dims.symbols(size)):
            z += dims.minimum(size // _LARGEST_INDEX, 1) * (1 << 32)
    return x, y, z


def _schedule(kernel: Kernel, program: Program, options: Options) -> tuple[ir.Module, GpuLaunch]:
    module = ir.Module.create()
    target = Vulkan(module, kernel.role)
    with ir.InsertionPoint(module.body):
        launch = build_launch(kernel, target, lambda _: ShaderMma, program, options)
    (operation,) = (x for x in launch.function.entry_block if isinstance(x, gpu.LaunchOp))
    _drop_parameters(operation, target.interface, len(kernel.sizes))
    add_loop_check(operation, target.interface, len(kernel.inputs) + 1)
    return module, launch


def _drop_parameters(launch: gpu.LaunchOp, interface: Interface, size_count: int) -> None:
    """A shader takes none. Removes the op that keeps them used, and reads each size from its
    push constant."""
    all_used, *sizes = list(launch.body.blocks[0])[: 1 + size_count]
    all_used.erase()
    for position, size in enumerate(sizes):
        with ir.InsertionPoint(size):
            pushed = arith.index_cast(size.result.type, interface.size(position, size_count))
        size.result.replace_all_uses_with(pushed)
        size.erase()
