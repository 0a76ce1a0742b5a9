"""Reading rows, moving them by a plan or a chain, and writing them."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from exactrepair.core.arrays import Bools, Floats, Ints, find_rows
from exactrepair.core.column import Column
from exactrepair.core.frames import code_type, column_of, factorize, find_column
from exactrepair.core.plan import Plan
from exactrepair.rows.chain import Chain
from exactrepair.rows.draws import Draws
from exactrepair.rows.moves import CellMoves, Part, planned_moves, summed_over
from exactrepair.rows.spelling import check_spelling
from exactrepair.rows.write import HeldValues, drawn_numbers, moved_column, moved_numbers
from exactrepair.tables.bins import is_raw
from exactrepair.tables.encode import Measurements, distinct_cells, encode_column
from exactrepair.tables.problem import Problem

_FEW_ROWS = 32


@dataclass(frozen=True, eq=False)
class Coded:
    """Rows as ``codes``, with one row an axis, and the ``numbers`` of each binned axis."""

    codes: Ints
    numbers: dict[int, Floats]

    @cached_property
    def distinct(self) -> tuple[Ints, Ints]:
        """The distinct cells, and each row's index into them."""
        return distinct_cells(self.codes)

    def among(self, chosen: Bools) -> tuple[Ints | slice, Ints, Ints]:
        """The rows of the ``chosen`` `distinct` cells, those cells, and each row's index."""
        cells, cell = self.distinct
        if chosen.all():
            return slice(None), cells, cell
        rows = np.flatnonzero(chosen[cell])
        return rows, cells[chosen], (np.cumsum(chosen) - 1)[cell[rows]]

    def take(self, rows: Ints) -> "Coded":
        return Coded(self.codes[:, rows], {axis: x[rows] for axis, x in self.numbers.items()})

    def changed(self, other: "Coded", axis: int) -> Bools:
        """Whether each row's value on an axis differs in ``other``."""
        differs = self.codes[axis] != other.codes[axis]
        if axis in self.numbers:
            old, new = self.numbers[axis], other.numbers[axis]
            differs = (old != new) & ~(np.isnan(old) & np.isnan(new))
        return np.asarray(differs)


@dataclass(frozen=True, eq=False)
class Mover:
    """A fitted repair of rows. It holds a plan, a chain or both, and solves nothing.

    With both, a row follows the plan if the plan's problem has its stratum, and else the chain.

    Attributes
    ----------
    changing, given
        The axes that may change, and those that are on no side of a constraint.
    blanks
        How each column spells an empty value; None for a missing one.
    """

    columns: tuple[Column, ...]
    changing: tuple[int, ...]
    given: tuple[int, ...]
    na: tuple[str, ...]
    blanks: tuple[Any, ...]
    problem: Problem | None = None
    plan: Plan | None = None
    chain: Chain | None = None

    @classmethod
    def of(cls, problem: Problem, plan: Plan | None = None, chain: Chain | None = None) -> "Mover":
        """The mover over a problem's columns. It keeps the problem only with a plan."""
        sides = {axis for axes in problem.axes for axis in axes.x + axes.y}
        axes = range(len(problem.columns))
        changing = tuple(axis for axis in axes if problem.cost.columns[axis] is not None)
        given, blanks = tuple(axis for axis in axes if axis not in sides), (None,) * len(axes)
        solved = None if plan is None else problem
        return cls(problem.columns, changing, given, problem.na, blanks, solved, plan, chain)

    def with_blanks_of(self, table: pd.DataFrame) -> "Mover":
        """The mover that spells an empty value as each column of a training table mostly does."""
        blanks = list(self.blanks)
        for axis in (axis for axis in self.changing if self.columns[axis].has_empty):
            values = column_of(table, self.columns[axis].name)
            empty = (
                encode_column(values, self.columns[axis], self.na) == self.columns[axis].size - 1
            )
            index, spellings = factorize(values[empty])
            blanks[axis] = spellings[np.bincount(index).argmax()]
        return replace(self, blanks=tuple(blanks))

    def read(self, table: pd.DataFrame, hidden: int | None = None) -> Coded:
        """A table's codes. The ``hidden`` axis is not read, and has the code 0."""
        kind = code_type(max(len(column.labels) for column in self.columns))
        codes, numbers = np.zeros((len(self.columns), len(table)), dtype=kind), {}
        for axis, column in enumerate(self.columns):
            if axis == hidden:
                continue
            values = column_of(table, column.name)
            if column.bins is not None:
                found = Measurements.read(values, self.na)
                codes[axis], numbers[axis] = found.codes(column), found.numbers
            elif (known := self._as_fitted(axis, values)) is not None:
                codes[axis] = known
            else:
                codes[axis] = encode_column(values, column, self.na)
                check_spelling(values, column, codes[axis], axis not in self.given)
        return Coded(codes, numbers)

    def planned(self, codes: Ints, hidden: int | None = None) -> Bools:
        """Whether each row follows the plan."""
        if self.problem is None or self.chain is None:
            return np.full(codes.shape[1], self.chain is None)
        given = [axis for axis in self.given if axis != hidden]
        return find_rows(self.problem.cells[:, given], codes[given].T) >= 0

    def move(
        self,
        before: Coded,
        draws: Draws,
        *,
        hidden: int | None = None,
        kept: Bools | bool = False,
        weights: Floats | None = None,
    ) -> Coded:
        """The rows after the repair. Those of the distinct cells that are ``kept`` stay."""
        after, moving = before.codes.copy(), np.logical_not(kept)
        if self.problem is None and not self._repeats_cells(draws):
            chained = np.arange(after.shape[1])  # No plan: a raw table's rows need no grouping.
            chained = chained if kept is False else chained[moving[before.distinct[1]]]
        else:
            cells, cell = before.distinct
            listed = self.planned(cells.T, hidden) | self._repeats_cells(draws)
            if (listed & moving).any():
                self._choose(after, before.among(listed & moving), draws, hidden, weights)
            chained = np.flatnonzero((~listed & moving)[cell])
        raw: dict[int, Floats] = {}
        if len(rows := chained):
            after[:, rows], raw = self._chained(before.take(rows), draws, rows, hidden)
        numbers = self.numbers_after(before, after, draws, raw if self.problem is None else ())
        for axis, values in raw.items():
            numbers[axis] = numbers[axis].copy()
            numbers[axis][rows] = values
        return Coded(after, numbers)

    def _choose(
        self,
        after: Ints,
        among: tuple[Ints | slice, Ints, Ints],
        draws: Draws,
        hidden: int | None,
        weights: Floats | None,
    ) -> None:
        """Write into ``after`` one of the listed moves for each of some rows."""
        rows, cells, cell = among
        moves = self.moves(cells, hidden)
        chosen = moves.choose(cell, draws, rows, None if weights is None else weights[rows])
        for axis in self.changing:
            after[axis, rows] = moves.target[:, axis].astype(after.dtype).take(chosen)

    def numbers_after(
        self, before: Coded, after: Ints, draws: Draws, skipped: Collection[int] = ()
    ) -> dict[int, Floats]:
        """Each binned axis's numbers, where a row that changes bin draws one of its values."""
        numbers, first = dict(before.numbers), Chain.draws_needed(len(self.columns))
        for axis in numbers.keys() & {*self.changing} - {*skipped}:
            moved = (numbers[axis], before.codes[axis], after[axis])
            numbers[axis] = drawn_numbers(self._held[axis], *moved, draws, first + axis)
        return numbers

    def moves(self, cells: Ints, hidden: int | None = None) -> CellMoves:
        """The probabilities by which some distinct cells move."""
        planned = self.planned(cells.T, hidden)
        parts: list[Part] = []
        if len(rows := np.flatnonzero(planned)):
            moves = self._planned_moves(cells[rows], hidden)
            parts.append((rows[moves.source], moves.target, moves.probability))
        if self.chain is not None and len(rows := np.flatnonzero(~planned)):
            parts += [(rows[at], to, p) for at, to, p in self.chain.chances(cells[rows].T, hidden)]
        return CellMoves.merge(parts or [(rows, cells, np.zeros(0))])

    def write(
        self, table: pd.DataFrame, before: Coded, after: Coded, axes: Collection[int]
    ) -> dict[int, pd.Series]:
        """Some axes' new columns, by their places in the table. One that stays is left out."""
        written = {}
        for axis in axes:
            if before.changed(after, axis).any():
                column, blank = self.columns[axis], self.blanks[axis]
                place = find_column(table, column.name)
                values = column_of(table, column.name)
                written[place] = (
                    moved_numbers(values, before.numbers[axis], after.numbers[axis], blank)
                    if axis in before.numbers
                    else moved_column(values, column, before.codes[axis], after.codes[axis], blank)
                )
        return written

    def _repeats_cells(self, draws: Draws) -> bool:
        """Whether a chain is quicker to list for a batch's distinct rows than to run for each."""
        links = self.chain.links if self.chain else ()
        if draws.keys is not None or any(is_raw(self.columns[link.axis]) for link in links):
            return False
        moves = math.prod(link.levels + 1 for link in links) * (int(draws.cell.max(initial=0)) + 1)
        return moves <= len(draws.cell)

    def _planned_moves(self, cells: Ints, hidden: int | None) -> CellMoves:
        assert self.problem is not None and self.plan is not None
        if hidden is None:
            return planned_moves(self.problem, self.plan, cells)
        return planned_moves(*summed_over(self.problem, self.plan, hidden), cells)

    def _chained(
        self, before: Coded, draws: Draws, rows: Ints, hidden: int | None
    ) -> tuple[Ints, dict[int, Floats]]:
        """The new codes of some rows of a batch, and their raw numbers.

        Every raw number is written anew, as a value that training held. Were only the moved ones
        written so, a value that is not among those would show that its row stayed.
        """
        chain, codes = self.chain, before.codes.astype(np.int32)
        assert chain is not None
        uniform = chain.draws(draws, rows)
        links = [k for k in chain.links if k.axis != hidden and is_raw(self.columns[k.axis])]
        within = {
            axis: self._held[axis].place(before.numbers[axis], codes[axis], ties)
            for axis, ties in ((link.axis, chain.tie_draws(uniform, link.axis)) for link in links)
        }
        after, places = chain.move(codes, within, uniform, hidden)
        numbers = {}
        for link in links:
            old = before.numbers[link.axis]
            new = self._held[link.axis].at(after[link.axis], places[link.axis])
            numbers[link.axis] = np.where((new - old) * link.value.direction < 0, old, new)
        return after, numbers

    def _as_fitted(self, axis: int, values: pd.Series) -> list[int] | None:
        """The codes of a few values that are all exactly levels, which is quick to see."""
        try:
            few = len(values) <= _FEW_ROWS
            return [self._codes[axis][type(v), v] for v in values.tolist()] if few else None
        except (KeyError, TypeError):
            return None

    @cached_property
    def _codes(self) -> list[dict[tuple[type, Any], int]]:
        return [{(type(v), v): code for code, v in enumerate(c.labels)} for c in self.columns]

    @cached_property
    def _held(self) -> dict[int, HeldValues]:
        return {axis: HeldValues.of(c.bins) for axis, c in enumerate(self.columns) if c.bins}
