"""A row at time t, in a window w, sees what became known after t - w and before t."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from history_oracle import EVERYTHING, assert_follows_the_rule, random_events, row_of, take
from numpy.testing import assert_allclose, assert_array_equal

from countwise import HistoryFeaturizer

NAN = np.nan


def featurizer(**params):
    defaults = {"time": "at", "windows": [2, 7, "all", 20], "values": ["amount", "items"]}
    defaults |= {} if "label_time" in params else {"label_delay": 0}
    return HistoryFeaturizer(["card", "shop"], **defaults | {"features": EVERYTHING} | params)


def test_worked_example():
    X = {"card": ["a"] * 6, "at": [1, 2, 2, 5, 6, 9], "amount": [10, 20, 60, 30, 50, 10]}
    history = HistoryFeaturizer(
        "card",
        time="at",
        windows=[5],
        label_delay=3,
        values="amount",
        features=["total", "mean", "counts"],
    )
    expected = [
        [0, NAN, 0, 0],
        [1, 10, 0, 0],
        [1, 10, 0, 0],
        [3, 30, 0, 1],
        [3, 110 / 3, 2, 1],
        [2, 40, 2, 1],
    ]
    assert_array_equal(history.fit_transform(X, [1, 0, 0, 1, 0, 0]), expected)
    assert history.get_feature_names_out().tolist() == [
        "card_Total_5",
        "card_amount_Mean_5",
        "card_Class000_Count_5",
        "card_Class001_Count_5",
    ]


@pytest.mark.parametrize("n_classes", [2, 4, 0])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"label_delay": 3, "prior_coefficient": 5.0, "crosses": [("card", "shop")]},
        {"label_time": "known", "label_delay": 5, "default_label": 1, "half_lives": [3]},
        {"distinct": ["shop", "items"], "lookups": {"payer": "card"}, "id": "tx"},
        {"label_time": "known", "half_lives": [2, 30], "values": ["amount"]},
    ],
)
def test_agrees_with_a_look_at_every_pair(n_classes, params):
    X, y = random_events(seed=n_classes + len(params), n=80, n_classes=n_classes)
    history = featurizer(**params)
    features = history.fit_transform(X, y)
    assert_follows_the_rule(history, features, X, y)
    assert_allclose(featurizer(**params).fit(X, y).transform(X), features, rtol=1e-13)

    new, _ = random_events(seed=99, n=25, span=90)
    new["card"][0] = "unseen"
    assert_follows_the_rule(history, history.as_of(new), X, y, new)
    assert_array_equal(
        [history.transform_one(row_of(new, i)) for i in range(25)], history.as_of(new)
    )


def test_agrees_with_duckdb_windows_over_many_blocks_and_threads():
    rng, n = np.random.default_rng(0), 40_000
    rows = pd.DataFrame(
        {
            "card": rng.zipf(1.3, n) % 3000,
            "t": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 2000, n), "h"),
            "amount": rng.integers(1, 10**5, n) / 100,
            "y": rng.random(n) < 0.1,
            "id": range(n),
        }
    )
    expected = duckdb.sql(
        """
        SELECT count(*) OVER w, avg(amount) OVER w, stddev_samp(amount) OVER w,
               count(*) FILTER (NOT y) OVER late, count(*) FILTER (y) OVER late
        FROM rows WINDOW
          w AS (PARTITION BY card ORDER BY t
                RANGE BETWEEN INTERVAL 167 HOURS PRECEDING AND INTERVAL 1 HOUR PRECEDING),
          late AS (PARTITION BY card ORDER BY t
                RANGE BETWEEN INTERVAL 215 HOURS PRECEDING AND INTERVAL 49 HOURS PRECEDING)
        ORDER BY id
        """
    ).df()
    params = {"windows": "7d", "label_delay": "2d", "features": ["total", "mean", "std", "counts"]}
    one, two = (
        HistoryFeaturizer("card", time="t", values="amount", n_jobs=n_jobs, **params).fit_transform(
            rows, rows.y
        )
        for n_jobs in (1, 2)
    )
    assert_allclose(one, expected.to_numpy(float), rtol=1e-9)
    assert_array_equal(one, two)


@pytest.mark.parametrize("seed", range(4))
def test_nothing_known_at_or_after_a_time_changes_its_rows(seed):
    (X, y), (other, other_y) = random_events(seed), random_events(seed + 50)
    history, t = featurizer(label_time="known", half_lives=[5]), 30
    before = history.fit_transform(X, y)
    kept = [i for i, time in enumerate(X["at"]) if time <= t]
    later = [i for i, time in enumerate(other["at"]) if time >= t]
    changed = {name: take(X, kept)[name] + take(other, later)[name] for name in X}
    labels = [y[i] if X["known"][i] < t else other_y[i] for i in kept] + [other_y[i] for i in later]
    assert_allclose(history.fit_transform(changed, labels)[: len(kept)], before[kept], rtol=1e-12)


@pytest.mark.parametrize("huge", [1e12, 1e18, -3.3e40, 7e99])
def test_small_amounts_survive_huge_ones(huge):
    amounts = [huge, huge / 7, 0.01, 0.02, 1e-9, 0.04, 5.0]
    X = {"card": ["a"] * 7, "shop": [1] * 7, "at": list(range(7)), "amount": amounts}
    history = featurizer(windows=[3, "all"], values=["amount"])
    features = history.fit_transform(X)
    assert_follows_the_rule(history, features, X, [None] * 7)
    assert features[4, 1] == 0.01 + 0.02


def test_deviations_of_values_that_lie_close_together():
    amounts = [1e9 + 0.1, 1e9 + 0.2, 1e9 + 0.4, 0.1, 0.1, 0.1, 0.1]
    X = {"card": ["a"] * 7, "at": list(range(7)), "amount": amounts}
    history = HistoryFeaturizer("card", time="at", windows=4, values="amount", features=["std"])
    found = history.fit_transform(X).ravel()
    assert found[3] == pytest.approx(np.std(np.array(amounts[:3]) - 1e9, ddof=1), rel=1e-10)
    assert found[6] == 0


@pytest.mark.parametrize("keep", [None, 5])
def test_deviations_lose_no_digits(keep):
    def std(amounts, **params):
        times = [*range(len(amounts)), *range(90, 99)]
        X = {"card": ["a"] * len(amounts) + ["b"] * 9, "at": times, "amount": amounts + [1] * 9}
        history = HistoryFeaturizer(
            "card", time="at", values="amount", features=["std"], keep=keep, **params
        )
        return history.fit(X).transform_one({"card": "a", "at": 99}).item()

    close = [1.7e15 + step for step in (1, 2, 4)]
    assert std([19.99] * 5, windows=[], half_lives=3) == std([19.99] * 5, windows="all") == 0
    assert std(close, windows="all") == pytest.approx(np.std([1, 2, 4], ddof=1), rel=1e-15)
    decayed = {"windows": [], "half_lives": 3}
    assert std(close, **decayed) == pytest.approx(std([1, 2, 4], **decayed), rel=1e-12)
    assert std([1e-120, 3e-120, 9e99], windows="all") == pytest.approx(9e99 / 3**0.5, rel=1e-15)


def test_a_long_silence_wears_down_counts_but_not_means():
    X = {"card": ["a"] * 3, "at": [0, 1, 10**6], "amount": [8, 2, 1]}
    history = HistoryFeaturizer("card", time="at", windows=[], half_lives=1, values="amount")
    assert history.fit_transform(X)[2].tolist() == [0, 4, 0.25, 10**6 - 1]


def test_fill_value_stands_in_for_nan():
    X, y = random_events(0)
    plain = featurizer().fit_transform(X, y)
    assert np.isnan(plain).any()
    assert_array_equal(featurizer(fill_value=-1).fit_transform(X, y), np.nan_to_num(plain, nan=-1))


def test_float32_features_are_the_rounded_ones():
    X, y = random_events(0, n=600)
    params = {"time": "at", "windows": [5], "values": "amount", "label_delay": 1}
    expected = HistoryFeaturizer("card", **params).fit_transform(X, y).astype(np.float32)
    history = HistoryFeaturizer("card", dtype=np.float32, **params)
    row = {name: column[7] for name, column in X.items()}
    for found, wanted in [
        (history.fit_transform(X, y), expected),
        (history.as_of(X), expected),
        (history.transform_one(row), expected[7]),
    ]:
        assert_array_equal(found, wanted, strict=True)
