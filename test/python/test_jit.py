"""Calling a `jit` function: its arguments, its results, its options and its errors."""

import collections
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy_agreement import assert_agrees, interpreted

import hexir
from hexir.jitting import compiler

X = np.arange(12, dtype=np.float32).reshape(3, 4)
Pair = collections.namedtuple("Pair", "low high")


@hexir.jit
def scaled(x, factor=2):
    return x * factor


@pytest.fixture
def compilations(monkeypatch):
    monkeypatch.setenv("HEXIR_CACHE_MEGABYTES", "0")
    calls, compile = [], compiler.module_bytes
    monkeypatch.setattr(compiler, "module_bytes", lambda *a: calls.append(a) or compile(*a))
    return calls


def test_only_a_new_type_or_shape_compiles(compilations):
    function = hexir.jit(lambda x, t: x * t)
    for x, t in ((X, 1.0), (X + 1, 2.5), (np.asfortranarray(X), -0.0), (X[::-1], 7.0)):
        assert_agrees(function(x, t), x * t)
    assert len(compilations) == 1
    assert_agrees(function(X[0], 1.0), X[0])
    assert_agrees(function(X, np.float64(2)), X * np.float64(2))
    assert len(compilations) == 3


def test_static_arguments_steer_python():
    @hexir.jit(static=["steps", "axis"])
    def iterate(x, steps, axis=0, mode="sum"):
        for _ in range(steps):
            x = x / 2
        return getattr(x, mode)(axis)

    assert_agrees(iterate(X, 2), (X / 4).sum(0))
    assert_agrees(iterate(X, axis=1, steps=1, mode="max"), (X / 2).max(1))


def test_static_values_that_are_equal_but_not_alike_compile_apart():
    def function(x, k):
        return x * np.ravel(k)[0]

    jitted, x = hexir.jit(function, static="k"), np.arange(3)
    for k in [(2,), (2.0,), 0.0, -0.0]:
        got, expected = jitted(x, k), function(x, k)
        assert (got.dtype, got.tobytes()) == (expected.dtype, expected.tobytes())


@pytest.mark.parametrize(
    ("function", "names"),
    [
        (lambda x: {"a": x, 2: x + 1}, ["a", "2"]),
        (lambda x: {"a": (x, x + 1), "b": None}, ["result0", "result1"]),
        (lambda x: {1: x, "1": x + 1}, ["result0", "result1"]),
    ],
)
def test_keys_name_the_results_only_if_each_names_one(function, names):
    results = hexir.jit(function, cpu="native").compile(X).run({"x": X})
    assert list(results) == names
    assert_agrees(list(results.values()), [X, X + 1])


def test_arguments_and_results_may_be_nested():
    @hexir.jit
    def function(weights, pair, row):
        return {"span": Pair(pair.low - row, pair.high), "rest": [weights["w"][0].sum(), None]}

    got = function({"w": [X]}, Pair(X, 1.5), [1, 2, 3, 4])
    assert_agrees(got["span"].low, X - [1, 2, 3, 4])
    assert (got["span"].high, got["rest"]) == (1.5, [66, None])
    assert type(got["rest"][0]) is np.float32


def test_functions_nest_and_serve_as_methods():
    class Layer:
        bias = X[0]

        @hexir.jit
        def apply(self, x):
            return scaled(x) + self.bias

    assert_agrees(Layer().apply(X), X * 2 + X[0])


def test_results_never_alias_arguments_or_each_other():
    first, second = hexir.jit(lambda x: (x, x))(X)
    first += 1
    assert_agrees([second, X], [first - 1] * 2)


def test_a_named_axis_takes_any_size_with_one_module(compilations):
    def function(x, y):
        centred = x - x.mean(0) + y[::-1, None]
        return centred[1:].reshape(-1, 2), np.concatenate([x, x[-1:]]).argmax(0), x / x.shape[0]

    jitted = hexir.jit(function, axes={"x": {0: "n"}, "y": {0: "n"}}, dims={"n": (1, 3)})
    for rows in (3, 1, 2):
        assert_agrees(jitted(X[:rows], X[:rows, 0]), function(X[:rows], X[:rows, 0]))
    assert len(compilations) == 1
    with pytest.raises(hexir.HexirError, match=r"\bn\b"):
        jitted(np.tile(X, (2, 1)), np.zeros(6, np.float32))


def test_sizes_with_different_names_never_agree():
    axes = {"x": {0: "n"}, "y": {0: "m"}}
    for function in (
        lambda x, y: x + y,
        lambda x, y: x.T @ y,
        lambda x, y: np.hstack([x, y]),
        lambda x, y: np.broadcast_to(x, y.shape),
        lambda x, y: np.einsum("ij,ik", x, y),
    ):
        with pytest.raises(hexir.HexirError, match=r"test_jit.py:\d+: "):
            hexir.jit(function, axes=axes)(X, X)


def test_what_tracing_cannot_prove_of_a_size_is_checked_by_the_call():
    jitted = hexir.jit(lambda x: x.argmax(0), axes={"x": {0: "n"}})
    assert_agrees(jitted(X), X.argmax(0))
    with pytest.raises(hexir.HexirError, match=r"empty axis 0 of f32\[0, 4\]"):
        jitted(X[:0])


def test_a_grid_is_one_kernel(cuda_sim):
    def function(x, y, t):
        return np.sin(x * t) * np.exp(-y * y) + np.hypot(x, y) * np.cos(x - y)

    arguments = np.linspace(0, 1, 50)[None], np.linspace(0, 1, 30)[:, None], 0.5
    assert_agrees(hexir.jit(function, placement="*=cuda")(*arguments), function(*arguments))
    assert cuda_sim.counters()["launches"] == 1


def test_a_saved_function_runs_without_python(tmp_path, hexir_run):
    scaled.save(tmp_path / "m.hxb", X)
    np.save(tmp_path / "x.npy", X)
    hexir_run(tmp_path / "m.hxb", f"--input=x={tmp_path}/x.npy", f"--output-dir={tmp_path}")
    assert_agrees(np.load(tmp_path / "result0.npy"), X * 2)
    scaled(X[0], factor=3)
    scaled.save(tmp_path / "m.hxb")
    assert_agrees(hexir.load(tmp_path / "m.hxb").run({"x": X[1], "factor": 5})["result0"], X[1] * 5)


def test_functions_and_modules_pickle():
    assert pickle.loads(pickle.dumps(scaled)) is scaled
    assert_agrees(pickle.loads(pickle.dumps(hexir.jit(np.negative)))(X), -X)
    assert_agrees(pickle.loads(pickle.dumps(scaled.compile(X))).run({"x": X})["result0"], X * 2)


def test_threads_share_a_function_and_one_compilation(compilations):
    function = hexir.jit(lambda x, t: x + t)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda t: function(X, t), range(100)))
    assert_agrees(results, [X + t for t in range(100)])
    assert len(compilations) == 1


def test_changes_in_place_are_numpys():
    def function(x, t):
        y = x * 2
        alias = y
        y += 1
        y[1:] *= t
        y[y > 20] = 0
        t += 1
        total = x.sum()
        before = total
        total -= 1
        np.sqrt(y, out=y)
        return alias, t, before, total

    assert_agrees(interpreted(function, X, 1.5), function(X, 1.5))


@pytest.mark.parametrize(
    "derive",
    [
        "np.real(y)",
        "y.astype(y.dtype, copy=False)",
        "y.astype(y.dtype)",
        "y.astype(int, copy=False)",
        "np.einsum('ij->ji', y)",
        "np.einsum('ii->i', y[:, :3])",
        "np.einsum('ij->i', y)",
        "np.broadcast_arrays(y, y)[0]",
        "np.meshgrid(y[0], y[1])[0]",
        "np.split(y, 3)[0]",
        "y[0, 0, ...]",
        "y[[0]]",
        "y.flatten()",
        "+y",
    ],
)
def test_a_write_through_a_view_is_never_lost(derive):
    def function(x):
        y = x + 1
        eval(derive, {"np": np, "y": y})[...] = 0
        return y

    expected = function(X)
    try:
        assert_agrees(interpreted(function, X), [expected])
    except hexir.HexirError as error:
        assert "shares memory" in str(error)
        assert not expected.all()


def stale_view(x):
    y = x + 1
    row = y[0]
    y += 1
    return row


def add_into_numpy(x):
    total = np.zeros(x.shape)
    total += x
    return total


def assign_into_numpy(x):
    table = np.zeros(3)
    table[0] = x.sum()
    return table


def change_argument(x):
    x[0] += 1
    return x


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda x: x if x.sum() > 0 else -x, "cannot branch on a traced value"),
        (lambda x: math.sin(x.sum()), "cannot take a number from"),
        (lambda x: np.asarray(x), "cannot make a NumPy array"),
        (lambda x: np.linalg.inv(x), "numpy.linalg.inv is not supported"),
        (lambda x: np.nextafter(x, 1), "numpy.nextafter is not supported"),
        (lambda x: np.add(x, 1, where=x > 0), "not supported with where="),
        (lambda x: x.sum(out=x), "'out'"),
        (lambda x: x.nonzero(), r"does not support \.nonzero"),
        (lambda x: x[x > 0], "traced mask"),
        (lambda x: x[..., [True, False, True]], "mask does not fit"),
        (lambda x: np.split(x, -1), "cannot split"),
        (lambda x: np.diff(x, -1), "order of 0 or more"),
        (lambda x: x + x.T, r"shapes \(3, 4\) and \(4, 3\) do not broadcast"),
        (lambda x: x @ x, "cannot multiply"),
        (lambda x: x.reshape(5, -1), "cannot reshape"),
        (lambda x: x.sum(2), "axis 2 is out of bounds"),
        (lambda x: x[[0, 3]], "index 3 is out of range"),
        (lambda x: x[:0].max(), "max of no elements"),
        (lambda x: x * 1j, "complex"),
        (lambda x: x & x, "bitwise_and"),
        (lambda x: x.astype(np.int8) + 300, "out of bounds for int8"),
        (lambda x: hexir.conv2d(x, x), "cannot convolve"),
        (add_into_numpy, r"write a = a \+ b"),
        (assign_into_numpy, "traced value"),
        (change_argument, "cannot change an argument"),
    ],
)
def test_errors_point_at_the_users_line(function, complaint):
    with pytest.raises(hexir.HexirError, match=complaint) as caught:
        hexir.jit(function)(X)
    path, line, _ = str(caught.value).split(":", 2)
    assert path == __file__
    assert 0 <= int(line) - function.__code__.co_firstlineno <= 2


def test_the_users_own_exception_passes_through():
    with pytest.raises(ZeroDivisionError):
        hexir.jit(lambda x: x + 1 / 0)(X)


@pytest.mark.parametrize(
    ("attempt", "complaint"),
    [
        (lambda: hexir.jit(stale_view)(X), "shares memory"),
        (lambda: hexir.jit(lambda x: None)(X), "returns no array"),
        (lambda: hexir.jit(np.add)(np.ones(2, np.uint8), -1), "-1, which uint8 cannot hold"),
        (lambda: hexir.jit(lambda a, b: a**b)(2, -1), "b is -1, but an integer cannot"),
        (lambda: hexir.jit(lambda x: np.ones(x.shape), axes={"x": {0: "n"}})(X), "test_jit.py:"),
        (lambda: hexir.jit(lambda x, i: x[i])(X, 3), "out of range"),
        (lambda: hexir.jit(np.sin).save("unused.hxb"), "pass example arguments"),
        (lambda: scaled(X, 2**70), "does not fit in int64"),
        (lambda: scaled(X, {1}), "not hashable"),
        (lambda: scaled([[1], [1, 2]]), "cannot be made an array"),
        (lambda: hexir.jit(lambda arg1, *rest: arg1)(X, X), "have the same name"),
        (lambda: hexir.jit(stale_view, static=0), "no argument 0"),
        (lambda: hexir.jit(stale_view, axes={"x": {0: 5}}), "axes must look like"),
        (lambda: hexir.conv2d(X[None, None], X[None, None], padding="same"), "two integers"),
        (lambda: scaled(np.array(["a"])), "is not supported"),
        (lambda: hexir.jit(np.sin, placment=""), "did you mean 'placement'"),
        (lambda: hexir.jit(stale_view, static="y"), "no argument 'y'"),
        (lambda: hexir.jit(np.sin, axes=["x"]), "axes must look like"),
        (lambda: hexir.jit(np.sin, dims={"n": 4}), "no axis is named 'n'"),
        (lambda: hexir.jit(lambda x: x, axes={"y": {0: "n"}})(X), "axes= names 'y'"),
    ],
)
def test_other_mistakes(attempt, complaint):
    with pytest.raises(hexir.HexirError, match=complaint):
        attempt()


def test_a_traced_value_cannot_outlive_its_call():
    kept = []
    interpreted(lambda x: kept.append(x) or x, X)
    for use in (lambda: kept[0] + 1, lambda: interpreted(lambda x: x + kept[0], X)):
        with pytest.raises(hexir.HexirError, match="outside the call that made it"):
            use()
