"""Where the rows of any cell go, whether or not the fit saw that cell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from exactrepair.core.arrays import Bools, Floats, Ints, find_rows, group, members, sum_by
from exactrepair.core.plan import Plan
from exactrepair.core.problem import CellProblem


@dataclass(frozen=True, eq=False)
class Transitions:
    """The moves of some cells, sorted by cell. Each cell's probabilities sum to 1.

    Attributes
    ----------
    source
        Indices into the cells that were asked about.
    target
        One row of codes a move. A column that keeps its value keeps its code, be it the code of
        an empty or of an unseen value.
    unseen
        For each cell, whether the plan has no moves for it, so that it was redrawn.
    """

    source: Ints
    target: Ints
    probability: Floats
    unseen: Bools

    @classmethod
    def join(cls, parts: Sequence["Transitions"], places: Sequence[Ints]) -> "Transitions":
        """The moves of cells that were asked about in parts, from each part's places among them."""
        source = np.concatenate([at[part.source] for part, at in zip(parts, places, strict=True)])
        order = np.argsort(source, kind="stable")
        target = np.concatenate([part.target for part in parts])[order]
        probability = np.concatenate([part.probability for part in parts])[order]
        unseen = np.concatenate([part.unseen for part in parts])[np.argsort(np.concatenate(places))]
        return cls(source[order], target, probability, unseen)

    @cached_property
    def lengths(self) -> Ints:
        """The number of moves of each cell."""
        return np.bincount(self.source, minlength=len(self.unseen))

    def of(self, cells: Ints) -> tuple[Ints, Ints]:
        """Every move of each of ``cells``: its place in ``cells``, and its index here."""
        return members(self.lengths, cells)

    def draw(self, cells: Ints, uniform: Floats) -> Ints:
        """One move for each of ``cells``, chosen by a number in [0, 1)."""
        last = np.cumsum(self.lengths) - 1
        move = last[cells]
        rows = np.flatnonzero((self.lengths > 1)[cells])
        found = np.searchsorted(np.cumsum(self.probability), cells[rows] + uniform[rows], "right")
        move[rows] = np.clip(found, move[rows] - self.lengths[cells[rows]] + 1, move[rows])
        return move


def distinct_cells(codes: Sequence[Ints]) -> tuple[Ints, Ints]:
    """The distinct cells among encoded rows, and each row's index into them."""
    ids, member = group(codes, len(codes[0]))
    return np.stack([column[member] for column in codes], axis=1).astype(np.int64), ids


def transitions(
    problem: CellProblem, plan: Plan, cells: Ints, keep_incomplete: bool = True
) -> Transitions:
    """The probabilities by which cells move, in the codes of `tables.encode`.

    A cell of the problem follows the plan. Any other has the changing columns of one side redrawn
    from the repaired distribution, given as many of its other values as that distribution has
    seen together; the other side is the first to be ignored. With ``keep_incomplete``, a cell
    that is empty in X or Y stays as it is.
    """
    seen = find_rows(problem.cells, cells)
    known = np.flatnonzero(seen >= 0)
    by_source = np.argsort(plan.source, kind="stable")
    place, move = members(np.bincount(plan.source, minlength=len(problem.cells)), seen[known])
    parts: list[tuple[Ints, Ints, Floats]] = [
        (known[place], plan.target[by_source[move]], plan.mass[by_source[move]])
    ]
    unseen = seen < 0
    if keep_incomplete:
        unseen &= ~problem.is_incomplete(cells)
    if unseen.any():
        parts.extend(_redraws(problem, plan, cells, np.flatnonzero(unseen)))
    still = np.setdiff1d(np.arange(len(cells)), np.concatenate([part[0] for part in parts]))
    parts.append((still, cells[still], np.ones(len(still))))
    source, target, mass = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    ids, member = group([source, *target.T], len(source))
    source, target, mass = source[member], target[member], sum_by(ids, mass)
    return Transitions(source, target, mass / sum_by(source, mass)[source], unseen)


def _redrawn_axes(problem: CellProblem) -> tuple[list[int], list[int]]:
    """The axes to redraw, and the others in the order in which they are ignored."""
    redrawn: set[int] = set()
    opposite: set[int] = set()
    for axes in problem.axes:
        x, y, z = ([axis for axis in side if axis in problem.changing] for side in axes)
        only_x_is_free = len(x) == len(axes.x) and len(y) < len(axes.y)
        redrawn |= set(x if only_x_is_free else y or x or z)
        opposite |= set(axes.y if only_x_is_free or (x and not y) else axes.x)
    others = [axis for axis in range(len(problem.columns)) if axis not in redrawn]
    others.sort(key=lambda axis: (axis not in opposite, -problem.shape[axis]))
    return sorted(redrawn), others


def _redraws(
    problem: CellProblem, plan: Plan, cells: Ints, waiting: Ints
) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Moves for the ``waiting`` cells, from the narrowest context that offers a legal one."""
    redrawn, others = _redrawn_axes(problem)
    support, mass = plan.repaired()
    complete = ~problem.has_empty(support, tuple(redrawn))
    support, mass = support[complete], mass[complete]
    empty = np.array([len(problem.columns[axis].labels) for axis in redrawn], dtype=np.int64)
    for ignored in range(len(others) + 1):
        if not len(waiting) or not len(support):
            return
        context = others[ignored:]
        ids, member = group([support[:, axis] for axis in context + redrawn], len(support))
        options, weight = support[member], sum_by(ids, mass)
        run, first = group([options[:, axis] for axis in context], len(options))
        found = find_rows(options[first][:, context], cells[waiting][:, context])
        place, option = members(np.bincount(run), found[found >= 0])
        source = waiting[found >= 0][place]
        target = cells[source]
        target[:, redrawn] = np.where(
            target[:, redrawn] == empty, empty, options[option][:, redrawn]
        )
        legal = _legal(problem, cells[source], target, redrawn)
        yield source[legal], target[legal], weight[option[legal]]
        waiting = np.setdiff1d(waiting, source[legal])


def _legal(problem: CellProblem, source: Ints, target: Ints, redrawn: Sequence[int]) -> Bools:
    """Whether each move is not forbidden. An unseen level may become any level."""
    legal = problem.allows(target)
    for axis in redrawn:
        cost = problem.cost.columns[axis]
        assert cost is not None
        i, j = source[:, axis], target[:, axis]
        legal &= (i > cost.size) | np.isfinite(cost.between(i, j))
    return legal
