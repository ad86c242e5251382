"""The options of `hexir.jit`, checked against the function."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from hexir.dialect import dims
from hexir.frontend.tracing.tracer import Axes, parameters_of, positional_names
from hexir.options import Extent, Options, UsageError
from hexir.spelling import suggest


@dataclass(frozen=True)
class Settings:
    static: frozenset[int | str]
    """The names and the positions of the arguments that are part of the program."""
    axes: Axes
    for_calls: Options
    for_files: Options
    device: str
    threads: int | None


def read_settings(
    function: Callable[..., Any],
    /,
    *,
    static: str | Iterable[str] = (),
    axes: Mapping[str, Mapping[int, str]] | None = None,
    device: str = "auto",
    threads: int | None = None,
    **options: Any,
) -> Settings:
    known = list(inspect.signature(Options.parse).parameters)
    for name in options.keys() - known:
        choices = [*known, "axes", "device", "static", "threads"]
        raise UsageError(f"jit has no option '{name}'{suggest(name, choices)}")
    for_calls = Options.parse(**{"cpu": "native", **options})
    if for_calls.state:
        raise UsageError("a jit function keeps no state; pass what it returns back in")
    return Settings(
        static=_static_arguments(function, static),
        axes=_axis_sizes(axes or {}, for_calls.dims),
        for_calls=for_calls,
        for_files=Options.parse(**options),
        device=device,
        threads=threads,
    )


def _axis_sizes(axes: Any, extents: Mapping[str, Extent]) -> Axes:
    try:
        names = {name for labels in axes.values() for name in labels.values()}
        if not all(isinstance(name, str) and name for name in names):
            raise TypeError
        sizes: dict[str, dims.Dim] = {name: dims.symbol(name) for name in names}
        sizes |= {name: size for name, size in extents.items() if isinstance(size, int)}
        found = {x: {operator.index(i): sizes[n] for i, n in axes[x].items()} for x in axes}
    except (AttributeError, TypeError):
        raise UsageError(f'axes must look like {{"x": {{0: "batch"}}}}, not {axes!r}') from None
    for name in extents.keys() - names:
        raise UsageError(f"no axis is named '{name}' in axes={suggest(name, sorted(names))}")
    return found


def _static_arguments(function: Callable[..., Any], given: Any) -> frozenset[int | str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    known = list(parameters_of(function))
    for name in names:
        if name not in known:
            raise UsageError(f"the function has no argument {name!r}{suggest(str(name), known)}")
    positional = positional_names(function, len(known))
    return frozenset([*names, *(place for place, name in enumerate(positional) if name in names)])
