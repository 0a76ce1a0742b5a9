"""Sums of a factor over the low and the high levels of an ordered column.

Under a cost that grows with distance, the transport prices are smooth in the levels. Their second
differences, which weigh the products of cumulative sums, are then mostly zero, so a box on the sums
gives a far tighter relaxation than one on the levels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from exactrepair.core.arrays import Floats, Ints

_MOST_THRESHOLDS = 20  # on a longer column, neighbouring sums add rows and little else


class Cumulative(NamedTuple):
    """The factors on one side of a stratum: each level, their total, then the sums.

    Attributes
    ----------
    weights
        The levels in each factor, as rows of 0 and 1.
    identities
        Combinations of the factors that are 0.
    single
        The levels that are multiplied with the other side's sums: those that are a low or a high
        part by themselves, or all where the side has no sums.
    """

    weights: Floats
    identities: Floats
    single: Ints

    @property
    def added(self) -> Ints:
        return np.arange(self.weights.shape[1] + 1, len(self.weights))

    @property
    def scores(self) -> Floats:
        return self.weights[self.weights.shape[1] + 1 :]

    @property
    def sets(self) -> Ints:
        return np.append(self.single, self.added)


def cumulative(level: Ints, columns: Sequence[Ints]) -> Cumulative:
    """The sums of a side, from each cell's ``level`` on it and its code in each ordered column."""
    size = int(level.max()) + 1
    weights, single = [*np.eye(size), np.ones(size)], set[int]()
    identities: list[tuple[list[int], list[int]]] = []

    def factor(members: Ints) -> int:
        if len(members) == 1:
            single.add(int(members[0]))
            return int(members[0])
        weights.append(np.bincount(members, minlength=size).astype(float))
        return len(weights) - 1

    for codes in columns:
        code = np.zeros(size, dtype=np.int64)
        code[level] = codes
        if (code[level] != codes).any():  # The column is not on this side.
            continue
        last, earlier = -1, list[int]()
        steps = np.linspace(0, code.max() - 1, min(code.max(), _MOST_THRESHOLDS))
        for threshold in steps.round().astype(int).tolist():
            low, high = (
                factor(np.flatnonzero(part)) for part in (code <= threshold, code > threshold)
            )
            between = np.flatnonzero((code > last) & (code <= threshold)).tolist()
            identities += [([low], earlier + between), ([size], [low, high])]
            last, earlier = threshold, [low]
    rows = np.zeros((len(identities), len(weights)))
    for row, (plus, minus) in zip(rows, identities, strict=True):
        row[plus] += 1
        row[minus] -= 1
    levels = sorted(single) if len(weights) > size + 1 else range(size)
    return Cumulative(np.array(weights), rows[rows.any(axis=1)], np.array(levels, dtype=np.int64))
