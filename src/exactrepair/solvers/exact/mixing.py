"""A compiled active-set method for the quadratic program of a proximal bundle method.

Minimise ``costs @ x + |x @ columns|² / 2``, where x is not negative and each group's entries have a
given sum. One *key* of each group takes up what the other entries leave. The method keeps the
Cholesky factor of the Gram matrix of those others, each less its key. Nothing checks its answers,
since they only suggest prices.
"""

import math
from typing import NamedTuple

import numpy as np

from exactrepair.core.arrays import Floats, Ints
from exactrepair.solvers.exact.jit import compiled, inner
from exactrepair.solvers.exact.simplex import dot

_SIZE, _STEPS = range(2)  # the entries of _ActiveSet.counts
_SPARE_MEMBERS = 8  # beyond the rank
_RIDGE = 1e-11  # of a column's squared length: a dependent column then drives another out
_STEPS_A_COLUMN = 6  # only cycling takes so many


class _Mixing(NamedTuple):
    """Group g has the columns ``order[start[g]:start[g + 1]]``. ``sums`` is ``x @ columns``."""

    columns: Floats
    costs: Floats
    groups: Ints
    start: Ints
    order: Ints
    x: Floats
    sums: Floats


class _ActiveSet(NamedTuple):
    """Each group's key; and the other columns in use, their differences from it, and the factor.

    ``step`` and ``sines`` have an entry for each member, and ``fall`` for each group.
    """

    keys: Ints
    members: Ints
    differences: Floats
    factor: Floats
    step: Floats
    sines: Floats
    fall: Floats
    counts: Ints


def mix(columns: Floats, costs: Floats, groups: Ints, x: Floats, tolerance: float) -> int:
    """Improve a feasible x in place, and return the work. ``columns`` has one a row.

    In the end no column is cheaper than its group's key by more than ``tolerance``.
    """
    order, sizes, length = np.argsort(groups, kind="stable"), np.bincount(groups), columns.shape[1]
    qp = _Mixing(columns, costs, groups, np.append(0, sizes.cumsum()), order, x, x @ columns)
    most = length + _SPARE_MEMBERS
    active = _ActiveSet(
        np.zeros(len(sizes), dtype=np.int64),
        np.zeros(most, dtype=np.int64),
        np.empty((most, length)),
        np.empty((most, most)),
        np.zeros(most),
        np.zeros(most),
        np.zeros(len(sizes)),
        np.zeros(2, dtype=np.int64),
    )
    _improve(qp, active, tolerance)
    size, steps = active.counts.tolist()
    return int(4 * columns.size + (steps + size // 4) * (size + 20) * (size + length))


def first_call() -> None:
    """Have the method compiled, or loaded from disk."""
    mix(np.zeros((1, 1)), np.zeros(1), np.zeros(1, dtype=np.int64), np.ones(1), 0.0)


@compiled
def _improve(qp: _Mixing, active: _ActiveSet, tolerance: float) -> None:
    """Go round the groups, and bring in the cheapest column of each."""
    groups, counts = len(active.keys), active.counts
    for group in range(groups):
        _rekey(qp, active, group)
    _settle(qp, active)
    group, idle = 0, 0
    while idle < groups and counts[_STEPS] < _STEPS_A_COLUMN * len(qp.x):
        entering, least = -1, _priced(qp, active.keys[group]) - tolerance
        for j in qp.order[qp.start[group] : qp.start[group + 1]]:
            cost = _priced(qp, j) if qp.x[j] == 0 else math.inf
            if cost < least:
                entering, least = j, cost
        idle, group = idle + 1, (group + 1) % groups
        if entering >= 0 and counts[_SIZE] < len(active.members):
            _append(qp, active, entering)
            _settle(qp, active)
            idle *= qp.x[entering] == 0


@inner
def _add(target: Floats, weight: float, source: Floats, length: int) -> None:
    for k in range(length):
        target[k] += weight * source[k]


@inner
def _priced(qp: _Mixing, j: int) -> float:
    return float(qp.costs[j] + dot(qp.columns[j], qp.sums, len(qp.sums)))


@inner
def _rekey(qp: _Mixing, active: _ActiveSet, group: int) -> None:
    """Make the group's largest entry its key, and the others that are in use members."""
    own = qp.order[qp.start[group] : qp.start[group + 1]]
    for place in range(active.counts[_SIZE] - 1, -1, -1):
        if qp.groups[active.members[place]] == group:
            _remove(active, place)
    key = own[0]
    for j in own:
        key = j if qp.x[j] > qp.x[key] else key
    active.keys[group] = key
    for j in own:
        if qp.x[j] > 0 and j != key:
            _append(qp, active, j)


@inner
def _append(qp: _Mixing, active: _ActiveSet, j: int) -> None:
    size, length = active.counts[_SIZE], len(qp.sums)
    difference, line = active.differences[size], active.factor[size]
    own, key = qp.columns[j], qp.columns[active.keys[qp.groups[j]]]
    for k in range(length):
        difference[k] = own[k] - key[k]
    for i in range(size):
        gram = dot(active.differences[i], difference, length)
        line[i] = (gram - dot(active.factor[i], line, i)) / active.factor[i, i]
    square = dot(difference, difference, length)
    line[size] = math.sqrt(max(square - dot(line, line, size), 0.0) + _RIDGE * square + 1e-30)
    active.members[size], active.counts[_SIZE] = j, size + 1


@inner
def _remove(active: _ActiveSet, place: int) -> None:
    """Take out a member. Givens rotations make the factor triangular again."""
    size, cosines, sines = active.counts[_SIZE] - 1, active.step, active.sines
    for i in range(place, size):
        line, old, difference = active.factor[i], active.factor[i + 1], active.differences[i]
        for k, value in enumerate(active.differences[i + 1]):
            difference[k] = value
        for k in range(place):
            line[k] = old[k]
        carried = old[place]
        for k in range(place, i):
            line[k] = cosines[k] * carried + sines[k] * old[k + 1]
            carried = cosines[k] * old[k + 1] - sines[k] * carried
        line[i] = math.sqrt(carried**2 + old[i + 1] ** 2)
        cosines[i], sines[i] = carried / line[i], old[i + 1] / line[i]
        active.members[i] = active.members[i + 1]
    active.counts[_SIZE] = size


@inner
def _settle(qp: _Mixing, active: _ActiveSet) -> None:
    """Take Newton's steps, dropping whichever entry reaches 0 first, until a whole step fits."""
    x, step, fall, length = qp.x, active.step, active.fall, len(qp.sums)
    while active.counts[_SIZE] > 0:
        size, share, blocking = active.counts[_SIZE], 1.0, -1
        members = active.members[:size]
        _newton(qp, active, members)
        for j in members:
            fall[qp.groups[j]] = 0.0
        for i, j in enumerate(members):
            fall[qp.groups[j]] += step[i]
        for i, j in enumerate(members):
            key, rate = active.keys[qp.groups[j]], fall[qp.groups[j]]
            if x[j] < -share * step[i]:
                share, blocking = x[j] / -step[i], j
            if x[key] < share * rate:
                share, blocking = x[key] / rate, key
        for i, j in enumerate(members):
            x[j] = max(x[j] + share * step[i], 0.0)
            x[active.keys[qp.groups[j]]] -= share * step[i]
            _add(qp.sums, share * step[i], active.differences[i], length)
        active.counts[_STEPS] += 1
        if blocking >= 0:
            x[blocking] = 0.0
        for i in range(size - 1, -1, -1):
            if x[members[i]] == 0:
                _remove(active, i)
        if blocking < 0:
            return
        if blocking == active.keys[qp.groups[blocking]]:
            _rekey(qp, active, qp.groups[blocking])


@inner
def _newton(qp: _Mixing, active: _ActiveSet, members: Ints) -> None:
    """The step after which every member costs what its key does."""
    step, factor = active.step, active.factor
    for i, j in enumerate(members):
        slope = qp.costs[j] - qp.costs[active.keys[qp.groups[j]]]
        slope += dot(active.differences[i], qp.sums, len(qp.sums))
        step[i] = (-slope - dot(factor[i], step, i)) / factor[i, i]
    for i in range(len(members) - 1, -1, -1):
        step[i] /= factor[i, i]
        _add(step, -step[i], factor[i], i)
