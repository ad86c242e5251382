"""Finds ops that exporters spell out in smaller ones."""

from __future__ import annotations

import math

from hexir.dialect import dims, ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Node, Value
from hexir.dialect.types import FLOATS
from hexir.passes.rewriting import operands_of, splat_of, unshaped

# A norm's row is the work of one thread. A longer one stays a sum, which threads can share.
_LONGEST_ROW = 1 << 18


def _factors(value: Value, depth: int = 3) -> tuple[float, list[Value]]:
    """`value` as a number times a product of tensors, however the multiplications are grouped."""
    if (number := splat_of(value)) is not None:
        return number, []
    if depth and (pair := operands_of(value, ops.Mul)):
        (a, left), (b, right) = (_factors(side, depth - 1) for side in pair)
        return a * b, left + right
    if depth and (pair := operands_of(value, ops.Div)) and (divisor := splat_of(pair[1])):
        number, tensors = _factors(pair[0], depth - 1)
        return number / divisor, tensors
    return 1, [value]


def _multiple_of(value: Value, number: float) -> list[Value]:
    """The tensor factors of `value`, if its numeric factor is `number` as an f32 would hold it."""
    found, tensors = _factors(value)
    return tensors if math.isclose(found, number, rel_tol=1e-6) else []


def _plus_number(value: Value) -> tuple[Value, float | None]:
    pair = operands_of(value, ops.Add)
    for x, y in zip(pair, pair[::-1], strict=True):
        if (number := splat_of(y)) is not None:
            return x, number
    return value, None


def _stand_for(g: Builder, node: Node, *inputs: Value) -> None:
    """Gives the new op the names of all nodes between the inputs and `node`."""
    pending, found = list(node.operands), {}
    while pending:
        value = pending.pop()
        if value not in inputs and (producer := value.producer) and producer not in found:
            found[producer] = producer.operands
            pending += producer.operands
    g.absorb(*(producer for producer, operands in reversed(found.items()) if operands))


def _gelu(g: Builder, node: Node) -> Value | None:
    """x / 2 * (1 + erf(x / sqrt(2))), or the same with tanh of a cubic."""
    if not isinstance(node.op, ops.Mul) or node.result.dtype not in FLOATS:
        return None
    pair = _multiple_of(node.result, 0.5)
    for x, gate in zip(pair, pair[::-1], strict=True) if len(pair) == 2 else ():
        curve, one = _plus_number(gate)
        if one != 1 or x.type != node.result.type:
            continue
        exact = any(_multiple_of(u, math.sqrt(0.5)) == [x] for u in operands_of(curve, ops.Erf))
        if exact or any(_is_gelu_cubic(u, x) for u in operands_of(curve, ops.Tanh)):
            _stand_for(g, node, x)
            return g(ops.Gelu(approximate=not exact), x)
    return None


def _is_gelu_cubic(value: Value, x: Value) -> bool:
    inner = _multiple_of(value, math.sqrt(2 / math.pi))
    pair = operands_of(inner[0], ops.Add) if len(inner) == 1 else []
    return x in pair and any(_multiple_of(term, 0.044715) == [x] * 3 for term in pair)


def _mean_of(value: Value) -> tuple[Value, tuple[int, ...]] | None:
    """What `value` is the mean of, and over which axes, if it keeps them."""
    number, total, count = 1.0, unshaped(value), None
    if (pair := operands_of(total, ops.Div)) and (cast := operands_of(pair[1], ops.Cast)):
        total, count = pair[0], unshaped(cast[0]).op
    while len(found := _factors(unshaped(total))[1]) == 1 and found != [total]:
        number, total = number * _factors(unshaped(total))[0], found[0]
    if not isinstance(op := total.op, ops.Reduce) or op.combine != "sum":
        return None
    (x,) = operands_of(total, ops.Reduce)
    length = dims.product(x.shape[axis] for axis in op.axes)
    if isinstance(length, int):
        divides = count is None and math.isclose(number * length, 1, rel_tol=1e-6)
    else:
        divides = number == 1 and isinstance(count, ops.Sizes) and count.values == (length,)
    kept = tuple(1 if axis in op.axes else size for axis, size in enumerate(x.shape))
    return (x, op.axes) if divides and value.shape == kept else None


def _power_of(value: Value) -> tuple[Value, float]:
    """`value` as a power of another, through square roots and reciprocals."""
    match value.op, operands_of(value, ops.Elementwise):
        case ops.Sqrt(), [base]:
            exponent = 0.5
        case ops.Pow(), [base, power] if splat_of(power) in (0.5, -0.5):
            exponent = splat_of(power) or 1
        case ops.Div(), [one, base] if splat_of(one) == 1:
            exponent = -1
        case _:
            return value, 1
    source, inner = _power_of(base) if len(base.users) == 1 else (base, 1)
    return source, inner * exponent


def _norm(g: Builder, node: Node) -> Value | None:
    """y / sqrt(mean(y * y) + epsilon) over any axes: a layer norm if y is x - mean(x), else RMS."""
    if not isinstance(node.op, ops.Div | ops.Mul) or node.result.dtype not in FLOATS:
        return None
    pair, is_product = node.operands, isinstance(node.op, ops.Mul)
    for y, factor in (pair, pair[::-1]) if is_product else (pair,):
        spread, exponent = _power_of(factor)
        if exponent != (-0.5 if is_product else 0.5) or y.type != node.result.type:
            continue
        variance, epsilon = _plus_number(spread)
        squares, axes = _mean_of(variance) or (y, ())
        if not axes or operands_of(squares, ops.Mul) != [y, y]:
            continue
        if dims.at_most(_LONGEST_ROW + 1, dims.product(y.shape[axis] for axis in axes)):
            continue
        difference = operands_of(y, ops.Sub)
        is_centred = bool(difference) and _mean_of(difference[1]) == (difference[0], axes)
        x = difference[0] if is_centred else y
        _stand_for(g, node, x)
        return _over_axes(g, ops.LayerNorm(epsilon or 0.0, rms=not is_centred), x, axes)
    return None


def _over_axes(g: Builder, op: ops.LayerNorm, x: Value, axes: tuple[int, ...]) -> Value:
    order = ops.Transpose((*(axis for axis in range(x.rank) if axis not in axes), *axes))
    moved, kept = g.transpose(x, order.perm), x.rank - len(axes)
    rows = g.reshape(moved, (*moved.shape[:kept], dims.product(moved.shape[kept:])))
    normal = g(op, rows, g.scalar(1, x.dtype), g.scalar(0, x.dtype))
    return g.transpose(g.reshape(normal, moved.shape), order.inverse().perm)


def _layer_norm_affine(g: Builder, node: Node) -> Value | None:
    """Takes the scale and then the bias into a layer norm that has none."""
    if not isinstance(node.op, ops.Mul | ops.Add):
        return None
    for normal, other in zip(node.operands, node.operands[::-1], strict=True):
        norm = normal.producer
        if not norm or not isinstance(norm.op, ops.LayerNorm) or len(normal.users) > 1:
            continue
        x, scale, bias = norm.operands
        if other.shape != x.shape[-1:] or other == normal or splat_of(bias) != 0:
            continue
        if isinstance(node.op, ops.Add) or splat_of(scale) == 1:
            g.absorb(norm)
            affine = (scale, other) if isinstance(node.op, ops.Add) else (other, bias)
            return g(norm.op, x, *affine)
    return None


def _guarded_softmax(g: Builder, node: Node) -> Value | None:
    """where(isnan(p), 0, p), with which exporters protect rows that are wholly masked."""
    if not isinstance(node.op, ops.Select):
        return None
    flag, zero, shares = node.operands
    tests = [operands_of(same, ops.Equal) for same in operands_of(flag, ops.Not)]
    softmax = shares.producer
    if not softmax or not isinstance(softmax.op, ops.Softmax) or shares.type != node.result.type:
        return None
    if tests != [[shares, shares]] or splat_of(zero) != 0:
        return None
    g.absorb(softmax)
    return g(ops.Softmax(nan_to_zero=True), *softmax.operands)


def _blanked_rows(g: Builder, node: Node) -> Value | None:
    """where(row is masked, 0, p) @ v, as ONNX's Attention has it. Done later, it leaves attention whole."""
    if not isinstance(node.op, ops.Linear) or not (
        parts := operands_of(node.operands[0], ops.Select)
    ):
        return None
    (flag, zero, shares), (blanked, values) = parts, node.operands
    is_by_rows = flag.shape[-1:] in ((), (1,)) and shares.type == blanked.type
    if not isinstance(shares.op, ops.Softmax) or not is_by_rows or splat_of(zero) != 0:
        return None
    return g(ops.Select(), flag, 0, g(node.op, shares, values))


RULES = (_gelu, _norm, _layer_norm_affine, _guarded_softmax, _blanked_rows)
