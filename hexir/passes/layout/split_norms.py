"""Turns a norm across strided elements into sums, whose vectors run along the contiguous axis."""

from __future__ import annotations

from hexir.dialect import dims, ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Node, Program, Value
from hexir.dialect.types import working_dtype
from hexir.passes.rewriting import operands_of, rewrite, splat_of, unshaped


def split_norms(program: Program) -> None:
    sources = (unshaped(node.operands[0]).op for node in program.main.find(ops.LayerNorm))
    if any(isinstance(op, ops.Transpose) for op in sources):
        rewrite(program, _split)


def _split(g: Builder, node: Node) -> Value | None:
    """Matches a norm between a transpose that moves the last axis and its inverse."""
    if not isinstance(back := node.op, ops.Transpose) or back.perm[-1] == len(back.perm) - 1:
        return None
    normal = unshaped(node.operands[0])
    if not isinstance(op := normal.op, ops.LayerNorm):
        return None
    rows, scale, bias = operands_of(normal, ops.LayerNorm)
    moved, kept = unshaped(rows), rows.rank - 1
    is_plain = (splat_of(scale), splat_of(bias)) == (1, 0) and rows.shape[:-1] == moved.shape[:kept]
    if not is_plain or moved.op != back.inverse() or moved.type != node.operands[0].type:
        return None
    axes = tuple(sorted(back.inverse().perm[kept:]))
    return norm_by_sums(g, op, operands_of(moved, ops.Transpose)[0], axes)


def norm_by_sums(g: Builder, op: ops.LayerNorm, source: Value, axes: tuple[int, ...]) -> Value:
    """`op` over any axes, with no scale or bias."""
    x = g.cast(source, working_dtype(source.dtype))
    count = g.cast(g(ops.Sizes((dims.product(x.shape[a] for a in axes),), ())), x.dtype)

    def mean(terms: Value) -> Value:
        shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        total = terms
        # A short last axis goes last, so that the long sum has whole rows for its vectors.
        if outer := tuple(axis for axis in axes if axis < x.rank - 1):
            total = g(ops.Reduce("sum", outer), total)
        if x.rank - 1 in axes:
            total = g(ops.Reduce("sum", (total.rank - 1,)), total)
        return g.reshape(g(ops.Div(), total, count), shape)

    y = x if op.rms else g(ops.Sub(), x, mean(x))
    deviation = g(ops.Sqrt(), g(ops.Add(), mean(g(ops.Mul(), y, y)), op.epsilon))
    return g.cast(g(ops.Div(), y, deviation), source.dtype)
