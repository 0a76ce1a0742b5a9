"""Lower ends from recorded searches: what a tree proves, and the fewest steps that prove it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from exactrepair.checker import BITS, StatedProblem, on
from exactrepair.core.arrays import Floats, Ints, divide
from exactrepair.core.constraint import Axes
from exactrepair.core.grid import Grid
from exactrepair.core.problem import CellProblem
from exactrepair.proofs.lines import (
    NO_BOUND,
    Line,
    LowerEnd,
    above_every_plan,
    exponent_below,
    rule_limits,
    rule_prices,
    shortened,
    whole,
)
from exactrepair.proofs.potentials import usable
from exactrepair.proofs.records import (
    Bound,
    Identity,
    Narrow,
    Pieces,
    Prices,
    ProofNode,
    Propagate,
    Score,
    Step,
    Tree,
    Variables,
)

_FLOAT_BITS = 52
_RAY_BITS = 70  # a ray is stretched by this many bits, so that the cost no longer counts
_INFEASIBLE = 1 + 1e-6  # a bound this far above the cost of every plan shows that none is a repair


def from_trees(
    problem: CellProblem, exact: StatedProblem, trees: Sequence[Tree], slack: float
) -> LowerEnd:
    """The best that the trees prove together, less the share ``slack`` for rounding."""
    writer = _TreeWriter(problem, exact)
    blocks: dict[int, Tree] = {}
    choices: list[tuple[Sequence[int], list[Tree]]] = []
    for tree in sorted((tree for tree in trees if writer.value(tree) > 0), key=writer.value):
        if (held := tree.variables.grid.source >= 0).sum() == len(problem.cells):
            choices.append(((), [tree]))
        elif len(held) == 1:
            blocks[int(tree.variables.grid.source.max())] = tree
    choices.append((problem.shared_given, list(blocks.values())))
    axes, chosen = max(choices, key=lambda choice: sum(map(writer.value, choice[1])))
    if not chosen:
        return NO_BOUND
    for tree in chosen:
        dearest = float(tree.variables.grid.p.sum()) * problem.cost.dearest
        if (value := writer.value(tree)) > dearest * _INFEASIBLE:
            claim = shortened((dearest + min(value, dearest + 1)) / 2)
            return LowerEnd(above_every_plan(problem), writer.blocks(axes, [tree], [claim]), True)
    claims = [shortened(writer.value(tree) * (1 - slack)) for tree in chosen]
    return LowerEnd(shortened(sum(claims, Fraction(0))), writer.blocks(axes, chosen, claims))


class _TreeWriter:
    """Values are in the problem's units, for the whole table."""

    def __init__(self, problem: CellProblem, exact: StatedProblem) -> None:
        self.problem, self.exact = problem, exact
        self._values: dict[ProofNode, float] = {}
        self._priced: dict[int, Sequence[Tree]] = {}
        self._levels: dict[tuple[Grid, int, int], tuple[Axes, list[Line]]] = {}
        self._reached: dict[Grid, Ints] = {}

    def value(self, tree: Tree) -> float:
        """The bound that a tree proves; minus infinity if some box has none."""
        if tree.root not in self._values:
            nodes, values = [tree.root], dict[ProofNode, float]()
            for node in nodes:
                nodes += node.children
            for node in reversed(nodes):
                value = min((values.pop(child) for child in node.children), default=-math.inf)
                for step in reversed(node.steps):
                    choose = min if isinstance(step, Narrow) else max
                    value = choose(value, self._proves(step, tree.variables))
                values[node] = value
            self._values[tree.root] = values[tree.root]
        return self._values[tree.root]

    def _proves(self, step: Step, variables: Variables) -> float:
        if isinstance(step, Bound | Narrow | Pieces):
            return step.value * variables.unit
        if not isinstance(step, Prices):
            return -math.inf
        values = [self.value(tree) for tree in self._strata_of(step, variables)]
        if -math.inf in values or not values:
            return -math.inf
        lower, upper = rule_limits(self.problem)
        rules = usable(step.rules, lower, upper) if len(step.rules) else np.zeros(len(lower))
        limits = np.where(rules > 0, lower, np.where(rules < 0, upper, 0.0))
        return math.fsum(values) + float(rules @ limits)

    def _strata_of(self, step: Prices, variables: Variables) -> Sequence[Tree]:
        """The trees of the strata that mass can reach; none, unless each of those has one."""
        if id(step) not in self._priced:
            trees = step.trees() if callable(step.trees) else step.trees
            needed = set(trees[0].variables.layouts[0].z[self._cells(variables.grid)].tolist())
            found = {tree.variables.only: tree for tree in trees if tree.variables.only in needed}
            self._priced[id(step)] = list(found.values()) if len(found) == len(needed) else []
        return self._priced[id(step)]

    def _cells(self, grid: Grid) -> Ints:
        """The flat cell of each of the checker's cells that lie in the grid, in their order."""
        if grid not in self._reached:
            found = grid.find(np.array(list(self.exact.cells)))
            self._reached[grid] = found[found >= 0]
        return self._reached[grid]

    def blocks(
        self, axes: Sequence[int], trees: list[Tree], claims: list[Fraction]
    ) -> Iterator[Line]:
        """Divide the table into blocks, and prove a claim on some of them."""
        cells = self.problem.cells[[tree.variables.grid.source.max() for tree in trees]]
        keys = [on(self.exact.fixed(cell), axes) for cell in cells.tolist()]
        yield ["blocks", list(axes), [*zip(keys, map(str, claims), strict=True)]]
        for tree, claim in zip(trees, claims, strict=True):
            yield from self._tree(tree, float(claim))

    def _tree(self, tree: Tree, claim: float) -> Iterator[Line]:
        """The steps, lower halves first. A box ends at its first bound that is high enough."""
        variables = tree.variables
        enough = claim + (min(self.value(tree), abs(claim) + claim + 1) - claim) / 2
        yield from self._factors(variables)
        waiting = [(tree.root, _Path(variables))]
        while waiting:
            node, path = waiting.pop()
            for step in node.steps:
                value = self._proves(step, variables)
                if isinstance(step, Score | Identity | Propagate):
                    yield path.extend(step)
                elif isinstance(step, Narrow):
                    yield self._bound(step, path, value - claim)
                elif value >= enough:
                    yield from self._close(step, path, claim, value)
                    break
            else:
                yield path.split(node)
                waiting += [(child, path.copy()) for child in node.children[::-1]]

    def _close(self, step: Step, path: "_Path", claim: float, value: float) -> Iterator[Line]:
        if isinstance(step, Prices):
            yield from self._prices(step, path.variables, claim, value)
        elif isinstance(step, Pieces):
            yield self._pieces(step, path.variables, value - claim)
        elif isinstance(step, Bound):
            yield self._bound(step, path, value - claim)
        yield ["leaf"]

    def _factors(self, variables: Variables) -> Iterator[Line]:
        for constraint in range(len(variables.layouts)):
            axes, (xs, ys, zs) = self._codes(variables, constraint)
            line = ["strata", *axes, [[zs[z], xs, ys] for z in variables.strata(constraint)]]
            if (
                variables.stated
                and variables.stated[constraint] != variables.grid.constraints[constraint]
            ):
                line.append(_in_problem(variables.grid, variables.stated[constraint]).given)
            yield line

    def _codes(self, variables: Variables, constraint: int) -> tuple[Axes, list[Line]]:
        """A constraint as its layout turns it, and the codes of each x, y and z."""
        grid, layout = variables.grid, variables.layouts[constraint]
        if (key := (grid, constraint, id(layout))) not in self._levels:
            axes = _in_problem(grid, grid.constraints[constraint])
            if not np.array_equal(layout.x, grid.layouts[constraint].x):
                axes = axes.swapped()
            firsts = (
                np.unique(index, return_index=True)[1] for index in (layout.x, layout.y, layout.z)
            )
            codes = [
                grid.codes(c)[:, list(side)].tolist() for c, side in zip(firsts, axes, strict=True)
            ]
            self._levels[key] = axes, codes
        return self._levels[key]

    def _bound(self, step: Bound | Narrow, path: "_Path", margin: float) -> Line:
        """Round the multipliers as far as the margin over the claim allows: they fill the file."""
        found = step.multipliers() if callable(step.multipliers) else step.multipliers
        unit = path.variables.unit
        weights = found.weights * (1.0, 1.0, unit, 1.0)
        equations = found.equations * path.equations[: len(found.equations)]
        numbers = np.concatenate([weights.ravel(), equations, found.rules])
        finest = exponent_below(np.abs(numbers).max(initial=0.0) * unit) - _FLOAT_BITS
        if margin < math.inf:
            # Each number's rounding moves the bound by at most half a step.
            exponent = written = max(exponent_below(margin / (2 * len(weights) + 16)), finest)
        else:
            exponent, written = (
                finest,
                exponent_below(self.problem.cost.dearest + 1) + _RAY_BITS - _FLOAT_BITS,
            )
        rows = zip(found.pairs.tolist(), whole(weights, exponent), strict=True)
        terms = [number for pair, row in rows if any(row) for number in pair + row]
        rules = rule_prices(self.problem, found.rules, exponent)
        return ["bound", written, terms, whole(equations, exponent), rules]

    def _pieces(self, step: Pieces, variables: Variables, margin: float) -> Line:
        """``leave (P - ab)⁺ + enter (ab - P)⁺`` is ``w (ab - P) + s |ab - P|``."""
        unit, strata = variables.unit, len(step.leave)
        exponent = exponent_below(margin / (16 * step.leave.size))
        w, s = (step.enter - step.leave) / 2, np.maximum(step.enter + step.leave, 0.0) / 2
        prices = whole(np.stack([w, s], axis=-1).reshape(strata, -1, 2), exponent)
        b_knots, b0, m, n = step.b_knots * unit, step.b0 * unit, step.m * unit, step.n * unit
        a_side = _linear_pieces(step.a_knots, step.mu, b0, m, exponent)
        b_side = _linear_pieces(b_knots, step.lam * unit, step.a0, n.swapaxes(1, 2), exponent)
        listed = [[int(variables.a(z, 0)), prices[z], a_side[z] + b_side[z]] for z in range(strata)]
        return ["pieces", exponent, listed, rule_prices(self.problem, step.rules, exponent)]

    def _prices(
        self, step: Prices, variables: Variables, claim: float, value: float
    ) -> Iterator[Line]:
        """Share the margin over the claim among the strata, and prove each one's part."""
        trees = self._strata_of(step, variables)
        axes, codes = self._codes(trees[0].variables, 0)
        values = np.array([self.value(tree) for tree in trees])
        units = np.array([tree.variables.unit for tree in trees])
        if value == math.inf:  # One stratum has no repair, and so can pay for everything.
            debts = np.abs(values[values < math.inf]).sum() + np.abs(step.rules).sum()
            values, value = np.minimum(values, 2 * debts + 4 * abs(claim)), claim + abs(claim)
        margin = value - claim
        claims = [shortened(own) for own in values - 0.9 * margin * units / units.sum()]
        tilted = 0 if step.tilts is None else np.count_nonzero(step.tilts[1])
        # A price's rounding is paid on the mass that moves, and must fit the lightest margin.
        exponent = exponent_below(
            margin * units.min() / units.sum() / (64 + len(step.rules) + tilted)
        )
        prices = whole(step.trade.ravel()[self._cells(variables.grid)], exponent)
        trade = {"exports": prices} if step.by_source else prices
        strata, tilts = [tree.variables.only or 0 for tree in trees], _tilts(step, exponent)
        keys = [[codes[2][z], str(own), *tilts[z]] for z, own in zip(strata, claims, strict=True)]
        rules = rule_prices(self.problem, step.rules, exponent)
        yield ["prices", axes.given, exponent, trade, rules, keys]
        for tree, own in zip(trees, claims, strict=True):
            yield from self._tree(tree, float(own))


class _Path:
    """What turns the solver's units into the proof's, on the way from a root to a box.

    Attributes
    ----------
    scales
        For each variable, the factor on its values: 1 for a sum of a, the unit for a sum of b.
    equations
        For each equation, the factor on its multiplier.
    """

    def __init__(self, variables: Variables) -> None:
        self.variables, self.scales, self.equations = variables, list[float](), np.zeros(0)
        for constraint, layout in enumerate(variables.layouts):
            stratum = [1.0] * layout.nx + [variables.unit] * (layout.ny + 1) + [1.0]
            self.scales += stratum * len(variables.strata(constraint))

    def copy(self) -> "_Path":
        other = object.__new__(_Path)
        vars(other).update(vars(self))
        return other

    def split(self, node: ProofNode) -> Line:
        at = node.at * self.scales[node.variable]
        return ["split", int(node.variable), int(math.ldexp(at, BITS))]

    def extend(self, step: Score | Identity | Propagate) -> Line:
        if isinstance(step, Score):
            self.scales = [*self.scales, self.scales[step.like]]
            return ["score", int(step.like), whole(step.weights, -BITS)]
        if isinstance(step, Identity):
            factor = self.variables.unit / self.scales[step.variables[0]]
            self.equations = np.append(self.equations, factor)
            return ["identity", step.variables.tolist(), whole(step.coefficients, -BITS)]
        return ["propagate"]


def _in_problem(grid: Grid, axes: Axes) -> Axes:
    """A constraint over a grid's axes, over the problem's. Axis 0 stands for those left out."""
    split = [axis for axis in range(len(grid.problem.columns)) if axis not in grid.columns]
    x, y, given = ([grid.columns[axis - 1] for axis in side if axis] for side in axes)
    return Axes(tuple(x), tuple(y), tuple(split + given))


def _tilts(step: Prices, exponent: int) -> dict[int, list[list[int]]]:
    """For each stratum, pairs of a variable and its tilt. The first of each makes the sum 0."""
    pairs: dict[int, list[list[int]]] = defaultdict(list)
    firsts: dict[int, list[int]] = {}
    if step.tilts is not None:
        numbers, tilts = step.tilts
        used = tilts.nonzero()
        for z, number, tilt in zip(
            used[0].tolist(), numbers[used].tolist(), whole(tilts[used], exponent), strict=True
        ):
            pairs[z].append(pair := [number, tilt])
            firsts.setdefault(number, pair)[1] -= tilt
    return pairs


def _linear_pieces(
    knots: Floats, slope: Floats, centre: Floats, own: Floats, exponent: int
) -> list[list[Line]]:
    """For each stratum and factor F, ``slope(F) (G - centre) - own(F)`` between each two knots.

    A piece is ``c, d`` and, for each G of the other side, ``e, f``: ``(c F + d) G + e F + f``.
    """
    rest = -own - slope[:, :, None] * centre[:, None, :, None]
    values = np.concatenate([slope[:, :, None], rest], axis=2)
    widths = np.diff(knots)
    rises = divide(np.diff(values), widths[:, :, None])
    pieces = np.stack([rises, values[..., :-1] - rises * knots[:, :, None, :-1]], axis=-1)
    pieces = pieces.swapaxes(2, 3).reshape(*widths.shape, -1)
    return [
        [
            [whole(k[1:][used][:-1], -BITS), whole(p[used], exponent)]
            for k, p, used in zip(*stratum, strict=True)
        ]
        for stratum in zip(
            knots,
            pieces,
            (widths > 0) | (np.arange(widths.shape[-1]) == widths.argmax(-1)[..., None]),
            strict=True,
        )
    ]
