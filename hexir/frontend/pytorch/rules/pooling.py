"""Pooling, and resizing with antialiasing. PyTorch decomposes its other ways to resize."""

from __future__ import annotations

from collections.abc import Sequence

from hexir.dialect import dims, ops
from hexir.dialect.dims import Dim
from hexir.dialect.op import require
from hexir.frontend.pytorch.registry import Lazy, aten, ranked, rule
from hexir.frontend.pytorch.rules.layers import Ints, window_of
from hexir.frontend.tensorlib.indexing import arg_extreme, take_along_axis
from hexir.frontend.tensorlib.interpolation import neighbour_weights
from hexir.frontend.tensorlib.tensor import Tensor, iota, maximum, minimum, where
from hexir.frontend.tensorlib.windows import peak_places, rounded_up, window_mean

POOL = ops.Pool.name


def _register_pools(rank: int) -> None:
    """A single image may come with no batch."""

    @rule(getattr(aten, f"max_pool{rank}d_with_indices"), part_of=POOL)
    def max_pool(
        x: Tensor,
        taps: Ints,
        strides: Ints = (),
        pads: Ints = (0,),
        gaps: Ints = (1,),
        ceil_mode: bool = False,
    ) -> tuple[Tensor, Lazy]:
        x, window = ranked(x, rank + 2), window_of(rank, taps, strides, pads, gaps)
        window = rounded_up(window, x.shape[2:]) if ceil_mode else window
        peaks = window.pool(x, "max")
        return peaks, lambda: peak_places(x, window, peaks, x.shape[2:])

    @rule(getattr(aten, f"avg_pool{rank}d"), part_of=POOL)
    def average_pool(
        x: Tensor,
        taps: Ints,
        strides: Ints = (),
        pads: Ints = (0,),
        ceil_mode: bool = False,
        counts_padding: bool = True,
        divisor: int | None = None,
    ) -> Tensor:
        require(x.is_float, "it averages only floats")
        x, asked = ranked(x.widen(), rank + 2), window_of(rank, taps, strides, pads, [1])
        window = rounded_up(asked, x.shape[2:]) if ceil_mode else asked
        if divisor is not None:
            return window.pool(x, "sum") / divisor
        return window_mean(x, window, asked, counts_padding)


_register_pools(2)
_register_pools(3)


def _adaptive_windows(x: Tensor, axis: int, count: Dim) -> tuple[Tensor, Tensor]:
    """Each window's places, [count, longest], and which are its own; a short one repeats its last."""
    size, index = x.shape[axis], iota(x.g, count).unsqueeze(1)
    first, end = index * size / count, ((index + 1) * size + (count - 1)) / count
    places = first + iota(x.g, dims.ceildiv(size, count) + 1)
    return minimum(places, end - 1), places < end


@rule(aten._adaptive_avg_pool2d, aten._adaptive_avg_pool3d, part_of=POOL)
def adaptive_average_pool(x: Tensor, counts: Sequence[Dim]) -> Tensor:
    x, first = x.widen(), x.rank - len(counts)
    if set(counts) == {1}:
        return x.mean(*range(first, x.rank))
    for axis, count in enumerate(counts, first):
        places, is_own = _adaptive_windows(x, axis, count)
        is_own = is_own.reshape((*is_own.shape, *[1] * (x.rank - 1 - axis)))
        x = where(is_own, x.take(places, axis), 0).sum(axis + 1) / is_own.cast(x.dtype).sum(1)
    return x


@rule(aten.adaptive_max_pool2d, aten.adaptive_max_pool3d, part_of=POOL)
def adaptive_max_pool(x: Tensor, counts: Sequence[Dim]) -> tuple[Tensor, Tensor]:
    """The last axis first, so that of equal peaks the earliest wins."""
    space = x.shape[-len(counts) :]
    sources = iota(x.g, dims.product(space)).reshape(space).broadcast(x.shape)
    for axis, count in reversed(list(enumerate(counts, x.rank - len(counts)))):
        places, _ = _adaptive_windows(x, axis, count)
        seen = x.take(places, axis)
        best = arg_extreme(seen, "max", axis + 1).unsqueeze(axis + 1)
        sources = take_along_axis(sources.take(places, axis), best, axis + 1).squeeze(axis + 1)
        x = seen.max(axis + 1)
    return x, sources


def _register_antialiased(target: object, cubic: float | None) -> None:
    @rule(target)
    def resize(
        x: Tensor, sizes: Sequence[Dim], aligns_corners: bool, *scales: float | None
    ) -> Tensor:
        """Each axis is a product with a matrix. The filter is widened if the axis shrinks."""
        require(x.is_float, "it resizes only floats")
        x = x.widen()
        for axis, (after, given) in enumerate(zip(sizes, (*scales, None, None), strict=False), 2):
            before = x.like(x.shape[axis])
            if aligns_corners:
                step = where(x.like(after) > 1, (before - 1) / (after - 1), 0)
            else:
                step = x.like(1 / given) if given else before / after
            sources, results = (iota(x.g, n).cast(x.dtype) + 0.5 for n in (x.shape[axis], after))
            distances = (sources.unsqueeze(1) - results * step) / maximum(step, 1)
            weights = neighbour_weights(distances, cubic)
            x = (x.moveaxis(axis, -1) @ (weights / weights.sum(0))).moveaxis(-1, axis)
        return x


_register_antialiased(aten._upsample_bilinear2d_aa.default, None)
_register_antialiased(aten._upsample_bicubic2d_aa.default, -0.5)
