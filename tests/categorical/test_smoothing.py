"""What a value is smoothed towards, and how strongly: parents and the estimated coefficient."""

import math
from itertools import permutations

import numpy as np
import pytest
from count_oracle import random_rows
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold

from countwise import CountFeaturizer
from countwise.categorical.correlation import correlations_of

FOLDS = list(KFold(3).split(range(120)))


def naive_correlation(values, labels):
    """`labels` has a row for each row: its number, or its class as one 1 among zeros."""
    deviations, found, expected = labels - labels.mean(axis=0), 0, 0
    for i, j in permutations(range(len(values)), 2):
        if values[i] == values[j]:
            importance = 1 / (values.count(values[i]) + 10) ** 2
            found += importance * deviations[i] @ deviations[j]
            expected += importance * labels.var(axis=0).sum()
    return found / expected if expected else math.nan


def naive_is_noise(values, labels):
    """Whether r is less than three of the standard errors that random labels would give it."""
    pairs = [i for i, j in permutations(range(len(values)), 2) if values[i] == values[j]]
    importances = np.array([1 / (values.count(values[i]) + 10) ** 2 for i in pairs])
    covariance = np.atleast_2d(np.cov(labels.T, bias=True))
    spread = math.sqrt(2 * (importances**2).sum() * (covariance**2).sum())
    return naive_correlation(values, labels) < 3 * spread / (importances.sum() * covariance.trace())


def naive_coefficient(r):
    rows = 8 if math.isnan(r) else 64 if r <= 0 else min(max(1 / r - 1, 0.25), 64)
    return 2 ** (round(2 * math.log2(rows)) / 2)


def telling_rows(n_classes):
    X, y, _ = random_rows(1, n_classes=n_classes)
    hint = np.array([int(value[1:]) for value in X["a"]])
    y = np.where(np.arange(120) % 2, y, hint % n_classes) if n_classes else y + hint % 4
    return X, y, np.eye(n_classes)[y] if n_classes else y[:, None]


def naive_rates(X, labels, row, seen, line, c, counted=None):
    """The rates of a row's value in the last column of `line`, from the rows `seen`.

    `counted` has the rows of each column that sees fewer.
    """
    rates = labels[seen].mean(axis=0)
    for name in line:
        same = [j for j in (counted or {}).get(name, seen) if X[name][j] == row[name]]
        rates = (labels[same].sum(axis=0) + c[name] * rates) / (len(same) + c[name])
    return rates


def naive_coefficients(X, labels, seen, parent=None):
    r = {name: naive_correlation([X[name][j] for j in seen], labels[seen]) for name in "ab"}
    if parent:
        explained = min(max(np.nan_to_num(r["b"]), 0), 0.99)
        r["a"] = (r["a"] - explained) / (1 - explained)
    return {name: naive_coefficient(r[name]) for name in r}


@pytest.mark.parametrize("n_classes", [0, 3])
@pytest.mark.parametrize("parent", [None, "b"])
def test_folds_and_new_rows_follow_the_oracle(n_classes, parent):
    X, y, labels = telling_rows(n_classes)
    settings = {"prior_coefficient": "auto", "features": ["rate"], "cv": FOLDS}
    featurizer = CountFeaturizer(parents=parent and {"a": parent}, **settings)
    training, new = featurizer.fit_transform(X, y), featurizer.transform(X)
    views = [*((training, *fold) for fold in FOLDS), (new, range(120), range(120))]
    for features, seen, described in views:
        c = naive_coefficients(X, labels, list(seen), parent)
        # In training, a column that tells nothing is encoded from the next fold alone.
        noise = [n for n in "ab" if naive_is_noise([X[n][j] for j in seen], labels[seen])]
        next_fold = (np.array(described) + 40) % 120
        counted = dict.fromkeys(noise if features is training else (), next_fold)
        for i in described:
            row, line = {name: X[name][i] for name in X}, "ba" if parent else "a"
            expected = naive_rates(X, labels, row, list(seen), line, c, counted)
            assert_allclose(features[i, : len(expected)], expected)
    assert featurizer.prior_coefficients_ == c and c["a"] < 64
    assert_allclose(featurizer.transform_one(row), new[-1])
    table = featurizer._model.table
    found = correlations_of(table.overall, np.ones((1, 1), bool), not n_classes)(
        table.counts["a",]
    ).r
    assert_allclose(found, naive_correlation(X["a"], labels))


@pytest.mark.parametrize("is_numeric", [False, True])
def test_a_model_that_knows_the_value_cannot_read_random_labels(is_numeric):
    rng = np.random.default_rng(0)
    values, y = rng.integers(0, 400, 40_000), rng.integers(0, 2, 40_000)
    featurizer = CountFeaturizer(prior_coefficient="auto", features=["rate"])
    rates = featurizer.fit_transform({"a": values}, y + 0.5 if is_numeric else 1 - y)[:, 0]
    within = rates - (np.bincount(values, rates) / np.bincount(values))[values]
    # Four folds of five would give -0.2, the root of 4 / 100 rows.
    assert -0.07 < np.corrcoef(within, y)[0, 1] < 0


def test_rows_in_time_order_follow_the_oracle():
    X, y, labels = telling_rows(0)
    featurizer = CountFeaturizer(parents={"a": "b"}, prior_coefficient="auto", features=["rate"])
    backwards = {name: column[::-1] for name, column in X.items()}
    features = featurizer.fit_transform(backwards, y[::-1], times=range(120, 0, -1))[::-1]
    for i in range(1, 120, 3):
        c = naive_coefficients(X, labels, list(range(2 ** int(math.log2(i)))), "b")
        row = {name: X[name][i] for name in X}
        assert_allclose(features[i, 0], naive_rates(X, labels, row, list(range(i)), "ba", c)[0])


@pytest.mark.parametrize("times", [None, range(120)])
@pytest.mark.parametrize("table", ["exact", "sketch"])
def test_a_flipped_label_leaves_its_own_row_alone(times, table):
    X, y, _ = telling_rows(2)
    settings = {"parents": {"a": "b"}, "prior_coefficient": "auto", "table": table}
    featurizer = CountFeaturizer(cv=5 if times else FOLDS, sketch_bits=8, **settings)
    before = featurizer.fit_transform(X, y, times=times)
    for row in range(0, 120, 9):
        flipped = np.where(np.arange(120) == row, 1 - y, y)
        assert_array_equal(featurizer.fit_transform(X, flipped, times=times)[row], before[row])


@pytest.mark.parametrize("worth", [1, 4, 16])
def test_the_coefficient_of_a_known_prior_is_found(worth):
    rng = np.random.default_rng(worth)
    values = rng.integers(0, 2000, 20_000)
    y = rng.random(20_000) < rng.beta(0.3 * worth, 0.7 * worth, 2000)[values]
    featurizer = CountFeaturizer(prior_coefficient="auto")
    assert_allclose(featurizer.fit({"a": values}, y).prior_coefficients_["a"], worth)
    assert_allclose(featurizer.fit({"a": values}, y, 8).prior_coefficients_["a"], 8 * worth)


PLACES = (
    {"zip": list("aabbcc"), "city": list("xxxxyy"), "state": list("NNNNSS")},
    [1, 1, 1, 0, 0, 0],
)


@pytest.mark.parametrize("threshold", [0, 2])
def test_an_unseen_value_gets_its_nearest_known_ancestor(threshold):
    featurizer = CountFeaturizer(features=["rate"], garbage_bin_threshold=threshold).fit(*PLACES)
    featurizer = featurizer.modify(parents={"zip": "city", "city": "state"})
    rows = [{"zip": "new", "city": city, "state": s} for city, s in ["xN", "?N", "??"]]
    state = (1 + 0.5) / 5
    city = (1 + state) / 5
    expected = [[city, city, state], [state] * 3, [0.5] * 3]
    assert_allclose(featurizer.transform(rows), expected)
    assert_allclose([featurizer.transform_one(row) for row in rows], expected)


@pytest.mark.parametrize(
    ("parents", "message"),
    [
        ({"zip": "state"}, "'state', which is not counted"),
        ({"zip": "town"}, "town"),
        ({"zip": "city", "city": "zip"}, "circle: zip -> city -> zip"),
        (["zip"], "must be a dict"),
    ],
)
def test_bad_parents(parents, message):
    with pytest.raises(ValueError, match=message):
        CountFeaturizer(["zip", "city"], parents=parents).fit(*PLACES)
