"""How many copies of a small table are annealed side by side, and how they are made to differ.

Where the given columns may change, the best repair often gives each stratum a region of the table
of its own, and every way to share the regions out is a local minimum. The numbers here were tuned
on the textbook tables and on seeded ordinal tables with two to five strata.
"""

from typing import NamedTuple

import numpy as np

from exactrepair.core.arrays import Floats, divide
from exactrepair.core.grid import Grid
from exactrepair.core.run import Run
from exactrepair.solvers.bcd.direct import independent

SHAKEN_STAGES = (10, 18)
"""Of 50. A copy that is shaken much earlier forgets it, and one shaken later cannot settle."""

_SHAKE = 2.5  # the standard deviation of a factor's logarithm
_FEW_COPIES, _CELLS_OF_FEW = 12, 1_500
_MANY_COPIES, _CELLS_OF_MANY, _MOST_CELLS_FOR_MANY = 64, 9_000, 400
_MOST_STRATA_TO_SORT, _MOST_CELLS_TO_SORT = 3, 100_000  # more strata sort the rows unaided
_DESCENTS = 4
_EM_STEPS = 40  # the mixture's error is then small beside the cost of changing strata


class Starts(NamedTuple):
    """The copies to anneal, and how many of the best are polished."""

    copies: int
    descents: int

    @classmethod
    def of(cls, grid: Grid) -> "Starts":
        structure, cells = grid.structure, grid.p.size
        strata = structure.levels(structure.changing & set(grid.constraints[0].given))
        if strata == 1 or cells > _MOST_CELLS_FOR_MANY:
            stalls = strata <= _MOST_STRATA_TO_SORT and can_sort(grid)
            fewest = 2 if stalls and cells <= _MOST_CELLS_TO_SORT else 1
            return cls(max(min(_CELLS_OF_FEW // cells, _FEW_COPIES), fewest), _DESCENTS)
        layout = grid.layouts[0]
        rugged = strata > 2 and min(layout.nx, layout.ny) > 2
        return cls(
            min(_CELLS_OF_MANY // cells, _MANY_COPIES), 2 * _DESCENTS if rugged else _DESCENTS
        )

    @property
    def many(self) -> bool:
        return self.copies > _FEW_COPIES


def shake_factors(copies: Grid, blocks: int, stage: int, seed: int) -> Floats:
    """Random factors on the cells of the copies whose turn it is. The first copy never has one.

    Every other copy gets noise on each cell. In the rest, each stratum leans towards one end of
    each column: in the second copy, where the sides are ordered, so as to sort the rows.
    """
    rng, shape = np.random.default_rng([seed, stage]), copies.p.shape
    x, y, given = copies.constraints[0]
    strata = [size if axis in given else 1 for axis, size in enumerate(shape)]
    places = np.indices(shape)
    lean = sum(
        rng.normal(size=strata) * (2 * places[axis] / max(shape[axis] - 1, 1) - 1) for axis in x + y
    )
    copy = places[0] // blocks
    if can_sort(copies):
        lean = np.where(copy == 1, _sorting(copies), lean)
    due = (copy > 0) & (copy // 2 % len(SHAKEN_STAGES) == SHAKEN_STAGES.index(stage))
    return np.asarray(np.exp(_SHAKE * due * np.where(copy % 2, lean, rng.normal(size=shape))))


def sorted_table(grid: Grid, run: Run) -> Floats:
    """Strata that are products, and together nearly have the table's sum over the strata.

    Little but Z must change to reach them. They are the classes of a latent class model, fitted by
    expectation maximisation from the `_sorting` leanings.
    """
    moving = tuple(axis for axis in grid.constraints[0].given if grid.moves[axis])
    pooled = grid.p.sum(axis=moving, keepdims=True)
    q = np.exp(_SHAKE * _sorting(grid))
    for _ in range(_EM_STEPS):
        q = independent(grid, pooled * divide(q, q.sum(axis=moving, keepdims=True)))
        q = q.reshape(grid.p.shape)
        if run.over:
            break
    return q


def can_sort(grid: Grid) -> bool:
    """Whether mass can change its stratum, and each side has a column with distances."""
    x, y, given = grid.constraints[0]
    ordered = {axis for axis, move in enumerate(grid.moves) if move and move.exponent}
    return not (grid.structure.is_fixed(given) or ordered.isdisjoint(x) or ordered.isdisjoint(y))


def _sorting(grid: Grid) -> Floats:
    """Leanings that give each stratum one stretch of the line along which X and Y vary together."""
    (x, y, given), places = grid.constraints[0], np.indices(grid.p.shape)
    u, v = (_standard(places[list(side)].sum(axis=0), grid.p) for side in (x, y))
    line = _standard(u + v * np.copysign(1, (u * v * grid.p).sum()), grid.p)
    stratum, strata = grid.index_over(given[1:])
    centre = np.linspace(-1, 1, strata)[stratum].reshape(line.shape)
    return np.asarray(-((line - centre) ** 2) / 2)


def _standard(values: Floats, mass: Floats) -> Floats:
    centred = values - np.average(values, weights=mass)
    return np.asarray(centred / (np.sqrt(np.average(centred**2, weights=mass)) or 1.0))
