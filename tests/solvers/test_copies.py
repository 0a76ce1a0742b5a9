"""Bounds from coarse copies of a problem, and from each of its constraints alone."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from oracle import Case, Move, brute_force, scip_optimum, with_rule
from proof_files import accepted, proved, read

import exactrepair as er
from exactrepair import checker
from exactrepair.core.run import Run
from exactrepair.proofs.reading import check_proof
from exactrepair.proofs.statement import statement
from exactrepair.proofs.writer import write_proof
from exactrepair.solvers.wide.choice import long_columns, single_constraints
from exactrepair.solvers.wide.copies import CopySearch, coarse_copy

GAP = 1e-3
ONE = (((0,), (1,), (2,)),)


def searched(problem, stated, knots, path):
    """A copy's bound, and the lower end that the checker accepts from it for ``problem``."""
    search = CopySearch(stated, knots, None, Run(10 * GAP, proof=True))
    list(search.steps(0.0))
    write_proof(path, problem, None, search.record, GAP)
    return search.bound, check_proof(path, problem).lower


def ordered_case(seed):
    """Five uneven levels of Y. The seed adds changes of Z, a ban, a rule or an empty value."""
    rng = np.random.default_rng(seed)
    p = rng.integers(1, 9, (2, 5, 2)) * np.array([[9, 5, 2, 1, 1], [1, 1, 2, 5, 9]])[..., None]
    p = p[:, :, : 1 + seed % 2]
    y = Move("absolute", 0.7, np.cumsum(rng.uniform(0.2, 2, 5)))
    moves = (Move("hamming", 3.0), y, Move("hamming") if seed % 2 else None)
    case = Case(p / p.sum(), ONE, moves, None, ((0, 4, 0),) * (seed == 2), 2 if seed == 3 else None)
    return with_rule(case, "keep", rng) if seed == 4 else case


@pytest.mark.parametrize(
    ("knots", "positions", "by_hand"),
    [
        ([0, 2, 3], (0, 4, 5), {(0, 0): 4, (0, 1): 1, (1, 1): 2, (1, 2): 3}),
        ([1, 2], (1, 4), {(0, 0): 5, (1, 1): 5}),
    ],
)
def test_a_level_is_shared_between_its_knots_or_goes_to_the_outer_one(knots, positions, by_hand):
    rows = {"x": ["a", "a", "b", "b"], "y": [0, 1, 4, 5], "n": [1, 4, 2, 3]}
    problem = er.Problem.from_frame(rows, "x _||_ y", cost={"y": "absolute"}, weight="n")
    copy = coarse_copy(problem, {1: np.array(knots)})
    assert dict(zip(map(tuple, copy.cells.tolist()), copy.counts, strict=True)) == by_hand
    exact = checker.thinned(checker.StatedProblem(statement(problem)), [[1, knots]])
    shares = {cell: Fraction(10 * count, exact.total) for cell, count in exact.counts.items()}
    assert shares == by_hand and exact.costs[1]["positions"] == positions


@pytest.mark.parametrize("seed", range(5))
def test_a_copy_never_exceeds_scips_optimum_and_its_proof_holds(seed, tmp_path):
    pytest.importorskip("pyscipopt")
    problem, optimum = ordered_case(seed).problem, scip_optimum(ordered_case(seed))
    for kept, least in (([0, 2, 4], 0.3), ([0, 1, 3, 4], 0.3), ([1, 2, 3], 0.2)):
        bound, lower = searched(problem, problem, {1: np.array(kept)}, tmp_path / "x.gz")
        assert least * optimum < 0.9999 * bound <= lower <= optimum * (1 + 1e-4)


@pytest.mark.parametrize("seed", [0, 6, 8])
def test_a_copy_with_every_level_reaches_brute_force_and_a_coarser_one_stays_below(seed, tmp_path):
    problem, optimum = ordered_case(seed).problem, brute_force(ordered_case(seed))
    fine, coarse = (
        searched(problem, problem, {1: np.array(kept)}, tmp_path / "x.gz")[1]
        for kept in (range(5), [0, 2, 4])
    )
    assert 0 < min(coarse, fine) <= max(coarse, fine) <= optimum * (1 + 1e-6)
    assert fine == pytest.approx(optimum, rel=2 * GAP)


def test_a_copy_keeps_a_direction_and_an_empty_value(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.integers(3, size=300)
    rows = {"x": x, "y": x + rng.integers(4, size=300), "z": rng.choice(["a", "b", None], 300)}
    problem = er.Problem.from_frame(rows, "x _||_ y | z", ["x", "y"], cost="absolute")
    costs = (problem.cost.columns[0], replace(problem.cost.columns[1], direction=1), None)
    rising = replace(problem, cost=replace(problem.cost, columns=costs))
    knots, path = {1: np.array([0, 2, 3, 5])}, tmp_path / "x.gz"
    free, one_way = (searched(one, one, knots, path)[1] for one in (problem, rising))
    assert 0 < free < one_way <= er.solve(rising).cost


@pytest.mark.parametrize(
    ("cost", "knots"),
    [
        ("absolute", [[1, [2]]]),
        ("absolute", [[1, [0, 2, 1, 3]]]),
        ("absolute", [[1, [0, 0, 3]]]),
        ("absolute", [[-2, [0, 3]]]),
        ("absolute", [[2, [0, 3]]]),
        ("hamming", [[1, [0, 3]]]),
        ("squared", [[1, [0, 3]]]),
        ("euclidean", [[1, [0, 3]]]),
    ],
)
def test_the_checker_refuses_knots_that_could_raise_the_optimum(cost, knots, tmp_path):
    stated = statement(er.datasets.random_problem((2, 4, 4), cost=cost))
    head = {"format": checker.FORMAT, "lower": "0", "upper": None, "infeasible": False}

    def check(listed):
        lines = [head, stated, ["knots", listed], ["blocks", [], []], ["end"]]
        return accepted(tmp_path / "x.gz", lines)

    assert check([[1, [0, 3]]] if cost == "absolute" else []) and check(knots) is None


def test_only_ordered_columns_of_x_and_y_are_thinned():
    assert set(long_columns(er.datasets.random_problem((5, 3, 5), cost="absolute"))) == {0}
    assert not long_columns(er.datasets.random_problem((5, 5, 1), cost="squared"))


def test_the_default_method_proves_a_wide_table_through_a_copy(tmp_path):
    problem = er.datasets.random_problem((24, 20, 1), "smooth", "absolute")
    result, claim = proved(problem, tmp_path / "x.gz", gap=0.1, time_limit=None)
    assert result.status == "optimal" and 0.9 * claim.upper <= claim.lower <= result.cost
    assert read(tmp_path / "x.gz")[2][0] == "knots"


def test_one_constraint_alone_bounds_several(tmp_path):
    pytest.importorskip("pyscipopt")
    p = np.random.default_rng(0).dirichlet(np.ones(8)).reshape(2, 2, 2)
    case = Case(p, (*ONE, ((0,), (2,), (1,))), (Move("hamming"),) * 3)
    for constraint, stated in zip(case.constraints, single_constraints(case.problem), strict=True):
        alone = scip_optimum(replace(case, constraints=(constraint,)))
        lower = searched(case.problem, stated, {}, tmp_path / "x.gz")[1]
        assert lower == pytest.approx(alone, rel=2 * GAP) and lower < scip_optimum(case)
