"""Stands in for installing Hexir, so that a checkout has the entry points of a wheel."""

import re

from support.paths import CHECKOUT

PROJECT = CHECKOUT / "pyproject.toml"


def declare_in(folder):
    """They are found when `folder` is on `sys.path`."""
    groups = re.findall(r"\[project\.entry-points\.(\w+)\]\n((?:.+\n)+)", PROJECT.read_text())
    metadata = folder / "hexir-0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: hexir\nVersion: 0\n")
    text = "".join(f"[{group}]\n{entries}" for group, entries in groups)
    (metadata / "entry_points.txt").write_text(text.replace('"', ""))
