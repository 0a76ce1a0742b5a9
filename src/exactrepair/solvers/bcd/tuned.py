"""Method ``bcd``: entropic descent with nothing to tune, an exact repair, and a proved bound."""

from dataclasses import replace
from functools import partial

import numpy as np

from exactrepair.core.grid import Grid, grids
from exactrepair.core.plan import Plan
from exactrepair.core.problem import CellProblem
from exactrepair.core.run import Outcome, Run
from exactrepair.solvers.bcd.device import find_device
from exactrepair.solvers.bcd.options import require_count, require_positive
from exactrepair.solvers.bcd.search import Annealing, BcdOptions
from exactrepair.solvers.bcd.sweeps import RHO
from exactrepair.solvers.bound import lower_bound
from exactrepair.solvers.linear.obstacles import obstacle

_SECONDS_A_CELL_TO_CHECK = 1e-6  # measured on a million cells; the caller checks every result
_SPARE_SECONDS, _SPARE_SHARE = 0.5, 0.1  # a run that leaves less than either has used its time
_TOO_SHORT = "The time limit is too short for all of the sweeps; a longer one may do better."


def solve(
    problem: CellProblem,
    run: Run,
    rho: float = RHO,
    sweeps: int | None = None,
    polish: bool = True,
    trace: bool = False,
    device: str = "cpu",
    start: Outcome | None = None,
) -> Outcome:
    """Repair a problem by entropic descent, and bound the optimum from below.

    Parameters
    ----------
    rho
        The last value of 1 / epsilon, with costs measured in typical moves.
    sweeps
        The length of the schedule; by default 500 to 4,000, by the table's size.
    polish
        Whether to finish small tables by descent on linear programs.
    trace
        Whether each record of the history also holds ``distance``, the true cost of its Q. Slow.
    device
        ``cpu``, or ``cuda`` to run the sweeps on CuPy.
    start
        A repair to descend from as well. The answer is never dearer.
    """
    require_positive(rho=rho)
    require_count(sweeps=1 if sweeps is None else sweeps)
    settings = BcdOptions(rho, sweeps, polish, trace, find_device(device))
    if reason := obstacle(problem):
        return Outcome(None, np.inf, note=reason)
    spare = max(_SPARE_SECONDS, _SPARE_SHARE * run.remaining)
    # With more time the plan has more moves, and takes up to twice as long to check.
    checking = _SECONDS_A_CELL_TO_CHECK * len(problem.cells)
    run = replace(run, deadline=run.deadline - min(max(spare, checking), 2 * checking))
    parts = sorted(grids(problem), key=lambda grid: grid.p.size)
    bounds = [lower_bound(grid, run.share(0.2)) for grid in parts]
    if sum(bounds) == np.inf:
        return Outcome(None, np.inf, note="No column that could mend the table may change.")
    plans, spent, stopped = [], 0.0, False
    for grid, bound in zip(parts, bounds, strict=True):
        if grid is parts[-1]:
            share = replace(run, progress=partial(_report, run, spent, sum(bounds)))
        else:
            share = replace(run.share(0.3), progress=None)
        search = Annealing(grid, share, settings, bound)
        outcome = search.outcome(None if start is None else start.plan)
        if outcome.plan is None:
            return _explained(replace(outcome, bound=sum(bounds)), run, spare)
        plans.append(outcome.plan)
        spent, stopped = spent + search.best.cost, stopped or outcome.stopped
    plan = Plan.joined(plans)
    return _explained(replace(outcome, plan=plan, bound=sum(bounds), stopped=stopped), run, spare)


def _explained(outcome: Outcome, run: Run, spare: float) -> Outcome:
    """A run that gave up a step which would not fit, and has time left, did not meet its limit."""
    if outcome.stopped and run.remaining > spare:
        return replace(outcome, stopped=False, note=f"{_TOO_SHORT} {outcome.note}".strip())
    return outcome


def repair(grid: Grid, run: Run) -> Plan | None:
    """A cheap exact repair of one grid, within the run's time; None if none was found.

    Each cheaper repair on the way is reported to the run, with this grid's cost and no bound.
    """
    return Annealing(grid, run, BcdOptions()).outcome().plan


def _report(run: Run, spent: float, bound: float, cost: float | None, _: float | None) -> None:
    run.report(None if cost is None else spent + cost, bound)
