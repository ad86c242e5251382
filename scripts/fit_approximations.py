"""Derives the coefficients in hexir/kernel_lang/math/coefficients.py, and rewrites that file.

Run it from the repository's root after changing a function, a range or a degree.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np

OUTPUT = Path("hexir/kernel_lang/math/coefficients.py")
ROUNDS = 20
NEARLY_ZERO = mp.mpf(10) ** -40


class Fit(NamedTuple):
    """Degrees are those of the numerator and the denominator, by the float's width in bits."""

    name: str
    meaning: str
    function: Callable[[Any], Any]
    interval: tuple[float, float]
    degrees: dict[int, tuple[int, int]]


def of_square(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda z: function(mp.sqrt(z))


def odd(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return of_square(lambda x: function(x) / x)


EXP_RANGE, ANGLE_RANGE = (-0.3467, 0.3467), (0, 0.787**2)
FITS = [
    Fit("EXP", "exp(x) = f(x)", mp.exp, EXP_RANGE, {32: (5, 0), 64: (11, 0)}),
    Fit(
        "EXPM1",
        "expm1(x) = x f(x)",
        lambda x: mp.expm1(x) / x,
        EXP_RANGE,
        {32: (5, 0), 64: (11, 0)},
    ),
    Fit(
        "ATANH",
        "2 atanh(x) = 2x + x^3 f(x^2)",
        of_square(lambda x: 2 * (mp.atanh(x) - x) / x**3),
        (0, 0.1716**2),
        {32: (3, 0), 64: (7, 0)},
    ),
    Fit("TANH", "tanh(x) = x f(x^2)", odd(mp.tanh), (0, 9.0**2), {32: (4, 4)}),
    Fit("ERF", "erf(x) = x f(x^2)", odd(mp.erf), (0, 0.75**2), {32: (5, 0), 64: (10, 0)}),
    Fit(
        "ERFC",
        "erfc(x) = exp(-x^2) f(x)",
        lambda x: mp.erfc(x) * mp.exp(x * x),
        (0, 27),
        {32: (4, 5), 64: (9, 10)},
    ),
    Fit("SIN", "sin(x) = x f(x^2)", odd(mp.sin), ANGLE_RANGE, {32: (3, 0), 64: (6, 0)}),
    Fit("COS", "cos(x) = f(x^2)", of_square(mp.cos), ANGLE_RANGE, {32: (3, 0), 64: (7, 0)}),
    Fit("ATAN", "atan(x) = x f(x^2)", odd(mp.atan), (0, 1), {32: (8, 0), 64: (20, 0)}),
]


def minimax(fit: Fit, above: int, below: int) -> tuple[list[Any], list[Any], Any]:
    """The ratio of polynomials that is exact at 0 and has nearly the least relative error.

    Lawson's method: least squares, with each point's weight growing with its last error.
    """
    low, high = map(mp.mpf, fit.interval)
    count = 4 * (above + below) + 16
    # Denser towards 0 on a long interval, where the functions bend most.
    spread = [
        ((1 - mp.cospi((i + 0.5) / count)) / 2) ** (2 if high > 1 else 1) for i in range(count)
    ]
    points = [low + (high - low) * t for t in spread]
    values = [fit.function(x) for x in points]
    numerator, denominator = [fit.function(NEARLY_ZERO)], [mp.mpf(1)]
    weights = [mp.mpf(1)] * count
    for _ in range(ROUNDS):
        rows, targets = [], []
        for x, y, weight in zip(points, values, weights, strict=True):
            scale = mp.sqrt(weight) / (y * evaluate(denominator, x))
            row = [x**k for k in range(1, above + 1)] + [-y * x**k for k in range(1, below + 1)]
            rows.append([scale * term for term in row])
            targets.append(scale * (y - numerator[0]))
        solution = list(mp.lu_solve(mp.matrix(rows), mp.matrix(targets)))
        numerator[1:], denominator[1:] = solution[:above], solution[above:]
        errors = [
            abs(evaluate(numerator, x) / evaluate(denominator, x) / y - 1)
            for x, y in zip(points, values, strict=True)
        ]
        weights = [w * mp.sqrt(e / max(errors)) for w, e in zip(weights, errors, strict=True)]
    return numerator, denominator, max(errors)


def evaluate(coefficients: list[Any], x: Any) -> Any:
    return mp.fsum(coefficient * x**k for k, coefficient in enumerate(coefficients))


def table(fit: Fit) -> str:
    lines = [f"# {fit.meaning}, with f on [{fit.interval[0]:.4g}, {fit.interval[1]:.4g}]"]
    lines.append(f"{fit.name}: Approximations = {{")
    for bits, degrees in fit.degrees.items():
        *polynomials, error = minimax(fit, *degrees)
        lines.append(f"    {bits}: (  # relative error {float(error):.0e}")
        for polynomial in polynomials:
            terms = [str(np.dtype(f"float{bits}").type(float(c))) for c in polynomial]
            rows = [", ".join(terms[i : i + 3]) for i in range(0, len(terms), 3)]
            lines.append("        [" + ",\n         ".join(rows) + "],")
        lines.append("    ),")
    return "\n".join([*lines, "}"])


def main() -> None:
    mp.mp.dps = 150
    with mp.workprec(1400):
        digits = f"{int(mp.floor(mp.ldexp(2 / mp.pi, 1280))):x}"
    parts = [
        '"""Written by scripts/fit_approximations.py: change that, not this."""',
        "# fmt: off",
        "# By the float's width: a numerator and a denominator, from the constant term up.\n"
        "Approximations = dict[int, tuple[list[float], list[float]]]",
        *map(table, FITS),
        "# The hexadecimal digits of 2 / pi after the point.\nTWO_OVER_PI = (\n"
        + "".join(f'    "{digits[i : i + 80]}"\n' for i in range(0, len(digits), 80))
        + ")",
        f'LN2 = "{mp.nstr(mp.ln2, 60)}"\nHALF_PI = "{mp.nstr(mp.pi / 2, 60)}"',
    ]
    OUTPUT.write_text("\n\n".join(parts) + "\n")


if __name__ == "__main__":
    main()
