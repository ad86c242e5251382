"""Checks and times each candidate schedule of the single ops.

A module has many copies of its op. Its result is their sum at the places that its last input names:
many for the check, and one when it is timed, so that next to nothing but the op is measured.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

import hexir

from conformance.gpu_check.bundle import data, peer, reference, timing
from conformance.gpu_check.bundle.data import Array
from conformance.gpu_check.bundle.folder import load
from conformance.gpu_check.bundle.report import FAILED, PASSED, Cells, Report, Skipped
from conformance.gpu_check.bundle.results import require_close
from conformance.gpu_check.bundle.workloads import MOST_PLACES, Kernel

# Of the largest result. The reference is in f32, with weights that are not rounded.
TOLERANCES = {"f64": 5e-5, "f32": 5e-5, "int8": 1e-5, "tf32": 3e-3, "f16": 5e-3, "bf16": 3e-2}
TOLERANCES |= dict.fromkeys(data.QUANTISED, 2e-2)


def time_kernel(
    report: Report, name: str, kernel: Kernel, candidates: list[Cells], seconds: float
) -> None:
    """The first candidate is the one that Hexir chooses."""
    bench = _Bench(kernel, seconds)
    rows = [
        report.check(
            "{file} with {config}".format(**each), partial(bench.time, each), is_listed=False
        )
        for each in candidates
    ]
    report.check(name, partial(_summary, kernel, rows))


def _summary(kernel: Kernel, rows: list[Cells]) -> Cells:
    chosen, timed = rows[0], [row for row in rows if row["outcome"] == PASSED]
    if not timed and chosen["outcome"] != FAILED:
        raise Skipped(chosen["notes"])
    cells: Cells = {"outcome": chosen["outcome"]}
    if time := chosen.get("us"):
        cells["us"] = time
        if kernel.flops and not kernel.is_streamed:
            cells["TFLOP/s"] = kernel.flops / time / 1e6
        else:
            cells["GB/s"] = kernel.bytes / time / 1e3
    if theirs := chosen.get("peer us"):
        cells |= {"peer us": theirs, "speed-up": theirs / chosen["us"]}
    if len(rows) > 1 and timed:
        best = min(timed, key=lambda row: row["us"])
        cells |= {"best us": best["us"], "timed": f"{len(timed)} of {len(rows)}"}
        cells["best"] = "chosen" if best is chosen else best["config"]
    return cells | {"notes": chosen.get("notes", "")}


class _Bench:
    """What a kernel's candidates share. None of it is made if all have their rows already."""

    def __init__(self, kernel: Kernel, seconds: float) -> None:
        self._kernel, self._seconds = kernel, seconds

    def time(self, candidate: Cells) -> Cells:
        if "failure" in candidate:
            raise ValueError(f"it did not compile: {candidate['failure']}")
        kernel, module = self._kernel, load(candidate["file"])
        _, sums = self._expected
        checked, timed = self._on_device
        found = timing.ModuleRun(module, checked, sums.shape).result()
        error = require_close(found, sums, TOLERANCES[kernel.kind])
        peers, notes = self._peers
        works = [timing.ModuleRun(module, timed, [1]), *peers]
        ours, *theirs = (x / kernel.copies for x in timing.microseconds(works, self._seconds))
        cells = {"config": candidate["config"], "us": ours, "error": error, "notes": notes}
        return cells | ({"peer us": min(theirs)} if theirs else {})

    def _draw(self, use: str) -> list[Array]:
        shapes = enumerate(self._kernel.inputs)
        return [data.random_input(f"{use} {i}", self._kernel.kind, shape) for i, shape in shapes]

    @cached_property
    def _inputs(self) -> list[Array]:
        return self._draw("checked")

    @cached_property
    def _expected(self) -> tuple[Array, Array]:
        """The places that are checked, and the sums of the copies' results there."""
        kernel = self._kernel
        results = [
            reference.result_of(kernel.apply, kernel.kind, self._inputs, copy).reshape(-1)
            for copy in range(kernel.sets)
        ]
        places = np.arange(min(size := results[0].size, MOST_PLACES))
        if size > MOST_PLACES:
            places = np.append(data.integers("places", size, MOST_PLACES - 2), [0, size - 1])
        each = [results[copy % kernel.sets][places] for copy in range(kernel.copies)]
        return places, np.asarray(np.sum(each, 0, np.float64))

    @cached_property
    def _on_device(self) -> tuple[list[hexir.DeviceArray], list[hexir.DeviceArray]]:
        """Timing has other inputs, or it would leave the right results in the next one's memory."""
        kernel, upload = self._kernel, partial(hexir.DeviceArray.from_numpy, device="cuda")
        places, drawn = self._expected[0], self._draw("timed")
        sets = [list(map(upload, drawn)) for _ in range(kernel.sets)]
        timed = [x for copy in range(kernel.copies) for x in sets[copy % kernel.sets]]
        checked = list(map(upload, self._inputs)) * kernel.copies
        return [*checked, upload(places)], [*timed, upload(places[:1])]

    @cached_property
    def _peers(self) -> tuple[list[timing.Work], str]:
        kernel, (places, sums) = self._kernel, self._expected

        def prepared(style: type[peer.PlainPeer]) -> Callable[[], Any]:
            layers = [style(kernel.kind, copy) for copy in range(kernel.sets)]
            sets = [(each, *map(each.take, self._inputs)) for each in layers]

            def run() -> list[Any]:
                results = [kernel.apply(*sets[i % kernel.sets]) for i in range(kernel.copies)]
                # The small kernel and the copy that end Hexir's run too.
                peer.torch.stack([x[(0,) * x.ndim] for x in results]).clone()
                return results

            return run

        def check(results: list[Any]) -> None:
            found = peer.torch.stack([x.reshape(-1)[places] for x in results]).double().sum(0)
            require_close(found.cpu().numpy(), sums, TOLERANCES[kernel.kind])

        if kernel.kind in data.QUANTISED:
            return [], ""  # PyTorch has no product of these formats.
        styles = [peer.PlainPeer]
        if len(kernel.inputs[0]) == 4:  # The two differ only for images and heads.
            styles.append(peer.FusedPeer)
        return timing.checked_peers([partial(prepared, style) for style in styles], check)
