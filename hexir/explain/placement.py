"""`-emit=placement`: where each op runs and why, what is copied, and how much memory it takes."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hexir import pipeline
from hexir.dialect import ops
from hexir.dialect.graph import HOST, Node, Program
from hexir.dialect.intervals import SizeRanges
from hexir.explain.calls import Calls, describe_calls
from hexir.explain.summary import by_size, summary_tables, weights_table
from hexir.options import QUANTIZATIONS, Options, format_size
from hexir.passes.placement.place import sites_of
from hexir.passes.placement.rules import source_op
from hexir.passes.prepare.quantise import sensitive_readers
from hexir.plan import DeviceMemory, memory_use


class PlacedOp(NamedTuple):
    name: str
    op: str
    device: str
    reason: str
    devices: tuple[str, ...]
    """For each range of sizes. `device` and `reason` are those of the last."""


class TransferRow(NamedTuple):
    value: str
    source: str
    target: str
    size: int | str
    """Bytes at the upper bounds, or a formula if there are none."""


class Stored(NamedTuple):
    value: str
    storage: str
    reason: str


class Quantised(NamedTuple):
    name: str
    bits: int
    reason: str
    """Why it has more bits than `-quantize` asks for, if it has."""


@dataclass(frozen=True)
class Placement:
    """Of one entry, in one plan."""

    label: str
    entry: str
    ops: list[PlacedOp]
    transfers: list[TransferRow]
    memory: dict[str, DeviceMemory]
    """Of all the entries together."""
    storage: list[Stored]
    """Empty unless a rule or an attribute speaks of storage."""
    quantised: list[Quantised]
    calls: Calls


def describe(plan: pipeline.PlacedPlan, options: Options) -> list[Placement]:
    """Takes the plan's programs as far as fusion."""
    entries = [_describe_entry(program, plan.label, options) for program in plan.programs]
    memory = memory_use(*plan.programs)
    return [replace(entry, memory=memory) for entry in entries]


def _describe_entry(program: Program, label: str, options: Options) -> Placement:
    calls = describe_calls(program, options)
    placed, quantised = _placed_ops(program, len(calls.ranges)), _quantised(program, options)
    pipeline.run_to_fused(program, options)
    bounds = SizeRanges(program.bounds)
    transfers = [describe_transfer(node, bounds) for node in program.main.find(ops.Transfer)]
    stored = [
        Stored(_names(node)[-1], kind, node.annotation("reason") or "")
        for node in program.main.find(ops.Dispatch, ops.Transfer)
        if (kind := node.annotation("storage"))
    ]
    return Placement(label, program.entry, placed, transfers, {}, stored, quantised, calls)


def describe_transfer(node: Node, bounds: SizeRanges) -> TransferRow:
    producer, size = node.operands[0].producer, node.result.type.nbytes
    most = bounds.most(size)
    source = (producer and producer.device) or HOST
    return TransferRow(
        _names(node)[-1], source, node.device or HOST, str(size) if most is None else most
    )


def as_json(plans: Sequence[Sequence[Placement]]) -> str:
    """The best plan's first entry. If there are more, `plans` and `entries` have them all."""

    def fields(placement: Placement) -> dict[str, object]:
        keys = ("value", "from", "to", "bytes")
        stored = [tensor._asdict() for tensor in placement.storage]
        quantised = [weights._asdict() for weights in placement.quantised]
        calls = {
            key: [x._asdict() for x in rows] for key, rows in placement.calls._asdict().items()
        }
        return {
            "ops": list(map(_op_fields, placement.ops)),
            "transfers": [dict(zip(keys, copy, strict=True)) for copy in placement.transfers],
            "peak_bytes": {device: use.peak_bytes for device, use in placement.memory.items()},
            **{key: rows for key, rows in calls.items() if rows},
            **({"ring_bytes": rings} if (rings := _rings(placement)) else {}),
            **({"state_bytes": states} if (states := _states(placement)) else {}),
            **({"storage": stored, "textures": _textures(placement)} if stored else {}),
            **({"quantized": quantised} if quantised else {}),
        }

    def whole(plan: Sequence[Placement]) -> dict[str, object]:
        entries = [{"entry": each.entry, **fields(each)} for each in plan]
        return {**fields(plan[0]), **({"entries": entries} if len(plan) > 1 else {})}

    document = whole(plans[0])
    if len(plans) > 1:
        document["plans"] = [{"plan": plan[0].label, **whole(plan)} for plan in plans]
    return _lines(document, "") + "\n"


def _op_fields(op: PlacedOp) -> dict[str, object]:
    return {k: v for k, v in op._asdict().items() if k != "devices" or len(set(v)) > 1}


def as_text(plans: Sequence[Sequence[Placement]]) -> str:
    """For each plan, what fits on a screen comes first."""
    sections = []
    for plan in plans:
        sections += [f"Plan for {plan[0].label}\n"] if plan[0].label else []
        for placement in plan:
            sections += [f"Entry {placement.entry}\n"] if len(plan) > 1 else []
            sections += [_table(*table) for table in summary_tables(placement.calls)]
        sections += ["All entries\n"] if len(plan) > 1 else []
        sections += _tables_of_memory(plan[0])
        for placement in plan:
            sections += [f"Entry {placement.entry} in detail\n"] if len(plan) > 1 else []
            sections += _tables_of_ops(placement)
    return "\n".join(sections)


def _tables_of_ops(placement: Placement) -> Iterator[str]:
    calls = placement.calls
    if calls.weights:
        yield _table(*weights_table(calls))
    if states := [(x.name, x.device, format_size(x.bytes)) for x in calls.states]:
        yield _table(("state", "device", "size"), states)
    placed = [(x.name, x.op, by_size(x.devices, calls.ranges), x.reason) for x in placement.ops]
    yield _table(("name", "op", "device", "reason"), placed)
    if copies := [(*copy[:3], str(copy.size)) for copy in placement.transfers]:
        yield _table(("transfer", "from", "to", "bytes"), copies)
    if bits := [(x.name, str(x.bits), x.reason) for x in placement.quantised]:
        yield _table(("quantised weights of", "bits", "reason"), bits)
    if placement.storage:
        yield _table(("value", "storage", "reason"), placement.storage)


def _tables_of_memory(placement: Placement) -> Iterator[str]:
    if textures := _textures(placement):
        rows = [(device, *map(_bytes, sizes.values())) for device, sizes in textures.items()]
        yield _table(("device", "bytes of all textures", "planned"), rows)
    parts = {"weights": "weight_bytes", "arena": "arena_bytes"}
    parts |= {"state": "state_bytes"} if _states(placement) else {}
    parts |= {"ring": "ring_bytes"} if _rings(placement) else {}
    peaks = [
        (device, _bytes(use.peak_bytes), *(_size(getattr(use, x)) for x in parts.values()))
        for device, use in placement.memory.items()
    ]
    yield _table(["device", "peak bytes", *parts], peaks)


def _rings(placement: Placement) -> dict[str, int]:
    return {device: use.ring_bytes for device, use in placement.memory.items() if use.ring_bytes}


def _states(placement: Placement) -> dict[str, int]:
    return {device: use.state_bytes for device, use in placement.memory.items() if use.state_bytes}


def _textures(placement: Placement) -> dict[str, dict[str, int]]:
    return {
        device: {"bytes": use.texture_bytes, "planned_bytes": use.texture_arena_bytes}
        for device, use in placement.memory.items()
        if use.texture_bytes
    }


def _names(node: Node) -> list[str]:
    return node.names or [node.op.name.removeprefix("hexir.")]


def _placed_ops(program: Program, ranges: int) -> list[PlacedOp]:
    """A row for each source node. Its reshapes are listed only if it is nothing more."""
    rows = [
        (
            PlacedOp(name, source_op(node), node.device, node.annotation("reason") or "", devices),
            isinstance(node.op, ops.Reshape),
        )
        for node in program.main.walk()
        if node.device and (devices := tuple(site.device for site in sites_of(node, ranges)))
        for name in _names(node)
    ]
    computing = {row.name for row, is_view in rows if not is_view}
    unique: dict[tuple[object, ...], PlacedOp] = {}
    for row, is_view in rows:
        if not (is_view and row.name in computing):
            unique.setdefault((*row[:3], row.devices), row)
    return list(unique.values())


def _quantised(program: Program, options: Options) -> list[Quantised]:
    asked, rows = QUANTIZATIONS.get(options.quantize or "", 8), []
    sensitive = sensitive_readers(program)
    for matrix in program.main.find(ops.Dequantize):
        bits, users = matrix.operands[0].type.static_shape[2], matrix.result.users
        reasons = [sensitive[node] for node in users if node in sensitive and bits > asked]
        rows += [
            Quantised(_names(node)[-1], bits, " and ".join(sorted(set(reasons)))) for node in users
        ]
    return rows


def _bytes(size: int | None) -> str:
    if size is None:
        return "unbounded"
    return str(size) if size < 1024 else f"{size} ({format_size(size)})"


def _size(size: int | None) -> str:
    return "unbounded" if size is None else format_size(size)


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A name from a model may hold line breaks or terminal escapes, which are spelled out."""
    cells = [[c if c.isprintable() else ascii(c) for c in row] for row in (heading, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in cells)


def _lines(value: object, indent: str) -> str:
    inner = indent + "  "
    if isinstance(value, list) and value:
        items, ends = [_lines(item, inner) for item in value], "[]"
    elif isinstance(value, dict) and any(isinstance(item, list) for item in value.values()):
        items, ends = [f'"{key}": {_lines(item, inner)}' for key, item in value.items()], "{}"
    else:
        return json.dumps(value)
    return f"{ends[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{ends[1]}"
