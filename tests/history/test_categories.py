"""Categories beside a history see only the labels that were known at each row's time."""

import pickle

import numpy as np
import pandas as pd
import pytest
from history_oracle import random_events
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import countwise
from countwise import CountFeaturizer, HistoryFeaturizer, TableFeaturizer

FEATURES = ["counts", "log_odds", "backoff", "total", "rate", "log_counts"]


def events(n_classes=2):
    X, y = random_events(n_classes, n=200, n_classes=n_classes)
    X = pd.DataFrame(X | {"y": y}).astype({"tx": str}).sort_values("at", ignore_index=True)
    return X.assign(note=X.payer.fillna("") + "x paid")


def table(counter=None, **params):
    history = HistoryFeaturizer("card", time="at", windows=[5], **params)
    return TableFeaturizer([], ["shop", "items"], label="y", counter=counter, history=history)


@pytest.mark.parametrize("n_classes", [2, 3, 0])
def test_they_are_a_counter_of_the_labels_known_at_the_time(n_classes):
    X = events(n_classes)
    X["shop"] = X.shop.where(X.index % 4 > 0)  # a missing value is a category too
    target = {"classes": [*range(n_classes)]} if n_classes else {"target_type": "numeric"}
    counter = CountFeaturizer(crosses=2, features=FEATURES, prior_coefficient=3, **target)
    model = table(counter, label_time="known")
    found, columns = model.fit_transform(X).toarray(), ["shop", "items"]
    for i in range(30, len(X), 17):
        known = X[(X.known < X["at"][i]) & X.y.notna()]
        then = clone(counter).fit(known[columns], known.y)
        names = then.get_feature_names_out()
        assert_array_equal(model.get_feature_names_out()[: len(names)], names)
        assert_allclose(
            found[i, : len(names)], then.transform(X[columns][i : i + 1])[0], rtol=1e-12
        )
    assert_array_equal(model.transform_one(X.iloc[-4].to_dict()).toarray()[0], found[-4])
    alone = clone(model.history).set_params(**target).fit_transform(X, X.y)
    assert_array_equal(found[:, len(names) :], alone)


def test_they_follow_retries_labels_and_transform(tmp_path):
    X = events().assign(shop=lambda X: X.shop.where(X.shop > 0))
    model = table(id="tx", label_delay=4, classes=[0, 1], keep=40).set_params(
        categorical=["shop", "card"]
    )
    expected = clone(model).fit_transform(X).toarray()
    assert not np.isnan(expected[:, :8]).any()
    assert_array_equal(model.fit(X[:120]).transform(X[100:]).toarray(), expected[100:])
    model.partial_fit(X[100:].drop(columns="y")).add_labels(X[150:][["tx"]], [0] * 50)
    model.forget(X[150:][["tx"]]).partial_fit(X[150:]).add_labels(X[100:][["tx", "y"]])
    assert_array_equal(model.as_of(X[120:].drop(columns=["y", "tx"])).toarray(), expected[120:])
    model.save(tmp_path / "table.cw")
    for twin in (model, countwise.load(tmp_path / "table.cw"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(twin.merge(twin).transform(X[120:]).toarray(), expected[120:])
        rows = [twin.transform_one(row).toarray()[0] for row in X[120:].to_dict("records")]
        assert_array_equal(rows, expected[120:])


def test_a_retry_does_not_count_twice_in_a_text():
    X, model = events(), table(id="tx", label_delay=4).set_params(text=["note"], numeric=["amount"])
    expected = clone(model).fit(X[:150]).transform(X).toarray()
    model.fit(X[:100]).partial_fit(pd.concat([X[50:], X[90:]])).partial_fit(X[:9]).forget(X[150:])
    assert_allclose(model.transform(X).toarray(), expected, rtol=1e-12)


def test_a_refresh_applies_a_changed_counter():
    X, model = events(), table(CountFeaturizer(), label_delay=4)
    model.fit(X).set_params(counter__features=["rate"], counter__prior_coefficient=7)
    assert_array_equal(
        model.refresh().transform(X).toarray(), clone(model).fit_transform(X).toarray()
    )


def test_what_the_history_cannot_follow_is_refused():
    with pytest.raises(ValueError, match="cannot go with garbage_bin_threshold"):
        table(CountFeaturizer(garbage_bin_threshold=5), label_delay=4).fit(events())
    with pytest.raises(ValueError, match="drop the weights"):
        table(label_delay=4).fit(events(), sample_weight=np.ones(200))


@pytest.mark.parametrize("n_classes", [2, 3, 0])
@pytest.mark.parametrize(
    "params", [{}, {"garbage_bin_threshold": 30, "crosses": 2}, {"parents": {"items": "shop"}}]
)
def test_new_rows_see_each_other_where_a_counter_counts_them(n_classes, params):
    X = events(n_classes).dropna(subset="y").reset_index(drop=True)
    X["w"], kind = X.index % 3 + 0.5, "classes" if n_classes else "numeric"
    counter = CountFeaturizer(features=FEATURES, target_type=kind, **params)
    model = table(counter, label_delay=0, target_type=kind).set_params(weight="w")
    is_new = X["at"] > X["at"][100]
    model.fit(X[~is_new])
    X.loc[120, "y"] = None
    found = model.transform(X[90:]).toarray()
    assert model.counter_ is not None
    expected = [model.as_of(X[~is_new][90:]).toarray()]
    for _, rows in X[is_new].groupby("at"):
        expected.append(model.as_of(rows).toarray())
        model.partial_fit(rows.dropna(subset="y")).partial_fit(
            rows[rows.y.isna()].drop(columns="y")
        )
    assert_allclose(found, np.vstack(expected), atol=1e-12)


@pytest.mark.parametrize("column", ["at", "known", "y"])
def test_a_time_or_a_label_that_no_float_holds_is_refused(column):
    row = {"card": "a", "at": 1, "known": 2, "y": 0.5}
    history = HistoryFeaturizer("card", time="at", windows=[5], label="y", label_time="known")
    for call in (history.fit([row]).partial_fit_one, lambda row: history.partial_fit([row])):
        with pytest.raises(ValueError, match=r"not a finite number|too large"):
            call(row | {column: 10**400})
