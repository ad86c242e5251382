"""Single nodes of ONNX Runtime's own operators, with each attribute and optional input."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
from onnx import helper, numpy_helper

from hexir.frontend.onnx.registry import CONTRIB_RULES, MICROSOFT

rng = np.random.default_rng(0)
F16, F32, I8, I32, U8 = np.float16, np.float32, np.int8, np.int32, np.uint8
BATCH, TOKENS, PAST = 2, 5, 3


@dataclass
class Fed:
    """An input of the model, whose first axes may have names. Any other array is an initializer."""

    array: np.ndarray
    names: tuple = ()


@dataclass
class Case:
    op_type: str
    inputs: tuple
    attributes: dict
    outputs: tuple = (0,)
    tolerance: float = 1e-5
    """For bytes, the steps by which a few may differ."""
    same_as: "Case | None" = None
    """What ONNX Runtime runs instead, if it has no kernel for this on the CPU."""
    domain: str = MICROSOFT


FAMILIES = {}


def node(op_type, *inputs, outputs=(0,), tolerance=1e-5, same_as=None, domain=None, **attributes):
    if domain is None:
        domain = MICROSOFT if (MICROSOFT, op_type) in CONTRIB_RULES else ""
    return Case(op_type, inputs, attributes, outputs, tolerance, same_as, domain)


def family(name):
    cases = FAMILIES[name] = {}

    def add(label, op_type, *inputs, **rest):
        key = f"{op_type} {label}".strip()
        assert key not in cases
        cases[key] = node(op_type, *inputs, **rest)

    return add


def model_of(cases, opset=21):
    """The nodes side by side, and their inputs."""
    nodes, declared, stored, results, feeds = [], [], [], [], {}
    for key, case in cases.items():
        names = ["" if x is None else f"{key}.in{i}" for i, x in enumerate(case.inputs)]
        for name, x in zip(names, case.inputs, strict=True):
            if isinstance(x, Fed):
                feeds[name] = array = np.asarray(x.array)
                sizes = zip(x.names, array.shape, strict=False)
                shape = [f"{n}{size}" if n else size for n, size in sizes]
                code = helper.np_dtype_to_tensor_dtype(array.dtype)
                shape += array.shape[len(shape) :]
                declared.append(helper.make_tensor_value_info(name, code, shape))
            elif name:
                stored.append(numpy_helper.from_array(np.asarray(x), name))
        made = [f"{key}.{i}" * (i in case.outputs) for i in range(max(case.outputs) + 1)]
        results += [helper.make_empty_tensor_value_info(name) for name in made if name]
        nodes.append(
            helper.make_node(case.op_type, names, made, key, None, case.domain, **case.attributes)
        )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(MICROSOFT, 1)]
    graph = helper.make_graph(nodes, "cases", declared, results, stored)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def normal(*shape, dtype=F32):
    return rng.standard_normal(shape).astype(dtype)


def positive(*shape, dtype=F32):
    return np.asarray(rng.uniform(0.01, 0.03, shape), dtype)


def integers(*shape, dtype=U8, high=256, low=0):
    return np.asarray(rng.integers(low, high, shape)).astype(dtype)


def tokens(*shape, n=TOKENS, dtype=F32):
    return Fed(normal(BATCH, n, *shape, dtype=dtype), ("batch", "n"))


def n_bits(k, n, bits=4, block=32, zeros=None, dtype=F32):
    """MatMulNBits' weights, scales and zero points, and its attributes."""
    count = -(-k // block)
    points = {
        "packed": integers(n, -(-count * bits // 8)),
        "float": rng.uniform(0, 1 << bits, (n, count)).astype(dtype),
    }
    stored = (
        integers(n, count, block * bits // 8),
        positive(n, count, dtype=dtype),
        points.get(zeros),
    )
    return stored, {"K": k, "N": n, "bits": bits, "block_size": block}


def _low_bit():
    add = family("low bit")

    def product(label, k, n, *form, bias=False, flat=False, dtype=F32, blocks=None, **rest):
        (b, *factors), attributes = n_bits(k, n, *form, dtype=dtype)
        factors = [x.ravel() if flat and x is not None else x for x in factors]
        last = blocks, normal(n, dtype=dtype) if bias else None
        add(label, "MatMulNBits", tokens(k, dtype=dtype), b, *factors, *last, **attributes, **rest)

    product("4 bits", 96, 37)
    product("2 bits", 80, 33, 2, 16, "packed", flat=True)
    product("8 bits", 150, 20, 8, 64, "packed", bias=True, accuracy_level=1)
    product("odd zero points", 70, 24, 4, 32, "packed", weight_prepacked=0)
    product("float zero points", 200, 70, 4, 128, "float")
    product("one short block", 40, 70, 4, 256)
    product("int8", 64, 48, accuracy_level=4, tolerance=2e-2)
    product("f16", 64, 40, 4, 32, "packed", dtype=F16, bias=True, tolerance=2e-3)
    product("g_idx", 64, 8, 4, 16, "float", blocks=rng.permutation(64).astype(I32) // 16)
    (b, scales, _), attributes = n_bits(32, 3)
    add("fed weights", "MatMulNBits", tokens(32), Fed(b), Fed(scales), **attributes)

    for kind, (k, n) in enumerate([(48, 7), (37, 9)]):
        stored = integers((k * n + 1) // 2), positive(-(-k * n // 32))
        attributes = {"K": k, "N": n, "block_size": 32, "quant_type": kind, "training_mode": kind}
        add(f"type {kind}", "MatMulBnb4", tokens(k), *stored, transB=1, **attributes)

    ids = Fed(np.array([[3, -1, 0], [36, 37, -38]]), ("batch",))
    for bits, zeros in [(4, None), (4, "packed"), (2, "packed"), (8, None)]:
        (b, scales, points), _ = n_bits(96, 37, bits, 32, zeros)
        table = b.reshape(37, -1), ids, scales, points
        add(f"{bits} bits, {zeros}", "GatherBlockQuantized", *table, bits=bits, block_size=32)
    codes = integers(40, 37, dtype=ml_dtypes.uint4, high=16)
    axes = {"gather_axis": 1, "quantize_axis": 0, "block_size": 16}
    add("uint4", "GatherBlockQuantized", codes, ids, positive(3, 37), **axes)
    codes, points = (integers(37, 2, n, dtype=ml_dtypes.int4, low=-8, high=8) for n in (130, 2))
    table = codes, ids, positive(37, 2, 2, dtype=F16), points
    add("int4", "GatherBlockQuantized", *table, quantize_axis=-1, tolerance=1e-3)


def _fused():
    add = family("fused")
    for op_type in ("Gelu", "FastGelu", "QuickGelu"):
        add("", op_type, tokens(7))
    for op_type in ("BiasGelu", "FastGelu"):
        add("with a bias", op_type, tokens(7), normal(7))
    add("as SiLU", "QuickGelu", tokens(7), alpha=1.0)

    add("", "FusedMatMul", tokens(7), normal(4, 7), transB=1, alpha=0.3)
    add("of a vector", "FusedMatMul", Fed(normal(7)), normal(7, 3), transA=1)
    a, b = Fed(normal(4, 2, 3, 5)), Fed(normal(4, 2, 3, 6))
    add("by batch", "FusedMatMul", a, b, transA=1, transBatchA=1, transBatchB=1)

    x, w = Fed(normal(4, 3)), normal(5, 4)
    both = {"transA": 1, "transB": 1, "alpha": 0.5, "beta": 2.0}
    add("Relu", "FusedGemm", x, w, normal(5), activation="Relu", **both)
    shape = {"activation_alpha": 0.3, "activation_beta": 0.4}
    add("HardSigmoid", "FusedGemm", x, normal(3, 2), activation="HardSigmoid", **shape)
    shape = {"activation_alpha": 0.3, "activation_gamma": 0.4}
    add("Selu", "FusedGemm", x, normal(3, 2), activation="Selu", **shape)

    image, filter = Fed(normal(2, 4, 6, 5), ("batch",)), normal(6, 2, 3, 2)
    window = {"group": 2, "strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 2]}
    rest = normal(6), Fed(normal(2, 6, 3, 5), ("batch",))
    add("Relu", "FusedConv", image, filter, *rest, activation="Relu", kernel_shape=[3, 2], **window)
    for name, params in {
        "Clip": [-1.0, 2.0],
        "LeakyRelu": [0.2],
        "HardSigmoid": [0.1, 0.3],
    }.items():
        activation = {"activation": name, "activation_params": params}
        add(name, "FusedConv", image, filter, group=2, auto_pad="SAME_UPPER", **activation)

    add("", "SimplifiedLayerNormalization", tokens(9), normal(9))
    options = {"axis": -2, "epsilon": 0.1, "stash_type": 1, "outputs": (0, 1)}
    add("of two axes", "SimplifiedLayerNormalization", tokens(3, 4), normal(3, 4), **options)
    for op_type, affine in {
        "SkipLayerNormalization": 3,
        "SkipSimplifiedLayerNormalization": 2,
    }.items():
        add("", op_type, tokens(9), tokens(9), normal(9))
        skip = Fed(normal(TOKENS, 9), ("n",))
        add(
            "whole", op_type, tokens(9), skip, *normal(affine, 9), epsilon=0.1, outputs=(0, 1, 2, 3)
        )
        halves = tokens(9, dtype=F16), tokens(9, dtype=F16), *normal(affine, 9, dtype=F16)
        add("f16", op_type, *halves, outputs=(0, 3), tolerance=2e-3)

    def ids(high, batch=BATCH):
        return Fed(integers(batch, TOKENS, dtype=I32, high=high), ("batch" * (batch > 1), "n"))

    tables, affine = (normal(11, 8), normal(6, 8)), normal(2, 8)
    add("", "EmbedLayerNormalization", ids(11), None, *tables, None, *affine, outputs=(0, 1))
    mask = Fed(I32([[1, 1, 1, 0, 0], [1] * 5]), ("batch", "n"))
    inputs = ids(11), ids(2), *tables, normal(2, 8), *affine, mask, ids(6, 1)
    options = {"epsilon": 0.1, "mask_index_type": 1, "outputs": (0, 1, 2)}
    add("whole", "EmbedLayerNormalization", *inputs, **options)
    tables = [integers(*shape) for shape in ((11, 8), (6, 8), (2, 8), (8,), (8,))]
    inputs = ids(11), ids(2), *tables, mask, *positive(5), *integers(5)
    add("", "QEmbedLayerNormalization", *inputs, epsilon=0.1, outputs=(0, 1))


def _masks(total):
    def flags(*shape):
        found = integers(BATCH, *shape, total, dtype=I32, high=2)
        found[..., 0] = 1
        return Fed(found, ("batch", *["n"] * len(shape), "n"))

    return {
        "lengths": Fed(I32([3, total]), ("batch",)),
        "ends and starts": Fed(I32([4, total, 0, 2]), ("twice",)),
        "padding": flags(),
        "each query": flags(TOKENS),
    }


def cache(heads, length=PAST, name="past", dtype=F32):
    return Fed(normal(BATCH, heads, length, 16, dtype=dtype), ("batch", "", name))


def _attention():
    add = family("attention")
    weights, total = (normal(12, 96) / 3, normal(96)), PAST + TOKENS
    for label, mask in _masks(TOKENS).items():
        add(label, "Attention", tokens(12), *weights, mask, num_heads=2)
    sizes = {"qkv_hidden_sizes": [40, 40, 16], "scale": 0.1, "mask_filter_value": -2.0}
    add("sizes", "Attention", tokens(12), *weights, mask, num_heads=4, **sizes)
    past = Fed(normal(2, BATCH, 2, PAST, 16), ("", "batch", "", "past"))
    causal = {"num_heads": 2, "unidirectional": 1, "outputs": (0, 1)}
    idle = {"do_rotary": 0, "past_present_share_buffer": 0}
    add("past", "Attention", tokens(12), *weights, _masks(total)["padding"], past, **causal, **idle)
    bias = Fed(normal(1, 2, TOKENS, TOKENS), ("", "", "n", "n"))
    add(
        "bias",
        "Attention",
        tokens(12),
        *weights,
        None,
        None,
        bias,
        rotary_embedding_dim=32,
        **causal,
    )

    x, small = (
        Fed(integers(BATCH, TOKENS, 12), ("batch", "n")),
        {"dtype": I8, "low": -60, "high": 60},
    )
    inputs = x, integers(12, 96, **small), normal(96), positive() / 4
    add("", "QAttention", *inputs, positive(), num_heads=2, scale=0.1)
    rest = positive(96), _masks(total)["padding"], U8(120), integers(96, **small), past
    add("whole", "QAttention", *inputs, *rest, mask_filter_value=-3.0, **causal, **idle)

    op_type = "MultiHeadAttention"
    for label in ("lengths", "padding", "each query"):
        cross = tokens(32), tokens(32, n=7), tokens(8, n=7), normal(72), _masks(7)[label]
        add(label, op_type, *cross, num_heads=2, mask_filter_value=-3.0, scale=0.2)
    add("heads", op_type, tokens(32), cache(2), cache(2), normal(96), num_heads=2)
    bias = Fed(normal(BATCH, 1, TOKENS, total), ("batch", "", "n", "n"))
    inputs = *(tokens(32) for _ in "qkv"), normal(96), None, bias, cache(2), cache(2)
    add("past", op_type, *inputs, **{**causal, "outputs": (0, 1, 2)})
    one = tokens(32, n=1), tokens(32, n=7), tokens(32, n=7)
    add("one query", op_type, *one, num_heads=2, unidirectional=1)
    packed = tokens(2, 3, 16)
    apart = [
        Fed(packed.array[:, :, :, i].reshape(BATCH, TOKENS, 32), packed.names) for i in range(3)
    ]
    options = {"num_heads": 2, "same_as": node(op_type, *apart, num_heads=2)}
    add("packed", op_type, packed, **options)
    add("packed pair", op_type, apart[0], Fed(packed.array[:, :, :, 1:], packed.names), **options)

    op_type, tables = "RotaryEmbedding", normal(2, 12, 4)
    positions = Fed(integers(BATCH, TOKENS, dtype=np.int64, high=12), ("batch", "n"))
    add("", op_type, tokens(24), positions, *tables, scale=1.0, is_packed_batching=0)
    add("from an offset", op_type, tokens(24), Fed(np.array([6])), *tables, interleaved=1)
    part = {"num_heads": 2, "rotary_embedding_dim": 8}
    add("of a part", op_type, tokens(24), positions, *tables, **part)
    add("of heads", op_type, cache(2, TOKENS, "n"), positions, *tables, interleaved=1, **part)


def grouped(lengths, n, held=None, name="past", packed=False, dtype=F32):
    """GroupQueryAttention's first seven inputs, for four heads that share two."""

    def rows(x):
        return Fed(x.array[: len(lengths)], x.names)

    qkv = [128, None, None] if packed else [64, 32, 32]
    new = [size and rows(tokens(size, n=n, dtype=dtype)) for size in qkv]
    past = [None if held is None else rows(cache(2, held, name, dtype)) for _ in "kv"]
    return *new, *past, Fed(I32(lengths) - 1, ("batch",)), Fed(I32(max(lengths)))


def _grouped_attention():
    add_node = family("grouped attention")
    op_type, heads = "GroupQueryAttention", {"num_heads": 4, "kv_num_heads": 2}

    def add(label, *inputs, **rest):
        add_node(label, op_type, *inputs, **heads, outputs=(0, 1, 2), **rest)

    tables, none = normal(2, 20, 8), (None, None)
    idle = {
        "qk_output": 0,
        "sliding_window_cache": 0,
        "k_quant_type": "NONE",
        "v_quant_type": "NONE",
    }
    add("prompt", *grouped([5, 5], 5), kv_cache_bit_width=0, **idle)
    add("empty past", *grouped([5, 5], 5, 0, packed=True), *tables, do_rotary=1, scale=0.1)
    add("token", *grouped([7, 7], 1, 6), *tables, do_rotary=1, rotary_interleaved=1)
    add("window", *grouped([9], 4, 5), local_window_size=3, softcap=1.5)
    positions = Fed(integers(BATCH, 1, dtype=np.int64, high=20), ("batch", "n"))
    add("positions", *grouped([4, 4], 1, 3), *tables, positions, do_rotary=1)
    positions = Fed(integers(BATCH, 5, dtype=np.int64, high=12), ("batch", "n"))
    add("positions of a prompt", *grouped([5, 5], 5), *tables, positions, do_rotary=1)
    bias = Fed(normal(1, 4, 3, 7), ("", "", "n", "n"))
    add("bias", *grouped([7], 3, 4), *none, None, bias, softcap=2.0)
    add("sinks", *grouped([7], 3, 4), *none, *none, normal(4))
    add("smooth", *grouped([3, 3], 3), smooth_softmax=1)
    add("both ways", *grouped([3, 5], 5), causal=0)
    add("f16", *grouped([7], 2, 5, dtype=F16), *tables.astype(F16), do_rotary=1, tolerance=3e-3)
    add("buffer", *grouped([3, 7], 1, 10, ""), *tables, do_rotary=1, local_window_size=4)
    add("prompt in a buffer", *grouped([4, 4], 4, 10, ""), *none, None, Fed(normal(2, 1, 4, 4)))
    add("buffer that grows", *grouped([7], 3, 4, ""))

    def normed(x, weight, epsilon):
        each = x.array.reshape(BATCH, 3, -1, 16)
        each = each / np.sqrt((each**2).mean(-1, keepdims=True) + F32(epsilon)) * weight
        return Fed(each.reshape(x.array.shape), x.names)

    (q, k, *rest), weights = grouped([3, 3], 3), normal(2, 16)
    for label, own in {
        "norms": {},
        "own epsilons": {"q_norm_epsilon": 1.0, "k_norm_epsilon": 2.0},
    }.items():
        inputs = map(normed, (q, k), weights, own.values() or (0.5, 0.5))
        plain = node(op_type, *inputs, *rest, **heads, outputs=(0, 1, 2))
        add(label, q, k, *rest, *[None] * 7, *weights, qk_norm_epsilon=0.5, same_as=plain, **own)


def _integers():
    add = family("integers")

    def quantised(*shape, dtype=U8):
        return Fed(integers(*shape, dtype=dtype), ("batch",)), *target(dtype, 1)

    def target(dtype=U8, times=2):
        middle = integers(low=120, high=136) if dtype == U8 else I8(-7)
        return positive() * F32(times), middle

    # Within 7 bits, or ONNX Runtime's sums of pairs saturate on AVX2.
    def weights(*shape):
        return integers(*shape, dtype=I8, low=-60, high=60)

    b, (a, a_scale, a_zero) = weights(20, 9), quantised(2, 3, 20)
    add("", "DynamicQuantizeMatMul", tokens(20), b, positive())
    add("whole", "DynamicQuantizeMatMul", tokens(20), b, positive(9), weights(9), normal(9))
    add("", "MatMulIntegerToFloat", a, b, a_scale, positive())
    add("whole", "MatMulIntegerToFloat", a, b, a_scale, positive(9), a_zero, weights(9), normal(9))
    add("", "QGemm", *quantised(2, 20), b, positive(), I8(3), alpha=0.5)
    right = b.T, positive(9), weights(9), integers(9, dtype=I32, high=9999)
    add("whole", "QGemm", *quantised(20, 3), *right, *target(times=10), transA=1, transB=1)

    x, matrices = Fed(normal(4, 2, 6), ("n", "batch")), (weights(2, 6, 20), weights(2, 5, 20))
    options = {"hidden_size": 5, "outputs": (0, 1, 2), "tolerance": 3e-2}
    factors = positive(1) / 2, I8([2]), positive(1) / 2, I8([-3])
    add("", "DynamicQuantizeLSTM", x, *(m[:1] for m in matrices), *[None] * 5, *factors, **options)
    given = normal(2, 40), Fed(I32([4, 2]), ("batch",)), *normal(2, 2, 2, 5), normal(2, 15)
    factors = [x for _ in "wr" for x in (positive(2, 20) / 2, np.zeros((2, 20), I8))]
    options |= {"direction": "bidirectional", "clip": 3.0, "input_forget": 1}
    options |= {"activations": ["HardSigmoid", "Tanh", "Tanh"] * 2}
    options |= {"activation_alpha": [0.2, 0.3], "activation_beta": [0.5, 0.4]}
    add("whole", "DynamicQuantizeLSTM", x, *matrices, *given, *factors, **options)

    add("", "QuantizeLinear", tokens(4), positive(4), integers(4), axis=-1)
    add("", "DequantizeLinear", quantised(2, 3, 4)[0], positive(4), integers(4), axis=2)
    for op_type in ("QLinearAdd", "QLinearMul"):
        add("", op_type, *quantised(2, 3, 9), *quantised(2, 1, 9), *target())
        signed = [x for _ in "ab" for x in quantised(2, 9, dtype=I8)]
        add("signed", op_type, *signed, *target(I8))
        a, b, y_scale = quantised(2, 9)[:2], quantised(2, 9)[:2], F32(0.1)
        zeros = node(op_type, *a, U8(0), *b, U8(0), y_scale, U8(0))
        add("without zero points", op_type, *a, None, *b, None, y_scale, same_as=zeros)
    flags = Fed(integers(2, 9, dtype=bool, high=2), ("batch",))
    add("", "QLinearWhere", flags, *quantised(2, 9), *quantised(2, 1), *target())
    add("", "QLinearConcat", *target(), *quantised(2, 9), *quantised(2, 4), axis=-1)
    add("", "QLinearSigmoid", *quantised(2, 9), F32(1 / 256), U8(0))
    add("", "QLinearLeakyRelu", *quantised(2, 9, dtype=I8), *target(I8), alpha=0.3)
    for opset in (12, 13):
        shares = *quantised(2, 3, 4), F32(1 / 256), U8(0)
        add(f"of opset {opset}", "QLinearSoftmax", *shares, opset=opset, axis=1)
    window = {"kernel_shape": [3, 2], "strides": [2, 1]}
    for last in (0, 1):
        image, layout = quantised(2, 6, 6, 6), {"channels_last": last}
        add(f"{last=}", "QLinearGlobalAveragePool", *image, *target(times=0.2), **layout)
        padding = {"auto_pad": "SAME_LOWER"} if last else {"pads": [1, 0, 1, 1]}
        rest = {"ceil_mode": 1 - last, "count_include_pad": last}
        add(
            f"{last=}",
            "QLinearAveragePool",
            *image,
            *target(),
            **window,
            **padding,
            **layout,
            **rest,
        )
        filter = weights(8, 3, 3, 2), positive(8), np.zeros(8, I8)
        inputs = *image, *filter, *target(times=10), integers(8, dtype=I32, high=9999)
        rest = {"group": 2, "dilations": [1, 2 - last]}
        add(f"{last=}", "QLinearConv", *inputs, **window, **padding, **layout, **rest)
    inputs = *image, *target(times=0.2)
    pooled = node("QLinearGlobalAveragePool", *inputs)
    add("", "QLinearReduceMean", *inputs, axes=[2, -1], keepdims=1, same_as=pooled)


for _add_cases in (_low_bit, _fused, _attention, _grouped_attention, _integers):
    _add_cases()
