"""Turns 3x3 convolutions on the CPU into matrix products with a half or a quarter of the work."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from hexir.dialect import dims, ops
from hexir.dialect.builder import Builder
from hexir.dialect.dims import Dim, Shape
from hexir.dialect.graph import Node, Program, Value
from hexir.dialect.ops.winograd import POINTS, transforms
from hexir.dialect.types import F32, Array
from hexir.dialect.weights import derived
from hexir.hardware import PANEL, kind_of
from hexir.passes.rewriting import device_of, loader_of, rewrite

# In multiply-adds: fetching a weight from memory, and transforming one element of a tile.
_WEIGHT_COST = 10
_TRANSFORM_COST = 16
# What an image of unknown size is taken to measure.
_UNKNOWN_SIDE = 14


def winograd(program: Program) -> None:
    if any(isinstance(node.op, ops.Conv) for node in program.main.walk()):
        rewrite(program, _convert)


def winograd_flops(node: Node, measure: Callable[[Dim], int]) -> int | None:
    """For placement, which comes first: what the op will cost on the CPU, if it is to be converted."""
    if (channels := _channels(node)) is None or not isinstance(node.operands[1].op, ops.Weight):
        return None
    assert isinstance(node.op, ops.Conv)
    batch, _, space = node.op.split(node.result.shape)
    sizes = measure(batch), tuple(map(measure, space)), *channels
    return (tile := _best_tile(*sizes)) and 2 * _cost(tile, *sizes)


def _channels(node: Node) -> tuple[int, int] | None:
    """The inputs and outputs of a convolution whose form suits the algorithm."""
    if not isinstance(op := node.op, ops.Conv) or op.strides + op.dilations != (1,) * 4:
        return None
    filter = node.operands[1]
    if op.groups != 1 or op.half or filter.dtype != F32 or not filter.type.is_static:
        return None
    outputs, inputs, window = op.split_filter(filter.shape)
    assert isinstance(inputs, int) and isinstance(outputs, int)
    return (
        (inputs, outputs) if window == (3, 3) and inputs % PANEL == outputs % PANEL == 0 else None
    )


def _convert(g: Builder, node: Node) -> Value | None:
    op = node.op
    if (
        not isinstance(op, ops.Conv)
        or not op.channels_last
        or not kind_of(device_of(node)).gains_by_winograd
    ):
        return None
    image, filter = node.operands
    if (channels := _channels(node)) is None or (load := loader_of(g.program, filter)) is None:
        return None
    batch, outputs, space = op.split(node.result.shape)
    tile = _best_tile(batch if isinstance(batch, int) else 1, space, *channels)
    if tile is None:
        return None

    kind = filter.type.with_shape(((tile + 2) ** 2, *channels))
    matrices = g.deferred(kind, derived(partial(_transformed, tile), load))
    tiles = tuple(dims.ceildiv(size, tile) for size in space)
    patches = g(ops.WinogradInput(tile, op.low, tiles), image)
    rows = g.reshape(patches, (batch * dims.product(tiles), *patches.shape[3:]))
    products = g.transpose(g(ops.Linear(), g.transpose(rows, (1, 0, 2)), matrices), (1, 0, 2))
    return g(ops.WinogradOutput(tile, space), g.reshape(products, (*patches.shape[:4], outputs)))


def _transformed(tile: int, weights: Array) -> Array:
    matrix = transforms(tile).filter
    mixed: Array = np.kron(matrix, matrix) @ weights.reshape(9, -1)
    return mixed.astype(F32).reshape(-1, *weights.shape[2:])


def _best_tile(batch: int, space: Shape, inputs: int, outputs: int) -> int | None:
    """A larger tile does less arithmetic, but has more weights and more overhang at the edges."""
    return min((None, *POINTS), key=lambda tile: _cost(tile, batch, space, inputs, outputs))


def _cost(tile: int | None, batch: int, space: Shape, inputs: int, outputs: int) -> int:
    height, width = (size if isinstance(size, int) else _UNKNOWN_SIDE for size in space)
    if tile is None:
        return 9 * inputs * outputs * (batch * height * width + _WEIGHT_COST)
    tiles = batch * -(-height // tile) * -(-width // tile)
    transforming = tiles * (inputs + outputs) * _TRANSFORM_COST
    return (tile + 2) ** 2 * (inputs * outputs * (tiles + _WEIGHT_COST) + transforming)
