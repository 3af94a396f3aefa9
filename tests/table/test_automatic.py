"""A table with automatic roles, on each of its ways from rows to features."""

import pickle
import warnings

import drivers
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from raw_rows import ROLES, raw_rows
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import countwise as cw

ROWS, NEW = raw_rows(), raw_rows(600, seed=1)
X, Y = ROWS.drop(columns="fraud"), ROWS.fraud
learners = pytest.mark.parametrize("learner", ["trees", "linear"])


def dense(features):
    return features.toarray() if hasattr(features, "toarray") else features


@pytest.mark.parametrize(
    ("learner", "classifier"),
    [("trees", HistGradientBoostingClassifier(max_iter=30)), ("linear", LogisticRegression())],
)
def test_the_learner_takes_the_features_as_they_are(learner, classifier):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        pipeline = make_pipeline(cw.TableFeaturizer(learner=learner), classifier).fit(X, Y)
    of_amount = roc_auc_score(NEW.fraud, NEW.amount.fillna(40))
    assert roc_auc_score(NEW.fraud, pipeline.predict_proba(NEW)[:, 1]) > of_amount + 0.1


@learners
def test_every_way_gives_the_features_of_transform(learner, tmp_path):
    table = cw.TableFeaturizer(learner=learner).fit(X, Y)
    rows, names = NEW[:40], table.get_feature_names_out().tolist()
    expected = table.transform(rows)
    assert sp.issparse(expected) == (learner == "linear")
    assert expected.shape[1] == len(set(names))
    table.save(tmp_path / "table.cw")
    table.export_serving(tmp_path / "table.cws")
    twins = [cw.load(tmp_path / "table.cw"), pickle.loads(pickle.dumps(table)), table.refresh()]
    assert all(repr(twin.summary()) == repr(table.summary()) for twin in twins)
    for twin in [*twins, cw.serving.load(tmp_path / "table.cws")]:
        assert twin.get_feature_names_out().tolist() == names
        assert_allclose(dense(twin.transform(rows)), dense(expected), atol=1e-12)
        one = twin.transform_one(rows.iloc[3].to_dict())
        assert_allclose(dense(one).ravel(), dense(expected)[3], atol=1e-12)


@learners
def test_a_driver_chooses_and_counts_as_memory_does(learner):
    estimator, pieces = cw.TableFeaturizer(learner=learner), drivers.Pieces(ROWS, [9, 700], "fraud")
    table, transformer = drivers.fit_transform(estimator, pieces)
    assert table.roles_ == ROLES
    expected = clone(estimator).fit(X, Y).transform(NEW)
    assert_allclose(dense(table.transform(NEW)), dense(expected), atol=1e-12)
    assert pieces.described(transformer).shape == (len(ROWS), expected.shape[1])


def test_updates_and_merges_keep_the_roles_and_equal_one_fit():
    first = cw.TableFeaturizer(label="fraud").fit(ROWS)
    counter = cw.CountFeaturizer.auto(crosses=first.counter_.crosses_, bins=None, strip=True)
    alike = cw.TableFeaturizer(label="fraud", roles=first.roles_, counter=counter)
    expected = clone(alike).fit(pd.concat([ROWS, NEW])).transform(NEW)
    assert_allclose(first.merge(clone(alike).fit(NEW)).transform(NEW), expected, atol=1e-12)
    with pytest.raises(ValueError, match="the roles of 'ip' differ"):
        first.merge(clone(alike).set_params(roles=ROLES | {"ip": "drop"}).fit(NEW))
    before = first.transform(NEW)
    assert_allclose(first.partial_fit(NEW).transform(NEW), expected, atol=1e-12)
    assert_allclose(first.forget(NEW).transform(NEW), before, atol=1e-12)


def test_a_stream_needs_a_first_batch_to_choose_from():
    with pytest.raises(ValueError, match="has 50 of the 1,000 rows"):
        cw.TableFeaturizer().partial_fit(X[:50], Y[:50])
    assert cw.TableFeaturizer().partial_fit(X, Y).roles_ == ROLES


def test_random_labels_cannot_be_learned():
    y = np.random.default_rng(7).integers(0, 2, len(X))
    roles = {"token": ["category", "code", "short text"], "note": ["category", "short text"]}
    features = cw.TableFeaturizer(roles=roles).fit_transform(X, y)
    trees = HistGradientBoostingClassifier(max_iter=30).fit(features[::2], y[::2])
    assert roc_auc_score(y[1::2], trees.predict_proba(features[1::2])[:, 1]) < 0.56


def test_with_times_no_part_sees_a_later_label():
    counter = cw.CountFeaturizer()
    table, times = cw.TableFeaturizer(roles=ROLES, counter=counter), np.arange(len(X))
    before = table.fit_transform(X, Y, times=times)
    after = table.fit_transform(X, np.where(times >= 700, 1 - Y, Y), times=times)
    assert_array_equal(before[:701], after[:701])


def test_frames_come_out_if_they_are_asked_for():
    table = cw.TableFeaturizer().set_output(transform="pandas")
    frame = table.fit_transform(X[100:], Y[100:])
    assert frame.index[0] == 100
    assert {"amount", "price", "paid_Weekday", "note_Words_Class001_Score"} < set(frame)
    assert_allclose(frame.price, X.price[100:].str.replace("[$,]", "", regex=True).astype(float))
    with sklearn.config_context(transform_output="pandas"):
        assert sp.issparse(cw.TableFeaturizer(["note"]).fit_transform(X))


def test_each_text_has_its_own_vectorizer(tmp_path):
    own = {"note": cw.TermFeaturizer(), "ip": cw.CountVectorizer(max_features=2)}
    table = cw.TableFeaturizer(["note", "ip", "shop"], vectorizer=own).fit(X, Y)
    table.save(tmp_path / "table.cw")
    for twin in (table, cw.load(tmp_path / "table.cw"), pickle.loads(pickle.dumps(table))):
        stems = [name.split("_")[0] for name in twin.get_feature_names_out()]
        assert stems == ["ip"] * 2 + ["shop"] * 12 + ["note"] * 5
        assert isinstance(twin.vectorizer["note"], cw.TermFeaturizer)


@learners
def test_a_text_may_hold_a_number(learner):
    rows = X[["note"]].astype(object)
    rows.loc[0, "note"] = 1984
    table = cw.TableFeaturizer(learner=learner).fit(rows, Y)
    expected = dense(table.transform({"note": ["1984"]}))[0]
    assert_array_equal(dense(table.transform(rows))[0], expected)
    assert_array_equal(dense(table.transform_one({"note": 1984})).ravel(), expected)


def test_columns_are_found_by_name():
    table = cw.TableFeaturizer().fit(X, Y)
    assert_array_equal(table.transform(X.iloc[:, ::-1].assign(extra=1)), table.transform(X))
    for name in ("note", "shop", "amount", "paid"):
        with pytest.raises(ValueError, match=f"no column '{name}'"):
            table.transform(X.drop(columns=name))
    with pytest.raises(ValueError, match="'amount' holds 's"):
        table.transform(X.assign(amount=X.shop))
    with pytest.raises(TypeError, match="by name"):
        table.transform(X.to_numpy())
    numbered = X.set_axis(range(X.shape[1]), axis=1)
    assert_array_equal(
        cw.TableFeaturizer().fit(numbered, Y).transform(numbered), table.transform(X)
    )


def test_check_and_explain():
    table = cw.TableFeaturizer().fit(X, Y)
    assert not any(entry["problems"] for entry in table.check(NEW))
    found = table.check(NEW.assign(paid=None, note="guten tag"))
    assert [entry["column"] for entry in found if entry["problems"]] == ["note", "paid"]
    first = next(iter(table.explain({"note": "so lost"})))
    assert (first["term"], first["towards"]) == ("lost", "1")


def test_a_text_that_was_always_mostly_blank_is_no_problem():
    rows = X.assign(note=X.note.where(X.index % 10 == 0))
    assert not any(entry["problems"] for entry in cw.TableFeaturizer().fit(rows, Y).check(rows))


def test_a_value_whose_terms_would_stay_is_not_erased():
    table = cw.TableFeaturizer(roles={"ip": ["category", "code"]}).fit(X, Y)
    with pytest.raises(ValueError, match="would leave those"):
        table.forget_keys("ip", X.ip[0])


@pytest.mark.parametrize(("name", "what"), [("note", "free text"), ("paid", "timestamps")])
def test_automatic_counts_point_to_automatic_roles(name, what):
    with pytest.warns(UserWarning, match=f"'{name}' holds {what}.*TableFeaturizer"):
        cw.CountFeaturizer.auto([name, "shop"]).fit(X, Y)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        cw.CountFeaturizer.auto(["token", "ip", "shop"]).fit(X, Y)


def test_a_listed_number_that_is_the_label_gives_a_warning():
    with pytest.warns(UserWarning, match="'fraud' is the label"):
        cw.TableFeaturizer(numeric=["amount", "fraud"]).fit(ROWS, np.where(Y, "yes", "no"))


def test_a_nested_parameter_starts_from_the_default_template():
    listed = cw.TableFeaturizer(["note"]).set_params(vectorizer__min_df=2)
    assert (listed.vectorizer.min_df, listed.vectorizer.whole_words) == (2, True)
    automatic = cw.TableFeaturizer().set_params(counter__cv=5, vectorizer__smoothing=2)
    assert_array_equal(automatic.fit_transform(X, Y), cw.TableFeaturizer().fit_transform(X, Y))


@pytest.mark.parametrize("last", [None, 0])
def test_a_fault_of_the_label_names_no_text_column(last):
    notes = [f"the parcel number {i} came late and was damaged on its way" for i in range(60)]
    with pytest.raises(ValueError, match=r"^(y contains NaN|Term scores need two classes)"):
        cw.TableFeaturizer().fit_transform({"note": notes}, [0] * 59 + [last])


def test_whole_numbers_are_crossed_but_not_for_what_numbers_tell_already():
    rng = np.random.default_rng(3)
    shop, month, day = (rng.integers(0, n, 6000) for n in (40, 12, 30))
    of_day, of_shop = rng.normal(size=(12, 30))[month, day], rng.normal(size=(40, 12))[shop, month]
    rows = {"shop": [f"s{value}" for value in shop], "month": month, "day": day, "level": of_shop}
    table = cw.TableFeaturizer().fit(rows, of_day + of_shop + rng.normal(size=6000))
    assert table.counter_.crosses_ == [("month", "day")]
    row = {"shop": "s1", "month": 3, "level": 0}
    strays = [table.transform_one(row | {"day": day}) for day in (None, "unknown", np.inf)]
    assert_array_equal(strays[1:], [strays[0]] * 2)
    assert table.refresh().counter_.crosses_ == [("month", "day")]


@pytest.mark.parametrize("timing", [{"label_delay": 0}, {"label_delay": "3d", "id": "row"}])
def test_beside_a_history_the_other_columns_are_automatic(timing, tmp_path):
    rows = ROWS.sort_values("paid", ignore_index=True).drop(columns="note")
    history = cw.HistoryFeaturizer("store", time="paid", windows=["7d"], **timing)
    table = cw.TableFeaturizer(roles="auto", history=history, label="fraud")
    features, names = table.fit_transform(rows), table.get_feature_names_out().tolist()
    assert table.roles_ == {name: ROLES[name] for name in table.roles_} | {"ip": "drop"}
    assert {"amount", "paid_Hour", "shop_Class000_LogOdds", "store_Total_7d"} < set(names)
    assert len(set(names)) == len(names) == features.shape[1]
    table.set_params(roles=table.roles_).fit(rows[:1200]).save(tmp_path / "table.cw")
    assert_allclose(cw.load(tmp_path / "table.cw").transform(rows[1200:]), features[1200:])
    assert_allclose(table.transform_one(rows.iloc[1200].to_dict()), features[1200])
    flipped = rows.assign(fraud=np.where(rows.index >= 700, 1 - rows.fraud, rows.fraud))
    assert_allclose(table.fit_transform(flipped)[:701], features[:701])
    with_text = clone(table).set_params(roles="auto").fit(ROWS)
    assert "note__lost" in with_text.get_feature_names_out()


def test_new_rows_beside_a_history_see_the_categories_of_each_other():
    rows = ROWS.sort_values("paid", ignore_index=True)
    history = cw.HistoryFeaturizer("store", time="paid", windows=["7d"], label_delay=0)
    table = cw.TableFeaturizer(categorical=["shop"], history=history, label="fraud")
    expected = clone(table).fit_transform(rows)[1000:].toarray()
    assert_allclose(table.fit(rows[:1000]).transform(rows[1000:]).toarray(), expected)
    for first_fit in (clone(table).fit, clone(table).partial_fit):
        assert first_fit(rows, sample_weight=2).counter_ is not None
