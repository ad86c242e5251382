"""Prints a block of `arith` and `math` ops in C.

Integer variables are unsigned, where overflow is defined, and are cast for the ops that need a sign."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

import numpy as np
from mlir import ir
from mlir.dialects import arith

from hexir.dialect.types import DTYPE_NAMES, DType

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept
    const constexpr continue decltype default delete do double else enum explicit export extern
    false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr
    operator or or_eq private protected public register requires restrict return short signed sizeof
    static struct switch template this throw true try typedef typeid typename typeof union unsigned
    using virtual void volatile while xor xor_eq
"""
_PREDEFINED = """
    EOF INFINITY MAXFLOAT NAN NULL abs blockDim blockIdx clock div errno ffs fpclassify gridDim index
    isfinite isgreater isless isnormal isunordered linux main math_errhandling max memcpy memset min
    rand random select signbit signgam size_t std stderr stdin stdout threadIdx time unix warpSize
"""
# Each also has forms that end in f and in l.
_MATH = """
    acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh cospi erf erfc erfinv exp
    exp10 exp2 expm1 fabs fdim floor fma fmax fmin fmod frexp gamma hypot j0 j1 jn ldexp lerp lgamma
    log log10 log1p log2 logb modf nan norm normcdf pow remainder rint round rsqrt saturate scalb sin
    sincos sinh sinpi sqrt tan tanh tgamma trunc y0 y1 yn
    drem finite ilogb isinf isnan llrint llround lrint lround nearbyint nextafter nexttoward remquo
    scalbln scalbn significand
"""
_RESERVED = {
    *_KEYWORDS.split(),
    *_PREDEFINED.split(),
    *(name + suffix for name in _MATH.split() for suffix in ("", "f", "l")),
}
_MACRO = re.compile(r"(CUDA|FP|HEXIR|HUGE|M|MATH)_|SNAN")


class Identifiers:
    """Names that are valid in C, C++ and CUDA, and that clash with nothing there."""

    def __init__(self) -> None:
        self._taken = set(_RESERVED)
        self._temporaries = 0

    def new(self, wanted: str) -> str:
        name = "_".join(re.findall(r"[A-Za-z0-9]+", wanted))
        name = name if name[:1].isalpha() and not _MACRO.match(name) else f"v{name}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def temporary(self) -> str:
        self._temporaries += 1
        return self.new(f"t{self._temporaries}")


_SIGNED = {"i8": "signed char", "i16": "short", "i32": "int", "i64": "long long"}
_UNSIGNED = {name: f"unsigned {kind.removeprefix('signed ')}" for name, kind in _SIGNED.items()}
_VARIABLE_TYPES = {"i1": "bool", "f32": "float", "f64": "double", **_UNSIGNED}
_PARAMETER_TYPES = _VARIABLE_TYPES | _SIGNED | {f"u{n}": kind for n, kind in _UNSIGNED.items()}

# a, b and c are the operands, and A and B the same cast to signed. `1u *` keeps C from promoting an
# unsigned short to an int, whose overflow is undefined.
_EXPRESSIONS = {
    **dict.fromkeys(("addf", "addi"), "{a} + {b}"),
    **dict.fromkeys(("subf", "subi"), "{a} - {b}"),
    **dict.fromkeys(("divf", "divui"), "{a} / {b}"),
    **dict.fromkeys(("extf", "truncf", "extui", "trunci", "uitofp", "fptoui"), "{a}"),
    **dict.fromkeys(("extsi", "sitofp"), "{A}"),
    "andi": "{a} & {b}",
    "divsi": "{A} / {B}",
    "fptosi": "(long long){a}",
    "maximumf": "{a} > {b} || {a} != {a} ? {a} : {b}",
    "maxsi": "{A} > {B} ? {a} : {b}",
    "maxui": "{a} > {b} ? {a} : {b}",
    "minimumf": "{a} < {b} || {a} != {a} ? {a} : {b}",
    "minsi": "{A} < {B} ? {a} : {b}",
    "minui": "{a} < {b} ? {a} : {b}",
    "mulf": "{a} * {b}",
    "muli": "1u * {a} * {b}",
    "negf": "-{a}",
    "ori": "{a} | {b}",
    "remsi": "{A} % {B}",
    "remui": "{a} % {b}",
    "select": "{a} ? {b} : {c}",
    "shli": "1u * {a} << {b}",
    "shrsi": "{A} >> {b}",
    "shrui": "{a} >> {b}",
    "xori": "{a} ^ {b}",
}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_RENAMED_IN_LIBRARY = {"absf": "fabs", "powf": "pow", "remf": "fmod", "roundeven": "rint"}

_HEADER = """\
/* Written by Hexir. For C99, C++ and CUDA; in C, link with -lm. */
#ifndef HEXIR_{name}_H
#define HEXIR_{name}_H

#ifndef __CUDACC_RTC__
#include <math.h>
#include <stdbool.h>
#include <string.h>
#elif !defined(INFINITY)
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)
#endif

#ifdef __CUDACC__
__host__ __device__
#else
static
#endif
inline {result} {name}({parameters}) {{
  {body}
}}

#endif
"""


def header_text(
    name: str, inputs: Mapping[str, DType], outputs: Mapping[str, DType], block: ir.Block
) -> str:
    """One result is returned. Several are stored through pointers, which follow the inputs."""
    identifiers = Identifiers()
    name, body = identifiers.new(name), _Body(identifiers)
    parameters = []
    for (label, dtype), argument in zip(inputs.items(), block.arguments, strict=True):
        parameters.append(f"{_parameter_type(dtype)} {(parameter := identifiers.new(label))}")
        body.bind(argument, parameter, _parameter_type(dtype))
    *operations, terminator = block.operations
    for view in operations:
        body.compute(view.operation)
    kinds = list(map(_parameter_type, outputs.values()))
    results = [body.converted(x, kind) for x, kind in zip(terminator.operands, kinds, strict=True)]
    if len(results) == 1:
        body.lines.append(f"return {results[0]};")
    else:
        for label, kind, result in zip(outputs, kinds, results, strict=True):
            parameters.append(f"{kind} *{(pointer := identifiers.new(label))}")
            body.lines.append(f"*{pointer} = {result};")
    return _HEADER.format(
        name=name,
        result=kinds[0] if len(kinds) == 1 else "void",
        parameters=", ".join(parameters) or "void",
        body="\n  ".join(body.lines),
    )


class _Body:
    def __init__(self, identifiers: Identifiers) -> None:
        self.identifiers = identifiers
        self.lines: list[str] = []
        self.texts: dict[ir.Value, str] = {}

    def bind(self, argument: ir.Value, parameter: str, kind: str) -> None:
        if next(argument.uses, None) is None:
            self.lines.append(f"(void){parameter};")
        elif kind == _c_type(argument):
            self.texts[argument] = parameter
        else:
            self.assign(argument, parameter)

    def converted(self, value: ir.Value, kind: str) -> str:
        return self.texts[value] if kind == _c_type(value) else f"({kind}){self.texts[value]}"

    def compute(self, operation: ir.Operation) -> None:
        name, result = operation.name.partition(".")[2], operation.result
        operands = [self.texts[operand] for operand in operation.operands]
        if name == "constant":
            self.constant(result, operation.attributes["value"].value)
        elif name == "bitcast":
            source, target = (self.identifiers.temporary() for _ in range(2))
            self.lines.append(f"{_c_type(operation.operands[0])} {source} = {operands[0]};")
            self.lines.append(f"{_c_type(result)} {target};")
            self.lines.append(f"memcpy(&{target}, &{source}, sizeof {target});")
            self.texts[result] = target
        elif name in ("cmpf", "cmpi") or name in _EXPRESSIONS:
            signed = [
                self.converted(x, _SIGNED.get(str(x.type), _c_type(x))) for x in operation.operands
            ]
            fields = dict(zip("abc", operands, strict=False))
            fields.update(zip("AB", signed, strict=False))
            expression = (_EXPRESSIONS.get(name) or _comparison(operation)).format(**fields)
            has_type = name.startswith("cmp") or (
                _is_float(result) and not re.search("fp|trunc|ext", name)
            )
            self.assign(result, expression, has_type)
        else:
            function = _RENAMED_IN_LIBRARY.get(name, name) + "f" * (_c_type(result) == "float")
            self.assign(result, f"{function}({', '.join(operands)})", has_type=True)

    def constant(self, value: ir.Value, number: float) -> None:
        if not _is_float(value):
            # A variable, since compilers warn of comparisons that a literal decides.
            self.assign(value, f"{int(number) % (1 << value.type.width)}u")
        elif math.isfinite(number):
            digits = f"{np.float32(number)!s}f" if _c_type(value) == "float" else repr(number)
            self.texts[value] = f"({digits})" if digits.startswith("-") else digits
        else:
            self.assign(value, "NAN" if math.isnan(number) else "-" * (number < 0) + "INFINITY")

    def assign(self, value: ir.Value, expression: str, has_type: bool = False) -> None:
        """`has_type` says that the expression has the value's type already."""
        kind, variable = _c_type(value), self.identifiers.temporary()
        self.lines.append(
            f"{kind} {variable} = {expression if has_type else f'({kind})({expression})'};"
        )
        self.texts[value] = variable


def _comparison(operation: ir.Operation) -> str:
    number = operation.attributes["predicate"].value
    predicates = arith.CmpFPredicate if operation.name == "arith.cmpf" else arith.CmpIPredicate
    predicate = predicates(number).name.lower()
    relation = _RELATIONS[predicate[-2:]]
    return f"{{A}} {relation} {{B}}" if predicate[0] == "s" else f"{{a}} {relation} {{b}}"


def _parameter_type(dtype: DType) -> str:
    return _PARAMETER_TYPES[DTYPE_NAMES[dtype]]


def _c_type(value: ir.Value) -> str:
    return _VARIABLE_TYPES[str(value.type)]


def _is_float(value: ir.Value) -> bool:
    return isinstance(value.type, ir.FloatType)
