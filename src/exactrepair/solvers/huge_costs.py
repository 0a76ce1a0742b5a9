"""Problems in which some moves cost many orders of magnitude more than others.

People write "never" as a cost of 1e9 or more. A solver's tolerances are relative to the dearest
move, so such a cost drowns all the others. Two problems of a narrow range stand in for the true
one. With costs cut off at a ceiling, every bound still holds, since no cost has risen. With the
moves above the ceiling banned, every repair is still a repair, at its true cost. A repair of cost
U puts at most U / c of the mass on a move of cost c, so the two optima meet as the ceiling rises.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from exactrepair.core.arrays import Floats
from exactrepair.core.cost import ColumnCost, Cost, MatrixCost
from exactrepair.core.problem import CellProblem
from exactrepair.core.run import SMALLEST_GAP, Outcome, Run, best_of, relative_gap

Solver = Callable[[CellProblem, Run], Outcome]

_WIDEST_RANGE = 1e7
"""Dearest over cheapest cost that solvers take as it is: LP tolerances are about 1e-7."""
_STEP = 1e3
"""From the cheapest cost to the first ceiling, and from each ceiling to the next."""
_PROBE_GAP, _PROBE_SHARE = 0.05, 0.1
"""A probe only has to show whether a repair leans on the moves above a ceiling."""
_FINAL_SHARE = 0.8
"""Of the time left, for the solve at the chosen ceiling. The rest is for the one with bans."""


def solve_in_range(solver: Solver, problem: CellProblem, run: Run) -> Outcome:
    """``solver(problem, run)``, at the lowest ceiling on costs that leaves the optimum alone."""
    best, is_final = _solve_below_ceilings(solver, problem, run)
    # A proof that no repair exists is a bound above the dearest plan, so it needs the true costs.
    if is_final and not (run.proof and best.bound == math.inf):
        return best
    return best_of(problem, solver(problem, run), best)


def _solve_below_ceilings(solver: Solver, problem: CellProblem, run: Run) -> tuple[Outcome, bool]:
    """The best outcome as the ceiling rises, and whether the true costs could add nothing."""
    best = Outcome(None)
    for ceiling in _ceilings(problem.cost):
        quiet = replace(run, progress=None)
        low = replace(problem, cost=_limited(problem.cost, ceiling, ban=False))
        probe = solver(low, replace(quiet.share(_PROBE_SHARE), gap=max(run.gap, _PROBE_GAP)))
        best = best_of(problem, probe, best)
        if _is_settled(problem, best, run) or run.over:
            return replace(best, stopped=run.over), True
        if _leans_on_ceiling(problem, low, probe):
            continue
        outcome = solver(low, run.share(_FINAL_SHARE))
        best = best_of(problem, outcome, best)
        if _true_cost(problem, best) > _true_cost(low, outcome) * (1 + run.gap / 2):
            high = replace(problem, cost=_limited(problem.cost, ceiling, ban=True))
            best = best_of(problem, best, Outcome(solver(high, quiet).plan))
        if _is_settled(problem, best, run) or run.over:
            return replace(best, stopped=run.over), True
        if outcome.stopped:
            return best_of(problem, solver(low, run), best), True
        if _true_cost(problem, best) <= _true_cost(low, outcome) * (1 + run.gap / 2) < math.inf:
            return best, True
    return best, False


def _is_settled(problem: CellProblem, outcome: Outcome, run: Run) -> bool:
    if outcome.plan is None:
        return outcome.bound == math.inf
    gap = relative_gap(outcome.plan.cost(problem), outcome.bound)
    return gap is not None and gap <= max(run.gap, SMALLEST_GAP)


def _true_cost(problem: CellProblem, outcome: Outcome) -> float:
    return math.inf if outcome.plan is None else outcome.plan.cost(problem)


def _leans_on_ceiling(problem: CellProblem, low: CellProblem, outcome: Outcome) -> bool:
    """Whether moves above the ceiling make up most of a repair's cost, even at the ceiling."""
    if (plan := outcome.plan) is None:
        return False
    source = problem.cells[plan.source]
    cut, true = (stated.cost.between(source, plan.target) for stated in (low, problem))
    return bool(plan.mass @ np.where(cut < true, cut, -cut) > 0)


def _ceilings(cost: Cost) -> Iterator[float]:
    """Ascending ceilings; none where the range of costs is narrow enough already."""
    if cost.cells is not None:
        prices = cost.cells
    else:
        prices = np.concatenate([[0.0], *(_prices(item).ravel() for item in cost.columns if item)])
    used = (prices > 0) & (prices < np.inf)
    cheapest, dearest = prices.min(initial=np.inf, where=used), prices.max(initial=0, where=used)
    if dearest >= _WIDEST_RANGE * cheapest:
        ceiling = float(cheapest) * _STEP
        while ceiling * _STEP <= dearest:
            yield ceiling
            ceiling *= _STEP


def _prices(column: ColumnCost) -> Floats:
    """A matrix's entries. A cost with more structure is scaled whole, by its cheapest move."""
    return column.matrix() if _is_general(column) else np.array([column.cheapest])


def _is_general(column: ColumnCost) -> bool:
    return not (column.unbanned.is_uniform or column.unbanned.is_convex)


def _limited(cost: Cost, ceiling: float, ban: bool) -> Cost:
    """The cost with the moves above a ceiling brought down to it, or banned."""
    if cost.cells is not None:
        above = (cost.cells > ceiling) & (cost.cells < np.inf)
        return replace(cost, cells=np.where(above, np.inf if ban else ceiling, cost.cells))
    columns = (column and _limited_column(column, ceiling, ban) for column in cost.columns)
    return replace(cost, columns=tuple(columns))


def _limited_column(column: ColumnCost, ceiling: float, ban: bool) -> ColumnCost | None:
    if not _is_general(column):
        if not ceiling < column.cheapest < np.inf:
            return column
        return None if ban else replace(column, weight=column.weight * ceiling / column.cheapest)
    matrix = column.matrix()
    banned = matrix > ceiling if ban else np.isinf(matrix)
    return MatrixCost(
        column.size, 1.0, np.minimum(matrix, ceiling), banned if banned.any() else None
    )
