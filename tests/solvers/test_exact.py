"""The global search: each cut and bound against brute force or SCIP, and its ways of ending."""

import math
import threading
import time
from concurrent.futures import Future
from dataclasses import replace

import numpy as np
import pytest
from oracle import Move, hamming_case, random_case, scip_optimum, with_rule

import exactrepair as er
from exactrepair.core.grid import grids
from exactrepair.solvers.exact import batch, jit, kernel, search
from exactrepair.solvers.exact.cumulative import cumulative
from exactrepair.solvers.exact.cuts import enter_plane, leave_plane
from exactrepair.solvers.exact.joint import JointSearch
from exactrepair.solvers.exact.parts import Subproblems
from exactrepair.solvers.exact.state import SearchState

SCIP_ERROR = 5e-5


def table(shape, seed=0):
    return np.random.default_rng(seed).dirichlet(np.ones(math.prod(shape))).reshape(shape)


def problem(shape, seed=0, **options):
    given = list(range(2, len(shape)))
    return er.Problem.from_array(table(shape, seed), [0], [1], given, **options)


def random_box(rng):
    (la, ua), (lb, ub) = np.sort(rng.random((2, 2)) * (rng.random((2, 2)) > 0.15), axis=1)
    a, b = np.meshgrid(np.linspace(la, ua, 81), np.linspace(lb, ub, 81))
    return (la, ua, lb, ub), rng.uniform(la * lb, ua * ub) * rng.choice([1, 1, 1, 0, 3]), a, b


def test_the_leave_cut_holds_on_the_whole_box_and_beats_mccormick():
    rng, stronger = np.random.default_rng(0), 0
    for _ in range(500):
        (la, ua, lb, ub), mass, a, b = box, *_ = random_box(rng)
        x, y = rng.uniform(la, ua), rng.uniform(lb, ub)
        alpha, beta, side = leave_plane.py_func(mass, x, y, *box)
        assert (side - alpha * a - beta * b <= np.maximum(mass - a * b, 0) + 1e-15).all()
        mccormick = mass - min(la * y + ub * x - la * ub, ua * y + lb * x - ua * lb)
        stronger += side - alpha * x - beta * y > max(mccormick, 0) + 1e-9
    assert stronger > 25


def test_the_enter_cut_holds_on_the_whole_box_and_touches_a_corner():
    rng, cuts = np.random.default_rng(1), 0
    for _ in range(500):
        box, mass, a, b = random_box(rng)
        alpha, beta, side = enter_plane.py_func(mass, *box)
        plane, excess = side - alpha * a - beta * b, np.maximum(a * b - mass, 0)
        assert (plane <= excess + 1e-15).all()
        if alpha:
            cuts += 1
            assert (excess - plane)[::80, ::80].min() < 1e-10
    assert cuts > 100


def test_the_diagonal_table_costs_root_two_less_one():
    diagonal = er.Problem.from_array(np.eye(2) / 2, [0], [1])
    result = er.solve(diagonal, "exact", gap=1e-8)
    assert result.status == "optimal"
    assert result.bound <= math.sqrt(2) - 1 <= result.cost + 1e-12


@pytest.mark.parametrize("seed", range(4))
def test_a_sloppy_simplex_weakens_the_bound_but_never_breaks_it(seed, monkeypatch):
    """The simplex is given costs up to 20% too high; bounds rest on the true ones."""
    pytest.importorskip("pyscipopt")
    settings = search.TreeSettings
    monkeypatch.setattr(search, "TreeSettings", lambda *values: settings(*values[:-1], -0.2))
    case = hamming_case(table((3, 3, 1), seed))
    result = er.solve(case.problem, "exact", time_limit=0.3)
    assert 0 < result.bound <= scip_optimum(case) * (1 + SCIP_ERROR)


@pytest.mark.parametrize("cost", ["absolute", "squared"])
def test_the_two_searches_agree_on_ordered_strata(cost, monkeypatch):
    results = []
    for strata, head_start in ((0, 0), (99, 10**18)):
        monkeypatch.setattr(batch, "_MOST_STRATA_FOR_JOINT", strata)
        monkeypatch.setattr(batch, "_JOINT_HEAD_START", head_start)
        results.append(er.solve(problem((2, 3, 5), 1, cost=cost), "exact"))
    assert [result.status for result in results] == ["optimal", "optimal"]
    assert max(result.bound for result in results) <= min(result.cost for result in results)


def test_many_strata_close_inside_the_published_range():
    result = er.solve(problem((2, 2, 64)), "exact")
    assert result.status == "optimal"
    assert 0.093471 <= result.cost <= 0.093672 * (1 + 1e-4)
    assert result.verify()


def test_fixed_strata_cost_what_scip_finds_for_each():
    pytest.importorskip("pyscipopt")
    p = table((2, 3, 6)) * 10.0 ** -np.arange(6)
    p /= p.sum()
    expected = sum(p[..., z].sum() * scip_optimum(hamming_case(p[..., [z]])) for z in range(6))
    result = er.solve(hamming_case(p, change=(0, 1)).problem, "exact")
    assert result.status == "optimal"
    assert result.cost == pytest.approx(expected, rel=2e-4)


def test_the_answer_does_not_depend_on_the_threads(monkeypatch):
    monkeypatch.setattr(search, "_CHUNK_WORK", 20_000_000)
    one, two = (er.solve(problem((3, 3, 200), change=[0, 1]), "exact", threads=n) for n in (1, 2))
    assert (one.cost, one.bound) == (two.cost, two.bound)
    np.testing.assert_array_equal(one.to_array(), two.to_array())


@pytest.mark.parametrize(("shape", "optimum"), [((5, 5, 1), 0.271800), ((2, 7, 4), 0.166954)])
def test_every_reported_bound_is_valid(shape, optimum):
    seen = []
    er.solve(problem(shape), "exact", progress=lambda cost, bound: seen.append((cost, bound)))
    costs, bounds = np.array(seen).T
    assert (np.diff(bounds) >= 0).all() and bounds[0] < bounds[-1] <= optimum * (1 + 1e-4)
    assert (np.diff(costs) <= 1e-12).all() and costs[-1] >= optimum * (1 - 1e-4)


def test_a_table_past_the_search_is_repaired_and_not_called_optimal(monkeypatch):
    monkeypatch.setattr("exactrepair.solvers.exact.program.MAX_TABLEAU_ENTRIES", 100)
    result = er.solve(problem((3, 3, 1)), "exact")
    assert result.status == "local" and "too large" in result.note
    assert 0 < result.bound < 0.157589 < result.cost * (1 + 1e-4)


def test_the_time_limit_holds_while_the_search_is_compiled(monkeypatch):
    monkeypatch.setattr(jit, "_compilation", lambda _: Future())
    result = er.solve(problem((3, 3, 1)), "exact", time_limit=0.5)
    assert result.status == "time_limit" and "compiled" in result.note
    assert result.verify()


def test_the_state_keeps_the_cheaper_moves_of_each_block():
    p = np.zeros((2, 2, 2))
    p[0, 0] = 0.5
    (grid,) = grids(er.Problem.from_array(p, [0], [1], [2], change=[0, 1]))
    state, sources, mass = SearchState(grid), np.array([0, 4]), np.full(2, 0.5)
    state.offer(grid.plan(sources, np.array([3, 5]), mass))
    state.offer(grid.plan(sources, np.array([0, 7]), mass))
    assert state.costs.tolist() == [0.0, 0.5]
    assert sum(plan.cost(grid.problem) for plan in state.plans()) == 0.5


def test_the_deadline_halts_the_search_even_inside_a_node(monkeypatch):
    """A first repair is tried before any node, so only the simplex itself can stop that."""
    (grid,) = grids(problem((4, 4, 1)))
    whole = JointSearch(Subproblems(SearchState(grid), np.arange(1)), 1e-4).search
    template, root, waits = whole.programs.template, np.arange(1), []
    call = template.program, template.rank, whole._tasks(root), whole._settings(root)
    unhalted = kernel.run_tasks(*call, math.inf)
    assert unhalted.nodes > 0 and unhalted.best < whole.best

    class Due(threading.Timer):
        def start(self):
            waits.append(self.interval)
            self.function(*self.args)

    monkeypatch.setattr(threading, "Timer", Due)
    halted = kernel.run_tasks(*call, time.time() + 4)
    assert (halted.work, halted.nodes) == (0, 0) and 0 < waits[0] <= 4
    assert halted.left[1].tolist() == whole.bounds.tolist()


def test_a_run_ends_once_the_smallest_gap_is_closed():
    result = er.solve(problem((3, 3, 3)), "exact", gap=1e-9, time_limit=60)
    assert result.status == "optimal" and result.statistics["nodes"] < 20_000


@pytest.mark.parametrize(
    "codes", [[np.arange(5)], [np.arange(30)], [*np.indices((3, 4)).reshape(2, -1)]]
)
def test_cumulative_sums_are_the_low_and_high_parts_and_their_identities_hold(codes):
    levels = len(codes[0])
    side = cumulative(np.arange(levels), codes)
    parts = {tuple(part) for code in codes for k in code for part in (code <= k, code > k)}
    assert len(side.scores) and {tuple(row) for row in side.scores > 0} <= parts
    assert not (side.identities @ side.weights).any()
    assert np.linalg.matrix_rank(side.identities[:, side.added]) == len(side.added)


@pytest.mark.parametrize(
    ("shape", "kinds"),
    [
        ((3, 4, 1), ("absolute", "absolute", "hamming")),
        ((3, 3, 1), ("squared", "absolute", "hamming")),
        ((4, 3, 1), ("hamming", "absolute", "hamming")),
    ],
)
def test_cuts_on_cumulative_sums_agree_with_scip(shape, kinds, monkeypatch):
    monkeypatch.setattr("exactrepair.solvers.exact.program._FEWEST_LEVELS_FOR_SUMS", 0)
    pytest.importorskip("pyscipopt")
    moves = tuple(
        Move(kind, values=np.arange(n) ** 1.3) for kind, n in zip(kinds, shape, strict=True)
    )
    case = replace(hamming_case(table(shape, 3)), moves=moves)
    optimum, result = scip_optimum(case), er.solve(case.problem, "exact")
    assert result.status == "optimal" and result.bound <= optimum * (1 + SCIP_ERROR)
    assert result.cost == pytest.approx(optimum, rel=2e-4)


def test_cumulative_sums_shorten_the_search_of_an_ordered_table(monkeypatch):
    ordered = er.datasets.random_problem((5, 5, 1), "smooth", "absolute")
    with_sums = er.solve(ordered, "exact", threads=1).statistics["nodes"]
    monkeypatch.setattr("exactrepair.solvers.exact.joint.ordered_sides", lambda *_: [])
    assert er.solve(ordered, "exact", threads=1).statistics["nodes"] > 2 * with_sums


@pytest.mark.parametrize("change", [(0, 1), (0, 1, 2)])
@pytest.mark.parametrize("rule", [("keep", (1,)), ("cap", 0, 0.05), ("share", 1, 0.7, 1.0)])
def test_branch_and_price_alone_meets_each_rule_at_scips_cost(rule, change, monkeypatch):
    pytest.importorskip("pyscipopt")
    monkeypatch.setattr(batch, "_MOST_STRATA_FOR_JOINT", 0)
    plain = hamming_case((table((2, 2, 2), 1) + np.eye(2)[..., None] / 16) / 1.25, change)
    case = replace(plain, rules=(rule,))
    optimum, result = scip_optimum(case), er.solve(case.problem, "exact", gap=1e-3)
    assert result.status == "optimal" and result.verify()
    assert result.bound <= optimum * (1 + SCIP_ERROR)
    assert result.cost == pytest.approx(optimum, rel=1.1e-3)


def test_only_z_changing_needs_as_many_strata_as_the_rank():
    rng = np.random.default_rng(0)
    products = rng.random((3, 1, 2)) * rng.random((1, 3, 2))
    share = rng.random((3, 3, 1))
    mixed = products.sum(axis=2, keepdims=True) * np.concatenate([share, 1 - share], axis=2)
    result = er.solve(er.Problem.from_array(mixed, [0], [1], [2], change=[2]), "exact")
    assert result.status == "optimal"
    assert result.cost <= np.abs(mixed - products).sum() / 2 / mixed.sum() * (1 + 1e-4)
    full_rank = er.solve(problem((3, 3, 2), change=[2]), "exact")
    assert full_rank.status == "infeasible"


def test_a_light_cell_that_cannot_be_filled_does_not_stall_the_search():
    """Its violation is below the usual tolerance of a relaxation, yet it decides the cost."""
    pytest.importorskip("pyscipopt")
    case = with_rule(random_case(154), "cap", np.random.default_rng(154))
    result = er.solve(case.problem, "exact")
    assert result.status == "optimal" and result.statistics["nodes"] < 2_000
    assert result.cost == pytest.approx(scip_optimum(case), rel=2e-4)
