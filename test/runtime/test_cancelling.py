"""hexir_cancel, and the signals and timeouts of Python on top of it."""

import ctypes as c
import math
import signal
import threading

import handmade
import numpy as np
import pytest
from handmade import F32, I64, R1, N, dispatch, lookup, lookup_case, op

import hexir
from hexir import hxb
from hexir.errors import HexirError
from hexir.host import library
from hexir.host.context import Context
from hexir.host.memory import borrow
from hexir.hxb import Label, Port

pytestmark = pytest.mark.filterwarnings("error")
OK, CANCELLED = 0, 8
INPUTS, EXPECTED = lookup_case(6)


def until_zero(*body):
    """Loops until its input, which it reads in place, is 0."""
    head, end = Label("head"), Label("end")
    code = [op("INPUT", 0, 0), head, op("LOAD", R1, 0, I64), op("JUMP_IF_ZERO", R1, end)]
    return handmade.module([*code, *body, op("JUMP", head), end], inputs=[Port("go", I64, ())])


@pytest.fixture
def c_run():
    """`c_run(module, inputs, results)` gives a new context, and a function that runs it."""
    runtime, owners = library.runtime(), []

    def prepare(module, inputs, results):
        owners.append(owner := Context(module._handle, 0, (), ()))
        arguments = []
        for arrays in (inputs, results):
            arguments += [
                (library.Tensor * len(arrays))(*map(borrow, arrays)),
                c.c_size_t(len(arrays)),
            ]
        return owner._handle, lambda: runtime.hexir_run(owner._handle, *arguments, 0, None)

    return prepare


@pytest.fixture
def on_sigint():
    """`on_sigint(handler)` installs it, and has the signal sent a moment later."""
    before = signal.getsignal(signal.SIGINT)

    def arrange(handler=signal.default_int_handler):
        signal.signal(signal.SIGINT, handler)
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()

    yield arrange
    signal.signal(signal.SIGINT, before)


def test_another_thread_cancels(load, c_run):
    go = np.array(1)
    context, run = c_run(load(until_zero()), [go], [])
    threading.Timer(0.01, library.runtime().hexir_cancel, [context]).start()
    assert run() == CANCELLED
    go[()] = 0
    assert run() == OK


def test_a_cancel_between_runs_is_reported_once(load, c_run):
    runtime, y = library.runtime(), np.zeros(6, F32)
    context, run = c_run(load(lookup()), list(INPUTS.values()), [y])
    for report in (lambda: runtime.hexir_wait(context, None), run):
        runtime.hexir_cancel(context)
        runtime.hexir_cancel(context)
        assert runtime.hexir_context_set_stream(context, 0, None) == OK
        assert report() == CANCELLED and not y.any()
    assert run() == OK
    np.testing.assert_array_equal(y, EXPECTED)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_kernel_is_left_half_done_and_its_fault_forgotten(load, c_run, threads):
    code = [op("INPUT", 0, 0), op("WEIGHT", 1, 0, "cpu"), op("RESULT", 2, 0, "cpu", (N,))]
    gather = handmade.module(
        [*code, dispatch("gather", (1, 0, 2), (5, N))],
        inputs=[Port("i", I64, ("n",))],
        results=[Port("y", F32, ("n",))],
        dimensions=[hxb.Dimension("n")],
        weights=[lambda: handmade.TABLE],
    )
    runtime, i, y = library.runtime(), np.full(1 << 16, 99), np.zeros(1 << 16, F32)
    context, run = c_run(load(gather, threads=threads), [i], [y])
    poll = library.Poll(lambda _: y.any() and runtime.hexir_cancel(context))
    runtime.hexir_context_set_poll(context, poll, None, 0)
    assert run() == CANCELLED
    assert y.any() and (threads > 1 or not y.all())  # A worker may finish during the poll.
    runtime.hexir_context_set_poll(context, library.Poll(), None, 0)
    i[:] = 1
    assert run() == OK and (y == handmade.TABLE[1]).all()


@pytest.mark.parametrize("body", [[], [op("PRINT", 0, I64, ())]], ids=["silent", "printing"])
def test_ctrl_c_works_each_time(load, on_sigint, body, capsys):
    module = load(until_zero(*body))
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            on_sigint()
            module.run({"go": 1})
        assert module.run({"go": 0}) == {}
        assert set(capsys.readouterr().out.split()) == ({"1"} if body else set())


def test_the_users_handler_decides(load, on_sigint):
    module, go = load(until_zero()), np.array(1)

    def leave(*_):
        raise SystemExit(3)

    with pytest.raises(SystemExit, match="3"):
        on_sigint(leave)
        module.run({"go": go})

    def let_it_end(*_):
        module.run({"go": 0})
        go[()] = 0

    on_sigint(let_it_end)
    assert module.run({"go": go}) == {}


def test_ctrl_c_stops_one_long_kernel_of_a_jit_function(on_sigint):
    @hexir.jit(axes={"x": {0: "n"}}, threads=1)
    def waves(x):
        return np.sin(x[:, None] * x).sum(1)

    small = np.arange(3, dtype=F32)
    waves(small)
    with pytest.raises(KeyboardInterrupt) as caught:
        on_sigint()
        waves(np.ones(50_000, F32))
    assert caught.traceback[-1].name == "_guard"
    np.testing.assert_allclose(waves(small), np.sin(np.outer(small, small)).sum(1), 1e-5)


def test_a_signal_just_after_a_run_leaks_no_result(load):
    module = load(lookup())
    module.run(INPUTS)
    (context,) = module._first.idle_contexts
    run = context._run

    def interrupted(*arguments):
        assert run(*arguments) == OK and context._results[0].buffer
        signal.default_int_handler(signal.SIGINT, None)

    context._run = interrupted
    with pytest.raises(KeyboardInterrupt):
        module.run(INPUTS, wait=False)
    assert not context._results[0].buffer
    context._run = run
    np.testing.assert_array_equal(module.run(INPUTS)["y"], EXPECTED)


def test_a_timeout_is_for_one_call(load):
    module = load(lookup())
    for timeout in [None, 60, np.float32(60), math.inf, 10**400]:
        with pytest.raises(TimeoutError):
            module.run(INPUTS, timeout=0)
        np.testing.assert_array_equal(module.run(INPUTS, timeout=timeout)["y"], EXPECTED)


@pytest.mark.parametrize("timeout", [-1, math.nan, "1", True, 1j, [1], np.ones(2)], ids=repr)
def test_a_bad_timeout_is_refused(load, timeout):
    module = load(lookup())
    with pytest.raises(HexirError, match="timeout must be a number of seconds"):
        module.run(INPUTS, timeout=timeout)
    np.testing.assert_array_equal(module.run(INPUTS)["y"], EXPECTED)
