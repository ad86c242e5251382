"""Whatever a model calls its values, nodes and sizes, and wherever its file is."""

import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import hexir
from hexir import HexirError
from hexir.dialect.syntax import format_program
from hexir.frontend.detect import read_bytes, read_file

from support.onnx_models import parse

NAMES = ["/", "../..", 'a"b', "a'b", "a\\", "a\r\nb", "größe→😀", "%x", "// c", " a ", "i0", "min"]
NAMES += ["1", "hexir.add", "func.call", "x" * 2000]
WEIGHTS = np.arange(100, dtype=np.float32)


def model_with(x="x", y="y", w="w", node="node", size="n"):
    nodes = [helper.make_node("Add", [x, w], [y], node)]
    ports = [helper.make_tensor_value_info(x, TensorProto.FLOAT, [size, 100])]
    stored = [numpy_helper.from_array(WEIGHTS, w)]
    graph = helper.make_graph(nodes, "g", ports, [onnx.ValueInfoProto(name=y)], stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


@pytest.mark.parametrize("what", ["x", "y", "w", "node", "size"])
def test_odd_names_are_printed_and_read_back(ir_context, tmp_path, what):
    path = tmp_path / 'my "modèle" 1.onnx'
    for name in NAMES:
        names = {"x": "x", "y": "y", "w": "w", "node": "node", "size": "n", what: name}
        onnx.save(model_with(**names), path)
        text = format_program(read_file(path, {names["size"]: (1, 5)}))
        program = read_bytes(text.encode(), "printed", {})
        weight, add = program.main.nodes
        assert (program.input_names, program.output_names) == ([names["x"]], [names["y"]])
        assert (weight.op.tensor, add.names) == (names["w"], [names["node"]])
        assert program.bounds == {names["size"]: (1, 5)}
        np.testing.assert_array_equal(program.weights[weight.op], WEIGHTS)


def test_a_node_or_a_size_without_a_name_gets_one(ir_context):
    program = read_bytes(model_with(node="", size="").SerializeToString(), "m", {"x:0": 3})
    assert (program.main.nodes[-1].names, program.main.inputs[0].shape) == (["Add_0"], (3, 100))


@pytest.mark.parametrize("what", ["x", "y"])
def test_an_input_or_an_output_needs_a_name(what):
    with pytest.raises(HexirError, match="has no name"):
        hexir.compile(model_with(**{what: ""}))


@pytest.mark.parametrize("what", ["x", "y", "w", "node", "size"])
def test_a_name_that_is_not_utf8_is_refused(what):
    content = model_with(**{what: "gro?e"}).SerializeToString().replace(b"gro?e", b"gro\xdfe")
    with pytest.raises(HexirError, match="is not UTF-8"):
        hexir.compile(content)


@pytest.mark.parametrize("name", ["%0", "%1", "_size1"])
def test_a_size_is_not_mistaken_for_one_of_the_compilers(name):
    model = parse("(float[n, m] x) => (y, z) { t = Transpose(x) y = MatMul(x, t) z = NonZero(x) }")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    x = np.arange(15, dtype=np.float32).reshape(5, 3)
    results = hexir.compile(model, cpu="native").run({"x": x})
    np.testing.assert_array_equal(results["y"], x @ x.T)
    np.testing.assert_array_equal(results["z"], np.nonzero(x))


@pytest.mark.parametrize("folder", [b"my models", b"mod\xe8les"], ids=["space", "latin-1"])
def test_a_model_and_its_text_compile_from_any_folder(tmp_path, hexir_main, folder):
    model = tmp_path / os.fsdecode(folder) / "a model.onnx"
    model.parent.mkdir()
    model.write_bytes(model_with().SerializeToString())
    text = model.with_suffix(".mlir")
    text.write_text(hexir_main("-", "-emit=mlir", input=model.read_bytes()).stdout)
    for path in (model, text):
        result = hexir.compile(path, cpu="native").run({"x": np.ones((1, 100), np.float32)})
        np.testing.assert_array_equal(result["y"], [WEIGHTS + 1])


def test_a_rule_that_is_not_utf8_is_refused():
    with pytest.raises(HexirError, match="the placement is not valid UTF-8"):
        hexir.compile(model_with(), placement=os.fsdecode(b"name:[!\xff]*=cpu"))
