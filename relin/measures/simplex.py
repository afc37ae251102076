"""Constraint generation on HiGHS: solve on a few rows, add the worst violators, and warm-start."""

import highspy
import numpy as np

from relin.measures.program import GAP, Program, smallest

ROWS_PER_ROUND = 32
OPTIONS: dict[str, bool | str | float] = {
    "output_flag": False,
    "presolve": "off",
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,
}


def solve(program: Program, rounds: float = np.inf) -> np.ndarray:
    """Improve the program's bounds for at most this many rounds. Returns the rows it used."""
    r = len(program.best)
    highs = highspy.Highs()
    for option, value in OPTIONS.items():
        highs.setOptionValue(option, value)
    columns = np.arange(r, dtype=np.int32)
    highs.addVars(r, np.zeros(r), np.full(r, np.inf))
    highs.changeColsCost(r, columns, np.ones(r))

    working, rows = np.zeros(0, dtype=int), np.zeros((0, r))
    new = smallest(program.evaluate(program.best), ROWS_PER_ROUND, np.inf)
    while len(new) and rounds > 0 and not program.finished:
        added, n = program.rows(new), len(new)
        starts = np.arange(n, dtype=np.int32) * r
        highs.addRows(
            n, np.ones(n), np.full(n, np.inf), n * r, starts, np.tile(columns, n), added.ravel()
        )
        highs.run()
        if not (solution := highs.getSolution()).value_valid:
            break
        working, rows = np.append(working, new), np.vstack([rows, added])
        program.certify(np.maximum(solution.row_dual, 0), rows)
        values = program.evaluate(np.maximum(solution.col_value, 0))
        values[working] = np.inf
        new = smallest(values, ROWS_PER_ROUND, 1 - GAP / 10)
        rounds -= 1
    return working
