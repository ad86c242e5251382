"""Rounding for a machine with no instruction for it, where LLVM calls these C library functions."""

_TEMPLATE = """
define hidden {T} @roundeven{f}({T} %x) nounwind {{
  %magnitude = call {T} @llvm.fabs.{bits}({T} %x)
  %shifted = fadd {T} %magnitude, {whole}
  %rounded = fsub {T} %shifted, {whole}
  %has_fraction = fcmp olt {T} %magnitude, {whole}
  %chosen = select i1 %has_fraction, {T} %rounded, {T} %magnitude
  %result = call {T} @llvm.copysign.{bits}({T} %chosen, {T} %x)
  ret {T} %result
}}
define hidden {T} @floor{f}({T} %x) nounwind {{
  %nearest = call {T} @roundeven{f}({T} %x) nobuiltin
  %is_above = fcmp ogt {T} %nearest, %x
  %below = fsub {T} %nearest, 1.0
  %result = select i1 %is_above, {T} %below, {T} %nearest
  ret {T} %result
}}
define hidden {T} @ceil{f}({T} %x) nounwind {{
  %negated = fneg {T} %x
  %floor = call {T} @floor{f}({T} %negated) nobuiltin
  %result = fneg {T} %floor
  ret {T} %result
}}
define hidden {T} @trunc{f}({T} %x) nounwind {{
  %magnitude = call {T} @llvm.fabs.{bits}({T} %x)
  %floor = call {T} @floor{f}({T} %magnitude) nobuiltin
  %result = call {T} @llvm.copysign.{bits}({T} %floor, {T} %x)
  ret {T} %result
}}
"""

# Every float from `whole` up is an integer, so adding `whole` rounds the fraction away.
LLVM_IR = "".join(
    _TEMPLATE.format(T=name, f=suffix, bits=bits, whole=float(1 << fraction_bits))
    for name, suffix, bits, fraction_bits in [("float", "f", "f32", 23), ("double", "", "f64", 52)]
)
