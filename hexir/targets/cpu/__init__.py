"""The CPU target: each kernel scheduled, vectorised and compiled for each instruction set."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from mlir import ir
from rich.console import Console
from rich.progress import Progress

from hexir.dialect.graph import Program
from hexir.dialect.kernels import kernel_functions
from hexir.hxb.images import Entry, Image, ImageFormat
from hexir.passes.linalg.emitter import Role
from hexir.targets.common.kernel import Kernel
from hexir.targets.cpu import codegen, machines, pointwise
from hexir.targets.cpu.attention import attention
from hexir.targets.cpu.contraction import contraction
from hexir.targets.cpu.frame import Frame
from hexir.targets.cpu.machines import Machine

# Starting LLVM takes about as long as compiling a small kernel.
KERNELS_PER_OBJECT = 4

_SCHEDULES: dict[Role | None, Callable[[Frame], None]] = {
    None: pointwise.elementwise,
    Role.WINDOW: pointwise.elementwise,
    Role.ROWS: pointwise.rows,
    Role.REDUCTION: pointwise.reduction,
    Role.SEQUENTIAL: pointwise.sequential,
    Role.COLUMNS: pointwise.sequential,
    Role.CONTRACTION: contraction,
}


def compile_kernels(program: Program, cpus: Sequence[str]) -> list[Image]:
    """Every kernel, wherever it is placed. LLVM runs in other processes while the next is built."""
    kernels = list(map(Kernel, kernel_functions(program)))
    batches = [
        kernels[n : n + KERNELS_PER_OBJECT] for n in range(0, len(kernels), KERNELS_PER_OBJECT)
    ]
    jobs = [(batch, machine) for machine in machines.resolve(cpus) for batch in batches]
    console = Console(stderr=True)
    quiet = not console.is_terminal or len(batches) < 2
    with (
        Progress(console=console, transient=True, disable=quiet) as progress,
        ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool,
    ):
        bar = progress.add_task("Compiling kernels", total=len(jobs))
        images: list[Future[Image]] = []
        for batch, machine in jobs:
            module, entries = schedule(batch, machine)
            llvm_ir = codegen.to_llvm_ir(module, [entry.symbol for entry in entries])
            images.append(pool.submit(_image, llvm_ir, machine, entries))
            images[-1].add_done_callback(lambda _: progress.advance(bar))
        return [image.result() for image in images]


def schedule(kernels: Sequence[Kernel], machine: Machine) -> tuple[ir.Module, tuple[Entry, ...]]:
    """The kernels as loops over vectors, a `Frame` function each."""
    module, entries = ir.Module.create(), []
    for kernel in kernels:
        with ir.InsertionPoint(module.body):
            frame = Frame(kernel, machine, codegen.body_name(kernel.name))
        frame.build(attention if kernel.attention else _SCHEDULES[kernel.role])
        entries.append(Entry(kernel.name, kernel.name, frame.scratch_bytes))
    return module, tuple(entries)


def _image(llvm_ir: str, machine: Machine, entries: tuple[Entry, ...]) -> Image:
    return Image(ImageFormat.ELF, machine.name, codegen.to_object(llvm_ir, machine), entries)
