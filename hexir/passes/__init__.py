"""Passes over the graph. `hexir/pipeline.py` has their order; a new rewrite joins a list here."""

from collections.abc import Callable

from hexir.dialect.graph import Program
from hexir.passes.channels_last import channels_last
from hexir.passes.check_sizes import check_sizes
from hexir.passes.pack_weights import pack_weights
from hexir.passes.simplify import simplify
from hexir.passes.split_sums import split_sums
from hexir.passes.trim import trim
from hexir.passes.winograd import winograd

Pass = Callable[[Program], None]

# Good on any device. Placement rules see the ops that these leave.
BEFORE_PLACEMENT: list[Pass] = [check_sizes, simplify, trim]
# These know each op's device, and choose the layouts and algorithms that suit it.
BEFORE_FUSION: list[Pass] = [channels_last, winograd, split_sums, pack_weights]
