"""How much memory a program takes on each device."""

from __future__ import annotations

from dataclasses import dataclass

from hexir.dialect.graph import HOST, Program
from hexir.plan.arenas import Arena, padded
from hexir.plan.layout import Layout, lay_out
from hexir.plan.steps import Scope
from hexir.plan.textures import Sheet


@dataclass(frozen=True)
class BufferUse:
    names: tuple[str, ...]
    """The source nodes that compute it."""
    nbytes: int | None
    first_step: int
    last_step: int


@dataclass(frozen=True)
class DeviceMemory:
    """For one run at a time, with every size at its upper bound; None where there is no bound.

    Inputs and results are the caller's, and copies are staged in host memory, so neither counts.
    """

    weight_bytes: int
    arena_bytes: int | None
    least_bytes: int
    """What even the smallest inputs need, weights included."""
    buffers: tuple[BufferUse, ...]
    texture_bytes: int = 0
    """Of all textures, if none shared its memory."""
    sheet_bytes: int = 0
    """The part of the arena that they share."""

    @property
    def peak_bytes(self) -> int | None:
        return None if self.arena_bytes is None else self.weight_bytes + self.arena_bytes


def memory_use(program: Program) -> dict[str, DeviceMemory]:
    """For the CPU and each GPU in use. The program is fused; its kernels need not be lowered."""
    return measure(lay_out(program, lambda _: (1, 1, 1)))


def measure(layout: Layout) -> dict[str, DeviceMemory]:
    devices = {store.device for store in layout.stores} | {d for _, d in layout.weights}
    return {device: _measure(layout, device) for device in [HOST, *sorted(devices - {HOST})]}


def _measure(layout: Layout, device: str) -> DeviceMemory:
    bounds = layout.bounds
    weights = [buffer for buffer in layout.weights.values() if buffer.device == device]
    weight_bytes = sum(bounds.least(padded(buffer.nbytes, device)) for buffer in weights)
    stores = [store for store in layout.stores if store.device == device]
    peaks = [layout.peak_bytes(store) for store in stores]
    outermost = next(line for line in layout.lines if isinstance(line, Scope))
    certain = [store for store in stores if isinstance(store, Arena) and store.scope is outermost]
    sheets = [store for store in stores if isinstance(store, Sheet)]
    return DeviceMemory(
        weight_bytes,
        None if None in peaks else sum(peak or 0 for peak in peaks),
        weight_bytes + sum(arena.nbytes(bounds.least) for arena in certain),
        tuple(
            BufferUse(buffer.names, bounds.most(buffer.nbytes), *lifetime)
            for buffer, lifetime in layout.lifetimes.items()
            if buffer.device == device
        ),
        sum(bounds.typical(buffer.nbytes) for sheet in sheets for buffer in sheet.tenants),
        sum(sheet.nbytes(bounds.typical) for sheet in sheets),
    )
