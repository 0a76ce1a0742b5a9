"""Bounds from coarse copies of a problem, which are small enough for the global search.

Share each level of a column of X or Y between the two knots beside it, so that its mean position
stays. A product stays a product. Under the ``absolute`` cost no move's mean length grows. So every
repair gives a repair of the copy that costs no more, and the copy's bound is the problem's.
A copy that has only one of several constraints is easier still, and gives a bound too.
"""

import math
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import replace

import numpy as np

from exactrepair.core.arrays import Floats, Ints, group_rows, sum_by
from exactrepair.core.column import Column
from exactrepair.core.grid import grids
from exactrepair.core.plan import Plan
from exactrepair.core.problem import CellProblem
from exactrepair.core.run import Run
from exactrepair.proofs.records import CoarseCopy
from exactrepair.solvers.exact.batch import in_batches, searchable
from exactrepair.solvers.exact.kernel import compiled_within
from exactrepair.solvers.exact.state import SearchState
from exactrepair.solvers.wide.choice import FEWEST_KNOTS, long_columns, single_constraints
from exactrepair.solvers.wide.coarse import between_knots, choose_knots
from exactrepair.transport.finish import finish

# Set on crimtab and on seeded smooth tables. A search takes a few times as long as the one before.
_GROWTH = 1.2  # in cells, from one copy to the next
_LARGEST_SHARE = 0.7  # of the problem's cells: a finer copy is no easier than the problem itself
_MOST_CELLS = 1_000_000  # in all of a copy's blocks, whose searches are in memory together
_MOST_CELLS_FOR_SUMS = 300  # in a stratum; the search of a larger one has no cumulative sums
_LARGEST_BLOCK_TO_START = 1_000  # from the best repair's image, which takes a linear program
# Where Z may change, that caps the transport prices, which are then flat in a column's tails. So
# the outer knots are moved inwards, by this share of their spacing.
_TAIL = 0.35
_PRECISION = 0.15  # the gap left in a copy, beside what the copy loses anyway
_FIRST_LOOK = 1.0  # in seconds of work. Then, each time that has doubled, a search must have ...
_STALLED = 0.85  # ... left less than this share of the gap, or the next copy takes over
_NEXT_TAKES = 5  # times as long, to pass the bound of the one before
_LONGEST_STEP = 0.3  # of the time that is left
_SECONDS_BETWEEN_LOOKS = 0.2  # while the search is being compiled

Knots = Mapping[int, Ints]
"""For some axes, the codes of the levels that are kept."""


def by_copies(
    problem: CellProblem,
    best: Callable[[], Plan | None],
    prove: Callable[[float, CoarseCopy], float],
    run: Run,
) -> Generator[float]:
    """Search ever finer copies. Yields each step's work, in seconds.

    ``best`` gives the problem's best repair so far. ``prove`` takes a copy's bound, and returns the
    problem's best one.
    """
    while not compiled_within(run, _SECONDS_BETWEEN_LOOKS):
        yield _SECONDS_BETWEEN_LOOKS
    copies = list(_copies(problem))
    for number, (kept, knots) in enumerate(copies, 1):
        search, is_last = CopySearch(kept, knots, best(), run), number == len(copies)
        due, before = _FIRST_LOOK, math.inf
        for seconds in search.steps(0.0 if is_last and knots else _PRECISION):
            known = prove(search.bound, search.record)
            yield seconds
            if search.cost <= known:
                break
            if search.seconds > due and search.bound >= known and not is_last:
                left = search.aim - search.bound
                if left > _STALLED * before and run.remaining > _NEXT_TAKES * search.seconds:
                    break
                due, before = 2 * search.seconds, left


def _copies(problem: CellProblem) -> Iterator[tuple[CellProblem, Knots]]:
    """Problems with some of the constraints, and the knots to which each is thinned."""
    for one in single_constraints(problem):
        yield one, {}
    for knots in _ladder(problem):
        yield problem, knots


def _ladder(problem: CellProblem) -> Iterator[Knots]:
    """The knots of each copy that is worth searching."""
    positions = long_columns(problem)
    sizes = {axis: len(at) for axis, at in positions.items()}
    masses = {
        axis: sum_by(problem.cells[:, axis], problem.mass, size)[:size]
        for axis, size in sizes.items()
    }
    whole, last = math.prod(sizes.values()), 0.0
    stratum = problem.structure.levels(problem.axes[0].x + problem.axes[0].y)
    tail = 0.0 if all(problem.structure.is_fixed(axes.given) for axes in problem.axes) else _TAIL
    for count in range(FEWEST_KNOTS, min(max(sizes.values(), default=0), _MOST_CELLS_FOR_SUMS)):
        knots = {
            axis: choose_knots(masses[axis], at, count, tail) for axis, at in positions.items()
        }
        knots |= {axis: np.arange(size) for axis, size in sizes.items() if size <= count}
        share = math.prod(map(len, knots.values())) / whole
        too_wide = share * stratum > _MOST_CELLS_FOR_SUMS
        if too_wide or share > min(_LARGEST_SHARE, _MOST_CELLS / math.prod(problem.shape)):
            return
        if share >= _GROWTH * last:
            yield {axis: kept for axis, kept in knots.items() if len(kept) < sizes[axis]}
            last = share


class CopySearch:
    """The global search of one copy, which starts from the image of the problem's best repair.

    Attributes
    ----------
    aim
        That repair's cost; without one, the dearest move's.
    """

    def __init__(self, problem: CellProblem, knots: Knots, best: Plan | None, run: Run) -> None:
        copy, self._run, self.seconds = coarse_copy(problem, knots), run, 0.0
        self.states = [SearchState(grid) for grid in grids(copy)]
        self.record = CoarseCopy(copy, knots, [state.records for state in self.states])
        self.aim = (best and best.cost(problem)) or problem.cost.dearest
        if best is not None:
            q = _shared_out(problem, knots, best.target, best.mass)
            for state in self.states:
                if state.grid.block_size <= _LARGEST_BLOCK_TO_START:
                    state.offer(finish(state.grid, state.grid.spread(*q), run.share(0.1)))

    @property
    def cost(self) -> float:
        return sum(state.cost for state in self.states)

    @property
    def bound(self) -> float:
        return sum(state.bound for state in self.states)

    def steps(self, precision: float) -> Iterator[float]:
        """Advance until the gap is the share ``precision`` of what the copy loses anyway."""
        enough = self.aim * (1 - self._run.gap)
        gap = precision * max(1 - self.cost / self.aim, 0.0)
        gap = min(gap, 0.9 * (1 - enough / self.cost)) if self.cost > enough > 0 else gap
        gap = max(gap, self._run.gap / 10)
        usable = [state for state in self.states if searchable(state.grid)]
        batches = [
            batch for state in usable for batch in in_batches(state, state.blocks, gap, self._run)
        ]
        while batches:
            batch = min(batches, key=lambda one: one.seconds)
            before = batch.seconds
            if not batch.advance(self._run.share(_LONGEST_STEP)):
                batches.remove(batch)
            batch.record()
            self.seconds += batch.seconds - before
            yield batch.seconds - before


def coarse_copy(problem: CellProblem, knots: Knots) -> CellProblem:
    """The problem on some levels of some of its `long_columns`, and without its rules."""
    columns, costs = list(problem.columns), list(problem.cost.columns)
    for axis, kept in knots.items():
        column, cost = columns[axis], costs[axis]
        assert cost is not None and cost.values is not None
        columns[axis] = Column(column.name, tuple(kept.tolist()), has_empty=column.has_empty)
        costs[axis] = replace(cost, size=len(kept), values=cost.values[kept])
    cells, counts = _shared_out(problem, knots, problem.cells, problem.counts)
    cheaper = replace(problem.cost, columns=tuple(costs))
    return CellProblem(tuple(columns), cells, counts, problem.constraints, cheaper)


def _shared_out(
    problem: CellProblem, knots: Knots, cells: Ints, mass: Floats
) -> tuple[Ints, Floats]:
    """A table over the problem's cells, as one over the copy's."""
    positions = long_columns(problem)
    for axis, kept in knots.items():
        (lower, up), below = between_knots(positions[axis], positions[axis][kept]), cells.copy()
        up = np.append(up, 0.0)[cells[:, axis]]  # The last code is the empty value's.
        below[:, axis] = np.append(lower, len(kept))[cells[:, axis]]
        cells = np.concatenate([below, below + (np.arange(cells.shape[1]) == axis)])
        mass = np.concatenate([mass * (1 - up), mass * up])
        ids, member = group_rows(cells := cells[mass > 0])
        cells, mass = cells[member], sum_by(ids, mass[mass > 0])
    return cells, mass
