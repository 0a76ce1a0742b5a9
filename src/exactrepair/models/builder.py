"""A program whose variables and rows have names, and whose rows may hold products."""

from typing import Any, NamedTuple

import numpy as np

from exactrepair.core.arrays import Floats, Ints
from exactrepair.models.model import Family, Model, ModelPart, Products, Slacks
from exactrepair.transport.builder import Numbers, ProgramBuilder


class FamilyKind(NamedTuple):
    """What a family is called, what it means, and its `Family.axes` and `Family.over`."""

    name: str
    meaning: str
    axes: tuple[int, ...] = ()
    over: str = "CELL"


class ModelBuilder(ProgramBuilder):
    """A model under construction. ``cells`` and ``nodes`` count those of the finished parts."""

    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = scale
        self.cells = self.nodes = 0
        self.variable_names, self.row_names = _Register(), _Register()
        self.slacks: list[Slacks] = []
        self._parts: list[ModelPart] = []
        none = np.zeros(0, dtype=np.int64)
        self._products: list[Any] = [(none, none, none, np.zeros(0))]

    def named_variables(
        self, kind: FamilyKind, *subscripts: Ints, upper: Numbers, cost: Numbers = 0.0
    ) -> Ints:
        """New variables from 0 to ``upper``, shaped as the subscripts."""
        places = self.variables(subscripts[0].shape, cost, 0.0, upper)
        return self.variable_names.add(kind, places, *subscripts)

    def named_rows(self, kind: FamilyKind, subscripts: Ints, value: Numbers = 0.0) -> Ints:
        """New equations, shaped as the subscripts."""
        return self.row_names.add(kind, self.equations(subscripts.shape, value), subscripts)

    def name_limited_rows(self, kind: FamilyKind, rows: Ints, subscripts: Ints) -> None:
        """Name rows that may be inequalities, and make each an equation with a slack variable.

        Not every file format can state a range, or a row with no term.
        """
        self.row_names.add(kind, rows, subscripts)
        lower, upper = (limit[rows] for limit in self.limits)
        loose = (lower < upper) | ~np.isin(rows, self.entries[0])
        kind = kind._replace(name=f"{kind.name}_slack", meaning=f"the room left in {kind.name}")
        places = self.named_variables(kind, subscripts[loose], upper=(upper - lower)[loose])
        self.slacks.append(Slacks(rows[loose], places, np.where(np.isinf(lower[loose]), 1.0, -1.0)))
        self.add(*self.slacks[-1])

    def products(self, rows: Ints, left: Ints, right: Ints, value: float) -> None:
        """Add bilinear terms, broadcast."""
        self._products.append([a.ravel() for a in np.broadcast_arrays(rows, left, right, value)])

    def close(self, part: ModelPart) -> None:
        self._parts.append(part)
        self.cells += part.grid.p.size
        self.nodes += part.net.nodes

    def model(self, form: str) -> Model:
        (row, column, value), (lower, upper) = self.entries, self.limits
        rhs: Floats = np.where(np.isinf(lower), upper, lower)
        # A row with neither limit says nothing, so only its slack is kept.
        most, kept = self.bounds[1], value != 0
        if np.isinf(rhs).any():
            kept &= np.isfinite(rhs[row]) | np.isinf(most[column])
        order = np.argsort(row, kind="stable")
        order = order if kept.all() else order[kept[order]]
        products = [np.concatenate(part) for part in zip(*self._products, strict=True)]
        by_row = np.argsort(products[0], kind="stable")
        return Model(
            form,
            self.scale,
            self.cost,
            most,
            (row[order], column[order], value[order]),
            Products(*(array[by_row] for array in products)),
            np.where(np.isinf(rhs), 0.0, rhs),
            self.variable_names.families(),
            self.row_names.families(),
            tuple(self._parts),
            tuple(self.slacks),
        )


class _Register:
    """The kind and subscripts of each place."""

    def __init__(self) -> None:
        self._members: dict[FamilyKind, list[tuple[Ints, Ints]]] = {}

    def add(self, kind: FamilyKind, places: Ints, *subscripts: Ints) -> Ints:
        if places.size:
            table = np.stack([subscript.ravel() for subscript in subscripts], axis=1)
            self._members.setdefault(kind, []).append((places.ravel(), table))
        return places

    def families(self) -> tuple[Family, ...]:
        families = []
        for kind, members in self._members.items():
            places, subscripts = map(np.concatenate, zip(*members, strict=True))
            families.append(Family(*kind, places, subscripts))
        return tuple(families)
