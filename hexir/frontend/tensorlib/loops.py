"""Branches and loops over `Tensor`s."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from hexir.dialect import dims, ops
from hexir.dialect.abstract_builder import AnyBuilder
from hexir.dialect.builder import ir_builder
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Node, Value
from hexir.dialect.op import require
from hexir.dialect.types import BOOL, DType, TensorType
from hexir.errors import HexirError
from hexir.frontend.tensorlib.sequences import ItemShape, PackedList, TensorList, common_shape
from hexir.frontend.tensorlib.tensor import Tensor, concat, constant, from_sizes

Tensors = Sequence[Tensor]
# What can enter and leave a body.
Carried = Tensor | TensorList


class RanksDifferError(HexirError):
    """Nothing of the branch has been built."""

    def __init__(self, first: Tensor, second: Tensor) -> None:
        super().__init__(f"its branches give the ranks {first.rank} and {second.rank}")
        self.is_first_lower = first.rank < second.rank


def branch(
    condition: Tensor,
    then: Callable[[], Sequence[Carried]],
    otherwise: Callable[[], Sequence[Carried]],
) -> list[Carried]:
    """Only the arm that is taken is built if the condition is a constant."""
    if (known := condition.known) is not None:
        return list(then() if known else otherwise())
    g = ir_builder(condition.g)
    arms: list[Sequence[Tensor | PackedList]] = []
    clashes: list[RanksDifferError] = []

    def first() -> list[Value]:
        arms.append(_packed(then()))
        return [x.value for x in _flat(arms[0])]

    def second() -> list[Value]:
        arms.append(_packed(otherwise()))
        _require_alike(*arms)
        pairs = list(zip(*map(_flat, arms), strict=True))
        clashes.extend(RanksDifferError(a, b) for a, b in pairs if a.rank != b.rank)
        # Stand-ins let the branch be finished, so that it can be erased whole.
        stand_ins = (constant(g, 0, a.dtype).reshape([1] * a.rank) for a, _ in pairs)
        return [x.value for x in (stand_ins if clashes else _flat(arms[1]))]

    results = [Tensor(g, value) for value in g.branch(condition.value, first, second)]
    if clashes:
        _producer(results[0]).mlir.erase()
        raise clashes[0]
    shapes = [common_shape(pair) for pair in zip(*map(_item_shapes, arms), strict=True)]
    if any(shapes):
        inner = _sizes_named_in(_producer(results[0]))
        shapes = [shape and _outside(shape, inner) for shape in shapes]
    return _unflat(results, arms[0], shapes)


def repeat(initial: Tensors, body: Callable[..., Tensors]) -> list[Tensor]:
    """Replaces the values by `body(*values)` while the first, a boolean scalar, is true."""
    g = ir_builder(initial[0].g)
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
    g: AnyBuilder,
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

    def initial(self, g: AnyBuilder) -> Tensors:
        zero = constant(g, 0, self.dtype)
        if None in self.shape:
            return zero.broadcast((0,)), constant(g, [0] * len(self.shape))
        return [zero.broadcast([size for size in self.shape if size is not None])]

    def add(self, held: Iterator[Tensor], index: Tensor, x: Tensor) -> Tensors:
        if None in self.shape:
            elements, _ = next(held), next(held)
            return concat([elements, x.flatten()], 0), from_sizes(x.g, (1, *x.shape))
        return [next(held).apply(ops.Update(0, index.as_size()), x.unsqueeze(0))]

    def finish(self, held: Iterator[Tensor], length: Dim) -> Tensor:
        if None not in self.shape:
            return next(held)
        elements, latest = next(held), next(held)
        sizes = enumerate((length, *self.shape[1:]))
        return elements.reshape([latest.at(0, i).as_size() if n is None else n for i, n in sizes])


def _plan_stacks(
    g: AnyBuilder, state: Tensors, step: Callable[..., tuple[Tensors, Tensors]], count: Dim | None
) -> list[_Stack]:
    """Learns the types of what `step` gives from a trial loop, which is then erased."""
    given: list[TensorType] = []

    def body(flag: Tensor, index: Tensor, *values: Tensor) -> Tensors:
        following, results = step(index, *values)
        given[:] = [x.type for x in results]
        return flag, index, *following

    inner = _trial([constant(g, 0), *state], body)
    return [_Stack(kind.dtype, (count, *_outside(kind.shape, inner))) for kind in given]


def _trial(state: Tensors, body: Callable[..., Tensors]) -> set[str]:
    """Builds a loop of `body(flag, *state)`, erases it, and gives the sizes that it named."""
    loop = _producer(repeat([constant(state[0].g, False, BOOL), *state], body)[0])
    inner = _sizes_named_in(loop)
    loop.mlir.erase()
    return inner


def _producer(x: Tensor) -> Node:
    node: Node | None = x.value.producer
    assert node is not None
    return node


def _sizes_named_in(control: Node) -> set[str]:
    names: set[str] = set()
    for node in (control, *(node for body in control.bodies for node in body.walk())):
        if isinstance(op := node.op, ops.Control | ops.Bind):
            names.update(op.defines if isinstance(op, ops.Control) else [op.symbol])
    return names


def _outside(shape: Sequence[Dim | None], inner: set[str]) -> tuple[Dim | None, ...]:
    """With None for each size that has a meaning only in a body."""
    return tuple(
        None if size is None or inner & {symbol.name for symbol in dims.symbols(size)} else size
        for size in shape
    )


def scan_with_lists(
    g: AnyBuilder,
    state: Sequence[Carried],
    step: Callable[..., tuple[Sequence[Carried], Tensors]],
    count: Dim | None = None,
) -> tuple[list[Carried], list[Tensor]]:
    """`scan`, for a state that may hold lists."""
    initial = _packed(state)
    shapes = _item_shapes(initial)
    added: list[ItemShape] = []

    def flat_step(index: Tensor, *values: Tensor) -> tuple[Tensors, Tensors]:
        following, given = step(index, *_unflat(values, initial, shapes))
        packed = _packed(following)
        _require_alike(initial, packed)
        added[:] = _item_shapes(packed)
        return _flat(packed), given

    def widened(body: Callable[..., Tensors]) -> list[ItemShape]:
        inner = _trial([constant(g, 0), *_flat(initial)], body)
        pairs = zip(shapes, added, strict=True)
        return [common_shape([old, new and _outside(new, inner)]) for old, new in pairs]

    def first_step(*unchanged: Tensor) -> Tensors:
        flat_step(constant(g, 0), *_flat(initial))
        return unchanged

    def any_step(flag: Tensor, index: Tensor, *values: Tensor) -> Tensors:
        return flag, index, *flat_step(index, *values)[0]

    # Trial loops find what the items have in common. A list that starts empty gets its rank from
    # the first step, since later ones may read an item.
    if None in shapes:
        shapes = widened(first_step)
    initial = [x if isinstance(x, Tensor) else x.with_unknown_count() for x in initial]
    while shapes and (wider := widened(any_step)) != shapes:
        shapes = wider
    results, stacks = scan(g, _flat(initial), flat_step, count)
    return _unflat(results, initial, shapes), stacks


def _packed(values: Sequence[Carried]) -> list[Tensor | PackedList]:
    return [x if isinstance(x, Tensor) else PackedList.of(x) for x in values]


def _require_alike(a: Sequence[Tensor | PackedList], b: Sequence[Tensor | PackedList]) -> None:
    require(len(a) == len(b), f"its bodies must agree, but give {len(a)} and {len(b)} values")
    require(list(map(type, a)) == list(map(type, b)), "one value is both a tensor and a sequence")


def _item_shapes(values: Sequence[Tensor | PackedList]) -> list[ItemShape]:
    return [x.item_shape for x in values if isinstance(x, PackedList)]


def _flat(values: Sequence[Tensor | PackedList]) -> list[Tensor]:
    return [y for x in values for y in ([x] if isinstance(x, Tensor) else [x.shapes, x.elements])]


def _unflat(
    tensors: Tensors, like: Sequence[Tensor | PackedList], item_shapes: Sequence[ItemShape]
) -> list[Carried]:
    held, shapes = iter(tensors), iter(item_shapes)
    return [
        next(held) if isinstance(x, Tensor) else PackedList(next(held), next(held), next(shapes))
        for x in like
    ]
