"""Vectorizers in pipelines and in other processes."""

import multiprocessing

import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction import text as theirs
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import Pipeline
from text_samples import MICE, assert_close, assert_same_bits, plain_corpus

from countwise import TfidfVectorizer


def features(documents):
    return TfidfVectorizer(n_jobs=3).fit_transform(documents)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_work_after_a_fork():
    documents = plain_corpus(0, 10_000)
    expected = features(documents)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same_bits(pool.apply_async(features, [documents]).get(timeout=120), expected)


def test_a_parallel_grid_search_scores_as_scikit_learns():
    documents = plain_corpus(0, 200)
    labels, grid = ["w7 " in text for text in documents], {"text__ngram_range": [(1, 1), (1, 2)]}

    def scores(vectorizer, n_jobs):
        pipeline = Pipeline([("text", vectorizer), ("model", MultinomialNB())])
        search = GridSearchCV(pipeline, grid, cv=2, n_jobs=n_jobs, scoring="neg_log_loss")
        return search.fit(documents, labels).cv_results_["mean_test_score"]

    assert scores(TfidfVectorizer(), 2) == pytest.approx(scores(theirs.TfidfVectorizer(), 1))


@pytest.mark.parametrize("selection", ["note", ["note"]])
def test_in_a_column_transformer(selection):
    frame = pd.DataFrame({"note": MICE, "other": range(5)})
    mine = make_column_transformer((TfidfVectorizer(), selection), sparse_threshold=1)
    oracle = make_column_transformer((theirs.TfidfVectorizer(), "note"), sparse_threshold=1)
    assert_close(mine.fit_transform(frame), oracle.fit_transform(frame))
    assert mine.get_feature_names_out().tolist() == oracle.get_feature_names_out().tolist()
