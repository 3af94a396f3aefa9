"""Model features by counting: TF-IDF for text, counts and log-odds for categories."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from countwise.migrations import open_old_pickles

if TYPE_CHECKING:
    from countwise.estimators.base import load
    from countwise.estimators.conversion import from_sklearn
    from countwise.estimators.counts import CountFeaturizer
    from countwise.estimators.hashing import HashingVectorizer
    from countwise.estimators.history import HistoryFeaturizer
    from countwise.estimators.search import SearchIndex
    from countwise.estimators.table import TableFeaturizer
    from countwise.estimators.term_scores import TermFeaturizer
    from countwise.estimators.transformers import BM25Transformer, TfidfTransformer
    from countwise.estimators.vectorizers import CountVectorizer, TfidfVectorizer
    from countwise.search.top_k import top_k

__version__ = "0.3.0"

open_old_pickles()

__all__ = [
    "BM25Transformer",
    "CountFeaturizer",
    "CountVectorizer",
    "HashingVectorizer",
    "HistoryFeaturizer",
    "SearchIndex",
    "TableFeaturizer",
    "TermFeaturizer",
    "TfidfTransformer",
    "TfidfVectorizer",
    "from_sklearn",
    "load",
    "top_k",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that the commands and serving need not load scikit-learn."""
    if name in __all__:
        home = "search.top_k" if name == "top_k" else "estimators"
        return getattr(import_module(f"countwise.{home}"), name)
    if name in ("live", "serving", "spark", "text"):
        return import_module(f"countwise.{name}")
    raise AttributeError(f"module 'countwise' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__", "live", "serving", "spark", "text"]
