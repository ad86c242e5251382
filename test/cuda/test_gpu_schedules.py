"""Each path through the schedules, on the simulator, against the ops' NumPy meaning."""

from functools import cache

import pytest

from hexir.dialect.types import F16, F32
from hexir.targets.gpu.matmul import TILES

from conformance.framework import Case, TileDoesNotFit, compile_cases, run_cases, with_tile
from conformance.graphs import dense
from conformance.schedule_cases import GROUPS
from conformance.tolerances import assert_close
from support.tiles import forcing


@cache
def results(group):
    cases, options, _ = GROUPS[group]
    return run_cases(cases, **options)


@pytest.mark.parametrize(("group", "name"), [(g, name) for g in GROUPS for name in GROUPS[g][0]])
def test_schedule(cuda_sim, group, name):
    assert_close(*results(group)[name], GROUPS[group][2])


@pytest.mark.parametrize("tile", [tile for tile in TILES if tile != (32, 32)], ids=str)
@pytest.mark.parametrize("dtype", [F32, F16], ids=str)
def test_larger_tiles(cuda_sim, tile, dtype):
    case = {"y": Case(dense(136), [(130, 136)], dtype)}
    with forcing(tile) as choose:
        assert_close(*run_cases(case, choose_config=choose)["y"])
    assert len(cuda_sim.counters()["kernels"]) == 1


def test_a_tile_that_is_no_candidate_is_not_forced():
    with pytest.raises(TileDoesNotFit, match=r"these do: .*\(128, 128\)"):
        compile_cases({"y": Case(dense(136), [(130, 136)])}, choose_config=with_tile((7, 7)))
