"""Products of a vector and a matrix of weights (GEMV), which are bound by reading the weights.

A block computes the vector once, into shared memory, so a norm or an activation before the product
costs little. Its threads then form slices: each slice reads all the block's columns, for its own
share of k.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.ops.quantised import QUAD
from hexir.dialect.types import F32
from hexir.hardware import PANEL
from hexir.kernel_lang import scalar
from hexir.kernel_lang.function import Contraction
from hexir.kernel_lang.loops import Index, both
from hexir.kernel_lang.scalar import Scalar
from hexir.targets.gpu.gemv_operands import Operands, operands_for
from hexir.targets.gpu.rows import Row, row_source
from hexir.targets.gpu.split import JOIN_LATENCIES, Split, possible_parts
from hexir.targets.gpu.vectors import (
    common_factor,
    pick,
    widened,
)
from hexir.targets.gpu.workgroup import Config, Workgroup

_THREADS = (128, 256, 512)
_PANELS = (1, 2, 4, 8)
# In a part of a split sum.
_LEAST_TERMS = 1024


def candidates(group: Workgroup, product: Contraction) -> list[Config]:
    """None unless the right operand has a fixed size, and is contiguous along n."""
    k, n, chip = product.k, product.n, group.target.chip
    if not (isinstance(k, int) and isinstance(n, int) and k and product.op.result.dtype == F32):
        return []
    if (kind := operands_for(group, product)) is None:
        return []
    weights, rows = kind(group, product), group.estimate(product.batch * product.m)

    def blocks(panels: int) -> int:
        return rows * math.ceil(n / (panels * PANEL))

    def parts(panels: int) -> list[int]:
        most = min(chip.processors // blocks(panels), k // _LEAST_TERMS)
        return possible_parts(group, blocks(panels), panels * PANEL * F32.itemsize, most)

    def cycles(config: GemvConfig) -> float:
        """A guess. Waiting for memory and reading from it overlap, but not wholly."""
        waves = math.ceil(blocks(config.panels) * config.parts / chip.processors)
        terms, columns = k / config.parts, config.panels * PANEL
        at_once = weights.unit * config.unrolled * config.threads * weights.width / columns
        loads = 1 + math.ceil(terms / at_once) + math.ceil(terms / (16 * config.threads))
        waiting = math.ceil(waves * config.threads / chip.busy_threads) * loads * chip.latency
        reading = waves * terms * (columns * weights.bytes_each + 2) / chip.bytes_per_cycle
        extra = (config.parts > 1) * JOIN_LATENCIES * chip.latency + config.threads / 8
        return max(waiting, reading) + min(waiting, reading) / 5 + extra

    configs = [
        GemvConfig(kind, panels, threads, weights.unrolled, count)
        for panels in _PANELS
        if panels == 1 or blocks(panels) >= chip.processors // 2
        for threads in _THREADS
        if threads <= chip.max_threads
        for count in parts(panels)
    ]
    configs.sort(key=cycles)
    return [*configs]


@dataclass(frozen=True)
class GemvConfig:
    weights: type[Operands]
    panels: int
    threads: int
    unrolled: int
    """How many units of k a thread has on their way at once."""
    parts: int

    def emit(self, group: Workgroup) -> None:
        product = Contraction(group.kernel.structured[group.kernel.root])
        loops, weights, columns = group.loops, self.weights(group, product), self.panels * PANEL
        shape = product.batch, dims.ceildiv(product.n, columns), product.m
        split = Split(group, F32, dims.product(shape), self.parts, holders=columns)
        group.resident_blocks = max(group.target.chip.busy_threads // self.threads, 1)
        share = dims.ceildiv(weights.units, split.parts)

        with group.grid((split.parts, dims.product(shape)), self.threads) as (part, slot):
            batch, tile, row = group.split(slot, shape)
            if group.kernel.statistics:
                width = common_factor(product.k, group.widest(row_source(group)))
                Row(group, product.lhs(batch, row, 0)[1][:-1], self.threads, width).pin_statistics()
            across = columns // weights.width
            vector = tile * across + group.thread % across
            column = group.clamp(vector, weights.columns // weights.width) * weights.width
            partial = self._sum(weights, (batch, row, column), part * share, share)
            total = group.column_sums([partial], across)(group.clamp(group.thread, columns), 1)
            with (
                split.joined(slot, part, [total]) as (total,),
                loops.when(loops.less(group.thread, columns)),
                group.within(tile * columns + group.thread, product.n) as n,
            ):
                group.elements.finish(product.result_index(batch, row, n), total)

    def _sum(self, weights: Operands, place: Index, first: Dim, count: Dim) -> Scalar:
        """A thread's part of the sums over `count` units. The vector is staged a chunk at a time."""
        group, loops, (batch, row, column) = weights.group, weights.group.loops, place
        across = self.panels * PANEL // weights.width
        slices, most = self.threads // across, math.ceil(weights.units / self.parts)
        room = group.target.chip.max_shared_bytes // 2 // weights.staged_bytes
        chunk = math.ceil(most / math.ceil(most / room))
        if chunk < weights.units:  # So that every chunk starts with a whole vector.
            chunk = math.ceil(chunk / QUAD) * QUAD
        unrolled = min(self.unrolled, math.ceil(chunk / slices))
        weights.allocate(chunk)

        def add_chunk(number: Index, totals: list[Scalar]) -> list[Scalar]:
            def add(step: Index, totals: list[Scalar]) -> list[Scalar]:
                (total,) = totals
                for n in range(unrolled):
                    unit = (step[0] * unrolled + n) * slices + group.thread // across
                    is_own = both(loops.less(unit, chunk), loops.less(start + unit, first + count))
                    inside = both(is_own, loops.less(start + unit, weights.units))
                    at = group.clamp(start + unit, weights.units), group.clamp(unit, chunk)
                    total = pick(inside, weights.add(total, batch, column, *at), total)
                return [total]

            start = first + number[0] * chunk
            weights.stage(batch, row, start, chunk)
            group.barrier()
            totals = loops.fold((math.ceil(chunk / (slices * unrolled)),), totals, add)
            if not dims.at_most(count, chunk):
                group.barrier()
            return totals

        zeros = widened(scalar.constant(0, F32), weights.width)
        return loops.fold((dims.ceildiv(count, chunk),), [zeros], add_chunk)[0]
