"""A node of branch and price, and the global search of its strata that proves its bound."""

from collections.abc import Callable, Generator
from dataclasses import dataclass

import numpy as np

from exactrepair.core.arrays import Floats
from exactrepair.core.run import Run
from exactrepair.proofs.records import Prices, ProofNode
from exactrepair.solvers.exact.branching import Split
from exactrepair.solvers.exact.bundle import UNSERVED
from exactrepair.solvers.exact.program import Points
from exactrepair.solvers.exact.search import BoxSearch
from exactrepair.solvers.exact.strata import PricedStrata

_TO_SEE_NOTHING = 0.8  # of the error; the rest is for the precision of a repair that is found
_AFTER_A_FIND = 0.35  # of what it saves: the model was wrong by that much, and may lose this too
_MEMORY = 0.5  # the weight of earlier searches in the typical work of one
_MOST_RECORDED = 75_000_000  # lines: 3 GB; at up to 25 bytes of text each, they fit a proof

Turn = Callable[[], Run]
"""Gives the limits of the present turn, in steps that may span several."""


@dataclass(eq=False)
class PriceNode:
    """The ranges of each stratum's factors, and what is known about them.

    Attributes
    ----------
    least, estimate
        Each stratum's least known cost at the ``prices``, and the Lagrangian that this suggests.
    known
        Repairs to start from, which may lie outside the boxes.
    bound
        What a global search has proved, here or in a node above.
    split
        Where to split it, once its prices have converged.
    """

    boxes: Floats
    prices: Floats
    least: Floats
    estimate: float
    known: Points
    bound: float
    proof: ProofNode
    split: Split | None = None


class GlobalPricing:
    """Searches all strata at some prices. Only this gives a bound, and it rests on nothing else.

    Attributes
    ----------
    work, nodes
        Those of all searches.
    is_full
        Whether further searches would take too much memory for their proof.
    is_busy
        Whether a search has paused between two of its steps.
    typical
        About the work of a search that runs to its end; infinite until one has.
    """

    def __init__(self, strata: PricedStrata, turn: Turn) -> None:
        self.strata, self.turn, self.typical = strata, turn, np.inf
        self.work = self.nodes = self._recorded = 0
        self.is_busy = self.is_full = False

    def search(
        self, node: PriceNode, prices: Floats, least: Floats, error: float, hasty: bool = False
    ) -> Generator[None, None, Points]:
        """Try to prove the costs ``least`` within an error; return the cheaper repairs it finds.

        The node gets the bound. A ``hasty`` search ends at the first such repair.
        """
        strata, self.is_busy = self.strata, True
        # A light stratum is as hard to search as a heavy one, so it gets more than its share.
        slack = error / np.sqrt(strata.mass) / np.sqrt(strata.mass).sum()
        ceilings, precision = least - _TO_SEE_NOTHING * slack, (1 - _TO_SEE_NOTHING) * slack
        search = BoxSearch(strata.programs(node.boxes, prices), ceilings, 0.0, precision)
        while not search.done:
            if hasty and search.found.any() and search.visited[search.unfinished].all():
                break
            work, nodes = search.work, search.nodes
            search.advance(self.turn())
            search.loosen(_AFTER_A_FIND * (least - search.best) * search.found * (least < UNSERVED))
            self.work += search.work - work
            self.nodes += search.nodes - nodes
            if self.turn().over:  # It may be the last turn.
                self._enter(node, prices, search)
            yield
        else:
            earlier = search.work if self.typical == np.inf else self.typical
            self.typical = _MEMORY * earlier + (1 - _MEMORY) * search.work
        if self._enter(node, prices, search):
            self._recorded += search.transcript.lines
        self.is_full |= search.transcript.is_full or self._recorded > _MOST_RECORDED
        found, self.is_busy = np.flatnonzero(search.found), False
        return Points(found, search.points[found, : strata.template.variables])

    def _enter(self, node: PriceNode, prices: Floats, search: BoxSearch) -> bool:
        """Give the node the search's bound so far, unless it has a better one; say which."""
        if (bound := self.strata.lagrangian(prices, search.bounds)) < node.bound:
            return False
        node.bound = bound
        if self.turn().proof:
            kept = [step for step in node.proof.steps if not isinstance(step, Prices)]
            node.proof.steps = [*kept, self.strata.proof(prices, search.transcript)]
        return True
