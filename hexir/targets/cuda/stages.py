"""The text that `-emit` shows of a lowered program, on its way to CUDA."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import gpu, llvm
from mlir.passmanager import PassManager

from hexir.dialect.graph import Program
from hexir.dialect.kernels import kernel_functions
from hexir.dialect.storage import texture_widths
from hexir.errors import HexirError
from hexir.targets import cpu
from hexir.targets.common.kernel import Kernel
from hexir.targets.cpu import codegen, machines
from hexir.targets.cuda import chips as known_chips
from hexir.targets.cuda import kernels
from hexir.targets.cuda.codegen import Ptx, link
from hexir.targets.cuda.host_program import HostProgram
from hexir.targets.cuda.supplied import supplied_kernels

_TIDY = "builtin.module(canonicalize, cse)"
_HOST_TO_LLVM = """builtin.module(
    canonicalize, arith-expand, convert-scf-to-cf, convert-func-to-llvm, convert-arith-to-llvm,
    convert-cf-to-llvm, reconcile-unrealized-casts, cse)"""


def gpu_ir(program: Program, chips: Sequence[str]) -> str:
    """The program, in which each CUDA kernel has given way to a function that launches it."""
    program = program.copy()
    on_cuda, launches = kernels.cuda_kernels(program), ir.Module.create()
    if on_cuda:
        target = kernels.target_for(program, chips, known_chips.generation(chips[0]))
        kernels.schedule(launches, on_cuda, target, program)
        PassManager.parse(_TIDY).run(launches.operation)
    for view in list(launches.body.operations):
        view.move_before(program.function)
    for kernel in on_cuda:
        found = kernel.function.attributes
        notes = {found[i].name: found[i].attr for i in range(len(found))}
        ir.Operation.create(
            "func.func", attributes=notes, regions=1, ip=ir.InsertionPoint(kernel.function)
        )
        kernel.function.erase()
    return str(program.module)


def ptx(program: Program, chips: Sequence[str]) -> str:
    """For the oldest of the chips, so that ptxas takes it for any of them."""
    supplied = dict.fromkeys(Ptx(code.code) for code in supplied_kernels(program).values())
    return link([_code(program, chips).ptx, *supplied]).text


def llvm_dialect_ir(program: Program, chips: Sequence[str]) -> str:
    module, code = _host_module(program, chips)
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


def llvm_ir(program: Program, chips: Sequence[str]) -> str:
    """Without the gpu.binary, whose translation would load the kernels a second time."""
    module, _ = _host_module(program, chips)
    return str(llvm.translate_module_to_llvmir(module.operation))


def _code(program: Program, chips: Sequence[str]) -> kernels.Code:
    oldest = min(chips, key=known_chips.number)
    return kernels.generate(program, chips)[oldest]


def _host_module(program: Program, chips: Sequence[str]) -> tuple[ir.Module, kernels.Code]:
    if any(texture_widths(kernel.function) for kernel in kernels.cuda_kernels(program)):
        raise HexirError("MLIR's mgpu calls know no textures: use -emit=ptx, or leave out -storage")
    code = _code(program, chips)
    on_cpu = [Kernel(f) for f in kernel_functions(program) if f.name.value not in code.grids]
    module, entries = cpu.schedule(on_cpu, machines.resolve(["portable"])[0])
    codegen.to_llvm_ir(module, [entry.symbol for entry in entries])
    HostProgram(module, program, code, entries).build()
    PassManager.parse(_HOST_TO_LLVM).run(module.operation)
    return module, code
