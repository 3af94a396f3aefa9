"""Text features: every public name of `sklearn.feature_extraction.text`, and BM25."""

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from countwise.definitions.tokenizer import strip_accents_ascii, strip_accents_unicode, strip_tags
from countwise.text.count_vectorizer import CountVectorizer
from countwise.text.hashing_vectorizer import HashingVectorizer
from countwise.text.tfidf_vectorizer import TfidfVectorizer
from countwise.text.transformers import BM25Transformer, TfidfTransformer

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
