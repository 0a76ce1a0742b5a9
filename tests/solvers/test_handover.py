"""Nodes of branch and price that are narrowed by prices, and finished in the single tree."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from oracle import Move, hamming_case, random_case, scip_optimum, transport_cost
from proof_files import proved, read

import exactrepair as er
from exactrepair.bench.datasets import random_table
from exactrepair.core.grid import grids
from exactrepair.core.run import Run
from exactrepair.solvers import linear
from exactrepair.solvers.exact import batch, handover, price
from exactrepair.solvers.exact.joint import JointSearch
from exactrepair.solvers.exact.parts import Subproblems
from exactrepair.solvers.exact.search import HullSearch
from exactrepair.solvers.exact.state import SearchState
from exactrepair.solvers.exact.strata import searchable_division

GAP, SCIP_ERROR = 1e-3, 5e-5


@pytest.fixture
def verdicts(monkeypatch):
    """Hands over every node from the root on, and collects what becomes of each."""
    monkeypatch.setattr(batch, "_MOST_STRATA_FOR_JOINT", 0)
    monkeypatch.setattr(handover, "_FEWEST_OPEN", 0)
    monkeypatch.setattr(handover, "_FIRST_GAP", 0.5)
    seen, advance = set(), handover.Handover.advance

    def watched(self, run):
        seen.add(verdict := advance(self, run))
        return verdict

    monkeypatch.setattr(handover.Handover, "advance", watched)
    return seen


def agrees_with_scip(case, path):
    pytest.importorskip("pyscipopt")
    (result, claim), optimum = proved(case.problem, path, gap=GAP), scip_optimum(case)
    if optimum == math.inf:
        return result.status == "infeasible" and claim.infeasible
    least, most = optimum * (1 - GAP - SCIP_ERROR) - 1e-7, optimum * (1 + SCIP_ERROR) + 1e-7
    return result.status == "optimal" and least <= claim.lower <= most and result.bound <= most


def divides(case):
    alone = len(case.constraints) == 1 and not linear.applies(case.problem)
    return alone and any(map(searchable_division, grids(case.problem)))


@pytest.mark.parametrize("seed", [seed for seed in range(8, 70) if divides(random_case(seed))])
def test_seeded_problems_agree_with_scip_and_are_proved(seed, verdicts, tmp_path):
    assert agrees_with_scip(random_case(seed), tmp_path / "x.gz")


@pytest.mark.parametrize("rules", [(), (("keep", (1,)),), (("cap", 0, 0.05),)])
def test_a_node_ends_in_the_single_tree_under_each_rule(rules, verdicts, tmp_path):
    plain = hamming_case((random_table((2, 2, 2), seed=1) + np.eye(2)[..., None] / 16) / 1.25)
    assert agrees_with_scip(replace(plain, rules=rules), tmp_path / "x.gz")
    assert handover.Verdict.ENDED in verdicts
    assert any(line[0] == "confine" for line in read(tmp_path / "x.gz")[2:])


def test_both_searches_number_the_cumulative_sums_alike(verdicts, monkeypatch, tmp_path):
    monkeypatch.setattr("exactrepair.solvers.exact.program._FEWEST_LEVELS_FOR_SUMS", 0)
    moves = (Move("absolute", values=np.arange(3.0)),) * 2 + (Move("hamming"),)
    problem = replace(hamming_case(random_table((3, 3, 2), seed=3)), moves=moves).problem
    result, claim = proved(problem, tmp_path / "x.gz", gap=GAP)
    assert handover.Verdict.ENDED in verdicts and claim.lower >= claim.upper * (1 - GAP)
    assert {"score", "confine"} <= {str(line[0]) for line in read(tmp_path / "x.gz")[2:]}


def test_a_node_that_the_single_tree_cannot_end_is_split(verdicts, monkeypatch, tmp_path):
    monkeypatch.setattr(handover, "_BUDGET", 0)
    assert agrees_with_scip(hamming_case(random_table((2, 2, 3), seed=2)), tmp_path / "x.gz")
    assert verdicts == {handover.Verdict.BUSY, handover.Verdict.SPLIT}


def test_a_search_ends_with_a_gap_once_its_record_is_full(monkeypatch, tmp_path):
    monkeypatch.setattr(batch, "_MOST_STRATA_FOR_JOINT", 0)
    monkeypatch.setattr(price, "_MOST_RECORDED", 0)
    monkeypatch.setattr("exactrepair.solvers.wide.choice.beside_search", lambda *_: [])
    problem = er.datasets.random_problem((3, 3, 6))
    result, claim = proved(problem, tmp_path / "x.gz")
    assert "records for a proof" in result.note
    assert result.status == "local" and claim.lower == pytest.approx(result.bound, rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_hull_holds_every_cheap_repair_and_little_else(seed):
    case = hamming_case(random_table((2, 2, 1), seed=seed), [0, 1])
    steps = np.linspace(0, 1, 26)
    points = np.array([(a, 1 - a, b, 1 - b) for a, b in itertools.product(steps, steps)])
    costs = np.array([transport_cost(case, np.outer(x[:2], x[2:]).ravel()) for x in points])
    cheap = points[costs < (ceiling := costs.min() + 0.05)]
    (grid,) = grids(case.problem)
    programs = JointSearch(Subproblems(SearchState(grid), np.arange(1)), GAP).search.programs
    start = np.tile([*points[costs.argmin()], 1.0, 1.0], (1, 2, 1))
    search = HullSearch(programs, np.array([ceiling]), start)
    while not search.done:
        search.advance(Run())
    lower, upper = search.hulls[0, :, :4]
    assert (lower <= cheap).all() and (cheap <= upper).all()
    assert (upper - lower < np.ptp(cheap, axis=0) + 0.2).all()
