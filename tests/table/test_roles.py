"""The roles that columns get, and what the user can say about them."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from raw_rows import ROLES, raw_rows

import countwise as cw

ROWS, N = raw_rows(), 300
RNG = np.random.default_rng(1)
Y, NOISE = RNG.integers(0, 2, N), RNG.normal(size=N)


def fitted(column, y=Y, **params):
    return cw.TableFeaturizer(**params).fit({"it": column, "noise": NOISE}, y)


def entry_of(table):
    return next(entry for entry in table.summary() if entry["column"] == "it")


def features_of(table, values):
    found = table.transform({"it": values, "noise": [0.0] * len(values)})
    return dict(zip(table.get_feature_names_out(), found.T, strict=True))


def cycle(*values):
    return [values[i % len(values)] for i in range(N)]


@pytest.mark.parametrize(
    "convert",
    [lambda rows: rows, pl.from_pandas, pa.Table.from_pandas, lambda rows: rows.astype(object)],
    ids=["pandas", "polars", "arrow", "objects"],
)
def test_each_kind_of_column_gets_its_role_in_any_frame(convert):
    table = cw.TableFeaturizer(label="fraud")
    features = table.fit_transform(convert(ROWS))
    assert table.roles_ == ROLES
    assert_allclose(features, cw.TableFeaturizer(label="fraud").fit_transform(ROWS), atol=1e-12)


def test_the_order_of_rows_does_not_matter():
    a, b = (cw.TableFeaturizer(label="fraud").fit(rows) for rows in (ROWS, ROWS[::-1]))
    assert repr(a.summary()) == repr(b.summary())


@pytest.mark.parametrize(
    ("column", "role", "reason"),
    [
        ([None] * N, "drop", "empty"),
        ([np.nan] * N, "drop", "empty"),
        (cycle("", "  "), "drop", "empty"),
        (cycle([], None), "drop", "empty"),
        (cycle("yes", None), "category", "1 different"),
        (cycle({"a": 1}, {"a": 2}), "drop", "nested"),
        (pa.array(cycle({"a": 1}, {"a": 2})), "drop", "nested"),
        (cycle([[1]], [[2]]), "drop", "nested"),
        (cycle(["a"], "b"), "drop", "mixes lists"),
        (cycle("b", ["a"]), "drop", "nested"),
        (cycle(1j, 2j), "drop", "neither"),
        (cycle([0.5, 0.1], [0.2, 0.3]), "drop", "measurements"),
        (cycle(["a", "b"], [], ["c"]), "list", "3 different"),
        (cycle(1, "a", 2.5, None, dt.date(2020, 1, 1)), "category", "4 different"),
        ([*NOISE[3:].round(3), "unknown", "NA", "unknown"], "number", "such as 'unknown'"),
        ([*NOISE[1:], np.inf], "number", "such as 'inf'"),
        ([f"{i},{i % 90 + 10} €" for i in range(N)], "number", "300 different numbers"),
        (cycle("1.5", "NA", "2.5", "7"), "number", "numbers"),
        (cycle(Decimal("1.5"), Decimal(2), Decimal(3)), "number", "numbers"),
        (cycle(1e30, 2e30, 3e30), "number", "whole numbers"),
        (np.array(cycle(2**60, 2**60 + 1, 2**60 + 2)), "category", "3 different"),
        (2**60 + RNG.integers(0, 2**50, N), "number", "whole numbers"),
        ([10**400, *NOISE[1:]], "drop", "an id"),
        (cycle("007", "008", "010"), "category", "3 different"),
        (cycle("1.2.10", "1.3.11", "2.1.12"), "category", "3 different"),
        (cycle("01/02/2024", "03/04/2024"), "category", "cannot be told apart"),
        (cycle("1/2/24", "3/25/24"), "date", "2024-01-02 to 2024-03-25"),
        ([*cycle("2024-01-02", "1700-05-06")[1:], "0000-00-00"], "date", "count as missing"),
        (cycle("08:30", "17:45:10", "9:05"), "number", "hours"),
        (pd.to_timedelta(np.arange(N) % 50, "h"), "number", "hours"),
        (RNG.permutation(2 * N)[:N] + 5000, "drop", "row number"),
        (np.sort(RNG.permutation(10 * N)[:N]), "drop", "row number"),
        ([f"ORD-{i:05}" for i in np.argsort(np.argsort(Y))], "drop", "row number"),
        (10_000 + RNG.permutation(N) * 4, "number", "whole numbers"),
        ([f"{y}{RNG.integers(9)}{i:03}" for i, y in enumerate(Y)], "code", "beginnings"),
        ([f"{RNG.integers(2**62):x}-{4444 * y}" for y in Y], "short text", "characters"),
        (np.where(NOISE > 0, "not asked", NOISE.round(3)), "number", "such as 'not asked'"),
        (
            [f"नमस्ते दुनिया {chr(0x915 + i % 30)}{chr(0x915 + i // 30)}" for i in range(N)],
            "short text",
            "3 words",
        ),
        (RNG.integers(0, 10**9, N), "number", "whole numbers"),
    ],
)
def test_any_column_gets_a_role_or_a_reason(column, role, reason):
    column = column.to_series() if isinstance(column, pd.Index) else column
    table = fitted(column)
    assert entry_of(table)["role"] == role
    assert reason in entry_of(table)["reason"]
    assert not np.isinf(table.transform({"it": column, "noise": NOISE})).any()


@pytest.mark.parametrize(
    ("column", "y"),
    [(Y, Y), (np.where(Y, "paid", "due"), Y), (np.exp(NOISE[::-1]), NOISE[::-1])],
    ids=["equal", "in other words", "before its logarithm"],
)
def test_a_copy_of_the_label_is_left_out(column, y):
    with pytest.warns(UserWarning, match="gives the label away"):
        assert fitted(column, y).roles_["it"] == "drop"


@pytest.mark.parametrize("n", [16, 40, 99])
def test_a_copy_of_the_label_is_noticed_in_a_small_table(n):
    y, amounts = np.arange(n) % 2, NOISE[:n]
    gapped = np.where(np.arange(n) % 7, -amounts, np.nan)
    for copy, label in [(y, y), (np.where(y, "paid", "due"), y), (gapped, np.exp(amounts))]:
        with pytest.warns(UserWarning, match="'it' is left out"):
            table = cw.TableFeaturizer().fit({"it": copy, "other": NOISE[-n:]}, label)
        assert table.roles_ == {"it": "drop", "other": "number"}


def test_a_match_that_may_be_chance_is_no_copy():
    assert cw.TableFeaturizer().fit({"it": list("aabb")}, [0, 0, 1, 1]).roles_["it"] == "category"


@pytest.mark.parametrize("learner", ["trees", "linear"])
@pytest.mark.parametrize("stray", ["unknown", np.inf, "-inf"])
def test_a_stray_value_after_the_fit_is_missing(stray, learner, tmp_path):
    table = fitted(NOISE[::-1].round(2), learner=learner)
    expected = table.transform({"it": [None, 1.5], "noise": [0, 0]})
    assert_array_equal(table.transform({"it": [stray, 1.5], "noise": [0, 0]}), expected)
    table.export_serving(tmp_path / "table.cws")
    for model in (table, cw.serving.load(tmp_path / "table.cws")):
        assert_array_equal(model.transform_one({"it": stray, "noise": 0}), expected[0])
    table.partial_fit({"it": [stray], "noise": [0]}, [1])


def test_a_column_of_other_words_is_refused():
    with pytest.raises(ValueError, match="'it' holds 'a', which is no number"):
        features_of(fitted(NOISE[::-1]), list("abcdefgh"))


def test_the_column_that_y_was_made_from_is_left_out():
    rows = ROWS.dropna(subset="amount")[["amount", "shop"]][:20]
    assert cw.TableFeaturizer().fit(rows, rows.amount > 30).roles_["amount"] == "drop"


@pytest.mark.parametrize(
    ("y", "kind"),
    [
        (cycle("a", "b", "c"), "classes"),
        (cycle(1.0, 2.0, 5.0), "classes"),
        (cycle(200, 404), "classes"),
        ([*[0] * (N - 3), 120, 45, 7], "numeric"),
        (cycle(0.5, 1.0, 2.0), "numeric"),
        (np.arange(N) % 50, "numeric"),
    ],
)
def test_the_kind_of_label_is_settled_and_shown(y, kind):
    table = fitted(RNG.choice(["a", "b"], N), y)
    assert table.target_type_ == kind
    assert next(iter(table.summary()))["role"] == f"label: {kind}"
    assert fitted(RNG.choice(["a", "b"], N), y, target_type="classes").target_type_ == "classes"


def test_the_parts_of_dates_equal_those_of_pandas():
    stamps = pd.Series(pd.to_datetime(RNG.integers(-2e9, 4e9, N), unit="s")).mask(NOISE > 2)
    expected = {
        "it_Time": (stamps - pd.Timestamp(0)) / pd.Timedelta(days=1),
        "it_Month": stamps.dt.month,
        "it_Day": stamps.dt.day,
        "it_DayOfYear": stamps.dt.dayofyear,
        "it_Weekday": stamps.dt.weekday + 1,
        "it_Hour": (stamps - stamps.dt.normalize()) / pd.Timedelta(hours=1),
    }
    in_tokyo = stamps.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    texts = [stamps.dt.strftime(layout) for layout in ("%F %T", "%d.%m.%Y %T", "%b %d, %Y %r")]
    for column in (stamps, stamps.astype(object), in_tokyo, in_tokyo.astype("string"), *texts):
        table = fitted(column)
        found = features_of(table, column)
        for name, values in expected.items():
            assert_allclose(found[name], values, atol=1e-9)
        one = table.transform_one({"it": column[0], "noise": 0})
        assert_array_equal(one, [values[0] for values in found.values()])


def test_a_missing_label_is_named_by_its_own_row():
    y = np.arange(30_000) / 7
    y[25_000:] = np.nan
    with pytest.raises(ValueError, match="row 25000"):
        cw.TableFeaturizer().fit({"shop": ["a", "b"] * 15_000}, y)


def test_repeated_ids_are_categories_by_their_name():
    rows = {"user_id": RNG.integers(0, 40, N), "age": RNG.integers(0, 40, N)}
    roles = cw.TableFeaturizer().fit(rows, Y).roles_
    assert roles == {"user_id": ("number", "category"), "age": "number"}


def test_two_dates_give_the_days_between():
    table = cw.TableFeaturizer(label="fraud").set_output(transform="pandas")
    days = table.fit_transform(ROWS)["sent_DaysAfter_paid"]
    assert days.between(1, 2).all()


def test_a_date_in_another_layout_is_refused():
    table = fitted(cycle("25/01/2024", "03/02/2024"))
    assert np.isnan(features_of(table, [None, "NA"])["it_Time"]).all()
    with pytest.raises(ValueError, match="'it' holds '01/25/2024', which is no date"):
        features_of(table, ["01/25/2024"])


@pytest.mark.parametrize("holder", [np.array, list])
def test_a_stray_value_outside_the_sample_is_missing(holder):
    n = 100_000
    rows = {"ratio": np.arange(n) % 77 / 7, "day": [f"2024-01-{10 + i % 20}" for i in range(n)]}
    rows["ratio"][5], rows["day"][7] = np.inf, "0000-00-00"
    rows["ratio"] = holder(rows["ratio"])
    features = cw.TableFeaturizer().fit_transform(rows, np.arange(n) % 3)
    assert np.flatnonzero(np.isnan(features).any(axis=1)).tolist() == [5, 7]


def test_consecutive_years_are_no_row_numbers():
    rows = {"year": np.arange(1950, 2020), "row": np.arange(70)}
    assert cw.TableFeaturizer().fit(rows, NOISE[:70]).roles_ == {"year": "number", "row": "drop"}


def test_one_column_is_overridden_and_the_rest_stay_automatic():
    given = {"store": "category", "note": "drop", "row": "number", "token": ["code"]}
    table = cw.TableFeaturizer(roles=given, label="fraud").fit(ROWS)
    assert table.roles_ == ROLES | given | {"token": "code"}
    assert table.transform(ROWS.drop(columns=["note", "site"])).shape[0] == len(ROWS)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"roles": {"shoop": "category"}}, "no column 'shoop'"),
        ({"roles": {"shop": "categorical"}}, "one or several of the roles"),
        ({"roles": {"shop": "date"}}, "cannot be read as dates"),
        ({"roles": {"shop": "number"}}, "cannot be a number"),
        ({"roles": {"shop": "list"}}, "'shop': it holds no lists"),
        ({"roles": {"fraud": "number"}}, "would leak"),
        ({"roles": dict.fromkeys(ROLES, "drop")}, "No column is left"),
        ({"roles": {"row": "drop"}, "text": ["note"]}, "cannot go with"),
        ({"learner": "linear", "text": ["note"]}, "cannot go with"),
        ({"vectorizer": {"shop": cw.TfidfVectorizer()}}, "role text"),
        ({"label": None}, "need a label"),
    ],
)
def test_a_wrong_wish_is_refused(params, message):
    with pytest.raises(ValueError, match=message):
        cw.TableFeaturizer(**{"label": "fraud"} | params).fit(ROWS)
