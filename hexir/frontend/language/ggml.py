"""GGUF's quantised types, rearranged without loss into `hexir.dequantize`'s one layout."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hexir.dialect import ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import Value
from hexir.dialect.op import require
from hexir.dialect.packing import Packer
from hexir.dialect.types import F16, I8, U8, Array, DType
from hexir.dialect.weights import Loader
from hexir.frontend.tensorlib.tensor import Tensor

# From an array of a type's records, their numbers in the order of the elements.
Reader = Callable[[Array], Array]


def _fields(packed: Array, bits: int, run: int) -> Array:
    """Each `run` bytes hold `run` elements in their lowest bits, the next `run` above, and so on."""
    # A run moves as one item: NumPy is slow along short axes.
    runs = packed.view(f"V{run}").copy().view(U8)
    fields = [(runs >> shift & (1 << bits) - 1).view(f"V{run}") for shift in range(0, 8, bits)]
    return np.stack(fields, -1).view(U8).reshape(*packed.shape[:-1], -1)


def _five_bits(block: Array) -> Array:
    low = _fields(block["qs"], 4, 16)
    fifth = np.unpackbits(block["qh"].view("V4").copy().view(U8), bitorder="little")
    return np.asarray(low | fifth.reshape(low.shape) * 16)


def _six_bit_scales(block: Array, first: int) -> Array:
    """Of twelve bytes, four hold four of these and the top bits of four more, which end the twelve."""
    own, shared = block["scales"][..., first : first + 4], block["scales"][..., 8:]
    return np.concatenate([own & 63, shared >> first & 15 | own >> 6 << 4], -1)


@dataclass(frozen=True)
class _Type:
    """An element is (code - zero) * scale + offset, where a record's `d` is the scale and its `m`
    the offset. A K type multiplies each by a small integer for each group."""

    fields: dict[str, str]
    bits: int
    codes: Reader
    zero: int = 0
    elements: int = 32
    group: int = 32
    scales: Reader | None = None
    offsets: Reader | None = None


def _k_type(bits: int, codes: Reader, **high: str) -> _Type:
    return _Type(
        {"d": "<f2", "m": "<f2", "scales": "12u1", **high, "qs": "128u1"},
        bits,
        codes,
        elements=256,
        scales=lambda x: _six_bit_scales(x, 0),
        offsets=lambda x: -_six_bit_scales(x, 4),
    )


_TYPES = {
    "Q4_0": _Type({"d": "<f2", "qs": "16u1"}, 4, lambda x: _fields(x["qs"], 4, 16), zero=8),
    "Q4_1": _Type({"d": "<f2", "m": "<f2", "qs": "16u1"}, 4, lambda x: _fields(x["qs"], 4, 16)),
    "Q5_0": _Type({"d": "<f2", "qh": "4u1", "qs": "16u1"}, 5, _five_bits, zero=16),
    "Q5_1": _Type({"d": "<f2", "m": "<f2", "qh": "4u1", "qs": "16u1"}, 5, _five_bits),
    "Q8_0": _Type({"d": "<f2", "qs": "32u1"}, 8, lambda x: x["qs"] ^ 128, zero=128),
    "Q4_K": _k_type(4, lambda x: _fields(x["qs"], 4, 32)),
    "Q5_K": _k_type(5, lambda x: _fields(x["qs"], 4, 32) | _fields(x["qh"], 1, 32) << 4, qh="32u1"),
    "Q6_K": _Type(
        {"ql": "128u1", "qh": "64u1", "scales": "16u1", "d": "<f2"},
        6,
        lambda x: _fields(x["ql"], 4, 64) | _fields(x["qh"], 2, 32) << 4,
        zero=32,
        elements=256,
        group=16,
        scales=lambda x: x["scales"],
    ),
}
KINDS = tuple(_TYPES)


def ggml_matrix(g: Builder, name: str, kind: str, n: int, k: int, load: Loader) -> Tensor:
    """The f32 matrix [k, n], of which `load()` has the bytes of a column in each row."""
    form = _TYPES[kind]
    require(k % form.elements == 0, f"'{name}' has rows of {k}, which are not whole {kind} blocks")
    packer = Packer(g, k, n, form.elements)

    def records() -> Array:
        return np.ascontiguousarray(load()).view(list(form.fields.items()))

    def part(read: Reader, dtype: DType, group: int) -> Value:
        return packer.factors(dtype, lambda: read(records()).reshape(n, -1).view(dtype), group)

    def factors(field: str, small: Reader | None) -> Value:
        whole = part(lambda x: x[field], F16, form.elements)
        return g(ops.Rescale(), part(small, I8, form.group), whole) if small else whole

    codes = packer.codes(form.bits, records, lambda x, _: form.codes(x).reshape(-1, k))
    scales = factors("d", form.scales)
    offsets = factors("m", form.offsets) if "m" in form.fields else None
    return Tensor(g, packer.matrix(codes, form.zero, scales, offsets, int8_products=True))
