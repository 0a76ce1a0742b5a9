"""Independence as ``Q(x, y, z) = a(x | z) b(y, z)``: linear programs at and around a given a."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import highspy
import numpy as np

from exactrepair.core.arrays import Bools, Floats, Ints, divide, sum_by
from exactrepair.core.grid import Grid, Layout
from exactrepair.core.run import Run
from exactrepair.transport.builder import ProgramBuilder
from exactrepair.transport.flow import FlowPlaces, add_balance, add_rules
from exactrepair.transport.lp import Entries, Failure, LinearProgram, Solution, stack
from exactrepair.transport.network import Network

EXACT = 2e-11
"""The share of a block's mass by which a point may miss the product and count as a repair."""

_EMPTY = 1e-9  # ten times the LP's tolerance: a lighter stratum is noise
_ZERO_SHARE = 1e-12  # HiGHS drops smaller coefficients
_LEAST_MISS_WEIGHT = 1e-3  # keeps a light block's penalty far above the LP's dual tolerance
_ROWS_FOR_INTERIOR_POINT = 5_000  # from about here it beats a cold simplex method
_NO_LIMIT = 2**31 - 1  # HiGHS's default for pivots
_DEVEX = 1  # HiGHS's code for the edge weights that need no set-up after a change of basis


class Point(NamedTuple):
    """A flow and the factors of its Q, in units in which a block's mean cell has mass 1.

    Attributes
    ----------
    a, b
        The factors of every constraint, laid end to end.
    cost, miss
        For each block, per unit of its mass: the flow's cost, and the distance of Q from ``a b``.
    prices
        For each flat cell, what a unit more of Q would cost there.
    """

    a: Floats
    b: Floats
    arcs: Floats
    q: Floats
    cost: Floats
    miss: Floats
    prices: Floats

    @property
    def exact(self) -> Bools:
        """Whether each block holds a repair."""
        return self.miss < EXACT

    def merit(self, penalty: Floats) -> Floats:
        return self.cost + penalty * self.miss


class Factored:
    """The flows of a grid to a product, where missing the product is allowed at a price.

    With a fixed, the factors of two constraints, or a factor and the marginal of a fixed column,
    must agree to the last digit or no flow exists. A priced miss keeps every program feasible,
    and a high enough price drives it to zero wherever a repair is near.

    Costs and prices are in units of the dearest arc. A penalty is one price a block. Blocks that
    are `Grid.coupled` count as one here, and the side rules are met exactly at every point.
    """

    def __init__(self, grid: Grid, net: Network, layouts: Sequence[Layout]) -> None:
        self.grid, self.net, self.layouts = grid, net, layouts
        self.blocks = 1 if grid.coupled else len(grid.p)
        self.cell_block = np.arange(grid.p.size) // (grid.p.size // self.blocks)
        self.arc_block = self.cell_block[net.arc_cell]
        self.dearest = float(net.cost.max(initial=0.0)) or 1.0
        self._number_factors()
        weight = grid.block_mass / grid.masses.max() if grid.coupled else np.ones(grid.p.size)
        self._size = sum_by(self.cell_block, weight)
        self._arc_cost = net.cost / self.dearest * weight[net.arc_cell]
        by_entry = [
            np.repeat(weight[:: grid.block_size], one.size // len(grid.p)) for one in layouts
        ]
        self._miss_weight = np.maximum(np.concatenate(by_entry), _LEAST_MISS_WEIGHT)
        # Where each cell is one entry of one product, the product is the cell's demand itself.
        self._direct = len(self._entry_a) == grid.p.size and len(layouts) == 1
        self._direct &= grid.allowed is None and not grid.coupled
        self._state_flow()

    def _number_factors(self) -> None:
        parts: list[tuple[Ints, ...]] = []
        strata = a_size = b_size = 0
        for nz, nx, ny in ((one.nz, one.nx, one.ny) for one in self.layouts):
            z, x, y = np.indices((nz, nx, ny)).reshape(3, -1)
            own = np.arange(nz)
            entries = a_size + z * nx + x, b_size + z * ny + y
            owners = np.repeat(strata + own, nx), np.repeat(strata + own, ny)
            parts.append((*entries, *owners, own // (nz // self.blocks)))
            strata, a_size, b_size = strata + nz, a_size + nz * nx, b_size + nz * ny
        self._entry_a, self._entry_b, self.a_stratum, self.b_stratum, self.stratum_block = (
            np.concatenate(part) for part in zip(*parts, strict=True)
        )
        self.a_block = self.stratum_block[self.a_stratum]
        self.b_block = self.stratum_block[self.b_stratum]
        self._entry_block = self.a_block[self._entry_a]
        starts = np.cumsum([0, *(one.size for one in self.layouts)])
        self._entries = starts[:-1, None] + [one.index for one in self.layouts]

    def _state_flow(self) -> None:
        """The columns that do not depend on the factors: arcs, Q if needed, and the misses."""
        grid, net = self.grid, self.net
        self._program = program = ProgramBuilder()
        unit = grid.block_mass / grid.block_size
        arcs = program.variables(len(net.cost), self._arc_cost)
        nodes = program.equations(
            net.nodes, np.pad(grid.p.ravel() / unit, (0, net.nodes - len(unit)))
        )
        if self._direct:
            add_balance(program, net, FlowPlaces(arcs, arcs[:0], nodes))
            self._entry_row: Ints = net.sink[np.argsort(self.layouts[0].index)]
        else:
            flow = FlowPlaces(arcs, program.variables(len(unit), upper=grid.room), nodes)
            add_balance(program, net, flow)
            entries = [program.equations(layout.size) for layout in self.layouts]
            for rows, layout in zip(entries, self.layouts, strict=True):
                program.add(rows[layout.index], flow.q, -1.0)
            self._entry_row = np.concatenate(entries)
            add_rules(program, grid, net, flow, unit)
        self._first_miss = program.variable_count
        misses = program.variables((2, len(self._entry_row)))
        program.add(self._entry_row, misses, np.array([[1.0], [-1.0]]))
        self._first_b, self._rows = program.variable_count, program.row_count

    @property
    def first_penalty(self) -> Floats:
        """A price above the cost of any single move."""
        moves = [move for move in self.grid.moves if move is not None]
        arcs = sum(move.size - 1 if move.is_additive else 1 for move in moves)
        return np.full(self.blocks, 1.0 + (arcs if self.grid.separable else 1))

    def factor(self, q: Floats) -> Floats:
        """The a of a distribution over the flat cells."""
        return self._normalised(np.concatenate([one.factors(q)[0].ravel() for one in self.layouts]))

    def at(self, a: Floats, penalty: Floats, run: Run | None) -> Point | None:
        """The best point with this a. An infinite penalty allows no miss."""
        size = len(self.b_stratum)
        columns = self._entry_row, self._entry_b, a[self._entry_a]
        price = np.tile(penalty[self._entry_block] * self._miss_weight, 2)
        self._fixed.price(self._first_miss, price, np.full(len(price), np.inf))
        solution = self._fixed.solve(columns, np.zeros(size), np.full(size, np.inf), run)
        return None if isinstance(solution, Failure) else self._point(a, solution)

    def around(
        self, point: Point, radii: tuple[Floats, Floats], penalty: Floats, run: Run | None
    ) -> Point | None:
        """The best point when the product is replaced by its tangent at ``point``.

        Each entry of a, and of b as a share of its stratum, moves by at most its radius. An empty
        stratum has no tangent: it may take a little of anything, and its a becomes the one value
        of X that it took most of. The result is an estimate; `at` gives its true cost.
        """
        mass = sum_by(self.b_stratum, point.b)
        mass[mass < _EMPTY] = 0.0
        a_mass, b_mass = mass[self.a_stratum], mass[self.b_stratum]
        shifts = len(point.b) + np.arange(len(point.a))
        columns = stack(
            (self._entry_row, self._entry_b, point.a[self._entry_a]),
            (self._entry_row, shifts[self._entry_a], divide(point.b, b_mass)[self._entry_b]),
            (self._rows + self.a_stratum, shifts, 1.0),
        )
        a_reach, b_reach = radii[0] * a_mass, radii[1] * b_mass
        lower = np.maximum(point.b - b_reach, 0.0), -np.minimum(a_reach, point.a * a_mass)
        upper = np.concatenate([point.b + b_reach, a_reach])
        opening = np.flatnonzero(a_mass[self._entry_a] == 0)
        price = np.tile(penalty[self._entry_block] * self._miss_weight, 2)
        room = np.full(len(price), np.inf)
        calm = opening[point.exact[self._entry_block[opening]]]
        price[calm], room[calm] = 0.0, radii[0][self._entry_a[calm]]
        self._tangent.price(self._first_miss, price, room)
        solution = self._tangent.solve(columns, np.concatenate(lower), upper, run)
        if isinstance(solution, Failure):
            return None
        a = point.a + divide(solution.x[self._first_b + shifts], a_mass)
        taken = sum_by(self._entry_a[opening], solution.x[self._first_miss + opening], len(a))
        solution.x[self._first_miss + calm] = 0.0
        return self._point(self._normalised(self._opened(a, taken)), solution)

    def choose(self, blocks: Bools, new: Point, old: Point) -> Point:
        """The point that is ``new`` in these blocks and ``old`` in the others."""
        if blocks.all() or not blocks.any():
            return new if blocks[0] else old
        masks = [blocks[of] for of in (self.a_block, self.b_block, self.arc_block, self.cell_block)]
        return Point(*map(np.where, (*masks, blocks, blocks, masks[-1]), new, old))

    def _opened(self, a: Floats, taken: Floats) -> Floats:
        if taken.max() <= _EMPTY:
            return a
        order = np.lexsort((-taken, self.a_stratum))
        most = order[np.searchsorted(self.a_stratum, np.arange(len(self.stratum_block)))]
        opened = taken[most] > _EMPTY
        a = np.where(opened[self.a_stratum], 0.0, a)
        a[most[opened]] = 1.0
        return a

    def _normalised(self, a: Floats) -> Floats:
        a = np.where(a > _ZERO_SHARE, a, 0.0)
        return a / sum_by(self.a_stratum, a)[self.a_stratum]

    def _point(self, a: Floats, solution: Solution) -> Point:
        x = np.maximum(solution.x, 0.0)
        arcs, b = x[: len(self.net.cost)], x[self._first_b :][: len(self.b_stratum)]
        if self._direct:
            q = (a[self._entry_a] * b[self._entry_b])[self.layouts[0].index]
        else:
            q = x[len(arcs) :][: self.grid.p.size]
        missed = x[self._first_miss : self._first_b].reshape(2, -1).sum(axis=0)
        cost = sum_by(self.arc_block, self._arc_cost * arcs, self.blocks)
        miss = sum_by(self._entry_block, self._miss_weight * missed, self.blocks)
        prices = (-solution.duals[self._entry_row] / self._miss_weight)[self._entries].sum(axis=0)
        return Point(a, b, arcs, q, cost / self._size, miss / self._size, prices)

    @cached_property
    def _fixed(self) -> "_Reloaded":
        return _Reloaded(self._program.linear())

    @cached_property
    def _tangent(self) -> "_Reloaded":
        """The same program, and a row for each stratum that keeps the sum of its a."""
        program = self._program.linear()
        program.add_rows(*np.zeros((2, len(self.stratum_block))))
        return _Reloaded(program)


class _Reloaded:
    """A linear program whose last columns are replaced before each solve, keeping the basis."""

    def __init__(self, program: LinearProgram) -> None:
        self.program, self.highs = program, program.highs
        self.kept = self.highs.getNumCol()
        self.basis: highspy.HighsBasis | None = None
        self.prices = np.zeros(0)
        self.highs.setOptionValue("simplex_dual_edge_weight_strategy", _DEVEX)

    def price(self, first: int, cost: Floats, upper: Floats) -> None:
        """Set the cost and bound of the columns from ``first``; an infinite cost closes one."""
        if np.array_equal(self.prices, (cost, upper)):
            return
        self.prices = np.array((cost, upper))
        columns, closed = first + np.arange(len(cost)), np.isinf(cost)
        self.program.set_costs(columns, np.where(closed, 0.0, cost))
        self.program.set_bounds(columns, np.zeros(len(cost)), np.where(closed, 0.0, upper))

    def solve(
        self, columns: Entries, lower: Floats, upper: Floats, run: Run | None
    ) -> Solution | Failure:
        stale = np.arange(self.kept, self.highs.getNumCol(), dtype=np.int32)
        self.highs.deleteCols(len(stale), stale)
        self.program.add_columns(np.zeros(len(lower)), columns, (lower, upper))
        rows = self.highs.getNumRow()
        large = rows > _ROWS_FOR_INTERIOR_POINT
        solution: Solution | Failure = Failure.FAILED
        if self.basis is not None:
            # On a large program, a basis that is far off loses to the interior-point method.
            self.highs.setBasis(self.basis)
            solution = self._run("simplex", rows // 4 if large else _NO_LIMIT, run)
        if isinstance(solution, Failure) and solution is not Failure.STOPPED:
            self.highs.clearSolver()
            solution = self._run("ipm" if large else "simplex", _NO_LIMIT, run)
        self.basis = None if isinstance(solution, Failure) else self.highs.getBasis()
        return solution

    def _run(self, solver: str, pivots: int, run: Run | None) -> Solution | Failure:
        self.highs.setOptionValue("solver", solver)
        self.highs.setOptionValue("simplex_iteration_limit", pivots)
        return self.program.minimise(run)
