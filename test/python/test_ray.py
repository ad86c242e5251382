"""Batch inference on a local Ray."""

import numpy as np
import pytest

import hexir
import hexir.ray

pytestmark = pytest.mark.slow


@pytest.fixture
def ray(monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    ray = pytest.importorskip("ray")
    ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
    yield ray
    ray.shutdown()


def test_results_become_columns(ray):
    weight = np.arange(12, dtype=np.float32).reshape(4, 3)
    layer = hexir.jit(lambda x: {"y": np.tanh(x @ weight)}, axes={"x": {0: "batch"}})
    rows = np.random.default_rng(0).standard_normal((50, 4)).astype(np.float32) / 20
    dataset = ray.data.from_items(
        [{"id": i, "x": x} for i, x in enumerate(rows)], override_num_blocks=3
    )
    done = hexir.ray.run(layer.compile(rows), dataset, workers=1, batch_size=8).take_all()
    got = [row["y"] for row in sorted(done, key=lambda row: row["id"])]
    np.testing.assert_allclose(got, np.tanh(rows @ weight), atol=1e-6)
