"""The short syntax: what is printed reads back, and a mistake is reported where it is."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hexir import HexirError
from hexir.dialect import dims, folding, ops
from hexir.dialect.builder import Builder
from hexir.dialect.context import ir_context, operand_names
from hexir.dialect.graph import Program
from hexir.dialect.interpreter import interpret
from hexir.dialect.syntax import format_program
from hexir.dialect.types import ALL_DTYPES, BOOL, F32, I32, I64, TensorType
from hexir.frontend.detect import read_bytes
from hexir.frontend.text import read_program
from hexir.passes.prepare.checks import check_limits

from conformance.op_cases import ATTRIBUTES

SAMPLE = """\
func.func @main(%x: tensor<3x2xf64>) -> tensor<3x2xf64> {
  %w = hexir.constant dense<[[0.5, -2.0], [4.0, 1.0]]> : tensor<2x2xf64>
  %y = hexir.linear %x, %w {device = "cuda"} : (tensor<3x2xf64>, tensor<2x2xf64>) -> tensor<3x2xf64>
  %s = hexir.add %y, %x : tensor<3x2xf64>
  %r = hexir.leaky_relu %s : tensor<3x2xf64> 0.1
  return %r : tensor<3x2xf64>
}
"""
PRODUCT_OF_SUMS = "*".join(f"(n + m{i})" for i in range(30))
DOUBLING_ALIASES = "#a0 = [1]\n" + "".join(f"#a{i + 1} = [#a{i}, #a{i}]\n" for i in range(60))


@pytest.fixture(autouse=True, scope="module")
def _context():
    with ir_context():
        yield


def generic(program):
    return program.module.operation.get_asm(print_generic_op_form=True)


def read_back(program):
    return read_program(format_program(program, self_contained=True), "printed", {})


def program_with_every_kind_of_op():
    n = dims.symbol("n")
    shapes = {"x": (n, 4), "image": (1, 2, 5, 5)}
    inputs = {name: TensorType(shape, F32) for name, shape in shapes.items()}
    program = Program.create({**inputs, 'odd "name"/é': TensorType((3,), I32)})
    g = Builder(program)
    x, image, whole = program.main.inputs
    flags = g(ops.Less(), x, 0)
    for definition in ops.OPS.values():
        if issubclass(definition, ops.Elementwise) and definition is not ops.Select:
            op = definition(*ATTRIBUTES.get(definition, []))
            dtype = next(each for each in (F32, I32, *op.accepts) if each in op.accepts)
            operand = x if dtype == F32 else g.cast(whole, dtype)
            g(op, *[operand] * len(operand_names(definition)))
    g(ops.Select(), flags, x, x)
    g(ops.Elu(float("inf")), g(ops.Gelu(approximate=True), x))
    window = {"strides": (2, 2), "dilations": (1, 1), "low": (1, 1), "high": (1, 0)}
    g(ops.Conv(**window), image, g.constant(np.ones((3, 2, 3, 3), F32)))
    g(ops.Pool("max", (2, 2), **window), image)
    g(ops.Linear(), x, g.transpose(x, (1, 0)))
    g.broadcast(g.reshape(x, (1, 2 * n, 2)), (3, 2 * n, 2))
    g(ops.Pad((0, 1), (n, 0)), g.concat([x, g.slice(x, 1, 3, 2, -1)], 1), 0)
    g(ops.Scatter("sum"), x, whole, g(ops.Gather(), x, whole))
    g(ops.LayerNorm(1e-12), g(ops.Softmax(), g(ops.Scan(), x)), 1, 0)
    count = g(ops.Reduce("sum", (0, 1)), g(ops.ArgSort(descending=True), x))
    g(ops.Iota(g.bind(count, limit=n)))
    g.require(n - 2, 'a "message"\nof two lines')
    g.effect(ops.Print(), g(ops.Transfer(), g.known(np.array([n, 4], object))))
    flag = g(ops.Less(), count, 3)
    (chosen,) = g.branch(flag, lambda: [x], lambda: [g.concat([x, x], 0)])
    _, grown = g.loop([flag, x], lambda carried: [flag, g.concat([carried[1], x], 0)])
    program.set_outputs({"chosen": chosen, "grown": grown})
    return program


def test_every_kind_of_op_reads_back():
    program = program_with_every_kind_of_op()
    assert '"hexir.' not in format_program(program)
    assert generic(read_back(program)) == generic(program)


def test_the_generic_form_is_read_too():
    program = program_with_every_kind_of_op()
    assert generic(read_program(generic(program), "generic", {})) == generic(program)


@pytest.mark.parametrize("dtype", sorted(ALL_DTYPES, key=str), ids=str)
def test_constants_and_computed_weights_keep_their_bits(dtype):
    noise = np.random.default_rng(0).integers(0, 2 if dtype == BOOL else 256, 1600, np.uint8)
    arrays = {"small": noise.view(dtype)[:7], "large": noise.view(dtype)}
    program = Program.create({})
    program.set_outputs({key: Builder(program).constant(array) for key, array in arrays.items()})
    for name, array in interpret(read_back(program), {}).items():
        assert array.tobytes() == arrays[name].tobytes()


def test_source_names_read_back():
    program = Program.create({"x": TensorType((2,), I64)})
    g = Builder(program)
    with g.source('layer/0 "a"'):
        first = g(ops.Neg(), program.main.inputs[0])
    with g.source("hexir.second"):
        g.absorb(first.producer)
        program.set_outputs({"y": g(ops.Abs(), first)})
    copy = read_back(program)
    names = [node.names for node in copy.main.nodes]
    assert names == [['layer/0 "a"'], ['layer/0 "a"', "hexir.second"]]


@pytest.mark.parametrize(
    "content",
    [
        SAMPLE.replace("\n", "\r\n").encode(),
        SAMPLE.replace("\n", "\r").encode(),
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        SAMPLE.replace("\n", " // größe → {\n").encode(),
        SAMPLE.replace("\n", " // größe\n").encode("latin-1"),
        SAMPLE.replace(" : ", "\n\t: ").encode(),
        f"module {{ {' '.join(SAMPLE.split())} }}".encode(),
        SAMPLE.replace("@main", "@layer").encode(),
    ],
)
def test_text_as_people_save_it(content):
    x = np.array([[1.0, 2.0], [3.0, -4.0], [0.0, 1.0]])
    total = x @ [[0.5, -2.0], [4.0, 1.0]] + x
    result = interpret(read_bytes(content, "saved", {}), {"arg0": x})["result0"]
    np.testing.assert_array_equal(result, np.where(total < 0, 0.1 * total, total))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("hexir.add", "hexir.ad", "4:8: unknown op 'hexir.ad'; did you mean 'hexir.add'?"),
        ("hexir.add", "arith.addf", "4:8: unknown op 'arith.addf'"),
        ("%y, %x", "%y %x", "4:21: expected 2 operands of hexir.add, found '%x'"),
        ("%y, %x", "%y, %x, %x", "4:24: expected only 2 operands of hexir.add"),
        ("%y, %x", "%y, %z", "4:22: use of undeclared SSA value name '%z'"),
        ("%y, %x", "%y, %w", "4:22: use of value '%w' expects different type"),
        (" 0.1", "", "5:45: expected the alpha of hexir.leaky_relu, a number, found 'return'"),
        ("1.0]]>", "1.0]>", "2:29: this '[' is never closed"),
        ('"cuda"', '"cuda', "3:38: this string never ends"),
        ('"cuda"', '"é", q = ?', "3:46: expected attribute value"),
        ('"cuda"', '"cuda", axis = 1', "3:8: hexir.linear: has no attribute 'axis'"),
        ("2x2xf64", "2x2xf80", "2:8: hexir.constant: the element type f80 is not supported"),
        ("hexir.add %y, %x", "hexir.transpose %y", "4:8: hexir.transpose needs the attribute"),
        ("hexir.add", "hexir.linear", "4:8: hexir.linear: the inner sizes of f64[3, 2] and"),
        ('"cuda"', "1", "3:8: hexir.linear: its device must be a string"),
        ('"cuda"', r'"\FF"', "3:38: this string is not UTF-8"),
        ('"cuda"', '"cuda", n = 1 : i128', "3:54: the type i128 is not supported"),
        ("2x2xf64", "4294967296 x 4294967296xf64", "2:58: this tensor has too many elements"),
        ("%y, %x", "%y, %x#2000000000", "4:22: there is no such result"),
        ('"cuda"', f'"cuda", n = {"9" * 1001}', "3:50: this number is too long"),
        ("xf64> {", 'xf64> attributes {device = "cuda"} {', "func.func: has no attribute 'device'"),
        ("return %r", 'return {device = "cuda"} %r', "func.return: has no attribute 'device'"),
        ("func.func", f"{DOUBLING_ALIASES}func.func", "this alias expands to too much"),
        ("%s = hexir.add %y, %x", "%s = call @f(%y, %x)", "4:1: this is lowered code"),
        ("[0.5", "[" * 70, "brackets nest more than 64 deep"),
        ("%s =", "%s\u00a0=", "4:5: unexpected '\\xa0'"),
    ],
)
def test_a_mistake_is_reported_with_its_place(old, new, message):
    with pytest.raises(HexirError) as caught:
        read_program(SAMPLE.replace(old, new), "m.mlir", {})
    assert str(caught.value).startswith("m.mlir:")
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('symbol = "_size1"', 'symbol = "n"', "the size 'n' is already defined"),
        ('defines = ["_size2"]', "defines = []", "can only give a value"),
        ('size = "n - 2"', f'size = "{PRODUCT_OF_SUMS}"', "too complex"),
        ('size = "n - 2"', 'size = "n' + " // m" * 200 + '"', "too complex"),
        (
            'size = "n - 2"',
            'size = "n' + "".join(f" % m{i}" for i in range(30)) + '"',
            "too complex",
        ),
        ('size = "n - 2"', f'size = "n * {2**64}"', "does not fit 64 bits"),
        ('symbol = "_size1"', 'symbol = "%0"', "a size cannot be called '%0'"),
        ("hexir.symbols", "hexir.bounds = {n = [1.5, 2.5]}, hexir.symbols", "is malformed"),
        ("hexir.symbols", "hexir.supplied, hexir.symbols", "has no attribute 'hexir.supplied'"),
    ],
    ids=[
        "defined twice",
        "not defined",
        "wide",
        "deep",
        "long",
        "huge",
        "reserved",
        "bounds",
        "stray",
    ],
)
def test_sizes_are_checked(old, new, message):
    with pytest.raises(HexirError, match=message):
        read_program(format_program(program_with_every_kind_of_op()).replace(old, new), "m", {})


UNNAMED = """
func.func @main(%a: tensor<?x?xf32>, %b: tensor<?x4xf32>, %c: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %p = hexir.linear %a, %b : (tensor<?x?xf32>, tensor<?x4xf32>) -> tensor<?x4xf32>
  %s = hexir.add %p, %c : tensor<?x4xf32>
  return %s : tensor<?x4xf32>
}"""


def test_unnamed_sizes_that_must_agree_share_a_name():
    program = read_program(UNNAMED, "m", {"arg1:0": 7, "arg2:0": (1, 9)})
    rows = dims.symbol("arg0:0")
    assert [x.shape for x in program.main.inputs] == [(rows, 7), (7, 4), (rows, 4)]
    assert program.main.outputs[0].shape == (rows, 4)
    assert program.bounds == {"arg0:0": (1, 9)}


@pytest.mark.parametrize("operands", ["%sum{0}, %x{0}", "%x{0}, %sum{0}"])
def test_a_long_chain_of_unnamed_sizes_shares_one_name(operands):
    inputs = ", ".join(f"%x{i}: tensor<?xf32>" for i in range(300))
    lines = (f"%sum{i + 1} = hexir.add {operands.format(i)} : tensor<?xf32>" for i in range(300))
    text = f"func.func @main(%sum0: tensor<?xf32>, {inputs}) {{ {' '.join(lines)} return }}"
    assert len({x.shape for x in read_program(text, "m", {}).main.inputs}) == 1


def test_fixing_a_size_reaches_attributes_and_bodies():
    text = format_program(program_with_every_kind_of_op())
    program = read_program(text, "m", {"n": 5})
    nodes = list(program.main.walk())
    assert not any(dims.Symbol("n") in node.op.symbols for node in nodes)
    assert (10, 4) in [result.shape for node in nodes for result in node.results]
    with pytest.raises(HexirError, match="no input has a dimension 'm'"):
        read_program(text, "m", {"m": 5})


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ("1000000x1000000x", "takes 3.6 TiB; the limit is 64.0 GiB"),
        ("15x1073741824x", "one repeated value take 60.0 GiB; the limit is 4.0 GiB"),
        ("1x" * 17, "has 17 axes"),
        ("1x" * 100_000, "has 100000 axes"),
    ],
    ids=["tensor", "splat", "rank", "long rank"],
)
def test_a_tensor_past_the_limits_is_refused(shape, message):
    text = f"func.func @main() {{ %c = hexir.constant dense<1.0> : tensor<{shape}f32> return }}"
    with pytest.raises(HexirError, match=message):
        check_limits(read_program(text, "m", {}))


def test_the_locations_that_mlir_prints_are_read():
    program = read_program(SAMPLE, "m", {})
    text = program.module.operation.get_asm(enable_debug_info=True)
    assert "#loc" in text
    assert [node.names for node in read_program(text, "m", {}).main.nodes] == [[n] for n in "wysr"]


@pytest.mark.parametrize("stage", ["mlir-linalg", "mlir-gpu", "mlir-llvm", "llvm", "ptx"])
def test_what_a_later_stage_prints_is_refused_as_lowered(hexir_main, stage):
    with pytest.raises(HexirError, match="this is lowered code"):
        read_bytes(hexir_main(f"-emit={stage}").stdout_bytes, "printed", {})


@pytest.mark.parametrize("stage", ["mlir", "mlir-hetero"])
def test_what_an_early_stage_prints_computes_the_same(hexir_main, stage):
    text = hexir_main(f"-emit={stage}").stdout
    result = hexir_main("-", "-emit=jit", input=text).stdout
    assert result == "8.000000 17.000000\n12.000000 14.000000\n"


def test_a_module_is_named_as_what_it_is(hexir_main):
    hexir_main("-emit=hxb", "-cpu=native")
    assert "run it with hexir-run" in hexir_main("out.hxb", "-emit=mlir", status=1).stderr


def test_a_size_is_padded_like_a_number():
    text = """func.func @main() -> tensor<i64> {
      %a = hexir.sizes {values = [7]} : tensor<i64>
      %b = hexir.pad %a, %a {low = [], high = []} : tensor<i64>
      return %b : tensor<i64>
    }"""
    program = read_program(text, "m", {})
    pad = program.main.nodes[1]
    assert folding.fold(program, pad.op, pad.operands, pad.result.type).item() == 7


@settings(max_examples=150)
@given(st.data())
def test_damaged_text_is_read_or_refused(data):
    words = SAMPLE.split(" ")
    for _ in range(data.draw(st.integers(1, 3))):
        words[data.draw(st.integers(0, len(words) - 1))] = data.draw(st.sampled_from(words))
    with contextlib.suppress(HexirError):
        program = read_program(" ".join(words), "m", {})
        assert generic(read_back(program)) == generic(program)
