"""What the importer cannot take gets one error that says all of why."""

import pytest
from onnx import TensorProto, helper

from hexir import HexirError
from hexir.frontend.onnx import import_model

from support.onnx_models import parse

pytestmark = pytest.mark.usefixtures("ir_context")


def refusal(model):
    with pytest.raises(HexirError) as raised:
        import_model(model)
    return str(raised.value)


def test_one_message_lists_every_unsupported_node():
    model = parse(
        """(float[2] x, bool flag) => (y) {
            [picture] a = ImageDecoder(x)
            [fine] b = Relu(a)
            [private] c = local.Mystery(b)
            [misspelt] d = Gelu<approximate = "tahn">(c)
            [choice] y = If(flag) <
                then_branch = t() => (r) { [inner] r = StringNormalizer(x) },
                else_branch = e() => (r) { [hidden] r = RegexFullMatch(d) }
            >
        }"""
    )
    assert [line.partition("; ")[0] for line in refusal(model).splitlines()] == [
        "cannot import the model, for 5 reasons:",
        "  node 'picture' (ImageDecoder, opset 21): the operator is not supported",
        "  node 'private' (local.Mystery, opset 1): the operator is not part of the ONNX standard",
        "  node 'misspelt' (Gelu, opset 21): approximate='tahn' is not one of 'none', 'tanh'",
        "  node 'choice/inner' (StringNormalizer, opset 21): the operator is not supported",
        "  node 'choice/hidden' (RegexFullMatch, opset 21): the operator is not supported",
    ]


@pytest.mark.parametrize(
    ("nodes", "opset", "cause"),
    [
        ("y = Relu<alpha = 0.5>(x)", 21, "it has no attribute 'alpha' in this opset"),
        ("y = ReduceSum<axes = [0]>(x)", 13, "it has no attribute 'axes' in this opset"),
        ("y = Softmax<axis = 1.0>(x)", 21, "the attribute 'axis' must be of type int"),
        ("y = Concat(x, x)", 21, "the attribute 'axis' is missing"),
        ('y = Constant<value_string = "a">()', 21, "the attribute 'value_string' is not supported"),
        ("y = Relu(x, x)", 21, "it cannot have 2 input(s)"),
        ("y = Gelu(x)", 19, "the operator is not in this opset"),
        ("y = Add(x, x)", 6, "opsets before 7 are not supported"),
        ("y = Relu(x)", 999, "the installed onnx package ends at opset"),
        ("y = Relu(x)", -(2**40), "there is no such opset"),
        ("y = Pack<bits = 9>(i)", 29, "bits must be between 1 and 8"),
        ("y = Relu(nothing)", 21, "no node, input or initializer is named 'nothing'"),
        ("y = MatMul(x, x)", 21, "the shapes of f32[2, 3] and f32[2, 3] do not match"),
        ("y = Softmax<axis = 2>(x)", 21, "f32[2, 3] has no axis 2"),
        ("y = DepthToSpace<blocksize = 2>(x)", 21, "inputs (f32[2, 3]) do not fit together"),
        ("y = Cast<to = 17>(x)", 21, "the element type float8e4m3fn is not supported"),
        ("y = Squeeze(x, i)", 21, "its input 'axes': it decides a rank, an axis or a mode"),
        ("y = Add(x, i)", 21, "needs one element type"),
    ],
)
def test_a_bad_node_is_named_with_its_cause(nodes, opset, cause):
    message = refusal(parse(f"(float[2, 3] x, int64[1] i) => (y) {{ [it] {nodes} }}", opset))
    assert message.startswith("node 'it' (")
    assert f"opset {opset}): " in message
    assert cause in message


def test_nodes_that_share_a_cause_share_a_line():
    nodes = " ".join(f"y{i + 1} = com.microsoft.QMoE(y{i})" for i in range(200))
    model = parse(
        f"(float y0) => (y) {{ {nodes} z = com.microsoft.MoE(y200) y = RegexFullMatch(z) }}"
    )
    model.opset_import.add(domain="com.microsoft", version=1)
    heading, products, fused, standard = refusal(model).splitlines()
    assert heading == "cannot import the model, for 3 reasons:"
    assert products.startswith("  200 nodes, such as node 'QMoE_0' (com.microsoft.QMoE")
    assert products.endswith("or quantise it in the QDQ format")
    assert fused.endswith("before ONNX Runtime optimised it")
    assert standard.endswith("make its result an input")


def test_a_long_list_of_reasons_is_cut_short():
    nodes = " ".join(f"y{i} = local.Unknown{i}(x)" for i in range(170))
    lines = refusal(parse(f"(float x) => (y0) {{ {nodes} }}")).splitlines()
    assert (len(lines), lines[0]) == (101, "cannot import the model, for at least 100 reasons:")


def test_a_size_that_is_infinite_is_refused():
    model = parse("(int64 i, float[2] v) => (y) { y = OneHot(i, depth, v) }", depth=float("inf"))
    assert "do not fit together" in refusal(model)


def test_inputs_of_other_types_are_named():
    model = parse("(string[2] words, seq(float[2]) list) => (y) { y = Identity(words) }")
    model.graph.input.append(helper.make_tensor_value_info("any", TensorProto.FLOAT, None))
    assert refusal(model).splitlines()[1:] == [
        "  input 'words': the element type string is not supported",
        "  input 'list': its type is sequence; only tensors are supported",
        "  input 'any': the model does not declare its rank; give it with -dim=any:rank=N",
    ]


def test_a_function_that_calls_itself_is_refused():
    function = '<domain: "local", opset_import: ["local": 1]> F(x) => (y) { y = local.F(x) }'
    model = parse("(float x) => (y) { y = local.F(x) }", functions=function)
    assert "the function 'F' calls itself" in refusal(model)


def test_narrow_weights_are_refused_outside_dequantisation():
    model = parse("(float x) => (y) { y = QuantizeLinear(x, x, zero) }")
    model.graph.initializer.append(helper.make_tensor("zero", TensorProto.INT4, (), [0]))
    assert "the element type int4 is not supported" in refusal(model)
