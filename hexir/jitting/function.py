"""`hexir.jit`."""

from __future__ import annotations

import functools
import os
import sys
import threading
import types
import weakref
from collections.abc import Callable, Mapping
from typing import Any, overload

import numpy as np

from hexir.errors import HexirError, needing_compiler
from hexir.files import replacing
from hexir.frontend.tracing.tape import RECORDING, Tape
from hexir.frontend.tracing.tracer import Signature, parameters_of, trace_function
from hexir.frontend.tracing.trees import ARRAY, Outline, flatten, static, unflatten
from hexir.host import Module, load
from hexir.jitting.modules import compiled
from hexir.jitting.settings import read_settings
from hexir.options import Options, UsageError

_MOST_SIGNATURES = 512


@overload
def jit(function: Callable[..., Any], /, **options: Any) -> JitFunction: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], JitFunction]: ...


def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compiles a NumPy function for the types and shapes of its arguments, when first called.

    It takes the options of `hexir.compile`, and two more. `static` names arguments whose values
    are part of the program. `axes`, as in `{"x": {0: "batch"}}`, names sizes that may vary.
    """
    return functools.partial(jit, **options) if function is None else JitFunction(function, options)


class JitFunction:
    """What `hexir.jit` makes of a function. Threads may share it."""

    def __init__(self, function: Callable[..., Any], options: Mapping[str, Any]) -> None:
        if not callable(function):
            raise UsageError(f"jit takes a function, not {function!r}")
        functools.update_wrapper(self, function, updated=())
        self._function, self._given = function, dict(options)
        self._settings = read_settings(function, **options)
        self._calls: dict[Signature, _Call] = {}
        self._modules: weakref.WeakValueDictionary[str, Module] = weakref.WeakValueDictionary()
        self._latest: Signature | None = None
        self._lock = threading.RLock()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if RECORDING.get() is not None:
            return self._function(*args, **kwargs)
        inputs: list[Any] = []
        signature = self._signature(args, kwargs, inputs)
        try:
            call = self._calls.get(signature)
        except TypeError as error:
            raise HexirError(
                f"an argument is no array, no number and not hashable: {error}"
            ) from None
        call = call or self._prepare(signature)
        self._latest = signature
        return call.run(inputs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = getattr(self, "__qualname__", "")
        home = sys.modules.get(self.__module__)
        if self.__module__ != "__main__" and getattr(home, name, None) is self:
            return name
        return JitFunction, (self._function, self._given)

    def save(self, path: str | os.PathLike[str], /, *args: Any, **kwargs: Any) -> None:
        """Writes an .hxb for arguments like these, or else like those of the latest call."""
        module = compiled(self._trace_example(args, kwargs), self._settings.for_files)
        with replacing(path) as file:
            file.write(module)

    def compile(self, /, *args: Any, **kwargs: Any) -> Module:
        """The module that `save` would write."""
        return self._load(self._trace_example(args, kwargs), self._settings.for_files)

    def header(self, /, *args: Any, **kwargs: Any) -> str:
        """An elementwise function as C, C++ and CUDA source, for arguments of the types of these.

        With none, the types are those of the latest call or, if there was none, float32.
        """
        with needing_compiler():
            from hexir.jitting import compiler

        if not (args or kwargs or self._latest):
            parameters = parameters_of(self._function).values()
            args = tuple(np.float32(0) for p in parameters if p.default is p.empty)
        name = getattr(self._function, "__name__", "function")
        return compiler.header(self._trace_example(args, kwargs), name)

    def _signature(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: list[Any]
    ) -> Signature:
        try:
            if not kwargs and not self._settings.static:
                return (), tuple([flatten(value, inputs) for value in args])
            outlines = (
                static(value) if key in self._settings.static else flatten(value, inputs)
                for key, value in (*enumerate(args), *kwargs.items())
            )
            return tuple(kwargs), tuple(outlines)
        except OverflowError:
            raise HexirError("a Python int among the arguments does not fit in int64") from None
        except ValueError as error:
            raise HexirError(f"an argument cannot be made an array: {error}") from None

    def _trace_example(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tape:
        signature = self._signature(args, kwargs, [])
        if not args and not kwargs:
            takes_arguments = isinstance(self._function, np.ufunc) or parameters_of(self._function)
            if takes_arguments and self._latest is None:
                raise HexirError("pass example arguments, or call the function first")
            signature = self._latest or signature
        return trace_function(self._function, signature, self._settings.axes)[0]

    def _prepare(self, signature: Signature) -> _Call:
        with self._lock:
            if signature not in self._calls:
                tape, outline = trace_function(self._function, signature, self._settings.axes)
                key = repr(tape)
                module = self._modules.get(key) or self._load(tape, self._settings.for_calls)
                self._modules[key] = module
                if len(self._calls) == _MOST_SIGNATURES:
                    del self._calls[next(iter(self._calls))]
                self._calls[signature] = _Call(module, tape, outline)
            return self._calls[signature]

    def _load(self, tape: Tape, options: Options) -> Module:
        settings = self._settings
        return load(compiled(tape, options), device=settings.device, threads=settings.threads)


class _Call:
    """A module, and how to pass one signature's arguments to it."""

    def __init__(self, module: Module, tape: Tape, results: Outline) -> None:
        self._module, self._results = module, results
        names = [x.label for x in tape.inputs]
        self._limits = {limit: names.index(limit.input) for limit in tape.int_ranges}

    def run(self, inputs: list[Any]) -> Any:
        for limit, position in self._limits.items():
            if not limit.low <= int(inputs[position]) <= limit.high:
                raise HexirError(f"{limit.input} is {inputs[position]}, {limit.complaint}")
        results = [x if x.ndim else x[()] for x in self._module._first.call(inputs)]
        if self._results[0] is ARRAY:
            return results[0]
        remaining = iter(results)
        return unflatten(self._results, "", lambda *_: next(remaining))
