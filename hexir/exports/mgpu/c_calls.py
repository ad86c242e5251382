"""Calls of C functions from a module in the LLVM dialect, and the data that they take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from mlir import ir
from mlir.dialects import llvm

from hexir.dialect.types import I64
from hexir.kernel_lang import scalar

# The mgpu functions are those of MLIR's CudaRuntimeWrappers.
_SIGNATURES = {
    "mgpuModuleLoad": "ptr (ptr, i64)",
    "mgpuModuleUnload": "void (ptr)",
    "mgpuModuleGetFunction": "ptr (ptr, ptr)",
    "mgpuLaunchKernel": "void (ptr, i64, i64, i64, i64, i64, i64, i32, ptr, ptr, ptr, i64)",
    "mgpuStreamCreate": "ptr ()",
    "mgpuStreamSynchronize": "void (ptr)",
    "mgpuStreamDestroy": "void (ptr)",
    "mgpuMemAlloc": "ptr (i64, ptr, i8)",
    "mgpuMemFree": "void (ptr, ptr)",
    "mgpuMemcpy": "void (ptr, ptr, i64, ptr)",
    "aligned_alloc": "ptr (i64, i64)",
    "free": "void (ptr)",
    "memcpy": "ptr (ptr, ptr, i64)",
    "printf": "i32 (ptr, ...)",
    "dprintf": "i32 (i32, ptr, ...)",
    "exit": "void (i32)",
}

Argument: TypeAlias = "ir.Value | int | str | None"


class CCalls:
    """`c("free", pointer)` builds a call, and declares the function the first time."""

    def __init__(self, module: ir.Module) -> None:
        self._module = module
        self._pointer = llvm.PointerType.get()
        self._data: dict[bytes, str] = {}

    def __call__(self, name: str, *arguments: Argument) -> ir.Value:
        """An int is passed as the parameter's type, text as a C string, and None as NULL."""
        signature = self._signature(name)
        result, _, parameters = str(signature.value)[len("!llvm.func<") : -2].partition(" (")
        kinds = parameters.split(", ") + [""] * len(arguments)
        values = list(map(self._value, arguments, kinds))
        returned = {"void": None, "ptr": self._pointer}
        kind = returned[result] if result in returned else ir.Type.parse(result)
        variadic = signature if "..." in parameters else None
        call = llvm.CallOp(kind, values, [], [], callee=name, var_callee_type=variadic)
        return next(iter(call.results), None)

    def data(self, content: bytes) -> ir.Value:
        """The address of constant bytes."""
        if content not in self._data:
            self._data[content] = f"data.{len(self._data)}"
            self._global(self._data[content], len(content), "private", ir.StringAttr.get(content))
        return llvm.mlir_addressof(self._pointer, self._data[content])

    def external(self, name: str, size: int) -> ir.Value:
        """The address of constant bytes that are to be linked in."""
        if name not in ir.SymbolTable(self._module.operation):
            self._global(name, size, "external", None)
        return llvm.mlir_addressof(self._pointer, name)

    def words(self, values: Sequence[ir.Value]) -> list[ir.Value]:
        """Stores values of up to 8 bytes side by side on the stack, and gives their addresses."""
        word = scalar.register_type(I64)
        with ir.InsertionPoint.at_block_begin(self._function_entry()):
            array = llvm.alloca(self._pointer, scalar.constant(len(values), I64).value, word)
        slots = [
            llvm.getelementptr(self._pointer, array, [], [n], word, None)
            for n in range(len(values))
        ]
        for value, slot in zip(values, slots, strict=True):
            llvm.store(value, slot)
        return slots

    def _signature(self, name: str) -> ir.TypeAttr:
        symbols = ir.SymbolTable(self._module.operation)
        if name in symbols:
            return symbols[name].attributes["function_type"]
        declared = ir.TypeAttr.get(ir.Type.parse(f"!llvm.func<{_SIGNATURES[name]}>"))
        llvm.LLVMFuncOp(name, declared, ip=ir.InsertionPoint(self._module.body))
        return declared

    def _function_entry(self) -> ir.Block:
        owner = ir.InsertionPoint.current.block.owner.operation
        while owner.parent != self._module.operation:
            owner = owner.parent
        return owner.regions[0].blocks[0]

    def _global(self, name: str, size: int, linkage: str, value: ir.Attribute | None) -> None:
        llvm.GlobalOp(
            ir.Type.parse(f"!llvm.array<{size} x i8>"),
            name,
            ir.Attribute.parse(f"#llvm.linkage<{linkage}>"),
            constant=True,
            value=value,
            alignment=16,
            ip=ir.InsertionPoint(self._module.body),
        )

    def _value(self, argument: Argument, kind: str) -> ir.Value:
        if argument is None:
            return llvm.mlir_zero(self._pointer)
        if isinstance(argument, str):
            return self.data(argument.encode() + b"\0")
        if isinstance(argument, int):
            return llvm.mlir_constant(ir.IntegerAttr.get(ir.Type.parse(kind), argument))
        return argument
