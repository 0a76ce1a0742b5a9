"""The bound of one box: its relaxation, solved by the dual simplex."""

import numpy as np

from exactrepair.core.arrays import Floats
from exactrepair.solvers.exact.cuts import separate
from exactrepair.solvers.exact.jit import forced, inlined, inner
from exactrepair.solvers.exact.safe import certify
from exactrepair.solvers.exact.simplex import (
    BASIC,
    BOUND,
    KIND,
    POINT,
    SIDE,
    VIOLATION,
    Basis,
    BilinearProgram,
    Row,
    bound_slopes,
    dot,
    evaluate,
    pivot,
    ratio_test,
    release,
    restart,
    retire,
    row_slopes,
    take_variable,
)
from exactrepair.solvers.exact.tape import (
    HALTED,
    WORK,
    Scratch,
)

FEASIBLE = 2e-13
"""The largest violation in a repair, in a table of mass 1."""

STEP_WORK, EXPRESSION_WORK = 1000, 10
"""With half the inverse's entries, these fit a step's time on tables from 2 x 2 to 8 x 8."""

# Set by trials on seeded 6 x 6 and 8 x 8 tables; a factor of two in any of them changes little.
_STEPS_A_POOL = 8  # then, or when its best score falls to the next share, the pool is filled again
_FEWEST_ROWS_FOR_EDGES = 24  # in a smaller basis, the steepest edge saves no steps
_STALE = 0.1

_STEPS_A_ROW = 12  # only cycling takes so many
_LARGEST_ROOM = 0.1  # keeps the tolerance sensible while there is no incumbent


@inner
def relax(
    program: BilinearProgram,
    box: Floats,
    basis: Basis,
    cutoff: float,
    looseness: float,
    scratch: Scratch,
) -> float:
    """Add rows until the bound passes ``cutoff`` or little is violated.

    Violations below ``looseness`` times the distance to the cutoff are left. Returns a proved
    bound on the box.
    """
    values, row, rho, alpha = scratch.values, scratch.row, scratch.rho, scratch.alpha
    restart(program, box, basis, values, rho)
    pooled, age, floor = 0, 0, 0.0
    for _ in range(_STEPS_A_ROW * (10 + len(basis.inverse))):
        room = cutoff - basis.reals[POINT, len(program.cost)]
        if room < 0 or scratch.counts[HALTED]:
            break
        tolerance = max(FEASIBLE, looseness * min(room, _LARGEST_ROOM))
        if age == 0:
            evaluate(program, basis, values)
            pooled = separate(program, box, values, tolerance, scratch.pool)
        score = _steepest_cut(program, basis, pooled, tolerance, scratch)
        floor = _STALE * score if age == 0 else floor
        if _steepest_bound(box, basis, tolerance, score, row) <= floor:
            if age == 0:
                break
            age = 0
        elif _enter(program, box, basis, scratch):
            age = (age + 1) % _STEPS_A_POOL
        elif certify(program, box, basis, 0.0, row, rho, alpha) + row.reals[SIDE] > 1e-15:
            return np.inf
        else:
            break
    evaluate(program, basis, values)
    take_variable(row, 0, 0.0, 0.0)
    row_slopes(program, basis, row, rho)
    return certify(program, box, basis, 1.0, row, rho, alpha)


@inner
def is_sound(basis: Basis, bound: float, cutoff: float) -> bool:
    """Whether the bound that `relax` proved is near its objective, as it is in a good basis."""
    objective = basis.reals[POINT, basis.reals.shape[1] - 1]
    return bool(abs(objective - bound) <= 0.1 * (cutoff - bound) + FEASIBLE)


@inlined
def _steepest_cut(
    program: BilinearProgram, basis: Basis, pooled: int, tolerance: float, scratch: Scratch
) -> float:
    """Take in hand the pooled row with the steepest edge; return its score, or 0 for none.

    The score is the squared violation over the squared length of the step in the multipliers.
    """
    (start, place, value), point = program.by_expression, basis.reals[POINT]
    best, m = 0.0, _edge_entries(basis)
    for k in range(pooled):
        ints, reals = scratch.pool.ints[k], scratch.pool.reals[k]
        if reals[VIOLATION] <= tolerance:
            continue
        left = program.constant[ints[0]]
        for term in range(start[ints[0]], start[ints[0] + 1]):
            left += value[term] * point[place[term]]
        left = reals[0] * left + reals[1] * point[ints[1]] + reals[2] * point[ints[2]]
        violation = reals[VIOLATION] = reals[SIDE] - left
        if violation > tolerance and violation**2 > best:
            if m:
                row_slopes(program, basis, Row(ints, reals), scratch.rho)
            score = violation**2 / (1 + dot(scratch.rho, scratch.rho, m))
            if score > best:
                best = score
                for line in range(KIND + 1):
                    scratch.row.ints[line], scratch.row.reals[line] = ints[line], reals[line]
    return best


@forced
def _edge_entries(basis: Basis) -> int:
    """How many entries of a step count in its length. In a small basis, none do."""
    m = int(basis.ints[BASIC, basis.ints.shape[1] - 1])
    return m if m >= _FEWEST_ROWS_FOR_EDGES else 0


@forced
def _steepest_bound(box: Floats, basis: Basis, tolerance: float, best: float, row: Row) -> float:
    """As `_steepest_cut`, for the bounds of the basic variables that score above ``best``."""
    m = basis.ints[BASIC, basis.ints.shape[1] - 1]
    entries = _edge_entries(basis)
    for i in range(m):
        j = np.uint64(basis.ints[BASIC, i])
        below, above = box[0, j] - basis.reals[POINT, j], basis.reals[POINT, j] - box[1, j]
        violation = max(below, above)
        if violation > tolerance and violation**2 > best:
            score = violation**2 / (1 + dot(basis.inverse[i], basis.inverse[i], entries))
            if score > best:
                sign, side = (1.0, box[0, j]) if below > above else (-1.0, -box[1, j])
                take_variable(row, basis.ints[BASIC, i], sign, side)
                best, row.reals[VIOLATION] = score, violation
    return best


@inlined
def _enter(program: BilinearProgram, box: Floats, basis: Basis, scratch: Scratch) -> bool:
    """One step of the dual simplex on the row in hand; False if nothing can make way for it."""
    row, rho, alpha, n = scratch.row, scratch.rho, scratch.alpha, len(program.cost)
    row_slopes(program, basis, row, rho)
    bound_slopes(program, basis, row, rho, alpha)
    leaving, m = ratio_test(basis, rho, alpha, scratch.places), basis.ints[BASIC, n]
    if leaving < 0 or (leaving < n and m == len(basis.inverse)):
        return False
    column = leaving - n
    if leaving < n:
        column, rho[m] = m, abs(alpha[leaving])
        release(program, basis, leaving, scratch.marks)
    pivot(basis, row, rho, alpha, column)
    if row.ints[KIND] == BOUND:
        retire(basis, column, box[0, row.ints[0]] == box[1, row.ints[0]])
    scratch.counts[WORK] += STEP_WORK + EXPRESSION_WORK * len(scratch.values) + m * m // 2
    return True
