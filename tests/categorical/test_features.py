import math
from concurrent.futures import ThreadPoolExecutor

import count_oracle as oracle
import numpy as np
import pandas as pd
import pytest
from count_oracle import EVERYTHING, random_rows
from numpy.testing import assert_allclose, assert_array_equal

from countwise import CountFeaturizer

STUDIO_X, STUDIO_Y = {"shop": list("AAABBBB")}, [0, 0, 1, 0, 1, 1, 1]


def test_studio_example(container):
    featurizer = CountFeaturizer(prior="uniform").fit(container(STUDIO_X), STUDIO_Y)
    features = featurizer.transform(container({"shop": ["A", "B"]}))
    assert_allclose(features, [[2, 1, 0.510826, 0], [1, 3, -0.847298, 0]], atol=1e-6)


def test_studio_example_with_the_empirical_prior():
    features = CountFeaturizer().fit(STUDIO_X, STUDIO_Y).transform({"shop": ["A", "B"]})
    assert_allclose(features[:, 2], [0.435318, -0.916291], atol=1e-6)


def test_ml_net_example():
    counts = {"a": (3, 1, 0, 0), "b": (0, 2, 2, 0), "c": (4, 0, 0, 0), "d": (1, 1, 1, 1)}
    rows = [(v, label) for v, ns in counts.items() for label, n in enumerate(ns) for _ in range(n)]
    featurizer = CountFeaturizer(features=["log_odds"])
    featurizer.fit([[value] for value, _ in rows], [label for _, label in rows])
    expected = [[0.8473, -1.0986, -3.2452, -4.3694], [-0.8473, -1.0986, -1.1664, -1.3099]]
    assert_allclose(featurizer.transform([["a"], ["d"]]), expected, atol=1e-4)


def test_a_value_with_one_class_is_finite():
    featurizer = CountFeaturizer(features=["log_odds"]).fit({"c": list("uuvv")}, [1, 1, 0, 0])
    assert_allclose(featurizer.transform({"c": ["u", "v"]}).ravel(), [-math.log(5), math.log(5)])


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("threshold", [0, 3])
@pytest.mark.parametrize("weighted", [False, True])
def test_transform_and_transform_one_match_the_oracle(n_classes, threshold, weighted):
    X, y, weights = random_rows(n_classes, n_classes=n_classes, weighted=weighted)
    new, _, _ = random_rows(99, 40)
    featurizer = CountFeaturizer(
        crosses=2, features=EVERYTHING, garbage_bin_threshold=threshold, prior_coefficient=2.5
    ).fit(X, y, weights)
    classes = list(range(n_classes)) or None
    expected = oracle.transform(X, y, weights, new, classes, ["ab"], c=2.5, threshold=threshold)
    assert_allclose(featurizer.transform(new), expected, atol=1e-12)
    one_by_one = [
        featurizer.transform_one({"a": a, "b": b}) for a, b in zip(*new.values(), strict=True)
    ]
    assert_array_equal(one_by_one, featurizer.transform(new))
    assert len(featurizer.get_feature_names_out()) == expected.shape[1]


def test_transform_one_from_many_threads():
    X, y, _ = random_rows(0, 2000)
    featurizer = CountFeaturizer(crosses=2).fit(X, y)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(featurizer.transform_one, pd.DataFrame(X).to_dict("records")))
    assert_array_equal(found, featurizer.transform(X))


def test_transform_one_names_a_missing_column():
    with pytest.raises(ValueError, match=r"no column 'shop'\. Did you mean 'Shop'"):
        CountFeaturizer().fit(STUDIO_X, STUDIO_Y).transform_one({"Shop": "A"})


def test_the_threshold_is_strict_and_unseen_values_join_the_bin():
    X, y = {"c": list("aabbbc")}, [0, 1, 0, 0, 1, 1]
    featurizer = CountFeaturizer(garbage_bin_threshold=3, features=["counts", "backoff", "total"])
    found = featurizer.fit(X, y).transform({"c": list("abcz")})
    assert found.tolist() == [[1, 2, 1, 2], [2, 1, 0, 3], [1, 2, 1, 1], [1, 2, 1, 0]]


def test_weights():
    featurizer = CountFeaturizer(features=["counts", "total"])
    featurizer.fit({"c": list("uuv")}, [1, 0, 2], sample_weight=[3, 1, 0])
    assert featurizer.transform({"c": ["u", "v"]}).tolist() == [[1, 3, 2], [0, 0, 0]]


def test_a_declared_class_without_rows_is_half_a_row_in_the_prior():
    featurizer = CountFeaturizer(classes=["b", "a"], features=["counts", "rate"])
    featurizer.fit({"c": list("uuu")}, list("bbb"))
    assert_allclose(featurizer.transform({"c": ["new"]}), [[0, 0, 0.5 / 3.5]])


@pytest.mark.parametrize("prior", [[0.2, 0.8], {1: 0.8, 0: 0.2}])
def test_given_prior(prior):
    featurizer = CountFeaturizer(prior=prior, features=["rate"]).fit(STUDIO_X, STUDIO_Y)
    assert_allclose(featurizer.transform({"shop": ["A", "new"]}).ravel(), [2.2 / 4, 0.2])


def test_names():
    featurizer = CountFeaturizer(crosses=[(0, 1)], features=["total", "log_odds"])
    assert featurizer.fit([["a", "b"]] * 2, [0, 1]).get_feature_names_out().tolist() == [
        f"{stem}_{ending}"
        for stem in ("0_0", "1_0", "0_0_x_1_0")
        for ending in ("Class000_LogOdds", "Total")
    ]
    numeric = CountFeaturizer().fit({"c": ["a", "b"]}, [0.5, 2])
    assert numeric.get_feature_names_out().tolist() == ["c_Count", "c_Mean", "c_IsBackoff"]


def test_studio_defaults():
    params = CountFeaturizer.studio(["a"], cv=3).get_params()
    assert (params["garbage_bin_threshold"], params["prior_coefficient"]) == (10, 42)
    assert (params["columns"], params["cv"]) == (["a"], 3)


def test_summary_ranks_signal_first_and_a_unique_id_last():
    rng = np.random.default_rng(0)
    shop = rng.integers(0, 30, 3000)
    X = {
        "id": np.arange(3000),
        "noise": rng.integers(0, 300, 3000),
        "shop": shop,
        "one": [1] * 3000,
    }
    y = rng.random(3000) < np.where(shop == 7, 0.9, 0.1)
    for target, weights in [(y, None), (y, np.where(y, 50, 1)), (y + rng.random(3000), None)]:
        ranked = list(CountFeaturizer(garbage_bin_threshold=2).fit(X, target, weights).summary())
        assert (ranked[0]["column"], ranked[0]["distinct"]) == ("shop", 30)
        assert ranked[0]["telling"][0] == "7"
        assert ranked[0]["gain"] > 0.02 > 0.005 > ranked[1]["gain"]
        assert (ranked[-1]["column"], ranked[-1]["gain"], ranked[-1]["telling"]) == ("id", 0, [])


@pytest.mark.parametrize("n_classes", [0, 2])
def test_summary_gain_is_leave_one_out_cross_validation(n_classes):
    rng = np.random.default_rng(1)
    values = rng.integers(0, 12, 80)
    y = values / 6 + rng.normal(size=80)
    y = (y > 1).astype(int) if n_classes else y

    def loss(predicted):
        if n_classes:
            return -np.log(np.where(y, predicted, 1 - predicted)).sum()
        return ((y - predicted) ** 2).sum()

    others = (values[:, None] == values) & ~np.eye(80, dtype=bool)
    best = min(
        loss((others @ y + c * y.mean()) / (others.sum(1) + c)) for c in 4.0 ** np.arange(-1, 6)
    )
    (found,) = CountFeaturizer().fit({"c": values}, y).summary()
    assert found["gain"] == pytest.approx(1 - best / loss(y.mean()))
