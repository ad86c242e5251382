"""Names that mean something in a path, JSON, HTML or a terminal."""

import onnx
from onnx import TensorProto, helper

ODD_NAMES = [
    "../../etc/name",
    "/rooted\\back",
    "\"double\" 'single'",
    "<script>alert(1)</script>",
    "<!--<script>",
    "</svg><img src=x onerror=alert(1)>",
    "&lt; $data ${x}",
    "__proto__",
    "größe 层 🙂 \u2028",
    "\x1b[2J",
]


def write_oddly_named_model(path):
    """For each name: the input "in NAME", the Softmax "node NAME" and the result "out NAME"."""

    def ports(prefix):
        return [
            helper.make_tensor_value_info(f"{prefix} {name}", TensorProto.FLOAT, [4])
            for name in ODD_NAMES
        ]

    nodes = [helper.make_node("Softmax", [f"in {n}"], [f"out {n}"], f"node {n}") for n in ODD_NAMES]
    onnx.save(helper.make_model(helper.make_graph(nodes, "odd", ports("in"), ports("out"))), path)
