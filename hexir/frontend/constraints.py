"""Applies `-dim` to the types of a model's inputs."""

from collections.abc import Collection, Mapping

from hexir.dialect import dims
from hexir.dialect.bounds import Bounds
from hexir.dialect.op import require
from hexir.dialect.types import TensorType
from hexir.errors import UnknownDimensionError
from hexir.options import Extent
from hexir.spelling import suggest


def constrain(
    inputs: Mapping[str, TensorType], given: Mapping[str, Extent]
) -> tuple[dict[str, TensorType], Bounds]:
    """The inputs with fixed sizes filled in, and the bounds of the rest."""
    inputs = _set_apart(inputs, given)
    names = _size_names(inputs)
    bounds: dict[str, tuple[int, int]] = {}
    for key, limits in given.items():
        if key not in names:
            message = f"no input has a dynamic dimension '{key}'{suggest(key, names)}"
            raise UnknownDimensionError(message, key)
        low, high = (limits, limits) if isinstance(limits, int) else limits
        require(0 <= low <= high, f"no size lies in {low}..{high}, as '{key}' is asked to")
        bounds[names[key]] = low, high
    fixed = {name: low for name, (low, high) in bounds.items() if low == high}
    types = {
        name: kind.with_shape(tuple(dims.substitute(size, fixed) for size in kind.shape))
        for name, kind in inputs.items()
    }
    return types, {name: limits for name, limits in bounds.items() if name not in fixed}


def _set_apart(inputs: Mapping[str, TensorType], keys: Collection[str]) -> dict[str, TensorType]:
    """An axis that is given as INPUT:AXIS gets a size of its own, if its name is given as well."""
    names = _size_names(inputs)
    taken, apart = set(keys), set()
    for key in keys:
        if (name := names.get(key, key)) != key and name in taken:
            apart.add(key)
        taken.add(name)

    def renamed(name: str, kind: TensorType) -> TensorType:
        sizes = {f"{name}:{axis}": size for axis, size in enumerate(kind.shape)}
        return kind.with_shape(tuple(dims.symbol(k) if k in apart else n for k, n in sizes.items()))

    return {name: renamed(name, kind) for name, kind in inputs.items()}


def _size_names(inputs: Mapping[str, TensorType]) -> dict[str, str]:
    """Each way to address a symbolic size, and the name that it stands for."""
    names = {}
    for input_name, kind in inputs.items():
        for axis, size in enumerate(kind.shape):
            for symbol in dims.symbols(size):
                names[symbol.name] = names[f"{input_name}:{axis}"] = symbol.name
    return names
