"""From scheduled kernels to a self-contained object file."""

from __future__ import annotations

import struct

from mlir import ir
from mlir.dialects import llvm
from mlir.passmanager import PassManager

from hexir.errors import HexirError
from hexir.hardware import Cpu
from hexir.targets.cpu import rounding
from hexir.targets.llvm import run_llvm

_SYMTAB = 2

# One round of canonicalize takes under half the time of all, and leaves about as much code.
_TO_LLVM = """builtin.module(
    cse, canonicalize{max-iterations=1 region-simplify=disabled}, arith-expand,
    convert-vector-to-llvm, convert-scf-to-cf,
    finalize-memref-to-llvm, convert-math-to-llvm,
    convert-func-to-llvm{use-bare-ptr-memref-call-conv}, convert-arith-to-llvm, convert-cf-to-llvm,
    convert-ub-to-llvm, reconcile-unrealized-casts)"""

# The schedules have already vectorised and unrolled, so LLVM need only tidy up and hoist.
_OPTIMISE = (
    "always-inline,globaldce,function(early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(loop-rotate,licm),gvn,loop(loop-deletion,loop-unroll-full),"
    "loop-mssa(licm),instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm),adce)"
)
_GENERATE = (
    "-O2",
    "-filetype=obj",
    "-relocation-model=pic",
    "-align-loops=32",
    "-post-RA-scheduler",  # Spreads the microkernel's loads among its multiply-adds.
    "-x86-machine-combiner=false",  # It would regroup integer sums, and spill them.
)


def body_name(kernel: str) -> str:
    return f"{kernel}.body"


def to_llvm_ir(module: ir.Module, kernels: list[str]) -> str:
    """Lowers a module of `Frame` functions, and gives each kernel the runtime's entry point."""
    module.operation.verify()
    passes = PassManager.parse(_TO_LLVM)
    passes.enable_verifier(False)  # After each of MLIR's own passes, it would add a third.
    passes.run(module.operation)
    table = ir.SymbolTable(module.operation)
    with ir.InsertionPoint(module.body):
        for name in kernels:
            _entry_point(name, table[body_name(name)])
    return str(llvm.translate_module_to_llvmir(module.operation))


def to_object(llvm_ir: str, cpu: Cpu) -> bytes:
    target = [f"-mtriple={cpu.architecture}-unknown-linux-gnu", f"-mcpu={cpu.llvm_cpu}"]
    target += [f"-mattr=+{extension}" for extension in cpu.name.split("+")[1:]]
    if not cpu.can_round:
        llvm_ir += rounding.LLVM_IR
    bitcode = run_llvm("opt", [*target, f"-passes={_OPTIMISE}"], llvm_ir.encode())
    code = run_llvm("llc", [*target, *_GENERATE], bitcode)
    if needed := _undefined_symbols(code):
        raise HexirError(f"internal error: code for {cpu.name} calls {', '.join(needed)}")
    return code


def _entry_point(name: str, body: ir.OpView) -> None:
    """int64 name(int64 *args, int64 begin, int64 end, int64 threads, void *scratch)"""
    word, pointer = ir.IntegerType.get_signless(64), llvm.PointerType.get()
    signature = ir.Type.parse("!llvm.func<i64 (!llvm.ptr, i64, i64, i64, !llvm.ptr)>")
    entry = llvm.LLVMFuncOp(name, ir.TypeAttr.get(signature))
    for function in (entry, body):
        function.attributes["no_unwind"] = ir.UnitAttr.get()
        function.attributes["passthrough"] = ir.Attribute.parse(
            '["no-builtins", ["prefer-vector-width", "512"], ["probe-stack", "inline-asm"]]'
        )
    body.attributes["always_inline"] = ir.UnitAttr.get()
    body.attributes["linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")

    kinds = [argument.type for argument in body.regions[0].blocks[0].arguments]
    shares_scratch = kinds[-1] == pointer
    del kinds[-3 - shares_scratch :]
    scratch_position = kinds.count(pointer) - 1
    del kinds[scratch_position]
    block = entry.regions[0].blocks.append(pointer, word, word, word, pointer)
    table, *task_range, scratch = block.arguments
    with ir.InsertionPoint(block):
        slots = (llvm.getelementptr(pointer, table, [], [n], word, None) for n in range(len(kinds)))
        arguments = [llvm.load(kind, slot) for kind, slot in zip(kinds, slots, strict=True)]
        arguments.insert(scratch_position, scratch)
        arguments += task_range
        if shares_scratch:
            spare = llvm.getelementptr(pointer, table, [], [len(kinds)], word, None)
            _note_when_counting(scratch, spare, *task_range[:2])
    with ir.InsertionPoint(entry.regions[0].blocks[-1]):
        arguments += [llvm.load(pointer, spare)] if shares_scratch else []
        llvm.return_(arg=llvm.call(word, arguments, [], [], callee=body.sym_name.value))


def _note_when_counting(scratch: ir.Value, spare: ir.Value, begin: ir.Value, end: ir.Value) -> None:
    """The counting call leaves its scratch's address after the arguments, for the tasks to share."""
    note = ir.InsertionPoint.current.block.create_after()
    rest = note.create_after()
    llvm.cond_br(llvm.icmp(llvm.ICmpPredicate.eq, begin, end), [], [], note, rest)
    with ir.InsertionPoint(note):
        llvm.store(scratch, spare)
        llvm.br([], rest)


def _undefined_symbols(elf: bytes) -> list[str]:
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    (count,) = struct.unpack_from("<H", elf, 0x3C)
    sections = [struct.unpack_from("<4xI16xQQI", elf, table + 64 * n) for n in range(count)]
    _, offset, size, link = next(section for section in sections if section[0] == _SYMTAB)
    names = elf[sections[link][1] :]
    symbols = struct.iter_unpack("<I2xH16x", elf[offset : offset + size])
    return [
        names[at : names.index(0, at)].decode() for at, section in symbols if at and not section
    ]
