"""One interface to the columns of a table, be it lists, NumPy, pandas, Polars or Arrow."""

import re
import sys
from collections.abc import Mapping, Sequence, Set
from functools import cache
from numbers import Number
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from countwise.core.arrays import Array
from countwise.core.messages import unknown_column
from countwise.definitions.keys import is_missing
from countwise.definitions.lists import LISTS

_TEXT = pa.large_string(), pa.string()


def is_text(kind: pa.DataType) -> bool:
    return kind in _TEXT


class Frame:
    """The columns of a data frame, by name or position."""

    def __init__(self, names: Sequence[Any], column_at: Any, n_rows: int) -> None:
        self.names, self.has_labels = list(names), not isinstance(names, range)  # or an array's
        self.column_at = column_at
        self.n_rows = n_rows

    @classmethod
    def of(cls, data: Any) -> "Frame | None":
        """None unless `data` is a data frame or a dict of columns."""
        if isinstance(data, list | tuple | np.ndarray | pa.Array | pa.ChunkedArray):
            return None
        if isinstance(data, Mapping):
            return cls._of_columns(data)
        if isinstance(data, Frame):
            return data
        if isinstance(data, pa.Table | pa.RecordBatch):
            return cls(data.column_names, data.column, data.num_rows)
        import narwhals.stable.v2 as nw  # the commands never get here, and are spared the import

        if nw.dependencies.is_narwhals_dataframe(data):
            return cls.of(data.to_native())
        if nw.dependencies.is_pandas_dataframe(data):  # narwhals refuses repeated names
            names = data.columns.to_numpy(object).tolist()
            by_name = data.columns.is_unique and all(type(name) is str for name in names)  # quicker
            column_at = cache(lambda i: data[names[i]] if by_name else data.iloc[:, i])
            return cls(names, column_at, len(data))
        if nw.dependencies.is_polars_dataframe(data):  # narwhals takes 60 µs for each column
            return cls(data.columns, data.to_series, data.height)
        frame = nw.from_native(data, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            raise TypeError(
                f"A {type(data).__name__} is lazy: collect() it first. For a Spark frame, use "
                "countwise.spark."
            )
        if isinstance(frame, nw.DataFrame):
            return cls(frame.columns, lambda i: frame[:, i].to_native(), len(frame))
        return None

    @classmethod
    def of_table(cls, data: Any) -> "Frame | None":
        """As `of`, but a list of dicts, NumPy records and a named Series count as tables too."""
        if isinstance(data, list | tuple) and data and all(isinstance(r, Mapping) for r in data):
            names = list(dict.fromkeys(name for record in data for name in record))
            return cls(names, lambda i: [record.get(names[i]) for record in data], len(data))
        if isinstance(data, np.ndarray) and data.dtype.names and data.ndim == 1:
            return cls.of({name: data[name] for name in data.dtype.names})
        if getattr(data, "ndim", 1) == 1 and hasattr(data, "name"):
            import narwhals.stable.v2 as nw

            series = nw.from_native(data, allow_series=True, pass_through=True)
            if isinstance(series, nw.Series) and series.name not in (None, ""):
                return cls([series.name], lambda _: series.to_native(), len(series))
        return cls.of(data)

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


def named_columns(data: Any, reader: str) -> Frame:
    """The frame of an estimator that takes no array."""
    frame = Frame.of_table(data)
    if frame is None:
        raise TypeError(
            f"{reader} picks columns by name, so it needs a data frame, a dict of columns or a "
            f"list of dicts; got a {type(data).__name__}."
        )
    return frame


def as_arrow(column: Any) -> pa.ChunkedArray | None:
    """A column as Arrow with nulls for what is missing, or None if it holds Python objects.

    Arrow's own guess at the type of mixed objects can change them, so it is never asked for one.
    """
    try:
        column = _converted(column)
    except (pa.ArrowException, TypeError, UnicodeError):  # a type that Arrow lacks
        return None
    if not isinstance(column, pa.Array | pa.ChunkedArray):
        return None
    if _pandas_type(column.type):
        return None
    column = pa.chunked_array([column]) if isinstance(column, pa.Array) else column
    return column.cast(pa.large_string()) if column.type == pa.string_view() else column


def _is_series(column: Any, library: str) -> bool:
    return isinstance(column, getattr(sys.modules.get(library), "Series", ()))


def _converted(column: Any) -> Any:
    if isinstance(column, np.ndarray):
        return pa.array(column, from_pandas=True) if column.dtype.kind in "biuf" else None
    if _is_series(column, "pandas"):
        if hasattr(array := column.array, "__arrow_array__"):
            return array.__arrow_array__()  # what `pa.array` finds after a long search
        return None if column.dtype == object else pa.array(column, from_pandas=True)
    if _is_series(column, "polars"):
        is_foreign = str(column.dtype) in ("Object", "Int128", "UInt128")
        return None if is_foreign else column.to_arrow()
    return column


def _pandas_type(kind: pa.DataType) -> bool:
    """Periods and intervals, which Arrow stores as bare numbers."""
    return getattr(getattr(kind, "value_type", kind), "extension_name", "").startswith("pandas.")


def as_objects(column: Any) -> Any:
    """The Python values of a column for which `as_arrow` gives None."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        column = column.to_pandas()
    if _is_series(column, "polars"):
        return column.to_list()
    return column.to_numpy() if hasattr(column, "to_numpy") else column


def kind_of(column: Any) -> Literal["text", "float32", "periods", "typed", "objects"]:
    """What a column's type says about its values, without a look at them."""
    dtype = getattr(column, "dtype", None)
    dtype = getattr(getattr(dtype, "categories", None), "dtype", dtype)  # of pandas' categories
    return _kind_of_type(getattr(column, "type", "object") if dtype is None else dtype)


def _kind_of_type(dtype: Any) -> Literal["text", "float32", "periods", "typed", "objects"]:
    if isinstance(dtype, np.dtype) and dtype.kind in "iub":  # spelling out its name is slow
        return "typed"
    name = str(dtype).lower()
    if re.search(r"^(str|<u|\|s|categorical|enum)|string|binary", name):
        return "text"
    if name in ("float32", "float", "float[pyarrow]"):
        return "float32"
    return "periods" if "period" in name else "objects" if name == "object" else "typed"


def holds_lists(column: Any) -> bool:
    """By the column's type, or else by its first cell that is not missing."""
    kind = getattr(column, "dtype", getattr(column, "type", object))
    if (name := str(kind).lower()) != "object" and kind is not object:
        return name.startswith(("list", "large_list", "fixed_size_list", "array"))
    return isinstance(next((c for c in as_objects(column) if not is_missing(c)), None), LISTS)


def holds_numbers(column: Any) -> bool:
    """By the column's type, or else by its first cell that is not missing."""
    if (kind := kind_of(column)) != "objects":
        return kind in ("typed", "float32")
    return isinstance(next((c for c in as_objects(column) if not is_missing(c)), None), Number)


def values_at(column: Any, rows: Array) -> list[Any]:
    """Some of a column's values, each of the type that it has there. A null is None."""
    if _is_series(column, "pandas"):
        values = list(column.array[rows])
    elif isinstance(column, np.ndarray):
        values = list(column[rows])
    elif (array := as_arrow(column)) is not None:
        values = array.take(rows).to_pylist()
    else:
        values = list(map(as_objects(column).__getitem__, rows.tolist()))
    if kind_of(column) == "float32":
        return [np.float32(value) if isinstance(value, float) else value for value in values]
    return values
