"""Attention in one pass over blocks of keys, so that the scores never leave the cache.

A prompt is bound by arithmetic, and packs its keys for the microkernel. A few queries are bound by
memory, and stream the keys from where they lie.
"""

from __future__ import annotations

from dataclasses import dataclass

from hexir.targets.cpu.attention.heads import Heads
from hexir.targets.cpu.attention.packed import PackedConfig
from hexir.targets.cpu.attention.streamed import StreamedConfig, streamed_config
from hexir.targets.cpu.frame import Frame
from hexir.targets.cpu.microkernel import register_tiles


@dataclass(frozen=True)
class AttentionConfig:
    packed: PackedConfig
    streamed: StreamedConfig
    few: int = 4
    """Up to this many queries are streamed."""

    def emit(self, frame: Frame) -> None:
        frame.either(frame.loops.less(self.few, Heads(frame).queries), self.packed, self.streamed)


def candidates(frame: Frame) -> list[AttentionConfig]:
    heads = Heads(frame)
    group = heads.largest_group()
    return [
        AttentionConfig(PackedConfig(group, tile, keys), streamed_config(heads, group, keys // 2))
        for tile in register_tiles(frame.cpu, heads.dtype, 2, heads.features)
        for keys in (256, 64)
    ]
