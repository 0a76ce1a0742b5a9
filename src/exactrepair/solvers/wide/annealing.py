"""Rounds of the piecewise linear bound on a state's blocks, each finer and longer than the last."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from exactrepair.core.arrays import Floats, Ints
from exactrepair.core.run import Run
from exactrepair.proofs.records import ProofNode, Tree, Variables
from exactrepair.solvers.bound import least_charges
from exactrepair.solvers.exact.jit import compiled_within
from exactrepair.solvers.exact.state import SearchState
from exactrepair.solvers.wide.margin import Margin
from exactrepair.solvers.wide.messages import pass_messages
from exactrepair.solvers.wide.pieces import PiecewiseField, first_call
from exactrepair.solvers.wide.prices import MOST_PAIRS, CellPrices, cooling


class _Round(NamedTuple):
    """The knots, the sweeps that learn the prices, those that anneal, and the last temperature."""

    knots: int
    learning: int
    sweeps: int
    coldest: float


# Tuned on crimtab, and on seeded dense and smooth tables of 64 to 1,000,000 cells. Temperatures
# are in cheapest moves.
_ROUNDS = (
    _Round(16, 0, 30, 0.01),
    _Round(24, 80, 80, 0.004),
    _Round(40, 300, 200, 0.002),
    _Round(60, 300, 600, 0.0005),
)
_FIRST_TEMPERATURE, _LAST_LEARNING_TEMPERATURE = 0.2, 0.03
_LEARNING_KNOTS, _SWEEPS_BEFORE_LEARNING = 12, 5
_PRICE_STEP = 0.1  # in temperatures
_LEARNING_REACH, _ANNEALING_REACH = 4.0, 30.0
_COOLING = 0.5 ** np.arange(1, 5)  # last sweeps, with the tilts held, remove the smoothing's bias
_MOST_HURRY = 2.5  # with a smaller share of its sweeps, a round seldom beats the bound before it
_HOPELESS = 2  # gaps: once prices are learnt, a bound so far behind another's is given up
_TILE_CELLS, _TILE_ROWS = 20_000, 32  # a tile loses about one row's worth of its bound
_ROUNDING = 1e-12  # of the closed form, summed over the tiles

_BATCH_CELLS = 50_000  # of separate blocks: each batch has its bounds before the next begins
_MOST_MESSAGES = 30_000_000  # cells times knots: half a gigabyte
_SECONDS_A_KNOT = 1.5e-7  # of one cell in one sweep
_SHARE_TO_ANNEAL = 0.8  # of the time left; the rest is for cooling and for the exact minima


def anneal(state: SearchState, gap: float, run: Run) -> Generator[float]:
    """Raise the bounds of the unproved blocks. Yields each step's work, in seconds."""
    grid = state.grid  # A proof's pieces are about the first constraint.
    if not compiled_within(pass_messages, first_call, run, np.inf):
        return
    reached = np.zeros(len(state.blocks))
    with ThreadPoolExecutor(run.threads) as pool:
        for number in range(len(_ROUNDS)):
            blocks = state.unproved(gap)
            if number and _ROUNDS[number - 1].learning:
                ahead = (state.bounds - reached)[blocks]
                blocks = blocks[ahead <= _HOPELESS * (state.costs - state.bounds)[blocks]]
            count = min(len(blocks), -(-len(blocks) * grid.block_size // _BATCH_CELLS))
            for part in np.array_split(blocks, count) if count else ():
                for constraint in range(1 if run.proof else len(grid.constraints)):
                    rounds = _FieldRounds(state, part, constraint, pool.map, run)
                    yield from rounds.round(number)
                    reached[part] = np.maximum(reached[part], rounds.bounds)


class _FieldRounds:
    """One constraint's margin in some blocks, each scaled to mass 1.

    Attributes
    ----------
    bounds
        What a round on all strata at once gave each block; until then, the bounds so far.
    """

    def __init__(
        self,
        state: SearchState,
        blocks: Ints,
        constraint: int,
        each: Callable[..., Iterable[None]],
        run: Run,
    ) -> None:
        self.state, self.blocks, self.constraint, self.run = state, blocks, constraint, run
        grid, self._each, self.bounds = state.take(blocks), each, state.bounds[blocks]
        self._margin = margin = Margin.of(grid, grid.constraints[constraint])
        self._unit = margin.cheapest(margin.axes.all)
        self._strata = margin.sizes[0] // len(blocks)
        mass = np.repeat(grid.masses, self._strata)[:, None, None]
        self._p = margin.p.reshape(margin.sizes) / mass
        self._q = grid.layouts[constraint].table(state.table(blocks)) / mass

    def round(self, number: int) -> Iterator[float]:
        """Anneal all strata at once if there is time. If not, do so tile by tile, without proof."""
        plan = _ROUNDS[number]
        seconds = self._p.size * plan.knots * _SECONDS_A_KNOT * (plan.sweeps + plan.learning)
        hurry = _MOST_HURRY if number or self.run.proof else 1.0
        in_time = seconds / self.run.threads < hurry * _SHARE_TO_ANNEAL * self.run.remaining
        if not 0 < self._unit < np.inf:
            return
        if in_time and self._p.size * plan.knots <= _MOST_MESSAGES:
            prices = CellPrices(self._margin.p.shape, self._margin.moves, self._unit)
            if plan.learning and max(self._margin.p.shape[1:]) ** 2 <= MOST_PAIRS:
                yield from self._learn(prices, plan.learning)
            field = self._field(plan.knots, prices)
            yield from self._anneal(field, plan)
            self._enter(field)
        elif len(self.blocks) == 1 and self._p.size > _TILE_CELLS and not self.run.proof:
            yield from self._by_tiles(plan._replace(sweeps=plan.sweeps * 2 // 3))
        yield 0.0

    def _anneal(self, field: PiecewiseField, plan: _Round) -> Iterator[float]:
        seconds = len(field.cells.p) * plan.knots * _SECONDS_A_KNOT
        for temperature in self._temperatures(plan.coldest, plan.sweeps, _SHARE_TO_ANNEAL):
            field.sweep(temperature, self.run, _ANNEALING_REACH)
            yield seconds
        finishing = self.run.share(0.5)
        for share in _COOLING:
            field.sweep(share * plan.coldest * self._unit, finishing, 0.0)

    def _by_tiles(self, plan: _Round) -> Iterator[float]:
        """Some rows of a product are a product. Each tile has the closed form until its turn."""
        p, q = _tiles(self._p), _tiles(self._q)
        (alpha,), (charges,) = least_charges(p[None], self.run.share(0.2))
        bounds, step = self._unit * charges, max(1, _TILE_CELLS // p[0].size)
        for tiles in (slice(start, start + step) for start in range(0, len(p), step)):
            if not p[tiles].any():
                continue
            field = PiecewiseField(p[tiles], q[tiles], plan.knots, False, self._each)
            field.price(*(np.full(p[tiles].shape, self._unit * x) for x in (alpha, 1 - alpha)))
            yield from self._anneal(field, plan)
            bounds[tiles] = np.fmax(bounds[tiles], field.bounds(self.run))
            total = bounds.sum() - _ROUNDING * self._unit
            self.state.prove(self.blocks, total * self.state.mass[self.blocks], root=True)

    def _learn(self, prices: CellPrices, sweeps: int) -> Iterator[float]:
        """A coarse field finds the prices. It lags behind them, so its own bound is of no use."""
        field, shape = self._field(_LEARNING_KNOTS, prices), self._margin.p.shape
        temperatures = self._temperatures(_LAST_LEARNING_TEMPERATURE, sweeps, _SHARE_TO_ANNEAL / 2)
        for sweep, temperature in enumerate(temperatures):
            field.sweep(temperature, self.run, _LEARNING_REACH)
            if sweep >= _SWEEPS_BEFORE_LEARNING and not self.run.over:
                leaving, entering = (mass.reshape(shape) for mass in field.moved())
                prices.adjust(leaving, entering, _PRICE_STEP * temperature)
                field.price(prices.leave, prices.enter)
            yield 2 * self._p.size * _LEARNING_KNOTS * _SECONDS_A_KNOT

    def _field(self, knots: int, prices: CellPrices) -> PiecewiseField:
        field = PiecewiseField(self._p, self._q, knots, self._strata == 1, self._each)
        field.price(prices.leave, prices.enter)
        return field

    def _temperatures(self, last: float, sweeps: int, share: float) -> Iterator[float]:
        first = self._unit * _FIRST_TEMPERATURE
        return cooling(first, self._unit * last, sweeps, self.run.share(share))

    def _enter(self, field: PiecewiseField) -> None:
        state, strata = self.state, self._strata
        each = np.nan_to_num(field.bounds(self.run), nan=0.0, neginf=-np.inf)
        values = each.reshape(-1, strata).sum(axis=1)
        self.bounds = bounds = values * state.mass[self.blocks]
        for place in np.flatnonzero(bounds > state.bounds[self.blocks]) if self.run.proof else ():
            grid = state.take(self.blocks[[place]])
            step = field.record(slice(place * strata, (place + 1) * strata), float(values[place]))
            variables = Variables(grid, (grid.layouts[self.constraint],), float(grid.masses[0]))
            state.records.append(Tree(variables, ProofNode([step])))
        state.prove(self.blocks, bounds, root=True)


def _tiles(table: Floats) -> Floats:
    """Each stratum's longer side dealt out to tiles, like cards, and padded with empty rows."""
    table = table if table.shape[1] >= table.shape[2] else table.swapaxes(1, 2)
    strata, rows, columns = table.shape
    count = max(1, min(rows // _TILE_ROWS, rows * columns // _TILE_CELLS))
    dealt = np.pad(table, ((0, 0), (0, -rows % count), (0, 0))).reshape(strata, -1, count, columns)
    return dealt.swapaxes(1, 2).reshape(strata * count, -1, columns)
