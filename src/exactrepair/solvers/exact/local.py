"""Local descent in small programs, by successive linear programming.

At a repair with the factors a0 and b0, each product becomes its tangent ``a0 b + a b0 - a0 b0``.
A linear program proposes factors within a trust region. With a fixed at those the tangent is exact,
so a second program gives the next repair.
"""

from typing import NamedTuple

import numpy as np

from exactrepair.core.arrays import Bools, Floats, Ints
from exactrepair.core.run import Run
from exactrepair.solvers.exact.jit import compiled, inner
from exactrepair.solvers.exact.program import Points, Programs, Template, sparse
from exactrepair.solvers.exact.revised import TOLERANCE, Tableau, minimise, tableau

# Radii are shares of a factor's scale. Only the one for shakes was tuned, on real tables.
_FIRST_RADIUS, _RADIUS_A_SHAKE, _WIDEST_RADIUS = 0.02, 0.3, 0.3
_AFTER_A_TURN, _AT_THE_EDGE, _AFTER_A_FAILURE, _WHILE_INFEASIBLE = 0.4, 2.0, 0.25, 5.0
_LEAST_SCALE = 0.1  # lets an emptied stratum fill again
_LEAST_SHAKEN = 0.02  # added to each factor before a shake, which would leave a 0 as it is
_HOPELESS = 0.3  # a descent ends once its step promises less than this share of the way to its aim

_STEP_WORK, _TERM_WORK = 600, 3  # with a quarter of the inverse's entries, these fit a step's time
_ENTRIES_A_CALL = 300_000  # of the starts' inverses: a few milliseconds between looks at the clock


class Limits(NamedTuple):
    """A descent takes at most so many steps, which must each promise so much."""

    steps: int
    least_gain: float


class _Tangents(NamedTuple):
    """The first rows of a tableau, one for each product.

    Attributes
    ----------
    factors, places
        Each row's a and b, and the places of their coefficients among the matrix's values.
    scales, is_a
        For each variable: if it is an a or a b, the variable that is its greatest value, or else
        -1; and whether it is an a.
    """

    factors: Ints
    places: Ints
    scales: Ints
    is_a: Bools


class _WithSlacks(NamedTuple):
    """One program a row. A product's slack has its bounds as if the product were 0."""

    costs: Floats
    bounds: Floats
    aims: Floats


class _Descents(NamedTuple):
    """One descent a row. `descend_each` replaces the points, and enters their costs."""

    owners: Ints
    points: Floats
    radii: Floats
    costs: Floats


class LocalSearch:
    """Descents in the programs of one template, whose expressions keep within some ``domains``.

    Attributes
    ----------
    work
        That of all descents so far.
    """

    def __init__(self, template: Template, domains: Floats) -> None:
        self._template, self._random, self.work = template, np.random.default_rng(0), 0
        program, (q, a, b), n = template.program, template.entries.T, template.variables
        unlimited = template.cells[np.isinf(domains[:, 1, template.cells]).all(axis=0)]
        self._rows = np.append(q, np.setdiff1d(program.limited, np.intersect1d(unlimited, q)))
        (start, place, value), m = program.by_expression, len(self._rows)
        dense, factors, own = -np.eye(m, n + m, n), np.stack([a, b], 1), np.arange(len(q))[:, None]
        for row, e in enumerate(self._rows):
            dense[row, place[start[e] : start[e + 1]]] = value[start[e] : start[e + 1]]
        dense[own, factors] = 1.0
        (columns, rows), scales = dense.T.nonzero(), np.full(n, -1)
        self._lp = tableau(sparse(columns, rows, dense[rows, columns], n + m), m)
        places = (columns * m + rows).searchsorted(factors * m + own)
        scales[factors] = program.scales[factors]
        self._tangents = _Tangents(factors, places, scales, np.isin(np.arange(n), a))

    def margins(self, constants: Floats) -> Points:
        """For each table, a point whose factors are its margins."""
        values = np.zeros((len(constants), self._template.variables))
        q, a, b = self._template.entries.T
        for factor in (a, b):
            np.add.at(values.T, factor, constants[:, q].T)
        return Points(np.arange(len(values)), self._normalised(values))

    def descend(
        self,
        programs: Programs,
        aims: Floats,
        starts: Points,
        shakes: Floats,
        limits: Limits,
        run: Run,
    ) -> tuple[Points, Floats]:
        """From each start, a repair in its owner's program, and the cost; infinite for no repair.

        Each factor's logarithm is first moved at random, by about the start's entry of ``shakes``.
        A descent is given up if it seems unable to reach its program's entry of ``aims``.
        """
        n, lp, m = self._template.variables, self._lp, len(self._rows)
        ranges, slacks = programs.domains[:, :, self._rows], ((0, 0), (0, m))
        ranges[:, :, : len(self._tangents.factors)] = 0.0
        ranges -= programs.constants[:, None, self._rows]
        bounds = np.ascontiguousarray(np.concatenate([programs.domains[:, :, :n], ranges], axis=2))
        stated = _WithSlacks(np.pad(programs.costs, slacks), bounds, aims)
        points = np.pad(self._shaken(starts.values, shakes), slacks)
        radii, costs = _FIRST_RADIUS + _RADIUS_A_SHAKE * shakes, np.full(len(points), np.inf)
        scratch, counts = np.zeros((3, n + m)), np.zeros(1, dtype=np.int64)
        each, step = (starts.owners, points, radii, costs), _ENTRIES_A_CALL // m**2 + 1
        for first in range(0, len(points), step):
            if not run.over:
                some = _Descents._make(part[first : first + step] for part in each)
                descend_each(lp, self._tangents, stated, some, limits, scratch, counts)
        self.work += int(counts[0]) * (_STEP_WORK + _TERM_WORK * len(lp.columns) + m * m // 4)
        return Points(starts.owners, points[:, :n]), costs

    def _shaken(self, values: Floats, shakes: Floats) -> Floats:
        if not shakes.any():
            return values
        factors, values = np.flatnonzero(self._tangents.scales >= 0), values.copy()
        noise = shakes[:, None] * self._random.standard_normal((len(values), len(factors)))
        values[:, factors] = (values[:, factors] + _LEAST_SHAKEN * shakes[:, None]) * np.exp(noise)
        return self._normalised(values)

    def _normalised(self, values: Floats) -> Floats:
        """Each a sums to 1, and each b to its mass."""
        for first_a, first_b, mass, _ in self._template.program.strata.tolist():
            a = values[:, first_a:first_b] + 1e-30
            values[:, first_a:first_b] = a / a.sum(axis=1, keepdims=True)
            values[:, mass], values[:, mass + 1] = values[:, first_b:mass].sum(axis=1), 1.0
        return values


@compiled
def descend_each(
    lp: Tableau,
    tangents: _Tangents,
    programs: _WithSlacks,
    starts: _Descents,
    limits: Limits,
    scratch: Floats,
    counts: Ints,
) -> None:
    """``scratch`` has three lines as long as a point. The steps of the simplex are counted."""
    radius, step, last_step = scratch[0], scratch[1], scratch[2]
    for k, owner in enumerate(starts.owners):
        bounds, point, best = programs.bounds[owner], starts.points[k], np.inf
        for j in range(len(point)):
            lp.x[j] = point[j] = min(max(point[j], bounds[0, j]), bounds[1, j])
            lp.cost[j], radius[j], last_step[j] = programs.costs[owner, j], starts.radii[k], 0.0
            lp.basic[j] = bounds[0, j] + TOLERANCE < point[j] < bounds[1, j] - TOLERANCE
        for _ in range(limits.steps):
            _linearise(lp, tangents, bounds, radius, False)
            promised = minimise(lp, counts)
            if promised == best == np.inf:
                for j in range(len(point)):
                    lp.x[j], radius[j] = point[j], _WHILE_INFEASIBLE * radius[j]
                continue
            if best - promised < max(limits.least_gain, _HOPELESS * (best - programs.aims[owner])):
                break
            for j in range(len(point)):
                step[j] = lp.x[j] - point[j]
            _linearise(lp, tangents, bounds, radius, True)
            cost = minimise(lp, counts)
            _resize(tangents, point, scratch, cost < best)
            for j in range(len(point)):
                lp.x[j] = point[j] = lp.x[j] if cost < best else point[j]
            best = min(best, cost)
        starts.costs[k] = best


@inner
def _linearise(
    lp: Tableau, tangents: _Tangents, bounds: Floats, radius: Floats, fixed: bool
) -> None:
    """Take the tangents at the point. Each a is ``fixed``, or all factors keep within a radius."""
    n, x = len(tangents.scales), lp.x
    for j in range(len(x)):
        low, high = bounds[0, j], bounds[1, j]
        if j < n and tangents.scales[j] >= 0 and (tangents.is_a[j] or not fixed):
            reach = 0.0 if fixed else radius[j] * max(x[tangents.scales[j]], _LEAST_SCALE)
            low, high = max(low, x[j] - reach), min(high, x[j] + reach)
        lp.bounds[0, j], lp.bounds[1, j] = low, high
    for row in range(len(tangents.factors)):
        a, b = x[tangents.factors[row, 0]], x[tangents.factors[row, 1]]
        lp.matrix.value[tangents.places[row, 0]], lp.matrix.value[tangents.places[row, 1]] = -b, -a
        lp.bounds[0, n + row] = lp.bounds[1, n + row] = bounds[0, n + row] - a * b


@inner
def _resize(tangents: _Tangents, point: Floats, scratch: Floats, succeeded: bool) -> None:
    """A factor that turns back gets a smaller radius, and one that presses on a larger one."""
    radius, step, last_step = scratch[0], scratch[1], scratch[2]
    for j, scale in enumerate(tangents.scales):
        if scale >= 0:
            if not succeeded:
                radius[j] *= _AFTER_A_FAILURE
            elif step[j] * last_step[j] < 0:
                radius[j] *= _AFTER_A_TURN
            elif abs(step[j]) > 0.99 * radius[j] * max(point[scale], _LEAST_SCALE):
                radius[j] = min(_AT_THE_EDGE * radius[j], _WIDEST_RADIUS)
            last_step[j] = step[j] * succeeded


def first_call() -> None:
    """Have the descent compiled, or loaded from disk."""
    codes, none, rows = np.arange(0), np.zeros(0), np.zeros((0, 0))
    table, lp = codes.reshape(0, 2), tableau(sparse(codes, codes, none, 0), 0)
    tangents, programs = (
        _Tangents(table, table, codes, codes > 0),
        _WithSlacks(rows, rows[None], none),
    )
    starts = _Descents(codes, rows, none, none)
    descend_each(lp, tangents, programs, starts, Limits(0, 0.0), np.zeros((3, 0)), codes)
