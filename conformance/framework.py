"""Small graphs as cases: many are compiled as one module, and compared with their NumPy meaning."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

import hexir
from hexir import pipeline
from hexir.dialect import dims
from hexir.dialect.builder import Builder
from hexir.dialect.context import ir_context
from hexir.dialect.graph import Program, Value
from hexir.dialect.interpreter import interpret
from hexir.dialect.ops import Op
from hexir.dialect.types import BOOL, F32, FLOATS, DType, TensorType
from hexir.options import Options
from hexir.targets.gpu.matmul import GemmConfig

from conformance.tolerances import Array, Tolerance, assert_close, normwise

Shape: TypeAlias = Sequence[int | str]


@dataclass(frozen=True)
class Case:
    """A graph with one result. Its inputs are named after the case: `y.0`, `y.1` and so on."""

    build: Op | Callable[..., Value]
    """An op, or a function of a builder and the inputs."""
    inputs: Sequence[Array | Shape]
    """Arrays, or the shapes of random ones. The size "n37" is 37, but known only at run time."""
    dtype: DType | list[DType] = F32
    """Of the random inputs: one for all, or one for each."""
    fixed: Collection[int] | None = None
    """If given, all other sizes but 1 are known only at run time. Equal sizes share a name."""
    tolerance: Tolerance = normwise
    folds: bool = True
    """Whether ops on constants and sizes are folded, as in an imported model."""

    def input_types(self) -> list[TensorType]:
        dtypes = self.dtype if isinstance(self.dtype, list) else [self.dtype] * len(self.inputs)
        types = []
        for given, dtype in zip(self.inputs, dtypes, strict=True):
            if isinstance(given, np.ndarray):
                given, dtype = given.shape, given.dtype
            types.append(TensorType(tuple(map(self._dim, given)), dtype))
        return types

    def _dim(self, size: int | str) -> dims.Dim:
        if isinstance(size, str):
            return dims.symbol(size)
        is_fixed = self.fixed is None or size in (1, *self.fixed)
        return size if is_fixed else dims.symbol(f"n{size}")


Cases: TypeAlias = Mapping[str, Case]


def random(shape: Sequence[int], dtype: DType = F32, seed: int = 0) -> Array:
    generator = np.random.default_rng([seed, *shape])
    if dtype in FLOATS:
        return np.asarray(generator.standard_normal(shape)).astype(dtype)
    return np.asarray(generator.integers(0, 2 if dtype == BOOL else 100, shape)).astype(dtype)


def build(cases: Cases) -> Program:
    """One program with an output for each case. Needs `ir_context`."""
    types = {name: case.input_types() for name, case in cases.items()}
    inputs = {f"{name}.{i}": kind for name in cases for i, kind in enumerate(types[name])}
    program = Program.create(inputs, imported=all(case.folds for case in cases.values()))
    g, values, outputs = Builder(program), iter(program.main.inputs), {}
    for name, case in cases.items():
        operands = [next(values) for _ in case.inputs]
        if isinstance(case.build, Op):
            outputs[name] = g(case.build, *operands)
        else:
            outputs[name] = case.build(g, *operands)
    program.set_outputs(outputs)
    return program


def inputs_of(cases: Cases) -> dict[str, Array]:
    inputs = {}
    for name, case in cases.items():
        for i, (given, kind) in enumerate(zip(case.inputs, case.input_types(), strict=True)):
            if not isinstance(given, np.ndarray):
                shape = [int(size[1:]) if isinstance(size, str) else size for size in given]
                given = random(shape, kind.dtype, seed=i)
            inputs[f"{name}.{i}"] = given
    return inputs


def expected_of(cases: Cases, inputs: Mapping[str, Array]) -> dict[str, Array]:
    with ir_context():
        return interpret(build(cases), inputs)


def compile_cases(
    cases: Cases, *, choose_config: Callable[[Sequence[Any]], Any] = itemgetter(0), **options: Any
) -> bytes:
    """A module that is wholly on CUDA, unless the options of `hexir.compile` say otherwise."""
    parsed = Options.parse(**{"placement": "*=cuda", "cpu": "native", **options})
    with ir_context():
        return pipeline.compile_program(build(cases), replace(parsed, choose_config=choose_config))


class TileDoesNotFit(Exception):
    """The tile is not a candidate for this product on this GPU."""


def with_tile(tile: tuple[int, int]) -> Callable[[Sequence[Any]], Any]:
    """A `choose_config` that gives the GPU's products this tile."""

    def choose(configs: Sequence[Any]) -> Any:
        gemms = {x.tile: x for x in reversed(configs) if isinstance(x, GemmConfig)}
        if gemms and tile not in gemms:
            raise TileDoesNotFit(f"{tile} does not fit; these do: {list(gemms)}")
        return gemms[tile] if gemms else configs[0]

    return choose


def load(source: bytes | Path, device: str = "cuda") -> hexir.Module:
    """Without the warning that the simulator took the PTX, since it can run no CUBIN."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*compiled the PTX", hexir.HexirWarning)
        return hexir.load(source, device=device)


def run_cases(cases: Cases, device: str = "cuda", **options: Any) -> dict[str, tuple[Array, Array]]:
    """Each case's result on the device, and by the ops' NumPy meaning."""
    inputs = inputs_of(cases)
    found = load(compile_cases(cases, placement=f"*={device}", **options), device).run(inputs)
    expected = expected_of(cases, inputs)
    return {name: (found[name], expected[name]) for name in cases}


def check_results(
    cases: Cases, found: Mapping[str, Array], expected: Mapping[str, Array] | None = None
) -> None:
    """Names every case that is wrong. Unless `expected` is given, the inputs were `inputs_of`."""
    expected = expected or expected_of(cases, inputs_of(cases))
    wrong = {}
    for name, case in cases.items():
        try:
            assert_close(found[name], expected[name], case.tolerance)
        except AssertionError as error:
            wrong[name] = error
    assert not wrong, f"these are wrong: {list(wrong)}; the first: {next(iter(wrong.values()))}"


def check_cases(cases: Cases, device: str = "cuda", **options: Any) -> None:
    module = load(compile_cases(cases, placement=f"*={device}", **options), device)
    check_results(cases, module.run(inputs_of(cases)))
