"""Parity on real text in about a hundred languages: the translations that Django ships."""

import gettext
from importlib.util import find_spec
from pathlib import Path

import pytest
from sklearn.feature_extraction import text as theirs
from text_samples import assert_close

from countwise import text as ours

pytestmark = pytest.mark.filterwarnings("ignore:Words were cut")


@pytest.fixture(scope="module")
def documents():
    locales = Path(find_spec("django").origin).parent / "conf" / "locale"
    messages = []
    for path in sorted(locales.glob("*/LC_MESSAGES/django.mo")):
        with path.open("rb") as file:
            catalog = gettext.GNUTranslations(file)._catalog
        messages += [text for original, text in catalog.items() if original][::4]
    assert all(any(letter in text for text in messages) for letter in "жकกاのத한α")
    return messages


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
def test_the_same_columns_and_numbers(documents, name, options):
    mine, oracle = getattr(ours, name)(**options), getattr(theirs, name)(**options)
    assert_close(mine.fit_transform(documents), oracle.fit_transform(documents))
    assert getattr(mine, "vocabulary_", None) == getattr(oracle, "vocabulary_", None)
