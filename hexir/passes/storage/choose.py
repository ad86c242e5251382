"""Chooses each stored tensor's storage, and gives the reason."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hexir.dialect import ops
from hexir.dialect.graph import HOST, Node, Program
from hexir.dialect.storage import BUFFER, TEXTURE
from hexir.options import STORAGES, Rule
from hexir.passes.placement.rules import deciding_rule
from hexir.passes.storage.flow import Flow, readers, writer
from hexir.passes.storage.shapes import NoTexture, texture_width
from hexir.spelling import suggest


class Choice(NamedTuple):
    kind: str
    reason: str


def choose(program: Program, rules: Sequence[Rule]) -> dict[Node, Choice]:
    """For each kernel's call and each upload. What is inferred never costs a conversion."""
    flow = Flow(program)
    nodes = [node for node in program.main.walk() if _stores_a_tensor(node)]
    choices = {}
    for node in nodes:
        if wish := _wish(node, flow, rules):
            choices[node] = _granted(wish, node, flow, program)
    asked_for = {node for node, choice in choices.items() if choice.kind == TEXTURE}

    def infer(node: Node) -> Choice:
        users = [reader for reader, _ in readers(node.result)]
        sources = (choices.get(source) for source in map(writer, node.operands) if source)
        if flow.writes_texels(node) and all(map(flow.reads_textures, users)):
            if asked_for.intersection(users):
                return Choice(TEXTURE, "it feeds a texture")
            if flow.is_pointwise(node) and any(x and x.kind == TEXTURE for x in sources):
                return Choice(TEXTURE, "follows its operand")
        return Choice(BUFFER, "default")

    for node in nodes:
        choices[node] = choices.get(node) or _granted(infer(node), node, flow, program)
    return choices


def _stores_a_tensor(node: Node) -> bool:
    return isinstance(node.op, ops.Dispatch) or (
        isinstance(node.op, ops.Transfer) and node.device != HOST
    )


def _wish(node: Node, flow: Flow, rules: Sequence[Rule]) -> Choice | None:
    """An attribute, or else the last rule that matches any of the ops that were fused."""
    if written := node.annotation("storage"):
        if written not in STORAGES:
            raise node.error(f"unknown storage '{written}'{suggest(written, STORAGES)}")
        return Choice(written, "storage attribute")
    # Equal groups share a function, whose ops have the names of only one of them.
    selectors = {member.op.name for member in flow.members(node)}
    matching = (x for x in reversed(rules) if x.selector in selectors or deciding_rule([x], node))
    rule = next(matching, None)
    return Choice(rule.choice, f"rule {rule}") if rule else None


def _granted(wish: Choice, node: Node, flow: Flow, program: Program) -> Choice:
    obstacle = _obstacle(node, flow, program) if wish.kind == TEXTURE else None
    return Choice(BUFFER, f"not a texture: {obstacle}") if obstacle else wish


def _obstacle(node: Node, flow: Flow, program: Program) -> str | None:
    if node.device in (None, HOST):
        return "it is computed on the CPU"
    try:
        texture_width(node.result.type, program.bounds)
    except NoTexture as reason:
        return str(reason)
    if flow.writes_texels(node) or any(flow.reads_textures(x) for x, _ in readers(node.result)):
        return None
    return "it is written and read only as a buffer"
