"""The public classes: scikit-learn estimators that drive the engine's models.

Each is imported on first use, so that a program which needs one does not wait for all.
"""

from importlib import import_module
from typing import Any

from countwise.core.start_up import no_garbage_collection

_HOMES = {
    "BM25Transformer": "transformers",
    "CountFeaturizer": "counts",
    "CountVectorizer": "vectorizers",
    "HashingVectorizer": "hashing",
    "HistoryFeaturizer": "history",
    "SearchIndex": "search",
    "TableFeaturizer": "table",
    "TermFeaturizer": "term_scores",
    "TfidfTransformer": "transformers",
    "TfidfVectorizer": "vectorizers",
    "from_sklearn": "conversion",
    "load": "base",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with no_garbage_collection():
        globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]
