"""The instruction sets that code is generated for, and what the schedules know of each."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from hexir.errors import HexirError

KIB = 1024


@dataclass(frozen=True)
class Machine:
    """The cache is that of a typical core of its kind: a module must run well on any."""

    name: str
    architecture: str
    llvm_cpu: str
    vector_bytes: int
    registers: int
    l2_bytes: int
    pair_products: tuple[str, ...] = ()
    """Intrinsics that multiply vectors and add neighbouring products: of u8 by i8, and of i16."""
    cpu_flags: str = ""
    """What Linux lists for a processor that has this instruction set."""
    can_round: bool = True
    """Whether it has instructions that round a float to a whole one."""

    @property
    def triple(self) -> str:
        return f"{self.architecture}-unknown-linux-gnu"


MACHINES = {
    machine.name: machine
    for machine in (
        Machine("x86-64", "x86_64", "x86-64", 16, 16, 256 * KIB, can_round=False),
        Machine("x86-64-v2", "x86_64", "x86-64-v2", 16, 16, 256 * KIB,
                ("llvm.x86.ssse3.pmadd.ub.sw.128", "llvm.x86.sse2.pmadd.wd"),
                "cx16 popcnt sse4_1 sse4_2 ssse3"),
        Machine("x86-64-v3", "x86_64", "x86-64-v3", 32, 16, 512 * KIB,
                ("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"),
                "avx2 bmi1 bmi2 f16c fma movbe"),
        Machine("x86-64-v4", "x86_64", "x86-64-v4", 64, 32, 1024 * KIB,
                ("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"),
                "avx512f avx512bw avx512cd avx512dq avx512vl"),
        Machine("aarch64", "aarch64", "generic", 16, 32, 1024 * KIB),
    )
}  # fmt: skip


def resolve(names: Sequence[str]) -> list[Machine]:
    """Besides a machine's name, `native` is this processor and `portable` all of its kind."""
    chosen: list[Machine] = []
    for name in names:
        if name == "portable":
            # Few machines have only plain x86-64, which would slow every compilation.
            chosen += [m for m in _relatives() if m.name != "x86-64" or m == _native()]
        elif name == "native":
            chosen.append(_native())
        elif name in MACHINES:
            chosen.append(MACHINES[name])
        else:
            raise HexirError(f"unknown CPU '{name}'; use native, portable, {', '.join(MACHINES)}")
    return list(dict.fromkeys(chosen))


def _native() -> Machine:
    return [m for m in _relatives() if set(m.cpu_flags.split()) <= _flags()][-1]


def _relatives() -> list[Machine]:
    found = [m for m in MACHINES.values() if m.architecture == platform.machine()]
    if not found:
        raise HexirError(f"Hexir has no code generator for this machine ({platform.machine()})")
    return found


@cache
def _flags() -> set[str]:
    return set(Path("/proc/cpuinfo").read_text().split())
