"""Orders the steps so that the CPU and the GPUs overlap, and adds the results and the waits."""

import heapq
import itertools
from collections import Counter
from collections.abc import Sequence

from hexir.dialect.dims import Shape
from hexir.dialect.graph import HOST
from hexir.hxb import Label, Opcode
from hexir.plan.steps import JUMPS, Buffer, Statement, Step, copy

_MOVABLE = (Opcode.DISPATCH, Opcode.COPY, Opcode.UPLOAD_INPUT, Opcode.PRINT)


def reorder(statements: Sequence[Statement]) -> list[Statement]:
    ordered: list[Statement] = []
    for movable, group in itertools.groupby(statements, _is_movable):
        run = list(group)
        ordered += _schedule([step for step in run if isinstance(step, Step)]) if movable else run
    return ordered


def add_waits(statements: Sequence[Statement]) -> list[Statement]:
    """Waits for a download only when its data is needed, or at a jump or a label."""
    in_flight: dict[Buffer, str] = {}
    downloads: dict[str, list[Buffer]] = {}
    waited: list[Statement] = []
    for statement in statements:
        if isinstance(statement, Label) or (
            isinstance(statement, Step) and statement.opcode in JUMPS
        ):
            needed = list(in_flight)
        elif isinstance(statement, Step) and statement.opcode is Opcode.RETURN:
            needed = [buffer for buffer in in_flight if buffer.scope]  # Results may arrive later.
        else:
            needed = list(statement.reads) if isinstance(statement, Step) else []
        for gpu in dict.fromkeys([in_flight[buffer] for buffer in needed if buffer in in_flight]):
            arrived = tuple(downloads.pop(gpu))
            for buffer in arrived:
                del in_flight[buffer]
            waited.append(Step(Opcode.WAIT, (gpu,), reads=arrived))
        if isinstance(statement, Step) and statement.is_download:
            assert statement.writes and statement.gpu
            in_flight[statement.writes] = statement.gpu
            downloads.setdefault(statement.gpu, []).append(statement.writes)
        waited.append(statement)
    return waited


def _is_movable(statement: Statement) -> bool:
    return isinstance(statement, Step) and statement.opcode in _MOVABLE


def _prerequisites(steps: Sequence[Step]) -> list[set[int]]:
    """Beside the flow of data, each GPU's steps keep their order, and so do the prints.

    A step that writes in place also waits for those that read what was there.
    """
    writers: dict[Buffer | None, int] = {}
    readers: dict[Buffer | None, list[int]] = {}
    last_in_queue: dict[str | Opcode, int] = {}
    found = []
    for index, step in enumerate(steps):
        before = {writers[buffer] for buffer in step.reads if buffer in writers}
        before.update(readers.pop(step.writes, ()))
        for buffer in step.reads:
            readers.setdefault(buffer, []).append(index)
        if queue := Opcode.PRINT if step.opcode is Opcode.PRINT else step.gpu:
            before |= {last_in_queue[queue]} if queue in last_in_queue else set()
            last_in_queue[queue] = index
        writers[step.writes] = index
        found.append(before)
    return found


def _schedule(steps: Sequence[Step]) -> list[Step]:
    """List scheduling, first by how many waits for a download must come before a step.

    Between two waits, GPU steps go first, then the CPU steps that feed them, then the rest.
    """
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


def add_results(
    statements: Sequence[Statement], outputs: Sequence[tuple[Buffer, Shape]]
) -> list[Statement]:
    """Has kernels and downloads write straight into the buffers that the caller gets.

    A result is copied if it is an input, a constant, a value from a body or another result.
    """
    uses = Counter(
        b for statement in statements if isinstance(statement, Step) for b in statement.reads
    )
    uses.update(buffer for buffer, _ in outputs)
    unplaced = dict(enumerate(outputs))
    first_index = {buffer: index for index, (buffer, _) in reversed(unplaced.items())}
    placed: list[Statement] = []
    for statement in statements:
        if isinstance(statement, Step) and statement.writes in first_index:
            index = first_index.pop(statement.writes)  # Later steps may write it in place.
            buffer, shape = unplaced[index]
            if buffer.scope and buffer.scope.knows(shape):
                # If the host has no use for it, the caller may keep it on the GPU.
                home = statement.gpu if statement.gpu and uses[buffer] == 1 else HOST
                placed.append(Step(Opcode.RESULT, (buffer, index, home, shape)))
                buffer.scope = None
                del unplaced[index]
        placed.append(statement)

    for index, (source, shape) in unplaced.items():
        buffer = Buffer(HOST, source.nbytes)
        placed += [Step(Opcode.RESULT, (buffer, index, HOST, shape)), copy(buffer, source)]
    return [*placed, Step(Opcode.RETURN)]
