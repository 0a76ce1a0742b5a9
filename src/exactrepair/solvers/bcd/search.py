"""The tuned method on one grid. The quickest steps come first, so a repair is always at hand."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from exactrepair.core.arrays import Floats, Ints, sum_by
from exactrepair.core.errors import TooLargeError
from exactrepair.core.grid import Grid
from exactrepair.core.plan import Plan
from exactrepair.core.run import GRACE_SECONDS, Outcome, Run
from exactrepair.solvers.bcd.device import CPU, Device
from exactrepair.solvers.bcd.direct import collapse, independent, is_independent
from exactrepair.solvers.bcd.distance import carry
from exactrepair.solvers.bcd.kernel import Step, steps
from exactrepair.solvers.bcd.rounding import changes, product_seconds, round_plan, rounding_seconds
from exactrepair.solvers.bcd.starts import (
    SHAKEN_STAGES,
    Starts,
    can_sort,
    shake_factors,
    sorted_table,
)
from exactrepair.solvers.bcd.sweeps import RHO, Sweeps, warm_up
from exactrepair.solvers.descent import descend
from exactrepair.transport.finish import flow_plan
from exactrepair.transport.incumbent import Incumbent
from exactrepair.transport.network import network
from exactrepair.transport.settle import settle

# Sizes up to which a step is worth its time, which grows faster than the table for all but the
# sweeps. Those get a fixed number of cells times sweeps, a few seconds' worth on one core.
_MOST_CELLS_FOR_AN_INSTANT_PRODUCT = 20_000
_MOST_CELLS_FOR_TWO_PASSES = 200_000
_MOST_CELLS_TO_POLISH, _LARGEST_BLOCK_TO_POLISH = 20_000, 1_200
_LARGEST_BLOCK_TO_RESCUE = 50_000
_CELL_SWEEPS = 1.3e8
# Tuned on the seeds under 1000 of benchmarks/bcd.py.
_QUICK_SWEEPS, _FEWEST_SWEEPS, _MOST_SWEEPS = 100, 500, 4_000
_MOST_CELLS_FOR_FEW_SWEEPS = 125
_AMPLE = 8  # times what rounding takes: with less time than this, the sweeps may not settle
_SAME_START = 0.02  # the share of the mass in which two starts must differ
_UNSETTLED = 0.1  # the mismatch, as a share of the mass that moves


@dataclass(frozen=True)
class BcdOptions:
    """The options of method ``bcd``."""

    rho: float = RHO
    sweeps: int | None = None
    polish: bool = True
    trace: bool = False
    device: Device = CPU


class Annealing:
    """Direct repairs, a quick pass, the full schedule from several starts, then LP descent."""

    def __init__(self, grid: Grid, run: Run, settings: BcdOptions, bound: float = 0.0) -> None:
        self.grid, self.run, self.settings, self.bound = grid, run, settings, bound
        self.best, self.started = Incumbent(grid), time.monotonic()
        self.history: list[dict[str, float]] = []
        self.stopped = self.polished = False
        self.rounded = True

    def outcome(self, start: Plan | None = None) -> Outcome:
        """Run the search. The repair is no dearer than ``start``, which is polished too."""
        grid = self.grid
        if start is not None and self._offer(start) and self._small:
            self._polish(grid.spread(*start.repaired())[None], 1)
            self.polished = False
        if is_independent(grid):
            cells = np.flatnonzero(grid.p)
            self._offer(grid.plan(cells, cells, grid.p.ravel()[cells]))
        if not self._closed:
            x, y = (math.prod(grid.p.shape[i] for i in side) for side in grid.constraints[0][:2])
            narrow = int(y <= x)
            self._offer(collapse(grid, narrow))
            if self.best.cost == math.inf or not self.run.over:
                self._offer(collapse(grid, 1 - narrow))
            if self._instant:
                self._offer_product(Run(deadline=time.monotonic() + GRACE_SECONDS))
            if self.run.over:
                self.stopped = True
            else:
                self._search()
        return Outcome(self.best.plan, self.bound, self.stopped, tuple(self.history), self._note())

    @cached_property
    def _steps(self) -> list[Step]:
        return steps(self.grid)

    @cached_property
    def _instant(self) -> bool:
        """Whether the product repair is so quick that it is made even when time is up."""
        grid = self.grid
        size = grid.p.size * (1 if grid.problem.cost.separable else grid.block_size)
        small = size <= _MOST_CELLS_FOR_AN_INSTANT_PRODUCT
        return small and rounding_seconds(grid, self._steps, 0.0) < GRACE_SECONDS

    @property
    def _closed(self) -> bool:
        return self.best.cost * (1 - self.run.gap) <= self.bound

    @property
    def _grace(self) -> Run:
        """The run, for a step that turns work already done into a repair."""
        return Run(deadline=max(self.run.deadline, time.monotonic()) + GRACE_SECONDS / 2)

    @property
    def _small(self) -> bool:
        grid = self.grid
        fits = grid.p.size <= _MOST_CELLS_TO_POLISH and grid.block_size <= _LARGEST_BLOCK_TO_POLISH
        return fits and self.settings.polish

    def _search(self) -> None:
        grid, run, moves = self.grid, self.run, self._steps
        began = time.monotonic()
        # Rounding runs on the CPU, so that is where the pace is taken, whatever the device.
        state = Sweeps(grid, moves, grid.p)
        pace = time.monotonic() - began
        reserve, in_time = rounding_seconds(grid, moves, pace), product_seconds(grid, moves, pace)
        if not self._instant and (run.has_time_for(in_time) or self.best.cost == math.inf):
            self._offer_product(run)
        if self._closed or not moves:
            return
        if run.remaining < _AMPLE * reserve and run.has_time_for(2 * in_time) and can_sort(grid):
            self._offer_sorted(run)
        if run.remaining < 1.2 * reserve:
            self.stopped = True
            return
        if self.settings.device is not CPU:
            warm_up(grid, moves, self.settings.device)
            state = Sweeps(grid, moves, grid.p, self.settings.device)
        starts, sweeps = self._schedule()
        roomy = grid.p.size <= _MOST_CELLS_FOR_TWO_PASSES and run.remaining > _AMPLE * reserve
        if roomy and sweeps > 2 * _QUICK_SWEEPS:
            for _ in state.anneal(_QUICK_SWEEPS, RHO / 3, run.share(0.2)):
                pass
            self._round(grid, moves, state)
        del state
        if not self._closed:
            ends = self._from_several_starts(moves, starts.copies, sweeps, reserve)
            self._polish(ends, starts.descents)

    def _schedule(self) -> tuple[Starts, int]:
        """The starts, and the number of sweeps. Where descent follows, they only pick a basin."""
        grid, starts = self.grid, Starts.of(self.grid)
        sweeps = int(np.clip(_CELL_SWEEPS // grid.p.size, _FEWEST_SWEEPS, _MOST_SWEEPS))
        if self._small or grid.p.size <= _MOST_CELLS_FOR_FEW_SWEEPS or grid.structure.is_linear:
            sweeps = _FEWEST_SWEEPS // 2 if self._small and starts.many else _FEWEST_SWEEPS
        return starts, self.settings.sweeps or sweeps

    def _from_several_starts(
        self, moves: Sequence[Step], count: int, sweeps: int, reserve: float
    ) -> Floats:
        """Anneal copies of the grid side by side. Returns their Qs, each block's best first.

        While hot, the copies forget where they began, so all but the first are shaken midway.
        """
        copies, settings, blocks = self.grid, self.settings, len(self.grid.p)
        if count > 1 and not settings.trace:
            copies = copies.take(np.tile(np.arange(blocks), count))
            moves = steps(copies)
        state = Sweeps(copies, moves, copies.p, settings.device)
        run = replace(self.run, deadline=self.run.deadline - reserve)
        annealing = state.anneal(sweeps, settings.rho, run.share(0.6) if self._small else run)
        for stage, _ in enumerate(annealing):
            self._record(state)
            if stage in SHAKEN_STAGES and copies is not self.grid:
                state.shake(shake_factors(copies, blocks, stage, run.seed))
        self.stopped |= state.count < sweeps
        order = self._round(copies, moves, state)
        return np.take_along_axis(state.target.reshape(*order.shape, -1), order[:, :, None], 0)

    def _record(self, state: Sweeps) -> None:
        record = state.record(self.grid.p.sum()) | {"seconds": time.monotonic() - self.started}
        if self.settings.trace:
            carried = carry(self.grid, independent(self.grid, state.target), self.run)
            if carried is not None:
                record["distance"] = carried.cost
        self.history.append(record)
        self.run.report(None if self.best.cost == math.inf else self.best.cost, None)

    def _round(self, copies: Grid, moves: Sequence[Step], state: Sweeps) -> Ints:
        """Offer each block's cheapest copy, rounded. Returns the copies in order of cost."""
        grid, blocks = self.grid, len(self.grid.p)
        costs = np.zeros((len(copies.p) // blocks, blocks))
        added = changes(copies, moves, state.scaling, state.epsilon)
        found = round_plan(copies, moves, added, partial(independent, copies), self.run)
        if found is not None and copies is not grid:
            source, target, mass = found
            block, prices = source // grid.block_size, copies.between(source, target)
            if copies.allowed is not None:
                prices[~copies.allowed.ravel()[target]] = np.inf
            costs = sum_by(block, mass * prices, costs.size).reshape(costs.shape)
            won = costs.argmin(axis=0)[block % blocks] == block // blocks
            found = source[won] % grid.p.size, target[won] % grid.p.size, mass[won]
        self.rounded = self._offer(None if found is None else settle(grid, *found, self._grace))
        return costs.argsort(axis=0, kind="stable")

    def _polish(self, starts: Floats, descents: int) -> None:
        """Descend from the best distinct starts; on larger tables only if rounding failed."""
        rescue = not self.rounded and self.grid.block_size <= _LARGEST_BLOCK_TO_RESCUE
        if not (self._small or rescue):
            return
        tried: list[Floats] = []
        for q in starts:
            if self._closed or len(tried) == descents:
                return
            if any(np.abs(q - other).sum() < _SAME_START * q.sum() for other in tried):
                continue
            tried.append(q)
            run = self.run.share(0.95)
            try:
                flow = None if run.over else descend(self.grid, q, run)
            except TooLargeError:
                return
            if flow is not None:
                self.polished |= self._offer(flow_plan(self.grid, network(self.grid), flow.arcs))
            if run.over:
                self.stopped = True
                return

    def _offer_product(self, run: Run) -> None:
        found = round_plan(self.grid, self._steps, [], partial(independent, self.grid), run)
        self._offer(None if found is None else settle(self.grid, *found, self._grace))

    def _offer_sorted(self, run: Run) -> None:
        """The rounding mends the last steps' columns first, and those are to be the given ones."""
        grid, q = self.grid, sorted_table(self.grid, run.share(0.3))
        moves = sorted(self._steps, key=lambda step: step.axis in grid.constraints[0].given)
        found = round_plan(grid, moves, [], lambda _: q, run)
        self._offer(None if found is None else settle(grid, *found, self._grace))

    def _offer(self, plan: Plan | None) -> bool:
        before, sound = self.best.cost, self.best.offer(plan)
        if self.best.cost < before:
            self.run.report(self.best.cost, None)
        return sound

    def _note(self) -> str:
        if self.best.cost == math.inf:
            return "BCD found no repair, which does not prove that none exists."
        if self.polished or self._closed or not self.history:
            return ""
        if not self.rounded:
            return "The sweeps led to no exact repair; this one comes from an earlier, cruder step."
        last = self.history[-1]
        if last["mismatch"] > _UNSETTLED * last["moved"]:
            return (
                f"The sweeps had not settled ({last['mismatch']:.1e} of the mass was out of "
                "place). The repair is exact, but more sweeps or time may find a cheaper one."
            )
        return ""
