"""The caller's columns: which they are, and their values in encoded form."""

import math
from collections.abc import Callable, Sequence
from itertools import combinations, islice
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from countwise.columns.codes import Encoded, cross, encode
from countwise.columns.frames import Frame
from countwise.core.names import unknown_column
from countwise.kernels.threads import map_threads

# What one table of counts is keyed by: a column, or the columns of a cross.
Source = tuple[str, ...]

MAX_SOURCES = 10_000
_ROWS_WORTH_THREADS = 20_000


def source_name(source: Source) -> str:
    return "_x_".join(source)


class Inputs(NamedTuple):
    """The columns that a featurizer was fitted on."""

    names: tuple[str, ...]
    named: bool  # if not, the names are made up and columns are told apart by position

    @classmethod
    def of(cls, frame: Frame) -> "Inputs":
        if any(isinstance(name, str) for name in frame.names):
            return cls(tuple(map(str, frame.names)), True)
        return cls(tuple(f"{i}_0" for i in range(len(frame.names))), False)

    def name_of(self, column: Any) -> str:
        """The name of a column given by name or position."""
        if isinstance(column, Integral) and -len(self.names) <= int(column) < len(self.names):
            return self.names[int(column)]
        if column not in self.names:
            raise ValueError(unknown_column(column, self.names))
        return str(column)

    def renamed(self, names: Sequence[str] | None) -> dict[str, str]:
        """Each column's name in the output, where scikit-learn may supply `input_features`."""
        given = self.names if names is None else tuple(map(str, names))
        if self.named and given != self.names:
            raise ValueError("input_features is not equal to feature_names_in_.")
        if len(given) != len(self.names):
            raise ValueError(
                f"input_features should have length equal to the {len(self.names)} columns of X."
            )
        return dict(zip(self.names, given, strict=True))

    def sources(self, columns: Any, crosses: Any) -> list[Source]:
        """What the parameters `columns` and `crosses` ask to have counted."""
        columns = [columns] if isinstance(columns, str) else columns
        names = self.names if columns is None else [self.name_of(column) for column in columns]
        sources: list[Source] = [(name,) for name in names]
        if isinstance(crosses, Integral):
            for size in range(2, min(int(crosses), len(names)) + 1):
                sources += islice(combinations(names, size), MAX_SOURCES)
        elif crosses is not None:
            sources += [self._cross(members) for members in crosses]
        _check_sources(sources)
        return sources

    def _cross(self, members: Any) -> Source:
        source = tuple(map(self.name_of, members)) if isinstance(members, list | tuple) else ()
        if len(source) < 2 or len(set(source)) < len(source):
            raise ValueError(
                f"A cross is two or more different columns, as in crosses=[('a', 'b')]; "
                f"got {members!r}."
            )
        return source


def _check_sources(sources: list[Source]) -> None:
    if not sources:
        raise ValueError("There is nothing to count: name a column or a cross.")
    if len(sources) > MAX_SOURCES:
        raise ValueError(f"At most {MAX_SOURCES:,} columns and crosses can be counted at once.")
    seen = set()
    for name in map(source_name, sources):
        if name in seen:
            raise ValueError(f"{name!r} would be counted twice: list it once, or rename a column.")
        seen.add(name)


def columns_of(sources: Sequence[Source]) -> list[str]:
    return list(dict.fromkeys(name for source in sources for name in source))


def as_frame(X: Any) -> Frame:
    """A data frame, a dict of columns, a 2-D array or a list of rows as a Frame."""
    if scipy.sparse.issparse(X):
        raise TypeError("Sparse input is not supported: pass the category values themselves.")
    frame = Frame.of(X)
    if frame is None:
        array = np.asarray(X, object if isinstance(X, list | tuple) else None)
        if array.ndim != 2:
            raise ValueError(
                "Expected a table with the same number of columns in each row, and got the shape "
                f"{array.shape}. Reshape your data: one column is frame[['name']] or "
                "array.reshape(-1, 1)."
            )
        frame = Frame(range(array.shape[1]), lambda i: array[:, i], len(array))
    if not frame.names:
        raise ValueError(
            f"Found 0 feature(s) (shape=({frame.n_rows}, 0)) while a minimum of 1 is required."
        )
    return frame


class Rows:
    """A batch of rows. Making one reads every value, so what follows cannot meet a bad one."""

    def __init__(
        self, frame: Frame, inputs: Inputs, sources: Sequence[Source], strip: bool, n_threads: int
    ) -> None:
        self.size = frame.n_rows
        self.n_threads = n_threads if self.size >= _ROWS_WORTH_THREADS else 1
        frame = _lined_up(frame, inputs)
        names = columns_of(sources)
        columns = [frame.column(name) for name in names]
        encoded = map_threads(lambda column: encode(column, strip), columns, self.n_threads)
        self._encoded: dict[Source, Encoded] = {
            (name,): column for name, column in zip(names, encoded, strict=True)
        }

    def __getitem__(self, source: Source) -> Encoded:
        if source not in self._encoded:
            self._encoded[source] = cross([self[name,] for name in source])
        return self._encoded[source]

    def for_each(self, sources: Sequence[Source], work: Callable[[Source], None]) -> None:
        """Work on threads. Sources with many keys go first, so that the threads end together."""

        def most_keys(source: Source) -> int:
            return math.prod(self[name,].keys.size for name in source)

        map_threads(work, sorted(sources, key=most_keys, reverse=True), self.n_threads)


def _lined_up(frame: Frame, inputs: Inputs) -> Frame:
    """The frame under the fitted names. Columns match by name if both sides have names."""
    given = Inputs.of(frame)
    if given.named and inputs.named:
        return Frame(given.names, frame.column_at, frame.n_rows)
    if len(given.names) != len(inputs.names):
        raise ValueError(
            f"X has {len(given.names)} features, but CountFeaturizer is expecting "
            f"{len(inputs.names)} features as input."
        )
    return Frame(inputs.names, frame.column_at, frame.n_rows)
