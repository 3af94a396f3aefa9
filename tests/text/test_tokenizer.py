import random
import re

import pytest
from sklearn.feature_extraction import text as sklearn_text
from text_samples import assert_close

from countwise import CountVectorizer

LETTERS = ["a", "я", "語", "𐐨"]  # of one to four bytes


@pytest.mark.parametrize("pattern", [r"(?u)\b\w\w+\b", r"(?u)\b\w+\b"])
@pytest.mark.parametrize("letter", LETTERS)
@pytest.mark.parametrize("length", [1, 2, 64, 130])
def test_a_word_is_found_wherever_a_window_cuts_it(pattern, letter, length):
    word = letter * length
    for shift in range(66):
        documents = ["." * shift + word, "", f"{word} ok {letter}", word]
        vectorizer = CountVectorizer(token_pattern=pattern)
        rows = vectorizer.inverse_transform(vectorizer.fit_transform(documents))
        assert list(map(set, rows)) == [set(re.findall(pattern, text)) for text in documents]


@pytest.mark.parametrize("ngram_range", [(1, 1), (1, 2)])
def test_runs_of_any_whitespace_wherever_a_window_cuts_them(ngram_range):
    rng = random.Random(0)
    spaces = [char for char in map(chr, range(0x3001)) if char.isspace()]
    others = ["\0", "©", "—", "。", "\u1681", "à", "я", *("a" * size for size in range(58, 66))]
    documents = ["".join(rng.choices(spaces + others * 2, k=12)) for _ in range(1500)]
    ours, theirs = (
        cls(analyzer="char", ngram_range=ngram_range)
        for cls in (CountVectorizer, sklearn_text.CountVectorizer)
    )
    assert_close(ours.fit_transform(documents), theirs.fit_transform(documents))
    assert ours.vocabulary_ == theirs.vocabulary_
