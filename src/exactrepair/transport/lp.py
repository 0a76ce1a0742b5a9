"""A thin layer over HiGHS: arrays in, arrays out, with warm starts and the run's limits."""

from enum import Enum
from typing import Any, NamedTuple

import highspy
import numpy as np

from exactrepair.core.arrays import Floats, Ints
from exactrepair.core.run import Run

Entries = tuple[Ints, Ints, Floats]
"""A sparse matrix as rows, columns and values, with no place given twice."""

_ENTRIES_WORTH_INTERRUPTING = 50_000  # below this, polling for Ctrl-C costs more than it saves
_COLUMNS_WORTH_PRESOLVING = 2_000  # on a smaller program it takes longer than it saves
_Status = highspy.HighsModelStatus


class Failure(Enum):
    """Why a linear program has no solution. Only ``INFEASIBLE`` says anything about the program."""

    INFEASIBLE = "no point meets the rows"
    STOPPED = "the run ended first"
    FAILED = "the solver gave up"


class Solution(NamedTuple):
    """An optimal point, its cost, and the rows' duals (``cost - Aᵀ duals`` is the reduced cost)."""

    x: Floats
    cost: float
    duals: Floats


class LinearProgram:
    """Minimise ``cost @ x`` within bounds on ``x`` and on ``A @ x``. Scale masses to about 1."""

    def __init__(
        self,
        cost: Floats,
        entries: Entries,
        rows: tuple[Floats, Floats],
        bounds: tuple[Floats | float, Floats | float] = (0.0, np.inf),
        **options: Any,
    ) -> None:
        self.highs = highspy.Highs()
        settings = {
            "output_flag": False,
            "primal_feasibility_tolerance": 1e-10,
            "dual_feasibility_tolerance": 1e-9,
            "small_matrix_value": 1e-12,
            "presolve": "on" if len(cost) > _COLUMNS_WORTH_PRESOLVING else "off",
        }
        for name, value in (settings | options).items():
            self.highs.setOptionValue(name, value)
        self.add_rows(*rows)
        self.add_columns(cost, entries, bounds)

    def add_rows(self, lower: Floats, upper: Floats) -> None:
        """Append rows that have no terms yet."""
        none = np.zeros(0, dtype=np.int32)
        self.highs.addRows(len(lower), lower, upper, 0, none, none, np.zeros(0))

    def add_columns(
        self,
        cost: Floats,
        entries: Entries,
        bounds: tuple[Floats | float, Floats | float] = (0.0, np.inf),
    ) -> None:
        """Append variables; ``entries`` numbers them from 0."""
        row, column, value = entries
        order = np.argsort(column, kind="stable")
        starts = np.searchsorted(column[order], np.arange(len(cost))).astype(np.int32)
        lower, upper = (np.zeros(len(cost)) + bound for bound in bounds)
        rows = row[order].astype(np.int32)
        self.highs.addCols(len(cost), cost, lower, upper, len(rows), starts, rows, value[order])

    def set_bounds(self, columns: Ints, lower: Floats, upper: Floats) -> None:
        self.highs.changeColsBounds(len(columns), columns.astype(np.int32), lower, upper)

    def set_costs(self, columns: Ints, cost: Floats) -> None:
        self.highs.changeColsCost(len(columns), columns.astype(np.int32), cost)

    def minimise(self, run: Run | None = None, roughly: bool = False) -> Solution | Failure:
        """The optimum, or why there is none.

        With ``roughly``, a feasible point also serves where rounding keeps its duals from being so.
        """
        status = self._attempt(run)
        if (
            roughly
            and status == _Status.kUnknown
            and not self.highs.getInfo().num_primal_infeasibilities
        ):
            status = _Status.kOptimal
        # Presolve can take masses near its tolerance for a contradiction, so it has no last word.
        presolve = self.highs.getOptionValue("presolve")[1]
        doubted = status == _Status.kInfeasible and presolve != "off"
        troubled = status in (_Status.kUnknown, _Status.kSolveError, _Status.kNotset)
        if doubted or troubled or status == _Status.kUnboundedOrInfeasible:
            self.highs.clearSolver()
            self.highs.setOptionValue("presolve", "off")
            status = self._attempt(run)
            self.highs.setOptionValue("presolve", presolve)
        if status in (_Status.kTimeLimit, _Status.kInterrupt):
            return Failure.STOPPED
        if status != _Status.kOptimal:
            return Failure.INFEASIBLE if status == _Status.kInfeasible else Failure.FAILED
        solution = self.highs.getSolution()
        cost = self.highs.getObjectiveValue()
        return Solution(np.array(solution.col_value), cost, np.array(solution.row_dual))

    def _attempt(self, run: Run | None) -> highspy.HighsModelStatus:
        remaining = np.inf if run is None else run.remaining
        if remaining <= 0:
            return _Status.kTimeLimit
        # HiGHS counts its time limit across all runs of one object.
        self.highs.setOptionValue("time_limit", self.highs.getRunTime() + remaining)
        self._run(run)
        return self.highs.getModelStatus()

    def _run(self, run: Run | None) -> None:
        if run is None or self.highs.getNumNz() <= _ENTRIES_WORTH_INTERRUPTING:
            self.highs.run()
            return

        def poll(event: Any) -> None:
            event.interrupt(run.interrupt.is_set())

        callbacks = self.highs.cbSimplexInterrupt, self.highs.cbIpmInterrupt
        for callback in callbacks:
            callback.subscribe(poll)
        self.highs.run()
        for callback in callbacks:
            callback.unsubscribe(poll)


def stack(*blocks: tuple[Any, Any, Any]) -> Entries:
    """Join blocks of (rows, columns, values), each broadcast to one length."""
    shapes = [np.broadcast(*block) for block in blocks]
    size = sum(shape.size for shape in shapes)
    entries = np.empty(size, dtype=np.int64), np.empty(size, dtype=np.int64), np.empty(size)
    start = 0
    for block, shape in zip(blocks, shapes, strict=True):
        for joined, part in zip(entries, block, strict=True):
            joined[start : start + shape.size].reshape(shape.shape)[...] = part
        start += shape.size
    return entries
