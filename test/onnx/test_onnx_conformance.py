"""ONNX's own node tests, through `hexir.onnx_backend`.

Each gives the right answer or a refusal, and those in passing_node_tests.txt give the answer.
"""

import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

from hexir import HexirError, onnx_backend
from hexir.frontend.onnx.refusals import UnsupportedModelError

from support.onnx_models import parse

PASSING = (Path(__file__).parent / "passing_node_tests.txt").read_text().split()
PER_MODULE = 60
# With every size unknown these take seconds each to compile, so their sizes are made constants.
SHAPED_BY_LATER_INPUTS = {"Resize", "Col2Im", "CenterCropPad", "Pad"}
# Where the exact answer is 0, these expect 1.9e-7: the rounding of the f32 FFT that made them.
LOOSER_ATOL = {"test_dft_inverse": 1e-6, "test_dft_inverse_opset19": 1e-6}


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = load_model_tests(kind="node")
    return {case.name: case for case in found if "_expanded" not in case.name}


def arrays(items):
    return [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in items]


def check(case, results):
    expected = [np.asarray(x) for x in arrays(case.data_sets[0][1])]
    atol = LOOSER_ATOL.get(case.name, case.atol)
    try:
        Runner.assert_similar_outputs(expected, results, case.rtol, atol)
    except AssertionError as error:
        raise AssertionError(f"{case.name}: {error}") from None


def side_by_side(cases):
    """One model, and its inputs, that calls each case's graph as a function: they share kernels."""
    model, inputs = helper.make_model(helper.make_graph([], "all", [], [])), {}
    for case in cases:
        graph = case.model.graph
        ports = [[value.name for value in side] for side in (graph.input, graph.output)]
        stored = [helper.make_node("Constant", [], [x.name], value=x) for x in graph.initializer]
        nodes, opsets = [*stored, *graph.node], case.model.opset_import
        model.functions.append(helper.make_function("case", case.name, *ports, nodes, opsets))
        renamed = [[f"{case.name}/{name}" for name in side] for side in ports]
        model.graph.node.append(helper.make_node(case.name, *renamed, case.name, domain="case"))
        given = zip(graph.input, renamed[0], arrays(case.data_sets[0][0]), strict=True)
        for position, (value, name, array) in enumerate(given):
            if position and graph.node[0].op_type in SHAPED_BY_LATER_INPUTS:
                model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
            else:
                model.graph.input.add(name=name, type=value.type)
                inputs[name] = array
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in renamed[1])
    return model, inputs


def run_together(cases, device):
    results = iter(onnx_backend.run_model(*side_by_side(cases), device))
    for case in cases:
        check(case, [next(results) for _ in case.model.graph.output])


@pytest.mark.slow
@pytest.mark.parametrize("start", range(0, len(PASSING), PER_MODULE), ids=PASSING.__getitem__)
def test_the_passing_set_passes(cases, start):
    run_together([cases[name] for name in PASSING[start : start + PER_MODULE]], "CPU")


@pytest.mark.slow
def test_every_other_case_is_refused(cases):
    for name in sorted(cases.keys() - set(PASSING)):
        case = cases[name]
        if name.startswith("test_bernoulli"):
            continue  # It expects NumPy's random numbers.
        try:
            results = onnx_backend.run_model(case.model, arrays(case.data_sets[0][0]))
        except UnsupportedModelError:
            continue
        check(case, results)
        warnings.warn(f"{name} passes: add it to passing_node_tests.txt", stacklevel=1)


@pytest.mark.slow
def test_a_sample_passes_on_simulated_cuda(cases, cuda_sim):
    run_together([cases[name] for name in PASSING[::25]], "CUDA")
    assert cuda_sim.counters()["launches"] >= len(PASSING) // 50


def test_a_model_is_compiled_for_each_value_of_an_input_that_decides_an_axis():
    model = parse("(float[2, 2] x, int64 axis) => (y) { y = CumSum(x, axis) }")
    prepared, x = onnx_backend.prepare(model), np.float32([[1, 2], [3, 4]])
    assert prepared.run([x, np.int64(0)]).y.tolist() == [[1, 2], [4, 6]]
    assert prepared.run({"x": x, "axis": np.int64(1)})["y"].tolist() == [[1, 3], [3, 7]]
    with pytest.raises(HexirError, match="'axis' is missing"):
        prepared.run({"x": x})


def test_a_single_node_runs():
    node = helper.make_node("Clip", ["x", "", "max"], ["y"])
    (y,) = onnx_backend.run_node(node, [np.float32([1, 5]), np.float32(2)])
    assert y.tolist() == [1, 2]


def test_devices(cuda_sim):
    supported = map(onnx_backend.supports_device, ["CPU", "CUDA", "CUDA:0", "CUDA:9", "TPU"])
    assert list(supported) == [True, True, True, False, False]
