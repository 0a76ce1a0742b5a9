import math
import time

import numpy as np
import pytest
from oracle import Case, Move, hamming_case, transport_cost

from exactrepair.core.grid import grids
from exactrepair.core.run import Run
from exactrepair.transport.factored import Factored
from exactrepair.transport.finish import CheapestFlow, finish
from exactrepair.transport.network import network

X_Y_GIVEN_Z = ((0,), (1,), (2,))
HAMMING = Move("hamming")
Q = np.einsum("xz,yz->xyz", [[0.1, 0.3], [0.4, 0.2]], [[0.7, 0.2], [0.3, 0.8]])
MUTUAL = np.einsum("x,yz->xyz", [0.3, 0.7], [[0.1, 0.2], [0.4, 0.3]])
CORNER = np.einsum("xz,yz->xyz", [[0.0, 0.3], [0.5, 0.2]], [[0.7, 0.2], [0.3, 0.8]])

# A repair, the constraints that it meets, the axes that may change, and the forbidden cells.
REPAIRS = {
    "every column": (Q, [X_Y_GIVEN_Z], (0, 1, 2), ()),
    "only Z": (Q, [X_Y_GIVEN_Z], (2,), ()),
    "X and Z": (Q, [X_Y_GIVEN_Z], (0, 2), ()),
    "part of a side": (MUTUAL, [((0,), (1, 2), ())], (2,), ()),
    "two constraints": (MUTUAL, [X_Y_GIVEN_Z, ((0,), (2,), (1,))], (0, 1, 2), ()),
    "a forbidden cell": (CORNER, [X_Y_GIVEN_Z], (0, 1, 2), ((0, 0, 0),)),
}


def finished(case, q, run=None):
    (grid,) = grids(case.problem)
    return finish(grid, q[tuple(grid.codes(np.arange(grid.p.size)).T)], run)


@pytest.mark.parametrize("noise", [0, 1e-6, 1e-3])
@pytest.mark.parametrize("name", REPAIRS)
def test_a_noisy_repair_becomes_an_exact_one_that_is_no_dearer(name, noise):
    q, constraints, change, forbidden = REPAIRS[name]
    rng = np.random.default_rng(0)
    p = q + 0.05 * rng.random(q.shape)
    p *= q.sum(change, keepdims=True) / p.sum(change, keepdims=True)
    moves = tuple(HAMMING if axis in change else None for axis in range(3))
    case = Case(p, tuple(constraints), moves, forbidden=forbidden)
    plan = finished(case, q + noise * rng.normal(size=q.shape))
    reached = np.zeros(q.shape)
    np.add.at(reached, tuple(plan.target.T), plan.mass)
    assert case.residual(reached) < 1e-9
    np.testing.assert_allclose(np.bincount(plan.source, plan.mass), case.problem.mass, atol=1e-9)
    assert plan.cost(case.problem) == pytest.approx(transport_cost(case, reached), abs=1e-8)
    assert plan.cost(case.problem) <= transport_cost(case, q) + 10 * noise + 1e-9


def test_a_fixed_factor_gives_the_cost_found_by_hand():
    """With a = (1/2, 1/2), the diagonal must move half its mass; with a = (1, 0), one corner."""
    (grid,) = grids(hamming_case(np.eye(2)[:, :, None]).problem)
    for a, cost in [([0.5, 0.5], 0.5), ([1.0, 0.0], 0.5), ([0.5**0.5, 1 - 0.5**0.5], None)]:
        best = CheapestFlow(Factored(grid, network(grid), grid.layouts))
        best.complete(np.array([a]))
        flow = best.flow()
        assert flow.cost == pytest.approx(cost or math.sqrt(2) - 1)


def test_nothing_is_returned_where_no_repair_exists_or_no_time_is_left():
    p = np.stack([np.eye(2), np.eye(2)], axis=2) / 4
    case = Case(p, (((0,), (1, 2), ()),), (None, None, HAMMING))
    assert finished(case, p) is None
    (grid,) = grids(case.problem)
    assert (
        CheapestFlow(Factored(grid, network(grid), grid.layouts)).complete(np.full(2, 0.5)) is None
    )
    assert finished(hamming_case(p), p, Run(deadline=time.monotonic())) is None
