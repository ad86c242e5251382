"""Variants: copies of a program that are tuned for different sizes, of which a run takes one.

A GPU's tiles are fixed when a kernel is compiled, and those for many rows leave most of the chip
idle on few. Under a budget, the best device for an op depends on the size too. The copies are made
once the weights are laid out, so that they all read the same ones.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence

from mlir import ir

from hexir.dialect import dims, ops
from hexir.dialect.bounds import SizeClass
from hexir.dialect.dims import Dim
from hexir.dialect.graph import HOST, Node, Program
from hexir.dialect.kernels import TWIN_OF, drop_body, kernel_text
from hexir.dialect.storage import RESIDENT, STREAMED
from hexir.hardware import GPU_GEMV_ROWS
from hexir.passes.placement.partition import partition, undo_partition
from hexir.passes.placement.place import BY_SIZE, Mobility, find_mobilities, sites_of
from hexir.passes.rewriting import device_of
from hexir.passes.work import flops

# The end of each range of sizes, and the size in it to tune for. The program itself takes the rest.
_RANGES = {GPU_GEMV_ROWS: 1, 32: 16, 256: 128, 2048: 1024}
# How far the search for a typical value goes, for a dimension with no bound.
_LONGEST_AXIS = 1 << 12


def add_variants(program: Program) -> None:
    """Only for a program that has products of varying size on a GPU, or is placed by size."""
    is_placed_apart = bool(program.size_classes) and any(
        node.annotation(BY_SIZE) for node in program.main.walk()
    )
    on_gpus = [node for node in program.main.find(ops.Product) if device_of(node) != HOST]
    classes = program.size_classes if is_placed_apart else size_classes(program, on_gpus)
    copies = [program.copy() for _ in classes]
    for number, variant in enumerate(copies):
        variant.size_class = classes[number]
        if is_placed_apart:
            _place_again(variant, number)
    program.smaller = copies


def size_classes(program: Program, products: Sequence[Node] | None = None) -> list[SizeClass]:
    """The ranges of sizes but the last, for these products or for all."""
    products = program.main.find(ops.Product) if products is None else products
    if (size := _deciding_size(program, products)) is None:
        return []
    least = dims.evaluate(size, spread(program, size, 0).__getitem__)
    ends = [most for most in _RANGES if least <= most < program.estimate(size)]
    return [SizeClass(size, most, spread(program, size, _RANGES[most])) for most in ends]


def _place_again(variant: Program, number: int) -> None:
    """Moves each op to its site in that range. Its layout stays, since any device can run any op."""
    choices = (sites_of(node) for node in variant.main.walk() if node.annotation(BY_SIZE))
    if all(sites[number] == sites[-1] for sites in choices):
        return
    undo_partition(variant)
    for node, mobility in find_mobilities(variant).items():
        if mobility is Mobility.EVERYWHERE:
            node.unplace()
        elif node.annotation(BY_SIZE):
            site = sites_of(node)[number]
            node.annotate(device=site.device, weights=STREAMED if site.is_streamed else RESIDENT)
    partition(variant)


def _deciding_size(program: Program, products: Sequence[Node]) -> Dim | None:
    """What the products that do most of the work grow with, such as `batch * sequence`."""
    given = set(input_dimensions(program))
    work: Counter[Dim] = Counter()
    for node in products:
        size = _varying_side(node)
        names = {symbol.name for symbol in dims.symbols(size)}
        if names and names <= given:
            work[size // math.gcd(*(n for _, n in dims.terms(size)))] += program.estimate(
                flops(node)
            )
    return max(work, key=work.__getitem__, default=None)


def _varying_side(product: Node) -> Dim:
    """All its rows or, if their number is fixed, its columns."""
    *leading, columns = shape = product.result.shape
    if isinstance(op := product.op, ops.Conv):
        batch, columns, space = op.split(shape)
        leading = [batch, *space]
    return columns if isinstance(rows := dims.product(leading), int) else rows


def input_dimensions(program: Program) -> list[str]:
    """The names in the inputs' shapes, those of outer axes first."""
    axes = (
        (axis, symbol.name)
        for value in program.main.inputs
        for axis, size in enumerate(value.shape)
        for symbol in dims.symbols(size)
    )
    return list(dict.fromkeys(name for _, name in sorted(axes)))


def spread(program: Program, size: Dim, goal: int) -> dict[str, int]:
    """Dimensions that bring `size` close to `goal`. Inner axes grow first: a sequence, then its batch."""
    used = {symbol.name for symbol in dims.symbols(size)}
    ends = {
        x: program.bounds.get(x, (1, _LONGEST_AXIS)) for x in input_dimensions(program) if x in used
    }
    values = {name: max(low, 1) for name, (low, _) in ends.items()}

    def largest(name: str) -> int:
        def reached(value: int) -> int:
            return dims.evaluate(size, {**values, name: value}.__getitem__)

        larger = range(values[name] + 1, min(ends[name][1], _LONGEST_AXIS) + 1)
        return values[name] + bisect_right(larger, goal, key=reached)

    for name in reversed(ends):
        values[name] = largest(name)
    return values


def share_kernels(
    program: Program, configs_of: Callable[[Program], Mapping[str, Hashable]]
) -> None:
    """Gives each kernel of the lowered variants one name among them all.

    One that a larger variant has, with the same configuration on its GPU, is left as a declaration.
    With another configuration it becomes a twin, since the CPU's code is the same.
    """
    if not program.smaller:
        return
    tuned: dict[Hashable, str] = {}
    originals: dict[str, str] = {}  # By a kernel's text, the one that has the CPU's code.
    for variant in reversed(program.variants):
        suffix = f"_to{variant.size_class.most}" if variant.size_class else ""
        functions = [x for x in variant.module.body.operations if "device" in x.attributes]
        texts = {function.name.value: kernel_text(function) for function in functions}
        configs = configs_of(variant)
        names: dict[str, str] = {}
        for function in functions:
            found, old = function.attributes, function.name.value
            name = tuned.setdefault((texts[old], function.type, configs.get(old)), old + suffix)
            twin = originals[texts[found[TWIN_OF].value]] if TWIN_OF in found else name
            if (original := originals.setdefault(texts[old], twin)) != name:
                found[TWIN_OF] = ir.StringAttr.get(original)
            found["sym_name"] = ir.StringAttr.get(name)
            if name in names.values():
                function.erase()
            elif name != old + suffix:
                del found["device"]  # No back end then takes it for its own.
                drop_body(function)
            names[old] = name
        for call in variant.main.find(ops.Dispatch):
            found = call.mlir.attributes
            found["callee"] = ir.FlatSymbolRefAttr.get(names[found["callee"].value])
