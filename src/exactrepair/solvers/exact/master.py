"""The restricted master: it mixes a bundle's repairs so that trade nearly balances.

Its duals are the next prices. Each pays about ``stiffness · volume · distance² / 2`` for its
distance from a centre, as in a proximal bundle method. The mean stratum has mass 1.
"""

from typing import NamedTuple

import numpy as np

from exactrepair.core.arrays import Floats, Ints, sum_by
from exactrepair.core.run import Run
from exactrepair.solvers.exact.bundle import UNSERVED, Bundle
from exactrepair.solvers.exact.mixing import mix
from exactrepair.solvers.exact.program import Points
from exactrepair.solvers.exact.strata import PricedStrata
from exactrepair.transport.builder import ProgramBuilder
from exactrepair.transport.lp import Failure, stack

_LEAST_WEIGHT = 1e-9  # of a repair in its stratum's mixture
_NOISE = 1e-12
_MOST_DENSE_ROWS = 600  # the work of a step grows as their square
_SLACKEST, _LEAST_STIFFNESS = 1e-5, 1e-9  # for no stiffness, at a radius of 1 and at the widest
_MOST_EXCESS = 1e3  # of all rules over their limits, for each stratum
# The distances from the centre at which a linear master's penalty steepens, as a parabola would.
_KNOTS = np.array([0.0, 0.002, 0.008, 0.03, 0.12, 0.5])
_LP_WORK, _CALL_WORK = 3_000_000, 300_000  # a warm solve by HiGHS; the Python around the other


class Pull(NamedTuple):
    """How the prices are held near the centre. With no ``stiffness``, within about ``radius``."""

    stiffness: float
    radius: float


class Mixture(NamedTuple):
    """A solution of the master, in its own units.

    Attributes
    ----------
    used, weights
        The bundle's repairs that are mixed, and the share of each in its stratum.
    imbalance
        The mass by which trade and the rules are out, where that drives prices towards the radius
        or past it; otherwise 0. The Lagrangian may rise beyond ``cost`` at this slope.
    """

    cost: float
    used: Ints
    weights: Floats
    prices: Floats
    imbalance: float


def master(bundle: Bundle) -> "QuadraticMaster | LinearMaster":
    """The quicker master for a bundle's strata."""
    routes, limits = bundle.strata.routes, bundle.strata.limits
    small = routes.is_paired and routes.ports + limits.shape[1] <= _MOST_DENSE_ROWS
    return QuadraticMaster(bundle) if small else LinearMaster(bundle)


def _volumes(strata: PricedStrata) -> Floats:
    """For each price, about the mass that it bears on."""
    routes, mass = strata.routes, strata.mass
    held = strata.constants[:, strata.template.cells[: routes.port.shape[1]]] * mass[:, None]
    traded = sum_by(routes.port.ravel(), held.ravel(), routes.ports)
    ruled = np.full(len(strata.rules.lower), mass.sum() / 3)
    tied = np.full(len(strata.ties.factor), strata.ties.weight)
    return np.concatenate([traded + mass.sum() / max(routes.ports, 1), ruled, tied])


class QuadraticMaster:
    """A dense quadratic program with a row for each price, where each export has a single route.

    Its groups of columns are: each stratum; what exceeds a rule's only limit, with an empty column
    for the rest; and each other rule's two limits.
    """

    def __init__(self, bundle: Bundle) -> None:
        strata, routes, count = bundle.strata, bundle.strata.routes, len(bundle.boxes)
        self._bundle, self._volumes, self.work = bundle, _volumes(strata), 0
        self._tolls = sum_by(routes.start, routes.cost, routes.ports)
        limits = strata.limits / strata.unit.mean()
        rules = np.eye(len(self._volumes))[routes.ports :]
        ends = np.nan_to_num(np.where(np.isinf(limits), limits[::-1], limits), posinf=0, neginf=0)
        ranged = np.flatnonzero(ends.any(axis=0))
        excess = np.vstack([-rules[np.isinf(limits[0])], rules[np.isinf(limits[1])]])
        at_ends = (ends[:, :, None] * rules)[:, ranged].reshape(2 * len(ranged), rules.shape[1])
        self._columns = np.vstack([np.zeros((count + 1, rules.shape[1])), at_ends, excess])
        groups = np.arange(count + 1 + len(ranged))
        self._groups = np.concatenate([groups, groups[count + 1 :], np.full(len(excess), count)])
        self._fixed, self._costs = len(self._groups), UNSERVED * (self._groups < count)
        masses = np.concatenate([strata.mass, [_MOST_EXCESS * count], np.ones(len(ranged))])
        self._x = np.pad(masses, (0, self._fixed - len(masses)))

    def solve(self, centre: Floats, pull: Pull, error: float, run: Run) -> Mixture | None:
        """The cheapest mixture, within an error; None if the run is over."""
        if run.over:
            return None
        self._add(self._bundle.points.take(slice(len(self._x) - self._fixed, None)))
        mass, stiffness = self._bundle.strata.mass, pull.stiffness or _SLACKEST / pull.radius
        scale = (max(stiffness, _LEAST_STIFFNESS) * self._volumes) ** -0.5
        columns, costs = self._columns * scale, self._costs + self._columns @ centre
        x = self._x if pull.stiffness else self._x.copy()  # It would be a poor start for the next.
        tolerance = max(error / len(mass), _NOISE)
        self.work += _CALL_WORK + mix(columns, costs, self._groups, x, tolerance)
        sums, weights = x @ columns, x[self._fixed :] / mass[self._groups[self._fixed :]]
        used, cost = np.flatnonzero(weights > _LEAST_WEIGHT), float(costs @ x + sums @ sums / 2)
        imbalance = np.abs(sums / scale)[np.abs(scale * sums) > pull.radius / 2].sum()
        return Mixture(cost, used, weights[used], centre + scale * sums, float(imbalance))

    def _add(self, points: Points) -> None:
        """An export is priced as its route's cost, less the price of the import at its end."""
        if not len(points.owners):
            return
        strata, (owners, values) = self._bundle.strata, points
        routes, each = strata.routes, np.arange(len(owners))[:, None]
        exports, trade = values[:, strata.exports], np.zeros((len(owners), routes.ports))
        trade[each, routes.inlet[owners]] = values[:, strata.imports]
        trade[each, routes.port[owners]] -= exports
        tolls = (exports * self._tolls[routes.port[owners]]).sum(axis=1)
        self._columns = np.vstack([self._columns, np.hstack([trade, -strata.rule_changes(points)])])
        self._costs = np.append(self._costs, points.costs(strata.costs) + tolls)
        self._groups, self._x = np.append(self._groups, owners), np.append(self._x, 0.0 * owners)


class LinearMaster:
    """A sparse linear program, in which a limited imbalance is on offer at each of a few prices.

    Rows: the routes' nodes, one a stratum, the rules and the ties.
    """

    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._held, self.work = bundle, 0, 0
        strata, routes, program = bundle.strata, bundle.strata.routes, ProgramBuilder()
        nodes, limits = program.equations(routes.nodes), strata.limits
        self._convexity = program.equations(len(strata.mass), strata.mass)
        self._rules = program.rows(limits.shape[1], *limits / strata.unit.mean())
        self._priced = np.append(nodes[routes.ports : 2 * routes.ports], self._rules)
        self._edges = program.variables((2, len(_KNOTS), len(self._priced)))
        program.add(self._priced, self._edges, np.array([1.0, -1.0])[:, None, None])
        program.add(self._convexity, program.variables(len(strata.mass), UNSERVED))
        arcs = program.variables(len(routes.cost), routes.cost)
        program.add(routes.start, arcs, -1.0)
        program.add(routes.end, arcs, 1.0)
        self._fixed, self._volumes = program.variable_count, _volumes(strata)
        self._lp = program.linear(presolve="off")

    def solve(self, centre: Floats, pull: Pull, error: float, run: Run) -> Mixture | None:
        """The cheapest mixture, which is exact; None if the run ends or the solver fails."""
        self._add(self._bundle.points.take(slice(self._held, None)))
        self.work += _LP_WORK
        centre = np.concatenate(self._bundle.strata.valid(centre)[1:3])
        offsets, edges = np.append(_KNOTS[:-1], pull.radius)[:, None], self._edges.ravel()
        steps = np.append(pull.stiffness * np.diff(_KNOTS), np.inf)[:, None] * self._volumes
        self._lp.set_costs(edges, np.ravel([centre + offsets, offsets - centre]))
        self._lp.set_bounds(edges, np.zeros(len(edges)), np.ravel([steps, steps]))
        solution = self._lp.minimise(run, roughly=True)
        if isinstance(solution, Failure):
            return None
        weights = solution.x[self._fixed :] / self._bundle.strata.mass[self._bundle.points.owners]
        used, prices = np.flatnonzero(weights > _LEAST_WEIGHT), solution.duals[self._priced]
        beyond = solution.x[self._edges[:, -1]]
        return Mixture(solution.cost, used, weights[used], prices, beyond[beyond > 1e-9].sum())

    def _add(self, points: Points) -> None:
        strata, (owners, values), blocks = self._bundle.strata, points, []
        routes, changes = strata.routes, strata.rule_changes(points)
        for rows, terms in (
            (routes.port[owners], values[:, strata.exports]),
            (routes.ports + routes.inlet[owners], -values[:, strata.imports]),
            (np.broadcast_to(self._rules, changes.shape), changes),
        ):
            used = np.nonzero(np.abs(terms) > _NOISE)
            blocks.append((rows[used], used[0], terms[used]))
        shares = self._convexity[owners], np.arange(len(owners)), 1.0
        self._lp.add_columns(points.costs(strata.costs), stack(*blocks, shares))
        self._held += len(owners)
