"""The random numbers that decide each row's move."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import count, islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from exactrepair.core.arrays import Floats, Ints, group
from exactrepair.core.errors import InputError
from exactrepair.core.frames import column_of

Words = NDArray[np.uint64]

MANY_ROWS, _MANY_DISTINCT_ROWS = 100, 20
"""A batch that reaches either takes its draws from the seed. With that many rows, reused draws
still spread evenly; with that many different rows, the same batch does not recur by chance."""

_ROWS_HASHED = 2**16  # batches that begin alike then share a seed, which does no harm
_INTEGER = r"-?(?:0|[1-9][0-9]{0,17})"


@dataclass(frozen=True, eq=False)
class Draws:
    """Numbers in [0, 1) for a batch of rows. Each row's numbers are uniform and independent.

    Attributes
    ----------
    keys
        A hash of the seed and each row's key, if rows have keys.
    cell
        Without keys, each row's place among the batch's distinct rows, in sorted order.
    entropy
        What the batch's generators start from.
    """

    keys: Words | None
    cell: Ints
    entropy: Sequence[int]

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        codes: Sequence[Ints] | Ints,
        seed: int,
        key: Any = None,
        trained: bool | int = False,
        cell: Ints | None = None,
    ) -> "Draws":
        """The draws for a table, whose rows are told apart by ``codes``.

        With a ``key`` column, a row's draws depend on the seed and its key alone. Without one
        they depend on the seed and the whole batch, unless the batch is so small that many
        requests look the same: seeded draws would then give all of them one answer, so fresh
        ones are taken. ``trained`` exempts the training rows: it is True, or their `fingerprint`.
        A caller that has grouped the rows passes each one's ``cell``.
        """
        if key is not None:
            start = np.random.SeedSequence(seed).generate_state(1, np.uint64)
            keys = pd.util.hash_array(start ^ _words(column_of(table, key)))
            return cls(keys, np.zeros(len(table), dtype=np.int64), [seed])
        cell = group(list(codes), len(table))[0] if cell is None else cell
        content = fingerprint(codes)
        large = len(table) >= MANY_ROWS or cell.max(initial=0) + 1 >= _MANY_DISTINCT_ROWS
        seeded = large or trained is True or trained == content
        return cls(None, cell, [seed, content] if seeded else [int(_fresh_entropy())])

    def uniform(self, number: int) -> Floats:
        """Each row's draw with this number. Give each decision about a row a number of its own.

        Without keys, alike rows step through [0, 1) by an irrational stride from a random start
        (a shifted Kronecker sequence), so that their shares follow the probabilities closely.
        """
        if self.keys is not None:
            salt = np.uint64((number + 1) * 0x9E3779B97F4A7C15 % 2**64)
            return (pd.util.hash_array(self.keys ^ salt) >> np.uint64(11)) * 2.0**-53
        start = hashlib.blake2b(repr((*self.entropy, number)).encode(), digest_size=6).digest()
        steps = int.from_bytes(start) * 2.0**-48 + self._rank * _stride(number)
        return np.asarray(steps - np.floor(steps))

    def take(self, rows: Ints) -> "Draws":
        """The draws for a batch made of some of these rows."""
        return Draws(None if self.keys is None else self.keys[rows], self.cell[rows], self.entropy)

    def generator(self) -> np.random.Generator:
        """A generator for choices about the batch as a whole."""
        return np.random.default_rng(self.entropy)

    @cached_property
    def _rank(self) -> Ints:
        """Each row's place when alike rows are adjacent, and shuffled among themselves."""
        rank = np.zeros(len(self.cell), dtype=np.int64)
        if len(rank) > 1:
            ties = self.generator().permutation(len(rank))
            rank[np.argsort(self.cell * len(rank) + ties)] = np.arange(len(rank))
        return rank


def fingerprint(codes: Iterable[Ints]) -> int:
    """A 48-bit hash of the codes of a batch's first rows, in their order."""
    digest = hashlib.blake2b(digest_size=6)
    for column in codes:
        digest.update(column[:_ROWS_HASHED].astype("<i4").tobytes())
    return int.from_bytes(digest.digest())


def _fresh_entropy() -> int:
    return int(np.random.SeedSequence().generate_state(1, np.uint64)[0])


@cache
def _stride(number: int) -> float:
    """The root of a prime. Such roots are independent over the rationals, and so are the draws."""
    primes = (n for n in count(2) if all(n % d for d in range(2, math.isqrt(n) + 1)))
    return math.sqrt(next(islice(primes, number, None))) % 1


def _words(keys: pd.Series) -> Words:
    """64 bits for each key, the same whichever type holds it: 7, 7.0, "7" or a category 7."""
    if keys.dtype.kind in "iu" and not keys.hasnans:
        return np.asarray(keys.to_numpy(dtype=f"{keys.dtype.kind}8").astype(np.uint64))
    text = keys.astype(object).astype("string[pyarrow]").str.strip()
    if (empty := (text.fillna("") == "").to_numpy(dtype=bool)).any():
        raise InputError(f"the key {keys.name!r} is empty in row {empty.argmax() + 1}")
    text = text.str.replace(r"^(-?[0-9]+)\.0*$", r"\1", regex=True)
    whole = text.str.fullmatch(_INTEGER).to_numpy(dtype=bool)
    words = np.empty(len(keys), dtype=np.uint64)
    words[whole] = text[whole].astype("int64[pyarrow]").to_numpy(dtype=np.int64).view(np.uint64)
    words[~whole] = pd.util.hash_array(text[~whole].to_numpy(dtype=object), categorize=False)
    return words
