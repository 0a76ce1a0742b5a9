"""Branch and price, for one subproblem whose strata exchange mass, or share rules or factors.

At the master's optimum only a few strata mix several repairs, so only those are ever split.
"""

import heapq

import numpy as np

from exactrepair.core.arrays import Floats, Ints, sum_by
from exactrepair.core.run import Run
from exactrepair.proofs.records import ProofNode, Score, Tree
from exactrepair.solvers.descent import descend
from exactrepair.solvers.exact.branching import Split, choose_split
from exactrepair.solvers.exact.columns import ColumnGeneration, NodeGoal, PriceNode
from exactrepair.solvers.exact.division import Division
from exactrepair.solvers.exact.handover import Handover, Verdict
from exactrepair.solvers.exact.master import Mixture
from exactrepair.solvers.exact.parts import Subproblems
from exactrepair.solvers.exact.strata import split_strata
from exactrepair.transport.factored import Factored
from exactrepair.transport.finish import CheapestFlow, Flow, flow_plan
from exactrepair.transport.network import network

# Past these sizes, one LP over all cells, or a descent's dozens, take seconds.
_MOST_CELLS_TO_COMPLETE = 30_000
_MOST_CELLS_TO_DESCEND = 3_000
_MOST_CELLS_TO_COMPLETE_TWICE = 600  # in more, a completion takes longer than a round of pricing
_MOST_RECORDED = 75_000_000  # lines: 3 GB; at up to 25 bytes of text each, they fit a proof
_WORK_BEFORE_DESCENT = 150_000_000  # about what a descent takes on a few hundred cells


class PricedSearch:
    """The open nodes of one subproblem. Only ``bound`` is in the problem's units of cost."""

    def __init__(self, part: Subproblems, division: Division, gap: float, run: Run) -> None:
        self.part, self.gap, self._grid = part, gap, division.stated
        self.bound = 0.0
        self._model: Factored | None = None
        self._prices: Floats | None = None
        if self._grid.p.size <= _MOST_CELLS_TO_COMPLETE:
            self._model = Factored(self._grid, network(self._grid), self._grid.layouts)
        if part.costs[0] == np.inf:
            self._complete(self._grid.p, run)
        strata = split_strata(division, self._best, run.proof)
        self._generator, self._unit = ColumnGeneration(strata), strata.cost_unit
        self._handover = Handover(part, self._generator, gap)
        self._handed: tuple[PriceNode, Split | None] | None = None
        self._unsplit, self._descent_due = np.inf, _WORK_BEFORE_DESCENT
        prices = np.full(strata.routes.ports, 0.5 * min(strata.routes.cheapest, 1.0))
        prices = np.pad(prices, (0, strata.limits.shape[1]))
        self._open = [
            PriceNode(0.0, strata.domains[:, :, strata.template.factors], prices, ProofNode())
        ]
        if run.proof:
            first = strata.template.factors.start
            self._open[0].proof.steps += [
                Score(int(strata.whole.a(z, like - first)), weights)
                for z in range(len(strata.unit))
                for like, weights in strata.template.scores
            ]
        self._proof = Tree(strata.whole, self._open[0].proof)
        part.state.records.append(self._tree)

    @property
    def work(self) -> int:
        return self._generator.work + self._handover.work

    @property
    def done(self) -> bool:
        is_full = self._generator.recorded + self._handover.recorded > _MOST_RECORDED
        return is_full or not (self._open or self._handed)

    def advance(self, run: Run) -> None:
        """Go on with the node that was handed over, or else examine the lowest."""
        if self._handed is None:
            self._examine(heapq.heappop(self._open), run)
        elif (verdict := self._handover.advance(run)) is not Verdict.BUSY:
            (node, split), self._handed = self._handed, None
            if verdict is Verdict.ENDED:
                self._unsplit = min(self._unsplit, node.bound)
            elif split is None:  # It is bounded again, and now more exactly.
                heapq.heappush(self._open, node)
            else:
                self._branch(node, split)
        self._prove(self._handed[0] if self._handed else None)

    def _tree(self) -> Tree:
        self._handover.graft()
        return self._proof

    def _examine(self, node: PriceNode, run: Run) -> None:
        """Bound a node, look for a repair in it, and split it."""
        mixture, split = None, None
        if node.bound < self._cutoff:
            mixture = self._bound(node, run)
        before = self._best
        if mixture is not None and node.bound < self._cutoff:
            split = choose_split(self._generator.master, mixture, self._prices)
            needy = self.part.costs[0] == np.inf and self._generator.bounded.bit_count() == 1
            if split is None or self.work >= self._descent_due or needy:
                self._descent_due = 3 * self.work + _WORK_BEFORE_DESCENT
                self._descend(mixture, run)
            if mixture.cost >= self._cutoff and self._best < before:
                split = None
        if node.bound < self._cutoff:
            self._open_again(node, split, self._best < before, run)

    def _bound(self, node: PriceNode, run: Run) -> Mixture | None:
        def cutoff(mixture: Mixture | None) -> float:
            if mixture is not None:
                self._round(mixture, run)
                self._prove(node)
            return self._cutoff

        before, (error, near) = self._generator.nodes, self._handover.goal(node, self._cutoff)
        least = max(0.1 * self.gap * self._best / self._unit, error)
        mixture = self._generator.bound(node, NodeGoal(cutoff, least, near), run)
        self.part.state.nodes += self._generator.nodes - before
        return mixture

    def _prove(self, busy: PriceNode | None) -> None:
        """Enter the least bound of all nodes. The ``busy`` one is not on the heap."""
        bounds = [node.bound for node in (busy, *self._open[:1]) if node is not None]
        lowest = min(self._cutoff, self._unsplit, *bounds)
        self.bound = lowest * self._unit
        self.part.prove(np.array([self.bound]), root=self._generator.bounded <= 1)

    @property
    def _best(self) -> float:
        return float(self.part.ceilings(self.gap)[0])

    @property
    def _cutoff(self) -> float:
        return self._best * (1 - self.gap) / self._unit

    def _table(self, used: Ints, weights: Floats) -> Floats:
        """The Q of a mixture of known repairs, over the flat cells."""
        known, strata = self._generator.master.known, self._generator.strata
        owners = known.owners[used]
        q = np.maximum(known.q[used], 0.0) * (weights * strata.unit[owners])[:, None]
        return sum_by(strata.cells[owners].ravel(), q.ravel(), strata.cells.size)

    def _round(self, mixture: Mixture, run: Run) -> None:
        """Complete each stratum's heaviest repair, and its mean one, which may keep the rules."""
        known, (used, weights) = self._generator.master.known, mixture[1:3]
        order = np.argsort(-weights * known.q[used].sum(axis=1))
        heaviest = order[np.unique(known.owners[used[order]], return_index=True)[1]]
        self._complete(self._table(used[heaviest], weights[heaviest]), run)
        if self._grid.p.size <= _MOST_CELLS_TO_COMPLETE_TWICE or self._grid.coupled:
            self._complete(self._table(used, weights), run)

    def _complete(self, q: Floats, run: Run) -> None:
        """Offer the cheapest repair that has the factors a of ``q``, and keep its prices."""
        if self._model is not None:
            best = CheapestFlow(self._model)
            point = best.complete(self._model.factor(q), run)
            self._prices = None if point is None else point.prices
            self._offer(best.flow())

    def _descend(self, mixture: Mixture, run: Run) -> None:
        """Where a side is partly fixed, few factors admit a repair, and descent must find them."""
        if self._grid.p.size <= _MOST_CELLS_TO_DESCEND:
            self._offer(
                descend(self._grid, self._table(mixture.used, mixture.weights), run.share(0.3))
            )

    def _offer(self, flow: Flow | None) -> None:
        if self._model and flow and flow.cost < self.part.costs[0]:
            self.part.state.offer(flow_plan(self._grid, self._model.net, flow.arcs))

    def _open_again(self, node: PriceNode, split: Split | None, cheaper: bool, run: Run) -> None:
        """Hand a node over, or split it, or keep it whole to be bounded again, or give up on it."""
        if self._handover.takes(node, self._cutoff):
            self._handed = node, split
        elif split is not None:
            self._branch(node, split)
        elif run.over or cheaper or not node.thorough:
            node.thorough = True
            heapq.heappush(self._open, node)
        else:
            self._unsplit = min(self._unsplit, node.bound)

    def _branch(self, node: PriceNode, split: Split) -> None:
        (stratum, factor, at), strata = split, self._generator.strata
        at = float(np.clip(at, *node.boxes[stratum, :, factor]))
        proofs = node.proof.split(
            int(strata.numbers[stratum, factor]), at * strata.factor_units[stratum, factor]
        )
        parts = split._replace(at=at).parts(node.boxes, strata.numbers)
        for boxes, proof in zip(parts, proofs, strict=True):
            heapq.heappush(
                self._open, PriceNode(node.bound, boxes, node.prices, proof, False, node.narrowed)
            )
        self._handover.most_open = max(self._handover.most_open, len(self._open))
