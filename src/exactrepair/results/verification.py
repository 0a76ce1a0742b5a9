"""Check everything that a result shows and claims against its plan."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from exactrepair.core import verify as definitions
from exactrepair.core.arrays import group_rows, sum_by
from exactrepair.core.errors import InputError, TooLargeError
from exactrepair.core.plan import Plan
from exactrepair.core.run import SMALLEST_GAP, Status, relative_gap
from exactrepair.core.text import describe
from exactrepair.core.verify import Check, Verification
from exactrepair.files.atomic import PathLike
from exactrepair.results.claim import BOUND_ROUNDING, NO_PARTIAL_PROOF, PROVED_BOUNDS, Claim
from exactrepair.results.frames import plan_frame, table_frame
from exactrepair.rows.counted import count_rows
from exactrepair.tables.encode import unseen_code

_WITHOUT_PLAN = (Status.INFEASIBLE, Status.NOT_FOUND, Status.TIME_LIMIT, Status.INTERRUPTED)
_WITH_PLAN = (Status.OPTIMAL, Status.LOCAL, Status.TIME_LIMIT, Status.INTERRUPTED)
_BOUND_PROVED = "The lower bound was checked too."
_BOUND_TRUSTED = (
    "The lower bound's proof was not checked: it rests on the solver's search. "
    "Solve with proof=True (--proof FILE) for one that can be."
)
_MOST_ROUNDING = 1e-3
"""Of a bound. A cell of 1e-12 beside one of 1 is known to about four digits."""
_PROOF_ROUNDING = 2e-5
"""The most of a bound, as a share of the cost, that writing its proof in fractions may give up."""


def verify(result: Claim, frame: Any = None, proof: PathLike | None = None) -> Verification:
    """See `Result.verify`."""
    if proof is not None and result.partial:
        raise InputError(NO_PARTIAL_PROOF)
    checks = [*([] if frame is None else [_check_data(result, frame)]), *check_repair(result)]
    if any(check.name == "plan" and not check.ok for check in checks):
        return Verification(tuple(checks), remark="The plan and bound were checked no further.")
    remarks = ["A partial repair does not claim independence."] if result.partial else []
    remarks += ["There is no plan to check."] if result.moves is None else []
    claimed = math.inf if result.status == Status.INFEASIBLE else result.bound
    if claimed is None and proof is None:
        return Verification(
            tuple(checks), remark=" ".join([*remarks, "No lower bound is claimed."])
        )
    check, proved = _check_bound(result, claimed or 0.0, proof)
    found = Verification((*checks, check))
    if found and proved is not None and result.bound is not None and not result.partial:
        PROVED_BOUNDS[result] = max(PROVED_BOUNDS.get(result, 0.0), min(proved, result.bound))
    remarks += [_BOUND_TRUSTED if proved is None else _BOUND_PROVED] if check.ok else []
    return Verification(found.checks, check.ok and proved is not None, " ".join(remarks))


def check_repair(result: Claim) -> Iterator[Check]:
    """Every check but that of the lower bound."""
    problem, plan = result.problem, result.moves
    if plan is not None:
        yield (form := definitions.check_form(problem, plan))
        if not form.ok:
            return
        cost = definitions.plan_cost(problem, plan)
        yield definitions.check_marginal(problem, plan)
        yield definitions.check_moves(problem, plan)
        yield from definitions.check_rules(problem, plan)
        yield from _check_goal(result, plan, cost)
        yield _check_cost(result, cost)
        yield _check_frames(result, plan)
    yield _check_status(result)


def _check_goal(result: Claim, plan: Plan, cost: float) -> Iterator[Check]:
    """Independence or, for a partial repair, the limit that stands in its place."""
    if not result.partial:
        yield from definitions.check_independence(result.problem, plan)
    if result.tolerance:
        left = max(definitions.information(result.problem, plan))
        ok = definitions.within(left, result.tolerance)
        yield Check(
            "tolerance", ok, f"CMI is {left:.6g}; at most {result.tolerance:.6g} may remain"
        )
    if result.budget is not None:
        ok = definitions.within(cost, result.budget)
        yield Check("budget", ok, f"the cost is {cost:.6g} of at most {result.budget:.6g}")


def _check_cost(result: Claim, cost: float) -> Check:
    if result.cost is not None and math.isclose(
        result.cost, cost, rel_tol=definitions.COST_TOLERANCE
    ):
        return Check("cost", True, f"the moves cost {cost:.9g}, as stated")
    return Check("cost", False, f"the moves cost {cost!r}, not {result.cost!r}")


def _check_frames(result: Claim, plan: Plan) -> Check:
    """Whether the frames that were handed out still show the plan."""
    for name in ("table", "plan"):
        if name in vars(result):
            fresh = (table_frame if name == "table" else plan_frame)(result.problem, plan)
            if not fresh.equals(getattr(result, name)):
                return Check("table", False, f"result.{name} differs from the moves")
    return Check("table", True, "the repaired table is where the plan ends")


def _check_status(result: Claim) -> Check:
    status, gap = result.status, result.gap
    if status not in (_WITHOUT_PLAN if result.moves is None else _WITH_PLAN):
        holds = "without" if result.moves is None else "with"
        return Check("status", False, f"a result {holds} a plan cannot be {status}")
    if status == Status.OPTIMAL and (gap is None or not gap <= max(result.asked_gap, SMALLEST_GAP)):
        return Check("status", False, f"optimal needs a bound within {result.asked_gap:g}")
    within = f", within a gap of {result.asked_gap:g}" if status == Status.OPTIMAL else ""
    return Check("status", True, f"{status} agrees with the cost and the bound{within}")


def _check_bound(result: Claim, bound: float, proof: PathLike | None) -> tuple[Check, float | None]:
    """The check of a bound, which is infinite for ``infeasible``, and the bound that it proves."""
    if result.cost is not None and not bound <= result.cost * (1 + definitions.COST_TOLERANCE):
        return Check("bound", False, f"{bound:.9g} is above the cost of this plan"), None
    if proof is not None:
        return _check_proof(result, bound, proof)
    if bound <= 0:
        return Check("bound", True, "nothing is below 0"), 0.0
    if result.prove_again is not None and not result.partial:
        with suppress(TooLargeError):
            if found := _prove_again(result, bound):
                return found
    return Check("bound", True, f"the solver found that {_least(bound)}"), None


def _prove_again(result: Claim, bound: float) -> tuple[Check, float] | None:
    """The bound of a one-sided problem from potentials, which are valid whoever chose them."""
    from exactrepair.proofs.one_sided import from_fixed_columns
    from exactrepair.proofs.potentials import one_sided_bound

    proved = []
    if bound == math.inf and from_fixed_columns(result.problem).infeasible:
        return Check("bound", True, "proved again: the fixed columns are dependent"), bound
    for potentials in result.potentials():
        value, error = one_sided_bound(result.problem, potentials)
        proved.append(value)
        # Potentials are floats: their sum is good to its own error, and 1e-15 of the dearest move.
        rounding = min(error + 1e-15 * result.problem.cost.dearest, _MOST_ROUNDING * bound)
        if bound <= value * (1 + BOUND_ROUNDING) + (rounding if bound < math.inf else 0.0):
            return Check("bound", True, f"proved again: {_least(value)}"), value
    if not proved:
        return None
    detail = f"it is proved only that {_least(max(proved))}, not that {_least(bound)}"
    return Check("bound", False, detail), max(proved)


def _check_proof(result: Claim, bound: float, path: PathLike) -> tuple[Check, float | None]:
    from exactrepair.checker import Rejected
    from exactrepair.proofs.reading import check_proof

    try:
        interval = check_proof(Path(path).expanduser(), result.problem)
    except Rejected as reason:
        return Check("proof", False, str(reason)), None
    lower = math.inf if interval.infeasible else float(interval.lower)
    slack = _PROOF_ROUNDING * (bound if result.cost is None else result.cost)
    ok = lower >= (bound - slack if bound < math.inf else bound)
    if result.status == Status.OPTIMAL:
        # A solver cannot close a gap of 1e-9 and pay for rounding too, so that much is allowed.
        ok &= (relative_gap(result.cost, lower) or 0) <= result.asked_gap + 2 * SMALLEST_GAP
    detail = f"the proof shows {'' if ok else 'only '}that {_least(lower)}"
    return Check("proof", ok, detail if ok else f"{detail}, not that {_least(bound)}"), lower


def _least(bound: float) -> str:
    return "no repair exists" if bound == math.inf else f"no repair costs less than {bound:.9g}"


def _check_data(result: Claim, frame: Any) -> Check:
    """Whether a frame has the problem's count in every cell."""
    problem = result.problem
    found = count_rows(problem, frame)
    cells = np.concatenate([problem.cells, found.cells])
    ids, member = group_rows(cells)
    solved = sum_by(ids[: len(problem.cells)], problem.counts, len(member))
    given = sum_by(ids[len(problem.cells) :], found.counts, len(member))
    wrong = np.flatnonzero(~np.isclose(solved, given, rtol=1e-12, atol=0))
    if not len(wrong):
        return Check("data", True, f"the table has the solved counts in all {len(member):,} cells")
    cell = cells[member[wrong[0]]]
    labels = {
        column.name: "(a new value)" if code == unseen_code(column) else column.label(code)
        for column, code in zip(problem.columns, cell, strict=True)
    }
    return Check(
        "data",
        False,
        f"this is not the table that was solved: {describe(labels)} has a count of "
        f"{given[wrong[0]]:.12g}, not {solved[wrong[0]]:.12g}",
    )
