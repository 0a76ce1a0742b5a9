"""Column generation: good prices for one node of branch and price."""

from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

import numpy as np

from exactrepair.core.arrays import Floats
from exactrepair.solvers.exact.branching import choose_split
from exactrepair.solvers.exact.bundle import UNSERVED, Bundle
from exactrepair.solvers.exact.local import Limits, LocalSearch
from exactrepair.solvers.exact.master import Mixture, Pull, master
from exactrepair.solvers.exact.pricing import GlobalPricing, PriceNode


class _Effort(NamedTuple):
    """A descent for each shake, from repairs that lie far apart ``among`` a stratum's cheapest."""

    shakes: tuple[float, ...]
    among: int
    steps: int


# The next two groups were set by trials on about 30 real and seeded tables of 2 to 64 strata; no
# other value tried was clearly better. Prices are in dearest moves within a stratum.
_FROM_MARGINS = _Effort((0, 0.5, 1), 1, 12)
_INTO_THE_BOX = _Effort((0,) * 6, 30, 4)
_AT_EACH_STEP = _Effort((0, 0), 12, 4)
_NEAR = _Effort((0, 0, 0, 0, 0, 0, 0.03, 0.1, 0.3), 20, 20)  # in a flat valley, minima lie close
_FAR = _Effort((0, 0, 0, 0, 0, 1), 300, 12)  # a dear local minimum may have become the cheapest
_FAR_APART_KEPT = 8  # for a node's parts, beside as many cheap repairs as a stratum has cells
_MOST_CHECKS, _SHARE_FOR_CHECKS = 3, 0.1  # of the work of the search that they may spare

_FIRST_STIFFNESS, _STIFFNESS_AFTER_A_FALL = 0.2, 0.05
_AFTER_A_NULL_STEP, _AFTER_A_GOOD_STEP, _TO_LOOK_FURTHER = 1.2, 0.5, 0.02
_PRECISION = 0.35  # the error allowed, as a share of the distance to the cutoff
_FOR_THE_MASTER, _FOR_A_DESCENT, _FOR_A_SEARCH, _FOR_A_FALL = 0.05, 0.01, 0.2, 0.3  # of that error
_MARGIN_LEFT = 0.15  # past the cutoff, steps go on while they promise this share of the margin

_FIRST_RADIUS, _WIDEST_RADIUS = 1.0, 1e6  # only a node with no repair needs prices beyond the first
_AMPLE = 1.05  # of the cutoff: such a node's Lagrangian would rise for ever
_STEP_WORK = 700_000  # the Python around the master and the descents
_CHEAP_SEARCH = 3 * _STEP_WORK  # narrow strata are priced exactly, which saves more than this
_DESCENTS_A_SEARCH = 2  # so are many small ones, where a search costs only a few descents
_DESCENTS_A_CHECK = 10  # about the work of `_NEAR` and `_FAR`, in that of `_AT_EACH_STEP`


class NodeGoal(NamedTuple):
    """What a node's bound should reach, which is the share ``gap`` below the incumbent's cost.

    ``improve`` looks for a better incumbent in a mixture.
    """

    cutoff: Callable[[], float]
    gap: float
    improve: Callable[[Bundle, Mixture], None]

    @property
    def least(self) -> float:
        """The smallest error that matters."""
        return 0.1 * self.gap * self.cutoff() / (1 - self.gap)

    def error(self, value: float) -> float:
        """The error allowed in a Lagrangian of about this value."""
        return max(_PRECISION * (self.cutoff() - value), self.least)


class ColumnGeneration:
    """A proximal bundle method on one node's prices, whose cuts are repairs of the strata.

    Local descent supplies the repairs. A global search runs to prove the cutoff, or if it is cheap.
    Each method that may take long is a generator, which pauses between short steps.

    Attributes
    ----------
    mixture
        The last one, once the prices have converged, unless the node closed or the master failed.
    """

    def __init__(
        self, node: PriceNode, goal: NodeGoal, pricing: GlobalPricing, local: LocalSearch
    ) -> None:
        self._node, self._goal, self._pricing, self._local = node, goal, pricing, local
        self.bundle = Bundle(pricing.strata, node.boxes)
        self.mixture: Mixture | None = None
        self._master, self._solves = master(self.bundle), 0
        self._descents_before, self._usual_descents = local.work, 0

    @property
    def work(self) -> int:
        """That of the master. The searches count their own."""
        return self._master.work + self._solves * _STEP_WORK

    def converge(self) -> Iterator[None]:
        """Improve the prices until the node's bound passes the cutoff or is seen to stay below."""
        yield from self._begin()
        self.mixture = mixture = yield from self._steps()
        node, bundle = self._node, self.bundle
        self._centre(node.prices)
        cheap = bundle.cheapest(node.prices, bundle.strata.cells.shape[1])
        kept = np.union1d(cheap, bundle.far_apart(node.prices, _FAR_APART_KEPT, _FAR.among))
        kept = kept if mixture is None else np.union1d(kept, mixture.used)
        node.known = bundle.points.take(kept[kept >= 0])

    def _begin(self) -> Iterator[None]:
        """Find a repair in its box for each stratum that has one."""
        node, strata, goal = self._node, self.bundle.strata, self._goal
        inside, starts = self.bundle.holds(node.known), Bundle(strata, node.boxes)
        self.bundle.add(node.known.take(inside))
        starts.add(
            node.known.take(~inside) if len(inside) else self._local.margins(strata.constants)
        )
        effort = _INTO_THE_BOX if len(inside) else _FROM_MARGINS
        self._descend(node.prices, goal.error(node.estimate), effort, starts)
        if self.bundle.least(node.prices).max() >= UNSERVED:
            yield from self._search(node.prices, 0.02 * goal.cutoff(), hasty=True)

    def _steps(self) -> Generator[None, None, Mixture | None]:
        node, goal, model = self._node, self._goal, self.bundle.model
        stiffness, radius = _FIRST_STIFFNESS, _FIRST_RADIUS
        while node.bound < (aim := goal.cutoff()):
            if not (step := (yield from self._solve(Pull(stiffness, radius)))):
                return None
            here, there = model(node.prices), model(step.prices)
            wanted = max(goal.error(there) / 2, _MARGIN_LEFT * (here - aim))
            if there - here > wanted and here < _AMPLE * aim:
                stiffness *= yield from self._try(step.prices, there - here)
                continue
            if here < aim + goal.least:
                step, doubted = yield from self._look_further(Pull(stiffness, radius))
                if not step:
                    return None
                rise = step.cost - here + step.imbalance * _FIRST_RADIUS
                if rise <= goal.error(step.cost):
                    goal.improve(self.bundle, step)
                rises = rise > goal.error(step.cost) or (doubted and step.imbalance > 0)
                if rises and radius < _WIDEST_RADIUS:
                    stiffness, radius = stiffness / 4, radius * (2 if stiffness < 1e-2 else 1)
                    continue
            if (yield from self._confirm()):
                return step
            stiffness = max(stiffness, _STIFFNESS_AFTER_A_FALL)
        return None

    def _look_further(self, pull: Pull) -> Generator[None, None, tuple[Mixture | None, bool]]:
        """The master under a far weaker pull, and whether any imbalance is worth pricing out.

        That is so where no incumbent is near, or nothing splits.
        """
        step = yield from self._solve(pull._replace(stiffness=_TO_LOOK_FURTHER * pull.stiffness))
        if step and self._goal.cutoff() <= 2 * step.cost and choose_split(self.bundle, step):
            return step, False
        return (yield from self._solve(pull._replace(stiffness=0.0))), True

    def _centre(self, prices: Floats) -> None:
        node = self._node
        node.prices, node.least = prices, self.bundle.least(prices)
        node.estimate = self.bundle.model(prices)

    def _solve(self, pull: Pull) -> Generator[None, None, Mixture | None]:
        """The master around the centre. If the turn ends first, the next one tries again."""
        node = self._node
        while True:
            self._centre(node.prices)
            yield
            error, run = _FOR_THE_MASTER * self._goal.error(node.estimate), self._pricing.turn()
            mixture = self._master.solve(node.prices, pull, error, run)
            self._solves += 1
            if mixture or not run.over:
                return mixture

    def _try(self, prices: Floats, promise: float) -> Generator[None, None, float]:
        """Price the strata, and move the centre if a tenth of the promised rise is real.

        Returns the factor on the stiffness, as usual after a serious or a null step.
        """
        promised, before = self.bundle.model(prices), self._local.work
        if self._search_costs_under(_DESCENTS_A_SEARCH):
            yield from self._search(prices, 0.1 * promise)
        else:
            self._descend(prices, promise, _AT_EACH_STEP)
            self._usual_descents = self._local.work - before
        here = self.bundle.model(self._node.prices)
        rise, promise = self.bundle.model(prices) - here, promised - here
        if rise < 0.1 * promise:
            return _AFTER_A_NULL_STEP
        self._centre(prices)
        return _AFTER_A_GOOD_STEP if rise > 0.5 * promise else 1.0

    def _search_costs_under(self, descents: int) -> bool:
        """Whether a global search takes less work than so many steps' descents."""
        return self._pricing.typical < max(descents * self._usual_descents, _CHEAP_SEARCH)

    def _confirm(self) -> Generator[None, None, bool]:
        """Whether the model is right at the centre. Past the cutoff, only a proof will do."""
        goal, prices, typical = self._goal, self._node.prices, self._pricing.typical
        claimed, held = self.bundle.model(prices), self._local.work
        closes = claimed - goal.cutoff() > 0.1 * goal.least
        room = claimed - goal.cutoff() if closes else goal.error(claimed)
        if not closes and typical < self.work + held - self._descents_before:
            yield from self._search(prices, _FOR_A_SEARCH * room)
            return claimed - self.bundle.model(prices) <= room
        for _ in range(0 if self._search_costs_under(_DESCENTS_A_CHECK) else _MOST_CHECKS):
            for effort in (_NEAR, _FAR):
                self._descend(prices, room, effort)
                yield
            if claimed - self.bundle.model(prices) > _FOR_A_FALL * room:
                return False
            if not (closes and self._local.work - held < _SHARE_FOR_CHECKS * typical < np.inf):
                break
        margin = self.bundle.model(prices) - goal.cutoff()
        return not (closes and (yield from self._search(prices, 0.9 * margin, hasty=True)))

    def _search(
        self, prices: Floats, error: float, hasty: bool = False
    ) -> Generator[None, None, bool]:
        """Add what a global search finds; say if there was any."""
        least = self.bundle.least(prices)
        found = yield from self._pricing.search(self._node, prices, least, error, hasty)
        self.bundle.add(found)
        return bool(len(found.owners))

    def _descend(
        self, prices: Floats, error: float, effort: _Effort, others: Bundle | None = None
    ) -> None:
        """Add the repairs that descent finds from those of the bundle, or from ``others``."""
        bundle, source = self.bundle, self.bundle if others is None else others
        chosen = source.far_apart(prices, len(effort.shakes), effort.among)
        shakes = np.broadcast_to(np.array(effort.shakes, dtype=float), chosen.shape)
        repeated = np.tril(chosen[:, :, None] == chosen[:, None], -1).any(axis=2)
        used, least = (chosen >= 0) & (~repeated | (shakes > 0)), bundle.least(prices)
        found, costs = self._local.descend(
            bundle.strata.programs(bundle.boxes, prices),
            least,
            source.points.take(chosen[used]),
            shakes[used],
            Limits(effort.steps, _FOR_A_DESCENT * error / len(chosen)),
            self._pricing.turn(),
        )
        # A dearer local minimum is kept too, as a start at later prices.
        ceilings = least[found.owners] - 1e-10 if effort is _AT_EACH_STEP else np.inf
        bundle.add(found.take(costs < ceilings))
