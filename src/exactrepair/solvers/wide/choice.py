"""Which of the bounds for wide tables suit a grid. Each is imported when it is first used."""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace

import numpy as np

from exactrepair.core.arrays import Floats
from exactrepair.core.grid import Grid
from exactrepair.core.problem import CellProblem
from exactrepair.core.run import Run
from exactrepair.solvers.exact.state import SearchState
from exactrepair.solvers.wide.coarse import coarse_shape
from exactrepair.transport.network import arcs_per_cell

FEWEST_KNOTS = 3
"""Of a column in a coarse copy."""

# Below these sizes the compiled search is the faster, on seeded dense tables.
_FEWEST_CELLS_FOR_A_RATIO = 60
_FEWEST_CELLS_FOR_SCORES = 100
_FEWEST_UNEVEN_CELLS = 45  # for scores, under costs such as squared, which slow that search
_FEWEST_CELLS_FOR_TRADE = 1_500  # up to here, branch and price has a price for each cell
_MOST_CELLS_FOR_TRADE = 1_000_000  # the model takes about a kilobyte for each occupied one
_COARSE_CELLS = (120, 400, 1_500)  # the first reaches a few percent on crimtab within seconds
_MOST_LEVELS_FOR_SCORES = 1_500  # a node's rows take memory as the square of this
_MOST_ARCS = 700_000  # from here, the first few linear programs take most of a minute
_MOST_ARCS_AT_ONCE = 2_000_000  # in the programs of all the blocks that take turns
_MOST_BLOCKS_FOR_ONE_CONSTRAINT = 10  # more blocks need all the time for their own searches
_GAP_FOR_PIECES = 0.01  # the piecewise linear bound seldom gets nearer than this


def has_one_ratio(grid: Grid) -> bool:
    """Whether each block is a long table with two levels on one side."""
    is_long = _is_one_table(grid, _FEWEST_CELLS_FOR_A_RATIO) and _narrow_side(grid) == 2
    return is_long and _arcs(grid) <= _MOST_ARCS


def long_columns(problem: CellProblem) -> dict[int, Floats]:
    """The positions of each column that a coarse copy can thin out: no stratum may depend on it."""
    given, found = {axis for axes in problem.axes for axis in axes.given}, {}
    for axis, cost in enumerate(problem.cost.columns if problem.cost.separable else ()):
        if cost and cost.is_built_in and cost.is_additive and axis not in given:
            assert cost.values is not None
            if cost.size > FEWEST_KNOTS and np.ptp(cost.values) > 0:
                found[axis] = cost.values
    return found


def single_constraints(problem: CellProblem) -> list[CellProblem]:
    """The problem under each of its several constraints alone, where that needs a search.

    An empty given value bans moves by the constraint that names it, so it would change the cells.
    """
    if len(problem.constraints) == 1 or problem.has_empty_given:
        return []
    if problem.structure.levels(problem.structure.split) > _MOST_BLOCKS_FOR_ONE_CONSTRAINT:
        return []
    alone = (replace(problem, constraints=(one,)) for one in problem.constraints)
    return [one for one in alone if not one.structure.is_linear]


def has_copies(grid: Grid) -> bool:
    """Whether coarse copies of the grid's problem may give a bound before the grid's own search."""
    wide = grid.block_size >= _FEWEST_CELLS_FOR_SCORES and not has_one_ratio(grid)
    return bool((wide and long_columns(grid.problem)) or single_constraints(grid.problem))


def before_search(state: SearchState, gap: float, run: Run) -> Iterator[float]:
    """The steps of whatever outdoes the compiled search on this grid, if anything does."""
    if has_one_ratio(state.grid):
        from exactrepair.solvers.wide.ratio import RatioSearch

        for block in state.unproved(gap).tolist():
            yield from RatioSearch(state, block, gap, run).steps()
    elif _trades_unevenly(state.grid):
        from exactrepair.solvers.exact.strata import searchable_division
        from exactrepair.solvers.wide.trade import by_trade

        if division := searchable_division(state.grid):
            yield from _in_turn(
                state, gap, lambda block: by_trade(state, block, division, gap, run)
            )


def beside_search(state: SearchState, gap: float, run: Run) -> Iterator[Generator[float]]:
    """The bounds that take turns with the compiled search. Each yields its steps' work."""
    grid = state.grid
    if _has_wide_strata(grid) and len(state.unproved(max(gap, _GAP_FOR_PIECES))):
        from exactrepair.solvers.wide.annealing import anneal

        yield anneal(state, max(gap, _GAP_FOR_PIECES), run)
    uneven = not all(move.is_uniform for move in grid.moves if move)
    fewest = _FEWEST_UNEVEN_CELLS if uneven else _FEWEST_CELLS_FOR_SCORES
    wide = _is_one_table(grid, fewest) and not has_one_ratio(grid)
    if wide and set(grid.problem.changing) != set(long_columns(grid.problem)):
        from exactrepair.solvers.wide.scores import by_scores

        if sizes := _sizes_for_scores(grid):
            yield _in_turn(state, gap, lambda block: by_scores(state, block, gap, run, sizes))


def _sizes_for_scores(grid: Grid) -> list[int]:
    """The cells of ever finer programs, as far as they are small enough to solve."""
    wanted = (cells for cells in _COARSE_CELLS if 2 * cells <= grid.block_size)
    shapes = [*(coarse_shape(grid, cells) for cells in wanted), [1, *grid.p.shape[1:]]]
    most = max(_COARSE_CELLS[-1], _MOST_ARCS / arcs_per_cell(grid.problem.cost))
    sides = grid.constraints[0][:2]

    def fits(shape: list[int]) -> bool:
        longest = max(math.prod(shape[axis] for axis in side) for side in sides)
        return math.prod(shape) <= most and longest <= _MOST_LEVELS_FOR_SCORES

    return sorted({math.prod(shape) for shape in shapes if fits(shape)})


def _in_turn(
    state: SearchState, gap: float, begin: Callable[[int], Iterator[float]]
) -> Generator[float]:
    """One step for each block in turn, among as many of the widest gaps as fit in memory."""
    waiting = sorted(state.unproved(gap).tolist(), key=(state.costs - state.bounds).__getitem__)
    searches: deque[Iterator[float]] = deque()
    while waiting or searches:
        if waiting and len(searches) * _arcs(state.grid) <= _MOST_ARCS_AT_ONCE:
            searches.appendleft(begin(waiting.pop()))
        search = searches.popleft()
        if (seconds := next(search, None)) is not None:
            searches.append(search)
            yield seconds


def _is_one_table(grid: Grid, fewest_cells: int) -> bool:
    """Whether each block is one stratum of one constraint."""
    if grid.block_size < fewest_cells or len(grid.constraints) > 1:
        return False
    return grid.structure.levels(grid.constraints[0].given[1:]) == 1


def _trades_unevenly(grid: Grid) -> bool:
    """Whether each block is many small two-row strata, some of them nearer than others."""
    if not _FEWEST_CELLS_FOR_TRADE < grid.block_size <= _MOST_CELLS_FOR_TRADE:
        return False
    axes = grid.constraints[0]
    moves = [move for axis in axes.given if (move := grid.moves[axis])]
    plain = grid.separable and not grid.coupled and len(axes.all) == grid.p.ndim
    plain &= len(grid.constraints) == 1
    uneven = len(moves) > 1 or not all(move.is_uniform for move in moves)
    return plain and uneven and _narrow_side(grid) == 2


def _has_wide_strata(grid: Grid) -> bool:
    """Short two-row strata are left to the search, which is quick and exact on them."""
    longest = max(grid.structure.levels(side) for axes in grid.constraints for side in axes[:2])
    return _narrow_side(grid) > 2 or 2 * longest >= _FEWEST_CELLS_FOR_A_RATIO


def _narrow_side(grid: Grid) -> int:
    return max(min(map(grid.structure.levels, axes[:2])) for axes in grid.constraints)


def _arcs(grid: Grid) -> float:
    return grid.block_size * arcs_per_cell(grid.problem.cost)
