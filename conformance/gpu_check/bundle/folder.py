"""The folder's files. A module is stored as its distinct pages, since its weights repeat."""

from __future__ import annotations

import lzma
from pathlib import Path

import numpy as np

import hexir

ROOT = Path(__file__).resolve().parents[3]
MODULES = ROOT / "modules"
_PAGE = 4096


def pack(contents: bytes) -> bytes:
    """The number of pages, which of the distinct ones each is, and those."""
    numbers: dict[bytes, int] = {}
    starts = range(0, len(contents), _PAGE)
    order = [numbers.setdefault(contents[x : x + _PAGE], len(numbers)) for x in starts]
    plain = b"".join([np.array([len(order), *order], "<u4").data, *numbers])
    return lzma.compress(plain, preset=6 if len(plain) < 1 << 20 else 2)  # The higher is slow.


def unpack(packed: bytes) -> bytes:
    plain = lzma.decompress(packed)
    order = np.frombuffer(plain, "<u4", int.from_bytes(plain[:4], "little"), 4)
    pages = [plain[x : x + _PAGE] for x in range(4 + order.nbytes, len(plain), _PAGE)]
    return b"".join([pages[number] for number in order.tolist()])


def load(name: str, device: str = "cuda") -> hexir.Module:
    return hexir.load(unpack((MODULES / f"{name}.packed").read_bytes()), device=device)
