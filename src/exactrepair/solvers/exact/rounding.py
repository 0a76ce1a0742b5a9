"""Repairs of a whole subproblem, from the mixtures of branch and price."""

import numpy as np

from exactrepair.core.arrays import Floats, Ints, sum_by
from exactrepair.core.grid import Grid
from exactrepair.core.run import Run
from exactrepair.solvers.descent import descend
from exactrepair.solvers.exact.bundle import Bundle
from exactrepair.solvers.exact.master import Mixture
from exactrepair.solvers.exact.parts import Subproblems
from exactrepair.transport.factored import Factored
from exactrepair.transport.finish import CheapestFlow, Flow, flow_plan
from exactrepair.transport.network import network

# Past these sizes, one LP over all cells, or a descent's dozens, take seconds.
_MOST_CELLS_TO_COMPLETE = 30_000
_MOST_CELLS_TO_DESCEND = 3_000
_MOST_CELLS_TO_COMPLETE_TWICE = 600  # in more, a completion takes longer than a round of pricing


class Rounding:
    """Offers what it finds to the subproblem's state.

    Attributes
    ----------
    prices
        The transport prices of the flat cells at the last repair, if there is one.
    """

    def __init__(self, part: Subproblems, grid: Grid) -> None:
        self._part, self._grid = part, grid
        self._model: Factored | None = None
        self.prices: Floats | None = None
        if grid.p.size <= _MOST_CELLS_TO_COMPLETE:
            self._model = Factored(grid, network(grid), grid.layouts)

    def round(self, bundle: Bundle, mixture: Mixture, run: Run) -> None:
        """Complete each stratum's heaviest repair, and its mean one, which may keep the rules."""
        used, weights = mixture.used, mixture.weights
        order = np.argsort(-weights * bundle.q(used).sum(axis=1))
        heaviest = order[np.unique(bundle.points.owners[used[order]], return_index=True)[1]]
        self.complete(_table(bundle, used[heaviest], weights[heaviest]), run)
        if self._grid.p.size <= _MOST_CELLS_TO_COMPLETE_TWICE or self._grid.coupled:
            self.complete(_table(bundle, used, weights), run)

    def complete(self, q: Floats, run: Run) -> None:
        """The cheapest repair that has the factors a of ``q``."""
        if self._model is not None:
            best = CheapestFlow(self._model)
            point = best.complete(self._model.factor(q), run)
            self.prices = None if point is None else point.prices
            self._offer(best.flow())

    def descend(self, bundle: Bundle, mixture: Mixture, run: Run) -> None:
        """Where a side is partly fixed, few factors admit a repair, and descent must find them."""
        if self._grid.p.size <= _MOST_CELLS_TO_DESCEND:
            start = _table(bundle, mixture.used, mixture.weights)
            self._offer(descend(self._grid, start, run.share(0.3)))

    def _offer(self, flow: Flow | None) -> None:
        if self._model and flow and flow.cost < self._part.costs[0]:
            self._part.state.offer(flow_plan(self._grid, self._model.net, flow.arcs))


def _table(bundle: Bundle, used: Ints, weights: Floats) -> Floats:
    """The Q of a mixture of a bundle's repairs, over the flat cells."""
    owners, strata = bundle.points.owners[used], bundle.strata
    q = bundle.q(used) * (weights * strata.unit[owners])[:, None]
    return sum_by(strata.cells[owners].ravel(), q.ravel(), strata.cells.size)
