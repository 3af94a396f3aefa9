"""Text features: every public name of `sklearn.feature_extraction.text`, and BM25."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from countwise.definitions.tokenizer import strip_accents_ascii, strip_accents_unicode, strip_tags

if TYPE_CHECKING:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    from countwise.estimators.hashing import HashingVectorizer
    from countwise.estimators.transformers import BM25Transformer, TfidfTransformer
    from countwise.estimators.vectorizers import CountVectorizer, TfidfVectorizer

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


def __getattr__(name: str) -> Any:
    """Import scikit-learn on first use, since the engine in this package works without it."""
    if name not in __all__:
        raise AttributeError(f"module 'countwise.text' has no attribute {name!r}")
    home = "sklearn.feature_extraction.text" if name.isupper() else "countwise.estimators"
    return getattr(import_module(home), name)


def __dir__() -> list[str]:
    return __all__
