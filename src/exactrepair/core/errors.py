"""The errors that a user can mend. The command line prints these without a traceback."""

import difflib
from collections.abc import Iterable
from numbers import Integral
from typing import Any


class RepairError(Exception):
    """Base of every error that exactrepair raises on purpose."""


class InputError(RepairError, ValueError):
    """A table, constraint, cost or option that cannot be used as given."""


class TooLargeError(InputError):
    """A problem past a stated size limit."""


class SolverError(RepairError, RuntimeError):
    """A solver that is missing, unlicensed, or failed to produce a usable answer."""


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among ``known``, with the nearest one that is."""
    names = [str(item) for item in known]
    folded = {item.casefold().strip(): item for item in names}
    near = difflib.get_close_matches(str(name).casefold().strip(), folded, n=1, cutoff=0.5)
    if near:
        return InputError(f"unknown {kind} {name!r}; did you mean {folded[near[0]]!r}?")
    listed = ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
    return InputError(f"unknown {kind} {name!r}; choose from {listed}")


def check_whole(name: str, value: Any, least: int = 0) -> int:
    """An option that must be a whole number."""
    if not (isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)
