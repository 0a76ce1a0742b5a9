"""The compiled heuristics of branch and price, each against SciPy or brute force."""

import itertools

import numpy as np
import pytest
from oracle import hamming_case, transport_cost
from scipy.optimize import linprog, minimize

from exactrepair.bench.datasets import random_table
from exactrepair.core.grid import grids
from exactrepair.core.run import Run
from exactrepair.solvers.exact import jit, revised
from exactrepair.solvers.exact.joint import JointSearch
from exactrepair.solvers.exact.local import Limits, LocalSearch
from exactrepair.solvers.exact.mixing import mix
from exactrepair.solvers.exact.parts import Subproblems
from exactrepair.solvers.exact.program import sparse
from exactrepair.solvers.exact.state import SearchState


@jit.compiled
def minimise(lp, counts):
    return revised.minimise(lp, counts)


def test_the_primal_simplex_agrees_with_highs_from_any_point_and_basis():
    random, outcomes = np.random.default_rng(0), set()
    for _ in range(100):
        m, n = random.integers(1, 9), random.integers(1, 14)
        rows = random.integers(-2, 3, (m, n)) * (random.random((m, n)) < 0.5)
        dense = np.hstack([rows, -np.eye(m)])
        column, row = dense.T.nonzero()
        lp = revised.tableau(sparse(column, row, dense[row, column], n + m), m)
        lp.bounds[:] = np.sort(random.integers(-2, 3, (2, n + m)), axis=0)
        lp.bounds[:, n:] += np.outer([-1, 1], random.choice([0, 2, np.inf], m))
        lp.cost[:n], lp.x[:] = random.normal(size=n), random.normal(size=n + m)
        lp.basic[:] = random.random(n + m) < 0.5
        known = linprog(lp.cost, A_eq=dense, b_eq=np.zeros(m), bounds=lp.bounds.T)
        found = minimise(lp, np.zeros(1, dtype=np.int64))
        assert found == pytest.approx(known.fun if known.success else np.inf, abs=1e-8)
        assert np.abs(dense @ lp.x).max() < 1e-9
        outcomes.add(known.success)
    assert outcomes == {True, False}


@pytest.mark.parametrize("seed", range(12))
def test_mixing_agrees_with_scipy_even_where_columns_repeat(seed):
    random, groups = np.random.default_rng(seed), np.arange(15) % 3
    columns, costs = random.normal(size=(15, 1 + seed % 6)), random.random(15)
    columns[3], columns[7] = columns[0], (columns[1] + columns[4]) / 2
    members, x = 1.0 * (groups == np.arange(3)[:, None]), np.pad([1.0, 2.0, 0.01], (0, 12))
    masses = members @ x

    def value(x):
        return costs @ x + ((x @ columns) ** 2).sum() / 2

    sums = {"type": "eq", "fun": lambda x: members @ x - masses}
    known = minimize(value, x, bounds=[(0, None)] * 15, constraints=sums, tol=1e-12)
    mix(columns, costs, groups, x, 1e-12)
    assert value(x) == pytest.approx(known.fun, abs=1e-7)
    assert x.min() >= 0 and members @ x == pytest.approx(masses)


def descents(case, count):
    """The costs and the tables that so many shaken descents reach in a whole table."""
    (grid,) = grids(case.problem)
    programs = JointSearch(Subproblems(SearchState(grid), np.arange(1)), 0.0).search.programs
    template, search = programs.template, LocalSearch(programs.template, programs.domains)
    starts = search.margins(programs.constants).take(np.zeros(count, dtype=np.int64))
    shakes, limits = np.linspace(0, 1, count), Limits(100, 1e-12)
    found, costs = search.descend(programs, np.array([np.inf]), starts, shakes, limits, Run())
    tables = programs.constants[:, template.cells] + found.values @ template.changes.T
    return costs, tables.reshape(count, *case.p.shape)


def test_descent_reaches_an_optimum_that_is_no_vertex():
    costs, _ = descents(hamming_case(np.eye(2)[..., None] / 2), 4)
    assert costs.min() == pytest.approx(np.sqrt(2) - 1, abs=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_each_descent_ends_at_a_repair_that_no_small_change_of_a_factor_improves(seed):
    case = hamming_case(random_table((3, 3, 1), seed=seed))
    for cost, q in zip(*descents(case, 3), strict=True):
        a, b = q.sum(axis=(1, 2)), q.sum(axis=(0, 2))
        assert q[..., 0] == pytest.approx(np.outer(a, b), abs=1e-9)
        assert cost == pytest.approx(transport_cost(case, np.outer(a, b).ravel()), abs=1e-8)
        for step in (1e-3 * (u - v) for u, v in itertools.permutations(np.eye(3), 2)):
            for near in (np.outer(a + step, b), np.outer(a, b + step)):
                assert near.min() < 0 or transport_cost(case, near.ravel()) > cost - 1e-8
