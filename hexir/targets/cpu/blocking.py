"""Decides how a contraction is cut up, from its shape and the machine's registers and caches."""

from __future__ import annotations

import os
from dataclasses import dataclass

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.passes.pack_weights import PANEL
from hexir.targets.cpu.factors import Factors
from hexir.targets.cpu.microkernel import Split, Tile
from hexir.targets.cpu.operands import View

PAGE = 4096
# Blocks of k start on a multiple of this, so that copies go by whole vectors.
DEPTH_GRAIN = 16


def T(name, default):
    return int(os.environ.get(name, default))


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
    block_rows: int
    """The most tiles of rows in a block."""
    task_rows: int
    task_columns: int
    rows_outside: bool
    """The right operand is so small that it can stay cached while whole rows are finished."""


def choose_blocking(factors: Factors) -> Blocking:
    product, machine, word = factors.product, factors.frame.machine, factors.dtype.itemsize
    tile = Tile.for_machine(machine, factors.dtype, product.m, product.n)
    row_tiles = Split(product.m, dims.ceildiv(product.m, tile.rows))
    column_tiles = dims.ceildiv(product.n, tile.columns)

    rhs = View.find(factors.frame, (product.batch, product.k, product.n), product.rhs)
    packed = rhs if rhs and rhs.stride(1) == PANEL else None
    read_once = row_tiles.parts == 1
    if rhs and not ((packed or read_once) and _holds_whole_vectors(factors, rhs, tile.width)):
        rhs = None

    # A panel of the right operand fills most of L1, or all of it if rows are wider than a panel.
    depth = machine.l1_bytes * T("KC", 12) // 16 // (min(tile.columns, PANEL) * word)
    if rhs and read_once:
        # Nothing is reused, so go through memory in order: down a panel, or along a few rows.
        depth = 1 << 13 if packed else T("GV", 8)
    depth = _even_blocks(factors.depth, depth)
    k_blocks = dims.maximum(dims.ceildiv(factors.depth, depth), 1)

    block_rows = _at_most(
        machine.l2_bytes * T("L2", 10) // 16 // (tile.rows * depth * word), row_tiles.parts
    )
    # A copy of the right operand pays off over many rows; panels have no such cost.
    task_rows = _at_most(block_rows * (1 if rhs or packed else T("TR", 6)), row_tiles.parts)
    columns = 4096 if read_once and rhs else T("NC", 1024) if rhs else T("NCS", 1024)
    return Blocking(
        tile=tile,
        row_tiles=row_tiles,
        column_tiles=column_tiles,
        lhs=_lhs_in_place(factors, k_blocks),
        rhs=rhs,
        packed=packed,
        depth=depth,
        k_blocks=k_blocks,
        block_rows=block_rows,
        task_rows=task_rows,
        task_columns=_at_most(columns // tile.columns, column_tiles),
        rows_outside=bool(rhs or not packed)
        and product.batch == 1
        and dims.at_most(factors.depth * product.n * word, machine.l2_bytes * T("RO", 4) // 16),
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
        isinstance(row_stride, int)
        and row_stride * view.dtype.itemsize % T("CROWD", PAGE) == 0 != row_stride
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
