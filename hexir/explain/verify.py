"""`-verify`: runs the compiled kernels, and compares each with its meaning in NumPy.

Each kernel's meaning is computed from the operands that the kernel really got, so rounding does
not pile up, and the first difference is the culprit's own.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from mlir import ir

from hexir import host, hxb, pipeline
from hexir.dialect import dims, ops
from hexir.dialect.builder import Builder
from hexir.dialect.graph import HOST, Block, Node, Program, Value
from hexir.dialect.interpreter import Interpreter, interpret
from hexir.dialect.limits import least_bytes
from hexir.dialect.ops import VIEWS, concrete
from hexir.dialect.types import BF16, F16, F32, F64, FLOATS, Array, TensorType
from hexir.errors import HexirError, in_entry
from hexir.options import Options, format_size

_GENERATED_SIZE = 3
# Comparing two tensors takes about this many temporaries of their size, in f64.
_TEMPORARIES = 4
# As a share of the largest element, by the coarsest type in a kernel.
_TOLERANCES = {F64: 1e-9, F32: 1e-4, F16: 5e-3, BF16: 4e-2}
_INT8_PRODUCTS_TOLERANCE = 4e-2
# Where a kernel rounds or compares what it computed, this share may land on the other side.
_MAY_FLIP = 1e-3


_FAULTS = {"an infinity": np.isinf, "a NaN": np.isnan}


def verify_kernels(
    programs: Sequence[Program], options: Options, given: Mapping[str, Array]
) -> str:
    """What was found, if every kernel agrees. Uses up `programs`."""
    sources = [program.copy() for program in programs]
    plans = pipeline.make_plans(programs, options)
    taken = {name for source in sources for name in source.input_names}
    lines = []
    for number, source in enumerate(sources):
        of_others = taken.difference(source.input_names)
        with in_entry(source.entry):
            inputs = complete_inputs(source, {k: x for k, x in given.items() if k not in of_others})
            found = [_verify_plan(x.programs[number], x.label, options, inputs) for x in plans]
            found += _first_faults(source, inputs)
        lines += [f"entry {source.entry}: {line}" if len(sources) > 1 else line for line in found]
    return "\n".join(lines)


def _verify_plan(placed: Program, label: str, options: Options, inputs: Mapping[str, Array]) -> str:
    pipeline.run_to_fused(placed, options)
    fused = variant_for(placed, _choose_sizes(placed, inputs))
    native = replace(options, cpus=("native",))
    run = _compile_exposed(fused, native, HOST if label == HOST else "auto")
    checker = Checker(fused, run(inputs), allows_tf32=options.precision == "tf32")
    checker.run(fused.main, typed_inputs(fused, inputs))
    return (
        f"{f'plan {label}: ' if label else ''}{checker.calls} kernel "
        f"call{'s agree' if checker.calls != 1 else ' agrees'} with NumPy; "
        f"the largest relative difference is {checker.worst:.1e}"
    )


def wrong_kernels(
    fused: Program,
    options: Options,
    samples: Iterable[Mapping[str, Array]],
    kernels: Collection[str],
) -> set[str]:
    """Those of `kernels` whose first call differs from NumPy in some sample. Uses up `fused`."""
    run, wrong = _compile_exposed(fused, options, "auto"), set[str]()
    for inputs in samples:
        checker = _SpotChecker(fused, run(inputs), allows_tf32=options.precision == "tf32")
        checker.unchecked, checker.wrong = set(kernels), wrong
        checker.run(fused.main, typed_inputs(fused, inputs))
    return wrong.intersection(kernels)


def _compile_exposed(
    fused: Program, options: Options, device: str
) -> Callable[[Mapping[str, Array]], dict[Value, Array]]:
    """A function that runs the program, and gives what each kernel computed."""
    exposed = _expose_results(fused)
    lowered = fused.copy()
    pipeline.lower(lowered, options)
    with hxb.temporary(pipeline.build([pipeline.PlacedPlan([lowered])], options)) as path:
        module = host.load(path, device=device)

    def run(inputs: Mapping[str, Array]) -> dict[Value, Array]:
        session = module.session()
        session.seed = 0  # The NumPy meaning takes every state to be zeros, the seed's too.
        return dict(zip(exposed, session.run(inputs).values(), strict=True))

    return run


def variant_for(program: Program, sizes: Mapping[str, int]) -> Program:
    """The one that a run with these dimensions takes, by itself."""
    for variant in program.smaller:
        if (each := variant.size_class) and dims.evaluate(
            each.size, sizes.__getitem__
        ) <= each.most:
            return variant
    return replace(program, smaller=[])


def _expose_results(fused: Program) -> list[Value]:
    """Makes a result of what each kernel gives. One in a body shows in its owner's results."""
    for node in fused.main.find(ops.Print):
        node.mlir.erase()
    makers = [n for n in fused.main.nodes if isinstance(n.op, ops.Dispatch | ops.Control)]
    exposed = [result for node in makers for result in node.results]
    outputs: dict[str, Value] = {}
    g = Builder(fused)
    for value in exposed:
        if value.producer and value.producer.device not in (None, HOST):
            value = g(ops.Transfer(), value)
            g.built[-1].annotate(device=HOST)
        outputs[f"value{len(outputs)}"] = value
    fused.set_outputs(outputs)
    return exposed


def _first_faults(source: Program, inputs: Mapping[str, Array]) -> list[str]:
    """Where an infinity and a NaN arise, by the graph as it was written, before any fusion."""
    typed = dict(zip(source.input_names, typed_inputs(source, inputs), strict=True))
    found: dict[str, str] = {}

    def note(where: str, operands: list[Array], results: list[Array]) -> None:
        for fault in _faults(results) - _faults(operands):
            found.setdefault(fault, where)

    def observe(node: Node, operands: list[Array], results: list[Array]) -> None:
        # A constant infinity is meant, as in a mask.
        meant = [np.array(np.inf)] if isinstance(node.op, ops.Constant | ops.Weight) else []
        note(f"'{', '.join(node.names)}' ({node.op.name})", operands + meant, results)

    for name, array in typed.items():
        note(f"the input '{name}'", [], [array])
    if not source.main.find(ops.Dispatch):
        interpret(source, typed, observe)
    return [f"{fault} first appears in {found[fault]}" for fault in _FAULTS if fault in found]


def _faults(arrays: list[Array]) -> set[str]:
    floats = [array for array in arrays if array.dtype in FLOATS]
    return {fault for fault, test in _FAULTS.items() if any(test(x).any() for x in floats)}


def typed_inputs(program: Program, inputs: Mapping[str, Array]) -> list[Array]:
    """As the runtime converted them."""
    pairs = zip(program.input_names, program.main.inputs, strict=True)
    return [np.asarray(inputs[name]).astype(value.dtype) for name, value in pairs]


def complete_inputs(
    program: Program, given: Mapping[str, Array], sizes: Mapping[str, int] | None = None
) -> dict[str, Array]:
    """Floats are normally distributed. Integers are 0 or 1, since they may be indices."""
    sizes = sizes or _choose_sizes(program, given)
    _require_room(program, sizes)
    random = np.random.default_rng(0)
    inputs = {}
    for name, value in zip(program.input_names, program.main.inputs, strict=True):
        kind = value.type.with_shape(tuple(dims.substitute(size, sizes) for size in value.shape))
        shape, is_float = kind.static_shape, kind.dtype in FLOATS
        numbers = random.standard_normal(shape) if is_float else random.integers(0, 2, shape)
        inputs[name] = np.asarray(numbers).astype(kind.dtype)
    return {**inputs, **given}


def given_sizes(program: Program, given: Mapping[str, Array]) -> dict[str, int]:
    ports = dict(zip(program.input_names, program.main.inputs, strict=True))
    return {
        atom.name: actual
        for name in given.keys() & ports.keys()
        for size, actual in zip(ports[name].shape, given[name].shape, strict=False)
        if isinstance(atom := dims.as_atom(size), dims.Symbol)
    }


def _choose_sizes(program: Program, given: Mapping[str, Array]) -> dict[str, int]:
    sizes = given_sizes(program, given)
    for symbol in (s for value in program.main.inputs for s in dims.symbols(value.type.size)):
        low, high = program.bounds.get(symbol.name, (0, _GENERATED_SIZE))
        sizes.setdefault(symbol.name, min(max(_GENERATED_SIZE, low), high))
    return sizes


def _require_room(program: Program, sizes: Mapping[str, int]) -> None:
    """A check keeps every tensor, so it needs far more memory than a run."""
    bounds = {name: (size, size) for name, size in sizes.items()}
    values = {*program.main.inputs, *program.main.outputs}
    for node in program.main.walk():
        if not isinstance(node.op, (*VIEWS, ops.Weight)):
            values.update(node.results)
    in_f64 = [least_bytes(TensorType(value.shape, F64), bounds) for value in values]
    needed = sum(least_bytes(value.type, bounds) for value in values)
    needed += _TEMPORARIES * max(in_f64, default=0)
    memory = next(device.total_bytes for device in host.devices() if device.name == HOST)
    if needed > memory:
        raise HexirError(
            f"checking the kernels needs about {format_size(needed)}, and this machine has "
            f"{format_size(memory)}; check the model at smaller sizes"
        )


class Checker(Interpreter):
    """Runs a fused program, going on after each kernel from what the compiled one gave."""

    def __init__(
        self, program: Program, compiled: Mapping[Value, Array], *, allows_tf32: bool
    ) -> None:
        super().__init__(program, None)
        self.compiled, self.allows_tf32 = compiled, allows_tf32
        self.functions = ir.SymbolTable(program.module.operation)
        self.calls = 0
        self.worst = 0.0
        self._inside: list[Node] = []

    def compute(self, node: Node, operands: list[Array]) -> list[Array]:
        if not isinstance(node.op, ops.Dispatch):
            return super().compute(node, operands)
        function = self.functions[node.op.kernel]
        if function.is_external:  # A custom kernel with no equivalent is taken at its word.
            if node.result not in self.compiled:
                raise node.error("a custom kernel inside control flow cannot be verified")
            return [self.compiled[node.result]]
        body = Block(function.entry_block)
        self.assign(body.inputs[: len(operands)], operands)
        for inner in body.nodes:
            self.assign(
                inner.results, super().compute(inner, [self.values[x] for x in inner.operands])
            )
        self.calls += 1
        self._inside += body.nodes
        return self._checked(node, [self.values[body.outputs[0]]])

    def control(self, node: Node, operands: list[Array]) -> list[Array]:
        return self._checked(node, super().control(node, operands))

    def _checked(self, node: Node, expected: list[Array]) -> list[Array]:
        if not all(result in self.compiled for result in node.results):
            return expected
        tolerance, may_flip = self._leeway()
        actual = [self.compiled[result] for result in node.results]
        if isinstance(op := node.op.with_sizes(self.sizes), ops.Dispatch) and op.writes:
            # Past the length of a state, the compiled result may hold anything.
            axis, start, count = concrete(op.writes)
            written = actual[0].take(range(start, start + count), axis)
            actual = [ops.Update(axis, start).reference(expected[0], written)]
        for want, got in zip(expected, actual, strict=True):
            if want.shape != got.shape:
                raise _difference(node, f"its shape is {got.shape}, not {want.shape}")
            errors = _relative_errors(want, got)
            wrong = errors > (tolerance if want.dtype in FLOATS else 0)
            if wrong.sum() > may_flip * wrong.size:
                at = np.unravel_index(errors.argmax(), errors.shape)
                raise _difference(
                    node,
                    f"{wrong.sum()} of {wrong.size} elements are wrong; "
                    f"at {list(map(int, at))} it gives {got[at]}, not {want[at]}",
                )
            self.worst = max(self.worst, errors[~wrong].max(initial=0))
        self._inside = []
        return actual

    def _leeway(self) -> tuple[float, float]:
        dtypes = {value.dtype for node in self._inside for value in (*node.operands, node.result)}
        if F32 in dtypes and self.allows_tf32:
            dtypes.add(F16)
        tolerance = max((_TOLERANCES.get(dtype, 0.0) for dtype in dtypes), default=0.0)
        if any(isinstance(x.op, ops.Dequantize) and x.op.int8_products for x in self._inside):
            tolerance = max(tolerance, _INT8_PRODUCTS_TOLERANCE)
        return tolerance, _MAY_FLIP if any(map(_can_flip, self._inside)) else 0


class _SpotChecker(Checker):
    """Checks only what calls an `unchecked` kernel, and goes on after a difference."""

    unchecked: set[str]
    wrong: set[str]

    def compute(self, node: Node, operands: list[Array]) -> list[Array]:
        return self._spot(node, partial(super().compute, node, operands))

    def control(self, node: Node, operands: list[Array]) -> list[Array]:
        return self._spot(node, partial(super().control, node, operands))

    def _spot(self, node: Node, check: Callable[[], list[Array]]) -> list[Array]:
        if not node.results or node.results[0] not in self.compiled:
            return check()
        nodes = [node, *(inner for body in node.bodies for inner in body.walk())]
        called = {x.op.kernel for x in nodes if isinstance(x.op, ops.Dispatch)}
        if called & self.unchecked:
            self.unchecked -= called
            try:
                check()
            except HexirError:
                self.wrong.update(called)
                self._inside = []
        return [self.compiled[result] for result in node.results]


def _can_flip(node: Node) -> bool:
    if not any(x.dtype in FLOATS and x.producer and x.producer.operands for x in node.operands):
        return False
    is_step = isinstance(node.op, ops.Round | ops.Floor | ops.Ceil | ops.Sign | ops.Mod | ops.Rem)
    return is_step or node.result.dtype not in FLOATS


def _relative_errors(want: Array, got: Array) -> Array:
    if want.dtype not in FLOATS:
        return np.asarray(want != got, np.float64)
    a, b = want.astype(np.float64), got.astype(np.float64)
    scale = np.abs(a[np.isfinite(a)]).max(initial=0) or 1
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(np.abs(a - b) / scale, nan=np.inf)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, errors)


def _difference(node: Node, detail: str) -> HexirError:
    inside = (name for body in node.bodies for inner in body.walk() for name in inner.names)
    names = ", ".join(f"'{name}'" for name in dict.fromkeys([*node.names, *inside]))
    what = (
        f"kernel {node.op.kernel} on {node.device}"
        if isinstance(node.op, ops.Dispatch)
        else node.op.name
    )
    return HexirError(f"{names or 'a node'} ({what}) differs from NumPy: {detail}")
