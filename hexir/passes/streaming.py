"""Marks the ops whose weights are streamed. `plan/streaming.py` carries that out."""

from __future__ import annotations

from collections.abc import Sequence

from hexir.dialect import ops
from hexir.dialect.graph import HOST, Node, Program
from hexir.dialect.storage import STREAMED
from hexir.errors import warn
from hexir.options import RESIDENCES, Rule, format_size
from hexir.passes.placement.rules import deciding_rule
from hexir.passes.rewriting import behind_views, operands_of
from hexir.spelling import suggest

# Uploading a table of fewer bytes takes about as long as a trip to the CPU.
_LARGE_TABLE = 1 << 20


def choose_weights(program: Program, rules: Sequence[Rule] = ()) -> None:
    """An attribute decides, or else the last rule that matches. On the CPU it has no effect."""
    for node in program.main.walk():
        if written := node.annotation("weights"):
            if written not in RESIDENCES:
                raise node.error(f"unknown weights '{written}'{suggest(written, RESIDENCES)}")
        elif (rule := deciding_rule(rules, node)) and node.operands and not node.bodies:
            node.annotate(weights=rule.choice)


def is_streamed(members: Sequence[Node]) -> bool:
    """Whether a kernel of these ops streams its weights. If it has a product, that decides."""
    products = [node for node in members if isinstance(node.op, ops.Product)]
    return any(node.annotation("weights") == STREAMED for node in products or members)


def warn_of_streamed_tables(placed: Program) -> None:
    for node in placed.main.find(ops.Gather):
        if node.device in (None, HOST) or not is_streamed([node]):
            continue
        table = behind_views(node.operands[0])
        parts = [
            x for x in (table, *operands_of(table, ops.Decode)) if isinstance(x.op, ops.Weight)
        ]
        nbytes = sum(placed.estimate(x.type.nbytes) for x in parts)
        is_resident = any(x.device == node.device and not is_streamed([x]) for x in table.users)
        if nbytes >= _LARGE_TABLE and not is_resident:
            warn(
                f"{', '.join(node.names) or 'a gather'} uploads its whole table of "
                f"{format_size(nbytes)} in each call; on the CPU it would read only the rows that "
                "it needs, so add hexir.gather=cpu to -placement"
            )
