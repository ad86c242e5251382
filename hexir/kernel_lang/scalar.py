"""Arithmetic on one element, written with Python's operators and built as `arith` ops.

The same code serves a vector of elements: a scalar that meets a vector is broadcast.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TypeAlias

from mlir import ir
from mlir.dialects import arith, vector

from hexir.dialect import mlir_types
from hexir.dialect.types import BOOL, F32, FLOATS, HALVES, SIGNED, DType

Operand: TypeAlias = "Scalar | float"


class Scalar:
    """An SSA value and its element type, which knows the sign that MLIR's integers lack."""

    __slots__ = ("dtype", "value")

    def __init__(self, value: ir.Value, dtype: DType) -> None:
        self.value = value
        self.dtype = dtype

    def __add__(self, other: Operand) -> Scalar:
        return _binary(self, other, "addf", "addi")

    def __sub__(self, other: Operand) -> Scalar:
        return _binary(self, other, "subf", "subi")

    def __rsub__(self, other: float) -> Scalar:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Scalar:
        return _binary(self, other, "mulf", "muli")

    def __truediv__(self, other: Operand) -> Scalar:
        """Integers truncate, and the divisor must not be one that traps."""
        return _binary(self, other, "divf", "divsi", "divui")

    def __rtruediv__(self, other: float) -> Scalar:
        return self.like(other) / self

    def __neg__(self) -> Scalar:
        return self.apply("arith.negf") if self.is_float else 0 - self

    def __abs__(self) -> Scalar:
        return self.apply("math.absf") if self.is_float else (self < 0).select(-self, self)

    def __and__(self, other: Operand) -> Scalar:
        return self.apply("arith.andi", other)

    def __or__(self, other: Operand) -> Scalar:
        return self.apply("arith.ori", other)

    def __xor__(self, other: Operand) -> Scalar:
        return self.apply("arith.xori", other)

    def __invert__(self) -> Scalar:
        return self ^ -1

    def __lshift__(self, other: Operand) -> Scalar:
        return self.apply("arith.shli", other)

    def __rshift__(self, other: Operand) -> Scalar:
        return self.apply("arith.shrsi" if self.dtype in SIGNED else "arith.shrui", other)

    def __lt__(self, other: Operand) -> Scalar:
        return _compare(self, other, "OLT", "slt", "ult")

    def __le__(self, other: Operand) -> Scalar:
        return _compare(self, other, "OLE", "sle", "ule")

    def __gt__(self, other: Operand) -> Scalar:
        return _compare(self, other, "OGT", "sgt", "ugt")

    def __ge__(self, other: Operand) -> Scalar:
        return _compare(self, other, "OGE", "sge", "uge")

    __radd__ = __add__
    __rmul__ = __mul__

    def __bool__(self) -> bool:
        raise TypeError("a Scalar has no value until the kernel runs; use select")

    def equals(self, other: Operand) -> Scalar:
        return _compare(self, other, "OEQ", "eq", "eq")

    def differs(self, other: Operand) -> Scalar:
        return _compare(self, other, "UNE", "ne", "ne")

    def apply(self, name: str, *others: Operand) -> Scalar:
        """The MLIR op `name`, whose operands and result have one type. This is the first."""
        values = [operand.value for operand in _aligned((self, *others))]
        return Scalar(ir.Operation.create(name, [values[0].type], values).result, self.dtype)

    def select(self, if_true: Operand, if_false: Operand) -> Scalar:
        """Chooses by this condition."""
        a, b = _aligned((if_true, if_false), self.lanes)
        return Scalar(arith.select(self.value, a.value, b.value), a.dtype)

    def maximum(self, other: Operand) -> Scalar:
        """NaN if either is."""
        return _binary(self, other, "maximumf", "maxsi", "maxui")

    def minimum(self, other: Operand) -> Scalar:
        return _binary(self, other, "minimumf", "minsi", "minui")

    def is_nan(self) -> Scalar:
        return self.differs(self)

    @property
    def is_float(self) -> bool:
        return self.dtype in FLOATS

    @property
    def lanes(self) -> int | None:
        """The vector's length, or None for a single element."""
        kind = self.value.type
        return kind.shape[0] if isinstance(kind, ir.VectorType) else None

    def like(self, number: Operand) -> Scalar:
        return number if isinstance(number, Scalar) else constant(number, self.dtype)

    def broadcast(self, lanes: int | None) -> Scalar:
        if lanes is None or self.lanes is not None:
            return self
        return Scalar(vector.broadcast(register_type(self.dtype, lanes), self.value), self.dtype)

    def bitcast(self, dtype: DType) -> Scalar:
        return self._change("arith.bitcast", dtype)

    def convert(self, dtype: DType) -> Scalar:
        """C's conversion. A float must fit the integer that it becomes."""
        source = self.dtype
        if source == dtype:
            return self
        if F32 not in (source, dtype) and (source in HALVES or dtype in HALVES):
            return self.convert(F32).convert(dtype)
        if dtype == BOOL:
            return self.differs(0)
        widens = source == BOOL or dtype.itemsize > source.itemsize
        if self.is_float and dtype in FLOATS:
            name = "extf" if widens else "truncf"
        elif self.is_float:
            name = "fptosi" if dtype in SIGNED else "fptoui"
        elif dtype in FLOATS:
            name = "sitofp" if source in SIGNED else "uitofp"
        elif widens:
            name = "extsi" if source in SIGNED else "extui"
        else:
            name = "trunci"
        return self._change(f"arith.{name}", dtype)

    def _change(self, name: str, dtype: DType) -> Scalar:
        result = register_type(dtype, self.lanes)
        if result == self.value.type:
            return Scalar(self.value, dtype)
        return Scalar(ir.Operation.create(name, [result], [self.value]).result, dtype)


@cache
def register_type(dtype: DType, lanes: int | None = None) -> ir.Type:
    """The type that `arith` computes `dtype` in."""
    if lanes is not None:
        return ir.VectorType.get([lanes], register_type(dtype))
    if dtype.kind == "u":
        return ir.IntegerType.get_signless(dtype.itemsize * 8)
    return mlir_types.dtype_to_mlir(dtype)


def constant(number: float, dtype: DType) -> Scalar:
    kind = register_type(dtype)
    if dtype in FLOATS:
        attribute = ir.FloatAttr.get(kind, float(number))
    else:
        half = 1 << (kind.width - 1)
        attribute = ir.IntegerAttr.get(kind, (int(number) + half) % (2 * half) - half)
    return Scalar(
        ir.Operation.create("arith.constant", [kind], [], {"value": attribute}).result, dtype
    )


def fma(a: Scalar, b: Operand, c: Operand) -> Scalar:
    """a * b + c, rounded once on machines that can, and twice on the rest."""
    return a.apply("llvm.intr.fmuladd", b, c) if a.is_float else a * b + c


def _aligned(operands: Sequence[Operand], lanes: int | None = None) -> list[Scalar]:
    model = next(operand for operand in operands if isinstance(operand, Scalar))
    scalars = [model.like(operand) for operand in operands]
    lanes = next(filter(None, (scalar.lanes for scalar in scalars)), lanes)
    return [scalar.broadcast(lanes) for scalar in scalars]


def _binary(a: Scalar, b: Operand, floats: str, signed: str, unsigned: str = "") -> Scalar:
    name = floats if a.is_float else signed if a.dtype in SIGNED else unsigned or signed
    return a.apply(f"arith.{name}", b)


def _compare(a: Scalar, b: Operand, floats: str, signed: str, unsigned: str) -> Scalar:
    left, right = (operand.value for operand in _aligned((a, b)))
    if a.is_float:
        return Scalar(arith.cmpf(arith.CmpFPredicate[floats], left, right), BOOL)
    predicate = arith.CmpIPredicate[signed if a.dtype in SIGNED else unsigned]
    return Scalar(arith.cmpi(predicate, left, right), BOOL)
