"""`-emit=report`: one HTML page that needs nothing else."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Sequence
from html import escape
from importlib import resources
from pathlib import Path
from string import Template

from hexir import pipeline
from hexir.explain.placement import Placement, describe
from hexir.explain.report.pictures import draw_graph, draw_memory
from hexir.explain.report.steps import ReportStep, kernel_texts, list_steps, timed_steps
from hexir.explain.summary import Table, summary_tables, weights_table
from hexir.options import Options, format_size
from hexir.passes.placement.costs import format_time


def write_report(
    plan: pipeline.PlacedPlan, options: Options, title: str, trace: Path | None
) -> str:
    (placement,) = describe(pipeline.PlacedPlan([plan.program], plan.label), options)
    shown, steps = (
        timed_steps(plan.program, trace) if trace else (plan.program, list_steps(plan.program))
    )
    data = {
        "steps": [
            {
                "title": step.title,
                "device": step.device,
                "summary": step.summary,
                "kernel": step.kernel,
                "names": [*step.names, *step.aliases],
            }
            for step in steps
        ],
        "ops": [op[:4] for op in placement.ops],
        "kernels": kernel_texts(shown, options),
    }
    script = _asset("page.js")
    return Template(_asset("page.html")).substitute(
        title=escape(title),
        style=_asset("page.css"),
        facts="".join(
            f"<div><dt>{escape(k)}<dd>{escape(v)}</div>" for k, v in _facts(placement, steps)
        ),
        memory="".join(draw_memory(device, use) for device, use in placement.memory.items()),
        tables=_tables(placement),
        graph=draw_graph(steps),
        # With no "<", no name can end the element.
        data=json.dumps(data).replace("<", "\\u003c"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _facts(placement: Placement, steps: Sequence[ReportStep]) -> list[tuple[str, str]]:
    facts = [("plan", placement.label)] if placement.label else []
    for device in placement.memory:
        calls = [step for step in steps if step.kernel and step.device == device]
        times = [step.microseconds for step in calls if step.microseconds is not None]
        took = f", {format_time(sum(times))}" if times else ""
        facts.append((f"kernels on {device}", f"{len(calls)}{took}"))
    sizes = [copy.size for copy in placement.transfers if isinstance(copy.size, int)]
    total = f", {format_size(sum(sizes))}" if len(sizes) == len(placement.transfers) else ""
    return [*facts, ("transfers", f"{len(placement.transfers)}{total}")]


def _tables(placement: Placement) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)

    def drawn(table: Table) -> str:
        return (
            f"<table>{row(table.heading, 'th')}{''.join(row(x, 'td') for x in table.rows)}</table>"
        )

    parts = list(map(drawn, summary_tables(placement.calls)))
    if placement.calls.weights:
        weights = drawn(weights_table(placement.calls))
        parts.append(f"<details><summary>Each weight, and why</summary>{weights}</details>")
    return "".join(parts)


def _asset(name: str) -> str:
    return (resources.files(__name__) / name).read_text(encoding="utf-8")
