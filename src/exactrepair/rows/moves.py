"""Where a solved plan sends the rows of any cell, whether or not it was solved on that cell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from exactrepair.core.arrays import (
    Bools,
    Floats,
    Ints,
    find_rows,
    group,
    group_rows,
    members,
    sum_by,
)
from exactrepair.core.plan import Plan
from exactrepair.core.problem import CellProblem
from exactrepair.core.rules import Cap, matches
from exactrepair.rows.draws import Draws
from exactrepair.tables.rounding import round_together

Part = tuple[Ints, Ints, Floats]
"""Some moves' sources, targets and masses."""


@dataclass(frozen=True, eq=False)
class CellMoves:
    """The moves of some cells, sorted by cell. Each cell has some, whose probabilities sum to 1.

    Attributes
    ----------
    source
        Indices into the cells that were asked about.
    target
        One row of codes a move. A column that keeps its value keeps its code, be it the code of
        an empty or of an unseen value.
    """

    source: Ints
    target: Ints
    probability: Floats

    @classmethod
    def merge(cls, parts: Sequence[Part]) -> "CellMoves":
        """The moves that some parts add up to."""
        plan = Plan.merge([Plan(*part) for part in parts])
        return cls(
            plan.source, plan.target, plan.mass / sum_by(plan.source, plan.mass)[plan.source]
        )

    @cached_property
    def lengths(self) -> Ints:
        """The number of moves of each cell."""
        return np.bincount(self.source)

    def choose(
        self, cell: Ints, draws: Draws, rows: Ints | slice, weights: Floats | None = None
    ) -> Ints:
        """A move for each of some ``rows`` of a batch, whose cells are ``cell``.

        Without keys the rows are chosen together. The number that make each move, and that end
        in each cell, is then within one of its expectation; with ``weights``, the weight that
        makes each move is within a row or two of its.
        """
        if draws.keys is not None or len(cell) == 1:
            return self.draw(cell, draws.uniform(0)[rows])
        rng, move = draws.generator(), (np.cumsum(self.lengths) - 1).take(cell)
        divided = self.lengths > 1
        if not len(order := rng.permutation(np.flatnonzero(divided.take(cell)))):
            return move
        # NumPy sorts integers of 16 bits by radix, several times faster.
        narrow = cell.astype(np.min_scalar_type(len(self.lengths))).take(order)
        order = order.take(np.argsort(narrow, kind="stable"))
        if weights is None:
            counts = np.bincount(narrow, minlength=len(self.lengths))
            _, moves, counts = self.split(np.arange(len(counts)), counts, rng)
            move[order] = np.repeat(moves, counts)
        else:  # systematic sampling: rows lie around a circle, each as wide as its weight
            cell, weights = cell[order], weights[order] + 1e-12 * weights.max()
            widths = weights / sum_by(cell, weights)[cell]
            middles = np.cumsum(widths) - widths / 2 + rng.random(len(self.lengths))[cell]
            move[order] = self.draw(cell, middles % 1)
        return move

    def draw(self, cell: Ints, uniform: Floats) -> Ints:
        """One move for each row, chosen by a number in [0, 1)."""
        last = np.cumsum(self.lengths)[cell] - 1
        found = np.searchsorted(np.cumsum(self.probability), cell + uniform, "right")
        return np.asarray(np.clip(found, last - self.lengths[cell] + 1, last))

    def split(
        self, cell: Ints, amounts: np.ndarray, rng: np.random.Generator
    ) -> tuple[Ints, Ints, np.ndarray]:
        """Split amounts among their cells' moves: which amount, which move, and its part.

        Whole amounts are split into whole parts, and others exactly.
        """
        which, move = members(self.lengths, cell)
        parts = amounts[which] * self.probability[move]
        if (amounts % 1).any() or amounts.max(initial=0) >= 2**40:
            return which, move, parts
        destination = group_rows(self.target)[0]
        return which, move, round_together(parts, which, [move, destination[move]], rng)


def planned_moves(problem: CellProblem, plan: Plan, cells: Ints) -> CellMoves:
    """The probabilities by which distinct cells move, in the codes of `tables.encode`.

    A cell of the problem follows the plan. Any other has the changing columns of one side redrawn
    from the repaired distribution, given as many of its other values as that distribution has
    seen together; the other side is the first to be ignored.
    """
    seen = find_rows(problem.cells, cells)
    known = np.flatnonzero(seen >= 0)
    by_source = np.argsort(plan.source, kind="stable")
    place, move = members(np.bincount(plan.source, minlength=len(problem.cells)), seen[known])
    parts: list[Part] = [(known[place], plan.target[by_source[move]], plan.mass[by_source[move]])]
    unseen = seen < 0
    for rule in problem.side_rules:
        if isinstance(rule, Cap) and rule.most == 0:
            unseen &= ~matches(rule.pattern, cells)
    if unseen.any():
        parts.extend(_redraws(problem, plan, cells, np.flatnonzero(unseen)))
    still = np.setdiff1d(np.arange(len(cells)), np.concatenate([part[0] for part in parts]))
    return CellMoves.merge([*parts, (still, cells[still], np.ones(len(still)))])


def summed_over(problem: CellProblem, plan: Plan, axis: int) -> tuple[CellProblem, Plan]:
    """A problem and its plan for rows that lack an axis, which then has the code 0 throughout."""
    kept = np.arange(len(problem.columns)) != axis
    cells = problem.cells * kept
    ids, member = group_rows(cells)
    rules = tuple(rule for rule in problem.rules if axis not in rule.axes)
    problem = replace(problem, cells=cells[member], counts=sum_by(ids, problem.counts), rules=rules)
    return problem, Plan.merge([Plan(ids[plan.source], plan.target * kept, plan.mass)])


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


def _redraws(problem: CellProblem, plan: Plan, cells: Ints, waiting: Ints) -> Iterator[Part]:
    """Moves for the ``waiting`` cells, from the narrowest context that offers a legal one."""
    redrawn, others = _redrawn_axes(problem)
    support, mass = plan.repaired()
    complete = ~problem.has_empty(support, tuple(redrawn))
    support, mass = support[complete], mass[complete]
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
        target[:, redrawn] = options[option][:, redrawn]
        legal = _legal(problem, cells[source], target, redrawn)
        yield source[legal], target[legal], weight[option[legal]]
        waiting = np.setdiff1d(waiting, source[legal])


def _legal(problem: CellProblem, source: Ints, target: Ints, redrawn: Sequence[int]) -> Bools:
    """Whether each move is not forbidden. An empty or unseen value may become any level."""
    legal = problem.allows(target)
    for axis in redrawn:
        cost = problem.cost.columns[axis]
        assert cost is not None
        i, j = source[:, axis], target[:, axis]
        legal &= (i >= cost.size) | np.isfinite(cost.between(i, j))
    return legal
