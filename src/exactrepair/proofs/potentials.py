"""The bound that `Potentials` prove, over every cell that a repair may need.

This shares no code with the solvers, so `verify` can rely on it.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from exactrepair.core.arrays import Bools, Floats, Ints, find_rows, group, members, spread, sum_by
from exactrepair.core.constraint import Axes
from exactrepair.core.cost import ColumnCost
from exactrepair.core.errors import InputError
from exactrepair.core.problem import CellProblem
from exactrepair.proofs.records import Potentials
from exactrepair.proofs.statement import free_axes, is_power, refuse_too_many

_PAIRS_AT_ONCE = 1_000_000  # keeps the arrays of pairs to some tens of megabytes
_ROUNDING = 2e-15  # about ten times the precision of a float
Price = Callable[[Ints, Ints], Floats]


class PriceTable(NamedTuple):
    """One constraint's price g for each group and each value of its stratum.

    Attributes
    ----------
    groups, values
        The codes of one cell for each (z, x) and for each (z, y), sorted by stratum.
    group_z, value_z, mass
        Their strata, and each group's share of the table.
    group, value, prices
        One entry for each pair of them in one stratum.
    """

    axes: Axes
    groups: Ints
    values: Ints
    group_z: Ints
    value_z: Ints
    mass: Floats
    group: Ints
    value: Ints
    prices: Floats

    @property
    def least(self) -> Floats:
        """For each stratum, ``min_y Σ_x P(z, x) g(z, x, y)``."""
        totals = sum_by(self.value, self.mass[self.group] * self.prices)
        return np.minimum.reduceat(totals, self.starts)

    @property
    def starts(self) -> Ints:
        """Each stratum's first value."""
        return np.flatnonzero(np.diff(self.value_z, prepend=-1))

    @property
    def share(self) -> Floats:
        """For each entry, its group's share of the stratum."""
        return np.asarray(self.mass / _sums(self.group_z, self.mass)[self.group_z])[self.group]


class DualBound(NamedTuple):
    """A bound, by how much rounding may have raised it, and the prices behind it."""

    value: float
    error: float
    tables: list[PriceTable]


def one_sided_bound(problem: CellProblem, potentials: Potentials) -> tuple[float, float]:
    """The lower bound that any potentials give, and by how much rounding may have moved it.

    The bound is infinite if they show that no repair exists.
    Raises `TooLargeError` past the size of a proof, and `InputError` if they do not fit.
    """
    value, error, _ = dual_bound(problem, potentials)
    if potentials.infeasible:
        return math.inf if value > error else 0.0, error
    return max(value, 0.0), error


def dual_bound(problem: CellProblem, potentials: Potentials) -> DualBound:
    """Complete the potentials with the first constraint's prices: see `Potentials`."""
    _check_fit(problem, potentials)
    cells, slices = _reachable(problem)
    occupied = find_rows(cells, problem.cells)
    mass = sum_by(occupied, problem.mass, len(cells))
    start = np.full(len(cells), np.inf)
    start[occupied] = -potentials.cells
    ends, stays, constant = _rule_prices(problem, cells, potentials.rules)
    moved = _moved(problem, cells, slices, start, free=potentials.infeasible)
    reduced = np.where(problem.allows(cells), np.minimum(moved, start - stays) - ends, np.inf)
    tables, entries = zip(
        *(_table(problem, axes, cells, mass) for axes in problem.axes), strict=True
    )
    for table, entry, (codes, prices) in zip(
        tables[1:], entries[1:], potentials.independence, strict=True
    ):
        axes = list(table.axes.all)
        known = group([*np.concatenate([cells, codes])[:, axes].T], len(cells) + len(codes))[0]
        given = np.zeros(known.max() + 1)
        given[known[len(cells) :]] = prices
        table.prices[entry] = given[known[: len(cells)]]
        reduced -= table.prices[entry]
    np.minimum.at(tables[0].prices, entries[0], reduced)
    parts = np.concatenate([problem.mass * potentials.cells, constant, *(t.least for t in tables)])
    size = np.abs(parts[np.isfinite(parts)]).sum() + mass @ (np.abs(ends) + np.abs(stays))
    return DualBound(math.fsum(parts), _ROUNDING * float(size), list(tables))


def _reduced_axes(problem: CellProblem) -> list[int]:
    """The columns in which each block needs only the levels that it holds, or their range."""
    if problem.side_rules or problem.cost.cells is not None:
        return []
    named = {axis for pattern in problem.forbidden for axis, _ in pattern}
    named |= {axis for axes in problem.axes for axis in axes.given}
    return [
        axis for axis in problem.changing if axis not in named and is_power(_cost(problem, axis))
    ]


def _cost(problem: CellProblem, axis: int) -> ColumnCost:
    cost = problem.cost.columns[axis]
    assert cost is not None
    return cost.built_in


def _check_fit(problem: CellProblem, potentials: Potentials) -> None:
    rows = sum(len(rule.limits[0]) for rule in problem.side_rules)
    numbers = [potentials.cells, potentials.rules, *(g for _, g in potentials.independence)]
    fits = (
        problem.structure.is_linear
        and potentials.cells.shape == problem.counts.shape
        and potentials.rules.shape in ((0,), (rows,))
        and len(potentials.independence) == len(problem.axes) - 1
        and all(np.isfinite(values).all() for values in numbers)
        and all(
            codes.shape == (len(g), len(problem.shape))
            and ((codes >= 0) & (codes < problem.shape)).all()
            for codes, g in potentials.independence
        )
    )
    if not fits:
        raise InputError("the potentials that prove the bound do not fit this problem")


def _reachable(problem: CellProblem) -> tuple[Ints, Ints]:
    """The cells, and for each its slice: the cells that share all their fixed values."""
    occupied, free = problem.cells, free_axes(problem, problem.cells)
    source = group([*np.where(free, 0, occupied + 1).T], len(occupied))[1]
    block = group([occupied[:, axis] for axis in problem.structure.split], len(occupied))[0]
    cells, slices = occupied[source].astype(np.int32), np.arange(len(source))
    for axis in problem.changing:
        levels, first, counts = _levels(problem, axis, block, free[:, axis])
        owner, moves = block[source[slices]], free[source[slices], axis]
        widths = np.where(moves, counts[owner], 1)
        refuse_too_many(widths.sum())
        cell, place = spread(widths)
        cells, slices, moves = cells[cell], slices[cell], moves[cell]
        cells[moves, axis] = levels[(first[owner[cell]] + place)[moves]]
    return cells, slices


def _levels(problem: CellProblem, axis: int, block: Ints, free: Bools) -> tuple[Ints, Ints, Ints]:
    """Some levels, and for each block where its own begin among them and how many they are."""
    blocks, cost = int(block.max()) + 1, _cost(problem, axis)
    if axis not in _reduced_axes(problem) or not free.any():
        return np.arange(cost.size), np.zeros(blocks, dtype=np.int64), np.full(blocks, cost.size)
    owner, codes = block[free], problem.cells[free, axis]
    member = group([owner, codes], len(codes))[1]
    counts = np.bincount(owner[member], minlength=blocks)
    levels, first = codes[member].astype(np.int64), np.cumsum(counts) - counts
    if cost.exponent != 2:
        return levels, first, counts
    lowest, highest = levels.take(first, mode="clip"), levels[first + counts - 1]
    return np.arange(cost.size), lowest, highest - lowest + 1


def _rule_prices(
    problem: CellProblem, cells: Ints, prices: Floats
) -> tuple[Floats, Floats, Floats]:
    """The rules' price on what ends in each cell and on what stays there, and ``m · limit``."""
    paid, constants = np.zeros((2, len(cells))), [np.zeros(0)]
    for rule in problem.side_rules if len(prices) else ():
        (lower, upper), row = rule.limits, rule.row(cells)
        own, prices = np.split(usable(prices, lower, upper), [len(lower)])
        paid[int(rule.counts_stays)] += np.where(row >= 0, own[row] * rule.weight(cells), 0.0)
        constants.append(own * np.where(own > 0, lower, np.where(own < 0, upper, 0.0)))
    return paid[0], paid[1], np.concatenate(constants)


def usable(prices: Floats, lower: Floats, upper: Floats) -> Floats:
    """The prices, with 0 for those of the first rows that press on an infinite limit."""
    prices = prices.copy()
    prices[: len(lower)] *= np.isfinite(np.where(prices[: len(lower)] > 0, lower, upper))
    return prices


def _moved(problem: CellProblem, cells: Ints, slices: Ints, start: Floats, free: bool) -> Floats:
    """For each cell t, the least ``start(i) + cost(i, t)`` over the other cells i."""

    def price(between: Price, codes: Ints, source: Ints, target: Ints) -> Floats:
        cost = between(codes[source], codes[target])
        return np.where(np.isfinite(cost), 0.0, cost) if free else cost

    costs = {axis: _cost(problem, axis) for axis in problem.changing}
    if problem.cost.cells is not None or (problem.cost.euclidean and len(costs) != 1):
        return _over_pairs(partial(price, problem.cost.between, cells), slices, start)
    moved = np.full(len(cells), np.inf)
    for axis, cost in costs.items():
        line = group([slices, *(cells[:, other] for other in costs if other != axis)], len(cells))[
            0
        ]
        order, values = np.argsort(line, kind="stable"), np.minimum(start, moved)
        between = partial(_rooted, cost) if problem.cost.euclidean else cost.between
        convex = is_power(cost) and (cost.exponent == 2 or not problem.cost.euclidean)
        for step in (s for s in (1, -1) if s * cost.direction >= 0) if convex else (1,):
            turned = order[::step]
            lines, least = (
                np.abs(line[turned] - line[turned[0]]),
                _from_before if convex else _over_pairs,
            )
            found = least(partial(price, between, cells[turned, axis]), lines, values[turned])
            moved[turned] = np.minimum(moved[turned], found)
    return moved


def _rooted(cost: ColumnCost, source: Ints, target: Ints) -> Floats:
    return np.sqrt(cost.between(source, target))


def _over_pairs(price: Price, line: Ints, values: Floats) -> Floats:
    """For each j, the least ``values[i] + price(i, j)`` over the other i of its run of ``line``."""
    out, lengths, sources = (
        np.full(len(line), np.inf),
        np.bincount(line),
        np.flatnonzero(values < np.inf),
    )
    batch = np.cumsum(lengths[line[sources]]) // _PAIRS_AT_ONCE
    for chosen in np.split(sources, np.flatnonzero(np.diff(batch)) + 1):
        place, target = members(lengths, line[chosen])
        source = chosen[place]
        np.minimum.at(
            out, target, np.where(source == target, np.inf, values[source] + price(source, target))
        )
    return out


def _from_before(price: Price, line: Ints, values: Floats) -> Floats:
    """As `_over_pairs` for ``i < j``, under a convex price: the best i never falls as j rises."""
    out, lengths = np.full(len(line), np.inf), np.bincount(line)
    last = np.cumsum(lengths) - 1
    low = last - lengths + 1
    first, high = low + 1, last - 1
    while (kept := first <= last).any():
        first, last, low, high = first[kept], last[kept], low[kept], high[kept]
        middle = (first + last) // 2
        counts = np.minimum(high, middle - 1) - low + 1
        task, place = spread(counts)
        source, starts = low[task] + place, np.cumsum(counts) - counts
        totals = values[source] + price(source, middle[task])
        out[middle] = np.minimum.reduceat(totals, starts)
        best = np.maximum.reduceat(np.where(totals == out[middle][task], source, -1), starts)
        first, last = np.concatenate([first, middle + 1]), np.concatenate([middle - 1, last])
        low, high = np.concatenate([low, best]), np.concatenate([best, high])
    return out


def _sums(index: Ints, mass: Floats) -> Floats:
    """`sum_by` for shares, with an error that does not grow: their leading bits add exactly."""
    leading = np.ldexp(np.floor(np.ldexp(mass, 50)), -50)
    return sum_by(index, leading) + sum_by(index, mass - leading)


def _table(
    problem: CellProblem, stated: Axes, cells: Ints, mass: Floats
) -> tuple[PriceTable, Ints]:
    """The constraint's table with no prices yet, and each cell's entry in it."""
    x, y, given = stated if problem.structure.is_fixed(stated.x) else stated.swapped()
    fixed = tuple(axis for axis in y if axis not in problem.changing)
    axes = Axes(x, tuple(axis for axis in y if axis not in fixed), given + fixed)
    z = group([cells[:, axis] for axis in axes.given], len(cells))[0]
    (row, rows), (column, columns) = (
        group([z, *(cells[:, axis] for axis in side)], len(cells)) for side in (axes.x, axes.y)
    )
    widths = np.bincount(z[columns])
    refuse_too_many(widths[z[rows]].sum())
    owner, value = members(widths, z[rows])
    starts = np.cumsum(widths[z[rows]]) - widths[z[rows]]
    entry = starts[row] + column - value[starts[row]]
    found = cells[rows], cells[columns], z[rows], z[columns], _sums(row, mass)
    return PriceTable(axes, *found, owner, value, np.full(len(value), np.inf)), entry
