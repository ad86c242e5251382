"""One dynamic module for each graph, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from operator_cases import CASES, SIZES

import hexir
from hexir.dialect import ops
from hexir.frontend.onnx import import_model
from hexir.passes.prepare.integer_products import integer_products

from support.onnx_models import assert_close, onnx_runtime, parse, random_inputs


@pytest.mark.parametrize("name", CASES)
def test_matches_onnx_runtime_at_each_size(name):
    model = CASES[name]
    module = hexir.compile(model, cpu="native")
    for sizes in SIZES:
        inputs = random_inputs(model, **sizes)
        assert_close(module.run(inputs), onnx_runtime(model, inputs))


def test_products_between_dequantisations_work_on_bytes(ir_context):
    program = import_model(CASES["products between dequantisations"])
    integer_products(program)
    products = [n for n in program.main.nodes if isinstance(n.op, ops.Linear | ops.Conv)]
    assert {x.dtype.itemsize for node in products for x in node.operands} == {1}


def test_shape_arithmetic_is_folded_into_sizes(ir_context):
    shaped = import_model(CASES["shape arithmetic"])
    assert not any(isinstance(node.op, ops.Bind) for node in shaped.main.nodes)
    divided = import_model(CASES["divisions of sizes"])
    assert all(isinstance(x.op, ops.Sizes) for x in divided.main.outputs)


def test_four_bit_weights_are_dequantised():
    model = parse("(float[2, 2] scales) => (y) { y = DequantizeLinear<block_size = 2>(w, scales) }")
    weights = helper.make_tensor("w", TensorProto.INT4, (2, 4), [-8, -1, 0, 7, 1, 2, 3, 4])
    model.graph.initializer.append(weights)
    result = hexir.compile(model, cpu="native").run({"scales": np.float32([[1, 2], [10, 0.5]])})
    assert result["y"].tolist() == [[-8, -1, 0, 14], [10, 20, 1.5, 2]]


def test_a_rule_may_name_a_node_that_leaves_no_op():
    model = parse("(float[2] x) => (y) { [gone] t = Identity(x) y = Neg(t) }")
    module = hexir.compile(model, placement="name:gone=cuda", cpu="native")
    assert module.run({"x": np.float32([1, -2])})["y"].tolist() == [-1, 2]
