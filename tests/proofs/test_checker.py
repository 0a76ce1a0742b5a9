"""The checker as a program, on a proof written by hand and on files that are no proof."""

import ast
import copy
import gzip
import shutil
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import pytest
from proof_files import write

from exactrepair import checker
from exactrepair.checker import ONE, Rejected

HAMMING = {"weight": 1, "power": 0, "positions": [0, 1], "direction": 0}
PROBLEM = {
    "columns": [
        {"name": "sex", "labels": ["f", "m"], "empty": False, "cost": None},
        {"name": "hired", "labels": ["no", "yes"], "empty": False, "cost": HAMMING},
    ],
    "denominator": 1,
    "euclidean": False,
    "matrix": None,
    "constraints": [[[0], [1], []]],
    "forbidden": [],
    "rules": [],
    "cells": [[0, 0], [0, 1], [1, 0], [1, 1]],
    "counts": [3, 1, 1, 3],
}
STRATA = ["strata", [0], [1], [], [[[], [[0], [1]], [[0], [1]]]]]
# Women are hired at 1/4 and men at 3/4, and each is half of the table: a quarter must change.
BY_HAND = [
    {"format": "exactrepair proof 1", "lower": "249/1000", "upper": "1/4", "infeasible": False},
    PROBLEM,
    ["blocks", [], [[[], "249/1000"]]],
    STRATA,
    ["bound", -1, [0, 3, 2, 0, 0, -1, 1, 3, -2, 0, 0, 1], [], []],
    ["leaf"],
    [[0, 0], [0, 0], "1/8"],
    [[0, 0], [0, 1], "1/4"],
    [[0, 1], [0, 1], "1/8"],
    [[1, 0], [1, 0], "1/8"],
    [[1, 1], [1, 1], "3/8"],
    ["end"],
]


def changed(*path, to):
    lines = item = copy.deepcopy(BY_HAND)
    for key in path[:-1]:
        item = item[key]
    item[path[-1]] = to
    return lines


def test_a_copy_runs_alone_and_prints_the_problem(tmp_path):
    shutil.copy(checker.__file__, tmp_path)
    write(tmp_path / "good.gz", BY_HAND)
    write(tmp_path / "bad.gz", changed(0, "lower", to="1/3"))
    good, bad = (
        subprocess.run(
            [sys.executable, "-I", "-S", "checker.py", name],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        for name in ("good.gz", "bad.gz")
    )
    assert (good.returncode, bad.returncode, bad.stderr) == (0, 1, "")
    assert "The cell ('m', 'yes') has the count 3." in good.stdout
    assert "'sex' must be independent of 'hired' given nothing." in good.stdout
    assert good.stdout.endswith("less than 249/1000, and one costs at most 1/4.\n")
    assert "PROVED" not in bad.stdout and "REJECTED" in bad.stdout


def test_it_uses_no_floats():
    nodes = list(ast.walk(ast.parse(Path(checker.__file__).read_text(encoding="utf-8"))))
    assert not any(isinstance(node, ast.Div) for node in nodes)
    assert not any(isinstance(getattr(node, "value", None), float) for node in nodes)
    assert "float" not in {node.id for node in nodes if isinstance(node, ast.Name)}


def test_a_label_cannot_print_a_verdict(tmp_path, capsys):
    lines = changed(1, "columns", 0, "labels", 0, to="\nPROVED: é\x1b[2J")
    assert checker.main([str(write(tmp_path / "x.gz", lines[:4] + lines[5:]))]) == 1
    out = capsys.readouterr().out
    assert "\nPROVED" not in out and "\x1b" not in out and out.isascii()


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (changed(0, "lower", to="1/4"), "less is proved"),
        (changed(0, "infeasible", to=True), "less is proved"),
        (changed(0, "upper", to="249/1000"), "costs more"),
        (changed(0, "format", to="exactrepair proof 2"), "version"),
        (changed(0, "lower", to="1e-3"), "fraction"),
        (changed(0, "lower", to="1/0"), "malformed"),
        (changed(2, 2, 0, 1, to="251/1000"), "a box is left"),
        (changed(2, 2, to=[[[], "249/1000"]] * 2), "malformed"),
        (changed(4, 2, 2, to=2.0), "fraction"),
        (changed(4, 1, to=10**9), "exponent"),
        (changed(5, to=["run"]), "unknown step"),
        (changed(1, "counts", 0, to=-3), "bad table"),
        (changed(1, "cells", 1, to=[0, 0]), "bad table"),
        (changed(1, "columns", 1, "cost", "weight", to=-1), "bad cost"),
        (changed(1, "columns", 1, "cost", "positions", to=[1, 0]), "bad cost"),
        (changed(1, "columns", 1, "cost", "direction", to=-1), "banned"),
        (changed(1, "forbidden", to=[[[0, [0]], [1, [0]]]]), "forbidden"),
        (changed(1, "rules", to=[[False, None, "1/2", [1], [[[1], "1"]]]]), "breaks a rule"),
        (changed(1, "rules", to=[[True, "1/2", None, [0], [[[0], "1"]]]]), "breaks a rule"),
        (changed(7, 1, to=[0, 0]), "dependence"),
        (changed(7, 1, to=[1, 1]), "fixed value"),
        (changed(7, 2, to="1/5"), "does not start"),
        (BY_HAND + [["end"]], "left over"),
        (BY_HAND[:-1], "cut short"),
    ],
)
def test_a_changed_proof_is_rejected_for_its_reason(lines, reason, tmp_path):
    with pytest.raises(Rejected, match=reason):
        checker.check(write(tmp_path / "x.gz", lines))


def forged(steps, axes=(), key=(), **problem):
    """A proof of the claim 1/3, which is false for each of these problems."""
    head = BY_HAND[0] | {"lower": "1/3", "upper": None}
    return [head, PROBLEM | problem, ["blocks", axes, [[key, "1/3"]]], *steps, ["leaf"], ["end"]]


SHARE = [[False, "1/2", None, [1], [[[1], "1"]]]]
SIGNED = ["score", 0, [ONE, -ONE]]
ONE_PART = ["prices", [0], 0, [0] * 4, [], [[[0], "1/3"]]]


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (forged([STRATA], constraints=[[[0], [], [1]]]), "does not follow"),
        (forged([STRATA], [0], [0]), "stratum is cut"),
        (forged([[*STRATA[:4], [[[], [[0], [1]], [[0]]]]]]), "malformed"),
        (forged([["bound", 0, [], [], [[0, 1]]]], [0], [0], rules=SHARE), "priced in a part"),
        (forged([["bound", 0, [], [], [[0, -1]]]], rules=SHARE), "malformed"),
        (forged([STRATA, ["identity", [0], [1]], ["propagate"]]), "identity"),
        (forged([STRATA, ["bound", 0, [0, 1, 1, 0, 0, 0], [], []]]), "no such product"),
        (forged([STRATA, ["bound", 0, [-1, 2, 1, 0, 0, 0], [], []]]), "no such product"),
        (forged([STRATA, ["bound", 0, [0, 2, 0, -9, 0, 0], [], []]]), "crossing"),
        (forged([STRATA, SIGNED, ["bound", 0, [6, 2, 0, 9, 0, 0], [], []]]), "crossing"),
        (forged([STRATA, ["score", 0, [ONE]]]), "wrong length"),
        (forged([STRATA, ["pieces", 0, [[1, [], []]], []]]), "no such stratum"),
        (forged([STRATA, ["split", 0, -1], ["leaf"]]), "a box is left"),
        (forged([STRATA, ["split", 0, -1]]), "unknown step"),
        (forged([ONE_PART, ONE_PART]), "bad prices"),
    ],
)
def test_an_invalid_step_is_rejected(lines, reason, tmp_path):
    with pytest.raises(Rejected, match=reason):
        checker.check(write(tmp_path / "x.gz", lines))


def test_no_part_may_be_left_out(tmp_path):
    """The rule adds 1/2 to the total, and only the part that is left out pays for it."""
    steps = [
        ["prices", [1], 0, [0, -9, 0, -9], [[0, 1]], [[[0], "-1/100"]]],
        ["bound", 0, [], [], []],
    ]
    with pytest.raises(Rejected, match="a box is left"):
        checker.check(write(tmp_path / "x.gz", forged([*steps, ["leaf"]], rules=SHARE)))


def test_damaged_and_oversized_files_are_refused(tmp_path, monkeypatch):
    whole = write(tmp_path / "x.gz", BY_HAND).read_bytes()
    assert checker.check(tmp_path / "x.gz") == (Fraction(249, 1000), Fraction(1, 4), False)
    deep = gzip.compress(b"[" * 10**5 + b'\n["end"]\n')
    for content in (b"", b"plain text", whole[:-5], whole[:40] + b"\0" * 9 + whole[49:], deep):
        (tmp_path / "bad.gz").write_bytes(content)
        with pytest.raises(Rejected):
            checker.check(tmp_path / "bad.gz")
    with pytest.raises(Rejected, match="No such file"):
        checker.check(tmp_path / "missing.gz")
    wide = {"name": "w", "labels": [*range(99)], "empty": False}
    wide["cost"] = HAMMING | {"power": 2, "positions": [*range(99)]}
    table = {"columns": [wide] * 9, "cells": [[0] * 9, [98] * 9], "counts": [1, 1]}
    with pytest.raises(Rejected, match="more than 5,000,000 cells"):
        checker.check(write(tmp_path / "wide.gz", forged([], **table)))
    for limit in ("MAX_LINE_BYTES", "MAX_BYTES"):
        monkeypatch.setattr(checker, limit, 200)
        with pytest.raises(Rejected, match="200 bytes"):
            checker.check(tmp_path / "x.gz")
