"""Prices on cells, and the cheapest moves under them.

Prices on the mass that leaves a cell and on the mass that enters one are valid if
``leave(i) + enter(j) ≤ c(i, j)`` for every two different cells.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from exactrepair.core.arrays import Floats
from exactrepair.core.cost import ColumnCost
from exactrepair.core.run import Run

MOST_PAIRS = 4_000_000
"""Cells times levels, past which a cost matrix gives way to a lower cost with fewer moves."""

_NO_MASS = 1e-12  # of the mean; it keeps the logarithms finite
_FARTHEST = 8.0  # in cheapest moves; it stands in for a price that no move limits
_WIDEST_EXPONENT = 300.0

Moves = Sequence[ColumnCost | None]
"""The costs of an array's last axes; None where one is fixed."""


def least_move(values: Floats, moves: Moves, outward: bool = True) -> Floats:
    """For each cell, the least cost of a move out of it plus the value at the move's other end.

    Unless ``outward``, the moves are those into the cell.
    """
    least = np.full(values.shape, np.inf)
    for axis, move in enumerate(moves, -len(moves)):
        if move is not None:
            lines = np.moveaxis(np.minimum(values, least), axis, 0)[: move.size]
            own = np.moveaxis(least, axis, 0)[: move.size]
            np.minimum(own, _least_along(np.ascontiguousarray(lines), move, outward), out=own)
    return least


def _least_along(lines: Floats, move: ColumnCost, outward: bool) -> Floats:
    """`least_move` along the first axis."""
    size, plain, rest = move.size, move.unbanned, (1,) * (lines.ndim - 1)
    if move.is_uniform and size > 1:  # The lowest level goes to the next lowest, all others to it.
        lowest, least = lines.argmin(axis=0)[None], lines.copy()
        np.put_along_axis(least, lowest, np.inf, axis=0)
        least[:], second = lines.min(axis=0), least.min(axis=0)
        np.put_along_axis(least, lowest, second, axis=0)
        return move.cheapest + least
    chained = move.banned is None and (plain.is_uniform or plain.is_additive)
    if not chained and lines.size * size <= MOST_PAIRS:
        return np.asarray((lines + _changes(move, outward).reshape(size, size, *rest)).min(axis=1))
    place, toll = np.zeros(size), move.cheapest
    if plain.is_convex:  # It costs at least as much as its steps between neighbours.
        place[1:], toll = plain.between(np.arange(size - 1), np.arange(1, size)).cumsum(), 0.0
    place, direction = place.reshape(size, *rest), move.direction if outward else -move.direction
    below, above = np.full((2, *lines.shape), np.inf)
    if direction <= 0:
        below[1:] = np.minimum.accumulate(lines - place)[:-1] + place[1:]
    if direction >= 0:
        above[:-1] = np.minimum.accumulate((lines + place)[:0:-1])[::-1] - place[:-1]
    return toll + np.minimum(below, above)


def _changes(move: ColumnCost, outward: bool) -> Floats:
    """The matrix of the moves out of each level, or into it. Staying is no move."""
    costs = np.where(np.eye(move.size, dtype=bool), np.inf, move.matrix())
    return costs if outward else costs.T


def cooling(first: float, last: float, steps: int, run: Run) -> Iterator[float]:
    """Temperatures that fall geometrically, and skip ahead so as to end with the run."""
    seconds, done = run.remaining, 0.0
    while done < 1 and not run.over:
        yield first * (last / first) ** done
        done = max(done + 1 / steps, 1 - run.remaining / seconds if seconds < np.inf else 0.0)


class CellPrices:
    """Valid prices ``leave`` and ``enter``, improved by short steps of Sinkhorn's iteration.

    ``unit`` is the cost of the cheapest move, which they start by sharing equally.
    """

    def __init__(self, shape: tuple[int, ...], moves: Moves, unit: float) -> None:
        self._moves, self._limit = moves, _FARTHEST * unit
        self._aim = np.full(shape, unit / 2)
        self._make_valid()

    def adjust(self, leaving: Floats, entering: Floats, temperature: float) -> None:
        """Move towards the prices under which these masses cost most.

        No price on entering is aimed below 0, where a stratum would gain by growing without end.
        """
        spread = float(np.ptp(self._aim)) + float(np.ptp(self.leave))
        temperature = max(temperature, spread / (2 * _WIDEST_EXPONENT))
        supply, demand = (mass + _NO_MASS * leaving.mean() + 1e-100 for mass in (leaving, entering))
        weights = np.exp((self._aim - self._aim.mean()) / temperature)
        sent = supply / (self._sum_over_moves(weights, temperature, outward=True) + 1e-300)
        received = weights * self._sum_over_moves(sent, temperature, outward=False)
        step = np.clip(np.log(demand) - np.log(received + 1e-300), -1, 1)
        self._aim = np.clip(self._aim + temperature * step, 0.0, self._limit)
        self._make_valid()

    def _make_valid(self) -> None:
        self.leave = np.minimum(least_move(-self._aim, self._moves), self._limit)
        self.enter = np.minimum(least_move(-self.leave, self._moves, outward=False), self._limit)

    def _sum_over_moves(self, weights: Floats, temperature: float, outward: bool) -> Floats:
        """`least_move`, with ``Σ exp(-c / temperature) weight`` in place of the least sum."""
        total = np.zeros(weights.shape)
        for axis, move in enumerate(self._moves, -len(self._moves)):
            if move is not None:
                kernel = np.exp(-_changes(move, outward) / temperature)
                lines = np.moveaxis(weights + total, axis, 0)[: move.size]
                np.moveaxis(total, axis, 0)[: move.size] += np.tensordot(kernel, lines, 1)
        return total
