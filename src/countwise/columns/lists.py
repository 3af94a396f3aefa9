"""A column with several values in a cell, laid out flat. `definitions/lists.py` does one cell."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from countwise.columns.codes import Encoded
from countwise.columns.frames import as_arrow, as_objects, holds_lists, is_text
from countwise.core.arrays import Array, inverse
from countwise.definitions.keys import MISSING, is_missing
from countwise.definitions.lists import values_in
from countwise.kernels.key_sort import sorted_order
from countwise.kernels.key_table import KeyTable
from countwise.kernels.strings import Spans


class Flat(NamedTuple):
    values: Any  # those of all cells, as one column
    row_of: Array
    is_split: bool = False  # from text, so that the values still have spaces around them


class Lists(NamedTuple):
    """Where the rows lie among their values. Each row has at least one."""

    row_of: Array  # for each value
    starts: Array  # for each row
    is_empty: Array  # for each row. Its one value is then the missing one

    def spread(self, of_rows: Array) -> Array:
        """Each row's entry, for each of its values. An empty array stays so."""
        return of_rows[self.row_of] if len(of_rows) else of_rows


def flattened(name: str, column: Any, separator: str | None) -> Flat:
    array = as_arrow(column)
    if array is None:
        return _of_objects(name, as_objects(column), separator)
    if pa.types.is_dictionary(array.type) and is_text(array.type.value_type):
        array = array.cast(pa.large_string())
    is_split = is_text(array.type) and separator is not None
    if is_split:
        array = pc.split_pattern(array, separator)
    if not holds_lists(array):
        return _of_objects(name, array.to_pylist(), separator)
    sizes = pc.list_value_length(array).fill_null(0).to_numpy()
    return Flat(pc.list_flatten(array), np.repeat(np.arange(len(sizes)), sizes), is_split)


def _of_objects(name: str, cells: Any, separator: str | None) -> Flat:
    lists = [[v for v in values_in(name, cell, separator) if not is_missing(v)] for cell in cells]
    row_of = np.repeat(np.arange(len(lists)), list(map(len, lists)))
    return Flat([value for values in lists for value in values], row_of)


def once_per_row(values: Encoded, row_of: Array, n_rows: int) -> tuple[Encoded, Lists]:
    """The distinct values of each row in the order of their keys, or else the missing one."""
    table = KeyTable.of(values.keys)
    missing = table.add(Spans.from_bytes([MISSING]))[0]
    order, is_there = sorted_order(table.keys), values.codes != missing
    is_empty = np.bincount(row_of[is_there], minlength=n_rows) == 0
    rows = np.concatenate([row_of[is_there], np.flatnonzero(is_empty)])
    codes = np.concatenate([values.codes[is_there], np.full(is_empty.sum(), missing)])
    pairs = np.sort(rows * len(order) + inverse(order)[codes])
    rows, ranks = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], len(order))
    starts = np.flatnonzero(np.diff(rows, prepend=-1))
    return Encoded(order[ranks].astype(np.int32), table.keys), Lists(rows, starts, is_empty)
