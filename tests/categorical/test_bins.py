"""Numbers that are counted in bins."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from countwise import CountFeaturizer

RNG = np.random.default_rng(0)
AMOUNTS = np.where(RNG.random(400) < 0.1, np.nan, RNG.lognormal(size=400).round(1))
X, Y = {"amount": AMOUNTS, "shop": RNG.integers(0, 3, 400)}, RNG.integers(0, 2, 400)


@pytest.mark.parametrize("bins", [5, [0.7, 1, 3], [-np.inf, 1, np.inf]])
@pytest.mark.parametrize("table", ["exact", "sketch"])
def test_it_equals_counting_the_number_of_each_bin(bins, table):
    featurizer = CountFeaturizer(crosses=2, bins={"amount": bins}, table=table)
    features, edges = featurizer.fit_transform(X, Y), featurizer.bins_["amount"]
    by_hand = [None if x != x else sum(edge <= x for edge in edges) for x in AMOUNTS]
    assert_array_equal(
        features, CountFeaturizer(crosses=2).fit_transform(X | {"amount": by_hand}, Y)
    )


def test_quantiles_are_even_and_leave_out_rows_of_no_weight():
    column = {"a": RNG.permutation(200) / 2}
    featurizer = CountFeaturizer(bins={"a": 4}).fit(column, Y[:200], 1.0 * (column["a"] < 50))
    assert featurizer.bins_ == {"a": [12.5, 25, 37.5]}


@pytest.mark.parametrize(
    "column",
    [
        [0.7, 0.69, None, 1e300, -np.inf, 2],
        ["0.7", " .69 ", "NA", "1e300", "\N{MINUS SIGN}5", "002"],
        [Decimal("0.70"), np.float32(0.69), pd.NA, 2**70, -1, np.float32(2)],
        np.array([0.7, 0.69, np.nan, np.inf, 0, 2], np.float32),
        pd.Series([0.7, 0.69, None, 9, 0, 2], dtype="category"),
        pd.Series([1, 0, None, 9, 0, 2], dtype="Int64"),
        pl.Series(["0.7", "0.69", "", "9", "0", "2.0"]),
        pa.array(["0.7", "0.69", "nan", "9", "0", "2.0"]),
    ],
)
def test_a_number_finds_its_bin_whatever_carries_it(column):
    counted = {"a": [0] * 1 + [1] * 2 + [5] * 3 + [None] * 4}
    featurizer = CountFeaturizer(bins={"a": [0.7, 2]}, features=["total"]).fit(counted, Y[:10])
    values = column.to_pylist() if isinstance(column, pa.Array) else column
    assert featurizer.transform({"a": column}).ravel().tolist() == [2, 1, 4, 3, 1, 3]
    assert [featurizer.transform_one({"a": value})[0] for value in values] == [2, 1, 4, 3, 1, 3]


def test_edges_stay_and_other_edges_do_not_merge():
    later = X | {"amount": AMOUNTS * 3}
    model = CountFeaturizer(bins={"amount": 4}).fit(X, Y)
    edges = model.bins_
    with pytest.raises(ValueError, match=r"Cannot merge: bins is .*bins_"):
        model.merge(CountFeaturizer(bins={"amount": 4}).fit(later, Y))
    merged = model.merge(CountFeaturizer(bins=edges).fit(later, Y))
    assert model.partial_fit(later, Y).bins_ == edges
    assert_array_equal(merged.transform(X), model.transform(X))
    with pytest.raises(ValueError, match="existing counts: bins is"):
        model.set_params(bins={"amount": [1]}).partial_fit(X, Y)


@pytest.mark.parametrize("name", ["counts.csv", "counts.parquet"])
def test_an_export_keeps_the_edges(name, tmp_path):
    model = CountFeaturizer(crosses=2, bins={"amount": 4}).fit(X, Y)
    model.export_counts(tmp_path / name)
    twin = CountFeaturizer.import_counts(tmp_path / name)
    assert_array_equal(twin.partial_fit(X, Y).transform(X), model.partial_fit(X, Y).transform(X))


def test_auto_bins_measurements_and_not_codes():
    rng, n = np.random.default_rng(1), 4000
    age, shop = rng.integers(18, 90, n), rng.integers(0, 100, n)
    y = (age - 54) / 20 + rng.normal(size=100)[shop] + shop / 50 + rng.logistic(size=n) > 1
    columns = {"age": age, "shop": shop, "id": np.arange(n), "amount": rng.random(n)}
    columns |= {"version": rng.choice([1.1, 1.2], n), "text": list(map(str, age))}
    assert list(CountFeaturizer.auto().fit(columns, y).bins_) == ["age", "amount"]


@pytest.mark.parametrize("bins", ["auto", {"amount": [1, 2]}])
def test_a_binned_label_is_still_noticed(bins):
    with pytest.raises(ValueError, match="'amount' is the label"):
        CountFeaturizer(bins=bins).fit({"amount": np.nan_to_num(AMOUNTS)}, np.nan_to_num(AMOUNTS))


@pytest.mark.parametrize("bins", [1, [2, 1], [1, 1], [np.nan], ["1"], 2.5, 10**6])
def test_bad_bins(bins):
    with pytest.raises(ValueError, match="'bins' parameter must be a dict that gives"):
        CountFeaturizer(bins={"amount": bins}).fit(X, Y)


def test_what_has_no_bin_is_refused():
    with pytest.raises(ValueError, match="'amount', which is not a counted column"):
        CountFeaturizer(["shop"], bins={"amount": 3}).fit(X, Y)
    model = CountFeaturizer(["amount"], bins={"amount": 3}).fit(X, Y)
    with pytest.raises(ValueError, match="Column 'amount': '1,5' is not a plain number"):
        model.transform({"amount": ["1", "1,5"]})
    with pytest.raises(ValueError, match="Column 'amount': 'true' is not"):
        model.transform_one({"amount": True})


@pytest.mark.parametrize("counted", [np.float32, np.float64, str])
def test_a_float32_has_one_bin_in_all_its_forms(counted):
    typed = np.random.default_rng(0).integers(1, 30, 300) / 10
    narrow = typed.astype(np.float32)
    model = CountFeaturizer(bins={"p": 9}).fit({"p": narrow.astype(counted)}, typed > 1)
    expected = CountFeaturizer(bins={"p": 9}).fit({"p": typed}, typed > 1)
    assert model.bins_ == expected.bins_
    for form in (typed, narrow, narrow.astype(float), narrow.astype(float).astype(str)):
        assert np.array_equal(model.transform({"p": form}), expected.transform({"p": typed}))
        one_by_one = [model.transform_one({"p": value}) for value in form]
        assert np.array_equal(one_by_one, expected.transform({"p": typed}))
