"""The bounds for wide tables, each run alone on problems whose optimum is known."""

import itertools
import math
from dataclasses import replace
from functools import cache

import numpy as np
import oracle
import pytest

import exactrepair as er
from exactrepair.core.grid import grids
from exactrepair.core.run import Run
from exactrepair.proofs.reading import check_proof
from exactrepair.proofs.writer import write_proof
from exactrepair.solvers.exact.division import divided
from exactrepair.solvers.exact.state import SearchState
from exactrepair.solvers.wide import annealing
from exactrepair.solvers.wide.annealing import anneal
from exactrepair.solvers.wide.prices import least_move
from exactrepair.solvers.wide.ratio import RatioSearch
from exactrepair.solvers.wide.scores import ScoreSearch
from exactrepair.solvers.wide.trade import by_trade

GAP = 1e-4
RUN = Run(GAP, proof=True)


def by_one_price_a_cell(state):
    """These small tables get the routes of a large one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("exactrepair.solvers.exact.routes._MOST_STRATA_BY_SOURCE", 0)
        yield from by_trade(state, 0, divided(state.grid), GAP, RUN)


SOURCES = {
    "ratio": lambda state: RatioSearch(state, 0, GAP, RUN).steps(),
    "scores": lambda state: ScoreSearch(state, 0, GAP, RUN).steps(),
    "trade": by_one_price_a_cell,
    "pieces": lambda state: anneal(state, GAP, RUN),
}


def run_alone(source, problem, steps=250, start=None):
    states = [SearchState(grid) for grid in grids(problem)]
    for state in states:
        state.offer(start)
        for _ in itertools.islice(SOURCES[source](state), steps):
            pass
    return states


def proved(states, tmp_path):
    """The lower end that the checker accepts from what the states recorded."""
    problem, path = states[0].grid.problem, tmp_path / "proof.gz"
    write_proof(path, problem, None, [state.records for state in states], GAP)
    return check_proof(path, problem)


@cache
def one_table(seed):
    """A seeded case of one stratum with two levels on a side, in which both sides change.

    It comes with its optimum by brute force.
    """
    case = next(filter(is_free_table, map(oracle.random_case, itertools.count(1000 * seed))))
    if seed % 2:
        case = oracle.with_rule(case, oracle.RULES[seed // 2], np.random.default_rng(seed))
    return case, oracle.brute_force(case)


def is_free_table(case):
    free = all(move and move.banned is None for move in case.moves) and not case.forbidden
    return free and case.p.ndim == 2 == min(case.p.shape)


@pytest.mark.parametrize("source", ["ratio", "scores"])
@pytest.mark.parametrize("seed", range(8))
def test_the_searches_reach_the_optimum_of_brute_force_and_prove_it(source, seed, tmp_path):
    case, optimum = one_table(seed)
    (state,) = run_alone(source, case.problem)
    interval = proved([state], tmp_path)
    if optimum == math.inf:
        assert state.bound == math.inf and interval.infeasible
    else:
        assert 0.97 * optimum - 1e-9 <= state.bound <= optimum * (1 + 5e-5) + 1e-9
        assert float(interval.lower) >= 0.9999 * state.bound - 1e-12


@pytest.mark.parametrize("seed", range(30, 41))
def test_the_piecewise_bound_never_exceeds_scips_optimum(seed):
    pytest.importorskip("pyscipopt")
    case = oracle.random_case(seed)
    bound = sum(state.bound for state in run_alone("pieces", case.problem))
    assert 0 <= bound <= oracle.scip_optimum(case) * (1 + 1e-4) + 1e-7


@pytest.mark.parametrize(
    ("shape", "cost", "change"),
    [
        ((4, 4, 1), "hamming", (0, 1)),
        ((3, 3, 2), "hamming", (0, 1)),
        ((3, 3, 2), "hamming", (0, 1, 2)),
        ((3, 3, 2), "squared", (0, 1, 2)),
    ],
)
def test_the_piecewise_bound_is_near_the_optimum_and_its_proof_holds(shape, cost, change, tmp_path):
    problem = er.datasets.random_problem(shape, cost=cost, change=change)
    optimum = er.solve(problem, time_limit=None).cost
    (state,) = run_alone("pieces", problem)
    assert 0.75 * optimum < state.bound <= optimum
    assert float(proved([state], tmp_path).lower) >= 0.9999 * state.bound


@pytest.mark.parametrize(
    ("sides", "cost", "change"),
    [((0, 1), "hamming", None), ((1, 0), "absolute", None), ((0, 1), "squared", [1, 2, 3])],
)
def test_prices_on_trade_come_near_the_optimum_and_their_proof_holds(sides, cost, change, tmp_path):
    p = np.random.default_rng(0).gamma(0.7, size=(2, 3, 3, 3))
    problem = er.Problem.from_array(p, *sides, [2, 3], cost=cost, change=change)
    repair = er.solve(problem, "alternating", starts=4)
    (state,) = run_alone("trade", problem, 280, repair.moves)
    assert 0.7 * repair.cost < state.bound <= repair.cost
    assert float(proved([state], tmp_path).lower) >= 0.9999 * state.bound


@pytest.mark.parametrize("shape", [(9, 4, 1), (3, 5, 2)])
def test_tiles_beat_the_closed_form_and_stay_below_a_repair(shape, monkeypatch):
    for name, value in {"_MOST_MESSAGES": 0, "_TILE_CELLS": 15, "_TILE_ROWS": 4}.items():
        monkeypatch.setattr(annealing, name, value)
    problem = er.datasets.random_problem(shape)
    quick, state = er.solve(problem, "bcd"), SearchState(*grids(problem))
    list(anneal(state, GAP, Run()))
    assert quick.bound < state.bound <= quick.cost


@pytest.mark.parametrize("cost", ["absolute", "squared"])
@pytest.mark.parametrize("sides", [(0, 1), (1, 0)])
def test_a_coarse_program_bounds_the_whole_table_and_its_proof_holds(cost, sides, tmp_path):
    table = er.datasets.random_table((15, 12, 1), "smooth")[:, :, 0]
    problem = er.Problem.from_array(table, *sides, cost=cost, forbid={0: 0, 1: 11})
    state, repair = SearchState(*grids(problem)), er.solve(problem, "alternating", starts=1)
    list(itertools.islice(ScoreSearch(state, 0, GAP, RUN, 70).steps(), 30))
    assert 0.5 * repair.cost < state.bound <= repair.cost
    assert float(proved([state], tmp_path).lower) >= 0.9999 * state.bound


def test_a_proof_of_trade_holds_where_bans_leave_strata_out_of_reach(tmp_path):
    problem = oracle.random_problem(379)
    best = er.solve(problem, time_limit=None)
    (state,) = run_alone("trade", problem, 60, best.moves)
    assert 0.9 * best.cost < proved([state], tmp_path).lower <= best.cost


def test_scores_prove_the_known_optimum_of_an_ordered_table(tmp_path):
    table = [[2, 3, 5], [7, 11, 13], [17, 19, 23]]
    (state,) = run_alone("scores", er.Problem.from_array(table, 0, 1, cost="absolute"), 400)
    assert 0.99 * 159 / 4600 < proved([state], tmp_path).lower <= state.bound <= 159 / 4600


@pytest.mark.parametrize("seed", range(2))
def test_a_long_table_with_two_rows_is_proved(seed):
    """Given the first row's share t, the Hamming cost has a closed form in the rows' imbalance."""
    p = np.random.default_rng(seed).dirichlet(np.ones(400)).reshape(2, 200)
    t = np.linspace(0, 1, 5001)[:, None]
    rest = (1 - t) * p[0] - t * p[1]
    net = np.abs(rest.sum(axis=1))
    optimum = (net + (np.abs(rest).sum(axis=1) - net) / (2 * np.maximum(t, 1 - t)[:, 0])).min()
    result = er.solve(er.Problem.from_array(p, 0, 1))
    assert result.status == "optimal"
    assert result.bound <= optimum and result.cost == pytest.approx(optimum, rel=GAP)


@pytest.mark.parametrize(("cost", "gap"), [("hamming", 0.05), ("absolute", 0.2)])
def test_the_default_method_closes_a_gap_that_the_closed_form_leaves(cost, gap):
    problem = er.datasets.random_problem((26, 24, 1), "smooth", cost)
    result = er.solve(problem, gap=gap, time_limit=None, threads=1)
    assert result.status == "optimal" and result.verify().ok
    assert result.bound > 1.02 * er.solve(problem, "bcd", sweeps=10, polish=False).bound


@pytest.mark.parametrize("direction", [-1, 0, 1])
@pytest.mark.parametrize("outward", [True, False])
def test_the_cheapest_moves_under_prices_match_a_full_matrix(direction, outward):
    costs = {0: "hamming", 1: "absolute", 2: "squared"}
    cost = er.Problem.from_array(np.ones((3, 4, 5)), 0, 1, 2, cost=costs).cost
    cost = replace(cost, columns=tuple(replace(one, direction=direction) for one in cost.columns))
    cells = np.argwhere(np.ones((3, 4, 5)))
    matrix = cost.between(cells[:, None], cells[None]) + np.diag(np.full(60, np.inf))
    values = 3 * np.random.default_rng(0).normal(size=(3, 4, 5))
    expected = ((matrix if outward else matrix.T) + values.ravel()).min(axis=1)
    assert least_move(values, cost.columns, outward=outward).ravel() == pytest.approx(expected)


def test_a_table_that_bcd_refuses_is_still_repaired_and_bounded():
    table = er.datasets.random_table((2, 30_000, 1), "smooth")[:, :, 0]
    result = er.solve(er.Problem.from_array(table, 0, 1, cost="absolute"), gap=0.6, time_limit=None)
    assert result.status == "optimal" and result.verify().ok
