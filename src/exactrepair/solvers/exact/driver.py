"""Method ``exact``: the strongest proof that a problem's structure allows."""

import math
import time
from contextlib import suppress
from dataclasses import replace
from threading import Event

import numpy as np

from exactrepair.core.errors import TooLargeError
from exactrepair.core.grid import grids
from exactrepair.core.problem import CellProblem
from exactrepair.core.run import Outcome, Run, best_of
from exactrepair.solvers import linear
from exactrepair.solvers.exact.approximate import approximate, bound_quickly
from exactrepair.solvers.exact.schedule import Schedule
from exactrepair.solvers.exact.state import SearchState
from exactrepair.solvers.linear.obstacles import blocked
from exactrepair.transport.conflict import conflict_note, rule_obstacle

_SECONDS_A_CELL_TO_CONCLUDE = 2e-6  # to merge the plan and check it, after the last turn
_MOST_TO_RESERVE = 0.1  # of the limit: any more, and a run that says time_limit would leave it idle
_SECONDS_OF_GRACE = 0.05
_ANY_GAP = 0.99
_ROUNDING = 1e-12  # in a share of a stratum; far below the residual that `verify` allows


def solve(problem: CellProblem, run: Run, start: Outcome | None = None) -> Outcome:
    """Solve to the run's gap, or return the best repair and bound at its end.

    Parameters
    ----------
    start
        A verified repair and bound, which are kept unless they are beaten.
    """
    start = start or Outcome(None)
    if run.proof and start.proof is None:
        start = replace(start, bound=None)
    if linear.applies(problem):
        return best_of(problem, linear.solve(problem, run), start)
    if reason := linear.obstacle(problem) or _rule_obstacle(problem, run):
        return Outcome(None, math.inf, note=reason)
    outcome = _search(problem, run, start)
    if outcome.bound == math.inf and problem.side_rules:
        return replace(outcome, note=_conflict(problem, run) or outcome.note)
    return outcome


def _rule_obstacle(problem: CellProblem, run: Run) -> str | None:
    """A quick test of the rules alone. It records no proof, which is left to the search."""
    with suppress(TooLargeError):
        if problem.side_rules and not run.proof:
            return rule_obstacle(problem, run.share(0.3))
    return None


def _search(problem: CellProblem, run: Run, start: Outcome) -> Outcome:
    states = [SearchState(grid) for grid in grids(problem)]
    cells = sum(state.grid.p.size for state in states)
    reserve = min(cells * _SECONDS_A_CELL_TO_CONCLUDE, _MOST_TO_RESERVE * run.remaining)
    working = replace(run, deadline=run.deadline - reserve)
    for state in states:
        _keep_independent_blocks(state)
        state.offer(start.plan)
    schedule = Schedule(states, working, start.bound or 0.0)
    schedule.work()
    stopped, note = working.over and not schedule.closed, schedule.note
    for state in () if schedule.closed else states:
        unbounded = np.flatnonzero((state.costs > 0) & (state.bounds <= 0))
        bound_quickly(state, unbounded, _last_moment(run))
        approximate(state, state.unrepaired, _last_moment(run))
    schedule.report()
    proof = (
        [start.proof, schedule.record, *(state.records for state in states)] if run.proof else None
    )
    if schedule.bound == math.inf:
        return Outcome(None, math.inf, note=_why_infeasible(states), proof=proof)
    statistics = {
        "nodes": sum(state.nodes for state in states),
        "root_bound": sum(state.root_bound for state in states),
    }
    return Outcome(schedule.plan, schedule.bound, stopped, (), note, statistics, proof)


def _keep_independent_blocks(state: SearchState) -> None:
    grid = state.grid
    wrong = np.zeros(len(grid.p), dtype=bool)
    for layout in grid.layouts:
        table, (a, b) = layout.table(grid.p), layout.factors(grid.p)
        excess = np.abs(table - a[:, :, None] * b[:, None]) > _ROUNDING * b.sum(1)[:, None, None]
        wrong |= excess.reshape(len(wrong), -1).any(axis=1)
    if grid.allowed is not None:
        wrong |= (~grid.allowed & (grid.p > 0)).reshape(len(wrong), -1).any(axis=1)
    if not wrong.all():
        cells = np.flatnonzero((grid.p.ravel() > 0) & np.repeat(~wrong, grid.block_size))
        state.offer(grid.plan(cells, cells, grid.p.ravel()[cells]))


def _last_moment(run: Run) -> Run:
    """The run, or just enough time past its end for a small table's direct repair."""
    deadline = time.monotonic() + _SECONDS_OF_GRACE
    return replace(run, deadline=deadline, interrupt=Event()) if run.over else run


def _why_infeasible(states: list[SearchState]) -> str:
    for state in states:
        if len(state.infeasible):
            problem, cell = state.grid.problem, state.grid.origins[state.infeasible[0]]
            return blocked(problem, problem.structure.split, cell)
    return "No repair exists: no allowed change reaches an independent table that meets the rules."


def _conflict(problem: CellProblem, run: Run) -> str:
    """Name the side rules that cannot be met, by looking for any repair under fewer of them."""
    any_repair = replace(run, gap=_ANY_GAP, progress=None, proof=False)

    def is_infeasible(fewer: CellProblem) -> bool:
        return _search(fewer, any_repair.share(0.5), Outcome(None)).bound == math.inf

    return conflict_note(problem, is_infeasible)
