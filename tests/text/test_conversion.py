import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction import text

import countwise as cw

pytestmark = pytest.mark.filterwarnings("ignore:.*whole_words")

OLD = ["The red fox, the red hen", "a café for किताब lovers", "fox and hen and fox", "red red red"]
NEW = ["red fox red fox unseen", "", "the किताब cafe\u0301 hen"]
CASES = [
    ("CountVectorizer", {"ngram_range": (1, 2), "stop_words": ["the"], "binary": True}),
    (
        "CountVectorizer",
        {"vocabulary": ["red", "hen"], "tokenizer": str.split, "token_pattern": None},
    ),
    ("HashingVectorizer", {"n_features": 32, "analyzer": "char"}),
    ("TfidfVectorizer", {}),
    ("TfidfVectorizer", {"max_features": 2, "sublinear_tf": True, "dtype": np.float32}),
    ("TfidfVectorizer", {"use_idf": False, "norm": "l1", "analyzer": "char_wb"}),
    ("TfidfVectorizer", {"vocabulary": {"hen": 1, "red": 0}}),
    ("TfidfTransformer", {"smooth_idf": False}),
    ("TfidfTransformer", {"use_idf": False}),
]


def inputs(name):
    if name != "TfidfTransformer":
        return OLD, NEW
    return (pd.DataFrame(rows, columns=["a", "b"]) for rows in ([[2, 1], [0, 1]], [[3, 4]]))


def assert_alike(found, expected, new):
    left, right = found.transform(new), expected.transform(new)
    assert left.dtype == right.dtype
    assert_allclose(
        left.toarray(), right.toarray(), rtol=10 * np.finfo(right.dtype.type(1) * 1.0).eps
    )
    if hasattr(expected, "get_feature_names_out"):
        assert list(found.get_feature_names_out()) == list(expected.get_feature_names_out())


@pytest.mark.parametrize(("name", "params"), CASES)
def test_from_sklearn(name, params, tmp_path):
    old, new = inputs(name)
    theirs = getattr(text, name)(**params).fit(old)
    ours = cw.from_sklearn(theirs)
    assert type(ours) is getattr(cw, name)
    twins = [ours, pickle.loads(pickle.dumps(ours)), ours.to_sklearn()]
    if "tokenizer" not in params:
        ours.save(tmp_path / "model.cw")
        twins.append(cw.load(tmp_path / "model.cw"))
    for twin in twins:
        assert_alike(twin, theirs, new)


@pytest.mark.parametrize(
    ("name", "params"),
    [*CASES, *((name, {"whole_words": True}) for name in ("TfidfVectorizer", "HashingVectorizer"))],
)
def test_to_sklearn(name, params):
    old, new = inputs(name)
    ours = getattr(cw, name)(**params).fit(old)
    pickled = pickle.dumps(ours.to_sklearn())
    assert (b"countwise" in pickled) == ("whole_words" in params)
    assert type(pickle.loads(pickled)) is getattr(text, name)
    assert_alike(pickle.loads(pickled), ours, new)


def test_the_twins_share_nothing_and_keep_the_weighting_of_the_fit():
    theirs = text.TfidfVectorizer().fit(OLD).set_params(norm=None)
    ours = cw.from_sklearn(theirs)
    for other in (ours.to_sklearn(), theirs):
        assert_alike(ours, other, NEW)
        other.idf_[:] = 0
    assert ours.idf_.all()


@pytest.mark.parametrize("name", ["CountVectorizer", "TfidfVectorizer", "TfidfTransformer"])
def test_what_has_no_counts_is_not_updated(name):
    old, new = inputs(name)
    with pytest.raises(ValueError, match="Cannot update or merge"):
        cw.from_sklearn(getattr(text, name)().fit(old)).partial_fit(new)
    with pytest.raises(NotFittedError):
        cw.from_sklearn(getattr(text, name)())
    with pytest.raises(NotFittedError):
        getattr(cw, name)().to_sklearn()


def test_a_subclass_would_lose_its_code():
    with pytest.raises(TypeError, match="Stemming"):
        cw.from_sklearn(type("Stemming", (text.CountVectorizer,), {})().fit(OLD))
    with pytest.raises(TypeError, match="Stemming"):
        type("Stemming", (cw.CountVectorizer,), {})().fit(OLD).to_sklearn()
