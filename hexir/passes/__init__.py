"""Passes over the graph, a folder for each phase.

prepare -> placement -> layout -> fusion -> storage -> linalg

`hexir/pipeline.py` runs them. A new rewrite joins one of the lists here.
"""

from collections.abc import Callable

from hexir.dialect.graph import Program
from hexir.passes.layout.channels_last import channels_last
from hexir.passes.layout.extrema import pair_extrema
from hexir.passes.layout.merge_products import merge_products
from hexir.passes.layout.pack_weights import pack_weights
from hexir.passes.layout.sorts import expand_sorts
from hexir.passes.layout.split_norms import split_norms
from hexir.passes.layout.split_sums import split_sums
from hexir.passes.layout.winograd import winograd
from hexir.passes.prepare.appends import append_in_place
from hexir.passes.prepare.branches import drop_unused_results
from hexir.passes.prepare.checks import check_sizes
from hexir.passes.prepare.embeddings import tie_embeddings
from hexir.passes.prepare.integer_products import integer_products
from hexir.passes.prepare.pack_blocks import pack_blocks
from hexir.passes.prepare.simplify import simplify
from hexir.passes.prepare.trim import trim

Pass = Callable[[Program], None]

# Good on any device. Placement rules see the ops that these leave.
BEFORE_PLACEMENT: list[Pass] = [
    drop_unused_results,
    check_sizes,
    pack_blocks,
    integer_products,
    simplify,
    tie_embeddings,
    trim,
    append_in_place,
]
# These know each op's device, and choose the layouts and algorithms that suit it.
BEFORE_FUSION: list[Pass] = [
    channels_last,
    winograd,
    split_norms,
    expand_sorts,
    merge_products,
    pair_extrema,
    split_sums,
    pack_weights,
]
