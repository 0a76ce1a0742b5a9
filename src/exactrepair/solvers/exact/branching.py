"""Where branch and price splits a node."""

from typing import NamedTuple

import numpy as np

from exactrepair.core.arrays import Floats, Ints, divide, sum_by
from exactrepair.solvers.exact.bundle import Bundle
from exactrepair.solvers.exact.master import Mixture

_TOWARDS_THE_MIDDLE = 0.35  # of the mixed values' range, from their mean
_UNPRICED = 1e-4  # in dearest moves: a covariance that saves nothing here may at other prices
_LEAST_COVARIANCE = 1e-20  # less is rounding


class Split(NamedTuple):
    """One of a stratum's factors, and the value at which to cut its range."""

    stratum: int
    factor: int
    at: float

    def parts(self, boxes: Floats, numbers: Ints) -> tuple[Floats, Floats]:
        """The ranges of all factors in the lower and in the upper part.

        Factors that have the same entry in ``numbers`` are one, and are cut together.
        """
        lower, upper = boxes.copy(), boxes.copy()
        same = numbers == numbers[self.stratum, self.factor]
        lower[:, 1][same] = upper[:, 0][same] = self.at
        return lower, upper


def choose_split(bundle: Bundle, mixture: Mixture, prices: Floats | None = None) -> Split | None:
    """The factor that explains most of what a mixture saves, and a point.

    The covariance of a and b over a stratum's mixed repairs is all that keeps it from being a
    repair. At the transport ``prices`` W of the flat cells it saves ``-Σ W Cov(a, b)``, and a
    factor g explains the part ``Cov(a, g) Cov(g, b) / Var(g)`` of each covariance. Without prices,
    all count alike. A small power of the factor's own spread picks the side.
    """
    strata, owners = bundle.strata, bundle.points.owners[mixture.used]
    on_y, numbers, (a, b, cell) = strata.on_y, strata.numbers, strata.products
    scores, points = np.zeros((2, *numbers.shape))
    for stratum in np.flatnonzero(np.bincount(owners) > 1).tolist():
        used, weights = mixture.used[owners == stratum], mixture.weights[owners == stratum]
        factors = bundle.factors[used]
        held = weights * bundle.q(used).sum(axis=1)
        if held.sum() <= 0:
            continue
        mean = np.where(on_y, weights @ factors, held @ factors / held.sum())
        away = factors - mean
        spread = np.where(on_y, weights @ np.abs(away), held @ np.abs(away)) / held.sum()
        moments = (away.T * weights) @ away
        explained = divide(moments[:, a] * moments[:, b], moments.diagonal()[:, None])
        score = np.abs(explained).sum(axis=1)
        if prices is not None:
            saved = -explained @ np.append(prices[strata.cells[stratum]], 0.0)[cell]
            score = np.maximum(saved, 0.0) + _UNPRICED * score
        scores[stratum] = score * strata.mass[stratum] * spread**0.25 * (spread > 1e-12)
        middle = (factors.min(axis=0) + factors.max(axis=0)) / 2
        points[stratum] = mean + _TOWARDS_THE_MIDDLE * (middle - mean)
    totals = sum_by(numbers.ravel() + 1, scores.ravel())[1:]
    if totals.max() <= _LEAST_COVARIANCE:
        return None
    same = numbers == totals.argmax()
    stratum, factor = np.unravel_index((scores * same).argmax(), same.shape)
    return Split(int(stratum), int(factor), np.average(points[same], weights=scores[same]))
