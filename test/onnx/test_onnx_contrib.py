"""ONNX Runtime's own operators, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from contrib_cases import (
    FAMILIES,
    grouped,
    integers,
    model_of,
    n_bits,
    node,
    normal,
    positive,
    tokens,
)

import hexir
from hexir import HexirError
from hexir.dialect import ops
from hexir.frontend.onnx import import_model
from hexir.frontend.onnx.registry import CONTEXT, CONTRIB_RULES
from hexir.passes.prepare.pack_blocks import pack_blocks

from support.onnx_models import assert_close, numpy_meaning, onnx_runtime, parse

CASES = {key: case for cases in FAMILIES.values() for key, case in cases.items()}

OLD_NORM = node(
    "LayerNormalization", tokens(3, 4), *normal(2, 3, 4), axis=2, epsilon=0.1, stash_type=1
)


def check(cases, results, opset=21):
    for key, case in cases.items():
        for name, wanted in onnx_runtime(*model_of({key: case.same_as or case}, opset)).items():
            found = np.asarray(results[name])
            if wanted.dtype.itemsize > 1:
                assert_close({name: found}, {name: wanted}, case.tolerance)
                continue
            # Bytes may round the other way where the real number is near a half.
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), name
            steps = np.abs(found.astype(int) - wanted)
            assert steps.max() <= 1 and steps.mean() <= 0.1, name


@pytest.mark.parametrize("key", CASES)
def test_the_imported_graph_means_the_same(key):
    check({key: CASES[key]}, numpy_meaning(*model_of({key: CASES[key]})))


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_a_compiled_sample_gives_the_same(family):
    cases = dict(list(FAMILIES[family].items())[:: 1 if family == "low bit" else 4])
    model, inputs = model_of(cases)
    check(cases, hexir.compile(model, cpu="native").run(inputs))


def test_the_cases_use_every_attribute_and_input():
    for (_, op_type), rule in CONTRIB_RULES.items():
        cases = [case for case in (*CASES.values(), OLD_NORM) if case.op_type == op_type]
        used = {name for case in cases for name in case.attributes} | set(CONTEXT)
        for case in cases:
            used |= {n for n, x in zip(rule.parameters, case.inputs, strict=False) if x is not None}
        wanted = {name for name, p in rule.parameters.items() if p.annotation is not None}
        assert wanted <= used, op_type


def test_layer_normalization_before_opset_17():
    check({"old": OLD_NORM}, numpy_meaning(*model_of({"old": OLD_NORM}, 14)), 14)


STORED, SIZES = n_bits(32, 4)
TABLES = normal(2, 20, 8)
HEADS = {"num_heads": 4, "kv_num_heads": 2}


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (node("QuickGelu", tokens(3), beta=1.0), "it has no attribute 'beta'"),
        (node("QuickGelu", tokens(3), alpha=1), "the attribute 'alpha' must be of type float"),
        (node("Gelu", tokens(3), normal(3)), "it cannot have 2 input(s)"),
        (node("Gelu", tokens(3), outputs=(0, 1)), "only 1 of its outputs can be computed"),
        (node("BiasGelu", tokens(3), None), "its input 'bias': it is missing"),
        (node("MatMulNBits", tokens(32), *STORED, N=4, block_size=32), "'K' is missing"),
        (node("MatMulNBits", tokens(32), *STORED, **SIZES | {"bits": 3}), "bits=3 is not one of"),
        (node("MatMulNBits", tokens(32), *STORED, **SIZES | {"N": 5}), "cannot reshape ui8[4"),
        (node("MatMulNBits", tokens(32), *STORED, **SIZES, weight_prepacked=1), "prepacked=1"),
        (node("FusedConv", tokens(3), normal(1, 5, 1), activation="Exp"), "activation='Exp'"),
        (node("Attention", tokens(4), normal(4, 12), num_heads=3), "into 3 heads"),
        (node("GroupQueryAttention", *grouped([3], 3), **HEADS, do_rotary=1), "needs cos_cache"),
        (
            node("GroupQueryAttention", *grouped([3], 3), *[None] * 9, np.int32([3]), **HEADS),
            "its input 'query_seqlens': it is not supported",
        ),
    ],
)
def test_what_is_unknown_or_does_not_fit_is_refused(case, cause, ir_context):
    with pytest.raises(HexirError, match=r"^node 'it' ") as raised:
        import_model(model_of({"it": case})[0])
    assert cause in str(raised.value)


def test_a_cache_with_unused_places_needs_a_fixed_length():
    cases = {"it": node("GroupQueryAttention", *grouped([3, 7], 1, 6), **HEADS, outputs=(0, 1, 2))}
    model, inputs = model_of(cases)
    with pytest.raises(HexirError, match=r"after the 6 places of the cache.*-dim"):
        numpy_meaning(model, inputs)
    check(cases, numpy_meaning(model, inputs, {"past6": 6}))


@pytest.mark.slow
def test_a_cache_that_grows_can_be_state():
    def step(n, held):
        inputs = *grouped([held + n], n, held), *TABLES
        return model_of({"it": node("GroupQueryAttention", *inputs, **HEADS, **options)})

    options = {"do_rotary": 1, "outputs": (0, 1, 2)}
    model, state = step(2, 3)[0], "it.in3=it.1,it.in4=it.2"
    for cache in model.graph.input[3:5]:
        cache.type.tensor_type.shape.dim[3].dim_param = "head"  # As onnxruntime-genai writes it.
    with pytest.raises(HexirError, match="the result fixes head; compile it with -dim=head=16"):
        hexir.compile(model, state=state, dims={"batch1": 1})
    module = hexir.compile(model, state=state, dims={"batch1": 1, "head": 16}, cpu="native")
    session, past = module.session(), {}
    for n, held in [(4, 0), (1, 4), (3, 5)]:
        inputs = step(n, held)[1]
        y, past["it.in3"], past["it.in4"] = onnx_runtime(model, inputs | past).values()
        assert_close(session.run({k: x for k, x in inputs.items() if k not in past}), {"it.0": y})


def blocked_weights():
    """Each way in which a file holds a matrix in blocks."""
    (b, scales, zeros), sizes = n_bits(250, 256, 4, 64, "packed")
    (table, factors, _), _ = n_bits(256, 256, 2, 16, dtype=np.float16)
    attributes = ", ".join(f"{key} = {value}" for key, value in sizes.items())
    model = parse(
        f"""(float[3, 250] x, int64[3] ids) => (bits, rows, columns, embedded, tied, halves) {{
            bits = com.microsoft.MatMulNBits<{attributes}>(x, b, scales, zeros)
            halves = com.microsoft.GatherBlockQuantized<bits = 2, block_size = 16>(table, ids, factors)
            w = DequantizeLinear<axis = 0, block_size = 32>(signed, by_row, signed_zeros)
            rows = MatMul(x, w)
            v = DequantizeLinear<axis = 1, block_size = 128>(bytes, by_column)
            columns = Gemm<transB = 1>(x, v)
            e = DequantizeLinear<axis = 1, block_size = 32>(unsigned, by_token)
            embedded = Gather(e, ids)
            turned = Transpose(e)
            tied = MatMul(embedded, turned)
        }}""",
        b=b,
        scales=scales,
        zeros=zeros,
        table=table.reshape(256, -1),
        factors=factors,
        signed=integers(250, 256, dtype=ml_dtypes.int4, low=-8, high=8),
        signed_zeros=integers(8, 256, dtype=ml_dtypes.int4, low=-8, high=8),
        by_row=positive(8, 256),
        bytes=integers(256, 250, dtype=np.int8),
        by_column=positive(256, 2),
        unsigned=integers(250, 256, dtype=ml_dtypes.uint4, high=16),
        by_token=positive(250, 8),
    )
    model.opset_import.add(domain="com.microsoft", version=1)
    return model, {"x": normal(3, 250), "ids": np.array([249, 0, -17])}


def test_weights_in_blocks_stay_packed(device, tmp_path):
    model, inputs = blocked_weights()
    module = hexir.compile(model, cpu="native", placement=f"*={device}")
    module.save(tmp_path / "m.hxb")
    results, expected = module.run(inputs), onnx_runtime(model, inputs)
    assert_close({"halves": results.pop("halves")}, {"halves": expected.pop("halves")}, 1e-3)
    assert_close(results, expected)
    # Any one of the matrices would take 250 kB as floats, and CUDA's code takes 180.
    assert (tmp_path / "m.hxb").stat().st_size < model.ByteSize() + 200_000


@pytest.mark.parametrize("level", range(5))
def test_only_accuracy_level_4_allows_int8_products(level, ir_context):
    stored, sizes = n_bits(64, 48)
    case = node("MatMulNBits", tokens(64), *stored, accuracy_level=level, **sizes)
    program = import_model(model_of({"it": case})[0])
    pack_blocks(program)
    (matrix,) = program.main.find(ops.Dequantize)
    assert matrix.op.int8_products == (level == 4)


def test_the_ir_of_packed_weights_reads_back(hexir_main):
    stored, sizes = n_bits(64, 48)
    onnx.save(model_of({"it": node("MatMulNBits", tokens(64), *stored, **sizes)})[0], "m.onnx")
    hexir_main("m.onnx", "-emit=mlir", "-o", "m.mlir")
    assert "hexir.dequantize " in hexir_main("m.mlir", "-emit=mlir-hetero").stdout
