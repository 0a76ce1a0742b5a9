"""A block with fewer levels on its ordered columns, whose programs suggest multipliers.

Each level is shared between the two knots beside it, which keeps a product a product. Read
backwards, the same shares interpolate a function on the knots to every level.
"""

import math
from dataclasses import replace

import numpy as np

from exactrepair.core.arrays import Floats, Ints, divide
from exactrepair.core.grid import Grid

_FEWEST_KNOTS = 8
_KNOT_DENSITY = 0.4  # knots follow this power of the mass; tuned on crimtab, whose tails matter


def coarse_shape(grid: Grid, cells: float) -> list[int]:
    """The levels of a block once its ordered columns are thinned towards ``cells`` cells."""
    shape, axes = [1, *grid.p.shape[1:]], grid.constraints[0]
    ordered = [
        axis
        for axis in axes.x + axes.y
        if (move := grid.moves[axis]) and move.unbanned.is_convex and move.size == shape[axis]
    ]
    while ordered and math.prod(shape) > cells and grid.problem.cost.separable:
        widest = max(ordered, key=shape.__getitem__)
        if shape[widest] <= _FEWEST_KNOTS:
            break
        shape[widest] -= max(1, shape[widest] // 20)
    return shape


class Coarsening:
    """A one-block grid in a smaller `coarse_shape`, with no rules."""

    def __init__(self, grid: Grid, shape: list[int]) -> None:
        self._shares, moves = [np.eye(size) for size in shape], list(grid.moves)
        for axis, move in enumerate(grid.moves):
            if shape[axis] < grid.p.shape[axis] and move is not None and move.values is not None:
                mass = np.moveaxis(grid.p, axis, 0).reshape(move.size, -1).sum(axis=1)
                knots = move.values[choose_knots(mass, move.values, shape[axis])]
                lower, up = between_knots(move.values, knots)
                codes = np.arange(len(knots))[:, None]
                self._shares[axis] = (codes == lower) * (1 - up) + (codes == lower + 1) * up
                moves[axis] = replace(move.unbanned, size=len(knots), values=knots)
        p, problem = self.lower(grid.p), replace(grid.problem, rules=())
        self.grid = replace(grid, problem=problem, p=p, moves=tuple(moves))

    def lower(self, table: Floats) -> Floats:
        """A table over the block's cells, shared out to the knots."""
        table = table.reshape([share.shape[1] for share in self._shares])
        for axis, share in enumerate(self._shares):
            table = np.moveaxis(np.tensordot(share, table, (1, axis)), 0, axis)
        return table

    def shares(self, axes: tuple[int, ...]) -> Floats:
        """The shares of one side, with the axes (coarse level, level)."""
        shares = np.ones((1, 1))
        for axis in axes:
            shares = np.asarray(np.kron(shares, self._shares[axis]), dtype=np.float64)
        return shares


def between_knots(positions: Floats, knots: Floats) -> tuple[Ints, Floats]:
    """For each position, the knot below it, and the share for the next that keeps it the mean.

    A position outside the knots goes to the nearest.
    """
    positions = positions.clip(knots[0], knots[-1])
    lower = np.minimum(knots.searchsorted(positions, "right"), len(knots) - 1) - 1
    return lower, divide(positions - knots[lower], knots[lower + 1] - knots[lower])


def choose_knots(mass: Floats, positions: Floats, count: int, tail: float = 0.0) -> Ints:
    """The codes of about ``count`` levels at different positions, and of at least two.

    The share ``tail`` of their spacing is left out at each end.
    """
    steps = np.diff(positions) ** (1 - _KNOT_DENSITY) * (mass[1:] + mass[:-1]) ** _KNOT_DENSITY
    reach = np.append(0.0, steps.cumsum())
    wanted = (np.arange(count) + tail) / (count - 1 + 2 * tail) * reach[-1]
    chosen = np.unique(
        positions[np.interp(wanted, reach, np.arange(len(reach))).round().astype(int)]
    )
    if not tail or len(chosen) < 2:
        chosen = np.union1d(chosen, positions[[0, -1]])
    return positions.searchsorted(chosen)
