"""Rules that only an exported program uses, since they need loops, a session, or inputs that own
their memory.

Under `torch.compile` these operators run in eager, or are decomposed before Hexir sees them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from hexir.dialect import dims, ops
from hexir.dialect.abstract_builder import AnyBuilder
from hexir.dialect.dims import Dim
from hexir.dialect.op import require
from hexir.dialect.types import BOOL, F32, I64
from hexir.frontend.pytorch import rules  # noqa: F401  Fills the table that is copied.
from hexir.frontend.pytorch.registry import RULES, Rules, aten, lift, ranked
from hexir.frontend.pytorch.rules.layers import attend
from hexir.frontend.pytorch.rules.reductions import log_sums_doubled
from hexir.frontend.pytorch.rules.shapes import scattered
from hexir.frontend.pytorch.types import is_dense, memory_order
from hexir.frontend.tensorlib import loops
from hexir.frontend.tensorlib.determinant import determinant
from hexir.frontend.tensorlib.random import Generator
from hexir.frontend.tensorlib.recurrent import Activation, Cell, through_time
from hexir.frontend.tensorlib.suppression import suppress_overlaps
from hexir.frontend.tensorlib.tensor import Tensor, TensorLike, concat, iota, stack, total, where
from hexir.frontend.tensorlib.unique import unique

Body = Callable[..., list[Tensor]]

PROGRAM_RULES = Rules(RULES)
rule = PROGRAM_RULES.add
higher_order = torch.ops.higher_order


@rule(higher_order.cond)
def cond(
    flag: TensorLike, then: Body, otherwise: Body, operands: Sequence[Any], *, g: AnyBuilder
) -> Sequence[Any]:
    condition = lift(g, flag, BOOL).reshape(())
    return loops.branch(condition, lambda: then(*operands), lambda: otherwise(*operands))


@rule(higher_order.while_loop)
def while_loop(
    test: Body, body: Body, initial: Sequence[Tensor], others: Sequence[Any]
) -> list[Tensor]:
    def tested(*values: Tensor) -> list[Tensor]:
        return [test(*values, *others)[0].cast(BOOL).reshape(()), *values]

    return loops.repeat(tested(*initial), lambda _, *values: tested(*body(*values, *others)))[1:]


@rule(higher_order.scan)
def scan(
    body: Body, initial: Sequence[Tensor], scanned: Sequence[Tensor], others: Sequence[Any]
) -> list[Tensor]:
    def step(index: Tensor, *state: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        results = body(*state, *(x.take(index) for x in scanned), *others)
        return results[: len(state)], results[len(state) :]

    state, stacks = loops.scan(scanned[0].g, initial, step, scanned[0].shape[0])
    return [*state, *stacks]


@rule(aten.scaled_dot_product_attention)
def any_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0,
    causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    return attend(q, k, v, mask, dropout, causal, scale)


def _storage_places(
    x: Tensor, example: Any, shape: Sequence[Dim], strides: Sequence[Dim], offset: Dim | None
) -> Tensor:
    """Where in x, made flat in the order of its memory, each element of a view of it lies."""
    last = (offset or 0) + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    is_own = is_dense(example) and isinstance(start := example.storage_offset(), int) and not start
    require(is_own and not dims.at_most(x.size, last), "it reads memory outside its tensor")
    steps = (iota(x.g, n).along(i, len(shape)) * strides[i] for i, n in enumerate(shape))
    return total([lift(x.g, offset or 0, I64), *steps])


@rule(aten.as_strided, by_parts=True)
def as_strided(
    x: Tensor, shape: Sequence[Dim], strides: Sequence[Dim], offset: Dim | None = None, *, node: Any
) -> Tensor:
    example = node.args[0].meta["val"]
    places = _storage_places(x, example, shape, strides, offset)
    return x.transpose(*memory_order(example)).flatten().take(places)


@rule(aten.as_strided_scatter, by_parts=True)
def as_strided_scatter(x: Tensor, part: Tensor, *which: Any, node: Any) -> Tensor:
    return scattered(lambda y: as_strided(y, *which, node=node), x, part)


rule(aten._linalg_det)(lambda x: (determinant(x),))


@rule(aten.logcumsumexp)
def running_log_sums(x: Tensor, axis: int) -> Tensor:
    """In a loop, so that the length may vary."""
    rows = ranked(x).widen().moveaxis(axis, -1)

    def double(_: Tensor, reach: Tensor, sums: Tensor) -> loops.Tensors:
        return 2 * reach < rows.shape[-1], 2 * reach, log_sums_doubled(sums, reach)

    start = [lift(x.g, True, BOOL), lift(x.g, 1, I64), rows]
    return loops.repeat(start, double)[2].moveaxis(-1, axis)


@rule("torchvision.nms")
def suppress(boxes: Tensor, scores: Tensor, overlap: float) -> Tensor:
    limits = lift(boxes.g, boxes.shape[0], I64), boxes.like(overlap), None
    return suppress_overlaps(boxes.unsqueeze(0), scores.unsqueeze(0, 1), *limits).at(1, 2)


@rule(aten._unique, aten._unique2)
def unique_elements(x: Tensor, *flags: bool) -> tuple[Tensor, ...]:
    values, _, inverse, counts = unique(x, None, "sorted")
    return values, inverse, counts


@rule(aten.unique_dim)
def unique_slices(x: Tensor, axis: int, *flags: bool) -> tuple[Tensor, ...]:
    values, _, inverse, counts = unique(x, axis, "sorted")
    return values, inverse, counts


@rule(aten.unique_consecutive)
def unique_runs(
    x: Tensor, gives_inverse: bool = False, gives_counts: bool = False, axis: int | None = None
) -> tuple[Tensor, ...]:
    values, _, inverse, counts = unique(x, axis, "consecutive")
    return values, inverse, counts


rule(aten.rand, aten.rand_like)(lambda _, *, random, out: random.uniform(out.shape))
rule(aten.randn, aten.randn_like)(lambda _, *, random, out: random.normal(out.shape))


@rule(aten.bernoulli.default, aten.bernoulli.p)
def bernoulli(x: Tensor, chance: float | None = None, *, random: Generator) -> Tensor:
    return random.uniform(x.shape) < (x.cast(F32) if chance is None else chance)


@rule(aten.native_dropout)
def dropout(
    x: Tensor, chance: float, training: bool | None, *, random: Generator
) -> tuple[Tensor, Tensor]:
    chance = 0 if training is False else chance
    kept = random.uniform(x.shape) >= chance
    return where(kept, x.widen() / (1 - chance), 0), kept


def _register_recurrent(
    target: Any, advance: Callable[..., loops.Tensors], functions: Sequence[ops.Op], order: str
) -> None:
    """`order` has, for each of the cell's gates, its place among PyTorch's."""
    activations: list[Activation] = [functools.partial(Tensor.apply, op=op) for op in functions]

    def reordered(x: Tensor) -> Tensor:
        return concat([x.split(0, len(order))[int(place)] for place in order], 0)

    def direction(
        x: Tensor, state: list[Tensor], weights: list[Tensor], has_biases: bool, reverse: bool
    ) -> list[Tensor]:
        require(len(weights) == 2 + 2 * has_biases, "projections are not supported")
        inward, recurrence, *biases = map(reordered, weights)
        fed_bias, own_bias = biases or [x.like(0).broadcast(inward.shape[:1])] * 2
        step = functools.partial(advance, Cell(recurrence.T, own_bias, activations))
        return through_time(step, x @ inward.T + fed_bias, state, None, reverse)

    @rule(target)
    def layers(
        x: Tensor,
        initial: Tensor | list[Tensor],
        weights: list[Tensor],
        has_biases: bool,
        depth: int,
        dropout: float,
        training: bool,
        is_bidirectional: bool,
        batch_first: bool,
    ) -> list[Tensor]:
        require(not (training and dropout), "it has dropout; is the model in eval() mode?")
        x, sides, finals = x.moveaxis(int(batch_first), 0), 1 + is_bidirectional, []
        each = len(weights) // (depth * sides)
        for layer in range(depth):
            outputs = []
            for run in range(layer * sides, (layer + 1) * sides):
                state = [
                    s.at(0, run) for s in ([initial] if isinstance(initial, Tensor) else initial)
                ]
                own = weights[run * each : (run + 1) * each]
                every, *last = direction(x, state, own, has_biases, bool(run % sides))
                outputs.append(every)
                finals.append(last)
            x = concat(outputs, -1)
        return [x.moveaxis(0, int(batch_first)), *(stack(s, 0) for s in zip(*finals, strict=True))]


_register_recurrent(aten.rnn_tanh.input, Cell.rnn, [ops.Tanh()], "0")
_register_recurrent(aten.rnn_relu.input, Cell.rnn, [ops.Relu()], "0")
_register_recurrent(aten.gru.input, Cell.gru, [ops.Sigmoid(), ops.Tanh()], "102")
_register_recurrent(aten.lstm.input, Cell.lstm, [ops.Sigmoid(), ops.Tanh(), ops.Tanh()], "0312")
