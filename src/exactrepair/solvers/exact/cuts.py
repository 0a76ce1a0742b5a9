"""The linear inequalities that a product ``q = a · b`` implies over a box.

Besides McCormick's four, a cell with own mass P obeys ``leave ≥ (P - ab)⁺`` and
``enter ≥ (ab - P)⁺``. The convex envelopes of these two are far tighter than what McCormick's
rows imply for them, because they see the kink at ``ab = P``.
"""

import math

import numpy as np

from exactrepair.core.arrays import Floats
from exactrepair.solvers.exact.jit import forced
from exactrepair.solvers.exact.simplex import CUT, EQUATION, VIOLATION, BilinearProgram, Row

Plane = tuple[float, float, float]
"""(α, β, γ) of the inequality ``expression + α a + β b ≥ γ``."""

_MARGIN = 1 - 1e-12  # lowers each envelope cut by more than its formula's rounding error
_SHALLOW = 1e-3  # of the box's area: shallower tangents are so alike that they ruin the basis


@forced
def leave_plane(
    mass: float, a: float, b: float, la: float, ua: float, lb: float, ub: float
) -> Plane:
    """The plane below ``(mass - ab)⁺`` that is highest at (a, b), where ``ab < mass``.

    It passes through the box's low corner, and through the tangent to ``ab = mass`` at the point
    that the ray from that corner through (a, b) reaches.
    """
    da, db = max(a - la, 0.0), max(b - lb, 0.0)
    short, linear = mass - la * lb, la * db + lb * da
    reach = linear + math.sqrt(linear * linear + 4 * da * db * short)
    if short <= 0 or reach <= 0 or ua * ub <= mass:
        return 0.0, 0.0, 0.0
    a0 = min(max(la + 2 * short / reach * da, mass / ub), ua)
    b0 = mass / a0
    u, v = 1 - la / a0, 1 - lb / b0
    if u < 0 or v < 0 or u + v < 1e-9:
        return 0.0, 0.0, 0.0
    slope = mass * (1 - u * v / (u + v))
    return slope / a0, slope / b0, 2 * slope * _MARGIN


@forced
def enter_plane(mass: float, la: float, ua: float, lb: float, ub: float) -> Plane:
    """The steepest plane below ``(ab - mass)⁺`` through the chord of ``ab = mass`` in the box."""
    if la * lb >= mass or ua * ub <= mass:
        return 0.0, 0.0, 0.0
    a1, b2 = max(la, mass / ub), max(lb, mass / ua)
    alpha, beta = mass / a1 - b2, mass / b2 - a1
    if alpha < 1e-7 * ub or beta < 1e-7 * ua:
        return 0.0, 0.0, 0.0
    level = max(alpha * a1 + beta * mass / a1, alpha * mass / b2 + beta * b2)
    slope = math.inf
    for a, b in ((ua, ub), (la, ub), (ua, lb)):
        height = alpha * a + beta * b - level
        if height > 1e-13 * level:
            slope = min(slope, max(a * b - mass, 0.0) / height)
    if slope == math.inf:
        return 0.0, 0.0, 0.0
    return -slope * alpha, -slope * beta, -slope * level / _MARGIN


@forced
def mccormick_plane(
    excess: float, a: float, b: float, la: float, ua: float, lb: float, ub: float
) -> tuple[float, Plane]:
    """The sign of q and the plane, in the one of McCormick's rows that is tightest at (a, b).

    It bounds q from above if q has an ``excess`` over ``ab``, and otherwise from below.
    """
    if excess > 0:
        pa, pb = (la, ub) if (a - la) * (ub - b) < (ua - a) * (b - lb) else (ua, lb)
        return -1.0, (pb, pa, pa * pb)
    pa, pb = (la, lb) if (a - la) * (b - lb) < (ua - a) * (ub - b) else (ua, ub)
    return 1.0, (-pb, -pa, -pa * pb)


@forced
def separate(program: BilinearProgram, box: Floats, values: Floats, least: float, pool: Row) -> int:
    """Fill the pool with the rows that the point breaks most, and by more than ``least``.

    Returns how many there are. The bounds of the variables are left to the simplex.
    """
    count, room, products = 0, len(pool.ints), program.products
    for e in program.limited:
        below, above = box[0, e] - values[e], values[e] - box[1, e]
        if max(below, above) > least:
            sign, side = (1.0, box[0, e]) if below > above else (-1.0, -box[1, e])
            ints = e, 0, 0, -1, EQUATION if box[0, e] == box[1, e] else CUT
            count = _insert(pool, count, ints, (sign, 0.0, 0.0, side, max(below, above)))
            least = pool.reals[room - 1, VIOLATION] if count == room else least
    for t in range(len(products)):
        q, i, j = np.uint64(products[t, 0]), np.uint64(products[t, 1]), np.uint64(products[t, 2])
        a, b, la, ua, lb, ub = values[i], values[j], box[0, i], box[1, i], box[0, j], box[1, j]
        # Most products break nothing, and a branch that is hard to predict costs more than these
        # sums. ``most`` is an upper bound on the violation of an envelope cut.
        excess, short = values[q] - a * b, program.constant[q] - a * b
        over = min((a - la) * (ub - b), (ua - a) * (b - lb))
        under = min((a - la) * (b - lb), (ua - a) * (ub - b))
        violation, crossed = max(excess - over, -excess - under), products[t, 3] >= 0
        leave, enter = np.uint64(max(products[t, 3], 0)), np.uint64(max(products[t, 4], 0))
        most = max(short - values[leave], -short - values[enter]) * crossed
        if max(violation, most) <= least:
            continue
        worst, e, sign, plane, exact = least, -1, 1.0, (0.0, 0.0, 0.0), la == ua or lb == ub
        if violation > least:
            sign, plane = mccormick_plane(excess, a, b, la, ua, lb, ub)
            worst, e = violation, products[t, 0]
        if most > worst and not exact:
            if short > 0:
                cut = leave_plane(program.constant[q], a, b, la, ua, lb, ub)
            else:
                cut = enter_plane(program.constant[q], la, ua, lb, ub)
            crossing = products[t, 3] if short > 0 else products[t, 4]
            violation = cut[2] - cut[0] * a - cut[1] * b - values[crossing]
            if violation > max(worst, _SHALLOW * (ua - la) * (ub - lb)):
                worst, e, sign, plane = violation, crossing, 1.0, cut
        if e >= 0:
            ints = e, products[t, 1], products[t, 2], t, EQUATION if exact else CUT
            count = _insert(pool, count, ints, (sign, plane[0], plane[1], plane[2], worst))
            least = pool.reals[room - 1, VIOLATION] if count == room else least
    return count


@forced
def _insert(pool: Row, count: int, ints: tuple[int, ...], reals: tuple[float, ...]) -> int:
    """Keep the pool in order of violation; return its new size."""
    k = min(count, len(pool.ints) - 1)
    while k > 0 and pool.reals[k - 1, VIOLATION] < reals[VIOLATION]:
        for line in range(VIOLATION + 1):
            pool.ints[k, line], pool.reals[k, line] = (
                pool.ints[k - 1, line],
                pool.reals[k - 1, line],
            )
        k -= 1
    for line in range(VIOLATION + 1):
        pool.ints[k, line], pool.reals[k, line] = ints[line], reals[line]
    return min(count + 1, len(pool.ints))
