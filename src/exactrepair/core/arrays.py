"""Array types, and grouping of rows of integer codes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

_MANY_ROWS = 500_000  # the keys of fewer fit in the cache, and narrow ones would only need casting


def group(columns: Sequence[Ints], rows: int) -> tuple[Ints, Ints]:
    """Number the distinct rows of non-negative codes, in lexicographic order.

    Returns each row's group, and one row of each group. Memory follows ``rows``, whatever the
    product of the columns' levels.
    """
    sizes, span = [int(codes.max(initial=0)) + 1 for codes in columns], 1
    narrow = rows > _MANY_ROWS and math.prod(sizes) < 2**31
    key: Ints = np.zeros(rows, dtype=np.int32 if narrow else np.int64)
    for codes, levels in zip(columns, sizes, strict=True):
        if span * levels >= 2**62:
            key, span = _compress(key, span)
        key *= levels
        key += codes
        span *= levels
    key, span = _compress(key, span)
    member = np.empty(span, dtype=np.int64)
    member[key] = np.arange(rows)
    return key, member


def group_rows(cells: Ints) -> tuple[Ints, Ints]:
    """`group` for a matrix with one row of codes a cell."""
    return group(list(cells.T), len(cells))


def find_rows(table: Ints, wanted: Ints) -> Ints:
    """The index of each row of ``wanted`` among the distinct rows of ``table``, or -1."""
    ids, member = group_rows(np.concatenate([table, wanted]))
    index = np.full(len(member), -1)
    index[ids[: len(table)]] = np.arange(len(table))
    return index[ids[len(table) :]]


def sum_by(index: Ints, values: Floats | None, size: int = 0) -> Floats:
    """The sum of ``values`` for each value of ``index``; without values, its count."""
    return np.bincount(index, values, size).astype(np.float64, copy=False)


def divide(top: Floats, bottom: Floats, otherwise: float = 0.0) -> Floats:
    """``top / bottom`` where ``bottom`` is positive, else ``otherwise``."""
    out = np.full(np.broadcast(top, bottom).shape, otherwise)
    return np.divide(top, bottom, out=out, where=bottom > 0)


def spread(counts: Ints) -> tuple[Ints, Ints]:
    """For runs of the given lengths laid end to end: each item's run, and its place in it."""
    run = np.arange(len(counts)).repeat(counts)
    return run, np.arange(len(run)) - (counts.cumsum() - counts)[run]


def members(lengths: Ints, runs: Ints) -> tuple[Ints, Ints]:
    """For runs laid end to end, the items of the chosen ones: which choice, and which item."""
    choice, place = spread(lengths[runs])
    return choice, (np.cumsum(lengths) - lengths)[runs[choice]] + place


def _compress(key: Ints, span: int) -> tuple[Ints, int]:
    if span > 4 * len(key) + 200_000:
        distinct, inverse = np.unique(key, return_inverse=True)
        return inverse, len(distinct)
    seen = np.zeros(span, dtype=bool)
    seen[key] = True
    rank = seen.cumsum() - 1
    return rank.take(key), int(rank[-1]) + 1
