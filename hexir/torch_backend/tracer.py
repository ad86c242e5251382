"""Records some nodes of a graph on a tape. What they read of the others becomes its inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import torch
from torch import fx

from hexir.dialect import dims, ops
from hexir.dialect.dims import Dim
from hexir.dialect.op import require
from hexir.dialect.types import BOOL, TensorType
from hexir.frontend.pytorch.importer import Importer, UnknownSizeError
from hexir.frontend.pytorch.registry import Complex
from hexir.frontend.pytorch.rules.complex import as_complex, as_real
from hexir.frontend.pytorch.types import (
    SYMBOLIC,
    dtype_of,
    formula_of,
    is_atom,
    is_never_negative,
    memory_order,
)
from hexir.frontend.tensorlib.tensor import Tensor
from hexir.frontend.tracing.tape import Input, Tape


class Source(NamedTuple):
    """Where a size can be read: from an axis of a tensor or, with none, a symbolic integer."""

    node: fx.Node
    axis: int | None = None


class Feed(NamedTuple):
    """What an input of the tape is given."""

    node: fx.Node
    size: Source | None = None
    """If set, the input is an empty tensor that has this size."""


def size_sources(nodes: Iterable[fx.Node]) -> dict[Any, Source]:
    """The first place of each formula that is known not to be negative."""
    found: dict[Any, Source] = {}
    for node in nodes:
        example = node.meta.get("val")
        if isinstance(example, torch.SymInt):
            if is_never_negative(example):
                found.setdefault(formula_of(example), Source(node))
        elif torch.is_tensor(example) and not example.is_nested:
            for axis, size in enumerate(example.shape):
                if isinstance(size, torch.SymInt):
                    found.setdefault(formula_of(size), Source(node, axis))
    return found


class Tracer(Importer):
    def __init__(
        self,
        is_inside: Callable[[fx.Node], bool],
        names: Mapping[fx.Node, str],
        sources: dict[Any, Source],
    ) -> None:
        self.tape = Tape(strict_sizes=False)
        super().__init__(self.tape, names)
        self.feeds: list[Feed] = []
        self._is_inside, self._sources = is_inside, sources
        self._symbols = 0

    def value(self, node: fx.Node) -> Any:
        if node not in self.values:
            self.values[node] = self.build(node) if self._is_inside(node) else self._read(node)
        return self.values[node]

    def new_size(self, atom: Any) -> Dim:
        source = self._sources.get(atom)
        if source is None or self._is_inside(source.node):
            raise UnknownSizeError(f"the size {atom} may be negative, or is not at hand")
        size = self._new_symbol()
        self._add_input(Feed(source.node, source), TensorType((size, 0), BOOL))
        return size

    def add_result(self, node: fx.Node) -> None:
        """With its axes in the order in which eager would store them."""
        x, order = self.value(node), memory_order(node.meta["val"])
        with self.tape.source(self.names[node]):
            x = (
                as_real(x).transpose(*order, len(order))
                if isinstance(x, Complex)
                else x.transpose(*order)
            )
        self.tape.outputs[f"result{len(self.tape.outputs)}"] = x.value.position

    def _read(self, node: fx.Node) -> Any:
        example = node.meta.get("val")
        if isinstance(example, bool | int | float):
            return example
        if isinstance(example, torch.SymInt):
            try:
                return self.size(example)
            except UnknownSizeError:
                pass
        if type(example) in SYMBOLIC:
            return self._add_input(Feed(node), self.type_of(example))
        require(torch.is_tensor(example), "an argument is no tensor")
        require(example.device.type in ("cpu", "cuda"), f"a tensor is on {example.device}")
        require(not (example.is_conj() or example.is_neg()), "its memory lacks a change of sign")
        order = ops.Transpose(memory_order(example))
        sizes = [example.shape[axis] for axis in order.perm]
        parts = [2] * example.is_complex()
        kind = TensorType((*map(self._port_size, sizes), *parts), dtype_of(example))
        with self.tape.source(""):
            x = self._add_input(Feed(node), kind).reshape([*map(self.size, sizes), *parts])
            x = x.transpose(*order.inverse().perm, *[len(sizes)] * len(parts))
            return as_complex(x) if parts else x

    def _port_size(self, size: Any) -> Dim:
        """An input's size is a number or a name, and never a formula."""
        if isinstance(size, int) or formula_of(size).is_Integer:
            return self.size(size)
        if not is_atom(formula_of(size)):
            return self._new_symbol()
        if formula_of(size) not in self.sizes:
            self.sizes[formula_of(size)] = self._new_symbol()
        return self.size(size)

    def _new_symbol(self) -> Dim:
        self._symbols += 1
        return dims.symbol(f"s{self._symbols}")

    def _add_input(self, feed: Feed, kind: TensorType) -> Tensor:
        with self.tape.source(""):
            value = self.tape(Input(f"input{len(self.feeds)}", kind))
        self.feeds.append(feed)
        return Tensor(self.tape, value)
