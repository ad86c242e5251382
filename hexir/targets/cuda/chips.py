"""NVIDIA's chips, as data."""

from __future__ import annotations

from collections.abc import Sequence

TURING, AMPERE = 75, 80

# Of the T4, A100, A6000, Orin, L4, H100, B200 and RTX 5090.
_PROCESSORS = {75: 40, 80: 108, 86: 84, 87: 16, 89: 58, 90: 132, 100: 148, 120: 170}


def number(chip: str) -> int:
    return int(chip.removeprefix("sm_"))


def generation(chip: str) -> int:
    """The oldest chip that has all the instructions which Hexir would use on this one."""
    return AMPERE if number(chip) >= AMPERE else TURING


def processors(chips: Sequence[str]) -> int:
    """Tiles are chosen for the first chip."""
    return _PROCESSORS[number(chips[0])]
