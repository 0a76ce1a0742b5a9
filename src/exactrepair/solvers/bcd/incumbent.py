"""The cheapest repair so far of each block of a grid."""

import numpy as np

from exactrepair.core.arrays import Floats, sum_by
from exactrepair.core.grid import Grid
from exactrepair.core.plan import Plan


class Incumbent:
    """Blocks are independent, so each keeps its own best among the plans on offer."""

    def __init__(self, grid: Grid) -> None:
        self.problem = grid.problem
        occupied = np.flatnonzero(grid.source >= 0)
        self._block = np.zeros(len(self.problem.cells), dtype=np.int64)
        self._block[grid.source.ravel()[occupied]] = occupied // grid.block_size
        self._costs: Floats = np.full(len(grid.p), np.inf)
        self._plan: Plan | None = None

    @property
    def cost(self) -> float:
        """Infinite while some block has no repair."""
        return float(self._costs.sum())

    @property
    def plan(self) -> Plan | None:
        return self._plan if self.cost < np.inf else None

    def offer(self, plan: Plan | None) -> bool:
        """Keep the blocks that are cheaper. True if ``plan`` breaks no rule in any block."""
        if plan is None:
            return False
        prices = self.problem.cost.between(self.problem.cells[plan.source], plan.target)
        prices[~self.problem.allows(plan.target)] = np.inf
        block = self._block[plan.source]
        costs = sum_by(block, np.where(plan.mass > 0, prices, 0.0) * plan.mass, len(self._costs))
        better = costs < self._costs
        if self._plan is None or better.all():
            self._plan = plan
        elif better.any():
            kept = self._plan.take(~better[self._block[self._plan.source]])
            self._plan = Plan.merge([kept, plan.take(better[block])])
        self._costs = np.minimum(costs, self._costs)
        return bool(np.isfinite(costs).all())
