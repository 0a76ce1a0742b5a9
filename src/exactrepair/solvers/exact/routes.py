"""The moves between the strata of a block, and the prices that they allow."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from exactrepair.core.arrays import Floats, Ints, group
from exactrepair.core.grid import Grid
from exactrepair.transport.network import column_network

# Each arc is a column of the master. Past these sizes its solves outweigh the pricing.
_MOST_ARCS = 200_000
_MOST_UNIFORM_CELLS = 1_500
# An import for each source adds arcs as the square of the strata. On real and seeded tables, that
# paid with up to 16; the limit on the cells keeps a stratum's program within the search's size.
_MOST_STRATA_BY_SOURCE, _MOST_CELLS_BY_SOURCE = 16, 400


@dataclass(frozen=True, eq=False)
class Routes:
    """A network in which mass that leaves one stratum travels to another.

    Nodes ``0 .. ports - 1`` take exports, the next ``ports`` give imports, and any others are
    passed through. Every way from an export to an import makes at least one real move.

    Attributes
    ----------
    port
        The port of each cell, with shape (strata, cells); or (strata, 0) where Z is fixed.
    sources, tolls
        Where each cell imports from each source apart: for each stratum, the strata that it may
        import from, and what such a move costs beyond the way between the source's two ports.
    """

    port: Ints
    start: Ints
    end: Ints
    cost: Floats
    sources: Ints | None = None
    tolls: Floats = field(default_factory=lambda: np.zeros((1, 1)))

    @cached_property
    def inlet(self) -> Ints:
        """The ports of each stratum's imports: its cells' own, or those of each source in turn."""
        if self.sources is None:
            return self.port
        return self.port[self.sources].reshape(len(self.port), -1)

    @cached_property
    def ports(self) -> int:
        return int(self.port.max(initial=-1)) + 1

    @cached_property
    def nodes(self) -> int:
        return max(2 * self.ports, int(np.append(self.start, self.end).max(initial=-1)) + 1)

    @cached_property
    def distances(self) -> tuple[Floats, Floats]:
        """The cheapest way out of each export port, and into each import port."""
        zero = np.zeros(self.ports)
        return self._out_of(zero), self._into(zero)

    @property
    def is_paired(self) -> bool:
        """Whether every arc leads from an export to the import of the same port."""
        return bool(((self.start < self.ports) & (self.end == self.ports + self.start)).all())

    @property
    def cheapest(self) -> float:
        return float(self.distances[0].min(initial=np.inf))

    def scaled(self, scale: float) -> "Routes":
        return replace(self, cost=self.cost / scale, tolls=self.tolls / scale)

    def prices(self, imports: Floats) -> tuple[Floats, Floats]:
        """The highest export and import prices, near ``imports``, that no way undercuts."""
        exports = self._out_of(-imports)
        exports[np.isinf(exports)] = 0.0
        imports = self._into(-exports)
        return exports, np.where(np.isinf(imports), 0.0, imports)

    def _out_of(self, at_imports: Floats) -> Floats:
        return self._least(self.end, self.start, self.ports, at_imports)[: self.ports]

    def _into(self, at_exports: Floats) -> Floats:
        return self._least(self.start, self.end, 0, at_exports)[self.ports : 2 * self.ports]

    def _least(self, known: Ints, wanted: Ints, first: int, values: Floats) -> Floats:
        """Bellman and Ford's shortest ways, from the ports that begin at node ``first``."""
        least = np.full(self.nodes, np.inf)
        least[first : first + self.ports] = values
        while len(arcs := np.flatnonzero(least[known] + self.cost < least[wanted])):
            np.minimum.at(least, wanted[arcs], least[known[arcs]] + self.cost[arcs])
        return least


def routes(block: Grid, cells: Ints, by_column: bool) -> Routes:
    """The routes of a subproblem, whose flat ``cells`` are laid out one stratum a row."""
    given = block.constraints[0].given
    moves = tuple(move if axis in given else None for axis, move in enumerate(block.moves))
    real = [move for move in moves if move is not None]
    if not real:
        return Routes(cells[:, :0], cells[0, :0], cells[0, :0], np.zeros(0))
    if not by_column:
        return _between_cells(block, cells)
    uniform = all(move.is_uniform for move in real)
    # Shared ports let a mixture trade with itself. Two strata gain much from ports of their own,
    # where more strata gain about as much as the further prices cost.
    alike = uniform and len(real) == 1 and len(cells) > 2
    few = 1 < block.block_size // cells.shape[1] <= _MOST_STRATA_BY_SOURCE
    if few and cells.size <= _MOST_CELLS_BY_SOURCE and (_has_distances(block) or not alike):
        return _by_source(block, cells)
    arcs = cells.size * sum(move.arcs_a_level for move in real)
    if arcs > _MOST_ARCS or alike or (uniform and cells.size > _MOST_UNIFORM_CELLS):
        return _pooled(block, cells, min(move.cheapest for move in real))
    net = column_network(block.p.shape, moves)
    node = np.full(net.nodes, -1)
    node[net.sink] = cells.size + np.arange(cells.size)
    node[node < 0] = 2 * cells.size + np.arange(net.nodes - cells.size)
    first = (net.cell[net.tail] >= 0) & (net.cell[net.tail] != net.cell[net.head])
    reached = np.bincount(net.head, minlength=net.nodes)[net.tail] > 0
    start = np.concatenate([net.cell[net.tail[first]], node[net.tail[reached]]])
    end = node[np.concatenate([net.head[first], net.head[reached]])]
    return Routes(cells, start, end, np.concatenate([net.cost[first], net.cost[reached]]))


def _has_distances(block: Grid) -> bool:
    """Whether some moves within a stratum are long, so that it pays to sort rows among strata."""
    x, y, _ = block.constraints[0]
    return any(move and not move.is_uniform for move in map(block.moves.__getitem__, x + y))


def _by_source(block: Grid, cells: Ints) -> Routes:
    """A price for each cell, at which the other strata of its block buy from it.

    None can buy more from a cell than it holds. With one import for all sources, a stratum could
    buy as much as they hold together at the cheapest one's price, and the bound is far weaker.
    """
    strata, first = block.block_size // cells.shape[1], cells[:, 0]
    own = np.arange(len(cells))[:, None]
    sources = own - own % strata + (own + np.arange(1, strata)) % strata
    costs = block.between(first[sources], first[:, None])
    cheapest, possible = costs.min(), np.isfinite(costs)
    used = cells[np.unique(sources[possible])].ravel()
    tolls = np.subtract(costs, cheapest, out=np.full(costs.shape, np.inf), where=possible)
    tolls = tolls.repeat(cells.shape[1], axis=1)
    return Routes(cells, used, cells.size + used, np.full(len(used), cheapest), sources, tolls)


def _pooled(block: Grid, cells: Ints, cheapest: float) -> Routes:
    """Ports that all strata within reach of each other share.

    Where moves differ in cost, this is a relaxation.
    """
    first, size = np.unravel_index(cells[:, 0], block.p.shape), cells.shape[1]
    moves = ((axis, block.moves[axis]) for axis in block.constraints[0].given)
    empty = [1 * (first[axis] == move.size) for axis, move in moves if move is not None]
    pool, members = group([first[0], *empty], len(cells))
    ports = len(members) * size
    used = np.arange(ports if np.isfinite(cheapest) else 0)
    port = pool[:, None] * size + np.arange(size)
    return Routes(port, used, ports + used, np.full(len(used), cheapest))


def _between_cells(block: Grid, cells: Ints) -> Routes:
    size, stratum = block.block_size, np.argsort(cells.ravel()) // cells.shape[1]
    costs = block.dense_costs().reshape(-1, size)
    start, place = np.nonzero(np.isfinite(costs) & (block.p.reshape(-1, 1) > 0))
    end = start // size * size + place
    crosses = stratum[start] != stratum[end]
    return Routes(cells, start[crosses], cells.size + end[crosses], costs[start, place][crosses])
