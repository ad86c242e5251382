"""What the driver is asked to do for a token, on simulated CUDA."""

import numpy as np
import pytest
from tiny_models import write_folder

import hexir


@pytest.mark.slow
def test_a_token_is_one_replay_of_the_same_graph_as_the_length_grows(cuda_sim, tmp_path):
    module = hexir.compile(write_folder(tmp_path), placement="*=cuda", device="cuda")
    session, tokens = module.session(), np.arange(1, 13)[None]
    for part in np.split(tokens[:, :-1], [4, 5, 6, 10], axis=1):
        session.run({"input_ids": part})

    cuda_sim.reset_counters()
    logits = session.run({"input_ids": tokens[:, -1:]})["logits"]
    counters = cuda_sim.counters()
    assert (counters["graph_launches"], counters["allocations"]) == (1, 0)
    assert not {"cuGraphCreate", "cuLaunchKernel"} & set(counters["calls"])
    assert 0 < counters["calls"]["cuGraphExecKernelNodeSetParams"] < counters["launches"]
    at_once = module.session().run({"input_ids": tokens})["logits"]
    np.testing.assert_allclose(logits, at_once, atol=2e-2 * np.abs(at_once).max())
