"""Textures, through CUDA's surface objects."""

from __future__ import annotations

from mlir import ir
from mlir.dialects import llvm

from hexir.dialect.storage import CHANNELS
from hexir.dialect.types import U8, U16, DType
from hexir.kernel_lang import scalar
from hexir.kernel_lang.loops import Loops
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.textures import Texture
from hexir.targets.gpu.vectors import pack, unpack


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
