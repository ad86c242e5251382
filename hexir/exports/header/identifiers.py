"""Names that are valid in C, C++ and CUDA, and that clash with nothing there."""

import re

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
