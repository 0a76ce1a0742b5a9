"""A repair and a bound at once, for the strata that the time limit leaves unsolved."""

import numpy as np

from exactrepair.core.arrays import Ints, sum_by
from exactrepair.core.constraint import Axes
from exactrepair.core.limits import MAX_ONE_SIDED_MOVES
from exactrepair.core.plan import Plan
from exactrepair.core.problem import CellProblem
from exactrepair.core.run import Outcome
from exactrepair.solvers.linear import hamming
from exactrepair.solvers.linear.coupling import first_of
from exactrepair.solvers.linear.strata import Strata, folded
from exactrepair.solvers.linear.targets import arc_counts, arcs, batches, targets

_BATCH_ARCS = 500_000


def solve(problem: CellProblem, rows: Ints) -> Outcome:
    """A part of a plan for the whole strata that hold the cells ``rows``, and their bound.

    Making the changing columns independent of all the others meets every linear constraint.
    That is done in as few rows as possible, or, where such a move is ruled out, by giving a
    whole stratum one value.
    """
    givens = [set(folded(problem, axes).given) for axes in problem.axes]
    given = tuple(sorted(set.intersection(*givens)))
    others = set(range(len(problem.columns))) - {*given, *problem.changing}
    strata = Strata.of(problem, Axes(tuple(sorted(others)), problem.changing, given))
    strata = strata.take(np.bincount(strata.z, np.isin(strata.rows, rows)) > 0)
    filling = hamming.fill(strata)
    moves = hamming.moves(strata, filling, ordered=True)
    plan = strata.plan(moves)
    exists = np.isfinite(problem.cost.between(problem.cells[plan.source], plan.target))
    z = strata.z[moves.source]
    failed = np.bincount(z, ~(exists & problem.allows(plan.target))) > 0
    kept = plan.take(~failed[z])
    rest = _one_value(strata.take(failed)) if failed.any() else []
    bound = float(strata.mass @ hamming.changed_shares(strata, filling)) * _least_cost(problem)
    return Outcome(None if rest is None else Plan.merge([kept, *rest]), bound, stopped=True)


def _least_cost(problem: CellProblem) -> float:
    """What each row that `solve` changes is known to add to the optimum."""
    whole = len(problem.axes) == 1 and len(problem.axes[0].all) == len(problem.columns)
    if not whole or problem.cost.cells is not None:
        return 0.0
    cheapest = min((cost.cheapest for cost in problem.cost.columns if cost), default=np.inf)
    return 0.0 if cheapest == np.inf else cheapest ** (0.5 if problem.cost.euclidean else 1.0)


def _one_value(strata: Strata) -> list[Plan] | None:
    """Send each stratum to the cheapest value that all its cells can take, if each has one."""
    counts = arc_counts(strata)
    if counts.max() > MAX_ONE_SIDED_MOVES:
        return None
    plans = []
    for part in batches(strata, counts, _BATCH_ARCS):
        ends = targets(part)
        moves = arcs(part, ends)
        mass = part.problem.mass[part.rows[moves.source]]
        common = np.bincount(moves.target, minlength=len(ends.z)) == np.bincount(part.z)[ends.z]
        bill = np.where(common, sum_by(moves.target, mass * moves.cost, len(ends.z)), np.inf)
        best = np.lexsort((bill, ends.z))[first_of(np.bincount(ends.z))]
        if not common[best].all():
            return None
        used = np.isin(moves.target, best)
        plans.append(Plan(part.rows[moves.source[used]], moves.cells[used], mass[used]))
    return plans
