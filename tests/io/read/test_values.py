from datetime import datetime, timezone

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from countwise.io.read.times import format_of_digits

pytestmark = pytest.mark.usefixtures("any_batch_size")


@pytest.fixture
def column(save, read):
    """Reads cells as one column of a semicolon-separated file."""

    def column(role, cells, **options):
        path = save("n;v\n" + "".join(f"1;{cell}\n" for cell in cells))
        return read(path, {"v": role}, **options)[0]

    return column


def test_keys_keep_their_spelling(column):
    keys = ["007", "7", "NA", "nan", "None", "1e5", "TRUE", "a  b"]
    assert column("key", [*keys, "", " "]) == [*keys, None, None]


def test_ids_are_trimmed_and_text_is_not(column):
    assert column("id", [" 007 "]) == ["007"]
    assert column("text", [" 007 "]) == [" 007 "]


def test_decimal_commas_in_keys(column):
    assert column("key", ["a,b", "2", "1,5"], decimal=",") == ["a,b", "2", "1.5"]
    assert column("key", ["1,5", "2"], decimal=".") == ["1,5", "2"]
    with pytest.raises(ValueError, match=r"row 2.*--decimal ','.*--decimal '\.'"):
        column("key", ["1,5", "2"])
    assert column("key", ["1,5", "a,b", "c"]) == ["1,5", "a,b", "c"]


@pytest.mark.parametrize("gap", ["NaN", "NA", "NULL", "#N/A", "nan", "None", "n/a", r"\N", "?"])
@pytest.mark.parametrize("others", [["0", "1"], ["True", "False"], ["yes", "no"]])
def test_a_missing_label_by_any_name_is_refused(column, gap, others):
    with pytest.raises(ValueError, match=r"row 4.*the label is missing"):
        column("label", [*others, gap])
    with pytest.raises(ValueError, match=r"row 2.*the label is missing"):
        column("label", [gap, gap, *others])
    with pytest.raises(ValueError, match="the label is missing"):
        column("label", [gap], known_labels=[0, 1])


def test_na_is_a_class_among_words_or_once_declared(column):
    assert column("label", ["NA", "NA", "EU", "None"]) == ["NA", "NA", "EU", "None"]
    assert column("label", ["0", "NA"], known_labels=["0", "1", "NA"]) == ["0", "NA"]
    with pytest.raises(ValueError, match="the label is missing"):
        column("label", ["EU", "#N/A"])


def test_labels_in_scientific_notation(column):
    cells = ["1E+00", "0.000000000000000000e+00", "-1e+00", "2.5E-01", "1E5"]
    assert column("label", cells) == ["1", "0", "-1", "0.25", "1E5"]
    assert column("label", ["1E+00"], known_labels=["1E+00"]) == ["1E+00"]


def test_labels_that_differ_in_case(column):
    labels = ["Yes", "no", "yes", "NO"]
    with pytest.raises(ValueError, match=r"row 4.*'yes' and 'Yes'.*--lowercase-labels"):
        column("label", labels)
    assert column("label", labels, lowercase_labels=True) == ["yes", "no", "yes", "no"]


def test_labels_take_the_spelling_of_a_model(column):
    with pytest.raises(ValueError, match="--lowercase-labels"):
        column("label", ["YES"], known_labels=["Yes"])
    assert column("label", ["YES"], known_labels=["Yes"], lowercase_labels=True) == ["Yes"]


@pytest.mark.parametrize("role", ["label", "number", "time"])
def test_a_missing_value_is_refused(column, role):
    with pytest.raises(ValueError, match=f"row 4, column 'v': the {role} is missing"):
        column(role, ["1", "2", " "])


def test_numbers(column):
    assert column("number", [" 1.5", "+2", "−3", "1e3", "1,234.5"]) == [1.5, 2, -3, 1000, 1234.5]
    assert column("number", ["1,5", "1.234,5", "1 234"], decimal=",") == [1.5, 1234.5, 1234]


@pytest.mark.parametrize(
    ("cell", "decimal", "message"),
    [
        ("1,5", ".", "--decimal ','"),
        ("1,234", None, "--decimal ','.*--decimal '.'"),
        ("18,06 €", None, "--decimal ','"),
        ("5 $ 5", None, "is not a number"),
        ("1.5", ",", r"--decimal '\.'"),
        ("five", ".", "'five' is not a number"),
        ("inf", ".", "not a finite number"),
    ],
)
def test_unclear_numbers_are_refused(column, cell, decimal, message):
    with pytest.raises(ValueError, match=f"row 3.*{message}"):
        column("number", ["1", cell], decimal=decimal)


MOMENTS = [datetime(2024, 1, 25, 15, 30), datetime(2024, 2, 1, 0, 5), datetime(2023, 12, 3, 12)]


@pytest.mark.parametrize(
    "layout",
    [
        "%Y-%m-%dT%H:%M:%S",
        "%Y-%m-%d %H:%M:%SZ",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%d.%m.%Y, %H:%M:%S",
        "%m/%d/%Y %I:%M %p",
        "%d-%b-%Y %H:%M",
        "%B %d, %Y %I:%M%p",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%Y%m%dT%H%M%S",
        "%Y%m%dT%H%MZ",
        "%d/%b/%Y:%H:%M:%S +0000",
    ],
)
def test_date_spellings(column, layout):
    zone = timezone.utc if layout.endswith(("Z", "GMT", "+0000")) else None
    expected = [moment.replace(tzinfo=zone) for moment in MOMENTS]
    assert column("time", [moment.strftime(layout) for moment in MOMENTS]) == expected


def test_offsets_become_utc(column):
    cells = ["2024-01-25T17:30:00+02:00", "31 Jan 2024 19:05 -0500"]
    assert column("time", cells) == [moment.replace(tzinfo=timezone.utc) for moment in MOMENTS[:2]]


def test_numbers_are_times(column):
    assert column("time", ["10", "9.5"]) == [10, 9.5]


def test_an_ambiguous_date_is_settled_by_the_suggested_format(column):
    cells = ["01/02/2024 00:05"]
    with pytest.raises(ValueError, match="--time-format '%d/%m/%Y %H:%M' or '%m/%d/%Y %H:%M'"):
        column("time", cells)
    assert column("time", cells, time_format="%d/%m/%Y %H:%M") == [MOMENTS[1]]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["25/01/2024", "26/01/2024", "01/27/2024"], "row 4.*another order"),
        (["2024-01-25", "2024-02-30"], "row 3.*--time-format"),
        (["1/2/24"], "--time-format"),
        (["2024-01-25 10:00", "2024-01-25 10:00Z"], "row 3.*UTC offset"),
    ],
)
def test_unclear_times_are_refused(column, cells, message):
    with pytest.raises(ValueError, match=message):
        column("time", cells)


@pytest.mark.parametrize("key", ["cafe\u0301", "a\xa0b"])
def test_keys_are_trimmed_and_not_normalized(save, read, key):
    assert read(save(f"k,n\n\xa0{key},1\n"), {"k": "key"}) == [[key]]


def test_amounts_of_money(column):
    dollars = ["- $220.00", "$5", "-$1,234.50", "$-3", "($7.25)", "+ $ 2", "4", "(1)"]
    assert column("number", dollars) == [-220, 5, -1234.5, -3, -7.25, 2, 4, -1]
    assert column("number", ["$1,234"], decimal=".") == [1234]
    assert column("number", ["18,06 €", "-1.234,5\xa0€", "€3"], decimal=",") == [18.06, -1234.5, 3]
    assert column("optional number", ["12 EUR", "NA"]) == [12, None]
    with pytest.raises(ValueError, match=r"row 11.*another currency"):
        column("number", ["$1"] * 9 + ["€1"])
    with pytest.raises(ValueError, match=r"row 3.*another currency"):
        column("number", ["$1", "2 €"])


def test_amounts_as_ledgers_write_them(column):
    assert column("number", ["220.50-", "$1,200.00-", " $-   ", "$ 3"]) == [-220.5, -1200, 0, 3]
    assert column("number", ["₹1,20,000.50", "12,34,56,789"]) == [120_000.5, 123_456_789]
    assert column("number", ["- €", "1.200,50-"], decimal=",") == [0, -1200.5]
    for cell in ("-", "1,2,000", "3-4"):
        with pytest.raises(ValueError, match="row 2"):
            column("number", [cell])


def test_a_point_in_an_amount_may_separate_thousands(column):
    with pytest.raises(ValueError, match=r"row 3.*--decimal ','"):
        column("number", ["950 €", "1.234 €"])
    assert column("number", ["950 €", "1.234 €"], decimal=",") == [950, 1234]
    assert column("number", ["$3.499"], decimal=".") == [3.499]
    assert column("number", ["$0.125", "3.499", "$1,000.125"]) == [0.125, 3.499, 1000.125]


@pytest.mark.parametrize(
    ("numbers", "layout"),
    [
        ([20240130, 20240201], "%Y%m%d"),
        ([240130, 240201], "%y%m%d"),
        ([202312, 202401], "%Y%m"),
        ([1022024, 30012024], "%d%m%Y"),
        ([1302024, 2012024], "%m%d%Y"),
        ([240130, 240132], None),
        ([1_000_000, 1_000_001], None),
        ([1_700_000_000], None),
    ],
)
def test_numbers_that_look_like_dates(numbers, layout):
    assert format_of_digits(pa.array(numbers)) == layout


def test_unix_times_in_any_unit(column):
    moment = datetime(2024, 3, 1, 10, 0, 0, 250_000, timezone.utc)
    cells = ["1709287200.25", "1709287200250", "1709287200250000"]
    assert column("time", cells, time_format="%s") == [moment] * 3
    assert column("time", ["1709287200250000999"], time_format="%s") == [moment]


def test_serial_days_of_a_spreadsheet(column):
    assert column("time", ["45316.645833"], time_format="excel") == MOMENTS[:1]


def test_dates_as_digits(column):
    assert column("time", ["20240130"], time_format="%Y%m%d") == [datetime(2024, 1, 30)]
    assert column("time", ["20240130"], time_format="number") == [20240130]
    for cell, layout in (("2024111", "%Y%m%d"), ("2024-01-30 130", "%Y-%m-%d %H%M")):
        with pytest.raises(ValueError, match="does not fit"):
            column("time", [cell], time_format=layout)


def test_rows_without_a_time_can_be_left_out(save, read):
    path = save("k,t\na,2024-01-01\nb,\nc,NaT\nd,2024-01-02\n")
    with pytest.raises(ValueError, match=r"row 3.*--skip-missing-times"):
        read(path, {"k": "key", "t": "time"})
    assert read(path, {"k": "key", "t": "time"}, skip_missing_times=True)[0] == ["a", "d"]
    assert "skipped 2 rows without a time" in read.notes


def test_one_clear_date_settles_the_other_files_and_columns(save, read):
    times, third = {"t": "time", "u": "optional time"}, datetime(2024, 2, 3)
    early, late = save("t,u\n03.02.2024,\n", "a.csv"), save("t,u\n03.02.2024,25.02.2024\n", "b.csv")
    assert read([early, late], times)[0] == [third, third]
    for other in ("t,u\n02/25/2024,\n", "t,u\n25.02.2024,02.25.2024\n"):
        with pytest.raises(ValueError, match=r"a\.csv, row 2.*day or the month first"):
            read([early, save(other, "c.csv")], times)


def test_a_date_column_and_a_clock_column(save, read, tmp_path):
    path = save("Day,clock\n25.01.2024,3:30 PM\n01.02.2024 00:00,00:05:00\n")
    assert read(path, {"day + clock": "time"}) == [MOMENTS[:2]]
    typed = {"day": [datetime(2024, 1, 25)], "clock": [MOMENTS[0].time()]}
    pq.write_table(pa.table(typed), tmp_path / "x.parquet")
    assert read(tmp_path / "x.parquet", {"day + clock": "time"}) == [MOMENTS[:1]]
    with pytest.raises(ValueError, match=r"row 2.*the time is missing"):
        read(save("day,clock\n2024-01-01,\n"), {"day + clock": "time"})
