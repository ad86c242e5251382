"""Global and shared memory behind LLVM pointers, and textures behind surface objects."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import llvm

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.storage import CHANNELS
from hexir.dialect.types import I64, U8, U16, DType
from hexir.kernel_lang import scalar
from hexir.kernel_lang.loops import Loops
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.memory import GpuMemory, Texture
from hexir.targets.gpu.vectors import pack, unpack

ACCESS_BYTES = 16
_FROM_OPERAND = -(1 << 31)  # Stands among the constant indices of a getelementptr.


class Pointer(GpuMemory):
    def __init__(
        self,
        loops: Loops,
        dtype: DType,
        widest: int,
        base: ir.Value,
        *,
        read_only: bool = False,
        is_volatile: bool = False,
    ) -> None:
        """A volatile access goes past the cache that each processor has to itself."""
        super().__init__(loops, dtype, widest)
        self.base, self.read_only, self.is_volatile = base, read_only, is_volatile

    def address(self, offset: Dim) -> ir.Value:
        """The offset's constant is added last, so that it becomes part of the instruction."""
        constant = dict(dims.terms(offset)).get((), 0)
        pointer, element = self.base, scalar.register_type(self.dtype)
        for part in (offset - constant, constant):
            if part != 0:
                step = [self.loops.number(part, I64).value]
                pointer = llvm.getelementptr(
                    pointer.type, pointer, step, [_FROM_OPERAND], element, None
                )
        return pointer

    def read(self, offset: Dim, width: int) -> Scalar:
        kind = scalar.register_type(self.dtype, width if width > 1 else None)
        alignment = width * self.dtype.itemsize
        # ptxas moves an invariant load past stores, which is good, and past barriers too.
        invariant = self.read_only and not self.prefetching
        loaded = llvm.load(
            kind,
            self.address(offset),
            alignment=alignment,
            invariant=invariant,
            volatile_=self.is_volatile,
        )
        return Scalar(loaded, self.dtype)

    def write(self, offset: Dim, vector: Scalar) -> None:
        address, alignment = self.address(offset), (vector.lanes or 1) * self.dtype.itemsize
        llvm.store(vector.value, address, alignment=alignment, volatile_=self.is_volatile)


class Surface(Texture):
    def __init__(self, loops: Loops, dtype: DType, width: int, handle: ir.Value) -> None:
        super().__init__(loops, dtype, width)
        self._handle = handle
        self._register = U16 if self.bits == U8 else self.bits  # PTX has none of 8 bits.

    def read_texel(self, x: Scalar, y: Scalar) -> Scalar:
        kind = scalar.register_type(self._register)
        four = self._call("suld", llvm.StructType.get_literal([kind] * CHANNELS), x, y)
        channels = (llvm.extractvalue(kind, four.result, [i]) for i in range(CHANNELS))
        return pack([Scalar(channel, self._register) for channel in channels]).convert(self.bits)

    def write_texel(self, x: Scalar, y: Scalar, texel: Scalar) -> None:
        self._call("sust.b", None, x, y, *unpack(texel.convert(self._register)))

    def _call(
        self, verb: str, result: ir.Type | None, x: Scalar, y: Scalar, *channels: Scalar
    ) -> ir.OpView:
        """x counts bytes. With `zero`, a stray access could not ruin the context."""
        size = self.bits.itemsize
        operands = [self._handle, *(item.value for item in (x * (CHANNELS * size), y, *channels))]
        return llvm.CallIntrinsicOp(
            result, f"llvm.nvvm.{verb}.2d.v4i{8 * size}.zero", operands, [], []
        )
