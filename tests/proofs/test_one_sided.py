"""Proofs from potentials, and the bound that `verify` finds from them."""

import math
from fractions import Fraction

import numpy as np
import pytest
from coded_problems import one_sided
from oracle import RULES, brute_force, random_case, with_rule
from proof_files import proved

import exactrepair as er
from exactrepair.checker import Rejected
from exactrepair.proofs.potentials import one_sided_bound
from exactrepair.proofs.reading import check_proof
from exactrepair.proofs.records import Potentials

PLAIN = [random_case(seed) for seed in range(60)]
RULED = [with_rule(case, RULES[i % 4], np.random.default_rng(i)) for i, case in enumerate(PLAIN)]
CASES = [case for case in PLAIN + RULED if case.problem.structure.is_linear]


def test_the_interval_holds_the_optimum_of_the_dense_program(tmp_path):
    compared = []
    for case in CASES:
        result, claim = proved(case.problem, tmp_path / "x.gz")
        assert claim.infeasible == (result.status == "infeasible")
        if (optimum := brute_force(case)) is not None:
            compared.append(optimum == math.inf)
            ends = [math.inf] * 2 if claim.infeasible else [float(end) for end in claim[:2]]
            assert ends == pytest.approx([optimum] * 2, rel=1e-8, abs=1e-10)
    assert compared.count(True) > 3 and compared.count(False) > 20


def test_no_potentials_prove_more_than_the_optimum():
    rng, positive = np.random.default_rng(0), 0
    for seed in range(25):
        problem = one_sided(seed)
        result = er.solve(problem)
        for best in [] if result.cost is None else result.potentials():
            for noise in (1e-6, 1e-2, 1.0):
                cells = best.cells + noise * rng.normal(size=len(best.cells))
                bound, _ = one_sided_bound(problem, Potentials(cells))
                assert bound <= result.cost * (1 + 1e-12)
                assert one_sided_bound(problem, Potentials(cells, infeasible=True))[0] == 0
                positive += bound > 0
    assert positive > 15


@pytest.mark.parametrize("cells", [np.zeros(3), np.full(4, np.nan)])
def test_potentials_of_another_problem_are_refused(cells):
    problem = er.Problem.from_array([[3, 1], [1, 3]], 0, 1, change=[1])
    with pytest.raises(er.InputError, match="do not fit"):
        one_sided_bound(problem, Potentials(cells))


@pytest.mark.parametrize(("cost", "optimum"), [("absolute", "7/2"), ("squared", "25/2")])
def test_a_long_column_is_proved(cost, optimum, tmp_path):
    """One group is the other moved up by 7, so they meet where one moves by 3 and one by 4."""
    table = np.zeros((2, 507))
    table[0, :500] = table[1, 7:] = np.random.default_rng(0).integers(1, 9, 500)
    problem = er.Problem.from_array(table, 0, 1, change=[1], cost={1: cost})
    _, claim = proved(problem, tmp_path / "x.gz")
    exact = Fraction(optimum)
    assert exact * (1 - 1e-9) <= claim.lower <= exact <= claim.upper <= exact * (1 + 1e-7)


def test_dependence_of_fixed_columns_is_proved_infeasible(tmp_path):
    table = np.array([[[3, 1], [1, 1]], [[1, 1], [2, 5]]])
    problem = er.Problem.from_array(table, x=[0], y=[1, 2], change=[2])
    assert proved(problem, tmp_path / "x.gz")[1].infeasible


@pytest.mark.parametrize(
    ("table", "options", "field"),
    [
        ([[3, 1], [1, 4]], {}, "counts"),
        ([[3, 1], [1, 3]], {"cost": "absolute"}, "columns"),
        ([[3, 1], [1, 3]], {"keep": ["1"]}, "rules"),
    ],
)
def test_a_proof_of_another_problem_is_rejected(table, options, field, tmp_path):
    proved(er.Problem.from_array([[3, 1], [1, 3]], 0, 1, change=[1]), tmp_path / "x.gz")
    with pytest.raises(Rejected, match=f"differs in its {field}"):
        check_proof(tmp_path / "x.gz", er.Problem.from_array(table, 0, 1, change=[1], **options))
