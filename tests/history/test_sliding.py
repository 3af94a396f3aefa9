"""Sliding windows give the numbers of the indexes, bit for bit, in one piece or in batches."""

import numpy as np
import pandas as pd
import pytest
from history_oracle import assert_features_of
from numpy.testing import assert_array_equal

from countwise import HistoryFeaturizer
from countwise.history.sliding import SlidingWindows
from countwise.history.spec import InOrder
from countwise.protocol import Batch

FEATURES = ["total", "sum", "mean", "ratio", "counts", "log_odds", "rate", "since"]
LABELS = [
    {"label_delay": 0},
    {"label_delay": 3, "default_label": 1},
    {"label_time": "known"},
    {"label_time": "known", "label_delay": 2},
]


@pytest.fixture(autouse=True)
def windows_slide(monkeypatch):
    calls, readers = [], SlidingWindows.readers
    monkeypatch.setattr(
        SlidingWindows, "readers", lambda *given: calls.append(1) or readers(*given)
    )
    yield
    assert calls


def events(seed, n):
    """Values need more digits as time goes on, and begin to be missing."""
    rng = np.random.default_rng(seed)
    at = np.sort(rng.integers(0, n // 4, n)) / (4 if seed % 2 else 1)
    X = pd.DataFrame(
        {"at": at, "known": at + rng.integers(0, 9, n), "items": rng.integers(9, size=n)}
    )
    for name, n_keys in (("card", 30), ("shop", 5), ("payer", 40)):
        X[name] = pd.Series(rng.integers(0, 1 + n_keys * np.arange(n) // n + 1)).mask(
            rng.random(n) < 0.1
        )
    amounts = rng.integers(-999, 9999, n) * 10.0 ** (
        np.arange(n) * 6 // n * 5 * rng.choice([-1, 1], n)
    )
    X["amount"] = np.where((rng.random(n) < 0.2) & (at > at.mean()), np.nan, amounts)
    y = rng.integers(0, 2 + seed % 2 * 3, n) if seed % 3 else rng.integers(-9, 9, n) / 8
    return X.assign(y=np.where(rng.random(n) < 0.2, np.nan, y))


def featurizer(seed, **params):
    defaults = {"windows": [9, "all", 2], "values": ["amount", "items"], "features": FEATURES}
    defaults |= {"time": "at", "label": "y", "lookups": {"payer": "card"}} | LABELS[seed % 4]
    defaults |= (
        {"classes": list(range(2 + seed % 2 * 3))} if seed % 3 else {"target_type": "numeric"}
    )
    return HistoryFeaturizer(["card", "shop"], **defaults | params)


def in_batches(history, X, sizes):
    in_order = InOrder(history._model.first_spec(None))
    parts = np.split(np.arange(len(X)), X["at"].searchsorted(X["at"].iloc[sizes]))
    return np.vstack([in_order.transform_batch(Batch(X.iloc[rows])) for rows in parts]), in_order


@pytest.mark.parametrize("seed", range(12))
def test_they_agree_with_the_indexes(seed):
    X, history = events(seed, 900), featurizer(seed)
    shuffled = X.sample(frac=1, random_state=seed)
    found = history.fit_transform(X)
    assert_array_equal(found, history.as_of(X))
    assert_array_equal(history.fit_transform(shuffled), found[shuffled.index])
    assert_array_equal(in_batches(history, X, [0, 1, 30, 30, 200, 210, 500, 880])[0], found)


def test_they_agree_with_a_look_at_every_pair():
    X = events(4, 400).drop(columns="y").assign(amount=lambda X: X["items"] / 100)
    history = featurizer(4, label=None, classes=None)
    rows = X.astype(object).where(X.notna(), None).to_dict("records")
    assert_features_of(history, history.fit_transform(X), [r | {"labels": {}} for r in rows], rows)


def test_each_thread_starts_where_its_rows_do():
    X, history = events(1, 100_000), featurizer(1, n_jobs=3)
    assert_array_equal(history.fit_transform(X), history.as_of(X))


def test_keys_that_have_left_every_window_are_dropped():
    X = events(2, 12_000).assign(card=lambda X: X.index // 3, payer=lambda X: X.index // 3 - 2)
    history = featurizer(2, windows=[9, 2], features=FEATURES[:-1]).fit(X)
    found, in_order = in_batches(history, X, list(range(200, len(X), 200)))
    assert_array_equal(found, history.as_of(X))
    assert len(in_order._table.history.keys[0]) < 1500
