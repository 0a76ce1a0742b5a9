"""The barycentre program of a batch of strata, on moves from their occupied cells."""

import numpy as np

from exactrepair.core.arrays import Bools, Floats, Ints, group, sum_by
from exactrepair.core.plan import Plan
from exactrepair.core.run import Outcome, Run
from exactrepair.solvers.linear import obstacles
from exactrepair.solvers.linear.coupling import each_with_each
from exactrepair.solvers.linear.program import Program, cost_unit, lengths, optimise
from exactrepair.solvers.linear.strata import Strata
from exactrepair.solvers.linear.targets import Arcs, Targets, arcs, metric_pairs, targets
from exactrepair.transport.lp import stack

_SLIVER = 1e-14


def solve(strata: Strata, run: Run) -> Outcome:
    """These strata's part of the plan and of the bound."""
    problem = strata.problem
    ends = targets(strata, metric_pairs(strata))
    moves = arcs(strata, ends)
    stuck = np.bincount(moves.source, minlength=len(strata.rows)) == 0
    if stuck.any():
        note = obstacles.stranded(problem, problem.axes[0].given, strata.cells[stuck.argmax()])
        return Outcome(None, np.inf, note=note)
    program, value = _program(strata, ends, moves)
    x, bound = optimise(program, run)
    if bound == np.inf:
        return Outcome(None, bound, note=_culprit(strata))
    if x is None:
        return Outcome(None, bound, stopped=True)
    flow, b = np.split(x, [len(moves.source)])
    return Outcome(plan_of(strata, moves, flow, b[value] > 0), bound)


def _program(strata: Strata, ends: Targets, moves: Arcs) -> tuple[Program, Ints]:
    """Every group, scaled to mass 1, flows to its stratum's ``b``. Also each arc's value."""
    problem, cells = strata.problem, len(strata.rows)
    side = [ends.codes[:, problem.changing.index(axis)] for axis in strata.axes.y]
    values, member = group([ends.z, *side], len(ends.z))
    value, owner = values[moves.target], strata.group[moves.source]
    sink_owner, sink_value = each_with_each(strata.group_z, ends.z[member], len(strata))
    sink = np.searchsorted(sink_owner * len(member) + sink_value, owner * len(member) + value)
    flows, sinks = np.arange(len(value)), cells + np.arange(len(sink_owner))
    entries = stack(
        (moves.source, flows, 1.0),
        (cells + sink, flows, 1.0),
        (sinks, len(flows) + sink_value, -1.0),
    )
    block = np.concatenate([strata.z[moves.source], ends.z[member]])
    unit = cost_unit(moves.cost, strata.z[moves.source], len(strata))
    steps = lengths(problem, strata.cells[moves.source], moves.cells)
    cost, *preferences = (
        np.pad(strata.weight[owner] * each, (0, len(member)))
        for each in (moves.cost / unit[block[flows]], *steps)
    )
    rhs = np.pad(strata.share, (0, len(sinks)))
    return Program(cost, tuple(preferences), entries, rhs, block, strata.mass * unit), value


def plan_of(strata: Strata, moves: Arcs, flow: Floats, held: Bools) -> Plan:
    """The plan with exactly P's marginal. A cell too light for the solver goes where is nearest."""
    flow = np.where(flow > _SLIVER, flow, 0.0)
    lost = np.flatnonzero(sum_by(moves.source, flow)[moves.source] == 0)
    lost = lost[np.lexsort((moves.cost[lost], ~held[lost], moves.source[lost]))]
    flow[lost[np.diff(moves.source[lost], prepend=-1) > 0]] = 1.0
    used = flow > 0
    source, rows = moves.source[used], strata.rows[moves.source[used]]
    fraction = flow[used] / sum_by(source, flow[used])[source]
    return Plan(rows, moves.cells[used], strata.problem.mass[rows] * fraction)


def _culprit(strata: Strata) -> str:
    """The note on one infeasible stratum of an infeasible batch, found by halving."""
    if len(strata) == 1:
        return obstacles.blocked(strata.problem, strata.problem.axes[0].given, strata.cells[0])
    patient, half = Run(), len(strata) // 2
    first = solve(strata.between(0, half), patient)
    return first.note or solve(strata.between(half, len(strata)), patient).note
