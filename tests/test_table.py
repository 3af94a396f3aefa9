import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import ROOT
from drivers import Pieces
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline

from countwise import CountFeaturizer, HashingVectorizer, TableFeaturizer, passes
from countwise.categorical.read.folds import hashed_folds


@pytest.fixture(scope="module")
def orders():
    return pd.read_csv(ROOT / "examples" / "orders.csv", dtype={"zip": str})


def table(**params):
    return TableFeaturizer(
        **{"text": ["note"], "categorical": ["shop", "zip"], "label": "fraud"} | params
    )


def test_it_joins_terms_and_out_of_fold_counts(orders):
    text, counter = TfidfVectorizer(), CountFeaturizer(["shop", "zip"])
    terms = text.fit_transform(orders.note.fillna("")).toarray()
    featurizer = table()
    found = featurizer.fit_transform(orders).toarray()
    assert_allclose(found, np.hstack([terms, counter.fit_transform(orders, orders.fraud)]))
    other_columns = pl.from_pandas(orders[["zip", "amount", "note", "shop"]])
    found = featurizer.transform(other_columns).toarray()
    assert_allclose(found, np.hstack([terms, counter.transform(orders)]))
    assert featurizer.get_feature_names_out().tolist() == [
        *(f"note__{term}" for term in text.get_feature_names_out()),
        *counter.get_feature_names_out(),
    ]


@pytest.mark.parametrize("vectorizer", [None, HashingVectorizer(n_features=16)])
def test_updates_and_merges_give_one_fit(orders, vectorizer):
    params = {"vectorizer": vectorizer, "weight": "order_id"}
    old, new = orders[:3], orders[3:]
    expected = table(**params).fit(orders).transform(orders).toarray()
    updated = table(**params).partial_fit(old).partial_fit(new)
    assert_array_equal(updated.transform(orders).toarray(), expected)
    merged = table(**params).fit(old).merge(table(**params).fit(new), decay=0.5)
    decayed = table(**params).fit(old).partial_fit(new, decay=0.5, refresh=True)
    assert_array_equal(merged.transform(orders).toarray(), decayed.transform(orders).toarray())


@pytest.mark.parametrize("spoiled", [{"fraud": None}, {"note": 3}])
def test_a_failed_update_changes_nothing(orders, spoiled):
    featurizer = table().fit(orders)
    before = pickle.dumps(featurizer)
    with pytest.raises((ValueError, TypeError)):
        featurizer.partial_fit(orders.assign(**spoiled), decay=0.5)
    assert pickle.dumps(featurizer) == before


@pytest.mark.parametrize("kind", ["exact", "sketch"])
def test_two_passes_match_the_same_folds_in_memory(orders, kind):
    params = {
        "crosses": 2,
        "features": ["counts", "log_odds", "total"],
        "noise_scale": 1,
        "table": kind,
    }
    rows = Pieces(orders, [1, 700], label="fraud")
    model, describer = passes.fit_transform(table(counter=CountFeaturizer(**params)), rows)
    found = rows.described(describer)
    folds = PredefinedSplit(hashed_folds(np.arange(len(orders)), 5, 0))
    whole = table(counter=CountFeaturizer(**params, cv=folds))
    assert_array_equal(found, whole.fit_transform(orders).toarray())
    assert (model.transform(orders) != whole.transform(orders)).nnz == 0


def test_in_a_pipeline(orders):
    counter = CountFeaturizer(features=["log_odds"])
    model = make_pipeline(table(label=None, counter=counter), LogisticRegression())
    X = orders.drop(columns="device")  # scikit-learn 1.6 takes that for an array's device
    assert cross_val_score(model, X, orders.fraud, scoring="roc_auc", cv=3).min() > 0.75


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"text": ["notes"]}, "Did you mean 'note'"),
        ({"label": None}, "need a label"),
        ({"label": "shop"}, "would leak"),
        ({"text": [], "categorical": []}, "at least one"),
        ({"vectorizer": TfidfVectorizer()}, "a countwise vectorizer"),
    ],
)
def test_mistakes_are_named(orders, params, message):
    with pytest.raises(ValueError, match=message):
        table(**params).fit(orders)


def test_a_counter_that_gives_frames(orders):
    plain = TableFeaturizer(categorical=["shop"], label="fraud")
    framed = clone(plain).set_params(counter=CountFeaturizer().set_output(transform="pandas"))
    assert_array_equal(*(table.fit_transform(orders).toarray() for table in (plain, framed)))
