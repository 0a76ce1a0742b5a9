"""What a solve found and claims: the data of a result."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import pandas as pd

from exactrepair.core.dependence import Dependence, dependence
from exactrepair.core.errors import RepairError
from exactrepair.core.plan import Plan
from exactrepair.core.run import Status, relative_gap
from exactrepair.proofs.records import Potentials, Recorded, unfold
from exactrepair.results.frames import plan_frame, table_frame
from exactrepair.tables.problem import Problem

BOUND_ROUNDING = 1e-6
"""The share by which a solver's rounding may put a bound above the optimum."""

PROVED_BOUNDS: "WeakKeyDictionary[Claim, float]" = WeakKeyDictionary()
"""The bounds that this process proved or checked. A copy or a loaded result is not among them."""

NO_PARTIAL_PROOF = "a partial repair (tolerance or budget) has no proof"


@dataclass(frozen=True, eq=False, repr=False)
class Claim:
    """A repair, and what is claimed about it. `Result` adds what can be done with them.

    Attributes
    ----------
    moves
        The plan in integer codes; None where no repair was found. `plan` shows it in labels.
    status
        ``optimal``, ``local``, ``time_limit``, ``interrupted``, ``infeasible`` or ``not_found``.
    cost
        The transport cost of the plan.
    bound
        A proved lower bound on the optimum, or None. Under a budget, it bounds the cost of any
        repair that leaves as little dependence.
    history
        One record an iteration for methods that iterate. For the others, one for each improvement:
        its ``seconds``, ``cost`` and ``bound``.
    statistics
        ``nodes`` searched, the ``root_bound`` before any branching, and ``seconds_to_best``.
    tolerance, budget
        For a partial repair: the most CMI that may remain, or the most that it may cost.
    asked_gap
        The gap within which the result was to count as optimal.
    chance
        Computes `chance_cost` on first use.
    recorded
        What the solver recorded of its bound's proof; None if it was not asked to.
    prove_again
        Where one side changes: solves the problem again, for the potentials that prove its bound.
    """

    problem: Problem
    moves: Plan | None
    status: Status
    cost: float | None
    bound: float | None
    method: str
    seconds: float
    history: tuple[Mapping[str, float], ...] = ()
    note: str = ""
    tolerance: float | None = None
    budget: float | None = None
    asked_gap: float = 1e-4
    statistics: Mapping[str, float] = field(default_factory=dict)
    chance: Callable[[], float | None] | None = None
    recorded: Recorded = None
    prove_again: Callable[[], Recorded] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A search's records may hold functions, and stay in the process that made them."""
        return vars(self) | {"recorded": None}

    def potentials(self, again: bool = True) -> Iterator[Potentials]:
        """Dual solutions of a one-sided problem: those recorded, then those of a new solve."""
        records = unfold((self.recorded, self.prove_again if again else None))
        return (record for record in records if isinstance(record, Potentials))

    @property
    def gap(self) -> float | None:
        """``(cost - bound) / cost``; 0 at cost 0; None without a plan and a bound."""
        return relative_gap(self.cost, self.bound)

    @property
    def partial(self) -> bool:
        """Whether some dependence was allowed to remain."""
        return self.budget is not None or bool(self.tolerance)

    @cached_property
    def chance_cost(self) -> float | None:
        """What the repair would cost by chance alone, where that is quick to find; else None.

        `significance` finds it for any problem.
        """
        return None if self.chance is None else self.chance()

    @cached_property
    def table(self) -> pd.DataFrame | None:
        """The repaired distribution: a row for each cell with mass, and its ``weight``.

        Where the problem has a column called ``weight``, the mass is called ``weight_``.
        """
        return None if self.moves is None else table_frame(self.problem, self.moves)

    @cached_property
    def plan(self) -> pd.DataFrame | None:
        """The moves, the mass that stays included.

        ``plan["from"]`` and ``plan["to"]`` are frames of labels; ``plan["mass"]`` sums to 1.
        """
        return None if self.moves is None else plan_frame(self.problem, self.moves)

    @cached_property
    def before(self) -> tuple[Dependence, ...]:
        """The table's dependence by stratum, for each constraint."""
        problem = self.problem
        return tuple(dependence(problem.cells, problem.mass, axes) for axes in problem.axes)

    @cached_property
    def after(self) -> tuple[Dependence, ...]:
        """The repaired distribution's dependence by stratum, for each constraint."""
        plan = self.require_plan()
        return tuple(dependence(plan.target, plan.mass, axes) for axes in self.problem.axes)

    @property
    def cmi_before(self) -> float:
        """The table's conditional mutual information, in nats; the largest, if several."""
        return max(item.cmi for item in self.before)

    @property
    def cmi_after(self) -> float | None:
        """As `cmi_before`, for the repaired distribution."""
        return None if self.moves is None else max(item.cmi for item in self.after)

    def require_plan(self) -> Plan:
        """`moves`, or an error that says why there are none."""
        if self.moves is None:
            raise RepairError(
                f"this result holds no repair (status {self.status}). {self.note}".strip()
            )
        return self.moves
