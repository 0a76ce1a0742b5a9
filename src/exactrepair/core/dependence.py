"""How far a sparse distribution is from a conditional independence."""

from dataclasses import dataclass

import numpy as np

from exactrepair.core.arrays import Floats, Ints, group, spread, sum_by
from exactrepair.core.constraint import Axes

RESIDUAL_LIMIT = 1e-9
"""A distribution counts as independent when its residual is below this."""


@dataclass(frozen=True, eq=False)
class Dependence:
    """One entry for each stratum with mass, in lexicographic order.

    Attributes
    ----------
    strata
        The codes of the given columns.
    information
        The mutual information of X and Y within the stratum, in nats.
    residuals
        The largest ``|Q(x,y|z) - Q(x|z) Q(y|z)|``.
    x_levels, y_levels
        How many values of X, and of Y, have mass.
    """

    strata: Ints
    mass: Floats
    information: Floats
    residuals: Floats
    x_levels: Ints
    y_levels: Ints

    @property
    def cmi(self) -> float:
        """Conditional mutual information, in nats."""
        return float(self.mass @ self.information / self.mass.sum())

    @property
    def residual(self) -> float:
        return float(self.residuals.max())


def dependence(cells: Ints, mass: Floats, axes: Axes) -> Dependence:
    """Measure the dependence of ``mass`` over ``cells``, which may repeat."""
    cells, mass = cells[mass > 0], mass[mass > 0]
    ids, member = group([cells[:, axis] for axis in axes.given + axes.x + axes.y], len(cells))
    cells, mass = cells[member], sum_by(ids, mass)
    z, first = group([cells[:, axis] for axis in axes.given], len(cells))
    x, x_first = group([z, *(cells[:, axis] for axis in axes.x)], len(cells))
    y, y_first = group([z, *(cells[:, axis] for axis in axes.y)], len(cells))
    total = sum_by(z, mass)
    joint = mass / total[z]
    a, b = sum_by(x, joint), sum_by(y, joint)
    information = sum_by(z, joint * (np.log(joint) - np.log(a[x]) - np.log(b[y])))
    residuals = np.zeros(len(total))
    np.maximum.at(residuals, z, np.abs(joint - a[x] * b[y]))
    levels = np.bincount(z[x_first]), np.bincount(z[y_first])
    if len(cells) < levels[0] @ levels[1]:
        np.maximum.at(residuals, z[x_first], a * _heaviest_absent(x, y, b, z[x_first], z[y_first]))
    strata = cells[first][:, list(axes.given)]
    return Dependence(strata, total, np.maximum(information, 0.0), residuals, *levels)


def _heaviest_absent(x: Ints, y: Ints, b: Floats, x_stratum: Ints, y_stratum: Ints) -> Floats:
    """For each (z, x), the largest ``b`` among the values of Y in z that it never meets."""
    levels = np.bincount(y_stratum)
    start = np.cumsum(levels) - levels
    heaviest = np.lexsort((-b, y_stratum))
    rank = np.empty(len(b), dtype=np.int64)
    rank[heaviest] = spread(levels)[1]
    ranks_met = np.sort(x * len(b) + rank[y]) % len(b)
    run, place = spread(np.bincount(x))
    first_gap = np.bincount(run[ranks_met == place], minlength=len(x_stratum))
    absent = first_gap < levels[x_stratum]
    return np.where(absent, b[heaviest[np.where(absent, start[x_stratum] + first_gap, 0)]], 0.0)
