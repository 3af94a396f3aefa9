"""Opening a model file."""

import os
from typing import Any

from countwise import text
from countwise.categorical import CountFeaturizer
from countwise.core import modelfile
from countwise.core.atomic import PathLike
from countwise.estimator import decode_estimator
from countwise.history import HistoryFeaturizer
from countwise.migrations import upgraded_file
from countwise.table import TableFeaturizer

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
