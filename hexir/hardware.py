"""What each target can do, as data. Passes and schedules take every fact of hardware from here.

A new instruction set is an entry in `CPUS`, and a new NVIDIA chip one in `CUDA_CHIPS`.
"""

from __future__ import annotations

import platform
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from hexir.errors import HexirError

KIB = 1024
CACHE_LINE = 64
PAGE = 4 * KIB
PANEL = 16
"""The columns in a panel of packed weights, on every target: one cache line of f32."""
GPU_GEMV_ROWS = 4
"""Up to this many rows, a GPU computes a product as matrix-vector products, and not in tiles."""
MOST_SPLIT_PARTS = 32
"""Between how many blocks a GPU kernel may split a sum."""
WORKSPACE_BYTES = 4097 * KIB
"""The most memory in which they join the parts, with its counters."""
WORKSPACE_COUNTERS = 256
"""A GPU kernel's workspace starts with this many i32 zeros, which the kernel leaves as zeros."""


@dataclass(frozen=True)
class DeviceKind:
    """What holds for every device of a kind. Passes know no more, since their result serves all."""

    name: str
    parallel_parts: int
    """Into how many parts work must be cut to keep a large device busy."""
    attention_head_bytes: int
    """The widest head for which attention is one kernel, with 16-bit floats counted as f32."""
    product_tile: int | None = None
    """On a GPU, the side of the square that one block usually computes of a product."""
    has_tensor_cores: bool = False
    gains_by_winograd: bool = False


DEVICE_KINDS = {
    kind.name: kind
    for kind in (
        DeviceKind("cpu", parallel_parts=16, attention_head_bytes=2048, gains_by_winograd=True),
        DeviceKind("cuda", 128, attention_head_bytes=1024, product_tile=64, has_tensor_cores=True),
        DeviceKind("vulkan", 128, attention_head_bytes=512, product_tile=64),
    )
}


def kind_of(device: str | None) -> DeviceKind:
    """Of a device such as `cuda:1`. What is not placed runs on the CPU."""
    return DEVICE_KINDS[(device or "cpu").partition(":")[0]]


@dataclass(frozen=True)
class Cpu:
    """An instruction set. The cache is that of a typical core: a module must run well on any."""

    name: str
    architecture: str
    llvm_cpu: str
    vector_bytes: int
    registers: int
    l2_bytes: int
    pair_products: tuple[str, ...] = ()
    """Intrinsics that multiply vectors and add neighbouring products: of u8 by i8, and of i16."""
    flags: str = ""
    """What Linux lists for a processor that has this instruction set."""
    can_round: bool = True
    """Whether it has instructions that round a float to a whole one."""
    converts_f16: bool = False
    """Whether it has instructions that convert between f16 and f32."""
    is_common: bool = True
    """If not, `portable` spends no time on it, unless this machine has nothing better."""
    quad_products: str = ""
    """An intrinsic that adds four products of bytes to an i32. On x86, the first are unsigned."""

    @property
    def base(self) -> Cpu:
        """The instruction set without its extension, which serves the kernels that gain nothing."""
        return CPUS[self.name.partition("+")[0]]


# Within an architecture, from the oldest to the newest.
CPUS = {
    cpu.name: cpu
    for cpu in (
        Cpu("x86-64", "x86_64", "x86-64", 16, 16, 256 * KIB, can_round=False, is_common=False),
        Cpu("x86-64-v2", "x86_64", "x86-64-v2", 16, 16, 256 * KIB,
            ("llvm.x86.ssse3.pmadd.ub.sw.128", "llvm.x86.sse2.pmadd.wd"),
            "cx16 popcnt sse4_1 sse4_2 ssse3"),
        Cpu("x86-64-v3", "x86_64", "x86-64-v3", 32, 16, 512 * KIB,
            ("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"),
            "avx2 bmi1 bmi2 f16c fma movbe", converts_f16=True),
        Cpu("x86-64-v4", "x86_64", "x86-64-v4", 64, 32, 1024 * KIB,
            ("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"),
            "avx512f avx512bw avx512cd avx512dq avx512vl", converts_f16=True),
        Cpu("aarch64", "aarch64", "generic", 16, 32, 1024 * KIB, converts_f16=True),
    )
}  # fmt: skip
for _name, _flag, _intrinsic in (
    ("x86-64-v3+avxvnni", "avx_vnni", "llvm.x86.avx512.vpdpbusd.256"),
    ("x86-64-v4+avx512vnni", "avx512_vnni", "llvm.x86.avx512.vpdpbusd.512"),
    ("aarch64+dotprod", "asimddp", "llvm.aarch64.neon.sdot.v4i32.v16i8"),
):
    _base = CPUS[_name.partition("+")[0]]
    CPUS[_name] = replace(
        _base, name=_name, flags=f"{_base.flags} {_flag}", quad_products=_intrinsic
    )


def resolve_cpus(names: Sequence[str]) -> list[Cpu]:
    """Besides an entry's name, `native` is this processor and `portable` all of its architecture."""

    def resolve(name: str) -> list[Cpu]:
        if name in CPUS:
            return [CPUS[name]]
        family = [cpu for cpu in CPUS.values() if cpu.architecture == platform.machine()]
        if not family:
            raise HexirError(f"Hexir has no code generator for this machine ({platform.machine()})")
        usable = [cpu for cpu in family if set(cpu.flags.split()) <= _flags()]
        native = max(reversed(usable), key=lambda cpu: cpu.vector_bytes)
        return [cpu for cpu in family if cpu == native or (name == "portable" and cpu.is_common)]

    return list(dict.fromkeys(cpu for name in names for cpu in resolve(name)))


@cache
def _flags() -> set[str]:
    return set(Path("/proc/cpuinfo").read_text().split())


TURING, AMPERE = 75, 80


@dataclass(frozen=True)
class Gpu:
    """The defaults are those of every NVIDIA chip."""

    name: str
    processors: int
    """How many blocks it takes to occupy the whole chip."""
    generation: int = AMPERE
    """The oldest chip that has all the instructions which Hexir would use on this one."""
    subgroup: int = 32
    """How many neighbouring threads can exchange registers; 1 if none can."""
    max_threads: int = 1024
    max_shared_bytes: int = 64 * KIB
    busy_threads: int = 1024
    """How many threads a processor needs to hide the latency of memory."""
    latency: int = 700
    """Of a load from memory, in cycles."""
    bytes_per_cycle: int = 20
    """A processor's share of the memory's speed."""

    @property
    def tensor_cores(self) -> tuple[str, ...]:
        """The types that they multiply."""
        if self.generation >= AMPERE:
            return "i8", "f16", "bf16", "tf32"
        return ("i8", "f16") if self.generation == TURING else ()


CUDA_CHIPS = {
    chip.name: chip
    for chip in (
        Gpu("sm_75", processors=40, generation=TURING),  # T4
        Gpu("sm_80", processors=108),  # A100
        Gpu("sm_86", processors=84),  # A6000
        Gpu("sm_87", processors=16),  # Orin
        Gpu("sm_89", processors=58),  # L4
        Gpu("sm_90", processors=132),  # H100
        Gpu("sm_100", processors=148),  # B200
        Gpu("sm_120", processors=170),  # RTX 5090
    )
}


def chip_for(capability: int) -> str:
    """The newest of `CUDA_CHIPS` that a GPU can run, given 86 for sm_86; or else the oldest."""
    usable = [name for name in CUDA_CHIPS if int(name.removeprefix("sm_")) <= capability]
    return usable[-1] if usable else next(iter(CUDA_CHIPS))


# One shader serves every device, so this is the least of them: it may have no subgroups.
VULKAN = Gpu("vulkan", 16, generation=0, subgroup=1, max_threads=256, max_shared_bytes=16 * KIB)
