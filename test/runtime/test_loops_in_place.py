"""What a loop stacks or appends is written in place, so its work is linear in its steps."""

import format_reader
import pytest

import hexir

from support.onnx_models import assert_close, onnx_runtime, parse, random_array

STEP = "(int64 i, bool go{}) => (bool on, {}) {{ on = Identity(go) row = Gather(x, i) {} }}"


def loop(nodes, carried, result, step):
    body = STEP.format(carried and f", {carried} before", f"{result} after", step)
    return f"count = Shape<end = 1>(x) steps = Squeeze(count) {nodes.format(f'body = step{body}')}"


NODES = {
    "gru": "frames = Unsqueeze(x, second) y = GRU<hidden_size = 8>(frames, w, w)",
    "scan": """head = Gather(x, zero) total, y = Scan<num_scan_inputs = 1, body =
        step(float[8] sum, float[8] row) => (float[8] next, float[8] shown) {
            next = Add(sum, row) shown = Tanh(next) }>(head, x)""",
    "loop with a condition": loop("y = Loop<{}>(steps, yes)", "", "float[]", "after = Tanh(row)"),
    "sequence": loop(
        "empty = SequenceEmpty() list = Loop<{}>(steps, yes, empty) "
        "y = ConcatFromSequence<axis = 0>(list)",
        "seq(float[])",
        "seq(float[])",
        "after = SequenceInsert(before, row)",
    ),
    "two concatenations, and a read of what they extend": loop(
        "head = Gather(x, zero) y = Loop<{}>(steps, yes, head)",
        "float[]",
        "float[]",
        """longer = Concat<axis = 0>(before, row) old = Gather(before, last)
        new = Gather(longer, last) change = Sub(new, old) after = Concat<axis = 0>(longer, change)""",
    ),
}
CONSTANTS = {"zero": 0, "second": [1], "last": [-1], "yes": True, "w": random_array((1, 24, 8)) / 4}


def model_of(name):
    return parse(f"(float[n, 8] x) => (float[] y) {{ {NODES[name]} }}", **CONSTANTS)


class CountingRun(format_reader.Run):
    """Adds up the bytes of each copy, and of each output that a kernel fills whole."""

    written = 0

    def _execute(self, name, *operands):
        match name, *operands:
            case "COPY", target, _:
                self.written += len(self._buffers[target])
            case "DISPATCH", *_, (*inputs, output), _ if output not in inputs:
                self.written += len(self._buffers[output])
        super()._execute(name, *operands)


@pytest.mark.parametrize("name", NODES)
def test_each_further_step_writes_the_same_bytes(name, tmp_path):
    model = model_of(name)
    module = hexir.compile(model, cpu=format_reader.TARGETS[0])
    module.save(tmp_path / "loop.hxb")
    file = format_reader.File((tmp_path / "loop.hxb").read_bytes())
    written = []
    for steps in (20, 40, 60):
        inputs = {"x": random_array((steps, 8))}
        run, expected = CountingRun(file, file.PLAN[0], inputs), onnx_runtime(model, inputs)
        assert_close(run.results, expected)
        assert_close(module.run(inputs), expected)
        written.append(run.written)
    assert written[2] - written[1] == written[1] - written[0]


@pytest.mark.parametrize("name", ["scan", "sequence"])
def test_a_step_on_simulated_cuda_moves_only_its_own_row(name, cuda_sim):
    model = model_of(name)
    module = hexir.compile(model, placement="*=cuda", cpu="native", device="cuda")
    moved = []
    for steps in (10, 20, 30):
        inputs = {"x": random_array((steps, 8))}
        cuda_sim.reset_counters()
        assert_close(module.run(inputs), onnx_runtime(model, inputs))
        moved.append(sum(cuda_sim.counters()[f"{way}_bytes"] for way in ("htod", "dtoh", "dtod")))
    assert moved[2] - moved[1] == moved[1] - moved[0]
