"""Choose a closed form or a linear program for each stratum, and join the answers."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from exactrepair.core.arrays import Ints
from exactrepair.core.cost import ColumnCost
from exactrepair.core.grid import grids
from exactrepair.core.plan import Plan
from exactrepair.core.problem import CellProblem
from exactrepair.core.run import Outcome, Run
from exactrepair.solvers.linear import (
    barycentre,
    fallback,
    hamming,
    joint,
    obstacles,
    pairs,
    quantiles,
)
from exactrepair.solvers.linear.shortest import shorten
from exactrepair.solvers.linear.strata import Moves, Strata, folded
from exactrepair.solvers.linear.targets import (
    arc_counts,
    arcs_per_cell,
    batches,
    metric_pairs,
    refuse_too_many,
)
from exactrepair.solvers.parallel import run_all

_BATCH_ARCS = 4_000
_BATCH_CELLS = 1_000
_MOST_DIRECT_ARCS = 100_000
_WAVE = 8


class Task(NamedTuple):
    """Some of the problem's cells, and what solves their strata. A brief task ignores Ctrl-C."""

    rows: Ints
    solve: Callable[[Run], Outcome]
    brief: bool


def solve(problem: CellProblem, run: Run) -> Outcome:
    """The optimal repair of a problem for which `applies` holds."""
    note = obstacles.obstacle(problem)
    if note is not None:
        return Outcome(None, np.inf, note=note)
    if len(problem.axes) > 1:
        return _gather(problem, [], _grid_tasks(problem), run)
    strata = Strata.of(problem, folded(problem, problem.axes[0]))
    cost = _plain_cost(strata)
    if cost is not None:
        plan = strata.plan(_closed_form(strata, cost))
        return Outcome(plan, plan.cost(problem))
    needy = strata.need_repair()
    done = Outcome(strata.take(~needy).unchanged(), 0.0)
    return _gather(problem, [done], _stratum_tasks(strata.take(needy)) if needy.any() else (), run)


def _plain_cost(strata: Strata) -> ColumnCost | None:
    """The cost of the one changing column, where a closed form covers it."""
    problem, axes = strata.problem, strata.axes
    if len(axes.y) != 1 or len(axes.all) < len(problem.columns):
        return None
    cost = problem.cost.columns[axes.y[0]]
    if problem.forbidden or problem.cost.cells is not None or cost is None:
        return None
    if problem.cost.euclidean:
        return replace(cost, kind="absolute") if cost.shape == "squared" else None
    return None if cost.shape == "matrix" else cost


def _closed_form(strata: Strata, cost: ColumnCost) -> Moves:
    if cost.kind != "hamming":
        return quantiles.moves(strata, cost)
    positions = strata.problem.columns[strata.axes.y[0]].positions
    filling = hamming.fill(strata)
    if positions is not None:
        filling = shorten(strata, filling, np.array(positions))
    return hamming.moves(strata, filling, ordered=positions is not None)


def _stratum_tasks(strata: Strata) -> Iterator[Task]:
    metric = metric_pairs(strata)
    counts, paired = arc_counts(strata, metric), metric & pairs.uneven(strata)
    if paired.any():
        counts[paired] = pairs.arc_counts(strata.take(paired))
    on_network = _network_arcs(strata)
    wide = counts > max(_MOST_DIRECT_ARCS, on_network)
    refuse_too_many(strata.problem, np.where(wide, on_network, counts).max())
    brief = ~wide & (counts <= 4 * _BATCH_ARCS)
    for size in (brief, ~wide & ~brief):
        for solver, chosen in ((pairs.solve, size & paired), (barycentre.solve, size & ~paired)):
            for part in batches(strata.take(chosen), counts[chosen], _BATCH_ARCS):
                yield Task(part.rows, partial(solver, part), size is brief)
    for index in np.flatnonzero(wide).tolist():
        rows = np.sort(strata.between(index, index + 1).rows)
        yield Task(rows, partial(_solve_on_network, strata.problem, rows), brief=False)


def _network_arcs(strata: Strata) -> float:
    """About how many arcs a stratum's flow network has."""
    problem = strata.problem
    given = problem.axes[0].given
    cells = math.prod(size for axis, size in enumerate(problem.shape) if axis not in given)
    return cells * arcs_per_cell(problem)


def _solve_on_network(problem: CellProblem, rows: Ints, run: Run) -> Outcome:
    """Solve one stratum as a problem of its own."""
    (grid,) = grids(replace(problem, cells=problem.cells[rows], counts=problem.counts[rows]))
    scale = problem.mass[rows].sum()
    source = np.where(grid.source < 0, -1, rows[grid.source])
    return joint.solve(replace(grid, problem=problem, p=grid.p * scale, source=source), run)


def _grid_tasks(problem: CellProblem) -> Iterator[Task]:
    for grid in grids(problem):
        for part in grid.batches(_BATCH_CELLS):
            brief = part.p.size <= _BATCH_CELLS
            yield Task(part.source[part.source >= 0], partial(joint.solve, part), brief)


def _gather(problem: CellProblem, done: list[Outcome], tasks: Iterable[Task], run: Run) -> Outcome:
    """Run the tasks while time lasts, stand in for the rest, and join all the parts."""
    unsolved, bound = [], 0.0
    for rows, outcome in _outcomes(iter(tasks), run):
        if outcome.bound == np.inf:
            return outcome
        if outcome.plan is None:
            unsolved.append(rows)
        else:
            done.append(outcome)
            run.report(None, bound := bound + (outcome.bound or 0.0))
    if unsolved:
        done.append(fallback.solve(problem, np.concatenate(unsolved)))
    plans = [part.plan for part in done if part.plan is not None]
    bound = math.fsum(part.bound or 0.0 for part in done)
    plan = None if len(plans) < len(done) else plans[0] if len(plans) == 1 else Plan.merge(plans)
    return Outcome(plan, bound, stopped=bool(unsolved))


def _outcomes(tasks: Iterator[Task], run: Run) -> Iterator[tuple[Ints, Outcome]]:
    """Each task's cells and outcome. Brief tasks run side by side where there are enough."""
    while wave := list(islice(tasks, _WAVE * run.threads)):
        outcomes: Iterable[Outcome]
        if len(wave) >= _WAVE and all(task.brief for task in wave) and not run.over:
            deadline = time.time() + run.remaining
            outcomes = run_all(_solve_by, [(task, deadline) for task in wave], run)
        else:
            outcomes = (Outcome(None) if run.over else task.solve(run) for task in wave)
        yield from zip((task.rows for task in wave), outcomes, strict=True)


def _solve_by(task: Task, deadline: float) -> Outcome:
    """Run a task until a time on the wall clock, which another machine can read."""
    run = Run(deadline=time.monotonic() + deadline - time.time())
    return Outcome(None) if run.over else task.solve(run)
