"""Which operators PyTorch is asked to break into simpler ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from hexir.frontend.pytorch.fused_ops import DECOMPOSITIONS
from hexir.frontend.pytorch.registry import COMPLEX_RULES, Rules, aten

# PyTorch has these, but leaves them out of its core set's table.
_FURTHER = """
    _addmm_activation _batch_norm_no_update _batch_norm_with_update_functional
    _native_batch_norm_legit _native_batch_norm_legit_functional
    addmv as_strided_copy dist linalg_vector_norm narrow_copy
    native_batch_norm new_empty_strided permute_copy tril_indices triu_indices unbind_copy
    upsample_bicubic2d upsample_bilinear2d upsample_nearest2d upsample_trilinear3d view_copy
"""


def decompositions(rules: Rules) -> dict[Any, Callable[..., Any]]:
    """An operator that has a rule stays whole. So does one that draws random numbers."""
    further = get_decompositions([getattr(aten, name) for name in _FURTHER.split()])
    table = {**dict(core_aten_decompositions()), **further, **DECOMPOSITIONS}
    return {op: parts for op, parts in table.items() if not _stays_whole(op, rules)}


def _stays_whole(op: Any, rules: Rules) -> bool:
    is_composite = op._can_decompose()
    is_random = torch.Tag.nondeterministic_seeded in op.tags and not is_composite
    return bool(rules.find(op) or COMPLEX_RULES.find(op) or is_random)
