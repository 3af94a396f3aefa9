"""The columns of a small frame as NumPy arrays.

Reading a column through Arrow has a fixed cost of 50 to 200 µs. These functions take a few, and
give None for any column that is not plainly right, which is then read through Arrow after all.
"""

import sys
from typing import Any

import numpy as np

from countwise.columns.frames import Frame, named_columns
from countwise.columns.times import Clock
from countwise.core.arrays import Array
from countwise.definitions.windows import LIMIT, SECOND
from countwise.history.index import FEW

_UNITS = {"D": 86_400 * SECOND, "s": SECOND, "ms": 10**6, "us": 1000, "ns": 1}
_NANOSECONDS = {np.dtype(f"M8[{unit}]"): size for unit, size in _UNITS.items()}


class _PandasFrame(Frame):
    """A private method of pandas gives a column's array in 3 µs, where a Series takes 25."""

    def __init__(self, data: Any) -> None:
        super().__init__(data.columns.tolist(), lambda i: data.iloc[:, i], len(data))
        self.array_at = data._get_column_array  # noqa: SLF001


def as_named_frame(data: Any) -> Frame:
    if type(data) is Frame:
        return data
    is_pandas = type(data) is getattr(sys.modules.get("pandas"), "DataFrame", None)
    if is_pandas and len(data) <= FEW and hasattr(data, "_get_column_array"):
        return _PandasFrame(data)
    return named_columns(data, "HistoryFeaturizer")


def small_column(frame: Frame, name: Any) -> Any:
    """A column for the functions below, or None if the frame is large."""
    if not 0 < frame.n_rows <= FEW:
        return None
    return getattr(frame, "array_at", frame.column_at)(frame.position(name))


def as_array(column: Any, kinds: str) -> Array | None:
    """The column, if NumPy gives it a type of one of these kinds. Dates with a zone are in UTC."""
    if type(column) is not np.ndarray:
        if (kind := _type_of(column)) is None:
            return None
        is_numpy = isinstance(kind, np.dtype)  # pandas then gives its `values` much sooner
        dtype = getattr(kind, "base", None) if hasattr(kind, "tz") else None
        column = np.asarray(getattr(column, "values", column) if is_numpy else column, dtype)
    return column if column.ndim == 1 and column.dtype.kind in kinds else None


def as_cells(column: Any, kinds: str) -> list[Any] | None:
    """The same, as Python's values."""
    if type(column) is list:
        return column
    array = as_array(column, kinds)  # a narrow float would print with other digits
    return None if array is None or array.dtype.char in "efg" else array.tolist()


def as_ticks(column: Any, clock: Clock | None) -> Array | None:
    """Those of a column of times on this clock."""
    if clock in (None, Clock.INTEGER) or (array := as_array(column, "Miuf")) is None:
        return None
    if clock is Clock.NUMBER:
        is_exact = array.dtype.kind != "M" and np.abs(ticks := array.astype(float)).max() < 2**53
        return ticks if is_exact else None
    kind, unit = _type_of(column), _NANOSECONDS.get(array.dtype)
    zone = getattr(kind, "tz", None) or getattr(kind, "time_zone", None)
    if unit is None or hasattr(kind, "value_type") or (zone is None) != (clock is Clock.LOCAL):
        return None
    listed = (ticks := array.view(np.int64)).tolist()
    return ticks * unit if max(max(listed), -min(listed)) * unit < LIMIT else None


def _type_of(column: Any) -> Any:
    return column.dtype if hasattr(column, "dtype") else getattr(column, "type", None)
