"""Passes over the graph, in the order in which the pipeline runs them."""

from collections.abc import Callable

from hexir.dialect.graph import Program
from hexir.passes.channels_last import channels_last
from hexir.passes.check_sizes import check_sizes
from hexir.passes.fuse import fuse
from hexir.passes.linalg import lower_to_linalg
from hexir.passes.pack_weights import pack_weights
from hexir.passes.simplify import simplify
from hexir.passes.split_sums import split_sums
from hexir.passes.winograd import winograd

Pass = Callable[[Program], None]

BEFORE_PLACEMENT: list[Pass] = [check_sizes, simplify]
AFTER_PARTITION: list[Pass] = [
    channels_last,
    winograd,
    split_sums,
    pack_weights,
    fuse,
    lower_to_linalg,
]
