"""f16 and bf16 to and from f32, for machines that have no instruction for it."""

from hexir.dialect.types import BF16, F32, U16, U32, DType
from hexir.kernel_lang.scalar import Scalar

_EXTRA_BITS = 23 - 10
_EXTRA_BIAS = (127 - 15) << 23
_SMALLEST_NORMAL = 2.0**-14
_INFINITY, _NAN, _SIGN = 0x7C00, 0x7E00, 0x8000
_BF16_NAN = 0x7FC0


def widen_half(bits: Scalar, dtype: DType) -> Scalar:
    """The f32 whose value the u16 `bits` have as `dtype`."""
    bits = bits.convert(U32)
    if dtype == BF16:
        return (bits << 16).bitcast(F32)
    magnitude = bits & (_SIGN - 1)
    normal = (magnitude << _EXTRA_BITS) + _EXTRA_BIAS
    subnormal = ((normal + (1 << 23)).bitcast(F32) - _SMALLEST_NORMAL).bitcast(U32)
    result = (magnitude < 0x0400).select(subnormal, normal)
    result = (magnitude >= _INFINITY).select(normal + _EXTRA_BIAS, result)
    return (result | ((bits & _SIGN) << 16)).bitcast(F32)


def narrow_to_half(x: Scalar, dtype: DType) -> Scalar:
    """The bits, as u16, of the `dtype` nearest to the f32 x. Ties go to even."""
    bits = x.bitcast(U32)
    if dtype == BF16:
        return x.is_nan().select(_BF16_NAN, _shift_and_round(bits, 16)).convert(U16)
    magnitude = abs(x)
    normal = _shift_and_round(magnitude.bitcast(U32) - _EXTRA_BIAS, _EXTRA_BITS)
    # The last digit of 0.5 is worth the smallest f16, so the addition does the rounding.
    subnormal = (magnitude + 0.5).bitcast(U32) & 0xFFFF
    result = (magnitude < _SMALLEST_NORMAL).select(subnormal, normal)
    result = x.is_nan().select(_NAN, (magnitude < 2.0**16).select(result, _INFINITY))
    return (result | ((bits >> 16) & _SIGN)).convert(U16)


def _shift_and_round(bits: Scalar, count: int) -> Scalar:
    return (bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)) >> count
