"""Random samples of rows, for choices that are made before the rows are counted.

A sample does not depend on where the batches end, so memory and files give the same one.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countwise.columns.bins import find_category
from countwise.columns.codes import ids_of
from countwise.columns.frames import Frame, as_arrow, as_objects, holds_lists, is_text
from countwise.columns.labels import one_column, read_weights
from countwise.core.arrays import Array
from countwise.kernels.hashing import mixed
from countwise.protocol import Batch, InputSchema

_SALT = -3  # keeps a row's place in the sample independent of its fold


def sample_of(batches: Iterable[Batch], names: Sequence[str], n: int, seed: int) -> Batch | None:
    """The n rows whose positions have the lowest hashes, or None if there are no rows.

    One `unknown` among a million numbers makes a column one of categories. So if rows are left
    out, the sample gains such a row for each column that has any, with the weight 0.
    """
    held: list[tuple[Array, list[Any]]] = []
    examples: dict[int, list[Any]] = {}
    n_rows, highest = 0, np.iinfo(np.int64).max
    for batch in batches:
        size, columns = _columns(batch, names)
        ranks = mixed(mixed(np.arange(n_rows, n_rows + size), _SALT), seed)
        rows, n_rows = np.flatnonzero(ranks <= highest), n_rows + size
        held.append(_lowest(ranks, columns, rows, n))
        for place in set(range(len(names))) - examples.keys():
            if (row := _find_category(columns[place])) is not None:
                *X, y, _, groups = (taken(column, np.array([row])) for column in columns)
                examples[place] = [*X, y, np.zeros(1), groups]
        if sum(len(ranks) for ranks, _ in held) > 2 * n:
            held = [_merged(held, n)]
            highest = held[0][0].max()
    if not n_rows:
        return None
    columns = _merged(held, n)[1]
    if n_rows > n:
        columns = [joined(pieces) for pieces in zip(columns, *examples.values(), strict=True)]
    *X, y, weights, groups = columns
    return Batch(dict(zip(names, X, strict=True)), y, weights, fold_ids=groups)


def _find_category(column: Any) -> int | None:
    """A row that holds no finite number. Text is none among Python objects, but may be in Arrow."""
    array = as_arrow(column)
    row = find_category(column, is_typed=array is None)
    if row is not None:
        return row
    if array is None:
        is_infinite = pa.array(map(_is_infinite, as_objects(column)), pa.bool_())
    elif pa.types.is_floating(array.type):
        is_infinite = pa.array(np.isinf(array.to_numpy()))
    elif is_text(array.type):
        is_infinite = pc.match_substring(array, "inf", ignore_case=True)
    else:
        return None
    return row if (row := pc.index(is_infinite, True).as_py()) >= 0 else None


def _is_infinite(cell: Any) -> bool:
    return isinstance(cell, float | np.floating) and math.isinf(cell)


def joined(pieces: Sequence[Any]) -> Any:
    """One column from its batches, which files of different formats may have typed differently."""
    if len(pieces) == 1 or pieces[0] is None:
        return pieces[0]
    if all(isinstance(piece, np.ndarray) and piece.dtype == pieces[0].dtype for piece in pieces):
        return np.concatenate(pieces)
    arrays = [array for array in map(as_arrow, pieces) if array is not None]
    if len(arrays) == len(pieces) and len({array.type for array in arrays}) == 1:
        return pa.chunked_array([c for array in arrays for c in array.chunks], arrays[0].type)
    lists = (piece.to_pylist() if hasattr(piece, "to_pylist") else piece for piece in pieces)
    return np.fromiter((value for values in lists for value in values), object)


def taken(column: Any, rows: Array) -> Any:
    """Some rows of any column, in ascending order."""
    if column is None or len(rows) == len(column):
        return column
    if isinstance(column, np.ndarray):
        return column[rows]
    if (array := as_arrow(column)) is not None:
        return array.take(rows)
    return np.fromiter(map(as_objects(column).__getitem__, rows.tolist()), object)


def _columns(batch: Batch, names: Sequence[str]) -> tuple[int, list[Any]]:
    frame = Frame.of(batch.X)
    assert frame is not None
    size = frame.n_rows
    y = None if batch.y is None else one_column(batch.y, "y", size)
    return size, [*map(frame.column, names), y, read_weights(batch.weights, size), batch.fold_ids]


def _lowest(ranks: Array, columns: list[Any], rows: Array, n: int) -> tuple[Array, list[Any]]:
    if len(rows) > n:
        rows = np.sort(rows[np.argpartition(ranks[rows], n)[:n]])
    return ranks[rows], [taken(column, rows) for column in columns]


def _merged(held: list[tuple[Array, list[Any]]], n: int) -> tuple[Array, list[Any]]:
    ranks = np.concatenate([ranks for ranks, _ in held])
    columns = [joined(pieces) for pieces in zip(*(columns for _, columns in held), strict=True)]
    return _lowest(ranks, columns, np.arange(len(ranks)), n)


class RowsInMemory:
    """`batch.X` is a Frame, whose columns are to be called `names`."""

    labels_are_typed = True

    def __init__(self, batch: Batch, names: Sequence[str], groups: Any = None) -> None:
        self.columns, self._groups = names, groups
        self._batch = batch._replace(X=Frame(names, batch.X.column_at, batch.X.n_rows))

    def labels(self) -> None:
        return None

    def in_order(self, time: str) -> bool:
        return False

    def holds_lists(self, name: str) -> bool:
        return holds_lists(self._batch.X.column(name))

    def sample(self, input_schema: InputSchema, n: int, seed: int) -> Batch | None:
        batch = self._batch
        if self._groups is not None:
            groups = one_column(self._groups, "groups", batch.X.n_rows)
            batch = batch._replace(fold_ids=ids_of(groups))
        names = list(input_schema.columns)
        if 0 < batch.X.n_rows <= n:
            *X, y, weights, groups = _columns(batch, names)[1]
            return Batch(dict(zip(names, X, strict=True)), y, weights, fold_ids=groups)
        return sample_of([batch], names, n, seed)
