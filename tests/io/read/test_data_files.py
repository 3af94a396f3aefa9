"""Naming files, and reading several as one table."""

import gzip
import hashlib
import subprocess
import sys
import tracemalloc

import pytest

from countwise.io.options import ReadOptions
from countwise.io.read import lines as _lines
from countwise.io.read import source as _source
from countwise.io.read.data_files import DataFiles
from countwise.io.read.delimited import Delimited

A = {"a": "key"}


def test_a_glob_is_read_in_order_and_each_file_once(save, read, tmp_path):
    save("b;A\nx;2\n", "day2.csv")
    save('{"a": 3}', "day3.jsonl")
    first = save("a,b\n1,x\n", "day1.csv")
    assert read([tmp_path / "day*", first], A) == [["1", "2", "3"]]
    assert "day1.csv is named more than once" in read.notes


def test_brackets_in_a_file_name(save, read):
    assert read(save("a\n1\n", "data [1].csv"), A) == [["1"]]


def test_paths_that_cannot_be_read(save, read, tmp_path):
    with pytest.raises(FileNotFoundError, match="nothing"):
        read(tmp_path / "nothing*.csv", A)
    with pytest.raises(ValueError, match="holds no data files"):
        read(tmp_path, A)
    with pytest.raises(ValueError, match="--format"):
        read(save("a\n1\n", "export"), A)
    assert read(tmp_path / "export", A, format="csv") == [["1"]]


def test_all_headers_are_checked_before_the_first_batch(save):
    files = DataFiles([str(save("a\n1\n")), str(save("b\n1\n", "late.csv"))], ReadOptions())
    with pytest.raises(ValueError, match=r"late\.csv: There is no column 'a'"):
        files.batches([("a", "key")])


def test_names_and_size(save):
    files = DataFiles([str(save("Title\n\n ZIP ,Note,\n1,x,\n2,y,\n"))], ReadOptions())
    assert files.names == ["ZIP", "Note"]
    assert files.real_names(["note", "zip"]) == ["Note", "ZIP"]
    assert files.rows_hint() == 2


def test_a_column_in_two_roles(save):
    files = DataFiles([str(save("a,b\n 1,x\n"))], ReadOptions())
    [batch] = files.batches([("a", "text"), ("a", "number")])
    assert [column.to_pylist() for column in batch] == [[" 1"], [1.0]]


@pytest.mark.parametrize(
    "option",
    [
        {"format": "xml"},
        {"encoding": "ansi-ish"},
        {"delimiter": "::"},
        {"header_row": 0},
        {"quote": "'"},
        {"names": " ,"},
        {"total_row": "drop"},
    ],
)
def test_a_bad_option_names_its_flag(option):
    with pytest.raises(ValueError, match="--" + next(iter(option)).replace("_", "-")):
        ReadOptions(**option)


def test_memory_does_not_follow_the_rows(save, monkeypatch):
    monkeypatch.setattr(_lines, "BLOCK_BYTES", 1 << 16)
    monkeypatch.setattr(_source, "BATCH_ROWS", 5000)
    monkeypatch.setattr(_source, "KEPT_BYTES", 1 << 16)
    path = save("a,b\n" + '12345,"some, text"\n' * 400_000)
    batches = DataFiles([str(path)], ReadOptions()).batches([("a", "key"), ("b", "text")])
    tracemalloc.start()
    sizes = [len(batch[0]) for batch in batches]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(sizes) == 400_000
    assert max(sizes) < 10_000
    assert peak < path.stat().st_size / 5


def test_loads_no_library_that_is_slow_to_import():
    modules = "countwise.io.read.data_files, countwise.io.write.features"
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sklearn", "pandas", "scipy.sparse", "joblib"} & set(loaded)


def test_a_checksum_follows_the_contents(save):
    text = b"a\n1\n"
    paths = [save(text), save(gzip.compress(text), "b.csv.gz"), save("a\n2\n", "c.csv")]
    files = DataFiles(list(map(str, paths)), ReadOptions())
    plain, packed, other = map(files.checksum, paths)
    assert plain == packed == f"sha256:{hashlib.sha256(text).hexdigest()}" != other


def test_some_of_the_files(save):
    paths = [save("a\n1\n"), save("a\n2\n3\n", "b.csv"), save("a\n", "c.csv")]
    files = DataFiles(list(map(str, paths)), ReadOptions())
    assert not list(files.only([]).batches([("a", "key")]))
    some = files.only(paths[1:])
    for _ in range(2):
        assert [batch[0].to_pylist() for batch in some.batches([("a", "key")])] == [["2", "3"]]


@pytest.mark.usefixtures("any_batch_size")
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("last", ["x", '5" nail'])
def test_verbatim_cells(save, end, last):
    cells = ["", " a ", "a\r\nb\r", "\r", "\n", "007", 'a"b']
    quoted = ['"' + cell.replace('"', '""') + '"' for cell in cells]
    lines = ['n," v\r"', *(f"1,{cell}" for cell in [*quoted, "", last])]
    files = DataFiles([str(save(end.join(lines)))], ReadOptions())
    assert files.verbatim_names == ["n", " v\r"]
    batches = files.batches([(name, "verbatim") for name in files.verbatim_names])
    assert [cell for batch in batches for cell in batch[1].to_pylist()] == [*cells, None, last]


@pytest.mark.parametrize(("room", "n_readings"), [(1 << 20, 2), (10, 3)])
def test_a_small_file_is_parsed_once(tmp_path, monkeypatch, room, n_readings):
    path, readings, pieces = tmp_path / "rows.csv", [], Delimited.pieces
    path.write_text("a,b,c\n1,2,3\n4,5,6\n")
    monkeypatch.setattr(_source, "KEPT_BYTES", room)
    monkeypatch.setattr(Delimited, "pieces", lambda *given: readings.append(1) or pieces(*given))
    files = DataFiles([str(path)], ReadOptions())
    files.real_names(["a", "b", "c"])
    expected = {"a": ["1", "4"], "b": ["2", "5"], "c": ["3", "6"]}
    for names in ("ab", "ba", "ca"):
        (batch,) = files.batches([(name, "key") for name in names])
        assert [column.to_pylist() for column in batch] == [expected[name] for name in names]
    assert len(readings) == n_readings
