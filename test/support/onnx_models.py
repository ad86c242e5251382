"""Models from ONNX's text syntax, inputs for them, and the two oracles."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from hexir.dialect.context import ir_context
from hexir.dialect.interpreter import interpret
from hexir.dialect.verifier import verify
from hexir.frontend.onnx import import_model

from conformance import tolerances


def parse(text, opset=21, functions="", **initializers):
    """`text` is a graph without its name: (float[n] x) => (y) { y = Relu(x) }"""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    model = onnx.parser.parse_model(f"{header} graph {text} {functions}")
    arrays = (numpy_helper.from_array(np.asarray(x), name) for name, x in initializers.items())
    model.graph.initializer.extend(arrays)
    return model


def random_array(shape, dtype=np.float32, seed=0):
    """Floats are normal, bytes take any value, and wider integers are 0, 1 or 2."""
    generator, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "iub":
        high = 2 if dtype.kind == "b" else 256 if dtype.itemsize == 1 else 3
        return generator.integers(0, high, shape).astype(dtype)
    return generator.standard_normal(shape).astype(dtype)


def random_inputs(model, **sizes):
    inputs = {}
    for seed, value in enumerate(model.graph.input):
        kind = value.type.tensor_type
        shape = [sizes[d.dim_param] if d.dim_param else d.dim_value for d in kind.shape.dim]
        inputs[value.name] = random_array(
            shape, helper.tensor_dtype_to_np_dtype(kind.elem_type), seed
        )
    return inputs


def onnx_runtime(model, inputs, optimise=False):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def numpy_meaning(model, inputs, dims=None):
    """The imported graph, run by its ops' NumPy meaning."""
    with ir_context():
        program = import_model(model, dims)
        verify(program)
        return interpret(program, inputs)


def assert_close(results, expected, tolerance=1e-5):
    """Integers are equal, and floats within `tolerance` of the largest finite one expected."""
    assert list(results) == list(expected)
    for name, wanted in expected.items():
        tolerances.assert_close(np.asarray(results[name]), wanted, tolerance, name)
