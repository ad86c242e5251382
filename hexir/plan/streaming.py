"""Uploads weights into a ring on their GPU, on a second queue, while earlier kernels run.

Kernels that stream are taken in stages. While one stage runs, the next one's weights arrive at the
other end of the ring:

    RELEASE  ACQUIRE  kernels of stage n  STREAM for stage n + 1

RELEASE keeps that upload from overwriting what stage n - 1 still reads, and ACQUIRE makes stage n
wait for its own. The kernels are queued first, since an upload may hold up the host.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from hexir.dialect import dims
from hexir.dialect.storage import MOST_KEPT_BYTES
from hexir.hxb import Label, Opcode
from hexir.plan.allocation import padded
from hexir.plan.flatten import Constant, FlatProgram
from hexir.plan.steps import JUMPS, Buffer, Ring, Statement, Step

# A stage of this size takes far longer to upload than to start, so a larger one gains nothing.
_AMPLE_BYTES = 8 << 20


def resident_weights(flat: FlatProgram) -> list[tuple[Constant, str]]:
    """Those that are tiny, or that some step reads without streaming them."""
    steps = [x for x in flat.statements if isinstance(x, Step) and x.opcode not in JUMPS]
    only_streamed = {buffer for step in steps if step.streams for buffer in step.reads}
    only_streamed -= {buffer for step in steps if not step.streams for buffer in step.reads}
    return [
        key
        for key, buffer in flat.weights.items()
        if buffer not in only_streamed or dims.at_most(buffer.nbytes, MOST_KEPT_BYTES)
    ]


def add_streaming(flat: FlatProgram, keys: Collection[tuple[Constant, str]]) -> FlatProgram:
    """Streams these of its weights. Its steps must be in their final order."""
    statements = flat.statements
    streamed = {key: buffer for key, buffer in flat.weights.items() if key in keys}
    for device in dict.fromkeys(device for _, device in streamed):
        constants = {buffer: key[0] for key, buffer in streamed.items() if key[1] == device}
        ring = Ring(device=device)
        statements = [
            x for run in _straight_runs(statements) for x in _stream(run, constants, ring)
        ]
    resident = {key: buffer for key, buffer in flat.weights.items() if key not in keys}
    return replace(flat, statements=statements, weights=resident, streamed=streamed)


def _straight_runs(statements: Sequence[Statement]) -> Iterator[list[Statement]]:
    """No upload crosses a jump or a label, so every path finds the second queue idle."""

    def is_control(x: Statement) -> bool:
        return isinstance(x, Label) or (isinstance(x, Step) and x.opcode in JUMPS)

    return (list(run) for _, run in itertools.groupby(statements, is_control))


@dataclass
class _Stage:
    readers: list[int] = field(default_factory=list)
    """The positions of its kernels that stream."""
    weights: dict[Buffer, int] = field(default_factory=dict)
    """With the bytes that each takes in the ring."""

    @property
    def nbytes(self) -> int:
        return sum(self.weights.values())


def _stream(
    run: list[Statement], constants: Mapping[Buffer, Constant], ring: Ring
) -> list[Statement]:
    kernels = [
        _Stage([position], weights)
        for position, step in enumerate(run)
        if isinstance(step, Step) and step.streams
        if (weights := {x: _room(x) for x in step.reads if x in constants})
    ]
    if not kernels:
        return run
    sizes = [0, *(kernel.nbytes for kernel in kernels)]
    capacity = max(map(sum, itertools.pairwise(sizes)))
    ring.sizes.append(capacity)

    before: defaultdict[int, list[Statement]] = defaultdict(list)
    before[0].append(Step(Opcode.RESERVE, (ring, capacity)))
    start = 0  # Of the previous stage.
    acquire, release = (Step(x, (ring.device,)) for x in (Opcode.ACQUIRE, Opcode.RELEASE))
    for number, stage in enumerate(_joined(kernels, capacity)):
        first = stage.readers[0]
        # The first RELEASE frees both ends, of earlier runs and iterations too.
        before[start] += [release] if number != 1 else []
        upload = next((n for n in range(start, first) if _occupies_host(run[n])), first)
        offset = capacity - stage.nbytes if number % 2 else 0
        slots = {weight: Buffer(ring.device, weight.nbytes) for weight in stage.weights}
        for weight, slot in slots.items():
            before[upload].append(Step(Opcode.STREAM, (slot, constants[weight], ring, offset)))
            offset += stage.weights[weight]
        before[first].append(acquire)
        for position in stage.readers:
            run[position] = _reading(run[position], slots)
        start = first
    return [x for position, step in enumerate(run) for x in (*before[position], step)]


def _room(weight: Buffer) -> int:
    size = padded(weight.nbytes, weight.device)
    assert isinstance(size, int)
    return size


def _joined(kernels: Sequence[_Stage], capacity: int) -> list[_Stage]:
    """Each stage ends a batch of launches, so small ones are joined where the ring has room."""
    stages = [_Stage(), kernels[0]]
    for kernel, following in itertools.pairwise([*kernels[1:], _Stage()]):
        previous, last = stages[-2:]
        both = _Stage(last.readers + kernel.readers, last.weights | kernel.weights)
        fits = both.nbytes + max(previous.nbytes, following.nbytes) <= capacity
        if fits and both.nbytes <= max(min(capacity // 2, _AMPLE_BYTES), last.nbytes):
            stages[-1] = both
        else:
            stages.append(kernel)
    return stages[1:]


def _occupies_host(statement: Statement) -> bool:
    return isinstance(statement, Step) and (
        statement.opcode is Opcode.WAIT
        or (statement.opcode is Opcode.DISPATCH and not statement.gpu)
    )


def _reading(dispatch: Statement, slots: Mapping[Buffer, Buffer]) -> Step:
    assert isinstance(dispatch, Step) and dispatch.writes
    reads = tuple(slots.get(buffer, buffer) for buffer in dispatch.reads)
    *head, _, sizes = dispatch.operands
    return replace(dispatch, operands=(*head, (*reads, dispatch.writes), sizes), reads=reads)
