"""The repairs of single strata that a node of branch and price knows, and what they cost."""

import numpy as np

from exactrepair.core.arrays import Bools, Floats, Ints, spread
from exactrepair.solvers.exact.program import Points
from exactrepair.solvers.exact.strata import PricedStrata

UNSERVED = 1e3
"""The priced cost of a stratum that has no known repair."""

_NOISE = 1e-10  # by which a descent may miss a box's side
_PRICES_KEPT = 4  # a step of column generation asks about the same two again and again


class Bundle:
    """Repairs of the strata, as `Points`. None is ever taken out."""

    def __init__(self, strata: PricedStrata, boxes: Floats) -> None:
        self.strata, self.boxes = strata, boxes
        self.points = self._room = Points(np.arange(0), strata.costs[:0])
        self._priced: dict[bytes, tuple[Floats, Floats, Floats]] = {}

    def __len__(self) -> int:
        return len(self.points.owners)

    @property
    def factors(self) -> Floats:
        return self.points.values[:, self.strata.template.factors]

    def q(self, chosen: Ints) -> Floats:
        """The tables of some repairs."""
        (owners, values), template = self.points.take(chosen), self.strata.template
        own = self.strata.constants[owners[:, None], template.cells]
        return np.asarray(np.maximum(own + values @ template.changes.T, 0.0))

    def holds(self, points: Points) -> Bools:
        """Whether each point lies in its stratum's box."""
        factors, box = points.values[:, self.strata.template.factors], self.boxes[points.owners]
        inside = (factors >= box[:, 0] - _NOISE) & (factors <= box[:, 1] + _NOISE)
        return np.asarray(inside.all(axis=1))

    def add(self, points: Points) -> None:
        first, last = len(self), len(self) + len(points.owners)
        if last > len(self._room.owners):
            self._room = Points._make(
                np.resize(part, (2 * last, *part.shape[1:])) for part in self.points
            )
        for room, new in zip(self._room, points, strict=True):
            room[first:last] = new
        self.points = self._room.take(slice(last))

    def priced(self, prices: Floats) -> Floats:
        """Each repair's cost at these prices."""
        return self._at(prices)[1]

    def least(self, prices: Floats) -> Floats:
        """Each stratum's least cost at these prices."""
        return self._at(prices)[2]

    def model(self, prices: Floats) -> float:
        """The Lagrangian as these repairs show it: never below the true one."""
        return self.strata.lagrangian(prices, self.least(prices))

    def _at(self, prices: Floats) -> tuple[Floats, Floats, Floats]:
        """The costs of each stratum's variables, of each repair, and of each stratum's cheapest."""
        key, strata = prices.tobytes(), self.strata
        if (found := self._priced.pop(key, None)) is None:
            found = strata.priced(prices), np.zeros(0), np.full(len(strata.unit), UNSERVED)
        costs, each, least = found
        if len(each) < len(self):
            points = self.points.take(slice(len(each), None))
            new, least = points.costs(costs), least.copy()
            np.minimum.at(least, points.owners, new)
            found = costs, np.append(each, new), least
        self._priced[key] = found
        if len(self._priced) > _PRICES_KEPT:
            del self._priced[next(iter(self._priced))]
        return found

    def cheapest(self, prices: Floats, count: int) -> Ints:
        """For each stratum, so many of its repairs in order of their cost; then -1."""
        owners, found = self.points.owners, np.full((len(self.boxes), count), -1)
        order = np.lexsort((self.priced(prices), owners))
        owner, rank = spread(np.bincount(owners))
        found[owner[rank < count], rank[rank < count]] = order[rank < count]
        return found

    def far_apart(self, prices: Floats, count: int, among: int) -> Ints:
        """For each stratum its cheapest repair, then in turn the farthest from those so far.

        They are taken ``among`` its cheapest, and repeat if those are too few.
        """
        if not len(self):
            return self.cheapest(prices, count)
        pool = self.cheapest(prices, min(among, np.bincount(self.points.owners).max()))
        pool, each = np.where(pool < 0, pool[:, :1], pool), np.arange(len(pool))
        factors, distances, places = self.factors[pool], np.full(pool.shape, np.inf), [0 * each]
        for _ in range(count - 1):
            away = np.abs(factors - factors[each, places[-1], None]).max(axis=2)
            places.append(np.minimum(distances, away, out=distances).argmax(axis=1))
        return np.take_along_axis(pool, np.array(places).T, axis=1)
