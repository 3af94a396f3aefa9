"""Getting a fitted estimator from elsewhere: a model file, or scikit-learn."""

import os
from typing import Any

from sklearn.feature_extraction import text as sklearn_text

from countwise import text
from countwise.categorical import CountFeaturizer
from countwise.core import modelfile
from countwise.core.atomic import PathLike
from countwise.estimator import decode_estimator
from countwise.history import HistoryFeaturizer
from countwise.migrations import upgraded_file
from countwise.table import TableFeaturizer
from countwise.text.conversion import Convertible

_ESTIMATORS = (
    text.BM25Transformer,
    text.CountVectorizer,
    text.HashingVectorizer,
    text.TfidfTransformer,
    text.TfidfVectorizer,
    CountFeaturizer,
    HistoryFeaturizer,
    TableFeaturizer,
)

# What a header of the wrong shape raises while it is taken apart.
_MALFORMED = (
    ArithmeticError,
    AttributeError,
    LookupError,
    MemoryError,
    RecursionError,
    SyntaxError,
    TypeError,
)


def load(path: PathLike) -> Any:
    """The estimator that `save` wrote to a file. Loading runs no code from the file.

    A file that is damaged, foreign or from a newer release raises ValueError.
    """
    try:
        return decode_estimator(upgraded_file(*modelfile.read(path)), _ESTIMATORS)
    except ValueError as error:
        raise ValueError(f"Cannot load {os.fspath(path)}: {str(error).rstrip('.')}.") from error
    except _MALFORMED as error:
        raise ValueError(f"Cannot load {os.fspath(path)}: its contents are malformed.") from error


def from_sklearn(fitted: Any) -> Any:
    """countwise's twin of a fitted text vectorizer or TfidfTransformer, with the same numbers.

    scikit-learn keeps no counts, so the twin transforms and saves, but cannot be updated or merged.
    """
    for cls in _ESTIMATORS:
        if issubclass(cls, Convertible) and type(fitted) is getattr(sklearn_text, cls.__name__):
            return cls.from_sklearn(fitted)
    raise TypeError(
        "from_sklearn takes scikit-learn's own CountVectorizer, TfidfVectorizer, HashingVectorizer "
        f"or TfidfTransformer; got a {type(fitted).__module__}.{type(fitted).__name__}. In a "
        "pipeline, convert that step."
    )
