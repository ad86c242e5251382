"""PyTorch's element types, layouts and symbolic sizes in Hexir's terms."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import optimization_hint

from hexir.dialect import dims
from hexir.dialect.dims import Dim
from hexir.dialect.op import require
from hexir.dialect.types import BF16, BOOL, DTYPE_NAMES, F64, I64, Array, DType

DTYPES: dict[Any, DType] = {getattr(torch, dtype.name): dtype for dtype in DTYPE_NAMES}
TORCH_DTYPES = {dtype: theirs for theirs, dtype in DTYPES.items()}
SYMBOLIC = {torch.SymBool: BOOL, torch.SymInt: I64, torch.SymFloat: F64}

# By the name of the class in sympy, or among PyTorch's additions to it.
_FUNCTIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "Add": lambda a, b: a + b,
    "Mul": lambda a, b: a * b,
    "Max": dims.maximum,
    "Min": dims.minimum,
    **dict.fromkeys(("FloorDiv", "CleanDiv"), lambda a, b: a // b),
    **dict.fromkeys(("Mod", "PythonMod"), lambda a, b: a % b),
}


def dtype_of(example: Any) -> DType:
    """Of each part, for a complex tensor."""
    is_plain = example.layout == torch.strided and not (example.is_nested or example.is_meta)
    require(is_plain, "it is sparse or nested, or holds no data")
    dtype = example.dtype.to_real() if example.dtype.is_complex else example.dtype
    require(dtype in DTYPES, f"the element type {example.dtype} is not supported")
    return DTYPES[dtype]


def to_array(tensor: torch.Tensor) -> Array:
    """On the host. A complex tensor gets a last axis for its two parts."""
    tensor = tensor.detach().cpu().resolve_conj()
    if tensor.dtype == torch.bfloat16:
        return np.asarray(np.from_dlpack(tensor.view(torch.int16)).view(BF16))
    return np.from_dlpack(torch.view_as_real(tensor) if tensor.is_complex() else tensor)


def memory_order(example: Any) -> tuple[int, ...]:
    """The axes from the largest stride to the smallest. Those that have no say stay in place."""
    sizes, strides = ([optimization_hint(n) for n in x] for x in (example.shape, example.stride()))
    moving = [axis for axis, size in enumerate(sizes) if size > 1 and strides[axis]]
    ordered = iter(sorted(moving, key=lambda axis: -strides[axis]))
    return tuple(next(ordered) if axis in moving else axis for axis in range(len(sizes)))


def is_dense(example: Any) -> bool:
    """Whether its elements fill their stretch of memory, in some order of the axes."""
    step = 1
    for axis in reversed(memory_order(example)):
        size = optimization_hint(example.shape[axis])
        if size > 1 and optimization_hint(example.stride(axis)) != step:
            return not optimization_hint(example.numel())
        step *= size
    return True


def formula_of(number: Any) -> Any:
    """The sympy expression of a symbolic number."""
    return number.node.expr


def is_never_negative(number: Any) -> bool:
    if number.node.is_nested_int():  # The ragged size of a nested tensor.
        return False
    return bool(number.node.shape_env.bound_sympy(formula_of(number)).lower >= 0)


def to_dim(formula: Any, unknown: Callable[[Any], Dim]) -> Dim:
    """`unknown` gives the value of each symbol, and of each function that sizes lack."""
    if formula.is_Integer:
        return int(formula)
    if is_atom(formula):
        return unknown(formula)
    operands = [to_dim(x, unknown) for x in formula.args]
    if formula.is_Pow:
        return dims.product([operands[0]] * int(formula.exp))
    return functools.reduce(_FUNCTIONS[type(formula).__name__], operands)


def is_atom(formula: Any) -> bool:
    """Whether `to_dim` cannot look inside."""
    if formula.is_Pow:
        return not (formula.exp.is_Integer and formula.exp > 0)
    name = type(formula).__name__
    if "Div" in name or "Mod" in name:
        return name not in _FUNCTIONS or not formula.args[1].is_nonnegative
    return name not in _FUNCTIONS or any(x.is_Number and not x.is_Integer for x in formula.args)
