"""Attention's operands, with the query heads that share their keys seen as one taller matrix."""

from __future__ import annotations

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.kernel_lang.elements import Elements
from hexir.kernel_lang.function import Structured
from hexir.kernel_lang.loops import Index
from hexir.kernel_lang.scalar import Scalar


class Heads:
    """Each `group` neighbours along the last batch axis become one item of `batch_shape`.

    Its rows are their queries, interleaved, so that neighbouring rows have much the same mask.
    """

    def __init__(self, elements: Elements, group: int = 1) -> None:
        assert elements.kernel.attention is not None
        self.loops, self.elements = elements.loops, elements
        self.parts = parts = elements.kernel.attention
        self.dtype, self.group = parts.output.result.dtype, group
        *batch, self.queries, self.keys = parts.scores.result.shape
        self.batch_shape = (*batch[:-1], *(size // group for size in batch[-1:]))
        self.rows = self.queries * group
        self.depth, self.features = (
            size
            for size in (*parts.scores.reduced, parts.output.result.shape[-1])
            if isinstance(size, int)
        )

    @property
    def work(self) -> Dim:
        products = self.rows * (self.keys + 1) * (self.depth + self.features)
        return dims.product(self.batch_shape) * products

    def largest_group(self) -> int:
        """How many neighbouring heads read the same keys and values, by broadcasts or views."""
        count = self.batch_shape[-1] if self.batch_shape else 1
        sizes = range(count, 1, -1) if isinstance(count, int) else ()
        return next((size for size in sizes if count % size == 0 and self._is_shared(size)), 1)

    def row_index(self, batch: Index, row: Dim) -> Index:
        """The row's index in the scores and the output, but for their last axis."""
        query = self.loops.let(row // self.group, self.queries)
        return (*self._head(batch, self.loops.let(row % self.group, self.group)), query)

    def query(self, row_index: Index, k: Dim) -> Scalar:
        return self._operand(self.parts.scores, 0, (*row_index, 0, k))

    def key(self, batch: Index, position: Dim, k: Dim, member: Dim = 0) -> Scalar:
        return self._operand(self.parts.scores, 1, (*self._head(batch, member), 0, position, k))

    def value(self, batch: Index, position: Dim, feature: Dim, member: Dim = 0) -> Scalar:
        index = (*self._head(batch, member), 0, feature, position)
        return self._operand(self.parts.output, 1, index)

    def clamped(self, position: Dim) -> Dim:
        """For reading past the last key, where the result is not used."""
        return self.loops.let(dims.minimum(position, self.keys - 1), self.keys)

    def has_contiguous_keys(self) -> bool:
        """Whether the elements of one key are neighbours in memory."""
        with self.elements.probe() as probe:
            *batch, position, k = self.elements.variables(
                (*self.batch_shape, self.keys, self.depth)
            )
            self.key(tuple(batch), position, k)
        return isinstance(position, dims.Expr) and all(
            dims.stride(offset, position) != 1 for _, offset in probe.accesses
        )

    def _is_shared(self, group: int) -> bool:
        grouped = Heads(self.elements, group)
        with self.elements.probe() as probe:
            shape = (*grouped.batch_shape, group, self.keys, self.depth, self.features)
            *batch, member, position, k, feature = self.elements.variables(shape)
            grouped.key(tuple(batch), position, k, member)
            grouped.value(tuple(batch), position, feature, member)
        used = [offset for _, offset in probe.accesses] + probe.comparisons
        return all(dims.symbols(member).isdisjoint(dims.symbols(dim)) for dim in used)

    def _head(self, batch: Index, member: Dim) -> Index:
        return (*batch[:-1], *(item * self.group + member for item in batch[-1:]))

    def _operand(self, op: Structured, position: int, loops: Index) -> Scalar:
        index = op.input_index(position, loops)
        return self.elements.number(op.inputs[position], index, self.dtype)
