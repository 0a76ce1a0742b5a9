"""Branch and price, for one subproblem whose strata exchange mass, or share rules or factors.

At the master's optimum only a few strata mix several repairs, so only those are ever split. The
tree grows on estimates, which take far less work than proofs. A node is proved when that closes it.
The open ones are proved together, now and then, in a *sweep*.
"""

import time
from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np

from exactrepair.core.run import Run
from exactrepair.proofs.records import ProofNode, Score, Tree
from exactrepair.solvers.exact.branching import Split, choose_split
from exactrepair.solvers.exact.bundle import UNSERVED, Bundle
from exactrepair.solvers.exact.columns import ColumnGeneration, NodeGoal
from exactrepair.solvers.exact.division import Division
from exactrepair.solvers.exact.kernel import pricing_compiled_within
from exactrepair.solvers.exact.local import LocalSearch
from exactrepair.solvers.exact.master import Mixture
from exactrepair.solvers.exact.parts import Subproblems
from exactrepair.solvers.exact.pricing import GlobalPricing, PriceNode
from exactrepair.solvers.exact.program import Points
from exactrepair.solvers.exact.rounding import Rounding
from exactrepair.solvers.exact.strata import split_strata

_WORK_BEFORE_DESCENT = 150_000_000  # about what a descent takes on a few hundred cells
_WORK_A_CALL = 30_000_000  # long beside the caller's own accounts

# A sweep closes no node, and only serves a run that ends with a gap.
_SWEEP_ERROR = 0.1  # of the estimated gap
_SWEEP_GAIN, _LAST_SWEEP_GAIN = 1.5, 1.05  # the factor by which it must promise to cut the gap
_SWEEP_SHARE = 0.1  # the most that it may take, beside the work since the last one ...
_LONG_RUN = 400_000_000_000  # ... or else the share of this that has been worked
_UNKNOWN_SEARCH = 200_000_000  # the work that a first search is taken to need
_LAST_SWEEP = (0.5, 1.6)  # it begins when the time left is between these multiples of its own


class PricedSearch:
    """The open nodes of one subproblem. Its ``bound`` is in the problem's units of cost.

    ``deadline`` is the end of the whole run, of which each call of `advance` gets a turn.
    """

    def __init__(
        self, part: Subproblems, division: Division, gap: float, run: Run, deadline: float = np.inf
    ) -> None:
        self.part, self.gap, self.bound, self._turn = part, gap, 0.0, run
        self._began, self._deadline = time.monotonic(), deadline
        self._rounding = Rounding(part, division.stated)
        if part.costs[0] == np.inf:
            self._rounding.complete(division.stated.p, run)
        self._strata = strata = split_strata(division, self._best, run.proof)
        self._pricing = GlobalPricing(strata, lambda: self._turn)
        self._local = LocalSearch(strata.template, strata.domains)
        self._generation: ColumnGeneration | None = None
        self._examined = self._earlier_work = self._swept_at = 0
        self._unsplit, self._descent_due = np.inf, _WORK_BEFORE_DESCENT
        self._level: float | None = None
        self._is_split = False
        self._open, self._steps = [self._root(run)], self._search()
        part.state.records.append(Tree(strata.whole, self._open[0].proof))

    @property
    def work(self) -> int:
        present = self._generation.work if self._generation else 0
        return self._earlier_work + present + self._local.work + self._pricing.work

    @property
    def estimate(self) -> float:
        """The bound that a sweep could be expected to prove, in the problem's units."""
        lowest = min(self._cutoff, self._unsplit, *(node.estimate for node in self._open))
        return max(lowest * self._strata.cost_unit, self.bound)

    @property
    def is_full(self) -> bool:
        """Whether a longer search would take too much memory for its proof."""
        return self._pricing.is_full

    @property
    def done(self) -> bool:
        return self.is_full or not self._open

    def advance(self, run: Run) -> None:
        """Work for a short while."""
        if not pricing_compiled_within(run, np.inf):
            return
        self._turn, until, nodes = run, self.work + _WORK_A_CALL, self._pricing.nodes
        for _ in self._steps:
            if run.over or self.work > until:
                break
        self.part.state.nodes += self._pricing.nodes - nodes
        lowest = min(self._cutoff, self._unsplit, *(node.bound for node in self._open))
        self.bound = lowest * self._strata.cost_unit
        self.part.prove(np.array([self.bound]), root=not self._is_split)

    @property
    def _best(self) -> float:
        return float(self.part.ceilings(self.gap)[0])

    @property
    def _cutoff(self) -> float:
        return self._best * (1 - self.gap) / self._strata.cost_unit

    def _root(self, run: Run) -> PriceNode:
        strata, proof = self._strata, ProofNode()
        prices = np.full(strata.routes.ports, 0.5 * min(strata.routes.cheapest, 1.0))
        prices, factors = np.pad(prices, (0, strata.limits.shape[1])), strata.template.factors
        if run.proof:
            proof.steps += [
                Score(int(strata.whole.a(z, like - factors.start)), weights)
                for z in range(len(strata.unit))
                for like, weights in strata.template.scores
            ]
        unknown = np.full(len(strata.unit), UNSERVED)
        nothing = Points(np.arange(0), strata.costs[:0])
        return PriceNode(strata.domains[:, :, factors], prices, unknown, 0.0, nothing, 0.0, proof)

    def _search(self) -> Iterator[None]:
        """Examine any node that has no split yet. Then go on with a sweep, or split the lowest."""
        while self._open:
            node = min(self._open, key=lambda one: (one.split is not None, one.estimate))
            if node.split is None or node.estimate >= self._cutoff:
                yield from self._examine(node)
            elif behind := self._behind():
                yield from self._prove(*behind)
            else:
                self._branch(node, node.split)
            cutoff = self._cutoff
            self._open = [one for one in self._open if one.bound < cutoff]

    def _examine(self, node: PriceNode) -> Iterator[None]:
        """Find a node's prices and look for a repair in it. Then it is closed, or gets a split."""
        goal = NodeGoal(lambda: self._cutoff, self.gap, self._round)
        self._earlier_work += self._generation.work if self._generation else 0
        self._generation = generation = ColumnGeneration(node, goal, self._pricing, self._local)
        self._examined += 1
        for _ in generation.converge():
            yield
            # The root's prices may take long, and until it is proved there is no bound at all.
            if not self._is_split and not self._pricing.is_busy and self._sweep_is_due():
                generation.bundle.add((yield from self._prove(node, self._provable)))
        if node.bound < self._cutoff:
            yield from self._decide(node, generation.bundle, generation.mixture, goal.least)

    def _round(self, bundle: Bundle, mixture: Mixture) -> None:
        self._rounding.round(bundle, mixture, self._turn)

    def _decide(
        self, node: PriceNode, bundle: Bundle, mixture: Mixture | None, least: float
    ) -> Iterator[None]:
        """Give a node a split, or leave it to be examined again, or give up on it."""
        before, estimate = self._best, node.estimate
        node.split = mixture and choose_split(bundle, mixture, self._rounding.prices)
        needy = self.part.costs[0] == np.inf and self._examined.bit_count() == 1
        if mixture and (node.split is None or self.work >= self._descent_due or needy):
            self._descent_due = 3 * self.work + _WORK_BEFORE_DESCENT
            self._rounding.descend(bundle, mixture, self._turn)
        if self._best < before * (1 - 0.1 * self.gap):
            node.split = None
        elif node.split is None:
            found = yield from self._prove(node, min(estimate - least, self._cutoff))
            if not len(found.owners) or node.estimate > estimate - least:
                self._unsplit = min(self._unsplit, node.bound)
                self._open.remove(node)
        elif estimate >= self._cutoff:  # It is too near the cutoff for a proof.
            self._branch(node, node.split)

    def _branch(self, node: PriceNode, split: Split) -> None:
        (stratum, factor, at), strata = split, self._strata
        at = float(np.clip(at, *node.boxes[stratum, :, factor]))
        proofs = node.proof.split(
            int(strata.numbers[stratum, factor]), at * strata.factor_units[stratum, factor]
        )
        parts = split._replace(at=at).parts(node.boxes, strata.numbers)
        self._is_split = True
        self._open.remove(node)
        for boxes, proof in zip(parts, proofs, strict=True):
            self._open.append(replace(node, boxes=boxes, proof=proof, split=None))

    @property
    def _provable(self) -> float:
        """A bound a little below the estimates of all open nodes."""
        lowest, cutoff = min(node.estimate for node in self._open), self._cutoff
        proved = min(node.bound for node in self._open)
        return lowest - _SWEEP_ERROR * max(cutoff - lowest, _SWEEP_ERROR * (cutoff - proved))

    def _behind(self) -> tuple[PriceNode, float] | None:
        """The next node of a sweep, and the bound to prove for it. The root always gets one."""
        if self._is_split and self._level is None and not self._sweep_is_due():
            return None
        self._level = level = min(self._provable, np.inf if self._level is None else self._level)
        node = min(self._open, key=lambda one: (one.bound, one.estimate))
        if node.bound < level:
            return node, level
        self._level = None
        return None

    def _sweep_is_due(self) -> bool:
        cutoff, level, now = self._cutoff, self._provable, time.monotonic()
        bounds = np.array([node.bound for node in self._open])
        gain = (cutoff - bounds.min()) / (cutoff - level) if level < cutoff else 0.0
        each = self._pricing.typical if self._pricing.typical < np.inf else _UNKNOWN_SEARCH
        work, share = each * (bounds < level).sum(), max(_SWEEP_SHARE, self.work / _LONG_RUN)
        if gain > _SWEEP_GAIN and work < share * (self.work - self._swept_at):
            return True
        seconds = work / max(self.work, 1) * (now - self._began)
        least, most = (multiple * seconds for multiple in _LAST_SWEEP)
        return bool(gain > _LAST_SWEEP_GAIN and least < self._deadline - now <= most)

    def _prove(self, node: PriceNode, level: float) -> Generator[None, None, Points]:
        """Search a node's strata for this bound. Cheaper repairs mean that its prices need work."""
        error = (node.estimate - level) * (1 - 1e-6)
        found = yield from self._pricing.search(node, node.prices, node.least, error)
        self._swept_at = self.work
        if len(found.owners):
            node.least, node.split, node.known = node.least.copy(), None, node.known.joined(found)
            node.least[found.owners] = found.costs(self._strata.priced(node.prices))
            node.estimate = self._strata.lagrangian(node.prices, node.least)
        elif node.bound < level:  # The search has reached its precision.
            node.estimate = node.bound
        return found
