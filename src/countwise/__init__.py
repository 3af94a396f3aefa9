"""Model features by counting: TF-IDF for text, counts and log-odds for categories."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from countwise.migrations import open_old_pickles

if TYPE_CHECKING:
    from countwise.categorical import CountFeaturizer
    from countwise.history import HistoryFeaturizer
    from countwise.models import from_sklearn, load
    from countwise.table import TableFeaturizer
    from countwise.text import (
        BM25Transformer,
        CountVectorizer,
        HashingVectorizer,
        TfidfTransformer,
        TfidfVectorizer,
    )

__version__ = "0.1.0"

open_old_pickles()

__all__ = [
    "BM25Transformer",
    "CountFeaturizer",
    "CountVectorizer",
    "HashingVectorizer",
    "HistoryFeaturizer",
    "TableFeaturizer",
    "TfidfTransformer",
    "TfidfVectorizer",
    "from_sklearn",
    "load",
]

# Names are imported on first use, so that `countwise --help` loads neither Numba nor scikit-learn.
_HOMES = dict.fromkeys(__all__, "text") | {
    "CountFeaturizer": "categorical",
    "HistoryFeaturizer": "history",
    "TableFeaturizer": "table",
    "from_sklearn": "models",
    "load": "models",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"countwise.{_HOMES[name]}"), name)
    if name in ("serving", "spark", "text"):
        return import_module(f"countwise.{name}")
    raise AttributeError(f"module 'countwise' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__", "serving", "spark", "text"]
