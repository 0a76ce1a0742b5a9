"""The end of a node of branch and price: narrow each stratum by its prices, then one tree.

Where many repairs cost nearly the same, the last part of a gap takes very many nodes, and each
is hundreds of times quicker in the single tree. That tree is slow only to rule out distant repairs,
because it must do so for all strata at once. Prices rule those out for one stratum at a time: no
repair below the cutoff has a stratum whose priced cost exceeds its least by more than the gap.
"""

from collections.abc import Iterator
from enum import Enum
from functools import cached_property

import numpy as np

from exactrepair.core.run import Run
from exactrepair.proofs.records import Confine, ProofNode, Score
from exactrepair.solvers.exact.columns import ColumnGeneration, PriceNode, Pricing
from exactrepair.solvers.exact.joint import JointSearch, fits_whole
from exactrepair.solvers.exact.parts import Subproblems
from exactrepair.solvers.exact.search import BoxSearch, HullSearch

# Set on published and seeded tables of 2 to 16 strata. Gaps are shares of the cutoff.
_FEWEST_OPEN = 5  # nodes, at some time; a tree that stays thinner ends sooner by itself
_MOST_STRATA = 5  # with more, the single tree failed more often than it saved
_FIRST_GAP = 0.001  # the widest for the single tree
_BUDGET = 20  # for one tree, in the work of a mean node of branch and price
_AFTER_A_FAILURE = 0.6  # the widest gap from then on, beside that node's
_MOST_WASTE = 0.3  # of all other work, on trees that fail
# Narrowing also speeds the pricing below a node. So it begins at this many times the widest gap,
# and is done again wherever that share of the gap is left.
_NARROW_FROM, _NARROW_AGAIN = 8.0, 0.35
_ERROR = 0.15  # of the widest gap: the single tree makes up for so much error in a node's bound


class Verdict(Enum):
    """What is to become of a node."""

    BUSY = "it needs more steps"
    ENDED = "the single tree has ended, and the node has its bound"
    SPLIT = "it is too wide for the single tree"


class Handover:
    """Takes one node at a time, and learns from failures how wide a gap the single tree can close.

    Attributes
    ----------
    work, recorded
        The work of its searches so far, and the lines of their tapes that were kept for a proof.
    most_open
        The most nodes that were open at once, which the caller keeps up to date.
    """

    def __init__(self, part: Subproblems, generator: ColumnGeneration, gap: float) -> None:
        self._part, self._generator, self._gap = part, generator, gap
        self._strata, grid = generator.strata, generator.strata.whole.grid
        few = len(grid.constraints) == 1 and len(self._strata.unit) <= _MOST_STRATA
        self._widest = _FIRST_GAP * (few and fits_whole(grid))
        self.work = self.recorded = self.most_open = self._wasted = 0
        self._steps: Iterator[Verdict] = iter(())
        self._run = Run()
        self._ended: list[tuple[ProofNode, BoxSearch]] = []

    def goal(self, node: PriceNode, cutoff: float) -> tuple[float, float]:
        """The error that matters little in a node's bound, and the gap within which it is taken."""
        wasteful = self._wasted > _MOST_WASTE * (self._generator.work + self.work - self._wasted)
        if wasteful or self.most_open < _FEWEST_OPEN:
            return 0.0, 0.0
        near = np.clip(_NARROW_AGAIN * node.narrowed, self._widest, _NARROW_FROM * self._widest)
        return _ERROR * self._widest * cutoff, float(near) * cutoff

    def takes(self, node: PriceNode, cutoff: float) -> bool:
        """Whether the node is near enough to the cutoff. If so, it is the one to advance."""
        if node.pricing is None or not 0 < cutoff - node.pricing.bound < self.goal(node, cutoff)[1]:
            return False
        self._steps = self._finish(node, node.pricing, cutoff)
        return True

    def advance(self, run: Run) -> Verdict:
        """Take one short step."""
        self._run = run
        return next(self._steps, Verdict.SPLIT)

    def graft(self) -> None:
        """In the proof, put each single tree that ended under its node."""
        named = bool(self._strata.template.scores)
        while self._ended:
            proof, search = self._ended.pop()
            root = self._joint.trees(search)[0].root
            proof.steps += [step for step in root.steps if not (named and isinstance(step, Score))]
            proof.variable, proof.at, proof.children = root.variable, root.at, root.children

    @cached_property
    def _joint(self) -> JointSearch:
        return JointSearch(self._part, self._gap)

    def _finish(self, node: PriceNode, pricing: Pricing, cutoff: float) -> Iterator[Verdict]:
        node.narrowed = gap = 1 - pricing.bound / cutoff
        yield from self._narrow(node, pricing, cutoff)
        if gap > self._widest:
            return
        strata, joint = self._strata, self._joint
        box = np.empty((2, strata.numbers.size))
        box[:, strata.numbers] = node.boxes.swapaxes(0, 1) * strata.factor_units
        joint.restart(box)
        budget = _BUDGET * self._generator.work / self._generator.bounded
        while not joint.search.done and joint.search.work < budget:
            before = joint.search.work
            joint.advance(self._run)
            joint.record()
            self.work += joint.search.work - before
            yield Verdict.BUSY
        if not joint.search.done:
            self._wasted += joint.search.work
            self._widest = _AFTER_A_FAILURE * gap
            return
        node.bound = max(node.bound, min(cutoff, joint.bounds[0] / strata.cost_unit))
        self._ended += [(node.proof, joint.search)] * self._run.proof
        self.recorded += joint.search.transcript.lines
        yield Verdict.ENDED

    def _narrow(self, node: PriceNode, pricing: Pricing, cutoff: float) -> Iterator[Verdict]:
        """Shrink the node's boxes to what may cost less than the cutoff."""
        strata, master = self._strata, self._generator.master
        ceilings = pricing.search.bounds + (cutoff - pricing.bound) / master.mass
        hulls = master.hulls(node.boxes, pricing.prices, ceilings)
        search = HullSearch(pricing.search.programs, ceilings, hulls)
        while not search.done:
            before = search.work
            search.advance(self._run)
            self.work += search.work - before
            yield Verdict.BUSY
        self._part.state.nodes += search.nodes
        if search.unfinished.any():  # Its record is full.
            return
        node.boxes = search.hulls.clip(node.boxes[:, :1], node.boxes[:, 1:])
        if self._run.proof:
            self.recorded += search.transcript.lines
            both = (
                strata.proof(pricing.prices, one.transcript) for one in (pricing.search, search)
            )
            node.proof.steps.append(Confine(cutoff * strata.cost_unit / strata.whole.unit, *both))
