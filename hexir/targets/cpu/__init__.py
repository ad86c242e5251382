"""The CPU target: each kernel scheduled, vectorised and compiled for each instruction set."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace

from mlir import ir

from hexir.dialect.graph import Program
from hexir.dialect.kernels import TWIN_OF, kernel_functions
from hexir.dialect.types import I8, U8
from hexir.hardware import Cpu, resolve_cpus
from hexir.hxb.module import Entry, Image, ImageFormat
from hexir.kernel_lang.contract import INT8_PRODUCTS, Role
from hexir.kernel_lang.function import Kernel
from hexir.options import Options
from hexir.progress import progress
from hexir.targets import llvm
from hexir.targets.backend import Compiled
from hexir.targets.cpu import attention, codegen, gemm_configs, pointwise, transpose
from hexir.targets.cpu.frame import Config, Frame

_CANDIDATES: dict[Role | None, Callable[[Frame], Sequence[Config]]] = {
    None: transpose.candidates,
    Role.WINDOW: pointwise.elementwise_candidates,
    Role.ROWS: pointwise.rows_candidates,
    Role.REDUCTION: pointwise.reduction_candidates,
    Role.SEQUENTIAL: pointwise.sequential_candidates,
    Role.COLUMNS: pointwise.sequential_candidates,
    Role.CONTRACTION: gemm_configs.candidates,
}


def schedule(program: Program, options: Options) -> list[ir.Module]:
    kernels = list(map(Kernel, kernel_functions(program)))
    return [schedule_kernels(kernels, resolve_cpus(options.cpus)[0], options)[0]]


def compile(program: Program, options: Options) -> Compiled:
    """Every kernel of every variant, wherever it is placed, so that the CPU can stand in."""
    kernels, twins = [], defaultdict(list)
    for function in (x for variant in program.variants for x in kernel_functions(variant)):
        if TWIN_OF in function.attributes:
            twins[function.attributes[TWIN_OF].value].append(function.name.value)
        else:
            kernels.append(Kernel(function))
    wanted: dict[Cpu, dict[Kernel, None]] = {}
    for cpu in resolve_cpus(options.cpus):
        for kernel in kernels:
            wanted.setdefault(cpu if _multiplies_bytes(kernel) else cpu.base, {})[kernel] = None
    jobs = [(batch, cpu) for cpu, some in wanted.items() for batch in llvm.batches(list(some))]
    with (
        progress("Compiling kernels", len(jobs), is_long=len(jobs) > len(wanted)) as advance,
        llvm.workers() as pool,
    ):
        images: list[Future[Image]] = []
        for batch, cpu in jobs:
            module, entries = schedule_kernels(batch, cpu, options)
            llvm_ir = codegen.to_llvm_ir(module, [entry.symbol for entry in entries])
            entries += tuple(replace(x, kernel=twin) for x in entries for twin in twins[x.kernel])
            images.append(pool.submit(_image, llvm_ir, cpu, entries))
            images[-1].add_done_callback(lambda _: advance())
        return Compiled([image.result() for image in images])


def schedule_kernels(
    kernels: Sequence[Kernel], cpu: Cpu, options: Options
) -> tuple[ir.Module, tuple[Entry, ...]]:
    """The kernels as loops over vectors, a `Frame` function each."""
    module, entries = ir.Module.create(), []
    for kernel in kernels:
        with ir.InsertionPoint(module.body):
            frame = Frame(kernel, cpu, codegen.body_name(kernel.name))
        candidates = attention.candidates if kernel.attention else _CANDIDATES[kernel.role]
        frame.build(candidates, options.choose_config)
        entries.append(Entry(kernel.name, kernel.name, frame.scratch_bytes))
    return module, tuple(entries)


def _multiplies_bytes(kernel: Kernel) -> bool:
    found = (op.operation.attributes for op in kernel.structured.values())
    rounds = any(INT8_PRODUCTS in each and each[INT8_PRODUCTS].value for each in found)
    product = kernel.structured[kernel.root] if kernel.role == Role.CONTRACTION else None
    return product is not None and (rounds or [x.dtype for x in product.inputs] == [U8, I8])


def _image(llvm_ir: str, cpu: Cpu, entries: tuple[Entry, ...]) -> Image:
    return Image(ImageFormat.ELF, cpu.name, codegen.to_object(llvm_ir, cpu), entries)
