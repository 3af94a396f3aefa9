"""The compiled splitter against `Dialect.records` and Python's own writer."""

import csv
import io
import random

import pytest

from countwise.io.read.dialect import QUOTED_EMPTY, Dialect, QuoteError
from countwise.io.read.splitter import Records

PIECES = ["a", "é", " ", ",", ",", '"', '"', '""', "\n", "\n", "\r\n", "\r", "x" * 61, "\0"]


def rows_of(records, width, quoted_is_text=False):
    columns = records.columns(range(width), quoted_is_text)
    for column in columns:
        column.validate(full=True)
    return [list(row) for row in zip(*(column.to_pylist() for column in columns), strict=True)]


@pytest.mark.parametrize("quote", ["double", "backslash", "none"])
@pytest.mark.parametrize("width", [1, 2, 3])
def test_it_reads_the_start_of_any_text_as_the_oracle_does(quote, width):
    rng, dialect, n_rows = random.Random(width), Dialect(",", quote), 0
    for _ in range(4000):
        text = "".join(rng.choices(PIECES, k=rng.randrange(14))) + rng.choice("\n\r")
        records = Records(text.encode(), dialect, width)
        rest = records.rest.decode()
        assert text.endswith(rest)
        expected = []
        try:
            for cells, end in dialect.records(text):
                if end <= len(text) - len(rest):
                    expected.append([c if c or c is QUOTED_EMPTY else None for c in cells])
        except QuoteError:
            assert records.rest
        assert len(expected) == len(records.numbers) + records.n_empty
        numbers = records.numbers.tolist()
        assert rows_of(records, width, True) == [expected[number] for number in numbers]
        assert all(row == [None] for i, row in enumerate(expected) if i not in numbers)
        n_rows += len(numbers)
    assert n_rows > 100


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("delimiter", [",", "\t", " "])
def test_it_reads_all_that_a_csv_writer_writes(quoting, delimiter):
    rng, file = random.Random(0), io.StringIO()
    rows = [["".join(rng.choices(PIECES[:-1], k=k)) for k in (0, 1, 9, 2)] for _ in range(700)]
    csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(rows)
    records = Records(file.getvalue().encode(), Dialect(delimiter, "double"), 4)
    assert not records.rest
    assert rows_of(records, 4) == [[cell or None for cell in row] for row in rows]
