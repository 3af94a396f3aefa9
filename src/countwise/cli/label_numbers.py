"""The numbers that stand for labels in an svmlight file."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from countwise.cli.console import say
from countwise.columns.labels import positions, sorted_classes
from countwise.core.arrays import Array
from countwise.core.listing import show
from countwise.files.read.data_files import DataFiles
from countwise.table import TableFeaturizer

_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")  # not 007
_MOST_LISTED = 20


def numbering(model: TableFeaturizer, files: DataFiles) -> Callable[[pa.Array], Array]:
    """Labels stay themselves if all are numbers. Otherwise each becomes its class's place."""
    if model.counter_ is not None:
        classes = model.counter_._table.classes
        classes = None if classes is None or _are_numbers(classes) else classes
    else:
        classes = _classes_in(files, str(model.label))
    if classes is not None:
        legend = [f"{i} for {show(label)}" for i, label in enumerate(classes[:_MOST_LISTED])]
        more = ", and so on" * (len(classes) > _MOST_LISTED)
        say(f"Note: the labels are written as {'; '.join(legend)}{more}.")

    def number(labels: pa.Array) -> Array:
        encoded = labels.dictionary_encode()
        distinct = encoded.dictionary.to_pylist()
        numbers = _as_numbers(distinct) if classes is None else positions(distinct, classes)
        return numbers[encoded.indices.to_numpy()]

    return number


def _classes_in(files: DataFiles, label: str) -> list[Any] | None:
    """A model of text alone keeps no classes, so they are those of the files."""

    def distinct() -> Iterable[list[Any]]:
        return (labels.unique().to_pylist() for (labels,) in files.batches([(label, "label")]))

    if all(map(_are_numbers, distinct())):
        return None
    classes: list[Any] = []
    for found in distinct():
        classes = sorted_classes([*classes, *found])
    return classes


def _are_numbers(labels: list[Any]) -> bool:
    return all(_NUMBER.fullmatch(str(label)) for label in labels)


def _as_numbers(labels: list[Any]) -> Array:
    for label in labels:
        if not _are_numbers([label]):
            raise ValueError(f"The label {label!r} is not a number, and the model's labels are.")
    return np.array([float(label) for label in labels])
