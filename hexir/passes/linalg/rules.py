"""Each op that is a `linalg.generic`, or a few of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce, singledispatch

from mlir import ir
from mlir.dialects import cf

from hexir.dialect import dims, mlir_types, ops
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Value
from hexir.dialect.op import Op
from hexir.dialect.types import I32, I64, DType, TensorType, working_dtype
from hexir.kernel_lang import contract
from hexir.kernel_lang.contract import Role
from hexir.kernel_lang.loops import Condition, Index, both, linearize
from hexir.kernel_lang.scalar import Scalar
from hexir.passes.linalg.emitter import Emitter, Read, broadcast_index


@singledispatch
def lower(op: Op, e: Emitter, result: TensorType, *operands: Value) -> Value:
    raise NotImplementedError(f"{op.name} has no lowering to linalg")


def _same(element: Scalar) -> Scalar:
    return element


@lower.register
def _constant(op: ops.Constant, e: Emitter, result: TensorType) -> Value:
    return e.fill(result, op.reference().flat[0])


@lower.register
def _iota(op: ops.Iota, e: Emitter, result: TensorType) -> Value:
    return e.generate(result, lambda index: e.number(index[0], I64))


@lower.register
def _sizes(op: ops.Sizes, e: Emitter, result: TensorType) -> Value:
    def element(index: Index) -> Scalar:
        position = e.number(linearize(index, result.shape), result.dtype)
        found = e.number(op.values[0], result.dtype)
        for place, size in enumerate(op.values[1:], 1):
            found = position.equals(place).select(e.number(size, result.dtype), found)
        return found

    return e.generate(result, element)


@lower.register
def _elementwise(op: ops.Elementwise, e: Emitter, result: TensorType, *operands: Value) -> Value:
    return e.map(result, lambda i: [(x, broadcast_index(x, i)) for x in operands], op.compute)


@lower.register
def _reshape(op: ops.Reshape, e: Emitter, result: TensorType, x: Value) -> Value:
    return e.reshape(x, op.shape)


@lower.register
def _transpose(op: ops.Transpose, e: Emitter, result: TensorType, x: Value) -> Value:
    return e.map(result, lambda i: [(x, tuple(i[axis] for axis in op.inverse().perm))], _same)


@lower.register
def _broadcast(op: ops.Broadcast, e: Emitter, result: TensorType, x: Value) -> Value:
    return e.map(result, lambda i: [(x, broadcast_index(x, i))], _same)


@lower.register
def _stretch(op: ops.Stretch, e: Emitter, result: TensorType, x: Value) -> Value:
    step = dims.minimum(dims.maximum(x.shape[op.axis] - 1, 0), 1)

    def element(index: Index) -> Scalar:
        return e.extract(x, (*index[: op.axis], index[op.axis] * step, *index[op.axis + 1 :]))

    stretched = e.generate(result, element)
    if op.is_usually_idle(x.type):
        stretched.mlir.owner.attributes[contract.STRETCHES] = mlir_types.dim_to_mlir(op.axis)
    return stretched


@lower.register
def _slice(op: ops.Slice, e: Emitter, result: TensorType, x: Value) -> Value:
    def element(index: Index) -> Scalar:
        axes = zip(op.starts, op.steps, index, strict=True)
        return e.extract(x, tuple(start + step * item for start, step, item in axes))

    return e.generate(result, element)


@lower.register
def _concat(op: ops.Concat, e: Emitter, result: TensorType, a: Value, b: Value) -> Value:
    def element(index: Index) -> Scalar:
        item, seam = index[op.axis], a.shape[op.axis]
        in_b = (*index[: op.axis], item - seam, *index[op.axis + 1 :])
        arms = (lambda: [e.extract(a, index)], lambda: [e.extract(b, in_b)])
        return e.choose(e.less(item, seam), [result.dtype], *arms)[0]

    return e.generate(result, element)


def padded_element(e: Emitter, x: Value, index: Index, outside: Callable[[], Scalar]) -> Scalar:
    tests: list[Condition] = [True]
    for item, size in zip(index, x.shape, strict=True):
        tests += [e.less(-1, item), e.less(item, size)]
    arms = (lambda: [e.extract(x, index)], lambda: [outside()])
    return e.choose(reduce(both, tests), [x.dtype], *arms)[0]


@lower.register
def _pad(op: ops.Pad, e: Emitter, result: TensorType, x: Value, fill: Value) -> Value:
    def element(index: Index) -> Scalar:
        source = tuple(item - low for item, low in zip(index, op.low, strict=True))
        return padded_element(e, x, source, lambda: e.extract(fill, ()))

    return e.generate(result, element)


def checked_index(e: Emitter, number: Scalar, size: Dim) -> Dim:
    """An index from data, counted from the end if negative. A bad one is reported, and read as 0."""
    limit = e.number(size, I32 if number.dtype == I32 and dims.at_most(size, 1 << 30) else I64)
    number = number.convert(limit.dtype)
    wrapped = (number < 0).select(number + limit, number)
    valid = (wrapped >= 0) & (wrapped < limit)
    cf.assert_(valid.value, "an index is out of range")
    return e.index(valid.select(wrapped, 0), size)


@lower.register
def _gather(op: ops.Gather, e: Emitter, result: TensorType, x: Value, indices: Value) -> Value:
    def element(index: Index) -> Scalar:
        end = op.axis + indices.rank
        row = checked_index(e, e.extract(indices, index[op.axis : end]), x.shape[op.axis])
        return e.extract(x, (*index[: op.axis], row, *index[end:]))

    return e.generate(result, element)


def _working(result: TensorType) -> TensorType:
    return TensorType(result.shape, working_dtype(result.dtype))


@lower.register
def _reduce(op: ops.Reduce, e: Emitter, result: TensorType, x: Value) -> Value:
    def reads(kept: Index, dropped: Index) -> list[Read]:
        sources = iter(kept), iter(dropped)
        return [(x, tuple(next(sources[axis in op.axes]) for axis in range(x.rank)))]

    wide, over = _working(result), tuple(x.shape[axis] for axis in op.axes)
    total = e.reduce(wide, over, op.combine, reads, lambda a: a.convert(wide.dtype), Role.REDUCTION)
    return e.cast(total, result.dtype)


def _rows(x: Value) -> tuple[TensorType, DType]:
    """The type of one number for each row of `x`, and its element type."""
    dtype = working_dtype(x.dtype)
    return TensorType(x.shape[:-1], dtype), dtype


def _row_reads(x: Value, index: Index, *statistics: Value) -> list[Read]:
    return [(x, index), *((statistic, index[:-1]) for statistic in statistics)]


def _peaks(e: Emitter, x: Value) -> Value:
    (rows, dtype), row = _rows(x), x.shape[-1:]
    return e.reduce(
        rows, row, "max", lambda i, k: [(x, i + k)], lambda a: a.convert(dtype), Role.STATISTIC
    )


@lower.register
def _softmax(op: ops.Softmax, e: Emitter, result: TensorType, x: Value) -> Value:
    (rows, dtype), row = _rows(x), x.shape[-1:]

    def power(element: Scalar, largest: Scalar) -> Scalar:
        return (element.convert(dtype) - largest).apply("math.exp")

    def share(element: Scalar, largest: Scalar, scale: Scalar) -> Scalar:
        value = power(element, largest) * scale
        return (scale.is_nan().select(0, value) if op.nan_to_zero else value).convert(x.dtype)

    peak = _peaks(e, x)
    total = e.reduce(
        rows, row, "sum", lambda i, k: _row_reads(x, i + k, peak), power, Role.STATISTIC
    )
    scale = e.map(rows, lambda i: [(total, i)], lambda a: 1 / a, Role.STATISTIC)
    shares = e.map(result, lambda i: _row_reads(x, i, peak, scale), share, Role.ROWS)
    shares.mlir.owner.attributes[contract.NAN_TO_ZERO] = ir.BoolAttr.get(op.nan_to_zero)
    return shares


@lower.register
def _log_softmax(op: ops.LogSoftmax, e: Emitter, result: TensorType, x: Value) -> Value:
    """The peak's own 1 stays out of the sum, where it would round a small rest away."""
    (rows, dtype), row = _rows(x), x.shape[-1:]
    peak = _peaks(e, x)

    def total(term: Callable[[Scalar], Scalar]) -> Value:
        def shifted(element: Scalar, largest: Scalar) -> Scalar:
            return term(element.convert(dtype) - largest)

        return e.reduce(
            rows, row, "sum", lambda i, k: _row_reads(x, i + k, peak), shifted, Role.STATISTIC
        )

    def finish(element: Scalar, largest: Scalar, log: Scalar) -> Scalar:
        return (element.convert(dtype) - largest - log).convert(x.dtype)

    rest = total(lambda a: a.equals(0).select(0, a.apply("math.exp")))
    peaks = total(lambda a: a.equals(0).convert(dtype))
    log = e.map(
        rows,
        lambda i: [(rest, i), (peaks, i)],
        lambda a, count: (a + (count - 1)).apply("math.log1p"),
        Role.STATISTIC,
    )
    return e.map(result, lambda i: _row_reads(x, i, peak, log), finish, Role.ROWS)


@lower.register
def _layer_norm(
    op: ops.LayerNorm, e: Emitter, result: TensorType, x: Value, scale: Value, bias: Value
) -> Value:
    (rows, dtype), row = _rows(x), x.shape[-1:]

    def average(total: Scalar) -> Scalar:
        return total / e.number(row[0], I32).convert(dtype)

    def centred(element: Scalar, *mean: Scalar) -> Scalar:
        return element.convert(dtype) - mean[0] if mean else element.convert(dtype)

    def square(*elements: Scalar) -> Scalar:
        # Centred first: the mean of squares less the square of the mean would cancel.
        difference = centred(*elements)
        return difference * difference

    def inverse_deviation(total: Scalar) -> Scalar:
        return 1 / (average(total) + op.epsilon).apply("math.sqrt")

    def normalise(*elements: Scalar) -> Scalar:
        *terms, factor, gain, shift = (item.convert(dtype) for item in elements)
        return (centred(*terms) * factor * gain + shift).convert(x.dtype)

    def reads(index: Index) -> list[Read]:
        affine = [(part, broadcast_index(part, index)) for part in (scale, bias)]
        return _row_reads(x, index, *mean, factor) + affine

    mean = []
    if not op.rms:
        total = e.reduce(rows, row, "sum", lambda i, k: [(x, i + k)], centred, Role.STATISTIC)
        mean.append(e.map(rows, lambda i: [(total, i)], average, Role.STATISTIC))
    spread = e.reduce(
        rows, row, "sum", lambda i, k: _row_reads(x, i + k, *mean), square, Role.STATISTIC
    )
    factor = e.map(rows, lambda i: [(spread, i)], inverse_deviation, Role.STATISTIC)
    return e.map(result, reads, normalise, Role.ROWS)


def _product(dtype: DType) -> Callable[[Scalar, Scalar], Scalar]:
    return lambda a, b: a.convert(dtype) * b.convert(dtype)


@lower.register
def _linear(op: ops.Linear, e: Emitter, result: TensorType, lhs: Value, rhs: Value) -> Value:
    wide = _working(result)
    if result.rank == 2 and lhs.dtype == rhs.dtype == wide.dtype and lhs.dtype.kind != "u":
        return e.matmul(lhs, rhs, result)

    def reads(index: Index, k: Index) -> list[Read]:
        m, n = index[-2:]
        return [
            (lhs, (*broadcast_index(lhs, index)[:-2], m, *k)),
            (rhs, (*broadcast_index(rhs, index)[:-2], *k, n)),
        ]

    total = e.reduce(wide, lhs.shape[-1:], "sum", reads, _product(wide.dtype), Role.CONTRACTION)
    if op.reduced_range:
        total.mlir.owner.attributes[contract.REDUCED_RANGE] = ir.UnitAttr.get()
    return e.cast(total, result.dtype)


def _padded(op: ops.Windowed, e: Emitter, x: Value, fill: float) -> Value:
    if all(pad == 0 for pad in op.low + op.high):
        return x
    padding, filler = op.padding(), e.fill(TensorType((), x.dtype), fill)
    return lower(padding, e, padding.infer(x.type, filler.type), x, filler)


def _seen(op: ops.Windowed, position: Sequence[Dim], tap: Sequence[Dim]) -> Index:
    axes = zip(position, op.strides, tap, op.dilations, strict=True)
    return tuple(place * stride + offset * gap for place, stride, offset, gap in axes)


@lower.register
def _conv(op: ops.Conv, e: Emitter, result: TensorType, x: Value, filter: Value) -> Value:
    image, dtype = _padded(op, e, x, 0), working_dtype(result.dtype)
    outputs, inputs, window = op.split_filter(filter.shape)
    batch, _, space = op.split(result.shape)
    per_group = outputs // op.groups
    depthwise = inputs == 1 and op.groups > 1
    # To be a contraction, a grouped convolution takes its groups as one more batch axis.
    grouped = op.groups > 1 and not depthwise and op.channels_last

    def reads(index: Index, inner: Index) -> list[Read]:
        *tap, channel = inner
        if grouped:
            n, *position, group, within = index
            output = group * per_group + within
        else:
            n, output, place = op.split(index)
            position, group = list(place), output // per_group if op.groups > 1 else 0
        weight = (*tap, channel, output) if op.channels_last else (output, channel, *tap)
        return [
            (image, op.join(n, group * inputs + channel, _seen(op, position, tap))),
            (filter, weight),
        ]

    shape = (batch, *space, op.groups, per_group) if grouped else result.shape
    role = Role.CONTRACTION if op.channels_last and not depthwise else Role.WINDOW
    total = e.reduce(
        TensorType(shape, dtype), (*window, inputs), "sum", reads, _product(dtype), role
    )
    return e.cast(e.reshape(total, result.shape), result.dtype)


@lower.register
def _pool(op: ops.Pool, e: Emitter, result: TensorType, x: Value) -> Value:
    wide = _working(result)
    image = _padded(op, e, x, ops.COMBINERS[op.combine].identity(x.dtype))
    # As in linalg's own pooling ops, an operand that is never read gives the window its size.
    window = e.empty(TensorType(op.window, I32))

    def reads(index: Index, tap: Index) -> list[Read]:
        n, channel, position = op.split(index)
        return [(image, op.join(n, channel, _seen(op, position, tap))), (window, tap)]

    total = e.reduce(
        wide, op.window, op.combine, reads, lambda a, _: a.convert(wide.dtype), Role.WINDOW
    )
    return e.cast(total, result.dtype)
