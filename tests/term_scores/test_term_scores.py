"""Term scores against plain Python, and that no training document sees its own label."""

import math
import re
import tracemalloc
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from drivers import Pieces, fit_transform
from numpy.testing import assert_allclose, assert_array_equal

import countwise as cw

RNG = np.random.default_rng(0)
WORDS = [f"w{i}" for i in range(40)]
TEXTS = [" ".join(RNG.choice(WORDS, RNG.integers(0, 8))) for _ in range(200)]
TARGETS = {
    "two classes": RNG.choice(["no", "yes"], 200, p=[0.8, 0.2]),
    "three classes": RNG.choice(["a", "b", "c"], 200),
    "many classes": np.array([f"c{i % 40:02}" for i in range(200)]),
    "numeric": RNG.normal(50, 3, 200),
}
targets = pytest.mark.parametrize("y", TARGETS.values(), ids=list(TARGETS))


def terms_of(text):
    words = re.findall(r"\w+", text.lower())
    return {*words, *map(" ".join, pairwise(words))}


def oracle(texts, y, weights, classes, text):
    counted = [(terms_of(t), label, w) for t, label, w in zip(texts, y, weights, strict=True)]
    total, by_term = sum(weights), []
    for term in terms_of(text):
        if not (rows := [(label, w) for terms, label, w in counted if term in terms]):
            continue
        size = sum(w for _, w in rows)
        if classes is None:
            mean = sum(label * w for _, label, w in counted) / total
            by_term.append([sum((label - mean) * w for label, w in rows) / (size + 2)])
            continue
        logs = [
            math.log(sum(w for label, w in rows if label == c) + 2)
            - math.log(size * sum(w for _, label, w in counted if label == c) / total + 2)
            for c in classes
        ]
        by_term.append([logs[1] - logs[0]] if len(classes) == 2 else logs)
    n_scores = 1 if classes is None or len(classes) == 2 else len(classes)
    table = np.array(by_term or [[0.0] * n_scores])
    parts = [table.sum(0) / math.sqrt(len(table)), table.max(0), table.min(0)]
    n_terms = len(terms_of(text))
    kept = 3 if n_scores == 1 else 2 if n_scores <= 32 else 1
    return [*np.concatenate(parts[:kept]), n_terms, len(by_term) / max(n_terms, 1)]


def classes_of(y):
    return None if y.dtype.kind == "f" else sorted(set(y))


@targets
def test_new_documents_get_the_formula(y, tmp_path):
    weights, new = 1 + np.arange(200) % 3 / 2, [*TEXTS[:10], "", "new", "W1 new w1"]
    featurizer = cw.TermFeaturizer().fit(TEXTS, y, weights)
    expected = [oracle(TEXTS, y, weights, classes_of(y), text) for text in new]
    assert_allclose(featurizer.transform(new), expected, atol=1e-11)
    assert len(featurizer.get_feature_names_out()) == len(expected[0])
    featurizer.export_serving(tmp_path / "terms.cws")
    assert_allclose(cw.serving.load(tmp_path / "terms.cws").transform(new), expected, atol=1e-11)


@targets
def test_training_documents_learn_from_the_other_groups(y):
    groups, ones = np.arange(200) % 5, np.ones(200)
    hints = y > 50 if classes_of(y) is None else y
    texts = np.array([f"{text} is {hint}" for text, hint in zip(TEXTS, hints, strict=True)])
    found = cw.TermFeaturizer().fit_transform(texts, y, groups=groups)
    for row in range(0, 200, 23):
        seen = groups != groups[row]
        expected = oracle(texts[seen], y[seen], ones[seen], classes_of(y), texts[row])
        assert_allclose(found[row], expected, atol=1e-11)


@pytest.mark.parametrize("name", ["two classes", "numeric"])
def test_terms_that_tell_nothing_are_counted_in_one_other_group(name):
    y, groups, row = TARGETS[name], np.arange(200) % 5, int(np.argmax(list(map(len, TEXTS))))
    found, texts = cw.TermFeaturizer().fit_transform(TEXTS, y, groups=groups)[row], np.array(TEXTS)
    each = [
        oracle(texts[groups == group], y[groups == group], np.ones(40), classes_of(y), TEXTS[row])
        for group in range(5)
    ]
    (match,) = np.flatnonzero(np.isclose(each, found).all(axis=1))
    assert match != groups[row]


@pytest.mark.parametrize("name", ["three classes", "numeric"])
def test_a_document_in_batches_does_not_see_its_own_label(name):
    def features(y):
        rows = Pieces(pd.DataFrame({"text": TEXTS, "y": y}), [7, 90], "y", "text")
        return rows.described(fit_transform(cw.TermFeaturizer(), rows)[1])

    y, row = TARGETS[name], int(np.argmax(list(map(len, TEXTS))))
    other = y.copy()
    other[row] = next(label for label in y if label != y[row])
    before, after = features(y), features(other)
    assert_array_equal(before[row], after[row])
    assert (before != after).any()


def test_with_times_only_the_past_counts():
    y, times = TARGETS["numeric"], np.arange(200)[::-1] // 3
    changed = np.where(times >= 30, -y, y)
    before, after = (cw.TermFeaturizer().fit_transform(TEXTS, t, times=times) for t in (y, changed))
    assert_array_equal(before[times <= 30], after[times <= 30])
    assert (before[times > 40] != after[times > 40]).any()


@pytest.mark.parametrize("analyzer", ["word", "char", "char_wb", "prefix"])
def test_any_value_is_read_as_text_by_the_estimator_and_when_served(analyzer, tmp_path):
    values = ["  Ünï-10 x", 1984, None, "很好吃 ok", 2.5, "", "1984", np.nan, "İx\tz"]
    featurizer = cw.TermFeaturizer(analyzer=analyzer, ngram_range=(1, 3))
    found = featurizer.fit(values, [0, 1, 0, 1, 0, 1, 1, 0, 0]).transform(values)
    assert_array_equal(found[1], found[6])
    assert_allclose(list(map(featurizer._model.transform_one, values)), found, atol=1e-12)
    assert not found[[2, 5, 7]].any()
    featurizer.export_serving(tmp_path / "terms.cws")
    assert_allclose(cw.serving.load(tmp_path / "terms.cws").transform(values), found, atol=1e-12)


def test_a_new_code_is_known_by_its_beginning():
    featurizer = cw.TermFeaturizer(analyzer="prefix", ngram_range=(1, 12))
    featurizer.fit(["10.1.0.1", "10.1.7.9", "84.2.0.1", "84.3.3.3"], ["bot", "bot", "ok", "ok"])
    assert np.sign(featurizer.transform(["10.1.2.2", "84.9.9.9"])[:, 0]).tolist() == [-1, 1]


def test_counts_of_other_terms_are_not_added():
    y = TARGETS["two classes"]
    words, kept_case = (cw.TermFeaturizer(lowercase=flag).fit(TEXTS, y) for flag in (True, False))
    with pytest.raises(ValueError, match=r"Cannot merge.*the terms of analyzer=word"):
        words.merge(kept_case)
    with pytest.raises(ValueError, match="with the existing counts"):
        words.set_params(ngram_range=(1, 1)).partial_fit(TEXTS, y)


def test_one_class_gives_no_features():
    with pytest.raises(ValueError, match="need two classes"):
        cw.TermFeaturizer().fit_transform(TEXTS, ["a"] * len(TEXTS))


def test_check_finds_another_language():
    featurizer = cw.TermFeaturizer().fit(TEXTS, TARGETS["two classes"])
    assert not next(iter(featurizer.check(TEXTS)))["problems"]
    assert "100% unseen" in next(iter(featurizer.check(["guten tag"] * 99)))["problems"][0]


def test_a_thousand_classes_take_no_memory_for_each_term_and_class():
    texts = [f"a{i} b{i} c{i} d{i} e{i} f{i % 1000}" for i in range(2000)]  # 21,000 terms
    y = [f"class {i % 1000}" for i in range(2000)]
    cw.TermFeaturizer().fit_transform(texts[:50], y[:50])
    tracemalloc.start()
    try:
        features = cw.TermFeaturizer().fit_transform(texts, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert features.shape == (2000, 1002)
    assert peak < 21_000 * 1000 * 8
