"""What is known about a grid: its incumbent and its bounds, whichever method found them."""

from functools import cached_property

import numpy as np

from exactrepair.core.arrays import Floats, Ints
from exactrepair.core.grid import Grid
from exactrepair.proofs.records import Recorded
from exactrepair.transport.incumbent import Incumbent

_ROUNDING = 1e-6  # a bound must pass the dearest plan by this share to show that there is none


class SearchState(Incumbent):
    """An incumbent with lower bounds, in the problem's units.

    Attributes
    ----------
    bounds
        One a block. Where rules couple the blocks, each must hold whatever the others do.
    floor
        A bound on the whole grid, for methods that give none a block.
    root_bounds, nodes
        Each block's bound before any branching, and the nodes of every search so far.
    records
        What the searches recorded for a proof, where the run asks for one.
    """

    def __init__(self, grid: Grid) -> None:
        super().__init__(grid)
        self.mass, self.blocks = grid.masses, np.arange(len(grid.p))
        self.dearest = self.mass * grid.problem.cost.dearest
        self.bounds, self.root_bounds = np.zeros((2, len(grid.p)))
        self.floor, self.root_floor, self.nodes = 0.0, 0.0, 0
        self.records: list[Recorded] = []

    @cached_property
    def bound(self) -> float:
        """A bound on the grid; infinite once it is known to have no repair."""
        bound = max(self.floor, float(self.bounds.sum()))
        beyond = bound > self.dearest.sum() * (1 + _ROUNDING)
        return np.inf if beyond or len(self.infeasible) else bound

    @property
    def root_bound(self) -> float:
        return min(max(self.root_floor, float(self.root_bounds.sum())), self.bound)

    @property
    def unrepaired(self) -> Ints:
        return np.flatnonzero(np.isinf(self.costs))

    @property
    def infeasible(self) -> Ints:
        """The blocks whose bound is above the cost of every plan."""
        return np.flatnonzero(self.bounds > self.dearest * (1 + _ROUNDING))

    def unproved(self, gap: float) -> Ints:
        """The blocks whose own gap is wider than ``gap``; none once the grid's is closed."""
        if self.bound >= self.cost * (1 - gap):
            return self.blocks[:0]
        if self.grid.coupled:
            return self.blocks
        return np.flatnonzero(self.bounds < self.costs * (1 - gap))

    def take(self, blocks: Ints) -> Grid:
        """The grid of some blocks; for all of them, the grid itself with what it has cached."""
        return self.grid if len(blocks) == len(self.blocks) else self.grid.take(blocks)

    def table(self, blocks: Ints) -> Floats:
        """The best Q of some blocks, over their flat cells; a product where there is none yet."""
        grid, q = self.take(blocks), np.zeros(len(blocks) * self.grid.block_size)
        for plan in self.plans():
            own = plan.take(np.isin(self._block[plan.source], blocks))
            q += grid.spread(own.target, own.mass)
        lacking = np.repeat(np.isinf(self.costs[blocks]), grid.block_size)
        if lacking.any():
            layout = grid.layouts[0]
            a, b = layout.factors(grid.p)
            product = a[layout.z, layout.x] * b[layout.z, layout.y] * layout.size / q.size
            q = np.where(lacking, product, q)
        return q

    def prove(self, blocks: Ints | int, bounds: Floats | float, root: bool = False) -> None:
        """Enter a bound for each of ``blocks``. With ``root``, it needed no branching."""
        self.bounds[blocks] = np.maximum(self.bounds[blocks], bounds)
        vars(self).pop("bound", None)
        if root:
            self.root_bounds[blocks] = np.maximum(self.root_bounds[blocks], bounds)

    def prove_all(self, bound: float, root: bool = False) -> None:
        """Enter a bound on the whole grid."""
        self.floor = max(self.floor, bound)
        vars(self).pop("bound", None)
        if root:
            self.root_floor = max(self.root_floor, bound)
