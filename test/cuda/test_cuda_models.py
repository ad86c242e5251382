"""Real models wholly on simulated CUDA, against ONNX Runtime."""

import onnxruntime
import pytest

import hexir

from conformance.tolerances import assert_close
from support.real_inputs import photograph, sentences

pytestmark = [pytest.mark.models, pytest.mark.filterwarnings("ignore:.*compiled the PTX")]

# Of the largest output. docs/cuda.md states them.
BOUNDS = {"f32": 1e-4, "tf32": 5e-3, "f16": 5e-3, "bf16": 5e-2}
INPUTS = {"minilm": lambda: sentences(1, 128), "resnet50": photograph}


@pytest.mark.parametrize(
    ("name", "precision"),
    [*(("minilm", precision) for precision in BOUNDS), ("resnet50", "f32"), ("resnet50", "f16")],
)
def test_model(cuda_sim, model_path, name, precision):
    path, inputs = model_path(name), INPUTS[name]()
    dims = {"batch_size": 1, "sequence_length": 128} if name == "minilm" else {}
    options = {"placement": "*=cuda", "dims": dims, "precision": precision, "cpu": "native"}
    module = hexir.compile(path, device="cuda", **options)
    (found,) = module.run(inputs).values()
    assert_close(found, onnxruntime.InferenceSession(path).run(None, inputs)[0], BOUNDS[precision])

    if precision == "f16":  # The quickest to simulate.
        cuda_sim.reset_counters()
        module.run(inputs)
        counters = cuda_sim.counters()
        assert counters["htod_bytes"] == sum(array.nbytes for array in inputs.values())
        assert counters["dtoh_bytes"] == found.nbytes
        assert (counters["allocations"], counters["pinned_allocations"]) == (0, 0)
