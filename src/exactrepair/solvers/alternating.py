"""The open local method: descent by linear programs, from several starts."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from exactrepair.core.arrays import Floats, divide
from exactrepair.core.errors import InputError, check_whole, unknown
from exactrepair.core.grid import Grid, Layout, grids
from exactrepair.core.plan import Plan
from exactrepair.core.problem import CellProblem
from exactrepair.core.run import Outcome, Run
from exactrepair.solvers.descent import Descent
from exactrepair.transport.finish import batches, finish, flow_plan, is_linear

SCHEMES = ("trust-region", "published")
_FEWEST_STARTS, _MOST_STARTS = 8, 40
_CELLS_TIMES_STARTS = 5_000
_STRATA_IN_A_KICK = 3
_LEFT_OUT = 1e-15
_CELLS_FOR_A_FALLBACK = 5_000


def solve(
    problem: CellProblem,
    run: Run,
    scheme: str = "trust-region",
    starts: int | None = None,
    start: Any = None,
) -> Outcome:
    """Find a locally cheapest repair. No bound is proved.

    Parameters
    ----------
    scheme
        ``"trust-region"`` moves both factors of Q at once. ``"published"`` holds one and
        optimises the other, in turn.
    starts
        How many starts to try. By default one for the published scheme; otherwise the number
        follows the table's size.
    start
        The first start, an array shaped as the table; by default the table itself. It is
        replaced by the product of its marginals in each stratum.
    """
    if scheme not in SCHEMES:
        raise unknown("scheme", scheme, SCHEMES)
    if starts is not None:
        check_whole("starts", starts, 1)
    given = None if start is None else _checked(problem, start)
    whole = [(grid, _on_grid(grid, given)) for grid in grids(problem)]
    plans = [_start_as_repair(whole, run)]
    parts = [part for grid, q in whole for part in batches(grid, q)]
    search = _Search(parts, scheme == "published", starts, run)
    search.walk()
    stopped = run.over
    plans.append(search.plan())
    plan = min(filter(None, plans), key=lambda plan: plan.cost(problem), default=None)
    note = (
        ""
        if plan or stopped
        else "No start led to a repair; method 'exact' can prove if none exists."
    )
    return Outcome(plan, None, stopped, tuple(search.history), note)


def _start_as_repair(whole: list[tuple[Grid, Floats]], run: Run) -> Plan | None:
    """A plan that needs no linear program, for a table on which the first may outlast the run."""
    if run.deadline == np.inf or sum(grid.p.size for grid, _ in whole) < _CELLS_FOR_A_FALLBACK:
        return None
    from exactrepair.solvers.nmf import to_products

    return to_products([grid for grid, _ in whole], [q for _, q in whole], run.share(0.5)).plan


class _Search:
    """Every batch's descents. Each batch gets a repair before any is improved."""

    def __init__(
        self, parts: list[tuple[Grid, Floats]], published: bool, starts: int | None, run: Run
    ) -> None:
        self.parts, self.published, self.starts, self.run = parts, published, starts, run
        self.descents: list[Descent] = []
        self.costs = np.full(len(parts), np.inf)
        self.history: list[dict[str, float]] = []

    def walk(self) -> None:
        walks = []
        for place, (grid, q) in enumerate(self.parts):
            if self.run.over:
                return
            self.descents.append(Descent(grid))
            walks.append(self._steps(place, q))
            next(walks[-1], None)
        while walks:
            walks = [walk for walk in walks if next(walk, None) is not None]

    def plan(self) -> Plan | None:
        plans = []
        for descent in self.descents:
            flow = descent.best.flow()
            if flow is None:
                return None
            plans.append(
                flow_plan(descent.grid, descent.net, flow.arcs) or finish(descent.grid, flow.q)
            )
        found = [plan for plan in plans if plan is not None]
        return Plan.merge(found) if len(found) == len(self.parts) else None

    def _steps(self, place: int, q: Floats) -> Iterator[int]:
        """One batch's steps. Each yields its start's number, and leaves a record."""
        descent = self.descents[place]
        for number, walk in self._walks(descent, q, np.random.default_rng([self.run.seed, place])):
            if self.run.over:
                return
            for _ in walk:
                self.costs[place] = descent.best.cost
                if np.isfinite(cost := float(self.costs.sum())):
                    record = {"iteration": len(self.history), "start": number, "cost": cost}
                    self.history.append(record)
                    self.run.report(cost, None)
                yield number

    def _walks(
        self, descent: Descent, q: Floats, rng: np.random.Generator
    ) -> Iterator[tuple[int, Iterator[Any]]]:
        scheme = descent.alternate if self.published else descent.trust_region
        yield 0, scheme(q, self.run)
        if is_linear(descent.grid):
            return
        if not self.published:
            yield 0, _after_published(descent, q, self.run)
        for number in range(1, self.starts or (1 if self.published else _starts(descent))):
            if descent.best.cost == 0:
                return
            yield number, scheme(_restart(descent, number, rng), self.run)


def _after_published(descent: Descent, q: Floats, run: Run) -> Iterator[Any]:
    """The published scheme, and descent from its end: the default is then never the worse."""
    point = None
    for point in descent.alternate(q, run):
        yield point
    if point is not None:
        yield from descent.trust_region(point.q, run)


def _starts(descent: Descent) -> int:
    """More starts for more strata, and fewer for many cells."""
    grid = descent.grid
    entries = len(descent.model.a_block) // descent.model.blocks
    wanted = _MOST_STARTS if _needs_zeros(grid) else min(_FEWEST_STARTS + entries, _MOST_STARTS)
    return max(1, min(wanted, _CELLS_TIMES_STARTS // grid.block_size))


def _restart(descent: Descent, number: int, rng: np.random.Generator) -> Floats:
    """The best repair with a few strata of each block drawn afresh, or all of them."""
    grid, best = descent.grid, descent.best
    layout = descent.model.layouts[int(rng.integers(len(grid.layouts)))]
    blocks, strata = len(grid.p), layout.nz // len(grid.p)
    if best.cost == np.inf and number % 2:
        # Giving each value of X strata of its own is a repair that needs only Z to change.
        own = rng.permutation(max(strata, layout.nx))[layout.z % strata] % layout.nx
        return np.where(layout.x == own, 1.0, _LEFT_OUT)
    kicked = np.ones((blocks, strata), dtype=bool)
    if number % 4 and best.cost < np.inf:
        count = rng.integers(1, _STRATA_IN_A_KICK + 1)
        kicked = rng.random((blocks, strata)).argsort(axis=1) < count
    sparse = rng.random() < (0.6 if _needs_zeros(grid) else 0.1)
    tables = _random_tables(grid, layout, rng, sparse)
    fresh = tables.ravel()[layout.index] * grid.block_size / strata
    return np.where(kicked.ravel()[layout.z], fresh, best.q)


def _random_tables(grid: Grid, layout: Layout, rng: np.random.Generator, sparse: bool) -> Floats:
    """For each stratum, a random product mixed with P's own table, perhaps with rows left out."""
    a = rng.dirichlet(np.full(layout.nx, 0.5), layout.nz)[:, :, None]
    b = rng.dirichlet(np.full(layout.ny, 0.5), layout.nz)[:, None, :]
    own = layout.table(grid.p)
    noise = rng.uniform(0.3, 1.0, (layout.nz, 1, 1))
    tables = noise * a * b + (1 - noise) * divide(own, own.sum(axis=(1, 2), keepdims=True))
    if sparse:
        tables *= np.where(rng.random(a.shape) < 0.4, _LEFT_OUT, 1.0)
        tables *= np.where(rng.random(b.shape) < 0.2, _LEFT_OUT, 1.0)
    return tables


def _needs_zeros(grid: Grid) -> bool:
    """Forbidden cells and a second constraint are often met only where a factor is zero."""
    return grid.allowed is not None or len(grid.layouts) > 1


def _checked(problem: CellProblem, start: Any) -> Floats:
    try:
        q = np.asarray(start, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"start must be an array of shape {problem.shape}") from None
    if q.shape != problem.shape:
        raise InputError(f"start must have the table's shape {problem.shape}, not {q.shape}")
    if not (np.isfinite(q).all() and q.min() >= 0 and q.max() > 0):
        raise InputError("start must hold finite, non-negative masses, not all zero")
    return q


def _on_grid(grid: Grid, q: Floats | None) -> Floats:
    return grid.p if q is None else q[tuple(grid.codes(np.arange(grid.p.size)).T)]
