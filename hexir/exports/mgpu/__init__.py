"""`-emit=mlir-llvm` and `-emit=llvm`: a lowered program as one self-contained LLVM module.

It launches the CUDA kernels through MLIR's `mgpu*` wrappers, in place of Hexir's runtime.
"""

from __future__ import annotations

from mlir import ir
from mlir.dialects import gpu, llvm
from mlir.passmanager import PassManager

from hexir.dialect.graph import Program
from hexir.dialect.kernels import kernel_functions
from hexir.dialect.storage import texture_widths
from hexir.errors import HexirError
from hexir.exports.mgpu.host_program import HostProgram
from hexir.hardware import resolve_cpus
from hexir.kernel_lang.function import Kernel
from hexir.options import Options
from hexir.targets import cpu
from hexir.targets.cpu import codegen
from hexir.targets.cuda import kernels
from hexir.targets.gpu.kernels import generated_kernels

_HOST_TO_LLVM = """builtin.module(
    canonicalize, arith-expand, convert-scf-to-cf, convert-func-to-llvm, convert-arith-to-llvm,
    convert-cf-to-llvm, reconcile-unrealized-casts, cse)"""


def export_llvm_dialect(program: Program, options: Options) -> str:
    module, code = _host_module(program, options)
    if code.entries:
        isa = code.ptx.isa
        target = f'#nvvm.target<chip = "sm_{isa.chip}", features = "+ptx{isa.version}">'
        assembly = gpu.CompilationTarget.Assembly
        image = gpu.ObjectAttr.get(ir.Attribute.parse(target), assembly, code.ptx.text.encode())
        handler = ir.Attribute.parse("#gpu.select_object")
        with ir.InsertionPoint.at_block_begin(module.body):
            gpu.BinaryOp("kernels", ir.ArrayAttr.get([image]), offloadingHandler=handler)
        module.operation.attributes["gpu.container_module"] = ir.UnitAttr.get()
    return str(module)


def export_llvm_ir(program: Program, options: Options) -> str:
    """Without the gpu.binary, whose translation would load the kernels a second time."""
    module, _ = _host_module(program, options)
    return str(llvm.translate_module_to_llvmir(module.operation))


def _host_module(program: Program, options: Options) -> tuple[ir.Module, kernels.Code]:
    if any(texture_widths(kernel.function) for kernel in generated_kernels(program, "cuda")):
        raise HexirError("MLIR's mgpu calls know no textures: use -emit=ptx, or leave out -storage")
    if program.states:
        raise HexirError(
            "the host program has no session to keep state or a seed in; -emit=hxb compiles it"
        )
    code = kernels.oldest_code(program, options)
    on_cpu = [Kernel(f) for f in kernel_functions(program) if f.name.value not in code.grids]
    module, entries = cpu.schedule_kernels(on_cpu, resolve_cpus(["portable"])[0], options)
    codegen.to_llvm_ir(module, [entry.symbol for entry in entries])
    HostProgram(module, program, code, entries).build()
    PassManager.parse(_HOST_TO_LLVM).run(module.operation)
    return module, code
