"""What a token costs on simulated CUDA."""

import numpy as np
import pytest
from tiny_models import logits_of, write_folder

import hexir

from conformance.tolerances import assert_close
from support.real_inputs import SMOLLM2

pytestmark = pytest.mark.filterwarnings("ignore:.*compiled the PTX")

# The embedding, the rotary angles, the workspace and the head.
_OUTSIDE_LAYERS = 6


def check_tokens(simulator, model, layers, prompt):
    options = {"quantize": "q4_0", "cpu": "native", "dims": {"context": 512}}
    session = hexir.compile(model, placement="*=cuda", device="cuda", **options).session()
    on_cpu = hexir.compile(model, **options).session()
    for tokens in (prompt, [5], [6], [7]):
        simulator.reset_counters()
        logits = logits_of(session, tokens)
        assert_close(logits, logits_of(on_cpu, tokens), 6e-2)
    counters = simulator.counters()
    assert counters["graph_launches"] == 1
    assert counters["launches"] <= 6 * layers + _OUTSIDE_LAYERS
    copied = [counters[f"{way}_bytes"] for way in ("htod", "dtoh", "dtod")]
    assert copied == [np.dtype(np.int64).itemsize, logits.nbytes, 0]
    return counters


@pytest.mark.slow
def test_a_warm_token_is_one_graph_of_six_kernels_a_layer(cuda_sim, tmp_path):
    check_tokens(cuda_sim, write_folder(tmp_path), 1, [3, 1, 4, 1, 5, 9])


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cuda", "vulkan"], indirect=True)
def test_quantised_kernels_agree_with_their_twins(device, cuda_sim, hexir_run, tmp_path):
    options = {"quantize": "q4_0", "cpu": "native", "dims": {"context": 16}}
    module = hexir.compile(write_folder(tmp_path), placement=f"*={device}", **options)
    module.save(tmp_path / "m.hxb")
    given = tmp_path / "m.hxb", f"--input=input_ids={tmp_path}/ids.npy"
    for length in (1, 9):
        np.save(tmp_path / "ids.npy", np.arange(length)[None])
        assert "passed" in hexir_run(*given, "--selftest", env=cuda_sim.environment()).stdout


@pytest.mark.models
def test_so_it_is_in_smollm2(cuda_sim):
    counters = check_tokens(cuda_sim, f"hf:{SMOLLM2}", 30, [504, 6376, 314, 4461, 284])
    assert counters["global_bytes_used"] >= 0.9 * 32 * counters["global_sectors_fetched"]
