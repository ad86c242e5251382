"""From `gpu.launch` to PTX: outlining, NVVM, and LLVM's NVPTX back end."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import gpu, llvm
from mlir.passmanager import PassManager

from hexir.targets.cpu.codegen import run_llvm
from hexir.targets.cuda.chips import AMPERE, TURING
from hexir.targets.gpu.launch import Launch

_OUTLINE = "builtin.module(gpu-kernel-outlining)"
_TO_NVVM = """gpu.module(
    canonicalize, cse, arith-expand, convert-scf-to-cf, convert-gpu-to-nvvm{{index-bitwidth={bits}}},
    reconcile-unrealized-casts)"""
# MLIR would make these calls of libdevice, whose square root is approximate.
_INTRINSICS = {
    "math.absf": "llvm.fabs",
    "math.ceil": "llvm.ceil",
    "math.floor": "llvm.floor",
    "math.roundeven": "llvm.roundeven",
    "math.sqrt": "llvm.sqrt",
}
_END_OF_HEADER = ".address_size 64\n"
_SHARED_DECLARATION = ".extern .shared"


@dataclass(frozen=True, order=True)
class Isa:
    """The oldest chip and the oldest PTX version, times ten, that have some instructions."""

    chip: int = TURING
    version: int = 63


@dataclass(frozen=True)
class Ptx:
    isa: Isa
    text: str


def to_llvm_ir(module: ir.Module, launches: Sequence[Launch]) -> str:
    """The kernels of the module's launches, in one LLVM module. The MLIR is used up."""
    module.operation.walk(_use_intrinsic)
    PassManager.parse(_OUTLINE).run(module.operation)
    outlined = [view for view in module.body.operations if isinstance(view, gpu.GPUModuleOp)]
    linked = ir.Module.create()
    names = set()
    for part, launch in zip(outlined, launches, strict=True):
        PassManager.parse(_TO_NVVM.format(bits=launch.index_bits)).run(part.operation)
        if launch.resident_blocks > 1:
            count = ir.IntegerAttr.get(ir.IntegerType.get_signless(32), launch.resident_blocks)
            ir.SymbolTable(part.operation)[launch.kernel].attributes["nvvm.minctasm"] = count
        for view in list(part.regions[0].blocks[0].operations):
            if view.sym_name.value not in names:
                names.add(view.sym_name.value)
                linked.body.append(view)
    return str(llvm.translate_module_to_llvmir(linked.operation))


def to_ptx(llvm_ir: str) -> Ptx:
    isa = _oldest_isa(llvm_ir)
    target = ["-mtriple=nvptx64-nvidia-cuda", f"-mcpu=sm_{isa.chip}", f"-mattr=+ptx{isa.version}"]
    target.append("-nvptx-short-ptr")
    bitcode = run_llvm("opt", [*target, "-O2", "-vectorize-slp=false"], llvm_ir.encode())
    return Ptx(isa, run_llvm("llc", [*target, "-O3"], bitcode).decode())


def link(parts: Sequence[Ptx]) -> Ptx:
    """One file, for the oldest chip that runs every part."""
    isa = max((part.isa for part in parts), default=Isa())
    header = f".version {isa.version / 10}\n.target sm_{isa.chip}\n{_END_OF_HEADER}"
    lines = [x for part in parts for x in part.text.partition(_END_OF_HEADER)[2].splitlines(True)]
    shared = {line for line in lines if line.startswith(_SHARED_DECLARATION)}
    return Ptx(isa, "".join([header, *shared, *(line for line in lines if line not in shared)]))


def _use_intrinsic(operation: ir.Operation) -> ir.WalkResult:
    if name := _INTRINSICS.get(operation.name):
        with ir.InsertionPoint(operation):
            call = llvm.call_intrinsic(
                operation.result.type, name, list(operation.operands), [], []
            )
        operation.result.replace_all_uses_with(call)
        operation.erase()
    return ir.WalkResult.ADVANCE


def _oldest_isa(llvm_ir: str) -> Isa:
    if "@llvm.nvvm.cp.async" in llvm_ir:  # Every schedule for Ampere's tensor cores has one.
        return Isa(AMPERE, 70)
    return Isa(TURING, 65) if "@llvm.nvvm.mma" in llvm_ir else Isa()
