"""Nodes that are not listed in the order in which they run."""

import random

import numpy as np
import onnx
import pytest

import hexir
from hexir import HexirError
from hexir.frontend.onnx import import_model

from support.onnx_models import assert_close, numpy_meaning, onnx_runtime, parse, random_inputs

FUNCTION = '<domain: "local", opset_import: ["": 21]> F(a) => (c) { b = Exp(a) c = Sub(b, a) }'
NESTED = parse(
    """(float[3] x, bool flag) => (float[3] y) {
        h = Neg(x)
        k = local.F(h)
        deep = Abs(k)
        r = If(flag) <
            then_branch = t() => (float[3] v) { u = Mul(h, k) v = If(flag) <
                then_branch = tt() => (float[3] w) { s = Add(u, deep) w = Sin(s) },
                else_branch = te() => (float[3] w) { w = Identity(u) }
            > },
            else_branch = e() => (float[3] v) { u = Cos(k) v = Add(u, h) }
        >
        y = Add(r, x)
    }""",
    functions=FUNCTION,
)


def shuffle(nodes, choose):
    choose.shuffle(listed := list(nodes))
    del nodes[:]
    nodes.extend(listed)
    for attribute in (attribute for node in nodes for attribute in node.attribute):
        if attribute.HasField("g"):
            shuffle(attribute.g.node, choose)


@pytest.mark.parametrize("seed", range(12))
def test_any_order_gives_the_same_result(seed):
    model = onnx.ModelProto.FromString(NESTED.SerializeToString())
    for nodes in (model.graph.node, model.functions[0].node):
        shuffle(nodes, random.Random(seed))
    inputs = {**random_inputs(model), "flag": np.array(seed % 3 > 0)}
    assert_close(numpy_meaning(model, inputs), onnx_runtime(NESTED, inputs))


def test_a_cast_may_follow_its_user(device):
    model = parse("(float16[2] x) => (y) { y = Neg(h) h = Cast<to = 1>(x) }")
    module = hexir.compile(model, cpu="native", placement=f"*={device}", device=device)
    assert module.run({"x": np.float16([1, -2])})["y"].tolist() == [-1, 2]


def test_a_node_is_named_by_its_position_in_the_file(ir_context):
    program = import_model(parse("(float[2] x) => (y) { y = Neg(h) h = Abs(x) }"))
    assert [node.names for node in program.main.nodes] == [["Abs_1"], ["Neg_0"]]


@pytest.mark.parametrize(
    ("nodes", "cycle"),
    [
        ("y = Add(x, y)", "'Add_0' -> 'Add_0'"),
        ("y = Neg(h) h = Abs(y)", "'Neg_0' -> 'Abs_1' -> 'Neg_0'"),
        (
            "y = If<then_branch = t() => (h) {}, else_branch = e() => (x) {}>(x) h = Not(y)",
            "'If_0' -> 'Not_1' -> 'If_0'",
        ),
    ],
)
def test_a_cycle_is_named(nodes, cycle):
    with pytest.raises(HexirError, match=f"the nodes {cycle} form a cycle"):
        hexir.compile(parse(f"(bool x) => (y) {{ {nodes} }}"))
