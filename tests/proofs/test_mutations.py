"""Seeded changes to valid proofs never get a false claim accepted.

A claim is known to be false where its lower end is above the cost of a repair, or its upper end is
below a proved bound. The proofs are tight, so a step that the checker overvalues is found out.
"""

import copy
import itertools
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from proof_files import accepted, read

import exactrepair as er
from exactrepair.core.grid import grids
from exactrepair.core.run import Run
from exactrepair.proofs.statement import statement
from exactrepair.proofs.writer import write_proof
from exactrepair.solvers.exact.state import SearchState
from exactrepair.solvers.wide.annealing import anneal
from exactrepair.solvers.wide.copies import CopySearch

GAP = 1e-3
KINDS = {
    "one side": ((3, 3, 2), {"change": [1], "cost": "squared"}),
    "rules": ((2, 3, 1), {"change": [0, 1], "keep": ["1"], "cap": {"0=0": 0.05}}),
    "strata": ((2, 2, 2), {"change": [0, 1], "forbid": "0=0,1=1,2=0"}),
    "score": ((4, 4, 1), {"change": [0, 1], "cost": "absolute"}),
    "prices": ((2, 2, 13), {}),
    "pieces": ((2, 2, 1), {"change": [0, 1]}),
    "knots": ((2, 4, 1), {"change": [0, 1], "cost": "absolute"}),
}


@pytest.fixture(scope="module", params=KINDS)
def proof(request, tmp_path_factory):
    """A function that states a problem, the lines of its proof, and a check of other lines."""
    shape, options = KINDS[request.param]
    table = np.random.default_rng(1).integers(1, 30, shape)
    if request.param == "prices":  # Most strata are independent, which keeps the proof short.
        table[:, :, 3:] = table[:, :1, 3:]

    def state_problem(factors=1):
        return er.Problem.from_array(table * factors, 0, 1, 2, **options)

    problem = state_problem()
    path = tmp_path_factory.mktemp("proof") / "x.gz"
    result = er.solve(problem, gap=GAP, threads=1, proof=True)
    result.write_proof(path)
    if request.param == "pieces":
        state = SearchState(*grids(problem))
        list(itertools.islice(anneal(state, GAP, Run(GAP, proof=True)), 250))
        write_proof(path, problem, result.moves, state.records, GAP)
    if request.param == "knots":
        search = CopySearch(problem, {1: np.arange(4)}, None, Run(GAP, proof=True))
        list(search.steps(0.0))
        write_proof(path, problem, result.moves, search.record, GAP)
    lines = read(path)
    kinds = {line[0] for line in lines[2:] if isinstance(line[0], str)}
    assert ("bound" if request.param in ("one side", "rules", "strata") else request.param) in kinds
    assert accepted(path, lines)
    return state_problem, lines, lambda changed: accepted(path, changed)


def raised(lines, lower, parts=False):
    """The lines with this lower end, spread over the blocks, and with ``parts`` over the strata."""
    lines = copy.deepcopy(lines)
    rise, lines[0]["lower"] = lower - Fraction(lines[0]["lower"]), str(lower)
    for line in lines[2:]:
        if line[0] == "blocks" or (parts and line[0] == "prices"):
            for claim in line[-1]:
                claim[1] = str(Fraction(claim[1]) + rise / len(line[-1]))
    return lines


def places(item):
    """Each list within a line, with each of its indices that holds a number or a fraction."""
    for index, inner in enumerate(item):
        if isinstance(inner, list):
            yield from places(inner)
        elif isinstance(inner, int) or (isinstance(inner, str) and inner[-1].isdigit()):
            yield item, index


def mutated(lines, rng):
    """One line dropped, repeated, moved, or changed in a number; each kind of line as often."""
    kinds = [line[0] if isinstance(line[0], str) else "move" for line in lines[2:-1]]
    kind, lines = rng.choice(sorted(set(kinds))), list(lines)
    at = 2 + rng.choice([i for i, own in enumerate(kinds) if own == kind])
    lines[at] = copy.deepcopy(lines[at])
    numbers, draw = list(places(lines[at])), rng.random()
    if draw < 0.2 or not numbers:
        line = lines.pop(at)
        for _ in range(rng.integers(3)):
            lines.insert(rng.integers(3, len(lines)), line)
        return lines
    item, index = numbers[rng.integers(len(numbers))]
    old = Fraction(item[index])
    new = rng.choice([old + 1, old - 1, -old, 0, old * 2, old * Fraction(99, 100), old * 10**6])
    item[index] = str(new) if isinstance(item[index], str) else int(new)
    return lines


def test_a_lower_end_above_a_repair_is_never_accepted(proof):
    _, lines, check = proof
    rng, false = np.random.default_rng(0), Fraction(lines[0]["upper"]) * (1 + Fraction(1, 10**9))
    for forged in (raised(lines, false), raised(lines, false, parts=True)):
        assert check(forged) is None
        assert not any(check(mutated(forged, rng)) for _ in range(25))


def test_an_upper_end_below_the_bound_is_never_accepted(proof):
    _, lines, check = proof
    rng, moves = np.random.default_rng(0), [line for line in lines[2:] if type(line[0]) is list]
    head = lines[0] | {"lower": "0", "upper": str(Fraction(lines[0]["lower"]) * 999 / 1000)}
    forged = [head, lines[1], ["blocks", [], []], *moves, ["end"]]
    assert check([head | {"upper": lines[0]["upper"]}, *forged[1:]])
    assert not any(check(mutated(forged, rng)) for _ in range(40))


def test_no_leaf_may_be_dropped_nor_the_step_that_closes_it(proof):
    _, lines, check = proof
    leaves = [at for at, line in enumerate(lines) if line == ["leaf"]]
    for at in leaves[:: len(leaves) // 5 + 1]:
        assert check(lines[:at] + lines[at + 1 :]) is None
    closing = [at for at, line in enumerate(lines[2:], 2) if line[0] in ("bound", "pieces")]
    assert check([line for at, line in enumerate(lines) if at not in closing]) is None


def test_a_proof_of_an_altered_problem_is_true_or_rejected(proof):
    state_problem, lines, check = proof
    rng, rejected = np.random.default_rng(0), 0
    steps = [line for line in lines[2:] if isinstance(line[0], str)]
    for turn in range(6):
        other = state_problem()
        if turn % 2:
            other = state_problem(rng.choice([1, 1, 0.8, 1.25], other.shape))
        else:
            costs = list(other.cost.columns)
            costs[1] = replace(costs[1], weight=[0.5, 0.99, 2.0][turn // 2])
            other = replace(other, cost=replace(other.cost, columns=tuple(costs)))
        claim = check([lines[0] | {"upper": None}, statement(other), *steps])
        rejected += claim is None
        assert claim is None or claim.lower <= er.solve(other, gap=GAP, threads=1).cost
    assert rejected
