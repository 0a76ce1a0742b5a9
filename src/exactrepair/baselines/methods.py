"""The baselines by name. Each is imported when it is first used."""

import dataclasses
import importlib
import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any

from exactrepair.baselines.roles import Roles
from exactrepair.core.errors import InputError, check_whole, unknown

if TYPE_CHECKING:
    from exactrepair.baselines.prepared import Prepared


@dataclass(frozen=True)
class Baseline:
    """Where a baseline lives, and whose it is.

    The method is ``fit(sample, rng, **options)`` in ``module``, and ``fixed`` holds the options
    that make it this variant.
    """

    module: str
    purpose: str
    credit: str
    yields_distribution: bool = True
    fixed: Mapping[str, Any] = field(default_factory=dict)


_KAMIRAN = "Kamiran and Calders, 2012"
_SALIMI = "Salimi, Rodriguez, Howe and Suciu, 2019"
_CALMON = "Calmon, Wei, Vinzamuri, Ramamurthy and Varshney, 2017"
_FELDMAN = "Feldman, Friedler, Moeller, Scheidegger and Venkatasubramanian, 2015"

BASELINES = {
    "suppression": Baseline(
        "suppression", "drop the sensitive column and its closest proxies", _KAMIRAN, False
    ),
    "massaging": Baseline("massaging", "flip the labels nearest the boundary", _KAMIRAN),
    "reweighing": Baseline("reweighing", "weigh rows by expected / observed frequency", _KAMIRAN),
    "reweighing-strata": Baseline(
        "reweighing", "reweigh within each admissible stratum", _KAMIRAN, fixed={"within": True}
    ),
    "resampling": Baseline(
        "resampling", "copy and drop rows at random", _KAMIRAN, fixed={"preferential": False}
    ),
    "resampling-preferential": Baseline(
        "resampling", "copy and drop the borderline rows", _KAMIRAN, fixed={"preferential": True}
    ),
    "optimised": Baseline("optimised", "a randomised map from a convex program", _CALMON),
    "disparate-impact": Baseline(
        "disparate_impact", "move each group's quantiles to the median distribution", _FELDMAN
    ),
    "capuchin": Baseline(
        "capuchin", "insert and delete rows: independent coupling", _SALIMI, fixed={"repair": "ic"}
    ),
    "capuchin-mf": Baseline(
        "capuchin", "insert and delete rows: matrix factorisation", _SALIMI, fixed={"repair": "mf"}
    ),
    "capuchin-exact": Baseline(
        "capuchin", "the least repair of the set of rows", _SALIMI, fixed={"repair": "set"}
    ),
}


def find(name: str) -> Baseline:
    if name not in BASELINES:
        raise unknown("baseline", name, BASELINES)
    return BASELINES[name]


def fit(
    name: str, frame: Any, roles: Roles | None = None, seed: int = 0, **options: Any
) -> "Prepared":
    """Run a baseline on training rows.

    Parameters
    ----------
    name
        One of `BASELINES`.
    frame
        A pandas or Polars frame, of rows or of counts.
    roles
        The columns' roles. Its fields may be given as keywords instead.
    **options
        The method's own options.

    Examples
    --------
    >>> prepared = fit("reweighing", frame, sensitive="sex", label="hired")
    >>> model.fit(prepared.rows[features], prepared.rows["hired"], sample_weight=prepared.weights)
    """
    import numpy as np

    from exactrepair.baselines.sample import Sample

    baseline = find(name)
    method = importlib.import_module(f"{__package__}.{baseline.module}").fit
    roles = take_roles(roles, options)
    own = [
        key for key in list(inspect.signature(method).parameters)[2:] if key not in baseline.fixed
    ]
    for key in options.keys() - set(own):
        raise unknown(f"option for baseline {name!r}:", key, [*own, *vars(roles)])
    sample = Sample(frame, roles)
    rng = np.random.default_rng(check_whole("seed", seed))
    prepared = method(sample, rng, **baseline.fixed, **options)
    return dataclasses.replace(prepared, method=name, sample=sample)


def take_roles(roles: Roles | None, options: dict[str, Any]) -> Roles:
    """``roles``, updated by the keywords that name its fields. These leave ``options``."""
    if not (roles is None or isinstance(roles, Roles)):
        raise InputError(f"name the columns by keyword, as in sensitive={roles!r}, or pass Roles")
    roles = roles or Roles(sensitive=None)
    return dataclasses.replace(roles, **{k: options.pop(k) for k in vars(roles) if k in options})


def check_number(name: str, value: Any, most: float | None = None) -> float:
    """An option that must be a finite number from 0 up."""
    if not (isinstance(value, Real) and 0 <= float(value) <= (most or 1e300)):
        span = "of at least 0" if most is None else f"from 0 to {most:g}"
        raise InputError(f"{name} must be a number {span}, not {value!r}")
    return float(value)


def check_limit(name: str, value: Any) -> float:
    """An option that must be a number from 0 up, or None or infinite for no limit."""
    return math.inf if value is None or value == math.inf else check_number(name, value)


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    """An option that must be one of a few."""
    if value not in choices:
        raise unknown(f"choice for {name}:", value, choices)
