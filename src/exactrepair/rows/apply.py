"""A solved plan, applied to a frame: the rows that were solved, or new ones."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from exactrepair.core.arrays import Bools, Floats, Ints, find_rows, group, group_rows, sum_by
from exactrepair.core.frames import as_pandas, find_column, is_polars
from exactrepair.core.plan import Plan
from exactrepair.core.rules import Cap, matches
from exactrepair.core.values import plain
from exactrepair.rows.chain import Chain
from exactrepair.rows.chaining import fit_chain, unchained
from exactrepair.rows.counted import RowCounts, count_rows, frame_weights
from exactrepair.rows.draws import MANY_ROWS, Draws
from exactrepair.rows.mover import Coded, Mover
from exactrepair.rows.write import with_columns
from exactrepair.tables.bins import BinRule, fit_bins
from exactrepair.tables.encode import distinct_cells, is_measured, put
from exactrepair.tables.problem import Problem

_MOST_UNSEEN = 0.05
"""Where raw numbers put more of the new rows in new cells than this, the plan is no guide."""

_CHAINS: "WeakKeyDictionary[Problem, Chain]" = WeakKeyDictionary()
_RAW_MOVERS: "WeakKeyDictionary[Problem, Mover | None]" = WeakKeyDictionary()
"""Models for rows that a plan does not cover, fitted when the first such row comes."""


def apply_plan(
    problem: Problem,
    plan: Plan,
    frame: Any,
    seed: int = 0,
    *,
    key: Any = None,
    budget: float | None = None,
    exact: bool = False,
) -> Any:
    """Repair the rows of a frame, keeping their order, index, types and every other value.

    A row of counts splits into adjacent rows, one for each destination. A row with an empty value
    in X or Y is kept as it is. Where the plan is an ``exact`` repair, a chain stands in for it on
    the new rows that it does not cover. A Polars frame gives a Polars frame; a pandas one has its
    remaining CMI in ``attrs``.
    """
    table, mover = as_pandas(frame), Mover.of(problem, plan)
    weights, before = frame_weights(problem, table), mover.read(table)
    counted = weights is not None and problem.weights_are != "survey"
    cells, cell = before.distinct
    solved = _is_solved(problem, cells, sum_by(cell, weights, len(cells)), weights is None)
    if exact and (key is not None or not solved):
        mover, before = _for_new_rows(mover, table, before, counted)
    many = counted and weights is not None and weights.sum() >= MANY_ROWS
    draws = Draws.of(table, before.codes, seed, key, solved or many, before.distinct[1])
    # A mover for raw numbers has bins, and so empty codes, of its own.
    kept = replace(problem, columns=mover.columns).is_incomplete(before.distinct[0])
    amounts, rows = np.broadcast_to(1.0, len(table)) if weights is None else weights, None
    if counted:
        rows, codes, amounts = _split_counts(
            mover, before.codes, kept[before.distinct[1]], amounts, draws
        )
        before, draws = before.take(rows), draws.take(rows)
        after = Coded(codes, mover.numbers_after(before, codes, draws))
    else:
        after = mover.move(before, draws, kept=kept, weights=weights)
    whole = solved or (key is None and (many or len(table) >= MANY_ROWS))
    if whole and (limits := list(_limits(problem, budget, before, after, amounts))):
        after, amounts = _restrained(problem, limits, before, after, amounts, rows, draws)
    remaining = None
    if mover.columns is problem.columns:
        remaining = _counted(problem, before, after, None if weights is None else amounts)
    written = {}
    if rows is not None and weights is not None:
        shown = (amounts > 0) | ((weights[rows] == 0) & (np.diff(rows, prepend=-1) > 0))
        used = np.flatnonzero(shown)
        rows, before, after = rows[used], before.take(used), after.take(used)
        table = table.take(rows)
        written = _new_counts(table, problem.weight, weights[rows], amounts[used])
    written |= mover.write(table, before, after, mover.changing)
    repaired = with_columns(frame if is_polars(frame) else table, written, rows)
    if isinstance(repaired, pd.DataFrame):
        repaired.attrs["remaining_cmi"] = (remaining or count_rows(problem, repaired)).cmi
    return repaired


def _counted(problem: Problem, before: Coded, after: Coded, weights: Floats | None) -> RowCounts:
    """`count_rows` for the moved rows, of which only the changing columns need grouping again."""
    changed = [after.codes[axis] for axis in problem.changing]
    move, member = group([before.distinct[1], *changed], after.codes.shape[1])
    cells, cell = distinct_cells(after.codes[:, member])
    return RowCounts.of(problem, cells, sum_by(cell, sum_by(move, weights, len(member))))


def observations(problem: Problem) -> Floats:
    """Each cell's rows. Weights that are not whole counts are scaled to a mean of 1 a row."""
    if problem.weights_are == "survey" or (problem.counts % 1).any():
        return problem.mass * max(problem.rows - problem.skipped, len(problem.cells))
    return problem.counts


def unseen_share(problem: Problem) -> float:
    """The share of new rows to expect in new cells: that of rows alone in theirs (Good–Turing)."""
    rows = observations(problem)
    return float(rows[rows < 1.5].sum() / rows.sum())


def _is_solved(problem: Problem, cells: Ints, counts: Floats, unweighted: bool) -> bool:
    """Whether the counts of some distinct cells are the problem's table."""
    if len(cells) < len(problem.cells):
        return False
    complete = ~problem.is_incomplete(cells)
    found = find_rows(problem.cells, cells[complete]) + 1
    counts = sum_by(found, counts[complete], len(problem.cells) + 1)
    if unweighted and problem.weights_are is not None:  # they were passed beside the frame
        return bool(counts.sum() == problem.rows - problem.skipped and counts[1:].all())
    return not counts[0] and np.allclose(counts[1:], problem.counts, rtol=1e-9, atol=0)


def _for_new_rows(
    mover: Mover, table: pd.DataFrame, before: Coded, counted: bool
) -> tuple[Mover, Coded]:
    """The mover for rows that were not solved, and the rows in its codes."""
    problem = mover.problem
    assert problem is not None
    if not counted and problem not in _RAW_MOVERS:
        _RAW_MOVERS[problem] = _raw_mover(problem)
    if not counted and (raw := _RAW_MOVERS[problem]) is not None:
        return raw, raw.read(table)
    given, cells = list(mover.given), before.distinct[0]
    new = find_rows(problem.cells[:, given], cells[:, given]) < 0
    if (
        (new & ~problem.is_incomplete(cells)).any()
        and problem not in _CHAINS
        and not unchained(problem)
    ):
        unordered = [a for a, cost in enumerate(problem.cost.columns) if cost and cost.uniform]
        _CHAINS[problem] = fit_chain(problem, observations(problem), unordered=unordered)
    return replace(mover, chain=_CHAINS.get(problem)), before


def _raw_mover(problem: Problem) -> Mover | None:
    """A chain over fine bins, for a problem in which unbinned numbers leave most cells unseen."""
    measured = {axis for axis, column in enumerate(problem.columns) if is_measured(column)}
    costs, ruled = list(problem.cost.columns), {a for rule in problem.rules for a in rule.axes}
    priced = all(cost is None or cost.uniform or cost.exponent for cost in costs)
    if not measured or measured & ruled or not priced or unseen_share(problem) <= _MOST_UNSEEN:
        return None
    columns, cells = list(problem.columns), problem.cells.copy()
    for axis in measured:
        old = columns[axis]
        numbers = np.append(old.positions or (), np.nan)[cells[:, axis]]
        new = fit_bins(old.name, BinRule(marks=()), numbers, problem.counts)
        assert new.bins is not None
        columns[axis], size = replace(new, has_empty=old.has_empty), len(new.labels)
        codes = np.searchsorted(new.bins.edges, numbers, "right")
        cells[:, axis] = np.where(np.isnan(numbers), size, codes)
        if (cost := costs[axis]) is not None:
            costs[axis] = replace(cost, size=size, values=np.array(new.positions))
    ids, member = group_rows(cells)
    binned = replace(problem, columns=tuple(columns), cells=cells[member])
    cost_of_bins = replace(problem.cost, columns=tuple(costs))
    binned = replace(binned, counts=sum_by(ids, problem.counts), cost=cost_of_bins)
    if unchained(binned):
        return None
    return Mover.of(binned, None, fit_chain(binned, observations(binned)))


def _split_counts(
    mover: Mover, codes: Ints, kept: Bools, counts: Floats, draws: Draws
) -> tuple[Ints, Ints, Floats]:
    """Split rows of counts into parts: each part's row, codes and count. One part a row stays."""
    moving, every = np.flatnonzero(~kept), np.arange(len(counts))
    cells, cell = distinct_cells(codes[:, moving])
    moves = mover.moves(cells)
    which, move, parts = moves.split(cell, counts[moving], draws.generator())
    rows, after = np.r_[every, moving[which]], np.hstack([codes, moves.target[move].T])
    moved = (after != codes[:, rows]).any(axis=0)
    ids, member = group([rows, moved * 1, *after], len(rows))
    return rows[member], after[:, member], sum_by(ids, np.r_[counts * kept, parts])


def _limits(
    problem: Problem, budget: float | None, before: Coded, after: Coded, amounts: Floats
) -> Iterator[tuple[Floats, float]]:
    """What each row's move spends for each unit of its weight, and the most that all may spend."""
    old, new = before.codes.T, after.codes.T
    for rule in problem.side_rules:
        if isinstance(rule, Cap):
            capped = matches(rule.pattern, old)
            yield (capped & (old != new).any(axis=1)) * 1.0, rule.most * amounts[capped].sum()
    if budget is None:
        return
    most, last = budget * amounts[~problem.is_incomplete(old)].sum(), np.array(problem.shape) - 1
    spent = problem.cost.between(np.minimum(old, last), np.minimum(new, last))
    # The move from a level that the fit never met has no price, so it is charged the dearest.
    unpriced = ((old > last) & (old != new)).any(axis=1) | ~np.isfinite(spent)
    yield (spent := np.where(unpriced, problem.cost.dearest, spent)), most
    for axis, numbers in before.numbers.items():  # drawn values lie farther apart than medians
        cost = problem.cost.columns[axis]
        if cost is not None and cost.exponent and problem.cost.separable:
            distance = np.nan_to_num(np.abs(after.numbers[axis] - numbers)) ** cost.exponent
            spent = spent + cost.weight * distance - cost.between(old[:, axis], new[:, axis])
    yield spent, most


def _restrained(
    problem: Problem,
    limits: list[tuple[Floats, float]],
    before: Coded,
    after: Coded,
    amounts: Floats,
    rows: Ints | None,
    draws: Draws,
) -> tuple[Coded, Floats]:
    """Take back random moves until no limit is exceeded, as rounding to whole rows can do.

    With ``rows``, the amounts are parts of counts, and go back to the first part of their row.
    """
    moving, whole = amounts.copy(), not (amounts % 1).any()
    for spent, most in limits:
        if (excess := spent @ moving - most * (1 + 1e-12)) > 0:
            free = np.flatnonzero((spent > 0) & problem.allows(before.codes.T))
            order = draws.generator().permutation(free)
            price, held = spent[order], moving[order]
            back = ((excess - np.cumsum(price * held)) / price + held).clip(0, held)
            moving[order] -= held * (back > 0) if rows is None else np.ceil(back) if whole else back
    if rows is not None:
        return after, moving + sum_by(np.searchsorted(rows, rows), amounts - moving, len(rows))
    undone = moving < amounts
    numbers = {a: np.where(undone, before.numbers[a], new) for a, new in after.numbers.items()}
    return Coded(np.where(undone, before.codes, after.codes), numbers), amounts


def _new_counts(table: pd.DataFrame, name: Any, old: Floats, new: Floats) -> dict[int, pd.Series]:
    place, split = find_column(table, name), np.flatnonzero(new != old)
    which, distinct = pd.factorize(new[split])
    return {place: put(table.iloc[:, place], split, [*map(plain, distinct.tolist())], which)}
