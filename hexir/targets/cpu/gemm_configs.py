"""The ways to block a matrix product, from its shape and the CPU's registers and caches."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.types import F32, HALVES
from hexir.hardware import CACHE_LINE, PAGE, PANEL, Cpu
from hexir.kernel_lang.quantised import QuantisedWeights, quantised_matrix
from hexir.targets.cpu.dot_products import dot_product
from hexir.targets.cpu.frame import Config, Frame, Variants
from hexir.targets.cpu.gemm import GemmConfig
from hexir.targets.cpu.gemm_operands import Operands
from hexir.targets.cpu.microkernel import RegisterTile, register_tiles
from hexir.targets.cpu.packing import K_ALIGNMENT
from hexir.targets.cpu.quantised_gemm import QuantisedGemmConfig

# A task with this many columns, or rows, spends little of its time packing the other operand.
_NC = 1024
_ROWS_PER_PACKED_B = 1024
# From this many columns on, packing A pays even if it could be read in place.
_WIDE = 1536
# Up to this many, it does not pay even if A is slow to read in place.
_NARROW = 256
# Quantised weights are small enough to read again for every so many rows.
_QUANTISED_MC = 96
# Well over what memory delivers to one core within its latency.
_GEMV_PREFETCH_BYTES = 8192, 2048


def candidates(frame: Frame) -> list[Config]:
    x = Operands(frame)
    rows = x.product.m
    if quantised_matrix(frame.kernel):
        weights = QuantisedWeights(frame.elements)
        dot = dot_product(frame.cpu, weights)
        gemms = _quantised_gemms(frame.cpu, weights) if dot.rounds else _gemms(x)
        return _by_rows(rows, 1 if dot.rounds else 2, _quantised_gemvs(weights), gemms)
    # One row has no use for a converted copy of the weights, and needs a wide tile to hide the
    # latency of its sums. That is likely where one name counts the rows, as a batch or new tokens.
    is_half = x.prepacked and x.prepacked.dtype in HALVES and not isinstance(rows, int)
    if is_half or (x.prepacked and x.prepacked.dtype == F32 and dims.as_atom(rows)):
        tiles = register_tiles(frame.cpu, x.dtype, 1, x.product.n)
        gemvs = [_gemv_by_panels(x, replace(tile, mr=1)) for tile in tiles]
        return _by_rows(rows, 1, gemvs, _gemms(x))
    return [*_gemms(x)]


def _by_rows(rows: Dim, few: int, small: Sequence[Config], large: Sequence[Config]) -> list[Config]:
    if isinstance(rows, int):
        return [*(small if rows <= few else large)]
    return [Variants(rows, few, *pair) for pair in zip(itertools.cycle(small), large)]


def _quantised_gemvs(weights: QuantisedWeights) -> list[QuantisedGemmConfig]:
    """One panel at a time, so that the weights are one stream."""
    tile = RegisterTile(1, PANEL, F32)
    blocks = (size // (weights.bits * CACHE_LINE) for size in _GEMV_PREFETCH_BYTES)
    return [QuantisedGemmConfig(tile, mc=1, blocks_ahead=ahead) for ahead in blocks]


def _quantised_gemms(cpu: Cpu, weights: QuantisedWeights) -> list[QuantisedGemmConfig]:
    """A tile has integer sums for the block in hand, and f32 sums. With few registers those spill."""

    def config(mr: int, vectors: int) -> QuantisedGemmConfig:
        tile = RegisterTile(mr, vectors * cpu.vector_bytes // 4, F32)
        ahead = weights.blocks * -(-tile.nr // PANEL)
        return QuantisedGemmConfig(tile, _QUANTISED_MC // mr * mr, ahead, decodes_once=True)

    return [config(6, 2), config(4, 3)] if cpu.registers >= 32 else [config(5, 2), config(4, 2)]


def _gemms(x: Operands) -> list[GemmConfig]:
    # Bytes that go four to a word take one more register for their partial sums.
    temporaries = 3 if x.per_word == 4 else 2
    tiles = register_tiles(x.frame.cpu, x.dtype, x.product.m, x.product.n, temporaries)
    return list(dict.fromkeys(config for tile in tiles for config in _for_tile(x, tile)))


def _for_tile(x: Operands, tile: RegisterTile) -> Iterator[GemmConfig]:
    reads_b_once = _row_tiles(x, tile) == 1
    b_in_place = bool(x.prepacked or reads_b_once) and _b_holds_whole_vectors(x, tile.width)
    if x.b_view and x.b_view.dtype != x.dtype:
        b_in_place &= reads_b_once and x.b_view.dtype in HALVES
    if reads_b_once and b_in_place:
        usual = _gemv_by_panels(x, tile) if x.prepacked else _gemv_by_rows(x, tile)
    elif x.prepacked:
        usual = _gemm_on_weights(x, tile, converts_b=not b_in_place)
    else:
        usual = _gemm(x, tile)
    yield usual
    if not usual.pack_a or _can_read_a_in_place(x, usual.kc):
        yield replace(usual, pack_a=not usual.pack_a, interleave_k=False)
    if not (x.prepacked and usual.pack_b):  # Such weights are converted a column at a time.
        yield replace(usual, rows_outside=not usual.rows_outside)


def _gemv_by_panels(x: Operands, tile: RegisterTile) -> GemmConfig:
    """One tile of rows times prepacked weights. Nothing is reused, so each panel is read whole."""
    return _blocked(x, tile, kc=8192, nc=4 * _NC)


def _gemv_by_rows(x: Operands, tile: RegisterTile) -> GemmConfig:
    """One tile of rows times a row-major B, of which a few rows are read side by side.

    Six rows and the sums fit the eight ways of a cache set. Interleaving k makes each of the six
    one contiguous stream through a sixth of B.
    """
    config = _blocked(x, tile, kc=6, nc=4 * _NC)
    return replace(config, interleave_k=not config.pack_a)


def _gemm_on_weights(x: Operands, tile: RegisterTile, *, converts_b: bool) -> GemmConfig:
    """B is prepacked, so it is read in place, unless it has to be converted."""
    config = _blocked(x, tile, _kc_for_l2(x, tile), _NC)
    if converts_b:
        config = replace(config, pack_b=True, rows_outside=False)
    # A dynamic number of rows is often 1, for which packing A does not pay.
    if dims.at_most(_WIDE, x.product.n) and dims.at_most(3, _row_tiles(x, tile)):
        # With all of k in one block no sums are kept, so a task may be wider and pack A less often.
        nc = _NC if x.k_blocks(config.kc) != 1 else 4 * _NC
        config = replace(config, pack_a=True, nc=_whole_tiles(nc, tile.nr, x.product.n))
    return config


def _gemm(x: Operands, tile: RegisterTile) -> GemmConfig:
    """Each task packs its block of B, and then uses it for many rows."""
    config = _blocked(x, tile, _kc_for_l2(x, tile), _NC)
    task_rows = _whole_tiles(max(_ROWS_PER_PACKED_B, config.mc), tile.mr, x.product.m)
    return replace(config, pack_b=True, task_rows=task_rows)


def _blocked(x: Operands, tile: RegisterTile, kc: int, nc: int) -> GemmConfig:
    """Given KC and NC, a block of A fills half of L2. B is read in place, and A if that is fast."""
    product, l2_words = x.product, x.frame.cpu.l2_bytes // x.dtype.itemsize
    kc = _evened(x.depth, kc)
    mc = _whole_tiles(l2_words // 2 // kc, tile.mr, product.m)
    b_stays_cached = product.batch == 1 and dims.at_most(x.depth * product.n, l2_words // 4)
    return GemmConfig(
        tile,
        mc=mc,
        kc=kc,
        nc=_whole_tiles(nc, tile.nr, product.n),
        task_rows=mc,
        pack_a=not _can_read_a_in_place(x, kc) or _is_a_slow_in_place(x),
        rows_outside=b_stays_cached,
    )


def _kc_for_l2(x: Operands, tile: RegisterTile) -> int:
    """A micro-panel of B may fill an eighth of L2: that costs less than storing partial sums."""
    kc = x.frame.cpu.l2_bytes // 8 // (max(tile.nr, PANEL) * x.dtype.itemsize)
    # If they must be stored anyway, a smaller KC leaves room for a larger MC.
    return kc * 3 // 8 if dims.at_most(kc + 1, x.depth) else kc


def _b_holds_whole_vectors(x: Operands, width: int) -> bool:
    """Whether B's columns can be loaded `width` at a time, even where that passes the last."""
    product, b = x.product, x.b_view
    if b is None:
        return False
    limits = (product.batch, product.k, dims.ceildiv(product.n, width), width)
    batch, k, vector, lane = map(x.frame.loops.unknown, limits)
    offset = b.offset(batch, k, vector * width + lane)
    return dims.stride(offset, lane) == 1 and dims.at_most(offset + 1, b.size)


def _can_read_a_in_place(x: Operands, kc: int) -> bool:
    # Blocks of k would cut across the loops over a convolution's window.
    return not (x.has_window and x.k_blocks(kc) != 1) and x.a_view is not None


def _is_a_slow_in_place(x: Operands) -> bool:
    assert x.a_view is not None
    pitch = x.a_view.stride(1)
    # Rows that are whole pages apart compete for the same few cache sets.
    aliases = isinstance(pitch, int) and pitch != 0 and pitch * x.dtype.itemsize % PAGE == 0
    is_strided = x.a_view.stride(-1) not in (0, 1)
    return (aliases or is_strided) and not dims.at_most(x.product.n, _NARROW)


def _row_tiles(x: Operands, tile: RegisterTile) -> Dim:
    return dims.ceildiv(x.product.m, tile.mr)


def _evened(depth: Dim, kc: int) -> int:
    """The smallest aligned KC that needs no more blocks than `kc` does."""
    if not isinstance(depth, int) or kc < K_ALIGNMENT < depth:
        return kc
    blocks = -(-depth // kc)
    return depth if blocks == 1 else -(-depth // (blocks * K_ALIGNMENT)) * K_ALIGNMENT


def _whole_tiles(size: int, side: int, total: Dim) -> int:
    """`size` rounded down to tiles of `side`: at least one, and no more than `total` needs."""
    tiles, needed = size // side, dims.ceildiv(total, side)
    return max(min(tiles, needed) if isinstance(needed, int) else tiles, 1) * side
