"""Where branch and price splits a node."""

from typing import NamedTuple

import numpy as np

from exactrepair.core.arrays import Floats, divide
from exactrepair.solvers.exact.master import Master, Mixture

_WEIGHT_OF_THE_MASS = 0.1  # a split of the mass leaves both factors' shapes free, and gains little
_UNPRICED = 1e-4  # in dearest moves: a covariance that saves nothing here may at other prices
_LEAST_COVARIANCE = 1e-20  # less is rounding


class Split(NamedTuple):
    """One of a stratum's factors, and the value at which to cut its range."""

    stratum: int
    factor: int
    at: float

    def parts(self, boxes: Floats) -> tuple[Floats, Floats]:
        """The ranges of all factors in the lower and in the upper part."""
        lower, upper = boxes.copy(), boxes.copy()
        lower[self.stratum, 1, self.factor] = upper[self.stratum, 0, self.factor] = self.at
        return lower, upper


def choose_split(master: Master, mixture: Mixture, prices: Floats | None = None) -> Split | None:
    """The factor that explains most of what a mixture saves, and a point.

    The covariance of a and b over a stratum's mixed repairs is all that keeps it from being a
    repair. At transport ``prices`` W, shaped (z, x, y), it saves ``-Σ W Cov(a, b)``, and a factor g
    explains the part ``Cov(a, g) Cov(g, b) / Var(g)`` of the covariance. Without prices, each
    covariance counts alike. A small power of the factor's own spread picks the side.
    """
    template, on_y, nx = master.strata.template, master.strata.on_y, master.strata.levels
    owners, best, split = master.known.owners[mixture.used], _LEAST_COVARIANCE, None
    mass = template.program.strata[0, 2] - template.factors.start
    for stratum in np.flatnonzero(np.bincount(owners) > 1).tolist():
        own = owners == stratum
        factors, weights = master.known.factors[mixture.used[own]], mixture.weights[own]
        held = weights * np.maximum(factors[:, mass], 0.0)
        if held.sum() <= 0:
            continue
        mean = np.where(on_y, weights @ factors, held @ factors / held.sum())
        away, score = factors - mean, np.zeros(len(on_y))
        covariance = np.abs((away[:, ~on_y].T * weights) @ factors[:, on_y])
        spread = np.where(on_y, weights @ np.abs(away), held @ np.abs(away)) / held.sum()
        score[~on_y], score[on_y] = covariance.sum(axis=1), covariance.sum(axis=0)
        score[mass] *= _WEIGHT_OF_THE_MASS
        if prices is not None:
            moments = (away.T * weights) @ away
            saved = -((moments[:, :nx] @ prices[stratum]) * moments[:, nx:mass]).sum(axis=1)
            explained = divide(np.maximum(saved, 0.0), moments.diagonal())
            score = explained + _UNPRICED * score
        score *= master.mass[stratum] * spread**0.25 * (spread > 1e-12)
        if score.max() > best:
            factor, best = int(score.argmax()), score.max()
            middle = (factors[:, factor].min() + factors[:, factor].max()) / 2
            split = Split(stratum, factor, (mean[factor] + middle) / 2)
    return split
