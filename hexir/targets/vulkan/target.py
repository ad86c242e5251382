"""Vulkan as the schedules see it. Each kernel has a shader for every device, so it assumes little."""

from __future__ import annotations

from dataclasses import replace

from mlir import ir
from mlir.dialects import arith, gpu, spirv

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.types import I32, I64, U32, U64, DType
from hexir.hardware import VULKAN
from hexir.kernel_lang import scalar
from hexir.kernel_lang.contract import Role
from hexir.kernel_lang.loops import Loops
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.memory import GpuMemory
from hexir.targets.gpu.mma import Mma
from hexir.targets.gpu.target import GpuTarget
from hexir.targets.vulkan.arithmetic import ShaderArithmetic
from hexir.targets.vulkan.memory import (
    WIDEST,
    Access,
    Interface,
    LongIntegers,
    StorageBuffer,
    StorageImage,
    WorkgroupArray,
)

# Along one axis, on every device.
_MOST_BLOCKS = 65535


class ShaderMma(Mma):
    """With shallow tiles and no padding, so that two stages of the largest fit in shared memory."""

    is_padded = False
    unrolled = 1  # The driver knows better how much of this pays.

    @classmethod
    def warps_and_depth(cls, shape: tuple[int, int], dtype: DType) -> tuple[tuple[int, int], int]:
        return super().warps_and_depth(shape, dtype)[0], 8


class Vulkan(GpuTarget):
    """For one kernel, whose variables go in `module`."""

    arithmetic = ShaderArithmetic()

    def __init__(self, module: ir.Module, role: Role | None, subgroup: int = 1) -> None:
        self.chip = replace(VULKAN, subgroup=subgroup)
        self.least_subgroup = 1
        """How many threads a subgroup needs for the shuffles so far."""
        self.barrier_orders_global_memory = role in (Role.SEQUENTIAL, Role.COLUMNS)
        self.interface = Interface(module)

    def widest(self, dtype: DType) -> int:
        return WIDEST

    def buffer_type(self, dtype: DType) -> ir.Type:
        return ir.MemRefType.get([ir.ShapedType.get_dynamic_size()], scalar.register_type(dtype))

    def global_memory(
        self, loops: Loops, argument: ir.Value, dtype: DType, *, read_only: bool
    ) -> GpuMemory:
        if dtype in (I64, U64):
            return LongIntegers(
                self.global_memory(loops, argument, U32, read_only=read_only), dtype
            )
        written = Access.COHERENT if self.barrier_orders_global_memory else Access.WRITE
        access = Access.READ if read_only else written
        return StorageBuffer(loops, dtype, self.interface, argument.arg_number, access)

    def coherent_memory(self, loops: Loops, argument: ir.Value, dtype: DType) -> GpuMemory:
        return StorageBuffer(loops, dtype, self.interface, argument.arg_number, Access.COHERENT)

    def fence(self) -> None:
        spirv.MemoryBarrierOp(_scope("Device"), _semantics("AcquireRelease|UniformMemory"))

    def increment(self, memory: GpuMemory, offset: Dim) -> Scalar:
        assert isinstance(memory, StorageBuffer)
        pointer = memory.pointer(offset, 1)
        old = spirv.AtomicIIncrementOp(pointer, _scope("Device"), _semantics("None"))
        return Scalar(old.result, I32)

    def texture(
        self, loops: Loops, argument: ir.Value, dtype: DType, width: int, *, read_only: bool
    ) -> GpuMemory:
        image = self.interface.image(argument.arg_number, dtype, read_only=read_only)
        return StorageImage(loops, dtype, width, image)

    def shared_memory(self, loops: Loops, start: int, dtype: DType, count: int) -> GpuMemory:
        if dtype in (I64, U64):
            return LongIntegers(self.shared_memory(loops, start, U32, 2 * count), dtype)
        return WorkgroupArray(loops, dtype, self.interface, f"shared{start}", count)

    def grid(self, blocks: Dim) -> dims.Shape:
        rows = dims.ceildiv(blocks, _MOST_BLOCKS)
        return dims.ceildiv(blocks, dims.maximum(rows, 1)), rows, 1

    def block_index(self, launch: gpu.LaunchOp) -> ir.Value:
        column, row, *_, columns = launch.body.blocks[0].arguments[:7]
        return arith.addi(arith.muli(row, columns), column)

    def shuffle(self, word: Scalar, distance: int) -> Scalar:
        self.least_subgroup = max(self.least_subgroup, 2 * distance)
        mask = scalar.constant(distance, I32).value
        shuffled = spirv.GroupNonUniformShuffleXorOp(_scope("Subgroup"), word.value, mask)
        return Scalar(shuffled.result, word.dtype)


def number_threads_by_subgroup(launch: gpu.LaunchOp) -> None:
    """Vulkan does not say which threads make a subgroup, so the subgroups say which is which thread.

    Each number is taken once only if they are full, which the runtime sees to.
    """
    body = launch.body.blocks[0]
    with ir.InsertionPoint.at_block_begin(body):
        first = arith.muli(gpu.subgroup_id(), gpu.subgroup_size())
        body.arguments[3].replace_all_uses_with(arith.addi(first, gpu.lane_id()))


def _scope(name: str) -> ir.Attribute:
    return ir.Attribute.parse(f"#spirv.scope<{name}>")


def _semantics(names: str) -> ir.Attribute:
    return ir.Attribute.parse(f"#spirv.memory_semantics<{names}>")
