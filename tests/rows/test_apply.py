import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import ks_2samp

import exactrepair as er
from exactrepair import InputError, Problem
from exactrepair.core.plan import Plan
from exactrepair.rows.apply import apply_plan
from exactrepair.rows.spelling import NewLevelWarning
from exactrepair.tables.encode import encode
from exactrepair.tables.rounding import round_together


def random_plan(problem, seed):
    """A plan that spreads each cell over every level of the second column."""
    levels = len(problem.columns[1].labels)
    source = np.repeat(np.arange(len(problem.cells)), levels)
    target = problem.cells[source]
    target[:, 1] = np.tile(np.arange(levels), len(problem.cells))
    shares = np.random.default_rng(seed).dirichlet(np.ones(levels), len(problem.cells))
    return Plan(source, target, shares.ravel() * problem.mass[source])


def plan_to(problem, code):
    """The plan that sets the second column to one level."""
    target = problem.cells.copy()
    target[:, 1] = code
    return Plan(np.arange(len(target)), target, problem.mass)


def random_rows(seed, rows=300):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(0, (2, 4, 5), (rows, 3)), columns=list("xyz"))
    return frame.assign(note=[f"row {i}" for i in range(rows)])


def assert_within_one(problem, plan, before, after, weights):
    """Each move's count, and each repaired cell's, is within one of the plan's."""
    total = problem.counts.sum()
    planned = pd.DataFrame(np.c_[problem.cells[plan.source], plan.target]).assign(
        n=plan.mass * total
    )
    made = pd.DataFrame(np.c_[before[list("xyz")], after[list("xyz")]]).assign(n=np.array(weights))
    for keys in ([0, 1, 2, 3, 4, 5], [3, 4, 5]):
        error = planned.groupby(keys)["n"].sum().sub(made.groupby(keys)["n"].sum(), fill_value=0)
        assert error.abs().max() < 1


@pytest.mark.parametrize("seed", range(5))
def test_rows_follow_the_plan_to_within_one(seed):
    rows = random_rows(seed).set_axis(np.arange(300)[::-1] // 2)
    problem = Problem.from_frame(rows, "x _||_ y | z", ["y"])
    plan, original = random_plan(problem, seed), rows.copy()
    repaired = apply_plan(problem, plan, rows, seed)
    assert_within_one(problem, plan, rows, repaired, np.ones(300))
    pd.testing.assert_frame_equal(repaired.drop(columns="y"), rows.drop(columns="y"))
    pd.testing.assert_frame_equal(rows, original)
    assert repaired.equals(apply_plan(problem, plan, rows, seed))
    assert not repaired.equals(apply_plan(problem, plan, rows, seed + 1))


@pytest.mark.parametrize("seed", range(5))
def test_counts_split_into_adjacent_rows_of_whole_counts(seed):
    table = random_rows(seed).assign(n=np.random.default_rng(seed).integers(0, 9, 300))
    problem = Problem.from_frame(table, "x _||_ y | z", ["y"], weight="n", weights_are="counts")
    plan = random_plan(problem, seed)
    repaired = apply_plan(problem, plan, table, seed)
    assert repaired.index.is_monotonic_increasing
    assert repaired.dtypes.equals(table.dtypes)
    assert repaired.groupby(level=0)["n"].sum().equals(table["n"])
    assert repaired[repaired["n"] == 0].equals(table[table["n"] == 0])
    assert not repaired.duplicated(["note", "y"]).any()
    assert_within_one(problem, plan, table.loc[repaired.index], repaired, repaired["n"])


def test_fractional_weights_split_exactly():
    table = pd.DataFrame({"x": ["a", "b"], "y": ["u", "v"], "w": [0.5, 1.5]})
    problem = Problem.from_frame(table, "x _||_ y", weight="w")
    plan = Plan(np.array([0, 0, 1]), np.array([[0, 0], [0, 1], [1, 1]]), np.array([1, 4, 15]) / 20)
    repaired = apply_plan(problem, plan, table)
    assert repaired["y"].tolist() == ["u", "v", "v"]
    assert repaired["w"].tolist() == pytest.approx([0.1, 0.4, 1.5])
    with pytest.raises(InputError, match="unknown column 'w'"):
        apply_plan(problem, plan, table.rename(columns={"w": "count"}))


def test_rounding_has_no_bias():
    amounts = np.array([0.2, 0.3, 1.5, 0.9, 0.1, 2.0, 0.5, 0.5])
    source, target = np.array([0, 0, 0, 1, 1, 2, 3, 3]), np.array([0, 1, 2, 0, 1, 2, 0, 2])
    copies = np.repeat(np.arange(4000), 8) * 4
    source, target = np.tile(source, 4000) + copies, np.tile(target, 4000) + copies
    rounded = round_together(np.tile(amounts, 4000), source, [target], np.random.default_rng(0))
    np.testing.assert_allclose(rounded.reshape(-1, 8).mean(axis=0), amounts, atol=0.03)


@pytest.mark.parametrize(
    "values",
    [
        pd.array([1, 2, None], "Int8"),
        pd.array([1, 2, None], "int64[pyarrow]"),
        np.array([0.1, 0.2, np.nan], "float32"),
        pd.array([False, True, None], "boolean"),
        pd.array(["1.0", "2.50", ""], "string"),
        pd.Series(["a", "b", None], dtype=object),
        pd.Series([Decimal("1.10"), Decimal("1.20"), None]),
        pd.Categorical(["z", "a", None], ["z", "a"], ordered=True),
        pd.cut([1, 15, np.nan], [0, 10, 20]),
        pd.to_datetime(["2024-01-01", "2024-02-01", None], utc=True),
        pd.Series([datetime.date(2024, 1, 1), datetime.date(2024, 2, 1), None]),
    ],
    ids=lambda values: str(values.dtype),
)
def test_a_moved_value_has_the_columns_own_type_and_spelling(values):
    rows = pd.DataFrame({"x": ["a", "b", "a"], "y": values})
    problem = Problem.from_frame(rows, "x _||_ y", ["y"])
    repaired = apply_plan(problem, plan_to(problem, 1), rows)
    pd.testing.assert_series_equal(repaired["y"], rows["y"].take([1, 1, 2]).set_axis(range(3)))


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (pd.Series(["1.0"]), pd.Series(["2"])),
        (pd.Series([1], dtype="int8"), pd.Series([2], dtype="int8")),
        (pd.Series([1], dtype="category"), pd.Series(pd.Categorical([2], [1, 2]))),
    ],
)
def test_a_level_that_new_rows_lack_is_written_in_their_type(later, expected):
    problem = Problem.from_frame(pd.DataFrame({"x": ["a", "b"], "y": [1.0, 2.0]}), "x _||_ y")
    repaired = apply_plan(problem, plan_to(problem, 1), pd.DataFrame({"x": "a", "y": later}))
    pd.testing.assert_series_equal(repaired["y"], expected, check_names=False)


@pytest.mark.parametrize("values", [[3, 11, 12, 19], ["3,5", "11,0", "12,50", "19"]])
def test_a_moved_row_draws_a_value_of_its_new_bin_and_others_keep_their_own(values):
    rows = pd.DataFrame({"x": list("abab") * 60, "y": values * 60})
    problem = Problem.from_frame(rows, "x _||_ y", ["y"], bins={"y": [10]})
    repaired, low = apply_plan(problem, plan_to(problem, 1), rows)["y"], rows.index % 4 == 0
    assert repaired[~low].equals(rows["y"][~low])
    assert repaired[low].value_counts().to_dict() == pytest.approx(
        dict.fromkeys(values[1:], 20), abs=3
    )


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum(["v", "u"])])
def test_polars_in_gives_polars_out(kind):
    table = pl.DataFrame({"x": ["a", "b", None], "y": ["u", "v", "u"], "n": [40, 10, 1]})
    table = table.cast({"y": kind, "n": pl.UInt8}).with_columns(other=pl.Series([[1], [], None]))
    problem = Problem.from_frame(table, "x _||_ y", ["y"], weight="n")
    plan = random_plan(problem, 0)
    repaired = apply_plan(problem, plan, table)
    expected = apply_plan(problem, plan, table.drop("other").to_pandas())
    assert repaired.schema == table.schema
    assert repaired["y"].to_list() == expected["y"].tolist()
    assert repaired["n"].to_list() == expected["n"].tolist()
    assert len(repaired) == 5


@pytest.mark.filterwarnings("ignore:column")
def test_new_rows_in_unseen_cells_are_repaired_and_incomplete_ones_kept():
    fitted = pd.DataFrame({"x": ["a", "b"], "y": ["u", "v"], "z": [1, 1]})
    problem = Problem.from_frame(fitted, "x _||_ y | z", ["y"])
    new = pd.DataFrame({"x": ["b", "c", "a", None], "y": ["u", "u", "w", "u"], "z": [1, 1, 9, 1]})
    repaired = apply_plan(problem, plan_to(problem, 1), new)
    pd.testing.assert_frame_equal(repaired, new.assign(y=["v", "v", "v", "u"]))
    assert encode(new, problem.columns)[0].tolist() == [1, 3, 0, 2]
    assert apply_plan(problem, plan_to(problem, 1), new.head(0)).equals(new.head(0))


def test_a_column_in_other_words_is_not_overwritten():
    rows = random_rows(0)
    problem = Problem.from_frame(rows, "x _||_ y", ["y"])
    with pytest.raises(InputError, match="none of the levels"):
        apply_plan(problem, plan_to(problem, 0), rows.assign(y="yes"))


def test_strata_in_another_spelling_are_refused_but_a_new_one_is_not():
    rows = random_rows(0).assign(z=["2024-01-05", "2024-02-05"] * 150)
    problem = Problem.from_frame(rows, "x _||_ y | z", ["y"])
    with pytest.raises(InputError, match="'z' holds values such as 'week 1'"):
        apply_plan(problem, plan_to(problem, 0), rows.assign(z=["week 1", "week 5"] * 150))
    with pytest.warns(NewLevelWarning, match="'2024-03-05'"):
        assert not apply_plan(problem, plan_to(problem, 0), rows.assign(z="2024-03-05"))["y"].any()


def wages(rows, seed):
    rng = np.random.default_rng(seed)
    sex, merit = rng.choice(["f", "m"], rows, p=[0.4, 0.6]), rng.normal(size=rows)
    pay = (50 + 10 * merit + 8 * (sex == "m")).round(2)
    job = np.where(pay > 55, "hi", "lo")
    return pd.DataFrame({"id": range(rows), "sex": sex, "pay": pay, "job": job, "merit": merit})


def test_a_person_with_a_survey_weight_stays_one_row():
    people = wages(400, 0).assign(w=np.random.default_rng(0).integers(50, 300, 400))
    out = er.repair(people, "sex _||_ job", ["job"], weight="w").apply(people)
    assert out.drop(columns="job").equals(people.drop(columns="job"))
    rates = (out.w * (out.job == "hi")).groupby(out.sex).sum() / out.w.groupby(out.sex).sum()
    assert rates["f"] == pytest.approx(rates["m"], abs=2 * 300 / out.w[out.sex == "f"].sum())


def test_rows_of_a_binned_solve_do_not_show_who_moved(tmp_path):
    rows = wages(4_000, 0)
    result = er.repair(rows, "sex _||_ pay", ["pay"], bins={"pay": 10})
    result.save(tmp_path / "saved.zip")
    for key in (None, "id"):
        pay = er.load(tmp_path / "saved.zip").apply(rows, key=key).pay
        assert pay.equals(result.apply(rows, key=key).pay) and pay.isin(rows.pay).all()
        assert pay.value_counts().max() < 15 and (pay != rows.pay).sum() > 400
        assert ks_2samp(pay[rows.sex == "f"], pay[rows.sex == "m"]).statistic < 0.05


def test_new_raw_numbers_keep_their_standing():
    result, new = (
        er.repair(wages(600, 0), "sex _||_ pay", ["pay"], cost="absolute"),
        wages(2_000, 1),
    )
    pay = result.apply(new).pay
    assert np.corrcoef(pay, new.merit)[0, 1] > 0.97
    assert abs(pay.groupby(new.sex).mean().diff()["m"]) < 2


def test_a_new_stratum_of_known_levels_keeps_what_it_can():
    rows = wages(3_000, 0).assign(a=lambda f: f.id % 3, b=lambda f: f.id % 4)
    new = (rows.a == 2) & (rows.b == 3)
    out = er.repair(rows[~new], "sex _||_ job | a, b", ["job"]).apply(rows[new])
    assert (out.job != rows.job[new]).mean() < 0.2  # a fresh draw would change half
    assert abs((out.job == "hi").groupby(out.sex).mean().diff()["m"]) < 0.15


def test_single_rows_get_their_own_draws_and_a_key_repeats_them():
    rows = wages(300, 0)
    result, row = er.repair(rows, "sex _||_ job", ["job"]), rows.query("sex == 'f' and job == 'lo'")
    assert {result.apply(row.iloc[0].to_dict()).job.item() for _ in range(60)} == {"hi", "lo"}
    singly = [result.apply(row[at : at + 1], key="id").job.item() for at in range(15)]
    assert singly == result.apply(rows, key="id").job[row.index[:15]].tolist()


@pytest.mark.parametrize("seed", range(4))
def test_written_rows_never_spend_more_than_the_budget(seed):
    """The plan spends all of the budget, so that rounding any move up would exceed it."""
    rows = random_rows(seed, 80)
    counts = rows.value_counts(list("xyz")).reset_index()
    for table, weight in ((rows, None), (counts, "count"), (rows.assign(w=rows.z + 0.5), "w")):
        problem = Problem.from_frame(table, "x _||_ y | z", ["y"], "absolute", weight)
        plan = random_plan(problem, seed)
        out = apply_plan(problem, plan, table, seed, budget=(budget := plan.cost(problem)))
        spent = np.average((out.y - table.y[out.index]).abs(), weights=weight and out[weight])
        assert 0.85 * budget < spent <= budget + 1e-12


def test_written_rows_keep_a_budget_in_their_own_units_and_a_cap():
    rows = wages(500, 0)
    problem = Problem.from_frame(rows, "sex _||_ pay", ["pay"], "absolute", bins={"pay": 4})
    plan = random_plan(problem, 0)
    out = apply_plan(problem, plan, rows, budget=plan.cost(problem))
    assert (out.pay - rows.pay).abs().mean() <= plan.cost(problem)
    capped = er.repair(rows, "sex _||_ job", ["job"], cap={"sex=f": 0.0333})
    for seed in range(6):
        assert (capped.apply(rows, seed).job != rows.job)[rows.sex == "f"].mean() <= 0.0333


@pytest.mark.filterwarnings("ignore:column .z. holds")
@pytest.mark.parametrize("weight", [None, "n", "w"])
@pytest.mark.parametrize("new", [False, True])
def test_the_remaining_cmi_is_that_of_the_rows_that_come_back(weight, new):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.choice(["a", "b", None], 400), "z": rng.integers(3, size=400)})
    rows["y"] = rng.normal(size=400) + (rows["x"] == "a")
    rows["n"], rows["w"] = rng.integers(4, size=400), rng.random(400)
    stated = {"weight": weight, "weights_are": "counts" if weight == "n" else "survey"}
    result = er.repair(rows, "x _||_ y | z", ["y"], bins={"y": 3}, **(stated if weight else {}))
    out = result.apply(rows.assign(z=rows["z"] + 1).head(300) if new else rows)
    assert 0 < out.attrs["remaining_cmi"] == pytest.approx(result.remaining_cmi(out), rel=1e-9)
