"""Finds, as the kernel runs, the keys that a mask hides from some rows.

A mask is whatever selects -inf in place of a score, or adds it. It may be computed from positions,
as causal and sliding ones are, or be an input or a constant. Testing it costs about a fiftieth of
attending, and the test stops at the first key that is seen.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from mlir import ir
from mlir.dialects import scf

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.types import BOOL
from hexir.kernel_lang import scalar
from hexir.kernel_lang.loops import Index, Loops
from hexir.kernel_lang.memory import held_dtype
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.cpu.attention.heads import Heads
from hexir.targets.cpu.frame import Span
from hexir.targets.cpu.lanes import across_lanes


def visible_keys(heads: Heads, batch: Index, rows: Span, keys: Span, width: int) -> Span:
    """`keys`, less the vectors of `width` keys at either end that are hidden from all `rows`."""
    loops, elements = heads.loops, heads.elements
    unmasked = heads.frame.kernel.unmasked_logits
    if unmasked is None:
        return keys

    def is_hidden(number: Dim) -> Scalar:
        start = keys.start + number * width

        def step(row: Index, hidden: list[Scalar]) -> list[Scalar]:
            index = heads.row_index(batch, rows.start + row[0])
            with loops.vector(start, width, heads.keys, keys.stop - start) as key:
                elements.pin(unmasked, scalar.constant(0, held_dtype(unmasked.dtype)))
                logit = elements.number(heads.parts.logits, (*index, key), heads.dtype)
                assert loops.mask is not None
                return [hidden[0] & (logit.equals(-math.inf) | ~loops.mask)]

        (hidden,) = loops.fold((rows.length,), [scalar.constant(1, BOOL).broadcast(width)], step)
        return across_lanes(Scalar.__and__, hidden)

    vectors = loops.let(dims.ceildiv(keys.length, width))
    end = loops.let(vectors - _count_while(loops, vectors, lambda n: is_hidden(vectors - 1 - n)))
    skipped = _count_while(loops, end, is_hidden) * width
    return Span(keys.start + skipped, loops.let(dims.minimum(end * width, keys.length) - skipped))


def _count_while(loops: Loops, limit: Dim, holds: Callable[[Dim], Scalar]) -> Dim:
    """The first number for which `holds` fails, or else `limit`."""
    kind = ir.IndexType.get()
    loop = scf.WhileOp([kind], [loops.value(0)])
    with loops.scope(test := loop.before.blocks.append(kind)):
        number = loops.variable(test.arguments[0])
        arms = (lambda: [holds(number)], lambda: [scalar.constant(0, BOOL)])
        (goes_on,) = loops.choose(loops.less(number, limit), [BOOL], *arms)
        scf.ConditionOp(goes_on.value, test.arguments)
    with loops.scope(body := loop.after.blocks.append(kind)):
        scf.YieldOp([loops.value(loops.variable(body.arguments[0]) + 1)])
    return loops.variable(loop.result)
