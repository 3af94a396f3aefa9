"""JSON Lines, Parquet and workbooks."""

import gzip
import sys
from datetime import date, datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

pytestmark = pytest.mark.usefixtures("any_batch_size")

AB = {"a": "key", "b": "text"}


def test_json_lines(save, read):
    text = '\ufeff{"a": 7, "b": "é"}\r\n\r\n{"b": null, "a": "007"}\n{"a": true}\n{"a": NaN}'
    expected = [["7", "007", "true", None], ["é", None, None, None]]
    assert read(save(text, "x.jsonl"), AB) == expected
    assert read(save(gzip.compress(text.encode()), "x.ndjson.gz"), AB) == expected


def test_a_json_field_may_first_appear_late(save, read):
    path = save('{"a": 1}\n' * 1200 + '{"b": "x"}\n', "x.jsonl")
    assert read(path, {"b": "text"}) == [[None] * 1200 + ["x"]]


@pytest.mark.parametrize("before", [1, 1200])
def test_a_json_field_may_change_its_case(save, read, before):
    path = save('{"a": 1}\n' * before + '{"A ": 2}\n', "x.jsonl")
    assert read(path, {"a": "key"}) == [["1"] * before + ["2"]]


def test_json_fields_of_one_record_stay_apart(save, read):
    path = save('{"a": 1, "A": 2}\n{"A": 3}\n', "x.jsonl")
    assert read(path, {"a": "key", "A": "key"}) == [["1", None], ["2", "3"]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"a": 1, "b": "cut', "not JSON"),
        ('[{"a": 1}]', "not a JSON object"),
        ('{"a": [1]}', "'a' holds a list"),
        ('{"b": "\\ud83d"}', "surrogate"),
    ],
)
def test_json_faults_are_named(save, read, line, message):
    with pytest.raises(ValueError, match=f"line 2: .*{message}"):
        read(save('{"a": 1, "b": "x"}\n' + line, "x.jsonl"), AB)


@pytest.fixture
def parquet(tmp_path):
    def parquet(**columns):
        pq.write_table(pa.table(columns), tmp_path / "x.parquet", row_group_size=2)
        return tmp_path / "x.parquet"

    return parquet


def test_parquet_keeps_types(parquet, read):
    path = parquet(
        n=[1, 2, None],
        kind=pa.array([" x", "", "y"]).dictionary_encode(),
        empty=[None] * 3,
        day=[date(2024, 1, 2)] * 3,
        row=[5, 6, 7],
    )
    roles = {"N": "key", "kind": "key", "empty": "text", "day": "time", "row": "id"}
    expected = [[1, 2, None], ["x", None, "y"], [None] * 3, [datetime(2024, 1, 2)] * 3, [5, 6, 7]]
    assert read(path, roles) == expected


def test_ids_of_different_types_become_text(parquet, save, read):
    assert read([parquet(a=[1]), save("a\nx\n")], {"a": "id"}) == [["1", "x"]]


@pytest.mark.parametrize("role", ["text", "key", "label", "number", "time"])
def test_parquet_lists_are_refused(parquet, read, role):
    with pytest.raises(ValueError, match="column 'a' holds list"):
        read(parquet(a=[[1]]), {"a": role})


def test_parquet_faults_are_named(parquet, save, read):
    with pytest.raises(ValueError, match=r"row 3.*label is missing"):
        read(parquet(a=[1.0, 0.0, float("nan")]), {"a": "label"})
    with pytest.raises(ValueError, match="UTF8"):
        read(parquet(a=pa.array([b"\xff"]).view(pa.string())), {"a": "text"})
    with pytest.raises(ValueError, match=r"cannot be read as Parquet.*--format"):
        read(save(parquet(a=[1]).read_bytes()[:-9], "cut.parquet"), AB)


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "x.xlsx")
        return tmp_path / "x.xlsx"

    return workbook


def test_workbook_cells(workbook, read):
    moment = datetime(2024, 1, 2, 3, 4)
    rows = [["a", "t"], [7, moment], ["007", moment.date()], [1.5, "2 Jan 2024"], [True, moment]]
    midnight = datetime(2024, 1, 2)
    assert read(workbook(data=rows), {"a": "key", "t": "time"}) == [
        ["7", "007", "1.5", "true"],
        [moment, midnight, midnight, moment],
    ]


def test_a_table_anywhere_in_a_workbook(workbook, read):
    rows = [[], [None, "Sales"], [], [None, " A", "B"], [None, 1, "x"], [], [None, 2]]
    path = workbook(blank=[], cover=[["Read me"]], data=rows)
    assert read(path, AB) == [["1", "2"], ["x", None]]
    for note in ("took row 4", "sheet 'data'", "1 empty row"):
        assert note in read.notes
    with pytest.raises(ValueError, match="row 7, column 'B'"):
        read(path, {"b": "label"})


def test_two_sheets_that_fit_need_the_flag(workbook, read):
    path = workbook(May=[["a", "b"], [1, "x"]], June=[["a", "b"], [2, "y"]])
    with pytest.raises(ValueError, match=r"'May', 'June'.*--sheet"):
        read(path, AB)
    assert read(path, AB, sheet="june") == read(path, AB, sheet="2") == [["2"], ["y"]]
    with pytest.raises(ValueError, match="no sheet 'July'"):
        read(path, AB, sheet="July")


def test_workbook_faults_are_named(workbook, save, read, monkeypatch):
    with pytest.raises(ValueError, match=r"cannot be read as a workbook.*--format"):
        read(save("a,b\n1,2\n", "renamed.xls"), AB)
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(ValueError, match=r"countwise\[excel\]"):
        read(workbook(data=[["a", "b"]]), AB)


def test_a_merged_cell_belongs_to_each_of_its_rows(workbook, read):
    rows = [[], ["a", "b"], ["north", "x"], [None, "y"], [None, "z"], ["Total", "3"]]
    path = workbook(data=[[None, *row] for row in rows])
    book = openpyxl.load_workbook(path)
    book.active.merge_cells("B3:B4")
    book.save(path)
    assert read(path, AB)[0] == ["north", "north", None, "Total"]
    assert "last row starts with 'Total'" in read.notes
