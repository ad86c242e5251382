"""Measures the memory that a plan needs on each device."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from hexir.dialect.graph import HOST
from hexir.dialect.op import Op
from hexir.hxb import Opcode
from hexir.plan.allocation import AllocatedProgram, BufferArena, TextureArena, padded
from hexir.plan.steps import Buffer, Scope, Step
from hexir.plan.variants import AllocatedEntry


@dataclass(frozen=True)
class BufferUse:
    names: tuple[str, ...]
    """The source nodes that compute it."""
    nbytes: int | None
    first_step: int
    last_step: int


@dataclass(frozen=True)
class DeviceMemory:
    """For one run of each entry, with every size at its upper bound; None where there is no bound.

    Inputs and results are the caller's, and copies are staged in host memory, so neither counts.
    """

    weight_bytes: int
    """Those that are resident. The CPU's include all that a GPU streams."""
    state_bytes: int
    """Of one session, at full capacity."""
    arena_bytes: int | None
    least_arena_bytes: int
    buffers: tuple[BufferUse, ...]
    texture_bytes: int
    """Of all textures, if none shared its memory."""
    texture_arena_bytes: int
    """The part of `arena_bytes` that the textures share."""
    ring_bytes: int = 0
    """What streamed weights pass through. It is no part of `arena_bytes`."""
    streamed_bytes: int = 0
    """The weights that any run streams, each counted once."""

    @property
    def least_bytes(self) -> int:
        """What even the smallest inputs need."""
        return self.weight_bytes + self.state_bytes + self.ring_bytes + self.least_arena_bytes

    @property
    def peak_bytes(self) -> int | None:
        lasting = self.weight_bytes + self.state_bytes + self.ring_bytes
        return None if self.arena_bytes is None else lasting + self.arena_bytes


def measure(
    entries: Sequence[AllocatedEntry], keys: Sequence[Mapping[Op, Hashable]]
) -> dict[str, DeviceMemory]:
    """Entries share their states, and the weights whose keys are equal. Each has its own arenas."""
    weights: dict[Hashable, tuple[str, int]] = {}
    streamed: dict[Hashable, tuple[str, int]] = {}
    states: dict[Hashable, tuple[str, int]] = {}
    for entry, own in zip(entries, keys, strict=True):
        for (constant, device), buffer in entry.weights.items():
            weights[own.get(constant, constant), device] = _lasting(entry.largest, buffer)
        for (constant, device), buffer in entry.streamed.items():
            key = own.get(constant, constant)
            streamed[key, device] = _lasting(entry.largest, buffer)
            weights[key, HOST] = _lasting(entry.largest, Buffer(HOST, buffer.nbytes))
        for step in entry.largest.statements:
            if isinstance(step, Step) and step.opcode in (Opcode.STATE, Opcode.NEXT_STATE):
                state, name, _ = step.operands
                assert isinstance(state, Buffer)
                states[step.opcode, name] = _lasting(entry.largest, state)
    devices = {arena.device for entry in entries for arena in entry.arenas}
    devices |= {device for device, _ in (*weights.values(), *states.values())}
    return {
        device: _with_arenas(
            entries, device, *(_total(x, device) for x in (weights, states, streamed))
        )
        for device in [HOST, *sorted(devices - {HOST})]
    }


def _lasting(entry: AllocatedProgram, buffer: Buffer) -> tuple[str, int]:
    return buffer.device, entry.ranges.least(padded(buffer.nbytes, buffer.device))


def _total(buffers: Mapping[Hashable, tuple[str, int]], device: str) -> int:
    return sum(size for home, size in buffers.values() if home == device)


def _least_bytes(variant: AllocatedProgram, device: str) -> int:
    outermost = next(x for x in variant.statements if isinstance(x, Scope))
    return sum(
        arena.nbytes(variant.ranges.least)
        for arena in variant.arenas
        if isinstance(arena, BufferArena) and arena.scope is outermost and arena.device == device
    )


def _with_arenas(
    entries: Sequence[AllocatedEntry],
    device: str,
    weight_bytes: int,
    state_bytes: int,
    streamed_bytes: int,
) -> DeviceMemory:
    peaks: list[int | None] = []
    buffers: list[BufferUse] = []
    least = texture_bytes = texture_arena_bytes = 0
    for entry in entries:
        peaks += [arena.peak_bytes for arena in entry.arenas if arena.device == device]
        least += _least_bytes(entry.variants[0], device)
        ranges = entry.largest.ranges
        for arena in entry.largest.arenas:
            if isinstance(arena, TextureArena) and arena.device == device:
                texture_bytes += sum(ranges.typical(buffer.nbytes) for buffer in arena.textures)
                texture_arena_bytes += arena.nbytes(ranges.typical)
        buffers += [
            BufferUse(buffer.names, ranges.most(buffer.nbytes), *lifetime)
            for buffer, lifetime in entry.largest.lifetimes.items()
            if buffer.device == device
        ]
    ring_bytes = sum(entry.ring_bytes(device) for entry in entries)
    peak = None if None in peaks else sum(size or 0 for size in peaks) - ring_bytes
    return DeviceMemory(
        weight_bytes,
        state_bytes,
        peak,
        least,
        tuple(buffers),
        texture_bytes,
        texture_arena_bytes,
        ring_bytes,
        streamed_bytes,
    )
