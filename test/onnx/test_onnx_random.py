"""Random operators: their distributions, and what a seed repeats."""

import math

import numpy as np
import pytest

import hexir
from hexir.dialect import ops

from support.onnx_models import numpy_meaning, parse

COUNT = 20_000
# How far an empirical distribution function may stray, at a significance of 1e-4.
LEEWAY = math.sqrt(math.log(2 / 1e-4) / (2 * COUNT))

DRAWS = parse(
    """(float[n] x) => (plain, twin, normal, own, rounds) {
        plain = RandomUniformLike(x)
        twin = RandomUniformLike(x)
        normal = RandomNormalLike(x)
        own = RandomUniform<shape = [4], seed = 1.5>()
        rounds = Loop(three, "") <body = b(int64 i, bool go) => (bool go, float[2] each) {
            each = RandomUniform<shape = [2]>()
        }>
    }""",
    three=np.int64(3),
)
X = {"x": np.zeros(37, np.float32)}


@pytest.fixture(scope="module")
def module():
    return hexir.compile(DRAWS, cpu="native")


def seeded(module, seed):
    session = module.session()
    session.seed = seed
    return session


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([0, 0, 0, 0], 0x6B200159),
        ([0xFFFFFFFF] * 4, 0x1CB996FC),
        ([0x13198A2E, 0x03707344, 0x243F6A88, 0x85A308D3], 0xC4923A9C),
    ],
)
def test_threefry_gives_the_published_vectors(words, expected):
    assert ops.Threefry().reference(*np.uint32(words)[:, None]) == expected


def test_each_operator_has_its_distribution():
    model = parse(
        f"""(float16[n] like, float[n] chances, float[2, 3] logits) => (u, g, h, b, m) {{
            u = RandomUniform<shape = [2, {COUNT // 2}], low = -1.0, high = 3.0>()
            g = RandomNormal<shape = [{COUNT}], mean = 5.0, scale = 2.0, dtype = 11>()
            h = RandomNormalLike(like)
            b = Bernoulli<dtype = 9>(chances)
            m = Multinomial<sample_size = {COUNT}, dtype = 7>(logits)
        }}"""
    )
    inputs = {"like": np.zeros(COUNT, "f2"), "chances": np.full(COUNT, 0.2, "f4")}
    logits = np.float32([[0, math.log(3), -np.inf], [7, 7, 7]])
    u, g, h, b, m = numpy_meaning(model, {**inputs, "logits": logits}).values()
    assert [x.dtype for x in (u, g, h, b, m)] == ["f4", "f8", "f2", "bool", "i8"]
    normal = np.vectorize(lambda x: (1 + math.erf(x / math.sqrt(2))) / 2)
    for shares in ((u + 1) / 4, normal((g - 5) / 2), normal(h)):
        assert np.abs(np.sort(shares, None) - np.linspace(0, 1, COUNT)).max() < LEEWAY
    assert abs(np.corrcoef(g, h)[0, 1]) < 4 / math.sqrt(COUNT)
    assert abs(b.mean() - 0.2) < LEEWAY
    counts = [np.bincount(row, minlength=3) / COUNT for row in m]
    np.testing.assert_allclose(counts, [[0.25, 0.75, 0], [1 / 3] * 3], atol=LEEWAY)
    assert counts[0][2] == 0


def test_every_device_draws_the_same(device, module):
    if device != "cpu":
        module = hexir.compile(DRAWS, cpu="native", placement=f"*={device}")
    found, expected = seeded(module, 0).run(X), numpy_meaning(DRAWS, X)
    np.testing.assert_allclose(found.pop("normal"), expected.pop("normal"), atol=1e-5)
    np.testing.assert_equal(found, expected)


def test_no_two_draws_are_alike(module):
    session = module.session()
    runs = [module.run(X), module.run(X), session.run(X), session.run(X), module.session().run(X)]
    drawn = [*(run[name] for run in runs for name in ("plain", "twin")), *runs[0]["rounds"]]
    assert len({x.tobytes() for x in drawn}) == len(drawn)


def test_a_seed_repeats_a_series_of_runs(module):
    session, twin = seeded(module, 2**64 - 1), seeded(module, 2**64 - 1)
    series = [session.run(X), session.run(X)]
    with pytest.raises(hexir.HexirError):
        twin.run({})
    np.testing.assert_equal([twin.run(X), twin.run(X)], series)
    session.reset()
    twin.seed = session.seed
    np.testing.assert_equal([session.run(X), twin.run(X)], [series[0]] * 2)
    other = seeded(module, 2**32 - 1).run(X)
    assert not np.array_equal(other["plain"], series[0]["plain"])
    assert np.array_equal(other["own"], series[0]["own"])
    assert not np.array_equal(other["own"], series[1]["own"])


@pytest.mark.parametrize("seed", [-1, 2**64, 1.5, "7"])
def test_a_seed_that_is_no_u64_is_refused(module, seed):
    with pytest.raises(hexir.HexirError, match="a seed is a number from 0"):
        seeded(module, seed)


def test_hexir_run_takes_the_same_seed(module, hexir_run, tmp_path):
    module.save(tmp_path / "m.hxb")
    np.save(tmp_path / "x.npy", X["x"])
    line = tmp_path / "m.hxb", f"--input=x={tmp_path / 'x.npy'}", f"--output-dir={tmp_path}"
    hexir_run(*line, "--seed=7")
    assert np.array_equal(np.load(tmp_path / "plain.npy"), seeded(module, 7).run(X)["plain"])
    for seed in ("-1", "x", 2**64):
        assert "--seed takes a number" in hexir_run(*line, f"--seed={seed}", status=2).stderr
