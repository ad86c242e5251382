"""The figures of bench/gpu_kernels.py, on a product that the simulator gets through quickly."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from hexir.targets.cuda import ptxas
from hexir.targets.gpu.matmul import TILE_VARIABLE

bench = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "bench/gpu_kernels.py")))


@pytest.mark.skipif(not (ptxas.find() and bench.find_nvdisasm()), reason="needs ptxas and nvdisasm")
def test_the_main_loop_is_mostly_multiply_adds(tmp_path):
    ptx = bench.compile_to(tmp_path / "product.ptx", bench.product_source(tmp_path, 2048, "f32"))
    ((spilled, _),) = bench.assemble(ptx, "sm_86")
    loop = bench.main_loop(ptx.with_suffix(".cubin"))
    assert spilled == 0
    assert loop["FFMA"] >= 0.8 * loop.total()


@pytest.mark.parametrize(("element", "dtype"), [("f32", np.float32), ("f16", np.float16)])
def test_loads_are_coalesced_and_banks_do_not_conflict(
    cuda_sim, build_dir, monkeypatch, tmp_path, element, dtype
):
    monkeypatch.setenv(TILE_VARIABLE, "128x128")
    used, conflicts = bench.simulate(
        bench.product_source(tmp_path, 256, element), 256, dtype, "sm_86"
    )
    assert used >= 0.9
    assert conflicts <= 0.1
