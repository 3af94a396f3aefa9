"""The first small calls of a process run in plain Python, and give what the kernels give."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from text_samples import MICE, assert_same_bits, plain_corpus, random_corpus

from countwise import SearchIndex, TermFeaturizer, TfidfVectorizer
from countwise.text.interpreted import BUDGET

_PLENTY = 2**40


@pytest.fixture
def both_ways(monkeypatch):
    def run(work):
        monkeypatch.setattr(BUDGET, "left", _PLENTY)
        interpreted = work()
        assert 0 < BUDGET.left < _PLENTY
        BUDGET.left = 0
        return interpreted, work()

    return run


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ngram_range": (1, 3), "stop_words": ["the"], "max_features": 20, "sublinear_tf": True},
        {"whole_words": True, "split_cjk": True, "min_df": 2, "dtype": np.float32},
        {"strip_accents": "unicode", "token_pattern": r"\S+", "binary": True},
        {"stemmer": "english", "strip_accents": "ascii"},
        {"analyzer": "char", "ngram_range": (1, 2), "lowercase": False},
        {"analyzer": "char_wb", "ngram_range": (3, 4)},
    ],
)
def test_the_same_bits_and_warnings(both_ways, tmp_path, seed, options):
    documents = random_corpus(seed)

    def work():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            vectorizer = TfidfVectorizer(**options)
            matrices = [vectorizer.fit_transform(documents[:20]), vectorizer.transform(documents)]
            vectorizer.partial_fit(documents[20:], refresh=True).save(tmp_path / "model.cw")
        return matrices, [str(w.message) for w in caught], (tmp_path / "model.cw").read_bytes()

    interpreted, compiled = both_ways(work)
    for ours, theirs in zip(interpreted[0], compiled[0], strict=True):
        assert_same_bits(ours, theirs)
    assert interpreted[1:] == compiled[1:]


@pytest.mark.parametrize("make", [tuple, np.array, pd.Series, pl.Series, pa.array, pd.DataFrame])
def test_each_kind_of_column(both_ways, make):
    assert_same_bits(*both_ways(lambda: TfidfVectorizer().fit_transform(make(MICE))))


@pytest.mark.parametrize("analyzer", ["word", "char", "char_wb"])
def test_term_scores(both_ways, analyzer):
    documents, y = plain_corpus(0, 60), np.arange(60) % 3
    scorer = TermFeaturizer(analyzer=analyzer)
    np.testing.assert_array_equal(*both_ways(lambda: scorer.fit_transform(documents, y)))


def test_search(both_ways):
    interpreted, compiled = both_ways(lambda: SearchIndex().fit(MICE).search("the cat"))
    assert repr(interpreted) == repr(compiled)


@pytest.mark.parametrize("documents", [iter(MICE), [*MICE, None], [b"red fox"], MICE * 2000])
def test_other_input_ends_it(monkeypatch, documents):
    monkeypatch.setattr(BUDGET, "left", 2**18)
    assert TfidfVectorizer(missing="empty").fit_transform(documents).nnz
    assert BUDGET.left <= 0


def test_a_first_small_fit_does_not_import_numba():
    code = """
import sys
from countwise import TfidfVectorizer
TfidfVectorizer().fit(["red fox", "crème"])
print(*{"numba"} & sys.modules.keys())
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not done.stdout.strip()
