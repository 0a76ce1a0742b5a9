"""Columns read as numbers: counts, and values to be binned."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from exactrepair.core.arrays import Floats, Ints
from exactrepair.core.errors import InputError
from exactrepair.core.frames import factorize, layout_of
from exactrepair.core.values import (
    PLAIN_NUMBER,
    is_ambiguous,
    key_of,
    keys_of,
    means_missing,
    numbers_of,
    text_of,
)

MOST_NUMERIC_LEVELS = 20
"""A column with more distinct numbers than this is a measurement, and not a set of codes."""

_MANY_VALUES = 10_000
# Among the first rows, many distinct numbers and at most this many words are a measurement
# with stray entries. A scale with an open end, such as 0 to 9 and "10+", stays a set of labels.
_SAMPLE_ROWS, _STRAY_WORDS = 1000, 5
_AMONG_NUMBERS = ", though the column holds numbers; if it means empty, list it in na (--na)"


def numbers(column: pd.Series, na: Sequence[str] = (), purpose: str = "") -> Floats:
    """Each row's number, or NaN where it is empty.

    ``purpose`` ends the message about a value that is not a finite number.
    """
    tokens = [number for number in numbers_of(na) if number is not None]
    if pd.api.types.is_numeric_dtype(column.dtype) and column.dtype.kind != "c":
        found = column.to_numpy(dtype=np.float64, na_value=np.nan)
    elif (found := _plain_text_numbers(column, na)) is None:
        distinct, index = distinct_numbers(column, na, purpose)
        return distinct[index]
    if np.isinf(found).any():
        raise not_a_number(column, int(np.isinf(found).argmax()), purpose)
    return np.where(np.isin(found, tokens), np.nan, found) if tokens else found


def distinct_numbers(column: pd.Series, na: Sequence[str], purpose: str) -> tuple[Floats, Ints]:
    """`numbers` for a column's distinct values, and each row's index into them."""
    index, values = factorize(column)
    found = numbers_of(values, layout_of(column).get("decimal"))
    empty = {"", *keys_of(na)}
    blank = np.array([key in empty or means_missing(key) for key in map(key_of, values, found)])
    distinct = np.where(blank, np.nan, np.array(found, dtype=np.float64))
    unread = np.isnan(distinct) & ~blank
    if unread.any() and (wrong := unread[index]).any():
        raise not_a_number(column, int(wrong.argmax()), purpose)
    return distinct, index


def is_numeric(column: pd.Series, na: Sequence[str] = (), used: bool = True) -> bool:
    """Whether a column holds numbers, and nothing else but empty values.

    Raises where a few words stand among many numbers in a column that is ``used``: to take it for
    labels would hide the numbers.
    """
    if pd.api.types.is_bool_dtype(column.dtype):
        return False
    measured = False
    try:
        if column.dtype.kind not in "iuf":
            sample = factorize(column.iloc[:_SAMPLE_ROWS])[1]
            found = numbers_of(sample, layout_of(column).get("decimal"))
            words = sum(number is None for number in found)
            if words > _STRAY_WORDS + len(na):
                return False
            pairs = zip(sample, found, strict=True)
            codes = any(key_of(value, n) != key_of(n, n) for value, n in pairs if n)
            measured = len(found) - words > MOST_NUMERIC_LEVELS and not codes
        return not np.isnan(numbers(column, na, _AMONG_NUMBERS)).all()
    except InputError:
        if used and measured:
            raise
        return False


def not_a_number(column: pd.Series, row: int, purpose: str) -> InputError:
    """The error for the value in a row, counted from 0."""
    text = text_of(column.iloc[row])
    where = f"column {str(column.name)!r} holds {text!r} in row {row + 1}"
    if is_ambiguous(text, ".,"):
        whole, decimal = text[:-4] + text[-3:], f"{text[:-4]}.{text[-3:]}0"
        return InputError(
            f"{where}, where {text[-4]!r} may be a decimal mark or a thousands separator; "
            f"write it as {whole} or as {decimal}"
        )
    return InputError(f"{where}, which is not a finite number{purpose}")


def _plain_text_numbers(column: pd.Series, na: Sequence[str]) -> Floats | None:
    """A long column of plainly written numbers, converted without a Python loop."""
    if len(column) < _MANY_VALUES or not isinstance(column.dtype, pd.StringDtype):
        return None
    first = text_of(column.iloc[0])
    if first not in ("", "NA", *na) and not re.fullmatch(PLAIN_NUMBER, first.replace(",", ".")):
        return None
    text, mark = column.str.strip(), layout_of(column).get("decimal")
    text = text.mask(text.isin(["", "NA", *na]))
    if mark in (",", "?") and text.str.contains(".", regex=False).any():
        return None
    text = text.str.replace(",", ".") if mark == "," else text
    if not text.str.fullmatch(PLAIN_NUMBER, na=True).all():
        return None
    found = text.astype("float64[pyarrow]")
    return np.asarray(found.to_numpy(dtype=np.float64, na_value=np.nan))
