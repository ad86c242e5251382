"""Stores images with their channels last, where vectors and matrix products want them.

Each convolution and pool is wrapped in transposes, which then sink through the ops between them
until they meet and cancel.
"""

from __future__ import annotations

import dataclasses
from typing import TypeVar

from hexir.dialect import dims, ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Node, Program, Value
from hexir.dialect.op import Op
from hexir.passes.layout.split_norms import norm_by_sums
from hexir.passes.rewriting import (
    fold_constants,
    loader_of,
    operands_of,
    rewrite,
    splat_of,
    unshaped,
)

_Item = TypeVar("_Item")

# With fewer channels than this, a window's row is shorter than a vector.
_FEW_CHANNELS = 8


def channels_last(program: Program) -> None:
    if any(isinstance(node.op, ops.Windowed) for node in program.main.walk()):
        sinks = _sink, _sink_gather, _sink_norm, _sink_reshape, _split_channels
        rewrite(program, _wrap, *sinks, _fold_views)


def _moved(items: tuple[_Item, ...]) -> tuple[_Item, ...]:
    return (items[0], *items[2:], items[1])


def _to_first(rank: int) -> ops.Transpose:
    return ops.Transpose(_moved(tuple(range(rank)))).inverse()


def _to_last(g: Builder, x: Value, rank: int) -> Value:
    if x.rank == 0:
        return x
    if x.op == _to_first(rank):
        return operands_of(x, ops.Transpose)[0]
    x = g.reshape(x, (1,) * (rank - x.rank) + x.shape)
    if x.shape[1] == 1 or dims.product(x.shape[2:]) == 1:
        return g.reshape(x, _moved(x.shape))
    return g(_to_first(rank).inverse(), x)


def _moves_for_free(g: Builder, x: Value, rank: int) -> bool:
    shape = (1,) * (rank - x.rank) + x.shape
    if x.op == _to_first(rank) or shape[1] == 1 or dims.product(shape[2:]) == 1:
        return True
    return loader_of(g.program, x) is not None


def _wrap(g: Builder, node: Node) -> Value | None:
    op, rank = node.op, node.result.rank
    if not isinstance(op, ops.Windowed) or op.channels_last:
        return None
    image, *filters = node.operands
    image, op = _to_last(g, image, rank), dataclasses.replace(op, channels_last=True)
    if filters and dims.at_most(image.shape[-1], _FEW_CHANNELS - 1) and any(op.low + op.high):
        # Padded ahead, the windows can be read in place, with no test at each element.
        image = g(op.padding(), image, 0)
        op = dataclasses.replace(op, low=(0,) * (rank - 2), high=(0,) * (rank - 2))
    filters = [g.transpose(filter, (*range(2, rank), 1, 0)) for filter in filters]
    return g(_to_first(rank), g(op, image, *filters))


def _sink(g: Builder, node: Node) -> Value | None:
    op, rank = node.op, max((x.rank for x in node.operands), default=0)
    if rank < 3 or not any(x.op == _to_first(rank) for x in node.operands):
        return None
    if not all(_moves_for_free(g, x, rank) for x in node.operands):
        return None
    place = _to_first(rank).perm
    match op:
        case ops.Elementwise():
            moved: Op = op
        case ops.Concat(axis):
            moved = ops.Concat(place[axis])
        case ops.Stretch(axis, size):
            moved = ops.Stretch(place[axis], size)
        case ops.Pad(low, high):
            moved = ops.Pad(_moved(low), _moved(high))
        case ops.Slice(starts, steps, shape):
            moved = ops.Slice(_moved(starts), _moved(steps), _moved(shape))
        case ops.Reduce(combine, axes) if axes == tuple(range(2, rank)):
            return g(
                ops.Reduce(combine, tuple(range(1, rank - 1))), _to_last(g, node.operands[0], rank)
            )
        case ops.Transpose(perm):
            return g.transpose(_to_last(g, node.operands[0], rank), [place[axis] for axis in perm])
        case _:
            return None
    return g(_to_first(rank), g(moved, *(_to_last(g, x, rank) for x in node.operands)))


def _sink_gather(g: Builder, node: Node) -> Value | None:
    """A gather of pixels, as in a Resize, then copies whole vectors of channels."""
    op, rank = node.op, node.result.rank
    if not isinstance(op, ops.Gather) or op.axis < 2 or rank < 3:
        return None
    x, indices = node.operands
    if x.op != _to_first(x.rank):
        return None
    return g(_to_first(rank), g(ops.Gather(op.axis - 1), _to_last(g, x, x.rank), indices))


def _sink_norm(g: Builder, node: Node) -> Value | None:
    """An instance or group norm, whose rows would be read a pixel apart."""
    if not isinstance(op := node.op, ops.LayerNorm):
        return None
    rows, scale, bias = node.operands
    image = unshaped(rows)
    if min(image.rank, rows.rank) < 3 or image.op != _to_first(image.rank):
        return None
    (batch, channels, *space), groups = image.shape, rows.shape[1]
    is_plain = (splat_of(scale), splat_of(bias)) == (1, 0) and rows.shape[:-1] == (batch, groups)
    if not is_plain or not isinstance(groups, int) or not groups or channels % groups != 0:
        return None
    pixels = _to_last(g, image, image.rank)
    if groups == channels:
        normal = norm_by_sums(g, op, pixels, tuple(range(1, image.rank - 1)))
    else:
        grouped = g.reshape(pixels, (batch, dims.product(space), groups, channels // groups))
        normal = g.reshape(norm_by_sums(g, op, grouped, (1, 3)), pixels.shape)
    return g.reshape(g(_to_first(image.rank), normal), rows.shape)


def _sink_reshape(g: Builder, node: Node) -> Value | None:
    """Through a reshape that keeps the channels whole, as from an image to tokens and back."""
    if not isinstance(node.op, ops.Reshape) or node.result.rank < 3:
        return None
    (x,), shape = node.operands, node.result.shape
    if not isinstance(op := x.op, ops.Transpose):
        return None
    axis = op.perm.index(x.rank - 1)
    if axis == x.rank - 1 or (dims.product(x.shape[:axis]), x.shape[axis]) != shape[:2]:
        return None
    (source,) = operands_of(x, ops.Transpose)
    pixels = g.transpose(source, (*op.perm[:axis], *op.perm[axis + 1 :], x.rank - 1))
    return g(_to_first(len(shape)), g.reshape(pixels, _moved(shape)))


def _split_channels(g: Builder, node: Node) -> Value | None:
    """Channels that are cut up and then transposed, as into heads or pixels, are cut where they lie."""
    if not isinstance(op := node.op, ops.Transpose):
        return None
    (x,) = node.operands
    image = unshaped(x)
    if not 3 <= image.rank < x.rank or image.op != _to_first(image.rank):
        return None
    batch, _, *space = image.shape
    parts = x.shape[1 : -len(space)]
    if x.shape != (batch, *parts, *space):
        return None
    cut = g.reshape(_to_last(g, image, image.rank), (batch, *space, *parts))
    place = (0, *range(1 + len(space), x.rank), *range(1, 1 + len(space)))
    return g.transpose(cut, [place[axis] for axis in op.perm])


def _fold_views(g: Builder, node: Node) -> Value | None:
    if isinstance(node.op, ops.Reshape) and (inner := operands_of(node.operands[0], ops.Reshape)):
        return g.reshape(inner[0], node.result.shape)
    return fold_constants(g, node) if isinstance(node.op, ops.Reshape | ops.Transpose) else None
