"""Finds a program's kernels for one kind of GPU: those to generate, and those a user supplied."""

from __future__ import annotations

from mlir.dialects import func

from hexir.dialect.graph import Program
from hexir.dialect.kernels import SuppliedCode, supplied_code
from hexir.hxb import Entry
from hexir.kernel_lang.function import Kernel


def generated_kernels(program: Program, kind: str) -> list[Kernel]:
    return [Kernel(f) for f in _functions(program, kind) if not (f.is_external or supplied_code(f))]


def supplied_kernels(program: Program, kind: str) -> dict[str, SuppliedCode]:
    return {f.name.value: code for f in _functions(program, kind) if (code := supplied_code(f))}


def supplied_entry(kernel: str, code: SuppliedCode) -> Entry:
    x, y, z = code.block
    return Entry(kernel, code.symbol, code.shared_bytes, (x, y, z))


def _functions(program: Program, kind: str) -> list[func.FuncOp]:
    functions = (view for view in program.module.body.operations if isinstance(view, func.FuncOp))
    placed = (f for f in functions if "device" in f.attributes)
    return [f for f in placed if f.attributes["device"].value.startswith(kind)]
