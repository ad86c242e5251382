"""Each NumPy function that can be traced, compiled and compared with NumPy."""

import itertools

import numpy as np
import pytest
from numpy_agreement import assert_agrees, by_numpy, interpreted

import hexir
from hexir.frontend.tracing.rules.ufuncs import COMPOSITES, PRIMITIVES

RNG = np.random.default_rng(0)
ARGUMENTS = {
    "x": RNG.standard_normal((3, 4, 5)).astype(np.float32),
    "m": RNG.standard_normal((4, 5)),
    "v": RNG.standard_normal(5).astype(np.float32),
    "h": RNG.standard_normal((4, 5)).astype(np.float16),
    "k": RNG.integers(-100, 100, (4, 5)).astype(np.int8),
    "u": RNG.integers(0, 256, (5, 4)).astype(np.uint8),
    "b": RNG.random((4, 5)) < 0.5,
    "i": np.array([2, -1, 0], np.int32),
    "n": 2,
    "t": 0.75,
}
CASES = {
    "scalars": """
        v * t; k + n; k * t; k + (n + 1); v * np.sin(t); n / 4; n // -3; n ** -1; (n > 1) + (t > 0)
        k < 1000; u > -n; u * np.abs(n); 2 ** n; -t * h; v + [1, 2, 3, 4, 5]; np.float32(2) * k
        v * (n > 1); np.stack([t, n]); v ** 2; v ** 3; abs(v) ** 0.5; abs(v) ** -0.5; k ** 2; v ** n
    """,
    "pointwise": """
        np.where(b, m, v); np.where(k, t, 0); np.where(b, k, 1); np.clip(x, -0.5, t); k.clip(0, 1000)
        np.clip(u, -n, 100); np.clip(k, None, t); np.select([v > 1, v < 0], [v, n], -1); m.round(2)
        np.round(k, -1); np.nan_to_num(np.log(v) / (v > 1)); np.isclose(m, v, atol=1); np.sinc(k / 4)
        np.polyval([1, -2, 3], v); np.polyval(v, m); np.tril(m, 1); np.triu(x); np.zeros_like(k)
        np.ones_like(m, shape=(2,)); np.full_like(v, t); m.astype(np.int16); np.add.outer(v, i)
        np.multiply(k, k, dtype=np.int32); divmod(m, t); np.floor(np.log2(2.0 ** k.astype(v.dtype)))
    """,
    "reductions": """
        x.sum(); np.sum(k, 0); u.sum(-1, keepdims=True); b.sum(); np.sum(k, dtype=np.int8); h.sum(1)
        np.prod(x, (0, 2)); x.max(1); np.min(k); b.max(0); np.max(m, 0, initial=1); np.ptp(m, 1)
        np.sum(m, 1, where=b); np.mean(k); h.mean(0); x.var(2, ddof=1); np.std(u, keepdims=True)
        b.any(0); np.all(k, 1); x.argmax(); np.argmin(k, 0); b.argmax(1, keepdims=True); np.cumsum(k)
        x.cumprod(1); np.add.reduce(m); np.maximum.accumulate(m); np.count_nonzero(b, 1); np.trace(k)
        np.linalg.norm(x); np.linalg.norm(m, 1, axis=0); np.linalg.norm(v, np.inf); np.sort(m, 0)
        np.nansum(np.sqrt(m)); np.argsort(k, stable=True); m[:0].sum(0); np.sum(t); np.sort(k, None)
        np.nanmean(np.sqrt(m), 0); np.nanmax(np.sqrt(x - 1), 1); np.nanmin(k); np.average(k, 1, v * v)
        np.average(m, weights=u.T); x.sum(0, out=None); np.reshape(m, 20, order="C")
        np.mean(m, 0, keepdims=np._NoValue)
    """,
    "products": """
        x @ m.T; m @ v; v @ m.T; v @ v; k @ u; u @ u.T; b @ b.T; x @ x.mT; h @ h.T; np.dot(x, u)
        np.dot(m, t); np.inner(x, m); np.outer(v, m); np.vdot(m, k); np.tensordot(x, m); np.vecdot(x, v)
        np.tensordot(x, u, ([1, 2], [1, 0])); np.cross(m[:, :3], v[:3]); np.einsum("bij,kj->bki", x, m)
        np.einsum("...j,j", x, v); np.einsum("ii", m[:, :4]); np.einsum("ij,jk,kl", k, u, m)
        np.einsum("ji", k); np.einsum("i...,...->i...", x, v); np.eye(4) @ m
    """,
    "shapes": """
        x.reshape(-1, 6); x.reshape((60,)); x.ravel(); m.flatten(); x.T; x.transpose(1, 0, 2); np.flip(x)
        np.moveaxis(x, 0, -1); x.swapaxes(0, 1); np.expand_dims(v, (0, 2)); x[:1].squeeze(); np.fliplr(m)
        np.broadcast_to(v, (2, 5)); np.broadcast_arrays(v, m); np.meshgrid(v, i); np.atleast_2d(v)
        np.meshgrid(v, i, indexing="ij", sparse=True); np.repeat(m, 2, 0); np.repeat(k, 2); np.tile(v, (2, 3))
        x.diagonal(1, 1, 2); np.diagonal(m, -2); np.diagonal(m, 9); np.concatenate([m, k, v[None]])
        np.concatenate([x, v], None); np.stack([v, v * 2], -1); np.hstack([v, 1]); np.vstack([m, v])
        np.dstack([m, k]); np.column_stack([v, u]); np.append(v, t); np.split(m, 2); np.split(v, [1, 3])
        np.roll(m, 2); np.roll(x, (1, -2), (0, 2)); np.pad(m, 1); np.pad(k, ((0, 1), (2, 0)), constant_values=n)
        np.pad(v, 3, "reflect"); np.pad(m, 2, mode="edge"); np.diff(x, 2); np.diff(b, axis=0)
    """,
    "indexing": """
        x[1]; x[-1, 2, 3]; x[:, 1:3]; x[..., ::2]; x[::-1, None, -2:0:-1]; x[5:]; x[-9:9, ..., None]; x[n]
        x[i]; x[:, i]; x[i, :, i]; x[:, i, i[:, None]]; x[0, :, [1, 4]]; x[i, ..., 1]; x[None, i, 1:]
        m[np.array([True, False, False, True])]; np.take(m, i); x.take([0, 1], axis=2); v[u % 5]
        np.take_along_axis(m, m.argsort(1)[:, :2], 1); list(i * 2)
        put(x, 1, v); put(m, np.s_[1:3, 2], t); put(m, np.s_[::2, ::-2], 1); put(m, b, 0); put(m, m[:, 0] > 0, v)
        put(x, i[1:], m); put(k, np.s_[..., None], 7)
    """,
}


def put(array, key, value):
    array = array.copy()
    array[key] = value
    return array


def expressions(group):
    return [text.strip() for line in CASES[group].strip().splitlines() for text in line.split(";")]


@pytest.mark.parametrize("group", CASES)
def test_functions_agree_with_numpy(group):
    def evaluate_all(**arguments):
        return [eval(text, {"np": np, "put": put, **arguments}) for text in expressions(group)]

    expected = by_numpy(lambda: evaluate_all(**ARGUMENTS))
    got = hexir.jit(evaluate_all)(**ARGUMENTS)
    for text, *pair in zip(expressions(group), got, expected, strict=True):
        assert_agrees(*pair, text)


def samples(dtype):
    if dtype in (int, float):
        return dtype(3)
    if np.dtype(dtype).kind == "f":
        return np.array([-np.inf, -8, -2.5, -0.0, 0, 0.3, 1, 3, 100, np.inf, np.nan], dtype)
    return np.array([-100, -8, -3, -1, 0, 1, 2, 3, 7, 64, 127]).astype(dtype)


DTYPES = [
    np.bool_,
    np.int8,
    np.uint8,
    np.int32,
    np.int64,
    np.uint64,
    np.float16,
    np.float32,
    np.float64,
]
PAIRS = [*zip(DTYPES, DTYPES, strict=True), *itertools.pairwise(DTYPES)]
PAIRS += [
    (np.uint64, np.int64),
    (np.int8, int),
    (int, np.float16),
    (np.bool_, int),
    (np.uint8, float),
]


@pytest.mark.parametrize("name", sorted({*PRIMITIVES, *COMPOSITES} - {"erf", "expit"}))
def test_ufuncs_promote_and_compute_as_numpy_does(name):
    ufunc = getattr(np, name)
    for kinds in PAIRS if ufunc.nin == 2 else [(dtype,) for dtype in (*DTYPES, int, float)]:
        arguments = [samples(kind) for kind in kinds]
        if ufunc.nin == 2 and np.ndim(arguments[1]):
            arguments[1] = arguments[1][:, None]
            if name == "power" and arguments[1].dtype.kind == "i":
                arguments[1] = abs(arguments[1])
        try:
            expected = by_numpy(ufunc, *arguments)
        except TypeError:
            with pytest.raises(hexir.HexirError):
                interpreted(ufunc, *arguments)
            continue
        if name == "reciprocal" and np.asarray(expected).dtype.kind != "f":
            expected = np.where(arguments[0] == 0, 0, expected)  # Undefined in NumPy.
        expected = expected if ufunc.nout > 1 else [expected]
        assert_agrees(interpreted(ufunc, *arguments), expected, f"{name} of {kinds}", absolute=1e-3)


def convolved(x, weight, bias, stride, padding):
    padded = np.pad(x, [(0, 0), (0, 0), *((pad, pad) for pad in padding)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, weight.shape[2:], (2, 3))
    return (
        np.einsum("nchwij,ocij->nohw", windows[:, :, ::stride, ::stride], weight)
        + bias[:, None, None]
    )


def test_conv2d_inside_and_outside_a_function():
    x, weight, bias = (
        RNG.standard_normal(shape).astype(np.float32)
        for shape in [(2, 3, 9, 8), (4, 3, 3, 2), (4,)]
    )
    expected = convolved(x, weight, bias, 2, (1, 0))
    assert_agrees(hexir.conv2d(x, weight, bias, stride=2, padding=(1, 0)), expected)
    layer = hexir.jit(lambda x: np.maximum(hexir.conv2d(x, weight, bias, 2, (1, 0)), 0))
    assert_agrees(layer(x), np.maximum(expected, 0))
