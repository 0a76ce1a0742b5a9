"""The primal heuristics of the compiled search: a dive from a box, and local descent."""

from typing import NamedTuple

import numpy as np

from exactrepair.core.arrays import Floats, Ints
from exactrepair.solvers.exact.cuts import separate
from exactrepair.solvers.exact.jit import inlined, inner
from exactrepair.solvers.exact.node import FEASIBLE, relax
from exactrepair.solvers.exact.ranges import propagate
from exactrepair.solvers.exact.simplex import (
    POINT,
    Basis,
    BilinearProgram,
    begin,
    copy_basis,
    copy_corner,
)
from exactrepair.solvers.exact.tape import Scratch

_RADIUS_KEPT = 0.1  # of a box's width, on each side of the point
_LEFT_TO_GAIN = 0.05  # a dive ends once all but this share of the box's promise is realised
_LEVELS = 12  # from a width of 1 to one whose square is below the tolerance for a repair


class BoxBasis(NamedTuple):
    """A box, and a basis whose rows hold throughout it."""

    box: Floats
    basis: Basis


class Best(NamedTuple):
    """The cheapest repair so far: ``cost[0]``, and its expressions. Others must beat `cutoff`."""

    cost: Floats
    values: Floats
    gap: float
    slack: float


@inner
def cutoff(best: Best) -> float:
    return float(best.cost[0] - best.gap * abs(best.cost[0]) - best.slack)


@inner
def copy_node(source: BoxBasis, target: BoxBasis) -> None:
    copy_corner(source.box, target.box, 2, source.box.shape[1])
    copy_basis(source.basis, target.basis)


@inlined
def complete(program: BilinearProgram, node: BoxBasis, best: Best, scratch: Scratch) -> None:
    """Fix each factor a as in the last point, solve for the rest, and keep it if it is best."""
    values = scratch.values
    for s in range(len(program.strata)):
        _fix_factor(program.strata[s], values, node.box)
    if relax(program, node.box, node.basis, best.cost[0], 0.0, scratch) < best.cost[0]:
        _keep(program, node.box, best, scratch)


@inner
def _keep(program: BilinearProgram, box: Floats, best: Best, scratch: Scratch) -> None:
    """Keep the last point if it is cheaper, and is a repair but for rounding."""
    values, cost, tolerance = scratch.values, 0.0, 100 * FEASIBLE
    for j in range(len(program.cost)):
        inside = box[0, j] - tolerance <= values[j] <= box[1, j] + tolerance
        cost += program.cost[j] * values[j] if inside else np.inf
    if cost < best.cost[0] and separate(program, box, values, tolerance, scratch.pool) == 0:
        best.cost[0] = cost
        for e in range(len(values)):
            best.values[e] = values[e]


@inlined
def dive(
    program: BilinearProgram,
    node: BoxBasis,
    spare: BoxBasis,
    best: Best,
    looseness: float,
    scratch: Scratch,
) -> None:
    """Shrink a solved box around its point, again and again, while it may hold a better repair.

    The rows of a small box are the product's tangent, so this is Newton's method in a shrinking
    trust region. It reaches repairs that rules or fixed columns keep `complete` from hitting.
    """
    box, point, before = node.box, node.basis.reals[POINT], best.cost[0]
    for _ in range(_LEVELS):
        copy_node(node, spare)
        complete(program, spare, best, scratch)
        lowest = point[len(program.cost)]
        if lowest >= cutoff(best) or best.cost[0] - lowest < _LEFT_TO_GAIN * (before - lowest):
            return
        for v in range(program.strata[0, 0], len(program.cost)):
            _shrink(box, v, point[v], _RADIUS_KEPT * (box[1, v] - box[0, v]))
        propagate(program, box)
        looseness *= _RADIUS_KEPT
        if relax(program, box, node.basis, cutoff(best), looseness, scratch) >= cutoff(best):
            return


@inner
def surround(
    program: BilinearProgram,
    domain: Floats,
    node: BoxBasis,
    centre: Floats,
    radius: float,
    jitter: float,
) -> None:
    """Start a box around the factors at ``centre``. ``radius`` is relative to their scale."""
    copy_corner(domain, node.box, 2, domain.shape[1])
    for v in range(program.strata[0, 0], len(program.cost)):
        _shrink(node.box, v, centre[v], radius * max(centre[program.scales[v]], radius))
    propagate(program, node.box)
    begin(program, node.box, node.basis, jitter)


@inner
def _shrink(box: Floats, v: int, centre: float, radius: float) -> None:
    centre = min(max(centre, box[0, v]), box[1, v])
    box[0, v], box[1, v] = max(box[0, v], centre - radius), min(box[1, v], centre + radius)


@inner
def _fix_factor(stratum: Ints, values: Floats, box: Floats) -> None:
    """Shrink a's range to the stratum's marginal of X, or to a point of the box near it."""
    first, last, sums = stratum[0], stratum[1], stratum[3] - stratum[0]
    mass = 0.0
    for v in range(first, last):
        mass += max(values[sums + v], 0.0)
    total, least, most = 0.0, 0.0, 0.0
    for v in range(first, last):
        share = values[sums + v] / mass if mass > 1e-9 else values[v]
        values[v] = min(max(share if share > 1e-12 else 0.0, box[0, v]), box[1, v])
        total, least, most = total + values[v], least + box[0, v], most + box[1, v]
    end, extreme = (0, least) if total > 1 - 1e-9 else (1, most)
    step = (1 - total) / (extreme - total) if abs(extreme - total) > 1e-15 else 0.0
    for v in range(first, last):
        box[0, v] = box[1, v] = values[v] + step * (box[end, v] - values[v])
