"""Calls into the compiled search, and its compilation."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from exactrepair.core.arrays import Floats, Ints
from exactrepair.core.run import Run
from exactrepair.solvers.exact import jit, local, mixing
from exactrepair.solvers.exact.simplex import BASIC, COST, KIND, BilinearProgram, Row, Sparse
from exactrepair.solvers.exact.tape import HALTED, LINE, NODES, TAPED, WORK, Scratch
from exactrepair.solvers.exact.tree import SPARE_LEVELS, Stack, Tasks, TreeSettings, explore

# A larger pool saves steps, but costs as much as it saves.
_SMALL_POOL, _POOL, _FEWEST_EXPRESSIONS_FOR_POOL = 3, 6, 200
_LINE_ENTRIES = 8  # floats in a cache line
_DEPTH = 48  # a deeper box is handed back, and starts a task of its own
_STACK_ENTRIES = 30_000_000  # 240 MB for each thread, of which only the used part is touched
_SECONDS_SURELY_ENOUGH = 5.0  # a call takes under 0.5 s; a timer for each would slow small solves
_USUAL_VARIABLES = 300  # past this, a single node's time grows as the cube
_TAPE_LINES = 2_000_000  # well above what one chunk of work writes


class Explored(NamedTuple):
    """What a call found: `Tasks` as updated, and the task, bound and box of each box left."""

    best: Floats
    points: Floats
    bounds: Floats
    left: tuple[Ints, Floats, Floats]
    work: int
    nodes: int
    tape: Floats


def run_tasks(
    program: BilinearProgram,
    rank: int,
    tasks: Tasks,
    settings: TreeSettings,
    deadline: float,
    record: bool = False,
) -> Explored:
    """Search the tasks, unless `time.time` is past ``deadline``.

    The arguments are left as they are, so a cluster can run a lost call again.
    """
    count, _, factors = tasks.boxes.shape
    n, size = len(program.cost), len(program.constant)
    points, bounds = np.empty((count, size)), np.stack([tasks.bounds, tasks.bounds], axis=1)
    if time.time() > deadline:
        bounds[:, 0], untouched = np.inf, (np.arange(count), tasks.bounds, tasks.boxes)
        return Explored(tasks.best, points, bounds, untouched, 0, 0, np.zeros((0, LINE)))
    depth = SPARE_LEVELS + min(_DEPTH, max(4, _STACK_ENTRIES // rank**2))
    tasks = _own_copy(tasks)._replace(points=points, bounds=bounds)
    stack = Stack(
        _aligned(depth, rank),
        np.empty((depth, COST + 1, n + 1)),
        np.empty((depth, BASIC + 1, n + 1), dtype=np.int64),
        np.empty((depth, 2, size)),
        np.empty(depth),
    )
    scratch, most = _scratch(n, size, _TAPE_LINES if record else 0), count * depth
    owners, lowest, boxes = np.empty(most, np.int64), np.empty(most), np.empty((most, 2, factors))
    with _halting(scratch.counts[HALTED:], deadline, n):
        left = explore(_own_copy(program), tasks, settings, stack, scratch, (owners, lowest, boxes))
    rest, counts = (owners[:left], lowest[:left], boxes[:left]), scratch.counts.tolist()
    tape = scratch.tape[: counts[TAPED]].copy()
    return Explored(tasks.best, points, bounds, rest, counts[WORK], counts[NODES], tape)


def _aligned(depth: int, rank: int) -> Floats:
    """Square matrices whose rows start on cache lines, so that no vector straddles two."""
    width = -(-rank // _LINE_ENTRIES) * _LINE_ENTRIES
    room = np.empty(depth * rank * width + _LINE_ENTRIES)
    start = -room.ctypes.data // room.itemsize % _LINE_ENTRIES
    return room[start : start - _LINE_ENTRIES].reshape(depth, rank, width)


def _scratch(n: int, size: int, lines: int) -> Scratch:
    shape = 1 + (_SMALL_POOL if size < _FEWEST_EXPRESSIONS_FOR_POOL else _POOL), KIND + 1
    ints, reals = np.zeros(shape, dtype=np.int64), np.zeros(shape)
    return Scratch(
        values=np.zeros(size),
        marks=np.zeros(size),
        row=Row(ints[0], reals[0]),
        rho=np.zeros(n + 2),
        alpha=np.zeros(n),
        pool=Row(ints[1:], reals[1:]),
        slacks=np.zeros((4, 2 * n + 1)),
        places=np.zeros(2 * n + 1, dtype=np.uint32),
        counts=np.zeros(HALTED + 1, dtype=np.int64),
        tape=np.empty((lines, LINE)),
    )


@contextmanager
def _halting(halted: Ints, deadline: float, variables: int) -> Iterator[None]:
    """Raise the flag that ends the compiled search in the middle of a node, at ``deadline``."""
    seconds = deadline - time.time()
    if seconds > _SECONDS_SURELY_ENOUGH * max(1.0, variables / _USUAL_VARIABLES) ** 3:
        yield
        return
    timer = threading.Timer(seconds, halted.fill, [1])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _own_copy(arrays: Any) -> Any:
    """A deep copy. Numba would compile again for a read-only or strided array."""
    if isinstance(arrays, np.ndarray):
        return arrays.copy()
    return arrays._make(map(_own_copy, arrays))


def compiled_within(run: Run, seconds: float) -> bool:
    """Wait for the compiled search, for at most ``seconds`` and no longer than the run."""
    return jit.compiled_within(explore, _search_nothing, run, seconds)


def pricing_compiled_within(run: Run, seconds: float) -> bool:
    """The same for the code that only branch and price needs, which is loaded when it begins."""
    return jit.compiled_within(local.descend_each, _price_nothing, run, seconds)


def _search_nothing() -> None:
    codes, none = np.zeros(1, dtype=np.uint32), np.zeros(0)
    matrix, table = Sparse(codes, codes, none), np.zeros((1, 5), dtype=np.int64)
    program = BilinearProgram(
        matrix, matrix, table, table, table[0], table[0], table[0], *np.zeros((2, 1))
    )
    rows, boxes = np.zeros((0, 1)), np.zeros((0, 2, 1))
    tasks = Tasks(rows, rows, boxes, boxes, none, none, none, rows)
    run_tasks(program, 1, tasks, TreeSettings(0.0, 0, False, 0.0, 0.0), np.inf)
    if jit.was_compiled(explore):  # So no later run has to wait for a compilation.
        _price_nothing()


def _price_nothing() -> None:
    local.first_call()
    mixing.first_call()
