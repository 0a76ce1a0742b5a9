"""Best-first search over many programs of one shape, in short rounds of compiled work."""

import time

import numpy as np

from exactrepair.core.arrays import Bools, Floats, Ints, spread
from exactrepair.core.run import Run
from exactrepair.solvers.exact.certificate import Transcript
from exactrepair.solvers.exact.kernel import Explored, run_tasks
from exactrepair.solvers.exact.node import EXPRESSION_WORK, STEP_WORK
from exactrepair.solvers.exact.program import Programs
from exactrepair.solvers.exact.tree import Tasks, TreeSettings
from exactrepair.solvers.parallel import run_all

WORK_A_SECOND = 1.5e9
"""Work is counted and never timed, so that a run is the same on any machine."""

_CHUNK_WORK = 150_000_000  # one call: long beside the cost of sending it to a thread or a cluster
_CHUNKS_A_ROUND = 16  # the most threads that a round can keep busy
_LONGEST_TASK = 4  # in chunks, for a program so large that its first basis takes about one
_MOST_TASKS_A_CHUNK = 1024  # keeps the arrays of a call's leftover boxes small
# Every box that a task hands back starts again from no basis, which takes about two steps for each
# variable. Short tasks keep the search near best-first; they lengthen as the search goes on.
_STEPS_A_VARIABLE = 20
_TASKS_SO_FAR = 64
_LOOSENESS = 1.2  # the violations left in all cells may cost this share of the way to the cutoff
_WITH_SUMS = 4  # times as loose: most products of cumulative sums have no price
_JITTER = 1e-3  # of the gap: what breaking ties may cost a bound


class BoxSearch:
    """The open boxes and the best repair of each of a batch of programs.

    Parameters
    ----------
    ceilings
        Only repairs that cost less are looked for.
    gap, slack
        Each program is done when nothing can cost below ``best - gap · |best| - slack``.

    Attributes
    ----------
    work, task_work
        The work so far, and about that of the next box's turn.
    """

    def __init__(self, programs: Programs, ceilings: Floats, gap: float, slack: Floats) -> None:
        self.programs, self.gap, self.slack = programs, gap, slack
        template, count = programs.template, len(ceilings)
        self.best, self.points = ceilings.copy(), np.zeros_like(programs.constants)
        self.found = np.zeros(count, dtype=bool)
        self.work = self.nodes = 0
        variables = programs.domains[:, :, : template.variables]
        self._owners, self._names = np.arange(count), np.arange(count)
        self._boxes = variables[:, :, template.factors]
        self._bounds = (programs.costs[:, None] * variables).min(axis=1).sum(axis=1)
        self.root_bounds, self.transcript = self._bounds.copy(), Transcript(template, self._bounds)
        self._settled, self._visits = np.full(count, np.inf), np.zeros(count, dtype=np.int64)
        step = STEP_WORK + EXPRESSION_WORK * len(template.program.constant) + template.rank**2 // 8
        self._first_budget = _STEPS_A_VARIABLE * template.variables * step
        self.task_work = self._first_budget // 2
        self._drop_beaten()

    @property
    def done(self) -> bool:
        return not len(self._owners) or self.transcript.is_full

    @property
    def unfinished(self) -> Bools:
        return np.bincount(self._owners, minlength=len(self.best)) > 0

    @property
    def visited(self) -> Bools:
        """Whether each program has had a turn. One round may not reach them all."""
        return self._visits > 0

    @property
    def cutoffs(self) -> Floats:
        return self.best - self.gap * np.abs(self.best) - self.slack

    @property
    def bounds(self) -> Floats:
        """A proved bound on each program."""
        bounds = np.minimum(self.cutoffs, self._settled)
        np.minimum.at(bounds, self._owners, self._bounds)
        return bounds

    def lowest_box(self, owner: int) -> Floats:
        """The factors' ranges in the open box of one program that has the least bound."""
        mine = np.flatnonzero(self._owners == owner)
        box: Floats = self._boxes[mine[self._bounds[mine].argmin()]]
        return box

    def offer(self, costs: Floats) -> None:
        """Lower the ceilings to the costs of repairs that were found elsewhere."""
        if (lower := costs < self.best * (1 - 1e-12)).any():
            self.best[lower], self.found[lower] = costs[lower], False
            self._drop_beaten()

    def loosen(self, slack: Floats) -> None:
        """Ask for no more precision than ``slack``."""
        self.slack = np.maximum(self.slack, slack)
        self._drop_beaten()

    def advance(self, run: Run) -> None:
        """Work for a short while on the lowest boxes of the programs that have had least."""
        per_chunk = max(1, min(_CHUNK_WORK // self.task_work, _MOST_TASKS_A_CHUNK))
        length = min(max(self.task_work // _CHUNK_WORK, 1), _LONGEST_TASK)
        chosen = self._choose(per_chunk * _CHUNKS_A_ROUND // length)
        count = -(-len(chosen) // per_chunk)
        if count > 1:  # A multiple of four keeps two or four threads evenly busy.
            count = min(len(chosen), -(-count // 4) * 4)
        chunks, template = [chosen[start::count] for start in range(count)], self.programs.template
        shared = self._settings(chosen), time.time() + run.remaining, run.proof
        jobs = [(template.program, template.rank, self._tasks(c), *shared) for c in chunks]
        answers = run_all(run_tasks, jobs, run) if count > 1 else [run_tasks(*job) for job in jobs]
        kept = np.ones(len(self._owners), dtype=bool)
        kept[chosen] = False
        parts: list[tuple] = [
            (self._owners[kept], self._names[kept], self._bounds[kept], self._boxes[kept])
        ]
        parts += map(self._take_in, chunks, answers)
        self._owners, self._names, self._bounds, self._boxes = map(
            np.concatenate, zip(*parts, strict=True)
        )
        work = sum(answer.work for answer in answers)
        self.work, self.nodes = self.work + work, self.nodes + sum(one.nodes for one in answers)
        self.task_work = max(work // len(chosen), self.task_work // 4, 1)
        self._drop_beaten()

    def _settings(self, chosen: Ints) -> TreeSettings:
        budget = max(self._first_budget, self.work // len(self.best) // _TASKS_SO_FAR)
        budget = min(budget, max(_CHUNK_WORK, self._first_budget), _LONGEST_TASK * _CHUNK_WORK)
        fresh = not self._visits[self._owners[chosen]].any()
        dearest = max(1.0, np.abs(self.programs.costs).max())
        template = self.programs.template
        looseness = (
            _LOOSENESS * (_WITH_SUMS if template.scores else 1) / dearest / len(template.cells)
        )
        return TreeSettings(self.gap, budget, fresh, looseness, _JITTER * (self.gap or 1e-5))

    def _choose(self, most: int) -> Ints:
        """Boxes for one round. A program's share grows with its visits, so early repairs prune."""
        order = np.lexsort((self._bounds, self._owners))
        owners = self._owners[order]
        visits, place = self._visits[owners], spread(np.bincount(owners))[1]
        ready = place <= visits // 2 if visits.all() else visits == 0
        return order[ready][np.argsort((visits + place)[ready], kind="stable")[:most]]

    def _tasks(self, chunk: Ints) -> Tasks:
        owners, (_, constants, costs, domains) = self._owners[chunk], self.programs
        own = constants[owners], costs[owners], domains[owners]
        boxes = self._boxes[chunk], self._bounds[chunk]
        return Tasks(*own, *boxes, self.best[owners], self.slack[owners], np.zeros((0, 0)))

    def _take_in(self, chunk: Ints, answer: Explored) -> tuple[Ints, Ints, Floats, Floats]:
        """Enter what a call found. Returns the owner, name, bound and box of what it left."""
        owners, (task, bounds, boxes) = self._owners[chunk], answer.left
        better = np.flatnonzero(answer.best < self.best[owners])
        for one in better[np.argsort(-answer.best[better], kind="stable")].tolist():
            owner = owners[one]
            self.best[owner], self.points[owner] = answer.best[one], answer.points[one]
        self.found[owners[better]] = True
        first = self._visits[owners] == 0
        self.root_bounds[owners[first]] = answer.bounds[first, 1]
        np.minimum.at(self._settled, owners, answer.bounds[:, 0])
        np.add.at(self._visits, owners, 1)
        return (
            owners[task],
            self.transcript.add(self._names[chunk], task, answer.tape),
            bounds,
            boxes,
        )

    def _drop_beaten(self) -> None:
        kept = self._bounds < self.cutoffs[self._owners]
        self._owners, self._names = self._owners[kept], self._names[kept]
        self._bounds, self._boxes = self._bounds[kept], self._boxes[kept]
