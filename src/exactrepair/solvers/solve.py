"""The entry points that run a method on a problem."""

import functools
import inspect
import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, TypedDict, Unpack

from exactrepair.core.constraint import Constraints
from exactrepair.core.errors import InputError, check_whole, unknown
from exactrepair.core.problem import CellProblem
from exactrepair.core.run import Outcome, Progress, Run, best_of
from exactrepair.results.claim import NO_PARTIAL_PROOF, PROVED_BOUNDS
from exactrepair.results.result import Result, conclude
from exactrepair.solvers.again import provable
from exactrepair.solvers.chance import quick_chance_cost
from exactrepair.solvers.huge_costs import solve_in_range
from exactrepair.solvers.methods import METHODS, find
from exactrepair.solvers.monitor import Monitor
from exactrepair.tables.options import Columns, Offered, ProblemKeywords, Table
from exactrepair.tables.problem import Problem, require_problem


class MethodKeywords(TypedDict, total=False):
    """The methods' own options. Each method's page says what they mean."""

    form: Literal["flow", "qclp", "linear"]
    log: bool | str | os.PathLike[str]
    options: Mapping[str, Any] | None
    scheme: Literal["trust-region", "published"]
    starts: int | None
    rho: float
    sweeps: int | None
    polish: bool
    trace: bool
    device: Literal["cpu", "cuda"]
    lam: float
    mu: float
    tol: float
    iterations: int


class SolveKeywords(MethodKeywords, total=False):
    """The keywords of `solve`, for the functions that hand them on to it."""

    method: "str | Function"
    gap: float
    time_limit: float | None
    threads: int | None
    seed: int
    tolerance: float | None
    budget: float | None
    start: "Start"
    proof: bool
    progress: Progress | None


class RepairKeywords(ProblemKeywords, SolveKeywords, total=False):
    """The keywords of `repair`."""


Function = Callable[[Problem], Offered | Result]
Start = Offered | Result | bool | None


def solve(
    problem: Problem,
    method: str | Function = "auto",
    gap: float = 1e-4,
    time_limit: float | None = 60,
    threads: int | None = None,
    seed: int = 0,
    *,
    tolerance: float | None = None,
    budget: float | None = None,
    start: Start = None,
    proof: bool = False,
    progress: Progress | None = None,
    **options: Unpack[MethodKeywords],
) -> Result:
    """Find the cheapest repair of a problem.

    Parameters
    ----------
    problem
        From `Problem.from_frame` or `Problem.from_array`.
    method
        One of the names that ``exactrepair solvers`` lists, or your own function from the problem
        to a repaired table: an array shaped as `Problem.to_array`, or a frame.
    gap
        The result is ``optimal`` once ``(cost - bound) / cost`` is at most this.
    time_limit
        Seconds, or None for no limit. At the limit, and on Ctrl-C, the best repair so far is
        returned with its bound.
    threads
        The most threads to use; by default one a core.
    seed
        The seed of every random choice.
    tolerance
        Repair in part: find the cheapest table whose CMI is at most this, in nats.
    budget
        Repair in part: find the least CMI for at most this cost.
    start
        A table or a result to start from. The answer is no dearer. False stops ``gurobi`` and
        ``scip`` from finding a start of their own.
    proof
        Record the proof of the bound, for `Result.write_proof`. Only ``auto`` and ``exact`` can.
    progress
        Called now and then with the best cost and bound so far.
    **options
        The method's own options.

    Returns
    -------
    Result
        The best repair found, a proved lower bound, and the status that they support.

    Examples
    --------
    >>> problem = er.Problem.from_array([[3, 1], [1, 3]], x=0, y=1, change=[1])
    >>> result = er.solve(problem)
    >>> print(result.status, result.cost)
    optimal 0.25
    """
    started = time.monotonic()
    solver = bind(problem, method, {**options, "start": start})
    name = method if isinstance(method, str) else getattr(method, "__name__", "function")
    tolerance, budget = amount("tolerance", tolerance), amount("budget", budget)
    if tolerance is not None and budget is not None:
        raise InputError("give a tolerance or a budget, not both")
    if proof:
        _require_provable(method, name, bool(tolerance) or budget is not None)
    with limits(gap, time_limit, threads, seed, progress) as run:
        run = replace(run, proof=bool(proof))
        if tolerance or budget is not None:
            from exactrepair.solvers import partial

            goal = partial.Goal(tolerance or budget or 0.0, is_budget=budget is not None)
            outcome = partial.solve(problem, run, goal, lambda: solver(partial.exact_share(run)))
        else:
            outcome = solver(run)
        assert isinstance(run.progress, Monitor)
        outcome = run.progress.completed(outcome, outcome.cost(problem))
    result = conclude(problem, outcome, run, name, 0.0, tolerance, budget)
    result = replace(result, seconds=time.monotonic() - started)  # with the check of its plan
    if result.partial:
        return result
    chance = None if result.moves is None else functools.partial(quick_chance_cost, problem, seed)
    recorded = outcome.proof if problem.structure.is_linear else None
    recorded = (outcome.proof or ()) if proof else recorded
    result = provable(replace(result, chance=chance, recorded=recorded))
    if result.bound is not None:
        PROVED_BOUNDS[result] = result.bound
    return result


def _require_provable(method: str | Function, name: str, partial: bool) -> None:
    if partial:
        raise InputError(f"{NO_PARTIAL_PROOF}; leave out proof")
    able = [key for key, found in METHODS.items() if found.proves and found.package is None]
    if method not in able:
        raise InputError(f"method {name!r} writes no proof; use {' or '.join(map(repr, able))}")


def bind(
    problem: Problem, method: str | Function, options: Mapping[str, Any]
) -> Callable[[Run], Outcome]:
    """The method on this problem with these options, waiting for its limits."""
    require_problem(problem)
    own = dict(options)
    start = own.pop("start", None)
    solver = _from_function(method) if callable(method) else find(method, problem).load()
    accepted = _parameters(solver)
    for name in own:
        if name not in list(accepted)[2:]:
            known = [*list(accepted)[2:], "gap", "time_limit", "tolerance", "budget"]
            raise unknown(f"option for method {method!r}:", name, known)
    given = not (start is None or isinstance(start, bool))
    if given and "start" not in accepted:
        raise InputError(f"method {method!r} neither iterates nor searches, so it takes no start")
    if isinstance(start, bool) and "start" in accepted and accepted["start"].default is not None:
        own["start"] = start

    def bound(run: Run) -> Outcome:
        if callable(method):
            return solver(problem, run)
        first = Outcome(None)
        if given:
            from exactrepair.solvers.offered import as_start

            first = as_start(problem, start, run)
            run.report(first.cost(problem), first.bound)

        def attempt(stated: CellProblem, within: Run) -> Outcome:
            # A start is a repair of this problem, but not always of one that stands in for it.
            return solver(
                stated, within, **own | ({"start": first} if given and stated is problem else {})
            )

        return best_of(problem, solve_in_range(attempt, problem, run), first)

    return bound


@functools.lru_cache(maxsize=len(METHODS))
def _parameters(solver: Callable[..., Outcome]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(solver).parameters


def _from_function(function: Function) -> Callable[..., Outcome]:
    from exactrepair.solvers.offered import as_repair

    def solver(problem: Problem, run: Run) -> Outcome:
        table = function(problem)
        # The function cannot be stopped, and its answer would be lost for want of time.
        return as_repair(problem, table, "the function's table", replace(run, deadline=math.inf))

    return solver


def amount(name: str, value: Any) -> float | None:
    """A tolerance or a budget, checked."""
    if value is None:
        return None
    if isinstance(value, bool) or not (isinstance(value, Real) and 0 <= float(value) < math.inf):
        raise InputError(f"{name} must be a finite number of at least 0, not {value!r}")
    return float(value)


def repair(
    frame: Table,
    constraint: Constraints | None = None,
    change: Columns | None = None,
    **options: Unpack[RepairKeywords],
) -> Result:
    """State a problem on a frame and solve it.

    Parameters
    ----------
    frame
        A pandas or Polars frame of rows or of counts.
    constraint
        Text such as ``"sex _||_ job | age"``, an `Independence`, or a list of them.
    change
        The columns that the repair may rewrite, or ``"all"``.
    **options
        Those of `Problem.from_frame` and of `solve`.

    Returns
    -------
    Result

    Examples
    --------
    >>> rows = {"sex": list("ffffmmmm"), "hired": [0, 0, 0, 1, 0, 1, 1, 1]}
    >>> er.repair(rows, "sex _||_ hired", change=["hired"]).cost
    0.25
    """
    if change is None:
        raise InputError(
            "say which columns the repair may rewrite: change=[...], or change='all' for every "
            "column of the constraint"
        )
    names = inspect.signature(Problem.from_frame).parameters
    rest: dict[str, Any] = dict(options)
    stated = {name: rest.pop(name) for name in options if name in names}
    return solve(Problem.from_frame(frame, constraint, change, **stated), **rest)


@contextmanager
def limits(
    gap: float, time_limit: float | None, threads: int | None, seed: int, progress: Progress | None
) -> Iterator[Run]:
    """A run with these limits. The first Ctrl-C ends it in good order; a second one raises."""
    if not (isinstance(gap, Real) and 0 <= gap < 1):
        raise InputError(f"gap must be at least 0 and below 1, not {gap!r}")
    if not (time_limit is None or (isinstance(time_limit, Real) and time_limit >= 0)):
        raise InputError(f"time_limit must be a number of seconds, not {time_limit!r}")
    if threads is not None:
        check_whole("threads", threads, 1)
    check_whole("seed", seed)
    deadline = float("inf") if time_limit is None else time.monotonic() + time_limit
    monitor = Monitor(progress, stop := threading.Event())
    run = Run(gap, deadline, threads or os.cpu_count() or 1, seed, monitor, stop)
    ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )

    def interrupt(*_: object) -> None:
        run.interrupt.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    if ours:
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield run
        if monitor.error is not None:
            raise monitor.error
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
