"""The closed form for a Hamming cost: change as few rows as possible."""

from typing import NamedTuple

import numpy as np

from exactrepair.core.arrays import Bools, Floats, Ints, divide, group, sum_by
from exactrepair.solvers.linear.coupling import (
    ROUNDING,
    Lots,
    demands,
    first_of,
    following,
    in_order,
    in_proportion,
    preceding,
    running,
)
from exactrepair.solvers.linear.strata import Moves, Strata

_MOST_PROPORTIONAL_MOVES = 1_000_000  # about 100 MB while they are worked out
_FEW_PARTNERS = 16  # up to here, a product coupling grows only as the cells do


class Filling(NamedTuple):
    """The distribution ``b`` that all groups of a stratum take, over (stratum, value) slots.

    Attributes
    ----------
    slot
        Each cell's slot.
    z, value
        Each slot's stratum and value.
    low, high
        Every distribution between these keeps as many rows.
    tied
        Whether a stratum has more than one such distribution.
    price
        The gain at which each slot's filling stops.
    """

    slot: Ints
    z: Ints
    value: Ints
    b: Floats
    low: Floats
    high: Floats
    tied: Bools
    price: Floats


class Rises(NamedTuple):
    """The stretches over which ``b(y)`` may rise, one for each cell, from the top of each slot.

    Raising ``b(y)`` gains the weight of the groups whose ``p(y | x)`` is still above it.
    """

    slot: Ints
    member: Ints
    order: Ints
    gain: Floats
    length: Floats

    @classmethod
    def of(cls, strata: Strata) -> "Rises":
        slot, member = group([strata.z, strata.values[0]], len(strata.z))
        order = np.lexsort((-strata.share, slot))
        slots, height = slot[order], strata.share[order]
        gain = running(strata.weight[strata.group[order]], slots)
        return cls(slot, member, order, gain, height - following(height, slots, 0.0))


def fill(strata: Strata) -> Filling:
    """Maximise the mass kept, ``Σ_x a(x) Σ_y min(p(y | x), b(y))``, by water-filling.

    The rises with the highest gain fill the unit of mass; those that tie share what is left.
    """
    slot, member, order, gain, length = Rises.of(strata)
    slots, z, counts = slot[order], strata.z, np.bincount(strata.z)
    best = np.lexsort((-gain, z))
    short = np.bincount(z[running(length[best], z) < 1 - ROUNDING], minlength=len(strata))
    price = gain[best[first_of(counts) + np.minimum(short, counts - 1)]]
    margin = gain - price[z]
    sure = sum_by(slots, length * (margin > ROUNDING))
    spare = sum_by(slots, length * (np.abs(margin) <= ROUNDING))
    slot_z = z[member]
    used = divide(1 - sum_by(slot_z, sure), sum_by(slot_z, spare))
    tied = (used < 1 - ROUNDING) & (np.bincount(slot_z, spare > ROUNDING) > 1)
    b, value = sure + used[slot_z] * spare, strata.values[0][member]
    return Filling(slot, slot_z, value, b, sure, sure + spare, tied, price[slot_z])


def potentials(strata: Strata, price: Floats) -> Floats:
    """Each cell's u, where a change costs 1: in each slot, the weight ``price`` of groups pays.

    They are the groups with most rows there. The bound is then ``Σ P u`` less a stratum's price.
    """
    slot, _, order, gain, _ = Rises.of(strata)
    weight, u = strata.weight[strata.group[order]], np.empty(len(slot))
    u[order] = np.clip((price[slot[order]] - preceding(gain, slot[order])) / weight, 0.0, 1.0)
    return u


def changed_shares(strata: Strata, filling: Filling) -> Floats:
    """The share of each stratum's rows that changes, which no repair can lower."""
    surplus = strata.share - filling.b[filling.slot]
    return sum_by(strata.z, strata.weight[strata.group] * surplus * (surplus > ROUNDING))


def moves(strata: Strata, filling: Filling, ordered: bool) -> Moves:
    """Keep what can stay, and send each group's surplus to where it falls short."""
    values, groups = strata.values[0], len(strata.weight)
    level = filling.b[filling.slot]
    held = np.flatnonzero(filling.b > 0)
    owner, place = demands(strata, filling.z[held])
    wanted, present = held[place], level > 0
    lack = filling.b[wanted]
    slots = len(filling.b)
    keys = (strata.group * slots + filling.slot)[present]
    lack[np.searchsorted(owner * slots + wanted, keys)] -= strata.share[present]
    takers = np.flatnonzero(lack > ROUNDING)
    surplus = strata.share - level
    has_room = np.bincount(owner[takers], minlength=groups) > 0
    gives = ((surplus > ROUNDING) | ~present) & has_room[strata.group]
    givers = np.flatnonzero(gives)
    supply, demand = Lots(strata.group[givers], surplus[givers]), Lots(owner[takers], lack[takers])
    sparse = np.ones(groups, dtype=bool) if ordered else _too_many_pairs(supply, demand, groups)
    stays = np.flatnonzero(present | ~gives)
    parts = [(stays, values[stays], np.where(gives, level / strata.share, 1.0)[stays])]
    for couple, chosen in ((in_order, sparse), (in_proportion, ~sparse)):
        if not len(giving := np.flatnonzero(chosen[supply.owner])):
            continue
        lots = Lots(supply.owner[giving], supply.size[giving])
        giver, taker, fraction = couple(lots, demand, groups)
        source, value = givers[giving[giver]], filling.value[wanted[takers[taker]]]
        parts.append((source, value, fraction * (surplus / strata.share)[source]))
    return Moves(*(np.concatenate(part) for part in zip(*parts, strict=True)))


def _too_many_pairs(supply: Lots, demand: Lots, groups: int) -> Bools:
    """The groups whose product coupling would dwarf their occupied cells."""
    givers, takers = (np.bincount(lots.owner, minlength=groups) for lots in (supply, demand))
    crowded = np.minimum(givers, takers) > _FEW_PARTNERS
    return np.asarray(crowded & (givers[crowded] @ takers[crowded] > _MOST_PROPORTIONAL_MOVES))
