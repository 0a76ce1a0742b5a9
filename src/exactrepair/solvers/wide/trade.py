"""A price for each cell on the mass that changes stratum, for thousands of two-row strata.

Branch and price can afford only one price for each (x, y) there, as if every stratum were next to
every other. Here a smoothed model of the strata steers Sinkhorn's iteration to prices that know
the distances. The bound then comes from an exact search of each stratum at those prices.
"""

from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from exactrepair.core.arrays import Floats
from exactrepair.core.run import Run
from exactrepair.proofs.records import Prices, ProofNode, Tree
from exactrepair.solvers.exact.division import Division
from exactrepair.solvers.exact.kernel import compiled_within
from exactrepair.solvers.exact.program import Programs
from exactrepair.solvers.exact.search import BoxSearch
from exactrepair.solvers.exact.state import SearchState
from exactrepair.solvers.exact.strata import NO_TRADE, split_strata
from exactrepair.solvers.wide.margin import Margin
from exactrepair.solvers.wide.prices import MOST_PAIRS, CellPrices, cooling

# Tuned on Adult with every column free. Temperatures are in cheapest changes of stratum.
_ROUNDS = ((40, 0.06, 0.012), (150, 0.012, 0.002), (400, 0.004, 0.001))  # steps, first and last
_WARMTH = 2.0  # of a stratum's choices, beside the prices'
_OWN_RATIOS, _NEAR_RATIOS = 8, np.exp(0.3 * np.sinh(np.linspace(-2, 2, 13)))
_FARTHEST_RATIO = 1e6
_NEVER = 100.0  # the cost of a move that does not exist
_SHARES_TO_LEARN = (0.3, 0.6, 0.7)  # of the time left; the rest is for the exact search
_ERROR = 0.02  # the exact search may lose this share of the gap
_SECONDS_A_STATE, _WORK_A_SECOND = 1.3e-7, 3e9


def by_trade(
    state: SearchState, block: int, division: Division, gap: float, run: Run
) -> Generator[float]:
    """Raise one block's bound. Yields each step's work, in seconds."""
    grid = state.take(np.array([block]))
    axes = grid.constraints[0]
    axes = axes if grid.structure.levels(axes.x) == 2 else axes.swapped()
    margin = Margin.of(grid, axes)
    unit = margin.cheapest(margin.axes.given)
    if not 0 < unit < np.inf or max(margin.p.shape) ** 2 > MOST_PAIRS:
        return
    moves = [move if axis in margin.axes.given else None for axis, move in enumerate(margin.moves)]
    prices, model = CellPrices(margin.p.shape, moves, unit), _TwoRowModel(margin, unit)
    back = np.argsort(axes.given + axes.x + axes.y)
    for (steps, first, last), share in zip(_ROUNDS, _SHARES_TO_LEARN, strict=False):
        for temperature in cooling(first, last, steps, run.share(share)):
            leaving, entering = model.trade(prices.leave / unit, prices.enter / unit, temperature)
            prices.adjust(leaving, entering, unit * temperature)
            yield model.states * _SECONDS_A_STATE
        if block not in state.unproved(gap) or not compiled_within(run, np.inf):
            return
        exports, imports = (price.transpose(back).ravel() for price in (prices.leave, prices.enter))
        yield from _search_strata(state, block, division.of(grid), exports, imports, run)


def _search_strata(
    state: SearchState, block: int, division: Division, exports: Floats, imports: Floats, run: Run
) -> Iterator[float]:
    """Enter the sum of the strata's least costs, at prices on the grid's flat cells."""
    if run.over:
        return
    cost = min(state.costs[block], state.dearest[block])
    strata, grid = split_strata(division, cost, run.proof), division.stated
    assert strata.routes.sources is None  # Only small blocks have an import for each source.
    costs, scale = strata.costs.copy(), strata.scale
    costs[:, strata.exports] = exports[strata.cells] / scale
    costs[:, strata.imports] = imports[strata.cells] / scale
    slack = np.full(len(costs), _ERROR * (cost - state.bounds[block]) / scale / strata.unit.sum())
    emptied = (exports * grid.p.ravel())[strata.cells].sum(axis=1) / strata.unit / scale
    search = BoxSearch(
        Programs(strata.template, strata.constants, costs, strata.domains),
        emptied + slack,
        0.0,
        slack,
    )
    while not (search.done or run.over):
        before = search.work
        search.advance(run)
        yield (search.work - before) / _WORK_A_SECOND
    state.nodes += search.nodes
    bound = float(strata.unit @ search.bounds) * scale
    if run.proof and bound > state.bounds[block]:
        imports = imports.copy()
        imports[strata.cells[np.isinf(strata.routes.distances[1])[strata.routes.port]]] = NO_TRADE
        trees = strata.trees(search.transcript, np.zeros(len(costs)))
        state.records.append(Tree(strata.whole, ProofNode([Prices(imports, trees)])))
    state.prove(block, bound)
    yield 0.0


class _TwoRowModel:
    """The occupied strata, each choosing softly among some ratios of its second row to its first.

    At a ratio, each column keeps its first cell, keeps its second, is emptied, or keeps its total.
    What a cell has too much or too little of is traded, or passes through a hub of its row, whose
    price follows the balance. Arrays have axes (row, ratio, column, stratum); a mean occupied cell
    has mass 1, and the cheapest change of stratum costs 1.
    """

    def __init__(self, margin: Margin, unit: float) -> None:
        table = margin.p.reshape(margin.sizes)
        self._shape, self._occupied = margin.p.shape, np.asarray(table.any(axis=(1, 2)))
        self._p = p = self._arranged(table / table[table > 0].mean())
        x_cost, self._y_cost = (
            min(margin.cheapest(side) / unit, _NEVER) for side in margin.axes[:2]
        )
        own = np.take_along_axis(p[:, 0], np.argsort(-p.sum(axis=0), axis=1)[:, :_OWN_RATIOS], 1)
        pooled, ends = p.sum(axis=(1, 2)) + 1e-3, np.outer([0, np.inf], np.ones(p.shape[-1]))
        ratios = [
            (own[1] + 1e-20) / (own[0] + 1e-20),
            ends,
            np.outer(_NEAR_RATIOS, pooled[1] / pooled[0]),
        ]
        ratio = (
            np.vstack(ratios).clip(1 / _FARTHEST_RATIO, _FARTHEST_RATIO)[:, None].astype(np.float32)
        )
        change = np.array([p[1] / ratio - p[0], ratio * p[0] - p[1]])
        self._surplus, self._lack = np.maximum(-change, 0), np.maximum(change, 0)
        self._across = np.float32(x_cost) * np.abs(p.sum(axis=0) / (1 + ratio) - p[0])
        self._hub: NDArray[Any] = np.full(
            (2, len(ratio), 1, p.shape[-1]), self._y_cost / 2, dtype=np.float32
        )
        # Sampling noise, which decides the choices, grows as the root of the mass.
        self._noise = np.sqrt(p.sum(axis=0)) + 1e-6, np.sqrt(p.sum(axis=(0, 1, 2))) + 1e-6
        self.states = self._across.size

    def trade(self, exports: Floats, imports: Floats, temperature: float) -> tuple[Floats, Floats]:
        """The mass that each cell exports and imports at these prices."""
        sell, exported = _softer(self._arranged(exports), self._hub, temperature)
        buy, imported = _softer(self._arranged(imports), self._y_cost - self._hub, temperature)
        mending = np.maximum(buy, 0) * self._lack + sell * self._surplus
        options = np.array([*mending, (sell * self._p).sum(axis=0), self._across])
        least, chosen = _soft_least(options, _WARMTH * temperature * self._noise[0])
        belief = _soft_least(least.sum(axis=1), _WARMTH * temperature * self._noise[1])[1][:, None]
        surplus, lack = chosen[:2] * self._surplus + chosen[2] * self._p, chosen[:2] * self._lack
        exported, imported = exported * surplus, imported * lack
        sent, drawn = (
            m.sum(axis=2, keepdims=True) + 1e-4 for m in (surplus - exported, lack - imported)
        )
        self._hub += temperature * np.clip(0.4 * np.log(sent / drawn), -1, 1)
        np.clip(self._hub, 0, self._y_cost, out=self._hub)
        traded = np.zeros((2, len(self._occupied), *self._p.shape[::2]))
        for total, mass in zip(traded, (exported, imported), strict=True):
            total[self._occupied] = (mass * belief).sum(axis=1).transpose(2, 0, 1)
        return traded[0].reshape(self._shape), traded[1].reshape(self._shape)

    def _arranged(self, values: Floats) -> Floats:
        own = values.reshape(len(self._occupied), 2, 1, -1)[self._occupied]
        return np.ascontiguousarray(np.moveaxis(own, 0, -1), dtype=np.float32)


def _softer(first: Floats, second: Floats, temperature: float) -> tuple[Floats, Floats]:
    """The softened lesser of two prices, and the share that goes by the first."""
    least, shares = _soft_least(np.array(np.broadcast_arrays(first, second)), temperature)
    return least, shares[0]


def _soft_least(values: Floats, heat: Floats | float) -> tuple[Floats, Floats]:
    """The softened minimum over the first axis, and each value's share of it."""
    least = values.min(axis=0)
    shares = np.exp(np.maximum((least - values) / heat, -25))  # which keeps products normal
    total = shares.sum(axis=0)
    return least - heat * np.log(total), shares / total
