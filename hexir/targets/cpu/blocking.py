"""Decides how a contraction is cut up, from its shape and the cpu's registers and caches."""

from __future__ import annotations

from dataclasses import dataclass

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.hardware import PANEL
from hexir.targets.cpu.factors import Factors
from hexir.targets.cpu.microkernel import Split, Tile
from hexir.targets.cpu.operands import DEPTH_GRAIN, View

PAGE = 4096
# Enough of each operand to make the copying of the other a small part of a task.
TASK_COLUMNS = 1024
ROWS_PER_COPY = 1024
# With this many columns, a left operand that could be read in place is still worth copying.
WIDE = 1536
# Depths for an operand that is read only once.
WHOLE_PANEL = 8192
ROWS_AT_ONCE = 6  # With the sums, these fit the eight ways of one cache set.


@dataclass(frozen=True)
class Blocking:
    tile: Tile
    row_tiles: Split
    column_tiles: Dim
    lhs: View | None
    """Where an operand is read in place; else it is copied."""
    rhs: View | None
    packed: View | None
    """The right operand, if it is stored as panels."""
    depth: int
    """The most steps in a block of k."""
    k_blocks: Dim
    k_stride: Dim
    """Between the steps of a block. If not 1, the blocks take turns: block b starts at step b."""
    block_rows: int
    """The most tiles of rows in a block."""
    task_rows: int
    task_columns: int
    rows_outside: bool
    """The right operand is so small that it can stay cached while whole rows are finished."""


def choose_blocking(factors: Factors) -> Blocking:
    product, cpu, word = factors.product, factors.frame.cpu, factors.dtype.itemsize
    temporaries = 3 if factors.per_word == 4 else 2
    tile = Tile.for_cpu(cpu, factors.dtype, product.m, product.n, temporaries)
    row_tiles = Split(product.m, dims.ceildiv(product.m, tile.rows))
    column_tiles = dims.ceildiv(product.n, tile.columns)

    rhs = View.find(factors.frame, (product.batch, product.k, product.n), product.rhs)
    packed = rhs if rhs and rhs.stride(1) == PANEL else None
    read_once = row_tiles.parts == 1
    if rhs and not ((packed or read_once) and _holds_whole_vectors(factors, rhs, tile.width)):
        rhs = None
    is_streamed = rhs and read_once

    # Storing and reloading unfinished sums costs more than streaming a deep panel from L2.
    depth = cpu.l2_bytes // 8 // (max(tile.columns, PANEL) * word)
    if is_streamed:
        # Nothing is reused, so go through memory in order: down a panel, or along a few rows.
        depth = WHOLE_PANEL if packed else ROWS_AT_ONCE
    elif dims.at_most(depth + 1, factors.depth):
        # The sums must be stored anyway, and a shallow block has room for more rows.
        depth = depth * 3 // 8
    depth = _even_blocks(factors.depth, depth)
    k_blocks = dims.maximum(dims.ceildiv(factors.depth, depth), 1)

    block_rows = _at_most(cpu.l2_bytes // 2 // (tile.rows * depth * word), row_tiles.parts)
    task_rows = block_rows if rhs or packed else ROWS_PER_COPY // tile.rows
    # A dynamic number of rows is often 1, for which the copy does not pay.
    is_wide = packed and dims.at_most(WIDE, product.n) and dims.at_most(3, row_tiles.parts)
    # Whole columns of packed weights need no scratch, however many a task has.
    columns = TASK_COLUMNS * (4 if is_streamed or (is_wide and k_blocks == 1) else 1)
    lhs = None if is_wide else _lhs_in_place(factors, k_blocks)
    # Each row of a block then goes on where the last block's ended, and is one unbroken stream.
    takes_turns = lhs and is_streamed and not packed
    is_small = dims.at_most(factors.depth * product.n * word, cpu.l2_bytes // 4)
    return Blocking(
        tile=tile,
        row_tiles=row_tiles,
        column_tiles=column_tiles,
        lhs=lhs,
        rhs=rhs,
        packed=packed,
        depth=depth,
        k_blocks=k_blocks,
        k_stride=k_blocks if takes_turns else 1,
        block_rows=block_rows,
        task_rows=_at_most(max(task_rows, block_rows), row_tiles.parts),
        task_columns=_at_most(columns // tile.columns, column_tiles),
        rows_outside=is_small and product.batch == 1 and bool(rhs or not packed),
    )


def _holds_whole_vectors(factors: Factors, rhs: View, width: int) -> bool:
    """Whether the columns can be loaded `width` at a time, even where that passes the last."""
    product = factors.product
    limits = (product.batch, product.k, dims.ceildiv(product.n, width), width)
    batch, k, vector, lane = map(factors.frame.loops.unknown, limits)
    offset = rhs.offset(batch, k, vector * width + lane)
    contiguous = dims.stride(offset, lane) == 1 and dims.at_most(offset + 1, rhs.size)
    return contiguous and rhs.dtype == factors.dtype


def _lhs_in_place(factors: Factors, k_blocks: Dim) -> View | None:
    product = factors.product
    if sum(size != 1 for size in product.op.reduced) > 1 and k_blocks != 1:
        return None  # Blocks of k would not follow the loops over a window.
    shape = (product.batch, product.m, *product.op.reduced)
    view = View.find(factors.frame, shape, lambda batch, m, *k: product.lhs(batch, m, k))
    if not view or view.dtype != factors.dtype:
        return None
    row_stride = view.stride(1)
    # Rows that are whole pages apart compete for the same few cache sets.
    crowded = (
        isinstance(row_stride, int) and row_stride * view.dtype.itemsize % PAGE == 0 != row_stride
    )
    slow = crowded or view.stride(-1) not in (0, 1)
    return None if slow and not dims.at_most(product.n, 256) else view


def _even_blocks(total: Dim, largest: int) -> int:
    if not isinstance(total, int) or largest < DEPTH_GRAIN < total:
        return largest
    blocks = -(-total // largest)
    return total if blocks == 1 else -(-total // (blocks * DEPTH_GRAIN)) * DEPTH_GRAIN


def _at_most(count: int, needed: Dim) -> int:
    return max(min(count, needed) if isinstance(needed, int) else count, 1)
