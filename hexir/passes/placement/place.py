"""Gives every op a device, and the reason for it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hexir.dialect import ops
from hexir.dialect.graph import HOST, Node, Program
from hexir.errors import HexirError
from hexir.options import Rule, device_name
from hexir.passes.placement.mobility import Mobility, find_mobilities
from hexir.passes.placement.rules import deciding_rule


class Choice(NamedTuple):
    device: str
    reason: str


DEFAULT = Choice(HOST, "default")
ATTRIBUTE = "device attribute"


def place(
    program: Program, rules: Sequence[Rule] = (), suggested: Mapping[Node, Choice] | None = None
) -> None:
    """An op that nothing binds takes the choice `suggested` for it, or else the CPU."""
    mobilities = find_mobilities(program)
    choices = {**(suggested or {}), **binding_choices(mobilities, rules)}
    for node, mobility in mobilities.items():
        if mobility is Mobility.EVERYWHERE:
            node.unplace()
        else:
            choice = choices.get(node) or (_follow(node) if mobility is Mobility.VIEW else DEFAULT)
            node.annotate(device=choice.device, reason=choice.reason)


def binding_choices(
    mobilities: Mapping[Node, Mobility], rules: Sequence[Rule]
) -> dict[Node, Choice]:
    """What the source, the rules and the host's duties decide."""
    # Only a rule that names the op keeps a reshape from following its operand.
    view_rules = [rule for rule in rules if rule.selector == ops.Reshape.name]
    choices = {}
    for node, mobility in mobilities.items():
        written = _written_device(node)
        if mobility is Mobility.HOST:
            if written not in (None, HOST):
                raise node.error(f"always runs on the host, not on {written}")
            choices[node] = Choice(HOST, "runs on the host")
        elif mobility is Mobility.EVERYWHERE:
            continue
        elif written:
            choices[node] = Choice(written, ATTRIBUTE)
        elif mobility is Mobility.SHAPE:
            choices[node] = Choice(HOST, "shape arithmetic stays on the host")
        elif rule := deciding_rule(view_rules if mobility is Mobility.VIEW else rules, node):
            choices[node] = Choice(rule.choice, f"rule {rule}")
    return choices


def _written_device(node: Node) -> str | None:
    try:
        return None if node.device is None else device_name(node.device)
    except HexirError as error:
        raise node.error(error) from None


def _follow(view: Node) -> Choice:
    producer = view.operands[0].producer
    return Choice((producer and producer.device) or HOST, "follows its operand")
