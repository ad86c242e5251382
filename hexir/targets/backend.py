"""What the pipeline asks of a back end. Each is a package here, with these two functions."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from mlir import ir

from hexir.dialect.dims import Shape
from hexir.dialect.graph import Program
from hexir.hxb import Image
from hexir.options import Options


@dataclass(frozen=True)
class Compiled:
    images: list[Image]
    grids: dict[str, Shape] = field(default_factory=dict)
    """Three sizes for each GPU kernel, in terms of its own size arguments."""


class Backend(Protocol):
    """Both take a lowered program, and leave it as it is. A back end picks out its own kernels."""

    def schedule(self, program: Program, options: Options) -> list[ir.Module]:
        """The kernels as loops, for the first of the chips or instruction sets asked for."""

    def compile(self, program: Program, options: Options) -> Compiled:
        """The kernels as code, for all of them."""


def chosen_configs(backend: Backend, program: Program, options: Options) -> dict[str, Hashable]:
    """The configuration of each of a back end's kernels. It is quick, as none is emitted."""
    found: dict[str, Hashable] = {}

    @dataclass
    class Noted:
        config: Hashable

        def emit(self, target: Any) -> None:
            found[target.kernel.name] = self.config

    noting = replace(options, choose_config=lambda configs: Noted(options.choose_config(configs)))
    backend.schedule(program, noting)
    return found
