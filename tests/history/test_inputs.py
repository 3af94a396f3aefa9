"""Events as users have them, and the mistakes that they make."""

from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer

import countwise
from countwise import HistoryFeaturizer

DAYS = [datetime(2024, 3, day) for day in (28, 29, 30, 31)] + [datetime(2024, 4, 1)]
UTC_DAYS = [day.replace(tzinfo=timezone.utc) for day in DAYS]
EXPECTED = [[0, np.nan], [1, 86400], [1, 86400], [1, 86400], [1, 86400]]


def totals(**params):
    return HistoryFeaturizer("card", **{"time": "at", "windows": "2d"} | params)


@pytest.mark.parametrize(
    "times",
    [
        DAYS,
        UTC_DAYS,
        [day.date() for day in DAYS],
        [day.isoformat() for day in DAYS],
        [f" {day:%Y-%m-%d} " for day in DAYS],
        ["2024-03-28T01:00+01:00", "2024-03-28 19:00:00-0500", *map(str, UTC_DAYS[2:])],
        *(np.array(DAYS, f"M8[{unit}]") for unit in ("D", "h", "s", "ms", "us", "ns")),
        pd.Series(DAYS).dt.as_unit("s"),
        pd.Series(UTC_DAYS).dt.tz_convert("Europe/Berlin"),  # across a change of the clocks
        pd.Series(DAYS).astype("category"),
        pd.Series(DAYS).astype(str),
        pl.Series(DAYS).cast(pl.Date),
        pl.Series(UTC_DAYS).dt.convert_time_zone("Asia/Tokyo"),
        pa.chunked_array([DAYS[:2], DAYS[2:]]),
        pa.array(DAYS).cast(pa.date64()),
    ],
)
def test_every_form_of_a_date(times):
    history = totals()
    assert_array_equal(history.fit_transform({"card": ["a"] * 5, "at": times}), EXPECTED)
    cells = times.to_pylist() if hasattr(times, "to_pylist") else list(times)
    assert_array_equal([history.transform_one({"card": "a", "at": t}) for t in cells], EXPECTED)


@pytest.mark.parametrize(
    ("times", "window"),
    [
        ([1, 2, 3], 2),
        ([0.25, 0.5, 0.75], 0.5),
        ([-3, -2.0, Decimal(-1)], 2),
        (np.array([1, 2, 3], np.uint8), 2),
        (np.arange(3) + 1_700_000_000_000_000_000, 2),
        ([2**53, 2**53 + 1, 2**53 + 2], 2),
        (pd.to_datetime(np.arange(3) + 1_700_000_000_000_000_000).to_series(), "2ns"),
        ([f"2024-01-01 00:00:00.00000000{i}" for i in range(3)], np.timedelta64(2, "ns")),
    ],
)
def test_no_time_is_rounded(times, window):
    history = totals(windows=[window], features=["total"])
    assert history.fit_transform({"card": ["a"] * 3, "at": times}).tolist() == [[0], [1], [1]]
    assert [history.transform_one({"card": "a", "at": t})[0] for t in times] == [0, 1, 1]


def test_lengths_as_timedeltas_are_named_and_saved(tmp_path):
    history = totals(
        windows=[timedelta(hours=36), pd.Timedelta("90min")], keep=np.timedelta64(9, "D")
    )
    features = history.fit_transform({"card": ["a"] * 5, "at": DAYS})
    history.save(tmp_path / "history.cw")
    loaded = countwise.load(tmp_path / "history.cw")
    assert loaded.get_feature_names_out()[:2].tolist() == ["card_Total_36h", "card_Total_90min"]
    assert_array_equal(loaded.transform({"card": ["a"] * 5, "at": DAYS}), features)


def test_frames_in_and_out():
    X = pd.DataFrame({"card": [7, 7, 8], "at": DAYS[:3], "amount": [1, None, 3]}, index=[5, 3, 1])
    history = totals(values="amount", label_delay=0).set_output(transform="pandas")
    features = history.fit_transform(X, pd.Series([True, None, False]))
    assert features.index.tolist() == [5, 3, 1]
    assert features.card_Class001_Count_2d.tolist() == [0, 1, 0]
    for other in (pl.from_pandas(X), pa.table(X), X.to_dict("records"), X.astype({"card": str})):
        assert_array_equal(history.transform(other), features)
    both = make_column_transformer((clone(history), ["card", "at", "amount"]))
    assert_array_equal(both.fit_transform(X, [1, np.nan, 0]), features)


def test_a_key_that_lost_its_spelling_finds_its_history():
    history = totals(crosses=[("card", "zip")], features=["total"])
    history.fit({"card": ["007"], "zip": ["00501"], "at": DAYS[:1]})
    history.partial_fit_one({"card": 7, "zip": 501, "at": DAYS[0]})
    assert history.transform_one({"card": 7, "zip": 501.0, "at": DAYS[1]}).tolist() == [2, 2]
    assert history.transform({"card": [7], "zip": [501], "at": DAYS[1:2]}).tolist() == [[2, 2]]


GOOD = {"card": "a", "at": DAYS[1], "known": DAYS[2], "amount": 1.5}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"at": None}, "The time 'at'( in row 1)? is missing"),
        ({"at": pd.NaT}, "is missing"),
        ({"at": UTC_DAYS[1]}, "with a time zone, and other times are each a date without"),
        ({"at": "2024-03-29T00:00:00Z"}, "with a time zone"),
        ({"at": 17}, "is a number, and other times"),
        ({"at": "03/29/2024"}, "no ISO date"),
        ({"at": "2024-02-30"}, "no ISO date"),
        ({"at": date(9999, 12, 31)}, "not between the years"),
        ({"at": True}, "neither a date nor a number"),
        ({"known": DAYS[0]}, "'known'.* 2024-03-28 00:00:00, is before the event's time"),
        ({"known": None}, "The time 'known' is missing for the event in row"),
        ({"amount": np.inf}, "The value 'amount'( in row 1)? is inf"),
        ({"amount": "1,5"}, "must be a number"),
        ({"card": ["a"]}, "A category must be"),
        ({"card": {"a": 1}}, "A category must be"),
        ({"amount": {"a": 1}}, "must be a number"),
        ({"known": {"a": 1}}, "neither a date nor a number"),
    ],
)
def test_a_bad_event_is_named_and_changes_nothing(cells, message, tmp_path):
    history = totals(values="amount", label_time="known").fit([GOOD, GOOD], [0, 1])
    history.save(tmp_path / "before")
    with pytest.raises(ValueError, match=message):
        history.partial_fit([GOOD | {"card": "new"}, GOOD | cells], [0, 1])
    with pytest.raises(ValueError, match=message):
        history.partial_fit_one(GOOD | {"card": "new"} | cells, 1)
    history.save(tmp_path / "after")
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()


@pytest.mark.parametrize(
    "times", [pa.array([date(2024, 1, 1), date(9999, 12, 31)]), pl.Series([1.0, float("nan")])]
)
def test_typed_columns_are_checked_too(times):
    with pytest.raises(ValueError, match="The time 'at' in row 1"):
        totals().fit({"card": ["a", "a"], "at": times})


def test_a_row_without_a_label_needs_no_label_time():
    history = totals(label_time="known", classes=[0, 1], features=["counts"])
    history.fit([GOOD, GOOD | {"known": None}], [1, None])
    assert history.transform_one({"card": "a", "at": DAYS[3]}).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"windows": ["1m"]}, "could mean minutes or months"),
        ({"label_delay": "1M"}, "label_delay has '1M', which could mean"),
        ({"windows": "1y"}, "differ in length"),
        ({"windows": ["7"]}, "Write a number and a unit"),
        ({"windows": [7]}, "Give it a unit"),
        ({"windows": ["7d", "1w"]}, "the same length twice"),
        ({"windows": ["0d"]}, "holds nothing"),
        ({"label_delay": timedelta(-1)}, "from 0 to 146 years"),
        ({"keep": "1d"}, "shorter than the window 2d"),
        ({"default_label": 0}, "default_label=0 needs label_delay"),
        ({"default_label": 2, "label_delay": 0, "classes": [0, 1]}, "not among classes"),
        ({"distinct": "card"}, "part of every key"),
        ({"distinct": "amount", "windows": [], "half_lives": "1d"}, "needs a window"),
        ({"lookups": {"card": "amount"}}, "have a history"),
        ({"label": "card"}, "it would leak"),
        ({"label_time": "known", "values": "known"}, "not known at the time"),
        ({"time": "At"}, "Did you mean 'at'"),
        ({"time": "amount"}, "are numbers, whose unit is unknown"),
        ({"features": ["mean"]}, "give no column"),
    ],
)
def test_bad_parameters(params, message):
    with pytest.raises(ValueError, match=message):
        totals(**params).fit_transform([GOOD])


def test_the_label_cannot_be_a_value():
    X = pd.DataFrame({"card": "a", "at": DAYS, "fraud": [0, 1, 0, 0, 1]})
    with pytest.raises(ValueError, match="it would leak"):
        totals(values="fraud", label_delay="1d").fit(X, X.fraud)
    y = np.random.default_rng(0).integers(0, 2, 200)
    X = {"card": ["a"] * 200, "at": np.arange(200), "y": y}
    with pytest.raises(ValueError, match="The value 'y' is the label"):
        totals(values="y", windows=[5], label_delay=9).fit_transform(X, y.copy())


def test_pandas_offsets_are_lengths(tmp_path):
    X = {"card": ["a"] * 5, "at": DAYS}
    for windows in (pd.offsets.Day(3), [pd.offsets.Day(3)]):
        totals(windows=windows).fit(X).save(tmp_path / "history.cw")
        loaded = countwise.load(tmp_path / "history.cw")
        assert loaded.get_feature_names_out()[0] == "card_Total_3d"
        assert_array_equal(loaded.transform(X), totals(windows="3d").fit_transform(X))


def test_a_window_that_is_always_empty_is_pointed_out():
    with pytest.warns(UserWarning, match="steps of 1d, so a window of 12h, 1d is always empty"):
        totals(windows=["12h", "1d", "7d"]).fit({"card": ["a"] * 5, "at": DAYS})


def test_a_number_and_its_padded_text_are_one_key_in_either_order():
    for first, second in ((501, "00501"), ("00501", 501)):
        history = totals(features=["total"]).fit({"card": [first], "at": DAYS[:1]})
        history.partial_fit_one({"card": second, "at": DAYS[0]})
        history.partial_fit({"card": [second] * 2, "at": DAYS[:1] * 2})
        assert history.as_of({"card": [first], "at": DAYS[1:2]}).tolist() == [[4]]


def test_tables_that_cannot_merge():
    X, y = {"card": ["a"] * 5, "at": DAYS}, [0, 1, 0, 0, 1]
    history = totals(label_delay="7d").fit(X, y)
    assert history.merge(totals(label_delay="1w").fit(X)).transform(X)[1, 0] == 2
    for other, message in [
        (totals(label_delay="1d").fit(X, y), "label_delay is '7d' in one and '1d' in the other"),
        (clone(history).fit(X | {"at": UTC_DAYS}, y), "with a time zone in the other"),
        (clone(history).fit(X, [0.5] * 5), "classes and the other a numeric target"),
    ]:
        with pytest.raises(ValueError, match=message):
            history.merge(other)
    with pytest.raises(ValueError, match="half_lives"):
        history.merge(clone(history).fit(X, y), decay=0.5)


@pytest.mark.parametrize("huge", [10**400, -(10**400), Decimal("1e400")], ids=range(3))
def test_a_value_that_no_float_holds_is_refused(huge):
    history, row = totals(values="amount").fit([GOOD]), GOOD | {"amount": huge}
    for call in (history.fit, history.partial_fit, history.transform, history.as_of):
        with pytest.raises(ValueError, match="must be a number below"):
            call([row])
    for call in (history.partial_fit_one, history.transform_one):
        with pytest.raises(ValueError, match="must be a number below"):
            call(row)
    with pytest.raises(ValueError, match="fill_value"):
        totals(fill_value=huge).fit([GOOD])
