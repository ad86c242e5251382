"""The planner: its arithmetic and packing alone, then whole programs against NumPy."""

import itertools
import operator
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hexir import host, pipeline, plan
from hexir.dialect import dims, ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Program
from hexir.dialect.intervals import SizeRanges
from hexir.dialect.types import F32, I64, TensorType
from hexir.errors import HexirError
from hexir.hxb import Opcode
from hexir.options import Options
from hexir.plan import ordering
from hexir.plan.allocation import pack_arenas, pack_textures
from hexir.plan.steps import Buffer, Lifetime, Scope, Step, Texture, copy

M, N = dims.symbol("m"), dims.symbol("n")
BOUNDS = SizeRanges({"m": (0, 9), "n": (1, 40)})
POINTS = st.fixed_dictionaries({"m": st.integers(0, 9), "n": st.integers(1, 40)})
SIZES = st.recursive(
    st.sampled_from([M, N, 1, 3, 50, 700]),
    lambda sizes: st.builds(
        lambda combine, a, b: combine(a, b),
        st.sampled_from(
            [
                operator.add,
                operator.mul,
                dims.minimum,
                lambda a, b: dims.maximum(a - b, 0),
                lambda a, b: a // (b + 1),
            ]
        ),
        sizes,
        sizes,
    ),
    max_leaves=4,
)
LIFETIMES = st.builds(lambda a, n: Lifetime(a, a + n), st.integers(0, 12), st.integers(0, 5))


def pack(sizes_and_lifetimes, bounds=BOUNDS):
    scope = Scope()
    ordered = sorted(sizes_and_lifetimes, key=lambda pair: pair[1])
    lifetimes = {Buffer("cpu", size, scope): lifetime for size, lifetime in ordered}
    (arena,) = pack_arenas(lifetimes, bounds)
    return arena, lifetimes


@given(SIZES, POINTS)
def test_bounds_hold(size, point):
    assert BOUNDS.least(size) <= dims.substitute(size, point) <= BOUNDS.most(size)


def test_a_size_can_be_bounded_though_its_dimension_is_not():
    assert (
        SizeRanges({}).most(dims.minimum(N, 1000))
        == SizeRanges({}).typical(dims.minimum(N, 1000))
        == 1000
    )
    assert SizeRanges({}).most(N // 2) is None


@given(st.lists(st.tuples(SIZES, LIFETIMES), min_size=1, max_size=10), POINTS)
def test_live_buffers_never_overlap_and_never_pass_the_peak(buffers, point):
    def size(dim):
        return dims.substitute(dim, point)

    arena, lifetimes = pack(buffers)
    offsets, total = arena.stack(size, operator.add, max)
    ends = {buffer: offset + size(buffer.nbytes) for buffer, offset in offsets.items()}
    assert max(ends.values()) <= total <= arena.nbytes(BOUNDS.typical)
    assert all(offset % 64 == 0 for offset in offsets.values())
    for a, b in itertools.combinations(lifetimes, 2):
        assert (
            not lifetimes[a].meets(lifetimes[b]) or ends[a] <= offsets[b] or ends[b] <= offsets[a]
        )


def test_a_chain_takes_two_buffers_for_any_size():
    arena, _ = pack([(64 * N, Lifetime(i, i + 1)) for i in range(50)], SizeRanges({}))
    assert arena.stack(lambda size: size, operator.add, dims.maximum)[1] == 128 * N


def crowded_lifetimes(buffer_of_size):
    """About 200 are alive at a time, too many for the planner to compare each pair."""
    choose = random.Random(0)
    return {
        buffer_of_size(2 ** choose.randint(0, 6)): Lifetime(i, i + choose.randint(0, 400))
        for i in range(1200)
    }


def alive_together(lifetimes):
    return (
        [b for b, life in lifetimes.items() if life.first <= i <= life.last] for i in range(1200)
    )


def test_a_crowd_of_buffers_is_packed_apart_and_tightly():
    scope = Scope()
    lifetimes = crowded_lifetimes(lambda size: Buffer("cpu", 64 * size, scope))
    (arena,) = pack_arenas(lifetimes, BOUNDS)
    offsets, total = arena.stack(int, operator.add, max)
    least = 0
    for alive in alive_together(lifetimes):
        alive.sort(key=offsets.get)
        assert all(offsets[a] + a.nbytes <= offsets[b] for a, b in itertools.pairwise(alive))
        least = max(least, sum(buffer.nbytes for buffer in alive))
    assert total < 1.2 * least


def test_a_crowd_of_textures_is_packed_apart_and_tightly():
    scope = Scope()
    lifetimes = crowded_lifetimes(
        lambda size: Buffer("vulkan", 16 * 8 * size, scope, texture=Texture(8, size, F32))
    )
    arenas = pack_textures(lifetimes, BOUNDS)
    homes = {buffer: arena for arena in arenas for buffer in arena.textures}
    least = 0
    for alive in alive_together(lifetimes):
        assert len({homes[buffer] for buffer in alive}) == len(alive)
        least = max(least, sum(buffer.nbytes for buffer in alive))
    assert sum(arena.nbytes(int) for arena in arenas) < 1.3 * least


def test_textures_share_by_width_and_height():
    scope = Scope()
    sides = [(8, 8), (100, 1), (8, 7), (90, 1), (7, 8)]
    lifetimes = {
        Buffer("vulkan", 16 * w * h, scope, texture=Texture(w, h, F32)): Lifetime(i, i + 1)
        for i, (w, h) in enumerate(sides)
    }
    arenas = pack_textures(lifetimes, BOUNDS)
    assert sorted(arena.nbytes(BOUNDS.typical) for arena in arenas) == [16 * 64, 16 * 100]


def test_the_gpu_starts_first_and_is_waited_for_last():
    def kernel(name, device, *reads):
        return Step(Opcode.DISPATCH, (name,), reads, Buffer(device, 4))

    spare = kernel("spare", "cpu")
    feed = kernel("feed", "cpu")
    upload = copy(Buffer("cuda", 4), feed.writes)
    gpu = kernel("gpu", "cuda", upload.writes)
    download = copy(Buffer("cpu", 4), gpu.writes)
    use = kernel("use", "cpu", download.writes)
    late = kernel("late", "cpu", spare.writes)
    lines = ordering.add_waits(ordering.reorder([spare, feed, upload, gpu, download, use, late]))
    assert lines[:6] == [feed, upload, gpu, download, spare, late]
    assert [line.opcode for line in lines[6:]] == [Opcode.WAIT, Opcode.DISPATCH]


def start(**inputs):
    program = Program.create({name: TensorType(*kind) for name, kind in inputs.items()})
    return program, Builder(program), *program.main.inputs


def compiled(program, placement=None):
    options = Options.parse(placement=placement, cpu="native")
    return host.load(pipeline.compile_program(program, options))


@pytest.fixture(params=["cpu", "cuda"])
def placement(request, ir_context):
    if request.param == "cuda":
        request.getfixturevalue("cuda_sim")
    return f"*={request.param}"


@pytest.mark.filterwarnings("ignore:.*CUBIN")
def test_loops_and_branches_whose_values_change_shape(placement):
    program, g, x, count = start(x=((N,), F32), count=((), I64))
    outside = g(ops.Mul(), x, 2)

    def body(carried):
        _, i, a, b = carried
        following = g(ops.Add(), i, 1)
        (part,) = g.branch(
            g(ops.Less(), i, 2), lambda: [outside], lambda: [g.concat([g(ops.Add(), x, 1), b], 0)]
        )
        return [g(ops.Less(), following, count), following, b, g.concat([a, part], 0)]

    zero = g.scalar(0, I64)
    _, _, a, b = g.loop([g(ops.Less(), zero, count), zero, x, outside], body)
    program.set_outputs({"a": a, "b": g(ops.Add(), b, 1)})
    module = compiled(program, placement)

    for n, times in [(3, 0), (3, 5), (0, 3), (1, 1), (70, 4)]:
        x = np.arange(n, dtype=F32)
        a, b = x, 2 * x
        for i in range(times):
            a, b = b, np.concatenate([a, 2 * x if i < 2 else np.concatenate([x + 1, b])])
        got = module.run({"x": x, "count": times})
        np.testing.assert_array_equal(got["a"], a, strict=True)
        np.testing.assert_array_equal(got["b"], b + 1, strict=True)


@pytest.mark.filterwarnings("ignore:.*CUBIN")
def test_results_of_every_origin_and_a_size_from_data(placement, capsys):
    program, g, x, k = start(x=((N,), F32), k=((), I64))
    doubled = g(ops.Mul(), x, 2)
    size = g.bind(k, limit=N)
    head = g(ops.Add(), g.slice(doubled, 0, 0, size), 1)
    g.effect(ops.Print(), head)
    constant = g.constant(np.arange(300, dtype=F32))
    outputs = {
        "head": head,
        "again": head,
        "row": g.reshape(doubled, (1, N)),
        "x": x,
        "c": constant,
    }
    program.set_outputs(outputs)
    module = compiled(program, placement)

    x = np.arange(5, dtype=F32)
    expected = [[1, 3], [1, 3], [2 * x], x, np.arange(300)]
    for keep in (False, True):
        results = module.run({"x": x, "k": 2}, keep_on_device=keep)
        assert list(results) == list(outputs)
        for got, want in zip(results.values(), expected, strict=True):
            np.testing.assert_array_equal(got, want)
    assert capsys.readouterr().out == "1.000000 3.000000\n" * 2
    for bad, message in [(-1, "is negative"), (6, "is 6, which is over 5")]:
        with pytest.raises(HexirError, match=message):
            module.run({"x": x, "k": bad})


def test_an_input_size_may_be_a_formula(ir_context):
    program, _, x, _ = start(x=((2 * N,), F32), y=((N,), F32))
    program.set_outputs({"x": x})
    module = compiled(program)
    assert module.run({"x": [1, 2], "y": [3]})["x"].tolist() == [1, 2]
    with pytest.raises(HexirError, match=r"input 'x' must have a size of 2 \* n"):
        module.run({"x": [1, 2, 3], "y": [3]})


def test_a_stride_may_overflow_where_it_is_never_taken(ir_context):
    program, g, x = start(x=((N, 4), F32))
    program.set_outputs({"y": g(ops.Slice((0, 0), ((1 << 63) - 1, 1), (N, 4)), x)})
    assert compiled(program).run({"x": [[1, 2, 3, 4]]})["y"].tolist() == [[1, 2, 3, 4]]


def test_the_peak_counts_weights_once_and_only_live_buffers(ir_context):
    program, g, x = start(x=((N, 64), F32))
    weight = g.constant(np.ones((64, 64), F32))
    for _ in range(5):
        x = g(ops.Linear(), x, weight)
    program.set_outputs({"y": x})
    program.bounds = {"n": (2, 100)}
    options = Options.parse(placement="*=cuda")
    pipeline.make_plans([program], options)
    pipeline.run_to_fused(program, options)
    use = plan.memory_use(program)
    assert (use["cuda"].weight_bytes, use["cuda"].arena_bytes) == (64 * 64 * 4, 2 * 100 * 64 * 4)
    assert (use["cuda"].least_bytes, use["cpu"].peak_bytes) == (64 * 64 * 4 + 2 * 2 * 64 * 4, 0)
