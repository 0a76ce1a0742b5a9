"""From a nearly independent distribution to an exact plan of nearly the same cost."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from exactrepair.core.arrays import Floats, divide, sum_by
from exactrepair.core.grid import Grid, Layout
from exactrepair.core.plan import Plan
from exactrepair.core.run import Run
from exactrepair.transport.factored import Factored, Point
from exactrepair.transport.network import Network, network
from exactrepair.transport.paths import follow
from exactrepair.transport.settle import settle

_BATCH_CELLS = 600  # shares HiGHS's overhead among small blocks, and keeps each program quick
_MOST_CELLS_FOR_BOTH_SIDES = 5_000  # the other side gains little, and doubles the time
_PROJECTIONS = 100  # they need only come near: `restore` does the rest
_NEWTON_STEPS = 25  # near a repair each squares the miss; the rest are for finding the radius
_WIDEST_STEP = 0.3  # in a share of a stratum; the tangent says little beyond it
_STALLS = 3  # widest steps in a row that fail, after which no repair is taken to be near
_HIGHEST_PENALTY = 1e6  # a higher one sinks the moves' costs towards the LP's dual tolerance


class Flow(NamedTuple):
    """A flow from a grid's P to an independent Q over its flat cells, in the problem's mass."""

    cost: float
    arcs: Floats
    q: Floats


class CheapestFlow:
    """The cheapest exact `Point` of each block so far, in its units, before any becomes a plan."""

    def __init__(self, model: Factored) -> None:
        grid, net = model.grid, model.net
        self.model, self.costs = model, np.full(model.blocks, np.inf)
        self.arcs, self.q = np.zeros(len(net.cost)), np.zeros(grid.p.size)
        self._unit = grid.block_mass / grid.block_size

    @property
    def cost(self) -> float:
        """The cost in the problem's units; infinite while some block has no repair."""
        net = self.model.net
        cost = float((net.cost * self.arcs) @ self._unit[net.arc_cell])
        return cost if np.isfinite(self.costs).all() else np.inf

    def offer(self, point: Point) -> None:
        better = point.exact & (point.cost < self.costs)
        if better.any():
            self.costs = np.where(better, point.cost, self.costs)
            self.arcs = np.where(better[self.model.arc_block], point.arcs, self.arcs)
            self.q = np.where(better[self.model.cell_block], point.q, self.q)

    def complete(self, a: Floats, run: Run | None = None) -> Point | None:
        """Offer the cheapest repair that has ``Q(x | y, z) = a[z, x]``, if there is one in time."""
        point = self.model.at(a.ravel(), np.full(self.model.blocks, np.inf), run)
        if point is not None:
            self.offer(point)
        return point

    def flow(self) -> Flow | None:
        if self.cost == np.inf:
            return None
        return Flow(self.cost, self.arcs * self._unit[self.model.net.arc_cell], self.q * self._unit)


def finish(grid: Grid, q: Floats, run: Run | None = None) -> Plan | None:
    """The grid's cheapest exactly independent plan that keeps one side's factor of ``q``.

    ``q`` need only be near an independent distribution: where its factors admit no repair, they
    are first moved to the nearest that do. Small blocks try both sides. None where no repair is
    near, or the run ends first.
    """
    plans = []
    for part, own in batches(grid, q):
        net = network(part)
        flow = nearest_flow(part, net, own, run)
        plan = None if flow is None else flow_plan(part, net, flow.arcs)
        if plan is None:
            return None
        plans.append(plan)
    return Plan.merge(plans)


def batches(grid: Grid, q: Floats) -> Iterator[tuple[Grid, Floats]]:
    """The grid's blocks in groups that suit one linear program, each with its part of ``q``."""
    start = 0
    for part in grid.batches(_BATCH_CELLS):
        yield part, q.ravel()[start : start + part.p.size]
        start += part.p.size


def nearest_flow(grid: Grid, net: Network, q: Floats, run: Run | None = None) -> Flow | None:
    """The flow behind `finish`."""
    q, held = project(grid, q), Factored(grid, net, grid.held)
    best = CheapestFlow(held)
    one_side_will_do = grid.block_size > _MOST_CELLS_FOR_BOTH_SIDES or grid.structure.is_linear
    for swapped in (False, True):
        model = Factored(grid, net, [one.swapped() for one in grid.held]) if swapped else held
        point = model.at(model.factor(q), model.first_penalty, run)
        if point is not None:
            best.offer(restore(model, point, model.first_penalty, run))
        if best.cost < np.inf and one_side_will_do:
            break
    return best.flow()


def flow_plan(grid: Grid, net: Network, arcs: Floats) -> Plan | None:
    """The grid's plan from a flow to an independent Q; None if the flow is not nearly exact."""
    unit = grid.block_mass
    source, target, mass = follow(net, grid.p.ravel() / unit, arcs / unit[net.arc_cell])
    return settle(grid, source, target, mass * unit[source])


def restore(model: Factored, point: Point, penalty: Floats, run: Run | None) -> Point:
    """Drive each block's miss to zero by Newton steps, if a repair is near.

    A step within a radius r leaves a miss of about r², so the radius is a small multiple of the
    miss. Where that does not halve it, the penalty grows; the multiple grows if the tangent had no
    room to meet the product, and shrinks if the step overshot.
    """
    multiple, stalls = np.full(model.blocks, 8.0), np.zeros(model.blocks)
    for _ in range(_NEWTON_STEPS):
        if (point.exact | (stalls >= _STALLS)).all():
            break
        radius = np.minimum(multiple * point.miss, _WIDEST_STEP)
        guess = model.around(point, (radius[model.a_block], radius[model.b_block]), penalty, run)
        trial = None if guess is None else model.at(guess.a, penalty, run)
        if guess is None or trial is None:
            break
        slow = trial.miss > point.miss / 2
        cramped = guess.miss > point.miss / 4
        penalty = np.minimum(np.where(slow, 4 * penalty, penalty), _HIGHEST_PENALTY)
        stalls = np.where(cramped & slow & (radius >= _WIDEST_STEP), stalls + 1, 0)
        shorter = divide(radius / 3, point.miss)
        multiple = np.where(slow, np.where(cramped, 4 * multiple, shorter), multiple)
        point = model.choose(~point.exact & (trial.miss < point.miss), trial, point)
    if point.exact.all():
        return point
    # A light cell that cannot move may dictate the heavy ones' b, which no finite penalty repays.
    a = model.factor(model.grid.p) if model.grid.structure.is_linear else point.a
    forced = model.at(a, np.where(point.exact, penalty, np.inf), run)
    return point if forced is None else model.choose(~point.exact, forced, point)


def project(grid: Grid, q: Floats) -> Floats:
    """A distribution near ``q`` whose factors agree with each other and with the fixed columns.

    In turn, P's marginal on the fixed columns is imposed and each constraint's table is replaced
    by the product of its marginals. A block where ``q`` has no mass starts from P.
    """
    p = grid.p.ravel()
    q = np.maximum(q.ravel(), 0.0)
    index, size = grid.index_over(grid.structure.fixed)
    wanted, block = sum_by(index, p, size), grid.block_mass
    for _ in range(_PROJECTIONS):
        held = sum_by(index, q, size)
        q = before = np.where(held[index] > 0, q * divide(wanted, held)[index], p)
        for layout in grid.layouts:
            q = _product(layout, q)
        if (np.abs(q - before) < 1e-15 * block).all():
            break
    return q


def _product(layout: Layout, q: Floats) -> Floats:
    """``q`` with its table replaced by the product, and the other columns carried along."""
    index, (a, b) = layout.index, layout.factors(q)
    table = layout.table(q).ravel()
    share = divide(q, table[index], len(table) / len(q))
    return (a[:, :, None] * b[:, None, :]).ravel()[index] * share
