import datetime
import gzip
import os
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import exactrepair as er
from exactrepair import InputError, Problem
from exactrepair.files import delimited, parquet
from exactrepair.files.formats import atomic, read_table, write_table

CLEAN = "x,y,n\na,1.5,3\na,2,1\nb,1.5,1\nb,2,1200\n"
AS_SAVED = {
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1 200"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " , "),
    "title": "Survey, 2024\n\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN,
    "group names": "Who,,How many\n" + CLEAN,
    "stated separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": CLEAN.replace("b,2", ",,\nb,2") + ",,\n,,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "row numbers": ",x,y,n\n0,a,1.5,3\n1,a,2,1\n2,b,1.5,1\n3,b,2,1200\n",
    "all quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "text quoted": CLEAN.replace("a", '"a"').replace("b", '"b"'),
    "space before quotes": 'n, y, x\n3, 1.5, "a"\n1, 2, "a"\n1, 1.5, "b"\n1200, 2, "b"\n',
    "other numbers": 'x,y,n\na,1.50,3.0\na,2.0,1\nb,15e-1,1\nb,2,"1,200"\n',
    "capitals": CLEAN.replace("x,y,n", "X,Y ,N"),
}


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    """A file counts as large, and is packed, when it goes on past the bytes first read."""

    def saved(path, text):
        data = text.encode() if isinstance(text, str) else text
        path.write_bytes(data)
        if request.param == "large":
            monkeypatch.setattr(delimited, "_HEAD_BYTES", len(data) - 1)
        return path

    return saved


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_as_people_save_it_gives_the_clean_problem_and_is_written_back(form, size, tmp_path):
    frame = read_table(size(tmp_path / "in.csv", AS_SAVED[form]))
    problem = Problem.from_frame(frame, "x _||_ y", weight="n")
    assert [column.labels for column in problem.columns] == [("a", "b"), (1.5, 2)]
    assert (problem.counts.tolist(), problem.rows) == ([3, 1, 1, 1200], 4)
    write_table(frame, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == AS_SAVED[form].encode()


def test_blank_lines_and_a_missing_line_end_do_not_matter(size, tmp_path):
    frame = read_table(size(tmp_path / "in.csv", "\n\nx,y\n\na,1\r\n  \nb,2"))
    assert frame.to_numpy().tolist() == [["a", "1"], ["b", "2"]]


def test_awkward_values_survive(size, tmp_path):
    text = 'x,y\n007,NA\n1.50,"a, ""b""\nc"\n=1+1, 日本 \n5 \',\n'
    frame = read_table(size(tmp_path / "in.csv", text))
    assert frame["y"].tolist() == ["NA", 'a, "b"\nc', " 日本 ", ""]
    write_table(frame, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == text.encode()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n \n", "empty"),
        (CLEAN + "c,1\n", "line 6 has 2 fields where the header has 3"),
        ("Title\n" + CLEAN + "c,1,5,2\n", "line 7 has 4 fields"),
        (CLEAN + 'c,1,"5\nd,2,3\n', "line 6, a quote"),
        (CLEAN + 'c,"1,5\nd,"2,3\n', "line 6, a quote"),
        ("x,y\na,1,5\nb,2,5\nb,3,5\n", "line 2 has 3 fields where the header has 2"),
        (CLEAN + "Total,,1205\n", "totals"),
        (2 * CLEAN.replace("x", "sex"), "row 5 below the header repeats"),
        (CLEAN.replace("n\n", "n\n,kg,people\n", 1), "units"),
        ((CLEAN + "é,2,1\n").encode("latin-1"), "not UTF-8"),
    ],
)
def test_a_malformed_file_gets_a_message_with_the_cause(text, message, size, tmp_path):
    with pytest.raises(InputError, match=f"in.csv.*{message}"):
        read_table(size(tmp_path / "in.csv", text))


@pytest.mark.parametrize("first", ["a,NA,3", ",?,", "Total,1,1", "c,>5,3"])
def test_an_odd_row_of_data_is_not_taken_for_units_or_totals(first, tmp_path):
    (tmp_path / "in.csv").write_text(f"x,y,n\n{first}\na,1,2\nb,2,3\n{first}\n")
    assert len(read_table(tmp_path / "in.csv")) == 4


def test_a_point_that_may_group_thousands_is_not_guessed(tmp_path):
    (tmp_path / "in.csv").write_text("x;y;n\na;u;1.200\nb;v;3\n")
    with pytest.raises(InputError, match="'1.200' in row 1.*1200 or as 1.2000"):
        Problem.from_frame(read_table(tmp_path / "in.csv"), "x _||_ y", weight="n")


def test_a_header_below_rows_as_full_as_itself_is_pointed_out(tmp_path):
    (tmp_path / "in.csv").write_text("Exported,today\nx,y\na,u\n")
    with pytest.raises(InputError, match="'x' is named in row 1 below the header"):
        Problem.from_frame(read_table(tmp_path / "in.csv"), "x _||_ y")


def test_a_large_file_packs_repeated_values_and_loses_none(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 1000)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 2000)
    monkeypatch.setattr(delimited, "_BATCH_ROWS", 700)
    text = "id,group\n" + "".join(f'{i:05},"g,{999 - i // 10}"\n' for i in range(3000))
    (tmp_path / "in.csv").write_text(text)
    frame = read_table(tmp_path / "in.csv")
    assert [dtype == "category" for dtype in frame.dtypes] == [False, True]
    write_table(frame, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == text


@pytest.mark.parametrize(
    "name",
    ["t.tsv", "t.csv.gz", "t.CSV.BZ2", "t.tsv.xz", "t.csv.zst", "t.zip", "t.parquet", "t.xlsx"],
)
def test_every_format_keeps_the_text(name, tmp_path):
    text = "x,y,n\n007,NA,1\n=1+1,1.50,20\n"
    (tmp_path / "in.csv").write_text(text)
    write_table(read_table(tmp_path / "in.csv"), tmp_path / name)
    write_table(read_table(tmp_path / name), tmp_path / "back.csv")
    assert (tmp_path / "back.csv").read_text() == text


@pytest.mark.parametrize("name", ["t.csv.gz", "t.csv.xz", "t.zip", "t.parquet", "t.xlsx", "t.xls"])
def test_damaged_and_missing_files_are_named(name, tmp_path):
    with pytest.raises(InputError, match=name):
        read_table(tmp_path / name)
    (tmp_path / name).write_bytes(gzip.compress(CLEAN.encode())[:-9])
    with pytest.raises(InputError, match=f"{name}.*(damaged|not supported)"):
        read_table(tmp_path / name)


def test_a_repair_changes_nothing_but_the_moved_values(tmp_path):
    rows = ["007;a;ja;1,50", "NA;a;ja;", '"x;y";b;nein;2', "0;b;nein;3", ";b;ja ;4", "z;b;ja ;5"]
    rows += ["1;a;ja;6", "2;;nein;7"]
    (tmp_path / "in.csv").write_text("Title\nid;x;y;v\n" + "\n".join(rows) + "\n")
    frame = read_table(tmp_path / "in.csv")
    result = er.repair(frame, "x _||_ y", ["y"], forbid_moves="y: ja -> nein")
    write_table(result.apply(frame), tmp_path / "out.csv")
    expected = (tmp_path / "in.csv").read_text().replace("b;nein", "b;ja")
    assert (tmp_path / "out.csv").read_text() == expected


def test_parquet_keeps_its_types(tmp_path):
    table = pa.table(
        {
            "big": pa.array([2**62 + 1, None]),
            "real": pa.array([float("nan"), 0.5], pa.float32()),
            "gaps": pa.array([None, 0.5]),
            "text": pa.array(["1", None]),
            "level": pa.array(["b", "a"], pa.dictionary(pa.int8(), pa.string(), ordered=True)),
            "day": pa.array([datetime.date(1, 1, 1), None]),
            "time": pa.array([1, None], pa.timestamp("ns", "UTC")),
            "money": pa.array([Decimal("1.50"), None]),
            "nested": pa.array([[1], None]),
        }
    )
    pq.write_table(table, tmp_path / "in.parquet")
    write_table(read_table(tmp_path / "in.parquet"), tmp_path / "out.parquet")
    before, after = (pq.read_table(tmp_path / name) for name in ("in.parquet", "out.parquet"))
    assert after.schema == before.schema
    assert str(after.to_pydict()) == str(before.to_pydict())


def test_a_large_parquet_file_is_packed_and_written_back_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_PACKED_ABOVE_ROWS", 10)
    table = pa.table({"a.b": ["v", "u", None] * 20, "a": [{"c": 1}] * 60})
    pq.write_table(table, tmp_path / "in.parquet", row_group_size=7)
    frame = read_table(tmp_path / "in.parquet")
    assert frame["a.b"].dtype == "category"
    write_table(frame, tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").equals(table)


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def test_a_workbook_is_read_from_its_first_table_and_keeps_its_values(tmp_path):
    rows = [["Title"], [], ["x", "code", "day"], ["a", 7, datetime.datetime(2024, 1, 5)]]
    rows += [[None, "007", None], [], ["b", 1.5, True]]
    book = workbook(tmp_path / "in.xlsx", [["Notes"], ["none"]], rows)
    book.worksheets[1].merge_cells("A4:A5")
    book.worksheets[1]["B4"].number_format = "000"
    book.save(tmp_path / "in.xlsx")
    frame = read_table(tmp_path / "in.xlsx")
    assert frame["x"].tolist() == ["a", "a", "b"]
    write_table(frame, tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    rows[4][0] = "a"
    assert [list(row) for row in sheet.values] == [row + [None] * (3 - len(row)) for row in rows]
    assert sheet["B4"].number_format == "000"
    assert list(read_table(tmp_path / "in.xlsx", "Sheet").columns) == ["Notes"]


def test_no_label_becomes_a_formula_or_an_error(tmp_path):
    labels = ["=1+1", "+A1", "@SUM(1)", "#N/A", '=HYPERLINK("x")']
    write_table(pd.DataFrame({"=x": labels}), tmp_path / "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [(t, "s") for t in ["=x", *labels]]


def test_what_a_workbook_cannot_hold_or_does_not_show_is_refused(tmp_path):
    with pytest.raises(InputError, match="control character"):
        write_table(pd.DataFrame({"x": ["a\x07b"]}), tmp_path / "out.xlsx")
    assert not os.listdir(tmp_path)
    workbook(tmp_path / "in.xlsx", [["x", "y"], ["a", 1], ["b", "=B2+1"]])
    with pytest.raises(InputError, match="B3 holds a formula with no saved value"):
        read_table(tmp_path / "in.xlsx")


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "full"), InputError)],
)
def test_a_failed_write_leaves_the_earlier_file_whole(failure, raised, tmp_path):
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(raised), atomic(tmp_path / "out.csv") as draft:
        draft.write_text("half")
        raise failure
    assert os.listdir(tmp_path) == ["out.csv"]
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_a_replaced_file_keeps_its_permissions_and_links(tmp_path):
    (tmp_path / "private.csv").touch(0o600)
    (tmp_path / "link.csv").symlink_to("private.csv")
    write_table(pd.DataFrame({"x": [1]}), tmp_path / "link.csv")
    assert (tmp_path / "private.csv").read_text() == "x\n1\n"
    assert (tmp_path / "private.csv").stat().st_mode & 0o777 == 0o600
    with pytest.raises(InputError, match="no folder"):
        write_table(pd.DataFrame({"x": [1]}), tmp_path / "absent" / "out.csv")


def test_a_line_end_within_quotes_is_read_in_a_file_of_many_blocks(tmp_path):
    rows, text = 40_000, "first\n" * 20 + "last"
    (tmp_path / "t.csv").write_text("x,y\n" + f'a,"{text}"\n' * rows)
    assert er.read_table(tmp_path / "t.csv")["y"].value_counts().to_dict() == {text: rows}
