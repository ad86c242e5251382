"""Gives every op a device, and the reason for it. Only computation is free to move."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from hexir.dialect import ops
from hexir.dialect.folding import SMALL
from hexir.dialect.graph import HOST, Node, Program, Value
from hexir.dialect.storage import STREAMED
from hexir.dialect.types import FLOATS
from hexir.options import Rule, device_name
from hexir.passes.placement.rules import deciding_rule
from hexir.passes.placement.state import settle_states

# The annotation of an op whose site varies: its sites in the ranges of sizes before the largest.
BY_SIZE = "by_size"


class Mobility(Enum):
    EVERYWHERE = auto()
    """A constant or a view of one. Any device has it without a transfer."""
    HOST = auto()
    """Control flow, effects, and writes into what a loop carries."""
    KEEP = auto()
    """The effect that keeps a state, wherever that is."""
    SHAPE = auto()
    """Arithmetic on sizes and loop counters."""
    VIEW = auto()
    """A reshape, which copies nothing."""
    COMPUTE = auto()


def find_mobilities(program: Program) -> dict[Node, Mobility]:
    """Every node, with each operand's producer before its user."""
    mobilities: dict[Node, Mobility] = {}
    carried = {x for block in program.main.blocks()[1:] for x in block.inputs}
    sizes = set(filter(_is_counter, carried))

    def is_everywhere(value: Value) -> bool:
        return (producer := value.producer) is not None and mobilities.get(
            producer
        ) is Mobility.EVERYWHERE

    for node in program.main.walk():
        op, operands = node.op, node.operands
        if isinstance(op, ops.Constant | ops.Weight | ops.Sizes | ops.Iota) or (
            isinstance(op, ops.Reshape | ops.Decode) and all(map(is_everywhere, operands))
        ):
            mobilities[node] = Mobility.EVERYWHERE
            if isinstance(op, ops.Sizes) or not sizes.isdisjoint(operands):
                sizes.add(node.result)
        elif isinstance(op, ops.Keep):
            mobilities[node] = Mobility.KEEP
        elif op.has_effect or isinstance(op, ops.Control) or _writes_carried_value(node, carried):
            mobilities[node] = Mobility.HOST
        elif (
            not sizes.isdisjoint(operands)
            and all(x in sizes or is_everywhere(x) for x in operands)
            and _is_size_like(node)
        ):
            mobilities[node] = Mobility.SHAPE
            sizes.add(node.result)
        else:
            mobilities[node] = Mobility.VIEW if isinstance(op, ops.Reshape) else Mobility.COMPUTE

    # Sizes that depend on data are recognised from the other end: by what reads them.
    pending = [node.operands[0] for node in mobilities if isinstance(node.op, ops.Bind)]
    while pending:
        producer = pending.pop().producer
        if (
            producer
            and mobilities[producer] in (Mobility.COMPUTE, Mobility.VIEW)
            and _is_size_like(producer)
        ):
            mobilities[producer] = Mobility.SHAPE
            pending += producer.operands
    return mobilities


def _writes_carried_value(node: Node, carried: set[Value]) -> bool:
    op = node.op
    return isinstance(op, ops.Append) or (
        isinstance(op, ops.Update) and node.operands[0] in carried
    )


def _is_counter(value: Value) -> bool:
    return value.rank == 0 and value.dtype not in FLOATS


def _is_size_like(node: Node) -> bool:
    kinds = [value.type for value in (*node.operands, node.result)]
    return all(k.dtype not in FLOATS and isinstance(k.size, int) and k.size <= SMALL for k in kinds)


class Site(NamedTuple):
    """Where an op runs, and whether its weights are uploaded for each run."""

    device: str
    is_streamed: bool = False

    def __str__(self) -> str:
        return f"{self.device} {STREAMED}" if self.is_streamed else self.device


class Choice(NamedTuple):
    device: str
    reason: str
    sites: Sequence[Site] = ()
    """From the cost model: one for each range of sizes. `device` is that of the last."""


DEFAULT = Choice(HOST, "default")
ATTRIBUTE = "device attribute"


def place(
    program: Program, rules: Sequence[Rule] = (), suggested: Mapping[Node, Choice] | None = None
) -> None:
    """An op that nothing binds takes the choice `suggested` for it, or else the CPU."""
    mobilities = find_mobilities(program)
    suggested, bound = suggested or {}, binding_choices(mobilities, rules)
    for node, mobility in mobilities.items():
        follows = mobility is Mobility.VIEW and node not in bound
        wish = suggested.get(node) or (_follow(node) if follows else DEFAULT)
        choice = bound.get(node, wish)
        if mobility is Mobility.EVERYWHERE:
            node.unplace()
        else:
            node.annotate(device=choice.device, reason=choice.reason)
            _annotate_sites(node, wish.sites)  # An op that is bound to a GPU may yet stream.
    settle_states(program)


def _annotate_sites(node: Node, sites: Sequence[Site]) -> None:
    if sites and sites[-1].is_streamed:
        node.annotate(weights=STREAMED)
    if len(set(sites)) > 1:
        node.annotate(by_size=", ".join(map(str, sites[:-1])))
    else:
        node.unannotate(BY_SIZE)


def sites_of(node: Node, ranges: int = 1) -> list[Site]:
    """Of a placed op, for each range of sizes."""
    device = node.device or HOST
    last = Site(device, device != HOST and node.annotation("weights") == STREAMED)
    if not (smaller := node.annotation(BY_SIZE)):
        return [last] * ranges
    words = (text.split() for text in smaller.split(","))
    return [*(Site(device, STREAMED in rest) for device, *rest in words), last]


def binding_choices(
    mobilities: Mapping[Node, Mobility], rules: Sequence[Rule]
) -> dict[Node, Choice]:
    """What the source, the rules and the host's duties decide."""
    # Only a rule that names the op keeps a reshape from following its operand.
    view_rules = [rule for rule in rules if rule.selector == ops.Reshape.name]
    choices = {}
    for node, mobility in mobilities.items():
        with node.blamed():
            written = None if node.device is None else device_name(node.device)
        if mobility is Mobility.HOST:
            if written not in (None, HOST):
                raise node.error(f"always runs on the host, not on {written}")
            choices[node] = Choice(HOST, "runs on the host")
        elif mobility in (Mobility.EVERYWHERE, Mobility.KEEP):
            continue
        elif written:
            choices[node] = Choice(written, ATTRIBUTE)
        elif mobility is Mobility.SHAPE:
            choices[node] = Choice(HOST, "shape arithmetic stays on the host")
        elif rule := deciding_rule(view_rules if mobility is Mobility.VIEW else rules, node):
            choices[node] = Choice(rule.choice, f"rule {rule}")
    return choices


def _follow(view: Node) -> Choice:
    producer = view.operands[0].producer
    sites = [Site(site.device) for site in sites_of(producer)] if producer else [Site(HOST)]
    return Choice(sites[-1].device, "follows its operand", sites)
