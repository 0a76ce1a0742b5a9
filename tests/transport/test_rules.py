"""Side rules on the flow, against programs on the dense coupling that share no code with it."""

import math
from dataclasses import replace

import numpy as np
import pytest
from oracle import (
    RULES,
    Case,
    Move,
    cheapest_coupling,
    hamming_case,
    random_case,
    transport_cost,
    with_rule,
)

import exactrepair as er
from exactrepair.core.grid import grids
from exactrepair.core.rules import Cap, Keep, Share
from exactrepair.core.run import Run
from exactrepair.transport.conflict import rule_obstacle
from exactrepair.transport.distance import cheapest_plan, distance
from exactrepair.transport.factored import Factored
from exactrepair.transport.finish import CheapestFlow, flow_plan
from exactrepair.transport.lp import Failure
from exactrepair.transport.network import network


def with_rules(problem, *rules):
    return replace(problem, rules=(*problem.rules, *rules))


ONE_CONSTRAINT = [seed for seed in range(100) if len(random_case(seed).constraints) == 1]


@pytest.mark.parametrize("seed", ONE_CONSTRAINT)
def test_a_held_factor_costs_what_the_dense_coupling_does(seed):
    case = with_rule(random_case(seed), RULES[seed % 4], np.random.default_rng(seed))
    problem, rows = case.problem, case.rule_rows
    (grid,) = grids(problem)
    layout = grid.layouts[0]
    a = layout.factors(grid.p)[0]
    places = np.ravel_multi_index(grid.codes(np.arange(grid.p.size)).T, case.p.shape)
    sums = np.stack([layout.table(1.0 * (places == cell)) for cell in range(case.p.size)], -1)
    on_q = (sums - a[:, :, None, None] * sums.sum(axis=1, keepdims=True)).reshape(-1, case.p.size)
    expected = cheapest_coupling(case, on_q, np.zeros(len(on_q)))
    net = network(grid)
    best = CheapestFlow(Factored(grid, net, [layout]))
    best.complete(a)
    flow = best.flow()
    assert (math.inf if flow is None else flow.cost) == pytest.approx(expected, abs=1e-8)
    if flow is not None:
        plan = flow_plan(grid, net, flow.arcs)
        coupling = np.zeros((case.p.size,) * 2)
        ends = (problem.cells[plan.source], plan.target)
        coupling[tuple(np.ravel_multi_index(end.T, case.p.shape) for end in ends)] = plan.mass
        assert plan.cost(problem) == pytest.approx(expected, abs=1e-8)
        assert all(low - 1e-9 <= (w * coupling).sum() <= high + 1e-9 for w, low, high in rows)


@pytest.mark.parametrize("seed", range(60))
def test_the_distance_is_that_of_the_dense_coupling(seed):
    """Q is reached by random allowed moves. The cheapest plan to it heeds a cap; distance not."""
    case, rng = replace(random_case(seed), forbidden=()), np.random.default_rng(seed)
    moves = rng.random(case.costs.shape) * np.isfinite(case.costs) + 9 * np.eye(case.p.size)
    q = case.p.ravel() @ (moves / moves.sum(axis=1, keepdims=True))
    case = with_rule(case, "cap", rng)
    problem, cells = case.problem, np.array(case.cells)
    assert distance(problem, cells, q) == pytest.approx(transport_cost(case, q), abs=1e-8)
    plan = cheapest_plan(problem, cells, q, Run())
    cost = math.inf if plan is Failure.INFEASIBLE else plan.cost(problem)
    assert cost == pytest.approx(cheapest_coupling(case, np.eye(q.size), q), abs=1e-8)


def test_a_cap_counts_the_mass_that_stays_through_two_squared_columns():
    """Shifting a line by one step costs 1, but with its middle held the end must jump: 4 / 2."""
    line = Move("squared", values=np.arange(3.0))
    p = np.zeros((3, 3))
    p[0, 0] = p[1, 0] = 0.5
    problem = Case(p, (((0,), (1,), ()),), (line, line)).problem
    held = with_rules(problem, Cap.of(((0, (1,)),), 0.0, problem.cells, problem.mass))
    cells, mass = np.array([[1, 0], [2, 0]]), np.ones(2)
    assert cheapest_plan(problem, cells, mass, Run()).cost(problem) == pytest.approx(1)
    assert cheapest_plan(held, cells, mass, Run()).cost(problem) == pytest.approx(2)


def test_a_move_that_costs_a_fortune_does_not_blur_the_others():
    prices = np.array([[0, 1, 3, 1e14], [1, 0, 1, 1e14], [3, 1, 0, 1e14], [1, 1, 1, 0]])
    moves = Move("matrix", values=prices), Move("hamming")
    problem = Case(np.outer([1, 1, 0, 0], [1, 0]) / 2, (((0,), (1,), ()),), moves).problem
    assert distance(problem, np.array([[1, 0], [2, 0]]), np.ones(2)) == pytest.approx(1)
    assert distance(problem, np.array([[1, 0], [3, 0]]), np.ones(2)) == pytest.approx(5e13)


def test_only_the_rules_that_conflict_are_named():
    problem = hamming_case(np.array([[3, 1], [1, 3]])[:, :, None], change=(1,)).problem
    x0, x1 = (Cap.of(((0, (x,)),), 0.2, problem.cells, problem.mass) for x in range(2))
    harmless = Share(((1, (0,)),), 0.1, 0.9)
    assert rule_obstacle(with_rules(problem, x0, harmless), Run()) is None
    result = er.solve(with_rules(problem, x0, harmless, x1), "alternating")
    assert result.status == "infeasible"
    assert "'cap 0=0: 0.2' and 'cap 0=1: 0.2' cannot be met together" in result.note


def test_descent_under_a_kept_marginal_reaches_the_optimum_found_by_hand():
    """With Y kept at (1/2, 1/2), any product leaves half of the diagonal in place."""
    problem = hamming_case(np.eye(2)[:, :, None]).problem
    kept = with_rules(problem, Keep.of((1,), problem.cells, problem.mass))
    assert er.solve(kept, "alternating", starts=2).cost == pytest.approx(0.5)
