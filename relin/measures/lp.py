"""The paper's measure: equation 3 with the operator restricted to M = diag(√x) Uᵀ.

minimise c·x   subject to   Ax ≥ 1, x ≥ 0      c = σ², A = (NᵀU) ⊙ (NᵀU), error = c·x / p
"""

import numpy as np

from relin.measures import interior, simplex
from relin.measures.certificate import Solution
from relin.measures.program import GAP, Program
from relin.measures.span import Span

#: Simplex wins while few directions are in use, and then it has finished in this many rounds.
SIMPLEX_ROUNDS = 4


def solve(span: Span, deadline: float = np.inf) -> Solution:
    """`deadline` is on the clock of `time.monotonic`."""
    if not span.constrained.any():
        return span.solution(np.zeros((span.a.shape[1], 0)), 0.0)
    program = Program(span, deadline)
    working = simplex.solve(program, SIMPLEX_ROUNDS)
    if not program.finished:
        interior.solve(program, working)
    if program.gap > 10 * GAP:  # the normal equations lost their precision first
        simplex.solve(program)
    return span.solution(np.diag(np.sqrt(program.best))[:, program.best > 0], program.lower)
