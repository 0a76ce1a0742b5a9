"""A compiled primal simplex for small programs, which starts from any point.

It serves only heuristics, so nothing checks its answers. A variable outside the basis may rest
between its bounds, and a basic one outside its bounds pays a steep price until it is back.
"""

from typing import NamedTuple

import numpy as np

from exactrepair.core.arrays import Bools, Floats, Ints
from exactrepair.solvers.exact.jit import forced, inner, summing
from exactrepair.solvers.exact.simplex import Places, Sparse, dot

TOLERANCE = 1e-11
"""How far a variable may lie outside its bounds, in a table of mass 1."""

_DUALS, _COLUMN, _LOW, _HIGH = range(4)  # the lines of Tableau.lines

_PENALTY = 1e3  # in dearest costs
_LEAST_GAIN = 1e-9  # of the dearest cost, for a unit of a variable; less is rounding
_SMALLEST_PIVOT, _SMALLEST_FIRST_PIVOT = 1e-8, 1e-5
_STEPS_A_ROW = 20  # only cycling takes so many
_ROUNDS = 4  # a variable that reaches its bound without leaving the basis still pays in that round


class Tableau(NamedTuple):
    """Minimise ``cost @ x`` within the ``bounds``, with ``matrix @ x = 0``.

    The matrix is held by columns. Its last ones are minus the identity: a slack for each row.

    Attributes
    ----------
    columns
        The column of each of the matrix's terms.
    x, basic
        The point, and which variables are basic. Before a solve, both are only wishes.
    head, inverse
        The basic variable of each row of the basis's dense inverse.
    reduced, lines
        Work space, for each variable and for each row.
    """

    matrix: Sparse
    columns: Places
    cost: Floats
    bounds: Floats
    x: Floats
    basic: Bools
    head: Ints
    inverse: Floats
    reduced: Floats
    lines: Floats


def tableau(matrix: Sparse, rows: int) -> Tableau:
    """A program whose costs, bounds and point are yet to be set."""
    width = len(matrix.start) - 1
    return Tableau(
        matrix,
        np.arange(width, dtype=np.uint32).repeat(np.diff(matrix.start)),
        np.zeros(width),
        np.zeros((2, width)),
        np.zeros(width),
        np.zeros(width, dtype=bool),
        np.zeros(rows, dtype=np.int64),
        np.zeros((rows, rows)),
        np.zeros(width),
        np.zeros((_HIGH + 1, rows)),
    )


@inner
def minimise(lp: Tableau, counts: Ints) -> float:
    """The cost at the last point; infinite unless it is feasible. Adds the steps to a count."""
    dearest, steps, last = 1.0, 0, _STEPS_A_ROW * len(lp.head)
    for cost in lp.cost:
        dearest = max(dearest, abs(cost))
    _factor(lp)
    for _ in range(_ROUNDS):
        outside, before = _set_duals(lp, _PENALTY * dearest), steps
        while steps < last and _step(lp, _LEAST_GAIN * dearest):
            steps += 1
        if not outside or steps == before:
            break
    counts[0] += steps + len(lp.head) // 4  # The first basis takes about that long.
    total = 0.0
    for j in range(len(lp.x)):
        inside = lp.bounds[0, j] - 10 * TOLERANCE <= lp.x[j] <= lp.bounds[1, j] + 10 * TOLERANCE
        total += lp.cost[j] * lp.x[j] if inside else np.inf
    return total


@summing
def _factor(lp: Tableau) -> None:
    """Bring the wished variables into a basis of slacks, and solve for the basic ones."""
    (start, row, value), m, x = lp.matrix, len(lp.head), lp.x
    n, column = len(x) - m, lp.lines[_COLUMN]
    for i in range(m):
        for k in range(m):
            lp.inverse[i, k] = 0.0
        lp.inverse[i, i], lp.head[i] = -1.0, n + i
    for j in range(n):
        if lp.basic[j]:
            _transform(lp, j)
            place, largest = -1, _SMALLEST_FIRST_PIVOT
            for i in range(m):
                if abs(column[i]) > largest and not lp.basic[lp.head[i]]:
                    place, largest = i, abs(column[i])
            lp.basic[j] = place >= 0
            if place >= 0:
                _exchange(lp, place, j)
    for i in range(m):
        lp.basic[lp.head[i]], column[i] = True, 0.0
    for j in range(len(x)):
        x[j] = min(max(x[j], lp.bounds[0, j]), lp.bounds[1, j])
        if x[j] != 0:
            for term in range(start[j], start[j + 1]):
                column[row[term]] += value[term] * x[j]
    for i in range(m):
        x[lp.head[i]] -= dot(lp.inverse[i], column, m)


@inner
def _set_duals(lp: Tableau, penalty: float) -> bool:
    """Give each basic variable its range, which ends at any bound that it breaks; say if so."""
    duals, outside = lp.lines[_DUALS], False
    for k in range(len(duals)):
        duals[k] = 0.0
    for i, j in enumerate(lp.head):
        low, high, cost = lp.bounds[0, j], lp.bounds[1, j], lp.cost[j]
        if lp.x[j] < low - TOLERANCE:
            low, high, cost, outside = -np.inf, low, cost - penalty, True
        elif lp.x[j] > high + TOLERANCE:
            low, high, cost, outside = high, np.inf, cost + penalty, True
        lp.lines[_LOW, i], lp.lines[_HIGH, i] = low, high
        if cost != 0:
            for k in range(len(duals)):
                duals[k] += cost * lp.inverse[i, k]
    return outside


@forced
def _step(lp: Tableau, least_gain: float) -> bool:
    """Move the variable that gains most for a unit, as far as it can go. False if none gains."""
    x, lines, entering = lp.x, lp.lines, _choose(lp, least_gain)
    if entering < 0:
        return False
    reduced = lp.reduced[entering]
    sign = 1.0 if reduced < 0 else -1.0
    _transform(lp, entering)
    place, length = _ratio_test(lp, sign, abs(lp.bounds[int(reduced < 0), entering] - x[entering]))
    x[entering] += sign * length
    for i, j in enumerate(lp.head):
        x[j] -= sign * length * lines[_COLUMN, i]
    if place >= 0:
        lp.basic[lp.head[place]], lp.basic[entering] = False, True
        lines[_LOW, place], lines[_HIGH, place] = lp.bounds[0, entering], lp.bounds[1, entering]
        _exchange(lp, place, entering)
        for k in range(len(lp.head)):
            lines[_DUALS, k] += reduced * lp.inverse[place, k]
    return bool(length < np.inf)


@summing
def _choose(lp: Tableau, least_gain: float) -> int:
    """The variable with room to move whose reduced cost is steepest; -1 if none gains enough."""
    (_, row, value), reduced, duals, x = lp.matrix, lp.reduced, lp.lines[_DUALS], lp.x
    low, high, chosen = lp.bounds[0], lp.bounds[1], -1
    for j in range(len(x)):
        reduced[j] = lp.cost[j]
    for term in range(len(value)):  # One flat loop has no branch that is hard to predict.
        reduced[lp.columns[term]] -= value[term] * duals[row[term]]
    for j in range(len(x)):
        falls, rises = x[j] - low[j] > TOLERANCE, high[j] - x[j] > TOLERANCE
        reduced[j] *= (((reduced[j] > 0) & falls) | ((reduced[j] < 0) & rises)) & ~lp.basic[j]
    for j in range(len(x)):
        if abs(reduced[j]) > least_gain:
            chosen, least_gain = j, abs(reduced[j])
    return chosen


@forced
def _ratio_test(lp: Tableau, sign: float, room: float) -> tuple[int, float]:
    """Harris's ratio test: the row whose variable leaves, or -1 for none; and the step's length."""
    lines, limit = lp.lines, room
    for i, j in enumerate(lp.head):
        fall = sign * lines[_COLUMN, i]
        if abs(fall) > _SMALLEST_PIVOT:
            left = lp.x[j] - lines[_LOW, i] if fall > 0 else lines[_HIGH, i] - lp.x[j]
            limit = min(limit, (max(left, 0.0) + TOLERANCE / 10) / abs(fall))
    place, length, largest = -1, room, _SMALLEST_PIVOT
    for i, j in enumerate(lp.head if limit < room else lp.head[:0]):
        fall = sign * lines[_COLUMN, i]
        if abs(fall) > largest:
            left = lp.x[j] - lines[_LOW, i] if fall > 0 else lines[_HIGH, i] - lp.x[j]
            if left <= limit * abs(fall):
                place, length, largest = i, max(left, 0.0) / abs(fall), abs(fall)
    return place, length


@forced
def _transform(lp: Tableau, j: int) -> None:
    """Variable j's column, in terms of the basic ones."""
    (start, row, value), column = lp.matrix, lp.lines[_COLUMN]
    for i in range(len(column)):
        column[i] = 0.0
    for term in range(start[j], start[j + 1]):
        k, weight = row[term], value[term]
        for i in range(len(column)):
            column[i] += weight * lp.inverse[i, k]


@forced
def _exchange(lp: Tableau, place: int, j: int) -> None:
    """Make the variable whose column was just transformed basic in this place."""
    inverse, column = lp.inverse, lp.lines[_COLUMN]
    scale, column[place], lp.head[place] = 1 / column[place], 0.0, j
    own = inverse[place]
    for k in range(len(own)):
        own[k] *= scale
    for i in range(len(own)):
        if abs(column[i]) > 1e-14:
            other, factor = inverse[i], column[i]
            for k in range(len(own)):
                other[k] -= factor * own[k]
