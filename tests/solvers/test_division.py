"""Branch and price under several constraints, whose strata share factors."""

import copy
import itertools

import numpy as np
import pytest
from oracle import Case, Move, scip_optimum
from proof_files import accepted, proved, read

import exactrepair as er
from exactrepair.core.grid import grids
from exactrepair.solvers.exact import batch
from exactrepair.solvers.exact.division import divided
from exactrepair.solvers.exact.strata import split_strata

A, B, C, D = range(4)
CHAIN = (((A,), (C,), (B,)), ((A, B), (D,), (C,)))
GAP = 0.02


def case(constraints, shape=(2, 2, 2, 2), seed=0):
    p = np.random.default_rng(seed).dirichlet(np.ones(np.prod(shape))).reshape(shape)
    return Case(p, constraints, (Move("hamming"),) * len(shape))


@pytest.fixture
def priced_alone(monkeypatch):
    monkeypatch.setattr(batch, "fits_whole", lambda _: False)


@pytest.mark.parametrize(
    ("constraints", "strata"),
    [
        (CHAIN, 12),
        ((((A,), (B,), (D,)), ((A, B), (C,), (D,))), 5),
        ((((A,), (B,), (C,)), ((A, C), (D,), ())), 4),
        ((((A,), (B,), (C,)), ((A,), (D,), ())), None),
        ((((A,), (B,), ()), ((A, B), (C, D), ())), None),
    ],
)
def test_constraints_divide_along_the_given_columns_that_they_all_hold(constraints, strata):
    (grid,) = grids(case(constraints, (2, 3, 4, 5)).problem)
    division = divided(grid)
    assert (division and division.strata) == strata


def test_a_chain_ties_its_first_factor_across_c_and_its_last_across_b():
    (grid,) = grids(case(CHAIN, (2, 3, 4, 2)).problem)
    strata = split_strata(divided(grid), 1.0)
    codes, ties = grid.codes(strata.cells[:, 0]), strata.ties
    same = codes[ties.stratum][:, [B, C]] == codes[ties.first][:, [B, C]]
    assert same.sum(axis=0).tolist() == [2 * 3 * (4 - 1), 2 * 4 * (3 - 1)]
    assert (same.sum(axis=1) == 1).all()


@pytest.mark.parametrize(
    ("constraints", "shape"),
    [
        ((((A,), (B,), (C,)), ((A,), (C,), (B,))), (2, 2, 2)),
        ((((A,), (B,), (C,)), ((A,), (C,), ())), (2, 2, 2)),
    ],
)
def test_tied_strata_agree_with_scip_and_are_proved(constraints, shape, priced_alone, tmp_path):
    pytest.importorskip("pyscipopt")
    one = case(constraints, shape)
    result, claim = proved(one.problem, tmp_path / "x.gz", gap=GAP)
    optimum = scip_optimum(one)
    assert result.status == "optimal" and result.cost >= optimum * (1 - 1e-4)
    assert optimum * (1 - GAP - 1e-4) <= claim.lower <= optimum * (1 + 1e-4)


def test_a_chain_has_one_optimum_under_both_searches(monkeypatch, tmp_path):
    problem = case(CHAIN, seed=1).problem
    whole = er.solve(problem, gap=1e-3)
    monkeypatch.setattr(batch, "fits_whole", lambda _: False)
    result, claim = proved(problem, tmp_path / "x.gz", gap=GAP)
    assert whole.cost * (1 - GAP - 1e-3) <= claim.lower <= whole.cost
    assert whole.bound <= result.cost


def test_the_checker_refuses_tilts_that_do_not_cancel_and_false_ties(priced_alone, tmp_path):
    path = tmp_path / "x.gz"
    proved(case(CHAIN, seed=1).problem, path, gap=0.1)
    lines = read(path)

    def first(kind, test):
        changed = copy.deepcopy(lines)
        return changed, next(line for line in changed[2:] if line[0] == kind and test(line))

    # A higher tilt only makes a part's own claim easier to prove.
    forged, line = first("prices", lambda line: len(line[-1][0]) > 2)
    line[-1][0][2][1] += 1
    assert accepted(path, lines) and accepted(path, forged) is None
    head, stated = lines[0] | {"lower": "0", "upper": None}, lines[1]
    zs = [[list(z), [[0], [1]], [[]]] for z in itertools.product(range(2), repeat=2)]
    for by, follows in (([B, C], True), ([B], True), ([C], False), ([], False)):
        steps = [["strata", [A], [], [B, C], zs, by], ["bound", 0, [], [], []], ["leaf"]]
        proof = [head, stated, ["blocks", [], [[[], "-1"]]], *steps, ["end"]]
        proof[0] = head | {"lower": "-1"}
        assert bool(accepted(path, proof)) == follows
