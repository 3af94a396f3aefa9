import csv
import io
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

NAME = "=[red]'; DROP TABLE t; --\x1b[2J"
VALUES = ["=1+1", "@SUM(A1)", "-2+3", "'quoted", "\x1b]0;title\x07", "[/b]", 'a,"b"\nc', "\u202eab"]


@pytest.fixture(autouse=True)
def model(run, write, _in_an_empty_folder):
    labels = ["+\x1b[31m", "[blink]"] * 4
    write("rows.csv", {NAME: VALUES * 5, "y": labels * 5})
    return run("build rows.csv --label y -o model.cw", f"--categorical={NAME}")


def test_the_terminal_gets_no_control_characters(run, model):
    outputs = [
        model.err,
        run("explain model.cw").out,
        run("explain model.cw --", *(f"{NAME}={value}" for value in VALUES)).out,
        run("build rows.csv --text absent -o x.cw", code=1).err,
        run("build rows.csv -o x.cw", code=2).err,
    ]
    for text in outputs:
        assert text.replace("\n", "").isprintable()
        assert "[red]'; DROP" in text
    assert outputs[2].count("Seen in 5 rows") == len(VALUES)


def test_no_csv_cell_is_a_formula(run):
    run("export model.cw -o counts.csv")
    written = run("transform model.cw rows.csv --allow-counted", f"--id={NAME}").out
    for text in (written, Path("counts.csv").read_text(encoding="utf-8")):
        cells = [cell for row in csv.reader(io.StringIO(text)) for cell in row]
        assert {"'=1+1", "'@SUM(A1)", "'-2+3", f"'{NAME}"} < set(cells)
        assert not [cell for cell in cells if cell.startswith(("=", "@", "+"))]


@pytest.mark.parametrize("name", ["counts.csv", "counts.parquet"])
def test_counts_import_unchanged(run, features, name):
    run(f"export model.cw -o {name}")
    run(f"import {name} -o back.cw --label y")
    expected = features("transform model.cw rows.csv --allow-counted")
    assert_array_equal(features("transform back.cw rows.csv --allow-counted"), expected)
    assert run("explain back.cw").out == run("explain model.cw").out
