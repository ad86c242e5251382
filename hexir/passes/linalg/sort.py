"""A bottom-up merge sort, whose merges are cut into chunks that a GPU's threads can share.

A row of the result is four planes: an order and its keys, and a second such pair. Each pass merges
from one pair into the other.
"""

from __future__ import annotations

from dataclasses import dataclass

from hexir.dialect import dims, ops
from hexir.dialect.dims import Dim
from hexir.dialect.graph import Value
from hexir.dialect.types import F32, I32, I64, U64, TensorType, highest, lowest, working_dtype
from hexir.hardware import kind_of
from hexir.kernel_lang import scalar
from hexir.kernel_lang.contract import Role
from hexir.kernel_lang.loops import Index
from hexir.kernel_lang.scalar import Scalar
from hexir.passes.linalg.emitter import Emitter
from hexir.passes.linalg.in_place import InPlace, storing_loop
from hexir.passes.linalg.rules import lower

# A GPU's chunk has 2 to the power of this many elements. On the CPU it is a whole merge.
_GPU_CHUNK_BITS = 3


@lower.register
def _merge_sort(op: ops.MergeSort, e: Emitter, result: TensorType, x: Value) -> Value:
    out, length = InPlace(e, result), x.shape[-1]
    keep = length if dims.at_most(op.keep, -1) else dims.minimum(op.keep, length)

    def sort(index: Index) -> None:
        row, passes = _Row(out, index, length, keep), _bits(e, length)

        def pair(passes_left: Dim) -> Scalar:
            return e.number(passes_left % 2 * 2 * length, I64)

        with storing_loop(e, length, independent=True) as place:
            key, number = _key(e.extract(x, (*index, place))), e.number(place, I64)
            row.put(pair(passes) + number, number, ~key if op.descending else key)
        with e.loop(passes) as done:
            row.merge(pair(passes + done), pair(passes + done + 1), e.number(done, I64))
        with storing_loop(e, 4 * length - keep, independent=True) as place:
            out[(*index, keep + place)] = scalar.constant(0, I64)

    return out.build(x.shape[:-1], Role.SEQUENTIAL, sort)


@dataclass(frozen=True)
class _Row:
    """A place is in the plane of an order, and its key one plane further on."""

    out: InPlace
    index: Index
    length: Dim
    keep: Dim
    """No merge gives more than this many."""

    def put(self, place: Scalar, number: Scalar, key: Scalar) -> None:
        at = self.out.e.index(place)
        self.out[(*self.index, at)], self.out[(*self.index, at + self.length)] = number, key

    def get(self, place: Scalar, plane: int) -> Scalar:
        return self.out[(*self.index, self.out.e.index(place) + plane * self.length)]

    def merge(self, source: Scalar, target: Scalar, bits: Scalar) -> None:
        """One pass, over sorted runs of 2**bits."""
        e, one = self.out.e, scalar.constant(1, I64)
        length, run = e.number(self.length, I64), one << bits
        is_cut = kind_of(e.device).product_tile is not None
        chunk_bits = (bits + 1).minimum(_GPU_CHUNK_BITS) if is_cut else bits + 1
        with storing_loop(e, e.index((length - 1 >> chunk_bits) + 1), independent=True) as chunk:
            start = e.number(chunk, I64) << chunk_bits
            first = start & 0 - 2 * run
            left = source + first
            middle, end = (source + (first + n * run).minimum(length) for n in (1, 2))
            done = start - first
            a = self._split(left, middle, end, done, bits + 1) if is_cut else left

            def step(number: Index, heads: list[Scalar]) -> list[Scalar]:
                a, b = heads
                # A run that is used up may end where the memory does.
                keys = self.get(a.minimum(end - 1), 1), self.get(b.minimum(end - 1), 1)
                takes_b = (b < end) & ((a >= middle) | (keys[1] < keys[0]))
                place = target + start + e.number(number[0], I64)
                self.put(place, self.get(takes_b.select(b, a), 0), takes_b.select(*keys[::-1]))
                return [a + (~takes_b).convert(I64), b + takes_b.convert(I64)]

            wanted = (e.number(self.keep, I64) - done).maximum(0)
            count = e.index((one << chunk_bits).minimum(length - start).minimum(wanted))
            e.fold((count,), [a, middle + done - (a - left)], step)

    def _split(
        self, left: Scalar, middle: Scalar, end: Scalar, done: Scalar, steps: Scalar
    ) -> Scalar:
        """The left run's head after `done` elements of a merge: a search along the merge path."""

        def halve(_: Index, bounds: list[Scalar]) -> list[Scalar]:
            low, high = bounds
            a = low + high >> 1
            b = middle + done - (a - left) - 1
            is_taken = self.get(a.minimum(end - 1), 1) <= self.get(b.maximum(left), 1)
            moves = (low < high) & is_taken
            return [moves.select(a + 1, low), moves.select(high, a)]

        bounds = [left + (done - (end - middle)).maximum(0), (left + done).minimum(middle)]
        return self.out.e.fold((self.out.e.index(steps),), bounds, halve)[0]


def _key(element: Scalar) -> Scalar:
    """An i64 that is in the same order. The two zeros are equal, and NaN is the largest."""
    if not element.is_float:
        return element.convert(I64) ^ (lowest(I64) if element.dtype == U64 else 0)
    number = element.convert(working_dtype(element.dtype))
    magnitude = abs(number).bitcast(I32 if number.dtype == F32 else I64).convert(I64)
    return number.is_nan().select(
        magnitude.like(highest(I64)), (number < 0).select(-magnitude, magnitude)
    )


def _bits(e: Emitter, length: Dim) -> Dim:
    """The least n with 2**n >= length."""
    if isinstance(length, int):
        return max(length - 1, 0).bit_length()

    def halve(_: Index, state: list[Scalar]) -> list[Scalar]:
        step, rest, bits = state
        shift = (rest >> step > 0).select(step, 0)
        return [step >> 1, rest >> shift, bits + shift]

    start = [
        scalar.constant(32, I64),
        e.number(dims.maximum(length - 1, 0), I64),
        scalar.constant(0, I64),
    ]
    _, rest, bits = e.fold((6,), start, halve)
    return e.index(bits + rest)
