"""Column generation: the Lagrangian bound of one node of branch and price."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from exactrepair.core.arrays import Floats, Ints
from exactrepair.core.run import Run
from exactrepair.proofs.records import Prices, ProofNode
from exactrepair.solvers.exact.branching import choose_split
from exactrepair.solvers.exact.master import UNSERVED, Master, Mixture
from exactrepair.solvers.exact.search import BoxSearch
from exactrepair.solvers.exact.strata import PricedStrata

# Prices are in units of the dearest move within a stratum. This group was set by trials on seven
# tables of 2 to 17 strata, seeded and published; no other value tried was clearly better.
_FIRST_STIFFNESS, _STIFFNESS_AFTER_A_FALL = 0.4, 0.05
_PRECISION = 0.35  # the error allowed, as a share of the distance to the cutoff
_MARGIN_LEFT = 0.15  # past the cutoff, steps go on while they promise this share of the margin
_REACH = 0.05  # of a descent's first box, at most
_STARTS = 3  # descents in each stratum, from repairs that differ by twice that reach
_NEARLY_CHEAPEST = 0.03  # a dearer repair than the cheapest by this much is no start
_SURELY_NEAR = 0.8  # the rest is for what the proved bound loses
_GRACE = 2  # a global search may always take this many times the last descents' work

_FIRST_RADIUS, _WIDEST_RADIUS = 1.0, 1e6  # only a node with no repair needs prices beyond the first
_TRUST_IF_UNBALANCED = 0.1  # the Lagrangian may then go on rising, far beyond the radius
_AMPLE = 1.05  # of the cutoff: such a node's Lagrangian would rise for ever
# Bounds that close no node only serve a run that ends at its limit. The root gets one whenever
# other work has taken this many times as long. A node that will be split gets one if the gap that
# it inherited is this many times its own, and this many times the smallest error that matters.
_ROOT_PATIENCE, _STALENESS, _NOTICEABLE = 4, 3, 500
# A long run may well end at its limit. It bounds a node if that takes less than the node took so
# far, or halves its gap, or gains this share of the cost.
_LONG_RUN, _LARGE_GAIN, _SLIGHT = 4_000_000_000, 0.03, 100
_LEAST_SEARCH_WORK = 300_000_000  # a root that closes within a second needs no such bound
_LP_WORK = 3_000_000  # a warm solve of the master, and the Python around it
_CHEAP_SEARCH = 3 * _LP_WORK  # narrow strata are priced exactly, which saves more steps than this
_DESCENTS_A_SEARCH = 4  # so are many small ones, where a search costs only a few descents
_serial = itertools.count()


class Pricing(NamedTuple):
    """A global search of every stratum at some prices, and the Lagrangian bound that it gave."""

    prices: Floats
    search: BoxSearch
    bound: float


@dataclass(order=True)
class PriceNode:
    """The ranges of each stratum's factors, a bound on them, and prices to start from.

    Attributes
    ----------
    thorough
        Whether it is bounded even if it will be split.
    narrowed
        The gap of the last node on the way to it whose boxes were narrowed by prices.
    pricing
        Its last global search.
    resume
        Goes on with that search, if the end of a turn cut it short.
    """

    bound: float
    boxes: Floats = field(compare=False)
    prices: Floats = field(compare=False)
    proof: ProofNode = field(compare=False)
    thorough: bool = field(compare=False, default=True)
    narrowed: float = field(compare=False, default=np.inf)
    pricing: Pricing | None = field(compare=False, default=None)
    resume: Callable[[Run], float] | None = field(compare=False, default=None)
    serial: int = field(default_factory=lambda: next(_serial))


class NodeGoal(NamedTuple):
    """What a node's bound should reach, and the smallest error that matters.

    ``cutoff`` may first look for a better incumbent in a mixture. A node that falls short of it by
    less than ``near`` is bounded thoroughly.
    """

    cutoff: Callable[[Mixture | None], float]
    least: float
    near: float

    def error(self, distance: float) -> float:
        return max(_PRECISION * distance, self.least)


class ColumnGeneration:
    """A proximal bundle method on the prices, whose cuts are repairs of the strata.

    Local descent from the known repairs does most of the pricing. A global search of the strata
    checks the centre once that has converged, and stops early if it finds cheaper repairs.
    Only a global search gives a bound, and that bound does not rest on the master.

    Attributes
    ----------
    work, nodes, bounded
        The work so far, the nodes of the strata's searches, and those of branch and price.
    recorded
        The lines of all tapes that were kept for a proof.
    """

    def __init__(self, strata: PricedStrata) -> None:
        self.strata, self.master = strata, Master(strata)
        self.work = self.nodes = self.bounded = self.recorded = self._descent_work = self._begun = 0
        self._search_work, self._proved = np.inf, np.zeros(0)
        self._bound_due = _ROOT_PATIENCE * _LEAST_SEARCH_WORK

    def bound(self, node: PriceNode, goal: NodeGoal, run: Run) -> Mixture | None:
        """Raise the node's bound until it passes the cutoff or is seen to stay below it.

        Returns the last mixture; None if the run ended or the master failed.
        """
        aim, radius, stiffness = goal.cutoff(None), _FIRST_RADIUS, _FIRST_STIFFNESS
        self.master.restrict(node.boxes, node.prices)
        self._proved, self._begun, self.bounded = node.prices, self.work, self.bounded + 1
        if resume := node.resume:
            node.resume = None
            resume(run)
        if self.master.least(node.prices).max() >= UNSERVED:
            self._search(node, node.prices, 0.02 * aim, lambda fall: fall > 0, run)
        while node.bound < aim and (step := self._solve(node, radius, stiffness, run)):
            here, there = self._model(node.prices), self._model(step.prices)
            wanted = max(goal.error(aim - there) / 2, _MARGIN_LEFT * (here - aim))
            if there - here > wanted and here < _AMPLE * aim:
                stiffness *= self._try(node, step.prices, 0.1 * (there - here), run)
                if node.thorough and self.work > self._bound_due:
                    self._search(
                        node, node.prices, max(2 * wanted, (there - here) / 2), lambda _: False, run
                    )
                    aim = goal.cutoff(step)
                continue
            if here < aim + goal.least:
                if not (step := self._solve(node, radius, 0.0, run)):
                    return None
                aim = goal.cutoff(step) if step.cost < aim else aim
                trust = 1.0 if step.balanced else _TRUST_IF_UNBALANCED
                rises = step.cost - here > trust * goal.error(aim - step.cost)
                if (rises or self._may_be_empty(step, aim)) and radius < _WIDEST_RADIUS:
                    stiffness, radius = stiffness / 4, radius * (2 if stiffness < 1e-2 else 1)
                    continue
            if self._confirm(node, goal, here - aim, step.cost - aim, run) and not run.over:
                return step
            stiffness = max(stiffness, _STIFFNESS_AFTER_A_FALL)
        return None

    def _is_stale(self, inherited: float, own: float, goal: NodeGoal) -> bool:
        """Whether a node's own gap is so far below the one that it inherited as to need proving."""
        if self.work < _LONG_RUN:
            return inherited > max(_STALENESS * own, _NOTICEABLE * goal.least)
        cheap = self._search_work < self.work - self._begun
        gain = min(own, _LARGE_GAIN * goal.cutoff(None)) + _SLIGHT * goal.least
        return cheap or inherited - own > gain

    def _may_be_empty(self, mixture: Mixture, aim: float) -> bool:
        """Whether an imbalance is worth pricing out: no incumbent is near, or nothing splits."""
        hopeless = aim > 2 * mixture.cost or choose_split(self.master, mixture) is None
        return hopeless and not mixture.balanced

    def _solve(self, node: PriceNode, radius: float, stiffness: float, run: Run) -> Mixture | None:
        """The master around the centre, which goes back if the last proved prices are better."""
        self.work += _LP_WORK
        if stiffness:
            node.prices = max(node.prices, self._proved, key=self._model)
        return self.master.solve(node.prices, radius, stiffness, run)

    def _model(self, prices: Floats) -> float:
        """The Lagrangian as the known repairs show it: never below the true one."""
        return self.master.lagrangian(prices, self.master.least(prices))

    def _try(self, node: PriceNode, prices: Floats, error: float, run: Run) -> float:
        """Price the strata, and move the centre if a tenth of the promised rise is real.

        Returns the factor on the stiffness, as usual after a serious or a null step.
        """
        promised = self._model(prices)
        if self._search_work < max(_DESCENTS_A_SEARCH * self._descent_work, _CHEAP_SEARCH):
            self._search(node, prices, error, lambda _: False, run)
        else:
            self._descend(node, prices, error, run)
        here = self._model(node.prices)
        rise, promised = self._model(prices) - here, promised - here
        if rise < 0.1 * promised:
            return 1.3
        node.prices = prices
        return 0.5 if rise > 0.5 * promised else 1.0

    def _confirm(
        self, node: PriceNode, goal: NodeGoal, margin: float, most: float, run: Run
    ) -> bool:
        """Whether a global search finds the model right at the centre.

        The model exceeds the cutoff by ``margin`` there, and nowhere by more than ``most``.
        """
        if margin > 0.1 * goal.least:
            return self._search(node, node.prices, 0.9 * margin, lambda fall: fall > 0, run) <= 0
        error, stale = goal.error(-most), goal.cutoff(None) - node.bound
        node.thorough |= most >= -_SURELY_NEAR * goal.near or self._is_stale(stale, -most, goal)
        fall = self._search(
            node, node.prices, error / 2, lambda fall: fall > error or not node.thorough, run
        )
        return fall <= error

    def _search(
        self,
        node: PriceNode,
        prices: Floats,
        error: float,
        is_enough: Callable[[float], bool],
        run: Run,
    ) -> float:
        """Search every stratum's whole box, and bound the node; return how far the model falls.

        The search ends early once that fall ``is_enough`` of an answer.
        """
        master, owners = self.master, np.arange(len(self.master.mass))
        least, slack = master.least(prices), np.full(len(owners), error / master.mass.sum())
        search = BoxSearch(
            self.strata.programs(node.boxes, prices, owners), least - 0.8 * slack, 0.0, slack / 5
        )
        return self._pursue(node, prices, search, least, is_enough, run)

    def _pursue(
        self,
        node: PriceNode,
        prices: Floats,
        search: BoxSearch,
        least: Floats,
        is_enough: Callable[[float], bool],
        run: Run,
    ) -> float:
        """The steps of `_search`. If the run ends first, the node's next turn takes them up."""
        master, due = self.master, node.thorough and self.work > self._bound_due
        search.visit_all(run)
        while True:
            saved = (least - search.best) * search.found
            search.loosen(_PRECISION * saved * (least < UNSERVED))
            late = not due and search.work > _GRACE * self._descent_work
            if search.done or run.over or (late and is_enough(float(master.mass @ saved))):
                break
            search.advance(run)
        if run.over and not search.done:
            node.resume = partial(self._pursue, node, prices, search, least, is_enough)
        else:
            self._collect(search, np.arange(len(least)))
        if search.done:
            self._search_work = search.work
            self._bound_due = self.work + _ROOT_PATIENCE * max(search.work, _LEAST_SEARCH_WORK)
        node.pricing = Pricing(prices, search, master.lagrangian(prices, search.bounds))
        if node.pricing.bound > node.bound:
            node.bound, self._proved = node.pricing.bound, prices
            if run.proof:
                self.recorded += search.transcript.lines
                kept = [step for step in node.proof.steps if not isinstance(step, Prices)]
                node.proof.steps = [*kept, self.strata.proof(prices, search.transcript)]
        return float(master.mass @ saved)

    def _descend(self, node: PriceNode, prices: Floats, error: float, run: Run) -> None:
        """Add the repairs that descent finds from the cheapest known ones."""
        master, template, least = self.master, self.strata.template, self.master.least(prices)
        if not len(starts := self._starts(master.priced(prices), least)):
            return
        owners, factors = master.known.owners[starts], master.known.factors[starts]
        programs = self.strata.programs(node.boxes, prices, owners)
        scales = factors[:, template.program.scales[template.factors] - template.factors.start]
        # A box's relaxation errs by about its radius squared, which must not hide the gain.
        radius = np.clip(2 * np.sqrt(error / master.mass.sum()), _REACH / 5, _REACH)
        reach, ranges = radius * np.maximum(scales, _REACH), node.boxes[owners]
        near = np.stack([factors - reach, factors + reach], axis=1)
        slack = np.full(len(owners), error / master.mass.sum() + 1e-9)
        search = BoxSearch(
            programs, least[owners] - 1e-10, 0.0, slack, near.clip(ranges[:, :1], ranges[:, 1:])
        )
        search.visit_all(run)
        self._descent_work = search.work
        self._collect(search, owners)

    def _starts(self, costs: Floats, least: Floats) -> Ints:
        """Each stratum's cheapest known repair, and the next that are cheap and far from those."""
        owners, a, chosen = (
            self.master.known.owners,
            self.master.known.factors[:, : self.strata.levels],
            [],
        )
        left = np.flatnonzero(costs <= least[owners] + _NEARLY_CHEAPEST)
        left = left[np.argsort(costs[left], kind="stable")]
        for _ in range(_STARTS):
            _, first, owner = np.unique(owners[left], return_index=True, return_inverse=True)
            chosen.append(left[first])
            left = left[np.abs(a[left] - a[chosen[-1][owner]]).max(axis=1) > 2 * _REACH]
        return np.concatenate(chosen)

    def _collect(self, search: BoxSearch, owners: Ints) -> None:
        self.work, self.nodes = self.work + search.work, self.nodes + search.nodes
        self.master.add(owners[search.found], search.points[search.found])
