"""Turns a linalg kernel into a function on buffers that holds one `gpu.launch`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, builtin, func, gpu, scf

from hexir.dialect.dims import Shape
from hexir.dialect.graph import Program
from hexir.dialect.kernels import WORKSPACE, kernel_text
from hexir.dialect.storage import texture_widths
from hexir.dialect.types import HALVES, I32, I64
from hexir.hxb import Entry
from hexir.kernel_lang import scalar
from hexir.kernel_lang.contract import Role
from hexir.kernel_lang.elements import Elements
from hexir.kernel_lang.function import Kernel
from hexir.kernel_lang.loops import Loops
from hexir.kernel_lang.memory import stored_dtype
from hexir.kernel_lang.quantised import may_round
from hexir.measurements import Candidates
from hexir.options import Options
from hexir.targets.gpu import attention, elementwise, matmul, reduction, rows, sequential
from hexir.targets.gpu.index_width import index_bits
from hexir.targets.gpu.legalise import legalise
from hexir.targets.gpu.memory import GpuMemory, PartialTexel, Texture
from hexir.targets.gpu.mma import MmaForTypes
from hexir.targets.gpu.target import GpuTarget
from hexir.targets.gpu.workgroup import Config, Workgroup


@dataclass(frozen=True)
class GpuLaunch:
    """A kernel's function, and how to start it."""

    kernel: str
    function: func.FuncOp
    grid: Shape
    threads: int
    shared_bytes: int
    resident_blocks: int
    index_bits: int
    config: Config | None = None
    reduces: bool = False
    may_round: bool = False

    @property
    def entry(self) -> Entry:
        block = self.threads, 1, 1
        return Entry(self.kernel, self.kernel, self.shared_bytes, block, self.may_round)


def candidates(group: Workgroup, mma_for: MmaForTypes) -> list[Config]:
    """The kernel's legal configurations, with the likeliest winner first."""
    if found := group.kernel.attention:
        return attention.candidates(group, found, mma_for)
    match group.kernel.role:
        case Role.CONTRACTION:
            return matmul.candidates(group, mma_for)
        case Role.REDUCTION:
            return reduction.candidates(group) + elementwise.candidates(group)
        case Role.ROWS:
            return rows.candidates(group)
        case Role.SEQUENTIAL | Role.COLUMNS:
            return sequential.candidates(group)
    return elementwise.candidates(group)


def build_launch(
    kernel: Kernel, target: GpuTarget, mma_for: MmaForTypes, program: Program, options: Options
) -> GpuLaunch:
    """Builds `@<kernel>_launch(inputs..., output, fault flag, sizes...)` at the insertion point."""
    dtypes = [*(stored_dtype(tensor.dtype) for tensor in (*kernel.inputs, kernel.output)), I32]
    widths = dict(enumerate(texture_widths(kernel.function) or ()))
    integer = scalar.register_type(I64)
    parameters = [integer if widths.get(i) else target.buffer_type(x) for i, x in enumerate(dtypes)]
    parameters += [integer] * len(kernel.sizes)
    function = func.FuncOp(f"{kernel.name}_launch", (parameters, []))
    arguments = list(function.add_entry_block().arguments)

    def describe() -> object:
        return kernel_text(kernel.function), [*map(program.estimate, kernel.sizes)]

    def new_loops() -> Loops:
        loops = Loops()
        for size, argument in zip(kernel.sizes, arguments[len(dtypes) :], strict=True):
            loops.define(size, arith.index_cast(ir.IndexType.get(), argument))
        return loops

    def memory(loops: Loops, position: int) -> GpuMemory:
        argument, dtype = arguments[position], dtypes[position]
        read_only = position < len(kernel.inputs)
        if width := widths.get(position):
            return target.texture(loops, argument, dtype, width, read_only=read_only)
        return target.global_memory(loops, argument, dtype, read_only=read_only)

    def new_group() -> Workgroup:
        loops = new_loops()
        buffers = [memory(loops, position) for position in range(len(dtypes))]
        is_rounded = kernel.output.dtype in HALVES and kernel.role is not None
        arithmetic = target.fast_arithmetic if is_rounded else target.arithmetic
        has_workspace = WORKSPACE in kernel.function.attributes
        workspace = arguments[len(kernel.inputs) - 1] if has_workspace else None
        elements = Elements(kernel, loops, buffers, arithmetic)
        return Workgroup(target, launch, elements, program, workspace)

    with ir.InsertionPoint(function.entry_block):
        host = new_loops()
        one = host.value(1)
        launch = gpu.LaunchOp((one, one, one), (one, one, one))
        func.ReturnOp([])
    launch.attributes["device"] = ir.StringAttr.get(kernel.device)
    launch.attributes["function"] = ir.FlatSymbolRefAttr.get(kernel.name)

    with ir.InsertionPoint(launch.body.blocks[0]):
        # Outlining orders a kernel's parameters by their first use, and leaves out the unused.
        builtin.UnrealizedConversionCastOp([ir.NoneType.get()], arguments)
        group, config = new_group(), None
        if kernel.output.type.size != 0:
            configs = _legal_configs(new_group, mma_for)
            config = options.choose_config(
                Candidates(configs, kernel.name, target.chip.name, describe)
            )
            config.emit(group)
        gpu.TerminatorOp()

    legalise(launch.operation, {"vector.step": _lane_numbers})
    grid = target.grid(group.blocks)
    with ir.InsertionPoint(launch):
        for position, size in enumerate((*grid, group.threads)):
            launch.operands[position] = host.value(size)
    bits = index_bits(kernel, program.bounds)
    return GpuLaunch(
        kernel.name,
        function,
        grid,
        group.threads,
        group.shared_bytes,
        group.resident_blocks,
        bits,
        config,
        group.reduces,
        may_round(kernel),
    )


def _legal_configs(new_group: Callable[[], Workgroup], mma_for: MmaForTypes) -> list[Config]:
    """Works in a draft, so that the code of the chosen one does not depend on the others."""
    draft = scf.ExecuteRegionOp([])
    with ir.InsertionPoint(draft.regions[0].blocks.append()):
        group = new_group()
        configs = candidates(group, mma_for)
        if isinstance(group.elements.output, Texture):
            # Only emitting shows whether one stores whole texels, which is too slow to do for all.
            first, configs = configs[0], [elementwise.by_texels(group)]
            with suppress(PartialTexel):
                first.emit(group)
                configs.insert(0, first)
    draft.erase()
    return configs


def _lane_numbers(step: ir.Operation) -> ir.Value:
    kind = step.result.type
    numbers = [ir.IntegerAttr.get(kind.element_type, lane) for lane in range(kind.shape[0])]
    return arith.constant(kind, ir.DenseElementsAttr.get(numbers, kind))
