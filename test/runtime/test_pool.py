"""The thread pool alone. Its cost is counted in cache lines, as there are few cores to time."""

import pytest
from handmade import NATIVE
from programs import run, run_sanitized

from support.paths import CHECKOUT

RUNTIME = CHECKOUT / "runtime"


def build(program, *arguments):
    base = (RUNTIME / f"base/{name}.c" for name in ("stop", "system"))
    flags = ["-D_GNU_SOURCE", f"-I{RUNTIME}", f"-I{RUNTIME}/include", "-pthread"]
    run("cc", *flags, NATIVE / f"{program.name}.c", *base, *arguments, "-o", program)
    return program


@pytest.fixture(scope="module")
def count_lines(tmp_path_factory):
    return build(tmp_path_factory.mktemp("pool") / "pool_lines")


@pytest.mark.parametrize(
    ("threads", "most"), [(2, (5, 5, 2)), (17, (8, 13, 17)), (128, (8, 16, 23))]
)
def test_a_job_touches_few_cache_lines(count_lines, threads, most):
    found = run(count_lines, str(threads), timeout=60).stdout.split()
    written_by_caller, touched_by_a_worker, writers_of_a_line = map(int, found)
    assert 0 < written_by_caller <= most[0]
    assert 0 < touched_by_a_worker <= most[1]
    assert 1 < writers_of_a_line <= most[2]


@pytest.mark.slow
def test_each_task_runs_once_and_races_with_nothing(tmp_path):
    options = RUNTIME / "hal/cpu/pool.c", "-O2", "-fsanitize=thread"
    run_sanitized(build(tmp_path / "pool_stress", *options), "1000", timeout=300)
