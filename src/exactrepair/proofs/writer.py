"""Write a proof."""

import gzip
import json
from collections.abc import Iterable, Iterator
from itertools import chain
from os import PathLike

from exactrepair import checker
from exactrepair.checker import Interval, StatedProblem
from exactrepair.core.errors import TooLargeError
from exactrepair.core.plan import Plan
from exactrepair.core.problem import CellProblem
from exactrepair.core.run import SMALLEST_GAP
from exactrepair.proofs.exact_plan import exact_plan
from exactrepair.proofs.lines import NO_BOUND, LowerEnd, shortened
from exactrepair.proofs.one_sided import from_fixed_columns, from_potentials
from exactrepair.proofs.records import CoarseCopy, Potentials, Recorded, Tree, unfold
from exactrepair.proofs.statement import statement
from exactrepair.proofs.trees import from_trees

# A search stops 2% inside its gap. Half of that pays for rounding the multipliers.
_SHARE_OF_GAP = 0.01
_LARGEST_SLACK = 1e-5
_COMPRESSION = 4  # digits gain little from more, and take twice as long at gzip's usual 6


def write_proof(
    path: str | PathLike[str],
    problem: CellProblem,
    plan: Plan | None,
    recorded: Recorded,
    gap: float,
) -> Interval:
    """Write what the records and the plan prove about the problem, and return that claim.

    A bound with no record counts as 0. The upper end is None where no exactly feasible plan is
    found near ``plan``. The proof is not checked.
    """
    stated = statement(problem)
    exact = StatedProblem(stated)
    slack = min(_SHARE_OF_GAP * max(gap, SMALLEST_GAP), _LARGEST_SLACK)
    try:
        lower = _lower_end(problem, exact, plan, recorded, slack)
        if lower.claim > 0:
            exact.cells  # noqa: B018
    except checker.Rejected as reason:
        raise TooLargeError(f"{reason}; use fewer levels, or change fewer columns") from None
    found = None if plan is None or lower.infeasible else exact_plan(problem, exact, plan, slack)
    upper = None if found is None else shortened(found.cost, up=True)
    head = {
        "format": checker.FORMAT,
        "lower": str(lower.claim),
        "upper": None if upper is None else str(upper),
        "infeasible": lower.infeasible,
    }
    lines = chain([head, stated], lower.steps, found.lines if found else (), [["end"]])
    with open(path, "wb") as raw, gzip.GzipFile("", "wb", _COMPRESSION, raw, mtime=0) as file:
        file.writelines(_encoded(lines))
    return Interval(lower.claim, upper, lower.infeasible)


def _lower_end(
    problem: CellProblem, exact: StatedProblem, plan: Plan | None, recorded: Recorded, slack: float
) -> LowerEnd:
    records = list(unfold(recorded))
    ends = [from_potentials(problem, item) for item in records if isinstance(item, Potentials)]
    ends.append(
        from_trees(problem, exact, [item for item in records if isinstance(item, Tree)], slack)
    )
    for copy in (item for item in records if isinstance(item, CoarseCopy)):
        knots = [[axis, kept.tolist()] for axis, kept in copy.knots.items()]
        end = _lower_end(copy.problem, checker.thinned(exact, knots), plan, copy.recorded, slack)
        ends.append(end._replace(steps=chain([["knots", knots]], end.steps)))
    ends.append(from_fixed_columns(problem) if plan is None else NO_BOUND)
    return max(ends, key=lambda end: end.claim)


def _encoded(lines: Iterable[object]) -> Iterator[bytes]:
    size, encode = 0, json.JSONEncoder(separators=(",", ":")).encode
    for line in lines:
        text = (encode(line) + "\n").encode()
        size += len(text)
        if size > checker.MAX_BYTES or len(text) > checker.MAX_LINE_BYTES:
            raise TooLargeError(
                f"the proof is past the limit of {checker.MAX_BYTES:,} bytes of text, or of "
                f"{checker.MAX_LINE_BYTES:,} a line; ask for a wider gap or a shorter time limit"
            )
        yield text
