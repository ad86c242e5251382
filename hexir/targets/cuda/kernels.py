"""Schedules a program's CUDA kernels, and compiles them to PTX and CUBINs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from mlir import ir

from hexir.dialect import dims
from hexir.dialect.custom import supplied_code
from hexir.dialect.dims import Shape
from hexir.dialect.graph import Program
from hexir.dialect.kernels import kernel_functions
from hexir.hxb.images import Entry, Image, ImageFormat
from hexir.passes.placement.lower_precision import allows_tf32
from hexir.targets.common.kernel import Kernel
from hexir.targets.cuda import chips as known_chips
from hexir.targets.cuda import codegen, ptxas
from hexir.targets.cuda.nvvm import Nvvm, declare_shared_memory
from hexir.targets.cuda.supplied import supplied_images, supplied_kernels
from hexir.targets.gpu.launch import Launch, build_launch

# Starting LLVM takes about as long as compiling a small kernel.
_KERNELS_PER_BATCH = 4


@dataclass(frozen=True)
class Code:
    """All kernels, for one generation of chips."""

    ptx: codegen.Ptx
    entries: tuple[Entry, ...]
    grids: dict[str, Shape]


def compile_kernels(program: Program, chips: Sequence[str]) -> tuple[list[Image], dict[str, Shape]]:
    """The images, and each kernel's grid in terms of its named sizes."""
    images, grids = _compile_generated(program, chips)
    for name, code in supplied_kernels(program).items():
        images += supplied_images(name, code, chips)
        grids[name] = code.grid
    return images, grids


def _compile_generated(
    program: Program, chips: Sequence[str]
) -> tuple[list[Image], dict[str, Shape]]:
    """Each image has every kernel."""
    if not cuda_kernels(program):
        return [], {}
    assembler = ptxas.find()
    codes = generate(program, chips)
    distinct = list({code.ptx.isa.chip: code for code in codes.values()}.items())
    images = [
        Image(ImageFormat.PTX, f"sm_{n}", x.ptx.text.encode(), x.entries) for n, x in distinct
    ]

    def assemble(chip: str) -> Image:
        assert assembler is not None
        cubin = ptxas.assemble(assembler, codes[chip].ptx.text, chip)
        return Image(ImageFormat.CUBIN, chip, cubin, codes[chip].entries)

    with _workers() as pool:
        cubins = list(pool.map(assemble, chips if assembler else ()))
    first, last = distinct[0][1].grids, distinct[-1][1].grids
    return cubins + images, {
        name: tuple(map(dims.maximum, first[name], last[name])) for name in first
    }


def generate(program: Program, chips: Sequence[str]) -> dict[str, Code]:
    """The code for each chip. Turing gets its own only if it cannot run that of the others."""
    codes: dict[int, Code] = {}
    for generation in sorted(set(map(known_chips.generation, chips)), reverse=True):
        usable = (code for code in codes.values() if code.ptx.isa.chip <= generation)
        codes[generation] = next(usable, None) or _generate(
            program, target_for(program, chips, generation)
        )
    return {chip: codes[known_chips.generation(chip)] for chip in chips}


def cuda_kernels(program: Program) -> list[Kernel]:
    functions = (f for f in kernel_functions(program) if not supplied_code(f))
    return [Kernel(f) for f in functions if f.attributes["device"].value.startswith("cuda")]


def target_for(program: Program, chips: Sequence[str], generation: int) -> Nvvm:
    # A module has one grid for each kernel, which must then serve both generations.
    is_alone = all(known_chips.generation(chip) == generation for chip in chips)
    return Nvvm(
        generation, known_chips.processors(chips), allows_tf32(program), exact_grid=is_alone
    )


def schedule(
    module: ir.Module, kernels: Sequence[Kernel], target: Nvvm, program: Program
) -> list[Launch]:
    """Adds a function with a `gpu.launch` to the module for each kernel."""
    with ir.InsertionPoint(module.body):
        declare_shared_memory()
        return [build_launch(kernel, target, program.bounds) for kernel in kernels]


def _generate(program: Program, target: Nvvm) -> Code:
    """LLVM runs in other processes while the next kernels are built."""
    kernels, launches, parts = cuda_kernels(program), [], []
    with _workers() as pool:
        for first in range(0, len(kernels), _KERNELS_PER_BATCH):
            module = ir.Module.create()
            batch = schedule(module, kernels[first : first + _KERNELS_PER_BATCH], target, program)
            parts.append(pool.submit(codegen.to_ptx, codegen.to_llvm_ir(module, batch)))
            launches += batch
    entries = tuple(launch.entry for launch in launches)
    grids = {launch.kernel: launch.grid for launch in launches}
    return Code(codegen.link([part.result() for part in parts]), entries, grids)


def _workers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(len(os.sched_getaffinity(0)))
