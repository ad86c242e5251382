"""Small graphs that together use every op, at sizes that are no multiple of any tile."""

from dataclasses import replace

import numpy as np

from hexir.dialect import dims, ops
from hexir.dialect.packing import Packer
from hexir.dialect.types import BF16, BOOL, F16, F32, F64, FLOATS, I8, I32, I64, U8, U32

from conformance.framework import Case
from conformance.tolerances import elementwise, mixed, normwise

rng = np.random.default_rng(0)
# For the elementwise ops whose attributes have no default.
ATTRIBUTES = {ops.LeakyRelu: [0.1], ops.Elu: [0.7], ops.Cast: [I32], ops.Bitcast: [I32]}
# Each family is compiled as one module.
FAMILIES: dict[str, dict[str, Case]] = {}
# The same with sizes known only at run time. Elementwise ops share one schedule, so of their
# families only "types" is here.
SYMBOLIC_FAMILIES: dict[str, dict[str, Case]] = {}


def case(family, name, build, *inputs, fixed=()):
    """`fixed` has the sizes that stay numbers when the others are made symbolic."""
    tolerance = {"f32": elementwise, "f64": elementwise, "quantised": normwise}.get(family, mixed)
    # With folding, some of these ops would never reach a device.
    static = Case(build, inputs, tolerance=tolerance, folds=False)
    assert name not in FAMILIES.setdefault(family, {})
    FAMILIES[family][name] = static
    if family not in ("f32", "f64", "integers"):
        SYMBOLIC_FAMILIES.setdefault(family, {})[name] = replace(static, fixed=fixed)


def data(*shape, dtype=F32, rng=rng):
    if dtype == BOOL:
        return rng.random(shape) < 0.5
    if dtype in FLOATS:
        return rng.standard_normal(shape).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(max(limits.min, -128), min(limits.max, 255), shape, dtype, endpoint=True)


def _elementwise():
    special = np.array([0.0, -0.0, 1, -1, 0.5, -2.5, 1.5, 30, -30, np.inf, -np.inf, np.nan])
    for name, definition in ops.OPS.items():
        if not issubclass(definition, ops.Elementwise) or definition in (
            ops.Select,
            ops.Cast,
            ops.Bitcast,
            ops.DequantizeLinear,
        ):
            continue
        op = definition(*ATTRIBUTES.get(definition, []))
        arity = definition.element.__code__.co_argcount - 1
        accepted = ops.Max.accepts if isinstance(op, ops.Comparison) else op.accepts
        for family, dtypes in {
            "f32": [F32],
            "f64": [F64],
            "integers": [I32, I64, U8, BOOL],
        }.items():
            for dtype in filter(accepted.__contains__, dtypes):
                operands = [data(3, 19, dtype=dtype) for _ in range(arity)]
                if dtype in FLOATS:
                    operands[0][0, :12] = operands[-1][1, :12] = special
                elif arity == 2 and dtype != BOOL:
                    operands[0][0, :4] = np.iinfo(dtype).min
                    operands[1][0, :12] = np.array(
                        [0, -1, 1, 2, 3, 5, 7, 8, 31, 32, 63, 64]
                    ).astype(dtype)
                case(family, f"{name}.{dtype}", op, *operands)
    case("f32", "gelu_tanh", ops.Gelu(approximate=True), data(70) * 3)

    edges = np.concatenate([special, [1e10, -1e10, 3e38, 255.9, 65519, 65520, 1e-7], data(18) * 99])
    for dtype in (F16, BF16, F64, I8, U8, I32, U32, I64, BOOL):
        case("types", f"to_{dtype}", ops.Cast(dtype), edges.astype(F32))
        case("types", f"from_{dtype}", ops.Cast(F32), data(37, dtype=dtype))
    for dtype in (F16, BF16):
        case("types", f"add_{dtype}", ops.Add(), data(3, 19, dtype=dtype), data(19, dtype=dtype))
        case(
            "types",
            f"linear_{dtype}",
            ops.Linear(),
            data(7, 19, dtype=dtype),
            data(19, 21, dtype=dtype),
        )
        case("types", f"softmax_{dtype}", ops.Softmax(), data(3, 19, dtype=dtype))
        case(
            "types",
            f"select_{dtype}",
            ops.Select(),
            data(19, dtype=BOOL),
            *data(2, 19, dtype=dtype),
        )
    case("types", "narrow", ops.Cast(I8), data(37, dtype=I64) * 9)
    for dtype in (F32, I32):
        operands = data(3, 19, dtype=U8), data(19, dtype=U8), data(3, 1, dtype=dtype)
        case("types", f"dequantize_to_{dtype}", ops.DequantizeLinear(), *operands)
    case("types", "threefry", ops.Threefry(), *rng.integers(0, 1 << 32, (4, 37), U32))
    case("types", "bitcast", ops.Bitcast(U32), data(37))
    case("types", "scalars", ops.Mul(), np.array(3, F32), np.array(-2, F32))
    case(
        "types", "broadcasting", ops.Select(), data(5, 1, 1, dtype=BOOL), data(3, 1), data(5, 1, 37)
    )
    case("types", "rank_six", ops.Sub(), data(2, 1, 3, 2, 1, 5), data(3, 1, 2, 7, 5))
    case("types", "long", ops.Add(), data(70001), data(70001))


def _movement():
    def add(*arguments, **options):
        case("movement", *arguments, **options)

    add("transpose", ops.Transpose((2, 0, 1)), data(5, 19, 37))
    add("reshape", lambda g, x: g.reshape(x, (x.type.size,)), data(5, 7))
    add(
        "shuffle",
        lambda g, x: g(ops.Neg(), g.reshape(g.transpose(x, (1, 0)), x.shape)),
        data(19, 37),
    )
    add("broadcast", lambda g, x, y: g.broadcast(x, y.shape), data(5, 1), data(3, 5, 19))
    add("stretch", lambda g, x, y: g(ops.Stretch(1, y.shape[0]), x), data(5, 1), data(19))
    add("idle_stretch", lambda g, x, y: g(ops.Stretch(0, y.shape[0]), x), data(19, 5), data(19))
    add("slice", lambda g, x: g.slice(x, 1, 1, x.shape[1] // 2, 2), data(5, 37))
    add(
        "reverse",
        lambda g, x: g.slice(x, 1, x.shape[1] - 1, x.shape[1], -1),
        data(5, 37, dtype=I64),
    )
    add("concat_rows", ops.Concat(0), data(5, 19), data(3, 19))
    add("concat", lambda g, *parts: g.concat(parts, 1), data(5, 19), data(5, 1), data(5, 37))
    add("concat_aligned", ops.Concat(1), data(5, 32, dtype=BOOL), data(5, 16, dtype=BOOL))
    add("concat_empty", ops.Concat(1), data(5, 0), data(5, 7))
    add("update", ops.Update(1, 2), data(3, 9, 19), data(3, 4, 19))
    add("append", ops.Append(0), data(5, 19), data(3, 19))
    add("pad", ops.Pad((1, 0, 3), (2, 1, 20)), data(3, 5, 19), np.array(7, F32))
    add(
        "positions",
        lambda g, x: g(ops.Add(), x, g.reshape(g(ops.Iota(x.shape[0])), (x.shape[0], 1))),
        data(19, 3, dtype=I64),
    )
    add("at_most_two", lambda g, x: g.slice(x, 1, 0, dims.minimum(x.shape[1], 2)), data(5, 37))
    add("iota", lambda g, x: g(ops.Iota(x.shape[0])), data(37))
    add("sizes", lambda g, x: g(ops.Sizes((*x.shape, x.type.size), (3,))), data(5, 37))
    add(
        "constant",
        lambda g, x: g(ops.Add(), x, g.constant(np.arange(7, dtype=F32))),
        data(5, 7),
        fixed=[7],
    )
    rows = rng.integers(-19, 19, (3, 7))
    add("gather_rows", ops.Gather(0), data(19, 37), rows)
    add("gather_columns", ops.Gather(1), data(5, 19), rng.integers(-19, 19, 37).astype(I32))
    add("gather_scalar", ops.Gather(0), data(19, dtype=U8), np.array(-2))
    for combine in ("replace", "sum", "max"):
        add(f"scatter_{combine}", ops.Scatter(combine), data(19, 37), rows.ravel(), data(21, 37))
    add(
        "scatter_flat",
        ops.Scatter("product"),
        data(19, dtype=I32),
        rows.ravel(),
        data(21, dtype=I32),
    )


def _reductions():
    def add(*arguments, **options):
        case("reductions", *arguments, **options)

    for combine in ops.COMBINERS:
        for axes in ((2,), (0,), (0, 2)):
            add(
                f"{combine}_{len(axes)}_{axes[0]}",
                ops.Reduce(combine, axes),
                1 + data(3, 5, 37) / 4,
            )
    add("all", ops.Reduce("sum", (0, 1)), data(301, 257) + 1)
    add("any", ops.Reduce("max", (1,)), rng.random((19, 7)) < 0.1)
    add("integers", ops.Reduce("min", (1,)), data(5, 37, dtype=I64))
    add("nan", ops.Reduce("max", (1,)), np.array([[2, np.nan, 1], [1, 2, 3]], F32))
    add("nothing", ops.Reduce("max", (1,)), data(3, 0))
    add("scan", ops.Scan(), data(5, 37))
    add("scan_of_columns", ops.Scan("max", inner_axes=1), data(3, 9, 70))
    add("scan_product", ops.Scan("product"), data(7, dtype=I64))
    ties = np.round(data(3, 37) * 2)
    ties[0, [3, 9]] = np.nan
    add("argsort", ops.ArgSort(), ties)
    add("merge_sort", ops.MergeSort(), data(2, 67, dtype=I32) // 20)
    add("argsort_descending", ops.ArgSort(descending=True), ties)
    masked = data(5, 37) * 9
    masked[0], masked[1, :30] = -np.inf, -np.inf
    add("softmax", ops.Softmax(), masked)
    add("softmax_guarded", ops.Softmax(nan_to_zero=True), masked)
    add("log_softmax", ops.LogSoftmax(), masked)
    add("softmax_long", ops.Softmax(), data(2, 1301, dtype=F64))
    add("layer_norm", ops.LayerNorm(), data(3, 5, 77), data(77), data(77))
    add("rms_norm", ops.LayerNorm(rms=True), data(3, 5, 77), data(77), data(77))
    add("layer_norm_offset", ops.LayerNorm(), np.arange(40000, 40004, dtype=F32), *data(2, 4))


def _products():
    def add(*arguments, **options):
        case("products", *arguments, **options)

    def dense(weight):
        def build(g, x, residual):
            product = g(ops.Linear(), x, g.constant(weight))
            return g(
                ops.Add(), g(ops.Gelu(), g(ops.Add(), product, g.constant(weight[0]))), residual
            )

        return build

    def heads(g, x, w):
        product = g(ops.Linear(), x, w)
        return g.transpose(g.reshape(product, (x.shape[0], 3, 7)), (1, 0, 2))

    for m, k, n in ((1, 1, 1), (33, 36, 65), (1, 131, 203), (67, 19, 1), (13, 801, 37), (4, 0, 5)):
        add(f"{m}x{k}x{n}", ops.Linear(), data(m, k), data(k, n))
    for m, k in ((1, 36), (1, 131), (3, 7), (2, 0)):  # The right operand is read once, in place.
        add(f"{m}x{k}x80", ops.Linear(), data(m, k), data(k, 80), fixed=[80, 2, 3])
    add("large_k", ops.Linear(), data(5, 20011), data(20011, 7))
    add("batched", ops.Linear(), data(2, 1, 13, 19), data(3, 19, 21))
    add(
        "transposed",
        lambda g, a, b: g(ops.Linear(), *(g.transpose(x, (1, 0)) for x in (a, b))),
        data(19, 13),
        data(37, 19),
    )
    add("heads", heads, data(13, 19), data(19, 21), fixed=[21])
    add("dense", dense(data(19, 37)), data(2, 13, 19), data(2, 13, 37), fixed=[19, 37])
    add("dense_deep", dense(data(901, 83) / 30), data(203, 901), data(203, 83), fixed=[901, 83])
    add("dense_wide", dense(data(21, 1541)), data(19, 21), data(19, 1541), fixed=[21, 1541])
    add("dense_vector", dense(data(77, 203)), data(1, 77), data(203), fixed=[77, 203])
    for dtype in (F64, I32, I64):
        add(f"linear_{dtype}", ops.Linear(), data(13, 19, dtype=dtype), data(19, 21, dtype=dtype))
    add("bytes", ops.Linear(), data(13, 37, dtype=U8), data(37, 21, dtype=I8))
    for limit in (64, 65):  # Two products of 255 and 65 overflow 16 bits.
        extremes = rng.choice(np.array([-limit, limit], I8), (77, 21))
        add(
            f"bytes_within_{limit}",
            lambda g, x, weight=extremes: g(ops.Linear(), x, g.constant(weight)),
            np.maximum(data(13, 77, dtype=U8), 254),
            fixed=[77],
        )
    weight = data(1603, 37, dtype=I8)
    add(
        "bytes_packed",
        lambda g, x: g(ops.Linear(), x, g.constant(weight)),
        data(19, 1603, dtype=U8),
        fixed=[1603],
    )


def _attention():
    def attend(g, q, k, v, mask):
        scores = g(ops.Mul(), g(ops.Linear(), q, g.transpose(k, (0, 2, 1))), 0.3)
        weights = g(ops.Softmax(nan_to_zero=True), g(ops.Select(), mask, scores, -np.inf))
        return g.transpose(g(ops.Linear(), weights, v), (1, 0, 2))

    for queries, keys, depth, features in ((13, 37, 24, 19), (1, 301, 32, 32), (301, 7, 5, 64)):
        mask = data(queries, keys, dtype=BOOL)
        mask[1:2], mask[:1, :280] = False, False
        operands = data(2, queries, depth), data(2, keys, depth), data(2, keys, features)
        case("attention", f"{queries}x{keys}", attend, *operands, mask, fixed=[depth, features])

    def last_query(g, *operands):
        rows = attend(g, *operands)
        return g.slice(rows, 0, rows.shape[0] - 1, 1)

    operands = data(2, 13, 24), data(2, 37, 24), data(2, 37, 19), data(13, 37, dtype=BOOL)
    case("attention", "last_query", last_query, *operands, fixed=[24, 19])


def _images():
    def window(rank=2, stride=1, dilation=1, low=0, high=None):
        pads = {"low": (low,) * rank, "high": (low if high is None else high,) * rank}
        return {"strides": (stride,) * rank, "dilations": (dilation,) * rank, **pads}

    def conv(name, image, filter, groups=1, **options):
        op = ops.Conv(groups, **window(image.ndim - 2, **options))

        def layer(g, x):
            result = g(op, x, g.constant(filter))
            shape = (len(filter), *[1] * (image.ndim - 2))
            # A generator of its own, since the graph must be the same each time that it is built.
            bias = g.constant(data(*shape, dtype=result.dtype, rng=np.random.default_rng(shape)))
            return g(ops.Relu(), g(ops.Add(), result, bias))

        case("images", name, layer, image, fixed=[image.shape[1]])

    conv("stem", data(1, 3, 23, 19), data(21, 3, 7, 7), stride=2, low=3)
    conv("pointwise", data(2, 19, 7, 5), data(37, 19, 1, 1))
    conv("strided_pointwise", data(1, 32, 9, 7), data(21, 32, 1, 1), stride=2)
    conv("three_by_three", data(2, 35, 13, 11), data(37, 35, 3, 3) / 17, low=1)
    conv("three_by_three_wide", data(1, 64, 29, 23), data(48, 64, 3, 3) / 24, low=1)
    conv("three_by_three_small", data(1, 128, 7, 6), data(128, 128, 3, 3) / 34, low=1)
    conv("deep", data(1, 64, 5, 7), data(19, 64, 3, 3) / 24, stride=2, low=1)
    conv("dilated", data(1, 9, 13, 11), data(5, 9, 3, 2), dilation=2, low=2, high=1)
    conv("depthwise", data(1, 19, 9, 7), data(19, 1, 3, 3), groups=19, low=1)
    conv("multiplier", data(1, 4, 9, 7), data(12, 1, 3, 3), groups=4)
    conv("grouped", data(2, 18, 9, 7), data(21, 6, 3, 3), groups=3, low=1)
    conv("narrow_groups", data(1, 24, 9, 7), data(16, 12, 3, 3), groups=2, low=1)
    conv("line", data(2, 11, 37), data(19, 11, 5), low=2)
    conv("volume", data(1, 2, 5, 7, 6), data(9, 2, 2, 3, 2))
    conv("bytes", data(1, 9, 7, 5, dtype=U8), data(19, 9, 3, 3, dtype=I8), low=1)
    case(
        "images",
        "variable_filter",
        ops.Conv(**window(low=1)),
        data(1, 9, 7, 5),
        data(11, 9, 3, 3),
        fixed=[3],
    )
    case(
        "images",
        "max_of_bytes",
        ops.Pool("max", (2, 2), **window(low=1)),
        data(1, 3, 5, 5, dtype=U8),
    )
    for combine in ("max", "sum"):
        case(
            "images",
            combine,
            ops.Pool(combine, (3, 2), **window(stride=2, low=1)),
            data(2, 19, 9, 7),
        )


def _quantised():
    def matrix(
        g, bits, k, n, group=32, *, zeros=False, offsets=False, factors=False, int8=False, seed=0
    ):
        own, packer = np.random.default_rng(bits + seed), Packer(g, k, n, group)
        codes = own.integers(0, 1 << bits, (n, k), U8)

        def part(dtype, length=group):
            array = data(n, -(-k // length), dtype=dtype, rng=own)
            if int8:  # So that each weight has at most 8 bits, which bf16 holds exactly.
                choices = {F16: [-2, -1, 0.5, 1], I8: [-1, 1, 2], F32: range(-8, 9)}
                choices[U8] = range(1 << bits)
                array = own.choice(choices[dtype], array.shape).astype(dtype)
            return packer.factors(dtype, lambda: array, length)

        return packer.matrix(
            packer.codes(bits, lambda: codes, lambda rows, _: rows),
            part(U8) if zeros else 1 << bits - 1,
            g(ops.Rescale(), part(I8, 16), part(F16)) if factors else part(F16),
            part(F32) if offsets else None,
            int8_products=int8,
        )

    def product(name, m, bits, k, n, *group, **parts):
        def build(g, x):
            return g(ops.Linear(), x, matrix(g, bits, k, n, *group, **parts))

        x = data(m, k)
        if parts.get("int8"):
            # Whole multiples of a 127th of each block's peak, which 8 bits and bf16 hold exactly.
            x = np.clip(np.rint(x * 90), -127, 127)
            x[:, ::32] = -127
            x *= np.exp2(np.rint(data(m, -(-k // 32)))).repeat(32, 1)[:, :k] / 128
        case("quantised", name, build, x, fixed=[k])

    product("four_bits", 1, 4, 96, 37)
    product("eight_bits", 13, 8, 70, 19, zeros=True)
    product("five_bits", 3, 5, 40, 48, 16, offsets=True)
    product("six_bits", 21, 6, 128, 21, 64, factors=True)
    product("four_bits_by_bytes", 53, 4, 96, 37, int8=True)
    product("eight_bits_by_bytes", 1, 8, 70, 40, int8=True)
    product("five_bits_by_bytes", 7, 5, 64, 19, zeros=True, offsets=True, int8=True)
    product("six_bits_by_bytes", 2, 6, 128, 21, 64, factors=True, int8=True)

    def gated(g, x):
        """Two products that are merged, with their biases, and one that computes its input."""
        own = np.random.default_rng(0)
        gate, up = (
            g(ops.Add(), g(ops.Linear(), x, matrix(g, 4, 40, 48, zeros=True, seed=seed)), bias)
            for seed, bias in enumerate(map(g.constant, data(2, 48, rng=own)))
        )
        return g(ops.Linear(), g(ops.Mul(), g(ops.Swish(), gate), up), matrix(g, 5, 48, 19))

    case("quantised", "gated", gated, data(2, 3, 40), fixed=[40])
    case("quantised", "whole", lambda g: matrix(g, 3, 45, 19))
    case(
        "quantised",
        "embedding",
        lambda g, ids: g(ops.Gather(1), matrix(g, 2, 64, 37), ids),
        np.array([36, 0, 17, -2]),
    )


for _add_cases in (
    _elementwise,
    _movement,
    _reductions,
    _products,
    _attention,
    _images,
    _quantised,
):
    _add_cases()
