"""The search that takes each subproblem of a batch as one program, in a single tree."""

import numpy as np

from exactrepair.core.arrays import Floats, Ints, sum_by
from exactrepair.core.grid import Grid
from exactrepair.core.plan import Plan
from exactrepair.core.run import Run
from exactrepair.proofs.records import Tree, Variables
from exactrepair.solvers.exact.parts import Subproblems
from exactrepair.solvers.exact.program import (
    Losses,
    Programs,
    Template,
    fits,
    narrow_first,
    ordered_sides,
    template,
)
from exactrepair.solvers.exact.search import BoxSearch
from exactrepair.transport.flow import RuleRows
from exactrepair.transport.network import dense_network, network
from exactrepair.transport.paths import follow
from exactrepair.transport.settle import settle

_LEAST_SLACK = 1e-15  # the rounding of a bound, so that a cost of 0 can be proved


def fits_whole(grid: Grid) -> bool:
    """Whether each of the grid's subproblems is small enough for a single tree."""
    cells = grid.p.size if grid.coupled else grid.block_size
    return fits(grid, cells, range(grid.p.ndim), grid.separable)


class JointSearch:
    """Branch and bound on some subproblems, each scaled to mass 1."""

    def __init__(self, parts: Subproblems, gap: float) -> None:
        self.parts, grid, self._first = parts, parts.grid(), parts.grid(slice(1))
        self._p = grid.p.reshape(len(parts), -1) / parts.mass[:, None]
        self._layouts = [narrow_first(layout) for layout in self._first.layouts]
        dense = None if grid.separable or grid.coupled else grid.dense_costs()
        self.shape = shape = self._template(grid, dense)
        net, arcs = shape.net, len(shape.net.cost)
        costs = shape.program.cost[None].repeat(len(parts), axis=0)
        domains = shape.ranges[None].repeat(len(parts), axis=0)
        if dense is not None:
            costs[:, :arcs] = dense[:, net.tail, net.cell[net.head]]
            domains[:, 1, :arcs] = np.isfinite(costs[:, :arcs])
            costs[np.isinf(costs)] = 0.0
        if grid.allowed is not None:
            domains[:, 1, shape.cells] = np.reshape(grid.room, (len(parts), -1))
        self._fix_masses(domains)
        self._scale = scale = costs.max() or 1.0
        self._unit = scale * parts.mass
        ceilings, slack = parts.ceilings(gap) / self._unit, np.full(len(parts), _LEAST_SLACK)
        programs = Programs(shape, shape.constants(self._p), costs / scale, domains)
        self.search = BoxSearch(programs, ceilings, gap, slack)
        self._recorded = np.full(len(parts), np.inf)
        parts.state.records.append(self.trees)

    def _template(self, grid: Grid, dense: Floats | None) -> Template:
        losses, rules = Losses(), None
        if grid.coupled:
            rules = RuleRows.of(grid.problem, grid.codes(np.arange(grid.p.size)))
            counted = rules.cell[rules.counts_stays[rules.row] & (self._p[0, rules.cell] > 0)]
            losses = Losses(np.unique(counted), not grid.separable)
        if dense is None:
            net = network(self._first)
        else:
            net = dense_network(dense.min(axis=0)[None], self._p.sum(axis=0) > 0)
        cells, axes = np.arange(len(net.sink)), range(grid.p.ndim)
        ordered = ordered_sides(self._first, self._layouts, cells, axes, grid.separable)
        return template(net, self._layouts, losses, rules, ordered)

    def _fix_masses(self, domains: Floats) -> None:
        """A stratum whose given columns are all fixed keeps its mass."""
        masses, first = self.shape.program.strata[:, 2], self._first
        for layout, axes in zip(self._layouts, first.constraints, strict=True):
            own, masses = masses[: layout.nz], masses[layout.nz :]
            if first.structure.is_fixed(axes.given):
                places = np.arange(len(self._p))[:, None] * layout.nz + layout.z
                held = sum_by(places.ravel(), self._p.ravel())
                domains[:, :, own] = held.reshape(-1, 1, layout.nz)

    @property
    def costs(self) -> Floats:
        """Each best cost, counting repairs that `record` has yet to turn into moves."""
        new = self.search.found & (self.search.best < self._recorded)
        return np.minimum(np.where(new, self.search.best * self._unit, np.inf), self.parts.costs)

    @property
    def bounds(self) -> Floats:
        """What this search alone has proved."""
        return self.search.bounds * self._unit

    def advance(self, run: Run) -> None:
        self.search.offer(self.parts.costs / self._unit)
        search, before = self.search, self.search.nodes
        if not search.done:
            search.advance(run)
        self.parts.state.nodes += search.nodes - before
        self.parts.prove(self.bounds)
        self.parts.prove(np.minimum(search.root_bounds, search.bounds) * self._unit, root=True)

    def trees(self) -> list[Tree]:
        """The proof of each subproblem's bound."""
        roots = self.search.transcript.roots(self._scale, np.zeros(len(self.parts)))
        layouts = tuple(self._layouts)
        return [
            Tree(Variables(self.parts.grid(slice(k, k + 1)), layouts, self.parts.mass[k]), root)
            for k, root in enumerate(roots)
        ]

    def record(self) -> None:
        """Offer the search's new repairs to the incumbent."""
        new = np.flatnonzero(self.search.found & (self.search.best < self._recorded))
        self._recorded[new] = self.search.best[new]
        if len(new):
            self._record(new)

    def guess(self, owner: int) -> Floats:
        """A table from a subproblem's most promising open box, to start a descent from."""
        centre, layout = self.search.lowest_box(owner).mean(axis=0), self._layouts[0]
        factors = centre[: layout.nz * (layout.nx + layout.ny + 2)].reshape(layout.nz, -1)
        q: Floats = factors[layout.z, layout.x] * factors[layout.z, layout.nx + layout.y]
        return q * self.parts.mass[owner] / (q.sum() or 1.0)

    def _record(self, owners: Ints) -> None:
        plan = self._plan(owners)
        if plan is None and len(owners) > 1:
            for half in np.array_split(owners, 2):
                self._record(half)
        self.parts.state.offer(plan)

    def _plan(self, owners: Ints) -> Plan | None:
        net = self.shape.net
        flows = np.maximum(self.search.points[owners, : len(net.cost)], 0.0)
        whole = net.repeated(len(owners)) if len(owners) > 1 else net
        source, target, mass = follow(whole, self._p[owners].ravel(), flows.ravel())
        mass *= self.parts.mass[owners][source // len(net.sink)]
        return settle(self.parts.grid(owners), source, target, mass)
