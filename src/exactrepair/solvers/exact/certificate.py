"""From the tapes of a search to the records of its proof."""

from functools import partial

import numpy as np

from exactrepair.core.arrays import Floats, Ints, sum_by
from exactrepair.proofs.records import (
    Bound,
    Identity,
    Multipliers,
    Narrow,
    ProofNode,
    Propagate,
    Score,
    Step,
)
from exactrepair.solvers.exact.program import Template
from exactrepair.solvers.exact.tape import BOUNDED, LEAF, PROPAGATED, SPLIT, TASK

_MOST_LINES = 20_000_000  # 800 MB; a proof takes minutes to check by then


class Transcript:
    """The tapes of a search, and which open box each task began from.

    Boxes are named by numbers. The first are the roots of the programs, which start with the
    ``bounds`` that need no multipliers. Nothing is read until a proof is written.
    """

    def __init__(self, template: Template, bounds: Floats) -> None:
        self._template, self._bounds = template, bounds.copy()
        self._calls: list[tuple[Ints, Ints, Floats]] = []
        self._named, self.lines = len(bounds), 0

    @property
    def is_full(self) -> bool:
        """Whether a longer search would take too much memory for its proof."""
        return self.lines > _MOST_LINES

    def add(self, begun: Ints, left: Ints, tape: Floats) -> Ints:
        """Enter a call on the boxes ``begun``. Returns names for the boxes that its tasks left."""
        if not len(tape):
            return begun[left]
        self._calls.append((begun, left, tape))
        self._named, self.lines = self._named + len(left), self.lines + len(tape)
        return np.arange(self._named - len(left), self._named)

    def roots(self, scale: float, offsets: Floats) -> list[ProofNode]:
        """Each program's tree, in which a cost c counts as ``scale · c + offset``."""
        template, nothing = self._template, np.zeros((0, 5))
        reader, opening = _TapeReader(template, scale), _definitions(template)
        roots = [
            ProofNode([*opening, Bound(scale * bound + offset, reader.multipliers(nothing))])
            for bound, offset in zip(self._bounds, offsets, strict=True)
        ]
        boxes = list(zip(roots, offsets.tolist(), strict=True))
        for begun, _, tape in self._calls:
            line = 0
            for node, offset in [boxes[name] for name in begun]:
                stack = [node]
                line = reader.follow(tape, line, stack, offset)
                boxes += [(part, offset) for part in stack]
        return roots


def _definitions(template: Template) -> list[Step]:
    """The scores, and the equations among the factors."""
    (start, place, value), first = template.program.by_expression, template.factors.start
    terms = (slice(start[e], start[e + 1]) for e in template.program.equations)
    identities = [Identity(place[own].astype(np.int64) - first, value[own]) for own in terms]
    return [*(Score(like - first, weights) for like, weights in template.scores), *identities]


class _TapeReader:
    def __init__(self, template: Template, scale: float) -> None:
        self.template, self.scale = template, scale

    def follow(self, tape: Floats, line: int, stack: list[ProofNode], offset: float) -> int:
        """Grow the tree by one task, leaving its open boxes on ``stack``. Returns the next line."""
        line += 1
        while line < len(tape):
            kind, length, value, at, end = tape[line].tolist()
            if kind == TASK:
                break
            rows, line = tape[line + 1 : line + 1 + int(length)], line + 1 + int(length)
            if kind == LEAF:
                stack.pop()
            elif kind == SPLIT:
                parts = stack.pop().split(int(value) - self.template.factors.start, at)
                stack += parts[::-1] if end else parts
            elif kind == PROPAGATED:
                stack[-1].steps.append(Propagate())
            else:
                step = Bound if kind == BOUNDED else Narrow
                found = partial(self.multipliers, rows)
                stack[-1].steps.append(step(self.scale * value + offset, found))
        return line

    def multipliers(self, rows: Floats) -> Multipliers:
        """One term for each product, where ``leave, enter = (crossing ∓ (q - P)) / 2``.

        The rows of the flow are left out, since the checker solves that part exactly.
        """
        program, rules = self.template.program, self.template.rules
        (product, expression), weights = rows[:, :2].T.astype(np.int64), self.scale * rows[:, 2:]
        cut, summed = product >= 0, sum_by(expression, weights[:, 0], len(program.constant))
        used, term = np.unique(product[cut], return_inverse=True)
        q, _, _, leave, _ = program.products[product[cut]].T
        own, alpha, beta = weights[cut].T
        s = np.where(expression[cut] == q, 0.0, own / 2)
        w = np.where(expression[cut] == leave, -s, own - s)
        terms = np.stack([sum_by(term, part, len(used)) for part in (w, s, alpha, beta)], axis=1)
        pairs = program.products[used, 1:3] - self.template.factors.start
        return Multipliers(pairs, terms, summed[program.equations], summed[rules])
