"""Couplings between what each group has and what it needs, for all groups at once."""

from typing import NamedTuple

import numpy as np

from exactrepair.core.arrays import Floats, Ints, divide, members, spread, sum_by
from exactrepair.core.errors import TooLargeError
from exactrepair.core.limits import MAX_CELLS
from exactrepair.solvers.linear.strata import Strata

ROUNDING = 1e-13
"""Two shares closer than this are the same share: it is the error of some hundred sums."""

Pairs = tuple[Ints, Ints, Floats]
"""Suppliers, takers, and the fraction of the supplier that goes to the taker."""


class Lots(NamedTuple):
    """Positive amounts, sorted by the group that owns them."""

    owner: Ints
    size: Floats


def running(values: Floats, runs: Ints) -> Floats:
    """Cumulative sums that restart wherever ``runs`` changes, for values of at most about 1.

    The leading bits are summed exactly, so that a million earlier runs cost no accuracy.
    """
    coarse = np.rint(values * 2.0**24) / 2.0**24
    opens = np.ones(len(runs), dtype=bool)
    opens[1:] = runs[1:] != runs[:-1]
    run, total = opens.cumsum() - 1, np.zeros(len(runs))
    for part in (coarse, values - coarse):
        sums = part.cumsum()
        total += sums - (sums[opens] - part[opens])[run]
    return total


def preceding(values: Floats, runs: Ints) -> Floats:
    """The previous value in each item's run, or 0."""
    return np.where(np.diff(runs, prepend=-1) != 0, 0.0, np.roll(values, 1))


def following(values: Floats, runs: Ints, last: float) -> Floats:
    """The next value in each item's run, or ``last``."""
    return np.append(np.where(runs[1:] == runs[:-1], values[1:], last), last)


def first_of(counts: Ints) -> Ints:
    """Where each run starts, when runs of these lengths lie end to end."""
    return counts.cumsum() - counts


def each_with_each(owner: Ints, other: Ints, owners: int) -> tuple[Ints, Ints]:
    """Every pair of an item and an item of the sorted ``other`` that have one owner."""
    return members(np.bincount(other, minlength=owners), owner)


def demands(strata: Strata, value_z: Ints) -> tuple[Ints, Ints]:
    """Each group with each value that its stratum is to hold: the cells of the repair."""
    cells = int(strata.group_counts[value_z].sum())
    if cells > MAX_CELLS:
        names = strata.problem.names
        x, y = (", ".join(repr(names[axis]) for axis in side) for side in strata.axes[:2])
        raise TooLargeError(
            f"the repair would spread {y} over every level of {x} in {cells:,} cells, past the "
            f"limit of {MAX_CELLS:,}; bin these columns, or leave out one that identifies rows"
        )
    return each_with_each(strata.group_z, value_z, len(strata))


def in_order(supply: Lots, demand: Lots, owners: int) -> Pairs:
    """The monotone coupling, which on a line has the shortest moves. No owner lacks demand."""
    end, reach = running(supply.size, supply.owner), running(demand.size, demand.owner)
    start, keys = end - supply.size, demand.owner + 1j * reach
    final = np.cumsum(np.bincount(demand.owner, minlength=owners))[supply.owner] - 1
    first = np.minimum(np.searchsorted(keys, supply.owner + 1j * (start + ROUNDING)), final)
    last = np.clip(np.searchsorted(keys, supply.owner + 1j * (end - ROUNDING)), first, final)
    giver, place = spread(last - first + 1)
    taker = first[giver] + place
    low = np.maximum(start[giver], (reach - demand.size)[taker])
    overlap = np.maximum(np.minimum(end[giver], reach[taker]) - low, 0.0)
    return giver, taker, divide(overlap, sum_by(giver, overlap)[giver], 1.0)


def in_proportion(supply: Lots, demand: Lots, owners: int) -> Pairs:
    """The product coupling, which treats all levels alike."""
    giver, taker = each_with_each(supply.owner, demand.owner, owners)
    return giver, taker, (demand.size / sum_by(demand.owner, demand.size)[demand.owner])[taker]
