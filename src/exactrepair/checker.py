"""Check a proof that the cheapest repair of a table costs between two numbers.

    python checker.py PROOF.gz

This file stands alone and computes with integers and fractions only. It prints the problem, which
is all that it takes on trust, and exits with 0 if the claim is proved and with 1 if not.

A repair is a plan M >= 0 that moves the table's shares P to a table Q which meets the rules, and
in which each stratum is a product, Q(x, y) = a(x) b(y). The upper end is such a plan. The lower
end is by contradiction: suppose that some repair costs less, keep a box that holds its a and b,
and split and narrow the box until nothing is left. Each rounding weakens the argument.

Read in order: the problem (`StatedProblem`), the upper end (`check_plan`), two closed forms
(`Part.lowest` and `least_term`), and the steps that use them (`Argument`).
"""

import gzip
import json
import re
import sys
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cache, cached_property, partial
from itertools import compress, islice, product, takewhile
from math import ceil, isqrt, lcm, prod
from operator import add, mul, sub
from typing import Any, NamedTuple

FORMAT = "exactrepair proof 1"
STEPS = ("strata", "score", "identity", "propagate", "bound", "pieces", "prices")
MAX_BYTES, MAX_LINE_BYTES, MAX_CELLS, MAX_MOVES = 2**31, 2**28, 5_000_000, 20_000_000
FEW_MOVES = 500_000  # up to here it is quicker to try each move than to go column by column
BITS = 120
ONE = 1 << BITS  # variables and their weights are whole multiples of 1 / ONE
Cell = tuple[Any, ...]  # one code a column


class Rejected(Exception):
    """The proof does not prove its claim."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Rejected(reason)


def integers(values: Iterable[Any], below: int | None = None) -> tuple[int, ...]:
    """Whole numbers; with ``below``, indices into that many things."""
    found = tuple(values)
    require(set(map(type, found)) <= {int}, "a whole number was expected")
    require(below is None or not found or 0 <= min(found) <= max(found) < below, "no such index")
    return found


def fraction(text: str) -> Fraction:
    require(re.fullmatch(r"-?[0-9]{1,4000}(/[0-9]{1,4000})?", text), "a fraction was expected")
    return Fraction(*map(int, text.split("/")))


def on(cell: Sequence[Any], axes: Iterable[int]) -> Cell:
    return tuple([cell[axis] for axis in axes])


def grouped(keys: Iterable[Any]) -> dict[Any, list[int]]:
    """The places at which each key occurs."""
    places = defaultdict(list)
    for place, key in enumerate(keys):
        places[key].append(place)
    return dict(places)


class StatedProblem:
    """The problem. Costs are whole multiples of ``1 / scale``; a banned move costs ``never``."""

    def __init__(self, stated: dict[str, Any]) -> None:
        self.stated, columns = stated, stated["columns"]
        self.empty = [len(column["labels"]) for column in columns]  # the code of the empty value
        self.shape = [len(column["labels"]) + bool(column["empty"]) for column in columns]
        counts = integers(stated["counts"])
        self.counts = dict(zip(map(self.cell, stated["cells"]), counts, strict=True))
        self.total, self.scale = sum(counts), stated["denominator"] << BITS
        require(len(self.counts) == len(counts) and min(self.scale, *counts) > 0, "a bad table")
        self.constraints = [self.sides(*sides) for sides in stated["constraints"]]
        self.forbidden = [
            [(integers([axis], len(columns))[0], set(integers(codes))) for axis, codes in pattern]
            for pattern in stated["forbidden"]
        ]
        self.rules: list[Cell] = []  # limits on a weighted sum of Q, or of the mass that stays
        for stays, *limits, axes, terms in stated["rules"]:
            least, most = (None if text is None else fraction(text) for text in limits)
            weights = {tuple(codes): fraction(text) for codes, text in terms}
            self.rules.append((bool(stays), least, most, tuple(axes), weights))
        self.costs = {axis: item["cost"] for axis, item in enumerate(columns) if item["cost"]}
        self.matrix, self.euclidean = stated["matrix"], bool(stated["euclidean"])
        self.dearest = sum(self.dearest_in(c, self.empty[a]) for a, c in self.costs.items())
        self.never = (self.dearest + self.scale) << 256  # any number above ``dearest`` is sound
        if self.matrix:
            self.dearest = self.dearest_in({"matrix": self.matrix}, prod(self.shape))
            self.never += self.dearest << 256
        elif self.euclidean:
            self.dearest = isqrt(self.dearest * self.scale) + 1
        self.separable = not (self.matrix or self.euclidean)
        self.by = cache(lambda axes: grouped(on(cell, axes) for cell in self.cells))

    def cell(self, codes: Iterable[Any]) -> Cell:
        cell = integers(codes)
        require(all(0 <= c < n for c, n in zip(cell, self.shape, strict=True)), "no such cell")
        return cell

    def sides(self, x: Any, y: Any, given: Any) -> tuple[Cell, Cell, Cell]:
        axes = integers([*x, *y, *given], len(self.shape))
        require(len(set(axes)) == len(axes), "a constraint names a column twice")
        return tuple(x), tuple(y), tuple(given)

    def implies(self, x: Cell, y: Cell, given: Cell) -> bool:
        """Whether ``X ⊥ Y | Z`` follows by symmetry, decomposition and weak union."""
        return any(
            {*x} <= {*one} and {*y} <= {*other} and {*z} <= {*given} <= {*z, *one, *other}
            for u, v, z in self.constraints
            for one, other in ((u, v), (v, u))
        )

    def dearest_in(self, cost: dict[str, Any], size: int) -> int:
        """Check that a cost over ``size`` levels is well formed, and return its greatest price."""
        if "matrix" in cost:
            prices = integers(p for row in cost["matrix"] for p in row if p is not None)
            square = {len(cost["matrix"]), *map(len, cost["matrix"])} == {size}
            require(square and min(prices) >= 0, "a bad cost")
            return max(prices) << BITS
        weight, power, _ = integers(cost[key] for key in ("weight", "power", "direction"))
        at = list(integers(cost["positions"]))
        require(weight >= 0 and power in (0, 1, 2), "a bad cost")
        require(at == sorted(at) and len(at) == size, "a bad cost")
        return int(weight * (at[-1] - at[0]) ** power << BITS)

    def price(self, cost: dict[str, Any], i: int, j: int) -> int:
        """The price of changing one column between two different levels."""
        if "matrix" in cost:
            return self.never if cost["matrix"][i][j] is None else cost["matrix"][i][j] << BITS
        distance = abs(cost["positions"][i] - cost["positions"][j])
        banned = (j - i) * cost["direction"] < 0
        return self.never if banned else cost["weight"] * distance ** cost["power"] << BITS

    def cost(self, source: Cell, target: Cell) -> int:
        """The cost, rounded down, between two different cells that have the same `fixed` part."""
        total = row = column = 0
        for axis, (i, j) in enumerate(zip(source, target, strict=True)):
            row, column = row * self.shape[axis] + i, column * self.shape[axis] + j
            total += self.price(self.costs[axis], i, j) if i != j else 0
        if total >= self.never:
            return self.never
        if self.matrix:
            return self.price({"matrix": self.matrix}, row, column)
        return isqrt(total * self.scale) if self.euclidean else total

    def fixed(self, cell: Cell) -> Cell:
        """The cell with None in each column that may change. Every move keeps this the same.

        Empty values are neither written nor replaced, and a stratum with one is never left.
        """
        free = {axis for axis in self.costs if cell[axis] != self.empty[axis]}
        for _, _, given in self.constraints:
            if any(cell[axis] == self.empty[axis] for axis in given):
                free -= set(given)
        return tuple([None if axis in free else code for axis, code in enumerate(cell)])

    def share(self, count: int) -> int:
        """A count as a share of the table, in multiples of 1 / ONE: at most 1 too high."""
        return (count << BITS) // self.total + 1

    def bars(self, cell: Cell) -> bool:
        return any(all(cell[a] in codes for a, codes in pattern) for pattern in self.forbidden)

    @cached_property
    def cells(self) -> dict[Cell, Cell]:
        """The cells that a cheapest repair may need, in order, each with its `fixed` part.

        Where nothing but a power of distance reads a column, each block keeps to the levels that
        it holds (or, for a square, to their range). Any other level can be sent on to those, at
        random, for no more on average; and a noisy function of X is as independent of Y as X is.
        """
        givens = [set(given) for _, _, given in self.constraints]
        block = sorted(set.intersection(*givens) - set(self.costs))
        named = {axis for pattern in self.forbidden for axis, _ in pattern}.union(*givens)
        held = defaultdict[Cell, set[int]](set)
        for axis, cost in self.costs.items():
            if not (axis in named or "matrix" in cost or self.matrix or self.rules):
                for cell in self.counts:
                    held[axis, on(cell, block)] |= {cell[axis]} - {self.empty[axis]}
        slices, size = {}, 0
        for fixed in set(map(self.fixed, self.counts)):
            levels: list[Any] = [[code] for code in fixed]
            for axis in (axis for axis, code in enumerate(fixed) if code is None):
                levels[axis] = kept = held.get((axis, on(fixed, block))) or range(self.empty[axis])
                if self.costs[axis].get("power") == 2:
                    levels[axis] = range(min(kept), max(kept) + 1)
            slices[fixed], size = levels, size + prod(map(len, levels))
            require(size <= MAX_CELLS, f"the proof ranges over more than {MAX_CELLS:,} cells")
        return dict(sorted((c, fixed) for fixed, each in slices.items() for c in product(*each)))


def describe(problem: StatedProblem) -> Iterator[str]:
    """The problem in words."""
    columns = problem.stated["columns"]
    labels = [dict(enumerate([*column["labels"], None])) for column in columns]

    def names(axes: Iterable[int]) -> str:
        return ", ".join(repr(columns[axis]["name"]) for axis in axes) or "nothing"

    def values(axes: Iterable[int], codes: Iterable[int]) -> Cell:
        return tuple(labels[axis][code] for axis, code in zip(axes, codes, strict=True))

    for cell, count in problem.counts.items():
        yield f"The cell {values(range(len(cell)), cell)} has the count {count}."
    for axis, column in enumerate(columns):
        yield f"Column {names([axis])} has the levels {column['labels']!r}."
        if not (cost := column["cost"]):
            yield "  It may not change."
        elif "matrix" in cost:
            yield f"  The price from level i to level j (None for never) is {cost['matrix']}."
        else:
            power = f" times the distance to the power {cost['power']}, on {cost['positions']}"
            way = {0: "", 1: "to a later level only ", -1: "to an earlier level only "}
            price = f"{cost['weight']}{power * bool(cost['power'])}"
            yield f"  It may change {way[cost['direction']]}at the price {price}."
    unit = f"Prices are in units of {Fraction(ONE, problem.scale)}. An allowed move costs"
    total = f"the {'square root of the ' * problem.euclidean}sum of its columns' prices"
    yield f"{unit} {f'its entry, by cells, in {problem.matrix}' if problem.matrix else total}."
    if any(column["empty"] for column in columns):
        yield "No empty value (None) is written or replaced, and no stratum with one is left."
    for x, y, given in problem.constraints:
        yield f"{names(x)} must be independent of {names(y)} given {names(given)}."
    for pattern in problem.forbidden:
        sets = (f"{names([a])} is in {values([a] * len(c), sorted(c))}" for a, c in pattern)
        yield f"No mass may end where {' and '.join(sets)}."
    for stays, least, most, axes, weights in problem.rules:
        what = "that stays in place" if stays else "after the repair"
        terms = " + ".join(f"{w} of {values(axes, codes)}" for codes, w in weights.items())
        yield f"Of the mass {what}, by {names(axes)}, {terms or 0} lies in [{least}, {most}]."


def check_plan(problem: StatedProblem, moves: Iterable[Any]) -> Fraction:
    """The cost, rounded up, of moves that must be a repair. Each is a source, target and share."""
    sent, q, stays = (defaultdict[Cell, Fraction](Fraction) for _ in range(3))
    cost = 0
    for start, end, text in moves:
        source, target, mass = problem.cell(start), problem.cell(end), fraction(text)
        require(mass > 0 and not problem.bars(target), "a move is empty or forbidden")
        sent[source] += mass
        q[target] += mass
        if source == target:
            stays[source] += mass
            continue
        require(problem.fixed(source) == problem.fixed(target), "a move changes a fixed value")
        require((price := problem.cost(source, target)) < problem.never, "a move is banned")
        cost += ceil(mass * (price + problem.euclidean))
    shares = {cell: Fraction(count, problem.total) for cell, count in problem.counts.items()}
    require(sent == shares, "the plan does not start from the table")

    @cache
    def sums(axes: Cell, of_stays: bool = False) -> dict[Cell, Any]:
        found: dict[Cell, Any] = defaultdict(int)
        for cell, mass in (stays if of_stays else q).items():
            found[on(cell, axes)] += mass
        return found

    # Where the occupied cells are the product, they hold all of it, so the others are too.
    for (x, y, z), cell in product(problem.constraints, q):
        both, total, row, column = (sums(a)[on(cell, a)] for a in (x + y + z, z, x + z, y + z))
        require(both * total == row * column, "the plan leaves dependence")
    for of_stays, least, most, axes, weights in problem.rules:
        total = sum(weight * sums(axes, of_stays)[codes] for codes, weight in weights.items())
        require(least is None or least <= total, "the plan breaks a rule")
        require(most is None or total <= most, "the plan breaks a rule")
    return Fraction(cost, problem.scale)


class CellSum(NamedTuple):
    """The weighted sum of Q that equals the product of two variables."""

    cells: list[int]  # their places
    weights: list[int]  # in multiples of 1 / ONE²
    axes: frozenset[int]  # the columns that decide whether a cell is in it
    p: int | None  # if it is a plain set of cells: their share of P, in multiples of 1 / ONE²


class Part:
    """Some cells, and an objective: the cost of the moves among them, plus what mass pays to end
    in a cell, to stay in one, to leave the part from one, and to arrive in one from outside.
    """

    def __init__(self, problem: StatedProblem, cells: list[Cell], is_open: bool = False) -> None:
        self.problem, self.cells, self.fixed = problem, cells, [problem.cells[c] for c in cells]
        self.counts = [problem.counts.get(cell, 0) for cell in cells]
        self.ends = [problem.never * problem.bars(cell) for cell in cells]
        self.stays, self.exports = [0] * len(cells), [problem.never] * len(cells)
        self.imports: list[tuple[int, int, int]] = []  # a cell, a price, and the most that arrives
        self.tilts: Counter[Cell] = Counter()  # the objective's slope in some entries of an a
        self.most = problem.share(sum(self.counts))  # the most mass that can end in the part
        slices = grouped(self.fixed).values()
        self.senders = [(i, s) for s in slices for i in s if is_open or self.counts[i]]
        self.pairs = sum(len(members) for _, members in self.senders)
        self.rows, self.lines = cache(self._rows), cache(self._lines)

    def _rows(self, axes: frozenset[int]) -> list[tuple[int, list[int], list[int]]]:
        require(self.pairs <= MAX_MOVES, f"the proof ranges over more than {MAX_MOVES:,} moves")
        cells, keys, rows = self.cells, [on(cell, axes) for cell in self.cells], []
        for i, members in self.senders:
            targets = [j for j in members if keys[j] != keys[i]]
            rows.append((i, targets, [self.problem.cost(cells[i], cells[j]) for j in targets]))
        return rows

    def _lines(self, axis: int) -> list[list[int]]:
        pairs = zip(self.cells, self.fixed, strict=True)
        return list(grouped((c[:axis], f[axis], c[axis + 1 :]) for c, f in pairs).values())

    def jump(self, axis: int, values: list[int]) -> list[int]:
        """For each cell, the least price of changing one column plus the value where it lands.

        Under a convex price, the first best target never moves back as the source moves on.
        """
        price, cost = self.problem.price, self.problem.costs[axis]
        out, convex = [self.problem.never] * len(values), "matrix" not in cost
        for line in (line[::step] for line in self.lines(axis) for step in (1, -1)):
            codes, ends = [self.cells[i][axis] for i in line], [values[i] for i in line]
            ranges = [(1, len(line) - 1, 0, len(line) - 2)]  # of sources, and of earlier targets
            for first, last, low, high in (item for item in ranges if item[0] <= item[1]):
                i = (first + last) // 2
                targets = range(low, min(high + 1, i))
                best, j = min([(price(cost, codes[i], codes[j]) + ends[j], j) for j in targets])
                out[line[i]] = min(out[line[i]], best)
                ranges.append((first, i - 1, low, j if convex else high))
                ranges.append((i + 1, last, j if convex else low, high))
        return out

    def jumps(self, order: Iterable[int], axes: frozenset[int], values: list[int]) -> list[int]:
        """As `moved`, for moves along the columns ``order`` alone. Those of ``axes`` come last."""
        out = [self.problem.never] * len(values)
        for axis in sorted(order, key=axes.__contains__):
            jumped = self.jump(axis, values)
            values = list(map(min, values, jumped))
            out = list(map(min, out, jumped)) if axis in axes else out
        return out

    def moved(self, axes: frozenset[int], values: list[int], extra: Any = ()) -> list[int]:
        """For each sender, the least cost plus value over its moves that change one of ``axes``.

        ``extra`` lists surcharges, each on the moves within a set. Large parts ignore them.
        """
        if not axes or (self.problem.separable and self.pairs > FEW_MOVES):
            return self.jumps(self.problem.costs if axes else (), axes, values)
        out, own, paid = [self.problem.never] * len(values), list(values), set[int]()
        holding = defaultdict[int, set[int]](set)
        for k, i in ((k, i) for k, (_, cells) in enumerate(extra) for i in cells):
            holding[i].add(k)
        for i, targets, costs in self.rows(axes):
            for k in paid ^ holding[i]:  # Neighbours lie in nearly the same sets.
                change = -extra[k][0] if k in paid else extra[k][0]
                for j in extra[k][1]:
                    own[j] += change
            paid = holding[i]
            out[i] = min(map(add, costs, map(own.__getitem__, targets)), default=out[i])
        return out

    def priced(self, rules: Any, unit: int) -> tuple[list[int], list[int], int]:
        """``ends``, ``stays`` and a constant, after subtracting each rule times its price."""
        ends, stays, constant = list(self.ends), list(self.stays), 0
        for index, price in map(integers, rules):
            require(len(self.cells) == len(self.problem.cells), "a rule is priced in a part")
            of_stays, least, most, axes, weights = self.problem.rules[index]
            constant += price * unit * (least if price > 0 else most) // 1
            for codes, weight in weights.items():
                paid = -price * unit * weight // 1
                for i in self.problem.by(axes).get(codes, ()):
                    (stays if of_stays else ends)[i] += paid
        return ends, stays, constant

    def lowest(self, unit: int, rules: Any, terms: list[tuple[CellSum, int, int]]) -> int:
        """The least value, over all plans, of the objective less each ``w Q + s crossing``.

        Nothing ties the sources together, so each takes its cheapest way.
        """
        ends, stays, total = self.priced(rules, unit)
        inside, extra, axes = [0] * len(ends), [], frozenset[int]()
        for (cells, weights, own, p), w, s in terms:
            require(s == 0 or (s > 0 and p is not None), "only a set's crossing has a price")
            w, s, axes = w * unit, s * unit, axes | own if s else axes
            for i, weight in zip(cells, weights, strict=True):
                ends[i] -= w if p is not None else -(-w * weight >> 2 * BITS)
                inside[i] += s
            if s and len(cells) > 1:  # A move within a set crosses it at neither end.
                extra.append((s + s, cells))
        entered = list(map(sub, ends, inside))
        left = map(sub, map(min, self.exports, self.moved(axes, entered, extra)), inside)
        others = self.moved(frozenset(self.problem.costs) - axes, ends)
        best = map(min, map(add, ends, stays), left, others)
        total += sum(map(mul, self.counts, best)) // self.problem.total
        if self.imports and self.problem.separable:  # What arrives may move on.
            entered = list(map(min, entered, self.moved(frozenset(self.problem.costs), entered)))
        arrivals = [most * min(0, pay + entered[i]) for i, pay, most in self.imports]
        return total + (sum(arrivals) >> BITS)


def least_term(w: int, s: int, p: int, alpha: int, beta: int, *box: int) -> int:
    """At most ``w A B + s |A B - P| + alpha A + beta B`` on the box, where p is P rounded down.

    Where s > 0, A and B are not negative. On each side of the curve ``A B = p`` the term is
    bilinear, so it is least at a corner or on the curve; and there at an end, or at a tangent.
    """
    la, ua, lb, ub = box
    if not s or not la * lb < p < ua * ub:
        signed = s if la * lb >= p else -s
        low, high = (w + signed) * la + beta, (w + signed) * ua + beta
        low, high = low * (lb if low > 0 else ub), high * (lb if high > 0 else ub)
        return min(low + alpha * la, high + alpha * ua) - signed * p - s
    corners = ((la, lb), (la, ub), (ua, lb), (ua, ub))
    least = min([w * a * b + s * abs(a * b - p) + alpha * a + beta * b for a, b in corners])
    left = alpha * la + beta * p // la if la * ub >= p else alpha * p // ub + beta * ub
    right = alpha * ua + beta * p // ua if ua * lb <= p else alpha * p // lb + beta * lb
    touches = alpha * la * la <= beta * p <= alpha * ua * ua
    if min(alpha, beta) > 0 and touches and beta * lb * lb <= alpha * p <= beta * ub * ub:
        left = isqrt(4 * alpha * beta * p)
    return min(least, w * p + min(left, right)) - s


class Stratum(NamedTuple):
    """One value of a constraint's given columns, with a list of its x and a list of its y."""

    sizes: tuple[int, int]
    cells: dict[Cell, list[int]]  # the places of the cells at each (x, y)
    axes: frozenset[int]  # the constraint's columns that may change
    mass: tuple[int, int]  # the range of Σ b
    known: list[int]  # the count of each x, where no repair changes them
    factor: str  # strata that agree in this have the same a, or can have if one is empty

    def variables(self, name: str) -> list[Cell]:
        """Each a, each b, Σ b and Σ a. A variable is a stratum, a side, and weights on levels."""
        a, b = ([(level, ONE) for level in range(size)] for size in self.sizes)
        singles = [(name, side, (item,)) for side in (0, 1) for item in (a, b)[side]]
        return [*singles, (name, 1, tuple(b)), (name, 0, tuple(a))]


class Argument:
    """The steps that show a part's objective to be at least ``claim``.

    Suppose that a repair has less, with its variables between ``low`` and ``high``. The box is
    ``closed`` once that is impossible. ``outer`` has ranges from the argument around this one.
    """

    def __init__(self, part: Part, claim: int, steps: Iterator[Any], outer: Any = None) -> None:
        self.part, self.claim, self.steps, self.outer = part, claim, steps, outer
        self.named: dict[str, Stratum] = {}
        self.variables: list[Cell] = []
        self.identities: list[list[tuple[int, int]]] = []
        self.low: list[int] = []
        self.high: list[int] = []
        self.closed, self.product = False, cache(self._product)

    def run(self) -> None:
        """Follow the steps. A split leaves its upper half waiting, so no half can be left out."""
        waiting = []
        for kind, *fields in self.steps:
            if kind == "split":
                (index,), (at,) = integers(fields[:1], len(self.low)), integers(fields[1:])
                state = list(self.low), list(self.high), self.closed, len(self.identities)
                waiting.append((*state, index, at))
                require(len(waiting) * len(self.low) <= MAX_MOVES, "the tree is too deep")
                self.limit(index, self.low[index], at)
            elif kind == "leaf":
                require(self.closed, "a box is left in which a cheaper repair may lie")
                if not waiting:
                    return
                self.low, self.high, self.closed, identities, index, at = waiting.pop()
                if len(self.variables) > len(self.low):
                    self.product.cache_clear()
                del self.variables[len(self.low) :], self.identities[identities:]
                self.limit(index, at, self.high[index])
            else:
                require(kind in STEPS, "unknown step")
                getattr(self, kind)(*fields)
        raise Rejected("a box is left without a proof")

    def limit(self, index: int, low: int, high: int) -> None:
        self.low[index], self.high[index] = max(self.low[index], low), min(self.high[index], high)
        self.closed |= self.low[index] > self.high[index]

    def narrow(self, terms: list[tuple[int, int]], most: int) -> None:
        """Keep only the part of the box in which ``Σ slope · variable <= most`` can hold."""
        ends = [(self.low if slope > 0 else self.high)[index] for index, slope in terms]
        room = most - sum(map(mul, ends, (slope for _, slope in terms)))
        self.closed |= room < 0
        for (index, slope), end in zip(terms, ends, strict=True):
            if abs(slope) * (self.high[index] - self.low[index]) > room >= 0:
                self.limit(index, end + (-room // abs(slope)), end - (-room // abs(slope)))

    def shared(self, variable: Cell) -> Cell:
        """A name that is the same for variables that are equal."""
        name, side, weights = variable
        return (name if side else self.named[name].factor, side, weights)

    def add(self, variable: Cell) -> None:
        """Give a variable the range that its weights, the table and the outer box allow."""
        name, side, weights = variable
        stratum = self.named[name]
        values = [g for _, g in weights] + [0] * (len(weights) < stratum.sizes[side])
        low, high = min(values), max(values)
        if side:
            low = min(low * mass for mass in stratum.mass) >> BITS
            high = -(-max(high * mass for mass in stratum.mass) >> BITS)
        elif stratum.known:
            low = sum([g * stratum.known[x] for x, g in weights]) // sum(stratum.known)
            high = low + 1
        self.variables.append(variable)
        self.low.append(low)
        self.high.append(high)
        self.limit(-1, *(self.outer or {}).get(self.shared(variable), (low, high)))

    def strata(
        self, x_axes: Any, y_axes: Any, given_axes: Any, listed: Any, by: Any = None
    ) -> None:
        """Name the factors of some strata, in which a depends on the given columns ``by`` alone."""
        part, problem = self.part, self.part.problem
        x, y, given = sides = problem.sides(x_axes, y_axes, given_axes)
        by = sorted(given if by is None else set(by) & {*given})
        follows = problem.implies(*sides) and problem.implies(x, tuple({*given} - {*by}), tuple(by))
        require(follows, "a constraint does not follow from the problem's")
        groups = grouped(on(cell, given) for cell in part.cells)
        for z, xs, ys in listed:
            members, cells, counts = groups.get(tuple(z), []), defaultdict(list), [0] * len(xs)
            require(len(members) == len(problem.by(given).get(tuple(z), [])), "a stratum is cut")
            row, column = ({tuple(codes): i for i, codes in enumerate(s)} for s in (xs, ys))
            for i in members:
                place = row[on(part.cells[i], x)], column[on(part.cells[i], y)]
                cells[place].append(i)
                counts[place[0]] += part.counts[i]
            kinds = {part.fixed[i] for i in members}
            free = {axis for fixed in kinds for axis, code in enumerate(fixed) if code is None}
            own = problem.share(sum(counts))
            mass = (0, part.most) if free & {*given} else (own - 1, own)
            known = counts if members and free.isdisjoint(x + given) else []
            axes, name = frozenset(problem.costs) & {*x, *y, *given}, repr((sides, by, z, xs, ys))
            factor = repr((x, xs, [(axis, z[given.index(axis)]) for axis in by]))
            self.named[name] = Stratum((len(xs), len(ys)), cells, axes, mass, known, factor)
            for variable in self.named[name].variables(name):
                self.add(variable)

    def score(self, like: int, weights: Any) -> None:
        """Name a weighted sum, on the side and stratum of an earlier variable."""
        name, side, _ = self.variables[like]
        require(len(weights) == self.named[name].sizes[side], "a score has a wrong length")
        self.add((name, side, tuple((i, g) for i, g in enumerate(integers(weights)) if g)))

    def identity(self, variables: Any, coefficients: Any) -> None:
        """Note that a combination of variables is 0, because its weights cancel."""
        terms = list(zip(integers(variables, len(self.low)), integers(coefficients), strict=True))
        total: Counter[Cell] = Counter()
        for index, coefficient in terms:
            name, side, weights = self.variables[index]
            total.update({(name, side, level): coefficient * g for level, g in weights})
        require(not any(total.values()), "an identity does not hold")
        self.identities.append(terms)

    def propagate(self) -> None:
        for terms, sign in product(self.identities, (1, -1)):
            self.narrow([(index, sign * slope) for index, slope in terms], 0)

    def unit(self, exponent: int) -> int:
        """The cost that a multiplier of 1 stands for: about ``2 ** exponent``."""
        require(abs(exponent) < 4000, "an exponent is too large")
        return max(1, self.part.problem.scale << 4000 + exponent >> 4000)

    def room(self, exponent: int, rules: Any, terms: list[tuple[CellSum, int, int]]) -> int:
        """The most that ``Σ (w Q + s crossing)`` can be while the objective is below the claim."""
        unit = self.unit(exponent)
        return -((self.part.lowest(unit, rules, terms) - self.claim << 2 * BITS) // unit)

    def _product(self, first: int, second: int) -> CellSum:
        (name, side, a), (other, other_side, b) = self.variables[first], self.variables[second]
        require(name == other and side < other_side and min(first, second) >= 0, "no such product")
        stratum, part = self.named[name], self.part
        found = {i: g * h for x, g in a for y, h in b for i in stratum.cells.get((x, y), ())}
        p = (sum(on(part.counts, found)) << 2 * BITS) // part.problem.total
        is_set = all(g == ONE for _, g in a + b)
        return CellSum([*found], [*found.values()], stratum.axes, p if is_set else None)

    def bound(self, exponent: int, numbers: Any, identities: Any, rules: Any) -> None:
        """Subtract terms ``w A B + s crossing + alpha A + beta B``, each at least its `least_term`.

        What is left of the objective is linear in the variables, and so closes or narrows the box.
        """
        if self.closed:
            return
        low, high, slopes, terms, least = self.low, self.high, [0] * len(self.low), [], 0
        for a, b, w, s, alpha, beta in zip(*[iter(integers(numbers))] * 6, strict=True):
            terms.append((cells := self.product(a, b), w, s))
            alpha, beta = alpha << BITS, beta << BITS
            least += least_term(w, s, cells.p or 0, alpha, beta, low[a], high[a], low[b], high[b])
            slopes[a] -= alpha
            slopes[b] -= beta
        tilts = dict(self.part.tilts)
        for index, variable in enumerate(self.variables if tilts else ()):
            slopes[index] += (tilts.pop(self.shared(variable), 0) << BITS) // self.unit(exponent)
        require(not tilts, "a tilted variable is not named")
        for multiplier, identity in zip(integers(identities), self.identities, strict=False):
            for index, coefficient in identity:
                slopes[index] -= multiplier * coefficient
        self.narrow(list(enumerate(slopes)), self.room(exponent, rules, terms) - least)

    def pieces(self, exponent: int, strata: Any, rules: Any) -> None:
        """As `bound`, with terms that change from one piece of a factor's range to the next.

        On a piece of a factor F, the cell that F shares with the factor G of the other side has
        ``(c F + d) G + e F + f`` added. These sum to ``(c F + d) Σ G + F Σ e + Σ f``.
        """
        terms, least = [], 0
        require(not self.part.tilts, "pieces cannot be tilted")
        for first, prices, factors in [] if self.closed else strata:
            stratum, ranges = self.named[name := self.variables[first][0]], []
            (nx, ny), last = stratum.sizes, first + sum(stratum.sizes)
            require(self.variables[first : last + 2] == stratum.variables(name), "no such stratum")
            for index, (knots, pieces) in zip(range(first, last), factors, strict=True):
                low, high, is_b = self.low[index], self.high[index], index >= first + nx
                knots = [low, *sorted(min(max(knot, low), high) for knot in integers(knots)), high]
                cut = list(zip(knots[:-1], knots[1:], map(integers, pieces), strict=True))
                ranges.append([piece for piece in cut if piece[0] < piece[1]] or cut)
                require({len(p) for p in pieces} == {2 + 2 * (nx if is_b else ny)}, "a bad piece")
                least -= max(
                    (p[0] * f + p[1] * ONE) * total + (sum(p[2::2]) * f + sum(p[3::2]) * ONE) * ONE
                    for start, end, p in ranges[-1]
                    for f in (start, end)
                    for total in (self.low[last + is_b], self.high[last + is_b])
                )
            for x, y in product(range(nx), range(ny)):
                w, s = integers(prices[x * ny + y])
                terms.append((cells := self.product(first + x, first + nx + y), w, s))
                found = []
                for (la, ua, u), (lb, ub, v) in product(ranges[x], ranges[nx + y]):
                    alpha, beta = u[2 + 2 * y] + v[1] << BITS, v[2 + 2 * x] + u[1] << BITS
                    term = least_term(w + u[0] + v[0], s, cells.p or 0, alpha, beta, la, ua, lb, ub)
                    found.append(term + (u[3 + 2 * y] + v[3 + 2 * x] << 2 * BITS))
                least += min(found)
        self.closed |= least > self.room(exponent, rules, terms)

    def prices(self, columns: Any, exponent: int, prices: Any, rules: Any, claims: Any) -> None:
        """Divide the cells by their values in some columns, and add up a claim for each part.

        A move between parts is charged as an import where it arrives, and where it starts as the
        dearest export that overcharges no move. If costs add up, it changes these columns first.
        Where the exports' prices are given, each source's mass pays the rest when it arrives.
        """
        part, problem, unit = self.part, self.part.problem, self.unit(exponent)
        by_source, axes = isinstance(prices, dict), integers(columns)
        paid = [price * unit for price in integers(prices["exports"] if by_source else prices)]
        require(self.outer is None and len(paid) == len(part.cells), "bad prices")
        ends, stays, total = part.priced(rules, unit)
        across = frozenset(integers(axes, len(problem.shape))) & {*problem.costs}
        leave = partial(part.jumps, across) if problem.separable else part.moved
        exports = paid if by_source else leave(across, [-price for price in paid])
        cheapest = min(compress(leave(across, [0] * len(ends)), part.counts))
        moved = (self.claim << BITS) // cheapest + 1 if cheapest else ONE  # between parts
        kept = [axis for axis in problem.costs if axis not in across and problem.separable]
        pools = [(problem.cells[cell], on(cell, kept)) for cell in part.cells]  # cells that trade
        pool = grouped(pools)
        supply = {key: sum(on(part.counts, places)) for key, places in pool.items()}
        pairs = sum(len(places) ** 2 for places in pool.values()) * by_source
        require(pairs <= MAX_MOVES, f"the proof ranges over more than {MAX_MOVES:,} moves")

        def offers(i: int) -> list[tuple[int, int]]:
            """The prices at which mass may arrive in a cell, each with the count on offer."""
            if not by_source:
                return [(paid[i], supply[pools[i]] - part.counts[i])]
            cells, sources = part.cells, [k for k in pool[pools[i]] if k != i and part.counts[k]]
            return [(problem.cost(cells[k], cells[i]) - paid[k], part.counts[k]) for k in sources]

        names, balance = list(map(self.shared, self.variables)), Counter[Cell]()
        outer = dict(zip(names, zip(self.low, self.high, strict=True), strict=True))
        groups = grouped(on(cell, axes) for cell in part.cells)
        for key, text, *tilts in claims:
            members, claim = groups.pop(tuple(key)), ceil(fraction(text) * problem.scale)
            piece, total = Part(problem, list(on(part.cells, members)), True), total + claim
            piece.ends, piece.stays, piece.exports = (
                [values[i] for i in members] for values in (ends, stays, exports)
            )
            for index, tilt in map(integers, tilts):
                require(min(g for _, g in names[index][2]) > 0, "a tilted variable may be negative")
                piece.tilts[names[index]] += tilt * unit
            balance.update(piece.tilts)
            inflow = min(moved, part.most - piece.most + 1)
            piece.most += inflow
            for place, i in enumerate(members):
                piece.imports += [
                    (place, pay, min(inflow, problem.share(n))) for pay, n in offers(i)
                ]
            argument = Argument(piece, claim, self.steps, outer)
            argument.closed = self.closed
            argument.run()
        self.closed |= total >= self.claim and not groups and not any(balance.values())


def thinned(problem: StatedProblem, listed: Any) -> StatedProblem:
    """An easier problem: it has no rules, and some columns keep only their listed knots.

    Each level is shared between the knots beside it, so that its mean position stays, or goes to
    the outer knot. A product stays a product, and no move's distance grows on average.
    """
    columns, counts = list(problem.stated["columns"]), problem.counts
    for axis, knots in listed:
        cost = columns[integers([axis], len(columns))[0]]["cost"]
        at = on(levels := cost["positions"], integers(knots, len(levels)))
        alone = problem.separable and not any(axis in given for *_, given in problem.constraints)
        require(alone and "matrix" not in cost and cost["power"] == 1, "a column cannot be thinned")
        gaps, shared = list(map(sub, at[1:], at)), Counter[Cell]()
        require(min(gaps) > 0, "bad knots")
        whole = lcm(*gaps)
        shares = [(len(at), 0)] * (len(levels) + 1)  # the last is for the empty value
        for code, position in enumerate(min(max(level, at[0]), at[-1]) for level in levels):
            k = min(bisect(at, position), len(gaps)) - 1
            shares[code] = k, whole // gaps[k] * (position - at[k])
        for cell, count in counts.items():
            k, up = shares[cell[axis]]
            for knot, share in ((k, whole - up), (k + 1, up)):
                shared[(*cell[:axis], knot, *cell[axis + 1 :])] += count * share
        counts = +shared
        columns[axis] = columns[axis] | {"labels": knots, "cost": cost | {"positions": at}}
    table = {"columns": columns, "cells": list(counts), "counts": list(counts.values())}
    return StatedProblem(problem.stated | table | {"rules": [], "forbidden": []})


def check_lower(problem: StatedProblem, steps: Iterator[Any]) -> Fraction | None:
    """The sum of the claims on blocks, which exchange no mass; None if one has no repair."""
    if (line := next(steps))[0] == "knots":
        return check_lower(thinned(problem, line[1]), steps)
    _, axes, claims = line
    cells, total, possible = list(problem.cells) if claims else [], 0, True
    blocks = grouped(on(problem.cells[cell], axes) for cell in cells)
    for key, text in claims:
        part = Part(problem, [cells[i] for i in blocks.pop(tuple(key))])
        Argument(part, claim := ceil(fraction(text) * problem.scale), steps).run()
        total += claim
        possible &= claim * problem.total <= sum(part.counts) * problem.dearest
    return Fraction(total, problem.scale) if possible else None


class Interval(NamedTuple):
    """What a proof shows: no repair costs less than ``lower``, and one costs at most ``upper``."""

    lower: Fraction
    upper: Fraction | None
    infeasible: bool


def read(path: Any) -> Iterator[Any]:
    """The proof's lines, parsed. A first pass refuses a damaged or oversized file at once."""
    size, tail = 0, b""
    with gzip.open(path, "rb") as file:
        while chunk := file.read(2**20):
            size, tail = size + len(chunk), (tail + chunk)[-16:]
            require(size <= MAX_BYTES, f"the proof has more than {MAX_BYTES:,} bytes of text")
        require(tail.rstrip().endswith(b'["end"]'), "the proof is cut short")
        file.seek(0)
        while line := file.readline(MAX_LINE_BYTES):
            require(len(line) < MAX_LINE_BYTES, f"a line has {MAX_LINE_BYTES:,} bytes or more")
            yield json.loads(line, parse_float=fraction, parse_constant=fraction)


def check(path: Any, look: Callable[[StatedProblem], object] = lambda problem: None) -> Interval:
    """The interval that the proof at ``path`` proves. ``look`` is shown its problem first."""
    try:
        head = next(lines := read(path))
        require(head["format"] == FORMAT, "this is not a proof of version 1")
        upper = None if head["upper"] is None else fraction(head["upper"])
        claim = Interval(fraction(head["lower"]), upper, head["infeasible"] is True)
        look(problem := StatedProblem(next(lines)))
        if (lower := check_lower(problem, lines)) is not None:
            require(lower >= claim.lower and not claim.infeasible, "less is proved than claimed")
        moves = takewhile(lambda line: line != ["end"], lines)
        if upper is not None:
            require(check_plan(problem, moves) <= upper, "the plan costs more than the upper end")
        require(list(islice(lines, 2)) == [["end"]] * (upper is None), "lines are left over")
    except Rejected:
        raise
    except Exception as error:  # Whatever fails, nothing is proved.
        raise Rejected(f"the file is missing or malformed: {str(error)[:99]!a}") from None
    return claim


def main(arguments: list[str]) -> int:
    def show(problem: StatedProblem) -> None:
        for line in describe(problem):
            print(line.encode("ascii", "backslashreplace").decode())

    try:
        require(len(arguments) == 1, "usage: python checker.py PROOF.gz")
        lower, upper, infeasible = check(arguments[0], show)
    except Rejected as reason:
        print(f"REJECTED: {reason}.")
        return 1
    found = "" if upper is None else f", and one costs at most {upper}"
    print("PROVED: no repair", "exists." if infeasible else f"costs less than {lower}{found}.")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
