"""Target leakage: noticing that a column is the label itself, or the label in other words."""

import math
import warnings
from functools import cached_property
from typing import Any

import numpy as np

from countwise.columns.codes import Encoded, encode
from countwise.columns.frames import values_at
from countwise.columns.key_sets import KeySchema, Rows
from countwise.columns.labels import one_column
from countwise.columns.sampling import taken
from countwise.core.arrays import Array
from countwise.core.messages import InPython, Message
from countwise.definitions.keys import MISSING, key_of
from countwise.kernels.key_table import KeyTable

_MIN_ROWS = 100  # fewer may match the label by chance, or on purpose in an example
_MIN_ROWS_PER_VALUE = 5  # on average. Ids predict any label, since they hardly repeat
_MIN_RARE_REPEATS = 3  # of values outside the most frequent class, so that chance is ruled out
_MAX_EXTRA_VALUES = 8  # beyond one for each class, as "paid" and "refunded" both mean no fraud
_ROWS_OF_NUMBERS = 1_000  # writing out all numbers as keys would take longer than the fit
_SURPRISE = math.log(10_000)  # a match that is less likely than one in so many is no chance
_PROBE = 32  # rows, which clear most columns before all rows are compared


def refuse_label_as_feature(rows: Rows, key_schema: KeySchema, y: Any, any_column: bool) -> None:
    """Refuse a counted column that gives the label away, or warn if the user chose it.

    `any_column` says that the user did not name the columns one by one. A column that has the
    label's own name is refused either way.
    """
    names = getattr(y, "column_names", getattr(y, "columns", None))
    names = [getattr(y, "name", None)] if names is None else names
    label_names, labels = [str(name) for name in names if name is not None], _Labels(y, rows.size)
    if not rows.size:
        return
    for name in (name for name in key_schema.columns if name not in key_schema.lists):
        column, has_its_name = rows[name,], label_names == [name]
        if name in key_schema.bins:
            is_label = (has_its_name or rows.size >= _MIN_ROWS) and (
                labels.equal_in_bins(column, key_schema, name) or labels.follow_from(column)
            )
        elif has_its_name:
            is_label = labels.encoded is not None and _determines(
                column.codes, labels.encoded.codes
            )
        else:
            is_label = labels.follow_from(column)
        if is_label:
            _report(name, refuse=any_column or has_its_name)


def gives_label_away(column: Any, y: Any) -> bool:
    """Whether a column equals the label, or has a few values that each go with one label only.

    Rows without a label are left out. With fewer than 100 rows the answer is always no.

    >>> y = [0, 0, 0, 1] * 25
    >>> gives_label_away(["ok", "ok", "ok", "chargeback"] * 25, y)
    True
    >>> gives_label_away(list(range(100)), y)
    False
    """
    if len(column) < _MIN_ROWS or (encoded := _encoded(column)) is None:
        return False
    return _Labels(y, len(column)).follow_from(encoded)


def is_recoding(codes: Array, labels: Array) -> bool:
    """Whether a column's few values each go with one label, in rows that rule out chance.

    Each row after the first of a value agrees by chance as often as its label occurs.

    >>> y = np.array([0, 1, 1] * 6)
    >>> is_recoding(1 - y, y), is_recoding(1 - y[:6], y[:6])
    (True, False)
    """
    if _n_distinct(codes) > _n_distinct(labels) + _MAX_EXTRA_VALUES or not _determines(
        codes, labels
    ):
        return False
    surprise = -np.log(np.bincount(labels)[labels] / len(labels))
    repeats = 1 - 1 / np.bincount(codes)[codes]
    return bool(surprise @ repeats > _SURPRISE)


def rise_together(ranks: Array, of_labels: Array, n_values: int) -> bool:
    """Whether one is a strictly rising or falling function of the other, such as its logarithm.

    Both are dense ranks. Rows with the rank `n_values` have no number, and are left out.
    """
    ranks, of_labels = ranks[ranks < n_values], of_labels[ranks < n_values]
    if n_values < 2 or not _determines(ranks, of_labels):
        return False
    in_order = np.empty(n_values, of_labels.dtype)
    in_order[ranks] = of_labels
    steps, sizes = np.diff(in_order), np.bincount(ranks).tolist()
    # The logarithm of the number of ways to deal these values to the rows.
    orders = math.lgamma(len(ranks) + 1) - sum(math.lgamma(size + 1) for size in sizes)
    return bool((steps > 0).all() or (steps < 0).all()) and orders > _SURPRISE


def warn_if_label(name: str, numbers: Array, y: Any) -> None:
    """Warn of a numeric column that gives the label away in some evenly spread rows."""
    rows = np.arange(0, len(numbers), len(numbers) // _ROWS_OF_NUMBERS + 1)
    if gives_label_away(numbers[rows], taken(one_column(y, "y", len(numbers)), rows)):
        _report(name, refuse=False)


def _report(name: str, refuse: bool) -> None:
    problem = f"The column {name!r} is the label, or gives it away: each value has only one label."
    if refuse:
        advice = InPython(" Drop it from X, or list the columns to count with columns=[...].")
        raise ValueError(Message(problem, " Its features would leak the label.", advice))
    advice_if_chosen = "Leave it out, unless it is known before the label is."
    warnings.warn(f"{problem} Its features would leak the label. {advice_if_chosen}", stacklevel=2)


class _Labels:
    """The labels of a batch. Each column is tried on a few rows before all are compared."""

    def __init__(self, y: Any, n_rows: int) -> None:
        self._y, self._n_rows = y, n_rows

    @cached_property
    def _values(self) -> Any:
        return one_column(self._y, "y", self._n_rows)

    @cached_property
    def encoded(self) -> Encoded | None:
        return _encoded(self._values)

    @cached_property
    def _first_keys(self) -> list[bytes]:
        column = self._y if getattr(self._y, "shape", None) == (self._n_rows,) else self._values
        try:
            return list(map(key_of, values_at(column, np.arange(_PROBE))))
        except ValueError:  # amounts too large to be categories
            return []

    @cached_property
    def _known(self) -> tuple[Array | slice, Encoded]:
        """The rows that have a label, and those labels."""
        assert self.encoded is not None
        codes, keys = self.encoded
        (missing,) = np.nonzero(keys.data[keys.starts] == MISSING[0])
        rows = np.flatnonzero(codes != missing[0]) if len(missing) else slice(None)
        return rows, Encoded(codes[rows], keys)

    @cached_property
    def _probe(self) -> Array:
        """Rows with different labels, which the first rows may lack if a class is rare."""
        codes = self._known[1].codes
        others = np.flatnonzero(codes != codes[:1])[:_PROBE]
        return np.concatenate([np.arange(min(_PROBE, len(codes))), others])

    def follow_from(self, column: Encoded) -> bool:
        """Whether the column determines the labels in a way that chance does not explain."""
        if len(column.codes) < _MIN_ROWS or not self._first_rows_follow_from(column):
            return False
        rows, labels = self._known
        column, probe = Encoded(column.codes[rows], column.keys), self._probe
        if len(column.codes) < _MIN_ROWS or not _may_be_recoding(
            set(zip(column.codes[probe].tolist(), labels.codes[probe].tolist(), strict=True))
        ):
            return False
        is_equal = _keys_of(_head(column)) == _keys_of(_head(labels)) and _equal(column, labels)
        return is_equal or _is_recoding(column.codes, labels.codes)

    def _first_rows_follow_from(self, column: Encoded) -> bool:
        pairs = zip(column.codes[:_PROBE].tolist(), self._first_keys, strict=False)
        known = {(code, label) for code, label in pairs if label != MISSING}
        if not self._first_keys or not _may_be_recoding(known):
            return False
        are_amounts = len({label for _, label in known}) == _PROBE
        if are_amounts and _keys_of(_head(column)) != self._first_keys:
            return False
        return self.encoded is not None

    def equal_in_bins(self, column: Encoded, key_schema: KeySchema, name: str) -> bool:
        try:
            first = key_schema.encode(name, self._values[:_PROBE])
            return _keys_of(_head(column)) == _keys_of(first) and _equal(
                column, key_schema.encode(name, self._values)
            )
        except ValueError:  # the labels are no numbers
            return False


def _encoded(values: Any) -> Encoded | None:
    try:
        return encode(values)
    except ValueError:  # amounts too large to be categories
        return None


def _head(column: Encoded) -> Encoded:
    return Encoded(column.codes[:_PROBE], column.keys)


def _keys_of(column: Encoded) -> list[bytes]:
    """The key of each row, for a few rows."""
    data, starts, ends = column.keys
    spans = zip(starts[column.codes].tolist(), ends[column.codes].tolist(), strict=True)
    return [data[start:end].tobytes() for start, end in spans]


def _equal(column: Encoded, labels: Encoded) -> bool:
    as_label = KeyTable.of(labels.keys).find(column.keys)
    return bool(np.ptp(labels.codes)) and np.array_equal(as_label[column.codes], labels.codes)


def _may_be_recoding(pairs: set[tuple[int, Any]]) -> bool:
    """A quick form of `_is_recoding`, given the distinct values and labels of a few rows."""
    label_of = dict(pairs)
    return len(pairs) == len(label_of) <= len(set(label_of.values())) + _MAX_EXTRA_VALUES


def _determines(codes: Array, labels: Array) -> bool:
    label_of = np.empty(codes.max() + 1, labels.dtype)
    label_of[codes] = labels
    return np.array_equal(label_of[codes], labels)


def _n_distinct(codes: Array) -> int:
    return int(np.count_nonzero(np.bincount(codes)))


def _is_recoding(codes: Array, labels: Array) -> bool:
    """Whether a column has few values, each with one label, on enough rows to be sure."""
    most = min(_n_distinct(labels) + _MAX_EXTRA_VALUES, len(codes) // _MIN_ROWS_PER_VALUE)
    if _n_distinct(codes) > most or not _determines(codes, labels):
        return False
    rare = codes[labels != np.bincount(labels).argmax()]
    return len(rare) - _n_distinct(rare) >= _MIN_RARE_REPEATS
