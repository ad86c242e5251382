"""The stand-in for an array. NumPy hands calls on it to the rules that are registered here."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import numpy as np

from hexir.dialect.dims import Dim, Shape
from hexir.dialect.types import DType
from hexir.errors import HexirError
from hexir.frontend.tensorlib.tensor import Tensor
from hexir.frontend.tracing.tape import RECORDING

RULES: dict[object, Callable[..., Any]] = {}
"""By the NumPy function that each replaces. `np.ufunc` stands for all ufuncs."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


def implements(*functions: object) -> Callable[[_Function], _Function]:
    def register(rule: _Function) -> _Function:
        RULES.update(dict.fromkeys(functions, rule))
        return rule

    return register


@dataclass
class Storage:
    """The memory that NumPy would share between an array and its views."""

    writes: int = 0
    is_argument: bool = False


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Traced]:
    def method(*operands: Any) -> Traced:
        result: Traced = RULES[operator](ufunc, *operands[:: -1 if reflected else 1])
        return result

    return method


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Traced], ...]:
    def in_place(x: Traced, other: Any) -> Traced:
        # NumPy's scalars are immutable.
        result: Traced = ufunc(x, other, out=x) if x.ndim else _operator(ufunc)(x, other)
        return result

    return _operator(ufunc), _operator(ufunc, reflected=True), in_place


def _method(function: object) -> Callable[..., Traced]:
    def method(*arguments: Any, **keywords: Any) -> Traced:
        keywords = {k: v for k, v in keywords.items() if not _is_default(k, v)}
        result: Traced = RULES[function](*arguments, **keywords)
        return result

    return method


def _is_default(keyword: str, value: Any) -> bool:
    """Rules do not declare the keywords that they support only at NumPy's default."""
    is_unset = value is np._NoValue
    return is_unset or (keyword == "out" and value is None) or (keyword == "order" and value == "C")


def _needs_value(use: str, advice: str) -> Callable[..., NoReturn]:
    def method(*_: Any, **__: Any) -> NoReturn:
        raise HexirError(f"cannot {use} a traced value, which is unknown until the call; {advice}")

    return method


_MAKE_STATIC = "name the argument in jit's static=, or use NumPy's functions"


class Traced:
    """A tensor on the tape. One that `is_python` is an int or a float, and promotes as those do."""

    def __init__(self, tensor: Tensor) -> None:
        self.is_python = False
        self.storage = Storage()
        self.writes_seen = 0
        self.indexed_by: object = None
        self._tensor = tensor

    @property
    def tensor(self) -> Tensor:
        if self._tensor.g is not RECORDING.get():
            raise HexirError("a traced value is used outside the call that made it")
        if self.writes_seen != self.storage.writes:
            raise HexirError(
                "this array shares memory with one that was changed in place; use .copy() first"
            )
        return self._tensor

    def overwrite(self, value: Traced) -> None:
        if self.storage.is_argument:
            raise HexirError("cannot change an argument in place; use .copy() first")
        self._tensor = value.tensor
        self.writes_seen = self.storage.writes = self.storage.writes + 1

    def as_view_of(self, base: Traced) -> Traced:
        view = Traced(self.tensor)
        view.storage, view.writes_seen = base.storage, base.writes_seen
        return view

    @property
    def shape(self) -> Shape:
        return self._tensor.shape

    @property
    def dtype(self) -> DType:
        return self._tensor.dtype

    @property
    def ndim(self) -> int:
        return self._tensor.rank

    @property
    def size(self) -> Dim:
        return self._tensor.size

    def __repr__(self) -> str:
        return f"Traced({self.dtype}{list(self.shape)})"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return RULES[np.ufunc](ufunc, method, inputs, **keywords)

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Any:
        if function not in RULES:
            raise HexirError(f"{function.__module__}.{function.__name__} is not supported")
        return _method(function)(*arguments, **keywords)

    def __getattr__(self, name: str) -> NoReturn:
        is_missing = not name.startswith("_") and hasattr(np.ndarray, name)
        error = HexirError if is_missing else AttributeError
        raise error(f"a traced array does not support .{name}")

    def __len__(self) -> int:
        if not self.shape or not isinstance(self.shape[0], int):
            raise TypeError(f"{self} has no fixed length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Traced]:
        return iter([self[row] for row in range(len(self))])

    __bool__ = _needs_value("branch on", "use np.where, or name the argument in jit's static=")
    __int__ = __float__ = __complex__ = __index__ = _needs_value("take a number from", _MAKE_STATIC)
    item = tolist = __int__
    __array__ = _needs_value("make a NumPy array of", "use .astype, np.stack or np.zeros_like")

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __divmod__, __rdivmod__ = _operators(np.divmod)[:2]
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.invert)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)  # type: ignore[assignment]
    __getitem__, __setitem__ = _method(operator.getitem), _method(operator.setitem)

    all, any = _method(np.all), _method(np.any)
    argmax, argmin, argsort = _method(np.argmax), _method(np.argmin), _method(np.argsort)
    astype, clip, round = _method(np.astype), _method(np.clip), _method(np.round)
    copy = __copy__ = _method(np.copy)
    cumprod, cumsum = _method(np.cumprod), _method(np.cumsum)
    diagonal, dot, trace = _method(np.diagonal), _method(np.dot), _method(np.trace)
    max, min, prod, sum = _method(np.max), _method(np.min), _method(np.prod), _method(np.sum)
    mean, std, var = _method(np.mean), _method(np.std), _method(np.var)
    ravel, repeat, take = _method(np.ravel), _method(np.repeat), _method(np.take)
    squeeze, swapaxes = _method(np.squeeze), _method(np.swapaxes)
    T, mT = property(_method(np.transpose)), property(_method(np.matrix_transpose))
    real = property(_method(np.real))

    def flatten(self) -> Traced:
        return self.ravel().copy()

    def reshape(self, *shape: Any) -> Traced:
        return _method(np.reshape)(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Traced:
        return _method(np.transpose)(self, axes[0] if len(axes) == 1 else axes or None)
