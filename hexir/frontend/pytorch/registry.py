"""The tables of rules, and what a rule takes and gives.

A rule has the parameters of its operator's schema. A tensor arrives as a `Tensor`, and an integer
as a `Dim`. A scalar is a number, a `Dim` or a `Tensor`. Options such as `dtype` and `device` are left
out. A rule may also ask, by keyword, for the builder `g`, the first result's type `out`, the generator
`random`, and the FX `node`.

The importer casts and reshapes each result to the type that PyTorch inferred. So a rule need not
round 16-bit floats, keep a reduced axis, or restore a scalar.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import torch

from hexir.dialect import dims
from hexir.dialect.abstract_builder import AnyBuilder
from hexir.dialect.types import DType
from hexir.frontend.tensorlib.tensor import Tensor, TensorLike, from_sizes

aten = torch.ops.aten
prims = torch.ops.prims

Lazy: TypeAlias = Callable[[], Tensor]
"""One of several results, which is built only if it is used."""
Build = TypeVar("Build", bound=Callable[..., Any])


@dataclass(frozen=True)
class Complex:
    """The dialect has no complex numbers, so such a tensor is two real ones."""

    real: Tensor
    imag: Tensor


@dataclass(frozen=True)
class Rule:
    build: Callable[..., Any]
    keywords: frozenset[str]
    part_of: str | None
    """The op that placement rules see."""
    by_parts: bool
    """Whether it also serves for complex tensors, applied to each part alone."""


class Rules(dict[Any, Rule]):
    """By overload, packet of overloads or Python function; by name if another library has it."""

    def add(
        self, *targets: Any, part_of: str | None = None, by_parts: bool = False
    ) -> Callable[[Build], Build]:
        def register(build: Build) -> Build:
            keywords = frozenset(inspect.signature(build).parameters)
            self.update(dict.fromkeys(targets, Rule(build, keywords, part_of, by_parts)))
            return build

        return register

    def find(self, target: Any) -> Rule | None:
        packet = getattr(target, "overloadpacket", None)
        return self.get(target) or self.get(packet) or self.get(str(packet))


RULES = Rules()
COMPLEX_RULES = Rules()
"""For a node with a complex argument or result."""
rule = RULES.add


def lift(g: AnyBuilder, x: TensorLike, dtype: DType) -> Tensor:
    if isinstance(x, dims.Expr):
        x = from_sizes(g, [x]).reshape(())
    return x.cast(dtype) if isinstance(x, Tensor) else Tensor(g, g.scalar(x, dtype))


def ranked(x: Tensor, rank: int = 1) -> Tensor:
    """With leading axes of 1 up to `rank`. PyTorch gives even a scalar the axes 0 and -1."""
    return x if x.rank >= rank else x.unsqueeze(*range(rank - x.rank))
