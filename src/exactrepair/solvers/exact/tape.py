"""The work space of the compiled search, and the tape on which it records its reasoning.

A line of the tape is five numbers. An event is (kind, lines that follow, value, at, end). The lines
after a bound or a narrowing are its rows: (product, expression, and the three coefficients times
the row's multiplier). `exactrepair.solvers.exact.certificate` reads them.
"""

from typing import NamedTuple

from exactrepair.core.arrays import Floats, Ints
from exactrepair.solvers.exact.jit import forced, inner
from exactrepair.solvers.exact.simplex import BASIC, PRODUCT, Basis, Places, Row

# Entries of Scratch.counts. FRUITLESS is the work of failed dives. Another thread may set HALTED.
WORK, FRUITLESS, NODES, TAPED, HALTED = range(5)
# Kinds of event. After a SPLIT the search is in the part that ``end`` bounds; after a LEAF, in the
# last part that was put aside.
TASK, BOUNDED, NARROWED, PROPAGATED, SPLIT, LEAF = range(6)
LINE = 5
_EVENTS_IN_RESERVE = 8  # a node writes one bound for each of its few rounds


class Scratch(NamedTuple):
    """Work space.

    Attributes
    ----------
    values
        Every expression at the last point.
    row, rho, alpha
        The row in hand, and its slopes against the active rows and the variables.
    pool
        Violated rows that wait for their turn, one a line.
    slacks
        The work space of range reduction.
    tape
        Empty where no proof is wanted.
    """

    values: Floats
    marks: Floats
    row: Row
    rho: Floats
    alpha: Floats
    pool: Row
    slacks: Floats
    places: Places
    counts: Ints
    tape: Floats


@forced
def has_room(scratch: Scratch) -> bool:
    """Whether the tape can take one narrowing, and all the other events of a node after it."""
    lines = _EVENTS_IN_RESERVE * (len(scratch.rho) + 2)
    return bool(len(scratch.tape) == 0 or scratch.counts[TAPED] + lines <= len(scratch.tape))


@inner
def note(scratch: Scratch, kind: int, value: float, at: float, end: float) -> None:
    """Record an event that has no rows."""
    if len(scratch.tape):
        _write(scratch, (1.0 * kind, 0.0, value, at, end))


@inner
def note_rows(scratch: Scratch, kind: int, value: float, basis: Basis, scale: float) -> None:
    """Record the multipliers that `certify` has just used, times ``scale``, and the row in hand."""
    if not len(scratch.tape):
        return
    (_, reals, ints), row, first = basis, scratch.row, scratch.counts[TAPED]
    note(scratch, kind, value, 0.0, 0.0)
    for k in range(ints[BASIC, ints.shape[1] - 1]):
        weight = -scale * scratch.rho[k]
        if weight != 0:
            a, b, c = weight * reals[0, k], weight * reals[1, k], weight * reals[2, k]
            _write(scratch, (1.0 * ints[PRODUCT, k], 1.0 * ints[0, k], a, b, c))
    a, b, c = scale * row.reals[0], scale * row.reals[1], scale * row.reals[2]
    _write(scratch, (1.0 * row.ints[PRODUCT], 1.0 * row.ints[0], a, b, c))
    scratch.tape[first, 1] = scratch.counts[TAPED] - first - 1


@inner
def _write(scratch: Scratch, line: tuple[float, float, float, float, float]) -> None:
    for place in range(LINE):
        scratch.tape[scratch.counts[TAPED], place] = line[place]
    scratch.counts[TAPED] += 1
