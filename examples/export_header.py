"""Writes falloff.h, which a program in C, C++ or CUDA can include."""

from pathlib import Path

import numpy as np

import hexir


@hexir.jit
def falloff(distance, radius):
    return np.where(distance < radius, np.cos(np.pi / 2 * distance / radius) ** 2, 0)


Path("falloff.h").write_text(falloff.header())
print(Path("falloff.h").read_text())
