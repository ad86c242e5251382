"""Bytecode, CPU code and the thread pool."""

import gc
import operator
import os
import platform
import sys
from concurrent.futures import ThreadPoolExecutor

import handmade
import ml_dtypes
import numpy as np
import pytest
from handmade import F32, F64, I64, R1, R2, R3, R4, R5, N, cpu_image, dispatch, lookup_case, op
from programs import run

from hexir import host, hxb
from hexir.errors import HexirError
from hexir.hxb import Port


def arithmetic():
    code = [op("INPUT", 0, 0), op("LOAD", R1, 0, I64), op("INPUT", 0, 1), op("LOAD", R2, 0, I64)]
    code += [op("FLOOR_DIV", R3, R1, R2), op("ADD", R4, R1, R2), op("MUL", R5, R1, R2)]
    code += [op("MIN", R1, R1, R2), op("RESULT", 1, 0, "cpu", (4,))]
    code += [dispatch("show", (1,), (R3, R4, R5, R1))]
    inputs = [Port("a", I64, ()), Port("b", I64, ())]
    return handmade.module(code, inputs=inputs, results=[Port("y", I64, (4,))])


def visits():
    """Each element is the thread count if its task ran exactly once."""
    code = [op("RESULT", 0, 0, "cpu", (N,)), dispatch("clear", (0,), (N,))]
    return handmade.module(
        [*code, dispatch("visit", (0,), (N,))],
        inputs=[Port("x", F32, ("n", 0))],
        results=[Port("y", I64, ("n",))],
        dimensions=[hxb.Dimension("n")],
    )


def marked(*images):
    code = [op("RESULT", 0, 0, "cpu", (2,)), dispatch("mark", (0,))]
    return handmade.module(code, images=images, results=[Port("y", F64, (2,))])


def test_integer_arithmetic_is_pythons(load):
    module = load(arithmetic())
    for a, b in [(7, 2), (-7, 2), (7, -2), (-7, -2), (-8, 2), (0, 5), (1 << 31, 1 << 31)]:
        expected = [f(a, b) for f in (operator.floordiv, operator.add, operator.mul, min)]
        assert module.run({"a": a, "b": b})["y"].tolist() == expected
    assert module.run({"a": 3, "b": 0})["y"].tolist() == [0, 3, 0, 0]
    for a, b in [(-(1 << 63), -1), ((1 << 63) - 1, 1), (1 << 32, 1 << 31)]:
        with pytest.raises(HexirError, match="does not fit in 64 bits"):
            module.run({"a": a, "b": b})


def test_sizes_may_grow_shrink_and_be_zero(load):
    module = load(handmade.lookup())
    for n in [3, 0, 1000, 1, 1001, 700_000, 5]:
        inputs, expected = lookup_case(n)
        np.testing.assert_array_equal(module.run(inputs)["y"], expected, strict=True)


def test_bad_shapes_name_the_inputs(load):
    module = load(handmade.lookup())
    too_long = (1 << 20) + 1
    for x, i, message in [
        ((3,), (4,), "inputs disagree on n: it is 3 in 'x' and 4 in 'i'"),
        ((3,), (3, 1), r"input 'i' must be i64\[n\], but is i64\[3, 1\]"),
        ((too_long,), (1,), "input 'x' has n = 1048577, but the module's bound is at most 1048576"),
    ]:
        with pytest.raises(HexirError, match=message):
            module.run({"x": np.zeros(x, F32), "i": np.zeros(i, I64)})


def test_a_failed_check_gives_its_message_and_the_dimensions(load):
    module = load(handmade.every_opcode([cpu_image()]), device="cpu")
    with pytest.raises(HexirError, match=r"^times is negative \(with n = 2\)$"):
        module.run({"x": np.zeros((2, 4), F32), "times": -1})
    with pytest.raises(HexirError, match="n = 0, but the module's bound is at least 1"):
        module.run({"x": np.zeros((0, 4), F32), "times": 1})


def test_a_bad_index_names_the_node_and_the_next_call_works(load):
    module = load(handmade.lookup())
    inputs, expected = lookup_case(4)
    with pytest.raises(HexirError, match="an index is out of range in the gather"):
        module.run({**inputs, "i": np.array([0, 1, 5, 2])})
    np.testing.assert_array_equal(module.run(inputs)["y"], expected)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ([op("RESERVE", 0, 1 << 50)], "out of memory: 1.0 PiB are needed"),
        ([op("RESERVE", 0, -1)], "a size is negative"),
        ([op("RESERVE", 0, 64), op("SLICE", 0, 0, 1, 64)], "a slice overruns its arena"),
        ([op("LOAD", R1, 0, I64)], "loads a scalar that is not on the host"),
        ([op("RESULT", 0, 0, "cpu", ()), op("COPY", 0, 1)], "copies between different sizes"),
        ([op("RESULT", 0, 0, "cpu", ()), op("PRINT", 0, F32, (2,))], "prints a tensor"),
        ([op("RESULT", 0, 0, "cpu", ())] * 2, "sets a result twice"),
        ([], "never sets result 0"),
    ],
)
def test_what_the_verifier_cannot_know_is_checked_in_the_run(load, code, message):
    with pytest.raises(HexirError, match=message):
        load(handmade.module(code, arenas=[0], results=[Port("y", F32, ())])).run()


def test_print(load, capsys):
    arrays = [
        np.array(-np.nan),
        np.array([6e-8, -np.inf, 65504], np.float16),
        np.array([1.5, -3], ml_dtypes.bfloat16),
        np.arange(-4, 4, dtype=np.int8).reshape(2, 2, 2),
        np.array([[2**64 - 1], [0]], np.uint64),
        np.array([True, False]),
        np.zeros((0, 3)),
        np.array([1e308] * 20),
    ]
    code = []
    for index, array in enumerate(arrays):
        code += [op("WEIGHT", 0, index, "cpu"), op("PRINT", 0, array.dtype, array.shape)]
    load(handmade.module(code, weights=[array.copy for array in arrays])).run()
    assert capsys.readouterr().out.split("\n") == [
        "nan",
        "0.000000 -inf 65504.000000",
        "1.500000 -3.000000",
        *["-4 -3", "-2 -1", "", "0 1", "2 3"],
        *["18446744073709551615", "0"],
        "1 0",
        "",
        " ".join([f"{1e308:f}"] * 20),
        "",
    ]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="aarch64 has one level")
def test_the_best_instruction_set_is_taken_and_can_be_capped(load, monkeypatch):
    targets = ["x86-64-v2", "x86-64-v9", "x86-64", "aarch64", "x86-64-v2+unheard-of"]
    module = marked(*(cpu_image(target, mark) for mark, target in enumerate(targets, 1)))
    assert load(module).run()["y"].tolist() == [1.0625, 10.625]
    monkeypatch.setenv("HEXIR_CPU", "x86-64")
    assert load(module).run()["y"].tolist() == [3 * 1.0625, 30 * 1.0625]
    with pytest.raises(HexirError, match=r"no code that cpu \(x86-64\) can run.* for x86-64-v2"):
        load(marked(module.images[0]))
    monkeypatch.setenv("HEXIR_CPU", "avx")
    with pytest.raises(HexirError, match="HEXIR_CPU is 'avx'"):
        load(module)


def test_the_cpu_level_agrees_with_the_kernels_view():
    with open("/proc/cpuinfo") as info:
        flags = set(info.read().split())
    levels = {
        "x86-64-v4": "avx512vl",
        "x86-64-v3": "avx2",
        "x86-64-v2": "sse4_2",
        "aarch64": "asimd",
    }
    assert host.devices()[0].chip == next(name for name, flag in levels.items() if flag in flags)


def test_loaded_code_is_not_writable(load):
    def executable_mappings():
        with open("/proc/self/maps") as maps:
            return {tuple(line.split()[:2]) for line in maps if "x" in line.split()[1]}

    host.devices()
    gc.collect()
    before = executable_mappings()
    module = load(marked(cpu_image()))
    assert {permissions for _, permissions in executable_mappings() - before} == {"r-xp"}
    assert module.run()["y"][0] == 1.0625


def test_code_must_be_self_contained(load):
    with pytest.raises(HexirError, match=r"needs the symbol '__stack_chk_\w+' from outside"):
        load(marked(cpu_image(flags=("-fstack-protector-all",))))


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_each_task_runs_once_with_scratch_of_its_own(load, threads):
    module = load(visits(), threads=threads)
    for n in [1, 2, 6, 7, 8, 223, 225, 5001]:
        assert module.run({"x": np.empty((n, 0), F32)})["y"].tolist() == [threads] * n


def test_threads_follow_affinity(load):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        module = load(visits())
    finally:
        os.sched_setaffinity(0, allowed)
    assert module.run({"x": np.empty((1, 0), F32)})["y"].tolist() == [1]


PINNED_RUN = """
import os, sys, threading, pathlib, numpy as np, hexir
module, cores = hexir.load(sys.argv[1], threads=2), os.sched_getaffinity(0)
def run(): module.run({"x": np.empty((9, 0), "f4")})
def pinned_run(): os.sched_setaffinity(0, [min(cores)]), run()
%s
tasks = pathlib.Path("/proc/self/task").iterdir()
(worker,) = (int(task.name) for task in tasks if (task / "comm").read_text() == "hexir\\n")
print(len(os.sched_getaffinity(worker)))
"""
ON_A_THREAD = "thread = threading.Thread(target=pinned_run); thread.start(); thread.join()"
A_FREE_THREAD = "threading.Thread(target=threading.Event().wait, daemon=True).start()"


@pytest.mark.parametrize(
    ("steps", "has_all_cores"),
    [
        (ON_A_THREAD, True),
        (f"{A_FREE_THREAD}; pinned_run()", True),
        ("pinned_run(); os.sched_setaffinity(0, cores); run()", True),
        (f"os.sched_setaffinity(0, [min(cores)]); {ON_A_THREAD}", False),
    ],
    ids=["a pinned thread", "a pinned main thread", "pinned for a while", "a pinned process"],
)
def test_workers_run_on_the_cores_of_the_process(files, steps, has_all_cores):
    (path,) = files(visits())
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # So that NumPy starts no threads.
    done = run(sys.executable, "-c", PINNED_RUN % steps, path, env=environment)
    assert int(done.stdout) == (len(os.sched_getaffinity(0)) if has_all_cores else 1)


def test_a_pinned_thread_loads_a_module_for_the_whole_process(load):
    def threads():
        return load(visits()).run({"x": np.empty((1, 0), F32)})["y"].item()

    pinned = (0, [min(os.sched_getaffinity(0))])
    with ThreadPoolExecutor(1, initializer=os.sched_setaffinity, initargs=pinned) as pool:
        assert pool.submit(threads).result() == threads()


def test_eight_callers_share_a_module(load):
    module = load(visits(), threads=3)

    def is_right(n):
        return module.run({"x": np.empty((n, 0), F32)})["y"].tolist() == [3] * n

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, range(400)))
