"""A linear program's safe bound, and a choice among its optima that ignores their numbering."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from exactrepair.core.arrays import Bools, Floats, Ints, sum_by
from exactrepair.core.errors import SolverError
from exactrepair.core.problem import CellProblem
from exactrepair.core.run import Run
from exactrepair.transport.lp import Entries, LinearProgram, Solution

_TIE = 1e-11
_ROWS_WORTH_PRESOLVING = 10_000
_SAME = 1e-12
_WIDEST_COST_RANGE = 1e6
Colours = NDArray[np.uint64]


class Program(NamedTuple):
    """Minimise ``cost @ x`` with ``A @ x = rhs`` and ``x >= 0``, over independent blocks.

    The bound relies on some optimum having no variable above 1.

    Attributes
    ----------
    preferences
        Further costs, each minimised among the optima of those before it.
    block
        Each variable's block.
    worth
        What a unit of each block's cost counts for in the bound.
    """

    cost: Floats
    preferences: tuple[Floats, ...]
    entries: Entries
    rhs: Floats
    block: Ints
    worth: Floats


class Answer(NamedTuple):
    """A point and a lower bound. With no point the bound is infinite, or 0 if time ran out."""

    x: Floats | None
    bound: float


def cost_unit(costs: Floats, block: Ints, blocks: int) -> Floats:
    """The cost to call 1 in each block: its cheapest move, unless the dearest would be huge."""
    cheapest, dearest = np.full(blocks, np.inf), np.zeros(blocks)
    np.minimum.at(cheapest, block[costs > 0], costs[costs > 0])
    np.maximum.at(dearest, block, costs)
    return np.where(dearest > 0, np.maximum(cheapest, dearest / _WIDEST_COST_RANGE), 1.0)


def lengths(problem: CellProblem, source: Ints, target: Ints) -> tuple[Floats, ...]:
    """The preferences for short moves between cells: their distance, then its square.

    An ordered column's range counts as 1, as does any change to another column.
    """
    distance, square = np.zeros((2, len(source)))
    for axis in problem.changing:
        start, end = source[:, axis], target[:, axis]
        positions = problem.columns[axis].positions
        step = (start != end).astype(np.float64)
        if positions is not None and positions[-1] > positions[0]:
            line = np.append(positions, 0.0)
            step = np.abs(line[start] - line[end]) / (positions[-1] - positions[0])
        distance += step
        square += step**2
    ordered = any(problem.columns[axis].positions is not None for axis in problem.changing)
    return (distance, square) if ordered else (distance,)


def optimise(program: Program, run: Run) -> Answer:
    """Solve the program, and settle its ties by the preferences and then by `_colours`.

    A last cost that is an arbitrary function of a variable's colour leaves one optimal total
    for each colour. Sharing that total evenly keeps the point feasible and optimal, because the
    colours are an equitable partition, and it is the same point however the input is numbered.
    """
    lp, solution = _solve(program.cost, program.entries, program.rhs, run)
    if solution is None:
        if not (lp.infeasible or run.over):
            raise SolverError(f"HiGHS failed on a linear program: {lp.highs.getModelStatus().name}")
        return Answer(None, np.inf if lp.infeasible else 0.0)
    row, column, _ = program.entries
    row_block = np.zeros(len(program.rhs), dtype=np.int64)
    row_block[row] = program.block[column]
    reduced = _reduced(program.cost, program.entries, solution)
    bound = program.worth[row_block] @ (program.rhs * solution.duals)
    bound += program.worth[program.block] @ np.minimum(reduced, 0.0)
    x, face = solution.x, (reduced <= _TIE) | (solution.x > 0)
    colours = _colours(program, row_block, run) if (x[face] <= 0).any() else None
    if colours is not None:
        arbitrary = (colours >> np.uint64(11)) / 2.0**53
        for cost in (*program.preferences, arbitrary):
            if not np.array_equal(cost, program.cost):
                x, face = _narrow(program, cost, x, face, run)
        classes = np.unique(colours + _mix(program.block), return_inverse=True)[1]
        x = (sum_by(classes, x) / np.bincount(classes))[classes]
    return Answer(np.maximum(x, 0.0), max(0.0, float(bound)))


def _solve(
    cost: Floats, entries: Entries, rhs: Floats, run: Run
) -> tuple[LinearProgram, Solution | None]:
    # Presolve can take masses near its tolerance for a contradiction, so it has no last word.
    for presolve in ("on", "off") if len(rhs) > _ROWS_WORTH_PRESOLVING else ("off",):
        lp = LinearProgram(cost, entries, (rhs, rhs), presolve=presolve)
        solution = lp.solve(run)
        if solution is not None or run.over:
            break
    return lp, solution


def _reduced(cost: Floats, entries: Entries, solution: Solution) -> Floats:
    row, column, value = entries
    return cost - sum_by(column, value * solution.duals[row], len(cost))


def _narrow(
    program: Program, cost: Floats, x: Floats, face: Bools, run: Run
) -> tuple[Floats, Bools]:
    """Minimise ``cost`` over the variables in ``face``; return the point and its own face."""
    if (x[face] > 0).all():
        return x, face
    row, column, value = program.entries
    inside = face[column]
    entries = row[inside], (np.cumsum(face) - 1)[column[inside]], value[inside]
    scaled = cost[face] / (cost[face].max() or 1.0)
    solution = _solve(scaled, entries, program.rhs, run)[1]
    if solution is None:
        return x, face
    x, narrower = np.zeros(len(x)), np.zeros(len(x), dtype=bool)
    x[face] = solution.x
    narrower[face] = (_reduced(scaled, entries, solution) <= _TIE) | (solution.x > 0)
    return x, narrower


def _colours(program: Program, row_block: Ints, run: Run) -> Colours | None:
    """Colour refinement: variables keep one colour while nothing in their block parts them."""
    row, column, value = program.entries
    rows, entry = _paint(program.rhs, row_block), _paint(value, row_block[row])
    columns = _paint(program.cost, program.block)
    for preference in program.preferences:
        columns = _mix(columns) + _paint(preference, program.block)
    blocks, salt = len(program.worth), _mix(row_block)
    classes, splitting = np.zeros(blocks, dtype=np.int64), np.ones(blocks, dtype=bool)
    while splitting.any():
        if run.over:
            return None
        fresh = _mix(columns)
        np.add.at(fresh, column, _mix(rows[row] ^ entry))
        columns = np.where(splitting[program.block], fresh, columns)
        rows = _mix(rows)
        np.add.at(rows, row, _mix(columns[column] ^ entry))
        distinct = np.unique(rows + salt, return_index=True)[1]
        counts = np.bincount(row_block[distinct], minlength=blocks)
        splitting &= counts > classes
        classes = counts
    return _mix(columns)


def _paint(values: Floats, block: Ints) -> Colours:
    """One colour for a block's numbers that differ only by rounding.

    A number is known by its leading bits, which rounding hardly ever changes, and by its rank
    among the block's distinct numbers that share them.
    """
    leading = ((values + 0.0).view(np.uint64) + np.uint64(2**29)) >> np.uint64(30)
    order = np.lexsort((values, block))
    ascending = values[order]
    distinct = np.cumsum(np.diff(ascending, prepend=0.0) > _SAME * np.abs(ascending))
    opens = np.ones(len(values), dtype=bool)
    opens[1:] = (np.diff(leading[order]) != 0) | (np.diff(block[order]) != 0)
    rank = np.empty(len(values), dtype=np.uint64)
    rank[order] = distinct - np.maximum.accumulate(distinct * opens)
    return _mix(_mix(leading) + rank)


def _mix(numbers: Ints) -> Colours:
    """The SplitMix64 hash."""
    bits = numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))
