"""Evaluates an expression at every pixel, as one kernel, and writes the picture to waves.ppm."""

from pathlib import Path

import numpy as np

import hexir


@hexir.jit
def waves(x, y, time):
    """A function of one point. Broadcasting makes it a function of a grid."""
    radius, angle = np.sqrt(x * x + y * y), np.arctan2(y, x)
    ripple = np.sin(14 * radius - time + 2 * np.cos(5 * angle)) * np.exp(-radius)
    hue = np.array([0.0, 2.1, 4.2], np.float32)[:, None, None]
    return (127.5 + 127.5 * np.cos(3 * ripple + hue)).astype(np.uint8)


width, height = 640, 480
x = np.linspace(-2, 2, width, dtype=np.float32)[None, :]
y = np.linspace(-1.5, 1.5, height, dtype=np.float32)[:, None]
for time in (0.0, 0.5, 1.0):  # Only the first frame compiles.
    red_green_blue = waves(x, y, time)
pixels = np.moveaxis(red_green_blue, 0, -1)
Path("waves.ppm").write_bytes(f"P6 {width} {height} 255\n".encode() + pixels.tobytes())
print(f"wrote waves.ppm, {width} by {height}")
