"""State stays on its device, and counts in its budget. CUDA is the simulator."""

import numpy as np
import pytest
from onnx_decoders import RULE, FedBack, decoder, merged_decoder
from stateful import HEAD, HEADS, WORDS, Reference, check, compiled
from stateful import decoder as small_decoder

import hexir

MIXED = [
    "hexir.linear=cuda",
    "*=cuda,hexir.linear=cpu",
    "*=cuda,hexir.softmax=cpu,hexir.update=cpu",
    "*=vulkan,hexir.linear=cuda",
]


def copied_bytes(simulator, run):
    simulator.reset_counters()
    run()
    return {way: simulator.counters()[f"{way}_bytes"] for way in ("htod", "dtoh", "dtod")}


def converse(session):
    reference = Reference(layers=1)
    for ids in ([3, 1, 4], [1]):
        check(session, reference, ids)
    with pytest.raises(hexir.HexirError, match="out of range"):
        session.run({"ids": [2, WORDS]})
    with pytest.raises(hexir.HexirError, match="context is full"):
        session.run({"ids": [2] * 9})
    check(session, reference, [5, 9])
    session.reset()
    check(session, Reference(layers=1), [8])


def one_layer(**sizes):
    return lambda: small_decoder(layers=1, **sizes)


@pytest.mark.slow
@pytest.mark.parametrize("placement", MIXED)
def test_a_mixed_placement_keeps_its_state(placement, cuda_sim, vulkan):
    converse(hexir.load(compiled(one_layer(), placement=placement)).session())


def test_the_cpu_keeps_the_state_of_a_gpu_that_is_not_used():
    converse(hexir.load(compiled(one_layer(), placement="*=cuda"), device="cpu").session())


@pytest.mark.parametrize("placement", ["*=cuda", *MIXED[:2]])
def test_a_token_copies_as_much_after_a_long_past_as_after_a_short_one(placement, cuda_sim):
    # The softmax goes with the products, or its scores would travel, which grow with the past.
    rules = f"{placement},hexir.softmax={placement.rpartition('=')[2]}"
    session = hexir.load(compiled(one_layer(capacity=40), placement=rules), device="cuda").session()
    copies = []
    for prompt in ([1, 2], [3] * 30):
        session.run({"ids": prompt})
        copies.append(copied_bytes(cuda_sim, lambda: session.run({"ids": [4]})))
        assert cuda_sim.counters()["allocations"] == 0
    assert copies[0] == copies[1]
    assert 0 < sum(copies[0].values()) < 8 * HEADS * HEAD * 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "flag"), [(decoder(), {}), (merged_decoder(), {"has_past": np.array([True])})]
)
def test_a_token_of_an_onnx_decoder_copies_only_its_ports(model, flag, cuda_sim):
    module = hexir.compile(model, state=RULE, placement="*=cuda", cpu="native", device="cuda")
    fed = FedBack(model, module.session())
    fed.decode(*range(9), **flag)
    given = sum(x.nbytes for x in fed.inputs(1).values())
    copies = copied_bytes(cuda_sim, lambda: fed.decode(1, **flag))
    assert copies == {"htod": given, "dtoh": 2 * 16 * 4, "dtod": 0}


def test_a_budget_that_the_state_breaks_is_refused_with_its_size():
    with pytest.raises(hexir.HexirError, match=r"are weights, 64(\.\d+)? KiB the state and"):
        compiled(one_layer(capacity=1024, longest=1), placement="*=cuda", memory="cuda=48KiB")


@pytest.mark.slow
@pytest.mark.parametrize(("kibibytes", "caches"), [(48, 0), (120, 1), (200, 2)])
def test_auto_puts_as_many_caches_on_the_gpu_as_its_budget_holds(
    kibibytes, caches, cuda_sim, tmp_path
):
    (costs := tmp_path / "costs.json").write_text('{"cpu": {"gflops": 0.001, "gb_per_s": 0.001}}')
    data = compiled(
        lambda: small_decoder(capacity=1024, longest=2),
        placement="auto",
        memory=f"cuda={kibibytes}KiB",
        costs=costs,
    )
    cuda_sim.reset_counters()
    before = cuda_sim.counters()["live_bytes"]
    session, reference = hexir.load(data).session(), Reference()
    for ids in ([3, 1], [4]):
        check(session, reference, ids)
    used = cuda_sim.counters()["high_water_bytes"] - before
    assert caches * 1024 * HEADS * HEAD * 2 <= used <= kibibytes * 1024
