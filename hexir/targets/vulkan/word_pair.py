"""Arithmetic on a 64-bit integer that is held as two 32-bit words."""

from __future__ import annotations

from dataclasses import dataclass

from mlir.dialects import arith

from hexir.dialect.types import BOOL, F32, I32, U32
from hexir.kernel_lang import scalar
from hexir.kernel_lang.scalar import Scalar

_WORD = 2.0**32


@dataclass(frozen=True)
class WordPair:
    """Both words are u32, or vectors of them. Nothing here has a sign unless it says so."""

    low: Scalar
    high: Scalar

    @staticmethod
    def extending(word: Scalar) -> WordPair:
        """By the sign, if the word is an i32."""
        high = word >> 31 if word.dtype == I32 else word.like(0).broadcast(word.lanes)
        return WordPair(word.bitcast(U32), high.bitcast(U32))

    def __add__(self, other: WordPair) -> WordPair:
        low = self.low + other.low
        return WordPair(low, self.high + other.high + (low < self.low).convert(U32))

    def __sub__(self, other: WordPair) -> WordPair:
        borrow = (self.low < other.low).convert(U32)
        return WordPair(self.low - other.low, self.high - other.high - borrow)

    def __mul__(self, other: WordPair) -> WordPair:
        product = arith.MulUIExtendedOp(self.low.value, other.low.value)
        high = Scalar(product.high, U32) + self.low * other.high + self.high * other.low
        return WordPair(Scalar(product.low, U32), high)

    def __divmod__(self, divisor: WordPair) -> tuple[WordPair, WordPair]:
        """Each estimate in f32 is a little low, and finds at least 18 more bits of the quotient."""
        quotient, rest, rough = self._zero(), self, divisor._roughly()
        for _ in range(4):
            estimate = WordPair.truncating(rest._roughly() / rough * (1 - 2.0**-19))
            quotient, rest = quotient + estimate, rest - estimate * divisor
        is_short = rest.compare("uge", divisor)
        quotient += WordPair.extending(is_short.convert(U32))
        return quotient, (rest - divisor).if_else(is_short, rest)

    def shifted_left(self, distance: Scalar) -> WordPair:
        bits = distance & 31
        low, high = self.low << bits, (self.high << bits) | (self.low >> 1 >> (31 - bits))
        return WordPair(low, high).if_else(distance < 32, WordPair(self._zero().low, low))

    def shifted_right(self, distance: Scalar, *, signed: bool = False) -> WordPair:
        bits = distance & 31
        low = (self.low >> bits) | (self.high << 1 << (31 - bits))
        top = WordPair.extending(self.high.bitcast(I32 if signed else U32) >> bits)
        return WordPair(low, top.low).if_else(distance < 32, top)

    def compare(self, predicate: str, other: WordPair) -> Scalar:
        """`predicate` is one of `arith.cmpi`."""
        low, high = (
            Scalar(arith.cmpi(arith.CmpIPredicate[name], a.value, b.value), BOOL)
            for name, a, b in (
                (predicate.replace("s", "u"), self.low, other.low),
                (predicate, self.high, other.high),
            )
        )
        return self.high.equals(other.high).select(low, high)

    def if_else(self, condition: Scalar, other: WordPair) -> WordPair:
        return WordPair(
            condition.select(self.low, other.low), condition.select(self.high, other.high)
        )

    def is_negative(self) -> Scalar:
        return self.high.bitcast(I32) < 0

    def negated_if(self, condition: Scalar) -> WordPair:
        return (self._zero() - self).if_else(condition, self)

    def __abs__(self) -> WordPair:
        return self.negated_if(self.is_negative())

    def to_float(self) -> Scalar:
        """Rounds once, in adding two exact parts of 24 bits.

        Bits below those 48 could only break a tie, which the lowest of the 48 does in their place.
        """
        is_long = self.high >= 1 << 16
        top = self.shifted_right(scalar.constant(16, U32))
        top = WordPair(top.low | (self.low & 0xFFFF).differs(0).convert(U32), top.high)
        kept = top.if_else(is_long, self)
        upper = kept.shifted_right(scalar.constant(24, U32)).low.convert(F32)
        total = upper * 2.0**24 + (kept.low & 0xFFFFFF).convert(F32)
        return is_long.select(total * 2.0**16, total)

    @staticmethod
    def truncating(number: Scalar) -> WordPair:
        """Of an f32 that is not negative."""
        high = (number * (1 / _WORD)).convert(U32)
        return WordPair((number - high.convert(F32) * _WORD).convert(U32), high)

    def _roughly(self) -> Scalar:
        return self.high.convert(F32) * _WORD + self.low.convert(F32)

    def _zero(self) -> WordPair:
        return WordPair.extending(self.low.like(0).broadcast(self.low.lanes))
