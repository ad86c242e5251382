"""Each path through the schedules, on the simulator, against the ops' NumPy meaning."""

from functools import cache

import pytest

from hexir.dialect.types import F16, F32
from hexir.targets.gpu.matmul import TILES

from conformance.framework import Case, run_cases, with_tile
from conformance.graphs import dense
from conformance.schedule_cases import GROUPS
from conformance.tolerances import assert_close


@cache
def results(group):
    cases, options, _ = GROUPS[group]
    return run_cases(cases, **options)


@pytest.mark.parametrize(("group", "name"), [(g, name) for g in GROUPS for name in GROUPS[g][0]])
def test_schedule(cuda_sim, group, name):
    assert_close(*results(group)[name], GROUPS[group][2])


@pytest.mark.parametrize("tile", [tile for tile in TILES if tile != (32, 32)], ids=str)
def test_larger_tiles(cuda_sim, tile):
    cases = {str(dtype): Case(dense(136), [(130, 136)], dtype) for dtype in (F32, F16)}
    outcomes = run_cases(cases, choose_config=with_tile(tile))
    for found, expected in outcomes.values():
        assert_close(found, expected)
    launched = cuda_sim.counters()["kernels"].values()
    assert len(launched) == 2
