"""Folds constants, drops what changes nothing, and recognises what has an op of its own."""

from __future__ import annotations

import math

import numpy as np

from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Node, Program, Value
from hexir.dialect.types import F32, FLOATS, HALVES, HALVES_BY_NAME, INTEGERS, TensorType
from hexir.dialect.weights import derived
from hexir.passes.prepare import recognise
from hexir.passes.rewriting import (
    fold_constants,
    loader_of,
    operand_axes,
    operands_of,
    rewrite,
    splat_of,
)


def simplify(program: Program) -> None:
    rules = (
        _empty,
        fold_constants,
        _views,
        _sink_broadcast,
        _hoist_stretch,
        _arithmetic,
        _scale_filter,
    )
    rewrite(program, *rules, _narrow_weights, *recognise.RULES)


def _empty(g: Builder, node: Node) -> Value | None:
    """No kernel is generated for a tensor that is known to be empty."""
    op, result, operands = node.op, node.result, node.operands

    def filled(number: float) -> Value:
        return g.broadcast(g.scalar(number, result.dtype), result.shape)

    if 0 in result.shape and not isinstance(op, ops.Constant | ops.State):
        if isinstance(op, ops.Reshape) and isinstance(operands[0].op, ops.Constant):
            return None
        return g.reshape(g.constant(np.empty((0,), result.dtype)), result.shape)
    if not any(0 in operand.shape for operand in operands):
        return None
    match op:
        case ops.Concat() | ops.Append():
            return next(operand for operand in operands if 0 not in operand.shape)
        case ops.Pad():
            return g.broadcast(operands[1], result.shape)
        case ops.Scatter() | ops.Update():
            return operands[0]
        case ops.Reduce(combine=combine) | ops.Pool(combine=combine):
            return filled(ops.COMBINERS[combine].identity(result.dtype))
    # A sum of no products, or an op whose checks pass only if its result is empty too.
    return filled(0)


def _views(g: Builder, node: Node) -> Value | None:
    op, result = node.op, node.result
    if not node.operands:
        return None
    x = node.operands[0]
    match op, x.op:
        case ops.Reshape() | ops.Broadcast() | ops.Stretch() | ops.Cast() | ops.Pad(), _ if (
            x.type == result.type
        ):
            return x
        case ops.Slice(starts, steps), _ if x.type == result.type:
            return x if set(starts) <= {0} and set(steps) <= {1} else None
        case ops.Cast(), ops.Cast() if x.dtype == F32:
            (source,) = operands_of(x, ops.Cast)
            return g.cast(source, result.dtype) if source.dtype in HALVES else None
        case ops.Append(axis), _:
            return g(ops.Concat(axis), *node.operands)
        case ops.Reshape(), ops.Reshape():
            return g.reshape(operands_of(x, ops.Reshape)[0], result.shape)
        case ops.Transpose(outer), ops.Transpose(inner):
            return g.transpose(operands_of(x, ops.Transpose)[0], [inner[axis] for axis in outer])
        case ops.Transpose(perm), _:
            moved = [axis for axis in perm if x.shape[axis] != 1]
            return g.reshape(x, result.shape) if moved == sorted(moved) else None
        case ops.Reduce(axes=axes), _ if all(x.shape[axis] == 1 for axis in axes):
            return g.reshape(x, result.shape)
    return None


def _sink_broadcast(g: Builder, node: Node) -> Value | None:
    """Computes on the few elements before they are repeated."""
    sources = [next(iter(operands_of(x, ops.Broadcast)), x) for x in node.operands]
    if not isinstance(node.op, ops.Elementwise) or sources == node.operands:
        return None
    return g.broadcast(g(node.op, *sources), node.result.shape)


def _hoist_stretch(g: Builder, node: Node) -> Value | None:
    """Stretches attention's queries and keys rather than its scores, which then need no memory."""
    op = node.op
    if not isinstance(op, ops.Stretch) or not _are_scores(node.operands[0]):
        return None
    source = node.operands[0].producer
    if not source or not (axes := operand_axes(source, op.axis)):
        return None
    pairs = zip(source.operands, axes, strict=True)
    with g.source(source.mlir.location, source.annotation("part_of")):
        return g(source.op, *(x if a is None else g(ops.Stretch(a, op.size), x) for x, a in pairs))


def _are_scores(value: Value, depth: int = 8) -> bool:
    """Whether the value has one user, and is elementwise in a product of two computed tensors."""
    node = value.producer
    if not depth or not node or len(value.users) > 1:
        return False
    if isinstance(node.op, ops.Linear):
        return not any(
            isinstance(x.op, ops.Constant | ops.Weight | ops.Decode) for x in node.operands
        )
    passes_on = isinstance(node.op, ops.Elementwise | ops.Softmax | ops.Stretch)
    return passes_on and any(_are_scores(x, depth - 1) for x in node.operands)


def _arithmetic(g: Builder, node: Node) -> Value | None:
    """Only what gives the same bits, or fewer roundings."""
    op, result = node.op, node.result
    if not isinstance(op, ops.Elementwise) or len(node.operands) < 2 or not g.program.imported:
        return None
    if isinstance(op, ops.Select):
        flag = splat_of(node.operands[0])
        return None if flag is None else g.broadcast(node.operands[2 - bool(flag)], result.shape)
    x, y, *_ = node.operands
    if isinstance(op, ops.Add | ops.Mul) and splat_of(y) is None:
        x, y = y, x
    match op, splat_of(y):
        case (ops.Mul() | ops.Div() | ops.Pow(), 1):
            return g.broadcast(x, result.shape)
        case (ops.Add() | ops.Sub(), 0) if x.dtype in INTEGERS:
            return g.broadcast(x, result.shape)
        case (ops.Pow(), 2 | 3 as power):
            square = g(ops.Mul(), x, x)
            return g.broadcast(square if power == 2 else g(ops.Mul(), square, x), result.shape)
        case (ops.Div(), float(divisor)) if 1 < divisor < 1024 and math.frexp(divisor)[0] == 0.5:
            return g.broadcast(g(ops.Mul(), x, 1 / divisor), result.shape)
    return None


def _scale_filter(g: Builder, node: Node) -> Value | None:
    """Moves a factor for each channel, as from a batch normalisation, into the filter."""
    if (
        not isinstance(node.op, ops.Mul)
        or node.result.dtype not in FLOATS
        or not g.program.imported
    ):
        return None
    x, factor = node.operands
    conv = x.producer
    if not conv or not isinstance(conv.op, ops.Conv) or conv.op.channels_last or len(x.users) > 1:
        return None
    image, filter = conv.operands
    per_channel = (x.shape[1], *[1] * (x.rank - 2))
    if factor.shape not in (per_channel, (1, *per_channel)):
        return None
    weights, scale = loader_of(g.program, filter), loader_of(g.program, factor)
    if weights is None or scale is None:
        return None
    g = Builder(g.program, conv)
    g.absorb(node)
    per_output = (-1, *[1] * (x.rank - 1))
    scaled = derived(lambda a, b: ops.Mul().reference(a, b.reshape(per_output)), weights, scale)
    return g(conv.op, image, g.deferred(filter.type, scaled))


def _narrow_weights(g: Builder, node: Node) -> Value | None:
    """Weights that a 16-bit model computes, as by dequantising, are stored in 16 bits too."""
    op = node.op
    if not isinstance(op, ops.Product) or not op.half:
        return None
    x, weights = node.operands
    if weights.dtype != F32 or not isinstance(weights.op, ops.Weight):
        return None
    kind = TensorType(weights.shape, HALVES_BY_NAME[op.half])
    narrow = derived(ops.Cast(kind.dtype).reference, g.program.weights.loader(weights.op))
    return g(op, x, g.deferred(kind, narrow)) if np.isfinite(narrow()).all() else None
