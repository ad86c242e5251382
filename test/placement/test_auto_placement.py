"""`-placement=auto` and its cost model."""

import itertools
import json

import pytest
from layered_graphs import random_graph

from hexir.frontend.text import read_program
from hexir.measurements import CostsFile
from hexir.options import Options
from hexir.passes.placement.auto import Chooser
from hexir.passes.placement.costs import CostModel, load_costs
from hexir.passes.placement.place import Site

pytestmark = pytest.mark.usefixtures("ir_context")

PRODUCT = """func.func @main(%x: tensor<1000x1000xf32>) -> tensor<1000x1000xf32> {
  %y = hexir.linear %x, %x : tensor<1000x1000xf32>
  return %y : tensor<1000x1000xf32>
}"""


def small_program(seed, size):
    """Sized so that some ops are worth a transfer and some are not."""
    return read_program(random_graph(seed, size, 48, [16, 64, 256, 1024]).text, "graph", {})


def every_placement(problem, devices):
    choices = [[task.pinned] if task.pinned else devices for task in problem.tasks]
    return [list(map(Site, chosen)) for chosen in itertools.product(*choices)]


def devices_of(hexir_main, *arguments, **options):
    hexir_main(*arguments, "-emit=placement", "-o=plan.json", **options)
    with open("plan.json") as file:
        return {op["name"]: op["device"] for op in json.load(file)["ops"]}


def test_the_estimate_is_the_documented_one():
    program = read_program(PRODUCT, "product", {})
    (problem,) = Chooser([program], [], CostModel(), ["cuda"]).problems
    # 2 GFLOP at 200 and at 10,000 GFLOP/s; 4 MB each way at 12 GB/s.
    assert problem.time([Site("cpu"), Site("cpu")]) == pytest.approx(1 + 10_000)
    assert problem.time([Site("cpu"), Site("cuda")]) == pytest.approx(
        5 + 200 + 2 * (10 + 4000 / 12)
    )


@pytest.mark.parametrize(
    ("accelerators", "size", "rules"),
    [
        (["cuda"], 9, None),
        (["cuda"], 9, "hexir.tanh=cpu,name:v2=cuda"),
        (["cuda", "vulkan"], 6, "name:v3=vulkan"),
    ],
)
def test_auto_is_within_5_percent_of_exhaustive_search(accelerators, size, rules):
    mixed = 0
    for seed in range(15):
        program = small_program(seed, size)
        chooser = Chooser(
            [program], Options.parse(placement=rules).rules, CostModel(), accelerators
        )
        (problem,), (fastest,) = chooser.problems, chooser.fastest
        best = min(map(problem.time, every_placement(problem, ["cpu", *accelerators])))
        assert problem.time(fastest) <= 1.05 * best
        mixed += len(set(fastest[1:])) > 1
    assert mixed >= 3


def test_the_demo_stays_on_the_cpu(hexir_main):
    assert set(devices_of(hexir_main, "-placement=auto").values()) == {"cpu"}


def test_measured_figures_change_the_choice(hexir_main, tmp_path):
    (tmp_path / "slow-link.json").write_text('{"transfer": {"gb_per_s": 0.5}}')
    assert devices_of(hexir_main, "-", "-placement=auto", input=PRODUCT) == {"y": "cuda"}
    flags = ["-placement=auto", "-costs=slow-link.json"]
    assert devices_of(hexir_main, "-", *flags, input=PRODUCT) == {"y": "cpu"}


def test_one_card_starts_from_the_figures_of_its_kind(tmp_path):
    (tmp_path / "costs.json").write_text('{"cuda:1": {"launch_us": 2}, "gpu": {"gflops": 7}}')
    figures = load_costs(CostsFile(tmp_path / "costs.json")).figures("cuda:1")
    assert (figures.launch_us, figures.gflops) == (2, 7)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"cuda": {"gflop": 1}}', "'cuda' has no figure 'gflop'; did you mean 'gflops'?"),
        ('{"cuda": {"gflops": 0}}', "cuda.gflops must be a number from"),
        ('{"cuda": {"gflops": NaN}}', "cuda.gflops must be a number from"),
        ('{"cuda": {"gflops": true}}', "cuda.gflops must be a number from"),
        ('{"cude": {}}', "unknown device 'cude'; did you mean 'cuda'?"),
        ("[]", "must hold a JSON object"),
        ("{", "line 1 column 2"),
    ],
)
def test_bad_figures_are_refused(content, message, hexir_main, tmp_path):
    (tmp_path / "costs.json").write_text(content)
    assert message in hexir_main("-emit=mlir", "-costs=costs.json", status=1).stderr


@pytest.mark.slow
def test_a_graph_of_5000_ops_is_planned_within_a_budget(hexir_main):
    graph = random_graph(0, 5000, 1024, [16, 32], distinct_weights=True)  # 4 MiB of them.
    flags = ["-placement=auto", "-memory=cuda=3MiB"]
    devices = devices_of(hexir_main, "-", *flags, input=graph.text)
    assert len(devices) == 5000
    assert set(devices.values()) == {"cpu", "cuda"}
