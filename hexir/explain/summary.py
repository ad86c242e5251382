"""A placement on one screen: its weights by layer, and the estimated time of a call."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hexir.explain.calls import Call, Calls, WeightsRow
from hexir.options import format_size
from hexir.passes.placement.costs import format_time

# Exporters number a model's layers, so a name up to its first number is a layer's.
_LAYER = re.compile(r"\D*\d*")


class Table(NamedTuple):
    heading: Sequence[str]
    rows: Sequence[Sequence[str]]


def summary_tables(calls: Calls) -> Iterator[Table]:
    if calls.weights:
        yield _layers(calls)
    streams = any(call.streamed_bytes for call in calls.ranges)
    heading = ["a call with", "estimated time", *["streamed"] * streams]
    rows = [
        (
            ", ".join(f"{name} = {n}" for name, n in call.estimated_at.items()) or "fixed sizes",
            format_time(call.estimated_us),
            format_size(call.streamed_bytes),
        )
        for call in calls.ranges
    ]
    yield Table(heading, [row[: len(heading)] for row in rows])


def by_size(choices: Sequence[str], ranges: Sequence[Call]) -> str:
    """As in `cpu up to 32, then cuda`."""
    steps = zip(itertools.pairwise(choices), ranges, strict=False)
    earlier = (f"{one} up to {call.up_to}, then " for (one, other), call in steps if one != other)
    return "".join(earlier) + choices[-1]


def weights_table(calls: Calls) -> Table:
    rows = [
        (x.name, format_size(x.bytes), by_size(x.sites, calls.ranges), x.reason)
        for x in calls.weights
    ]
    return Table(("weights of", "size", "where", "reason"), rows)


def _layers(calls: Calls) -> Table:
    """Neighbouring layers that are placed alike share a row, and such ranges a column."""
    columns = list(zip(*(row.sites for row in calls.weights), strict=True))
    lasts = [n for n, sites in enumerate(columns) if [sites] != columns[n + 1 : n + 2]]
    layers: dict[str, list[WeightsRow]] = defaultdict(list)
    for row in calls.weights:
        layers[_layer(row.name)].append(row)
    homes: dict[str, set[str]] = defaultdict(set)
    for state in calls.states:
        homes[_layer(state.node)].add(state.device)
    has_state = not homes.keys().isdisjoint(layers)

    def cells(layer: str) -> list[str]:
        shares = [_shares(layers[layer], n) for n in lasts]
        return shares + [", ".join(sorted(homes[layer]))] * has_state

    rows = []
    for alike, group in itertools.groupby(layers, cells):
        names = list(group)
        size = sum(row.bytes for name in names for row in layers[name])
        rows.append([_span(names), format_size(size), *alike])
    ends = [calls.ranges[n].up_to for n in lasts]
    titles = [f"{calls.ranges[0].size} <= {end}" for end in ends[:-1]]
    titles.append(f"{calls.ranges[0].size} > {ends[-2]}" if titles else "where")
    return Table(["layers", "weights", *titles, *["state"] * has_state], rows)


def _layer(name: str) -> str:
    found = _LAYER.match(name)
    return found[0] if found else name


def _span(names: Sequence[str]) -> str:
    if len(names) == 1:
        return names[0]
    return f"{names[0]} .. {names[-1].removeprefix(names[0].rstrip('0123456789')) or names[-1]}"


def _shares(rows: Sequence[WeightsRow], column: int) -> str:
    sizes: Counter[str] = Counter()
    for row in rows:
        sizes[row.sites[column]] += row.bytes
    shares = {site: f"{size / sizes.total():.0%}" for site, size in sorted(sizes.items())}
    shown = {site: share for site, share in shares.items() if share != "0%"}
    return ", ".join(site if len(shown) == 1 else f"{x} {site}" for site, x in shown.items())
