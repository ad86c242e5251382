"""The primitives that a kind of GPU gives to the schedules: memory, shuffles and the grid."""

from __future__ import annotations

from abc import ABC, abstractmethod

from mlir import ir
from mlir.dialects import gpu

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.types import I32, DType
from hexir.hardware import Gpu
from hexir.kernel_lang import scalar
from hexir.kernel_lang.loops import Loops
from hexir.kernel_lang.math import Arithmetic
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.memory import GpuMemory


class GpuTarget(ABC):
    """Element types here are those of storage: a boolean is a u8, and a 16-bit float a u16."""

    chip: Gpu
    exact_grid: bool = True
    """If not, a kernel may be given more blocks than it asks for, and the rest do nothing."""
    barrier_orders_global_memory: bool = False
    arithmetic: Arithmetic = Arithmetic()
    multiplies_bytes: bool = False
    """Whether it has `dot_bytes`."""

    @property
    def fast_arithmetic(self) -> Arithmetic:
        """For results that are rounded to 16 bits."""
        return self.arithmetic

    @abstractmethod
    def widest(self, dtype: DType) -> int:
        """The most elements that a thread moves at once."""

    @abstractmethod
    def buffer_type(self, dtype: DType) -> ir.Type:
        """The type of a kernel's argument."""

    @abstractmethod
    def global_memory(
        self, loops: Loops, argument: ir.Value, dtype: DType, *, read_only: bool
    ) -> GpuMemory: ...

    @abstractmethod
    def coherent_memory(self, loops: Loops, argument: ir.Value, dtype: DType) -> GpuMemory:
        """A view of a buffer through which blocks hand values to each other, between fences.

        A buffer may have several, of different types, but is then used in no other way.
        """

    @abstractmethod
    def fence(self) -> None:
        """Orders a thread's accesses to coherent memory, as every block sees them."""

    @abstractmethod
    def increment(self, memory: GpuMemory, offset: Dim) -> Scalar:
        """Adds 1 atomically to an i32 of coherent memory, and gives what it held."""

    @abstractmethod
    def texture(
        self, loops: Loops, argument: ir.Value, dtype: DType, width: int, *, read_only: bool
    ) -> GpuMemory:
        """The argument is an i64 handle."""

    @abstractmethod
    def shared_memory(self, loops: Loops, start: int, dtype: DType, count: int) -> GpuMemory:
        """An array in the block's shared memory, from the byte `start`."""

    def dot_bytes(self, unsigned: Scalar, signed: Scalar, total: Scalar) -> Scalar:
        """Adds the four products of two words' bytes to an i32."""
        raise NotImplementedError

    def grid(self, blocks: Dim) -> dims.Shape:
        return blocks, 1, 1

    def has_spare_blocks(self, blocks: Dim) -> bool:
        return not self.exact_grid or dims.product(self.grid(blocks)) != blocks

    def block_index(self, launch: gpu.LaunchOp) -> ir.Value:
        """The block's position in `grid`, as one number."""
        return launch.body.blocks[0].arguments[0]

    def shuffle(self, word: Scalar, distance: int) -> Scalar:
        """The 32 bits that the thread `thread ^ distance` passes."""
        offset, width = (scalar.constant(n, I32).value for n in (distance, self.chip.subgroup))
        shuffled = gpu.ShuffleOp(word.value, offset, width, gpu.ShuffleMode.XOR)
        return Scalar(shuffled.shuffleResult, word.dtype)
