"""Several values in a cell."""

import count_oracle as oracle
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold

from countwise import CountFeaturizer

N = 60
RNG = np.random.default_rng(0)
TAGS = [[f"t{i}" for i in RNG.zipf(1.5, size) % 12] for size in RNG.integers(0, 5, N)]
X, Y, WEIGHTS = {"tags": TAGS}, RNG.permutation(np.arange(N) % 3), RNG.choice([0, 0.5, 2], N)
FOLDS, TIMES = list(KFold(3).split(TAGS)), RNG.integers(0, 20, N)


def naive(row, y, seen, counted, scale):
    """The features of a row that learns from the rows `seen`, and takes totals from `counted`."""
    weight, found = WEIGHTS[seen].sum(), []
    if y is Y:
        shares = np.array([WEIGHTS[seen] @ (y[seen] == label) or 0.5 for label in range(3)])
    for tag in set(TAGS[row]) or [None]:
        same = [j for j in seen if tag in (TAGS[j] or [None])]
        total = sum(tag in (TAGS[j] or [None]) and WEIGHTS[j] > 0 for j in counted)
        n = WEIGHTS[same].sum()
        if y is Y:
            counts = np.array([WEIGHTS[same] @ (y[same] == label) for label in range(3)])
            rates = (counts + shares / shares.sum()) / (n + 1)
            found.append([*counts * scale, *np.log(rates / (1 - rates)), n == 0, total, *rates])
        else:
            mean = WEIGHTS[seen] @ y[seen] / weight if weight else 0
            found.append([n * scale, (WEIGHTS[same] @ y[same] + mean) / (n + 1), n == 0, total])
        found[-1] += [*np.log1p(found[-1][: 3 if y is Y else 1])]
    summaries = [how(column) for column in np.transpose(found) for how in (np.mean, min, max)]
    return [*summaries, len(set(TAGS[row]))]


@pytest.mark.parametrize("y", [Y, Y + 0.25])
@pytest.mark.parametrize("table", ["exact", "sketch"])
def test_all_rows_follow_the_oracle(y, table):
    featurizer = CountFeaturizer(features=oracle.EVERYTHING, cv=FOLDS, table=table)
    training, everyone = featurizer.fit_transform(X, y, WEIGHTS), list(range(N))
    in_order = featurizer.set_params(cv="ordered").fit_transform(X, y, WEIGHTS, times=TIMES)
    new = featurizer.transform(X)
    for seen, rows in FOLDS:
        scale = (WEIGHTS > 0).sum() / (WEIGHTS[seen] > 0).sum()
        for i in rows:
            past = np.flatnonzero(TIMES[i] > TIMES)
            assert_allclose(training[i], naive(i, y, seen, {*everyone} - {i}, scale))
            assert_allclose(in_order[i], naive(i, y, past, past, 1), atol=1e-12)
            assert_allclose(new[i], naive(i, y, everyone, everyone, 1))
            assert_array_equal(featurizer.transform_one({"tags": TAGS[i]}), new[i])
    assert len(featurizer.get_feature_names_out()) == new.shape[1]


@pytest.mark.parametrize("times", [None, TIMES])
def test_a_flipped_label_leaves_its_own_row_alone(times):
    settings = {"prior_coefficient": "auto", "garbage_bin_threshold": 3, "noise_scale": 0.5}
    featurizer = CountFeaturizer(cv=FOLDS if times is None else 5, **settings)
    before = featurizer.fit_transform(X, Y, times=times)
    for row in range(0, N, 5):
        flipped = np.where(np.arange(N) == row, (Y + 1) % 3, Y)
        assert_array_equal(featurizer.fit_transform(X, flipped, times=times)[row], before[row])


LISTS = [[7, 8], [], None, [8, None, 8]]
TEXTS = ["8| 7.0", " ", None, "8||8"]


@pytest.mark.parametrize(
    "column",
    [
        LISTS,
        [{"8", 7.0}, (), np.nan, np.array([8])],
        pd.Series(LISTS, index=[3, 2, 1, 0]),
        pd.Series(LISTS, dtype=pd.ArrowDtype(pa.list_(pa.int64()))),
        pl.Series(LISTS),
        pa.chunked_array([LISTS[:1], LISTS[1:]]),
        pa.array([[1], *LISTS], pa.large_list(pa.float32()))[1:],
        TEXTS,
        pd.Series(TEXTS, dtype="category"),
        pl.Series(TEXTS),
    ],
)
def test_whatever_carries_the_values(column):
    is_text = any(isinstance(cell, str) for cell in column)
    featurizer = CountFeaturizer(separators={"a": "|"} if is_text else None, features=["total"])
    found = featurizer.fit({"a": column}, [0, 1, 0, 1]).transform({"a": column})
    assert found.tolist() == [[1.5, 1, 2, 2], [2, 2, 2, 0], [2, 2, 2, 0], [2, 2, 2, 1]]
    assert_array_equal(featurizer.transform({"a": LISTS}), found)
    assert featurizer.transform({"a": [None]}).tolist() == [[2, 2, 2, 0]]
    assert featurizer.transform({"a": []}).shape == (0, 4)


def test_values_that_lost_their_spelling_are_found():
    featurizer = CountFeaturizer(features=["total"]).fit({"a": [["007"], ["007", "x"]]}, [0, 1])
    assert featurizer.transform({"a": [[7]]}).tolist() == [[2, 2, 2, 1]]
    assert featurizer.transform_one({"a": [7]}).tolist() == [2, 2, 2, 1]


@pytest.mark.parametrize("name", ["counts.csv", "counts.parquet"])
@pytest.mark.parametrize("columns", [["tags"], ["tags", "day"]])
def test_an_export_keeps_the_totals_of_the_rows(name, columns, tmp_path):
    rows = X | {"day": TIMES}
    model = CountFeaturizer(columns).fit(rows, Y)
    model.export_counts(tmp_path / name)
    twin = CountFeaturizer.import_counts(tmp_path / name)
    assert_array_equal(
        twin.partial_fit(rows, Y).transform(rows), model.partial_fit(rows, Y).transform(rows)
    )


def test_crosses_pass_lists_by():
    rows = X | {"a": TIMES, "b": TIMES % 2}
    assert CountFeaturizer(crosses=2).fit(rows, Y).crosses_ == [("a", "b")]
    assert CountFeaturizer.auto().fit_transform(rows, Y).shape == (N, 13 + 4 + 4)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"crosses": [("tags", "a")]}, "cannot be binned or crossed"),
        ({"bins": {"tags": 3}}, "cannot be binned or crossed"),
        ({"parents": {"a": "tags"}}, "several values"),
        ({"separators": {"a": ""}}, "must be a dict that gives"),
    ],
)
def test_what_lists_cannot_do(params, message):
    with pytest.raises(ValueError, match=message):
        CountFeaturizer(**params).fit(X | {"a": TIMES}, Y)


def test_text_is_not_taken_for_a_list_of_one():
    model = CountFeaturizer().fit(X, Y)
    with pytest.raises(ValueError, match="holds the single value 't1,t2'"):
        model.transform({"tags": pa.array(["t1,t2"])})
    with pytest.raises(ValueError, match="Cannot merge: lists is"):
        model.merge(CountFeaturizer().fit({"tags": ["t1", "t2"]}, [0, 1]))
