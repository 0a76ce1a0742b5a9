"""The two formulations. Each is a way to move mass, joined to a way to state independence.

``qclp`` is the published model: a coupling, and ``Q(x,y,z) Q(z) = Q(x,z) Q(y,z)``. ``flow``
moves mass one column at a time and factors ``Q(x,y,z) = a(x,z) b(y,z)``. Every bound and implied
row holds for every repair, not just the cheapest, so users may add constraints of their own.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from exactrepair.core.arrays import Floats, Ints, divide, sum_by
from exactrepair.core.constraint import Axes
from exactrepair.core.errors import InputError, TooLargeError, unknown
from exactrepair.core.grid import Grid, Layout, grids
from exactrepair.core.limits import MAX_DENSE_ARCS, MAX_MODEL_TERMS
from exactrepair.core.problem import CellProblem
from exactrepair.models.builder import Builder, Kind
from exactrepair.models.model import Factors, Model, Part
from exactrepair.transport.finish import arc_cells
from exactrepair.transport.network import Network, arcs_a_cell, dense_network, network

# Past this, the objective's coefficients would sink towards the solvers' dual tolerances.
_LARGEST_SCALE = 1024.0
_FEWEST_CELLS_SCALED_FOR = 16


class Form(NamedTuple):
    """How mass moves, how a constraint is stated, and about how many (variables, terms) result."""

    transport: Callable[[Builder, Grid], Part]
    independence: Callable[[Builder, Part, int], Part]
    size: Callable[[Grid], tuple[int, int]]


def formulate(problem: CellProblem, form: str, scaled: bool = True) -> Model:
    """The model of a problem. Its masses are probabilities, or about 1 a cell if ``scaled``."""
    if not isinstance(problem, CellProblem):
        raise InputError("a model is made from a Problem; for a frame use Problem.from_frame")
    if form not in FORMS:
        raise unknown("form", form, FORMS)
    parts = grids(problem)
    variables, terms = map(sum, zip(*map(FORMS[form].size, parts), strict=True))
    if terms > MAX_MODEL_TERMS:
        smaller = form == "qclp" and problem.cost.separable
        raise TooLargeError(
            f"the {form} model would have about {variables:,} variables and {terms:,} "
            f"coefficients, past the limit of {MAX_MODEL_TERMS:,} coefficients; "
            + ("use form 'flow', which is far smaller" if smaller else "use fewer levels")
            + ("" if problem.cost.separable else ", or a per-column cost with form 'flow'")
        )
    return _assemble(form, FORMS[form], parts, _mass_scale(problem) if scaled else 1.0)


def factored(model: Model) -> Model:
    """A scaled model with the same arcs and cells as ``model``, and the factored rows."""
    parts = [part.grid for part in model.parts]
    form = FORMS[model.form]._replace(independence=_factored_rows)
    return _assemble(model.form, form, parts, _mass_scale(parts[0].problem))


def cell_table(layout: Layout) -> Ints:
    """The flat cells, with shape (nz, nx, ny, cells that differ in other columns only)."""
    return np.argsort(layout.index, kind="stable").reshape(layout.nz, layout.nx, layout.ny, -1)


def _assemble(name: str, form: Form, parts: Sequence[Grid], scale: float) -> Model:
    builder = Builder(scale)
    for grid in parts:
        part = form.transport(builder, grid)
        for number, layout in enumerate(grid.layouts):
            if min(layout.nx, layout.ny) > 1:
                part = form.independence(builder, part, number)
        builder.close(part)
    return builder.model(name)


def _mass_scale(problem: CellProblem) -> float:
    """A power of two, so that scaling loses no digit."""
    cells = max(len(problem.cells), _FEWEST_CELLS_SCALED_FOR)
    return min(2.0 ** math.ceil(math.log2(cells)), _LARGEST_SCALE)


def _coupling(builder: Builder, grid: Grid) -> Part:
    p, first, every = grid.p.ravel(), builder.cells, tuple(range(len(grid.problem.columns)))
    if p.size * grid.block_size > MAX_DENSE_ARCS:
        raise TooLargeError(
            f"the qclp model would range over {p.size * grid.block_size:,} pairs of cells, past "
            f"the limit of {MAX_DENSE_ARCS:,}; use form 'flow' with a per-column cost"
        )
    net = dense_network(grid.dense_costs(), p > 0)
    occupied, target = np.flatnonzero(p > 0), net.cell[net.head]
    kind = Kind("move", "the mass that goes from one cell to another", every)
    moves = builder.variables(
        kind, first + net.tail, first + target, upper=np.inf, cost=net.cost / builder.scale
    )
    q = _repair_variables(builder, grid)
    kind = Kind("supply", "the moves from a cell sum to its mass in the table", every)
    supply = builder.rows(kind, first + occupied, rhs=p[occupied] * builder.scale)
    kind = Kind("demand", "the moves into a cell sum to its mass in the repair", every)
    demand = builder.rows(kind, first + np.arange(p.size))
    builder.terms(supply[np.searchsorted(occupied, net.tail)], moves, 1.0)
    builder.terms(demand[target], moves, 1.0)
    builder.terms(demand, q, -1.0)
    return Part(grid, net, moves, q)


def _flow(builder: Builder, grid: Grid) -> Part:
    net, first = network(grid), builder.nodes
    supply = np.zeros(net.nodes)
    supply[: grid.p.size] = grid.p.ravel()
    arcs = builder.variables(
        Kind("arc", "the mass that flows from one node to another", None),
        first + net.tail,
        first + net.head,
        upper=_capacity(grid, net, supply) * builder.scale,
        cost=net.cost / builder.scale,
    )
    q = _repair_variables(builder, grid)
    used = np.zeros(net.nodes, dtype=bool)
    used[net.tail] = used[net.head] = used[net.sink] = True
    kind = Kind("balance", "a node sends on or keeps all that it has", None)
    rows = np.zeros(net.nodes, dtype=np.int64)
    rows[used] = builder.rows(kind, first + np.flatnonzero(used), rhs=supply[used] * builder.scale)
    builder.terms(rows[net.tail], arcs, 1.0)
    builder.terms(rows[net.head], arcs, -1.0)
    builder.terms(rows[net.sink], q, 1.0)
    return Part(grid, net, arcs, q)


def _capacity(grid: Grid, net: Network, supply: Floats) -> Floats:
    """The most that each arc carries in a flow without cycles."""
    fed = np.bincount(net.head, minlength=net.nodes) > 0
    return np.where(fed[net.tail], _reach(grid)[arc_cells(net)], supply[net.tail])


def _repair_variables(builder: Builder, grid: Grid) -> Ints:
    upper = _reach(grid) * builder.scale
    if grid.allowed is not None:
        upper[~grid.allowed.ravel()] = 0.0
    kind = Kind("q", "a cell's mass in the repair", tuple(range(len(grid.problem.columns))))
    return builder.variables(kind, builder.cells + np.arange(grid.p.size), upper=upper)


def _reach(grid: Grid, axes: tuple[int, ...] | None = None) -> Floats:
    """For each flat cell, the mass that can come to agree with it on ``axes`` (by default all)."""
    among = range(grid.p.ndim) if axes is None else axes
    index, size = grid.index_over(tuple(axis for axis in among if grid.moves[axis] is None))
    return sum_by(index, grid.p.ravel(), size)[index]


def _published_rows(builder: Builder, part: Part, number: int) -> Part:
    """``Q(x,y) Q(x̄,ȳ) = Q(x,ȳ) Q(x̄,y)`` in each stratum, x̄ being every value but x.

    That is the published row, less the terms that appear on both of its sides.
    """
    layout, (x, y, given) = part.grid.layouts[number], part.grid.problem.axes[number]
    cells = cell_table(layout)
    kind = _kind("independence", number, "Q(x,y,z) Q(z) = Q(x,z) Q(y,z)", x + y + given)
    rows = builder.rows(kind, builder.cells + cells[..., 0])[:, :, :, None, None, None, None]
    i, j = np.arange(layout.nx)[:, None, None, None], np.arange(layout.ny)[:, None, None]
    other_i = (i + np.arange(1, layout.nx)[:, None]) % layout.nx
    other_j = (j + np.arange(1, layout.ny)) % layout.ny
    q = part.q[cells]
    weight = (_mass_scale(part.grid.problem) / builder.scale) ** 2
    builder.products(rows, q[:, i, j, :, None], q[:, other_i, other_j, None, :], weight)
    builder.products(rows, q[:, i, other_j, :, None], q[:, other_i, j, None, :], -weight)
    return part


def _factored_rows(builder: Builder, part: Part, number: int) -> Part:
    """``Q(x,y,z) = a(x,z) b(y,z)``, and the linear rows that it implies.

    Where X and Z are fixed, ``a`` is known and the rows are linear.
    """
    grid = part.grid
    layout, axes, (x, y, given) = _oriented(grid, number)
    cells = cell_table(layout)
    q, named = part.q[cells], builder.cells + cells[..., 0]
    upper = _reach(grid, axes.y + axes.given)[cells[:, 0, :, 0]] * builder.scale
    if grid.allowed is not None:
        upper *= grid.allowed.ravel()[cells].any(axis=(1, 3))
    kind = _kind("b", number, "the repair's mass at a value of one side, in a stratum", y + given)
    b = builder.variables(kind, named[:, 0], upper=upper)
    sums = builder.rows(_kind("b_sum", number, "b is a marginal of q", y + given), named[:, 0])
    builder.terms(sums[:, None, :, None], q, 1.0)
    builder.terms(sums, b, -1.0)

    every = grid.problem.axes[number].all
    rows = builder.rows(_kind("independence", number, "Q(x,y,z) = a b", every), named)
    weight = _mass_scale(grid.problem) / builder.scale
    builder.terms(rows[..., None], q, weight)
    a = None
    if _fixed(grid, axes.x + axes.given):
        builder.terms(rows, b[:, None, :], -weight * layout.factors(grid.p)[0][:, :, None])
    else:
        a = _shares(builder, part, number, cells)
        builder.products(rows, a[:, :, None], b[:, None, :], -weight)
    return part._replace(factors=(*part.factors, Factors(layout, a, b)))


def _shares(builder: Builder, part: Part, number: int, cells: Ints) -> Ints:
    """The variables ``a`` on the simplex. In a stratum of fixed mass they are linear in Q."""
    grid = part.grid
    _, axes, (x, _, given) = _oriented(grid, number)
    first = cells[:, :, 0, 0]
    named, closed = builder.cells + first, _fixed(grid, axes.given)
    stratum = _reach(grid, axes.given)[first]
    upper = divide(_reach(grid, axes.x + axes.given)[first], stratum, 1.0) if closed else 1.0
    kind = _kind("a", number, "the share of a value of the other side in a stratum", x + given)
    a = builder.variables(kind, named, upper=upper)
    kind = _kind("simplex", number, "a sums to 1 in a stratum", given)
    builder.terms(builder.rows(kind, named[:, :1], rhs=1.0), a, 1.0)
    if closed:
        sums = builder.rows(_kind("a_sum", number, "Q(x,z) = a P(z)", x + given), named)
        builder.terms(sums[:, :, None, None], part.q[cells], 1.0)
        builder.terms(sums, a, -stratum * builder.scale)
    return a


def _oriented(grid: Grid, number: int) -> tuple[Layout, Axes, Axes]:
    """A constraint's layout, grid axes and problem axes, X being the fixed or narrower side."""
    layout, axes, stated = grid.layouts[number], grid.constraints[number], grid.problem.axes[number]
    x_moves, y_moves = (not set(side).isdisjoint(grid.problem.changing) for side in stated[:2])
    if (y_moves, layout.ny) < (x_moves, layout.nx):
        return layout.swapped(), axes.swapped(), stated.swapped()
    return layout, axes, stated


def _fixed(grid: Grid, axes: tuple[int, ...]) -> bool:
    return all(grid.moves[axis] is None for axis in axes)


def _kind(name: str, number: int, meaning: str, axes: tuple[int, ...]) -> Kind:
    """The second constraint's families are ``a2``, ``b2`` and so on."""
    return Kind(f"{name}{number + 1}" if number else name, meaning, tuple(sorted(axes)))


def _qclp_size(grid: Grid) -> tuple[int, int]:
    reachable = math.prod(move.size for move in grid.moves if move)
    moves = int(np.count_nonzero(grid.p)) * reachable
    products = 0
    for axes in grid.constraints:
        nx, ny, nz = (math.prod(grid.p.shape[axis] for axis in side) for side in axes)
        products += 2 * (nx - 1) * (ny - 1) * grid.p.size**2 // (nx * ny * nz)
    return moves + grid.p.size, 2 * moves + products


def _flow_size(grid: Grid) -> tuple[int, int]:
    arcs = grid.block_size
    if grid.problem.cost.separable:
        arcs = sum(arcs_a_cell(move, move.size) for move in grid.moves if move)
    return grid.p.size * (arcs + 1), grid.p.size * (2 * arcs + 1 + 3 * len(grid.constraints))


FORMS = {
    "qclp": Form(_coupling, _published_rows, _qclp_size),
    "flow": Form(_flow, _factored_rows, _flow_size),
}
