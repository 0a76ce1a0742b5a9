"""The restricted master: the LP that mixes known repairs of the strata so that trade balances."""

from typing import NamedTuple

import numpy as np

from exactrepair.core.arrays import Bools, Floats, Ints, spread, sum_by
from exactrepair.core.run import Run
from exactrepair.solvers.exact.strata import PricedStrata
from exactrepair.transport.builder import ProgramBuilder
from exactrepair.transport.lp import Failure, stack

UNSERVED = 1e3
"""The priced cost of a stratum that has no known repair."""

# The distances from the centre at which the penalty on a price steepens, as a parabola would.
_KNOTS = np.array([0.0, 0.002, 0.008, 0.03, 0.12, 0.5])
_TIE_VOLUME = 1.5  # in the masses that the tied factors divide; tuned on seeded chains
_NOISE = 1e-12
_REPAIRS_A_CELL = 3  # that a node starts with; a basis holds about one


class Mixture(NamedTuple):
    """A solution of the master, in its own units.

    Attributes
    ----------
    used, weights
        The known repairs that are mixed, and the share of each in its stratum.
    balanced
        Whether trade balances and the rules hold, so that ``cost`` is at least the node's best
        Lagrangian bound.
    """

    cost: float
    used: Ints
    weights: Floats
    prices: Floats
    balanced: bool


class Repairs(NamedTuple):
    """Repairs of single strata, one a row, per unit of the stratum's mass.

    ``costs`` are those of the stratum's own moves; ``rules`` also holds the ties' terms.
    """

    owners: Ints
    factors: Floats
    q: Floats
    costs: Floats
    exports: Floats
    imports: Floats
    rules: Floats

    @classmethod
    def of(cls, strata: PricedStrata, owners: Ints, points: Floats) -> "Repairs":
        """From the values of their strata's expressions."""
        costs = (strata.costs[owners] * points[:, : strata.template.variables]).sum(axis=1)
        terms = (
            points[:, strata.exports],
            points[:, strata.imports],
            strata.rule_changes(owners, points),
        )
        kept = (np.where(np.abs(part) > _NOISE, part, 0.0) for part in terms)
        return cls(
            owners,
            points[:, strata.template.factors].copy(),
            points[:, strata.template.cells],
            costs,
            *kept,
        )

    def take(self, chosen: Bools) -> "Repairs":
        return Repairs._make(part[chosen] for part in self)

    def joined(self, other: "Repairs") -> "Repairs":
        return Repairs._make(map(np.concatenate, zip(self, other, strict=True)))

    def within(self, boxes: Floats) -> Bools:
        """Whether each lies in its stratum's box."""
        lower, upper = boxes[self.owners, 0] - _NOISE, boxes[self.owners, 1] + _NOISE
        return np.asarray(((self.factors >= lower) & (self.factors <= upper)).all(axis=1))

    def priced(self, strata: PricedStrata, prices: Floats) -> Floats:
        exports, imports, multipliers, _ = strata.valid(prices)
        costs, routes = self.costs - self.rules @ multipliers, strata.routes
        for amounts, price in (
            (self.exports, exports[routes.port]),
            (self.imports, imports[routes.inlet]),
        ):
            costs += np.einsum("ij,ij->i", amounts, price[self.owners])
        return costs


class Master:
    """Rows: the routes' nodes, one a stratum, the rules and the ties. The mean stratum has mass 1.

    Attributes
    ----------
    known
        The repairs that are its columns. Those that no recent node could use are set aside.
    """

    def __init__(self, strata: PricedStrata) -> None:
        self.strata, self.mass = strata, strata.mass
        routes, program = strata.routes, ProgramBuilder()
        self.known = self._aside = Repairs.of(strata, np.arange(0), strata.constants[:0])
        self._inside = np.zeros(0, dtype=bool)
        nodes, limits = program.equations(routes.nodes), strata.limits
        self._convexity = program.equations(len(self.mass), self.mass)
        self._rules = program.rows(limits.shape[1], *limits / strata.unit.mean())
        self._priced = np.append(nodes[routes.ports : 2 * routes.ports], self._rules)
        self._edges = program.variables((2, len(_KNOTS), len(self._priced)))
        program.add(self._priced, self._edges, np.array([1.0, -1.0])[:, None, None])
        self._artificial = program.variables(len(self.mass), UNSERVED)
        program.add(self._convexity, self._artificial)
        arcs = program.variables(len(routes.cost), routes.cost)
        program.add(routes.start, arcs, -1.0)
        program.add(routes.end, arcs, 1.0)
        self._fixed = program.variable_count
        self._lp = program.linear(presolve="off")
        held = (
            strata.constants[:, strata.template.cells[: routes.port.shape[1]]] * self.mass[:, None]
        )
        traded = sum_by(routes.port.ravel(), held.ravel(), routes.ports)
        typical = self.mass.sum() / max(routes.ports, 1)
        ruled = np.full(len(strata.rules.lower), self.mass.sum() / 3)
        tied = np.full(len(strata.ties.factor), _TIE_VOLUME * strata.ties.weight)
        self._volume = np.concatenate([traded + typical, ruled, tied])

    def add(self, owners: Ints, points: Floats) -> None:
        """Add repairs, given as the values of their strata's expressions."""
        self._add(Repairs.of(self.strata, owners, points))

    def _add(self, new: Repairs) -> None:
        routes, blocks = self.strata.routes, []
        for rows, terms in (
            (routes.port[new.owners], new.exports),
            (routes.ports + routes.inlet[new.owners], -new.imports),
            (np.broadcast_to(self._rules, new.rules.shape), new.rules),
        ):
            blocks.append((rows[used := terms.nonzero()], used[0], terms[used]))
        shares = self._convexity[new.owners], np.arange(len(new.owners)), 1.0
        self._lp.add_columns(new.costs, stack(*blocks, shares))
        self.known = self.known.joined(new)
        self._inside = np.append(self._inside, np.ones(len(new.owners), dtype=bool))

    def priced(self, prices: Floats) -> Floats:
        """Each known repair's cost at these prices; infinite outside the node."""
        return np.where(self._inside, self.known.priced(self.strata, prices), np.inf)

    def least(self, prices: Floats) -> Floats:
        """Each stratum's least cost at these prices, among its known repairs."""
        least = np.full(len(self.mass), UNSERVED)
        np.minimum.at(least, self.known.owners, self.priced(prices))
        return least

    def lagrangian(self, prices: Floats, least: Floats) -> float:
        """The Lagrangian at these prices, if the strata's least costs there are ``least``."""
        return float(self.mass @ least + self.strata.valid(prices)[3] / self.strata.unit.mean())

    def hulls(self, boxes: Floats, prices: Floats, ceilings: Floats) -> Floats:
        """For each stratum, the ranges of the factors over its known repairs below a ceiling.

        A stratum with no such repair in its box gets the whole box.
        """
        every, hulls = self.known.joined(self._aside), boxes.copy()
        cheap = every.within(boxes) & (every.priced(self.strata, prices) <= ceilings[every.owners])
        for stratum in np.unique(every.owners[cheap]).tolist():
            factors = every.factors[cheap & (every.owners == stratum)]
            hulls[stratum] = factors.min(axis=0), factors.max(axis=0)
        return hulls

    def restrict(self, boxes: Floats, prices: Floats) -> None:
        """Use only the repairs in these boxes that are cheapest at these prices.

        The columns of the last basis stay in the program, so that it starts from there.
        """
        every, held = self.known.joined(self._aside), len(self._inside)
        inside, costs = every.within(boxes), every.priced(self.strata, prices)
        rank = np.empty(len(costs), dtype=np.int64)
        rank[np.lexsort((costs, ~inside, every.owners))] = spread(np.bincount(every.owners))[1]
        used = inside & (rank < _REPAIRS_A_CELL * self.strata.cells.shape[1])
        used[:held] |= ~self._lp.drop_columns(self._fixed, ~used[:held])
        old = np.arange(len(used)) < held
        self.known, self._inside = every.take(used & old), inside[used & old]
        columns = self._fixed + np.arange(len(self._inside))
        self._lp.set_bounds(columns, np.zeros(len(columns)), np.where(self._inside, np.inf, 0.0))
        self._add(every.take(used & ~old))
        self._aside = every.take(~used)

    def solve(self, centre: Floats, radius: float, stiffness: float, run: Run) -> Mixture | None:
        """The cheapest mixture with prices within ``radius`` of the centre, and drawn towards it.

        Each price pays about ``stiffness · volume · distance² / 2``, as in a proximal bundle
        method. In the master, that is a limited imbalance on offer at each of a few prices.
        """
        offsets, edges = np.append(_KNOTS[:-1], radius)[:, None], self._edges.ravel()
        steps = np.append(stiffness * np.diff(_KNOTS), np.inf)[:, None] * self._volume
        self._lp.set_costs(edges, np.ravel([centre + offsets, offsets - centre]))
        self._lp.set_bounds(edges, np.zeros(len(edges)), np.ravel([steps, steps]))
        solution = self._lp.minimise(run, roughly=True)
        if isinstance(solution, Failure):
            return None
        weights = solution.x[self._fixed :] / self.mass[self.known.owners]
        used, balanced = np.flatnonzero(weights > 1e-9), solution.x[edges].sum() < 1e-9
        return Mixture(solution.cost, used, weights[used], solution.duals[self._priced], balanced)
