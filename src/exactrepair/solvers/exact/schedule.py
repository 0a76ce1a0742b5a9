"""Whose turn it is: the global search, the primal heuristics, or the bounds for wide tables.

Turns follow work that is counted, in seconds of a typical core, so a run that ends well before
its limit gives the same answer on any machine. The clock only brings turns forward.
"""

import math
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from exactrepair.core.plan import Plan
from exactrepair.core.run import SMALLEST_GAP, Outcome, Run
from exactrepair.proofs.records import Recorded
from exactrepair.solvers.exact.approximate import approximate, bound_quickly, descend_from_starts
from exactrepair.solvers.exact.state import SearchState
from exactrepair.solvers.wide import choice
from exactrepair.transport.network import arcs_per_cell

if TYPE_CHECKING:
    from exactrepair.solvers.exact.batch import Batch

_LARGEST_SMALL_BLOCK = 600  # in a larger one, the search is slower to a good repair than BCD is
_LARGEST_QUICK_RATIO = 10_000  # the same, for the search on one ratio
_ARCS_A_CELL = 10  # a cost with more arcs than this makes a block count as larger
_LARGEST_QUICK_SEARCH = 200  # in cells; the search often closes such a block unaided in seconds
_SECONDS_TO_LOAD = 2.0  # loading compiled code takes well under this; compiling takes far longer
_SECONDS_BETWEEN_LOOKS = 0.2  # while it compiles, the other sources take their turns
_GAP_MARGIN = 0.98  # searches aim a little lower, since settling a plan may add to its cost

# The primal heuristics are BCD, descent from the table, and twice descent from the best repair.
# Each is due after this much other work for each block, or after this share of the limit. Most
# small tables close before the first; on a large one, bounds are quicker than descent.
_DUE_IF_SMALL = ((2.0, 0.25), (4.0, 0.55), (10.0, 0.75), (20.0, 0.9))
_DUE_IF_RATIO = ((10.0, 0.9), (20.0, 0.95))  # that search finds the best repair by itself
_DUE_IF_LARGE = ((0.0, 0.0), (10.0, 0.75), (math.inf, 1.0), (math.inf, 1.0))
_HEURISTIC_SHARE = 0.15  # of the limit; the default promises to match a heuristic that has a tenth
_FIRST_REPAIR_SHARE = 0.45  # BCD's on large blocks, where it is the main source of repairs
_LAGGING = 8  # the source that last raised the bound gets this many times any other's work
_IF_PROMISING = 0.4  # a search that nears a proof leads, and only this share of its work counts
_HEAD_START = 2.0  # of a new source, in seconds of work so weighted
_LONGEST_TURN = 0.1  # of the limit, by which a step of the search may keep a heuristic waiting

_COMPILING = "The run ended before the global search was loaded or, after an install, compiled."
_TOO_LARGE = "The table is too large for the global search, and the other bounds have ended."
_AT_PRECISION = "The search has ended: what is left of the gap is more than it can resolve."
_AT_SIZE = "The search has ended, at the most that it records for a proof."


@dataclass(eq=False)
class _Source:
    """A way to raise the bound. Each step yields its work; the source with the least goes next."""

    steps: Iterator[float]
    work: float = 0.0


class Schedule:
    """Gives turns until the gap is closed, the run is over, or nothing more can be done.

    Attributes
    ----------
    record
        What proves the best bound from a coarse copy. The states hold the other records.
    """

    def __init__(self, states: list[SearchState], run: Run, known_bound: float) -> None:
        self.states, self.run, self._known_bound = states, run, known_bound
        self._gap, self._limit = max(run.gap, SMALLEST_GAP), run.remaining
        self.record: Recorded = None
        self._sources: list[_Source] = []
        self._leader: _Source | None = None
        self._cleanup = ExitStack()
        self._large = any(map(_is_large, states))
        quick = _DUE_IF_RATIO if all(map(_is_one_ratio, states)) else _DUE_IF_SMALL
        self._turns = _DUE_IF_LARGE if self._large else quick
        self._searched, self._rounds, self._note = 0.0, 0, _AT_PRECISION
        self._reported: tuple[float, float] = (math.inf, 0.0)

    @property
    def cost(self) -> float:
        return sum(state.cost for state in self.states)

    @property
    def bound(self) -> float:
        return max(sum(state.bound for state in self.states), self._known_bound)

    @property
    def closed(self) -> bool:
        """Whether the incumbent is proved, or the problem is shown to have no repair."""
        return self.bound >= self.cost * (1 - self._gap)

    @property
    def plan(self) -> Plan | None:
        if self.cost == math.inf:
            return None
        return Plan.joined([plan for state in self.states for plan in state.plans()])

    @property
    def note(self) -> str:
        """Why a gap is left, unless the end of the run is the only reason."""
        quiet = self.closed or (self.run.over and self._note != _COMPILING)
        return "" if quiet else self._note

    def work(self) -> None:
        self.report()
        with self._cleanup:
            self._add(self._globally())
            while self._wanted:
                if self._is_due():
                    self._heuristic()
                elif self._sources:
                    self._step(min(self._sources, key=lambda source: source.work))
                else:
                    break

    def report(self, found: float = math.inf) -> None:
        """Tell the run of any improvement. ``found`` counts repairs that are yet to be entered."""
        best = min(found, self.cost, self._reported[0]), self.bound
        if best != self._reported and best[1] < math.inf:
            self._reported = best
            self.run.report(best[0] if best[0] < math.inf else None, best[1])

    @property
    def _wanted(self) -> bool:
        return not (self.run.over or self.closed)

    @property
    def _spent(self) -> float:
        """The share of the time limit that has passed."""
        return 1 - self.run.remaining / self._limit if self._limit < math.inf else 0.0

    @property
    def _due(self) -> tuple[tuple[float, float], ...]:
        """When each of the remaining heuristics is due."""
        return self._turns[self._rounds :]

    def _add(self, steps: Generator[float]) -> None:
        work = min((source.work for source in self._sources), default=0.0) - _HEAD_START
        self._sources.append(_Source(self._cleanup.enter_context(closing(steps)), work))

    def _step(self, source: _Source) -> None:
        before, began, seconds = self.bound, self._spent, next(source.steps, None)
        if self.bound > before:
            self._leader = source
        if seconds is None:
            self._sources.remove(source)
        else:
            if self._spent - began > _LONGEST_TURN / 2:
                seconds = max(seconds, (self._spent - began) * self._limit)
            self._searched += seconds
            source.work += seconds * (1 if source is self._leader else _LAGGING)
        self.report()

    def _is_due(self, uncounted: float = 0.0) -> bool:
        """Whether it is the next heuristic's turn."""
        if not self._due:
            return False
        blocks, (seconds, share) = sum(len(state.blocks) for state in self.states), self._due[0]
        worked = self._searched + uncounted >= seconds * blocks
        return worked or self._spent > share or not self._sources

    def _heuristic(self) -> None:
        """The first two do just what methods ``bcd`` and ``alternating`` do.

        The bounds for wide tables join in afterwards, since they are laid around a good repair.
        """
        share = min(1.0, _HEURISTIC_SHARE / max(1 - self._spent, _HEURISTIC_SHARE))
        if self._rounds == 0:
            self._begin_with_bcd(_FIRST_REPAIR_SHARE if self._large else share)
        else:
            turn = replace(self.run.share(share), seed=self.run.seed + self._rounds - 1)
            descend_from_starts(self.states, Outcome(self.plan) if self._rounds > 1 else None, turn)
        for state in self.states:
            if self._rounds == (0 if state.grid.block_size > _LARGEST_QUICK_SEARCH else 1):
                for steps in choice.beside_search(state, _GAP_MARGIN * self._gap, self.run):
                    self._add(steps)
        if self._rounds == 0 and choice.has_copies(self.states[0].grid):
            self._add(self._by_copies())
        self._rounds += 1
        self.report()

    def _by_copies(self) -> Generator[float]:
        from exactrepair.solvers.wide.copies import by_copies

        def prove(bound: float, record: Recorded) -> float:
            if bound > self._known_bound:
                self._known_bound, self.record = bound, record if self.run.proof else None
            return self.bound

        problem, run = self.states[0].grid.problem, replace(self.run, gap=_GAP_MARGIN * self._gap)
        return by_copies(problem, lambda: self.plan, prove, run)

    def _begin_with_bcd(self, share: float) -> None:
        cells = sum(state.grid.p.size for state in self.states)
        for state in self.states:
            part = state.grid.p.size / cells
            bound_quickly(state, state.unproved(self._gap), self.run.share(0.1 * part))
            approximate(state, state.unproved(self._gap), self.run.share(share * part))

    def _globally(self) -> Generator[float]:
        """The steps of the compiled search, and of what goes before it."""
        for state in self.states:
            if choice.has_one_ratio(state.grid):
                bound_quickly(state, state.unproved(self._gap), self.run.share(0.1))
            yield from choice.before_search(state, _GAP_MARGIN * self._gap, self.run)
        yield 0.0
        from exactrepair.solvers.exact.batch import in_batches, searchable
        from exactrepair.solvers.exact.kernel import compiled_within

        unproved = [state for state in self.states if len(state.unproved(self._gap))]
        usable = [state for state in unproved if searchable(state.grid)]
        self._note, seconds = _COMPILING, _SECONDS_TO_LOAD
        while usable and not compiled_within(self.run.share(0.5), seconds):
            yield seconds
            seconds = _SECONDS_BETWEEN_LOOKS
        self._note = _TOO_LARGE if len(usable) < len(unproved) else _AT_PRECISION
        gap = _GAP_MARGIN * self._gap
        batches = deque(
            one
            for state in usable
            for one in in_batches(state, state.unproved(self._gap), gap, self.run)
        )
        yield from self._search(batches)

    def _search(self, batches: "deque[Batch]") -> Generator[float]:
        """Give each batch in turn its part of the time."""
        while batches:
            batch, more = batches.popleft(), True
            turn = self.run.share(1 / (len(batches) + 1))
            while more and not turn.over:
                before = batch.seconds
                more = self._advance(batch, turn)
                if promising := batch.is_promising:
                    self._leader = self._sources[0]
                yield (batch.seconds - before) * (_IF_PROMISING if promising else 1.0)
            if more:
                batches.append(batch)
            elif batch.is_full:
                self._note = _AT_SIZE
            if more and not self.run.over and np.isinf(batch.costs).any():
                # One turn did not reach every block, so time is short: repair them all first.
                approximate(batch.state, batch.state.unrepaired, self.run.share(0.3))
            yield 0.0

    def _advance(self, batch: "Batch", turn: Run) -> bool:
        """Advance for as long as nothing else is due. False once the batch can do no more."""
        more, rest, before = True, self._cost_outside(batch), batch.seconds
        while more and not turn.over:
            more = batch.advance(self._until_others_are_due(turn))
            cost = rest + float(batch.costs.sum())
            self.report(cost)
            others = len(self._sources) > 1 or self._is_due(batch.seconds - before)
            if others or self.bound >= cost * (1 - _GAP_MARGIN * self._gap):
                break
        batch.record()
        return more

    def _until_others_are_due(self, turn: Run) -> Run:
        """One node of branch and price can outlast the limit, so the clock must cut it short."""
        shares = [share + _LONGEST_TURN - self._spent for _, share in self._due[:1]]
        shares += [2 * _LONGEST_TURN] * (len(self._sources) > 1)
        seconds = min(shares, default=1.0) * self._limit
        return replace(turn, deadline=min(turn.deadline, time.monotonic() + seconds))

    def _cost_outside(self, batch: "Batch") -> float:
        others = sum(state.cost for state in self.states if state is not batch.state)
        return others + float(np.delete(batch.state.costs, batch.blocks).sum())


def _is_one_ratio(state: SearchState) -> bool:
    few_arcs = arcs_per_cell(state.grid.problem.cost) <= _ARCS_A_CELL
    return len(state.blocks) == 1 and few_arcs and choice.has_one_ratio(state.grid)


def _is_large(state: SearchState) -> bool:
    grid = state.grid
    cells = grid.p.size if grid.coupled else grid.block_size
    if choice.has_one_ratio(grid):
        return cells > _LARGEST_QUICK_RATIO
    return cells * max(1.0, arcs_per_cell(grid.problem.cost) / _ARCS_A_CELL) > _LARGEST_SMALL_BLOCK
