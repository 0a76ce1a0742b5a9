"""Neumaier and Shcherbina's safe bound, which holds whatever the multipliers are.

The active rows are summed with the multipliers, and what then remains of the objective is bounded
over the box. So an error in the simplex can weaken a bound, but not make it wrong.
"""

import numpy as np

from exactrepair.core.arrays import Floats
from exactrepair.solvers.exact.jit import forced, inner, summing
from exactrepair.solvers.exact.simplex import (
    BASIC,
    CUT,
    DUAL,
    KIND,
    PRODUCT,
    SIDE,
    Basis,
    BilinearProgram,
    Row,
    bound_slopes,
)

_ROUNDING = 4e-16  # twice the usual rounding error of a sum, relative to its terms


@inner
def certify(
    program: BilinearProgram,
    box: Floats,
    basis: Basis,
    scale: float,
    row: Row,
    rho: Floats,
    alpha: Floats,
) -> float:
    """A lower bound on ``scale · cost - row`` over all feasible points of the box.

    ``rho`` is left holding the multipliers, negated, and ``alpha`` the row plus the weighted rows.
    """
    sides = weigh_rows(program, box, basis, scale, row, rho)
    bound_slopes(program, basis, row, rho, alpha)
    return add_least(sides, box, scale, program.cost, alpha)


@inner
def weigh_rows(
    program: BilinearProgram, box: Floats, basis: Basis, scale: float, row: Row, rho: Floats
) -> float:
    """The constant of the active rows times ``scale · dual - rho``, less that of the row in hand.

    A negative multiplier on a cut is charged its `most_slack`, or else is dropped. ``rho`` is left
    holding the multipliers, negated.
    """
    _, reals, ints = basis
    bound, size = -row.reals[0] * program.constant[row.ints[0]], abs(row.reals[0])
    for k in range(ints[BASIC, len(program.cost)]):
        weight, side = scale * reals[DUAL, k] - rho[k], reals[SIDE, k]
        if weight < 0 and ints[KIND, k] == CUT:
            slack = most_slack(program, box, basis, k)
            weight, side = (weight, side + slack) if slack < np.inf else (0.0, side)
        bound += weight * (side - reals[0, k] * program.constant[ints[0, k]])
        size += abs(weight) * (abs(side) + abs(reals[0, k]))
        rho[k] = -weight
    return float(bound - _ROUNDING * size)


@summing
def add_least(bound: float, box: Floats, scale: float, cost: Floats, alpha: Floats) -> float:
    """``bound`` plus the least of ``(scale · cost - alpha) @ x`` over the box."""
    for j in range(len(alpha)):
        rest, lower, upper = scale * cost[j] - alpha[j], box[0, j], box[1, j]
        bound += rest * (lower if rest > 0 else upper)
    return bound if bound == bound else -np.inf


@forced
def most_slack(program: BilinearProgram, box: Floats, basis: Basis, k: int) -> float:
    """The most by which a repair in the box can exceed an active cut's side; or infinity.

    Only McCormick's rows have such a limit. Theirs is bilinear, and so is greatest at a corner.
    """
    (_, reals, ints), most = basis, -np.inf
    if ints[PRODUCT, k] < 0 or ints[0, k] != program.products[ints[PRODUCT, k], 0]:
        return np.inf
    for corner in range(4):
        a, b = box[corner // 2, ints[1, k]], box[corner % 2, ints[2, k]]
        most = max(most, reals[0, k] * a * b + reals[1, k] * a + reals[2, k] * b)
    return float(max(most - reals[SIDE, k], 0.0))
