"""A repair problem in integer codes, as every solver sees it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from exactrepair.core.arrays import Bools, Floats, Ints, sum_by
from exactrepair.core.column import Column
from exactrepair.core.constraint import Axes, Independence
from exactrepair.core.cost import Cost
from exactrepair.core.rules import Forbid, Pattern, Rule, matches
from exactrepair.core.structure import Feature, Structure


@dataclass(frozen=True, eq=False, repr=False)
class CellProblem:
    """The occupied cells of a table, the constraints, and the cost of moving between cells.

    Attributes
    ----------
    cells
        The distinct cells with positive count, one row of codes each, in lexicographic order.
    rules
        What a repair must meet beside the constraints.
    """

    columns: tuple[Column, ...]
    cells: Ints
    counts: Floats
    constraints: tuple[Independence, ...]
    cost: Cost
    rules: tuple[Rule, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(column.size for column in self.columns)

    @cached_property
    def mass(self) -> Floats:
        """P, over ``cells``."""
        return self.counts / self.counts.sum()

    @cached_property
    def axes(self) -> tuple[Axes, ...]:
        """The constraints, over the columns' places."""
        place = self.names.index
        return tuple(
            Axes(*(tuple(map(place, side)) for side in (item.x, item.y, item.given)))
            for item in self.constraints
        )

    @cached_property
    def shared_given(self) -> tuple[int, ...]:
        """The axes that every constraint is conditional on."""
        return tuple(sorted(set.intersection(*(set(axes.given) for axes in self.axes))))

    @cached_property
    def has_empty_given(self) -> bool:
        """Whether a column that some constraint is conditional on has the empty value."""
        return any(self.columns[axis].has_empty for axes in self.axes for axis in axes.given)

    @cached_property
    def changing(self) -> tuple[int, ...]:
        """The axes that may change and have somewhere to go."""
        costs = enumerate(self.cost.columns)
        return tuple(axis for axis, cost in costs if cost is not None and cost.size > 1)

    @cached_property
    def forbidden(self) -> tuple[Pattern, ...]:
        """The cells that a repair must leave empty."""
        return tuple(rule.pattern for rule in self.rules if isinstance(rule, Forbid))

    @cached_property
    def side_rules(self) -> tuple[Rule, ...]:
        """The rules that need rows in a program: all but those that `allows` enforces."""
        return tuple(rule for rule in self.rules if not isinstance(rule, Forbid))

    @cached_property
    def structure(self) -> Structure:
        return Structure(self.shape, frozenset(self.changing), self.axes)

    @cached_property
    def features(self) -> Feature:
        """What the problem holds that a method or a shortcut must declare support for."""
        present = {
            Feature.SEVERAL_CONSTRAINTS: len(self.constraints) > 1,
            Feature.FORBIDDEN_CELLS: bool(self.forbidden),
            Feature.BANNED_MOVES: any(cost and cost.has_bans for cost in self.cost.columns),
            Feature.WHOLE_CELL_COSTS: not self.cost.separable,
            Feature.RULES: bool(self.side_rules),
        }
        return Feature(sum(feature.value for feature, found in present.items() if found))

    @cached_property
    def pinned(self) -> Bools:
        """Whether a rule needs all of each occupied cell's mass to stay, as a cap of 0 does."""
        pinned = np.zeros(len(self.cells), dtype=bool)
        for rule in filter(lambda rule: rule.counts_stays, self.side_rules):
            row, weight, lower = rule.row(self.cells), rule.weight(self.cells), rule.limits[0]
            counted = (row >= 0) & (weight > 0)
            most = sum_by(row[counted], (weight * self.mass)[counted], len(lower))
            # Sums of the same masses in another order differ by rounding.
            pinned |= counted & (lower >= most * (1 - 1e-13))[row]
        return pinned

    def allows(self, cells: Ints) -> Bools:
        """Whether a repair may put mass in each cell. The last axis holds one code a column."""
        allowed = np.ones(cells.shape[:-1], dtype=bool)
        for pattern in self.forbidden:
            allowed &= ~matches(pattern, cells)
        return allowed

    def has_empty(self, cells: Ints, axes: tuple[int, ...]) -> Bools:
        """Whether each cell holds the empty value on any of ``axes``."""
        empty = np.array([len(self.columns[axis].labels) for axis in axes], dtype=np.int64)
        return np.asarray((cells[:, list(axes)] == empty).any(axis=1))

    def is_incomplete(self, cells: Ints) -> Bools:
        """Whether each cell is empty in some X or Y, and so left out of the repair."""
        return self.has_empty(cells, tuple(axis for axes in self.axes for axis in axes.x + axes.y))
