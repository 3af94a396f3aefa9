"""Opening a model file."""

import os
from typing import BinaryIO

from countwise.core import modelfile
from countwise.core.atomic import PathLike
from countwise.migrations import upgraded_file
from countwise.model import AnyModel, decode_model
from countwise.table.kinds import PART_CLASSES, lazy_class

_CLASSES = PART_CLASSES | {
    "BM25Transformer": lazy_class("text.weighting:BM25Model"),
    "SearchIndex": lazy_class("search.model:SearchModel"),
    "TableFeaturizer": lazy_class("table.model:TableModel"),
    "TfidfTransformer": lazy_class("text.weighting:TfidfWeightsModel"),
}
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


def load_model(path: PathLike) -> AnyModel:
    """The model in a file. One that is damaged, foreign or too new raises ValueError."""
    return load_with_checksum(path)[0]


def load_with_checksum(path: PathLike, file: BinaryIO | None = None) -> tuple[AnyModel, bytes]:
    """Given a `file` to read, `path` is only its name in messages."""
    try:
        encoded, version, checksum = modelfile.read_from(file) if file else modelfile.read(path)
        model = decode_model(upgraded_file(encoded, version), _CLASSES)
    except ValueError as error:
        raise ValueError(f"Cannot load {os.fspath(path)}: {str(error).rstrip('.')}.") from error
    except _MALFORMED as error:
        raise ValueError(f"Cannot load {os.fspath(path)}: its contents are malformed.") from error
    model.table.add_origin(checksum.hex())
    return model, checksum
