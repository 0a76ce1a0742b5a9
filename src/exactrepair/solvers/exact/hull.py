"""The compiled steps of a search that encloses all cheap repairs in a hull, and seeks no best one.

A hull is a range for each factor. It grows around each point that seems to be a cheap repair. Such
a guess can only make it wider than need be, since whatever lies outside must still be refuted.
"""

from typing import NamedTuple

from exactrepair.core.arrays import Floats
from exactrepair.solvers.exact.jit import inner

# Set on three strata of 5 x 5 under prices. A thinner margin is far slower to refute, and gives
# little; without the second growth, a hull creeps outwards and is cut along each new side.
_MARGIN, _LEAST_MARGIN = 0.06, 0.003  # of the hull's width, and of a stratum's mass
_GROW_WITHIN = 0.5  # of the margin
_BLAME_POWER = 0.3


class Cut(NamedTuple):
    """Where to split a box. The part that has ``at`` as its ``end`` is searched first."""

    factor: int
    at: float
    end: int


@inner
def widen(hull: Floats, point: Floats) -> None:
    """Keep a margin between the hull's sides and the factors at a point."""
    for k in range(len(point)):
        margin = _MARGIN * (hull[1, k] - hull[0, k]) + _LEAST_MARGIN
        if point[k] < hull[0, k] + _GROW_WITHIN * margin:
            hull[0, k] = point[k] - margin
        if point[k] > hull[1, k] - _GROW_WITHIN * margin:
            hull[1, k] = point[k] + margin


@inner
def cut_at_hull(hull: Floats, box: Floats, blame: Floats, usual: Cut) -> Cut:
    """Cut off a part of the box that sticks out. The factor is -1 if the hull holds all of it.

    A box outside gets the ``usual`` cut; if it is too narrow for one, the hull takes it in.
    """
    first, most, cut, outside = len(blame) - hull.shape[1], 0.0, Cut(-1, 0.0, 0), False
    for k in range(hull.shape[1]):
        v = first + k
        if usual.factor < 0:
            hull[0, k], hull[1, k] = min(hull[0, k], box[0, v]), max(hull[1, k], box[1, v])
        for end in range(2):
            sign = 2 * end - 1
            beyond = sign * (box[end, v] - hull[end, k])
            if beyond > 0:
                outside |= sign * (box[1 - end, v] - hull[end, k]) >= 0
                score = beyond * (blame[v] + 1e-6) ** _BLAME_POWER
                if cut.factor < 0 or score > most:
                    most, cut = score, Cut(v, hull[end, k], 1 - end)
    return usual if outside else cut
