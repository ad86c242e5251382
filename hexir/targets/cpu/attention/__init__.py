"""Attention in one pass over blocks of keys, so that the scores never leave the cache.

A prompt is bound by arithmetic, and packs its keys for the microkernel. A few queries are bound by
memory, and stream the keys from where they lie.
"""

from __future__ import annotations

from hexir.targets.cpu.attention.heads import Heads
from hexir.targets.cpu.attention.packed import PackedConfig
from hexir.targets.cpu.attention.streamed import streamed_config
from hexir.targets.cpu.frame import Frame, Variants
from hexir.targets.cpu.microkernel import register_tiles

_STREAMED_QUERIES = 4


def candidates(frame: Frame) -> list[Variants]:
    heads = Heads(frame)
    group = heads.largest_group()
    return [
        Variants(
            heads.queries,
            _STREAMED_QUERIES,
            streamed_config(heads, group, keys // 2),
            PackedConfig(group, tile, keys),
        )
        for tile in register_tiles(frame.cpu, heads.dtype, 2, heads.features)
        for keys in (256, 64)
    ]
