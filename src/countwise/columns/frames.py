"""Columns out of whatever holds them: lists, NumPy, pandas, Polars or Arrow."""

import sys
from collections.abc import Mapping, Sequence, Set
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pyarrow as pa

from countwise.core.names import unknown_column


def is_missing(value: Any) -> bool:
    """Whether a value is None, NaN, NaT or pandas' NA."""
    if value is None:
        return True
    if isinstance(value, float | np.floating | np.datetime64 | np.timedelta64):
        return bool(value != value)
    pandas = sys.modules.get("pandas")
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string())


class Frame:
    """The columns of a data frame, by name or position."""

    def __init__(self, names: Sequence[Any], column_at: Any, n_rows: int) -> None:
        self.names = list(names)
        self.column_at = column_at
        self.n_rows = n_rows

    @classmethod
    def of(cls, data: Any) -> "Frame | None":
        """None unless `data` is a data frame or a dict of columns."""
        if isinstance(data, list | tuple | np.ndarray):
            return None
        if isinstance(data, Mapping):
            return cls._of_columns(data)
        if isinstance(data, pa.Table | pa.RecordBatch):
            return cls(data.column_names, data.column, data.num_rows)
        if nw.dependencies.is_pandas_dataframe(data):  # narwhals refuses repeated names
            return cls(list(data.columns), lambda i: data.iloc[:, i], len(data))
        frame = nw.from_native(data, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            return cls(frame.columns, lambda i: frame[:, i].to_native(), len(frame))
        return None

    @classmethod
    def _of_columns(cls, data: Mapping[Any, Any]) -> "Frame":
        columns = list(data.values())
        for name, column in data.items():
            if isinstance(column, str | bytes) or not hasattr(column, "__len__"):
                raise ValueError(f"A dict must hold whole columns, and {name!r} is a single value.")
            if isinstance(column, Mapping | Set):
                raise ValueError(
                    f"The column {name!r} is a {type(column).__name__}; give its values as a list."
                )
            if len(column) != len(columns[0]):
                raise ValueError(f"The column {name!r} is not as long as the first one.")
        return cls(list(data), columns.__getitem__, len(columns[0]) if columns else 0)

    def position(self, name: Any) -> int:
        if name not in self.names:
            raise ValueError(unknown_column(name, self.names))
        if self.names.count(name) > 1:
            raise ValueError(f"More than one column is called {name!r}; rename one.")
        return self.names.index(name)

    def column(self, name: Any) -> Any:
        return self.column_at(self.position(name))


def as_arrow(column: Any) -> pa.ChunkedArray | None:
    """A column as Arrow with nulls for what is missing, or None if it holds Python objects.

    Arrow's own guess at the type of mixed objects can change them, so it is never asked for one.
    """
    if isinstance(column, list | tuple) or getattr(column, "dtype", None) == np.dtype(object):
        return None
    if isinstance(column, np.ndarray) and column.dtype.kind not in "biuf":
        return None
    try:
        if isinstance(column, np.ndarray) or nw.dependencies.is_pandas_series(column):
            column = pa.array(column, from_pandas=True)
        elif nw.dependencies.is_polars_series(column):
            if column.dtype.is_object():
                return None
            column = column.to_arrow()
    except (pa.ArrowException, TypeError, UnicodeError):  # a type that Arrow lacks
        return None
    if not isinstance(column, pa.Array | pa.ChunkedArray):
        return None
    column = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
    return column.cast(pa.large_string()) if column.type == pa.string_view() else column
