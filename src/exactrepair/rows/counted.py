"""Any rows, counted in the cells of a fitted problem."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from exactrepair.core.arrays import Floats, Ints, find_rows, sum_by
from exactrepair.core.dependence import dependence
from exactrepair.core.errors import InputError
from exactrepair.core.frames import as_pandas, find_column, names_of
from exactrepair.tables.counts import is_count_name, read_weights
from exactrepair.tables.encode import distinct_cells, encode
from exactrepair.tables.problem import Problem


@dataclass(frozen=True, eq=False)
class RowCounts:
    """The occupied cells of some rows, without those that are empty in X or Y.

    The values of a column that the problem has never seen count as one level.
    """

    problem: Problem
    cells: Ints
    counts: Floats

    @classmethod
    def of(cls, problem: Problem, cells: Ints, counts: Floats) -> "RowCounts":
        used = (counts > 0) & ~problem.is_incomplete(cells)
        return cls(problem, cells[used], counts[used])

    @property
    def cmi(self) -> float:
        """The largest CMI under the problem's constraints, in nats."""
        if not len(self.cells):
            return 0.0
        return max(dependence(self.cells, self.counts, axes).cmi for axes in self.problem.axes)

    @property
    def unseen(self) -> float:
        """The count in cells that the problem's table leaves empty."""
        return float(self.counts[find_rows(self.problem.cells, self.cells) < 0].sum())


def count_rows(problem: Problem, frame: Any) -> RowCounts:
    frame = as_pandas(frame)
    cells, cell = distinct_cells(encode(frame, problem.columns, problem.na))
    counts = sum_by(cell, frame_weights(problem, frame), len(cells))
    return RowCounts.of(problem, cells, counts)


def frame_weights(problem: Problem, table: pd.DataFrame) -> Floats | None:
    """The weights of a table's rows; None if it is one of records, as a fit on counts may meet."""
    if problem.weight is None:
        return None
    try:
        place = find_column(table, problem.weight)
    except InputError:
        if any(map(is_count_name, names_of(table))):
            raise
        return None
    return read_weights(table.iloc[:, place])
