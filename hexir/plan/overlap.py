"""Orders the steps so that the CPU and the GPUs work at the same time, and adds the waits."""

import heapq
import itertools
from collections.abc import Sequence

from hexir.hxb import Label, Opcode
from hexir.plan.steps import Buffer, Line, Step

_MOVABLE = (Opcode.DISPATCH, Opcode.COPY, Opcode.UPLOAD_INPUT, Opcode.PRINT)
_JUMPS = (Opcode.JUMP, Opcode.JUMP_IF_ZERO)


def reorder(lines: Sequence[Line]) -> list[Line]:
    ordered: list[Line] = []
    for movable, group in itertools.groupby(lines, _is_movable):
        run = list(group)
        ordered += _schedule([step for step in run if isinstance(step, Step)]) if movable else run
    return ordered


def add_waits(lines: Sequence[Line]) -> list[Line]:
    """Waits for a download only when its data is needed, or where paths part or join."""
    in_flight: dict[Buffer, str] = {}
    downloads: dict[str, list[Buffer]] = {}
    waited: list[Line] = []
    for line in lines:
        if isinstance(line, Label) or (isinstance(line, Step) and line.opcode in _JUMPS):
            needed = list(in_flight)
        elif isinstance(line, Step) and line.opcode is Opcode.RETURN:
            needed = [buffer for buffer in in_flight if buffer.scope]  # Results may arrive later.
        else:
            needed = list(line.reads) if isinstance(line, Step) else []
        for gpu in dict.fromkeys([in_flight[buffer] for buffer in needed if buffer in in_flight]):
            arrived = tuple(downloads.pop(gpu))
            for buffer in arrived:
                del in_flight[buffer]
            waited.append(Step(Opcode.WAIT, (gpu,), reads=arrived))
        if isinstance(line, Step) and line.is_download:
            assert line.writes and line.gpu
            in_flight[line.writes] = line.gpu
            downloads.setdefault(line.gpu, []).append(line.writes)
        waited.append(line)
    return waited


def _is_movable(line: Line) -> bool:
    return isinstance(line, Step) and line.opcode in _MOVABLE


def _prerequisites(steps: Sequence[Step]) -> list[set[int]]:
    """Beside the flow of data, each GPU's steps keep their order, and so do the prints."""
    writers: dict[Buffer | None, int] = {}
    last_in_queue: dict[str | Opcode, int] = {}
    found = []
    for index, step in enumerate(steps):
        before = {writers[buffer] for buffer in step.reads if buffer in writers}
        if queue := Opcode.PRINT if step.opcode is Opcode.PRINT else step.gpu:
            before |= {last_in_queue[queue]} if queue in last_in_queue else set()
            last_in_queue[queue] = index
        writers[step.writes] = index
        found.append(before)
    return found


def _schedule(steps: Sequence[Step]) -> list[Step]:
    """Before each wait: what a GPU can start, what a GPU needs from the CPU, then the rest."""
    before = _prerequisites(steps)
    after: list[list[int]] = [[] for _ in steps]
    waits = [0] * len(steps)
    for index, step in enumerate(steps):
        for earlier in before[index]:
            after[earlier].append(index)
            must_wait = steps[earlier].is_download and steps[earlier].writes in step.reads
            waits[index] = max(waits[index], waits[earlier] + must_wait)
    urgency = [0 if step.gpu else 2 for step in steps]
    for index in reversed(range(len(steps))):
        if any(urgency[later] < 2 and waits[later] == waits[index] for later in after[index]):
            urgency[index] = min(urgency[index], 1)

    ready = sorted((waits[i], urgency[i], i) for i in range(len(steps)) if not before[i])
    ordered = []
    while ready:
        *_, index = heapq.heappop(ready)
        ordered.append(steps[index])
        for later in after[index]:
            before[later].remove(index)
            if not before[later]:
                heapq.heappush(ready, (waits[later], urgency[later], later))
    return ordered
