"""Turns a linalg kernel into a function on buffers that holds one `gpu.launch`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import arith, builtin, func, gpu

from hexir.dialect.custom import SuppliedCode
from hexir.dialect.dims import Shape
from hexir.dialect.storage import texture_widths
from hexir.dialect.types import I32, I64
from hexir.hxb import Entry
from hexir.kernel import scalar
from hexir.kernel.contract import Role
from hexir.kernel.elements import Elements
from hexir.kernel.function import Kernel
from hexir.kernel.loops import Loops
from hexir.kernel.memory import stored_dtype
from hexir.targets.gpu.attention import attention
from hexir.targets.gpu.elementwise import elementwise, texels
from hexir.targets.gpu.index_width import index_bits
from hexir.targets.gpu.legalise import legalise
from hexir.targets.gpu.matmul import matmul
from hexir.targets.gpu.memory import GpuMemory
from hexir.targets.gpu.reduction import reduction
from hexir.targets.gpu.rows import rows
from hexir.targets.gpu.sequential import sequential
from hexir.targets.gpu.target import Target
from hexir.targets.gpu.textures import PartialTexel
from hexir.targets.gpu.workgroup import Workgroup

_SCHEDULES: dict[Role | None, Callable[[Workgroup], None]] = {
    Role.CONTRACTION: matmul,
    Role.REDUCTION: reduction,
    Role.ROWS: rows,
    Role.SEQUENTIAL: sequential,
    Role.COLUMNS: sequential,
}


@dataclass(frozen=True)
class Launch:
    """A kernel's function, and how to start it."""

    kernel: str
    function: func.FuncOp
    grid: Shape
    threads: int
    shared_bytes: int
    resident_blocks: int
    index_bits: int

    @property
    def entry(self) -> Entry:
        return Entry(self.kernel, self.kernel, self.shared_bytes, (self.threads, 1, 1))


def supplied_entry(kernel: str, code: SuppliedCode) -> Entry:
    x, y, z = code.block
    return Entry(kernel, code.symbol, code.shared_bytes, (x, y, z))


def build_launch(kernel: Kernel, target: Target, bounds: Mapping[str, tuple[int, int]]) -> Launch:
    """Builds `@<kernel>_launch(inputs..., output, fault flag, sizes...)` at the insertion point."""
    try:
        schedule = attention if kernel.attention else _SCHEDULES.get(kernel.role, elementwise)
        return _build(kernel, target, bounds, schedule)
    except PartialTexel:
        block = ir.InsertionPoint.current.block
        block.operations[len(block.operations) - 1].erase()
        return _build(kernel, target, bounds, texels)


def _build(
    kernel: Kernel,
    target: Target,
    bounds: Mapping[str, tuple[int, int]],
    schedule: Callable[[Workgroup], None],
) -> Launch:
    dtypes = [*(stored_dtype(tensor.dtype) for tensor in (*kernel.inputs, kernel.output)), I32]
    widths = dict(enumerate(texture_widths(kernel.function) or ()))
    integer = scalar.register_type(I64)
    parameters = [integer if widths.get(i) else target.buffer_type(x) for i, x in enumerate(dtypes)]
    parameters += [integer] * len(kernel.sizes)
    function = func.FuncOp(f"{kernel.name}_launch", (parameters, []))
    arguments = list(function.add_entry_block().arguments)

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
        loops = new_loops()
        buffers = [memory(loops, position) for position in range(len(dtypes))]
        elements = Elements(kernel, loops, buffers, target.arithmetic)
        group = Workgroup(target, launch, elements, bounds)
        if kernel.output.type.size != 0:
            schedule(group)
        gpu.TerminatorOp()

    legalise(launch.operation, {"vector.step": _lane_numbers})
    grid = target.grid(group.blocks)
    with ir.InsertionPoint(launch):
        for position, size in enumerate((*grid, group.threads)):
            launch.operands[position] = host.value(size)
    bits = index_bits(kernel, bounds)
    return Launch(
        kernel.name, function, grid, group.threads, group.shared_bytes, group.resident_blocks, bits
    )


def _lane_numbers(step: ir.Operation) -> ir.Value:
    kind = step.result.type
    numbers = [ir.IntegerAttr.get(kind.element_type, lane) for lane in range(kind.shape[0])]
    return arith.constant(kind, ir.DenseElementsAttr.get(numbers, kind))
