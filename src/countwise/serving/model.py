"""A served model: its blocks side by side, and the rows that they are given."""

from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

import numpy as np

from countwise.core.arrays import Array
from countwise.core.atomic import PathLike
from countwise.core.names import unknown_column
from countwise.definitions.numbers import plain_number
from countwise.serving.categories import ServedCategories
from countwise.serving.mapped import MappedFile
from countwise.serving.sparse import Row, SparseRows
from countwise.serving.terms import ServedTerms


class _ServedNumbers:
    dtype = np.dtype(np.float64)

    def __init__(self, file: MappedFile, entry: Mapping[str, Any]) -> None:
        self.columns, self.width = entry["columns"], len(entry["columns"])

    def names(self) -> list[str]:
        return self.columns

    def dense(self, row: Mapping[str, Any]) -> Array:
        return np.array([plain_number(name, row[name]) for name in self.columns])


_KINDS: dict[str, Any] = {
    "categories": ServedCategories,
    "plainnumbers": _ServedNumbers,
    "terms": ServedTerms,
}


def load(path: PathLike, *, verify: bool = False) -> "ServedModel":
    """Map a file that `export_serving` wrote. A damaged one raises ValueError.

    A file of up to 64 MB is checked whole. Of a larger one, each look-up checks what it reads,
    unless `verify` is set. Replacing the file does not disturb a model that is loaded.
    """
    return ServedModel(MappedFile(path, verify))


class ServedModel:
    """It gives the numbers of the model that was exported. Any number of threads may call it."""

    def __init__(self, file: MappedFile) -> None:
        self._blocks = [_KINDS[entry["kind"]](file, entry) for entry in file.header["blocks"]]
        self._width = sum(block.width for block in self._blocks)
        self._dtype = np.result_type(*(block.dtype for block in self._blocks))
        self._columns = list(dict.fromkeys(c for block in self._blocks for c in block.columns))
        is_bare_counter = not file.header["table"] and self._columns
        self._counter = self._blocks[0] if is_bare_counter else None
        self._labels = (
            self._columns
            if self._counter is None
            else list(map(self._counter.label_of, self._columns))
        )

    def transform_one(self, row: Any) -> Array | SparseRows:
        """The features of one `{column: value}`, or for a vectorizer of one text.

        Those of a CountFeaturizer are a 1-D array, and all others `SparseRows` of one row.
        """
        if not self._columns:
            return self._matrix([row])
        if not hasattr(row, "keys"):
            raise TypeError(f"transform_one takes a dict of column: value; got {row!r:.60}.")
        values = dict(zip(self._columns, self._picked(row, row.keys), strict=True))
        return self._matrix([values]) if self._counter is None else self._counter.dense(values)

    def transform(self, X: Any) -> Array | SparseRows:
        """The features of a frame, a dict of columns or a list of dicts; or of some texts."""
        if self._counter is None:
            return self._matrix(self._rows(X))
        rows = [self._counter.dense(row) for row in self._rows(X)]
        return np.array(rows, self._dtype).reshape(len(rows), self._width)

    def get_feature_names_out(self) -> Array:
        return np.array([name for block in self._blocks for name in block.names()], object)

    def _matrix(self, rows: Iterable[Any]) -> SparseRows:
        return SparseRows(map(self._sparse, rows), self._width, self._dtype)

    def _sparse(self, row: Any) -> Row:
        columns, values, start = list[int](), list[float](), 0
        for block in self._blocks:
            if isinstance(block, ServedTerms):
                used, numbers = block.sparse(row)
            else:
                used = (dense := block.dense(row)).nonzero()[0].tolist()
                numbers = dense[used].tolist()
            columns += [start + column for column in used]
            values += numbers
            start += block.width
        return columns, values

    def _rows(self, X: Any) -> Iterator[Any]:
        if isinstance(X, str | bytes):
            raise ValueError("transform takes many rows. For one, call transform_one.")
        if fields := getattr(getattr(X, "dtype", None), "names", None):  # NumPy's records
            X = {name: X[name] for name in fields}
        elif self._columns and not hasattr(X, "columns") and getattr(X, "name", None):  # a Series
            X = {X.name: X}
        names = getattr(X, "column_names", None) or getattr(X, "columns", X)
        if not self._columns:
            is_frame = names is not X or isinstance(X, Mapping)
            if is_frame and len(names) != 1:
                raise ValueError(f"Expected one column of documents, got {len(names)}.")
            return iter(_values(X[next(iter(names))] if is_frame else X))
        if names is X and not isinstance(X, Mapping):
            X = names = self._as_columns(list(X))
        columns = map(_values, self._picked(X, lambda: names))
        return (dict(zip(self._columns, row, strict=True)) for row in zip(*columns, strict=True))

    def _as_columns(self, rows: list[Any]) -> dict[Any, list[Any]]:
        if all(isinstance(row, Mapping) for row in rows):
            names = {name for row in rows for name in row} if rows else self._labels
            return {name: [row.get(name) for row in rows] for name in names}
        if self._counter is None or any(len(row) != len(self._counter.inputs) for row in rows):
            raise ValueError("Rows without names must have all the columns of the fitted X.")
        places = map(self._counter.inputs.index, self._columns)
        return {
            label: [row[at] for row in rows] for label, at in zip(self._labels, places, strict=True)
        }

    def _picked(self, holder: Any, names: Any) -> list[Any]:
        known = names()
        for label in self._labels:
            if label not in known:
                raise ValueError(unknown_column(label, list(known)))
        return [holder[label] for label in self._labels]


def _values(column: Any) -> Iterable[Any]:
    """A column's Python values. Widening would change the key of a float32."""
    if isinstance(column, str | bytes) or not isinstance(column, Iterable):
        raise ValueError("transform takes whole columns. For one row, call transform_one.")
    if isinstance(column, Mapping | Set):
        raise ValueError(f"A column is a {type(column).__name__}; give its values as a list.")
    values = getattr(column, "to_pylist", None) or getattr(column, "to_list", None)
    values = column if values is None else values()
    if str(getattr(column, "dtype", getattr(column, "type", ""))).lower() in ("float32", "float"):
        return [np.float32(value) if isinstance(value, float) else value for value in values]
    return values
