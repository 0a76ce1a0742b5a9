"""Branch and price without the single tree: its answers, its masters, and its ways of ending."""

import math
import time
from dataclasses import replace

import numpy as np
import pytest
from oracle import hamming_case, random_case, scip_optimum
from proof_files import proved

import exactrepair as er
from exactrepair.bench.datasets import random_table
from exactrepair.core.grid import grids
from exactrepair.core.run import Run
from exactrepair.proofs.reading import check_proof
from exactrepair.proofs.writer import write_proof
from exactrepair.solvers import linear
from exactrepair.solvers.exact import batch, columns, local, master, mixing, price, pricing
from exactrepair.solvers.exact.branching import choose_split
from exactrepair.solvers.exact.division import divided
from exactrepair.solvers.exact.parts import Subproblems
from exactrepair.solvers.exact.state import SearchState
from exactrepair.solvers.exact.strata import searchable_division

GAP, SCIP_ERROR = 1e-3, 5e-5
BRANCHES = er.datasets.random_problem((3, 3, 6))


@pytest.fixture(autouse=True)
def priced_alone(monkeypatch):
    monkeypatch.setattr(batch, "_MOST_STRATA_FOR_JOINT", 0)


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


def search_of(problem, run, deadline=math.inf):
    (grid,) = grids(problem)
    part = Subproblems(SearchState(grid), np.arange(len(grid.p)))
    return price.PricedSearch(part, divided(grid), 1e-4, run, deadline)


@pytest.mark.parametrize("seed", [seed for seed in range(8, 70) if divides(random_case(seed))])
def test_seeded_problems_agree_with_scip_and_are_proved(seed, tmp_path):
    assert agrees_with_scip(random_case(seed), tmp_path / "x.gz")


@pytest.mark.parametrize("dense_rows", [-1, 600])
@pytest.mark.parametrize("rules", [(), (("keep", (1,)),), (("cap", 0, 0.05),)])
def test_either_master_serves_under_each_rule(rules, dense_rows, monkeypatch, tmp_path):
    monkeypatch.setattr(master, "_MOST_DENSE_ROWS", dense_rows)
    plain = hamming_case((random_table((2, 2, 2), seed=1) + np.eye(2)[..., None] / 16) / 1.25)
    assert agrees_with_scip(replace(plain, rules=rules), tmp_path / "x.gz")


def test_descents_that_find_nothing_cost_only_time(monkeypatch, tmp_path):
    monkeypatch.setattr(columns, "Limits", lambda steps, gain: local.Limits(0, gain))
    assert agrees_with_scip(hamming_case(random_table((2, 2, 3), seed=2)), tmp_path / "x.gz")


@pytest.mark.parametrize(
    "options",
    [
        {"cost": "absolute"},
        {"keep": ["1"], "cap": {"0=0": 0.1}},
        {"share": {"1=0": (0.5, 0.6), "0=1": (0.0, 0.2)}},
    ],
)
def test_without_stiffness_the_quadratic_master_costs_what_highs_finds(options):
    search = search_of(er.Problem.from_array(random_table((3, 3, 3)), 0, 1, 2, **options), Run())
    (root,) = search._open
    while search._examined < 2 and not search.done:
        search.advance(Run())
    bundle = columns.Bundle(search._strata, root.boxes)
    bundle.add(root.known)
    dense, sparse = (
        kind(bundle).solve(root.prices, master.Pull(0.0, 10.0), 1e-10, Run())
        for kind in (master.QuadraticMaster, master.LinearMaster)
    )
    assert dense.imbalance == sparse.imbalance == 0
    assert dense.cost == pytest.approx(sparse.cost, abs=1e-5)
    assert bundle.model(dense.prices) == pytest.approx(sparse.cost, abs=1e-5)
    assert choose_split(bundle, dense._replace(used=dense.used[:0], weights=np.zeros(0))) is None


def test_turns_that_are_over_at_once_lose_no_work():
    whole, cut, over = search_of(BRANCHES, Run()), search_of(BRANCHES, Run()), Run(deadline=0.0)
    while not whole.done:
        whole.advance(Run())
    while not cut.done:
        cut.advance(over)
        cut.advance(Run())
    assert cut.bound == pytest.approx(whole.bound, rel=1e-4) and cut.work < 2 * whole.work


def test_the_open_nodes_are_proved_as_the_deadline_nears(monkeypatch, tmp_path):
    monkeypatch.setattr(price, "_SWEEP_SHARE", 0.0)
    monkeypatch.setattr(price, "_WORK_A_CALL", 0)
    monkeypatch.setattr(
        pricing.GlobalPricing, "typical", property(lambda _: 1e9, lambda *_: None), False
    )
    problem, run = er.datasets.random_problem((3, 3, 8), "strong", "absolute"), Run(proof=True)
    search, bounds = search_of(problem, run, time.monotonic() + 1e6), []
    for examined in (5, 8, 12):
        while search._examined < examined and not search.done:
            search.advance(run)
        bounds.append(search.bound)
        if examined == 8:
            monkeypatch.setattr(price, "_LAST_SWEEP", (0.0, math.inf))
    assert 0 < bounds[0] == bounds[1] < bounds[2] < search.part.costs[0] and not search.done
    write_proof(tmp_path / "x.gz", problem, None, [search.part.state.records], 1e-4)
    assert check_proof(tmp_path / "x.gz", problem).lower == pytest.approx(search.bound, rel=1e-4)


def test_a_search_ends_with_a_gap_once_its_record_is_full(monkeypatch, tmp_path):
    monkeypatch.setattr(pricing, "_MOST_RECORDED", 0)
    monkeypatch.setattr("exactrepair.solvers.wide.choice.beside_search", lambda *_: [])
    result, claim = proved(BRANCHES, tmp_path / "x.gz")
    assert "records for a proof" in result.note
    assert result.status == "local" and claim.lower == pytest.approx(result.bound, rel=1e-3)


def test_the_first_call_compiles_the_only_versions_that_are_used():
    er.solve(BRANCHES, gap=0.01)
    assert len(local.descend_each.signatures) == len(mixing._improve.signatures) == 1
