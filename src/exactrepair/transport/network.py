"""The cheapest moves of a grid as a flow network, with far fewer arcs than pairs of cells."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from exactrepair.core.arrays import Bools, Floats, Ints
from exactrepair.core.cost import ColumnCost, Cost
from exactrepair.core.errors import TooLargeError
from exactrepair.core.grid import Grid
from exactrepair.core.limits import MAX_LP_ARCS

_FEWEST_LEVELS_FOR_A_HUB = 4  # from here, a hub's 2n arcs are fewer than the n(n - 1) pairs


@dataclass(frozen=True, eq=False)
class Network:
    """Arcs along which mass flows. Flat cell i supplies node i and is served by ``sink[i]``.

    Attributes
    ----------
    cell
        The flat cell that each node is a copy of; -1 for a hub.
    """

    tail: Ints
    head: Ints
    cost: Floats
    sink: Ints
    cell: Ints

    @property
    def nodes(self) -> int:
        return len(self.cell)

    @cached_property
    def arc_cell(self) -> Ints:
        """A flat cell at one end of each arc."""
        return np.maximum(self.cell[self.tail], self.cell[self.head])

    @property
    def is_layered(self) -> bool:
        """Whether mass must take an arc even to stay: no cell's node is its own sink."""
        return bool(self.sink[0] != 0)

    def stays(self, arcs: Ints) -> Bools:
        """Whether each of these arcs leads from a cell's own node straight to its sink."""
        tail = self.tail[arcs]
        cell = np.minimum(tail, len(self.sink) - 1)
        return np.asarray((tail == cell) & (self.head[arcs] == self.sink[cell]))

    def repeated(self, blocks: int) -> "Network":
        """Copies side by side: copy k has the k-th stretch of the cells, and of the arcs."""
        cells, copy = len(self.sink), np.arange(blocks)[:, None]
        node = np.arange(self.nodes)
        others = blocks * cells + copy * (self.nodes - cells) + node - cells
        place = np.where(node < cells, copy * cells + node, others)
        cell = np.empty(place.size, dtype=np.int64)
        cell[place] = np.where(self.cell < 0, self.cell, copy * cells + self.cell)
        tail, head, sink = (place[:, nodes].ravel() for nodes in (self.tail, self.head, self.sink))
        return Network(tail, head, np.tile(self.cost, blocks), sink, cell)


def network(grid: Grid) -> Network:
    """The network whose least-cost flow from P to any Q is the transport cost between them."""
    if not grid.separable:
        return dense_network(grid.dense_costs(), grid.p.ravel() > 0)
    net = column_network(grid.p.shape, grid.moves)
    layers = sum(move is not None and not move.is_metric for move in grid.moves)
    if layers < 2 or not any(rule.counts_stays for rule in grid.problem.side_rules):
        return net
    # Mass that crosses the layers one by one cannot be told from the mass that joins it there.
    cells = np.flatnonzero(grid.p)
    tail, head = np.append(net.tail, cells), np.append(net.head, net.sink[cells])
    return replace(net, tail=tail, head=head, cost=np.pad(net.cost, (0, len(cells))))


def arcs_per_cell(cost: Cost) -> float:
    """About how many arcs the network of a grid has for each cell."""
    moves = [move for move in cost.columns if move is not None]
    if cost.separable:
        return float(sum(move.arcs_a_level for move in moves))
    return math.prod(float(move.size) for move in moves)


def dense_network(costs: Floats, occupied: Bools) -> Network:
    """One arc for each finite cost, of shape (blocks, cells, cells), from an occupied cell."""
    blocks, size, _ = costs.shape
    cells = np.arange(blocks * size)
    rows = costs.reshape(-1, size)
    tail, place = np.nonzero(np.isfinite(rows) & occupied[:, None])
    head = len(cells) + tail // size * size + place
    return Network(tail, head, rows[tail, place], cells + len(cells), np.tile(cells, 2))


def column_network(shape: tuple[int, ...], moves: tuple[ColumnCost | None, ...]) -> Network:
    """Mass moves one column at a time.

    Metric columns share the first layer of nodes. Each other column leads to a layer of its
    own, so that no mass takes it twice.
    """
    cells = np.arange(math.prod(shape)).reshape(shape)
    changing = [(axis, move) for axis, move in enumerate(moves) if move is not None]
    _refuse_too_many(cells.size * sum(move.arcs_a_level for _, move in changing))
    copies, layer = [cells.ravel()], 0
    tails, heads, costs = [cells.ravel()[:0]], [cells.ravel()[:0]], [np.zeros(0)]
    for axis, move in sorted(changing, key=lambda item: not item[1].is_metric):
        lines = np.moveaxis(cells, axis, -1).reshape(-1, shape[axis])
        nodes = sum(map(len, copies))
        if move.is_uniform and shape[axis] >= _FEWEST_LEVELS_FOR_A_HUB:
            members = lines[:, : move.size].ravel()
            hubs = nodes + np.repeat(np.arange(len(lines)), move.size)
            copies.append(np.full(len(lines), -1))
            tails += [members, hubs]
            heads += [hubs, members]
            costs.append(np.full(2 * len(hubs), move.weight / 2))
            continue
        start, end = move.arcs(shape[axis])
        tails.append(layer + lines[:, start].ravel())
        if not move.is_metric:
            layer = nodes
            copies.append(cells.ravel())
        heads.append(layer + lines[:, end].ravel())
        costs.append(move.between(start, end)[None].repeat(len(lines), axis=0).ravel())
    arcs = np.concatenate(tails), np.concatenate(heads), np.concatenate(costs)
    return Network(*arcs, layer + cells.ravel(), np.concatenate(copies))


def _refuse_too_many(arcs: int) -> None:
    if arcs > MAX_LP_ARCS:
        raise TooLargeError(
            f"the flow network would have {arcs:,} arcs, past the limit of {MAX_LP_ARCS:,}; "
            "use method 'bcd', or fewer levels"
        )
