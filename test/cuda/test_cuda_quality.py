"""The figures of bench/gpu_kernels.py, on a product that the simulator gets through quickly."""

import runpy
from types import SimpleNamespace

import pytest

from hexir.dialect.types import F16, F32
from hexir.targets.cuda import ptxas

from conformance.framework import Case, run_cases, with_tile
from conformance.graphs import linear
from conformance.tolerances import assert_close
from support.paths import CHECKOUT

bench = SimpleNamespace(**runpy.run_path(str(CHECKOUT / "bench/gpu_kernels.py")))


@pytest.mark.skipif(not (ptxas.find() and bench.find_nvdisasm()), reason="needs ptxas and nvdisasm")
def test_the_main_loop_is_mostly_multiply_adds(tmp_path):
    ptx = bench.compile_to(tmp_path / "product.ptx", bench.product_source(tmp_path, 2048, "f32"))
    ((spilled, _),) = bench.assemble(ptx, "sm_86")
    loop = bench.main_loop(ptx.with_suffix(".cubin"))
    assert spilled == 0
    assert loop["FFMA"] >= 0.8 * loop.total()


@pytest.mark.parametrize("dtype", [F32, F16], ids=str)
def test_loads_are_coalesced_and_banks_do_not_conflict(cuda_sim, dtype):
    case = {"y": Case(linear, [(256, 256)] * 2, dtype)}
    assert_close(*run_cases(case, choose_config=with_tile((128, 128)))["y"])
    counts = cuda_sim.counters()
    added = counts["shared_conflict_cycles"]
    assert (
        counts["global_bytes_used"] >= 0.9 * counts["global_sectors_fetched"] * bench.SECTOR_BYTES
    )
    assert added <= 0.1 * (counts["shared_cycles"] - added)
