"""The best repair and the best bound of each block of a grid, whichever method found them."""

import numpy as np

from exactrepair.core.arrays import Floats, Ints, sum_by
from exactrepair.core.grid import Grid
from exactrepair.core.plan import Plan


class Ledger:
    """Costs and bounds are in the problem's units, one a block.

    Attributes
    ----------
    costs
        Infinite for a block with no repair yet.
    floor
        A bound on the whole grid, for methods that give none a block.
    """

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.mass = grid.masses
        self.costs, self.bounds = np.full(len(grid.p), np.inf), np.zeros(len(grid.p))
        self.blocks, self.floor = np.arange(len(grid.p)), 0.0
        self.dearest = self.mass * grid.problem.cost.dearest
        self._plans: dict[int, Plan] = {}
        self._chosen = np.full(len(grid.p), -1)
        sources = grid.source.ravel()
        self._block_of = np.full(len(grid.problem.cells), -1)
        self._block_of[sources[sources >= 0]] = np.flatnonzero(sources >= 0) // grid.block_size

    @property
    def bound(self) -> float:
        """A bound on the grid; infinite once some block is known to have no repair."""
        return np.inf if len(self.infeasible) else max(self.floor, float(self.bounds.sum()))

    @property
    def unrepaired(self) -> Ints:
        return np.flatnonzero(np.isinf(self.costs))

    @property
    def infeasible(self) -> Ints:
        """The blocks whose bound is above the cost of every plan."""
        return np.flatnonzero(self.bounds > self.dearest * (1 + 1e-6))

    def offer(self, plan: Plan | None) -> None:
        """Keep each block's moves that are cheaper. A plan holds all of a block or none of it."""
        if plan is None:
            return
        plan = plan.take(self._block_of[plan.source] >= 0)
        problem, block = self.grid.problem, self._block_of[plan.source]
        paid = plan.mass * problem.cost.between(problem.cells[plan.source], plan.target)
        costs = sum_by(block, paid, len(self.costs))
        better = (costs < self.costs) & (np.bincount(block, minlength=len(costs)) > 0)
        if better.any():
            number = int(self._chosen.max()) + 1
            self.costs[better], self._chosen[better] = costs[better], number
            self._plans = {key: old for key, old in self._plans.items() if key in self._chosen}
            self._plans[number] = plan

    def prove(self, blocks: Ints | int, bounds: Floats | float) -> None:
        self.bounds[blocks] = np.maximum(self.bounds[blocks], bounds)

    def plans(self) -> list[Plan]:
        """The kept moves of every block that has any."""
        return [
            plan.take(self._chosen[self._block_of[plan.source]] == number)
            for number, plan in self._plans.items()
        ]
