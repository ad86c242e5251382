"""Schedules a program's CUDA kernels, and compiles them and a user's own to PTX and CUBINs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mlir import ir

from hexir.dialect import dims
from hexir.dialect.dims import Shape
from hexir.dialect.graph import Program
from hexir.dialect.kernels import SuppliedCode
from hexir.errors import HexirError
from hexir.hardware import CUDA_CHIPS
from hexir.hxb.module import Entry, Image, ImageFormat
from hexir.kernel_lang.function import Kernel
from hexir.options import Options
from hexir.targets import llvm
from hexir.targets.backend import Compiled
from hexir.targets.cuda import codegen, ptxas
from hexir.targets.cuda.nvvm import Nvvm, declare_shared_memory
from hexir.targets.gpu.kernels import generated_kernels, supplied_entry, supplied_kernels
from hexir.targets.gpu.launch import GpuLaunch, build_launch


@dataclass(frozen=True)
class Code:
    """All kernels, for one generation of chips."""

    ptx: codegen.Ptx
    entries: tuple[Entry, ...]
    grids: dict[str, Shape]


def schedule(program: Program, options: Options) -> list[ir.Module]:
    kernels = generated_kernels(program, "cuda")
    generation = CUDA_CHIPS[options.gpu_chips[0]].generation
    return [_schedule(kernels, generation, program, options)[0]] if kernels else []


def ptx(program: Program, options: Options) -> str:
    """For the oldest of the chips, so that ptxas takes it for any of them."""
    supplied = (codegen.Ptx(code.code) for code in supplied_kernels(program, "cuda").values())
    return codegen.link([oldest_code(program, options).ptx, *dict.fromkeys(supplied)]).text


def oldest_code(program: Program, options: Options) -> Code:
    return generate(program, options)[min(options.gpu_chips, key=_chip_number)]


def compile(program: Program, options: Options) -> Compiled:
    images, grids = _compile_generated(program, options)
    for name, code in supplied_kernels(program, "cuda").items():
        images += _supplied_images(name, code, options.gpu_chips)
        grids[name] = code.grid
    return Compiled(images, grids)


def _compile_generated(program: Program, options: Options) -> tuple[list[Image], dict[str, Shape]]:
    """Each image has every kernel."""
    if not generated_kernels(program, "cuda"):
        return [], {}
    assembler = ptxas.find()
    codes = generate(program, options)
    distinct = list({code.ptx.isa.chip: code for code in codes.values()}.items())
    images = [
        Image(ImageFormat.PTX, f"sm_{n}", x.ptx.text.encode(), x.entries) for n, x in distinct
    ]

    def assemble(chip: str) -> Image:
        assert assembler is not None
        cubin = ptxas.assemble(assembler, codes[chip].ptx.text, chip)
        return Image(ImageFormat.CUBIN, chip, cubin, codes[chip].entries)

    with llvm.workers() as pool:
        cubins = list(pool.map(assemble, options.gpu_chips if assembler else ()))
    first, last = distinct[0][1].grids, distinct[-1][1].grids
    return cubins + images, {
        name: tuple(map(dims.maximum, first[name], last[name])) for name in first
    }


def generate(program: Program, options: Options) -> dict[str, Code]:
    """The code for each chip. Turing gets its own only if it cannot run that of the others."""
    codes: dict[int, Code] = {}
    generations = {chip: CUDA_CHIPS[chip].generation for chip in options.gpu_chips}
    for generation in sorted(set(generations.values()), reverse=True):
        usable = (code for code in codes.values() if code.ptx.isa.chip <= generation)
        codes[generation] = next(usable, None) or _generate(generation, program, options)
    return {chip: codes[generation] for chip, generation in generations.items()}


def _target(generation: int, options: Options) -> Nvvm:
    """Tuned for the first chip, within the limits of them all."""
    chips = [CUDA_CHIPS[name] for name in options.gpu_chips]
    chip = replace(
        chips[0],
        generation=generation,
        max_threads=min(chip.max_threads for chip in chips),
        max_shared_bytes=min(chip.max_shared_bytes for chip in chips),
    )
    # A module has one grid for each kernel, which must then serve both generations.
    is_alone = all(chip.generation == generation for chip in chips)
    return Nvvm(chip, options.precision == "tf32", exact_grid=is_alone)


def _schedule(
    kernels: Sequence[Kernel], generation: int, program: Program, options: Options
) -> tuple[ir.Module, list[GpuLaunch]]:
    """A module that has a function with a `gpu.launch` for each kernel."""
    module, target = ir.Module.create(), _target(generation, options)
    with ir.InsertionPoint(module.body):
        declare_shared_memory()
        return module, [build_launch(x, target, target.mma_for, program, options) for x in kernels]


def _generate(generation: int, program: Program, options: Options) -> Code:
    """LLVM runs in other processes while the next kernels are built."""
    launches, parts = [], []
    with llvm.workers() as pool:
        for kernels in llvm.batches(generated_kernels(program, "cuda")):
            module, batch = _schedule(kernels, generation, program, options)
            parts.append(pool.submit(codegen.to_ptx, codegen.to_llvm_ir(module, batch)))
            launches += batch
    entries = tuple(launch.entry for launch in launches)
    grids = {launch.kernel: launch.grid for launch in launches}
    return Code(codegen.link([part.result() for part in parts]), entries, grids)


def _chip_number(chip: str) -> int:
    return int(chip.removeprefix("sm_"))


def _supplied_images(kernel: str, code: SuppliedCode, chips: Sequence[str]) -> list[Image]:
    target = re.search(r"\.target\s+(sm_\d+)", code.code)
    if target is None:
        raise HexirError(f"the PTX of '{code.symbol}' has no .target")
    entries = (supplied_entry(kernel, code),)
    images = [Image(ImageFormat.PTX, target[1], code.code.encode(), entries)]
    assembler = ptxas.find()
    for chip in chips:
        if assembler and _chip_number(chip) >= _chip_number(target[1]):
            try:
                cubin = ptxas.assemble(assembler, code.code, chip)
            except HexirError as error:
                # PTX from a newer toolkit than this ptxas is left for the driver to compile.
                if "Unsupported .version" in str(error):
                    break
                raise HexirError(f"the kernel '{code.symbol}': {error}") from None
            images.insert(0, Image(ImageFormat.CUBIN, chip, cubin, entries))
    return images
