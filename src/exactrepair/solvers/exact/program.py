"""A flow network and its constraints as a `BilinearProgram` for the compiled search.

Each expression is first a dense row over the variables and then the cells, whose entries are its
coefficients on P. The size limit of the tableau also limits these rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from exactrepair.core.arrays import Bools, Floats, Ints
from exactrepair.core.grid import Grid, Layout
from exactrepair.core.limits import MAX_TABLEAU_ENTRIES
from exactrepair.solvers.exact.cumulative import Cumulative, cumulative
from exactrepair.solvers.exact.simplex import BilinearProgram, Sparse
from exactrepair.transport.flow import RuleRows
from exactrepair.transport.network import Network

OUTSIDE = -2
"""In `Network.cell`, a node that gives and takes any mass: the rest of the table."""

_NO_CELLS = np.zeros(0, dtype=np.int64)
_FEWEST_LEVELS_FOR_SUMS = 4  # on each side; on narrower seeded strata they cost more than they save
_GROWTH_BY_SUMS = 1.3  # they add many rows to choose from, but few to a basis
_ROWS_A_CELL = 5  # Q, what leaves, what enters, and the sums and balances


class Losses(NamedTuple):
    """The cells that have a variable for the own mass that they lose, because a rule counts it.

    Unless ``exact``, the variable may overstate the loss, which no such rule can then reward.
    """

    cells: Ints = _NO_CELLS
    exact: bool = False


@dataclass(frozen=True, eq=False)
class Template:
    """What the programs of equally shaped tables share.

    The variables are the network's arcs, then the `Losses`, then the factors in the order of
    `exactrepair.proofs.records.Variables`.

    Attributes
    ----------
    supply
        The coefficient of each cell's P in each expression's constant.
    cells, changes
        For each cell, the expression that is Q, and the coefficients of the variables in it.
    rules
        The expression of each row of the rules.
    scores
        For each factor that is a sum of others: the first of those on its side, and the weights.
    ranges
        The lower and the upper limit of each expression, for a table of mass 1.
    rank
        The most basic variables that a basis can have.
    """

    net: Network
    program: BilinearProgram
    supply: Floats
    cells: Ints
    changes: Floats
    rules: Ints
    scores: list[tuple[int, Floats]]
    ranges: Floats
    rank: int

    @property
    def variables(self) -> int:
        return len(self.program.cost)

    @property
    def losses(self) -> slice:
        return slice(len(self.net.cost), self.factors.start)

    @property
    def factors(self) -> slice:
        return slice(int(self.program.strata[0, 0]), self.variables)

    @property
    def entries(self) -> Ints:
        """The expression, the a and the b of each entry of the constraints' tables."""
        products = self.program.products
        plain = products[:, 1:3].max(axis=1) < self.variables - len(self.scores)
        return products[plain & (products[:, 3] >= 0), :3]

    def constants(self, p: Floats) -> Floats:
        """The expressions' constants for tables ``p``, of shape (tables, cells)."""
        return p @ self.supply


class Programs(NamedTuple):
    """Programs of one template, one a row. ``domains`` has shape (programs, 2, expressions)."""

    template: Template
    constants: Floats
    costs: Floats
    domains: Floats


class Points(NamedTuple):
    """The values of the variables in some of a batch's programs, one a row."""

    owners: Ints
    values: Floats

    def take(self, chosen: Bools | Ints | slice) -> "Points":
        return Points(self.owners[chosen], self.values[chosen])

    def joined(self, other: "Points") -> "Points":
        return Points._make(map(np.concatenate, zip(self, other, strict=True)))

    def costs(self, each: Floats) -> Floats:
        """Their costs, from those of each program's variables."""
        return np.asarray(np.einsum("ij,ij->i", each[self.owners], self.values))


def fits(grid: Grid, cells: int, axes: Sequence[int], by_column: bool) -> bool:
    """Whether the tableau over ``cells`` cells that move along ``axes`` is small enough."""
    moves = [move for axis in axes if (move := grid.moves[axis]) is not None]
    arcs = sum(move.arcs_a_level for move in moves) if by_column else cells
    rows = _ROWS_A_CELL * len(grid.constraints) * cells
    return rows * cells * (arcs + 1) <= MAX_TABLEAU_ENTRIES


def ordered_sides(
    grid: Grid, layouts: Sequence[Layout], cells: Ints, axes: Sequence[int], by_column: bool
) -> list[tuple[Cumulative, Cumulative]]:
    """The cumulative sums for `template`, where its cells are these flat ones and they fit."""
    ranked = [
        axis for axis in axes if (move := grid.moves[axis]) and move.exponent and move.size > 2
    ]
    narrow = all(min(one.nx, one.ny) < _FEWEST_LEVELS_FOR_SUMS for one in layouts)
    if narrow or not ranked or not fits(grid, int(_GROWTH_BY_SUMS * len(cells)), axes, by_column):
        return []
    codes = [np.unravel_index(cells, grid.p.shape)[axis] for axis in ranked]
    return [(cumulative(one.x, codes), cumulative(one.y, codes)) for one in layouts]


def narrow_first(layout: Layout) -> Layout:
    """The layout with the factor a on the side that has fewer levels."""
    return layout if layout.nx <= layout.ny else layout.swapped()


def template(
    net: Network,
    layouts: Sequence[Layout],
    losses: Losses,
    rules: RuleRows | None = None,
    ordered: Sequence[tuple[Cumulative, Cumulative]] = (),
) -> Template:
    """The program of one table, with the factor a on each layout's X.

    ``ordered`` holds the cumulative sums of X and of Y, for the first layouts.
    """
    factors = sum(item.nz * (item.nx + item.ny + 2) for item in layouts)
    for item, sides in zip(layouts, ordered, strict=False):
        factors += item.nz * sum(len(side.scores) for side in sides)
    rows = _Expressions(net, len(net.cost) + len(losses.cells), factors)
    rows.add_balances()
    q, leave, enter = rows.q, rows.leave, rows.enter
    cells, staying = rows.add(q, 0.0), rows.own - leave
    if len(losses.cells):
        staying = rows.add_losses(losses, q, leave, enter)
    crossing = np.array([cells, rows.add(leave), rows.add(enter)]).T
    limited = _NO_CELLS if rules is None else rows.add_rules(rules, q, staying)
    variables = [rows.add_constraint(layout, crossing) for layout in layouts]
    for layout, own, sides in zip(layouts, variables, ordered, strict=False):
        rows.add_scores(layout, own, sides)
    program, supply, ranges = rows.finished()
    rank = min(rows.width, len(program.constant) - len(net.cost)) + 1
    changes = q[:, : rows.width]
    return Template(net, program, supply, cells, changes, limited, rows.scores, ranges, rank)


class _Expressions:
    """Collects the expressions, after the ``width`` that are the variables themselves."""

    def __init__(self, net: Network, first_factor: int, factors: int) -> None:
        self.net, self.width = net, first_factor + factors
        self.count, self._next_factor = self.width, first_factor
        self.own = np.eye(len(net.sink), self.width + len(net.sink), self.width)
        self._blocks: list[tuple[Floats, Floats | float, Floats | float]] = []
        self._products: list[Ints] = []
        self._strata: list[Ints] = []
        self._equations: list[Ints] = []
        self._scales: list[Ints] = []
        self.scores: list[tuple[int, Floats]] = []
        hub, spokes = np.cumsum(net.cell == -1) - 1, net.cell[net.head] == -1
        self._spokes = np.zeros((len(net.sink), hub[-1] + 1))
        self._spokes[net.cell[net.tail[spokes]], hub[net.head[spokes]]] = 1.0
        self.q, self.leave, self.enter = self.region(np.eye(len(net.sink)))

    def add(
        self, rows: Floats, lower: Floats | float = -np.inf, upper: Floats | float = np.inf
    ) -> Ints:
        self._blocks.append((rows, lower, upper))
        self.count += len(rows)
        return np.arange(self.count - len(rows), self.count)

    def zeros(self, count: int) -> Floats:
        return np.zeros((count, self.own.shape[1]))

    def sums(self, variables: Ints, less: Ints = _NO_CELLS) -> Floats:
        """One row for each row of ``variables``, less those in the same row of ``less``."""
        rows, each = self.zeros(len(variables)), np.arange(len(variables))[:, None]
        rows[each, variables], rows[each, less] = 1.0, -1.0
        return rows

    def add_balances(self) -> None:
        """A node that keeps nothing sends on what it is supplied and receives."""
        net = self.net
        passing = net.cell != OUTSIDE
        passing[net.sink] = False
        if not passing.any():
            return
        nodes = np.flatnonzero(passing)[:, None]
        rows = self.zeros(len(nodes))
        rows[:, : len(net.cost)] = 1.0 * (net.head == nodes) - (net.tail == nodes)
        rows[:, self.width :] = nodes == np.arange(len(net.sink))
        self.add(rows, 0.0, 0.0)

    def region(self, members: Floats) -> tuple[Floats, Floats, Floats]:
        """For sets of cells, given as rows of 0 and 1: their Q, and what leaves and enters them.

        A hub is inside a set that holds all of its cells, which keeps the rows short.
        """
        net, (leave, enter) = self.net, np.zeros((2, len(members), self.own.shape[1]))
        inside = members[:, net.cell] * (net.cell >= 0)
        inside[:, net.cell == -1] = (1 - members) @ self._spokes == 0
        step = inside[:, net.head] - inside[:, net.tail]
        leave[:, : len(net.cost)], enter[:, : len(net.cost)] = step < 0, step > 0
        q = enter - leave
        q[:, self.width :] = members
        return q, leave, enter

    def add_losses(self, losses: Losses, q: Floats, leave: Floats, enter: Floats) -> Floats:
        """Tie each loss to the flow, and return what stays in each cell.

        The losses replace ``leave`` and ``enter``, which also count the mass that passes through,
        so that the envelope cuts bear on the rules.
        """
        net, cells = self.net, losses.cells
        lost = self.sums(len(net.cost) + np.arange(len(cells))[:, None])
        staying, arcs = self.own.copy(), np.arange(len(net.cost))
        staying[cells] -= lost
        self.add(staying[cells], 0.0)
        self.add(leave[cells] - lost, 0.0, 0.0 if losses.exact else np.inf)
        leave[cells], enter[cells] = lost, q[cells] - staying[cells]
        self.add(enter[cells], 0.0)
        if net.is_layered and not losses.exact:
            direct = self.zeros(len(cells))
            direct[:, arcs] = net.stays(arcs) & (net.tail == cells[:, None])
            known = direct.any(axis=1)
            self.add((direct - staying[cells])[known], 0.0)
        if OUTSIDE in net.cell:  # Only a cell's own mass is exported.
            lost[:, arcs] -= (net.cell[net.head] == OUTSIDE) & (net.tail == cells[:, None])
            self.add(lost, 0.0)
        return staying

    def add_rules(self, rules: RuleRows, q: Floats, staying: Floats) -> Ints:
        weights = np.zeros((len(rules.lower), len(q)))
        weights[rules.row, rules.cell] = rules.weight
        rows = np.where(rules.counts_stays[:, None], weights @ staying, weights @ q)
        return self.add(rows, rules.lower, rules.upper)

    def add_constraint(self, layout: Layout, crossing: Ints) -> tuple[Ints, Ints]:
        """The products a·b, and those that follow from ``Σ a = 1`` and ``Σ b = mass``.

        Returns each stratum's a and 1, and its b and mass.
        """
        nz, nx, ny = layout.nz, layout.nx, layout.ny
        factors = self._new_factors(nz, nx + ny + 2)
        a, b, mass, one = factors[:, :nx], factors[:, nx:-2], factors[:, -2:-1], factors[:, -1:]
        if layout.size == len(crossing):
            self._multiply(crossing[np.argsort(layout.index)], a[:, :, None], b[:, None, :])
        else:
            self._multiply(self._sets(layout, np.eye(nx), np.eye(ny)), a[:, :, None], b[:, None, :])
        self._multiply(self._sets(layout, np.ones((1, nx)), np.eye(ny), False), one, b)
        sums = self._sets(layout, np.eye(nx), np.ones((1, ny)), False)
        self._multiply(sums, a, mass)
        sides = np.concatenate([a, one], axis=1), factors[:, nx:-1]
        for side in sides:
            self._equations.append(self.add(self.sums(side[:, :-1], side[:, -1:]), 0.0, 0.0))
        self._strata.append(np.array([a[:, 0], b[:, 0], mass[:, 0], sums[::nx, 0]]).T)
        self._scales.append(factors[:, [-1] * nx + [-2] * (ny + 1) + [-1]].ravel())
        return sides

    def add_scores(
        self, layout: Layout, variables: tuple[Ints, Ints], sides: tuple[Cumulative, Cumulative]
    ) -> None:
        """The cumulative sums as further factors, and their products with the other side's."""
        factors, counts = [], [len(side.scores) for side in sides]
        ends = np.stack([own[:, [0, -1]] for own in variables], axis=1).repeat(counts, axis=1)
        weights = [row for side in sides for row in side.scores] * layout.nz
        self.scores += zip(ends[:, :, 0].ravel().tolist(), weights, strict=True)
        self._scales.append(ends[:, :, 1].ravel())
        added = np.hsplit(self._new_factors(layout.nz, sum(counts)), counts[:1])
        for own, side, scores in zip(variables, sides, added, strict=True):
            factors.append(np.hstack([own, scores]))
            for stratum in factors[-1]:
                rows = self.zeros(len(side.identities))
                rows[:, stratum] = side.identities
                self._equations.append(self.add(rows, 0.0, 0.0))
        (x, y), (a, b), whole = sides, factors, np.array([layout.ny])
        groups = [(x.added, y.sets, True), (x.single, y.added, True), (x.added, whole, False)]
        for i, j, crossed in groups:
            if len(i) and len(j):
                sets = self._sets(layout, x.weights[i], y.weights[j], crossed)
                self._multiply(sets, a[:, i, None], b[:, None, j])

    def _new_factors(self, strata: int, each: int) -> Ints:
        self._next_factor += strata * each
        return np.arange(self._next_factor - strata * each, self._next_factor).reshape(strata, each)

    def _sets(self, layout: Layout, xs: Floats, ys: Floats, crossed: bool = True) -> Ints:
        """For each stratum, set of X and set of Y: Q, and if ``crossed`` what leaves and enters."""
        strata = layout.z == np.arange(layout.nz)[:, None, None, None]
        members = (strata * xs[:, None, layout.x] * ys[:, layout.y]).reshape(-1, len(layout.z))
        parts = self.region(members) if crossed else [members @ self.q]
        return np.array([self.add(part) for part in parts]).T

    def _multiply(self, expressions: Ints, a: Ints, b: Ints) -> None:
        """Products whose Q, and perhaps what leaves and enters, are the rows of ``expressions``."""
        products = np.full((len(expressions), 5), -1)
        products[:, 0] = expressions[:, 0]
        products[:, 3 : 2 + expressions.shape[1]] = expressions[:, 1:]
        paired = products.reshape(*np.broadcast(a, b).shape, 5)
        paired[..., 1], paired[..., 2] = a, b
        self._products.append(products)

    def finished(self) -> tuple[BilinearProgram, Floats, Floats]:
        """The program, and a `Template`'s supply and ranges."""
        width, strata = self.width, np.concatenate(self._strata)
        matrix = np.concatenate([rows for rows, _, _ in self._blocks])
        ranges, start = np.zeros((2, self.count)), width
        ranges[1, :width] = ranges[0, strata[:, 2] + 1] = 1.0
        for rows, lower, upper in self._blocks:
            ranges[0, start : start + len(rows)], ranges[1, start : start + len(rows)] = (
                lower,
                upper,
            )
            start += len(rows)
        (row, variable), own = matrix[:, :width].nonzero(), np.arange(width)
        value = np.concatenate([np.ones(width), matrix[row, variable]])
        row, variable = np.concatenate([own, width + row]), np.concatenate([own, variable])
        cost, supply = np.zeros(width), np.zeros((len(self.own), self.count))
        cost[: len(self.net.cost)], supply[:, width:] = self.net.cost, matrix[:, width:].T
        program = BilinearProgram(
            sparse(row, variable, value, self.count),
            sparse(variable, row, value, width),
            np.concatenate(self._products),
            strata,
            np.concatenate(self._equations),
            width + np.flatnonzero(np.isfinite(ranges[:, width:]).any(axis=0)),
            np.concatenate([np.zeros(strata[0, 0], dtype=np.int64), *self._scales]),
            np.zeros(self.count),
            cost,
        )
        return program, supply, ranges


def sparse(line: Ints, place: Ints, value: Floats, lines: int) -> Sparse:
    """A matrix of so many lines, from its terms."""
    order = line.argsort(kind="stable")
    start = line[order].searchsorted(np.arange(lines + 1))
    return Sparse(start.astype(np.uint32), place[order].astype(np.uint32), value[order])
