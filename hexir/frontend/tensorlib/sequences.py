"""Lists of tensors whose length is known only when the program runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from hexir.dialect import dims, ops
from hexir.dialect.abstract_builder import AnyBuilder
from hexir.dialect.dims import Dim
from hexir.dialect.op import require
from hexir.dialect.types import I64, DType
from hexir.frontend.tensorlib.tensor import (
    Tensor,
    concat,
    constant,
    from_sizes,
    iota,
    minimum,
    require_equal,
    where,
)

# The sizes that all items of a list share, with None for each that may vary.
# It is None itself for a list that never has an item.
ItemShape: TypeAlias = tuple[Dim | None, ...] | None


@dataclass(frozen=True)
class PackedList:
    """Two vectors, which a loop or a branch can carry: the items' shapes, and their elements."""

    shapes: Tensor
    elements: Tensor
    item_shape: ItemShape

    @staticmethod
    def empty(g: AnyBuilder, dtype: DType) -> PackedList:
        return PackedList(constant(g, [], I64), constant(g, [], dtype), None)

    @staticmethod
    def of(items: TensorList) -> PackedList:
        if isinstance(items, PackedList):
            return items
        shape = common_shape([x.shape for x in items])
        sizes = concat([from_sizes(x.g, x.shape) for x in items], 0)
        return PackedList(sizes, concat([x.flatten() for x in items], 0), shape)

    @staticmethod
    def split(x: Tensor, axis: int, chunk: Dim, keepdims: bool) -> PackedList:
        """Parts of `chunk` along the axis. The last may be shorter."""
        g, size = x.g, x.shape[axis]
        whole, count = size // chunk, dims.ceildiv(size, chunk)
        head = x.slice(axis, 0, whole * chunk).unflatten(axis, (whole, chunk)).moveaxis(axis, 0)
        tail = x.slice(axis, whole * chunk, size % chunk)
        elements = concat([head.flatten(), tail.flatten()], 0)
        if not keepdims:
            shape = x.shape[:axis] + x.shape[axis + 1 :]
            shapes = from_sizes(g, shape).broadcast((count, len(shape)))
            return PackedList(shapes.flatten(), elements, shape)
        widths = minimum(iota(g, count) * -chunk + size, chunk).unsqueeze(1)
        shapes = where(iota(g, x.rank).equals(axis), widths, from_sizes(g, x.shape))
        width = chunk if size % chunk == 0 else None
        return PackedList(
            shapes.flatten(), elements, (*x.shape[:axis], width, *x.shape[axis + 1 :])
        )

    @property
    def count(self) -> Dim:
        if self.item_shape is None:
            return 0
        return self.shapes.size // self._rank if self._rank else self.elements.size

    def with_unknown_count(self) -> PackedList:
        """A loop's body is first built for the sizes that enter it, and must not rely on them."""
        shapes, elements = (
            x.slice(0, 0, x.g.bind(x.g.known(np.array(x.size, object))))
            for x in (self.shapes, self.elements)
        )
        return PackedList(shapes, elements, self.item_shape)

    def at(self, position: Dim) -> Tensor:
        start, shape = self._start(position), self._shape_at(position)
        return self.elements.slice(0, start, dims.product(shape)).reshape(shape)

    def insert(self, position: Dim, x: Tensor) -> PackedList:
        shape = common_shape([self.item_shape, x.shape])
        elements = _splice(self.elements, self._start(position), 0, x.flatten())
        shapes = _splice(self.shapes, self._row(position), 0, from_sizes(x.g, x.shape))
        return PackedList(shapes, elements, shape)

    def erase(self, position: Dim) -> PackedList:
        size = dims.product(self._shape_at(position))
        elements = _splice(self.elements, self._start(position), size)
        shapes = _splice(self.shapes, self._row(position), self._rank)
        return PackedList(shapes, elements, self.item_shape)

    def stack(self, axis: int) -> Tensor:
        shape = [self._shared_size(each) for each in range(self._rank)]
        return self.elements.reshape((self.count, *shape)).moveaxis(0, axis)

    def concat(self, axis: int) -> Tensor:
        require(-self._rank <= axis < self._rank, f"the sequence's items have no axis {axis}")
        axis %= self._rank
        if self._known[axis] is not None:
            return self.stack(axis).flatten(axis, axis + 2)
        before = [self._shared_size(each) for each in range(axis)]
        after = [self._shared_size(each) for each in range(axis + 1, self._rank)]
        g, widths = self.elements.g, self._table.at(1, axis)
        outer, total = dims.product(before), widths.sum(0).as_size()
        rows = self.elements.reshape((outer * total, *after))
        if outer != 1:
            # Each item holds `outer` runs of its own width, and the result takes one from each.
            ends, place = widths.apply(ops.Scan()), iota(g, total)
            item = (ends <= place.unsqueeze(1)).cast(I64).sum(1)
            start, width = (ends - widths).take(item), widths.take(item)
            rows = rows.take(start * outer + iota(g, outer).unsqueeze(1) * width + place - start)
        return rows.reshape((*before, total, *after))

    @property
    def _known(self) -> tuple[Dim | None, ...]:
        return self.item_shape or ()

    @property
    def _rank(self) -> int:
        return len(self._known)

    @property
    def _table(self) -> Tensor:
        return self.shapes.reshape((self.count, self._rank))

    def _row(self, position: Dim) -> Dim:
        """Where an item starts in `shapes`."""
        return self.shapes.size if position == self.count else position * self._rank

    def _start(self, position: Dim) -> Dim:
        """Where an item starts in `elements`."""
        if position == self.count:
            return self.elements.size
        if position == 0 or None not in self._known:
            return position * dims.product(size for size in self._known if size is not None)
        return self._table.slice(0, 0, position).reduce("product", [1]).sum(0).as_size()

    def _shape_at(self, position: Dim) -> list[Dim]:
        return [
            self.shapes.at(0, self._row(position) + axis).as_size() if size is None else size
            for axis, size in enumerate(self._known)
        ]

    def _shared_size(self, axis: int) -> Dim:
        if (known := self._known[axis]) is not None:
            return known
        sizes = self._table.at(1, axis)
        least, most = sizes.min(0).as_size(), sizes.max(0).as_size()
        require_equal(sizes.g, least, most, f"the sequence's items differ in size on axis {axis}")
        return most


# A Python list is never empty, so that the element type is always known.
TensorList: TypeAlias = list[Tensor] | PackedList


def common_shape(shapes: Sequence[ItemShape]) -> ItemShape:
    found = [shape for shape in shapes if shape is not None]
    require(len(set(map(len, found))) <= 1, "the items of a sequence must have one rank")
    columns = zip(*found, strict=True)
    return tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in columns) if found else None


def _splice(vector: Tensor, start: Dim, removed: Dim, *inserted: Tensor) -> Tensor:
    tail = vector.slice(0, start + removed, vector.size - start - removed)
    return concat([vector.slice(0, 0, start), *inserted, tail], 0)
