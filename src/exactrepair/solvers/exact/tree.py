"""Compiled depth-first branch and bound over the factors of small programs."""

from typing import NamedTuple

import numpy as np

from exactrepair.core.arrays import Floats, Ints
from exactrepair.solvers.exact.jit import compiled, forced, inlined, inner
from exactrepair.solvers.exact.node import is_sound, relax
from exactrepair.solvers.exact.primal import (
    Best,
    BoxBasis,
    copy_node,
    cutoff,
    dive,
    surround,
)
from exactrepair.solvers.exact.ranges import propagate, tighten
from exactrepair.solvers.exact.simplex import (
    BASIC,
    DUAL,
    PRODUCT,
    Basis,
    BilinearProgram,
    begin,
    copy_corner,
)
from exactrepair.solvers.exact.tape import (
    BOUNDED,
    FRUITLESS,
    HALTED,
    LEAF,
    NODES,
    PROPAGATED,
    SPLIT,
    TASK,
    WORK,
    Scratch,
    has_room,
    note,
    note_rows,
)

SPARE_LEVELS = 2
"""The levels at the top of a `Stack` that the primal heuristics use."""

# Set by trials on tables of 6 x 6 to 9 x 8, and on strata under prices. Other values for the first
# four changed the total work by about a tenth.
_ROUNDS_A_NODE = 3
_WORTH_ANOTHER_ROUND = 0.3  # the share that tightening must cut from some factor's range
_PRICE_OF_A_MISS = 0.02  # the blame for a product that is missed where no row is active
_TOWARDS_THE_POINT = 0.3
_NODES_BETWEEN_DIVES = 50
_SHARE_FOR_DIVES = 0.05  # of the work, for those that find nothing
_FEWEST_TO_DESCEND = 30  # products; with fewer, the tree finds the local optimum as quickly
_TRUST_RADIUS = 0.03

_LEAST_GAIN = 1e-3  # of the distance to the cutoff
_NARROW = 1e-6  # the width of a box in which every product is all but exact
_NODE_WORK = 3_000  # what a node takes beside its steps


class Tasks(NamedTuple):
    """Boxes to search, one a row. `explore` updates ``best``, ``points`` and ``bounds``.

    Attributes
    ----------
    domains
        The ranges of all expressions, which any repair must keep.
    boxes
        The ranges of the factors.
    bounds
        On entry, a bound on the box. On return, two: on its parts that were too small to split,
        and on the whole before any split.
    slack
        A box is dropped once its bound reaches ``best - gap · |best| - slack``.
    """

    constants: Floats
    costs: Floats
    domains: Floats
    boxes: Floats
    bounds: Floats
    best: Floats
    slack: Floats
    points: Floats


class Stack(NamedTuple):
    """A basis, a box and a bound for each open node."""

    inverses: Floats
    reals: Floats
    ints: Ints
    boxes: Floats
    bounds: Floats


class Cut(NamedTuple):
    """Where to split a box. The part that has ``at`` as its ``end`` is searched first."""

    factor: int
    at: float
    end: int


class TreeSettings(NamedTuple):
    """How to search.

    Attributes
    ----------
    work
        The limit on each task.
    fresh
        Whether the boxes are roots, in which a repair is always looked for.
    """

    gap: float
    work: int
    fresh: bool
    looseness: float
    jitter: float


@compiled
def explore(
    shape: BilinearProgram,
    tasks: Tasks,
    settings: TreeSettings,
    stack: Stack,
    scratch: Scratch,
    left: tuple[Ints, Floats, Floats],
) -> int:
    """Search each task. Write the task, bound and box of what is left; return how many."""
    owners, bounds, boxes = left
    first, count = shape.strata[0, 0], 0
    for task in range(len(tasks.best)):
        cost, domain = tasks.costs[task], tasks.domains[task]
        program = BilinearProgram(
            shape.by_expression,
            shape.by_variable,
            shape.products,
            shape.strata,
            shape.equations,
            shape.limited,
            shape.scales,
            tasks.constants[task],
            cost,
        )
        best = Best(tasks.best[task:], tasks.points[task], settings.gap, tasks.slack[task])
        copy_corner(domain, stack.boxes[0], 2, domain.shape[1])
        for v in range(first, len(cost)):
            for end in range(2):
                stack.boxes[0, end, v] = tasks.boxes[task, end, v - first]
        own = domain, tasks.bounds[task]
        for depth in range(_search(program, own, best, settings, stack, scratch)):
            owners[count], bounds[count] = task, stack.bounds[depth]
            for v in range(first, len(cost)):
                for end in range(2):
                    boxes[count, end, v - first] = stack.boxes[depth, end, v]
            count += 1
    return count


@inlined
def _search(
    program: BilinearProgram,
    task: tuple[Floats, Floats],
    best: Best,
    settings: TreeSettings,
    stack: Stack,
    scratch: Scratch,
) -> int:
    """Search from the box at the foot of the stack; return the number of boxes left on it.

    ``task`` holds its entries of the domains and the bounds of `Tasks`.
    """
    (domain, bounds), counts, top = task, scratch.counts, len(stack.bounds) - SPARE_LEVELS
    stack.bounds[0], bounds[1], bounds[0] = bounds[0], bounds[0], np.inf
    if not has_room(scratch):
        return 1
    note(scratch, TASK, 0.0, 0.0, 0.0)
    depth = 0
    begin(program, stack.boxes[0], _level(stack, depth).basis, settings.jitter)
    stop, first = counts[WORK] + settings.work, True
    while 0 <= depth < top - 1 and has_room(scratch) and not counts[HALTED]:
        node, cut = _level(stack, depth), Cut(-1, 0.0, 0)
        bound = _bound(program, node, stack.bounds[depth], cutoff(best), settings, scratch)
        bounds[1] = bound if first else bounds[1]
        counts[NODES], counts[WORK] = counts[NODES] + 1, counts[WORK] + _NODE_WORK
        if bound < cutoff(best):
            saved = _blame(program, node.basis, scratch.values, scratch.alpha)
            cut = _choose_cut(program, node.box, scratch.alpha, scratch.values)
            needed = cut.factor < 0 or (first and settings.fresh)
            if needed or _may_dive(counts, bound + 2 * saved < best.cost[0]):
                copy_node(node, _level(stack, top))
                _improve(program, domain, best, settings, stack, scratch)
        first = False
        if bound >= cutoff(best) or cut.factor < 0:
            bounds[0] = min(bounds[0], bound)
            note(scratch, LEAF, 0.0, 0.0, 0.0)
            depth -= 1
        else:
            _split(stack, depth, cut, bound, scratch)
            depth += 1
        if counts[WORK] >= stop:
            break
    return depth + 1


@inner
def _level(stack: Stack, depth: int) -> BoxBasis:
    basis = Basis(stack.inverses[depth], stack.reals[depth], stack.ints[depth])
    return BoxBasis(stack.boxes[depth], basis)


@inlined
def _bound(
    program: BilinearProgram,
    node: BoxBasis,
    bound: float,
    cutoff: float,
    settings: TreeSettings,
    scratch: Scratch,
) -> float:
    """Relax and tighten in turn.

    A relaxation that gains nothing is solved more exactly: under bans or fixed columns, a violation
    that looks negligible may be all that keeps the bound down. So is a box too narrow to split.
    """
    (box, basis), looseness = node, settings.looseness
    for turn in range(_ROUNDS_A_NODE if bound < cutoff else 0):
        propagate(program, box)
        note(scratch, PROPAGATED, 0.0, 0.0, 0.0)
        looseness *= _is_wide(program, box)
        found = relax(program, box, basis, cutoff, looseness, scratch)
        stalled = found - bound < _LEAST_GAIN * (cutoff - bound)
        if found > bound:
            bound = found
            note_rows(scratch, BOUNDED, bound, basis, 1.0)
        if bound >= cutoff or turn == _ROUNDS_A_NODE - 1:
            break
        if not is_sound(basis, found, cutoff):
            begin(program, box, basis, settings.jitter)
        elif stalled and looseness > 0:
            looseness = 0.03 * looseness if turn == 0 else 0.0
        elif tighten(program, box, basis, cutoff, scratch) < _WORTH_ANOTHER_ROUND:
            break
    return bound


@forced
def _is_wide(program: BilinearProgram, box: Floats) -> bool:
    widest = 0.0
    for v in range(program.strata[0, 0], len(program.cost)):
        widest = max(widest, box[1, v] - box[0, v])
    return widest > _NARROW


@inlined
def _improve(
    program: BilinearProgram,
    domain: Floats,
    best: Best,
    settings: TreeSettings,
    stack: Stack,
    scratch: Scratch,
) -> None:
    """Dive from the first spare level; and after a success, from a box around the new repair."""
    node, spare = _level(stack, len(stack.bounds) - 2), _level(stack, len(stack.bounds) - 1)
    work, cost = scratch.counts[WORK], best.cost[0]
    for again in range(2):
        limit = cutoff(best)
        dive(program, node, spare, best, settings.looseness, scratch)
        if again or best.cost[0] >= limit or len(program.products) < _FEWEST_TO_DESCEND:
            break
        surround(program, domain, node, best.values, _TRUST_RADIUS, settings.jitter)
        limit = cutoff(best)
        if relax(program, node.box, node.basis, limit, settings.looseness / 10, scratch) >= limit:
            break
    scratch.counts[FRUITLESS] += (scratch.counts[WORK] - work) * (best.cost[0] == cost)


@inner
def _may_dive(counts: Ints, promising: bool) -> bool:
    due = promising or counts[NODES] % _NODES_BETWEEN_DIVES == 0
    return bool(due and counts[FRUITLESS] <= _SHARE_FOR_DIVES * counts[WORK])


@inner
def _blame(program: BilinearProgram, basis: Basis, values: Floats, blame: Floats) -> float:
    """Charge each factor with what its active cuts let the bound save; return their sum."""
    products = program.products
    n, total = len(program.cost), 0.0
    for v in range(n):
        blame[v] = 1e-16
    for t in range(len(products)):
        a, b = products[t, 1], products[t, 2]
        miss = abs(values[products[t, 0]] - values[a] * values[b])
        blame[a] += _PRICE_OF_A_MISS * miss
        blame[b] += _PRICE_OF_A_MISS * miss
    for k in range(basis.ints[BASIC, n]):
        t, e = basis.ints[PRODUCT, k], basis.ints[0, k]
        if t >= 0 and basis.reals[DUAL, k] > 0:
            q, a, b = products[t, 0], products[t, 1], products[t, 2]
            exact = values[a] * values[b]
            if e != q:
                exact = max(0.0, (exact - program.constant[q]) * (1 if e == products[t, 4] else -1))
            saved = basis.reals[DUAL, k] * abs(exact - values[e])
            total += saved
            blame[a] += saved
            blame[b] += saved
    return total


@inner
def _choose_cut(program: BilinearProgram, box: Floats, blame: Floats, values: Floats) -> Cut:
    """The factor with the most blame times root of relative width; -1 if all are too narrow.

    It is cut between its middle and the point, and the smaller part goes first.
    """
    most, chosen = 0.0, -1
    for v in range(program.strata[0, 0], len(program.cost)):
        width = (box[1, v] - box[0, v]) / max(box[1, program.scales[v]], 1e-9)
        score = blame[v] * np.sqrt(width) * (0.5 if program.scales[v] == v else 1.0)
        if width > 1e-11 and score > most:
            most, chosen = score, v
    lower, upper = box[0, chosen], box[1, chosen]
    middle = 0.5 * (lower + upper)
    at = middle + _TOWARDS_THE_POINT * (min(max(values[chosen], lower), upper) - middle)
    return Cut(chosen, at, int(at < middle))


@inner
def _split(stack: Stack, depth: int, cut: Cut, bound: float, scratch: Scratch) -> None:
    factor, at, end = cut
    copy_node(_level(stack, depth), _level(stack, depth + 1))
    stack.boxes[depth + 1, end, factor] = stack.boxes[depth, 1 - end, factor] = at
    stack.bounds[depth] = stack.bounds[depth + 1] = bound
    note(scratch, SPLIT, 1.0 * factor, at, 1.0 * end)
