"""From `gpu.launch` to PTX: outlining, NVVM, and LLVM's NVPTX back end."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from mlir import ir
from mlir.dialects import gpu, llvm
from mlir.passmanager import PassManager

from hexir.hardware import AMPERE, TURING
from hexir.targets.gpu.launch import GpuLaunch
from hexir.targets.gpu.legalise import legalise
from hexir.targets.llvm import run_llvm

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
_HEADER = re.compile(r"^\s*(//|\.version|\.target|\.address_size).*\n", re.MULTILINE)
_SHARED_DECLARATION = ".extern .shared"


@dataclass(frozen=True)
class Isa:
    """The oldest chip and the oldest PTX version, times ten, that have some instructions."""

    chip: int = TURING
    version: int = 63


@dataclass(frozen=True)
class Ptx:
    text: str

    @property
    def isa(self) -> Isa:
        chip = re.search(r"^\s*\.target\s+sm_(\d+)", self.text, re.MULTILINE)
        version = re.search(r"^\s*\.version\s+(\d+)\.(\d)", self.text, re.MULTILINE)
        return Isa(int(chip[1]), int(version[1] + version[2])) if chip and version else Isa()


def to_llvm_ir(module: ir.Module, launches: Sequence[GpuLaunch]) -> str:
    """The kernels of the module's launches, in one LLVM module. The MLIR is used up."""
    legalise(module.operation, dict.fromkeys(_INTRINSICS, _intrinsic))
    PassManager.parse(_OUTLINE).run(module.operation)
    outlined = [view for view in module.body.operations if isinstance(view, gpu.GPUModuleOp)]
    linked = ir.Module.create()
    names = set()
    for part, launch in zip(outlined, launches, strict=True):
        PassManager.parse(_TO_NVVM.format(bits=launch.index_bits)).run(part.operation)
        # Even if it is 1. Otherwise ptxas aims at many blocks, and spills or serialises loads for that.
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
    return Ptx(run_llvm("llc", [*target, "-O3"], bitcode).decode())


def link(parts: Sequence[Ptx]) -> Ptx:
    """One file, for the oldest chip that runs every part."""
    needs = [Isa(), *(part.isa for part in parts)]
    chip, version = max(isa.chip for isa in needs), max(isa.version for isa in needs)
    header = f".version {version / 10}\n.target sm_{chip}\n.address_size 64\n"
    lines = [line for part in parts for line in _HEADER.sub("", part.text).splitlines(True)]
    shared = dict.fromkeys(line for line in lines if line.startswith(_SHARED_DECLARATION))
    return Ptx("".join([header, *shared, *(line for line in lines if line not in shared)]))


def _intrinsic(operation: ir.Operation) -> ir.Value:
    name, operands = _INTRINSICS[operation.name], list(operation.operands)
    return llvm.call_intrinsic(operation.result.type, name, operands, [], [])


def _oldest_isa(llvm_ir: str) -> Isa:
    if "@llvm.nvvm.cp.async" in llvm_ir:  # Every schedule for Ampere's tensor cores has one.
        return Isa(AMPERE, 70)
    return Isa(TURING, 65) if "@llvm.nvvm.mma" in llvm_ir else Isa()
