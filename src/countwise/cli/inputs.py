"""Rows from data files, in the shape that a model takes them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from countwise.cli.console import progress, say
from countwise.cli.flags import ReadFlags, given
from countwise.columns.labels import plainly_classes, sorted_classes, typed_classes
from countwise.core.arrays import Array
from countwise.core.names import listing
from countwise.definitions.keys import key_of
from countwise.files.options import ReadOptions
from countwise.files.read.data_files import DataFiles, Role
from countwise.table import TableFeaturizer, counted_columns

Column = tuple[str, Role]

_MOST_HASHED_FEATURES = 1 << 24


class Batch(NamedTuple):
    columns: dict[str, pa.Array]  # what the model reads, under its names
    extras: dict[Column, pa.Array]
    row_numbers: Array

    def parts(self, size: int) -> Iterator["Batch"]:
        for start in range(0, len(self.row_numbers), size):
            rows = slice(start, start + size)
            yield Batch(
                {name: column[rows] for name, column in self.columns.items()},
                {name: column[rows] for name, column in self.extras.items()},
                self.row_numbers[rows],
            )


def open_files(
    patterns: Sequence[str], flags: ReadFlags, time_format: str | None = None
) -> DataFiles:
    return DataFiles(patterns, ReadOptions(**given(flags), time_format=time_format))


def require_content(vectorizer: Any) -> None:
    """A cell is a text, never the name of a file to open."""
    if vectorizer.input != "content":
        raise ValueError(
            f"This model has input={vectorizer.input!r}, and cells are texts. "
            'Save it with input="content", or use it from Python.'
        )


def has_column(files: DataFiles, name: str) -> bool:
    try:
        return bool(files.real_names([name]))
    except ValueError:
        return False


class Feed:
    """The columns that a model needs from some files, and any others that are asked for."""

    def __init__(
        self,
        files: DataFiles,
        model: TableFeaturizer,
        labelled: bool,
        extras: Sequence[Column] = (),
    ) -> None:
        fitted = model.__sklearn_is_fitted__()
        texts, counter = (model.vectorizers_, model.counter_) if fitted else model._new_parts()
        self._files, self._extras, self._said = files, list(extras), 0
        self._must_have_rows = not fitted
        self._roles: dict[str, Role] = {}
        if counter is not None:
            if fitted and not counter._inputs.named:
                raise ValueError(
                    "This model was fitted on columns without names, so they cannot be found in a "
                    "file. Fit it on a data frame, or use it from Python."
                )
            trims = counter._stripped if fitted else counter.strip
            self._roles |= dict.fromkeys(counted_columns(counter), "key" if trims else "exact key")
        self._roles |= dict.fromkeys(texts, "text")
        self._blanked = [name for name, part in texts.items() if part.missing != "empty"]
        for vectorizer in texts.values():
            require_content(vectorizer)
            if getattr(vectorizer, "n_features", 0) > _MOST_HASHED_FEATURES:
                raise ValueError(
                    f"--n-features is {vectorizer.n_features:,}. Feature files name every feature, "
                    f"so the limit is {_MOST_HASHED_FEATURES:,}."
                )
        self._label: str | None = None
        self._may_be_amounts = False
        self.classes: list[Any] = []  # the model's, and those that have been read since
        if counter is not None:
            self.classes = list(counter._table.classes or () if fitted else counter.classes or ())
        if labelled and counter is not None and model.label is not None:
            numeric = counter._table.classes is None if fitted else counter.target_type == "numeric"
            if model.label in self._roles:
                raise ValueError(f"The label {model.label!r} is a feature too, so it would leak.")
            self._roles[model.label] = "number" if numeric else "label"
            self._label = None if numeric else model.label
            self._may_be_amounts = counter.target_type == "auto" and counter.classes is None
            if model.weight in self._roles:
                raise ValueError(
                    f"The weight {model.weight!r} cannot be a feature or the label too."
                )
            if model.weight is not None:
                self._roles[model.weight] = "weight"

    def batches(self, activity: str) -> Iterator[Batch]:
        wanted, start = [*self._roles.items(), *self._extras], 0
        with progress(activity, self._files.rows_hint) as advance:
            for arrays in self._files.batches(wanted, self.classes):
                columns = dict(zip(self._roles, arrays, strict=False))
                extras = dict(zip(self._extras, arrays[len(columns) :], strict=True))
                columns |= {name: columns[name].fill_null("") for name in self._blanked}
                if self._label is not None:
                    self._check_labels(columns[self._label])
                size = len(arrays[0])
                yield Batch(columns, extras, np.arange(start, start + size))
                start += size
                advance(size)
        for note in self._files.notes[self._said :]:
            say(f"Note: {note}")
        self._said = len(self._files.notes)
        if self._must_have_rows and not start:
            raise ValueError("There are no rows to count.")

    def _check_labels(self, labels: pa.Array) -> None:
        """A file does not say whether its numbers are amounts, so ask unless it is plain."""
        found = labels.unique().to_pylist()
        if self._may_be_amounts:
            known = {key_of(label) for label in self.classes}
            distinct = [*self.classes, *(label for label in found if key_of(label) not in known)]
            if len(distinct) > len(known) and not plainly_classes(distinct):
                raise ValueError(
                    f"The label {self._label!r} holds numbers ({listing(distinct, 5)}) that could "
                    "be classes or amounts. Build the model with --target-type numeric for a "
                    "smoothed mean, or with --target-type classes to count each."
                )
        self.classes = sorted_classes([*self.classes, *found])


def settle_classes(model: TableFeaturizer, known: Sequence[Any] = ()) -> None:
    """Give a model integer classes if its labels were text only for having been in a file."""
    counter = model.counter_
    if counter and counter._table.classes and not any(isinstance(label, str) for label in known):
        counter._table.classes = typed_classes(counter._table.classes)
        counter._adopt(counter._inputs, counter._table, counter._stripped)
