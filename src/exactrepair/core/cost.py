"""What a move costs. An infinite cost is a move that does not exist."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, final

import numpy as np

from exactrepair.core.arrays import Bools, Floats, Ints
from exactrepair.core.errors import TooLargeError
from exactrepair.core.limits import MAX_DENSE_ARCS

_LARGEST_METRIC_TEST = 200  # the test of the triangle inequality takes levels³ steps
_LARGEST_TABLE = 30  # up to here, listing every move takes no longer than pricing a few


@dataclass(frozen=True, eq=False)
class ColumnCost(ABC):
    """The cost of changing one column, over its ``size`` non-empty levels.

    A new kind of cost is a subclass with a `price`. Solvers treat it as a general matrix, and
    take a shortcut only where one of the abilities below holds. A ban withdraws `is_uniform` and
    `power`.

    Attributes
    ----------
    values
        The numbers behind `price`, such as the levels' positions in ascending order.
    banned
        True at ``[i, j]`` where level i may not become level j.
    direction
        1 where a level may only rise, and -1 where it may only fall: a ban that needs no matrix.
    kind
        The cost's name, for messages and saved files. No solver reads it.
    exponent
        Set it only if `price` is ``|values[i] - values[j]| ** exponent``. It is at least 1.
    uniform
        Set it only if `price` is 1 for every change.
    """

    size: int
    weight: float = 1.0
    values: Floats | None = None
    banned: Bools | None = None
    direction: int = 0

    kind: ClassVar[str] = "matrix"
    exponent: ClassVar[float | None] = None
    uniform: ClassVar[bool] = False

    @abstractmethod
    def price(self, source: Ints, target: Ints) -> Floats:
        """The finite, non-negative cost of changes between levels, broadcast, before ``weight``."""

    def between(self, source: Ints, target: Ints) -> Floats:
        """The cost of each move, broadcast. The code ``size``, the empty value, never moves."""
        if self.size <= _LARGEST_TABLE:
            return np.asarray(self._table[source, target])
        return self._between(source, target)

    @cached_property
    def _table(self) -> Floats:
        """Every move between the levels, the empty value and the unseen one."""
        codes = np.arange(self.size + 2)
        return self._between(codes[:, None], codes)

    def _between(self, source: Ints, target: Ints) -> Floats:
        i, j = np.minimum(source, self.size - 1), np.minimum(target, self.size - 1)
        absent = np.maximum(source, target) >= self.size
        if self.banned is not None:
            absent = absent | self.banned[i, j]
        if self.direction:
            absent = absent | (j < i if self.direction > 0 else j > i)
        cost = self.weight * self.price(i, j)
        return np.where(source == target, 0.0, np.where(absent, np.inf, cost))

    def matrix(self, size: int | None = None) -> Floats:
        """Every move's cost, over the first ``size`` codes (by default the non-empty levels)."""
        codes = np.arange(self.size if size is None else size)
        if len(codes) ** 2 > MAX_DENSE_ARCS:
            raise TooLargeError(
                f"a {self.kind} cost over {len(codes):,} levels has more than "
                f"{MAX_DENSE_ARCS:,} moves; bin the column"
            )
        return self.between(codes[:, None], codes[None, :])

    @property
    def is_built_in(self) -> bool:
        """Whether saved files and proofs state the cost as it is, and not as a matrix."""
        return type(self) in KINDS.values()

    @cached_property
    def built_in(self) -> "ColumnCost":
        """The same cost as one of `KINDS`, which is how it is saved and verified."""
        if self.is_built_in:
            return self
        return MatrixCost(self.size, 1.0, self.unbanned.matrix(), self.banned, self.direction)

    @property
    def has_bans(self) -> bool:
        """Whether some change between levels does not exist."""
        return self.banned is not None or self.direction != 0

    @property
    def unbanned(self) -> "ColumnCost":
        """The same prices, with every change allowed."""
        return replace(self, banned=None, direction=0) if self.has_bans else self

    @property
    def is_uniform(self) -> bool:
        """Whether every change exists and costs ``weight``."""
        return self.uniform and not self.has_bans

    @property
    def power(self) -> float | None:
        """k, where every change exists and costs ``weight * |values[i] - values[j]| ** k``."""
        return None if self.has_bans else self.exponent

    @property
    def is_convex(self) -> bool:
        """Whether the cost is convex in the distance on a line: matching in order is optimal."""
        return self.power is not None

    @property
    def is_additive(self) -> bool:
        """Whether a change is a chain of steps between neighbours. It may go one way only."""
        return self.exponent == 1 and self.banned is None

    @cached_property
    def is_symmetric(self) -> bool:
        """Whether each move costs as much as its reverse."""
        if self.is_uniform or self.is_convex:
            return True
        return not self.direction and np.array_equal(self.matrix(), self.matrix().T)

    @cached_property
    def is_metric(self) -> bool:
        """Whether no two moves in a row are known to beat one. Symmetry is not required."""
        if (self.uniform and self.banned is None) or self.is_additive or self.size <= 2:
            return True
        if self.size > _LARGEST_METRIC_TEST:
            return False
        cost = self.matrix()
        return all(
            (cost <= (cost[:, [via]] + cost[via]) * (1 + 1e-14)).all() for via in range(self.size)
        )

    def arcs(self, levels: int) -> tuple[Ints, Ints]:
        """The pairs of codes, below ``levels``, that a flow network must join.

        A metric's arcs may be chained. Any other cost's are taken once, and include staying.
        """
        if self.is_additive:
            lower = np.arange(self.size - 1)
            start, end = np.concatenate([lower, lower + 1]), np.concatenate([lower + 1, lower])
            allowed = (end - start) * self.direction >= 0
            return start[allowed], end[allowed]
        exists = np.isfinite(self.matrix(levels))
        if self.is_metric:
            np.fill_diagonal(exists, False)
        start, end = np.nonzero(exists)
        return start, end

    @property
    def arcs_a_level(self) -> int:
        """At most how many arcs of a flow network there are for each level."""
        return min(2, self.size - 1) if self.is_uniform or self.is_additive else self.size

    @cached_property
    def cheapest(self) -> float:
        """The least cost of any change; infinite where there is none."""
        if self.size < 2:
            return np.inf
        if self._grows_with_distance:
            codes = np.arange(self.size)
            return float(self.weight * self.price(codes[:-1], codes[1:]).min())
        return float(self.matrix()[~np.eye(self.size, dtype=bool)].min())

    @property
    def dearest(self) -> float:
        """The greatest cost of any move that exists."""
        if self._grows_with_distance:
            ends = np.array([0, max(self.size - 1, 0)])
            return float(self.weight * self.price(ends[:1], ends[1:])[0]) if ends[1] else 0.0
        matrix = self.matrix()
        return float(matrix[np.isfinite(matrix)].max(initial=0.0))

    @property
    def _grows_with_distance(self) -> bool:
        return self.banned is None and (self.uniform or self.exponent is not None)


@final
class HammingCost(ColumnCost):
    """Every change costs the same."""

    kind, uniform = "hamming", True

    def price(self, source: Ints, target: Ints) -> Floats:
        return np.asarray(source != target, dtype=np.float64)


class PowerCost(ColumnCost):
    """A change costs a power, ``exponent``, of its distance. ``values`` are the positions."""

    def price(self, source: Ints, target: Ints) -> Floats:
        assert self.values is not None and self.exponent is not None
        return np.abs(self.values[source] - self.values[target]) ** self.exponent


@final
class AbsoluteCost(PowerCost):
    kind, exponent = "absolute", 1


@final
class SquaredCost(PowerCost):
    kind, exponent = "squared", 2


@final
class MatrixCost(ColumnCost):
    """``values[i, j]`` is the cost of the change from level i to level j."""

    def price(self, source: Ints, target: Ints) -> Floats:
        assert self.values is not None
        return self.values[source, target]


KINDS: dict[str, type[ColumnCost]] = {
    cost.kind: cost for cost in (HammingCost, AbsoluteCost, SquaredCost, MatrixCost)
}
"""The built-in costs by name. Each takes ``size, weight, values, banned, direction``."""


@dataclass(frozen=True, eq=False)
class Cost:
    """The cost between cells.

    Attributes
    ----------
    columns
        One cost a column; None for a column that may not change.
    euclidean
        Take the square root of the sum over columns, whose costs are then squared distances.
    cells
        A cost over whole cells, indexed in C order over ``shape``. ``columns`` then says only
        which moves exist.
    """

    columns: tuple[ColumnCost | None, ...]
    euclidean: bool = False
    cells: Floats | None = None
    shape: tuple[int, ...] = ()

    @property
    def separable(self) -> bool:
        """Whether the cost is a sum over columns."""
        return self.cells is None and not self.euclidean

    @cached_property
    def dearest(self) -> float:
        """No move that exists costs more than this."""
        if self.cells is not None:
            return float(self.cells[np.isfinite(self.cells)].max(initial=0.0))
        total = sum(column.dearest for column in self.columns if column is not None)
        return float(np.sqrt(total) if self.euclidean else total)

    def between(self, source: Ints, target: Ints) -> Floats:
        """The cost between cells, broadcast. The last axis holds one code a column."""
        total = np.zeros(np.broadcast(source[..., 0], target[..., 0]).shape)
        for axis, column in enumerate(self.columns):
            i, j = source[..., axis], target[..., axis]
            total += np.where(i == j, 0.0, np.inf) if column is None else column.between(i, j)
        if self.cells is None:
            return np.sqrt(total) if self.euclidean else total
        rows, columns = (
            np.ravel_multi_index(tuple(np.moveaxis(cells, -1, 0)), self.shape)
            for cells in (source, target)
        )
        return np.where(np.isfinite(total), self.cells[rows, columns], np.inf)
