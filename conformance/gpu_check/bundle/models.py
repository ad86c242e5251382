"""Checks and times whole models, and finds the time of each of their kernels."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import hexir
from hexir.host.timing import wall_microseconds

from conformance.gpu_check.bundle import data, peer, reference, timing
from conformance.gpu_check.bundle.data import Array
from conformance.gpu_check.bundle.folder import load
from conformance.gpu_check.bundle.report import Cells, Report, Skipped, markdown
from conformance.gpu_check.bundle.results import require_close
from conformance.gpu_check.bundle.workloads import Decoder, Model, Shape

# Of the largest result. A product with 4-bit weights may round its other operand to 8 bits.
TOLERANCES = {"f32": 1e-4, "f16": 1e-2, "q4": 5e-2}
# cuBLASLt's GELU is the approximation by tanh.
_PEER_TOLERANCES = {"f32": 5e-3, "f16": 3e-2}
_PROFILED_RUNS = 5

Loader = Callable[[], hexir.Module]


def time_model(report: Report, name: str, model: Model, seconds: float) -> None:
    module = cache(partial(load, name))
    for shape in model.shapes:
        report.check(_title(name, shape), partial(_model, module, model, shape, seconds))


def _title(name: str, shape: Shape) -> str:
    return f"{name} at {'x'.join(map(str, shape))}"


def _model(module: Loader, model: Model, shape: Shape, seconds: float) -> Cells:
    x = model.input(shape)
    expected = reference.result_of(model.apply, model.kind, [x])
    ours = timing.ModuleRun(module(), [hexir.DeviceArray.from_numpy(x, "cuda")], expected.shape)
    require_close(ours.result(), expected, TOLERANCES[model.kind])

    def prepared(style: type[peer.PlainPeer]) -> Callable[[], Any]:
        layers = style(model.kind)
        return partial(model.apply, layers, layers.take(x))

    def check(result: Any) -> None:
        require_close(result.float().cpu().numpy(), expected, _PEER_TOLERANCES[model.kind])

    styles = [partial(prepared, style) for style in (peer.FusedPeer, peer.PlainPeer)]
    peers, notes = timing.checked_peers(styles, check)
    time, *theirs = timing.microseconds([ours, *peers], seconds)
    cells: Cells = {"us": time}
    if theirs:
        cells |= {"peer us": min(theirs), "speed-up": min(theirs) / time}
    error = require_close(ours.result(), expected, TOLERANCES[model.kind])  # Now from a graph.
    return cells | {"error": error, "notes": notes}


class _Conversation:
    """A decoder's session over one fixed text."""

    def __init__(self, module: Loader, model: Decoder) -> None:
        self.prompt, self.tokens = model.context // 8, max(model.context // 128, 2)
        self.pasts = [self.tokens, model.context // 2]
        self.ids = data.integers("text", model.vocabulary, self.pasts[-1] + self.tokens)
        self._session, self._length = cache(lambda: module().session()), 0

    def start(self, past: int) -> None:
        self._session().reset()
        self._length = 0
        while self._length < past:
            self.feed(min(self.prompt, past - self._length))

    def feed(self, count: int) -> None:
        ids = self.ids[None, self._length : self._length + count]
        self.logits: Array = self._session().run({"input_ids": ids})["logits"][0]
        self._length += count


def time_decoder(report: Report, name: str, model: Decoder, gb_per_s: float | None) -> None:
    """By the wall clock, from a token's number to its logits in host memory."""
    talk = _Conversation(partial(load, name), model)
    lengths = [talk.prompt, *(past + n for past in talk.pasts for n in (1, talk.tokens))]
    expected = cache(lambda: reference.logits_of(model, talk.ids, [x - 1 for x in lengths]))

    def check(length: int) -> float:
        return require_close(talk.logits, expected()[lengths.index(length)], TOLERANCES["q4"])

    def prompt() -> Cells:
        talk.start(talk.prompt)
        check(talk.prompt)
        time = wall_microseconds(partial(talk.start, talk.prompt), min(talk.tokens, 7))
        return {"us": time, "tokens/s": talk.prompt / time * 1e6, "error": check(talk.prompt)}

    def token(past: int) -> Cells:
        talk.start(past)
        talk.feed(1)
        check(past + 1)
        time = wall_microseconds(partial(talk.feed, 1), talk.tokens - 1)
        cells = {"us": time, "tokens/s": 1e6 / time, "error": check(past + talk.tokens)}
        speed = model.token_bytes(past) / time / 1e3
        return cells | {"GB/s": speed} | ({"of memory's": speed / gb_per_s} if gb_per_s else {})

    report.check(f"{name}, a prompt of {talk.prompt}", prompt)
    for past in talk.pasts:
        report.check(f"{name}, a token after {past}", partial(token, past))


def profile(name: str, model: Model | Decoder, path: Path) -> None:
    """Adds a table of each run's kernels to the file. CUPTI times them as they run in their graph."""
    if not peer.has_gpu():
        raise Skipped("PyTorch's profiler is not installed for CUDA")
    profiler, trace = peer.torch.profiler, path.with_suffix(".trace.json")
    for title, run in _runs(name, model):
        with profiler.profile(activities=[profiler.ProfilerActivity.CUDA]) as recording:
            for _ in range(_PROFILED_RUNS):
                run()
            peer.torch.cuda.synchronize()
        recording.export_chrome_trace(str(trace))
        with path.open("a") as file:
            print(kernel_table(title, json.loads(trace.read_text())["traceEvents"]), file=file)
        trace.unlink()


def _runs(name: str, model: Model | Decoder) -> Iterator[tuple[str, Callable[[], object]]]:
    module = load(name)
    if isinstance(model, Model):
        for shape in model.shapes:
            inputs = {"x": hexir.DeviceArray.from_numpy(model.input(shape), "cuda")}
            for _ in range(_PROFILED_RUNS):
                module.run(inputs, keep_on_device=True)
            yield _title(name, shape), partial(module.run, inputs, keep_on_device=True)
        return
    talk = _Conversation(lambda: module, model)
    talk.start(talk.prompt)
    yield f"{name}, a prompt of {talk.prompt}", partial(talk.start, talk.prompt)
    for past in talk.pasts:
        talk.start(past)
        for _ in range(_PROFILED_RUNS):
            talk.feed(1)
        yield f"{name}, a token after {past}", partial(talk.feed, 1)


def kernel_table(title: str, events: list[Cells]) -> str:
    """From a trace in the Trace Event format, the slowest first."""
    calls = defaultdict(list)
    for event in events:
        if event.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset"):
            found = event.get("args", {})
            calls[f"{event['name']} {found.get('grid', '')}"].append((event["dur"], found))
    rows = {}
    for name, each in calls.items():
        total, found = float(sum(time for time, _ in each)), each[0][1]
        rows[name] = {"us": total / _PROFILED_RUNS, "calls": len(each) / _PROFILED_RUNS}
        rows[name] |= {"each": total / len(each)}
        rows[name] |= {x: found.get(x, "") for x in ("block", "registers per thread")}
    whole = sum(row["us"] for row in rows.values())
    ordered = dict(sorted(rows.items(), key=lambda item: -item[1]["us"]))
    return markdown(f"{title}: {whole:.0f} us", ordered) + "\n"
