"""Decides which of a fused program's tensors are textures."""

from __future__ import annotations

from collections.abc import Sequence

from hexir.dialect.graph import Program
from hexir.options import Rule
from hexir.passes.storage.choose import choose
from hexir.passes.storage.rewrite import add_conversions, specialise_kernels


def assign_storage(program: Program, rules: Sequence[Rule] = ()) -> None:
    """Does nothing, unless a rule or an attribute speaks of storage."""
    if rules or any(node.annotation("storage") for node in program.main.walk()):
        add_conversions(program, choose(program, rules))
        specialise_kernels(program)
