"""Storage buffers, storage images and workgroup memory, and the variables that declare them."""

from __future__ import annotations

import math
from enum import Enum, auto

from mlir import ir
from mlir.dialects import spirv

from hexir.dialect.dims import Dim
from hexir.dialect.storage import CHANNELS
from hexir.dialect.types import I32, U32, U64, DType
from hexir.kernel_lang import scalar
from hexir.kernel_lang.loops import Loops
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.memory import GpuMemory, Texture
from hexir.targets.gpu.vectors import pack, unpack

_FORMATS = {1: "Rgba8ui", 2: "Rgba16ui", 4: "Rgba32ui"}
WIDEST = 4


class Access(Enum):
    READ = auto()
    WRITE = auto()
    COHERENT = auto()
    """A thread may read what others stored, after a barrier or a fence."""


class Interface:
    """Declares each variable in the module when it is first used, and gives pointers into it."""

    def __init__(self, module: ir.Module) -> None:
        self._module = module
        self._declared: set[str] = set()

    def buffer_element(
        self, binding: int, dtype: DType, width: int, index: ir.Value, access: Access
    ) -> ir.Value:
        """A buffer has a variable for each type of access, since a pointer cannot be cast."""
        read_only = access is Access.READ
        element = vector_type(dtype, width)
        array = f"!spirv.rtarray<{element}, stride={width * dtype.itemsize}>"
        block = f"!spirv.struct<({array} [0{', NonWritable' * read_only}]), Block>"
        name = f"buffer{binding}_{dtype.name}_by{width}"
        traits = {} if read_only else {"aliased": True, "coherent": access is Access.COHERENT}
        base = self._address(name, block, "StorageBuffer", binding, **traits)
        return _access(base, [_number(0), index], element, "StorageBuffer")

    def image(self, binding: int, dtype: DType, *, read_only: bool) -> ir.Value:
        """The channels are unsigned integers of the dtype's size, which keep every bit."""
        traits = "Dim2D, NoDepth, NonArrayed, SingleSampled, NoSampler"
        kind = f"!spirv.image<i32, {traits}, {_FORMATS[dtype.itemsize]}>"
        access = {"non_writable" if read_only else "non_readable": True}
        pointer = self._address(f"texture{binding}", kind, "UniformConstant", binding, **access)
        return load(pointer, ir.Type.parse(kind))

    def size(self, position: int, count: int) -> ir.Value:
        members = ", ".join(f"i32 [{4 * i}]" for i in range(count))
        base = self._address("sizes", f"!spirv.struct<({members}), Block>", "PushConstant")
        word = scalar.register_type(I32)
        return load(_access(base, [_number(position)], word, "PushConstant"), word)

    def shared_element(
        self, name: str, array: str, indices: list[ir.Value], element: ir.Type
    ) -> ir.Value:
        return _access(self._address(name, array, "Workgroup"), indices, element, "Workgroup")

    def _address(
        self, name: str, pointee: str, storage: str, binding: int | None = None, **decorations: bool
    ) -> ir.Value:
        kind = ir.Type.parse(f"!spirv.ptr<{pointee}, {storage}>")
        if name not in self._declared:
            self._declared.add(name)
            place = {} if binding is None else {"binding": binding, "descriptor_set": 0}
            with ir.InsertionPoint.at_block_begin(self._module.body):
                variable = spirv.GlobalVariableOp(ir.TypeAttr.get(kind), name, **place)
            for decoration in filter(decorations.__getitem__, decorations):
                variable.attributes[decoration] = ir.UnitAttr.get()
        return spirv.AddressOfOp(kind, name).result


def vector_type(dtype: DType, width: int) -> ir.Type:
    return scalar.register_type(dtype, width if width > 1 else None)


def load(pointer: ir.Value, kind: ir.Type) -> ir.Value:
    return spirv.LoadOp(kind, pointer).result


def _number(number: int) -> ir.Value:
    """A structure's member must be chosen by a constant that the verifier can see."""
    word = scalar.register_type(I32)
    return spirv.ConstantOp(word, ir.IntegerAttr.get(word, number)).result


def _access(base: ir.Value, indices: list[ir.Value], element: ir.Type, storage: str) -> ir.Value:
    kind = ir.Type.parse(f"!spirv.ptr<{element}, {storage}>")
    return spirv.AccessChainOp(kind, base, indices).result


class StorageBuffer(GpuMemory):
    def __init__(
        self, loops: Loops, dtype: DType, interface: Interface, binding: int, access: Access
    ) -> None:
        super().__init__(loops, dtype, WIDEST)
        self._interface, self._binding, self._access = interface, binding, access

    def read(self, offset: Dim, width: int) -> Scalar:
        kind = vector_type(self.dtype, width)
        return Scalar(load(self.pointer(offset, width), kind), self.dtype)

    def write(self, offset: Dim, vector: Scalar) -> None:
        spirv.StoreOp(self.pointer(offset, vector.lanes or 1), vector.value)

    def pointer(self, offset: Dim, width: int) -> ir.Value:
        index = self.loops.number(offset // width, I32).value
        return self._interface.buffer_element(self._binding, self.dtype, width, index, self._access)


class LongIntegers(GpuMemory):
    """64-bit integers in a memory of u32, so that no variable has their type."""

    def __init__(self, words: GpuMemory, dtype: DType) -> None:
        super().__init__(words.loops, dtype, WIDEST)
        self._words = words

    def read(self, offset: Dim, width: int) -> Scalar:
        step = min(2 * width, WIDEST)
        vectors = (self._words.read(2 * offset + i, step) for i in range(0, 2 * width, step))
        words = [word for vector in vectors for word in unpack(vector)]
        low, high = (pack(words[first::2]).convert(U64) for first in (0, 1))
        return (low | (high << 32)).bitcast(self.dtype)

    def write(self, offset: Dim, vector: Scalar) -> None:
        words = [part.convert(U32) for x in unpack(vector) for part in (x, x >> 32)]
        for first in range(0, len(words), WIDEST):
            self._words.write(2 * offset + first, pack(words[first : first + WIDEST]))


class StorageImage(Texture):
    """Whatever the size of its channels, an image gives and takes 32 bits for each."""

    def __init__(self, loops: Loops, dtype: DType, width: int, image: ir.Value) -> None:
        super().__init__(loops, dtype, width)
        self._image = image

    def read_texel(self, x: Scalar, y: Scalar) -> Scalar:
        kind = scalar.register_type(U32, CHANNELS)
        texel = spirv.ImageReadOp(kind, self._image, pack([x, y]).value, []).result
        return Scalar(texel, U32).convert(self.bits)

    def write_texel(self, x: Scalar, y: Scalar, texel: Scalar) -> None:
        spirv.ImageWriteOp(self._image, pack([x, y]).value, texel.convert(U32).value, [])


class WorkgroupArray(GpuMemory):
    """An array of the widest vectors. SPIR-V cannot cast it, so others go element by element."""

    def __init__(
        self, loops: Loops, dtype: DType, interface: Interface, name: str, count: int
    ) -> None:
        super().__init__(loops, dtype, WIDEST)
        vector = scalar.register_type(dtype, WIDEST)
        self._interface, self._name = interface, name
        self._array = f"!spirv.array<{math.ceil(count / WIDEST)} x {vector}>"

    def read(self, offset: Dim, width: int) -> Scalar:
        if width not in (1, WIDEST):
            return pack([self.read(offset + lane, 1) for lane in range(width)])
        return Scalar(
            load(self._pointer(offset, width), vector_type(self.dtype, width)), self.dtype
        )

    def write(self, offset: Dim, vector: Scalar) -> None:
        for lane, part in enumerate([vector] if vector.lanes == WIDEST else unpack(vector)):
            spirv.StoreOp(self._pointer(offset + lane, part.lanes or 1), part.value)

    def _pointer(self, offset: Dim, width: int) -> ir.Value:
        path = [offset // WIDEST] if width == WIDEST else [offset // WIDEST, offset % WIDEST]
        indices = [self.loops.number(item, I32).value for item in path]
        kind = vector_type(self.dtype, width)
        return self._interface.shared_element(self._name, self._array, indices, kind)
