"""A subproblem as separate strata, by Lagrangian relaxation.

Strata meet only in the mass that moves between them, in the side rules, and in the factors that
further constraints tie together. With prices on all of these they are independent, and the sum of
their least priced costs is a lower bound.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from exactrepair.core.arrays import Bools, Floats, Ints, sum_by
from exactrepair.core.grid import Grid
from exactrepair.proofs.records import Prices, Tree, Variables
from exactrepair.solvers.exact.certificate import Transcript
from exactrepair.solvers.exact.division import (
    Division,
    Ties,
    divided,
    outer_numbers,
    stratum_layout,
)
from exactrepair.solvers.exact.program import (
    OUTSIDE,
    Losses,
    Points,
    Programs,
    Template,
    fits,
    ordered_sides,
    template,
)
from exactrepair.solvers.exact.routes import Routes, routes
from exactrepair.transport.flow import RuleRows
from exactrepair.transport.network import Network, column_network, dense_network

NO_TRADE = 1e30
"""In a proof, the price of a trade that no move can make."""

_PRICES_KEPT = 4  # a step of column generation asks about the same two again and again
# In cheapest moves between strata. Where every move within one is dearer, as in a coarse copy, the
# transport prices are not smooth, and cumulative sums only slow the search.
_LONGEST_STEP_FOR_SUMS = 2.5
_MOST_DENSE_ROUTES = 1_000_000  # each is a column of the master


@dataclass(frozen=True, eq=False)
class PricedStrata:
    """The programs of the strata, in units of ``unit`` mass and ``scale`` cost.

    Where Z may change, the template's last arcs are an export for each cell, and then an import for
    each of the routes' inlets. A vector of prices holds one for each port's imports, then a
    multiplier for each row of the rules: positive on its lower limit, negative on its upper one.
    Last comes one for each of the ``ties``.

    Attributes
    ----------
    grid
        The subproblem, under its `Division.local` constraints.
    whole, numbers
        The factors of its stated constraints, and the `outer_numbers` of each stratum's among them.
    cells, counted
        Each stratum's flat cells, and the places among them that have `Losses`.
    rules
        Over the flat cells. Each limit is less the row's value when nothing moves.
    """

    grid: Grid
    whole: Variables
    numbers: Ints
    ties: Ties
    template: Template
    routes: Routes
    rules: RuleRows
    cells: Ints
    counted: Ints
    unit: Floats
    scale: float
    constants: Floats
    costs: Floats
    domains: Floats
    _valid: dict[bytes, tuple] = field(default_factory=dict)

    @property
    def exports(self) -> slice:
        return slice(self.imports.start - self.routes.port.shape[1], self.imports.start)

    @property
    def imports(self) -> slice:
        return _imports(self.template.net, self.routes)

    @cached_property
    def on_y(self) -> Bools:
        """Whether each factor is a sum of b."""
        program = self.template.program
        return np.isin(program.scales[self.template.factors], program.strata[:, 2])

    @cached_property
    def factor_units(self) -> Floats:
        """For each stratum and factor, its unit in that of the factors of `whole`."""
        return np.where(self.on_y, self.unit[:, None] / self.whole.unit, 1.0)

    @cached_property
    def products(self) -> tuple[Ints, Ints, Ints]:
        """The two factors of each entry of a stratum's tables, and its cell; -1 for a sum."""
        template = self.template
        q, a, b = template.entries.T
        cell = np.where(np.isin(q, template.cells), q - template.cells[0], -1)
        return a - template.factors.start, b - template.factors.start, cell

    @cached_property
    def mass(self) -> Floats:
        """Each stratum's unit, as a share of the mean one."""
        return np.asarray(self.unit / self.unit.mean())

    @property
    def cost_unit(self) -> float:
        """What a cost of 1 in the master is in the problem's units."""
        return float(self.scale * self.unit.mean())

    @cached_property
    def limits(self) -> Floats:
        """The lower and the upper limit of each row of the rules, and then of each tie."""
        return np.hstack(
            [[self.rules.lower, self.rules.upper], np.zeros((2, len(self.ties.factor)))]
        )

    def valid(self, prices: Floats) -> tuple[Floats, Floats, Floats, float]:
        """Export prices, import prices and multipliers that give a bound, near these prices.

        The last value is the multipliers' constant in the Lagrangian.
        """
        if (key := prices.tobytes()) not in self._valid:
            if len(self._valid) > _PRICES_KEPT:
                self._valid.clear()
            imports, multipliers = prices[: self.routes.ports], prices[self.routes.ports :]
            limit = np.where(multipliers > 0, self.limits[0], self.limits[1])
            multipliers, limit = (np.where(np.isfinite(limit), x, 0) for x in (multipliers, limit))
            self._valid[key] = *self.routes.prices(imports), multipliers, multipliers @ limit
        return self._valid[key]

    def lagrangian(self, prices: Floats, least: Floats) -> float:
        """The Lagrangian at these prices, if the strata's least costs there are ``least``."""
        return float(self.mass @ least + self.valid(prices)[3] / self.unit.mean())

    def priced(self, prices: Floats) -> Floats:
        """Each stratum's costs at the `valid` prices."""
        costs, (exports, imports, multipliers, _) = self.costs.copy(), self.valid(prices)
        costs[:, self.exports] = exports[self.routes.port]
        costs[:, self.imports] += imports[self.routes.inlet]
        rules = len(self.rules.lower)
        if len(self.ties.factor):
            tied = self.ties.priced(multipliers[rules:], self.numbers.shape)
            costs[:, self.template.factors] += tied / self.mass[:, None]
        if rules:
            on_q, on_stays, _ = self.rules.priced(-multipliers[:rules], self.cells.size)
            costs += on_q[self.cells] @ self.template.changes
            costs[:, self.template.losses] -= on_stays[self.cells[:, self.counted]]
        return costs

    def programs(self, boxes: Floats, prices: Floats) -> Programs:
        """The strata's programs at these prices, each with its factors in its box."""
        domains = self.domains.copy()
        domains[:, :, self.template.factors] = boxes
        return Programs(self.template, self.constants, self.priced(prices), domains)

    def proof(self, prices: Floats, transcript: Transcript) -> Prices:
        """The record of the bound that a search of every stratum gave at these prices."""
        (exports, imports, multipliers, _), grid, cells = self.valid(prices), self.grid, self.cells
        multipliers, tied = np.split(multipliers, [len(self.rules.lower)])
        paid, by_source = np.zeros(cells.size), self.routes.sources is not None
        if len(imports):
            price, ways = (exports, 0) if by_source else (imports, 1)
            price = np.where(np.isinf(self.routes.distances[ways]), NO_TRADE, self.scale * price)
            paid[cells] = price[self.routes.port]

        def trees() -> list[Tree]:
            unmoved = sum(self.rules.priced(-multipliers, cells.size)[:2]) * grid.p.ravel()
            return self.trees(transcript, self.scale * unmoved[cells].sum(axis=1) / self.unit)

        tilts = self.numbers, self.cost_unit * self.ties.priced(tied, self.numbers.shape)
        return Prices(
            paid, trees, self.scale * multipliers, tilts if len(tied) else None, by_source
        )

    def trees(self, transcript: Transcript, offsets: Floats) -> list[Tree]:
        """The record of a search of every stratum, whose objectives are higher by ``offsets``."""
        grid, stated = self.grid, self.whole.grid.constraints
        return [
            Tree(Variables(grid, grid.layouts, self.unit[z], z, stated), root)
            for z, root in enumerate(transcript.roots(self.scale, offsets))
        ]

    def rule_changes(self, repairs: Points) -> Floats:
        """How far repairs of the strata move each row of `limits`, per unit of mass."""
        owners, points = repairs
        if not self.limits.size:
            return points[:, :0]
        q = points @ self.template.changes.T
        stays = np.zeros_like(q)
        stays[:, self.counted] = -points[:, self.template.losses]
        changes = np.zeros((len(owners), len(self.rules.lower)))
        for kind, row, weight in self._terms:
            terms = weight[owners] * (stays if kind else q)
            np.add.at(changes, (np.arange(len(owners))[:, None], row[owners]), terms)
        tied = self.ties.terms(owners, points[:, self.template.factors]) / self.mass[owners, None]
        return np.hstack([changes, tied])

    @cached_property
    def _terms(self) -> list[tuple[bool, Ints, Floats]]:
        """For each rule: whether it counts stays, and each cell's row and weight, as ``cells``."""
        rules, found = self.rules, list[tuple[bool, Ints, Floats]]()
        for rule in np.unique(rules.rule):
            own = rules.rule[rules.row] == rule
            row, weight = np.zeros(self.cells.size, dtype=np.int64), np.zeros(self.cells.size)
            row[rules.cell[own]], weight[rules.cell[own]] = rules.row[own], rules.weight[own]
            kind = bool(rules.counts_stays[rules.rule == rule][0])
            found.append((kind, row[self.cells], weight[self.cells]))
        return found


def searchable_division(grid: Grid) -> Division | None:
    """The grid's division, if it has one and each stratum is small enough to search."""
    if (found := divided(grid)) is None:
        return None
    grid = found.local
    within, by_column = _within(grid), _by_column(grid)
    small = fits(grid, grid.structure.levels(within), within, by_column)
    return found if small and (by_column or _has_few_routes(grid)) else None


def _within(grid: Grid) -> tuple[int, ...]:
    return tuple(axis for axis in range(grid.p.ndim) if axis not in grid.constraints[0].given)


def _has_few_routes(grid: Grid) -> bool:
    pairs = grid.block_size * (grid.p.size if grid.coupled else grid.block_size)
    return pairs <= _MOST_DENSE_ROUTES or grid.structure.is_fixed(grid.constraints[0].given)


def _by_column(grid: Grid) -> bool:
    """Whether mass moves a column at a time. With layers, that only relaxes a rule on stays."""
    layered = any(move is not None and not move.is_metric for move in grid.moves)
    counts_stays = any(rule.counts_stays for rule in grid.problem.side_rules)
    return grid.separable and not (layered and counts_stays and _has_few_routes(grid))


def split_strata(division: Division, ceiling: float, proof: bool = False) -> PricedStrata:
    """The strata of one subproblem, for repairs that cost at most ``ceiling``."""
    block = division.local
    layout, by_column = block.layouts[0], _by_column(block) or (proof and block.separable)
    cells = np.lexsort((block.index_over(_within(block))[0], layout.z)).reshape(layout.nz, -1)
    ways, p = routes(block, cells, by_column), block.p.ravel()[cells]
    inner, inner_costs, entry = _inner_network(block, cells, by_column)
    rules, counted = _rules(block, cells)
    net = _open_up(inner, entry, ways.inlet.shape[1] // len(entry)) if ways.ports else inner
    layouts = [stratum_layout(one, cells[0]) for one in block.layouts]
    alone = len(layouts) == 1
    exists = np.isfinite(inner_costs)
    step = inner_costs[exists & (inner_costs > 0)].min(initial=np.inf)
    summed = alone and step < _LONGEST_STEP_FOR_SUMS * ways.cheapest
    ordered = ordered_sides(block, layouts, cells[0], _within(block), by_column) if summed else []
    shape = template(net, layouts, Losses(counted, not by_column), None, ordered)
    scale = max(inner_costs[exists].max(initial=0.0), np.nan_to_num(ways.cheapest, posinf=0)) or 1.0
    unit = np.where(p.any(axis=1), p.sum(axis=1), p.sum() / len(p))
    costs = np.zeros((len(p), shape.variables))
    costs[:, : len(inner.cost)] = np.where(exists, inner_costs, 0.0) / scale
    costs[:, _imports(net, ways)] = np.nan_to_num(ways.tolls, posinf=0.0) / scale
    exports, imports, inflow = _trade_limits(p, ways, ceiling, by_column)
    most, mass = (p.sum(axis=1) + inflow)[:, None], shape.program.strata[0, 2]
    domains = np.tile(shape.ranges, (len(p), 1, 1))
    upper = np.hstack([exists * most, exports, imports]) / unit[:, None]
    domains[:, 1, : upper.shape[1]] = upper
    domains[:, 1, np.flatnonzero(np.isin(shape.program.scales, shape.program.strata[:, 2]))] = (
        most / unit[:, None]
    )
    if not ways.ports:
        domains[:, 0, mass] = domains[:, 1, mass]
    if block.allowed is not None:
        domains[:, 1, shape.cells] = np.asarray(block.room)[cells]
    programs = shape.constants(p / unit[:, None]), costs, domains
    numbers = outer_numbers(division, cells, len(shape.scores))
    occupied = np.flatnonzero(p.any(axis=1) & (not alone))
    ties = Ties.of(numbers, occupied, 1 / max(one.nz for one in layouts))
    return PricedStrata(
        block,
        division.variables,
        numbers,
        ties,
        shape,
        ways.scaled(scale),
        rules,
        cells,
        counted,
        unit,
        scale,
        *programs,
    )


def _imports(net: Network, ways: Routes) -> slice:
    return slice(len(net.cost) - ways.inlet.shape[1], len(net.cost))


def _rules(block: Grid, cells: Ints) -> tuple[RuleRows, Ints]:
    p = block.p.ravel()
    rules = RuleRows.of(block.problem, block.codes(np.arange(p.size * block.coupled)))
    held = sum_by(rules.row, rules.weight * p[rules.cell], len(rules.lower))
    counted = np.zeros(p.size, dtype=bool)
    counted[rules.cell[rules.counts_stays[rules.row]]] = True
    shifted = rules._replace(lower=rules.lower - held, upper=rules.upper - held)
    return shifted, np.flatnonzero((counted & (p > 0))[cells].any(axis=0))


def _inner_network(block: Grid, cells: Ints, by_column: bool) -> tuple[Network, Floats, Ints]:
    """A stratum's own arcs, each stratum's costs on them, and the nodes at which imports enter.

    Under a per-column cost mass changes stratum first, and may then move on.
    """
    if by_column:
        shape = tuple(block.p.shape[axis] for axis in _within(block))
        net = column_network(shape, tuple(block.moves[axis] for axis in _within(block)))
        return net, net.cost[None], np.arange(cells.shape[1])
    costs = block.between(cells[:, :, None], cells[:, None, :])
    net = dense_network(costs.min(axis=0)[None], np.ones(cells.shape[1], dtype=bool))
    return net, costs[:, net.tail, net.cell[net.head]], net.sink


def _open_up(net: Network, entry: Ints, sources: int) -> Network:
    """The network with an export for each cell, and an import for each cell and source."""
    cells, outside = np.arange(len(entry)), np.full(len(entry), net.nodes)
    tail = np.concatenate([net.tail, cells, *[outside] * sources])
    head = np.concatenate([net.head, outside, *[entry] * sources])
    cost = np.pad(net.cost, (0, len(tail) - len(net.cost)))
    return Network(tail, head, cost, net.sink, np.append(net.cell, OUTSIDE))


def _trade_limits(
    p: Floats, ways: Routes, ceiling: float, by_column: bool
) -> tuple[Floats, Floats, Floats]:
    """The most that each cell exports and imports, and that each stratum imports in all.

    A cell imports only what the other strata hold in its place. Without that limit, a stratum could
    buy its way to independence, and the Lagrangian bound of a few strata would be far weaker.
    """
    out_of, into = (np.isfinite(distance) for distance in ways.distances)
    out_of, into = out_of[ways.port], into[ways.inlet]
    moved = ceiling / ways.cheapest if ways.cheapest > 0 else np.inf
    inflow = np.minimum(p.sum() * (1 + 1e-15) - p.sum(axis=1), moved)
    p, imports = p[:, : ways.port.shape[1]], inflow[:, None] * into
    if ways.sources is not None:
        imports = np.minimum(imports, p[ways.sources].reshape(imports.shape)) * np.isfinite(
            ways.tolls
        )
    elif by_column:
        imports = np.minimum(imports, p.sum(axis=0) * (1 + 1e-15) - p)
    return p * out_of, imports, inflow
