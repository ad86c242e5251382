"""Graphs for what ONNX's node tests leave out: dynamic sizes, old opsets, rare attributes."""

import numpy as np

from support.onnx_models import parse, random_array

# Every case runs at each of these.
SIZES = [{"n": 1, "m": 5, "h": 7, "w": 9}, {"n": 3, "m": 2, "h": 12, "w": 6}]


def _weights(**shapes):
    return {name: random_array(shape, seed=len(name) + 7) for name, shape in shapes.items()}


def _ints(**values):
    return {name: np.array(value, np.int64) for name, value in values.items()}


def _floats(**values):
    return {name: np.array(value, np.float32) for name, value in values.items()}


CASES = {
    "axes as attributes": parse(
        """(float[n, 1, m] x) => (a, b, c, d, e, f) {
            s = Squeeze<axes = [1]>(x)
            a = Unsqueeze<axes = [0, 3]>(s)
            b = Slice<starts = [1], ends = [1000], axes = [2]>(x)
            c = ReduceSum<axes = [0, 2], keepdims = 0>(x)
            d = Pad<pads = [0, 1, 2, 0, 0, 1], value = 1.5>(x)
            e = Clip<min = -0.5>(x)
            v, f = TopK<k = 2>(x)
        }""",
        opset=9,
    ),
    "softmax family before opset 13": parse(
        """(float[n, 3, m] x) => (a, b, c) {
            a = Softmax(x)
            b = LogSoftmax<axis = 0>(x)
            c = Hardmax<axis = -2>(x)
        }""",
        opset=11,
    ),
    "upsample and batch normalisation of opset 7": parse(
        """(float[n, 2, h, w] x) => (a, b) {
            y = BatchNormalization(x, scale, bias, mean, variance)
            a = Upsample<scales = [1.0, 1.0, 2.0, 3.0]>(y)
            b = Upsample<mode = "linear", scales = [1.0, 1.0, 1.5, 2.0]>(y)
        }""",
        opset=7,
        **_floats(scale=[1, 2], bias=[0.5, -1], mean=[0.1, 3], variance=[2, 0.3]),
    ),
    "shape arithmetic": parse(
        """(float[n, m, 6] x) => (a, b, c, d) {
            shape = Shape(x)
            rows = Gather(shape, zero)
            twice = Mul(rows, two)
            target = Concat<axis = 0>(twice, minus_one)
            a = Reshape(x, target)
            b = Tile(x, shape)
            c = ConstantOfShape<value = int32[1] {7}>(shape)
            last = Sub(rows, two)
            d = Slice(x, last, huge, zero)
        }""",
        **_ints(zero=[0], two=[2], minus_one=[-1], huge=[2**63 - 1]),
    ),
    "divisions of sizes": parse(
        """(float[n, m, h] x) => (quotient, floored, truncated, windows) {
            shape = Shape(x)
            signed = Sub(shape, eight)
            quotient = Div(signed, two)
            floored = Mod(signed, shape)
            truncated = Mod<fmod = 1>(signed, two)
            last = Sub(shape, one)
            windows = Div(last, two)
        }""",
        **_ints(one=1, two=2, eight=8),
    ),
    "sizes that are equal under different names": parse(
        """(float[m, 4] x) => (a, b) {
            length = Shape<end = 1>(x)
            positions = Slice(table, zero, length)
            a = Add(x, positions)
            turned = Transpose(positions)
            b = MatMul(turned, x)
        }""",
        **_ints(zero=[0]),
        **_weights(table=(20, 4)),
    ),
    "sizes that depend on data": parse(
        """(float[h, 6] x, int64[2] k) => (a, b, c, d, e) {
            bounds = Sub(k, shift)
            start, end = Split<num_outputs = 2>(bounds)
            a = Slice(x, start, end, zero)
            width = Add(k, one)
            b = Pad(x, pads)
            first, second = Split<num_outputs = 2>(width)
            target = Concat<axis = 0>(zero, first, minus_one)
            c = Reshape(x, target)
            d, where = TopK(x, second)
            positive = Greater(x, nought)
            e = NonZero(positive)
        }""",
        **_ints(shift=[0, 3], zero=[0], one=[1], minus_one=[-1], pads=[-1, 2, 3, -2]),
        **_floats(nought=0),
    ),
    "padding modes": parse(
        """(float[h, w] x) => (a, b, c) {
            a = Pad<mode = "reflect">(x, pads)
            b = Pad<mode = "edge">(x, pads)
            c = Pad<mode = "wrap">(x, pads)
        }""",
        **_ints(pads=[2, 3, 1, 0]),
    ),
    "convolutions": parse(
        """(float[n, 4, h, w] x) => (a, b, c) {
            a = Conv<auto_pad = "SAME_LOWER", strides = [2, 3]>(x, full, bias)
            b = Conv<group = 2, dilations = [2, 1], pads = [1, 0, 2, 1]>(x, grouped)
            c = Conv<group = 4, pads = [1, 1, 1, 1]>(x, depthwise)
        }""",
        **_weights(full=(6, 4, 2, 3), bias=(6,), grouped=(6, 2, 3, 2), depthwise=(4, 1, 3, 3)),
    ),
    "transposed convolutions": parse(
        """(float[n, 4, h, w] x) => (a, b, c) {
            a = ConvTranspose<strides = [2, 3], pads = [1, 0, 0, 2], output_padding = [1, 2]>(x, f)
            b = ConvTranspose<group = 2, strides = [3, 2], dilations = [2, 2]>(x, f, bias)
            c = ConvTranspose<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, f)
        }""",
        **_weights(f=(4, 3, 3, 4), bias=(6,)),
    ),
    "pools": parse(
        """(float[n, 2, h, w] x) => (a, where, b, c, d, e) {
            a, where = MaxPool<kernel_shape = [3, 2], strides = [2, 2], ceil_mode = 1>(x)
            b = AveragePool<kernel_shape = [3, 3], strides = [2, 2], auto_pad = "SAME_UPPER">(x)
            c = AveragePool<
                kernel_shape = [3, 2], strides = [3, 2], pads = [1, 1, 1, 0],
                ceil_mode = 1, count_include_pad = 1
            >(x)
            d = GlobalAveragePool(x)
            e = LRN<size = 3, alpha = 0.5>(x)
        }"""
    ),
    "resizing": parse(
        """(float[n, 2, h, w] x) => (a, b, c, d) {
            a = Resize<mode = "linear">(x, , double)
            b = Resize<mode = "cubic">(x, , odd)
            outer = Shape<end = 2>(x)
            target = Concat<axis = 0>(outer, space)
            c = Resize<mode = "linear", antialias = 1>(x, , , target)
            d = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(
                x, , , target)
        }""",
        **_floats(double=[1, 1, 2, 2], odd=[1, 1, 0.7, 1.3]),
        **_ints(space=[4, 5]),
    ),
    "sampling": parse(
        """(float[n, 2, h, w] x, float[n, m, 3, 2] grid) => (a, b, c) {
            a = GridSample<padding_mode = "reflection">(x, grid)
            b = GridSample<mode = "cubic", align_corners = 1>(x, grid)
            c = GridSample<mode = "nearest", padding_mode = "border">(x, grid)
        }""",
        opset=20,
    ),
    "short-time transform of a signal without its last axis": parse(
        "(float[n, h] x) => (y) { y = STFT(x, step, window) }",
        **_ints(step=2),
        **_weights(window=(4,)),
    ),
    "einsum": parse(
        """(float[n, m, h] x, float[h, w] y, float[w, w] z) => (a, b, c, d) {
            a = Einsum<equation = "...ij,jk,kk->...ki">(x, y, z)
            b = Einsum<equation = "bij,bkj">(x, x)
            c = Einsum<equation = "jk,ll->">(y, z)
            d = Einsum<equation = "bij,bij->jb">(x, x)
        }"""
    ),
    "indexing": parse(
        """(float[h, w] x, int64[m, w] i, float[m, w] u, int64[n, 2] j) => (a, b, c, d) {
            a = GatherElements(x, i)
            b = ScatterElements<reduction = "add">(x, i, u)
            c = GatherND(x, j)
            d = CumSum<exclusive = 1, reverse = 1>(x, zero)
        }""",
        **_ints(zero=0),
    ),
    "unique rows": parse(
        """(int64[h, 2] x) => (a, b, c, d) { a, b, c, d = Unique<axis = 0, sorted = 0>(x) }"""
    ),
    "suppression": parse(
        """(float[n, h, 4] boxes, float[n, m, h] scores) => (kept) {
            kept = NonMaxSuppression(boxes, scores, most, overlap, least)
        }""",
        **_ints(most=[3]),
        **_floats(overlap=[0.1], least=[-0.5]),
    ),
    "bidirectional LSTM with lengths and peepholes": parse(
        """(float[h, n, 3] x, int32[n] short) => (y, hidden, memory) {
            lengths = Add(short, four)
            y, hidden, memory = LSTM<direction = "bidirectional", hidden_size = 5>(
                x, input, recurrent, bias, lengths, , , peep)
        }""",
        four=np.int32(4),
        **_weights(input=(2, 20, 3), recurrent=(2, 20, 5), bias=(2, 40), peep=(2, 15)),
    ),
    "GRU variants": parse(
        """(float[m, n, 3] x, float[1, n, 4] start) => (a, b) {
            a = GRU<hidden_size = 4, linear_before_reset = 1>(x, input, recurrent, bias, , start)
            y, b = GRU<
                hidden_size = 4, direction = "reverse", clip = 0.8,
                activations = ["HardSigmoid", "Softsign"],
                activation_alpha = [0.3], activation_beta = [0.4]
            >(x, input, recurrent, bias)
        }""",
        **_weights(input=(1, 12, 3), recurrent=(1, 12, 4), bias=(1, 24)),
    ),
    "branches of different sizes": parse(
        """(float[n, 2] x) => (y) {
            rows = Shape<end = 1>(x)
            many = Greater(rows, one)
            y = If(many) <
                then_branch = a() => (float[] r) { r = Concat<axis = 0>(x, x) },
                else_branch = b() => (float[] r) { r = Neg(x) }
            >
        }""",
        **_ints(one=1),
    ),
    "loop that grows a value and stops early": parse(
        """(float[n, 2] x) => (grown, sums) {
            grown, sums = Loop(ten, go, x) <
                body = step(int64 i, bool c, float[] old) => (bool again, float[] new, float[] sum) {
                    new = Concat<axis = 0>(old, x)
                    sum = ReduceSum<keepdims = 0>(new, zero)
                    size = Size(new)
                    again = Less(size, ten)
                }
            >
        }""",
        go=True,
        **_ints(ten=10, zero=[0]),
    ),
    "scan backwards over an inner axis": parse(
        """(float[n] start, float[n, m] x) => (last, totals) {
            last, totals = Scan(start, x) <
                num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                scan_output_axes = [1],
                body = step(float[n] old, float[n] column) => (float[n] new, float[n] shown) {
                    new = Add(old, column)
                    shown = Tanh(new)
                }
            >
        }"""
    ),
    "sequences": parse(
        """(float[3, m] x) => (a, b) {
            rows = SplitToSequence<keepdims = 0>(x)
            a = SequenceAt(rows, last)
            more = SequenceInsert(rows, a, zero)
            fewer = SequenceErase(more)
            b = ConcatFromSequence<axis = 1, new_axis = 1>(fewer)
        }""",
        **_ints(last=-1, zero=0),
    ),
    "local functions": parse(
        """(float[n, m] x) => (a, b) {
            a = local.Twice<slope = 0.5>(x)
            b = local.Leak(x)
        }""",
        functions="""
        <domain: "local", opset_import: ["": 21]>
        Leak<slope: float = 0.25>(x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }
        <domain: "local", opset_import: ["": 21, "local": 1]>
        Twice<slope>(x) => (y) {
            once = local.Leak<slope: float = @slope>(x)
            y = local.Leak<slope: float = @slope>(once)
        }""",
    ),
    "attention with a past": parse(
        """(float[n, 4, m, 8] q, float[n, 2, m, 8] k, float[n, 2, h, 8] past) => (y, keys, values) {
            y, keys, values = Attention<is_causal = 1>(q, k, k, , past, past)
        }""",
        opset=23,
    ),
    "integer products": parse(
        """(uint8[n, m, 7] a, uint8[n, 4, h, w] x, uint8 zero) => (p, c) {
            p = MatMulInteger(a, b, zero, b_zero)
            c = ConvInteger<group = 2, pads = [1, 0, 1, 2]>(x, f, zero, f_zero)
        }""",
        b=random_array((7, 3), np.uint8),
        b_zero=np.array([3, 200, 0], np.uint8),
        f=random_array((6, 2, 3, 3), np.uint8),
        f_zero=np.uint8(77),
    ),
    "products between dequantisations": parse(
        """(int8[m, 30] a, uint8[n, 5, h, w] x) => (p, c) {
            left = DequantizeLinear(a, scale, a_zero)
            right = DequantizeLinear<axis = 0>(b, scales, zeros)
            p = Gemm<transB = 1>(left, right, scales)
            image = DequantizeLinear(x, scale, x_zero)
            filter = DequantizeLinear<axis = 0>(f, scales, zeros)
            c = Conv<pads = [1, 1, 1, 1]>(image, filter, scales)
        }""",
        b=random_array((4, 30), np.int8),
        f=random_array((4, 5, 3, 3), np.int8),
        zeros=np.array([0, -5, 7, 100], np.int8),
        a_zero=np.int8(-3),
        x_zero=np.uint8(130),
        **_floats(scale=0.02, scales=[0.1, 0.01, 0.5, 0.03]),
    ),
    "scales along the inner axis": parse(
        """(int8[m, 3] a) => (p) {
            left = DequantizeLinear(a, scale)
            right = DequantizeLinear<axis = 0>(b, scales)
            p = MatMul(left, right)
        }""",
        b=random_array((3, 3), np.int8),
        **_floats(scale=0.02, scales=[0.1, 0.01, 0.5]),
    ),
}
