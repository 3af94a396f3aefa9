"""Text features: every public name of `sklearn.feature_extraction.text`, and BM25."""

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from countwise.text._hashing import HashingVectorizer
from countwise.text._reference import strip_accents_ascii, strip_accents_unicode, strip_tags
from countwise.text._transformers import BM25Transformer, TfidfTransformer
from countwise.text._vectorizers import CountVectorizer, TfidfVectorizer

__all__ = [
    "ENGLISH_STOP_WORDS",
    "BM25Transformer",
    "CountVectorizer",
    "HashingVectorizer",
    "TfidfTransformer",
    "TfidfVectorizer",
    "strip_accents_ascii",
    "strip_accents_unicode",
    "strip_tags",
]
