"""How constraints divide along the strata of some columns Z.

A constraint ``X ⊥ Y | W`` whose Y and W hold Z says two things: ``X ⊥ Y | W, Z`` within each
stratum, and that its factor a is the same whatever Z is. So each stratum gets a copy of that
factor, and the copies are tied.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from exactrepair.core.arrays import Floats, Ints, group
from exactrepair.core.constraint import Axes
from exactrepair.core.grid import Grid, Layout
from exactrepair.proofs.records import Variables

_MOST_TIED_STRATA = 64  # each repair in the master has an entry for every tie


class Division(NamedTuple):
    """One grid under its ``stated`` constraints, and under what they say within each stratum.

    Each is turned so that X is the side of its factor a. The first ``local`` one is given Z.
    """

    stated: Grid
    local: Grid

    def of(self, blocks: Grid) -> "Division":
        """The same division of some of the grid's blocks."""
        return Division(*(replace(blocks, constraints=side.constraints) for side in self))

    @property
    def variables(self) -> Variables:
        """The factors of the stated constraints, with the grid's mass as the unit."""
        return Variables(self.stated, self.stated.layouts, float(self.stated.p.sum()))

    @property
    def strata(self) -> int:
        """How many strata each of the grid's subproblems has."""
        grid, given = self.local, self.local.constraints[0].given
        return math.prod(grid.p.shape[axis] for axis in (given if grid.coupled else given[1:]))


def divided(grid: Grid) -> Division | None:
    """The division along all given columns, or else along those of one constraint.

    Small strata are far quicker to price, which outweighs their further ties. An empty given value
    would make the strata of several constraints unlike each other.
    """
    several = len(grid.constraints) > 1
    if several and grid.problem.has_empty_given:
        return None
    givens = [axes.given for axes in grid.constraints]
    for given in dict.fromkeys([tuple(dict.fromkeys(sum(givens, ()))), *givens]):
        found = _along(grid, given)
        if found and 1 < found.strata <= (_MOST_TIED_STRATA if several else math.inf):
            return found
    return None


def _along(grid: Grid, given: tuple[int, ...]) -> Division | None:
    pairs = []
    for axes in grid.constraints:
        usable = [one for one in (axes, axes.swapped()) if {*given} <= {*one.y, *one.given}]
        if not usable:
            return None
        x, y, own = stated = min(usable, key=lambda one: grid.structure.levels(one.x))
        rest = tuple(axis for axis in y if axis not in given)
        local = stated if {*given} <= {*own} else Axes(x, rest, tuple(dict.fromkeys(given + own)))
        pairs.append((stated, local))
    pairs.sort(key=lambda pair: (len(pair[1].given), -len(pair[1].y)))
    return Division(*(replace(grid, constraints=side) for side in zip(*pairs, strict=True)))


def stratum_layout(layout: Layout, cells: Ints) -> Layout:
    """A local layout, over the flat cells of one stratum."""
    z, member = group([layout.z[cells]], len(cells))
    return Layout(layout.x[cells], layout.y[cells], z, layout.nx, layout.ny, len(member))


def outer_numbers(division: Division, cells: Ints, scores: int) -> Ints:
    """For each stratum and each of its factors, the same one of `Division.variables`; or -1.

    ``cells`` holds each stratum's flat cells, and each has ``scores`` sums after its factors.
    """
    whole, parts = division.variables, []
    for constraint, layout in enumerate(division.local.layouts):
        unchanged = division.local.constraints[constraint] == whole.grid.constraints[constraint]
        firsts = np.unique(layout.z[cells[0]], return_index=True)[1]
        z = whole.layouts[constraint].z[cells[:, firsts]]
        numbers = np.full((*z.shape, layout.nx + layout.ny + 2), -1)
        shared = np.arange(numbers.shape[2] if unchanged else layout.nx)
        numbers[:, :, shared] = whole.a(z[:, :, None], shared, constraint)
        parts.append(numbers.reshape(len(cells), -1))
    sums = whole.count + np.arange(len(cells) * scores).reshape(len(cells), scores)
    return np.hstack([*parts, sums])


class Ties(NamedTuple):
    """Equations that give a ``factor`` the same value in a ``stratum`` and in the ``first`` one.

    ``weight`` is about the mass that the factor divides, as a share of the mean stratum's.
    """

    stratum: Ints
    first: Ints
    factor: Ints
    weight: float

    @classmethod
    def of(cls, numbers: Ints, occupied: Ints, weight: float) -> "Ties":
        """From the `outer_numbers`. A proof may have no part for a stratum that is not occupied."""
        rows, factor = np.nonzero(numbers[occupied] >= 0)
        _, first, same = np.unique(numbers[occupied][rows, factor], True, True)
        later = first[same] != np.arange(len(rows))
        return cls(occupied[rows[later]], occupied[rows[first[same[later]]]], factor[later], weight)

    def terms(self, owners: Ints, factors: Floats) -> Floats:
        """The part of each equation that repairs of some strata make up."""
        sign = 1.0 * (owners[:, None] == self.stratum) - (owners[:, None] == self.first)
        return np.asarray(self.weight * sign * factors[:, self.factor])

    def priced(self, multipliers: Floats, shape: tuple[int, ...]) -> Floats:
        """What the Lagrangian adds for each unit of each stratum's factors."""
        prices = np.zeros(shape)
        np.subtract.at(prices, (self.stratum, self.factor), self.weight * multipliers)
        np.add.at(prices, (self.first, self.factor), self.weight * multipliers)
        return prices
