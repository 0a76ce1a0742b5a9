"""Among the distributions that keep the most rows of an ordered column, the nearest one.

With F the cumulative sum of ``b``, the distance moved is ``Σ_k d_k Σ_x a(x) |F(k) - F_x(k)|``,
where d is the spacing of the levels. Each ``b(k)`` has a range, so this is a dynamic program
along the levels whose value functions are convex and piecewise linear.
"""

import numpy as np

from exactrepair.core.arrays import Bools, Floats, divide, group
from exactrepair.solvers.linear.coupling import ROUNDING, first_of, following
from exactrepair.solvers.linear.hamming import Filling
from exactrepair.solvers.linear.strata import Strata

_MOST_WORK = 20_000_000  # kinks sorted in one stratum: a few tenths of a second
_WALL = 2.0  # a slope above any that the pulls, which sum to 1, can cause


def shorten(strata: Strata, filling: Filling, positions: Floats) -> Filling:
    """The filling with its ties settled by distance.

    With two groups the even share is already nearest. It also stays in a stratum whose groups
    times its levels squared pass `_MOST_WORK`.
    """
    groups, levels = strata.group_counts, np.bincount(filling.z)
    wanted = filling.tied & (groups > 2) & (groups * levels.astype(float) ** 2 <= _MOST_WORK)
    if not wanted.any():
        return filling
    sizes, _ = group([np.frexp(count)[1] for count in (groups, levels)], len(strata))
    b = filling.b.copy()
    for size in np.unique(sizes[wanted]):
        chosen = wanted & (sizes == size)
        b[chosen[filling.z]] = _nearest(strata, filling, positions, chosen)
    return filling._replace(b=b)


def _nearest(strata: Strata, filling: Filling, positions: Floats, chosen: Bools) -> Floats:
    """``b`` on the slots of some strata, which are padded to one size."""
    slot_z, number = filling.z, np.cumsum(chosen) - 1
    level = np.arange(len(slot_z)) - first_of(np.bincount(slot_z))[slot_z]
    rank = np.arange(len(strata.weight)) - first_of(strata.group_counts)[strata.group_z]
    cells, slots, groups = chosen[strata.z], chosen[slot_z], chosen[strata.group_z]
    shape = (level[slots].max() + 1, number[-1] + 1, rank[groups].max() + 1)
    shares, weight = np.zeros(shape), np.zeros(shape[1:])
    place = level[filling.slot[cells]], number[strata.z[cells]], rank[strata.group[cells]]
    shares[place] = strata.share[cells]
    weight[number[strata.group_z[groups]], rank[groups]] = strata.weight[groups]
    line = positions[filling.value]
    steps = np.nan_to_num(following(line, slot_z, np.nan) - line)
    where, padded = (level[slots], number[slot_z[slots]]), np.zeros((3, *shape[:2]))
    low, high, spacing = padded
    low[where], high[where], spacing[where] = filling.low[slots], filling.high[slots], steps[slots]
    pulls = divide(spacing, spacing.sum(axis=0))[:, :, None] * weight
    return _sweep(np.cumsum(shares, axis=0), pulls, low, high)[where]


def _sweep(goals: Floats, pulls: Floats, low: Floats, high: Floats) -> Floats:
    """Minimise ``Σ pulls |F - goals|`` from F = 0 to 1, in steps between ``low`` and ``high``.

    The first axis runs over levels and the second over strata. A value function is held as its
    kinks, the rise in slope at each, and its fall to the left of them all.
    """
    each = np.arange(low.shape[1])[:, None]
    kinks: Floats = np.zeros(each.shape)
    rise: Floats = np.full(each.shape, 2 * _WALL)
    fall, minima = np.full(each.shape, _WALL), []
    for goal, pull, least, most in zip(goals, pulls, low[..., None], high[..., None], strict=True):
        order = np.argsort(kinks, axis=1)
        kinks, rise = kinks[each, order], rise[each, order]
        slope = np.cumsum(rise, axis=1) - fall
        first, last = (np.argmax(slope > s, axis=1)[:, None] for s in (-ROUNDING, ROUNDING))
        minima.append(np.hstack([kinks[each, first], kinks[each, last]]))
        beyond = np.maximum(slope[each, first], 0.0)
        rise[each, first] -= beyond
        shifted = kinks + np.where(np.arange(kinks.shape[1]) <= first, least, most)
        kinks = np.hstack([shifted, kinks[each, first] + most, goal])
        rise = np.hstack([rise, beyond, 2 * pull])
        fall = fall + pull.sum(axis=1, keepdims=True)
    b, total = np.zeros(low.shape), np.ones(len(each))
    for k in reversed(range(len(low))):
        b[k] = np.clip(total - minima[k].T, low[k], high[k]).mean(axis=0)
        total = total - b[k]
    return np.where(b - low > ROUNDING, b, low)
