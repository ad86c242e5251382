"""Has kernels and downloads write straight into the buffers that the caller gets."""

from collections import Counter
from collections.abc import Sequence

from hexir.dialect.dims import Shape
from hexir.dialect.graph import HOST
from hexir.hxb import Opcode
from hexir.plan.steps import Buffer, Line, Step, copy


def add_results(lines: Sequence[Line], outputs: Sequence[tuple[Buffer, Shape]]) -> list[Line]:
    """An input, a constant, a value from a body and a second use of a buffer are copied."""
    uses = Counter(b for line in lines if isinstance(line, Step) for b in line.reads)
    uses.update(buffer for buffer, _ in outputs)
    unplaced = dict(enumerate(outputs))
    first_index = {buffer: index for index, (buffer, _) in reversed(unplaced.items())}
    placed: list[Line] = []
    for line in lines:
        if isinstance(line, Step) and line.writes in first_index:
            index = first_index[line.writes]
            buffer, shape = unplaced[index]
            if buffer.scope and buffer.scope.knows(shape):
                # If the host has no use for it, the caller may keep it on the GPU.
                home = line.gpu if line.gpu and uses[buffer] == 1 else HOST
                placed.append(Step(Opcode.RESULT, (buffer, index, home, shape)))
                buffer.scope = None
                del unplaced[index]
        placed.append(line)

    for index, (source, shape) in unplaced.items():
        buffer = Buffer(HOST, source.nbytes)
        placed += [Step(Opcode.RESULT, (buffer, index, HOST, shape)), copy(buffer, source)]
    return [*placed, Step(Opcode.RETURN)]
