"""Models that exceed their budget: what is resident, streamed or on the CPU. CUDA is the simulator."""

import gc
import itertools
import json
import random
import shlex

import numpy as np
import pytest
from layered_graphs import random_graph
from random_decoders import WIDTH, RandomDecoder

from hexir import host, hxb, pipeline
from hexir.explain import placement
from hexir.frontend.language.checkpoint import EMBEDDING, HEAD, Checkpoint, Config, StoredTensor
from hexir.frontend.language.llama import build_program
from hexir.frontend.text import read_program
from hexir.generation.text_format import TextFormat
from hexir.measurements import CostsFile
from hexir.options import Options
from hexir.passes.placement.auto import Chooser
from hexir.passes.placement.costs import load_costs
from hexir.passes.placement.footprint import estimate_memory
from hexir.passes.placement.place import Site
from hexir.passes.variants import size_classes

from conformance.tolerances import assert_close

pytestmark = [
    pytest.mark.usefixtures("ir_context"),
    pytest.mark.filterwarnings("ignore:.*compiled the PTX"),
]

THREE_CHOICES = Site("cpu"), Site("cuda"), Site("cuda", is_streamed=True)
# A machine on which tiny models are placed as large ones are: an upload pays from a few rows on.
SMALL_MACHINE = {
    "cpu": {"gflops": 1, "gb_per_s": 3},
    "cuda": {"launch_us": 0},
    "transfer": {"latency_us": 0, "gb_per_s": 1},
}


@pytest.fixture
def costs(tmp_path):
    (tmp_path / "small.json").write_text(json.dumps(SMALL_MACHINE))
    return tmp_path / "small.json"


def explained(program, **options):
    options = Options.parse(**{"placement": "auto", **options})
    (plan,) = pipeline.make_plans([program], options)
    return [placement.describe(plan, options)]


def planned(program, **options):
    return json.loads(placement.as_json(explained(program, **options)))


def every_choice(problem):
    choices = [THREE_CHOICES[: 1 if x.pinned else 2 + x.may_stream] for x in problem.tasks]
    return itertools.product(*choices)


def against_exhaustive_search(program, costs, share):
    """Gives what `auto` finds in that share of the memory that it would like."""
    program.size_classes = size_classes(program)
    chooser = Chooser([program], [], costs, ["cuda"])
    problems = chooser.problems
    allowance = int(share * estimate_memory(problems, chooser.fastest, "cuda"))
    candidates = sorted(itertools.product(*map(every_choice, problems)), key=chooser.cost)
    best = next(x for x in candidates if estimate_memory(problems, x, "cuda") <= allowance)
    found = chooser.within({"cuda": allowance})
    assert estimate_memory(problems, found, "cuda") <= allowance
    assert chooser.cost(found) <= 1.05 * chooser.cost(best)
    return found


def test_auto_is_within_5_percent_of_exhaustive_search_over_the_three_choices(costs):
    used = set()
    for seed in range(10):
        graph = random_graph(seed, 7, 3 + seed, [48, 96], distinct_weights=True)
        program = read_program(graph.text, "graph", {})
        (sites,) = against_exhaustive_search(program, load_costs(CostsFile(costs)), 0.8)
        used.update(sites[1:])
    assert used == set(THREE_CHOICES)


def test_it_is_so_for_two_ranges_of_sizes_together(costs):
    differ = 0
    for seed, share in enumerate([0.6, 0.8]):
        model = RandomDecoder(seed, 1, 24, ["products"])
        few, many = against_exhaustive_search(model.program(), load_costs(CostsFile(costs)), share)
        differ += few != many
    assert differ


def test_an_upload_is_hidden_by_the_stage_before_it(costs):
    model = RandomDecoder(0, 1, 24, ["products"])
    ((_, up, down),) = model.layers
    costs.write_text(json.dumps({**SMALL_MACHINE, "cuda": {"gflops": 100, "launch_us": 0}}))

    def estimate(weights):
        plan = planned(model.program(), placement="*=cuda", weights=weights, costs=costs)
        return plan["ranges"][-1]["estimated_us"]

    resident = estimate("*=resident")
    # At 1 GB/s. Nothing runs before the first product; it and a tanh run before the second.
    assert estimate("name:*.up=streamed") == pytest.approx(resident + up.nbytes / 1e3, abs=0.1)
    product = 2 * 24 * up.size / 100e3
    exposed = estimate("name:*.down=streamed") - resident
    assert down.nbytes / 1e3 - 2 * product < exposed < down.nbytes / 1e3 - product + 0.1


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3))])
def test_the_high_water_mark_never_passes_the_budget(seed, costs, cuda_sim):
    choose = random.Random(seed)
    model = RandomDecoder(seed, choose.randint(4, 6), longest := choose.choice([12, 32, 40]))
    unlimited = planned(model.program(), placement="*=cuda")["peak_bytes"]["cuda"]
    budget = int(unlimited * choose.uniform(0.5, 0.9))
    options = Options.parse(placement="auto", memory=f"cuda={budget}", costs=costs, cpu="native")
    module = pipeline.compile_module([model.program()], options)

    gc.collect()  # Earlier tests' modules.
    cuda_sim.reset_counters()
    before = cuda_sim.counters()["live_bytes"]
    session = host.load(hxb.to_bytes(module), device="cuda").session()
    sizes = [longest, 1, choose.randint(2, longest // 3), 1, choose.randint(5, longest // 2)]
    for rows in choose.sample(sizes, len(sizes)):
        x = np.random.default_rng(rows).standard_normal((rows, WIDTH), np.float32)
        assert_close(session.run({"x": x})["y"], model.run(x), 1e-4)
    assert budget / 2 < cuda_sim.counters()["high_water_bytes"] - before <= budget


def test_a_prompt_streams_what_a_token_leaves_on_the_cpu(costs, cuda_sim):
    model = RandomDecoder(1, 8, 24, ["products"])
    matrices = [x for _, *both in model.layers for x in both]
    total = sum(x.nbytes for x in matrices)
    flags = {"memory": f"cuda={total * 2 // 3}", "costs": costs}
    plan = planned(model.program(), **flags)
    token, prompt = (call["streamed_bytes"] for call in plan["ranges"])
    assert token == 0 < prompt
    assert ["cpu", "cuda streamed"] in [row["sites"] for row in plan["weights"]]

    options = Options.parse(placement="auto", cpu="native", **flags)
    module = pipeline.compile_module([model.program()], options)
    assert sum(load().nbytes for load in module.weights) == total
    loaded = host.load(hxb.to_bytes(module), device="cuda")
    resident = cuda_sim.counters()["htod_bytes"]
    assert resident == sum(x["bytes"] for x in plan["weights"] if "cuda" in x["sites"])
    for rows, streamed in ((1, token), (24, prompt)):
        cuda_sim.reset_counters()
        x = np.ones((rows, WIDTH), np.float32)
        assert_close(loaded.run({"x": x})["y"], model.run(x), 1e-4)
        activations = len(matrices) * rows * 160 * 4  # At the most.
        assert streamed <= cuda_sim.counters()["htod_bytes"] <= streamed + activations


def test_rules_for_weights_bind_auto(costs):
    model = RandomDecoder(1, 8, 24, ["products"])
    rules = "name:*.up=resident,name:layer.0.down=streamed"
    plan = planned(model.program(), memory="cuda=128KiB", costs=costs, weights=rules)
    sites = {row["name"]: row["sites"] for row in plan["weights"]}
    assert not any("cuda streamed" in sites[f"layer.{n}.up"] for n in range(8))
    assert sites["layer.0.down"] == ["cpu", "cuda streamed"]

    plan = planned(model.program(), memory="cuda=128KiB", costs=costs, placement="auto,*=cuda")
    assert {site for row in plan["weights"] for site in row["sites"]} == {"cuda", "cuda streamed"}


@pytest.mark.parametrize(("budget", "count"), [("160KiB", 3), ("8KiB", 2)])
def test_each_flag_that_a_refusal_names_makes_it_fit(budget, count, hexir_main):
    text = random_graph(3, 12, 8, [128], distinct_weights=True).text
    flags = {"-placement": "*=cuda", "-memory": f"cuda={budget}", "-emit": "placement"}
    said = hexir_main("-", *map("=".join, flags.items()), input=text, status=1).stderr
    assert f"{text.count('hexir.constant') * 64}.0 KiB are weights" in said
    remedies = [word.rstrip(",;").split("=", 1) for word in shlex.split(said) if word[0] == "-"]
    assert len(remedies) == count
    for flag, value in remedies:
        hexir_main("-", *map("=".join, (flags | {flag: value}).items()), input=text)


def decoder_of_8_billion():
    """Llama 3's sizes, in Q4_0. Planning loads no matrix."""
    config = Config(128256, 4096, 14336, 32, 32, 8, 128, 8192, 1e-5, 5e5)
    layer = {
        **{f"{x}_layernorm": (4096,) for x in ("input", "post_attention")},
        **{f"self_attn.{x}_proj": (4096 if x in "qo" else 1024, 4096) for x in "qkvo"},
        **{f"mlp.{x}_proj": (14336, 4096) for x in ("gate", "up")},
        "mlp.down_proj": (4096, 14336),
    }
    shapes = {f"model.layers.{n}.{x}.weight": layer[x] for n in range(32) for x in layer}
    shapes |= {EMBEDDING: (128256, 4096), HEAD: (128256, 4096), "model.norm.weight": (4096,)}
    assert round(sum(map(np.prod, shapes.values())) / 1e9) == 8
    tensors = {k: StoredTensor("Q4_0" if x[1:] else "F32", x, None) for k, x in shapes.items()}
    return build_program(Checkpoint(config, tensors, TextFormat()), 4096)


@pytest.mark.slow
def test_a_decoder_of_8_billion_parameters_is_planned_for_2_gib():
    found = explained(decoder_of_8_billion(), memory="cuda=2GiB")
    plan = json.loads(placement.as_json(found))
    assert 1.7 * 2**30 < plan["peak_bytes"]["cuda"] <= 2 * 2**30
    token, *_, prompt = plan["ranges"]
    assert (token["estimated_at"], prompt["estimated_at"]) == ({"n": 1}, {"n": 4096})
    assert token["streamed_bytes"] < 2**27 and prompt["streamed_bytes"] > 2**31

    homes = {state["node"]: state["device"] for state in plan["states"]}
    softmaxes = [op for op in plan["ops"] if op["op"] == "hexir.softmax"]
    assert len(homes) == len(softmaxes) == 32
    for op in softmaxes:
        assert set(op.get("devices", [op["device"]])) == {homes[op["name"].rpartition(".")[0]]}

    summary = placement.as_text(found).partition("weights of")[0]
    assert "estimated time" in summary and len(summary.splitlines()) <= 50
