"""CUDA as the schedules see it: pointers, dynamic shared memory, and the chip's own arithmetic."""

from __future__ import annotations

from dataclasses import dataclass

from mlir import ir
from mlir.dialects import llvm

from hexir.dialect.dims import Dim
from hexir.dialect.types import BF16, F16, F32, I8, I32, U8, DType
from hexir.hardware import TURING, Gpu
from hexir.kernel_lang import scalar
from hexir.kernel_lang.loops import Loops
from hexir.kernel_lang.math import Arithmetic
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.cuda import integer_cores, tensor_cores
from hexir.targets.cuda.arithmetic import ExactArithmetic, FastArithmetic, intrinsic
from hexir.targets.cuda.memory import ACCESS_BYTES, Pointer, Surface
from hexir.targets.gpu.memory import GpuMemory
from hexir.targets.gpu.mma import Mma
from hexir.targets.gpu.target import GpuTarget

_SHARED = "hexir_shared"
_SHARED_SPACE = 3


@dataclass
class Nvvm(GpuTarget):
    chip: Gpu
    tf32: bool = False
    exact_grid: bool = True

    barrier_orders_global_memory = True
    multiplies_bytes = True
    arithmetic = ExactArithmetic()

    @property
    def fast_arithmetic(self) -> Arithmetic:
        return FastArithmetic()

    def widest(self, dtype: DType) -> int:
        return ACCESS_BYTES // dtype.itemsize

    def buffer_type(self, dtype: DType) -> ir.Type:
        return llvm.PointerType.get()

    def global_memory(
        self, loops: Loops, argument: ir.Value, dtype: DType, *, read_only: bool
    ) -> GpuMemory:
        return Pointer(loops, dtype, self.widest(dtype), argument, read_only=read_only)

    def coherent_memory(self, loops: Loops, argument: ir.Value, dtype: DType) -> GpuMemory:
        return Pointer(loops, dtype, self.widest(dtype), argument, is_volatile=True)

    def fence(self) -> None:
        llvm.fence(llvm.AtomicOrdering.acq_rel, syncscope="device")

    def increment(self, memory: GpuMemory, offset: Dim) -> Scalar:
        assert isinstance(memory, Pointer)
        address, one = memory.address(offset), scalar.constant(1, I32).value
        add, relaxed = llvm.AtomicBinOp.add, llvm.AtomicOrdering.monotonic
        return Scalar(llvm.atomicrmw(add, address, one, relaxed, syncscope="device"), I32)

    def texture(
        self, loops: Loops, argument: ir.Value, dtype: DType, width: int, *, read_only: bool
    ) -> GpuMemory:
        return Surface(loops, dtype, width, argument)

    def shared_memory(self, loops: Loops, start: int, dtype: DType, count: int) -> GpuMemory:
        kind = llvm.PointerType.get(_SHARED_SPACE)
        base = Pointer(loops, I8, 1, llvm.mlir_addressof(kind, _SHARED))
        return Pointer(loops, dtype, self.widest(dtype), base.address(start))

    def dot_bytes(self, unsigned: Scalar, signed: Scalar, total: Scalar) -> Scalar:
        return intrinsic("llvm.nvvm.idp4a.u.s", I32, unsigned, signed, total)

    def mma_for(self, lhs: DType, rhs: DType) -> type[Mma]:
        name = {F16: "f16", BF16: "bf16", F32: "tf32" if self.tf32 else None}.get(lhs)
        is_turing = self.chip.generation == TURING
        if {lhs, rhs} <= {I8, U8}:
            return integer_cores.of(lhs, rhs, is_turing=is_turing)
        if name not in self.chip.tensor_cores:
            return Mma
        if is_turing:
            return tensor_cores.TuringF16
        return {F16: tensor_cores.F16, BF16: tensor_cores.Bf16, F32: tensor_cores.Tf32}[lhs]


def declare_shared_memory() -> None:
    """An external array is PTX's dynamic shared memory. LLVM would make MLIR's own one static."""
    empty = ir.Type.parse("!llvm.array<0 x i8>")
    external = ir.Attribute.parse("#llvm.linkage<external>")
    llvm.GlobalOp(empty, _SHARED, external, alignment=ACCESS_BYTES, addr_space=_SHARED_SPACE)
