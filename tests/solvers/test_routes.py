"""Trade between the strata of branch and price, and the prices that its routes allow."""

import copy
import itertools
from dataclasses import replace

import numpy as np
import pytest
from oracle import Case, Move, scip_optimum
from proof_files import accepted, proved, read

import exactrepair as er
from exactrepair.core.grid import grids
from exactrepair.core.run import Run
from exactrepair.solvers.exact import batch, routes
from exactrepair.solvers.exact.division import divided
from exactrepair.solvers.exact.parts import Subproblems
from exactrepair.solvers.exact.price import PricedSearch
from exactrepair.solvers.exact.state import SearchState
from exactrepair.solvers.exact.strata import split_strata

GAP, SCIP_ERROR = 1e-3, 5e-5


def line(kind, levels, **options):
    return Move(kind, values=np.arange(levels) ** 1.5, **options)


def case(z_move, seed=0):
    p = np.random.default_rng(seed).dirichlet(np.ones(18)).reshape(2, 3, 3)
    p[0, 0, 1] = 0.0
    return Case(p / p.sum(), (((0,), (1,), (2,)),), (Move("hamming"), line("absolute", 3), z_move))


def by_source(lines):
    return [one for one in lines[2:] if one[0] == "prices" and isinstance(one[3], dict)]


@pytest.fixture(autouse=True)
def priced_alone(monkeypatch):
    monkeypatch.setattr(batch, "_MOST_STRATA_FOR_JOINT", 0)


@pytest.mark.parametrize(
    "one",
    [
        case(Move("hamming", weight=0.4)),
        case(line("absolute", 3, weight=0.3), 1),
        case(line("squared", 3, weight=0.3), 2),
        case(line("absolute", 3, weight=0.3, banned=np.tri(3, k=-1, dtype=bool)), 3),
        replace(case(Move("hamming", weight=0.4), 4), rules=(("cap", 0, 0.1),)),
    ],
)
def test_prices_by_source_agree_with_scip_and_are_proved(one, tmp_path):
    pytest.importorskip("pyscipopt")
    (result, claim), optimum = proved(one.problem, tmp_path / "x.gz", gap=GAP), scip_optimum(one)
    assert result.status == "optimal" and by_source(read(tmp_path / "x.gz"))
    assert optimum * (1 - GAP - SCIP_ERROR) <= claim.lower <= optimum * (1 + SCIP_ERROR)


@pytest.mark.parametrize("shift", [-1, 1])
def test_a_shifted_export_price_is_paid_for_by_exporters_or_by_importers(shift, tmp_path):
    proved(case(Move("hamming", weight=0.4)).problem, tmp_path / "x.gz", gap=GAP)
    lines = copy.deepcopy(read(tmp_path / "x.gz"))
    assert accepted(tmp_path / "x.gz", lines)
    for one in by_source(lines):
        one[3]["exports"] = [price + shift * 2 ** -one[2] for price in one[3]["exports"]]
    assert accepted(tmp_path / "x.gz", lines) is None


def test_a_limit_for_each_source_raises_the_bound_where_rows_are_sorted(monkeypatch):
    problem = er.datasets.random_problem((3, 3, 8), "strong", "absolute")
    best, bounds = er.solve(problem, gap=0.01, threads=1), []
    for most in (0, 8):
        monkeypatch.setattr(routes, "_MOST_STRATA_BY_SOURCE", most)
        monkeypatch.setattr("exactrepair.solvers.exact.columns._PRECISION", 0.05)
        (grid,) = grids(problem)
        state = SearchState(grid)
        state.offer(best.moves)
        search = PricedSearch(Subproblems(state, state.blocks), divided(grid), 1e-4, Run())
        while search._examined < 2 and not search.done:
            search.advance(Run())
        bounds.append(search.bound)
    assert 0 < best.cost - bounds[1] < 0.8 * (best.cost - bounds[0])


@pytest.mark.parametrize("most_by_source", [0, 16])
@pytest.mark.parametrize("cost", ["hamming", "absolute", "squared", "euclidean"])
@pytest.mark.parametrize("shape", [(2, 2, 5), (2, 2, 2, 4)])
def test_no_move_between_strata_undercuts_the_prices(shape, cost, most_by_source, monkeypatch):
    monkeypatch.setattr(routes, "_MOST_STRATA_BY_SOURCE", most_by_source)
    random, given = np.random.default_rng(0), list(range(2, len(shape)))
    (grid,) = grids(er.Problem.from_array(random.random(shape), [0], [1], given, cost=cost))
    strata = split_strata(divided(grid), 1.0)
    priced, cells = strata.priced(random.normal(size=strata.routes.ports)), strata.cells
    count, size = cells.shape
    charged = np.full((count, size, count, size), -np.inf)
    for source, target in itertools.permutations(range(count), 2):
        imports = priced[target, strata.imports].reshape(-1, size)
        sources = [source] if strata.routes.sources is None else list(strata.routes.sources[target])
        both = priced[source, strata.exports][:, None] + imports[sources.index(source)]
        charged[source, :, target] = np.where(np.eye(size) + (cost == "euclidean"), both, -np.inf)
    costs = grid.between(cells[:, :, None, None], cells) / strata.scale
    assert (charged <= costs + 1e-12).all() and np.isclose(charged, costs).any()
