"""Parity on a corpus of your own, such as one in many scripts.

COUNTWISE_CORPUS=udhr.parquet COUNTWISE_CORPUS_COLUMN=text pytest tests/text/test_real_text.py
"""

import os

import pyarrow.parquet as pq
import pytest
from sklearn.feature_extraction import text as theirs
from text.samples import assert_close

from countwise import text as ours

pytestmark = [
    pytest.mark.skipif("COUNTWISE_CORPUS" not in os.environ, reason="COUNTWISE_CORPUS is not set"),
    pytest.mark.filterwarnings("ignore:Words were cut"),
]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("TfidfVectorizer", {}),
        ("TfidfVectorizer", {"strip_accents": "unicode", "ngram_range": (1, 2)}),
        ("CountVectorizer", {"strip_accents": "ascii", "lowercase": False}),
        ("CountVectorizer", {"analyzer": "char", "ngram_range": (1, 2)}),
        ("CountVectorizer", {"analyzer": "char_wb", "ngram_range": (3, 3)}),
        ("HashingVectorizer", {}),
    ],
)
def test_the_same_columns_and_numbers(name, options):
    column = os.environ.get("COUNTWISE_CORPUS_COLUMN", "text")
    documents = pq.read_table(os.environ["COUNTWISE_CORPUS"])[column].drop_null().to_pylist()
    mine, oracle = getattr(ours, name)(**options), getattr(theirs, name)(**options)
    assert_close(mine.fit_transform(documents), oracle.fit_transform(documents))
    assert getattr(mine, "vocabulary_", None) == getattr(oracle, "vocabulary_", None)
