"""The module's inputs, and the sizes that they decide."""

from hexir import hxb
from hexir.dialect import dims
from hexir.dialect.complaints import Complaint
from hexir.dialect.dims import Dim, Expr, Shape
from hexir.dialect.graph import Program
from hexir.errors import HexirError
from hexir.hxb import Opcode
from hexir.plan.steps import Step


def port_shape(shape: Shape) -> tuple[int | str, ...]:
    return tuple(size if isinstance(size, int) else _name(size) for size in shape)


def dimensions(program: Program) -> list[hxb.Dimension]:
    """One for each named size of an input, and one for each formula such as `2 * n`."""
    bounds = program.bounds
    names = dict.fromkeys(_name(size) for _, size in _varying_sizes(program))
    return [hxb.Dimension(name, *bounds.get(name, ())) for name in names]


def formula_checks(program: Program) -> list[Step]:
    """Steps that compare the axes that are formulas with what the named sizes make them."""
    known = {dimension.name for dimension in dimensions(program)}
    checks = []
    for name, size in _varying_sizes(program):
        if unknown := sorted(s.name for s in dims.symbols(size) if s.name not in known):
            raise HexirError(f"input '{name}' has a size of {size}, but no axis is {unknown[0]}")
        if surplus := dims.symbol(_name(size)) - size:
            message = Complaint(
                "input '{}' must have a size of {}, which is {}", name, str(size), size
            )
            checks += [Step(Opcode.REQUIRE, (side, message)) for side in (surplus, -surplus)]
    return checks


def _varying_sizes(program: Program) -> list[tuple[str, Expr]]:
    inputs = zip(program.input_names, program.main.inputs, strict=True)
    return [(name, size) for name, x in inputs for size in x.shape if isinstance(size, Expr)]


def _name(size: Dim) -> str:
    atom = dims.as_atom(size)
    return atom.name if isinstance(atom, dims.Symbol) else str(size)
