"""A compiled dual simplex for small programs whose rows are made on demand.

A basis is m active rows, each ``Σ coefficient · expression ≥ side``, and m basic variables; every
other variable is at a bound. The basis matrix is kept as its dense inverse. Making a violated row
active keeps the multipliers non-negative, so a child box starts from its parent's basis and no
coefficient is ever rewritten. Nothing read from the inverse is trusted: every bound comes from
`exactrepair.solvers.exact.safe`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exactrepair.core.arrays import Floats, Ints
from exactrepair.solvers.exact.jit import forced, inner, summing

# Lines of Basis.reals and Basis.ints. The first five describe each active row: the coefficients of
# one expression and two variables, and their numbers. A `Row` is held in the same order.
SIDE, DUAL, POINT, REDUCED, SIGN, COST = 3, 4, 5, 6, 7, 8
PRODUCT, KIND, SLOT, BASIC = 3, 4, 5, 6
VIOLATION = DUAL
# Kinds of row. An equation never leaves the basis, and has a free multiplier.
BOUND, CUT, EQUATION = 0, 1, 2

_SMALLEST_PIVOT = 1e-9  # entries are of order 1, and smaller ones are mostly rounding
_DUAL_SLACK = 1e-13  # Harris's tolerance; the bound loses about as much
_GOLDEN = 0.6180339887  # its multiples spread evenly over (0, 1)

Places = NDArray[np.uint32]
"""Indices. Unsigned ones spare the compiled loops a test for counting from the end."""


class Sparse(NamedTuple):
    """A matrix whose line i has ``value`` at ``place``, over ``start[i]:start[i + 1]``."""

    start: Places
    place: Places
    value: Floats


class BilinearProgram(NamedTuple):
    """Minimise ``cost @ x`` with each expression in its range, and some products.

    The expressions are ``constant + A @ x``, with A held both ways. The first n are the variables.

    Attributes
    ----------
    products
        Rows (q, a, b, leave, enter): ``q = a · b``. Where ``leave`` is not -1, it and ``enter``
        are the mass that leaves and enters q's cells, and ``constant[q]`` is their own mass.
    strata
        Rows (first a, first b, mass, first row sum) of each stratum's consecutive expressions;
        the b's end at the mass, and the constant 1 follows it.
    equations
        The expressions that are 0 and hold only factors.
    limited
        The expressions, other than the variables, that have a finite limit.
    scales
        For each factor, the factor that is its greatest value: the stratum's mass, or its 1.
    """

    by_expression: Sparse
    by_variable: Sparse
    products: Ints
    strata: Ints
    equations: Ints
    limited: Ints
    scales: Ints
    constant: Floats
    cost: Floats


class Basis(NamedTuple):
    """The simplex state.

    ``inverse[i, k]`` is the change in the i-th basic variable per unit of slack in the k-th active
    row. A variable's ``SIGN`` is 1 at its lower bound, -1 at its upper one, and 0 if it is basic or
    fixed. Entry n of ``reals[POINT]`` is the objective, and of ``ints[BASIC]`` it is m.
    """

    inverse: Floats
    reals: Floats
    ints: Ints


class Row(NamedTuple):
    """An inequality on its way into the basis."""

    ints: Ints
    reals: Floats


@inner
def begin(program: BilinearProgram, box: Floats, basis: Basis, jitter: float) -> None:
    """Put every variable at its cheaper bound. Costs are lowered a little to break ties."""
    n, reals = len(program.cost), basis.reals
    for j in range(n):
        cost = program.cost[j] - abs(program.cost[j]) * jitter * (j * _GOLDEN % 1.0)
        reals[COST, j] = reals[REDUCED, j] = cost
        reals[SIGN, j], reals[POINT, j] = (1.0, box[0, j]) if cost >= 0 else (-1.0, box[1, j])
        basis.ints[SLOT, j] = -1
    basis.ints[BASIC, n] = 0


@inner
def copy_corner(source: NDArray, target: NDArray, rows: int, columns: int) -> None:
    for i in range(rows):
        for j in range(columns):
            target[i, j] = source[i, j]


@inner
def copy_basis(source: Basis, target: Basis) -> None:
    width = source.ints.shape[1]
    m = source.ints[BASIC, width - 1]
    copy_corner(source.inverse, target.inverse, m, m)
    copy_corner(source.reals, target.reals, len(source.reals), width)
    copy_corner(source.ints, target.ints, len(source.ints), width)


@forced
def evaluate(program: BilinearProgram, basis: Basis, values: Floats) -> None:
    """Every expression at the basis's point."""
    (start, expression, value), reals = program.by_variable, basis.reals
    for e in range(len(values)):
        values[e] = program.constant[e]
    for j in range(len(program.cost)):
        point = reals[POINT, j]
        if point != 0:
            for k in range(start[j], start[j + 1]):
                values[expression[k]] += value[k] * point


@summing
def restart(
    program: BilinearProgram, box: Floats, basis: Basis, values: Floats, miss: Floats
) -> None:
    """Move the variables at bounds to those of a smaller box, and solve for the basic ones.

    As the correction starts from the old point, it also removes that point's rounding errors.
    """
    n, (inverse, reals, ints) = len(program.cost), basis
    m = ints[BASIC, n]
    for j in range(n):
        if reals[SIGN, j] != 0:
            reals[POINT, j] = box[0, j] if reals[SIGN, j] > 0 else box[1, j]
            reals[SIGN, j] *= box[0, j] < box[1, j]
    evaluate(program, basis, values)
    for k in range(m):
        miss[k] = reals[SIDE, k]
        for part in range(3):
            miss[k] -= reals[part, k] * values[ints[part, k]]
    for i in range(m):
        step = 0.0
        for k in range(m):
            step += inverse[i, k] * miss[k]
        reals[POINT, ints[BASIC, i]] += step
    objective = 0.0
    for j in range(n):
        objective += reals[COST, j] * reals[POINT, j]
    reals[POINT, n] = objective


@forced
def take_variable(row: Row, j: int, sign: float, side: float) -> None:
    """Make the row ``sign · x[j] ≥ side``."""
    row.ints[0], row.ints[1], row.ints[2], row.ints[PRODUCT], row.ints[KIND] = j, 0, 0, -1, BOUND
    row.reals[0], row.reals[1], row.reals[2], row.reals[SIDE] = sign, 0.0, 0.0, side


@forced
def row_slopes(program: BilinearProgram, basis: Basis, row: Row, rho: Floats) -> None:
    """The change in a row's left side per unit of slack in each active row."""
    inverse, ints, (start, place, value) = basis.inverse, basis.ints, program.by_expression
    m = ints[BASIC, len(program.cost)]
    for k in range(m):
        rho[k] = 0.0
    for part in range(3):
        if row.reals[part] == 0:
            continue
        for term in range(start[row.ints[part]], start[row.ints[part] + 1]):
            slot, weight = ints[SLOT, place[term]], row.reals[part] * value[term]
            if slot >= 0:
                for k in range(m):
                    rho[k] += weight * inverse[slot, k]


@forced
def bound_slopes(
    program: BilinearProgram, basis: Basis, row: Row, rho: Floats, alpha: Floats
) -> None:
    """The row less ``rho`` times the active rows: its change per unit of each nonbasic variable."""
    (_, reals, ints), (start, place, value) = basis, program.by_expression
    n = len(program.cost)
    for j in range(n):
        alpha[j] = 0.0
    for term in range(start[row.ints[0]], start[row.ints[0] + 1]):
        alpha[place[term]] = row.reals[0] * value[term]
    alpha[row.ints[1]] += row.reals[1]
    alpha[row.ints[2]] += row.reals[2]
    for k in range(ints[BASIC, n]):
        if rho[k] != 0:
            e, weight = np.uint64(ints[0, k]), rho[k] * reals[0, k]
            for term in range(start[e], start[e + np.uint64(1)]):
                alpha[place[term]] -= weight * value[term]
            alpha[np.uint64(ints[1, k])] -= rho[k] * reals[1, k]
            alpha[np.uint64(ints[2, k])] -= rho[k] * reals[2, k]


@summing
def dot(first: Floats, second: Floats, length: int) -> float:
    """The scalar product of two vectors' first entries."""
    total = 0.0
    for k in range(length):
        total += first[k] * second[k]
    return total


@forced
def ratio_test(basis: Basis, rho: Floats, alpha: Floats, places: Places) -> int:
    """Harris's ratio test: the variable j or active row n + k to release; -1 if none helps."""
    _, reals, ints = basis
    n = reals.shape[1] - 1
    count = np.uint64(0)
    for j in range(n):
        places[count] = j
        count += np.uint64(reals[SIGN, j] * alpha[j] > _SMALLEST_PIVOT)
    variables = count
    for k in range(ints[BASIC, n]):
        places[count] = k
        count += np.uint64((rho[k] > _SMALLEST_PIVOT) & (ints[KIND, k] == CUT))
    limit = np.inf
    for at in places[:variables]:
        limit = min(
            limit, (max(reals[SIGN, at] * reals[REDUCED, at], 0.0) + _DUAL_SLACK) / abs(alpha[at])
        )
    for at in places[variables:count]:
        limit = min(limit, (max(reals[DUAL, at], 0.0) + _DUAL_SLACK) / rho[at])
    chosen, largest = -1, 0.0
    for at in places[:variables]:
        slope = abs(alpha[at])
        if reals[SIGN, at] * reals[REDUCED, at] <= limit * slope and slope > largest:
            chosen, largest = int(at), slope
    for at in places[variables:count]:
        if reals[DUAL, at] <= limit * rho[at] and rho[at] > largest:
            chosen, largest = n + int(at), rho[at]
    return chosen


@forced
def release(program: BilinearProgram, basis: Basis, j: int, marks: Floats) -> None:
    """Make variable j basic, with its bound as one more active row. ``marks`` is and stays 0."""
    (inverse, reals, ints), (start, expression, value) = basis, program.by_variable
    n = len(program.cost)
    m, sign = ints[BASIC, n], reals[SIGN, j]
    for term in range(start[j], start[j + 1]):
        marks[expression[term]] = sign * value[term]
    for i in range(m):
        inverse[m, i] = 0.0
    for k in range(m):  # The new column is gathered in the new row, where it is contiguous.
        entry = 0.0
        for part in range(3):
            entry += reals[part, k] * marks[np.uint64(ints[part, k])]
        if entry != 0:
            for i in range(m):
                inverse[m, i] -= entry * inverse[i, k]
    for i in range(m):
        inverse[i, m], inverse[m, i] = inverse[m, i], 0.0
    for term in range(start[j], start[j + 1]):
        marks[expression[term]] = 0.0
    inverse[m, m], reals[DUAL, m] = sign, sign * reals[REDUCED, j]
    ints[SLOT, j], ints[BASIC, m], ints[BASIC, n], reals[SIGN, j] = m, j, m + 1, 0.0


@forced
def pivot(basis: Basis, row: Row, rho: Floats, alpha: Floats, column: int) -> None:
    """Make a violated row active in place of the active row ``column``."""
    inverse, reals, ints = basis
    n = reals.shape[1] - 1
    m, scale, violation = ints[BASIC, n], 1.0 / rho[column], row.reals[VIOLATION]
    for i in range(m):
        factor = inverse[i, column] * scale
        if abs(factor) > 1e-15:
            for k in range(m):
                inverse[i, k] -= factor * rho[k]
            reals[POINT, np.uint64(ints[BASIC, i])] += factor * violation
        inverse[i, column] = factor
    step = max(reals[DUAL, column], 0.0) * scale
    for k in range(m):
        reals[DUAL, k] -= step * rho[k]
    for j in range(n):
        reals[REDUCED, j] -= step * alpha[j]
    for line in range(KIND + 1):
        ints[line, column], reals[line, column] = row.ints[line], row.reals[line]
    reals[DUAL, column] = step
    reals[POINT, n] += step * violation


@forced
def retire(basis: Basis, column: int, fixed: bool) -> None:
    """Take an active row that is a variable's bound out of the inverse, with that variable."""
    inverse, reals, ints = basis
    n = reals.shape[1] - 1
    m, j, sign = ints[BASIC, n] - 1, ints[0, column], reals[0, column]
    reals[POINT, j], reals[REDUCED, j] = sign * reals[SIDE, column], sign * reals[DUAL, column]
    reals[SIGN, j], slot, last = 0.0 if fixed else sign, ints[SLOT, j], ints[BASIC, m]
    for k in range(m + 1):
        inverse[slot, k] = inverse[m, k]
    for i in range(m if column < m else 0):
        inverse[i, column] = inverse[i, m]
    for line in range(KIND + 1):
        ints[line, column], reals[line, column] = ints[line, m], reals[line, m]
    ints[SLOT, last], ints[BASIC, slot] = slot, last
    ints[SLOT, j], ints[BASIC, n] = -1, m
