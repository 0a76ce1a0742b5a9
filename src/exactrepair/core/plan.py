"""A sparse transport plan."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from exactrepair.core.arrays import Bools, Floats, Ints, group, group_rows, sum_by
from exactrepair.core.problem import CellProblem


@dataclass(frozen=True, eq=False)
class Plan:
    """Moves of mass between cells, the mass that stays included. ``mass`` sums to 1.

    Attributes
    ----------
    source
        Indices into the problem's ``cells``.
    target
        One row of codes a move.
    """

    source: Ints
    target: Ints
    mass: Floats

    @classmethod
    def identity(cls, problem: CellProblem) -> "Plan":
        """The plan that changes nothing."""
        return cls(np.arange(len(problem.cells)), problem.cells, problem.mass)

    @classmethod
    def joined(cls, plans: Sequence["Plan"]) -> "Plan":
        """All the moves of ``plans``, one plan after another."""
        parts = ((plan.source, plan.target, plan.mass) for plan in plans)
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def merge(cls, plans: Sequence["Plan"]) -> "Plan":
        """All the moves of ``plans`` with positive mass, summed and sorted by source and target."""
        every = cls.joined(plans)
        used = every.take(every.mass > 0)
        source, target, mass = used.source, used.target, used.mass
        ids, member = group([source, *target.T], len(source))
        return cls(source[member], target[member], sum_by(ids, mass))

    def take(self, moves: Bools) -> "Plan":
        """The chosen moves."""
        return Plan(self.source[moves], self.target[moves], self.mass[moves])

    def cost(self, problem: CellProblem) -> float:
        return float(self.mass @ problem.cost.between(problem.cells[self.source], self.target))

    def repaired(self) -> tuple[Ints, Floats]:
        """Q: its distinct cells in lexicographic order, and their mass."""
        ids, member = group_rows(self.target)
        return self.target[member], sum_by(ids, self.mass)
