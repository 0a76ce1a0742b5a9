"""The cheapest repair so far."""

import numpy as np

from exactrepair.core.arrays import Floats, sum_by
from exactrepair.core.grid import Grid
from exactrepair.core.plan import Plan
from exactrepair.transport.flow import meets_rules


class Incumbent:
    """Each block's cheapest repair among the plans on offer, whichever method found them.

    Blocks that are `Grid.coupled` are replaced all together or not at all.

    Attributes
    ----------
    costs
        Each block's cost, in the problem's units; infinite for a block with no repair yet.
    """

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.costs: Floats = np.full(len(grid.p), np.inf)
        occupied = np.flatnonzero(grid.source >= 0)
        self._block = np.full(len(grid.problem.cells), -1)
        self._block[grid.source.ravel()[occupied]] = occupied // grid.block_size
        self._plans: dict[int, Plan] = {}
        self._chosen = np.full(len(grid.p), -1)

    @property
    def cost(self) -> float:
        """Infinite while some block has no repair."""
        return float(self.costs.sum())

    @property
    def plan(self) -> Plan | None:
        """The grid's repair; None while some block has none."""
        return None if self.cost == np.inf else Plan.joined(self.plans())

    def plans(self) -> list[Plan]:
        """The kept moves of every block that has any."""
        return [
            plan.take(self._chosen[self._block[plan.source]] == number)
            for number, plan in self._plans.items()
        ]

    def offer(self, plan: Plan | None) -> bool:
        """Keep the blocks that are cheaper. True if ``plan`` is allowed in all of the grid's.

        The plan must be independent, and hold all of a block or none of it. Its moves in other
        grids are ignored.
        """
        if plan is None:
            return False
        problem, plan = (
            self.grid.problem,
            plan.take((self._block[plan.source] >= 0) & (plan.mass > 0)),
        )
        prices = problem.cost.between(problem.cells[plan.source], plan.target)
        prices[~problem.allows(plan.target)] = np.inf
        block = self._block[plan.source]
        costs = sum_by(block, prices * plan.mass, len(self.costs))
        costs[np.bincount(block, minlength=len(costs)) == 0] = np.inf
        if not meets_rules(problem, plan):
            return False
        better = costs < self.costs
        if self.grid.coupled:
            better[:] = costs.sum() < self.cost
        if better.any():
            number = int(self._chosen.max()) + 1
            self.costs[better], self._chosen[better] = costs[better], number
            self._plans = {key: old for key, old in self._plans.items() if key in self._chosen}
            self._plans[number] = plan
        return bool(np.isfinite(costs).all())
