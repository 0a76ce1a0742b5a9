"""The frozen result of a solve."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from exactrepair.core.arrays import Floats
from exactrepair.core.dependence import RESIDUAL_LIMIT
from exactrepair.core.errors import InputError, SolverError, unknown
from exactrepair.core.plan import Plan
from exactrepair.core.run import SMALLEST_GAP, Outcome, Run, Status, relative_gap
from exactrepair.core.verify import (
    Verification,
    check_form,
    check_marginal,
    check_moves,
    check_rules,
    within,
)
from exactrepair.files.atomic import PathLike, atomic
from exactrepair.results.claim import BOUND_ROUNDING, NO_PARTIAL_PROOF, Claim
from exactrepair.results.frames import RepairFactors, factor_frames
from exactrepair.rows.apply import apply_plan
from exactrepair.rows.counted import count_rows
from exactrepair.tables.problem import Problem

if TYPE_CHECKING:
    from exactrepair.checker import Interval
    from exactrepair.results.document import Text


@dataclass(frozen=True, eq=False, repr=False)
class Result(Claim):
    """A repair, and what is proved about it. `solve`, `repair` and `load` return one.

    Printed, it gives its `summary`. Its main attributes are ``status``, ``cost``, ``bound``,
    `gap`, `table` and `plan`.
    """

    def to_array(self) -> Floats:
        """The repaired distribution Q, shaped as the array or with one axis for each column."""
        return self.problem.repaired_array(self.require_plan())

    def factors(self, constraint: int = 0) -> RepairFactors:
        """The repair as the product ``Q(x, y, z) = a(x | z) b(y, z)``.

        Parameters
        ----------
        constraint
            The place of the constraint, where the problem has several.

        Returns
        -------
        RepairFactors
            Two frames of labels, each with its ``weight``: ``a`` and ``b``.

        Examples
        --------
        >>> result = er.solve(er.Problem.from_array([[4, 2], [1, 1]], 0, 1, change=[1]))
        >>> result.factors().a["weight"].tolist()
        [0.75, 0.25]
        """
        if self.partial:
            raise InputError("a partial repair is no product, so it has no factors")
        if constraint not in range(len(self.problem.axes)):
            raise unknown("constraint", constraint, range(len(self.problem.axes)))
        return factor_frames(self.problem, self.require_plan(), self.problem.axes[constraint])

    def apply(self, frame: Any, seed: int = 0, *, key: Any = None) -> Any:
        """The same rows in the same order, repaired.

        Whole rows can seldom be exactly independent. A pandas frame comes back with their
        `remaining_cmi` in ``attrs["remaining_cmi"]``.

        Parameters
        ----------
        frame
            The rows that were solved, or new ones.
        seed
            Chooses which of a cell's rows move.
        key
            A column that identifies each row. A row's answer then depends on its key, its values
            and the seed alone, whatever the batch.

        Returns
        -------
        frame
            Of the kind that was given.

        Examples
        --------
        >>> rows = {"sex": list("fmmm"), "hired": [0, 1, 1, 1]}
        >>> er.repair(rows, "sex _||_ hired", ["hired"]).apply(rows)["hired"].tolist()
        [1, 1, 1, 1]
        """
        plan, exact = self.require_plan(), not self.partial
        return apply_plan(self.problem, plan, frame, seed, key=key, budget=self.budget, exact=exact)

    def remaining_cmi(self, frame: Any) -> float:
        """The CMI of any rows, read with the problem's bins and weight; the largest, if several."""
        return count_rows(self.problem, frame).cmi

    def verify(self, frame: Any = None, proof: PathLike | None = None) -> Verification:
        """Check the plan, its cost and its independence from the definitions, and then the bound.

        Where one side changes, the bound is always proved again. Any other bound needs a ``proof``.

        Parameters
        ----------
        frame
            If given, also check that this is the table that was solved. Weights count only if
            they were one of its columns.
        proof
            A file from `write_proof`. It must be valid, be about this problem, and prove the bound.

        Returns
        -------
        Verification
            True when every check holds. Printed, it says what was checked, and whether that
            includes the bound.

        Examples
        --------
        >>> result = er.solve(er.Problem.from_array([[3, 1], [1, 3]], 0, 1, change=[1]))
        >>> found = result.verify()
        >>> bool(found), found.bound_checked
        (True, True)
        """
        from exactrepair.results.verification import verify

        return verify(self, frame, proof)

    def write_proof(self, path: PathLike) -> "Interval":
        """Write a proof of the interval that holds the optimum, for `verify` or ``checker.py``.

        Unless only one side changes, the result must come from ``solve(..., proof=True)``.

        Parameters
        ----------
        path
            The file, which is gzipped text. It holds the table's counts.

        Returns
        -------
        Interval
            The claim, as exact fractions: ``lower``, ``upper`` and ``infeasible``.

        Examples
        --------
        >>> result = er.solve(er.Problem.from_array([[1, 0], [0, 1]], 0, 1), proof=True)
        >>> claim = result.write_proof("x.proof.gz")
        >>> claim.lower < 2**0.5 - 1 < claim.upper
        True
        """
        from exactrepair.proofs.writer import write_proof

        if self.partial:
            raise InputError(NO_PARTIAL_PROOF)
        if self.recorded is None and self.prove_again is None:
            raise InputError("no proof was recorded; solve with proof=True (--proof FILE)")
        recorded = self.prove_again if self.recorded is None else self.recorded
        with atomic(path) as draft:
            return write_proof(draft, self.problem, self.moves, recorded, self.asked_gap)

    def save(self, path: PathLike) -> None:
        """Write the result to ``path``, for `load`. It holds the table's counts, but no rows."""
        from exactrepair.results.storage import save

        save(self, path)

    def summary(self) -> "Text":
        """The result in words and small tables: a string that a notebook shows as HTML."""
        from exactrepair.results.summary import summary

        return summary(self)

    def to_dict(self) -> dict[str, Any]:
        """The summary's figures, as ``exactrepair solve --json`` prints them."""
        from exactrepair.results.figures import figures

        return figures(self)

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML page for a reader who will not run the tool."""
        from exactrepair.results.report import write_report

        write_report(self, path)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def conclude(
    problem: Problem,
    outcome: Outcome,
    run: Run,
    method: str,
    seconds: float,
    tolerance: float | None = None,
    budget: float | None = None,
) -> Result:
    """Turn a solver's outcome into a result, with the status that its bound supports.

    Raises
    ------
    SolverError
        If the plan is not a repair, or the bound is above the plan's cost.
    """
    plan, cost, bound = outcome.plan, None, outcome.bound
    if plan is not None:
        plan = Plan.merge([plan])
        _require_sound(problem, plan, method)
        cost = plan.cost(problem)
        if bound is not None:
            bound = _settled_bound(problem, bound, cost, method)
        elif cost == 0 and budget is None:
            bound = 0.0
    gap = relative_gap(cost, bound)
    if bound == np.inf:
        status, bound = Status.INFEASIBLE, None
    elif gap is not None and gap <= max(run.gap, SMALLEST_GAP):
        status = Status.OPTIMAL
    elif outcome.stopped:
        status = Status.INTERRUPTED if run.interrupt.is_set() else Status.TIME_LIMIT
    else:
        status = Status.NOT_FOUND if plan is None else Status.LOCAL
    bound = None if bound is None else float(bound)
    record = (method, seconds, outcome.history, outcome.note, tolerance, budget, float(run.gap))
    result = Result(problem, plan, status, cost, bound, *record, dict(outcome.statistics))
    if cost is not None:
        _require_goal(result, cost)
    return result


def is_repair(problem: Problem, plan: Plan) -> bool:
    """Whether `conclude` would accept a plan as a full repair."""
    try:
        conclude(problem, Outcome(plan), Run(), "", 0.0)
    except SolverError:
        return False
    return True


def _no_repair(method: str, reason: str) -> SolverError:
    return SolverError(f"method {method!r} gave a plan that is no repair: {reason}")


def _require_sound(problem: Problem, plan: Plan, method: str) -> None:
    for check in (check_form, check_marginal, check_moves):
        if not (found := check(problem, plan)).ok:
            raise _no_repair(method, found.detail)
    for found in check_rules(problem, plan):
        if not found.ok:
            raise _no_repair(method, found.detail)


def _require_goal(result: Result, cost: float) -> None:
    """Independence or, for a partial repair, the limit that stands in its place."""
    if result.budget is not None and not within(cost, result.budget):
        raise _no_repair(result.method, f"it costs {cost:.9g}, above the budget")
    for constraint, left in zip(result.problem.constraints, result.after, strict=True):
        if result.tolerance and not within(left.cmi, result.tolerance):
            raise _no_repair(result.method, f"the CMI of {constraint} is {left.cmi:.9g}")
        if not (result.partial or left.residual < RESIDUAL_LIMIT):
            raise _no_repair(result.method, f"the residual of {constraint} is {left.residual:.1e}")


def _settled_bound(problem: Problem, bound: float, cost: float, method: str) -> float:
    """The bound, brought into [0, cost] where only rounding put it outside."""
    cheapest = [column.cheapest for column in problem.cost.columns if column is not None]
    unit = min((move for move in cheapest if 0 < move < np.inf), default=1.0)
    if not bound <= cost * (1 + BOUND_ROUNDING) + 1e-9 * unit:
        raise SolverError(
            f"method {method!r} claimed the bound {bound:.9g} beside a repair that costs "
            f"{cost:.9g}; the bound is wrong"
        )
    return max(0.0, min(bound, cost))
