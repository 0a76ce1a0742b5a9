"""A repair as a scikit-learn transformer."""

import os
import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from exactrepair.core.constraint import Constraints, as_constraints
from exactrepair.core.errors import InputError, TooLargeError, check_whole
from exactrepair.core.frames import column_of, find_column, names_of
from exactrepair.core.graph import Edges
from exactrepair.core.limits import MAX_LEVELS
from exactrepair.fairness.estimator import RowTransformer, as_table, is_array
from exactrepair.fairness.fitting import Fitting, least_changes
from exactrepair.fairness.inspection import ProxyWarning, audited
from exactrepair.fairness.learnt import Learnt
from exactrepair.fairness.raw import sensitive_of, state
from exactrepair.fairness.storage import read_repairer, save_repairer
from exactrepair.results.archive import REPAIRER
from exactrepair.results.document import Text
from exactrepair.results.records import Fetch
from exactrepair.rows.draws import Draws, fingerprint
from exactrepair.rows.mover import Coded
from exactrepair.rows.write import with_columns
from exactrepair.tables import options as types
from exactrepair.tables.problem import Problem
from exactrepair.tables.weights import WeightsAre, weights_of

_STATED = (
    *("constraint", "change", "cost", "bins", "order", "na", "forbid", "forbid_moves"),
    *("keep", "cap", "share", "dag", "lookalikes", "weights_are"),
)


class Repairer(RowTransformer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Learn a repair on raw training rows, and move any row by it.

    Labels, numbers and empty values need no preparation. Rows in well-filled strata of a small
    table follow the exact plan; all others are repaired one column at a time.

    Parameters
    ----------
    constraint
        ``"sensitive _||_ inadmissible | admissible"``, or several constraints.
    change
        The columns that may be rewritten, in the order in which they are chained. Required.
    cost, bins, order, na, forbid, forbid_moves, keep, cap, share, dag, lookalikes
        As in `Problem.from_frame`. One that cannot hold on this table is refused by name.
    weight, weights_are
        As in `Problem.from_frame`.
    key
        A column that identifies a row. Its repair then depends on nothing but the row and ``seed``.
    label
        The label's column, which `transform` never reads; by default the name of ``y``.
    keep_sensitive
        Whether the output holds the sensitive columns.
    min_rows
        A stratum follows the exact plan if each group has this many training rows in it.
    method, options
        The method of `solve`, and a dict of its other keywords, such as ``time_limit``.
    audit
        Whether `fit` audits the repaired training rows.
    seed
        The seed of the draws.

    Attributes
    ----------
    result_
        The `Result` behind the plan, for the strata that follow one; else None.
    chained_
        The columns that are repaired one at a time; empty if every training row follows the plan.
    changed_, bound_
        The values changed in a training row, on average, and for a chain a lower bound or None.
    sensitive_
        The columns of the side that does not change; of the left side if both do.
    audit_, proxies_
        The `Audit` of all the output's columns together, and the leak of each column that has
        one. `fit` also names these in a `ProxyWarning`.

    Examples
    --------
    >>> import exactrepair as er
    >>> rows = {"sex": ["f", "m", "m"] * 4, "job": ["clerk", "boss", "boss"] * 4}
    >>> er.Repairer("sex _||_ job", ["job"]).fit_transform(rows)["job"].unique().tolist()
    ['boss']
    """

    def __init__(
        self,
        constraint: Constraints | None = None,
        change: types.Columns | None = None,
        *,
        cost: types.Costs | None = None,
        bins: Mapping[Any, Any] | None = None,
        order: Mapping[Any, Any] | None = None,
        na: str | Sequence[str] | None = (),
        forbid: types.Patterns | None = None,
        forbid_moves: types.Moves | None = None,
        keep: types.Marginals | None = None,
        cap: types.Caps | None = None,
        share: types.Shares | None = None,
        dag: Edges | None = None,
        lookalikes: types.Lookalikes = "refuse",
        weight: types.Weight | None = None,
        weights_are: WeightsAre | None = None,
        key: Hashable | None = None,
        label: Hashable | None = None,
        keep_sensitive: bool = False,
        min_rows: float = 200,
        method: str = "auto",
        options: Mapping[str, Any] | None = None,
        audit: bool = True,
        seed: int = 0,
    ) -> None:
        self.constraint, self.change, self.cost = constraint, change, cost
        self.bins, self.order, self.na, self.lookalikes = bins, order, na, lookalikes
        self.forbid, self.forbid_moves = forbid, forbid_moves
        self.keep, self.cap, self.share, self.dag = keep, cap, share, dag
        self.weight, self.weights_are = weight, weights_are
        self.key, self.label, self.keep_sensitive = key, label, keep_sensitive
        self.min_rows, self.method, self.options = min_rows, method, options
        self.audit, self.seed = audit, seed

    def fit(
        self,
        X: types.Table | ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn the repair.

        Parameters
        ----------
        X
            The training rows. An array's columns are named 0, 1, 2, ...
        y
            Read only if the constraint names the label.
        sample_weight
            One weight a row, in place of ``weight``.

        Returns
        -------
        Repairer
        """
        self._check_settings(sample_weight)
        table = as_table(X, fewest=2)
        label = getattr(y, "name", None) if self.label is None else self.label
        label = None if label is None else str(label)
        rows = self._with_label(table, label, y)
        weight = self.weight if sample_weight is None else sample_weight
        stated = {name: getattr(self, name) for name in _STATED} | {"weight": weight}
        problem, asked = state(rows, stated)
        hidden = problem.names.index(label) if label in problem.names else None
        solving = {"method": self.method, "seed": self.seed, **(self.options or {})}
        mover, result = Fitting(asked, self.min_rows, solving, hidden).fit(problem)
        mover = mover.with_blanks_of(rows)
        before = mover.read(rows)
        unlabelled = before.codes * (np.arange(len(before.codes)) != hidden)[:, None]
        learnt = Learnt(
            mover,
            constraints=tuple(map(str, problem.constraints)),
            names=tuple(names_of(table)),
            named=not is_array(X) and all(isinstance(name, str) for name in table.columns),
            sensitive=tuple(sensitive_of(asked)),
            label=label,
            trained=(fingerprint(unlabelled), fingerprint(before.codes)),
            rows=len(rows),
            weights_are=problem.weights_are,
            planned=float(mover.planned(before.codes).mean()),
            status=None if result is None else str(result.status),
        )
        self.learnt_ = self._inspected(learnt, rows, before, problem, weight)
        self.result_ = result
        if self.learnt_.shortfall:
            warnings.warn(self.learnt_.shortfall, stacklevel=2)
        if self.audit_ is not None and self.audit_.leaks:
            advice = "Leave them out of the model, or add them to the columns that change."
            warnings.warn(f"{self.audit_.verdict} {advice}", ProxyWarning, stacklevel=2)
        return self

    def transform(self, X: types.Table | ArrayLike) -> Any:
        """The same rows in the same order, repaired, and without the sensitive columns.

        Parameters
        ----------
        X
            A frame, an array, a list of dicts, or one row as a dict or a Series.

        Returns
        -------
        DataFrame or numpy.ndarray
            An array for an array, a Polars frame for one, and else a pandas frame.
        """
        table = self._new_table(X)
        return self._output(X, table, self._written(table, self.learnt_.hidden))

    def fit_transform(
        self,
        X: types.Table | ArrayLike,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Any:
        """`fit`, then `transform`; or `repair_labelled` if X holds a label that may change."""
        learnt = self.fit(X, y, sample_weight).learnt_
        if learnt.hidden in learnt.mover.changing and learnt.label in learnt.names:
            return self.repair_labelled(X, y)[0]
        return self.transform(X)

    def repair_labelled(
        self, X: types.Table | ArrayLike, y: ArrayLike | None = None
    ) -> tuple[Any, pd.Series]:
        """Training rows and their labels, repaired together, for a constraint on the label.

        Parameters
        ----------
        X, y
            The rows, and their labels unless X holds them.

        Returns
        -------
        tuple
            The rows as `transform` gives them, and the labels.
        """
        table = self._new_table(X)
        if self.learnt_.hidden is None:
            raise InputError("the constraint does not name the label; name it, and pass label=")
        rows = self._with_label(table, self.label_, y, needed=True)
        written, place = self._written(rows, None), find_column(rows, self.label_)
        labels = written.get(place, rows.iloc[:, place])
        if place == table.shape[1]:
            written.pop(place, None)
        return self._output(X, table, written), labels

    def transform_proba(self, X: types.Table | ArrayLike) -> pd.DataFrame:
        """The probability of each repaired value.

        Parameters
        ----------
        X
            As for `transform`.

        Returns
        -------
        DataFrame
            A row for each row, and a column for each level, or for each combination of levels if
            several columns change. A raw number's levels are up to a few hundred of its quantiles,
            and the empty value is the level NaN.
        """
        table = self._new_table(X)
        mover, hidden = self.learnt_.mover, self.learnt_.hidden
        if not (axes := self._shown(hidden)):
            raise InputError("no column of the output changes, so there are no probabilities")
        columns = [mover.columns[axis] for axis in axes]
        shape = [column.size for column in columns]
        if (width := np.prod(shape, dtype=float)) > MAX_LEVELS:
            raise TooLargeError(
                f"the changing columns have {width:,.0f} combinations, past the limit of "
                f"{MAX_LEVELS:,}; use transform"
            )
        cells, cell = mover.read(table, hidden).distinct
        moves, chances = mover.moves(cells, hidden), np.zeros((len(cells), int(width)))
        target = moves.target[:, axes]
        place = np.ravel_multi_index(tuple(target.T), shape, mode="clip")
        np.add.at(chances, (moves.source, place), moves.probability)
        chances[moves.source[(target >= shape).any(axis=1)]] = np.nan
        levels = [(*column.labels, np.nan)[: column.size] for column in columns]
        header = pd.MultiIndex.from_product(levels, names=[column.name for column in columns])
        header = header if len(axes) > 1 else header.get_level_values(0)
        return pd.DataFrame(chances[cell], table.index, header, copy=False)

    def summary(self) -> Text:
        """How rows are repaired, how many values change, and what still leaks.

        Returns
        -------
        Text
            A string that a notebook shows as HTML.
        """
        check_is_fitted(self)
        return self.learnt_.summary()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted repairer for `load` and ``exactrepair apply``. It holds no pickle.

        Parameters
        ----------
        path
            The file. It reveals the training table's levels and distributions.
        """
        check_is_fitted(self)
        save_repairer(self.learnt_, self.get_params(), path)

    @property
    def sensitive_(self) -> list[str]:
        return list(self.learnt_.sensitive)

    @property
    def label_(self) -> str | None:
        return self.learnt_.label

    @property
    def chained_(self) -> list[str]:
        return self.learnt_.chained

    @property
    def changed_(self) -> float:
        return sum(self.learnt_.changed.values())

    @property
    def bound_(self) -> float | None:
        return self.learnt_.bound

    @property
    def proxies_(self) -> dict[str, float]:
        return dict(self.learnt_.proxies)

    def _check_settings(self, sample_weight: Any) -> None:
        if self.change is None:
            raise InputError("a Repairer needs change=[...]: the columns that it may rewrite")
        if not (isinstance(self.min_rows, Real) and self.min_rows >= 0):
            raise InputError(f"min_rows must be a number of at least 0, not {self.min_rows!r}")
        check_whole("seed", self.seed)
        if sample_weight is not None and self.weight is not None and self.weight is not False:
            raise InputError("give either weight or sample_weight, not both")

    def _with_label(
        self, table: pd.DataFrame, label: str | None, y: Any, needed: bool = False
    ) -> pd.DataFrame:
        """The table, with ``y`` as a last column if the constraint needs it."""
        stated = () if self.constraint is None else as_constraints(self.constraint)
        needed = needed or any(label in item.columns for item in stated)
        if not needed or label in names_of(table):
            return table
        if y is None or np.shape(y) != (len(table),):
            raise InputError(f"the constraint names the label {label!r}; pass one y a row")
        return table.assign(**{str(label): y.array if isinstance(y, pd.Series) else [*y]})

    def _inspected(
        self, learnt: Learnt, rows: pd.DataFrame, before: Coded, problem: Problem, weight: Any
    ) -> Learnt:
        """``learnt``, with what it does to the training rows. Sets ``audit_``."""
        mover = learnt.mover
        after = mover.move(before, Draws.of(rows, before.codes, self.seed, self.key, True))
        weights = weights_of(rows, weight, problem.weights_are)
        changed = {
            problem.names[axis]: float(
                np.average(before.changed(after, axis), None, weights.values)
            )
            for axis in mover.changing
        }
        bound = least_changes(problem, self.min_rows) if learnt.chained else None
        # Whole rows are not exactly independent, so they can change a little less than the bound.
        bound = None if bound is None else min(bound, sum(changed.values()))
        learnt, self.audit_ = replace(learnt, changed=changed, bound=bound), None
        if not self.audit:
            return learnt
        key = None if self.key is None else str(column_of(rows, self.key).name)
        repaired = with_columns(rows, mover.write(rows, before, after, mover.changing))
        try:
            found = audited(
                repaired, problem, weights, (learnt.label, key, weights.name), self.seed
            )
        except InputError as error:  # such as too few rows, which is no reason not to repair them
            return replace(learnt, verdict=f"The rows were not audited: {error}.")
        self.audit_ = found
        return replace(learnt, verdict=found.verdict, proxies=found.leaking)

    def _shown(self, hidden: int | None) -> list[int]:
        """The changing axes that reach the output."""
        mover = self.learnt_.mover
        left_out = [axis for axis in mover.changing if mover.columns[axis].name in self._left_out]
        return [axis for axis in mover.changing if axis not in (hidden, *left_out)]

    def _written(self, table: pd.DataFrame, hidden: int | None) -> dict[int, pd.Series]:
        """The rewritten columns, by their places in the table."""
        mover, trained = self.learnt_.mover, self.learnt_.trained[hidden is None]
        before = mover.read(table, hidden)
        draws = Draws.of(
            table,
            before.codes,
            self.seed,
            self.key,
            trained,
            before.distinct[1] if self.key is None else None,
        )
        after = mover.move(before, draws, hidden=hidden)
        return mover.write(table, before, after, self._shown(hidden))


def load_repairer(path: str | os.PathLike[str]) -> Repairer:
    """Read what `Repairer.save` wrote. It has no ``result_`` or ``audit_``, but their findings."""

    def build(manifest: Any, fetch: Fetch) -> Repairer:
        learnt, settings = read_repairer(manifest, fetch)
        repairer = Repairer(**settings)
        repairer.learnt_, repairer.result_, repairer.audit_ = learnt, None, None
        return repairer

    return REPAIRER.read(path, build)
