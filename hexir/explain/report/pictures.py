"""The report's pictures, as SVG."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence
from html import escape

from hexir.dialect.graph import HOST
from hexir.explain.report.steps import ReportStep
from hexir.options import format_size
from hexir.plan import DeviceMemory

# The graph has a row for each step and a lane for each device, so it needs no layout search.
_ROW, _BOX_HEIGHT = 46, 34
_BOX_WIDTH, _GUTTER = 300, 56
_CHARACTERS = 44
_CHART_WIDTH, _CHART_HEIGHT = 600, 60


def draw_graph(steps: Sequence[ReportStep]) -> str:
    columns = list(dict.fromkeys([HOST, *(step.device for step in steps)]))
    corners = [
        (_GUTTER + columns.index(step.device) * (_BOX_WIDTH + _GUTTER), (row + 1) * _ROW - 10)
        for row, step in enumerate(steps)
    ]
    width, height = len(columns) * (_BOX_WIDTH + _GUTTER) + 8, (len(steps) + 1) * _ROW
    longest = max((step.microseconds or 0 for step in steps), default=0) or 1
    parts = [
        f'<text class="column {_colour(device)}" x="{_GUTTER + n * (_BOX_WIDTH + _GUTTER)}" y="22">'
        f"{escape(device)}</text>"
        for n, device in enumerate(columns)
    ]
    for row, step in enumerate(steps):
        parts += [_edge(corners[source], corners[row], source, row) for source in step.sources]
    for row, step in enumerate(steps):
        parts.append(_box(step, row, corners[row], (step.microseconds or 0) / longest))
    return f'<svg id="graph" width="{width}" height="{height}">\n' + "\n".join(parts) + "</svg>"


def draw_memory(device: str, use: DeviceMemory) -> str:
    """The tensors that are live at each step of the run."""
    others = {"ring": use.ring_bytes, "state": use.state_bytes}
    lasting = {"weights": use.weight_bytes, **{name: n for name, n in others.items() if n}}
    weights = ", ".join(f"{name} {format_size(size)}" for name, size in lasting.items())
    if use.peak_bytes is None or use.arena_bytes is None:
        return _figure(device, f"{weights}; the rest needs bounds from -dim", "")
    changes: dict[int, int] = defaultdict(int, {0: 0})
    for buffer in use.buffers:
        changes[buffer.first_step] += buffer.nbytes or 0
        changes[buffer.last_step + 1] -= buffer.nbytes or 0
    times = sorted(changes)
    levels = list(itertools.accumulate(changes[time] for time in times))
    x_scale, y_scale = (
        _CHART_WIDTH / (times[-1] or 1),
        _CHART_HEIGHT / max(use.arena_bytes, *levels, 1),
    )
    outline = "".join(
        f"H{time * x_scale:.1f}V{_CHART_HEIGHT - level * y_scale:.1f}"
        for time, level in zip(times, levels, strict=True)
    )
    chart = (
        f'<svg viewBox="0 0 {_CHART_WIDTH} {_CHART_HEIGHT}" preserveAspectRatio="none" role="img" '
        f'aria-label="Live tensors at each step"><path d="M0 {_CHART_HEIGHT}{outline}Z"/></svg>'
    )
    arena = f"arena {format_size(use.arena_bytes)}, whose use over the run is drawn"
    caption = f"peak {format_size(use.peak_bytes)}: {weights}, {arena}"
    return _figure(device, caption, chart)


def _figure(device: str, caption: str, chart: str) -> str:
    return (
        f'<figure class="{_colour(device)}"><figcaption><b>{escape(device)}</b> {caption}'
        f"</figcaption>{chart}</figure>"
    )


def _colour(device: str) -> str:
    return device.partition(":")[0]


def _edge(start: tuple[int, int], end: tuple[int, int], source: int, row: int) -> str:
    (x1, y1), (x2, y2), middle = start, end, _BOX_HEIGHT // 2
    if x1 != x2:
        x1, x2 = (x1 + _BOX_WIDTH, x2) if x1 < x2 else (x1, x2 + _BOX_WIDTH)
        bend = (x1 + x2) // 2
    else:
        bend = x1 - min(8 + 5 * (row - source), _GUTTER)
    if x1 == x2 and row == source + 1:
        path = f"M{x1 + _BOX_WIDTH // 2} {y1 + _BOX_HEIGHT}V{y2}"
    else:
        path = f"M{x1} {y1 + middle}C{bend} {y1 + middle} {bend} {y2 + middle} {x2} {y2 + middle}"
    kind = "edge" if start[0] == end[0] else "edge crossing"
    return f'<path class="{kind}" data-from="{source}" data-to="{row}" d="{path}"/>'


def _box(step: ReportStep, row: int, corner: tuple[int, int], share_of_longest: float) -> str:
    kind = "transfer" if step.is_transfer else "kernel" if step.kernel else "host"
    others = f" +{len(step.names) - 1}" if len(step.names) > 1 else ""
    name = _shortened(next(iter(step.names), ""), _CHARACTERS - len(others)) + others
    summary = _shortened(step.summary, _CHARACTERS - len(step.title) - 1)
    bar = f'<rect class="time" y="31" width="{share_of_longest * _BOX_WIDTH:.1f}" height="3"/>'
    return (
        f'<g id="step{row}" class="step {kind} {_colour(step.device)}" tabindex="0" '
        f'transform="translate({corner[0]} {corner[1]})">'
        f'<rect width="{_BOX_WIDTH}" height="{_BOX_HEIGHT}" rx="4"/>{bar if share_of_longest else ""}'
        f'<text class="title" x="8" y="14">{escape(step.title)}</text>'
        f'<text class="summary" x="{_BOX_WIDTH - 8}" y="14">{escape(summary)}</text>'
        f'<text x="8" y="27">{escape(name)}</text></g>'
    )


def _shortened(text: str, length: int) -> str:
    """Keeps the end, where the names of a model's nodes differ."""
    return text if len(text) <= length else "…" + text[len(text) - max(length, 2) + 1 :]
