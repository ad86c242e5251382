"""Tests that run every entry of `TILES`, of which a new one may suit only some GPUs."""

from contextlib import contextmanager

import pytest

from conformance.framework import TileDoesNotFit, with_tile


@contextmanager
def forcing(tile):
    """Gives a `choose_config` for the tile, and skips the test where that does not fit."""
    try:
        yield with_tile(tile)
    except TileDoesNotFit as reason:
        pytest.skip(str(reason))
