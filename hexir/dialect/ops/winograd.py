"""The two transforms of Winograd's 3x3 convolution, on images with their channels last.

A `tile` x `tile` patch of outputs is A' (G f G' * B' d B) A for a filter f and the inputs d under
it. The middle product takes (tile + 2) ** 2 multiplications, where a convolution takes 9 * tile ** 2.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from hexir.dialect import dims
from hexir.dialect.dims import Shape
from hexir.dialect.op import Op, op, require, require_dtype
from hexir.dialect.ops.movement import concrete
from hexir.dialect.types import F32, F64, Array, TensorType

# Where the polynomials are evaluated. Points near 1 that are exact in binary round least.
POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}


class Transforms(NamedTuple):
    input: Array
    filter: Array
    output: Array


@cache
def transforms(tile: int) -> Transforms:
    """B', G and A', by Toom and Cook's interpolation; the last row is the point at infinity."""
    points = np.array(POINTS[tile], float)

    def evaluation(terms: int) -> Array:
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    from_roots = np.polynomial.polynomial.polyfromroots
    others = [np.delete(points, n) for n in range(len(points))]
    bases = [np.append(from_roots(roots), 0) for roots in others] + [from_roots(points)]
    scales = [np.prod(point - roots) for point, roots in zip(points, others, strict=True)] + [1]
    return Transforms(
        np.array(bases), evaluation(3) / np.array(scales)[:, None], evaluation(tile).T
    )


def _check(tile: int, x: TensorType, rank: int) -> None:
    require_dtype(frozenset({F32, F64}), x)
    require(tile in POINTS and x.rank == rank, f"needs a tile of 2 or 4, and {rank} axes in {x}")


@op("hexir.winograd_input")
class WinogradInput(Op):
    """[n, h, w, c] -> [n, *tiles, (tile + 2) ** 2, c]. The first tile starts `low` before the image."""

    tile: int
    low: Shape
    tiles: Shape

    def infer(self, x: TensorType) -> TensorType:
        _check(self.tile, x, 4)
        require(len(self.low) == len(self.tiles) == 2, "needs two pads and two counts of tiles")
        return x.with_shape((x.shape[0], *self.tiles, (self.tile + 2) ** 2, x.shape[3]))

    def reference(self, x: Array) -> Array:
        (top, left), (rows, columns) = concrete(self.low), concrete(self.tiles)
        tile, span, matrix = self.tile, self.tile + 2, transforms(self.tile).input
        padded = np.pad(
            x, ((0, 0), (top, rows * tile + span), (left, columns * tile + span), (0, 0))
        )
        windows = np.lib.stride_tricks.sliding_window_view(padded, (span, span), (1, 2))
        patches = windows[:, : rows * tile : tile, : columns * tile : tile]
        result = np.einsum("ip,nabcpq,jq->nabijc", matrix, patches, matrix)
        return np.asarray(result.reshape(len(x), rows, columns, span * span, x.shape[3]), x.dtype)


@op("hexir.winograd_output")
class WinogradOutput(Op):
    """[n, *tiles, (tile + 2) ** 2, c] -> [n, *space, c]"""

    tile: int
    space: Shape

    def infer(self, x: TensorType) -> TensorType:
        _check(self.tile, x, 5)
        tiles = tuple(dims.ceildiv(size, self.tile) for size in self.space)
        require(
            x.shape[1:4] == (*tiles, (self.tile + 2) ** 2), f"{x} does not tile {list(self.space)}"
        )
        return x.with_shape((x.shape[0], *self.space, x.shape[4]))

    def reference(self, x: Array) -> Array:
        (batch, rows, columns, _, channels), (height, width) = x.shape, concrete(self.space)
        tile, matrix = self.tile, transforms(self.tile).output
        patches = x.reshape(batch, rows, columns, tile + 2, tile + 2, channels)
        result = np.einsum("ip,nabpqc,jq->naibjc", matrix, patches, matrix)
        image = result.reshape(batch, rows * tile, columns * tile, channels)
        return np.asarray(image[:, :height, :width], x.dtype)
