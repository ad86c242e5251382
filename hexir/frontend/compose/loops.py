"""Branches and loops over `Tensor`s."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from hexir.dialect import dims, ops
from hexir.dialect.builder import Builder
from hexir.dialect.dims import Dim
from hexir.dialect.types import BOOL, DType, TensorType
from hexir.frontend.compose.indexing import put_rows
from hexir.frontend.compose.tensor import Tensor, concat, constant, from_sizes

Tensors = Sequence[Tensor]


def branch(
    condition: Tensor, then: Callable[[], Tensors], otherwise: Callable[[], Tensors]
) -> list[Tensor]:
    """Only the arm that is taken is built if the condition is a constant."""
    if (known := condition.known) is not None:
        return list(then() if known else otherwise())
    results = condition.g.branch(
        condition.value, lambda: [x.value for x in then()], lambda: [x.value for x in otherwise()]
    )
    return [Tensor(condition.g, value) for value in results]


def repeat(initial: Tensors, body: Callable[..., Tensors]) -> list[Tensor]:
    """Replaces the values by `body(*values)` while the first, a boolean scalar, is true."""
    g = initial[0].g
    results = g.loop(
        [x.value for x in initial],
        lambda values: [x.value for x in body(*(Tensor(g, value) for value in values))],
    )
    return [Tensor(g, value) for value in results]


def fold(count: Tensor, state: Tensors, step: Callable[..., Tensors]) -> list[Tensor]:
    """Replaces the state by `step(index, *state)` for each index below `count`."""

    def body(_: Tensor, index: Tensor, *values: Tensor) -> Tensors:
        return index + 1 < count, index + 1, *step(index, *values)

    return repeat([count > 0, count.like(0), *state], body)[2:]


def scan(
    g: Builder,
    state: Tensors,
    step: Callable[..., tuple[Tensors, Tensors]],
    count: Dim | None = None,
) -> tuple[list[Tensor], list[Tensor]]:
    """The last state, and what the steps gave, stacked along a new first axis.

    `step(index, *state)` gives the next state and the tensors to stack. It runs `count` times;
    without a count, while the first value of the state, a boolean scalar, is true.
    """
    stacks = _plan_stacks(g, state, step, count)

    def proceeds(index: Tensor, values: Tensors) -> Tensor:
        return values[0] if count is None else index < count

    def body(_: Tensor, index: Tensor, *carried: Tensor) -> Tensors:
        following, given = step(index, *carried[: len(state)])
        held = iter(carried[len(state) :])
        grown = [x for s, y in zip(stacks, given, strict=True) for x in s.add(held, index, y)]
        return proceeds(index + 1, following), index + 1, *following, *grown

    start = constant(g, 0)
    empty = [x for stack in stacks for x in stack.initial(g)]
    _, steps, *results = repeat([proceeds(start, state), start, *state, *empty], body)
    length = steps.as_size() if count is None and stacks else count
    held = iter(results[len(state) :])
    return results[: len(state)], [stack.finish(held, length or 0) for stack in stacks]


@dataclass(frozen=True)
class _Stack:
    """How a loop carries what it stacks. A size is None if it is not known before the loop.

    If all are known, each step fills a row. Otherwise the elements are appended to a vector, and
    the shape of the latest travels beside it.
    """

    dtype: DType
    shape: tuple[Dim | None, ...]

    def initial(self, g: Builder) -> Tensors:
        zero = constant(g, 0, self.dtype)
        if None in self.shape:
            return zero.broadcast((0,)), constant(g, [0] * len(self.shape))
        return [zero.broadcast([size for size in self.shape if size is not None])]

    def add(self, held: Iterator[Tensor], index: Tensor, x: Tensor) -> Tensors:
        if None in self.shape:
            elements, _ = next(held), next(held)
            return concat([elements, x.flatten()], 0), from_sizes(x.g, (1, *x.shape))
        return [put_rows(next(held), index, x)]

    def finish(self, held: Iterator[Tensor], length: Dim) -> Tensor:
        if None not in self.shape:
            return next(held)
        elements, latest = next(held), next(held)
        sizes = enumerate((length, *self.shape[1:]))
        return elements.reshape([latest.at(0, i).as_size() if n is None else n for i, n in sizes])


def _plan_stacks(
    g: Builder, state: Tensors, step: Callable[..., tuple[Tensors, Tensors]], count: Dim | None
) -> list[_Stack]:
    """Learns the types of what `step` gives from a trial loop, which is then erased."""
    given: list[TensorType] = []

    def body(flag: Tensor, index: Tensor, *values: Tensor) -> Tensors:
        following, results = step(index, *values)
        given[:] = [x.type for x in results]
        return flag, index, *following

    trial = repeat([constant(g, False, BOOL), constant(g, 0), *state], body)[0].value.producer
    assert trial is not None
    inner: set[str] = set()
    for op in (node.op for node in (trial, *trial.bodies[0].walk())):
        if isinstance(op, ops.Control | ops.Bind):
            inner.update(op.defines if isinstance(op, ops.Control) else [op.symbol])
    trial.mlir.erase()

    def known_outside(size: Dim) -> Dim | None:
        return None if inner & {symbol.name for symbol in dims.symbols(size)} else size

    return [_Stack(kind.dtype, (count, *map(known_outside, kind.shape))) for kind in given]
