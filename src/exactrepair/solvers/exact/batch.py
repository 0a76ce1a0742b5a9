"""The order in which a batch of blocks is worked on."""

from functools import cached_property

import numpy as np

from exactrepair.core.arrays import Floats, Ints
from exactrepair.core.grid import Grid
from exactrepair.core.run import Run
from exactrepair.solvers.descent import descend
from exactrepair.solvers.exact.division import Division
from exactrepair.solvers.exact.joint import JointSearch, fits_whole
from exactrepair.solvers.exact.parts import Subproblems
from exactrepair.solvers.exact.price import PricedSearch
from exactrepair.solvers.exact.rank import exceeds_rank
from exactrepair.solvers.exact.search import WORK_A_SECOND
from exactrepair.solvers.exact.state import SearchState
from exactrepair.solvers.exact.strata import searchable_division
from exactrepair.transport.finish import flow_plan
from exactrepair.transport.network import network

# The single tree's size multiplies with each stratum, while branch and price adds them. On 30 real
# and seeded tables of 2 to 8 strata, the single tree mostly won if it ended within this head start,
# which is divided by the strata, and mostly lost if not.
_JOINT_HEAD_START = 120_000_000
_TIED_HEAD_START = 1_500_000_000  # under several constraints, whose ties slow branch and price
_IF_ONLY_Z = 6  # times the head start: where only Z changes, few factors admit a repair
_JOINT_SHARE = 2  # later, its work for each unit of branch and price's, times the strata squared
# A tree closes suddenly, so its gap says little at first. After this much work, its share falls
# as far as its gap is behind the other's, down to this part.
_PATIENCE, _IF_FAR_BEHIND = 100_000_000, 0.1
_SHARE_IF_AHEAD = 2.0  # under several constraints
_MOST_STRATA_FOR_JOINT = 12  # under one constraint; under several, branch and price may give up
_PROMISING, _SECONDS_OF_PROMISE = 0.5, 20.0  # of the gap; wide strata may never be proved
_BATCH_CELLS = 40_000  # keeps the arrays of one batch's boxes small
_SETTLING = 1.01  # of the gap: making a repair exact adds a little to its cost


def searchable(grid: Grid) -> bool:
    """Whether the grid's blocks, or else their strata, fit the compiled search."""
    return fits_whole(grid) or searchable_division(grid) is not None


def in_batches(state: SearchState, blocks: Ints, gap: float, run: Run) -> list["Batch"]:
    """Some blocks, in batches. Blocks that rules couple stay together."""
    step = (
        len(state.blocks) if state.grid.coupled else max(1, _BATCH_CELLS // state.grid.block_size)
    )
    return [
        Batch(state, blocks[at : at + step], gap, run.deadline)
        for at in range(0, len(blocks), step)
    ]


class Batch:
    """Some blocks of a grid, and the searches on them.

    Each block is first searched whole. Where its strata trade mass and that does not end soon,
    branch and price joins in, and the two share repairs. Work is counted, never timed, so a run
    that ends well before its limit gives the same answer on any number of threads.
    """

    def __init__(self, state: SearchState, blocks: Ints, gap: float, deadline: float) -> None:
        self.state, self.blocks, self.gap, self._deadline = state, blocks, gap, deadline
        self._parts = Subproblems(state, blocks)
        self._division = searchable_division(state.grid)
        self._strata = self._division.strata if self._division else 1
        self._priced: dict[int, PricedSearch] = {}
        self._several, self._rounds = len(state.grid.constraints) > 1, 0
        head_start = _TIED_HEAD_START if self._several else _JOINT_HEAD_START / self._strata
        fixed = map(state.grid.structure.is_fixed, state.grid.constraints[0][:2])
        self._credit = head_start * len(self._parts) * (_IF_ONLY_Z if all(fixed) else 1)

    @cached_property
    def _joint(self) -> JointSearch | None:
        many = self._division and self._strata > _MOST_STRATA_FOR_JOINT and not self._several
        if many or not fits_whole(self.state.grid):
            return None
        return JointSearch(self._parts, self.gap)

    @property
    def costs(self) -> Floats:
        return self._parts.costs if self._joint is None else self._joint.costs

    @property
    def seconds(self) -> float:
        """The work so far, in seconds of a typical core. It is counted, not timed."""
        joint = 0 if self._joint is None else self._joint.search.work
        return (joint + sum(search.work for search in self._priced.values())) / WORK_A_SECOND

    @property
    def is_promising(self) -> bool:
        """Whether branch and price expects to prove far more than is proved, and is yet young."""
        if not self._priced or self.seconds > _SECONDS_OF_PROMISE:
            return False
        costs, bounds = self._ceilings, self._parts.bounds
        return any(
            costs[block] - search.estimate < _PROMISING * (costs[block] - bounds[block])
            for block, search in self._priced.items()
        )

    @property
    def is_full(self) -> bool:
        """Whether a search has ended because its record for a proof can take no more."""
        joint = self._joint is not None and self._joint.search.transcript.is_full
        return joint or any(search.is_full for search in self._priced.values())

    def advance(self, run: Run) -> bool:
        """Take one short step; False if nothing more can be proved."""
        if not (self._rounds or self._priced or run.proof):  # The test of the rank has no proof.
            self.state.prove(self.blocks[exceeds_rank(self._parts.grid())], np.inf)
        blocks = self._open()
        joint = len(blocks) and self._joint is not None and not self._joint.search.done
        priced = [block for block in blocks if not self._exhausted(block)] if self._division else []
        if joint and (not priced or self._joint_is_due):
            self._advance_joint(run)
        elif priced and self._division:
            self._advance_priced(min(priced, key=self._priced_work), self._division, run)
        return bool(joint or priced)

    def record(self) -> None:
        if self._joint is not None:
            self._joint.record()

    @property
    def _ceilings(self) -> Floats:
        """The `costs`, made finite where no repair is known."""
        return np.minimum(self.costs, self._parts.ceilings(self.gap))

    def _open(self) -> Ints:
        closed = self._parts.bounds >= self.costs * (1 - self.gap * _SETTLING)
        return np.flatnonzero(~closed)

    def _exhausted(self, block: int) -> bool:
        return block in self._priced and self._priced[block].done

    def _priced_work(self, block: int) -> int:
        return self._priced[block].work if block in self._priced else 0

    @property
    def _joint_is_due(self) -> bool:
        search = None if self._joint is None else self._joint.search
        return search is not None and search.work + search.task_work < self._credit

    def _advance_joint(self, run: Run) -> None:
        assert self._joint is not None
        self._joint.advance(run)
        self._rounds += 1
        if self._rounds.bit_count() == 1 and not self._joint.search.done:
            self._descend(self._joint, run)

    def _descend(self, joint: JointSearch, run: Run) -> None:
        """With several constraints or no repair yet, fixing one factor seldom gives a repair."""
        needy = np.isinf(self.costs) | self._several
        for owner in np.flatnonzero(
            joint.search.unfinished & joint.search.visited & needy
        ).tolist():
            if run.over:
                return
            block = self._parts.grid(slice(owner, owner + 1))
            flow = descend(block, block.p if self._rounds == 1 else joint.guess(owner), run)
            if flow is not None and flow.cost < self.costs[owner]:
                self.state.offer(flow_plan(block, network(block), flow.arcs))

    def _advance_priced(self, block: int, division: Division, run: Run) -> None:
        self.record()
        if block not in self._priced:
            part = self._parts.only(block)
            self._priced[block] = PricedSearch(
                part, division.of(part.grid()), self.gap, run, self._deadline
            )
        before = self._priced_work(block)
        self._priced[block].advance(run)
        self._credit += self._joint_share(block) * (self._priced_work(block) - before)

    def _joint_share(self, block: int) -> float:
        """The single tree's work for each unit of branch and price's."""
        if self._joint is None:
            return 0.0
        share = _JOINT_SHARE / self._strata**2
        best = self._ceilings[block]
        own, other = best - self._joint.bounds[block], best - self._priced[block].estimate
        if own <= max(other, 0.0):
            return max(share, _SHARE_IF_AHEAD * self._several)
        is_young = self._joint.search.work < _PATIENCE
        return share if is_young else share * max(other / own, _IF_FAR_BEHIND)
