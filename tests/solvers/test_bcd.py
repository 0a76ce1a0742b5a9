import math
import sys
import time
import types

import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy.special import logsumexp

import exactrepair as er
from exactrepair.core.errors import TooLargeError
from exactrepair.core.grid import grids
from exactrepair.core.run import Run
from exactrepair.solvers import auto
from exactrepair.solvers.bcd import distance, search
from exactrepair.solvers.bcd.kernel import Kernel, steps
from exactrepair.transport import distance as exact_distance
from exactrepair.transport import lines

# Proved by Gurobi and SCIP, to 1e-4.
OPTIMA = {(3, 3, 1): 0.157589, (2, 2, 8): 0.078996, (5, 5, 1): 0.2718, (2, 7, 4): 0.166954}
MATRIX = np.array([[0, 1, 5, 2], [3, 0, 1, 7], [1, 1, 0, 1], [4, 2, 9, 0]])
COSTS = [None, "absolute", "squared", "euclidean", {1: MATRIX, 0: ("hamming", 2)}]


def table(*shape, seed=0):
    return np.random.default_rng(seed).dirichlet(np.ones(math.prod(shape))).reshape(shape)


def stated(p, **options):
    return er.Problem.from_array(p, 0, 1, range(2, p.ndim), **options)


def product(p):
    return p.sum(axis=0) * p.sum(axis=1, keepdims=True) / p.sum(axis=(0, 1))


@pytest.mark.parametrize("cost", COSTS)
@pytest.mark.parametrize("epsilon", [0.5, 1e-3])
def test_the_kernel_by_columns_equals_the_dense_one(cost, epsilon):
    p = table(3, 4, 34) * (table(3, 4, 34, seed=1) > 1e-3)
    (grid,) = grids(stated(p, cost=cost, forbid_moves=["0:down"]))
    log_v = -np.random.default_rng(2).uniform(0, 3 / epsilon, grid.p.shape)
    occupied = grid.p.ravel() > 0
    log_k = -grid.dense_costs()[0][occupied] / epsilon
    log_u = np.log(grid.p.ravel()[occupied]) - logsumexp(log_k + log_v.ravel(), axis=1)
    found = Kernel(steps(grid), epsilon).arrivals(grid.p, log_v, np.ones(grid.p.shape, bool))
    assert found.ravel() == pytest.approx(logsumexp(log_k + log_u[:, None], axis=0), abs=1e-8)


@pytest.mark.parametrize(("shape", "optimum"), OPTIMA.items())
def test_it_reaches_known_optima(shape, optimum):
    result = er.solve(stated(table(*shape)), "bcd")
    assert result.cost == pytest.approx(optimum, rel=1e-3)
    assert result.status == "local" and 0 < result.bound < optimum and result.verify()


@pytest.mark.parametrize(("shape", "optimum"), OPTIMA.items())
def test_rounding_alone_comes_within_one_percent(shape, optimum):
    result = er.solve(stated(table(*shape)), "bcd", polish=False, sweeps=600)
    assert optimum * (1 - 2e-4) < result.cost < optimum * 1.01
    assert result.verify() and not result.note


@pytest.mark.parametrize("seed", range(8, 28))
def test_every_feature_against_scip(seed):
    pytest.importorskip("pyscipopt")
    case = oracle.random_case(seed)
    result, optimum = er.solve(case.problem, "bcd", sweeps=200), oracle.scip_optimum(case)
    if optimum == math.inf:
        assert result.status in ("infeasible", "not_found")
    else:
        assert optimum * (1 - 1e-3) - 1e-6 <= result.cost <= optimum * 1.05 + 1e-6
        assert case.residual(result.to_array()) < 1e-9


@pytest.mark.parametrize(
    "options",
    [
        {"change": [2, 3]},
        {"change": [1, 2], "cost": "squared"},
        {"cost": {1: MATRIX}},
        {"forbid": {0: 0, 2: 1}},
        {"forbid_moves": ["2:down"]},
    ],
)
def test_rounding_alone_is_near_the_polished_repair(options):
    problem = stated(table(2, 4, 4, 3) * (table(2, 4, 4, 3, seed=1) > 2e-3), **options)
    rounded = er.solve(problem, "bcd", polish=False, sweeps=600)
    assert rounded.verify() and not rounded.note
    assert rounded.cost < 1.05 * er.solve(problem, "alternating", starts=1).cost


def test_two_constraints_are_met_at_once_without_an_lp():
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 4, (3000, 4)), columns=[*"abcd"])
    frame["b"] = np.maximum(frame["a"], frame["b"])
    problem = er.Problem.from_frame(frame, ["a _||_ b | c, d", "a _||_ c | d"])
    result = er.solve(problem, "bcd", polish=False, sweeps=300)
    assert all(item.residual < 1e-9 for item in result.after)
    assert result.cost < er.solve(problem, "nmf").cost


def test_a_result_applies_and_saves_like_any_other(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 3, (900, 4)), columns=[*"abcw"])
    frame["b"] = np.maximum(frame["a"], frame["b"])
    frame["c"] = frame["c"].mask(frame.index < 90)
    result = er.repair(frame, "a _||_ b | c", ["b", "c"], method="bcd", polish=False, sweeps=200)
    result.save(tmp_path / "result.zip")
    rows = er.load(tmp_path / "result.zip").apply(frame)
    assert rows[["a", "w"]].equals(frame[["a", "w"]]) and rows["c"].isna().equals(frame["c"].isna())
    assert rows.attrs["remaining_cmi"] < result.cmi_before / 20


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_rho_1000_zeros_and_scaled_costs_are_harmless(scale):
    """The optimum of a diagonal 2 x 2 table is known; its empty stratum is of no use."""
    cost = dict.fromkeys(range(3), ("hamming", scale))
    problem = stated(np.stack([np.eye(2), np.zeros((2, 2))], axis=2), cost=cost, change=[0, 1])
    result = er.solve(problem, "bcd", rho=1000, polish=False, sweeps=600)
    assert result.cost / scale == pytest.approx(2**0.5 - 1, rel=5e-3)
    assert np.isfinite(pd.DataFrame(list(result.history))).all(axis=None)


def test_strata_that_may_change_each_take_a_corner():
    """Sorting the diagonal's two ends into strata of their own moves half the mass, at 1."""
    p = np.stack([np.diag([1.0, 0, 0, 0, 1])] * 2, axis=2)
    assert er.solve(stated(p, cost={0: "absolute", 1: "absolute"}), "bcd").cost < 0.5001


@pytest.mark.parametrize("method", ["bcd", "bcd-published"])
def test_rules_are_refused_by_name(method):
    with pytest.raises(er.InputError, match="keep 1"):
        er.solve(stated(table(2, 2), keep=[1]), method)


def test_a_limit_that_was_not_reached_is_not_reported(monkeypatch):
    monkeypatch.setattr(search, "rounding_seconds", lambda *_: 1e3)
    result = er.solve(stated(table(3, 4, 2)), "bcd")
    assert result.status == "local" and "too short" in result.note and result.verify()


def test_the_published_algorithm_says_when_its_start_is_out_of_reach():
    problem = stated(np.eye(2), change=[1], forbid_moves=["1:down"], forbid={0: 0, 1: 1})
    assert er.solve(problem, "bcd-published", iterations=3).status == "not_found"


def test_too_few_sweeps_are_said_to_be_unsettled():
    result = er.solve(stated(table(2, 7, 30)), "bcd", sweeps=5, polish=False)
    assert "not settled" in result.note and result.verify()


@pytest.mark.parametrize("method", ["bcd", "bcd-published"])
def test_an_independent_table_is_left_alone_even_with_no_time(method):
    result = er.solve(stated(product(table(3, 4, 5))), method, time_limit=0)
    assert result.cost == 0 and result.status == "optimal"


@pytest.mark.parametrize("method", ["bcd", "auto"])
def test_with_no_time_a_large_table_still_gets_a_repair_and_a_bound(method):
    result = er.solve(stated(table(2, 5, 10, 15, 15)), method, time_limit=0)
    assert result.status == "time_limit" and result.verify()
    assert 0 < result.bound < result.cost


def test_it_stops_once_it_is_within_the_gap():
    result = er.solve(stated(table(2, 7, 64)), "bcd", gap=0.02)
    assert result.status == "optimal" and 0.148 < result.bound < result.cost < 0.1536


def test_auto_turns_to_bcd_when_exact_refuses(monkeypatch):
    def refuse(*_):
        raise TooLargeError("too large")

    monkeypatch.setattr(auto.driver, "solve", refuse)
    assert er.solve(stated(table(3, 3, 1))).cost == pytest.approx(0.157589, rel=1e-3)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("bcd", {"rho": 0}),
        ("bcd", {"rho": math.nan}),
        ("bcd", {"sweeps": 2.5}),
        ("bcd", {"device": "gpu"}),
        ("bcd-published", {"lam": "high"}),
        ("bcd-published", {"mu": -1}),
    ],
)
def test_bad_options_are_named(method, options):
    with pytest.raises(er.InputError, match=next(iter(options))):
        er.solve(stated(table(2, 2)), method, **options)


class OnDevice(NDArrayOperatorsMixin):
    """As a CuPy array does, this refuses to mix with a host array or to become one unasked."""

    def __init__(self, data):
        self.data = np.asarray(data)

    def __array__(self, *_, **__):
        raise TypeError("implicit copy to the host")

    def __array_ufunc__(self, ufunc, _, *inputs, out=None):
        return on_device(ufunc)(*inputs)

    def __getattr__(self, name):
        if name not in ("shape", "ndim", "size", "T", "reshape", "max"):
            raise AttributeError(name)
        found = getattr(self.data, name)
        return on_device(found) if callable(found) else OnDevice(found) if name == "T" else found

    def __getitem__(self, key):
        return OnDevice(self.data[key])

    def __float__(self):
        return float(self.data)

    def __bool__(self):
        return bool(self.data)


def on_device(function):
    def unwrap(item):
        if isinstance(item, np.ndarray):
            raise TypeError("a host array reached the device")
        if isinstance(item, list):
            return [unwrap(part) for part in item]
        return item.data if isinstance(item, OnDevice) else item

    return lambda *items, **options: OnDevice(function(*map(unwrap, items), **options))


def mock_cupy(monkeypatch, wrap=lambda function: function):
    """Put a stand-in for CuPy in place. Returns a list that grows with each copy to the host."""
    cupy, fetched = types.ModuleType("cupy"), []
    names = "abs any clip concatenate exp eye log logaddexp max maximum sum swapaxes where zeros"
    vars(cupy).update({name: on_device(wrap(getattr(np, name))) for name in names.split()})
    cupy.asarray, cupy.asnumpy = OnDevice, lambda array: fetched.append(1) or array.data
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    return fetched


def test_compiling_on_the_device_is_not_taken_for_its_pace(monkeypatch):
    """On a clock that only compilation moves, each function's first use takes 4 of the 60 s."""
    compiled = set()

    def compiling(function):
        return lambda *items, **options: compiled.add(function) or function(*items, **options)

    mock_cupy(monkeypatch, compiling)
    monkeypatch.setattr(time, "monotonic", lambda: 4.0 * len(compiled))
    result = er.solve(stated(table(3, 4, 2)), "bcd", device="cuda", polish=False, sweeps=100)
    assert len(compiled) > 7 and result.status == "local"
    assert [record["iteration"] for record in result.history] == list(range(2, 101, 2))


@pytest.mark.parametrize(
    "options",
    [{}, {"cost": "squared", "forbid": {0: 0, 1: 0}}, {"cost": "euclidean"}],
)
def test_the_device_path_gives_the_cpus_answer(monkeypatch, options):
    fetched = mock_cupy(monkeypatch)
    problem, settings = stated(table(3, 4, 2), **options), {"sweeps": 60, "rho": 2000}
    on_gpu = er.solve(problem, "bcd", device="cuda", polish=False, **settings)
    assert fetched and on_gpu.cost == er.solve(problem, "bcd", polish=False, **settings).cost


def test_cuda_without_cupy_names_the_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(er.SolverError, match=r"\.\[cuda\]"):
        er.solve(stated(table(2, 2)), "bcd", device="cuda")


@pytest.mark.parametrize("route", ["flow", "support", "entropic"])
@pytest.mark.parametrize("kind", ["hamming", "squared"])
def test_each_route_to_a_distance_agrees_with_a_dense_lp(monkeypatch, route, kind):
    p, q = table(2, 4, 5), table(2, 4, 5, seed=1)
    moves = tuple(
        oracle.Move(kind, 1.0, None if kind == "hamming" else np.arange(n)) for n in p.shape
    )
    case = oracle.Case(p, (((0,), (1,), (2,)),), moves)
    if route != "flow":
        monkeypatch.setattr(exact_distance, "_LARGEST_BLOCK_FOR_AN_LP", 0)
        monkeypatch.setattr(lines, "MOST_PAIRS_FOR_ONE_LP", 0)
    if route == "entropic":
        monkeypatch.setattr(exact_distance, "MAX_DENSE_ARCS", 0)
    carried, least = (
        distance.carry(grids(case.problem)[0], q, Run()),
        oracle.transport_cost(case, q),
    )
    assert carried.least == (route != "entropic")
    assert least - 1e-9 < carried.cost < least * (1 + (1e-9 if carried.least else 0.01))


@pytest.mark.parametrize("kind", ["hamming", "absolute", "squared", "matrix"])
def test_one_columns_distance_is_exact(kind):
    values = {"hamming": None, "matrix": MATRIX}.get(kind, np.array([0.0, 1, 3, 7]))
    p = table(3, 4, 2)
    case = oracle.Case(p, (((0,), (1,), (2,)),), (None, oracle.Move(kind, 1.0, values), None))
    result = er.solve(case.problem, "nmf")
    assert result.to_array() == pytest.approx(product(p), abs=1e-12)
    assert result.cost == pytest.approx(oracle.transport_cost(case, product(p)), abs=1e-9)


def test_nmf_says_when_the_product_is_out_of_reach():
    result = er.solve(stated(np.eye(2), change=[1], forbid_moves=["1:down"]), "nmf")
    assert result.status == "not_found" and "No allowed moves" in result.note


def test_the_published_algorithm_descends_from_the_product():
    case = oracle.hamming_case(table(3, 3, 1))
    result = er.solve(case.problem, "bcd-published", lam=2, rho=10, tol=1e-4, trace=True)
    history = pd.DataFrame(list(result.history))
    assert result.status == "local" and not result.note
    assert (history["objective"].diff().dropna() < 1e-6).all()
    assert result.cost == pytest.approx(oracle.transport_cost(case, result.to_array()), abs=1e-9)
    assert result.cost == pytest.approx(history["distance"].iloc[-1])
    assert 0.157 < result.cost < 0.8 * oracle.transport_cost(case, product(case.p))


def test_the_published_algorithm_takes_zeros_fixed_columns_and_a_soft_constraint():
    p = table(2, 3, 2) * (table(2, 3, 2, seed=1) > 0.03)
    result = er.solve(stated(p, change=[1]), "bcd-published", lam=2, mu=5, iterations=3)
    assert result.verify() and "Not converged after 3" in result.note


@pytest.mark.parametrize(
    ("p", "options"),
    [
        (table(3, 3), {"rho": 1000}),
        (np.diag([1.0, 0, 0, 0, 0, 0, 0, 1]), {"rho": 40}),
        (np.diag([1.0, 0, 1]), {"rho": 600}),
    ],
)
def test_an_underflow_in_pot_is_an_error(p, options):
    with pytest.raises(er.SolverError, match="underflow"):
        er.solve(stated(p, cost="squared"), "bcd-published", iterations=3, **options)


def test_the_published_algorithm_refuses_a_huge_kernel():
    with pytest.raises(er.TooLargeError, match="dense kernel of 5,000 by 5,000"):
        er.solve(stated(table(2, 5, 500)), "bcd-published")


def test_rows_are_sorted_into_two_strata_of_a_wide_ordered_table():
    """By hand: each stratum becomes the product of the marginals of one half of the table."""
    problem = er.datasets.random_problem((20, 20, 2), "smooth", "absolute")
    p, low = problem.to_array().sum(axis=2), np.add.outer(np.arange(20), np.arange(20)) < 19
    halves = [np.outer(half.sum(1), half.sum(0)) / half.sum() for half in (p * low, p * ~low)]
    assert er.solve(problem, "bcd", polish=False).cost < er.distance(problem, np.dstack(halves))


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_rows_are_sorted_directly_where_there_is_no_time_for_sweeps(order, monkeypatch):
    """Two far clusters share each stratum. Half of the rows change stratum, at a cost of 1."""
    monkeypatch.setattr("exactrepair.solvers.bcd.search.rounding_seconds", lambda *_: 1e6)
    p = np.zeros((12, 12, 2))
    p[:2, :2] = p[-2:, -2:] = 1.0
    problem = er.Problem.from_array(
        p.transpose(order), *map(order.index, range(3)), cost="absolute"
    )
    result = er.solve(problem, "bcd", threads=1)
    assert result.cost == pytest.approx(0.5, rel=1e-3) and result.verify()
