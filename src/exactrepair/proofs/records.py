"""What a solver records, in floating point, so that a proof of its bound can be written.

Nothing here is trusted: a wrong record gives a proof that the checker rejects. In a `Tree`,
masses and bounds are in multiples of `Variables.unit`, and prices in the problem's units of cost.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from exactrepair.core.arrays import Floats, Ints
from exactrepair.core.constraint import Axes
from exactrepair.core.grid import Grid, Layout
from exactrepair.core.problem import CellProblem

_NONE = np.zeros(0)


class Potentials(NamedTuple):
    """The dual solution of a problem in which one side changes.

    With ``c'(i, t)`` the cost of a move less the rules' and the later constraints' prices on it,
    ``g₁(z, x, y)`` is the least ``c'(i, t) - u(i)`` over the moves of group (z, x) to the value y,
    and the bound is ``Σ P u + Σ m limit + Σ_k Σ_z min_y Σ_x P(z, x) g_k(z, x, y)``. X is the fixed
    side, and the fixed columns of Y count as given.

    Attributes
    ----------
    cells
        u, for each occupied cell.
    rules
        m, for each row of the side rules: positive on its lower limit, negative on its upper one.
    independence
        For each constraint after the first: some cells' codes, and g_k on their (z, x, y).
    infeasible
        Whether the bound is positive even if every allowed move is free.
    """

    cells: Floats
    rules: Floats = _NONE
    independence: tuple[tuple[Ints, Floats], ...] = ()
    infeasible: bool = False


@dataclass(frozen=True, eq=False)
class Variables:
    """The factors of ``Q = a · b`` in some strata, and their numbers.

    Each stratum has, in this order: a for each x, b for each y, its mass, and the constant 1.
    Each `Score` on the way from the root takes the next number, from `count` on.

    Attributes
    ----------
    grid
        One block; or every block, where rules tie them together.
    layouts
        One a constraint, as in ``grid.layouts`` or swapped. The factor a is on its X.
    unit
        The share of the table that counts as mass 1.
    only
        The one stratum of the first constraint that is in use; None for all. The strata within it
        are then numbered from 0.
    stated
        With ``only``, the constraints that ``grid``'s follow from, and whose factors a they share.
    """

    grid: Grid
    layouts: tuple[Layout, ...]
    unit: float
    only: int | None = None
    stated: tuple[Axes, ...] = ()

    def a(self, z: Ints | int, x: Ints | int, constraint: int = 0) -> Ints:
        return np.asarray(self._first(z, constraint) + x)

    def b(self, z: Ints | int, y: Ints | int, constraint: int = 0) -> Ints:
        return self.a(z, self.layouts[constraint].nx + y, constraint)

    def mass(self, z: Ints | int, constraint: int = 0) -> Ints:
        return self.b(z, self.layouts[constraint].ny, constraint)

    def one(self, z: Ints | int, constraint: int = 0) -> Ints:
        return np.asarray(self.mass(z, constraint) + 1)

    @property
    def count(self) -> int:
        return sum(self._sizes)

    @property
    def _sizes(self) -> list[int]:
        parts = 1 if self.only is None else self.layouts[0].nz
        return [item.nz // parts * (item.nx + item.ny + 2) for item in self.layouts]

    def strata(self, constraint: int) -> Ints:
        """The strata of a constraint that are in use."""
        first, layout = self.layouts[0], self.layouts[constraint]
        if self.only is None or not constraint:
            return np.arange(layout.nz) if self.only is None else np.array([self.only])
        return np.unique(layout.z[first.z == self.only])

    def _first(self, z: Ints | int, constraint: int) -> Ints | int:
        layout = self.layouts[constraint]
        return sum(self._sizes[:constraint]) + z * (layout.nx + layout.ny + 2)


class Score(NamedTuple):
    """A new variable: ``weights · a`` or ``weights · b``, on the side and stratum of ``like``."""

    like: int
    weights: Floats


class Identity(NamedTuple):
    """``Σ coefficients · variables = 0`` on one side of one stratum. Numbered from the root on."""

    variables: Ints
    coefficients: Floats


class Propagate(NamedTuple):
    """Narrow the box by each `Identity` once, in their order."""


class Multipliers(NamedTuple):
    """Inequalities to subtract from the cost.

    A term is ``w A B + s crossing + α A + β B ≥ γ``, where A is a variable on a stratum's X, B is
    one on its Y, and the checker finds γ from the box. ``A B`` stands for the sum of Q that it
    equals. Where A and B are sums over sets of levels, ``crossing`` is the mass that leaves or
    enters the cells of both, which is at least ``|A B - P|``; elsewhere s is 0.

    Attributes
    ----------
    pairs, weights
        Rows (A, B), and rows (w, s, α, β).
    equations
        One multiplier for each `Identity` so far, or none at all.
    rules
        As in `Potentials`, or none at all.
    """

    pairs: Ints
    weights: Floats
    equations: Floats = _NONE
    rules: Floats = _NONE


class Bound(NamedTuple):
    """The multipliers show that no repair in the box costs less than ``value``.

    An infinite value says that they show the box to be empty, whatever the cost.
    """

    value: float
    multipliers: Multipliers | Callable[[], Multipliers]


class Narrow(NamedTuple):
    """The box loses the parts in which the multipliers show a cost of ``value`` or more.

    An infinite value says that they show those parts to be empty, whatever the cost.
    """

    value: float
    multipliers: Multipliers | Callable[[], Multipliers]


class Pieces(NamedTuple):
    """A bound of ``value`` from piecewise linear functions of the first constraint's factors.

    The cost is at least the sum, over the cells (z, x, y), of the least value of::

        leave (P - ab)⁺ + enter (ab - P)⁺ + lam(b) (a - a0) + mu(a) (b - b0) - m(a) - n(b)

    Attributes
    ----------
    leave, enter
        Shaped (z, x, y).
    a_knots, mu, a0, m
        Shaped (z, x, knot), (z, x, knot), (z, x) and (z, x, y, knot). Knots may repeat.
    b_knots, lam, b0, n
        Shaped (z, y, knot), (z, y, knot), (z, y) and (z, x, y, knot).
    """

    value: float
    leave: Floats
    enter: Floats
    a_knots: Floats
    mu: Floats
    a0: Floats
    m: Floats
    b_knots: Floats
    lam: Floats
    b0: Floats
    n: Floats
    rules: Floats = _NONE


class Prices(NamedTuple):
    """A bound from one tree for each stratum, which buys and sells mass at prices.

    Attributes
    ----------
    trade
        The price of mass that arrives in each flat cell of the grid from another stratum. Under a
        separable cost it has changed only given columns, and may move on.
    by_source
        Whether ``trade`` is instead the price of mass that leaves each cell for another stratum.
        Mass that arrives then pays the rest of its move, and no cell sends more than it holds.
    trees
        Each bounds its stratum's own moves, exports and imports, less the rules' prices.
    rules
        As in `Potentials`, or none at all.
    tilts
        For each stratum, some of the outer variables, and what its objective gains for each unit
        of them. Over the strata, each variable's gains sum to 0.
    """

    trade: Floats
    trees: "Sequence[Tree] | Callable[[], Sequence[Tree]]"
    rules: Floats = _NONE
    tilts: tuple[Ints, Floats] | None = None
    by_source: bool = False


Step: TypeAlias = Score | Identity | Propagate | Bound | Narrow | Pieces | Prices


@dataclass(eq=False)
class ProofNode:
    """A box of the search: what was done in it, in order, and its two parts if it was split.

    A part that was never visited needs no steps: it has the best bound on the way to it.
    """

    steps: list[Step] = field(default_factory=list)
    variable: int = -1
    at: float = 0.0
    children: "tuple[ProofNode, ProofNode] | tuple[()]" = ()

    def split(self, variable: int, at: float) -> "tuple[ProofNode, ProofNode]":
        """The parts in which ``variable`` is at most ``at``, and at least ``at``."""
        children = ProofNode(), ProofNode()
        self.variable, self.at, self.children = variable, at, children
        return children


class Tree(NamedTuple):
    """One search of a block or a stratum. Of several on one block, the best is written."""

    variables: Variables
    root: ProofNode


class CoarseCopy(NamedTuple):
    """The searches of a ``problem`` in which some axes keep only the levels in ``knots``."""

    problem: CellProblem
    knots: Mapping[int, Ints]
    recorded: "Recorded"


Record: TypeAlias = Potentials | Tree | CoarseCopy
Recorded: TypeAlias = "Record | Sequence[Recorded] | Callable[[], Recorded] | None"
"""What `Outcome.proof` holds. A function is called only when its records are needed."""


def unfold(recorded: Recorded) -> Iterator[Record]:
    """The records, one by one."""
    if isinstance(recorded, Record):
        yield recorded
    elif callable(recorded):
        yield from unfold(recorded())
    else:
        for item in recorded or ():
            yield from unfold(item)
