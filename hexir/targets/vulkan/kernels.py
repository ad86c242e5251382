"""Schedules a program's Vulkan kernels, and compiles each to SPIR-V modules of its own."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from mlir import ir
from mlir.dialects import arith, gpu

from hexir.dialect import dims, ops
from hexir.dialect.dims import Shape
from hexir.dialect.graph import Node, Program
from hexir.hardware import VULKAN
from hexir.hxb.module import Entry, Image, ImageFormat
from hexir.kernel_lang.function import Kernel
from hexir.measurements import Candidates
from hexir.options import Options
from hexir.targets.backend import Compiled
from hexir.targets.gpu.index_width import flattened_sizes, index_bits
from hexir.targets.gpu.kernels import generated_kernels, supplied_entry, supplied_kernels
from hexir.targets.gpu.launch import GpuLaunch, build_launch
from hexir.targets.gpu.workgroup import Config
from hexir.targets.vulkan.codegen import to_spirv
from hexir.targets.vulkan.loop_check import add_loop_check
from hexir.targets.vulkan.memory import Interface
from hexir.targets.vulkan.target import ShaderMma, Vulkan, number_threads_by_subgroup

_TARGET = "vulkan1.2"
# Nearly every GPU has subgroups of at least this many threads.
_SUBGROUP = 32
# The bytes in one buffer that every device allows.
_CERTAIN_RANGE = 1 << 27
# As in the runtime, this leaves room for a last block that reaches past the end.
_LARGEST_INDEX = 2047 << 20


class _Shader(NamedTuple):
    module: ir.Module
    launch: GpuLaunch
    subgroup: int
    """The fewest threads that it needs in a subgroup."""


def compile(program: Program, options: Options) -> Compiled:
    """The images of each kernel, in the order of their first calls."""
    calls = {op.kernel: x for x in program.main.walk() if isinstance(op := x.op, ops.Dispatch)}
    images: dict[str, list[Image]] = {name: [] for name in calls}
    grids = {}

    def add(name: str, code: bytes, entry: Entry, subgroup: int = 1) -> None:
        target = _target(calls[name], program) + f"+subgroup={subgroup}" * (subgroup > 1)
        images[name].append(Image(ImageFormat.SPIRV, target, code, (entry,)))

    for name, given in supplied_kernels(program, "vulkan").items():
        add(name, bytes.fromhex(given.code), supplied_entry(name, given))
        grids[name] = given.grid
    for kernel in generated_kernels(program, "vulkan"):
        # The runtime refuses a buffer or a size that does not fit in 32 bits.
        bits = index_bits(kernel, {str(size): (0, 1) for size in kernel.sizes} | program.bounds)
        for module, launch, subgroup in _shaders(kernel, program, options):
            add(kernel.name, to_spirv(module, launch.threads, bits), launch.entry, subgroup)
        grids[kernel.name] = launch.grid if bits > 32 else _guarded(launch.grid, kernel, program)
    return Compiled([image for own in images.values() for image in own], grids)


def schedule(program: Program, options: Options) -> list[ir.Module]:
    """A module with a `gpu.launch` for each generated kernel."""
    return [_portable(x, program, options).module for x in generated_kernels(program, "vulkan")]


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


def _shaders(kernel: Kernel, program: Program, options: Options) -> list[_Shader]:
    """One for every device. If that reduces, then also one that does so by shuffles."""
    portable = _portable(kernel, program, options)
    if not portable.launch.reduces:
        return [portable]
    same = replace(options, choose_config=lambda _: portable.launch.config)
    shuffling = _schedule(kernel, program, same, _SUBGROUP)
    fits = shuffling.launch.shared_bytes <= VULKAN.max_shared_bytes
    is_alike = shuffling.launch.grid == portable.launch.grid  # One dispatch starts either.
    return [portable, shuffling] if shuffling.subgroup > 1 and fits and is_alike else [portable]


def _portable(kernel: Kernel, program: Program, options: Options) -> _Shader:
    """Schedules only estimate their shared memory, so one may turn out to be no candidate."""
    too_large: list[Config | None] = []

    def choose(configs: Candidates) -> object:
        return options.choose_config(configs.without(too_large))

    while True:
        shader = _schedule(kernel, program, replace(options, choose_config=choose), subgroup=1)
        if shader.launch.shared_bytes <= VULKAN.max_shared_bytes:
            return shader
        assert shader.launch.config not in too_large
        too_large.append(shader.launch.config)


def _schedule(kernel: Kernel, program: Program, options: Options, subgroup: int) -> _Shader:
    module = ir.Module.create()
    target = Vulkan(module, kernel.role, subgroup)
    with ir.InsertionPoint(module.body):
        launch = build_launch(kernel, target, lambda *_: ShaderMma, program, options)
    (operation,) = (x for x in launch.function.entry_block if isinstance(x, gpu.LaunchOp))
    _drop_parameters(operation, target.interface, len(kernel.sizes))
    add_loop_check(operation, target.interface, len(kernel.inputs) + 1)
    if target.least_subgroup > 1:
        number_threads_by_subgroup(operation)
    return _Shader(module, launch, target.least_subgroup)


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
