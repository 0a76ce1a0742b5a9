"""Branch and price, for one subproblem whose strata exchange mass or share rules.

At the master's optimum only a few strata mix several repairs, so only those are ever split.
"""

import heapq
from dataclasses import replace

import numpy as np

from exactrepair.core.arrays import Floats
from exactrepair.core.run import Run
from exactrepair.proofs.records import ProofNode, Score, Tree, Variables
from exactrepair.solvers.descent import descend
from exactrepair.solvers.exact.branching import Split, choose_split
from exactrepair.solvers.exact.columns import ColumnGeneration, NodeGoal, PriceNode
from exactrepair.solvers.exact.master import Mixture
from exactrepair.solvers.exact.parts import Subproblems
from exactrepair.solvers.exact.program import narrow_first
from exactrepair.solvers.exact.strata import split_strata
from exactrepair.transport.factored import Factored
from exactrepair.transport.finish import CheapestFlow, Flow, flow_plan
from exactrepair.transport.network import network

# Past these sizes, one LP over all cells, or a descent's dozens, take seconds.
_MOST_CELLS_TO_COMPLETE = 30_000
_MOST_CELLS_TO_DESCEND = 3_000
_MOST_CELLS_TO_COMPLETE_TWICE = 600  # in more, a completion takes longer than a round of pricing
_WORK_BEFORE_DESCENT = 150_000_000  # about what a descent takes on a few hundred cells


class PricedSearch:
    """The open nodes of one subproblem. Bounds on them are in the master's units."""

    def __init__(self, part: Subproblems, gap: float, run: Run) -> None:
        self.part, self.gap, self._grid = part, gap, part.grid()
        self._layout = narrow_first(self._grid.layouts[0])
        self._model: Factored | None = None
        self._prices: Floats | None = None
        if self._grid.p.size <= _MOST_CELLS_TO_COMPLETE:
            self._model = Factored(self._grid, network(self._grid), [self._layout])
        if part.costs[0] == np.inf:
            self._complete(self._layout.factors(self._grid.p)[0], run)
        strata = split_strata(self._grid, self._best, run.proof)
        self._generator, self._unit = ColumnGeneration(strata), strata.scale * strata.unit.mean()
        self._unsplit, self._nodes, self._descent_due = np.inf, 0, _WORK_BEFORE_DESCENT
        self._variables = Variables(self._grid, (self._layout,), 1.0)
        prices = np.full(strata.routes.ports, 0.5 * min(strata.routes.cheapest, 1.0))
        prices = np.pad(prices, (0, len(strata.rules.lower)))
        self._open = [
            PriceNode(0.0, strata.domains[:, :, strata.template.factors], prices, ProofNode())
        ]
        if run.proof:
            first = strata.template.factors.start
            self._open[0].proof.steps += [
                Score(int(self._variables.a(z, like - first)), weights)
                for z in range(len(strata.unit))
                for like, weights in strata.template.scores
            ]
        part.state.records.append(Tree(self._variables, self._open[0].proof))

    @property
    def work(self) -> int:
        return self._generator.work

    @property
    def done(self) -> bool:
        return not self._open

    def advance(self, run: Run) -> None:
        """Bound the lowest node, look for a repair in it, and split it."""
        node, mixture, split = heapq.heappop(self._open), None, None
        if node.bound < self._cutoff:
            mixture = self._bound(node, run)
        before = self._best
        if mixture is not None and node.bound < self._cutoff:
            split = choose_split(self._generator.master, mixture, self._prices)
            needy = self.part.costs[0] == np.inf and self._nodes.bit_count() == 1
            if split is None or self.work >= self._descent_due or needy:
                self._descent_due = 3 * self.work + _WORK_BEFORE_DESCENT
                self._descend(mixture, run)
            if mixture.cost >= self._cutoff and self._best < before:
                split = None
        if node.bound < self._cutoff:
            self._open_again(node, split, self._best < before, run)
        self._prove()

    def _bound(self, node: PriceNode, run: Run) -> Mixture | None:
        def cutoff(mixture: Mixture | None) -> float:
            if mixture is not None:
                self._round(mixture, run)
                self._prove(node)
            return self._cutoff

        self._nodes, before = self._nodes + 1, self._generator.nodes
        mixture = self._generator.bound(
            node, NodeGoal(cutoff, 0.1 * self.gap * self._best / self._unit), run
        )
        self.part.state.nodes += self._generator.nodes - before
        return mixture

    def _prove(self, *busy: PriceNode) -> None:
        lowest = min(self._cutoff, self._unsplit, *(one.bound for one in (*busy, *self._open[:1])))
        self.part.prove(np.array([lowest * self._unit]), root=self._nodes <= 1)

    @property
    def _best(self) -> float:
        return float(self.part.ceilings(self.gap)[0])

    @property
    def _cutoff(self) -> float:
        return self._best * (1 - self.gap) / self._unit

    def _mixed(self, mixture: Mixture) -> tuple[Floats, Floats]:
        """The factors a and b of the repairs in a mixture; b is weighted, in the problem's mass."""
        master, nx, ny = self._generator.master, self._layout.nx, self._layout.ny
        factors, unit = (
            master.known.factors[mixture.used],
            master.strata.unit[master.known.owners[mixture.used]],
        )
        return factors[:, :nx], factors[:, nx : nx + ny] * (mixture.weights * unit)[:, None]

    def _table(self, mixture: Mixture) -> Floats:
        """The mixture's Q, over the flat cells."""
        (a, b), layout = self._mixed(mixture), self._layout
        table = np.zeros((layout.nz, layout.nx, layout.ny))
        np.add.at(
            table, self._generator.master.known.owners[mixture.used], a[:, :, None] * b[:, None]
        )
        return table.ravel()[layout.index]

    def _round(self, mixture: Mixture, run: Run) -> None:
        """Complete each stratum's heaviest factor a, and its mean one, which may keep the rules."""
        (a, b), mean = self._mixed(mixture), self._layout.factors(self._table(mixture))[0]
        order, heaviest = np.argsort(b.sum(axis=1)), mean.copy()
        heaviest[self._generator.master.known.owners[mixture.used][order]] = a[order]
        self._complete(heaviest, run)
        if self._grid.p.size <= _MOST_CELLS_TO_COMPLETE_TWICE or self._grid.coupled:
            self._complete(mean, run)

    def _complete(self, a: Floats, run: Run) -> None:
        """Offer the cheapest repair that has the factors ``a``, and keep its transport prices."""
        if self._model is not None:
            best = CheapestFlow(self._model)
            point = best.complete(a, run)
            self._prices = None if point is None else point.prices.reshape(*a.shape, -1)
            self._offer(best.flow())

    def _descend(self, mixture: Mixture, run: Run) -> None:
        """Where a side is partly fixed, few factors admit a repair, and descent must find them."""
        if self._grid.p.size <= _MOST_CELLS_TO_DESCEND:
            self._offer(descend(self._grid, self._table(mixture), run.share(0.3)))

    def _offer(self, flow: Flow | None) -> None:
        if self._model and flow and flow.cost < self.part.costs[0]:
            self.part.state.offer(flow_plan(self._grid, self._model.net, flow.arcs))

    def _open_again(self, node: PriceNode, split: Split | None, cheaper: bool, run: Run) -> None:
        """Split a node, or keep it whole to be bounded again, or give up on it."""
        if split is not None:
            proofs = node.proof.split(*self._in_proof(split))
            for boxes, proof in zip(split.parts(node.boxes), proofs, strict=True):
                heapq.heappush(self._open, PriceNode(node.bound, boxes, node.prices, proof, False))
        elif run.over or cheaper or not node.thorough:
            heapq.heappush(self._open, replace(node, thorough=True))
        else:
            self._unsplit = min(self._unsplit, node.bound)

    def _in_proof(self, split: Split) -> tuple[int, float]:
        """A split's variable and value, as `Variables` numbers and scales them."""
        (stratum, factor, at), strata = split, self._generator.strata
        scores, plain = len(strata.template.scores), self._layout.nx + self._layout.ny + 2
        variable = int(self._variables.a(stratum, factor))
        if factor >= plain:
            variable = self._variables.count + stratum * scores + factor - plain
        return variable, at * (strata.unit[stratum] if strata.on_y[factor] else 1.0)
