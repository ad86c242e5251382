"""Matching rules to nodes."""

from __future__ import annotations

from collections.abc import Sequence

from hexir.dialect import ops
from hexir.dialect.graph import Node, Program
from hexir.errors import HexirError, warn
from hexir.options import BY_NAME, Rule, UsageError
from hexir.spelling import suggest


def source_op(node: Node) -> str:
    """The op that rules see: the bias of a convolution is part of `hexir.conv`."""
    return node.annotation("part_of") or str(node.mlir.name)


def deciding_rule(rules: Sequence[Rule], node: Node) -> Rule | None:
    """The last rule that matches."""
    return next((rule for rule in reversed(rules) if _matches(rule, node)), None)


def check_selectors(rules: Sequence[Rule]) -> None:
    for rule in rules:
        selector = rule.selector
        if selector != "*" and not selector.startswith(BY_NAME) and selector not in ops.OPS:
            hint = suggest(selector, ops.OPS)
            hint = hint or "; a selector is an op such as hexir.linear, name:GLOB or *"
            raise UsageError(f"unknown op '{selector}' in the rule '{rule}'{hint}")


def check_names(programs: Sequence[Program], rules: Sequence[Rule]) -> None:
    """A glob that matches nothing is a mistake."""
    for rule in (rule for rule in rules if rule.selector.startswith(BY_NAME)):
        built = (name for each in programs for node in each.main.walk() for name in node.names)
        given = (name for each in programs for name in sorted(each.source_names))
        names = dict.fromkeys([*built, *given])
        if not rule.matches_a_name(names):
            hint = suggest(rule.selector.removeprefix(BY_NAME), names)
            raise HexirError(f"the rule '{rule}' matches no node{hint}")


def warn_of_absent_ops(programs: Sequence[Program], rules: Sequence[Rule]) -> None:
    if named := [rule for rule in rules if rule.selector in ops.OPS]:
        present = {source_op(node) for each in programs for node in each.main.walk()}
        for rule in (rule for rule in named if rule.selector not in present):
            warn(f"the rule '{rule}' has no effect: the program has no {rule.selector}")


def _matches(rule: Rule, node: Node) -> bool:
    if not rule.selector.startswith(BY_NAME):
        return rule.selector in ("*", source_op(node))
    return rule.matches_a_name(node.names)
