"""A mixed integer linear program, and its solution by HiGHS."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from hexir.dialect.types import Array

# A sum of variables, each with its factor.
Terms = list[tuple[int, float]]

_MANY_CHOICES = 200
_OPTIONS = {
    "output_flag": False,
    "threads": 1,
    # A limit on the search, not on its time, so that every machine gets the same answer.
    "mip_max_nodes": 50,
    # Strong branching and restarts take most of the time, and gain little.
    "mip_pscost_minreliable": 0,
    "mip_allow_restart": False,
}


@dataclass
class Model:
    """Variables are numbered, and are at least 0."""

    columns: list[tuple[float, float, bool]] = field(default_factory=list)
    rows: list[tuple[dict[int, float], float, float]] = field(default_factory=list)

    def variable(self, cost: float = 0, high: float = 1, *, is_integer: bool = False) -> int:
        self.columns.append((cost, high, is_integer))
        return len(self.columns) - 1

    def constrain(self, terms: Terms, low: float = -np.inf, high: float = np.inf) -> None:
        factors: dict[int, float] = defaultdict(float)
        for variable, factor in terms:
            factors[variable] += factor
        self.rows.append((factors, low, high))

    def minimise(self, gap: float) -> list[float]:
        """Each variable's value, at a cost within that share of the least."""
        import highspy  # Most compilations never solve anything.

        program = highspy.HighsLp()
        program.num_col_, program.num_row_ = len(self.columns), len(self.rows)
        costs, highs, integers = zip(*self.columns, strict=True)
        program.col_cost_, program.col_upper_ = np.array(costs, float), np.array(highs, float)
        program.col_lower_ = np.zeros(len(costs))
        kinds = highspy.HighsVarType
        program.integrality_ = [kinds.kInteger if flag else kinds.kContinuous for flag in integers]
        factors, program.row_lower_, program.row_upper_ = map(list, zip(*self.rows, strict=True))
        matrix = program.a_matrix_
        matrix.format_ = highspy.MatrixFormat.kRowwise
        matrix.start_ = np.cumsum([0, *map(len, factors)]).tolist()
        matrix.index_ = [variable for row in factors for variable in row]
        matrix.value_ = [factor for row in factors for factor in row.values()]

        def solve(*, is_relaxed: bool, fixed: Mapping[int, float] = {}) -> Array | None:
            solver = highspy.Highs()  # type: ignore[no-untyped-call]
            for option in {**_OPTIONS, "mip_rel_gap": gap, "solve_relaxation": is_relaxed}.items():
                solver.setOptionValue(*option)
            solver.passModel(program)
            for variable, value in fixed.items():
                solver.changeColBounds(variable, value, value)
            solver.run()
            solution = solver.getSolution()
            return np.array(solution.col_value) if solution.value_valid else None

        def whole(values: Array) -> dict[int, float]:
            near = np.flatnonzero(np.array(integers) & (abs(values - values.round()) < 1e-5))
            return {int(variable): float(values[variable].round()) for variable in near}

        def attempts() -> Iterator[Array | None]:
            # Between two devices with no limits this is a minimum cut: the relaxation is whole.
            yield (relaxed := solve(is_relaxed=True))
            # A large search is quicker, and about as good, if it keeps what that has settled.
            if relaxed is not None and sum(integers) > _MANY_CHOICES:
                yield solve(is_relaxed=False, fixed=whole(relaxed))
            yield solve(is_relaxed=False)

        found = (x for x in attempts() if x is not None and len(whole(x)) == sum(integers))
        # With no solution, the first choice of every task stands: its pin, or the host.
        return list(next(found, np.zeros(len(costs))))
